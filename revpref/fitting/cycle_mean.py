"""The graph solver of LP (8), which finds the largest cycle mean by Howard's policy iteration.

Small data are solved on the table of all arcs. For larger data it solves a sparse part, scans all pairs, adds what
is violated, and repeats.
"""

import math
from typing import Protocol

import numpy as np

from revpref.fitting import howard
from revpref.fitting.planes import Arcs, PlaneGraph, Units, rounding_error
from revpref.fitting.scan import MOST_ROWS_IN_NUMPY
from revpref.support.arrays import Array, in_blocks
from revpref.support.display import SILENT, Status
from revpref.support.errors import SolverError

_NEIGHBOURS = 4
_NEW_ARCS = 3
_ARC_VISITS_PER_CALL = 100_000_000  # Python regains control this often, so Ctrl-C works.
_MOST_ROWS_IN_FULL = 700


class CycleSearch(Protocol):
    """A solved search: the worst cycle in the direction of its arcs, and the lowest offsets that it allows."""

    planes: PlaneGraph

    @property
    def cycle(self) -> Array: ...
    @property
    def margin(self) -> float: ...
    @property
    def offsets(self) -> Array: ...
    @property
    def rounding(self) -> float: ...
    def highest(self, status: Status) -> tuple[Array, float]:
        """Return the highest offsets that the cycle allows, and their rounding error."""


def _arc_table(planes: PlaneGraph) -> Array:
    """Return the weight of the heaviest arc into each plane (a row) from each other plane (a column)."""
    order = np.argsort(planes.owners, kind="stable")
    owners, columns = planes.owners[order], np.ascontiguousarray(planes.slopes.T)

    def weights(x: Array, owner_slopes: Array) -> Array:
        # Subtracting slopes first keeps the digits of planes that nearly coincide.
        return (x[:, None, :] @ (columns - owner_slopes[:, :, None]))[:, 0]

    table = in_blocks(weights, columns.size, planes.x[order], planes.slopes[owners])
    if planes.count < len(table):
        table = np.maximum.reduceat(table, np.searchsorted(owners, np.arange(planes.count)))
    np.fill_diagonal(table, -np.inf)
    return table


class TableSearch:
    """A search of the full table in numpy, starting from ``cycle``. Each node keeps one arc in."""

    def __init__(self, planes: PlaneGraph, table: Array, cycle: Array) -> None:
        self.planes, self.cycle = planes, cycle
        self._table, self._nodes = table, np.arange(planes.count)
        self._mean, self._least_gain = -np.inf, planes.rounding
        self._doublings = planes.count.bit_length()
        self._parents = np.full(planes.count, cycle[0])
        self._parents[cycle[1:]], self._parents[cycle[0]] = cycle[:-1], cycle[-1]
        self._solve()

    @property
    def margin(self) -> float:
        return 0.0 - self._mean

    @property
    def rounding(self) -> float:
        return 2 * self._least_gain

    def highest(self, status: Status) -> tuple[Array, float]:
        backward = TableSearch(self.planes, np.ascontiguousarray(self._table.T), self.cycle[::-1])
        return -backward.offsets, backward.rounding

    def _solve(self) -> None:
        nodes = self._nodes
        while True:
            for _ in nodes:
                self._keep_best_cycle()
                self.offsets = self._potentials()
                offers = self._table + self.offsets
                best = offers.argmax(axis=1)
                held = np.maximum(self.offsets + self._mean, offers[nodes, self._parents])
                better = offers[nodes, best] > held + self._least_gain
                if not better.any():
                    return
                self._parents[better] = best[better]
            self._least_gain *= 2  # So many sweeps may be chasing rounding error.

    def _keep_best_cycle(self) -> None:
        """Hang every other cycle of the policy on its best one."""
        cycles = _cycles(self._parents, self._doublings)
        means = [math.fsum(self._table[cycle, self._parents[cycle]]) / len(cycle) for cycle in cycles]
        mean = max(means)
        if mean < self._mean or (len(cycles) > 1 and mean == self._mean):
            self._least_gain *= 2  # Only rounding can close a cycle that is no better.
        self.cycle, self._mean = cycles.pop(means.index(mean)), mean
        for other in cycles:
            self._parents[other[0]] = self.cycle[0]

    def _potentials(self) -> Array:
        """Sum the weights from the cycle's first node down to each node, doubling the reach at each step."""
        ancestors = self._parents.copy()
        sums = self._table[self._nodes, self._parents] - self._mean
        ancestors[self.cycle[0]], sums[self.cycle[0]] = self.cycle[0], 0.0
        for _ in range(self._doublings):
            ancestors, sums = ancestors[ancestors], sums + sums[ancestors]
        return sums


def _cycles(parents: Array, doublings: int) -> list[Array]:
    """Return the policy's cycles, each in the direction of its arcs."""
    ancestors, parent_of = parents, parents.tolist()
    for _ in range(doublings):
        ancestors = ancestors[ancestors]
    pending, cycles = set(ancestors.tolist()), []
    while pending:
        cycle = [min(pending)]
        while (parent := parent_of[cycle[-1]]) != cycle[0]:
            cycle.append(parent)
        pending.difference_update(cycle)
        cycles.append(np.array(cycle[::-1]))
    return cycles


class SparseSearch:
    """A compiled search of the arcs that scans find violated. ``backward``, its offsets are the highest."""

    def __init__(self, planes: PlaneGraph, cycle: Array, weights: Array, *, backward: bool = False) -> None:
        self.planes, self.backward = planes, backward
        if backward:
            cycle, weights = cycle[::-1], np.roll(weights, -1)[::-1]
        self.policy = howard.policy_on(cycle, weights, planes.count, planes.rounding)
        howard.evaluate(self.policy, planes.points, planes.slopes, backward)
        self.graph = howard.Graph(np.zeros(planes.count + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0))

    @property
    def cycle(self) -> Array:
        return howard.cycle_of(self.policy)

    @property
    def margin(self) -> float:
        return 0.0 - float(self.policy.numbers[0])

    @property
    def offsets(self) -> Array:
        return -self.policy.potentials if self.backward else self.policy.potentials

    @property
    def rounding(self) -> float:
        return 2 * float(self.policy.numbers[1])

    def highest(self, status: Status) -> tuple[Array, float]:
        cycle, graph = self.cycle, self.graph
        search = SparseSearch(self.planes, cycle, self.policy.weights[cycle], backward=True)
        heads = np.repeat(np.arange(self.planes.count), np.diff(graph.first))
        search.solve(graph.tails.astype(np.int64), heads, graph.weights, status)
        return search.offsets, search.rounding

    def solve(self, tails: Array, heads: Array, weights: Array, status: Status) -> None:
        planes = self.planes
        scan = planes.violated_out_of if self.backward else planes.violated_into
        scans, scanned, scanned_margin = 0, self.policy.potentials.copy(), np.nan
        while len(tails):
            ends = (heads, tails) if self.backward else (tails, heads)
            self.graph = howard.with_arcs(self.graph, *ends, weights)
            stage = "Centring the intercepts" if self.backward else "Finding the worst cycle"
            if not self._improve(status, f"{stage}: scan {scans + 1}, {len(tails):,} new pairs") and scans:
                return  # What the scan found was rounding error.
            # Under one margin potentials only rise, and a plane that stayed put can break nothing new.
            rise = self.policy.potentials - scanned
            settled = self.margin == scanned_margin and rise.min() >= 0
            scanned, scanned_margin = self.policy.potentials.copy(), self.margin
            arcs = scan(self.offsets, self.margin - self.rounding, _NEW_ARCS, rise > 0 if settled else None)
            tails = arcs.tails
            heads = planes.owners[arcs.rows]
            weights = planes.weights(arcs)
            scans += 1

    def _improve(self, status: Status, text: str) -> int:
        sweeps = 2 * max(1, _ARC_VISITS_PER_CALL // (2 * len(self.graph.tails)))
        planes, total = self.planes, 0
        while True:
            status(text)
            done = howard.improve(self.graph, self.policy, planes.points, planes.slopes, self.backward, sweeps)
            total += done
            if done < sweeps:
                return total


def worst_cycle(planes: PlaneGraph, status: Status = SILENT, start: tuple[Arcs, Arcs] | None = None) -> CycleSearch:
    """Solve LP (8). ``start`` is a cycle believed worst, in order, and the arcs known to matter."""
    status("Finding the worst cycle")
    if len(planes.x) <= MOST_ROWS_IN_NUMPY:
        table = _arc_table(planes)
        if start is not None:
            return TableSearch(planes, table, planes.owners[start[0].rows])
        worst_pair = np.array(divmod(np.argmax(table + table.T), planes.count))
        return TableSearch(planes, table, worst_pair)
    if start is None:
        # With too few points to fill their space, true neighbours cost more to find than they save.
        filled = planes.count >= 4 ** planes.x.shape[1]
        near, opposite = (planes.neighbours if filled else planes.successors)(_NEIGHBOURS)
        arcs = near + opposite
        weights = planes.weights(arcs)
        pair = np.argmax(weights[: len(near)] + weights[len(near) :]) + np.array([0, len(near)])
        cycle = Arcs(arcs.tails[pair], arcs.rows[pair])
    else:
        cycle, arcs = start
        weights = planes.weights(arcs)
    search = SparseSearch(planes, planes.owners[cycle.rows], planes.weights(cycle))
    search.solve(arcs.tails, planes.owners[arcs.rows], weights, status)
    return search


def centred(lowest: CycleSearch, status: Status = SILENT) -> tuple[Array, float]:
    """Return offsets midway between the lowest and the highest that the worst cycle allows, and their rounding error.

    The cycle proves that no larger margin exists, and a last scan of all pairs that this one is reached.
    """
    highest, rounding = lowest.highest(status)
    offsets = (lowest.offsets + highest) / 2
    rounding = max(lowest.rounding, rounding)
    status("Checking all pairs")
    allowance = (4 + lowest.planes.x.shape[1] + len(lowest.cycle)) * rounding
    if len(lowest.planes.violated_into(offsets, lowest.margin - allowance, keep=1)):
        raise SolverError('the intercepts failed the last check of all pairs. Try solver="highs".')
    return offsets, rounding


def reordered_margins(x: Array, p: Array, orders: Array) -> Array:
    """Return the margin of LP (8) for each reordering of the rows of x."""
    units = Units.of(x, p)
    x, p = units.x(x), units.p(p)
    if len(x) < 2:
        return np.full(len(orders), np.inf)
    if len(x) <= _MOST_ROWS_IN_FULL:
        return -units.scale * howard.complete_cycle_means(x, p, orders, rounding_error(x, p))
    return units.scale * np.array([worst_cycle(PlaneGraph(x[order], p, np.arange(len(x)))).margin for order in orders])
