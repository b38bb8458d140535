"""The one loop of rounds, which alone holds the true agent, and the independent draws to score on."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from revpref.core.agents.base import Agent, agent_in_round, model_of
from revpref.core.observations import Observations, by_round, part_of, seen_cells, unchecked
from revpref.core.prices import PriceBox
from revpref.core.principals.payoffs import Objective
from revpref.numerics.regions import BoxRegion, Polyhedron
from revpref.support.arrays import Array
from revpref.support.errors import InputError, during
from revpref.support.labels import Goods, per_good

_COPIED_ROUNDS = 256


class Poster(Protocol):
    """A principal, as the loop sees it."""

    def post(self, history: Observations, rng: np.random.Generator) -> Any: ...

    def _plans_ahead(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Design:
    """A principal's options, checked against the goods that it faces."""

    box: PriceBox | None = None
    """The limits of the prices, if they are known before playing."""
    listed: Array | None = None
    """The prices themselves, if they are."""
    objective: Objective | None = None
    values: bool = False
    probed: Polyhedron | None = None
    """Where a probe draws its choices."""
    mislabel: float = 0.0


@dataclass
class Game:
    """What the loop tells a built-in principal besides the history. It never holds the agent."""

    history: Observations
    rounds: int | None = None
    own: Array | None = None
    """The goods that it prices, if rivals price the others."""
    batched: Poster | None = None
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


@dataclass(frozen=True)
class Seat:
    """A principal's place in the rounds."""

    principal: Poster
    rng: np.random.Generator
    own: Array | None = None
    """The goods that it prices, if rivals price the others."""
    sees_all: bool = True
    name: str = ""


def play_together(
    seats: Sequence[Seat], agent: Agent, rounds: int, noise: np.random.Generator, values: bool = False
) -> list[Observations]:
    """Return what each principal saw. All post at once, so none knows a rival's prices of the same round."""
    model = model_of(agent)
    players = [_Player(seat, model.blank(), model.labels, rounds) for seat in seats]
    drifts = model.drifts
    done, outer = 0, GAME.set(None)
    try:
        while done < rounds:
            batches = [player.post() for player in players]
            prices = np.empty((min(rounds - done, *map(len, batches)), agent.domain.dimension))
            for player, batch in zip(players, batches):
                prices[:, player.columns] = batch[: len(prices)]
            for rows in prices[:, None] if drifts else [prices]:
                seen = _answered(agent, drifts, rows, noise, values, done + 1)
                done += len(rows)
                for player in players:
                    player.see(seen)
    finally:
        GAME.reset(outer)
    return [player.ledger.whole() for player in players]


class _Player:
    def __init__(self, seat: Seat, blank: Observations, labels: Goods, rounds: int) -> None:
        principal, own = seat.principal, seat.own
        self.seat = seat
        self.labels = labels
        self.columns = slice(None) if own is None else own
        self.own_labels = labels if own is None else tuple(labels[good] for good in own)
        self.ledger = Ledger(blank, rounds)
        self.game = Game(blank, rounds, own, principal if principal._plans_ahead() else None)  # noqa: SLF001
        self.see(blank)

    def post(self) -> Array:
        """Return its own goods' prices for one round or more."""
        seat, game = self.seat, self.game
        game.history = self.ledger.shown()
        GAME.set(game)
        with during(f"{seat.name} in round {self.ledger.done + 1}".lstrip()):
            posted = seat.principal.post(game.history, seat.rng)
            if game.batched:
                return posted
            name = f"{type(seat.principal).__name__}.post"
            if seat.own is not None and np.size(posted) == len(self.labels) > len(seat.own):
                return per_good(name, posted, self.labels)[None, seat.own]
            return per_good(name, posted, self.own_labels)[None]

    def see(self, seen: Observations) -> None:
        if not self.seat.sees_all:
            counted = np.zeros(seen.prices.shape, bool)
            counted[:, self.columns] = seen_cells(seen)[:, self.columns]
            seen = unchecked(seen, choices=np.where(counted, seen.choices, np.nan), counted=counted, values=None)
        self.ledger.add(seen)


def _answered(
    agent: Agent, drifts: bool, prices: Array, noise: np.random.Generator, values: bool, first: int
) -> Observations:
    """Observe a batch at once; on failure, find the first round that fails."""
    try:
        then = agent_in_round(agent, first) if drifts else agent
        return then.observe(prices, seed=noise, values=values) if values else then.observe(prices, seed=noise)
    except Exception as error:
        if len(prices) == 1:
            error.add_note(f"in round {first}")
            raise
        for number, price in enumerate(prices, first):
            _answered(agent, drifts, price[None], noise, values, number)
        raise


class _Rows(np.ndarray):
    """A read-only table that hands out a single row as a copy, which a principal may well change and post."""

    def __getitem__(self, key: Any) -> Any:
        rows = self.view(np.ndarray)[key]
        return rows.copy() if isinstance(key, int | np.integer) else rows

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class Ledger:
    """A principal is shown copies at first. If it has not written to any by then, it gets read-only views."""

    def __init__(self, blank: Observations, rounds: int) -> None:
        self.blank, self.rounds, self.done = blank, rounds, 0
        self.columns: dict[str, Array] = {}
        self._views: dict[str, Array] = {}
        self._copies: dict[str, Array] = {}
        self._written_to = False

    def add(self, seen: Observations) -> None:
        for name, rows in by_round(seen).items():
            if name not in self.columns:  # A mask starts as True, which is what its absence means.
                self.columns[name] = column = np.ones((self.rounds, *rows.shape[1:]), rows.dtype)
                self._views[name] = np.broadcast_to(column, column.shape)
            self.columns[name][self.done : self.done + len(rows)] = rows
        self.done += len(seen)

    def shown(self) -> Observations:
        self._written_to = self._written_to or any(
            copy.tobytes() != self.columns[name][: len(copy)].tobytes() for name, copy in self._copies.items()
        )
        rounds = {name: view[: self.done] for name, view in self._views.items()}
        copying = self._written_to or self.done <= _COPIED_ROUNDS
        self._copies = {name: view.copy() for name, view in rounds.items()} if copying else {}
        return unchecked(self.blank, **(self._copies or {name: view.view(_Rows) for name, view in rounds.items()}))

    def whole(self) -> Observations:
        return unchecked(self.blank, **self.columns)


def uniform_draws(agent: Agent, box: BoxRegion, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    prices = box.sample(count, rng)
    return prices, model_of(agent).test_choices(prices, rng)


def test_draws(design: Design, agent: Agent, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return fresh prices and noiseless choices: uniform over a probe's choices, or else over the price limits."""
    if design.probed is not None:
        choices = design.probed.sample(count, rng)
        return model_of(agent).kind.revealed_gradients(agent.gradient(choices)), choices
    if design.box is None:
        raise InputError("this principal implies no test prices.")
    return uniform_draws(agent, design.box, count, rng)


def probe(
    design: Design, agent: Agent, rounds: int, rng: np.random.Generator, noise: np.random.Generator
) -> Observations:
    if model_of(agent).drifts:
        raise InputError("a probe needs an agent that stays the same. Use a random principal.")
    prices, choices = test_draws(design, agent, rounds, rng)
    if design.mislabel and (wrong := rng.random(rounds) < design.mislabel).any():
        prices[wrong] = test_draws(design, agent, int(wrong.sum()), rng)[0]
    return model_of(agent).record(prices, choices, noise, design.values)
