"""What the principals that consult a learner share: their twin, even among rivals, and how they stray from its best."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.derived import Residual
from revpref.core.learners.base import check_fits, working_twin
from revpref.core.observations import Observations, domain_of, part_of
from revpref.core.prices import PriceBox
from revpref.core.principals.rounds import Game
from revpref.support.arrays import Array, spread
from revpref.support.errors import InputError
from revpref.support.options import about

Adviser = Annotated[Any, about("The learner to consult; in a scenario, its name.")]
_RIDGE = 1e-6


def check_adviser(learner: Any, blank: Observations) -> None:
    if not callable(getattr(learner, "learn", None)):
        raise InputError(f"should be a learner, such as rp.learners.Smooth(), not {learner!r}", "learner")
    check_fits(learner, blank)


def twin_for(learner: Any, game: Game, seen: Observations | None = None) -> Agent:
    """Learn from some rounds how the principal's own goods sell, if any rivals keep to their latest prices."""
    seen = game.history[:] if seen is None else seen
    if game.own is None:
        return working_twin(learner, seen)
    held = rival_prices(game.history)
    if seen.counted is None:
        return Residual(working_twin(learner, seen), game.own, held)
    return working_twin(learner, at_rival_prices(seen, game.own, held))


def fading(game: Game, count: int) -> Array:
    """Return, as a column, the share of the run that is left after each of the next rounds."""
    return 1 - np.arange(game.done + 1, game.done + count + 1)[:, None] / (game.rounds or np.inf)


def strayed(prices: Array, box: PriceBox, jitter: float, game: Game, count: int, rng: np.random.Generator) -> Array:
    """Repeating one price teaches nothing about its neighbours, and a wrong twin would stick."""
    share = jitter * fading(game, count)
    return box.nearest(prices + share * (box.upper - box.lower) * rng.uniform(-1, 1, (count, box.dimension)))


def rival_prices(seen: Observations) -> Array:
    """Return the prices that rivals are expected to keep: their means over the last tenth of the rounds."""
    return seen.prices[-max(len(seen) // 10, 1) :].mean(axis=0)


def at_rival_prices(seen: Observations, own: Array, held: Array) -> Observations:
    """Return the sales of its ``own`` goods as they would have been, had the other prices always been ``held``.

    Their effect is taken as linear, and measured beside a quadratic in its own prices. It is measured only on
    rounds in which a good was off its bounds, since sales of 0 hide how much lower they would have gone.
    """
    mine = part_of(seen, own)
    away = (seen.prices - held) / spread(seen.prices)
    others = np.delete(away, own, axis=1)
    design = np.column_stack([others, np.ones(len(seen)), away[:, own], away[:, own] ** 2])
    domain, choices = domain_of(mine), mine.choices.copy()
    for sales, lower, upper in zip(choices.T, domain.lower, domain.upper):
        free = (sales > lower) & (sales < upper)
        if free.sum() > design.shape[1]:
            gram = design[free].T @ design[free]
            effects = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), design[free].T @ sales[free])
            fitted, moved = design @ effects, others @ effects[: others.shape[1]]
            hidden = np.where(sales <= lower, np.minimum(fitted, lower), np.maximum(fitted, upper))
            sales[:] = np.clip(np.where(free, sales, hidden) - moved, lower, upper)
    return replace(mine, choices=choices)
