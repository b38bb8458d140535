"""How much each good's sales answer each price."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.notices import for_each
from revpref.answers.outlook import Confidence, Outlook, choked, half_width
from revpref.answers.ranges import extrapolated, price_range
from revpref.core.agents.base import Agent
from revpref.core.observations import Observations, on_sale
from revpref.retail.panel import typical
from revpref.retail.system import LogitSurplus
from revpref.retail.twin import DemandTwin, Estimate
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import checked

_STEP = 1e-4
_MOVED = 0.01
"""Without an estimate, a price counts as having moved if its range is above this share of it."""


@checked
def elasticities(
    twin: Agent | Mapping[str, Agent],
    *,
    confidence: Confidence = 0.9,
    baseline: Any = None,
    covariates: Any = None,
    observations: Observations | None = None,
) -> pd.DataFrame:
    """Return the percentage change in each good's mean sales for a rise of 1% in each price.

    Prices that were set in response to demand bias the result, and the intervals do not allow for that.

    Parameters
    ----------
    twin : Buyer, or dict of them
        What a learner returned. Twins by group, as from ``learn``, add a first column, ``group``.
    confidence : float
        How often an interval should hold the truth.
    baseline : number, array or mapping, optional
        The prices at which to measure; by default each good's median.
    covariates : mapping, DataFrame or path, optional
        Their values; by default the usual ones, which ``attrs["notes"]`` states.
    observations : Observations, optional
        The rounds that set the prices. A ``Demand`` twin brings its own.

    Returns
    -------
    DataFrame
        A row per ``good`` and ``price_of``, with the ``elasticity`` and its interval from ``lower`` to ``upper``.
        ``identified`` is false where the price moved too little to tell, so that the prior and the other goods are
        speaking. ``table.pivot(index="good", columns="price_of", values="elasticity")`` is the matrix.

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 3, 60)
    >>> twin = rp.analysis.learn(pd.DataFrame({"p_tea": prices, "q_tea": 60 / prices**2}))[""]
    >>> rp.analysis.elasticities(twin)[["good", "price_of", "elasticity", "identified"]].round(1).to_dict("records")
    [{'good': 'tea', 'price_of': 'tea', 'elasticity': -2.0, 'identified': True}]
    """
    if isinstance(twin, Mapping):
        return for_each(elasticities, locals())
    outlook = Outlook(twin, observations)
    outlook.expect(covariates, quietly=covariates is None)
    seen, goods, buyer = outlook.seen, outlook.goods, outlook.buyer()
    listed = on_sale(seen).any(axis=0)
    posted = outlook.per_good("baseline", baseline, np.where(listed, typical(seen.prices, on_sale(seen)), np.inf))
    if posted.min() < 0:
        raise InputError("prices must be 0 or more", "baseline")
    if baseline is not None:
        extrapolated(posted[None], seen)
    prices = choked(posted, seen)
    sold = np.asarray(listed & seen.choices.any(axis=0))
    found = matrix(buyer.surplus, prices) if isinstance(buyer, DemandTwin) else _by_differences(buyer, prices)
    found[~sold] = np.nan
    lower, upper = np.full((2, *found.shape), np.nan)
    least, most = price_range(seen)
    identified = sold[:, None] & (most - least > _MOVED * most)
    if (estimate := outlook.estimate) is not None:
        own = np.ix_(estimate.bought, estimate.bought)
        lower[own], upper[own] = _interval(estimate, outlook, prices[estimate.bought], found[own], confidence)
        identified = np.zeros(found.shape, bool)
        identified[own] = estimate.identified
    columns = {"good": np.repeat(goods, len(goods)), "price_of": np.tile(goods, len(goods))}
    tables = {"elasticity": found + 0.0, "lower": lower, "upper": upper, "identified": identified}
    return outlook.noted(pd.DataFrame(columns | {name: table.ravel() for name, table in tables.items()}))


def matrix(surplus: LogitSurplus, prices: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return surplus.convex_hessian(prices[None])[0] * prices / surplus.convex_gradient(prices[None]).T


def _by_differences(buyer: Agent, prices: Array) -> Array:
    steps = _STEP * np.diag(prices)
    with np.errstate(invalid="ignore", divide="ignore"):
        return ((buyer.respond(prices + steps) - buyer.respond(prices - steps)) / (2 * _STEP) / buyer.respond(prices)).T


def _interval(
    estimate: Estimate, outlook: Outlook, prices: Array, found: Array, confidence: float
) -> tuple[Array, Array]:
    terms = estimate.columns(outlook.values, 1)[0]
    own = np.eye(len(prices), dtype=bool)
    shift, errors = estimate.uncertainty(lambda theta: matrix(estimate.system.surplus(theta, terms), prices))
    shift = np.where(estimate.identified, shift, 0.0)
    reach = half_width(np.concatenate([errors, [estimate.misfit * ~own]]), confidence)
    # However clearly the data call for an upward slope, the interval of one that cannot rise keeps some width.
    lower = np.minimum(found + shift - reach, found - reach / 3)
    upper = np.maximum(found + shift + reach, found + reach / 3)
    return lower, np.where(own, np.minimum(upper, 0.0), upper)
