"""Scoring the ``Demand`` learner on the last rounds, beside the usual alternatives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.answers.groups import Data, KindName, Names, sales_of, tabulate
from revpref.answers.notices import Notices
from revpref.answers.outlook import Confidence, forecast_interval
from revpref.answers.ranges import offered
from revpref.consumers.bounds import warn_of_budgets
from revpref.consumers.learning import hold_out_consumers, refuse_buyers_options
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.retail.baselines import baselines, tuned_regression
from revpref.retail.learner import LEAST_ROUNDS, Demand, learn_together
from revpref.retail.panel import with_calendar
from revpref.support.arrays import Array
from revpref.support.display import Status
from revpref.support.errors import InputError, LearningError, RevprefError, warn
from revpref.support.options import Real, Whole, about, checked
from revpref.tables.sales import Group, Sales

Share = Annotated[Real, about("The share of rounds to hold out.", gt=0, lt=1)]
Origins = Annotated[Whole, about("How many times the models learn, each from all the rounds so far.", ge=1, le=1000)]
MODELS = ["demand", "loglog", "median", "fcf", "regression"]
_MEASURES = ["model", "error", "bias", "coverage"]


@dataclass(frozen=True)
class HeldOut:
    """A group's last rounds, and what each model predicted for them from earlier ones.

    Beside the ``MODELS``, the predictions hold the "lower" and "upper" ends of the twin's intervals.
    """

    rounds: Array
    seen: Observations
    predictions: dict[str, Array]

    def errors(self, per_good: bool = False) -> Iterator[dict[str, Any]]:
        goods = self.seen.goods or ()
        for good in np.flatnonzero(self.seen.choices.any(axis=0)) if per_good else [slice(None)]:
            sold = self.seen.choices[:, good]
            own = {name: cells[:, good] for name, cells in self.predictions.items()}
            inside = ((own["lower"] <= sold) & (sold <= own["upper"]))[on_sale(self.seen)[:, good]]
            for model in MODELS:
                misses = (own[model] - sold) / sold.sum()
                row = {"model": model, "error": np.abs(misses).sum(), "bias": misses.sum()}
                row["coverage"] = inside.mean() if model == "demand" else np.nan
                yield row | ({"good": goods[good]} if per_good else {})


@dataclass(frozen=True)
class Holdout:
    """The tests by group, and why some groups have none."""

    sales: Sales
    tests: dict[str, HeldOut]
    problems: dict[str, str]

    def table(self, per_good: bool = False) -> pd.DataFrame:
        groups = [
            replace(group, problem=self.problems.get(group.name))
            for group in self.sales.groups
            if group.name in self.tests or group.name in self.problems
        ]
        columns, by = _MEASURES + ["good"] * per_good, self.sales.source.by
        table = tabulate(
            replace(self.sales, groups=groups), by, columns, lambda group: self.tests[group.name].errors(per_good)
        )
        if "problem" in table:
            table.insert(2 + bool(by), "problem", table.pop("problem"))
        return table


def hold_out(sales: Sales, learner: Demand, pool: bool, share: float, origins: int, confidence: float) -> Holdout:
    """Pooled groups are cut at one date, so that no group's future informs another's forecast."""
    tests: dict[str, HeldOut] = {}
    problems = {group.name: group.problem for group in sales.groups if group.problem}
    usable = [group for group in sales.groups if not group.problem]
    by = sales.source.by or "group"
    batches = [usable] if pool and usable else [[group] for group in usable]
    with Status() as status, Notices(by) as notices:
        for done, batch in enumerate(batches):
            status("Holding out" if pool else f"Holding out of group {done + 1:,} of {len(batches):,}")
            try:
                with notices.of("" if pool else batch[0].name):
                    tests |= _test(batch, learner, share, origins, confidence)
            except RevprefError as error:
                if pool:
                    raise
                problems[batch[0].name] = str(error)
    if untested := [group.name for group in usable if group.name not in tests and group.name not in problems]:
        warn(f"{by} {', '.join(untested[:8])} has no sales on one side of the date that is held out from, so no score.")
    return Holdout(sales, tests, problems)


def _test(groups: list[Group], learner: Demand, share: float, origins: int, confidence: float) -> dict[str, HeldOut]:
    if len(groups) == 1 and len(np.unique(groups[0].times)) < len(groups[0].times):  # Each row is a round of its own.
        groups = [replace(groups[0], times=np.arange(1.0, len(groups[0].times) + 1))]
    dates = np.unique(np.concatenate([group.times for group in groups]))
    split = math.floor((1 - share) * len(dates) + 1e-9)
    if (
        split < LEAST_ROUNDS
        or split == len(dates)
        or not any(group.quantities[group.times >= dates[split]].any() for group in groups)
    ):
        raise LearningError(
            f"too few observations: {len(dates)} rounds leave {split} to learn from and {len(dates) - split} to test "
            f"on. It takes {LEAST_ROUNDS} to learn, and some sales to test."
        )
    parts: dict[str, list[tuple[Array, dict[str, Array]]]] = {}
    for window in np.array_split(dates[split:], min(origins, len(dates) - split)):
        known = [group for group in groups if group.quantities[group.times < window[0]].any()]
        if not known:
            raise LearningError("nothing was bought before the held-out rounds, so there is no demand to learn.")
        for group, rows, predictions in _forecasts(known, learner, window[0], window[-1], confidence):
            parts.setdefault(group.name, []).append((rows, predictions))
    tests = {}
    for group in groups:
        if own := parts.get(group.name):
            rows = np.concatenate([rows for rows, _ in own])
            joined = {name: np.vstack([part[name] for _, part in own]) for name in own[0][1]}
            if group.quantities[rows].any():
                tests[group.name] = HeldOut(group.rounds[rows], group.observations[rows], joined)
    if not tests:
        raise InputError("no group has sales both before and after the date that is held out from.")
    return tests


def _forecasts(
    groups: list[Group], learner: Demand, first: float, last: float, confidence: float
) -> Iterator[tuple[Group, Array, dict[str, Array]]]:
    """Learn from the rounds before ``first``, and predict those up to ``last``."""
    pasts = [group.observations[group.times < first] for group in groups]
    twins = learn_together(learner, pasts, [group.times[group.times < first] for group in groups])
    estimates = [twin.estimate for twin in twins if twin.estimate]
    times = [group.times[group.times <= last] for group in groups]
    options = learner.trend, learner.season, learner.last_prices
    stores = [with_calendar(group.observations[: len(own)], own, *options)[0] for group, own in zip(groups, times)]
    regressions = tuned_regression(stores, estimates, times, first)
    for group, past, seen, estimate, regression in zip(groups, pasts, stores, estimates, regressions):
        if len(past) == len(seen):
            continue
        past, future = seen[: len(past)], seen[len(past) :]
        if (new := ~on_sale(past).any(axis=0) & future.choices.any(axis=0)).any():
            warn(
                f"{group.goods[new.argmax()]} is on sale only in the held-out rounds, so every model misses its sales."
            )
        rows = offered(future)
        terms = estimate.columns(covariates_of(future), len(future))
        found = {"demand": estimate.sales(estimate.theta(learner.mean), rows, terms), "regression": regression}
        found["lower"], found["upper"] = forecast_interval(estimate, rows, terms, confidence)
        found |= {model: sold * on_sale(future) for model, sold in baselines(past, future).items()}
        yield group, np.arange(len(past), len(seen)), found


@checked
def holdout(
    data: Data,
    *,
    share: Share = 0.2,
    origins: Origins = 1,
    per_good: bool = False,
    confidence: Confidence = 0.9,
    covariates: Names = None,
    pool: bool = False,
    trend: bool = False,
    season: float | None = None,
    last_prices: bool = False,
    half_life: float | None = 0.3,
    mean: bool = False,
    kind: KindName = None,
    **layout: Any,
) -> pd.DataFrame:
    """Train several models on each group's first rounds, and score them on the rest.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    share : float
        The share of rounds, at the end, to hold out. Pooled groups are all cut at one date.
    origins : int
        Split the held-out rounds into this many spans, and predict each from all the rounds before it.
    per_good : bool
        Give rows for each good, in a last column ``good``.
    confidence : float
        That of the twin's forecast intervals.
    covariates, pool, trend, season, last_prices, half_life, mean
        As for ``learn``.
    kind : {"buyer", "consumer"}, optional
        "consumer" says that each round's spending is a budget, and compares ``Utility``, ``Afriat`` and the mean
        shares, by the mean absolute error of the budget shares. Without a kind,
        the groups are buyers, and a warning says if their spending looks like a fixed budget.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group and ``model``. Its ``error`` is the sum of absolute errors over the sum of sales, and its
        ``bias`` the sum of errors over it. ``coverage`` is the share of sales inside the twin's intervals. The models
        are the ``Demand`` learner, plain log-log regression, each good's median, the ``FCF`` learner, and a tuned
        ``regression`` that knows all that the twin does.

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 5, 40)
    >>> errors = rp.analysis.holdout(pd.DataFrame({"p_tea": prices, "q_tea": 60 / prices**2}))
    >>> errors.set_index("model").error.round(1)[["demand", "loglog"]].tolist()
    [0.0, 0.0]
    """
    if kind == "consumer":
        refuse_buyers_options(locals())
        return hold_out_consumers(sales_of(data, layout, in_time=True), layout.get("by"), pool, share)
    learner = Demand(trend=trend, season=season, last_prices=last_prices, half_life=half_life, mean=mean)
    sales = sales_of(data, layout, in_time=True, covariates=covariates)
    if kind is None:
        warn_of_budgets(sales.groups, scores_only=True)
    return hold_out(sales, learner, pool, share, origins, confidence).table(per_good)
