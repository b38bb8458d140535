"""Agents that are derived from another and take its kind: one whose tastes drift, and the part that one rival faces."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent, Model, agent_in_round, model_of
from revpref.core.agents.subclasses import overrides
from revpref.core.domains import Box
from revpref.core.observations import Observations
from revpref.core.prices import Options
from revpref.support.arrays import Array
from revpref.support.errors import InputError, during
from revpref.support.labels import per_good
from revpref.support.options import Numbers, Whole, about, checked

Rate = Annotated[Numbers, about("How much each good's marginal value, or marginal cost, rises in every round.")]
Shift = Annotated[Numbers, about("How much it rises once, in the round given by at.")]
At = Annotated[Annotated[Whole, about("", ge=1)] | None, about("The first round after the shift.")]
_NET = "these prices are net of the change in tastes"


class Composite(Agent):
    def __init__(self, like: Agent) -> None:
        model = model_of(like)
        vars(self).update(kind=like.kind, _kind=model.kind, domain=model.domain, goods=model.goods)

    def value(self, x: Any) -> Any:
        """Return what a mean bundle is worth to buyers, or what a mean choice costs other agents.

        Parameters
        ----------
        x : array, Series or DataFrame
            One mean choice, or a row per choice.

        Returns
        -------
        float or ndarray
            The value or cost of each, when it is shared out among the members at one set of prices.

        Examples
        --------
        >>> buyer = rp.Buyer(rp.functions.Power([3], 0.5))
        >>> rp.Population([buyer, buyer]).value([[4]]).round(4)
        array([6.])
        """
        return self._each_row("x", x, self._as_model().given_level)

    cost = value


class Tilted(Composite):
    """An agent with tilt.x added to its value or cost, which is the same as answering other prices."""

    def __init__(self, agent: Agent, tilt: Array) -> None:
        super().__init__(agent)
        self.of, self._tilt = agent, tilt

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.of!r})"

    def _as_model(self) -> Model:
        return _Tilt(self, self.of, self._tilt)


class Drifting(Tilted):
    """A buyer, contract agent or routing agent whose tastes or costs drift steadily, shift once, or both.

    The change is added to each good's marginal value, or marginal cost; for traffic, to each link's travel time.
    ``respond`` answers as in round 1.

    Parameters
    ----------
    agent : Agent
        The agent as it starts.
    rate : float or array
        The change in every round.
    shift : float or array
        A change that happens once.
    at : int, optional
        The first round after the shift.

    Examples
    --------
    >>> shopper = rp.Drifting(rp.Buyer(rp.functions.Log([6])), shift=1, at=3)
    >>> rp.principals.Fixed(prices=[3]).interact(shopper, 4).choices.ravel()
    array([1., 1., 2., 2.])
    """

    @checked
    def __init__(self, agent: Agent, *, rate: Rate = 0.0, shift: Shift = 0.0, at: At = None) -> None:
        if not isinstance(agent, Agent):
            raise InputError(f"should be an agent, not {agent!r:.60}", "agent")
        if model_of(agent).kind.ordinal:
            raise InputError(
                f"a {agent.kind}'s utility has no unit, so adding to its marginal values has no meaning. To change its "
                "tastes or budget over time, define in_round in a subclass.",
                "agent",
            )
        self.at = None if at is None else int(at)
        goods = model_of(agent).labels
        self.rate, self.shift = per_good("rate", rate, goods), per_good("shift", shift, goods)
        if self.shift.any() != (at is not None):
            raise InputError("give both shift and at, or neither", "shift" if at is None else "at")
        super().__init__(agent, self._tilt_in(1))

    def _tilt_in(self, round: int | Array) -> Array:
        return self.rate * (round - 1) + self.shift * (round >= (self.at or np.inf))

    def _as_model(self) -> Model:
        return _Drift(self, self.of, self._tilt, self._tilt_in)


class _Tilt(Model):
    def __init__(self, agent: Agent, plain: Agent, tilt: Array, tilt_in: Any = None) -> None:
        self.plain, self.tilt, self.tilt_in = model_of(plain), tilt, tilt_in
        super().__init__(agent, self.plain.kind)

    def felt(self, prices: Array) -> Array:
        return prices - self.kind.revealed_gradients(self.tilt)

    @property
    def members(self) -> tuple[Agent, ...]:
        return (self.plain.agent,)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.plain.labels

    @property
    def noisy(self) -> bool:
        return super().noisy or self.plain.noisy

    @property
    def drifts(self) -> bool:
        return self.tilt_in is not None

    @property
    def has_function(self) -> bool:
        return self.plain.has_function

    def in_round(self, round: int) -> Agent:
        if not self.drifts:
            return self.agent
        then, tilt = agent_in_round(self.plain.agent, round), self.tilt_in(round)
        return model_of(then).tilted(tilt) or Tilted(then, tilt)

    def solve(self, prices: Array) -> Array:
        with during(_NET):
            return self.plain.respond(self.felt(prices))

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        with during(_NET):
            return self.plain.agent.observe(self.felt(prices), seed=rng).choices

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        if np.isnan(choices).any():
            rounds["counted"] = ~np.isnan(choices)
        return super().observations(choices, **rounds)

    def payoffs(self, terms: Array, prices: Array, stock: Array | float = np.inf) -> Array:
        if self.kind.terms is not None:
            return super().payoffs(terms, prices, stock)
        # A principal with no terms of its own bears the agent's costs, and so their change as well.
        return self.plain.payoffs(terms, self.felt(prices)) - self.solve(prices) @ self.tilt

    def menus(self) -> list[Options]:
        tilt = self.kind.sign * self.tilt
        return [replace(menu, burdens=menu.burdens + menu.bundles @ tilt) for menu in self.plain.menus()]

    @property
    def inner_choice(self) -> Array:
        return self.plain.inner_choice

    def given_level(self, x: Array) -> Array:
        return self.plain.level(x) + x @ self.tilt

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        return self.plain.chosen_levels(self.felt(prices), choices) + choices @ self.tilt

    def gradient(self, x: Array) -> Array:
        return self.plain.agent.gradient(x) + self.tilt

    def free_goods(self, choices: Array) -> Array | None:
        return self.plain.free_goods(choices)

    def free_directions(self, prices: Array, choice: Array) -> Array:
        return self.plain.free_directions(self.felt(prices), choice)

    def subgradients(self, choice: Array) -> Array | None:
        return None if (corners := self.plain.subgradients(choice)) is None else corners + self.tilt


class _Drift(_Tilt):
    agent: Drifting

    def epochs(self, rounds: Array) -> Array:
        if self.agent.rate.any() or overrides(self.agent, "in_round"):
            return rounds
        at = self.agent.at or 1
        return np.maximum(np.where(rounds >= at, at, 1), self.plain.epochs(rounds))

    def respond_in(self, rounds: Array, prices: Array) -> Array:
        if overrides(self.agent, "in_round"):
            return super().respond_in(rounds, prices)
        with during(_NET):
            return self.plain.respond_in(rounds, prices - self.kind.revealed_gradients(self.tilt_in(rounds[:, None])))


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

    def menus(self) -> list[Options]:
        own, held = self.agent.own, self.kind.slopes(self.agent.prices)
        held[own] = 0.0
        return [
            replace(menu, bundles=menu.bundles[:, own], burdens=menu.burdens - menu.bundles @ held)
            for menu in model_of(self.agent.whole).menus()
        ]
