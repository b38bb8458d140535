"""Noticing that an agent has changed, from a principal's own rounds, and what to remember of them then.

Choices are regressed on prices. Then steps and ramps in time are added, the strongest first, while they are clear.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from revpref.core.domains import region_of
from revpref.core.observations import Observations, domain_of
from revpref.core.principals.rounds import Game
from revpref.support.arrays import Array, spread

FIRST_ALARM, LATER_ALARM = 4.0, 3.0
"""The t statistics that count as a change. An agent who has changed once is likely to again."""
_LEAST_CHANGE = 0.03
"""A change below this share of the choices' size may be the regression's own misfit, and costs little."""
_FAR = 0.4
"""Rounds are forgotten once choices have moved by this share of their size since."""
_FORGETTING = 0.4
"""Old rounds that are forgotten for each new one, since a change may not show at the prices now posted."""
_FEWEST_REMEMBERED, _FEWEST_TESTED = 40, 20
_REVIEW = 3
"""A first alarm is withdrawn if the evidence fades before the run is this many times as long."""
_MOST_CHANGES = 8
_FEWEST_SINCE, _SPARE_ROUNDS = 3, 8
_CHECKS_PER_MEMORY = 50
_INDEPENDENT = 1e-7


@dataclass(frozen=True)
class Drift:
    changes: int
    path: Array
    """By round and good, how far the mean choice at the same prices lay above that of the last round."""
    sizes: Array
    """The usual size of each good's choice in recent rounds."""


_NO_DRIFT = Drift(0, np.zeros(0), np.zeros(0))


class Memory:
    """The rounds that still describe the agent. The first ``opening`` had random prices, and at ``most`` are kept."""

    def __init__(self, game: Game, opening: int, most: int | None, price_sign: float, *, adjusts: bool) -> None:
        self.game, self.opening, self.most, self.adjusts = game, opening, most, adjusts
        self.price_sign = price_sign
        self._alarmed: int | None = None
        self.surprised = False
        """Whether one was seen since the rounds were last recalled."""
        self._first = self._recalled = self._changes = 0

    @property
    def changing(self) -> bool:
        return self._alarmed is not None

    def recalled(self) -> Observations:
        """Return the rounds to learn from. If it ``adjusts``, their choices are moved to what they would be now."""
        game = self.game
        if self._alarmed and game.done < _REVIEW * self._alarmed and not self._drift_since(0, LATER_ALARM).changes:
            self._alarmed, self._first = None, 0
        if self.changing:
            self._forget(int(_FORGETTING * (game.done - self._recalled)))
        self._first = max(self._first, game.done - (self.most or game.done))
        self._recalled, self.surprised = game.done, False
        drift = self._drift()
        self._changes = drift.changes
        if not drift.changes:
            return game.history[self._first :]
        self._alarmed = self._alarmed or game.done
        far = np.flatnonzero(np.any(np.abs(drift.path) > _FAR * drift.sizes, axis=1))
        self._forget(far[-1] + 1 if len(far) else 0)
        self._changes = self._drift().changes
        seen = game.history[self._first :]
        if not self.adjusts:
            return seen
        choices, domain = seen.choices.copy(), domain_of(seen)
        choices[:, game.goods] -= drift.path[-len(seen) :]
        whole = seen.counted is None
        allowed = region_of(domain).nearest(choices) if whole else np.clip(choices, domain.lower, domain.upper)
        return replace(seen, choices=allowed)

    def watching(self, prices: Array) -> Iterator[Array]:
        """Yield prices to post a few pairs at a time, and stop at a new change."""
        step = 2 * max(2, (self.game.done - self._first) // (2 * _CHECKS_PER_MEMORY))
        for start in range(0, len(prices), step):
            yield prices[start : start + step]
            if self._drift().changes > self._changes:
                self.surprised = True
                return

    def _forget(self, rounds: int) -> None:
        self._first = max(self._first, min(self._first + rounds, self.game.done - _FEWEST_REMEMBERED))

    def _drift(self) -> Drift:
        if self.changing:
            return self._drift_since(self._first, LATER_ALARM, trend=True)
        drift = self._drift_since(self._first, FIRST_ALARM)
        return drift if drift.changes and self._breaks_law_of_demand() else _NO_DRIFT

    def _breaks_law_of_demand(self) -> bool:
        """Whether a recent round does, against any other. If none does, the regression has only seen its own misfit."""
        prices, choices = self.game.latest(self.game.done)
        for price, choice in zip(prices[-_FEWEST_TESTED:], choices[-_FEWEST_TESTED:]):
            moves = choices - choice
            lawful = self.price_sign * np.sum((prices - price) * moves, axis=1) > 0
            if np.any(~lawful & moves.any(axis=1)):
                return True
        return False

    def _drift_since(self, start: int, alarm: float, *, trend: bool = False) -> Drift:
        """The opening's prices lie too far apart for one parabola, so they are left out."""
        seen, own, first = self.game.history, self.game.goods, max(start, self.opening)
        if len(seen) - first < _FEWEST_TESTED and not trend:
            return _NO_DRIFT
        drift = drift_in(seen.prices[first:], np.nan_to_num(seen.choices[first:, own]), own, alarm, trend=trend)
        return replace(drift, path=np.pad(drift.path, ((first - start, 0), (0, 0)), "edge"))


def drift_in(prices: Array, choices: Array, own: Array, alarm: float, *, trend: bool) -> Drift:
    """``choices`` are those of the ``own`` goods. A ``trend`` over all the rounds is fitted without a test."""
    moved = (prices - prices.mean(axis=0)) / spread(prices)
    sizes = np.abs(choices[len(choices) // 2 :]).mean(axis=0)
    sizes = np.where(sizes > 0, sizes, np.abs(choices).mean(axis=0))
    basis = by_prices = orth(np.column_stack([np.ones(len(moved)), moved, moved[:, own] ** 2]), _INDEPENDENT)
    terms: list[Array] = []
    if trend and len(choices) >= basis.shape[1] + _SPARE_ROUNDS:
        terms.append(np.linspace(0, 1, len(choices)))
        basis = orth(np.column_stack([basis, *terms]), _INDEPENDENT)
    while len(terms) < _MOST_CHANGES and len(choices) >= basis.shape[1] + _SPARE_ROUNDS:
        errors = choices - basis @ (basis.T @ choices)
        term = _strongest(basis, errors / spread(errors))
        new = term - basis @ (basis.T @ term)
        if (length := np.linalg.norm(new)) < _INDEPENDENT:
            break
        basis = np.column_stack([basis, new / length])
        effects = basis[:, -1] @ errors
        doubts = _standard_errors(basis, errors - np.outer(basis[:, -1], effects))
        # A statistic that rests on few rounds has heavy tails. The sum is one over their effective number.
        clear = np.abs(effects) > alarm * (1 + np.sqrt(np.sum(basis[:, -1] ** 4))) * doubts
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
