"""What every principal does, and the price limits that several share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np

from revpref.agents import Agent
from revpref.domains import Box
from revpref.observations import Observations
from revpref.support.arrays import Array, Seed, show, vector
from revpref.support.errors import InputError, suggest
from revpref.support.options import Numbers, Whole, about, check

Low = Annotated[Numbers, about("The lowest price: one number, or one per good.")]
High = Annotated[Numbers, about("The highest price: one number, or one per good.")]
Only = Annotated[list[str] | None, about('Price only these goods or links, such as "1->2"; the rest get 0.')]


@contextmanager
def during(moment: str) -> Iterator[None]:
    """Note on any exception when it happened."""
    try:
        yield
    except Exception as error:
        error.add_note(moment)
        raise


class Principal:
    """Posts prices round by round. A subclass writes ``post``."""

    def post(self, history: Observations, rng: np.random.Generator) -> Any:
        """Return the next price vector, given the rounds so far. Draw any randomness from ``rng``."""
        raise InputError(f"{type(self).__name__} does not define post(self, history, rng). Define it, or use interact.")

    def interact(
        self, agent: Agent, rounds: Annotated[Whole, about("The number of rounds.", ge=1)], *, seed: Seed = None
    ) -> Observations:
        """Post prices to ``agent`` for some rounds, and return what was seen."""
        check(Principal.interact, locals())
        self._check_fits(agent)
        return self._play(agent, rounds, *np.random.default_rng(seed).spawn(2))

    def _box(self, agent: Agent) -> Box | None:
        """Return the limits of the prices, if they are known before playing."""
        return None

    def _check_fits(self, agent: Agent) -> None:
        """Refuse an agent that the options do not fit; a scenario asks before any work starts."""
        self._box(agent)

    def _play(self, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator) -> Observations:
        history = agent.observe(np.zeros((0, agent._domain.dimension)))
        for number in range(1, rounds + 1):
            with during(f"in round {number}"):
                prices = vector(f"{type(self).__name__}.post", self.post(history[:], rng), agent.domain.dimension)
                history += agent.observe(prices[None], seed=noise)
        return history

    def _test_draws(self, agent: Agent, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return fresh prices and noiseless choices to score on: uniform over the price limits."""
        if (box := self._box(agent)) is None:
            raise InputError(f"{type(self).__name__} implies no test prices.")
        return uniform_draws(agent, box, count, rng)


def answered(
    agent: Agent, prices: Array, noise: np.random.Generator, values: bool = False, first_round: int = 1
) -> Observations:
    """Observe all rounds at once; on failure, find the first round that fails."""
    try:
        return agent.observe(prices, seed=noise, values=values)
    except Exception:
        for number, price in enumerate(prices, first_round):
            with during(f"in round {number}"):
                agent.observe(price[None], values=values)
        raise


def price_box(low: Any, high: Any, only: Sequence[str] | None, goods: Sequence[str]) -> Box:
    for name in only or ():
        if name not in goods:
            raise InputError(f'there is no good or link "{name}". {suggest(name, goods)}', "only")
    priced = list(range(len(goods))) if only is None else [goods.index(name) for name in only]
    lower, upper = np.zeros(len(goods)), np.zeros(len(goods))
    lower[priced], upper[priced] = vector("low", low, len(priced)), vector("high", high, len(priced))
    if np.any(lower > upper):
        raise InputError(f"{show(upper[priced])} is below low, {show(lower[priced])}. Swap them.", "high")
    return Box(lower, upper)


def uniform_draws(agent: Agent, box: Box, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    prices = box._sample(count, rng)
    return prices, agent.respond(prices)
