"""Buyers known by their surplus as a function of prices: several together, or a learned demand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import orth

from revpref.agents.buyer import Buyer
from revpref.domains import Box
from revpref.functions import Function
from revpref.functions.surplus import LogitSurplus
from revpref.numerics.response import BlackBox, best_choices
from revpref.numerics.response.dispatch import refuse_unbounded
from revpref.observations import Observations
from revpref.support.arrays import Array, Seed, row_dots, rowwise, show, table
from revpref.support.errors import InputError


class SurplusBuyer(Buyer):
    """A buyer whose value is recovered from its surplus S: value(x) = min over p of S(p) + p.x."""

    def _dual(self, stretch: float) -> tuple[Function, Box]:
        """Return S and a range of prices. The marginal value at the edge of the domain may be infinite."""
        raise NotImplementedError

    def value(self, x: Any) -> Any:
        def values(bundles: Array) -> Array:
            prices = self._clearing_prices(bundles)
            return self._dual(1.0)[0].value(prices) + row_dots(prices, bundles)

        return rowwise("x", self._ordered(x), self.domain.dimension, values)

    def gradient(self, x: Any) -> Array:
        return rowwise("x", self._ordered(x), self.domain.dimension, self._clearing_prices)

    def _clearing_prices(self, bundles: Array) -> Array:
        for bundle in bundles[~self.domain._contains(bundles, 1e-9)]:
            raise InputError(f"{show(bundle)} is outside {self.domain}, so it has no value", "x")
        prices, rows = np.empty(bundles.shape), np.arange(len(bundles))
        inside = (bundles > self.domain.lower) & (bundles < self.domain.upper)
        for stretch in (1.0, 1e3, 1e6, 1e9):
            surplus, fence = self._dual(stretch)
            prices[rows] = best_choices(surplus, fence, -bundles[rows])
            rows = rows[np.any(np.logical_or(*fence._at_bounds(prices[rows])) & inside[rows], axis=1)]
            if not len(rows):
                return prices
        raise InputError(f"no prices bring about {show(bundles[rows[0]])}, so it has no value", "x")

    @property
    def _has_function(self) -> bool:
        return True

    def _subgradients(self, choice: Array) -> Array | None:
        return None


class DemandTwin(SurplusBuyer):
    """What the ``Demand`` learner returns. It keeps its ``observations``, which model-free bounds need."""

    def __init__(self, surplus: LogitSurplus, observations: Observations) -> None:
        self.surplus, self.observations = surplus, observations
        self.domain = Box(np.zeros(surplus.dimension), np.inf)

    def _dual(self, stretch: float) -> tuple[Function, Box]:
        lowest, highest = self.surplus._price_range()
        return self.surplus, Box(lowest, stretch * highest)

    def _respond(self, prices: Array) -> Array:
        choices = -self.surplus.gradient(prices)
        refuse_unbounded(choices, prices)
        return choices


class Market(SurplusBuyer):
    """Several buyers facing the same prices, of whom only the total demand is seen."""

    def __init__(self, buyers: Sequence[Buyer]) -> None:
        self.buyers = tuple(buyers)
        if not self.buyers or not all(isinstance(buyer, Buyer) for buyer in self.buyers):
            raise InputError("a market is made of one or more buyers")
        if len({buyer._names for buyer in self.buyers}) > 1:
            raise InputError("the buyers of a market must have the same goods, in the same order")
        bounds = (sum(getattr(buyer.domain, side) for buyer in self.buyers) for side in ("lower", "upper"))
        self.domain, self.goods = Box(*bounds), self.buyers[0]._names

    def __repr__(self) -> str:
        return f"Market({len(self.buyers)} buyers)"

    def observe(self, prices: Any, *, seed: Seed = None, values: bool = False) -> Observations:
        prices, rng = table("prices", self._ordered(prices), self.domain.dimension), np.random.default_rng(seed)
        streams = rng.integers(2**63, size=len(self.buyers))
        total = sum(buyer.observe(prices, seed=int(stream)).choices for buyer, stream in zip(self.buyers, streams))
        return self._record(prices, np.asarray(total), rng, values)

    @property
    def _noisy(self) -> bool:
        return any(buyer._noisy for buyer in self.buyers)

    def _respond(self, prices: Array) -> Array:
        return np.sum([buyer.respond(prices) for buyer in self.buyers], axis=0)

    def _dual(self, stretch: float) -> tuple[Function, Box]:
        def surplus(prices: Array) -> float:
            bundles = [buyer.respond(prices) for buyer in self.buyers]
            return float(sum(buyer.value(x) - prices @ x for buyer, x in zip(self.buyers, bundles)))

        members: Any = self.buyers
        typical = max(np.abs(buyer.gradient(buyer.domain._centre)).max() for buyer in members) or 1.0
        highest = np.full(self.domain.dimension, 1e3 * stretch * typical)
        fence = Box(-highest if self.domain._bounded else 1e-6 * typical / stretch, highest)
        return BlackBox(surplus, lambda prices: -self.respond(prices), fence, "convex"), fence

    def _free_directions(self, prices: Array, choice: Array) -> Array:
        spans = np.hstack([buyer._free_directions(prices, buyer.respond(prices)) for buyer in self.buyers])
        return orth(spans, rcond=1e-9) if spans.size else spans
