"""Base of the built-in principals, which plan several rounds at a time because agents answer batches faster."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from revpref.observations.record import Observations, part_of
from revpref.principals.base import Design, Principal
from revpref.principals.limits import High, Low, Only, PriceBox, price_box
from revpref.principals.objective import Costs, Objective, Rewards, StockInTotal, StockPerRound
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import Configured


@dataclass
class Game:
    """What the loop tells a built-in principal besides the history. It never holds the agent."""

    history: Observations
    rounds: int | None = None
    own: Array | None = None
    """The goods that it prices, if rivals price the others."""
    batched: Principal | None = None
    """Who may post many rounds at once: a built-in principal whose ``post`` no subclass wraps."""
    plans: dict[int, tuple[Iterator[Array], int, Array]] = field(default_factory=dict)
    """Per principal: its plan, and the round and prices at which its latest batch starts."""

    @property
    def done(self) -> int:
        return len(self.history)

    @property
    def left(self) -> int:
        return 1 if self.rounds is None else self.rounds - self.done

    @property
    def blank(self) -> Observations:
        return part_of(self.history[:0], self.own)

    def latest(self, count: int) -> tuple[Array, Array]:
        """Return the prices and choices of its own goods in the last rounds."""
        own = slice(None) if self.own is None else self.own
        start = max(self.done - count, 0)
        return self.history.prices[start:, own], self.history.choices[start:, own]


GAME: ContextVar[Game | None] = ContextVar("game", default=None)


class Planner(Principal):
    def post(self, history: Observations, rng: np.random.Generator) -> Array:
        # Outside the loop, or on a history that a subclass has cut, there is no plan to go on with.
        if (game := GAME.get()) is None or game.history is not history:
            return next(self._plan(Game(history), rng))[0]
        plan, start, batch = game.plans.get(id(self)) or (self._plan(game, rng), 0, np.zeros(0))
        if game.done >= start + len(batch):
            start, batch = game.done, next(plan)
            game.plans[id(self)] = plan, start, batch
        return batch[game.done - start :] if game.batched is self else batch[game.done - start].copy()

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        """Yield batches of prices without end. After each, ``game.history`` holds the answers."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Seeker(Configured, Planner):
    """Base of the principals that seek the best payoff within limits."""

    low: Low
    high: High
    only: Only = None
    costs: Costs = None
    rewards: Rewards = None
    stock_per_round: StockPerRound = None
    stock_in_total: StockInTotal = None

    def _aims(self, blank: Observations) -> tuple[PriceBox, Objective]:
        objective = Objective.of(blank, self.costs, self.rewards, self.stock_per_round, self.stock_in_total)
        return price_box(self.low, self.high, self.only, blank.goods or ()), objective

    def _as_design(self, blank: Observations) -> Design:
        box, objective = self._aims(blank)
        if not objective.visible and getattr(self, "learner", None) is None:
            raise InputError(
                f"{type(self).__name__} steers by its payoff, which traffic counts do not show. Use optimizing."
            )
        return Design(box=box, objective=objective)
