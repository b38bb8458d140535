"""Learning from budgets: the models that a consumer's twin is scored beside, and the report of ``revpref learn``."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.groups import joined_notes
from revpref.answers.learning import HeldOut, Learning, Lesson, Report, Split
from revpref.consumers.afriat import Afriat
from revpref.consumers.garp import spent
from revpref.consumers.utility import Utility
from revpref.core.agents.base import Agent, model_of
from revpref.core.learners.base import LearnerView
from revpref.core.observations import Observations
from revpref.pages.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.pages.page import Section, page
from revpref.storage.folders import Content
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.tables.sales import Group, Sales

_MODELS = (
    "Each model learned from a consumer's first rounds, and predicted the last from their prices and budgets. utility "
    "is the smooth twin, afriat follows every choice, and mean_share ignores prices. The saved twins were then learned "
    "from all rounds."
)
_PEERS = {"utility": "the usual learner", "afriat": "Afriat's utility", "mean_share": "the mean share"}
_PARAMETERS = (
    "substitution is the elasticity of substitution: near 0, goods are bought in fixed proportions, and above 1 "
    "spending moves to what is cheap. Where goods are payoffs in states of the world, its inverse is risk_aversion, "
    "and disappointment_aversion is the extra weight on the worse states. subsistence_share is what the needs that "
    "come first cost, as a share of a typical budget; it is 0 where the data show no income effects."
)


class BudgetLearning(Learning):
    usual_learner = Utility
    baselines = {"utility": Utility, "afriat": Afriat, "mean_share": None}
    measures = ("error",)
    report_files = ("holdout.png", "parameters.csv", "report.html")
    one_calendar = False

    def __init__(self, sales: Sales, kind: str, learner: Any, pool: bool) -> None:
        super().__init__(sales, kind, learner, pool)
        self.together = self.learner.pools  # Even unpooled, Utility is far quicker on many consumers at once.

    def observed(self, group: Group) -> Observations:
        """Say in the group's own labels why a round shows no budget."""
        free, absent = (group.prices == 0) & group.available, ~group.available
        if "available" in self.learner.masks:
            absent = np.zeros_like(absent)
        if (free | absent).any():
            row, good = np.argwhere(free | absent)[0]
            fault = "is free, so a budget buys any amount" if free[row, good] else "is not on sale"
            raise InputError(f'in the round "{group.rounds[row]}", {group.goods[good]} {fault}. Leave that round out.')
        if not (bought := group.quantities.any(axis=1)).all():
            raise InputError(f'the round "{group.rounds[bought.argmin()]}" spends nothing: no budget. Leave it out.')
        self.learner.check_group(seen := super().observed(group))
        return seen

    def remember(self, twin: Any, group: Group) -> None:
        if model_of(twin).history is None:
            twin.observations = group.observations

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        if any(split.seen.available is not None for split in splits):
            raise InputError("a consumer can be scored only on rounds in which every good was on sale.")
        models = {self.model: twins}
        for name, learner in self.baselines.items():
            if learner is not None and name not in models:
                models[name] = self.learned(LearnerView(learner()), splits)
        for place, split in enumerate(splits):
            past, prices, budgets = split.past, split.future.prices, spent(split.future)
            predictions = {name: model_of(own[place]).spend(prices, budgets) for name, own in models.items()}
            usual_shares = np.mean(past.prices * past.choices / spent(past)[:, None], axis=0)
            yield split, predictions | {"mean_share": usual_shares * budgets[:, None] / prices}

    def measured(self, test: HeldOut, model: str, goods: int | slice) -> dict[str, float]:
        """The error is that of the budget shares."""
        misses = (test.predictions[model] - test.seen.choices) * test.seen.prices / spent(test.seen)[:, None]
        return {"error": np.abs(misses[:, goods]).mean()}

    def report(self, lesson: Lesson) -> Report:
        errors, by = lesson.errors, self.sales.source.by
        parameters = pd.DataFrame([twin.diagnostics for twin in lesson.twins.values()])
        if by:
            parameters.insert(0, by, list(lesson.twins), allow_duplicates=True)
        means = errors.groupby("model", sort=False)["error"].mean()
        peers = " and ".join(f"{means[peer]:.3f} for {name}" for peer, name in _PEERS.items() if peer != self.model)
        verdict = (
            f"On the held-out rounds, the twin misses a good's budget share by {means[self.model]:.3f} on average, "
            f"against {peers}."
        )
        if "problem" in errors:
            verdict += f" {errors['problem'].count()} left out; see the problem column."
        picture = _picture(means, parameters)
        cautions = joined_notes({name: twin.cautions for name, twin in lesson.twins.items()})
        sections = [
            *([Section(heading="Before you rely on this", items=cautions)] if cautions else []),
            Section(heading="How the data were read", items=self.sales.reading),
            Section(heading="Predicting the last rounds", text=_MODELS, picture=picture),
            Section(heading="Preferences", text=_PARAMETERS if "substitution" in parameters else "", table=parameters),
            Section(heading="Errors", table=errors),
        ]
        text = page(f"How well can the choices in {lesson.source} be predicted?", verdict, sections)
        held_out = f"Held out: the last {lesson.share:.0%} of each consumer's rounds."
        files: dict[str, Content] = {"parameters.csv": parameters, "holdout.png": picture, "report.html": text}
        return Report(files, [*self.sales.reading, held_out, parameters, verdict])


def _picture(means: pd.Series, parameters: pd.DataFrame) -> bytes:
    """Draw each model's error, the twin's first, and the elasticities of substitution if the twins have them."""
    with house_style():
        figure, (row,) = panels(1, 2 if "substitution" in parameters else 1, (5, 3.4))
        colours = [COLOURS[0], *["#BBBBBB"] * (len(means) - 1)]
        row[0].bar_label(row[0].bar(means.index, means, color=colours), fmt="%.3f")
        row[0].set(title="Holdout error", ylabel="mean absolute error of budget shares")
        for spread in row[1:]:
            elasticities = np.clip(parameters["substitution"].to_numpy(float), 0.01, 100)
            spread.hist(elasticities, np.geomspace(0.0099, 101, 33), color=COLOURS[0])
            spread.yaxis.get_major_locator().set_params(integer=True)
            spread.set(
                title="Elasticity of substitution", xlabel="from 0.01 or less to 100 or more", ylabel="consumers"
            )
            log_axis(spread, "x")
        return png(figure)
