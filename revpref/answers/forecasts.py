"""Demand and welfare at prices that were never posted. Here an infinite price means "not on sale"."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.bounds import Bounds, _baseline, _bounded
from revpref.answers.named import per_good, price_rows, sheet_of
from revpref.answers.notices import for_each
from revpref.answers.outlook import Confidence, Outlook, forecast_interval, sales, surplus_changes
from revpref.answers.ranges import extrapolated
from revpref.consumers.agent import Consumer
from revpref.consumers.learning import history_of, predict_consumer, refuse_buyers_options
from revpref.core.agents.base import Agent
from revpref.core.observations import Observations
from revpref.retail.twin import DemandTwin
from revpref.support.errors import InputError, warn
from revpref.support.options import checked

_STRAY = 0.05
"""A prediction may leave its bounds by this share of mean sales without a warning."""


@checked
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

    sold = np.empty(rows.shape)
    mean = np.empty(rows.shape)
    changes = np.empty(len(rows))
    varies = any(len(table) > 1 for table in outlook.values.values())
    for cases in np.array_split(np.arange(len(rows)), len(rows) if varies else 1):
        own = outlook.buyer(cases[0], mean=isinstance(twin, DemandTwin) and bool(twin.mean))
        average = outlook.buyer(cases[0])
        sold[cases], mean[cases] = sales(own, rows[cases], seen), sales(average, rows[cases], seen)
        changes[cases] = surplus_changes(average, before, rows[cases], seen)
    found.insert(3, "quantity", sold.ravel())
    found.insert(6, "surplus_change", changes.repeat(rows.shape[1]))
    if not outlook.values:  # The bounds know nothing of covariates.
        _warn_of_strays(found, seen)
    if baseline is not None:
        extrapolated(before[None], seen)
    found["extrapolated"] = extrapolated(rows, seen).ravel()
    found["mean_quantity"] = mean.ravel()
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
