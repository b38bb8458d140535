"""A population, from which one member is drawn in each round."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from revpref.agents.base import Agent, goods_of, model_of
from revpref.agents.composite import Composite
from revpref.agents.mixture import Mixture
from revpref.agents.model import Model
from revpref.domains.base import same_domain
from revpref.domains.flows import Flows
from revpref.domains.polyhedra import Box
from revpref.observations.record import Observations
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

    def respond(self, prices: Any, budget: Any = None) -> Array:
        """Return the members' mean choice.

        Parameters
        ----------
        prices
            One price vector ``(d,)`` or many ``(n, d)``.
        budget
            For consumers: what every member spends, in place of its own budget.

        Returns
        -------
        ndarray
            The weighted mean of the members' choices at each price vector.

        Examples
        --------
        >>> people = [rp.Consumer(rp.functions.CobbDouglas([share, 1 - share])) for share in (0.25, 0.5)]
        >>> rp.Population(people).respond([1, 1], budget=8).tolist()
        [3.0, 5.0]
        """
        if budget is None:
            return super().respond(prices)
        return self._each_row("prices", prices, lambda rows: self._as_model().spend(rows, budget))

    def _as_model(self) -> Model:
        return (_DrawnConsumers if self._kind.ordinal else _Drawn)(self, self._kind)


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

    def record(self, prices: Array, choices: Array, seed: Any, values: bool) -> Observations:
        if values:
            raise InputError("cannot be recorded for a population, whose members each have their own", "values")
        return super().record(prices, choices, seed, values)

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        return super().observations(choices, counted=~np.isnan(choices), **rounds)

    def payoffs(self, terms: Array, prices: Array, stock: Array | float = np.inf) -> Array:
        if np.isfinite(stock).any():
            return super().payoffs(terms, prices, stock)
        return self.weighted([model_of(member).payoffs(terms, prices) for member in self.members])


class _DrawnConsumers(_Drawn):
    """Income effects differ between consumers, so their mean choice need not maximise any utility."""

    has_function = False

    def spend(self, prices: Array, budgets: Array) -> Array:
        return self.weighted([model_of(member).spend(prices, budgets) for member in self.members])

    def clearing_prices(self, choices: Array) -> Array:
        raise InputError("a population of consumers has no utility of its own. Ask its members.")

    def free_goods(self, choices: Array) -> Any:
        return choices > 0
