"""Pricing rules from the literature, for comparison."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from revpref.observations import Observations
from revpref.principals.advice import check_adviser, twin_for
from revpref.principals.base import Design
from revpref.principals.best_prices import best_prices
from revpref.principals.limits import PriceBox
from revpref.principals.objective import Objective
from revpref.principals.planner import Game, Seeker
from revpref.support.arrays import Array
from revpref.support.errors import InputError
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


def _start(principal: Seeker, game: Game) -> None:
    if game.rounds is None:
        raise InputError(f"{type(principal).__name__} keeps a state between rounds, so it can only play in interact.")


@dataclass(frozen=True, kw_only=True)
class Bandit(Seeker):
    """Climbs its own payoff with no model of the agent, from pairs of rounds at opposite random offsets."""

    step: Annotated[Real, about("The first step, as a share of the price limits.", gt=0, le=2)] = 0.1
    radius: Annotated[Real, about("The first offset, as a share of the price limits.", gt=0, le=2)] = 0.2

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        _start(self, game)
        box, objective = self._aims(game.blank)
        ascent, centre = _Ascent(self.step, self.radius, box.widths > 0, rng), box.centre
        stock = objective.pace(game.left)
        while True:
            yield box.nearest(centre + np.outer([1, -1], ascent.offset() * box.widths))
            centre = box.nearest(centre + ascent.move(*objective.earned(*game.latest(2), stock)) * box.widths)


@dataclass(frozen=True, kw_only=True)
class TwoLevel(Seeker):
    """Searches over choices instead of prices, and finds the prices that bring about each target choice."""

    inner: Annotated[Whole, about("Rounds spent on bringing about each target choice.", ge=2)] = 8
    price_step: Annotated[Real, about("The inner level's first step, as a share of the price limits.", gt=0, le=2)] = (
        0.2
    )
    step: Annotated[Real, about("The outer level's first step, as a share of the target.", gt=0, le=2)] = 0.3
    radius: Annotated[Real, about("The outer level's first offset, as a share of the target.", gt=0, le=2)] = 0.3

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        _start(self, game)
        box, objective = self._aims(game.blank)
        ascent, prices = _Ascent(self.step, self.radius, box.widths > 0, rng), box.centre
        stock = objective.pace(game.left)
        yield np.tile(prices, (self.inner, 1))
        target = game.latest(self.inner)[1].mean(axis=0)
        floor = np.abs(target).mean() / 10 or 1.0  # Without one, a good that did not sell could never be targeted.
        while True:
            unit = np.maximum(np.abs(target), floor)
            offset, payoffs, reached = ascent.offset() * unit, [], []
            for wanted in (target + offset, target - offset):
                prices = yield from self._induce(wanted, unit, prices, game, box, objective)
                posted, chosen = game.latest(self.inner // 2)
                payoffs.append(objective.earned(posted, chosen, stock).mean())
                reached.append(chosen.mean(axis=0))
            # A target that no allowed price brings about is drawn back to what can be reached.
            target = np.where((prices <= box.lower) | (prices >= box.upper), np.mean(reached, axis=0), target)
            target = target + ascent.move(*payoffs) * unit

    def _induce(
        self, wanted: Array, unit: Array, prices: Array, game: Game, box: PriceBox, objective: Objective
    ) -> Generator[Array, None, Array]:
        """Take projected subgradient steps on the dual, whose subgradient is the choice less the target."""
        for number in range(1, self.inner + 1):
            yield prices[None]
            excess = np.clip((game.latest(1)[1][0] - wanted) / unit, -1, 1)
            prices = box.nearest(
                prices - objective.kind.slopes(excess) * self.price_step * box.widths / np.sqrt(number)
            )
        return prices


@dataclass(frozen=True, kw_only=True)
class ExploreThenCommit(Seeker):
    """Tries random prices, and then keeps to those that seem best."""

    explore: Annotated[Whole, about("Rounds of random prices.", ge=1)] = 50
    repeats: Annotated[Whole, about("For how many rounds each trial price stays.", ge=1)] = 1
    learner: Annotated[
        Any, about("Commit to what is best for this learner's twin; without one, to the trial that paid most.")
    ] = None

    def _design(self, blank: Observations) -> Design:
        if self.learner is not None:
            check_adviser(self.learner, blank)
        return super()._design(blank)

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        _start(self, game)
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
