"""What GARP alone says about a consumer at new budgets (Varian 1982).

A bundle that is at least as good as round i's cannot be strictly inside that round's budget. So each bound is a linear
program over bundles, with a row for every round that is revealed to be no better.
"""

from functools import cached_property

import numpy as np

from revpref.fitting.budgets import WEAK, cost_ratios, garp_and_ccei
from revpref.numerics.linear import Infeasible, LinearProgram
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import warn

_BELOW_CCEI = 1e-6
_ROUNDING = 1e-9


class Revealed:
    """Prices are positive, and infinite where a good was not on sale. Every round spends."""

    def __init__(self, prices: Array, choices: Array) -> None:
        passes, ccei = garp_and_ccei(prices, choices)
        self.efficiency = 1.0 if passes else ccei * (1 - _BELOW_CCEI)
        if not passes:
            warn("these choices fail GARP, so the bounds use each budget cut to their CCEI.")
        self.arcs = cost_ratios(prices, choices) < self.efficiency * WEAK
        self.choices, self.complete = choices, np.asarray(np.isfinite(prices).all(axis=1))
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
        unit = np.maximum(self.choices.max(axis=0), bundle)
        unit[unit == 0] = 1.0
        rows, count = np.vstack([np.ones(len(below)), (self.choices / unit).T]), len(below)
        mixes = LinearProgram(rows, np.r_[1, 0 * bundle], np.r_[1, bundle / unit], 0.0, np.inf)
        open_rounds = ~below & self.complete & (self.costs @ bundle >= 1)
        for own in np.argsort(self.costs @ bundle):
            if open_rounds[own] and not below[own]:
                better = self.no_worse(alone := np.arange(count) == own)
                try:
                    holds = mixes.least(1.0 * ~better) <= _ROUNDING
                except Infeasible:  # It holds no mix of any bundles.
                    break
                below |= holds and self.no_better(alone)
                open_rounds &= holds or ~better  # Better rounds have even fewer bundles to mix.
        return below

    def compensation(self, prices: Array, budget: float, others: Array) -> tuple[float, float]:
        """Bound the least budget at the prices ``others`` that is as good as ``budget`` at ``prices``."""
        support = self._support(prices, budget)
        upper = -support.least(-others * budget / prices)
        cheaper = self.choices @ others < upper
        # A round is at least as good as the budget if it could afford whatever might be chosen there.
        covers, open_rounds = np.zeros(len(cheaper), bool), self.complete & self.no_better(cheaper)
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
