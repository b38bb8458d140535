"""Playing rounds: each principal sees its history and posts, and the agent answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from revpref.agents.base import Agent, agent_in_round, model_of
from revpref.observations.record import Observations, seen_cells, unchecked
from revpref.principals.base import Principal, design_for
from revpref.principals.planner import GAME, Game, Planner
from revpref.rounds.draws import probe
from revpref.rounds.ledger import Ledger
from revpref.support.arrays import Array, Seed
from revpref.support.errors import during
from revpref.support.labels import Goods, per_good


@dataclass(frozen=True)
class Seat:
    """A principal's place in the rounds."""

    principal: Principal
    rng: np.random.Generator
    own: Array | None = None
    """The goods that it prices, if rivals price the others."""
    sees_all: bool = True
    name: str = ""


def play(principal: Principal, agent: Agent, rounds: int, seed: Seed) -> Observations:
    design, (rng, noise) = design_for(principal, model_of(agent).blank()), np.random.default_rng(seed).spawn(2)
    if design.probed is not None:
        return probe(design, agent, rounds, rng, noise)
    return play_together([Seat(principal, rng)], agent, rounds, noise, design.values)[0]


def play_together(
    seats: Sequence[Seat], agent: Agent, rounds: int, noise: np.random.Generator, values: bool = False
) -> list[Observations]:
    """Return what each principal saw. All post at once, so none knows a rival's prices of the same round."""
    model = model_of(agent)
    players, drifts = [_Player(seat, model.blank(), model.labels, rounds) for seat in seats], model.drifts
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
        self.seat, self.labels, self.columns = seat, labels, slice(None) if own is None else own
        self.own_labels = labels if own is None else tuple(labels[good] for good in own)
        self.ledger = Ledger(blank, rounds)
        self.game = Game(blank, rounds, own, principal if type(principal).post is Planner.post else None)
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
