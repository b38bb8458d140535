"""The most profitable prices under a seller's rules, beside the current ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.answers.named import assortment, position
from revpref.answers.notices import for_each
from revpref.answers.outlook import Confidence, Outlook, choked, sales, with_interval
from revpref.answers.price_intervals import price_interval
from revpref.answers.price_rules import Rules, best_under_cap, checked_endings, narrowed, with_endings
from revpref.answers.ranges import extrapolated, price_range
from revpref.core.agents.base import Agent, model_of
from revpref.core.observations import Observations
from revpref.core.prices import PriceBox
from revpref.core.principals.payoffs import best_prices
from revpref.retail.twin import DemandTwin
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.support.options import Real, about, checked

_AT_LIMIT = 1e-9
_LIMITS = ["not on sale", "fixed", "high", "low"]
_LEAST_INDEX = 0.5
_LARGE_RISE = 0.25


class _NoCosts(float):
    """Zero, unless the twin has costs of its own."""


NO_COSTS = _NoCosts()


@checked
def price(
    twin: Agent | Mapping[str, Agent],
    costs: Any = NO_COSTS,
    *,
    low: Any = None,
    high: Any = None,
    observations: Observations | None = None,
    available: Any = None,
    covariates: Any = None,
    baseline: Any = None,
    min_margin: Any = None,
    max_change: Any = None,
    endings: Any = None,
    fixed: Any = None,
    max_index: Annotated[Real | None, about("The cap on the price index, which is 1 at the current prices.")] = None,
    confidence: Confidence = 0.9,
) -> pd.DataFrame:
    """Return the prices with the highest mean profit found, by default within each good's observed range.

    Where rules conflict, the earlier of these wins: ``fixed``, ``low`` and ``high``, ``max_change``, ``min_margin``,
    the observed range, and ``max_index``. A warning names a rule that gave way.

    Parameters
    ----------
    twin : Buyer, or dict of them
        What a learner returned. Twins by group, as from ``learn``, add a first column, ``group``.
    costs : number, array, mapping, DataFrame or path
        The cost of a unit of each good. By default it is what ``learn`` read, or else 0.
    low, high : number, array or mapping, optional
        The limits on prices. A good that a mapping leaves out keeps its lowest or highest observed price.
    observations : Observations, optional
        The rounds that set the range of prices. A ``Demand`` twin brings its own.
    available : list of str, or array of bool, optional
        The goods to put on sale; by default all that ever were.
    covariates : mapping, DataFrame or path, optional
        Their values in the round to be priced. A warning names any that are left out, and says what was assumed.
    baseline : number, array or mapping, optional
        The current prices; by default each good's last.
    min_margin : number, array or mapping, optional
        The least margin, as a share of the price.
    max_change : number, array or mapping, optional
        The largest move, as a share of the current price.
    endings : list of float, optional
        What prices must end in, such as [0.49, 0.99]. With 0.09 alone, every price ends in a 9.
    fixed : list of str, optional
        Goods that keep their current prices.
    max_index : float, optional
        A cap on what the current sales would cost, over what they cost now: 1.02 allows a rise of 2%.
    confidence : float
        How often an interval should hold the truth.

    Returns
    -------
    DataFrame
        A row per good: ``cost``, ``price``, mean ``quantity`` and ``profit``, ``at_limit``, and ``extrapolated`` as in
        ``predict``. Then ``current_price``, ``change``, ``current_quantity`` and ``current_profit``; the interval of
        the best price; and the ``uplift`` in profit over the twin's own at the current prices, whose sum
        ``total_uplift`` repeats. Intervals are in columns that end in ``_lower`` and ``_upper``.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([16]), goods=["tea"])
    >>> seen = buyer.observe(np.linspace(2, 6, 9)[:, None])
    >>> rp.analysis.price(buyer, {"tea": 1}, observations=seen)[["price", "profit"]].round(2).to_dict("records")
    [{'price': 4.0, 'profit': 9.0}]
    >>> rp.analysis.price(buyer, 1, observations=seen, max_change=0.25, endings=[0.99]).price.tolist()
    [4.99]
    """
    if isinstance(twin, Mapping):
        return for_each(price, locals())
    outlook = Outlook(twin, observations)
    seen, goods = outlook.seen, outlook.goods
    if len(marks := assortment(available, goods)) > 1:
        raise InputError(f"has {len(marks)} rows; give one", "available")
    if max_index is not None and max_index < _LEAST_INDEX:
        raise InputError(f"is {max_index:g}, but the current prices have the index 1. For +2%, give 1.02.", "max_index")
    listed = marks[0] & ~np.isnan(price_range(seen)[0])
    costs = _costs(outlook, costs, listed)
    current = choked(np.where(listed, outlook.current(baseline), np.inf), seen)
    held = ~listed
    held[
        [
            position("fixed", good, goods)
            for good in ([fixed] if isinstance(fixed, str) else () if fixed is None else fixed)
        ]
    ] = True
    lower, upper = _limits(outlook, costs, current, held, low, high, min_margin, max_change)
    for good in np.flatnonzero((costs > upper) & ~held):
        warn(
            f"{goods[good]} costs more than its highest allowed price, {upper[good]:g}, so it loses money. Raise high."
        )
    outlook.expect(covariates)

    buyer = outlook.buyer()
    basket = sales(buyer, np.where(listed, current, np.inf)[None], seen)[0]
    rules = Rules(goods, lower, upper, basket / (basket @ current or 1.0), np.inf if max_index is None else max_index)
    smooth = best = _best(buyer, costs, rules, current, seen)
    if endings is not None:
        best = with_endings(partial(model_of(buyer).payoffs, costs), rules, best, *checked_endings(endings), held)
    if rules.excess(best):
        warn(f"max_index cannot be met within the other rules. These prices have the index {rules.weights @ best:.4g}.")

    rows = np.where(listed, [current, best], np.inf)
    sold = sales(buyer, rows, seen)
    margins = np.array([current, best]) - costs
    near = _AT_LIMIT * (upper - lower)
    limit = np.select([~listed, lower == upper, best >= upper - near, best <= lower + near], _LIMITS, "")
    was, now = np.where(listed, rows, np.nan)
    columns = {"good": goods, "cost": costs, "price": now, "quantity": sold[1], "profit": margins[1] * sold[1]}
    columns |= {"at_limit": limit, "extrapolated": extrapolated(rows[1:], seen)[0], "current_price": was}
    columns |= {"change": now / np.where(was == 0, np.nan, was) - 1, "current_quantity": sold[0]}
    columns["current_profit"] = margins[0] * sold[0]
    ends = np.full((2, len(goods)), np.nan)
    if isinstance(buyer, DemandTwin) and (estimate := outlook.estimate):
        terms = estimate.columns(outlook.values, 1)[0]
        reachable = replace(rules, cap=max(rules.cap, float(rules.weights @ lower)))
        ends = price_interval(estimate, terms, buyer.surplus, costs, reachable, smooth, confidence)
    columns |= {"price_lower": np.minimum(ends[0], now), "price_upper": np.maximum(ends[1], now)}
    gains = margins * [[-1], [1]]
    columns |= with_interval(
        "uplift", lambda both: np.sum(gains * both, axis=-2), sold, outlook.sales_errors(rows), confidence
    )
    table = pd.DataFrame(columns)
    if high is None and max_change is None and max_index is None:
        outlook.notes += _unchecked_rises(table)
    return outlook.noted(table)


def _unchecked_rises(table: pd.DataFrame) -> list[str]:
    """Where demand hardly answers its price, profit grows with it, and only the observed range ends the search."""
    steep = table["good"][(table["at_limit"] == "high") & (table["change"] > _LARGE_RISE)].tolist()
    return [
        f"The price of {', '.join(steep[:8])} rises by over {_LARGE_RISE:.0%}, and stops only at the highest seen. "
        "Read that as a direction, not as a price: the data do not show how rivals and habits would answer. Set a "
        "largest move."
    ] * bool(steep)


def _costs(outlook: Outlook, given: Any, listed: Array) -> Array:
    """Goods that are left out keep the costs that were read with the sales, if there are any."""
    stored = outlook.origin.costs
    if stored is None and (given is None or isinstance(given, _NoCosts)):
        return np.zeros(len(listed))
    defaults = np.where(listed, np.nan if stored is None else np.array(stored, float), 0.0)
    return outlook.per_good("costs", {} if given is None or isinstance(given, _NoCosts) else given, defaults)


def _limits(
    outlook: Outlook, costs: Array, current: Array, held: Array, low: Any, high: Any, min_margin: Any, max_change: Any
) -> tuple[Array, Array]:
    goods, never = outlook.goods, np.full(len(costs), np.inf)
    lower = outlook.per_good("low", low, -never)
    upper = outlook.per_good("high", high, never)
    least, most = np.nan_to_num(price_range(outlook.seen))
    least, most = np.where(np.isinf(lower), least, lower), np.where(np.isinf(upper), most, upper)
    if (crossed := (least > most) & ~held).any():
        good = crossed.argmax()
        raise InputError(f"{goods[good]} would lie from {least[good]:g} to {most[good]:g}. Give both low and high.")
    move = outlook.per_good("max_change", max_change, never)
    margin = outlook.per_good("min_margin", min_margin, -never)
    if move.min() < 0:
        raise InputError("is a share of the current price, and must be 0 or more", "max_change")
    if margin.max() >= 1:
        raise InputError("is a share of the price, and must be below 1. For 20%, give 0.2.", "min_margin")
    if np.any(np.isfinite(move) & (move >= 2)):
        warn("max_change is a share of the current price, so 2 or more hardly limits it. For 10%, give 0.1.")
    reach = np.where(np.isinf(move), np.inf, np.where(np.isinf(move), 0.0, move) * np.abs(current))
    limits = {
        "low or high": (lower, upper),
        "max_change": (current - reach, current + reach),
        "min_margin": (np.where(np.isinf(margin), -np.inf, costs / (1 - margin)), never),
    }
    free = {
        name: (np.where(held, -np.inf, least), np.where(held, np.inf, most)) for name, (least, most) in limits.items()
    }
    lower, upper = narrowed(goods, free, (least, most))
    return np.where(held, current, lower), np.where(held, current, upper)


def _best(buyer: Agent, costs: Array, rules: Rules, current: Array, seen: Observations) -> Array:
    box = PriceBox(rules.lower, rules.upper)
    hints = np.vstack([seen.prices, current])
    best = best_prices(buyer, costs, box, np.random.default_rng(0), hints).prices
    if not rules.excess(best):
        return best
    starts = np.vstack([best, current, box.sample(4, np.random.default_rng(0))])
    return best_under_cap(partial(model_of(buyer).payoffs, costs), rules, starts)
