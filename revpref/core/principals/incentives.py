"""Prices for an agent with a few options. Those at which one option is best form a polytope: a linear program each."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from revpref.core.agents.base import Model
from revpref.core.prices import Best, Options, PriceBox
from revpref.numerics.programs import Infeasible, LinearProgram
from revpref.support.arrays import Array, row_dots

Solver = Callable[[Array, Array, Array, Array, Array], Array]
"""Minimises cost.x, given the cost, rows and limits with rows x <= limits, and the bounds of x."""
_MARGINS = (0.0, 1e-11, 1e-9, 1e-7)
"""By how much an option is made the best where a tie would go to another, as shares of the money at stake."""
_ATTAINED = 1e-6


def directly(cost: Array, rows: Array, limits: Array, lower: Array, upper: Array) -> Array:
    return LinearProgram(rows, -np.inf, limits, lower, upper).minimize(cost)


class Incentives:
    """The principal's problem against some options. Whether the agent takes one is always asked of the agent."""

    def __init__(
        self,
        model: Model,
        options: Options,
        terms: Array,
        box: PriceBox,
        stock: Array | float,
        solver: Solver = directly,
    ) -> None:
        self.model, self.options, self.terms, self.box, self.stock, self.solver = (
            model,
            options,
            terms,
            box,
            stock,
            solver,
        )
        self.sign = model.kind.price_sign
        self.served = np.minimum(options.bundles, stock)
        self.money = float(max(np.ptp(options.burdens), np.abs(options.bundles @ terms).max())) or 1.0

    def _ceilings(self) -> Array:
        """Bound each option's payoff: the principal cannot get more than it creates, less what the agent is sure of."""
        bundles, burdens = self.options.bundles, self.options.burdens
        if not np.array_equal(self.served, bundles):
            return np.full(len(bundles), np.inf)
        paid = self.sign * bundles
        worst = np.where(paid > 0, self.box.lower, np.where(paid < 0, self.box.upper, 0.0))
        return paid @ self.terms - burdens - np.max(row_dots(paid, worst) - burdens)

    def inducing(self, option: int, margin: float) -> Array | None:
        """Return the principal's best prices at which an option leads all others by a margin, if there are any."""
        bundles, burdens, box = self.options.bundles, self.options.burdens, self.box
        free = np.unique(box.leaders)
        following = (box.leaders[:, None] == free).astype(float)
        moves = self.sign * (bundles - bundles[option])
        unit = self.money / (np.abs(bundles).max() or 1.0)
        limits = (burdens - burdens[option]) / self.money - margin * moves.any(axis=1)
        cost = self.sign * self.served[option] @ following * unit / self.money
        try:
            ends = box.lower[free] / unit, box.upper[free] / unit
            return box.nearest(
                unit * following @ self.solver(cost, moves @ following * unit / self.money, limits, *ends)
            )
        except Infeasible:
            return None

    def _promised(self, option: int, prices: Array) -> float:
        return float(self.sign * (self.terms - prices) @ self.served[option])

    def hints(self, most: int) -> Iterator[Array]:
        """Yield prices that induce the most promising options, for a search to start from."""
        for option in islice(np.argsort(-self._ceilings(), kind="stable"), most):
            tried = (self.inducing(option, margin) for margin in (_MARGINS[-1], 0.0))
            yield from islice((prices for prices in tried if prices is not None), 1)

    def best(self) -> Best:
        ceilings, slack = self._ceilings(), _ATTAINED * self.money
        best, bound = Best(self.box.lower, -np.inf, proven=False), -np.inf
        for option in np.argsort(-ceilings, kind="stable"):
            for margin in _MARGINS if ceilings[option] > best.payoff else ():
                prices = self.inducing(option, margin)
                if prices is None or (promised := self._promised(option, prices)) <= best.payoff:
                    break
                bound = max(bound, promised)
                if (payoff := float(self.model.payoffs(self.terms, prices[None], self.stock)[0])) > best.payoff:
                    best = Best(prices, payoff, proven=False)
                if payoff >= promised - _MARGINS[1] * self.money:
                    break
        return Best(best.prices + 0.0, best.payoff, proven=best.payoff >= bound - slack)
