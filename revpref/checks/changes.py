"""The properties of an agent that is random, or that changes from round to round."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from revpref.checks.properties import Violation, trial_for
from revpref.core.agents.base import Agent, agent_in_round, model_of
from revpref.core.agents.subclasses import overrides
from revpref.support.arrays import Array, show
from revpref.support.errors import RevprefWarning

_ROUNDS = (1, 2, 3, 10, 50)
_SHORTEST_STUDY = 2
USUAL_STUDY = 10
"""An agent that fails only in a later round than this may never have been meant for it."""
_LOOKS = ((1000, 2.0), (16_000, 5.0))
"""A mean that is this many standard errors off after this many draws earns a longer look, and then fails."""
_DEAR_LOOKS = ((100, 2.5), (1600, 5.0))
"""The same, where each draw needs a response to be solved for."""
_SEEDED_DRAWS = 15


def with_members(agent: Agent) -> Iterator[Agent]:
    yield agent
    for member in model_of(agent).members:
        yield from with_members(member)


def rounds_of(agent: Agent, prices: Array, tolerance: float) -> Iterator[tuple[int, Agent]]:
    """Yield some rounds' numbers, with what a subclass's ``in_round`` gives for them."""
    if not overrides(agent, "in_round"):
        return
    first, _, again = (agent_in_round(agent, round).respond(prices) for round in (1, 2, 1))
    if not np.allclose(first, again, rtol=tolerance, atol=0):
        evidence = "in_round gives another agent when it is asked for the same round again."
        raise Violation("Repeatability", evidence, "randomness or stored state. Compute from the round alone.")
    for round in _ROUNDS:
        try:
            then = agent_in_round(agent, round)
        except Exception:
            if round <= _SHORTEST_STUDY:
                raise
            return  # It was written for a shorter study.
        yield round, then


def check_random_choice(agent: Agent, prices: Array, seed: int) -> None:
    """A subclass's ``random_choice`` must repeat under a seed, and have ``respond`` as its mean."""
    if not overrides(agent, "random_choice"):
        return
    rng = np.random.default_rng(seed)
    for price in prices:
        spare = copy.copy(agent)
        first, again = (_drawn(spare, price, _SEEDED_DRAWS, seed) for _ in range(2))
        if not np.array_equal(first, again):
            evidence = f"At prices {show(price)}, random_choice differs under the same seed."
            raise Violation("Repeatability", evidence, "another source of chance. Draw all its randomness from rng.")
        if not trial_for(agent).draws_around_respond(agent):
            continue
        # A shock to the agent's own tastes needs a response of its own in every draw.
        if np.array_equal(first, _drawn(quick := _remembering(agent, price), price, _SEEDED_DRAWS, seed)):
            spare, looks = quick, _LOOKS
        else:
            looks = _LOOKS if model_of(agent).own("respond") else _DEAR_LOOKS
        mean = agent.respond(price)
        for count, most in looks:
            drawn = _drawn(spare, price, count, rng)
            # A rare outcome may not be drawn at all, or a rare spike, so allow for a few of them.
            largest = np.abs(drawn).max(axis=0)
            error = drawn.std(axis=0) / np.sqrt(count) + np.where(largest > 0, largest, largest.max() or 1.0) / count
            if np.all(np.abs(drawn.mean(axis=0) - mean) <= most * error):
                break
        else:
            evidence = (
                f"At prices {show(price)}, random_choice has a mean of {show(drawn.mean(axis=0))}, "
                f"but respond gives {show(mean)}."
            )
            raise Violation(
                "The mean choice", evidence, "noise whose mean is not 1, or a clip. Let respond return the mean."
            )


def _remembering(agent: Agent, price: Array) -> Agent:
    """Return a copy that solves for one price only once, since every draw may ask for that."""
    spare, mean = copy.copy(agent), agent.respond(price)

    def respond(prices: Any, *more: Any, **options: Any) -> Array:
        if more or options or np.size(prices) != price.size or not np.array_equal(np.ravel(prices), price):
            return agent.respond(prices, *more, **options)
        return mean.reshape(np.shape(prices)).copy()

    vars(spare)["respond"] = respond
    return spare


def _drawn(agent: Agent, price: Array, count: int, seed: Any) -> Array:
    with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # A study says if draws leave the domain.
        return model_of(agent).random_choices(np.tile(price, (count, 1)), np.random.default_rng(seed))
