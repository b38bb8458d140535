"""The most profitable prices under a seller's rules, beside the current ones."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.answers.data import Data
from revpref.answers.named import assortment
from revpref.answers.outlook import Confidence, Outlook, choked, outlook_of, sales
from revpref.answers.twins import for_each_twin
from revpref.core.agents.base import Agent, model_of
from revpref.core.domains import Simplex
from revpref.core.observations import Observations
from revpref.core.prices import PriceBox, Rules, climb, with_differences
from revpref.core.principals.payoffs import best_prices
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, warn
from revpref.support.labels import Goods, Matcher
from revpref.support.options import Real, about, checked

_AT_LIMIT = _ROUNDING = 1e-9
_NEIGHBOURS, _MOST_PAIRED = 3, 24
"""With endings: the prices tried on each side of the best, and the most goods whose prices move two at a time."""
_RANDOM_STARTS = 4
_LIMITS = ["not on sale", "rival", "fixed", "high", "low"]
_LEAST_INDEX = 0.5
_LARGE_RISE = 0.25
_CAPTIVE = (
    "this buyer always takes one of the goods, so a seller of them all gains from any common rise in prices, and only "
    "the limits stop it. Name your own goods with owns, or learn with outside if buying nothing was possible."
)


class _NoCosts(float):
    """Zero, unless the twin has costs of its own."""


NO_COSTS = _NoCosts()


@for_each_twin
@checked
def price(
    twin: Any,
    costs: Any = NO_COSTS,
    *,
    low: Any = None,
    high: Any = None,
    observations: Data | None = None,
    available: Any = None,
    covariates: Any = None,
    baseline: Any = None,
    min_margin: Any = None,
    max_change: Any = None,
    endings: Any = None,
    fixed: Any = None,
    max_index: Annotated[Real | None, about("The cap on the price index, which is 1 at the current prices.")] = None,
    confidence: Confidence = 0.9,
    owns: Any = None,
) -> pd.DataFrame:
    """Return the prices with the highest mean profit found, by default within each good's observed range.

    Where rules conflict, the earlier of these wins: ``fixed``, ``low`` and ``high``, ``max_change``, ``min_margin``,
    the observed range, and ``max_index``. A warning names a rule that gave way. If the twin learned the effect of last
    prices, the profit is that of keeping the prices for good.

    Parameters
    ----------
    twin : Agent, dict of them, or path
        A twin, or any buyer or population of buyers. Twins by group, as from ``learn``, add a first column, ``group``.
    costs : number, array, mapping, DataFrame or path
        The cost of a unit of each good. By default it is what ``learn`` read, or else 0.
    low, high : number, array or mapping, optional
        The limits on prices. A good that a mapping leaves out keeps its lowest or highest observed price.
    observations : DataFrame, path or Observations, optional
        The rounds that set the range of prices. A twin from ``learn`` brings its own.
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
    owns : list of str, optional
        The seller's own goods; by default all. The others are rivals': they keep their prices, and earn it nothing.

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
    outlook = outlook_of(twin, observations)
    seen, goods = outlook.seen, outlook.goods
    if len(marks := assortment(available, goods)) > 1:
        raise InputError(f"has {len(marks)} rows; give one", "available")
    if max_index is not None and max_index < _LEAST_INDEX:
        raise InputError(f"is {max_index:g}, but the current prices have the index 1. For +2%, give 1.02.", "max_index")
    listed = marks[0] & ~np.isnan(outlook.span.least)
    rivals = np.zeros(len(goods), bool) if owns is None else ~_marked("owns", owns, goods)
    costs = _costs(outlook, costs, listed & ~rivals)
    current = choked(np.where(listed, outlook.current(baseline), np.inf), seen)
    costs = np.where(rivals, current, costs)
    held = ~listed | rivals | _marked("fixed", fixed, goods)
    lower, upper = _limits(outlook, costs, current, held, low, high, min_margin, max_change)
    for good in np.flatnonzero((costs > upper) & ~held):
        warn(
            f"{goods[good]} costs more than its highest allowed price, {upper[good]:g}, so it loses money. Raise high."
        )
    if isinstance(twin.domain, Simplex) and not np.any(held & listed):
        warn(_CAPTIVE)
    outlook.expect(covariates)
    outlook.sustain()

    buyer = outlook.buyer()
    basket = sales(buyer, np.where(listed, current, np.inf)[None], seen)[0]
    basket[rivals] = 0.0
    rules = Rules(
        PriceBox(lower, upper), basket / (basket @ current or 1.0), np.inf if max_index is None else max_index
    )
    smooth = best = _best(buyer, costs, rules, current, seen)
    if endings is not None:
        best = _with_endings(
            partial(model_of(buyer).payoffs, costs), rules, goods, best, *_checked_endings(endings), held
        )
    if rules.excess(best):
        warn(f"max_index cannot be met within the other rules. These prices have the index {rules.weights @ best:.4g}.")

    rows = np.where(listed, [current, best], np.inf)
    sold = sales(buyer, rows, seen)
    margins = np.array([current, best]) - costs
    near = _AT_LIMIT * (upper - lower)
    limit = np.select([~listed, rivals, lower == upper, best >= upper - near, best <= lower + near], _LIMITS, "")
    was, now = np.where(listed, rows, np.nan)
    columns = {"good": goods, "cost": np.where(rivals, np.nan, costs), "price": now, "quantity": sold[1]}
    columns["profit"] = margins[1] * sold[1]
    columns |= {"at_limit": limit, "extrapolated": outlook.span.extrapolated(rows[1:])[0], "current_price": was}
    columns |= {"change": now / np.where(was == 0, np.nan, was) - 1, "current_quantity": sold[0]}
    columns["current_profit"] = margins[0] * sold[0]
    ends = outlook.price_interval(
        costs, replace(rules, cap=max(rules.cap, float(rules.weights @ lower))), smooth, confidence
    )
    columns |= {"price_lower": np.minimum(ends[0], now), "price_upper": np.maximum(ends[1], now)}
    gains = margins * [[-1], [1]]
    columns |= outlook.with_interval(
        "uplift", lambda both: np.sum(gains * both, axis=-2), sold, outlook.sales_errors(rows), confidence
    )
    table = pd.DataFrame(columns)
    if high is None and max_change is None and max_index is None:
        outlook.notes += _unchecked_rises(table)
    return outlook.noted(table)


def _marked(key: str, names: Any, goods: Goods) -> Array:
    names = [] if names is None else [names] if isinstance(names, str) else names
    return np.isin(np.arange(len(goods)), Matcher(goods).places(key, names))


def _unchecked_rises(table: pd.DataFrame) -> list[str]:
    """Where demand hardly answers its price, profit grows with it, and only the observed range ends the search."""
    steep = table["good"][(table["at_limit"] == "high") & (table["change"] > _LARGE_RISE)].tolist()
    if not steep:
        return []
    return [
        f"The price of {', '.join(steep[:8])} rises by over {_LARGE_RISE:.0%}, and stops only at the highest seen. "
        "Read that as a direction, not as a price: the data do not show how rivals and habits would answer. Set a "
        "largest move."
    ]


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
    least, most = np.nan_to_num([outlook.span.least, outlook.span.most])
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
    lower, upper = _narrowed(goods, free, (least, most))
    return np.where(held, current, lower), np.where(held, current, upper)


def _best(buyer: Agent, costs: Array, rules: Rules, current: Array, seen: Observations) -> Array:
    box, profit = rules.box, partial(model_of(buyer).payoffs, costs)
    best = best_prices(buyer, costs, box, np.random.default_rng(0), np.vstack([seen.prices, current])).prices
    if not rules.excess(best):
        return best
    metric = 1 / np.where(box.widths > 0, box.widths, 1.0) ** 2
    starts = rules.nearest(np.vstack([best, current, box.sample(_RANDOM_STARTS, np.random.default_rng(0))]), metric)
    if rules.excess(starts).any() or not box.widths.any():
        return starts[0]
    with_slope, size = partial(with_differences, profit, box), np.abs(profit(starts)).max()
    ends = np.array([climb(with_slope, start, box, size, rules.slack).prices for start in starts])
    tried = np.vstack([starts, rules.nearest(ends, metric)])
    return tried[np.argmax(profit(tried))]


def _narrowed(
    goods: tuple[str, ...], limits: dict[str, tuple[Any, Any]], seen: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Meet each pair of limits as nearly as those before it allow, and last of all the range that was ``seen``."""
    lower, upper = np.full(len(goods), -np.inf), np.full(len(goods), np.inf)
    for name, (least, most) in [*limits.items(), ("", seen)]:
        broken = (least > upper * (1 + _ROUNDING)) | (most < lower * (1 - _ROUNDING))
        if name and broken.any():
            names = ", ".join(np.compress(broken, goods)[:8])
            warn(f"{name} cannot be met for {names} within the other rules, so the price comes as near as they allow.")
        lower, upper = np.clip(least, lower, upper), np.clip(most, lower, upper)
    return lower, upper


def _checked_endings(endings: Any) -> tuple[Array, float]:
    """Return the endings, and the step after which they repeat: 1 for 0.99, 0.1 for 0.09, and 10 for 9."""
    cents = vector("endings", endings)
    if cents.min() < 0:
        raise InputError("should be 0 or more, as in [0.49, 0.99]", "endings")
    return cents, 10.0 ** (np.floor(np.log10(cents.max())) + 1) if cents.max() > 0 else 1.0


def _with_endings(
    profit: Callable[[Array], Array], rules: Rules, goods: Goods, best: Array, endings: Array, step: float, held: Array
) -> Array:
    """Move to nearby prices with the endings, and change one or two of them at a time while that pays."""
    ladders, lacking = [], []
    for good, (price, least, most) in enumerate(zip(best, rules.box.lower, rules.box.upper)):
        wholes = np.floor(price / step) + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        ladder = np.unique(np.round(step * wholes[:, None] + endings, 12))
        ladder = ladder[(ladder >= least * (1 - _ROUNDING)) & (ladder <= most * (1 + _ROUNDING))]
        middle = ladder.searchsorted(price)
        if held[good] or not len(ladder):
            ladders.append(np.array([price]))
            lacking += [] if held[good] else [goods[good]]
        else:
            ladders.append(ladder[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS])
    if lacking:
        warn(f"no allowed price of {', '.join(lacking[:8])} has one of the endings, so it is left without one.")
    moves = [(good, price) for good, ladder in enumerate(ladders) if len(ladder) > 1 for price in ladder]
    changes = [(move, move) for move in moves]
    changes += itertools.combinations(moves, 2) if len(moves) <= 2 * _NEIGHBOURS * _MOST_PAIRED else []
    prices = np.array([ladder[np.argmin(np.abs(ladder - price))] for ladder, price in zip(ladders, best)])
    table = np.reshape(changes, (-1, 2, 2))
    while len(changes):
        trials = np.tile(prices, (len(changes) + 1, 1))
        trials[1 + np.arange(len(changes))[:, None], table[:, :, 0].astype(int)] = table[:, :, 1]
        excess = rules.excess(trials)
        chosen = np.argmax(np.where(excess == excess.min(), profit(trials), -np.inf))
        if np.array_equal(trials[chosen], prices):
            break
        prices = trials[chosen]
    return prices
