"""What rationality alone says about demand and surplus at new prices.

Surplus S is convex with gradient minus demand, so up to the slack, S(p') >= S(p) - x.(p' - p) for any two
rounds. A new price joins that system with its demand unknown. Shortest paths eliminate the T observed
surpluses, which leaves small linear programs.
"""

import numpy as np

from revpref.fitting import fit
from revpref.numerics.linear import LinearProgram
from revpref.observations import Observations
from revpref.support.arrays import Array, row_dots, spread
from revpref.support.errors import InputError, SolverError


class Bounds:
    def __init__(self, seen: Observations, slack: float | None) -> None:
        if seen.kind != "buyer" or not len(seen) or seen.choices.min() < 0:
            raise InputError("bounds need observations of a buyer, with no negative quantities")
        least = max(-fit(seen.choices, seen.prices, shape="concave").margin, 0.0)
        self.price_unit = spread(seen.prices)
        self.money = float(np.mean(seen.choices @ self.price_unit)) or 1.0
        if slack is not None and not least * (1 - 1e-5) - 1e-9 * self.money <= slack < np.inf:
            raise InputError(
                f"must be finite and at least {least:.6g}, the least that makes these data rational", "slack"
            )
        # A hair more than the least keeps rounding from emptying the feasible set.
        self.slack = max(least, slack or 0.0) / self.money * (1 + 1e-12) + 1e-12
        self.origin = seen.prices.mean(axis=0)
        self.p, self.x = self._standard(seen.prices), seen.choices * self.price_unit / self.money
        self.rises = self.x @ self.p.T - row_dots(self.x, self.p)[:, None] + self.slack

    def _standard(self, prices: Array) -> Array:
        return (prices - self.origin) / self.price_unit

    def _ceilings(self, price: Array) -> Array:
        """Return the most by which surplus in each observed round can exceed surplus at ``price``."""
        ceilings = row_dots(self.x, price - self.p) + self.slack
        changed = np.ones(len(ceilings), bool)
        for _ in range(len(ceilings) + 1):
            shorter = (self.rises[:, changed] + ceilings[changed]).min(axis=1)
            changed = shorter < ceilings - 1e-14
            if not changed.any():
                return ceilings
            ceilings = np.minimum(ceilings, shorter)
        raise SolverError("the data are not rational at this slack. Give a larger one.")

    def demand(self, prices: Array) -> tuple[Array, Array]:
        price = self._standard(prices)
        program = LinearProgram(price - self.p, -np.inf, self._ceilings(price) + self.slack, 0.0, np.inf)
        ranges = np.array([_range(program, direction) for direction in np.eye(len(price))])
        lower, upper = np.maximum(ranges.T, 0) * self.money / self.price_unit
        return lower, upper

    def surplus_change(self, before: Array, after: Array) -> tuple[float, float]:
        """Variables: the change in surplus, then demand before, then demand after."""
        if np.array_equal(before, after):
            return 0.0, 0.0
        old, new = self._standard(before), self._standard(after)
        from_old, from_new = self._ceilings(old), self._ceilings(new)
        none, ones, step = np.zeros(self.p.shape), np.ones((len(self.p), 1)), new - old
        rows = np.vstack([
            np.hstack([0 * ones, old - self.p, none]),
            np.hstack([-ones, old - self.p, none]),
            np.hstack([0 * ones, none, new - self.p]),
            np.hstack([ones, none, new - self.p]),
            np.r_[-1, -step, 0 * step],
            np.r_[1, 0 * step, step],
        ])  # fmt: skip
        limits = np.r_[from_old, from_new, from_new, from_old, 0, 0] + self.slack
        program = LinearProgram(rows, -np.inf, limits, np.r_[-np.inf, np.zeros(2 * len(step))], np.inf)
        lower, upper = _range(program, np.eye(rows.shape[1])[0])
        return lower * self.money, upper * self.money


def _range(program: LinearProgram, direction: Array) -> tuple[float, float]:
    return program.least(direction), -program.least(-direction)
