"""The principal that uses what it learns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from revpref.agents import Agent, model_of
from revpref.agents.kinds import KINDS
from revpref.learners.base import check_fits
from revpref.numerics.polyhedra import BoxRegion
from revpref.observations import Observations, for_goods
from revpref.principals.base import Design, Game, High, Low, Only, Planner, price_box, rounds_left
from revpref.principals.objectives import best_prices
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.labels import per_good
from revpref.support.options import Configured, Numbers, Real, Whole, about

_RELEARN_GROWTH = 1.3


@dataclass(frozen=True, kw_only=True)
class Optimizing(Configured, Planner):
    """Explores, relearns as rounds pass, and posts what is best for its twin.

    Facing a buyer it maximises profit, facing a contract agent expected reward less pay, and facing
    traffic it minimises total travel time.
    """

    learner: Annotated[Any, about("The learner to consult; in a scenario, its name.")]
    low: Low
    high: High
    only: Only = None
    costs: Annotated[Numbers | None, about("For a buyer: each good's unit cost; 0 if absent.")] = None
    rewards: Annotated[Numbers | None, about("For a contract agent: what each outcome is worth.")] = None
    explore: Annotated[Whole, about("Rounds of random prices before the first twin.", ge=2)] = 15
    jitter: Annotated[
        Real, about("Later prices stray by this share of their range, fading to 0 in the last round.", ge=0, le=1)
    ] = 0.05

    def _box(self, blank: Observations) -> BoxRegion:
        return price_box(self.low, self.high, self.only, blank.goods or ())

    def _terms(self, blank: Observations) -> Array:
        kind, goods = KINDS[blank.kind], blank.goods or ()
        given = {name: terms for name in ("costs", "rewards") if (terms := getattr(self, name)) is not None}
        if stray := given.keys() - {kind.terms}:
            remedy = f"Give {kind.terms}." if kind.terms else "Remove it."
            raise InputError(f"does not apply to a {kind.name} agent. {remedy}", min(stray))
        if kind.terms and not given and kind.default_terms is None:
            raise InputError(f"give {kind.terms}: what each outcome ({', '.join(goods[:8])}) is worth to the principal")
        return per_good(kind.terms or "", given.get(kind.terms or "", 0.0), goods)

    def _design(self, blank: Observations) -> Design:
        if not callable(getattr(self.learner, "learn", None)):
            raise InputError(f"should be a learner, such as rp.learners.Smooth(), not {self.learner!r}", "learner")
        check_fits(self.learner, blank)
        return Design(box=self._box(blank), terms=self._terms(blank))

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        box, terms, rounds = self._box(game.history), self._terms(game.history), game.rounds or np.inf
        if rounds <= self.explore:
            warn(f"all {rounds} rounds go to exploring, so nothing is optimised. Add rounds, or lower explore.")
        if len(game.history) < self.explore:
            yield box.sample(min(self.explore - len(game.history), rounds_left(game)), rng)
        while True:
            history, done = game.history, len(game.history)
            count = min(int(np.ceil(done * _RELEARN_GROWTH)) - done, rounds_left(game))
            try:
                nearby, trusted = self._neighbourhood(history, terms, box)
                best = best_prices(self.learner.learn(nearby), terms, trusted, rng, history.prices[-count:])
            except LearningError as error:
                if done + count == rounds:
                    raise LearningError(f"the principal never got a twin: {error}") from None
                prices = box.sample(count, rng)
            else:
                # Repeating one price teaches nothing about its neighbours, and a wrong twin would stick.
                fading = 1 - np.arange(done + 1, done + count + 1)[:, None] / rounds
                strays = self.jitter * fading * (box.upper - box.lower) * rng.uniform(-1, 1, (count, box.dimension))
                prices = np.clip(best.prices + strays, box.lower, box.upper)
            trial = max(2, count // 4)
            yield prices[:trial]
            if count > trial and not self._disappointed(game.history, terms, done):
                yield prices[trial:]

    def _disappointed(self, history: Observations, terms: Array, since: int) -> bool:
        """Say whether a new twin's prices pay clearly less than earlier ones did, so that it is relearned at once."""
        earned = KINDS[history.kind].earned(terms, history.prices, history.choices)
        return earned is not None and bool(earned[since:].max() < earned.max() - 0.02 * abs(earned.max()))

    def _neighbourhood(self, history: Observations, terms: Array, box: BoxRegion) -> tuple[Observations, BoxRegion]:
        """Return the rounds nearest the best-paying one, and the prices where their twin can be trusted.

        Far-off rounds would dominate the fit where it matters least.
        """
        if (earned := KINDS[history.kind].earned(terms, history.prices, history.choices)) is None:
            return history[:], box
        width = box.upper - box.lower
        away = (history.prices - history.prices[np.argmax(earned)]) / np.maximum(width, 1e-300)
        order = np.argsort(np.linalg.norm(away, axis=1))
        nearby = history[np.sort(order[: max(self.explore, len(history) * 2 // 3)])]
        nearest = history.prices[order[: max(self.explore, len(history) // 3)]]
        lower, upper = nearest.min(axis=0) - width / 10, nearest.max(axis=0) + width / 10
        return nearby, BoxRegion(np.maximum(lower, box.lower), np.minimum(upper, box.upper))

    def regret(self, agent: Agent, history: Observations) -> Regret:
        """Compare each round's expected payoff with the best that knowing ``agent`` would have brought."""
        model = model_of(agent)
        blank, prices = model.blank(), for_goods(history, model.goods).prices
        terms = self._terms(blank)
        earned = model.kind.payoffs(agent, terms, prices, agent.respond(prices))
        best = best_prices(agent, terms, self._box(blank), np.random.default_rng(0), prices[np.argsort(earned)[-3:]])
        most = max(best.payoff, float(earned.max()))
        return Regret(
            payoffs=earned, regrets=most - earned, best_prices=best.prices, best_payoff=most, proven=best.proven
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Regret:
    payoffs: Array = field(repr=False)
    regrets: Array = field(repr=False)
    best_prices: Array
    best_payoff: float
    proven: bool
    """Whether ``best_payoff`` is known to be the global optimum; otherwise it is the best local one found."""
