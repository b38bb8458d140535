"""Demand, welfare and profit at prices that were never posted. Here an infinite price means "not on sale"."""

from typing import Any

import numpy as np
import pandas as pd

from revpref.agents import Agent, Buyer, goods_of, model_of
from revpref.agents.demand_twin import DemandTwin
from revpref.analysis.availability import offered, price_range
from revpref.analysis.extrapolation import extrapolated
from revpref.analysis.model_free import Bounds
from revpref.analysis.named import aligned, assortment, per_good, price_rows
from revpref.observations import Observations
from revpref.principals.best_prices import best_prices
from revpref.principals.limits import PriceBox
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, warn

_CHOKE = 1e6
"""A twin is asked about a good that is not on sale at this multiple of its highest observed price."""
_NO_SALES = 1e-6
_STRAY = 0.05
"""A prediction may leave its bounds by this share of mean sales without a warning."""
_AT_LIMIT = 1e-9
_LIMITS = ["not on sale", "fixed", "high", "low"]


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


def _baseline(seen: Observations, given: Any, rows: Array) -> Array:
    goods = seen.goods or ()
    before = per_good("baseline", given, goods, offered(seen)[-1])
    if (returning := np.isinf(before) & np.isfinite(rows).any(axis=0)).any():
        warn(
            f"{goods[returning.argmax()]} was not on sale in the last round, so the change in surplus includes the "
            "value of its return. To leave that out, give it a baseline price."
        )
    return before


def _bounded(limits: Bounds, goods: tuple[str, ...], rows: Array, before: Array) -> pd.DataFrame:
    quantities, surpluses = np.empty((2, *rows.shape)), np.empty((2, len(rows)))
    for case, row in enumerate(rows):
        quantities[:, case], surpluses[:, case] = limits.demand(row), limits.surplus_change(before, row)
    cases = np.repeat(np.arange(1, len(rows) + 1), len(goods))
    found = {"case": cases, "good": list(goods) * len(rows), "price": np.where(np.isinf(rows), np.nan, rows).ravel()}
    found |= {f"quantity_{side}": limit.ravel() for side, limit in zip(("lower", "upper"), quantities)}
    found |= {
        f"surplus_change_{side}": limit.repeat(len(goods)) + 0.0 for side, limit in zip(("lower", "upper"), surpluses)
    }
    return pd.DataFrame(found)


def _history(twin: Agent, observations: Observations | None) -> Observations:
    """Return the rounds that a twin's answers are judged against, with the goods in the twin's order."""
    if not isinstance(twin, Buyer):
        raise InputError(f"this needs the twin of a buyer, not {twin!r:.60}")
    if observations is None:
        if not isinstance(twin, DemandTwin):
            raise InputError(
                "only a Demand twin, as `revpref learn` saves, keeps its data. For others pass observations=."
            )
        observations = twin.observations
    if not isinstance(observations, Observations) or not len(observations):
        raise InputError(f"should be rp.Observations with some rounds, not {observations!r:.60}", "observations")
    return aligned(observations, goods_of(twin))


def choked(rows: Array, seen: Observations) -> Array:
    """Replace infinite prices by ones at which nobody buys."""
    highest = np.abs(seen.prices).max(axis=0)
    return np.where(np.isinf(rows), _CHOKE * np.where(highest > 0, highest, highest.max() or 1.0), rows)


def sales(twin: Agent, rows: Array, seen: Observations) -> Array:
    """Return a twin's demand, in which a good that is not on sale has none."""
    choices = twin.respond(choked(rows, seen))
    if (kept := np.isinf(rows) & (np.abs(choices) > _NO_SALES * np.abs(choices).max())).any():
        good = (seen.goods or ())[kept.any(axis=0).argmax()]
        raise InputError(f"this twin buys {good} at any price, so it cannot say what happens when that is not on sale.")
    return np.where(np.isinf(rows), 0.0, choices)


def predict(
    twin: Agent,
    prices: Any,
    *,
    baseline: Any = None,
    slack: float | None = None,
    observations: Observations | None = None,
    available: Any = None,
) -> pd.DataFrame:
    """Return the twin's demand and change in consumer surplus at new prices, each beside its ``bounds``.

    Parameters
    ----------
    twin : Buyer
        What a learner returned.
    prices, baseline, slack, available
        As for ``bounds``. A good that is not on sale has no sales, and its buyers turn to the others.
    observations : Observations, optional
        The rounds that set the bounds and the range of prices. A ``Demand`` twin brings its own.

    Returns
    -------
    DataFrame
        The columns of ``bounds``, with ``quantity``, ``surplus_change`` and ``extrapolated``. The last marks a
        price outside its good's observed range, or else every good of a case whose combination was never seen.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([12, 9]), goods=["tea", "jam"])
    >>> twin = rp.learners.Demand().learn(buyer.observe(np.random.default_rng(0).uniform(2, 5, (60, 2))))
    >>> rp.analysis.predict(twin, {"jam": 3, "tea": 4})[["good", "quantity"]].round().to_dict("records")
    [{'good': 'tea', 'quantity': 2.0}, {'good': 'jam', 'quantity': 2.0}]
    """
    seen = _history(twin, observations)
    goods = seen.goods or ()
    rows = price_rows(prices, goods, available)
    before = _baseline(seen, baseline, rows)
    found = _bounded(Bounds(seen, slack), goods, rows, before)
    every_row = np.vstack([before, rows])
    choices, finite = sales(twin, every_row, seen), choked(every_row, seen)
    if isinstance(twin, DemandTwin):
        surpluses = twin.surplus.value(finite)
    else:
        surpluses = model_of(twin).level(choices) - row_dots(finite, choices)
    found.insert(3, "quantity", choices[1:].ravel())
    found.insert(6, "surplus_change", np.repeat(surpluses[1:] - surpluses[0], rows.shape[1]))
    excess = np.maximum(found["quantity_lower"] - found["quantity"], found["quantity"] - found["quantity_upper"])
    usual = np.where(seen.choices.any(axis=0), seen.choices.mean(axis=0), np.inf)
    if strays := np.sum(excess > _STRAY * np.tile(usual, len(rows))):
        warn(
            f"{strays} of {len(found)} predicted quantities lie well outside their bounds. Unless the data are few "
            "and noisy, trust the bounds."
        )
    if baseline is not None:
        extrapolated(before[None], seen)
    found["extrapolated"] = extrapolated(rows, seen).ravel()
    return found


def price(
    twin: Agent,
    costs: Any = 0.0,
    *,
    low: Any = None,
    high: Any = None,
    observations: Observations | None = None,
    available: Any = None,
) -> pd.DataFrame:
    """Return the most profitable prices found, by default within each good's observed range.

    Parameters
    ----------
    twin : Buyer
        What a learner returned.
    costs : number, array or mapping
        The cost of a unit of each good.
    low, high : number, array or mapping, optional
        The limits on prices. A good that a mapping leaves out keeps its lowest or highest observed price.
    observations : Observations, optional
        The rounds that set the range of prices. A ``Demand`` twin brings its own.
    available : list of str, or array of bool, optional
        The goods to put on sale; by default all that ever were.

    Returns
    -------
    DataFrame
        A row per good: ``cost``, ``price``, ``quantity``, ``profit``, ``at_limit``, and ``extrapolated`` as in
        ``predict``.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([16]), goods=["tea"])
    >>> seen = buyer.observe(np.linspace(2, 6, 9)[:, None])
    >>> rp.analysis.price(buyer, {"tea": 1}, observations=seen)[["price", "profit"]].round(2).to_dict("records")
    [{'price': 4.0, 'profit': 9.0}]
    """
    seen = _history(twin, observations)
    goods, (least, most) = seen.goods or (), price_range(seen)
    if len(marks := assortment(available, goods)) > 1:
        raise InputError(f"has {len(marks)} rows; give one", "available")
    listed = marks[0] & ~np.isnan(least)
    costs = per_good("costs", 0.0 if costs is None else costs, goods, np.where(listed, np.nan, 0.0))
    lower, upper = (
        np.where(listed, per_good(name, given, goods, np.nan_to_num(default)), np.inf)
        for name, given, default in (("low", low, least), ("high", high, most))
    )
    _check_limits(goods, costs, lower, upper)
    box = PriceBox(choked(lower, seen), choked(upper, seen))
    best = best_prices(twin, costs, box, np.random.default_rng(0), seen.prices).prices
    posted = np.where(listed, best, np.inf)[None]
    sold, near = sales(twin, posted, seen)[0], _AT_LIMIT * (box.upper - box.lower)
    limit = np.select([~listed, lower == upper, best >= upper - near, best <= lower + near], _LIMITS, "")
    columns = {"good": goods, "cost": costs, "price": np.where(listed, best, np.nan), "quantity": sold}
    columns |= {"profit": (best - costs) * sold, "at_limit": limit, "extrapolated": extrapolated(posted, seen)[0]}
    return pd.DataFrame(columns)


def _check_limits(goods: tuple[str, ...], costs: Array, lower: Array, upper: Array) -> None:
    if np.any(lower > upper):
        good = np.argmax(lower > upper)
        raise InputError(f"{goods[good]} would lie from {lower[good]:g} to {upper[good]:g}. Give both low and high.")
    for good in np.flatnonzero(costs > upper):
        warn(
            f"{goods[good]} costs more than its highest allowed price, {upper[good]:g}, so it loses money. Raise high."
        )
