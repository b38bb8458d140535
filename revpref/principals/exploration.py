"""Pricing under noise: how far to stray from the twin's best prices, so that the next twin is worth the cost.

Straying by a from the best price of one good costs h a^2 / 2 a round, where h is the payoff's curvature. Once E has
been spent so, the price is known well enough to lose about s^2 / (4 E) a round, where s is the noise in a round's
payoff. The two losses balance if round t spends a multiple of s / sqrt(t). Spending fades to nothing in the last
round, where no knowledge can pay any more.
"""

from typing import Any

import numpy as np

from revpref.agents.base import Agent, model_of
from revpref.principals.advice import fading, twin_for
from revpref.principals.best_prices import best_prices
from revpref.principals.limits import PriceBox
from revpref.principals.objective import Objective
from revpref.principals.planner import Game
from revpref.support.arrays import Array

_SPENDING = 0.6
"""For all goods together, since a rational twin learns about each from the others too."""
_WIDEST, _SPAN = 0.3, 0.1
"""As shares of the price limits: the largest stray, and the span over which the twin is measured or extrapolated."""


def noisy_prices(
    learner: Any,
    game: Game,
    rows: slice,
    box: PriceBox,
    objective: Objective,
    boldness: float,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Return prices for the next ``count`` rounds, in pairs on opposite sides of the best."""
    twin = twin_for(learner, game, rows)
    prices, choices = game.latest(game.done)
    stock = objective.pace(game.left, choices)
    prices, choices = prices[rows], choices[rows]
    trusted = box.clipped(prices.min(axis=0) - _SPAN * box.widths, prices.max(axis=0) + _SPAN * box.widths)
    best = best_prices(twin, objective.terms, trusted, rng, prices[-count:].mean(axis=0)[None], stock).prices
    recent = slice(len(prices) // 2, None)
    noise = np.std((choices[recent] - twin.respond(prices[recent])) @ (best - objective.terms))
    curvature = _curvature(twin, objective.terms, best, box)
    spending = boldness * _SPENDING * noise / np.sqrt(len(prices)) / box.dimension * fading(game, count)
    reach = np.minimum(np.sqrt(2 * spending / curvature), _WIDEST * box.widths)
    signs = rng.choice([-1.0, 1.0], ((count + 1) // 2, 1, box.dimension)) * [[1], [-1]]
    return box.nearest(best + reach * signs.reshape(-1, box.dimension)[:count])


def _curvature(twin: Agent, terms: Array, prices: Array, box: PriceBox) -> Array:
    steps = np.diag(_SPAN * box.widths)
    middle = np.clip(prices, box.lower + _SPAN * box.widths, box.upper - _SPAN * box.widths)
    payoffs = model_of(twin).payoffs(terms, box.nearest(np.vstack([middle + steps, middle - steps, middle])))
    drops = 2 * payoffs[-1] - payoffs[: len(prices)] - payoffs[len(prices) : -1]
    return (
        np.maximum(drops, 1e-3 * abs(payoffs[-1]) / len(prices) + 1e-300)
        / np.where(box.widths > 0, np.diag(steps), 1) ** 2
    )
