"""Learning from stores' sales: what their twins remember, and the models that they are scored beside."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from revpref.answers.learning import Learning, Lesson, Report, Split
from revpref.answers.ranges import STEADY, offered
from revpref.core.agents.base import Agent, model_of
from revpref.core.learners.base import LearnerView
from revpref.core.learners.planes import FCF
from revpref.core.observations import Observations, covariates_of, on_sale, part_of
from revpref.retail.learner import LEAST_ROUNDS, MANY_ZEROS, Demand
from revpref.retail.outlook import dated, forecast_interval, sales_in
from revpref.retail.report import SalesReport
from revpref.retail.twin import Estimate
from revpref.support.arrays import Array
from revpref.support.errors import InputError, RevprefWarning, warn
from revpref.tables.sales import Group

_HALF_LIVES = (0.15, 0.3, 0.6, np.inf)
_RIDGES = (1e-4, 3e-3, 3e-2, 0.3)
"""On the other goods' terms, for weights that add up to 1."""
_OWN_RIDGE = 1e-6
_VALIDATION = 0.2
_HIGHEST_LOG = 700
_LOG_RANGE = 15
_MOST_REWEIGHTINGS = 12
_SETTLED = 0.01


class SalesLearning(Learning):
    usual_learner = Demand
    baselines = {"demand": Demand, "loglog": None, "median": None, "fcf": FCF, "regression": None}
    report_files = ("holdout.png", "elasticities.csv", "report.html")
    least_rounds = LEAST_ROUNDS

    def observed(self, group: Group) -> Observations:
        """As in a table, a good with neither a price nor a sale was not on sale."""
        seen = super().observed(group)
        if "available" in self.learner.masks and (on_sale(seen) & ~group.available).any():
            return replace(seen, available=group.available)
        return seen

    def remember(self, twin: Any, group: Group) -> None:
        if model_of(twin).history is None:
            twin.observations = group.observations
        twin.source = self.sales.source.of(group)

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        """Twins that were learned segment by segment are scored so, beside models that are too."""
        parts = [model_of(twin).parts for twin in twins]
        if not any(parts):
            yield from self._forecasts(splits, twins, confidence)
            return
        whole: dict[str, dict[str, Array]] = {}
        for name in dict.fromkeys(itertools.chain(*parts)):
            having = [(split, *own[name]) for split, own in zip(splits, parts) if name in own]
            places = {split.name: (own, split.future.prices.shape) for split, own, _ in having}
            pieces = [replace(split, seen=part_of(split.seen, own)) for split, own, _ in having]
            for piece, predictions in self._forecasts(pieces, [twin for *_, twin in having], confidence):
                own, shape = places[piece.name]
                for model, sales in predictions.items():
                    whole.setdefault(piece.name, {}).setdefault(model, np.zeros(shape))[:, own] = sales
        yield from ((split, whole[split.name]) for split in splits if split.name in whole)

    def _forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        demand = self.learner.learner if self.model == "demand" else Demand()
        by_demand = self._by_demand(demand, splits, twins if self.model == "demand" else None, confidence)
        for split, twin, predictions in zip(splits, twins, by_demand):
            past, future = split.past, split.future
            if not len(future):
                continue
            if (new := ~on_sale(past).any(axis=0) & future.choices.any(axis=0)).any():
                good = (past.goods or ())[new.argmax()]
                warn(f"{good} is on sale only in the held-out rounds, so every model misses its sales.")
            predictions |= {model: sold * on_sale(future) for model, sold in simple_forecasts(past, future).items()}
            if self.model != "demand":
                predictions[self.model] = sales_in(
                    twin, dated(twin, split.seen, split.times, split.start)[split.start :], past
                )
            yield split, predictions

    def _by_demand(
        self, demand: Demand, splits: list[Split], twins: Any, confidence: float
    ) -> Iterator[dict[str, Array]]:
        """Yield the forecasts of ``Demand`` and of the regression that shares its terms, with intervals for a twin."""
        scored = twins is not None
        if not scored:
            try:
                with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # It is only a baseline here.
                    twins = self.learned(LearnerView(demand), splits)
            except InputError:  # Such as too many goods, which the other learner can take.
                for split in splits:
                    yield dict.fromkeys(["demand", "regression"], np.full(split.future.prices.shape, np.nan))
                return
        estimates, times = [twin.estimate for twin in twins], [split.times for split in splits]
        stores = [dated(twin, split.seen, split.times, split.start) for twin, split in zip(twins, splits)]
        regressions = tuned_regression(stores, estimates, times, splits[0].first)
        for split, seen, twin, regression in zip(splits, stores, twins, regressions):
            predictions = {"regression": regression}
            if len(future := seen[split.start :]):
                predictions["demand"] = sales_in(twin, future, split.past)
                if scored:
                    terms = twin.estimate.columns(covariates_of(future), len(future))
                    ends = forecast_interval(twin.estimate, offered(future), terms, confidence)
                    predictions["lower"], predictions["upper"] = ends
            yield predictions

    def report(self, lesson: Lesson) -> Report:
        return SalesReport(self, lesson).whole()


def simple_forecasts(past: Observations, future: Observations) -> dict[str, Array]:
    median = np.ma.median(np.ma.array(past.choices, mask=~on_sale(past)), axis=0).filled(0.0)
    return {"loglog": _log_log(past, future), "median": np.tile(median, (len(future), 1)), "fcf": _planes(past, future)}


def _log_log(past: Observations, future: Observations) -> Array:
    """Regress each log quantity on all log prices, and on which goods were on sale.

    Logs force it to skip a good's rounds without sales.
    """
    both, split = past + future, len(past)
    available, predicted = on_sale(both), np.full(future.prices.shape, np.nan)
    if both.prices[available].min() <= 0:
        return predicted
    logs = np.ma.log(np.ma.array(both.prices, mask=~available))
    logs -= logs[:split].mean(axis=0)  # An absent good then stands at its usual price.
    old, new = np.split(np.column_stack([logs.filled(0.0), ~available]), [split])
    for good in range(past.choices.shape[1]):
        sold, predicted[:, good] = past.choices[:, good] > 0, 0.0
        if sold.any():
            used = np.ptp(old[sold], axis=0) > STEADY
            terms = old[sold][:, used]
            centre = old[sold][:, used].mean(axis=0)
            logged = np.log(past.choices[sold, good])
            elasticities = np.linalg.lstsq(terms - centre, logged - logged.mean(), rcond=None)[0]
            predicted[:, good] = np.exp(
                np.minimum(logged.mean() + (new[:, used] - centre) @ elasticities, _HIGHEST_LOG)
            )
    return predicted


def _planes(past: Observations, future: Observations) -> Array:
    """The paper's fit knows nothing of availability, so it sees an absent good at the highest price ever asked.

    Its planes are level in a good whose price never moved, so such a good gets its mean sales.
    """
    highest = (past + future).prices.max(axis=0)
    old, new = (np.where(on_sale(side), side.prices, highest) for side in (past, future))
    moved = np.ptp(old, axis=0) > STEADY * highest
    predicted = np.tile(past.choices.mean(axis=0), (len(new), 1))
    if moved.any():
        seen = Observations(prices=old[:, moved], choices=past.choices[:, moved], kind="buyer")
        with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # Its score says how poor it is.
            predicted[:, moved] = FCF().learn(seen).respond(new[:, moved])
    return predicted


def tuned_regression(
    stores: Sequence[Observations], estimates: Sequence[Estimate], times: Sequence[Array], start: float
) -> list[Array]:
    """Predict each store's rounds from ``start`` on by those before, with the settings that best predict their end.

    Each good's log sales are regressed on store effects, all log prices, which goods were on sale, and the twin's
    terms. Recent rounds count for more, and a ridge shrinks the terms of the other goods. A good that often sells
    nothing gets a Poisson regression instead.
    """
    data = _Design(stores, estimates, times)
    dates = np.unique(data.times[data.times < start])
    middle = dates[min(int((1 - _VALIDATION) * len(dates)), len(dates) - 1)]
    checked = (data.times >= middle) & (data.times < start)
    errors = {}
    for half_life in _HALF_LIVES:
        for ridge, predicted in zip(_RIDGES, data.predict(middle, half_life, _RIDGES)):
            errors[half_life, ridge] = np.abs(predicted - data.sales)[checked].sum()
    half_life, ridge = min(errors, key=errors.__getitem__)
    predicted = data.predict(start, half_life, [ridge])[0]
    return [predicted[(data.store == k) & (data.times >= start)][:, goods] for k, goods in enumerate(data.places)]


class _Design:
    """All stores' rounds below one another, with a column of sales for each good that any of them has."""

    def __init__(self, stores: Sequence[Observations], estimates: Sequence[Estimate], times: Sequence[Array]) -> None:
        names = list(dict.fromkeys(itertools.chain(*(seen.goods or () for seen in stores))))
        self.places = [np.array([names.index(good) for good in seen.goods or ()]) for seen in stores]
        self.times = np.concatenate(times)
        self.store = np.repeat(np.arange(len(stores)), [*map(len, stores)])
        diverts, shape = estimates[0].system.diverts, (len(self.times), len(names))
        own = np.zeros((*shape, 2 + diverts.sum()))
        common = np.zeros((shape[0], np.sum(~diverts)))
        self.sales, self.available = np.zeros(shape), np.zeros(shape, bool)
        for k, (seen, estimate, goods) in enumerate(zip(stores, estimates, self.places)):
            rows, available = np.flatnonzero(self.store == k)[:, None], on_sale(seen)
            self.sales[rows, goods], self.available[rows, goods] = seen.choices, available
            logs = np.ma.log(np.ma.array(seen.prices, mask=~available))
            own[rows, goods, 0] = (logs - logs.mean(axis=0)).filled(0.0)
            own[rows, goods, 1] = ~available
            terms = estimate.columns(covariates_of(seen), len(seen))
            own[rows, goods[estimate.bought], 2:] = terms[:, :, diverts] * available[:, estimate.bought, None]
            common[rows[:, 0]] = terms[:, 0, ~diverts]
        columns = np.c_[own.reshape(shape[0], -1), common]
        owners = np.r_[np.arange(shape[1]).repeat(own.shape[2]), np.full(common.shape[1], -1)]
        self.columns = columns[:, columns.any(axis=0)]
        self.owners = owners[columns.any(axis=0)]

    def predict(self, start: float, half_life: float, ridges: Sequence[float]) -> Array:
        """Return predictions for every round under each ridge. Logs force it to skip the odd round without sales."""
        past = self.times < start
        recency = past * 0.5 ** (np.maximum(start - self.times, 0) / max(start - self.times.min(), 1) / half_life)
        predictions = np.zeros((len(ridges), *self.sales.shape))
        sold = (self.sales > 0) & past[:, None]
        offered = self.available & past[:, None]
        are_counts = sold.sum(axis=0) < (1 - MANY_ZEROS) * offered.sum(axis=0)
        alike: dict[bytes, list[int]] = {}
        for good in np.flatnonzero(sold.any(axis=0)).tolist():
            if are_counts[good]:
                predictions[:, :, good] = self._poisson(good, recency * offered[:, good], ridges)
            else:
                alike.setdefault(sold[:, good].tobytes(), []).append(good)
        for goods in alike.values():
            logs = np.log(np.where(sold[:, goods], self.sales[:, goods], 1.0))
            predictions[:, :, goods] = np.exp(self._least_squares(goods, logs, recency * sold[:, goods[0]], ridges))
        return predictions * self.available

    def _least_squares(self, goods: list[int], logs: Array, weights: Array, ridges: Sequence[float]) -> Array:
        """Return fitted logs by ridge, round and good. They are minus infinity in a store that has no weight."""
        weights = weights / weights.sum()
        totals = np.bincount(self.store, weights)
        levels = self._by_store(logs, weights, totals)
        columns = self.columns - self._by_store(self.columns, weights, totals)
        gram = columns.T @ (weights[:, None] * columns)
        pulls = columns.T @ (weights[:, None] * (logs - levels))
        fitted = np.empty((len(ridges), *logs.shape))
        for (k, ridge), (place, good) in itertools.product(enumerate(ridges), enumerate(goods)):
            penalty = np.where(np.isin(self.owners, (good, -1)), _OWN_RIDGE, ridge)
            fitted[k, :, place] = levels[:, place] + columns @ np.linalg.solve(gram + np.diag(penalty), pulls[:, place])
        return np.where(totals[self.store, None] > 0, np.minimum(fitted, _HIGHEST_LOG), -np.inf)

    def _poisson(self, good: int, weights: Array, ridges: Sequence[float]) -> list[Array]:
        """Fit by reweighted least squares, from the strongest ridge down. No mean is far above the most that sold."""
        sales = self.sales[:, good]
        mean, used = np.average(sales, weights=weights), weights > 0
        lowest, highest = np.log(mean) - _LOG_RANGE, np.log(2 * sales[used].max())
        logs, predictions = np.log((sales + mean) / 2), []
        for ridge in reversed(ridges):
            for _ in range(_MOST_REWEIGHTINGS):
                before, rates = logs, np.exp(logs)
                fitted = self._least_squares([good], (logs + sales / rates - 1)[:, None], weights * rates, [ridge])
                logs = np.clip(fitted[0, :, 0], lowest, highest)
                if np.abs(np.exp(logs) - np.exp(before))[used].max() < _SETTLED * mean:
                    break
            predictions.append(np.exp(logs))
        return predictions[::-1]

    def _by_store(self, cells: Array, weights: Array, totals: Array) -> Array:
        """Return each row's store's weighted means."""
        sums = np.add.reduceat(weights[:, None] * cells, np.flatnonzero(np.diff(self.store, prepend=-1)))
        return (sums / np.where(totals > 0, totals, 1.0)[:, None])[self.store]
