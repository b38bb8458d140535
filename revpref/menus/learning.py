"""Learning from picks: the log loss of held-out choices, and the models that a twin is scored beside."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.learning import HeldOut, Learning, Lesson, Report, Split
from revpref.answers.outlook import sales
from revpref.answers.ranges import offered
from revpref.core.agents.base import Agent, model_of
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.menus.learner import Logit, allows_nothing, check_picks, joined, plain_twin
from revpref.menus.likelihood import picks_in
from revpref.menus.report import picks_report
from revpref.menus.twin import LogitTwin, conditions_of
from revpref.support.arrays import Array
from revpref.support.errors import RevprefError, RevprefWarning
from revpref.tables.sales import Group, Sales

_LEAST_CHANCE = 1e-9
"""A pick that a model ruled out costs it as much as one with this chance."""
_PRIOR_CHOICES = 2.0
"""A person's shares start from this many choices that are like everyone's."""


class PickLearning(Learning):
    usual_learner = Logit
    baselines = {"plain": None, "shares": None}
    measures = ("error", "hit_rate", "choices")
    report_files = ("holdout.png", "coefficients.csv", "population.json", "report.html")
    one_calendar = False
    unscored = "has too few choices to hold one out, so no score"

    def __init__(self, sales: Sales, kind: str, learner: Any, pool: bool) -> None:
        super().__init__(sales, kind, learner, pool)
        self.logit = learner if isinstance(learner, Logit) else Logit()

    def observed(self, group: Group) -> Observations:
        check_picks(seen := super().observed(group), allows_nothing(self.learner.learner, seen))
        return seen

    def remember(self, twin: Any, group: Group) -> None:
        if model_of(twin).history is None:
            twin.observations = group.observations
        twin.source = replace(self.sales.source, group=group.name, costs=group.costs)
        if (population := getattr(twin, "population", None)) is not None:
            population.source = replace(self.sales.source, by=None, costs=self._usual_costs)

    @cached_property
    def _usual_costs(self) -> Array | None:
        stated = [group.costs for group in self.sales.groups if group.costs is not None]
        return np.median(stated, axis=0) if stated else None

    def informs(self, group: Group, rounds: Array) -> bool:
        """To choose nothing is a choice too."""
        return bool(len(group.times[rounds]))

    def _spans(self, groups: list[Group], share: float, origins: int) -> list[Array]:
        """Someone with too few choices to be scored still tells the pool something."""
        if self.pool and (1 - share) * len(groups[0].times) + 1e-9 < 1:
            return [np.array([np.inf])]
        return super()._spans(groups, share, origins)

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        pasts = [split.past for split in splits]
        everyone = joined(pasts)
        outside = allows_nothing(self.logit, pasts[0])
        common = _shares(everyone, np.ones(everyone.prices.shape[1] + 1) / (everyone.prices.shape[1] + 1))
        places = {good: place for place, good in enumerate(everyone.goods or ())}
        is_plain = not self.pool and isinstance(twins[0], LogitTwin)
        plain = None if is_plain else self._plain(everyone)
        for split, past, twin in zip(splits, pasts, twins):
            if not len(future := split.future):
                continue
            shares = _shares(past, common[[*(places[good] for good in past.goods or ()), -1]])
            weights = shares[:-1] * on_sale(future)
            predictions = {self.model: _chances(twin, future, past, outside)}
            if plain is not None:
                predictions["plain"] = _chances(plain, future, past, outside)
            predictions["shares"] = weights / (weights.sum(axis=1, keepdims=True) + (shares[-1] if outside else 0.0))
            yield split, predictions

    def _plain(self, everyone: Observations) -> LogitTwin | None:
        try:
            with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # It is only a baseline here.
                return plain_twin(self.logit, everyone)
        except RevprefError:
            return None

    def measured(self, test: HeldOut, model: str, goods: int | slice) -> dict[str, float]:
        """The error is the log loss. For one good, it is over the rounds in which that good was picked."""
        chances, picks = with_nothing(test.predictions[model]), picks_in(test.seen.choices)
        rounds = slice(None) if isinstance(goods, slice) else picks == goods
        losses = -np.log(np.maximum(chances[np.arange(len(picks)), picks], _LEAST_CHANCE))[rounds]
        hits = (chances.argmax(axis=1) == picks)[rounds]
        return {"error": losses.mean(), "hit_rate": hits.mean(), "choices": len(losses)}

    def report(self, lesson: Lesson) -> Report:
        return picks_report(self, lesson)


def with_nothing(chances: Array) -> Array:
    return np.c_[chances, 1 - chances.sum(axis=1)]


def _shares(seen: Observations, prior: Array) -> Array:
    """Return each option's smoothed share of the rounds in which it was available, and last that of nothing."""
    picks = np.bincount(picks_in(seen.choices), minlength=len(prior))
    return (picks + _PRIOR_CHOICES * prior) / (np.r_[on_sale(seen).sum(axis=0), len(seen)] + _PRIOR_CHOICES)


def _chances(twin: Agent, rounds: Observations, past: Observations, outside: bool) -> Array:
    """Return each good's chance in some rounds. Another learner's mean choices are cut down to chances."""
    if not isinstance(twin, LogitTwin):
        chances = np.maximum(sales(twin, offered(rounds), past), _LEAST_CHANCE) * on_sale(rounds)
        totals = chances.sum(axis=1, keepdims=True)
        return chances / (np.maximum(totals, 1.0) if outside else totals)
    estimate, goods = twin.estimate, rounds.goods or ()
    widened = rounds if goods == twin.goods else joined([twin.observations[:0], rounds])
    values = conditions_of(twin).completed(covariates_of(widened))
    chances = np.exp(estimate.specification.log_chances(estimate.tastes()[None], offered(widened), values)[0])
    return chances if widened is rounds else chances[:, pd.Index(widened.goods).get_indexer(goods)]
