"""The principal that uses what it learns.

Straying by a from the best price of one good costs h a^2 / 2 a round, where h is the payoff's curvature. Once E has
been spent so, the price is known well enough to lose about s^2 / (4 E) a round, where s is the noise in a round's
payoff. The two losses balance if round t spends a multiple of s / sqrt(t). Spending fades to nothing in the last
round, where no knowledge can pay any more.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Protocol, runtime_checkable

import numpy as np

from revpref.core.agents.base import Agent, model_of
from revpref.core.learners.base import estimates_mean, takes_picks, working_twin
from revpref.core.observations import Observations
from revpref.core.prices import PriceBox
from revpref.core.principals.advice import Adviser, check_adviser, fading, strayed, twin_for
from revpref.core.principals.base import Seeker
from revpref.core.principals.drift import Memory
from revpref.core.principals.payoffs import Objective, best_prices
from revpref.core.principals.rounds import Design, Game
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Real, Whole, about

_RELEARN_GROWTH, _GROWTH_UNDER_DRIFT = 1.3, 1.2
_DISAPPOINTMENT, _LAST_DISAPPOINTMENT = 0.02, 0.002
"""The shortfall that makes it relearn at once. The last twin is held to more, since no later one would mend it."""
_USUAL_JITTER = 0.05
_SPENDING = 0.6
"""For all goods together, since a rational twin learns about each from the others too."""
_WIDEST, _SPAN = 0.3, 0.1
"""As shares of the price limits: the largest stray, and the span over which the twin is measured or extrapolated."""
_LEAST_UNDER_DRIFT = 0.035
"""The least stray from a moving best. Where demand is flat or exact, nothing else would show that it has moved."""


@runtime_checkable
class Doubtful(Protocol):
    """The model of a twin that knows how sure it is, and so which prices are worth trying."""

    def next_prices(self, game: Game, box: PriceBox, jitter: float, count: int, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True, kw_only=True)
class Optimizing(Seeker):
    """Explores, relearns as rounds pass, and posts what is best for its twin.

    Facing a buyer it maximises profit, facing a contract agent expected reward less pay, and facing
    traffic it minimises total travel time. Except in traffic, it notices if the agent drifts or shifts, and
    then forgets old rounds.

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
        Learn from at most this many of the latest rounds, whether or not it has noticed drift.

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
        about("Learn from at most this many of the latest rounds, whether or not it has noticed drift."),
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
        adjusts = not (takes_picks(self.learner) or objective.kind.ordinal)  # Moved, they would be no pick or budget.
        memory = Memory(game, self.explore, self.memory, objective.kind.price_sign, adjusts=adjusts)
        # Under noise or among rivals, one round's payoff says little, so no round is the best and none disappoints.
        noisy = estimates_mean(self.learner) or game.own is not None or self.memory is not None
        # Traffic counts have too many links for a regression on their tolls.
        watching = memory.watching if objective.visible else lambda prices: iter([prices])
        while True:
            done, startled = game.done, memory.surprised
            seen = memory.recalled() if objective.visible else game.history
            averaging = noisy or memory.changing
            growth = _GROWTH_UNDER_DRIFT if memory.changing else _RELEARN_GROWTH
            count = min(int(np.ceil(len(seen) * growth)) - len(seen), game.left)
            try:
                if not objective.visible:
                    prices = self._by_the_twin_alone(game, box, count, rng)
                elif averaging:
                    prices = self._in_pairs(game, seen, count, rng, changing=memory.changing, startled=startled)
                else:
                    prices = self._near_the_best(game, box, objective, count, rng)
            except LearningError as error:
                if done + count == game.rounds and not memory.changing:
                    raise LearningError(f"the principal never got a twin: {error}") from None
                prices = box.sample(count, rng)
            trial = max(2, count // 4)
            yield from watching(prices[:trial])
            allowed = _LAST_DISAPPOINTMENT if done + count == game.rounds else _DISAPPOINTMENT
            if len(prices) <= trial or memory.surprised:
                continue
            if averaging or not _disappointed(game, objective, done, allowed):
                yield from watching(prices[trial:])

    def _in_pairs(
        self, game: Game, seen: Observations, count: int, rng: np.random.Generator, *, changing: bool, startled: bool
    ) -> Array:
        """Return prices for the next ``count`` rounds, in pairs on opposite sides of the best.

        The twin of a ``changing`` agent rests on few rounds. So it is trusted only near the latest prices, and is
        followed only part of the way, unless a change has just ``startled`` the principal.
        """
        box, objective = self._aims(game.blank)
        twin = twin_for(self.learner, game, seen)
        stock = objective.pace(game.left, game.latest(game.done)[1])
        own = slice(None) if game.own is None else game.own
        prices, choices = seen.prices[:, own], seen.choices[:, own]
        tried = prices[-2 * (count + 1) :] if changing else prices
        trusted = box.clipped(tried.min(axis=0) - _SPAN * box.widths, tried.max(axis=0) + _SPAN * box.widths)
        best = best_prices(twin, objective.terms, trusted, rng, prices[-count:].mean(axis=0)[None], stock).prices
        if changing and not startled:
            best = (best + prices[-2:].mean(axis=0)) / 2
        recent = slice(len(prices) // 2, None)
        noise = np.std((choices[recent] - twin.respond(prices[recent])) @ (best - objective.terms))
        boldness, left = self.jitter / _USUAL_JITTER, fading(game, count)
        spending = boldness * _SPENDING * noise / np.sqrt(len(prices)) / box.dimension * left
        reach = np.sqrt(2 * spending / _curvature(twin, objective.terms, best, box))
        if changing:
            reach = np.maximum(reach, np.sqrt(boldness) * _LEAST_UNDER_DRIFT * box.widths * (left > 0))
        reach = np.minimum(reach, _WIDEST * box.widths)
        signs = rng.choice([-1.0, 1.0], ((count + 1) // 2, 1, box.dimension)) * [[1], [-1]]
        return box.nearest(best + reach * signs.reshape(-1, box.dimension)[:count])

    def _by_the_twin_alone(self, game: Game, box: PriceBox, count: int, rng: np.random.Generator) -> Array:
        """No round shows its payoff, so the twin learns from all of them and is trusted everywhere."""
        twin = working_twin(self.learner, game.history[:])
        if isinstance(model := model_of(twin), Doubtful):
            return model.next_prices(game, box, self.jitter, count, rng)
        best = best_prices(twin, np.zeros(box.dimension), box, rng, game.history.prices[-count:])
        return strayed(best.prices, box, self.jitter, game, count, rng)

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
        twin = twin_for(self.learner, game, game.history[np.sort(order[: max(self.explore, game.done * 2 // 3)])])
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


def _curvature(twin: Agent, terms: Array, prices: Array, box: PriceBox) -> Array:
    steps = np.diag(_SPAN * box.widths)
    middle = np.clip(prices, box.lower + _SPAN * box.widths, box.upper - _SPAN * box.widths)
    payoffs = model_of(twin).payoffs(terms, box.nearest(np.vstack([middle + steps, middle - steps, middle])))
    drops = 2 * payoffs[-1] - payoffs[: len(prices)] - payoffs[len(prices) : -1]
    return (
        np.maximum(drops, 1e-3 * abs(payoffs[-1]) / len(prices) + 1e-300)
        / np.where(box.widths > 0, np.diag(steps), 1) ** 2
    )
