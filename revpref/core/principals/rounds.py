"""The one loop of rounds, which alone holds the true agent, and the independent draws to score on."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from revpref.core.agents.base import Agent, agent_in_round, memory_of, model_of
from revpref.core.agents.subclasses import overrides
from revpref.core.observations import Observations, by_round, part_of
from revpref.core.prices import PriceBox
from revpref.core.principals.grids import PriceGrid
from revpref.core.principals.ledger import Ledger, Window, with_own_sales
from revpref.core.principals.payoffs import Objective
from revpref.core.principals.q_tables import QMarket, QTable
from revpref.numerics.regions import BoxRegion, Polyhedron
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError, during
from revpref.support.labels import Goods, per_good

Limits = Sequence[tuple[Array, PriceGrid | PriceBox | None]]
"""Each principal's goods, and what it is known to post there."""
_COMPILED_STRETCH = 1 << 14
_ROUNDING = 1e-6
"""How far a price may leave its limits, as a share of their size. Many learners compute in single precision."""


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
    grid: PriceGrid | None = None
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
    rivals: Limits = ()
    frozen: bool = False
    """Whether a reinforcement learner should stop learning and exploring, so that its policy can be tested."""
    changed: int | None = None
    """The last round in which its policy did. Without one, any change in its prices counts."""
    table: QTable | None = None

    @property
    def done(self) -> int:
        return len(self.history)

    @property
    def left(self) -> int:
        return 1 if self.rounds is None else self.rounds - self.done

    @property
    def blank(self) -> Observations:
        return part_of(self.history[:0], self.own)

    @property
    def goods(self) -> Array:
        return np.arange(self.history.prices.shape[1]) if self.own is None else self.own

    def limits_with(self, own: PriceGrid) -> Limits:
        return [(self.goods, own), *self.rivals]

    def note_change(self, principal: Poster, round: int) -> None:
        if self.batched is principal:
            self.changed = round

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
    known: PriceGrid | PriceBox | None = None
    """What its rivals know of the prices that it may post."""
    enforced: PriceBox | None = None
    """The limits outside which a price is an error."""


def play_together(
    seats: Sequence[Seat], agent: Agent, rounds: int, noise: np.random.Generator, values: bool = False
) -> list[Observations]:
    """Return what each principal saw."""
    with closing(Rounds(seats, agent, rounds, noise, values=values)) as play:
        play.until(rounds)
    return [seen_from(seat, play.ledger.whole()) for seat in seats]


def seen_from(seat: Seat, seen: Observations) -> Observations:
    return seen if seat.sees_all or seat.own is None else with_own_sales(seen, seat.own)


class Rounds:
    """All post at once, so none knows a rival's prices of the same round.

    Play has settled once no policy has changed for ``settle`` rounds. ``spare`` rounds are kept free for ``prolong``.
    """

    def __init__(
        self,
        seats: Sequence[Seat],
        agent: Agent,
        rounds: int,
        noise: np.random.Generator,
        *,
        values: bool = False,
        settle: int | None = None,
        spare: int = 0,
    ) -> None:
        self.agent, self.noise, self.values, self.settle = agent, noise, values, settle
        self.model = model = model_of(agent)
        self.ledger = Ledger(model.blank(), rounds + spare)
        self.players = [_Player(seat, self.ledger, model.labels, rounds) for seat in seats]
        for player in self.players:
            player.game.rivals = [(other.game.goods, other.seat.known) for other in self.players if other is not player]
        self._drifts, self._goods = model.drifts, len(model.labels)
        self._observes_itself = overrides(agent, "observe")
        self._repriced = 0
        self._market: QMarket | None = None

    @property
    def changed(self) -> int:
        """The last round in which any policy did."""
        return max(self._repriced, *(player.game.changed or 0 for player in self.players))

    @property
    def settled(self) -> bool:
        return self.settle is not None and self.ledger.done >= self.changed + self.settle

    def until(self, last: int, force: Callable[[Array], None] | None = None) -> None:
        """Play on to that round, or until play has settled. ``force`` may change the prices that were posted."""
        ledger, first = self.ledger, self.players[0].game
        outer = GAME.set(None)
        try:
            while ledger.done < last and not self.settled:
                room = (last if self.settle is None else min(last, self.changed + self.settle)) - ledger.done
                if first.table and self._can_be_compiled():
                    self._play_compiled(min(room, _COMPILED_STRETCH))
                else:
                    self._play_batch(room, force)
        finally:
            GAME.reset(outer)

    def prolong(self, rounds: int) -> None:
        """Allow some more rounds, in which reinforcement learners keep to their policies."""
        self.settle = None
        for player in self.players:
            player.game.rounds, player.game.frozen, player.game.table = self.ledger.done + rounds, True, None

    def close(self) -> None:
        """A plan and its game refer to each other, which would keep every round in memory for long after."""
        self._market = None
        for player in self.players:
            player.game.plans.clear()

    def _play_batch(self, room: int, force: Callable[[Array], None] | None) -> None:
        batches = [player.post() for player in self.players]
        count = min(room, *map(len, batches))
        prices = np.empty((count, self._goods))
        for player, batch in zip(self.players, batches):
            prices[:, player.columns] = batch[:count]
        if force:
            force(prices[0])
        if self.settle is not None:
            self._note_new_prices(prices)
        for rows in prices[:, None] if self._drifts else [prices]:
            self.ledger.add(self._answered(rows, self.ledger.done + 1))

    def _note_new_prices(self, prices: Array) -> None:
        done = self.ledger.done
        before = self.ledger.columns["prices"][done - 1] if done else np.full(self._goods, np.nan)
        moved = prices != np.vstack([before, prices[:-1]])
        for player in self.players:
            if player.game.changed is None and len(rounds := np.flatnonzero(moved[:, player.columns].any(axis=1))):
                self._repriced = max(self._repriced, done + 1 + int(rounds[-1]))

    def _observed(self, prices: Array, round: int) -> dict[str, Array]:
        if not (self._drifts or self._observes_itself):
            return self.model.rounds(prices.copy(), self.noise, self.values)
        then = agent_in_round(self.agent, round) if self._drifts else self.agent
        options = {"values": True} if self.values else {}
        return by_round(then.observe(prices, seed=self.noise, **options))

    def _answered(self, prices: Array, first: int) -> dict[str, Array]:
        """Observe a batch at once; on failure, find the first round that fails."""
        try:
            return self._observed(prices, first)
        except Exception as error:
            if len(prices) == 1:
                error.add_note(f"in round {first}")
                raise
            for number, price in enumerate(prices, first):
                self._answered(price[None], number)
            raise

    def _can_be_compiled(self) -> bool:
        if not all(player.game.table for player in self.players) or (self._market and self._market.closed):
            return False
        return self._stand_in is not None

    @cached_property
    def _stand_in(self) -> Agent | None:
        """A copy of the agent to ask ahead, unless it drifts, keeps records of its own or cannot be watched."""
        if self._drifts or self._observes_itself or self.ledger.columns.keys() != {"prices", "choices"}:
            return None
        if memory_of(self.agent) != memory_of(self.agent):  # It cannot be pickled.
            return None
        return copy.deepcopy(self.agent)

    def _play_compiled(self, count: int) -> None:
        games = [player.game for player in self.players]
        tables = [game.table for game in games if game.table]
        if self._market is None:
            seen = self.ledger.whole()
            for table in tables:
                table.learn(seen.prices, seen.choices)
            for player in self.players:  # They read only their own sales, so no others need be hidden from them.
                player.window = Window(self.ledger, None)
            self._market = QMarket(tables, self._choices_ahead, self.model.noisy, self.ledger.rounds - len(seen))
        self.ledger.add(self._market.play(count))
        for game, table in zip(games, tables):
            game.changed = table.changed

    def _choices_ahead(self, prices: Array) -> Array | None:
        """Return None if answering changed the agent, since its answers then depend on their order."""
        agent = cast(Agent, self._stand_in)
        memory = memory_of(agent)
        with during("at prices on the grid"):
            choices = model_of(agent).rounds(prices.copy(), self.noise, False)["choices"]
        return choices if memory_of(agent) == memory else None


class _Player:
    def __init__(self, seat: Seat, ledger: Ledger, labels: Goods, rounds: int) -> None:
        principal, own = seat.principal, seat.own
        self.seat, self.labels = seat, labels
        self.window = Window(ledger, None if seat.sees_all else own)
        self.game = Game(ledger.blank, rounds, own, principal if principal._plans_ahead() else None)  # noqa: SLF001
        goods = self.game.goods
        self.own_labels = tuple(labels[good] for good in goods)
        self.columns = slice(goods[0], goods[-1] + 1) if np.all(np.diff(goods) == 1) else goods
        box, largest = seat.enforced, [sys.float_info.max] * len(goods)
        self._lowest = [-size for size in largest] if box is None else box.lower.tolist()
        self._highest = largest if box is None else box.upper.tolist()

    def post(self) -> Any:
        """Return its own goods' prices for one round or more."""
        seat, game = self.seat, self.game
        game.history = self.window.shown()
        GAME.set(game)
        try:
            posted = seat.principal.post(game.history, seat.rng)
        except Exception as error:
            error.add_note(self._moment)
            raise
        if game.batched:
            return posted
        try:
            return [self._plain_row(posted) or self._checked_row(posted)]
        except InputError as error:
            raise InputError(f"{error.message} ({self._moment})", *error.key) from None

    @property
    def _moment(self) -> str:
        return f"{self.seat.name} in round {self.window.ledger.done + 1}".lstrip()

    def _plain_row(self, posted: Any) -> list[float] | None:
        """Take plain numbers within the limits as they are. A full check would cost more than the rest of a round."""
        row = posted.tolist() if type(posted) is np.ndarray else posted
        if isinstance(row, float | int):
            row = [row] * len(self._lowest)
        if type(row) is not list or len(row) != len(self._lowest):
            return None
        for lowest, price, highest in zip(self._lowest, row, self._highest):
            if not (isinstance(price, float | int) and lowest <= price <= highest):
                return None
        return row[:]

    def _checked_row(self, posted: Any) -> Array:
        seat, name = self.seat, getattr(self.seat.principal, "posts_as", f"{type(self.seat.principal).__name__}.post")
        if seat.own is not None and np.size(posted) == len(self.labels) > len(seat.own):
            row = per_good(name, posted, self.labels)[seat.own]
        else:
            row = per_good(name, posted, self.own_labels)
        if (box := seat.enforced) is None:
            return row
        inside = np.clip(row, box.lower, box.upper)
        if np.any(np.abs(row - inside) > _ROUNDING * np.maximum(np.abs(box.lower), np.abs(box.upper))):
            raise InputError(outside_limits(row, box), name)
        return inside


def outside_limits(prices: Array, box: PriceBox) -> str:
    return f"{show(prices)} is outside the limits, from {show(box.lower)} to {show(box.upper)}."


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
