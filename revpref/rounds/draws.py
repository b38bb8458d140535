"""Independent draws from the true agent: those to score on, and a probe's."""

import numpy as np

from revpref.agents.base import Agent, model_of
from revpref.numerics.polyhedra import BoxRegion
from revpref.observations.record import Observations
from revpref.principals.base import Design, Principal, design_for
from revpref.support.arrays import Array
from revpref.support.errors import InputError


def design_of(principal: Principal, agent: Agent) -> Design:
    """Resolve a principal's options for an agent, or refuse the pair."""
    return design_for(principal, model_of(agent).blank())


def uniform_draws(agent: Agent, box: BoxRegion, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    prices = box.sample(count, rng)
    return prices, model_of(agent).test_choices(prices, rng)


def test_draws(design: Design, agent: Agent, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return fresh prices and noiseless choices: uniform over a probe's choices, or else over the price limits."""
    if design.probed is not None:
        choices = design.probed.sample(count, rng)
        return model_of(agent).kind.revealed_gradients(agent.gradient(choices)), choices
    if design.box is None:
        raise InputError("this principal implies no test prices.")
    return uniform_draws(agent, design.box, count, rng)


def probe(
    design: Design, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator
) -> Observations:
    if model_of(agent).drifts:
        raise InputError("a probe needs an agent that stays the same. Use a random principal.")
    prices, choices = test_draws(design, agent, rounds, rng)
    if design.mislabel and (wrong := rng.random(rounds) < design.mislabel).any():
        prices[wrong] = test_draws(design, agent, int(wrong.sum()), rng)[0]
    return model_of(agent).record(prices, choices, noise, design.values)
