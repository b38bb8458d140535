"""The principal that uses what it learns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from revpref.agents import Agent
from revpref.domains import Box
from revpref.learners.base import BuiltInLearner
from revpref.observations import Observations
from revpref.principals.base import High, Low, Only, Principal, answered, during, price_box
from revpref.principals.objectives import best_prices, payoffs
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Configured, Numbers, Real, Whole, about

_RELEARN_GROWTH = 1.3


@dataclass(frozen=True, kw_only=True)
class Optimizing(Configured, Principal):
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

    def _box(self, agent: Agent) -> Box:
        return price_box(self.low, self.high, self.only, agent._names)

    def _stakes(self, agent: Agent) -> Array:
        wanted = {"buyer": "costs", "contract": "rewards"}.get(agent.kind)
        for name in ("costs", "rewards"):
            if name != wanted and getattr(self, name) is not None:
                raise InputError(
                    f"does not apply to a {agent.kind} agent. {f'Give {wanted}.' if wanted else 'Remove it.'}", name
                )
        if wanted == "rewards" and self.rewards is None:
            raise InputError(
                f"give rewards: what each outcome ({', '.join(agent._names[:8])}) is worth to the principal"
            )
        given = self.costs if self.rewards is None else self.rewards
        return vector(wanted or "", 0.0 if given is None else given, agent.domain.dimension)

    def _check_fits(self, agent: Agent) -> None:
        if not callable(getattr(self.learner, "learn", None)):
            raise InputError(f"should be a learner, such as rp.learners.Smooth(), not {self.learner!r}", "learner")
        if isinstance(self.learner, BuiltInLearner):
            self.learner._check_fits(agent.kind, agent._domain.dimension)
        self._box(agent)
        self._stakes(agent)

    def _play(self, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator) -> Observations:
        box, stakes = self._box(agent), self._stakes(agent)
        if rounds <= self.explore:
            warn(f"all {rounds} rounds go to exploring, so nothing is optimised. Add rounds, or lower explore.")
        history = answered(agent, box._sample(min(self.explore, rounds), rng), noise)
        while (done := len(history)) < rounds:
            count = min(int(np.ceil(done * _RELEARN_GROWTH)), rounds) - done
            with during(f"in round {done + 1}"):
                try:
                    nearby, trusted = self._neighbourhood(agent, history, stakes, box)
                    best = best_prices(self.learner.learn(nearby), stakes, trusted, rng, history.prices[-count:])
                except LearningError as error:
                    if done + count == rounds:
                        raise LearningError(f"the principal never got a twin: {error}") from None
                    prices = box._sample(count, rng)
                else:
                    # Repeating one price teaches nothing about its neighbours, and a wrong twin would stick.
                    fading = 1 - np.arange(done + 1, done + count + 1)[:, None] / rounds
                    strays = self.jitter * fading * (box.upper - box.lower) * rng.uniform(-1, 1, (count, box.dimension))
                    prices = np.clip(best.prices + strays, box.lower, box.upper)
            trial = max(2, count // 4)
            history += answered(agent, prices[:trial], noise, first_round=done + 1)
            if count > trial and not self._disappointed(agent, history, stakes, done):
                history += answered(agent, prices[trial:], noise, first_round=done + trial + 1)
        return history

    def _disappointed(self, agent: Agent, history: Observations, stakes: Array, since: int) -> bool:
        """Say whether a new twin's prices pay clearly less than earlier ones did, so that it is relearned at once."""
        if agent.kind == "routing":
            return False
        earned = payoffs(agent, stakes, history.prices, history.choices)
        return bool(earned[since:].max() < earned.max() - 0.02 * abs(earned.max()))

    def _neighbourhood(self, agent: Agent, history: Observations, stakes: Array, box: Box) -> tuple[Observations, Box]:
        """Return the rounds nearest the best-paying one, and the prices where their twin can be trusted.

        Far-off rounds would dominate the fit where it matters least.
        """
        if agent.kind == "routing":  # Travel time is not observed, and every round informs every link.
            return history[:], box
        earned, width = payoffs(agent, stakes, history.prices, history.choices), box.upper - box.lower
        distances = np.linalg.norm(
            (history.prices - history.prices[np.argmax(earned)]) / np.maximum(width, 1e-300), axis=1
        )
        order = np.argsort(distances)
        nearby = history[np.sort(order[: max(self.explore, len(history) * 2 // 3)])]
        nearest = history.prices[order[: max(self.explore, len(history) // 3)]]
        lower, upper = nearest.min(axis=0) - width / 10, nearest.max(axis=0) + width / 10
        return nearby, Box(np.maximum(lower, box.lower), np.minimum(upper, box.upper))

    def regret(self, agent: Agent, history: Observations) -> Regret:
        """Compare each round's expected payoff with the best that knowing ``agent`` would have brought."""
        stakes = self._stakes(agent)
        earned = payoffs(agent, stakes, history.prices, agent.respond(history.prices))
        hints = history.prices[np.argsort(earned)[-3:]]
        best = best_prices(agent, stakes, self._box(agent), np.random.default_rng(0), hints)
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
