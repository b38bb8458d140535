"""The demand for some of an agent's goods, while the other prices are held where they are."""

import numpy as np

from revpref.agents.base import Agent, model_of
from revpref.agents.composite import Composite
from revpref.agents.model import Model
from revpref.domains.polyhedra import Box
from revpref.support.arrays import Array


class Residual(Composite):
    """It is an ordinary rational agent: its surplus is the whole agent's, as a function of fewer prices."""

    def __init__(self, agent: Agent, own: Array, prices: Array) -> None:
        super().__init__(agent)
        self.whole, self.own, self.prices = agent, own, prices
        self.domain = Box(agent.domain.lower[own], agent.domain.upper[own])
        self.goods = tuple(model_of(agent).goods[good] for good in own)

    def _as_model(self) -> Model:
        return _Part(self, self._kind)


class _Part(Model):
    agent: Residual

    def solve(self, prices: Array) -> Array:
        posted = np.tile(self.agent.prices, (len(prices), 1))
        posted[:, self.agent.own] = prices
        return self.agent.whole.respond(posted)[:, self.agent.own]
