"""A quick check of users' agents before a study, for faults that would make its scores mislead."""

import copy
from collections.abc import Iterator

import numpy as np

from revpref.checks.properties import Violation, trial_for
from revpref.core.agents.base import Agent, agent_in_round, model_of
from revpref.core.agents.subclasses import is_built_in, overrides
from revpref.support.arrays import Array, show

SCREENED_PRICES = 3
_TOLERANCE = 1e-5
_DRAWS, _STANDARD_ERRORS = 400, 5.0


def custom_parts(agent: Agent) -> list[Agent]:
    """Return one agent of each user's class that this agent is, or is made of."""
    inner = [part for member in model_of(agent).members for part in custom_parts(member)]
    return list({type(part): part for part in ([] if is_built_in(type(agent)) else [agent]) + inner}.values())


def doubts(agent: Agent, prices: Array) -> Iterator[str]:
    """Try a spare copy of an agent at a few prices."""
    for part in custom_parts(agent):
        try:
            doubt = _unrepeatable(part, prices) or _doubt(agent_in_round(part, 1), prices)
        except Exception:  # The run itself reports an error, with its round.
            continue
        if doubt:
            yield f"scores against {type(part).__name__} may mislead. {doubt}"


def _unrepeatable(agent: Agent, prices: Array) -> str | None:
    if overrides(agent, "in_round"):
        first, _, again = (agent_in_round(agent, round).respond(prices) for round in (2, 3, 2))
        if not np.allclose(first, again, rtol=_TOLERANCE, atol=0):
            return (
                "in_round gives another agent when it is asked for the same round again. Compute from the round alone."
            )
    if overrides(agent, "random_choice"):
        first, again = (agent.observe(np.repeat(prices, 5, axis=0), seed=0).choices for _ in range(2))
        if not np.array_equal(first, again):
            return "random_choice differs under the same seed. Draw all its randomness from rng."
    return None


def _doubt(agent: Agent, prices: Array) -> str | None:
    try:
        trial_for(agent)(agent, prices, _TOLERANCE).run(cycles=False)
    except Violation as violation:
        return " ".join(str(violation).split())
    if overrides(agent, "random_choice"):
        quiet, mean = copy.copy(agent), agent.respond(prices[0])
        quiet.noise = 0.0
        drawn = quiet.observe(np.tile(prices[0], (_DRAWS, 1)), seed=0).choices
        # A rare outcome may not be drawn at all, so allow for a few of them.
        error = drawn.std(axis=0) / np.sqrt(_DRAWS) + np.abs(drawn).max() / _DRAWS
        if np.any(np.abs(drawn.mean(axis=0) - mean) > _STANDARD_ERRORS * error):
            return (
                f"At prices {show(prices[0])}, random_choice has a mean of {show(drawn.mean(axis=0))}, "
                f"but respond gives {show(mean)}. Let respond return the mean."
            )
    return None
