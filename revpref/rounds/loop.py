"""Playing rounds: a principal sees the history and posts, and the agent answers."""

import numpy as np

from revpref.agents import Agent, model_of
from revpref.observations import Observations
from revpref.principals.base import GAME, Game, Planner, Principal, design_for
from revpref.rounds.draws import probe
from revpref.rounds.ledger import Ledger
from revpref.support.arrays import Array, Seed
from revpref.support.errors import during
from revpref.support.labels import per_good


def play(principal: Principal, agent: Agent, rounds: int, seed: Seed) -> Observations:
    model = model_of(agent)
    blank, labels = model.blank(), model.labels
    design, (rng, noise) = design_for(principal, blank), np.random.default_rng(seed).spawn(2)
    if design.probed is not None:
        return probe(design, agent, rounds, rng, noise)
    ledger = Ledger(blank, rounds)
    game = Game(blank, rounds, principal if type(principal).post is Planner.post else None)
    outer = GAME.set(game)
    try:
        while ledger.done < rounds:
            game.history = ledger.shown()
            with during(f"in round {ledger.done + 1}"):
                posted = principal.post(game.history, rng)
                prices = posted if game.batched else per_good(f"{type(principal).__name__}.post", posted, labels)[None]
            ledger.add(_answered(agent, prices[: rounds - ledger.done], noise, design.values, ledger.done + 1))
    finally:
        GAME.reset(outer)
    return ledger.whole()


def _answered(agent: Agent, prices: Array, noise: np.random.Generator, values: bool, first_round: int) -> Observations:
    """Observe a batch at once; on failure, find the first round that fails."""
    options = {"values": True} if values else {}
    try:
        return agent.observe(prices, seed=noise, **options)
    except Exception as error:
        if len(prices) == 1:
            error.add_note(f"in round {first_round}")
            raise
        for number, price in enumerate(prices, first_round):
            _answered(agent, price[None], noise, values, number)
        raise
