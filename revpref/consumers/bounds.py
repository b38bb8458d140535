"""Bounds on a consumer's demand and welfare that need no model of its utility, from GARP alone (Varian 1982).

A bundle that is at least as good as round i's cannot be strictly inside that round's budget. So each bound is a linear
program over bundles, with a row for every round that is revealed to be no better.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.data import Data, for_each_group
from revpref.consumers.agent import CONSUMER
from revpref.consumers.garp import WEAK, budget_prices, checked_budgets, cost_ratios, garp_and_ccei, spent
from revpref.core.observations import Observations
from revpref.numerics.programs import LinearProgram
from revpref.support import limits
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, warn
from revpref.support.labels import per_good, rows_of

_BELOW_CCEI = 1e-6
_ROUNDING = 1e-9
_VASTLY = 1e6
_PAIRS = limits.Limit("bundles x rounds x rounds", 200_000_000_000, "Give fewer bundles.")


class Revealed:
    """Prices are positive, and infinite where a good was not on sale. Every round spends."""

    def __init__(self, prices: Array, choices: Array) -> None:
        passes, ccei = garp_and_ccei(prices, choices)
        self.efficiency = 1.0 if passes else ccei * (1 - _BELOW_CCEI)
        if not passes:
            warn("these choices fail GARP, so the bounds use each budget cut to their CCEI.")
        self.arcs = cost_ratios(prices, choices) < self.efficiency * WEAK
        self.choices = choices
        self.complete = np.asarray(np.isfinite(prices).all(axis=1))
        prices = np.where(np.isfinite(prices), prices, 0.0)
        self.costs = prices / (self.efficiency * row_dots(prices, choices))[:, None]
        """A bundle is within a round's budget where its cost by that row is at most 1."""

    @cached_property
    def reversed_arcs(self) -> Array:
        return np.ascontiguousarray(self.arcs.T)

    def no_better(self, rounds: Array) -> Array:
        """Mark the marked rounds, and all to which they are revealed preferred."""
        return _reached(self.arcs, rounds)

    def no_worse(self, rounds: Array) -> Array:
        return _reached(self.reversed_arcs, rounds)

    def _outside(self, rounds: Array) -> Array:
        """Return the budgets that bound a bundle. Any amount of a good not on sale escapes the others."""
        return self.costs[rounds & self.complete]

    def _below_budget(self, prices: Array, budget: float) -> Array:
        return self.no_better(self.choices @ prices <= budget * WEAK)

    def _support(self, prices: Array, budget: float) -> LinearProgram:
        """Return the program over the budget shares that a new round could show without breaking GARP."""
        rows = np.vstack([np.ones(len(prices)), self._outside(self._below_budget(prices, budget)) * budget / prices])
        least, most = np.full(len(rows), 1 - _ROUNDING), np.full(len(rows), np.inf)
        least[0] = most[0] = 1.0
        return LinearProgram(rows, least, most, 0.0, 1.0)

    def demand(self, prices: Array, budget: float) -> tuple[Array, Array]:
        program, goods = self._support(prices, budget), np.eye(len(prices))
        lower, upper = (np.array([sign * program.least(sign * good) for good in goods]) for sign in (1, -1))
        return np.clip(lower, 0, 1) * budget / prices, np.clip(upper, 0, 1) * budget / prices

    def money_metric(self, prices: Array, bundle: Array) -> tuple[float, float]:
        """Bound the least that it costs, at ``prices``, to be as well off as with ``bundle``."""
        same = np.all(self.choices >= bundle, axis=1)
        better = self.no_worse(same | (self.complete & (self.costs @ bundle <= WEAK)))
        upper = min(float(prices @ bundle), np.min(self.choices[better] @ prices, initial=np.inf))
        return min(_cheapest(prices, self._outside(self._below_bundle(bundle)), upper), upper), upper

    def _below_bundle(self, bundle: Array) -> Array:
        """Mark the rounds for which ``bundle`` holds some mix of the bundles that are at least as good as theirs."""
        below = self.no_better(np.all(self.choices <= bundle, axis=1))
        if np.all(self.choices == bundle, axis=1).any():  # Its own budget already reaches whatever a mix would.
            return below
        # Close substitutes are bought in amounts of 1e-30 beside 1, so each is measured against the bundle's own. A
        # choice with vastly more of some good can have no weight in the mix, and would only upset the solver.
        small, held = np.all(self.choices <= _VASTLY * bundle, axis=1), bundle > 0
        amounts = (self.choices[small][:, held] / bundle[held]).T
        # The variables are the weights, and the share by which the mix exceeds the bundle. So there is always a mix.
        rows = np.block([[np.ones(small.sum()), 0], [amounts, -np.ones((held.sum(), 1))]])
        mixes = LinearProgram(rows, np.r_[1, np.full(held.sum(), -np.inf)], 1.0, 0.0, np.inf)
        if not small.any() or mixes.least(np.r_[np.zeros(small.sum()), 1]) > _ROUNDING:
            return below
        open_rounds = ~below & self.complete & (self.costs @ bundle >= 1)
        for own in np.argsort(self.costs @ bundle):
            if open_rounds[own] and not below[own]:
                better = self.no_worse(alone := np.arange(len(below)) == own)
                holds = mixes.least(np.r_[~better[small], 1.0]) <= _ROUNDING
                below |= holds and self.no_better(alone)
                open_rounds &= holds or ~better  # Better rounds have even fewer bundles to mix.
        return below

    def compensation(self, prices: Array, budget: float, others: Array) -> tuple[float, float]:
        """Bound the least budget at the prices ``others`` that is as good as ``budget`` at ``prices``."""
        support = self._support(prices, budget)
        upper = -support.least(-others * budget / prices)
        cheaper = self.choices @ others < upper
        # A round is at least as good as the budget if it could afford whatever might be chosen there.
        covers = np.zeros(len(cheaper), bool)
        open_rounds = self.complete & self.no_better(cheaper)
        dearest = self.costs @ (support.minimize(0 * prices) * budget / prices)
        while (open_rounds := open_rounds & ~covers & (dearest <= 1 + _ROUNDING)).any():
            own = np.argmax(np.where(open_rounds, dearest, -np.inf))
            dearest = np.maximum(
                dearest, self.costs @ (support.minimize(-self.costs[own] * budget / prices) * budget / prices)
            )
            open_rounds[own] = False
            if dearest[own] <= WEAK:
                covers |= self.no_worse(np.arange(len(covers)) == own)
        upper = min(upper, np.min(self.choices[covers] @ others, initial=np.inf))
        rows = np.vstack([prices / budget, self._outside(self._below_budget(prices, budget))])
        return min(_cheapest(others, rows, upper), upper), upper


def _reached(arcs: Array, starts: Array) -> Array:
    reached, newest = starts.copy(), starts
    while newest.any():
        newest = arcs[newest].any(axis=0) & ~reached
        reached |= newest
    return reached


def _cheapest(prices: Array, budgets: Array, scale: float) -> float:
    """Return the least cost of a bundle that is strictly inside none of ``budgets``."""
    if not len(budgets) or not scale:
        return 0.0
    return scale * LinearProgram(budgets * scale / prices, 1.0, np.inf, 0.0, np.inf).least(np.ones(len(prices)))


def budget_bounds(
    observations: Data, prices: Any, *, budget: Any = None, baseline: Any = None, **layout: Any
) -> pd.DataFrame:
    """Return the demand, and the change in welfare, that any consumer who fits the data could show at new budgets.

    Choices that fail GARP are forgiven by cutting every observed budget to their CCEI, with a warning.

    Parameters
    ----------
    observations : DataFrame, path, Observations or dict of them
        A consumer's rounds. Several groups add a first column that names them.
    prices : array, Series or DataFrame
        New prices, a row per case. Labels are matched to the goods by name.
    budget : number or array, optional
        One budget, or one per case; by default the last round's. It is the same at the baseline prices.
    baseline : array or mapping, optional
        The prices to measure welfare from; by default the last round's.
    **layout
        How a table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per case and good, with lower and upper bounds on the ``quantity``, the ``compensating`` variation
        (what could be taken away after the change) and the ``equivalent`` one (what it is worth before). Both
        variations are positive for a gain.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 1]], choices=[[5, 5]], kind="consumer")
    >>> rp.analysis.budget_bounds(seen, [1.5, 0.5], budget=10).filter(like="quantity").round(2).values.tolist()
    [[0.0, 5.0], [5.0, 20.0]]
    """
    return for_each_group(
        lambda seen, origin: bounds_at(seen, prices, budget, baseline), observations, layout, CONSUMER.name
    )


def bounds_at(observations: Observations, prices: Any, budget: Any, baseline: Any) -> pd.DataFrame:
    revealed, goods = _revealed(observations), observations.goods or ()
    rows = rows_of("prices", prices, goods)
    budgets = checked_budgets(rows, spent(observations)[-1] if budget is None else budget)
    if baseline is None and not revealed.complete[-1]:
        raise InputError("is needed, since some goods had no price in the last round", "baseline")
    before = observations.prices[-1] if baseline is None else per_good("baseline", baseline, goods)
    checked_budgets(before[None], 1.0)
    cases = []
    for case, (after, money) in enumerate(zip(rows, budgets), 1):
        lower, upper = revealed.demand(after, money)
        to_recover, to_match = revealed.compensation(before, money, after), revealed.compensation(after, money, before)
        welfare = (
            np.r_[money - np.flip(to_recover), np.subtract(to_match, money)] + 0.0
            if np.any(before != after)
            else np.zeros(4)
        )
        cases += [(case, *entries, money, *ends, *welfare) for *entries, ends in zip(goods, after, zip(lower, upper))]
    bounded = [f"{name}_{side}" for name in ("quantity", "compensating", "equivalent") for side in ("lower", "upper")]
    return pd.DataFrame(cases, columns=["case", "good", "price", "budget", *bounded])


def money_metric(observations: Data, prices: Any, bundles: Any = None, **layout: Any) -> pd.DataFrame:
    """Bound the least that it costs, at given prices, to be as well off as with each bundle.

    The bounds hold for every consumer with convex, monotone preferences who fits the data. Choices that fail GARP
    are forgiven by cutting every observed budget to their CCEI, with a warning.

    Parameters
    ----------
    observations : DataFrame, path, Observations or dict of them
        A consumer's rounds. Several groups add a first column that names them.
    prices : array, Series or mapping
        The prices at which utility is measured in money.
    bundles : array or DataFrame, optional
        A row per bundle; by default the observed choices.
    **layout
        How a table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per bundle, with what it costs at ``prices``, and ``lower`` and ``upper`` bounds on its worth.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 1], [1, 2]], choices=[[5, 5], [8, 3]], kind="consumer")
    >>> rp.analysis.money_metric(seen, [1, 1]).round(2).to_dict("list")
    {'cost': [10.0, 11.0], 'lower': [10.0, 7.0], 'upper': [10.0, 11.0]}
    """
    return for_each_group(
        lambda seen, origin: _money_metric(seen, prices, bundles), observations, layout, CONSUMER.name
    )


def _money_metric(observations: Observations, prices: Any, bundles: Any) -> pd.DataFrame:
    revealed, goods = _revealed(observations), observations.goods or ()
    price: Array = per_good("prices", prices, goods)
    checked_budgets(price[None], 1.0)
    rows = observations.choices if bundles is None else rows_of("bundles", bundles, goods)
    if (rows < 0).any():
        raise InputError(f"row {np.argmax((rows < 0).any(axis=1))} holds a negative amount", "bundles")
    _PAIRS.check(len(rows) * len(observations) ** 2)
    worths = [(price @ bundle, *revealed.money_metric(price, bundle)) for bundle in rows]
    return pd.DataFrame(worths, columns=["cost", "lower", "upper"])


def _revealed(seen: Observations) -> Revealed:
    if seen.kind != CONSUMER.name or not len(seen):
        raise InputError(f'should be one round or more of kind "consumer", not {seen!r:.80}', "observations")
    limits.GROUP_ROUNDS.check(len(seen))
    spent(seen)
    return Revealed(budget_prices(seen), seen.choices)
