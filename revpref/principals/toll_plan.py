"""The tolls that an optimising principal posts next."""

from typing import Any

import numpy as np

from revpref.principals.advice import strayed
from revpref.principals.best_prices import best_prices
from revpref.principals.limits import PriceBox
from revpref.principals.planner import Game
from revpref.support.arrays import Array


def next_tolls(learner: Any, game: Game, box: PriceBox, jitter: float, count: int, rng: np.random.Generator) -> Array:
    """Return tolls for the next ``count`` rounds. Every round informs every link, so the twin learns from all."""
    twin = learner.learn(game.history[:])
    best = best_prices(twin, np.zeros(box.dimension), box, rng, game.history.prices[-count:])
    return strayed(best.prices, box, jitter, game, count, rng)
