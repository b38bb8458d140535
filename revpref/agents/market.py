"""Several buyers, of whom only the total demand is seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import orth

from revpref.agents.base import goods_of, model_of
from revpref.agents.buyer import Buyer
from revpref.agents.model import Model
from revpref.agents.surplus import SurplusModel
from revpref.domains import Box
from revpref.numerics.black_box import BlackBox
from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.observations import Observations
from revpref.support.arrays import Array, Seed
from revpref.support.errors import InputError


class Market(Buyer):
    """Several buyers facing the same prices, of whom only the total demand is seen."""

    def __init__(self, buyers: Sequence[Buyer]) -> None:
        self.buyers = tuple(buyers)
        if not self.buyers or not all(isinstance(buyer, Buyer) for buyer in self.buyers):
            raise InputError("a market is made of one or more buyers")
        if len({*map(goods_of, self.buyers)}) > 1:
            raise InputError("the buyers of a market must have the same goods, in the same order")
        bounds = (sum(getattr(buyer.domain, side) for buyer in self.buyers) for side in ("lower", "upper"))
        self.domain, self.goods = Box(*bounds), goods_of(self.buyers[0])

    def __repr__(self) -> str:
        return f"Market({len(self.buyers)} buyers)"

    def _model(self) -> Model:
        return _Total(self, self._kind)


class _Total(SurplusModel):
    agent: Market

    @property
    def noisy(self) -> bool:
        return any(model_of(buyer).noisy for buyer in self.agent.buyers)

    def solve(self, prices: Array) -> Array:
        return np.sum([buyer.respond(prices) for buyer in self.agent.buyers], axis=0)

    def observe(self, prices: Array, seed: Seed, values: bool) -> Observations:
        buyers, rng = self.agent.buyers, np.random.default_rng(seed)
        streams = rng.integers(2**63, size=len(buyers))
        total = sum(buyer.observe(prices, seed=int(stream)).choices for buyer, stream in zip(buyers, streams))
        return self.record(prices, np.asarray(total), rng, values)

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        buyers: Any = self.agent.buyers

        def surplus(prices: Array) -> float:
            bundles = [buyer.respond(prices) for buyer in buyers]
            return float(sum(buyer.value(x) - prices @ x for buyer, x in zip(buyers, bundles)))

        typical = max(np.abs(buyer.gradient(model_of(buyer).region.centre)).max() for buyer in buyers) or 1.0
        highest = np.full(self.domain.dimension, 1e3 * stretch * typical)
        fence = BoxRegion(-highest if self.region.bounded else np.full(len(highest), 1e-6 * typical / stretch), highest)
        return BlackBox(surplus, lambda prices: -self.agent.respond(prices), fence, "convex"), fence

    def free_goods(self, choices: Array) -> None:
        """A total inside its bounds may still hold members who are at theirs."""

    def free_directions(self, prices: Array, choice: Array) -> Array:
        spans = np.hstack(
            [model_of(buyer).free_directions(prices, buyer.respond(prices)) for buyer in self.agent.buyers]
        )
        return orth(spans, rcond=1e-9) if spans.size else spans
