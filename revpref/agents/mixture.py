"""An agent whose mean choice is a weighted sum of its members'. So is its surplus, and it is rational as they are."""

from typing import Any

import numpy as np
from scipy.linalg import orth

from revpref.agents.base import Agent, agent_in_round, model_of
from revpref.agents.surplus import SurplusModel
from revpref.numerics.black_box import BlackBox
from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.support.arrays import Array

_DEPENDENT = 1e-9


class Mixture(SurplusModel):
    @property
    def weights(self) -> Array:
        raise NotImplementedError

    def regrouped(self, members: list[Any]) -> Agent:
        """Return the same mixture of other members."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        return model_of(self.members[0]).labels

    @property
    def noisy(self) -> bool:
        return super().noisy or any(model_of(member).noisy for member in self.members)

    @property
    def drifts(self) -> bool:
        return super().drifts or any(model_of(member).drifts for member in self.members)

    @property
    def has_function(self) -> bool:
        return all(model_of(member).has_function for member in self.members)

    def in_round(self, round: int) -> Agent:
        members = [agent_in_round(member, round) for member in self.members]
        if all(then is member for then, member in zip(members, self.members)):
            return self.agent
        then = self.regrouped(members)
        then.noise = self.agent.noise
        return then

    def weighted(self, parts: list[Array]) -> Array:
        return np.sum([weight * part for weight, part in zip(self.weights, parts)], axis=0)

    def solve(self, prices: Array) -> Array:
        return self.weighted([model_of(member).respond(prices) for member in self.members])

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        return self.weighted([model_of(one).chosen_levels(prices, one.respond(prices)) for one in self.members])

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        kind = self.kind

        def surplus(prices: Array) -> float:
            choice = self.solve(prices[None])
            return float(choice[0] @ kind.slopes(prices) - kind.sign * self.chosen_levels(prices[None], choice)[0])

        typical = max(np.abs(member.gradient(model_of(member).region.centre)).max() for member in self.members) or 1.0
        highest = np.full(self.domain.dimension, 1e3 * stretch * typical)
        free_goods_explode = kind.price_sign < 0 and not self.region.bounded
        fence = BoxRegion(np.full(len(highest), 1e-6 * typical / stretch) if free_goods_explode else -highest, highest)
        return BlackBox(surplus, lambda prices: kind.price_sign * self.agent.respond(prices), fence, "convex"), fence

    def free_goods(self, choices: Array) -> None:
        """A mean inside its bounds may still hold members who are at theirs."""

    def free_directions(self, prices: Array, choice: Array) -> Array:
        spans = np.hstack([model_of(member).free_directions(prices, member.respond(prices)) for member in self.members])
        return orth(spans, rcond=_DEPENDENT) if spans.size else spans
