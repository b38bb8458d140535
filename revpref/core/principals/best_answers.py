"""A principal's best prices in many situations: against each of its rivals' prices, and in each round of a drift.

Situations that are alike have like answers. So a few are searched in full, and each of the rest starts from its
nearest solved neighbour, all at once. That is sound where the payoff is one hill. Where it is not, a single price is
scanned in every situation. Some answers are checked by a full search. If one fails, so does the method,
and every situation is searched by itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from revpref.core.agents.base import Agent, agent_in_round, model_of
from revpref.core.agents.derived import Residual
from revpref.core.prices import Best, PriceBox
from revpref.core.principals.payoffs import best_nearby, best_prices
from revpref.numerics.parabolas import climb_each
from revpref.support.arrays import Array, in_blocks

_FULL_SEARCHES = 16
_JUMP = 0.05
"""A change of this share in the best payoff from one situation to the next may hide a new optimum elsewhere."""
_MOST_PRICES_AT_ONCE = 8
_MOST_PROGRAMS = 200
_HILLS = 3
_PAYING, _FEWEST_PAYING, _MOST_CLOSE_UPS = 0.05, 20, 4
"""A level pays if it lies this share of the way from the median to the top. With fewer, a scan closes in."""
_SCANNED_LEVELS, _FIRST_SCANS = 65, 32
_GROWTH, _BLOCK = 8, 1 << 16
"""How fast the set of solved situations grows, and the most that are solved at once."""
_FEW_COORDINATES, _MOST_NEIGHBOURS_IN_MANY = 3, 4096
"""A search for neighbours among all situations is quick only where few numbers tell them apart."""
_DENSE, _RIDGE, _MOST_LEVERAGE = 4e-3, 1e-9, 4.0
"""Answers are interpolated only among neighbours within this share of the range, and not far beyond them."""
_ALIKE, _APART = 1e-5, 0.01
"""As shares of a range: answers that need no climb between them, and answers that may lie on different hills."""
_FINE, _ROUGH, _AGREEMENT = 1e-15, 1e-10, 1e-6
"""As shares of the payoffs' size: the gains at which a climb stops, and the shortfall that a check allows."""


@dataclass(frozen=True)
class Situations:
    """Each has a row of all goods' prices, and a round in which the agent answered them."""

    posted: Array
    rounds: Array

    def __len__(self) -> int:
        return len(self.posted)

    def __getitem__(self, rows: Array | slice) -> "Situations":
        return Situations(self.posted[rows], self.rounds[rows])

    @classmethod
    def one(cls, prices: Array, round: int = 1) -> "Situations":
        return cls(prices[None], np.array([round]))


@dataclass(frozen=True)
class Answers:
    prices: Array
    payoffs: Array
    proven: bool = False


class Standpoint:
    """One principal's view of an agent: the goods that it prices, what they are worth to it, and its limits."""

    def __init__(self, agent: Agent, own: Array | None, terms: Array, box: PriceBox, stock: Array) -> None:
        self.agent, self.own, self.terms, self.box, self.stock = agent, own, terms, box, stock
        self.model = model_of(agent)
        self.columns = slice(None) if own is None else own
        self.others = np.setdiff1d(np.arange(agent.domain.dimension), np.arange(agent.domain.dimension)[self.columns])
        self._free = int(np.count_nonzero(box.widths))
        self._rng = np.random.default_rng(0)
        self._size = 0.0
        """The largest payoff in size that a scan has met."""
        self._span = 1.0
        """The share of the limits that scans have closed in on."""
        self._checks = self._solved = 0
        self._trusted = True

    def faced(self, prices: Array, round: int) -> Agent:
        then = agent_in_round(self.agent, int(round)) if self.model.drifts else self.agent
        return then if self.own is None else Residual(then, self.own, prices)

    def choices(self, situations: Situations) -> Array:
        choices = in_blocks(self.model.respond_in, 16, situations.rounds, situations.posted)
        return choices[:, self.columns]

    def payoffs(self, situations: Situations, prices: Array | None = None) -> Array:
        """Return the mean payoff of the posted prices, or of these in place of its own."""
        if prices is None:
            prices = situations.posted[:, self.columns]
        else:
            situations = Situations(situations.posted.copy(), situations.rounds)
            situations.posted[:, self.columns] = prices
        if self.own is None and not self.model.drifts:
            return self.model.payoffs(self.terms, prices, self.stock)
        if self.model.kind.terms is None:  # The payoff depends on the agent of the round, not only on its choice.
            agents = map(self.faced, prices, situations.rounds)
            return np.array([model_of(then).payoffs(self.terms, row[None])[0] for then, row in zip(agents, prices)])
        return self.earned(prices, self.choices(situations))

    def earned(self, prices: Array, choices: Array) -> Array:
        return self.model.kind.payoffs(self.agent, self.terms, prices, np.minimum(choices, self.stock))

    def searched(self, prices: Array, round: int, *hints: Array) -> Best:
        """Search all the limits in one situation."""
        starts = np.vstack([prices[self.columns], *hints])
        return best_prices(self.faced(prices, round), self.terms, self.box, self._rng, starts, self.stock)

    def best(self, situations: Situations) -> Answers:
        if not self._free:
            prices = np.tile(self.box.nearest(self.box.lower), (len(situations), 1))
            return Answers(prices, self.payoffs(situations, prices))
        if self._trusted and self._suits_batches(len(situations)):
            if (answers := self._together(situations)) and self._confirmed(situations, answers):
                return answers
            self._trusted = False
        bests = list(self._in_turn(situations))
        prices, payoffs = np.array([one.prices for one in bests]), np.array([one.payoff for one in bests])
        return Answers(prices, payoffs, bests[-1].proven)

    def _suits_batches(self, count: int) -> bool:
        menus = [menu for menu in self.model.menus() if menu.sharp]
        if self.model.kind.terms is None or (menus and not (menus[0].whole and count > _MOST_PROGRAMS)):
            return False
        if self._free == 1:
            return True
        # A stock or an exact menu makes ridges, along which no single price can climb.
        ridged = bool(menus or np.isfinite(self.stock).any())
        return 1 < self._free <= _MOST_PRICES_AT_ONCE and count > _FULL_SEARCHES and not ridged

    def _in_turn(self, situations: Situations) -> Iterator[Best]:
        """Follow the optimum, and search all the limits now and then, and whenever it may have jumped."""
        searched = set(np.linspace(0, len(situations) - 1, _FULL_SEARCHES).astype(int))
        posted, last = self.payoffs(situations, self.box.nearest(situations.posted[:, self.columns])), None
        for row, (prices, round) in enumerate(zip(situations.posted, situations.rounds)):
            if last is None:
                yield (last := self.searched(prices, round))
                continue
            agent, size = self.faced(prices, round), abs(last.payoff)
            best = best_nearby(agent, self.terms, self.box, last.prices, stock=self.stock, size=size)
            steady = abs(best.payoff - last.payoff) < _JUMP * size and best.payoff >= posted[row]
            if not best.proven and (row in searched or not steady):
                best = self.searched(prices, round, best.prices)
            yield (last := best)

    def _confirmed(self, situations: Situations, answers: Answers) -> bool:
        """Check one more answer each time that their number has grown tenfold."""
        self._solved += len(situations)
        due = min(1 + int(math.log10(self._solved)) - self._checks, len(situations))
        self._checks += due
        for row in self._rng.choice(len(situations), due, replace=False):
            best = self.searched(situations.posted[row], situations.rounds[row], answers.prices[row])
            if best.payoff > answers.payoffs[row] + _AGREEMENT * self._size:
                return False
        return bool(np.isfinite(answers.payoffs).all())

    def _together(self, situations: Situations) -> Answers | None:
        count = len(situations)
        prices, payoffs, smooth = np.empty((count, self.box.dimension)), np.empty(count), np.zeros(count, bool)
        order = self._rng.permutation(count)
        solved = min(count, _FULL_SEARCHES if self._free > 1 else _FIRST_SCANS)
        first = order[:solved]
        prices[first], payoffs[first] = self._afresh(situations[first])
        if solved == count:
            return Answers(prices, payoffs)
        if self._is_rugged(situations[first], prices[first]):
            return Answers(*self._afresh(situations)) if self._free == 1 else None
        places = np.column_stack([situations.posted[:, self.others], situations.rounds])
        places = places[:, np.ptp(places, axis=0) > 0]
        places = places / np.ptp(places, axis=0)
        while solved < count:
            known = order[: solved if places.shape[1] <= _FEW_COORDINATES else min(solved, _MOST_NEIGHBOURS_IN_MANY)]
            tree, end = KDTree(places[known], balanced_tree=False), min(solved * _GROWTH, count)
            for start in range(solved, end, _BLOCK):
                rows = order[start : min(start + _BLOCK, end)]
                distances, nearest = tree.query(places[rows], k=min(4 * places.shape[1], _FULL_SEARCHES))
                near = known[nearest]
                starts, foreseen = prices[near[:, 0]], np.zeros(len(rows), bool)
                if not self.model.drifts:  # One round need not be like the next.
                    dense = np.flatnonzero((distances[:, -1] < _DENSE) & smooth[near].all(axis=1))
                    offsets = (places[near[dense]] - places[rows[dense], None]) / distances[dense, -1:, None]
                    starts[dense], foreseen[dense] = self._interpolated(offsets, prices[near[dense]])
                found = self._from_neighbours(situations[rows], Answers(prices[near], payoffs[near]), starts, foreseen)
                prices[rows], payoffs[rows], smooth[rows] = found
            solved = end
        return Answers(prices, payoffs)

    def _is_rugged(self, situations: Situations, tops: Array) -> bool:
        """Whether a payoff jumps, or has a valley along some price. A neighbour may then stand on the wrong hill."""
        if any(menu.sharp for menu in self.model.menus()):
            return True
        for good in np.flatnonzero(self.box.widths):
            heights = self._profile(situations, tops, int(good))[1]
            before, after = np.maximum.accumulate(heights, axis=1), np.maximum.accumulate(heights[:, ::-1], axis=1)
            if np.any(np.minimum(before, after[:, ::-1]) - heights > _AGREEMENT * self._size):
                return True
        return False

    def _profile(self, situations: Situations, tops: Array, good: int) -> tuple[Array, Array]:
        """Return levels of one good's price, a row for each situation, and their payoffs with the rest at ``tops``.

        Where all that pays lies in a small part of the limits, the levels close in on that part.
        """
        box, rows = self.box, np.arange(len(tops))
        ends = np.tile([box.lower[good], box.upper[good]], (len(tops), 1))
        # Where only a small margin sells at all, no level need find it.
        thin = self.terms[good] - self.model.kind.price_sign * _AGREEMENT * box.widths[good]
        levels, heights = np.empty((2, len(tops), _SCANNED_LEVELS + 1))
        for _ in range(_MOST_CLOSE_UPS):
            even = np.linspace(ends[rows, 0], ends[rows, 1], _SCANNED_LEVELS, axis=1)
            levels[rows] = np.sort(np.column_stack([even, np.clip(thin, *ends[rows].T)]))
            each = np.repeat(rows, _SCANNED_LEVELS + 1)
            tried = np.where(box.leaders == good, levels[rows].reshape(-1, 1), tops[each])
            heights[rows] = seen = self.payoffs(situations[each], tried).reshape(len(rows), -1)
            top, usual = seen.max(axis=1, keepdims=True), np.median(seen, axis=1, keepdims=True)
            paying = seen >= usual + _PAYING * (top - usual)
            first = np.maximum(paying.argmax(axis=1) - 1, 0)
            last = np.minimum(_SCANNED_LEVELS + 1 - paying[:, ::-1].argmax(axis=1), _SCANNED_LEVELS)
            ends[rows] = np.column_stack([levels[rows, first], levels[rows, last]])
            if not len(rows := rows[last - first < _FEWEST_PAYING]):
                break
        self._span = min(self._span, np.median(np.ptp(levels, axis=1)) / box.widths[good])
        return levels, heights

    def _interpolated(self, offsets: Array, answers: Array) -> tuple[Array, Array]:
        """Fit a plane to the answers of each situation's neighbours. Mark where it fits so well as to need no climb."""
        design = np.concatenate([np.ones((*offsets.shape[:2], 1)), offsets], axis=2)
        inverse = np.linalg.inv(design.mT @ design + _RIDGE * np.eye(design.shape[2]))
        moves = answers - answers[:, :1]
        planes = inverse @ (design.mT @ moves)
        allowed = _ALIKE * self._span * (self.box.upper - self.box.lower)
        fits = np.all(np.abs(design @ planes - moves) <= allowed, axis=(1, 2))
        fits &= inverse[:, 0, 0] < _MOST_LEVERAGE
        return self.box.nearest(answers[:, 0] + np.where(fits[:, None], planes[:, 0], 0)), fits

    def _from_neighbours(
        self, situations: Situations, near: Answers, prices: Array, smooth: Array
    ) -> tuple[Array, Array, Array]:
        """Climb from ``prices``, unless they are known as a ``smooth`` top. Return the tops, and which are smooth."""
        widths = np.where(self.box.widths > 0, self._span * self.box.widths, np.inf)
        gaps = np.max(np.abs(near.prices - near.prices[:, :1]) / widths, axis=2)
        payoffs = self.payoffs(situations, prices)
        doubtful = (gaps.max(axis=1) > _APART) & (self._free == 1)
        rows = np.flatnonzero(~smooth & ~doubtful)
        steps = self._span * np.minimum(gaps[rows, 1], _APART)
        prices[rows], payoffs[rows], smooth[rows] = self._climbed(situations[rows], prices[rows], payoffs[rows], steps)
        least = near.payoffs.min(axis=1)
        expected = least - np.ptp(near.payoffs, axis=1) - _JUMP * np.abs(least) - _AGREEMENT * self._size
        if len(lost := np.flatnonzero(doubtful | ~(payoffs >= expected))):
            prices[lost], payoffs[lost] = self._afresh(situations[lost])
            smooth[lost] = False
        return prices, payoffs, smooth

    def _afresh(self, situations: Situations) -> tuple[Array, Array]:
        if self._free > 1:
            bests = list(map(self.searched, situations.posted, situations.rounds))
            self._size = max(self._size, *(abs(one.payoff) for one in bests))
            return np.array([one.prices for one in bests]), np.array([one.payoff for one in bests])
        found = in_blocks(self._scanned, 16 * _SCANNED_LEVELS, situations.posted, situations.rounds)
        return found[:, :-1], found[:, -1]

    def _scanned(self, posted: Array, rounds: Array) -> Array:
        """Try one price across its range, and climb the highest hills. Return the prices with their payoff last."""
        box, situations, good = self.box, Situations(posted, rounds), int(np.argmax(self.box.widths))
        levels, heights = self._profile(situations, np.tile(box.lower, (len(posted), 1)), good)
        self._size = max(self._size, np.abs(heights.max(axis=1)).max(), _AGREEMENT * np.abs(heights).max())
        padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
        peaks = np.where((heights > padded[:, :-2]) & (heights >= padded[:, 2:]), heights, -np.inf)
        highest = np.argsort(-peaks, axis=1)[:, :_HILLS]
        rows, ranks = np.nonzero(np.isfinite(np.take_along_axis(peaks, highest, axis=1)))
        places = highest[rows, ranks]
        starts = np.where(box.leaders == good, levels[rows, places, None], box.lower)
        steps = np.ptp(levels, axis=1)[rows] / box.widths[good] / (2 * _SCANNED_LEVELS)
        prices, payoffs, _ = self._climbed(situations[rows], starts, heights[rows, places], steps, _FINE)
        order = np.lexsort([np.nan_to_num(payoffs, nan=-np.inf), rows])
        return np.column_stack([prices, payoffs])[order[np.cumsum(np.bincount(rows)) - 1]]

    def _climbed(
        self, situations: Situations, starts: Array, payoffs: Array, steps: Array, gain: float = _ROUGH
    ) -> tuple[Array, Array, Array]:
        box, free = self.box, np.flatnonzero(self.box.widths)

        def prices_at(shares: Array) -> Array:
            prices = np.tile(box.lower, (len(shares), 1))
            prices[:, free] += shares * box.widths[free]
            return box.nearest(prices)

        def payoffs_at(rows: Array, shares: Array) -> Array:
            return self.payoffs(situations[rows], prices_at(shares))

        shares = (starts - box.lower)[:, free] / box.widths[free]
        shares, payoffs, smooth = climb_each(payoffs_at, shares, payoffs, steps, self._size or 1.0, gain)
        return prices_at(shares), payoffs, smooth
