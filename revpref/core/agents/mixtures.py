"""Agents known by their surplus, a convex function of prices whose conjugate is the hidden function.

A market and a population are such agents: their mean choice is a weighted sum of their members', and so is their
surplus, which makes them as rational as their members are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import orth

from revpref.core.agents.base import Agent, Model, agent_in_round, goods_of, model_of
from revpref.core.agents.derived import Composite
from revpref.core.agents.quasilinear import Buyer
from revpref.core.domains import Box, same_domain
from revpref.core.observations import Observations
from revpref.core.prices import Options
from revpref.numerics.black_box import BlackBox
from revpref.numerics.convex import Convex
from revpref.numerics.regions import BoxRegion
from revpref.numerics.responses import best_choices
from revpref.support.arrays import Array, row_dots, show, vector
from revpref.support.errors import InputError

_FEASIBLE = 1e-9
_DEPENDENT = 1e-9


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
        return self._with_members([agent_in_round(member, round) for member in self.members])

    def epochs(self, rounds: Array) -> Array:
        return rounds if super().drifts else np.max([model_of(one).epochs(rounds) for one in self.members], axis=0)

    def respond_in(self, rounds: Array, prices: Array) -> Array:
        if super().drifts or not self.drifts:
            return super().respond_in(rounds, prices)
        return self.weighted([model_of(member).respond_in(rounds, prices) for member in self.members])

    def on_average(self) -> Agent:
        return self._with_members([model_of(member).on_average() for member in self.members])

    def _with_members(self, members: list[Any]) -> Agent:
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

    def menus(self) -> list[Options]:
        return [replace(menu, whole=False) for member in self.members for menu in model_of(member).menus()]

    @property
    def inner_choice(self) -> Array:
        return self.weighted([model_of(member).inner_choice for member in self.members])

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        kind = self.kind

        def surplus(prices: Array) -> float:
            choice = self.solve(prices[None])
            return float(choice[0] @ kind.slopes(prices) - kind.sign * self.chosen_levels(prices[None], choice)[0])

        typical = max(np.abs(member.gradient(model_of(member).inner_choice)).max() for member in self.members) or 1.0
        highest = np.full(self.domain.dimension, 1e3 * stretch * typical)
        free_goods_explode = kind.price_sign < 0 and not self.region.bounded
        fence = BoxRegion(np.full(len(highest), 1e-6 * typical / stretch) if free_goods_explode else -highest, highest)
        return BlackBox(surplus, lambda prices: kind.price_sign * self.agent.respond(prices), fence, "convex"), fence

    def free_goods(self, choices: Array) -> None:
        """A mean inside its bounds may still hold members who are at theirs."""

    def free_directions(self, prices: Array, choice: Array) -> Array:
        spans = np.hstack([model_of(member).free_directions(prices, member.respond(prices)) for member in self.members])
        return orth(spans, rcond=_DEPENDENT) if spans.size else spans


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
            if model_of(self).region.names:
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
        drawn = rng.choice(len(self.members), len(prices), p=self.weights)
        choices = np.empty(prices.shape)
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
