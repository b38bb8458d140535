"""The principal that experiments where its learner has most to gain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import nnls

from revpref.core.agents.base import Agent
from revpref.core.observations import Observations
from revpref.core.prices import High, Low, Only, PriceBox, price_box
from revpref.core.principals.advice import Adviser, check_adviser, twin_for
from revpref.core.principals.base import Planner
from revpref.core.principals.rounds import Design, Game
from revpref.support.arrays import Array
from revpref.support.errors import LearningError
from revpref.support.options import Configured, Whole, about

_RELEARN_GROWTH = 2.0
_CANDIDATES, _TEST_PRICES, _MOST_REMEMBERED, _LONGEST_BATCH = 600, 300, 1000, 300
_RIPPLE = 1.0
"""Beside a quadratic, the twin's errors may have smooth ripples of this relative size."""
_FIT_TO_NOISE = 25.0
_OVERHANG = 0.2
"""Candidates are drawn this far beyond the limits and clipped, which puts many on faces and corners."""


@dataclass(frozen=True, kw_only=True)
class Informative(Configured, Planner):
    """Posts the prices that should most reduce its twin's error over all prices within the limits.

    It favours the edges of the limits, and the prices at which the twin's residuals show most noise.

    Parameters
    ----------
    learner : Learner
        The learner to consult.
    low, high : float or array
        The limits of the prices: one number, or one per good.
    only : list, optional
        Price only these goods or links, and give the rest 0. Those in an inner list share one price.
    explore : int
        Rounds of widely spread prices before the first twin.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> tester = rp.principals.Informative(learner=rp.learners.Surplus(), low=1, high=3)
    >>> prices = tester.interact(shopper, 20, seed=0).prices
    >>> prices.min(axis=0).round(), prices.max(axis=0).round()
    (array([1., 1.]), array([3., 3.]))
    """

    learner: Adviser
    low: Low
    high: High
    only: Only = None
    explore: Annotated[Whole, about("Rounds of widely spread prices before the first twin.", ge=2)] = 20

    def _box(self, blank: Observations) -> PriceBox:
        return price_box(self.low, self.high, self.only, blank.goods or ())

    def _as_design(self, blank: Observations) -> Design:
        check_adviser(self.learner, blank)
        return Design(box=self._box(blank))

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        box = self._box(game.blank)
        while True:
            try:
                twin = twin_for(self.learner, game) if game.done >= self.explore else None
            except LearningError:
                twin = None
            count = max(self.explore - game.done, int(np.ceil(game.done * (_RELEARN_GROWTH - 1))))
            count = min(count, game.left)
            chosen = _most_informative(twin, box, *game.latest(_MOST_REMEMBERED), min(count, _LONGEST_BATCH), rng)
            yield np.resize(chosen, (count, box.dimension))


def _most_informative(
    twin: Agent | None, box: PriceBox, posted: Array, seen: Array, count: int, rng: np.random.Generator
) -> Array:
    """Pick prices one by one, each to cut most the summed variance at test prices of a Gaussian process.

    The process stands for the twin's error relative to the noise, which is large where the residuals are.
    """
    beyond = rng.uniform(-_OVERHANG, 1 + _OVERHANG, (_CANDIDATES, box.dimension))
    candidates = box.nearest(box.lower + beyond * box.widths)
    tests = box.sample(_TEST_PRICES, rng)
    weights = np.ones(len(tests)) if twin is None else _noise_at(twin, posted, seen, tests)
    points = (np.vstack([candidates, tests, posted]) - box.centre) / np.where(box.widths > 0, box.widths / 2, np.inf)
    goods = int(np.count_nonzero(box.widths)) or 1
    new = len(candidates) + len(tests)
    products = points @ points.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    prior = _FIT_TO_NOISE * ((1 + products / np.sqrt(goods)) ** 2 + _RIPPLE * np.exp(-distances / np.sqrt(goods)))
    known = np.linalg.solve(prior[new:, new:] + np.eye(len(posted)), prior[new:, : len(candidates)])
    covariance = prior[:new, : len(candidates)] - prior[:new, new:] @ known
    chosen = []
    for _ in range(count):
        doubt = np.diag(covariance) + 1
        chosen.append(best := np.argmax(weights @ covariance[len(candidates) :] ** 2 / doubt))
        covariance -= np.outer(covariance[:, best], covariance[best] / doubt[best])
    return candidates[chosen]


def _noise_at(twin: Agent, posted: Array, seen: Array, prices: Array) -> Array:
    """Return the variance of a recorded choice, as a constant plus a multiple of the mean choice's square."""
    fitted = twin.respond(posted)
    sizes = np.sum(fitted**2, axis=1) + 1e-300
    misses = np.nansum((seen - fitted) ** 2, axis=1)
    scale = np.sqrt(sizes * sizes.mean())
    level, share = nnls(np.column_stack([np.ones(len(sizes)), sizes]) / scale[:, None], misses / scale)[0]
    return level + share * np.sum(twin.respond(prices) ** 2, axis=1) if level or share else np.ones(len(prices))
