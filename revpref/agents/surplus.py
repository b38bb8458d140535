"""Agents known by their surplus S, a convex function of prices. The hidden function is its conjugate."""

import numpy as np

from revpref.agents.model import Model
from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.numerics.response import best_choices
from revpref.support.arrays import Array, row_dots, show
from revpref.support.errors import InputError

_FEASIBLE = 1e-9


class SurplusModel(Model):
    """For a buyer, value(x) = min over p of S(p) + p.x. For a contract agent, cost(x) = max over p of p.x - S(p)."""

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        """Return S and a range of prices. The marginal value at the edge of the domain may be infinite."""
        raise NotImplementedError

    @property
    def has_function(self) -> bool:
        return True

    def given_level(self, x: Array) -> Array:
        prices = self.clearing_prices(x)
        return self.kind.sign * (row_dots(self.kind.slopes(prices), x) - self.dual(1.0)[0].convex_value(prices))

    def gradient(self, x: Array) -> Array:
        return self.kind.revealed_gradients(self.clearing_prices(x))

    def clearing_prices(self, choices: Array) -> Array:
        region, name = self.region, self.kind.function_name
        if not (feasible := region.contains(choices, _FEASIBLE)).all():
            raise InputError(f"{show(choices[np.argmin(feasible)])} is outside {self.domain}, so it has no {name}", "x")
        prices, rows = np.empty(choices.shape), np.arange(len(choices))
        inside = (choices > region.lower) & (choices < region.upper)
        for stretch in (1.0, 1e3, 1e6, 1e9):
            surplus, fence = self.dual(stretch)
            prices[rows] = best_choices(surplus, fence, self.kind.price_sign * choices[rows])
            rows = rows[np.any(np.logical_or(*fence.at_bounds(prices[rows])) & inside[rows], axis=1)]
            if not len(rows):
                return prices
        raise InputError(f"no prices bring about {show(choices[rows[0]])}, so it has no {name}", "x")

    def subgradients(self, choice: Array) -> Array | None:
        return None
