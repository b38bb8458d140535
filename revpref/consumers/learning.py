"""Learning from budgets: the models that a consumer's twin is scored beside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from revpref.answers.learning import HeldOut, Learning, Lesson, Report, Split
from revpref.consumers.afriat import Afriat
from revpref.consumers.garp import budget_shares, spent
from revpref.consumers.layer_fits import LayerEstimate
from revpref.consumers.report import budget_report
from revpref.consumers.twin import UtilityTwin
from revpref.consumers.utility import Utility
from revpref.core.agents.base import Agent, model_of
from revpref.core.covariates import columns
from revpref.core.learners.base import LearnerView
from revpref.core.observations import Observations, covariates_of
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.tables.sales import Group, Sales

_MOST_PLANES = 2000
"""Afriat solves a linear program with a row per round for each forecast, so it is left out of larger holdouts."""


class BudgetLearning(Learning):
    usual_learner = Utility
    baselines = {"utility": Utility, "afriat": Afriat, "mean_share": None}
    measures = ("error",)
    report_files = ("holdout.png", "parameters.csv", "summary.csv", "elasticities.csv", "engel.png", "report.html")
    takes = ("covariates", "trend", "season")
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
        if isinstance(twin, UtilityTwin):
            twin.source = self.sales.source.of(group)

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        if any(split.seen.available is not None for split in splits):
            raise InputError("a consumer can be scored only on rounds in which every good was on sale.")
        models = {self.model: twins}
        plain = [
            replace(split, seen=replace(split.seen, covariates=None)) if split.seen.covariates else split
            for split in splits
        ]
        if "utility" not in models:
            models["utility"] = self.learned(LearnerView(Utility()), splits)
        if "afriat" not in models and max(split.start for split in splits) <= _MOST_PLANES:
            models["afriat"] = self.learned(LearnerView(Afriat()), plain)
        for place, split in enumerate(splits):
            past, prices, budgets = split.past, split.future.prices, spent(split.future)
            predictions = {name: _predicted(own[place], split) for name, own in models.items()}
            usual_shares = budget_shares(past).mean(axis=0)
            yield split, predictions | {"mean_share": usual_shares * budgets[:, None] / prices}

    def measured(self, test: HeldOut, model: str, goods: int | slice) -> dict[str, float]:
        """The error is that of the budget shares."""
        misses = (test.predictions[model] - test.seen.choices) * test.seen.prices / spent(test.seen)[:, None]
        return {"error": np.abs(misses[:, goods]).mean()}

    def report(self, lesson: Lesson) -> Report:
        return budget_report(lesson, self.sales, self.model)


def _predicted(twin: Agent, split: Split) -> Array:
    future, budgets = split.future, spent(split.future)
    if not isinstance(twin, UtilityTwin) or not isinstance(estimate := twin.estimate, LayerEstimate):
        return model_of(twin).spend(future.prices, budgets)
    values = covariates_of(future) | dict.fromkeys(estimate.made, split.times[split.start :])
    costs = future.prices / budgets[:, None]
    return estimate.layout.shares(estimate.parameters, costs, columns(estimate.terms, values, costs.shape)) / costs
