"""Reinforcement learners, which try prices on a grid and know nothing of the agent but their own payoffs."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from revpref.core.observations import Observations
from revpref.core.prices import PriceBox
from revpref.core.principals.base import Seeker, need_loop
from revpref.core.principals.grids import PriceGrid, count_text, market_grid, refuse_large_table
from revpref.core.principals.payoffs import Objective
from revpref.core.principals.q_tables import QTable
from revpref.core.principals.rounds import Design, Game, Limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.support.options import Numbers, Real, Whole, about

Levels = Annotated[Whole, about("Evenly spaced prices of each good, from low to high.", ge=2)]
_OPENING_FALL = 0.02
"""A Q-learner's opening lasts until its chance of exploring has fallen by this much, so that it costs it nothing."""
_MOST_OPENING_TRIES = 400
_STILL_EXPLORING = 0.5
_SETTLED_EXPLORING = 0.02
"""While more of its prices than this are random, its play has not settled, whatever its best prices do."""


@dataclass(frozen=True, kw_only=True)
class OnGrid(Seeker):
    """Base of the principals that post only prices on a grid. ``rp.play`` can supply their limits."""

    low: Annotated[Numbers | None, about("The lowest price: one number, or one per good. It must be given.")] = None
    high: Annotated[Numbers | None, about("The highest price. It must be given.")] = None
    levels: Levels

    def _aims(self, blank: Observations) -> tuple[PriceBox, Objective]:
        if self.low is None or self.high is None:
            raise InputError(f"{type(self).__name__} needs low and high, the ends of its grid of prices.")
        return super()._aims(blank)

    def _as_design(self, blank: Observations) -> Design:
        design = super()._as_design(blank)
        assert design.box is not None
        grid = PriceGrid(design.box, self.levels)
        self._check_size(grid)
        return Design(box=design.box, objective=design.objective, grid=grid)

    def _check_size(self, grid: PriceGrid) -> None:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class QLearning(OnGrid):
    """Learns what each price on a grid is worth in the long run, given the last round's prices of all goods.

    This is the algorithm of Calvano, Calzolari, Denicolo and Pastorello, "Artificial Intelligence, Algorithmic
    Pricing, and Collusion" (2020). They start each value at the price's true mean payoff against random rivals. Here
    that is measured, in the opening rounds that would nearly all be random anyway.

    Parameters
    ----------
    low, high, only, costs, rewards, stock_per_round, stock_in_total
        As for ``Optimizing``. ``rp.play`` gives its own to a principal that has none.
    levels : int
        Evenly spaced prices of each good, from ``low`` to ``high``.
    rate : float
        The weight of each new round in a value.
    discount : float
        What a payoff in the next round is worth now.
    decay : float
        In round t it posts a random price with a chance of exp(-decay t).

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.QLearning(levels=5, decay=1e-3, costs=1, low=1, high=5)
    >>> seller.interact(shopper, 20_000, seed=0).prices[-1]
    array([3.])
    """

    levels: Levels = 15
    rate: Annotated[Real, about("The weight of each new round in a value.", gt=0, le=1)] = 0.15
    discount: Annotated[Real, about("What a payoff in the next round is worth now.", ge=0, lt=1)] = 0.95
    decay: Annotated[Real, about("In round t it posts a random price with a chance of exp(-decay t).", ge=0)] = 4e-6

    def _check_size(self, grid: PriceGrid) -> None:
        self._states(grid, [(np.arange(grid.box.dimension), grid)])

    def _check_rivals(self, design: Design, limits: Limits) -> None:
        assert design.grid is not None
        self._states(design.grid, limits)

    def _states(self, actions: PriceGrid, limits: Limits) -> PriceGrid:
        states = market_grid(actions, limits)
        what = f"{count_text(states.size)} states and {count_text(actions.size)} actions"
        refuse_large_table(states.size * actions.size, what)
        return states

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        need_loop(self, game)
        box, objective = self._aims(game.blank)
        actions = PriceGrid(box, self.levels)
        states = self._states(actions, game.limits_with(actions))
        if (exploring := math.exp(-self.decay * (game.done + game.left))) > _STILL_EXPLORING:
            warn(f"a Q-learner ends with {exploring:.0%} of its prices at random. Add rounds, or raise decay.")
        tries = min(_OPENING_FALL / self.decay / actions.size if self.decay else np.inf, _MOST_OPENING_TRIES)
        opening = rng.permutation(math.ceil(tries) * actions.size) % actions.size
        game.note_change(self, game.done + len(opening))
        yield actions.prices(opening)
        earned = partial(objective.earned, stock=objective.pace(game.done + game.left))
        worths = np.bincount(opening, earned(*game.latest(len(opening)))) / math.ceil(tries) / (1 - self.discount)
        calm = int(min(-math.log(_SETTLED_EXPLORING) / self.decay, sys.maxsize)) if self.decay else sys.maxsize
        table = QTable(
            actions=actions,
            states=states,
            own=game.goods,
            earned=earned,
            rate=self.rate,
            discount=self.discount,
            fading=math.exp(-self.decay),
            rng=rng,
            exploration=math.exp(-self.decay * (game.done + 1)),
            values=np.tile(worths, states.size),
            policy=np.full(states.size, np.argmax(worths)),
            state=int(states.numbers(game.history.prices[-1:])[0]),
            done=game.done,
            changed=max(game.done, calm),
        )
        if game.batched is self:
            game.table = table
        listed = actions.prices(np.arange(actions.size))[:, None]
        while not game.frozen:
            table.learn(np.asarray(game.history.prices), np.asarray(game.history.choices))
            game.note_change(self, table.changed)
            yield listed[table.action()]
        while True:
            yield listed[table.policy[states.numbers(game.history.prices[-1:])[0]]]


@dataclass(frozen=True, kw_only=True)
class UCB(OnGrid):
    """Posts the price on a grid whose mean payoff has the highest upper confidence bound.

    With a ``discount`` below 1 it forgets, as in Garivier and Moulines, "On Upper-Confidence Bound Policies for
    Switching Bandit Problems" (2011). A price's bound is its mean payoff plus ``bonus`` s sqrt(log(n) / m). Here m is
    the weight of its own rounds, n that of all rounds, and s the standard deviation of all payoffs so far.

    Parameters
    ----------
    low, high, only, costs, rewards, stock_per_round, stock_in_total
        As for ``Optimizing``. ``rp.play`` gives its own to a principal that has none.
    levels : int
        Evenly spaced prices of each good, from ``low`` to ``high``. Every combination is tried once at first.
    discount : float
        The factor by which a round's weight falls in each later round. Under drift, try 0.99.
    bonus : float
        The width of the bounds.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.UCB(levels=5, costs=1, low=1, high=5)
    >>> np.median(seller.interact(shopper, 200, seed=0).prices, axis=0)
    array([3.])
    """

    levels: Levels = 10
    discount: Annotated[Real, about("The factor by which a round's weight falls in each later round.", gt=0, le=1)] = (
        1.0
    )
    bonus: Annotated[Real, about("The width of the bounds, in standard deviations of the payoff.", ge=0)] = 1.0

    def _check_size(self, grid: PriceGrid) -> None:
        what = f"{count_text(grid.size)} combinations of prices"
        refuse_large_table(grid.size * (grid.box.dimension + 2), what)

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        need_loop(self, game)
        box, objective = self._aims(game.blank)
        grid, stock = PriceGrid(box, self.levels), objective.pace(game.left)
        if grid.size >= game.left:
            warn(f"all {game.left:,} rounds go to trying the {grid.size:,} combinations of prices. Lower levels.")
        listed, order = grid.prices(np.arange(grid.size)), rng.permutation(grid.size)
        game.note_change(self, game.done + grid.size)
        yield listed[order]
        means, weights = np.empty((2, grid.size))
        means[order] = objective.earned(*game.latest(grid.size), stock)
        weights[order] = self.discount ** np.arange(grid.size)[::-1]
        rounds, mean, squares = grid.size, means.mean(), means.var() * grid.size
        favourite = None
        while not game.frozen:
            if favourite != (favourite := np.argmax(weights)):
                game.note_change(self, game.done)
            width = self.bonus * math.sqrt(squares / rounds * math.log(weights.sum()))
            tried = np.argmax(means + width / np.sqrt(weights + np.finfo(float).tiny))
            yield listed[tried, None]
            payoff = objective.earned(*game.latest(1), stock)[0]
            weights *= self.discount
            weights[tried] += 1
            means[tried] += (payoff - means[tried]) / weights[tried]
            rounds += 1
            squares += (payoff - mean) ** 2 * (rounds - 1) / rounds
            mean += (payoff - mean) / rounds
        while True:
            yield listed[np.argmax(weights), None]
