"""What rationality alone says about demand and surplus at new prices.

Surplus S is convex with gradient minus demand, so up to the slack, S(p') >= S(p) - x.(p' - p) for any two
rounds, provided that x could be had at p'. A new price joins that system with its demand unknown. Shortest paths
eliminate the T observed surpluses, which leaves small linear programs. An infinite price means "not on sale".
"""

from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.data import Data, for_each_group
from revpref.answers.named import per_good, price_rows
from revpref.answers.ranges import STEADY, concave_fit, offered, price_range
from revpref.core.agents.kind import KINDS
from revpref.core.observations import Observations, on_sale
from revpref.numerics.programs import LinearProgram
from revpref.support.arrays import Array, row_dots
from revpref.support.compiled import kernel
from revpref.support.errors import InputError, SolverError, warn
from revpref.tables.sales import USUAL_KIND, Source

_LAST_DIGITS = 1e-12
_TYPED_DIGITS = 1e-5
"""A slack that was copied from a message may fall this far short of the least."""


class Bounds:
    def __init__(self, seen: Observations, slack: float | None) -> None:
        if not (kind := KINDS[seen.kind]).purchases or kind.ordinal:
            raise InputError(
                f"these bounds are for buyers, and the rounds are a {kind.name} agent's. Use {kind.questions}."
            )
        if not len(seen) or not seen.choices.min() >= 0:
            raise InputError("bounds need observations of a buyer, with no negative or unseen quantities")
        self.available = on_sale(seen)
        low, high = np.nan_to_num(price_range(seen))
        self.origin, level = (low + high) / 2, np.maximum(np.abs(low), np.abs(high))
        steady = high - low <= STEADY * level
        self.rounding = np.where(steady, high - low + _LAST_DIGITS * level, 0.0)
        prices = np.where(self.available & ~steady, seen.prices, self.origin)
        self._choose_units(np.where(steady, 0.0, prices.std(axis=0)), level, seen.choices.mean(axis=0))

        fitted = concave_fit(prices, seen.choices, self.available)
        # Treating a price as constant must not rule out a buyer who did answer to its last digits.
        least = max(-fitted.margin, 0.0)
        allowance = 2 * float((high - low) * steady @ seen.choices.max(axis=0))
        if slack is not None and not least * (1 - _TYPED_DIGITS) - allowance - 1e-9 * self.money <= slack < np.inf:
            raise InputError(
                f"must be finite and at least {least:.6g}, the least that makes these data rational", "slack"
            )
        # A hair more than the least keeps rounding from emptying the feasible set.
        self.slack = (max(least, slack or 0.0) + allowance) / self.money * (1 + _LAST_DIGITS) + _LAST_DIGITS
        self.p = (prices - self.origin) / self.price_unit
        self.x = seen.choices * self.price_unit / self.money
        self.surpluses = (fitted.intercepts - row_dots(prices, seen.choices)) / self.money
        self._known: dict[bytes, Array] = {}

    def _choose_units(self, spreads: Array, level: Array, sold: Array) -> None:
        """Scale by how prices move. A price that does not is scaled by its level, or else by what is sold."""
        self.money = float(sold @ spreads or sold @ level or 1.0)
        by_sales = np.divide(self.money, sold, out=np.where(level > 0, level, 1.0), where=sold > 0)
        self.price_unit = np.where(spreads > 0, spreads, by_sales)

    def _standard(self, prices: Array) -> Array:
        """Return prices in standard units. A good that is not on sale gets 0, and its demand is held at 0."""
        away = prices - self.origin
        return np.where(np.isinf(prices) | (np.abs(away) <= self.rounding), 0.0, away) / self.price_unit

    def _ceilings(self, prices: Array) -> Array:
        """Return the most by which surplus in each observed round can exceed surplus at ``prices``."""
        key = prices.tobytes()
        if (ceilings := self._known.pop(key, None)) is None:
            ceilings = row_dots(self.x, self._standard(prices) - self.p) + self.slack
            ceilings[self.x[:, np.isinf(prices)].any(axis=1)] = np.inf
            _shorten(ceilings, np.ascontiguousarray(self.x.T), self.p, self.available, self.slack, self.surpluses)
        self._known = {**dict(list(self._known.items())[-2:]), key: ceilings}  # The baseline and the current case.
        return ceilings

    def _limits(self, ceilings: Array, prices: Array) -> Array:
        """Only a round that had every good on sale at ``prices`` limits the demand there."""
        return np.where(self.available[:, np.isfinite(prices)].all(axis=1), ceilings + self.slack, np.inf)

    def demand(self, prices: Array) -> tuple[Array, Array]:
        limits = self._limits(self._ceilings(prices), prices)
        program = _program(self._standard(prices) - self.p, limits, 0.0, _most(prices))
        ranges = np.array([_range(program, direction) for direction in np.eye(len(prices))])
        lower, upper = np.maximum(ranges.T, 0) * self.money / self.price_unit
        return lower, upper

    def surplus_change(self, before: Array, after: Array) -> tuple[float, float]:
        """Variables: the change in surplus, then demand before, then demand after.

        The slack forgives the observed rounds only. The two new ones belong to one exactly rational buyer, so
        the change lies between the values of the two demands, and shrinks to 0 with the change in prices.
        """
        if np.array_equal(before, after):
            return 0.0, 0.0
        old, new = self._standard(before), self._standard(after)
        from_old, from_new = self._ceilings(before), self._ceilings(after)
        none, ones, step = np.zeros(self.p.shape), np.ones((len(self.p), 1)), new - old
        rows = np.vstack([
            np.hstack([0 * ones, old - self.p, none]),
            np.hstack([-ones, old - self.p, none]),
            np.hstack([0 * ones, none, new - self.p]),
            np.hstack([ones, none, new - self.p]),
            np.r_[-1, -step, 0 * step],
            np.r_[1, 0 * step, step],
        ])  # fmt: skip
        limits = np.r_[
            self._limits(from_old, before),
            self._limits(from_new, before),
            self._limits(from_new, after),
            self._limits(from_old, after),
            np.inf if np.any(np.isinf(after) & np.isfinite(before)) else 0.0,
            np.inf if np.any(np.isinf(before) & np.isfinite(after)) else 0.0,
        ]
        least = np.r_[-np.inf, np.zeros(2 * len(step))]
        most = np.r_[np.inf, _most(before), _most(after)]
        lower, upper = np.multiply(_range(_program(rows, limits, least, most), np.eye(len(most))[0]), self.money)
        # A rise never gains and a cut never loses, which the program knows only to its tolerance.
        if np.all(after >= before):
            return min(lower, 0.0), min(upper, 0.0)
        return (max(lower, 0.0), max(upper, 0.0)) if np.all(after <= before) else (lower, upper)


@kernel
def _shorten(ceilings: Array, bought: Array, p: Array, available: Array, slack: float, surpluses: Array) -> None:
    """Lower each ceiling to its shortest path, by Dijkstra's method with no table of arcs in memory.

    ``bought`` has a row per good. The ``surpluses`` explain the data, so measured against them no arc is negative.
    """
    goods, count = bought.shape
    own = np.full(count, -slack)
    through = np.empty(count)
    waiting = np.ones(count, np.bool_)
    for k in range(goods):
        own += bought[k] * p[:, k]
    for _ in range(count):
        nearest, least = -1, np.inf
        for s in range(count):
            if waiting[s] and ceilings[s] - surpluses[s] < least:
                nearest, least = s, ceilings[s] - surpluses[s]
        if nearest < 0:
            return
        waiting[nearest], start = False, ceilings[nearest]
        for s in range(count):
            through[s] = start - own[s]
        for k in range(goods):
            if available[nearest, k]:
                price = p[nearest, k]
                for s in range(count):
                    through[s] += bought[k, s] * price
            else:
                for s in range(count):
                    through[s] = np.inf if bought[k, s] > 0 else through[s]
        for s in range(count):
            ceilings[s] = min(ceilings[s], through[s])


def _most(prices: Array) -> Array:
    return np.where(np.isinf(prices), 0.0, np.inf)


def _program(rows: Array, limits: Array, least: Array | float, most: Array) -> LinearProgram:
    binding = np.isfinite(limits)
    return LinearProgram(rows[binding], -np.inf, limits[binding], least, most)


def _range(program: LinearProgram, direction: Array) -> tuple[float, float]:
    return program.least(direction), -program.least(-direction)


def bounds(
    observations: Data,
    prices: Any,
    *,
    baseline: Any = None,
    slack: float | None = None,
    available: Any = None,
    **layout: Any,
) -> pd.DataFrame:
    """Return the demand, and the change in surplus, that any quasi-linear buyer who fits the data could show.

    Parameters
    ----------
    observations : DataFrame, path, Observations or dict of them
        A buyer's rounds. Several groups add a first column that names them.
    prices : array, Series, DataFrame or path
        New prices, a row per case. Labels are matched to the goods by name.
    baseline : number, array or mapping, optional
        The prices to measure surplus from. Goods that it leaves out are as in the last observed round.
    slack : float, optional
        Money per observed round to forgive; by default the least that the data need.
    available : list of str, or array of bool, optional
        The goods on sale at the new prices, by name, or marked per good or per case and good. By default all are.
    **layout
        How a table is laid out; see ``read``.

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

    def bounded(seen: Observations, origin: Source) -> pd.DataFrame:
        limits, goods = Bounds(seen, slack), seen.goods or ()
        rows = price_rows(prices, goods, available, origin)
        return bounds_table(limits, goods, rows, baseline_of(seen, baseline, rows, origin))

    return for_each_group(bounded, observations, layout, USUAL_KIND)


def baseline_of(seen: Observations, given: Any, rows: Array, origin: Source | None = None) -> Array:
    goods = seen.goods or ()
    before = per_good("baseline", given, goods, offered(seen)[-1], origin)
    if (returning := np.isinf(before) & np.isfinite(rows).any(axis=0)).any():
        warn(
            f"{goods[returning.argmax()]} was not on sale in the last round, so the change in surplus includes the "
            "value of its return. To leave that out, give it a baseline price."
        )
    return before


def bounds_table(limits: Bounds | None, goods: tuple[str, ...], rows: Array, before: Array) -> pd.DataFrame:
    quantities = np.full((2, *rows.shape), np.nan)
    surpluses = np.full((2, len(rows)), np.nan)
    for case, row in enumerate(rows):
        if limits is None:
            break
        try:
            quantities[:, case] = limits.demand(row)
            surpluses[:, case] = limits.surplus_change(before, row)
        except SolverError as error:  # One case must not cost the others, nor the twin's forecasts.
            warn(f"case {case + 1} has no bounds: {error}")
    cases = np.repeat(np.arange(1, len(rows) + 1), len(goods))
    columns = {"case": cases, "good": list(goods) * len(rows), "price": np.where(np.isinf(rows), np.nan, rows).ravel()}
    columns |= {f"quantity_{side}": limit.ravel() for side, limit in zip(("lower", "upper"), quantities)}
    columns |= {
        f"surplus_change_{side}": limit.repeat(len(goods)) + 0.0 for side, limit in zip(("lower", "upper"), surpluses)
    }
    return pd.DataFrame(columns)
