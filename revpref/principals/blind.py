"""Principals whose prices do not depend on what they have seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.agents import Agent
from revpref.domains import Box, Polyhedron
from revpref.observations import Observations
from revpref.principals.base import High, Low, Only, Principal, answered, price_box
from revpref.support.arrays import Array, show, table, vector
from revpref.support.errors import InputError
from revpref.support.labels import in_order
from revpref.support.options import Configured, Numbers, Real, about

Values = Annotated[bool, about("Also record the hidden function's value at each choice.")]


@dataclass(frozen=True, kw_only=True)
class Random(Configured, Principal):
    """Draws each price uniformly and independently."""

    low: Low
    high: High
    only: Only = None
    values: Values = False

    def post(self, history: Observations, rng: np.random.Generator) -> Array:
        return price_box(self.low, self.high, self.only, history.goods or ())._sample(1, rng)[0]

    def _box(self, agent: Agent) -> Box:
        return price_box(self.low, self.high, self.only, agent._names)

    def _play(self, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator) -> Observations:
        if type(self).post is not Random.post:
            return super()._play(agent, rounds, rng, noise)
        return answered(agent, self._box(agent)._sample(rounds, rng), noise, self.values)


@dataclass(frozen=True, kw_only=True, eq=False)
class Fixed(Configured, Principal):
    """Posts a list of prices in order, starting over at its end."""

    prices: Annotated[
        Numbers, about("A row of prices per round; in a scenario, also a CSV file with p_<good> columns.")
    ]
    values: Values = False

    def post(self, history: Observations, rng: np.random.Generator) -> Array:
        rows = self._rows(history.goods or ())
        return rows[len(history) % len(rows)]

    def _rows(self, goods: tuple[str, ...]) -> Array:
        if not len(rows := table("prices", in_order("prices", self.prices, goods), len(goods))):
            raise InputError("give at least one row", "prices")
        return rows

    def _box(self, agent: Agent) -> Box:
        rows = self._rows(agent._names)
        return Box(rows.min(axis=0), rows.max(axis=0))

    def _play(self, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator) -> Observations:
        if type(self).post is not Fixed.post:
            return super()._play(agent, rounds, rng, noise)
        rows = self._rows(agent._names)
        return answered(agent, rows[np.arange(rounds) % len(rows)], noise, self.values)


@dataclass(frozen=True, kw_only=True)
class Probe(Configured, Principal):
    """Draws the choice uniformly and reports the price that would bring it about, as Theorems 2 to 4 assume."""

    low: Annotated[Numbers | None, about("The least of each good to draw; by default the domain's.")] = None
    high: Annotated[Numbers | None, about("The most of each good to draw; by default the domain's.")] = None
    values: Values = False
    mislabel: Annotated[Real, about("The chance that a round reports the price of another draw.", ge=0, lt=1)] = 0.0

    def _region(self, agent: Agent) -> Polyhedron:
        domain = agent._domain
        if not isinstance(domain, Polyhedron):
            raise InputError("a probe cannot draw flows. Use a random principal.")
        if self.low is not None or self.high is not None:
            lower = (
                domain.lower
                if self.low is None
                else np.maximum(vector("low", self.low, domain.dimension), domain.lower)
            )
            upper = (
                domain.upper
                if self.high is None
                else np.minimum(vector("high", self.high, domain.dimension), domain.upper)
            )
            if np.any(lower > upper):
                raise InputError(f"no choice of the agent lies between {show(lower)} and {show(upper)}", "high")
            domain = domain._clipped(lower, upper)
        if not domain._bounded:
            raise InputError("the agent's domain is unbounded. Give the probe a high, or the agent a max_quantity.")
        return domain

    def _check_fits(self, agent: Agent) -> None:
        self._region(agent)

    def _test_draws(self, agent: Agent, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        choices = self._region(agent)._sample(count, rng)
        return agent._kind.revealed_gradients(agent.gradient(choices)), choices

    def _play(self, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator) -> Observations:
        prices, choices = self._test_draws(agent, rounds, rng)
        if self.mislabel and (wrong := rng.random(rounds) < self.mislabel).any():
            prices[wrong] = self._test_draws(agent, int(wrong.sum()), rng)[0]
        return agent._record(prices, choices, noise, self.values)
