"""Several buyers, of whom only the total demand is seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from revpref.agents.base import Agent, goods_of
from revpref.agents.buyer import Buyer
from revpref.agents.mixture import Mixture
from revpref.agents.model import Model
from revpref.domains.polyhedra import Box
from revpref.support.arrays import Array
from revpref.support.errors import InputError


class Market(Buyer):
    """Several buyers facing the same prices, of whom only the total demand is seen.

    The market is a buyer too. Its ``value`` and ``gradient`` are found numerically.

    Parameters
    ----------
    buyers : sequence of Buyer
        They must have the same goods, in the same order.

    Examples
    --------
    >>> keen, cool = rp.Buyer(rp.functions.Log([8])), rp.Buyer(rp.functions.Log([4]))
    >>> rp.Market([keen, cool]).respond([2])
    array([4.])
    """

    def __init__(self, buyers: Sequence[Buyer]) -> None:
        self.buyers = tuple(buyers)
        if not self.buyers or not all(isinstance(buyer, Agent) and buyer.kind == self.kind for buyer in self.buyers):
            raise InputError("a market is made of one or more buyers")
        if len({*map(goods_of, self.buyers)}) > 1:
            raise InputError("the buyers of a market must have the same goods, in the same order")
        bounds = (sum(getattr(buyer.domain, side) for buyer in self.buyers) for side in ("lower", "upper"))
        self.domain, self.goods = Box(*bounds), goods_of(self.buyers[0])

    def __repr__(self) -> str:
        return f"Market({len(self.buyers)} buyers)"

    def _as_model(self) -> Model:
        return _Total(self, self._kind)


class _Total(Mixture):
    agent: Market

    @property
    def members(self) -> tuple[Agent, ...]:
        return self.agent.buyers

    @property
    def weights(self) -> Array:
        return np.ones(len(self.members))

    def regrouped(self, members: list[Any]) -> Agent:
        return Market(members)

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        streams = rng.integers(2**63, size=len(self.members))
        return np.sum(
            [buyer.observe(prices, seed=int(seed)).choices for buyer, seed in zip(self.members, streams)], axis=0
        )
