"""Pricing rules from the literature, for comparison."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.core.observations import Observations
from revpref.core.prices import PriceBox
from revpref.core.principals.advice import check_adviser, twin_for
from revpref.core.principals.base import Seeker, need_loop
from revpref.core.principals.payoffs import Objective, best_prices
from revpref.core.principals.rounds import Design, Game
from revpref.support.arrays import Array
from revpref.support.options import Real, Whole, about

_MEMORY = 0.9
"""The weight of earlier steps in the running size of a gradient estimate."""


class _Ascent:
    """Gradient ascent from pairs of payoffs at opposite points of a sphere, in steps that need no unit of payoff."""

    def __init__(self, step: float, radius: float, moving: Array, rng: np.random.Generator) -> None:
        self.step, self.radius, self.moving, self.rng = step, radius, moving, rng
        self.steps, self.square, self.direction = 0, 0.0, np.zeros(len(moving))

    def offset(self) -> Array:
        self.steps += 1
        self.direction = self.rng.normal(size=len(self.moving)) * self.moving
        self.direction /= np.linalg.norm(self.direction) or 1.0
        return self.radius * self.steps**-0.25 * self.direction

    def move(self, ahead: float, behind: float) -> Array:
        self.square = _MEMORY * self.square + (1 - _MEMORY) * (ahead - behind) ** 2
        size = np.sqrt(self.square / (1 - _MEMORY**self.steps)) or 1.0
        return self.step / np.sqrt(self.steps) * (ahead - behind) / size * self.direction


@dataclass(frozen=True, kw_only=True)
class Bandit(Seeker):
    """Climbs its own payoff with no model of the agent, from pairs of rounds at opposite random offsets.

    This is the spherical gradient estimate of Flaxman, Kalai and McMahan, "Online convex optimization in the bandit
    setting" (2005), taken at two points instead of one. Steps shrink as 1 / sqrt(k), and offsets as its square root.

    Parameters
    ----------
    low, high, only, costs, rewards, stock_per_round, stock_in_total
        As for ``Optimizing``.
    step, radius : float
        The first step and the first offset, as shares of the price limits.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.Bandit(costs=1, low=1, high=6)
    >>> seller.interact(shopper, 200, seed=0).prices[-20:].mean(axis=0).round()
    array([3.])
    """

    step: Annotated[Real, about("The first step, as a share of the price limits.", gt=0, le=2)] = 0.1
    radius: Annotated[Real, about("The first offset, as a share of the price limits.", gt=0, le=2)] = 0.2

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        need_loop(self, game)
        box, objective = self._aims(game.blank)
        ascent = _Ascent(self.step, self.radius, box.widths > 0, rng)
        centre = box.centre
        stock = objective.pace(game.left)
        while True:
            yield box.nearest(centre + np.outer([1, -1], ascent.offset() * box.widths))
            centre = box.nearest(centre + ascent.move(*objective.earned(*game.latest(2), stock)) * box.widths)


@dataclass(frozen=True, kw_only=True)
class TwoLevel(Seeker):
    """Searches over choices instead of prices, and finds the prices that bring about each target choice.

    This is the method of Roth, Ullman and Wu, "Watch and Learn: Optimizing from Revealed Preferences Feedback". Profit
    is often concave in the choice where it is not in the prices. The outer level may be any zeroth-order method, and
    here it is that of ``Bandit``.

    Parameters
    ----------
    low, high, only, costs, rewards, stock_per_round, stock_in_total
        As for ``Optimizing``.
    inner : int
        Rounds spent on bringing about each target choice.
    price_step : float
        The inner level's first step, as a share of the price limits.
    step, radius : float
        The outer level's first step and first offset, as shares of the target.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.TwoLevel(costs=1, low=1, high=6)
    >>> seller.interact(shopper, 400, seed=0).prices[-48:].mean(axis=0).round()
    array([3.])
    """

    inner: Annotated[Whole, about("Rounds spent on bringing about each target choice.", ge=2)] = 8
    price_step: Annotated[Real, about("The inner level's first step, as a share of the price limits.", gt=0, le=2)] = (
        0.1
    )
    step: Annotated[Real, about("The outer level's first step, as a share of the target.", gt=0, le=2)] = 0.3
    radius: Annotated[Real, about("The outer level's first offset, as a share of the target.", gt=0, le=2)] = 0.3

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        need_loop(self, game)
        box, objective = self._aims(game.blank)
        ascent = _Ascent(self.step, self.radius, box.widths > 0, rng)
        prices = box.centre
        stock = objective.pace(game.left)
        yield np.tile(prices, (self.inner, 1))
        target = game.latest(self.inner)[1].mean(axis=0)
        # A floor, equal in money for all goods, lets one that did not sell be targeted too.
        sizes = np.maximum(np.abs(prices), box.upper - box.lower)
        floor = (np.mean(np.abs(target) * sizes) / 10 or 1.0) / np.where(sizes > 0, sizes, 1.0)
        while True:
            unit = np.maximum(np.abs(target), 5 * floor)
            offset, payoffs, reached = ascent.offset() * unit, [], []
            for wanted in np.maximum([target + offset, target - offset], floor / 2):
                prices = yield from self._induce(wanted, unit, prices, game, box, objective)
                posted, chosen = game.latest(self.inner // 2)
                payoffs.append(objective.earned(posted, chosen, stock).mean())
                reached.append(chosen.mean(axis=0))
            # A target that no allowed price brings about is drawn back to what can be reached.
            target = np.where((prices <= box.lower) | (prices >= box.upper), np.mean(reached, axis=0), target)
            target = np.maximum(target + ascent.move(*payoffs) * unit, floor)

    def _induce(
        self, wanted: Array, unit: Array, prices: Array, game: Game, box: PriceBox, objective: Objective
    ) -> Generator[Array, None, Array]:
        """Take projected subgradient steps on the dual, whose subgradient is the choice less the target.

        A good's step shrinks each time that its excess changes sign.
        """
        turns, last = np.ones(len(prices)), np.zeros(len(prices))
        for _ in range(self.inner):
            yield prices[None]
            excess = np.clip((game.latest(1)[1][0] - wanted) / unit, -1, 1)
            turns, last = turns + (excess * last < 0), excess
            prices = box.nearest(prices - objective.kind.slopes(excess) * self.price_step * box.widths / turns)
        return prices


@dataclass(frozen=True, kw_only=True)
class ExploreThenCommit(Seeker):
    """Tries random prices, and then keeps to those that seem best.

    Besbes and Zeevi study it with and without a model, in "Dynamic Pricing Without Knowing the Demand Function".

    Parameters
    ----------
    low, high, only, costs, rewards, stock_per_round, stock_in_total
        As for ``Optimizing``.
    explore : int
        Rounds of random prices.
    repeats : int
        For how many rounds each trial price stays.
    learner : Learner, optional
        Commit to what is best for its twin. Without one, commit to the trial that paid most.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.ExploreThenCommit(costs=1, low=1, high=6)
    >>> seller.interact(shopper, 60, seed=0).prices[-1:].mean(axis=0).round()
    array([3.])
    """

    explore: Annotated[Whole, about("Rounds of random prices.", ge=1)] = 50
    repeats: Annotated[Whole, about("For how many rounds each trial price stays.", ge=1)] = 1
    learner: Annotated[
        Any, about("Commit to what is best for this learner's twin; without one, to the trial that paid most.")
    ] = None

    def _as_design(self, blank: Observations) -> Design:
        if self.learner is not None:
            check_adviser(self.learner, blank)
        return super()._as_design(blank)

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        need_loop(self, game)
        box, objective = self._aims(game.blank)
        trials = np.arange(min(self.explore, game.left)) // self.repeats
        yield box.sample(trials[-1] + 1, rng)[trials]
        prices, choices = game.latest(len(trials))
        stock = objective.pace(game.left, choices)
        if self.learner is None:
            means = np.bincount(trials, objective.earned(prices, choices, stock)) / np.bincount(trials)
            best = prices[np.argmax(means) * self.repeats]
        else:
            best = best_prices(twin_for(self.learner, game), objective.terms, box, rng, stock=stock).prices
        while True:
            yield np.tile(best, (game.left, 1))
