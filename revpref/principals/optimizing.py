"""The principal that uses what it learns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.learners.base import estimates_mean
from revpref.observations.record import Observations
from revpref.principals.advice import Adviser, check_adviser, strayed, twin_for
from revpref.principals.base import Design
from revpref.principals.best_prices import best_prices
from revpref.principals.exploration import noisy_prices
from revpref.principals.limits import PriceBox
from revpref.principals.objective import Objective
from revpref.principals.planner import Game, Seeker
from revpref.principals.toll_plan import next_tolls
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Real, Whole, about

_RELEARN_GROWTH = 1.3
_DISAPPOINTMENT, _LAST_DISAPPOINTMENT = 0.02, 0.002
"""The shortfall that makes it relearn at once. The last twin is held to more, since no later one would mend it."""
_USUAL_JITTER = 0.05


@dataclass(frozen=True, kw_only=True)
class Optimizing(Seeker):
    """Explores, relearns as rounds pass, and posts what is best for its twin.

    Facing a buyer it maximises profit, facing a contract agent expected reward less pay, and facing
    traffic it minimises total travel time.

    Parameters
    ----------
    learner : Learner
        The learner to consult. Under noise, use ``Surplus``.
    low, high : float or array
        The limits of the prices: one number, or one per good.
    only : list, optional
        Price only these goods or links, and give the rest 0. Those in an inner list share one price.
    costs : float or array, optional
        For a buyer, each good's unit cost; 0 if absent.
    rewards : array, optional
        For a contract agent, what each outcome is worth.
    stock_per_round, stock_in_total : float or array, optional
        The most of each good that can be sold in one round, and in the whole run.
    explore : int
        Rounds of random prices before the first twin.
    jitter : float
        How far later prices stray from the twin's best, as a share of their range. With ``Surplus``, rivals or
        a ``memory``, the noise decides how far, and this scales the cost of straying.
    memory : int, optional
        Learn from only this many of the latest rounds, to follow drift.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([9]))  # The best price at a unit cost of 1 is 3.
    >>> seller = rp.principals.Optimizing(learner=rp.learners.Surplus(), costs=1, low=1, high=6)
    >>> seller.interact(shopper, 20, seed=0).prices[-1:].mean(axis=0).round()
    array([3.])
    """

    learner: Adviser
    explore: Annotated[Whole, about("Rounds of random prices before the first twin.", ge=2)] = 15
    jitter: Annotated[
        Real, about("Later prices stray by this share of their range, fading to 0 in the last round.", ge=0, le=1)
    ] = _USUAL_JITTER
    memory: Annotated[
        Annotated[Whole, about("", ge=8)] | None,
        about("Learn from only this many of the latest rounds, to follow drift."),
    ] = None

    def _as_design(self, blank: Observations) -> Design:
        check_adviser(self.learner, blank)
        design = super()._as_design(blank)
        if self.memory and not (design.objective and design.objective.visible):
            raise InputError("does not apply to traffic. Remove it.", "memory")
        return design

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        box, objective = self._aims(game.blank)
        if game.rounds is not None and game.rounds <= self.explore:
            warn(f"all {game.rounds} rounds go to exploring, so nothing is optimised. Add rounds, or lower explore.")
        if game.done < self.explore:
            yield box.sample(min(self.explore - game.done, game.left), rng)
        # Under noise or among rivals, one round's payoff says little, so no round is the best and none disappoints.
        averaging = estimates_mean(self.learner) or game.own is not None or self.memory is not None
        while True:
            done, remembered = game.done, min(game.done, self.memory or game.done)
            count = min(int(np.ceil(remembered * _RELEARN_GROWTH)) - remembered, game.left)
            try:
                if not objective.visible:
                    prices = next_tolls(self.learner, game, box, self.jitter, count, rng)
                elif averaging:
                    rows, boldness = slice(-remembered, None), self.jitter / _USUAL_JITTER
                    prices = noisy_prices(self.learner, game, rows, box, objective, boldness, count, rng)
                else:
                    prices = self._near_the_best(game, box, objective, count, rng)
            except LearningError as error:
                if done + count == game.rounds:
                    raise LearningError(f"the principal never got a twin: {error}") from None
                prices = box.sample(count, rng)
            trial = max(2, count // 4)
            yield prices[:trial]
            allowed = _LAST_DISAPPOINTMENT if done + count == game.rounds else _DISAPPOINTMENT
            if len(prices) > trial and (averaging or not _disappointed(game, objective, done, allowed)):
                yield prices[trial:]

    def _near_the_best(
        self, game: Game, box: PriceBox, objective: Objective, count: int, rng: np.random.Generator
    ) -> Array:
        """Learn from the rounds nearest the best-paying one, and trust the twin only there.

        Far-off rounds would dominate the fit where it matters least.
        """
        prices, choices = game.latest(game.done)
        stock, width = objective.pace(game.left, choices), box.upper - box.lower
        away = (prices - prices[np.argmax(objective.earned(prices, choices, stock))]) / np.maximum(width, 1e-300)
        order = np.argsort(np.linalg.norm(away, axis=1))
        twin = twin_for(self.learner, game, np.sort(order[: max(self.explore, game.done * 2 // 3)]))
        nearest = prices[order[: max(self.explore, game.done // 3)]]
        trusted = box.clipped(nearest.min(axis=0) - width / 10, nearest.max(axis=0) + width / 10)
        best = best_prices(twin, objective.terms, trusted, rng, prices[-count:], stock)
        return strayed(best.prices, box, self.jitter, game, count, rng)


def _disappointed(game: Game, objective: Objective, since: int, allowed: float) -> bool:
    """Say whether a new twin's prices pay clearly less than earlier ones did, so that it is relearned at once."""
    if not objective.visible:
        return False
    earned = objective.earned(*game.latest(game.done))
    return bool(earned[since:].max() < earned.max() - allowed * abs(earned.max()))
