"""Howard's policy iteration on a full table of arcs, in plain numpy, so that a small fit has nothing to compile."""

import math

import numpy as np

from revpref.fitting.planes import PlaneGraph
from revpref.support.arrays import Array, in_blocks
from revpref.support.progress import Status


def arc_table(planes: PlaneGraph) -> Array:
    """Return the weight of the heaviest arc into each plane (a row) from each other plane (a column)."""
    order = np.argsort(planes.owners, kind="stable")
    owners, columns = planes.owners[order], np.ascontiguousarray(planes.slopes.T)

    def weights(x: Array, own: Array) -> Array:
        # Subtracting slopes first keeps the digits of planes that nearly coincide.
        return (x[:, None, :] @ (columns - own[:, :, None]))[:, 0]

    table = in_blocks(weights, columns.size, planes.x[order], planes.slopes[owners])
    if planes.count < len(table):
        table = np.maximum.reduceat(table, np.searchsorted(owners, np.arange(planes.count)))
    np.fill_diagonal(table, -np.inf)
    return table


class TableSearch:
    """Finds the worst cycle, starting from ``cycle``, and the longest paths from it. Each node keeps one arc in."""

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
        ancestors, sums = self._parents.copy(), self._table[self._nodes, self._parents] - self._mean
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


def search_table(planes: PlaneGraph, cycle: Array | None) -> TableSearch:
    """Solve LP (8), from a cycle believed worst or else from the worst pair."""
    table = arc_table(planes)
    if cycle is None:
        cycle = np.array(divmod(np.argmax(table + table.T), planes.count))
    return TableSearch(planes, table, cycle)
