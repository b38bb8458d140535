"""The buyer that the ``Demand`` learner returns."""

import numpy as np

from revpref.agents.buyer import Buyer
from revpref.agents.model import Model
from revpref.agents.surplus import SurplusModel
from revpref.domains import Box
from revpref.functions.surplus import LogitSurplus
from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.numerics.response import refuse_unbounded
from revpref.observations import Observations
from revpref.support.arrays import Array


class DemandTwin(Buyer):
    """It keeps its ``observations``, which model-free bounds need."""

    def __init__(self, surplus: LogitSurplus, observations: Observations) -> None:
        self.surplus, self.observations = surplus, observations
        self.domain = Box(np.zeros(surplus.dimension), np.inf)

    def _model(self) -> Model:
        return _LearnedDemand(self, self._kind)


class _LearnedDemand(SurplusModel):
    agent: DemandTwin

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        lowest, highest = self.agent.surplus.price_range()
        return self.agent.surplus, BoxRegion(lowest, stretch * highest)

    def solve(self, prices: Array) -> Array:
        choices = -self.agent.surplus.gradient(prices)
        refuse_unbounded(choices, prices)
        return choices
