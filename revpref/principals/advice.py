"""What the principals that consult a learner share."""

from typing import Annotated, Any

import numpy as np

from revpref.agents.base import Agent
from revpref.agents.residual import Residual
from revpref.learners.base import check_fits
from revpref.observations.record import Observations
from revpref.observations.rivals import at_rival_prices, rival_prices
from revpref.principals.limits import PriceBox
from revpref.principals.planner import Game
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import about

Adviser = Annotated[Any, about("The learner to consult; in a scenario, its name.")]


def check_adviser(learner: Any, blank: Observations) -> None:
    if not callable(getattr(learner, "learn", None)):
        raise InputError(f"should be a learner, such as rp.learners.Smooth(), not {learner!r}", "learner")
    check_fits(learner, blank)


def twin_for(learner: Any, game: Game, rows: Array | slice = slice(None)) -> Agent:
    """Learn from some rounds how the principal's own goods sell, if any rivals keep to their latest prices."""
    seen = game.history[rows]
    if game.own is None:
        return learner.learn(seen)
    held = rival_prices(game.history)
    if seen.counted is None:
        return Residual(learner.learn(seen), game.own, held)
    return learner.learn(at_rival_prices(seen, game.own, held))


def fading(game: Game, count: int) -> Array:
    """Return, as a column, the share of the run that is left after each of the next rounds."""
    return 1 - np.arange(game.done + 1, game.done + count + 1)[:, None] / (game.rounds or np.inf)


def strayed(prices: Array, box: PriceBox, jitter: float, game: Game, count: int, rng: np.random.Generator) -> Array:
    """Repeating one price teaches nothing about its neighbours, and a wrong twin would stick."""
    share = jitter * fading(game, count)
    return box.nearest(prices + share * (box.upper - box.lower) * rng.uniform(-1, 1, (count, box.dimension)))
