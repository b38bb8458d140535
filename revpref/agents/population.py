"""A population, from which one member is drawn in each round."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from revpref.agents.base import Agent, goods_of, model_of
from revpref.agents.composite import Composite
from revpref.agents.mixture import Mixture
from revpref.agents.model import Model
from revpref.domains import Box, Flows
from revpref.domains.base import same_domain
from revpref.observations import Observations
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError


class Population(Composite):
    """Agents of one kind, of whom one is drawn afresh in each round.

    ``respond`` gives the mean of their choices, which twins and regret are scored against.

    Parameters
    ----------
    agents : sequence of Agent
        The members. They must have the same goods, in the same order.
    weights : array, optional
        How often each is drawn, in proportion. By default all are equally likely.

    Examples
    --------
    >>> keen, cool = rp.Buyer(rp.functions.Log([8])), rp.Buyer(rp.functions.Log([4]))
    >>> town = rp.Population([keen, cool], weights=[3, 1])
    >>> town.respond([2]), np.unique(town.observe([2] * 50, seed=0).choices)
    (array([2.5]), array([1., 3.]))
    """

    def __init__(self, agents: Sequence[Agent], weights: Any = None) -> None:
        self.agents = tuple(agents) if isinstance(agents, Iterable) else ()
        if not self.agents or not all(isinstance(agent, Agent) for agent in self.agents):
            raise InputError("a population is made of one or more agents", "agents")
        if len({(agent.kind, goods_of(agent)) for agent in self.agents}) > 1:
            raise InputError("must be of one kind, and have the same goods in the same order", "agents")
        super().__init__(self.agents[0])
        self.weights = shares(weights, len(self.agents))
        if not all(same_domain(self.domain, agent.domain) for agent in self.agents[1:]):
            if isinstance(self.domain, Flows):
                raise InputError("must share one network and demand", "agents")
            lowers, uppers = zip(*((agent.domain.lower, agent.domain.upper) for agent in self.agents))
            self.domain = Box(np.min(lowers, axis=0), np.max(uppers, axis=0))

    def __repr__(self) -> str:
        return f"Population({len(self.agents)} {self.kind} agents)"

    def _model(self) -> Model:
        return _Drawn(self, self._kind)


def shares(weights: Any, count: int) -> Array:
    given = np.ones(count) if weights is None else vector("weights", weights)
    if len(given) != count or given.min() < 0 or not given.any():
        raise InputError(f"give {count} numbers, one per member, that are 0 or more and not all 0", "weights")
    return given / given.sum()


class _Drawn(Mixture):
    agent: Population
    noisy = True

    @property
    def members(self) -> tuple[Agent, ...]:
        return self.agent.agents

    @property
    def weights(self) -> Array:
        return self.agent.weights

    def regrouped(self, members: list[Any]) -> Agent:
        return Population(members, self.weights)

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        drawn, choices = rng.choice(len(self.members), len(prices), p=self.weights), np.empty(prices.shape)
        for member in np.unique(drawn):
            choices[drawn == member] = self.members[member].observe(prices[drawn == member], seed=rng).choices
        return choices

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        return super().observations(choices, counted=~np.isnan(choices), **rounds)

    def payoffs(self, terms: Array, prices: Array, stock: Array | float = np.inf) -> Array:
        if np.isfinite(stock).any():
            return super().payoffs(terms, prices, stock)
        return self.weighted([model_of(member).payoffs(terms, prices) for member in self.members])
