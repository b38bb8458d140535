"""Noticing that an agent has changed, from a principal's own rounds.

Choices are regressed on prices. Then steps and ramps in time are added, the strongest first, while they are clear.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from revpref.core.observations import Observations, domain_of
from revpref.core.principals.rounds import Game
from revpref.support.arrays import Array, spread

FIRST_ALARM, LATER_ALARM = 4.5, 3.5
"""The t statistics that count as a change. An agent who has changed once is likely to again."""
_LEAST_CHANGE = 0.03
"""A change below this share of the choices' size may be the regression's own misfit, and costs little."""
_MOST_CHANGES = 8
_FEWEST_SINCE, _SPARE_ROUNDS = 3, 8
_INDEPENDENT = 1e-7


@dataclass(frozen=True)
class Drift:
    changes: int
    path: Array
    """By round and good, how far the mean choice at the same prices lay above that of the last round."""
    sizes: Array
    """Each good's mean choice in recent rounds, or nearly."""


def drift_in(prices: Array, choices: Array, own: Array, alarm: float) -> Drift:
    """``choices`` are those of the ``own`` goods, and ``prices`` those of all."""
    moved = (prices - prices.mean(axis=0)) / spread(prices)
    sizes = np.abs(choices[len(choices) // 2 :]).mean(axis=0)
    sizes = np.where(sizes > 0, sizes, np.abs(choices).mean(axis=0))
    basis = by_prices = orth(
        np.column_stack([np.ones(len(moved)), moved, moved[:, own] ** 2, moved[:, own] ** 3]), _INDEPENDENT
    )
    terms: list[Array] = []
    while len(terms) < _MOST_CHANGES and len(choices) >= basis.shape[1] + _SPARE_ROUNDS:
        errors = choices - basis @ (basis.T @ choices)
        term = _strongest(basis, errors / spread(errors))
        new = term - basis @ (basis.T @ term)
        if (length := np.linalg.norm(new)) < _INDEPENDENT:
            break
        basis = np.column_stack([basis, new / length])
        effects = basis[:, -1] @ errors
        clear = np.abs(effects) > alarm * _standard_errors(basis, errors - np.outer(basis[:, -1], effects))
        if not np.any(clear & (np.abs(effects) / length > _LEAST_CHANGE * sizes)):
            break
        terms.append(term)
    if not terms:
        return Drift(0, np.zeros(choices.shape), sizes)
    times = np.column_stack(terms)
    path = times @ np.linalg.lstsq(np.column_stack([times, by_prices]), choices)[0][: len(terms)]
    return Drift(len(terms), path - path[-1], sizes)


def _strongest(basis: Array, errors: Array) -> Array:
    """Return the step or ramp, from 0 to 1 at the last round, that explains the most. Sums try every start at once."""
    count = len(errors)
    lengths = np.arange(1, count + 1)
    sums = np.cumsum(np.hstack([errors, basis])[::-1], axis=0)
    gains = []
    for products, squares in ((sums, lengths), (np.cumsum(sums, axis=0), np.cumsum(lengths**2.0))):
        explained, known = np.split(products**2, [errors.shape[1]], axis=1)
        left = squares - known.sum(axis=1)
        allowed = (left > _INDEPENDENT * squares) & (lengths >= _FEWEST_SINCE)
        gains.append(np.divide(explained.sum(axis=1), left, out=np.zeros(count), where=allowed))
    ramp, place = np.unravel_index(np.argmax(gains), (2, count))
    rising = np.maximum(lengths - (count - place - 1), 0) / (place + 1)
    return rising if ramp else np.sign(rising)


def _standard_errors(basis: Array, errors: Array) -> Array:
    """Return those of the last column's effects: the larger of the usual ones, and those that allow unequal noise."""
    left_out = errors / np.maximum(1 - np.sum(basis**2, axis=1), _INDEPENDENT)[:, None]
    usual = np.sum(errors**2, axis=0) / (len(errors) - basis.shape[1])
    return np.sqrt(np.maximum(usual, basis[:, -1] ** 2 @ left_out**2))


K = {"growth": 1.15, "bold": 1.0, "far": 0.3, "adjust": "add", "least": 30, "later": 3.5, "doubt": 0.2, "fade": 0.4}


class Memory:
    """The rounds that still describe the agent, with their choices moved to what they would be now."""

    def __init__(self, game: Game, least: int, most: int | None) -> None:
        self.game, self.least, self.most = game, least, most
        self.first = 0
        self.changing = self.surprised = False
        self._changes = 0

    def _drift(self) -> Drift:
        seen, own = self.game.history, self.game.goods
        alarm = K["later"] if self.changing else FIRST_ALARM
        return drift_in(seen.prices[self.first :], seen.choices[self.first :, own], own, alarm)

    def recalled(self) -> Observations:
        game = self.game
        self.first = max(self.first, game.done - (self.most or game.done))
        if self.changing:
            self.first = max(
                self.first, min(self.first + int(K["fade"] * (game.done - self._recalled)), game.done - K["least"])
            )
        self._recalled = game.done
        self.surprised = False
        drift = self._drift()
        self._changes = drift.changes
        if not drift.changes:
            return game.history[self.first :]
        self.changing = True
        far = np.flatnonzero(np.any(np.abs(drift.path) > K["far"] * drift.sizes, axis=1))
        dropped = max(min(far[-1] + 1, len(drift.path) - K["least"]), 0) if len(far) else 0
        self.first += dropped
        seen = game.history[self.first :]
        choices = seen.choices.copy()
        if K["adjust"] == "add":
            choices[:, game.goods] -= drift.path[dropped:]
        self._changes = self._drift().changes
        domain = domain_of(seen)
        return replace(seen, choices=np.clip(choices, domain.lower, domain.upper))

    def watching(self, prices: Array) -> Iterator[Array]:
        """Post them a few at a time, and stop at a new change."""
        step = 2 * max(2, (self.game.done - self.first) // 100)
        for start in range(0, len(prices), step):
            yield prices[start : start + step]
            if self._drift().changes > self._changes:
                self.surprised = True
                return
