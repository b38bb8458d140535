"""Demand and welfare at prices that were never posted. Here an infinite price means "not on sale"."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.availability import offered
from revpref.answers.extrapolation import extrapolated
from revpref.answers.model_free import Bounds
from revpref.answers.named import per_good, price_rows, sheet_of
from revpref.answers.notices import for_each
from revpref.answers.outlook import Confidence, Outlook, forecast_interval, sales, surplus_changes
from revpref.consumers.agent import Consumer
from revpref.consumers.learning import history_of, predict_consumer, refuse_buyers_options
from revpref.core.agents.base import Agent
from revpref.core.observations import Observations
from revpref.retail.twin import DemandTwin, Source
from revpref.support.arrays import Array
from revpref.support.errors import InputError, SolverError, warn
from revpref.support.options import check

_STRAY = 0.05
"""A prediction may leave its bounds by this share of mean sales without a warning."""


def bounds(
    observations: Observations, prices: Any, *, baseline: Any = None, slack: float | None = None, available: Any = None
) -> pd.DataFrame:
    """Return the demand, and the change in surplus, that any quasi-linear buyer who fits the data could show.

    Parameters
    ----------
    observations : Observations
        A buyer's rounds.
    prices : array, Series, DataFrame or path
        New prices, a row per case. Labels are matched to the goods by name.
    baseline : number, array or mapping, optional
        The prices to measure surplus from. Goods that it leaves out are as in the last observed round.
    slack : float, optional
        Money per observed round to forgive; by default the least that the data need.
    available : list of str, or array of bool, optional
        The goods on sale at the new prices, by name, or marked per good or per case and good. By default all are.

    Returns
    -------
    DataFrame
        A row per case and good, with lower and upper bounds on ``quantity`` and ``surplus_change``. A bound is
        infinite where the data set none.

    Examples
    --------
    >>> seen = rp.Observations(prices=[4, 6], choices=[6, 4], kind="buyer")
    >>> rp.analysis.bounds(seen, [5], baseline=4).filter(like="quantity").round(2).to_dict("records")
    [{'quantity_lower': 4.0, 'quantity_upper': 6.0}]
    """
    if not isinstance(observations, Observations):
        raise InputError(f"should be rp.Observations, not {type(observations).__name__}", "observations")
    rows, limits = price_rows(prices, observations.goods or (), available), Bounds(observations, slack)
    return _bounded(limits, observations.goods or (), rows, _baseline(observations, baseline, rows))


def _baseline(seen: Observations, given: Any, rows: Array, origin: Source | None = None) -> Array:
    goods = seen.goods or ()
    before = per_good("baseline", given, goods, offered(seen)[-1], origin)
    if (returning := np.isinf(before) & np.isfinite(rows).any(axis=0)).any():
        warn(
            f"{goods[returning.argmax()]} was not on sale in the last round, so the change in surplus includes the "
            "value of its return. To leave that out, give it a baseline price."
        )
    return before


def _bounded(limits: Bounds, goods: tuple[str, ...], rows: Array, before: Array) -> pd.DataFrame:
    quantities, surpluses = np.full((2, *rows.shape), np.nan), np.full((2, len(rows)), np.nan)
    for case, row in enumerate(rows):
        try:
            quantities[:, case], surpluses[:, case] = limits.demand(row), limits.surplus_change(before, row)
        except SolverError as error:  # One case must not cost the others, nor the twin's forecasts.
            warn(f"case {case + 1} has no bounds: {error}")
    cases = np.repeat(np.arange(1, len(rows) + 1), len(goods))
    found = {"case": cases, "good": list(goods) * len(rows), "price": np.where(np.isinf(rows), np.nan, rows).ravel()}
    found |= {f"quantity_{side}": limit.ravel() for side, limit in zip(("lower", "upper"), quantities)}
    found |= {
        f"surplus_change_{side}": limit.repeat(len(goods)) + 0.0 for side, limit in zip(("lower", "upper"), surpluses)
    }
    return pd.DataFrame(found)


def predict(
    twin: Agent | Mapping[str, Agent],
    prices: Any,
    *,
    baseline: Any = None,
    slack: float | None = None,
    observations: Observations | None = None,
    available: Any = None,
    covariates: Any = None,
    confidence: Confidence = 0.9,
    budget: Any = None,
) -> pd.DataFrame:
    """Return the twin's demand and change in consumer surplus at new prices, each beside its ``bounds``.

    Parameters
    ----------
    twin : Buyer, or dict of them
        What a learner returned. Twins by group, as from ``learn``, add a first column, ``group``.
    prices, baseline, slack, available
        As for ``bounds``. A good that is not on sale has no sales, and its buyers turn to the others. A table of
        prices may be laid out as the sales were, with their columns for the group, round, good and covariates.
    observations : Observations, optional
        The rounds that set the bounds and the range of prices. A ``Demand`` twin brings its own.
    covariates : mapping, DataFrame or path, optional
        The covariates' values, for all cases or for each. A warning names any that are neither here nor among the
        prices, and says what was assumed.
    confidence : float
        How often a round's sales should fall inside the forecast interval.
    budget : number or array, optional
        For a consumer's twin: one budget, or one per case; by default the last round's. The columns are then those of
        ``budget_bounds``, with the twin's own ``quantity``, ``compensating`` and ``equivalent`` variation.

    Returns
    -------
    DataFrame
        The columns of ``bounds``, with ``quantity``, ``surplus_change`` and ``extrapolated``. The last marks a
        price outside its good's observed range, or else every good of a case whose combination was never seen.
        Then come ``mean_quantity``, and one round's interval, from ``forecast_lower`` to ``forecast_upper``.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([12, 9]), goods=["tea", "jam"])
    >>> twin = rp.learners.Demand().learn(buyer.observe(np.random.default_rng(0).uniform(2, 5, (60, 2))))
    >>> rp.analysis.predict(twin, {"jam": 3, "tea": 4})[["good", "quantity"]].round().to_dict("records")
    [{'good': 'tea', 'quantity': 2.0}, {'good': 'jam', 'quantity': 2.0}]
    """
    check(predict, locals())
    if isinstance(twin, Mapping):
        return for_each(predict, locals())
    if isinstance(twin, Consumer):
        refuse_buyers_options(locals())
        seen = history_of(twin, observations)
        goods, last = seen.goods or (), seen.prices[-1]
        return predict_consumer(
            twin, seen, price_rows(prices, goods), budget, per_good("baseline", baseline, goods, last)
        )
    if budget is not None:
        raise InputError('is for consumers. Learn one with kind="consumer".', "budget")
    outlook, prices = Outlook(twin, observations), sheet_of(prices) or prices
    seen, estimate = outlook.seen, outlook.estimate
    rows = price_rows(prices, outlook.goods, available, outlook.origin)
    before = _baseline(seen, baseline, rows, outlook.origin)
    outlook.expect(covariates, prices, rows)
    found = _bounded(Bounds(seen, slack), outlook.goods, rows, before)

    sold, mean, changes = np.empty(rows.shape), np.empty(rows.shape), np.empty(len(rows))
    varies = any(len(table) > 1 for table in outlook.values.values())
    for cases in np.array_split(np.arange(len(rows)), len(rows) if varies else 1):
        own, average = (
            outlook.buyer(cases[0], mean=isinstance(twin, DemandTwin) and bool(twin.mean)),
            outlook.buyer(cases[0]),
        )
        sold[cases], mean[cases] = sales(own, rows[cases], seen), sales(average, rows[cases], seen)
        changes[cases] = surplus_changes(average, before, rows[cases], seen)
    found.insert(3, "quantity", sold.ravel())
    found.insert(6, "surplus_change", changes.repeat(rows.shape[1]))
    if not outlook.values:  # The bounds know nothing of covariates.
        _warn_of_strays(found, seen)
    if baseline is not None:
        extrapolated(before[None], seen)
    found["extrapolated"], found["mean_quantity"] = extrapolated(rows, seen).ravel(), mean.ravel()
    ends = np.full((2, *rows.shape), np.nan)
    if estimate is not None:
        ends = forecast_interval(estimate, rows, estimate.columns(outlook.values, len(rows)), confidence)
    found["forecast_lower"], found["forecast_upper"] = ends.reshape(2, -1)
    if outlook.rounds is not None and len(outlook.rounds) == len(rows):
        found["round"] = outlook.rounds.repeat(rows.shape[1])
    return outlook.noted(found)


def _warn_of_strays(found: pd.DataFrame, seen: Observations) -> None:
    excess = np.maximum(found["quantity_lower"] - found["quantity"], found["quantity"] - found["quantity_upper"])
    usual = np.where(seen.choices.any(axis=0), seen.choices.mean(axis=0), np.inf)
    if strays := np.sum(excess > _STRAY * np.resize(usual, len(found))):
        warn(
            f"{strays} of {len(found)} predicted quantities lie well outside their bounds. Unless the data are few "
            "and noisy, trust the bounds."
        )
