"""The least change that makes budget data pass GARP: dropping rounds (Houtman-Maks) or cutting budgets (Varian).

Both are NP-hard. Each is a covering problem with a row per cycle, and cycles are added as they are found unbroken.
"""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from revpref.consumers import garp
from revpref.consumers.garp import STRICT, WEAK
from revpref.numerics.programs import cheapest_cover
from revpref.support.arrays import Array
from revpref.support.errors import SolverError

_MOST_NEW_PAIRS = 5_000
_MOST_NEW_CYCLES = 300
_INVOLVED_PER_DROP = 20
_FEW_ROUNDS = 500
_SAME_COST = 1e-12
_WHOLE = 1e-6  # Keeps a whole number from being rounded up to the next.


@dataclass(frozen=True)
class Repair:
    changes: Array
    """For each round, 1 if it is dropped, or the share cut from its budget. They make the data pass."""
    least: float
    """No repair has a smaller sum of changes."""

    @property
    def exact(self) -> bool:
        return bool(self.changes.sum() <= self.least + _SAME_COST * len(self.changes))


class _Tangle(ABC):
    """Rounds that are all on cycles with one another."""

    def __init__(self, ratios: Array) -> None:
        self.ratios = ratios

    @abstractmethod
    def arcs_left(self, changes: Array) -> Array: ...

    @abstractmethod
    def needed(self, tails: Array, heads: Array) -> Array:
        """Return the change to each tail that removes its arc."""

    @abstractmethod
    def completed(self, changes: Array) -> Array:
        """Extend changes greedily until the data pass."""

    def breaches(self, changes: Array) -> tuple[Array, Array]:
        """Return the arcs that are left, and the strict ones among them that lie on a cycle."""
        arcs = self.arcs_left(changes)
        return arcs, arcs & (self.ratios < STRICT) & garp.in_one_component(arcs)

    def cycles(self, changes: Array) -> list[Array]:
        """Return unbroken cycles: pairs while there are any, and then the shortest through some strict arcs."""
        arcs, strict = self.breaches(changes)
        if len(pairs := np.argwhere(np.triu((strict & arcs.T) | (strict.T & arcs)))):
            return list(pairs[:: 1 + len(pairs) // _MOST_NEW_PAIRS])
        ends = np.argwhere(strict)
        walks = (garp.shortest_walk(arcs, head, tail) for tail, head in ends[:: 1 + len(ends) // _MOST_NEW_CYCLES])
        return list({frozenset(walk.tolist()): walk for walk in walks}.values())

    def solve(self, deadline: float) -> Repair:
        changes, least = np.zeros(len(self.ratios)), 0.0
        greedy: list[Array] = []
        if len(changes) > _FEW_ROUNDS and np.isfinite(deadline):  # Leave the time that completing a repair will take.
            start = time.monotonic()
            greedy.append(self.completed(changes))
            deadline -= time.monotonic() - start
            if time.monotonic() > deadline:
                return Repair(greedy[0], least)
        known: list[Array] = []
        while cycles := self.cycles(changes):
            known += cycles
            before = changes
            changes, bound, optimal = self._cover(known, deadline - time.monotonic())
            least = max(least, bound)
            if not optimal or time.monotonic() > deadline:
                return Repair(min(self.completed(changes), *greedy or [self.completed(before)], key=np.sum), least)
            if np.array_equal(before, changes):
                raise SolverError("the solver kept a cycle of rounds that it was told to break.")
        return Repair(changes, least)

    def _cover(self, cycles: list[Array], seconds: float) -> tuple[Array, float, bool]:
        """A variable says that a round's change reaches a level, which implies the levels below it."""
        lengths = np.array([len(cycle) for cycle in cycles])
        tails, ends = np.concatenate(cycles), np.cumsum(lengths)
        heads = np.roll(tails, -1)
        heads[ends - 1] = tails[ends - lengths]
        needed = self.needed(tails, heads)
        usable = np.isfinite(needed)
        steps, columns = np.unique(np.column_stack([tails, needed])[usable], axis=0, return_inverse=True)
        rounds, levels = steps[:, 0].astype(int), steps[:, 1]
        higher = np.flatnonzero(rounds[1:] == rounds[:-1]) + 1
        costs = levels.copy()
        costs[higher] -= levels[higher - 1]
        orders = len(cycles) + np.arange(len(higher))
        entries = np.r_[np.ones(len(columns) + len(higher)), -np.ones(len(higher))]
        places = np.r_[np.repeat(np.arange(len(cycles)), lengths)[usable], orders, orders]
        rows = sparse.csr_array((entries, (places, np.r_[columns.ravel(), higher - 1, higher])))
        cover = cheapest_cover(costs, rows, np.r_[np.ones(len(cycles)), np.zeros(len(higher))], seconds)
        changes = np.zeros(len(self.ratios))
        np.maximum.at(changes, rounds[cover.chosen], levels[cover.chosen])
        return changes, cover.least_cost, cover.optimal


class _Dropping(_Tangle):
    def arcs_left(self, changes: Array) -> Array:
        return (self.ratios < WEAK) & (changes == 0)[:, None]

    def needed(self, tails: Array, heads: Array) -> Array:
        return np.ones(len(tails))

    def completed(self, changes: Array) -> Array:
        changes = self._without_pairs(changes)
        rounds = np.flatnonzero(changes == 0)
        arcs, strict = (self.ratios[np.ix_(rounds, rounds)] < level for level in (WEAK, STRICT))
        while (breaches := strict & (together := garp.in_one_component(arcs))).any():
            involved = breaches.sum(axis=0) + breaches.sum(axis=1)
            dropped = np.argsort(-involved)[: 1 + np.count_nonzero(involved) // _INVOLVED_PER_DROP]
            changes[rounds[dropped]] = 1.0
            left = together[involved > 0].any(axis=0) & (changes[rounds] == 0)
            rounds, arcs, strict = rounds[left], arcs[left][:, left], strict[left][:, left]
        return changes

    @cached_property
    def _pairs(self) -> Array:
        """Mark the pairs of rounds that fail by themselves."""
        one_way = (self.ratios < STRICT) & (self.ratios < WEAK).T
        return one_way | one_way.T

    def _without_pairs(self, changes: Array) -> Array:
        """Drop the round in most such pairs, until there are none. That needs no search for cycles."""
        kept = changes == 0
        involved = np.count_nonzero(self._pairs[kept], axis=0) * kept
        while involved[worst := involved.argmax()] > 0:
            kept[worst], involved[worst] = False, 0
            involved -= self._pairs[worst]
        return 1.0 * ~kept


class _Cutting(_Tangle):
    """Any cut at all removes a tie, so only strict arcs count. A round with no spending cannot be cut."""

    def __init__(self, ratios: Array, free: Array) -> None:
        super().__init__(ratios)
        self.cuts = np.where(ratios < STRICT, np.where(free[:, None], np.inf, 1 - ratios), 0.0)

    def arcs_left(self, changes: Array) -> Array:
        return self.cuts > changes[:, None]

    def needed(self, tails: Array, heads: Array) -> Array:
        return self.cuts[tails, heads]

    def completed(self, changes: Array) -> Array:
        """Rank from the bottom, each time taking the round that is cheapest to cut off from those above it."""
        cuts = self.cuts.copy()
        waiting = np.ones(len(changes), bool)
        needed = self.cuts.max(axis=1)
        for _ in changes:
            lowest = np.argmin(np.where(waiting, needed - changes, np.inf))
            waiting[lowest] = False
            stale = waiting & (cuts[:, lowest] == needed) & (needed > 0)
            cuts[:, lowest] = 0.0
            needed[stale] = cuts[stale].max(axis=1)
        return np.asarray(needed)


def _tangles(ratios: Array, level: float) -> list[Array]:
    """Return the sets of rounds that lie on cycles together, smallest first. Each can be repaired alone."""
    labels = garp.components(ratios, level)
    return sorted((np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)), key=len)


def houtman_maks(prices: Array, choices: Array, seconds: float = np.inf) -> Repair:
    """Drop the fewest rounds."""
    deadline = time.monotonic() + seconds
    ratios = garp.cost_ratios(prices, choices)
    changes, least = np.zeros(len(prices)), 0.0
    for rounds in _tangles(ratios, WEAK):
        repair = _Dropping(ratios[np.ix_(rounds, rounds)]).solve(deadline)
        changes[rounds] = repair.changes
        least += np.ceil(repair.least - _WHOLE)
    return Repair(changes, least)


def varian(prices: Array, choices: Array, seconds: float = np.inf) -> Repair:
    """Cut the least sum of shares from the budgets. Their mean is Varian's index."""
    deadline = time.monotonic() + seconds
    ratios = garp.efficiency_ratios(prices, choices)
    changes, least, free = np.zeros(len(prices)), 0.0, garp.free_rounds(prices, choices)
    for rounds in _tangles(ratios, STRICT):
        repair = _Cutting(ratios[np.ix_(rounds, rounds)], free[rounds]).solve(deadline)
        changes[rounds] = repair.changes
        least += repair.least
    return Repair(changes, least)
