"""What every principal does, and the price limits that several share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from revpref.agents import Agent
from revpref.numerics.polyhedra import BoxRegion, Polyhedron
from revpref.observations import Observations
from revpref.support.arrays import Array, Seed, show
from revpref.support.errors import InputError, suggest
from revpref.support.labels import per_good
from revpref.support.options import Numbers, Whole, about, check

Low = Annotated[Numbers, about("The lowest price: one number, or one per good.")]
High = Annotated[Numbers, about("The highest price: one number, or one per good.")]
Only = Annotated[list[str] | None, about('Price only these goods or links, such as "1->2"; the rest get 0.')]


@dataclass(frozen=True, kw_only=True)
class Design:
    """A principal's options, checked against the goods that it faces."""

    box: BoxRegion | None = None
    """The limits of the prices, if they are known before playing."""
    listed: Array | None = None
    """The prices themselves, if they are."""
    terms: Array | None = None
    """What each good costs the principal, or is worth to it, if it has a payoff."""
    values: bool = False
    probed: Polyhedron | None = None
    """Where a probe draws its choices."""
    mislabel: float = 0.0


class Principal:
    """Posts prices round by round. A subclass writes ``post``."""

    def post(self, history: Observations, rng: np.random.Generator) -> Any:
        """Return the next price vector, given the rounds so far. Draw any randomness from ``rng``."""
        raise InputError(f"{type(self).__name__} does not define post(self, history, rng). Define it, or use interact.")

    def interact(
        self, agent: Agent, rounds: Annotated[Whole, about("The number of rounds.", ge=1)], *, seed: Seed = None
    ) -> Observations:
        """Post prices to ``agent`` for some rounds, and return what was seen."""
        from revpref.rounds.loop import play

        check(Principal.interact, locals())
        return play(self, agent, rounds, seed)

    def _design(self, blank: Observations) -> Design:
        """Resolve the options for the agent whose history, before any round, is ``blank``. Refuse a misfit."""
        return Design()


def design_for(principal: Principal, blank: Observations) -> Design:
    return principal._design(blank)  # noqa: SLF001


@dataclass
class Game:
    """What the loop tells built-in principals besides the history. It never holds the agent."""

    history: Observations
    rounds: int | None = None
    batched: Principal | None = None
    """Who may post many rounds at once: a built-in principal whose ``post`` no subclass wraps."""
    plans: dict[int, tuple[Iterator[Array], int, Array]] = field(default_factory=dict)
    """Per principal: its plan, and the round and prices at which its latest batch starts."""


GAME: ContextVar[Game | None] = ContextVar("game", default=None)


class Planner(Principal):
    """Base of the built-in principals, which plan several rounds at a time because agents answer batches faster."""

    def post(self, history: Observations, rng: np.random.Generator) -> Array:
        if (game := GAME.get()) is None or game.history is not history:
            return next(self._plan(Game(history), rng))[0]
        plan, start, batch = game.plans.get(id(self)) or (self._plan(game, rng), 0, np.zeros(0))
        if len(history) >= start + len(batch):
            start, batch = len(history), next(plan)
            game.plans[id(self)] = plan, start, batch
        return batch[len(history) - start :] if game.batched is self else batch[len(history) - start].copy()

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        """Yield batches of prices without end. After each, ``game.history`` holds the answers."""
        raise NotImplementedError


def rounds_left(game: Game) -> int:
    return 1 if game.rounds is None else game.rounds - len(game.history)


def price_box(low: Any, high: Any, only: Sequence[str] | None, goods: Sequence[str]) -> BoxRegion:
    for name in only or ():
        if name not in goods:
            raise InputError(f'there is no good or link "{name}". {suggest(name, goods)}', "only")
    priced = list(range(len(goods))) if only is None else [goods.index(name) for name in only]
    lower, upper = np.zeros(len(goods)), np.zeros(len(goods))
    lower[priced], upper[priced] = per_good("low", low, only or goods), per_good("high", high, only or goods)
    if np.any(lower > upper):
        raise InputError(f"{show(upper[priced])} is below low, {show(lower[priced])}. Swap them.", "high")
    return BoxRegion(lower, upper)
