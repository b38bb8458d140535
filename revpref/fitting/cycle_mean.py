"""The graph solver of LP (8), which finds the largest cycle mean by Howard's policy iteration.

It solves a sparse part of the graph, scans all pairs, adds what is violated, and repeats.
"""

import numpy as np

from revpref.fitting import howard
from revpref.fitting.planes import Arcs, PlaneGraph, Units, rounding_error
from revpref.support.arrays import Array
from revpref.support.display import SILENT, Status
from revpref.support.errors import SolverError

_NEIGHBOURS = 4
_NEW_ARCS = 3
_ARC_VISITS_PER_CALL = 100_000_000  # Python regains control this often, so Ctrl-C works.
_MOST_ROWS_IN_FULL = 700


class CycleSearch:
    """The search for the worst cycle, and the lowest offsets that it allows; ``backward``, the highest."""

    def __init__(self, planes: PlaneGraph, cycle: Array, weights: Array, *, backward: bool = False) -> None:
        self.planes, self.backward = planes, backward
        if backward:
            cycle, weights = cycle[::-1], np.roll(weights, -1)[::-1]
        self.policy = howard.policy_on(cycle, weights, planes.count, planes.rounding)
        howard.evaluate(self.policy, planes.points, planes.slopes, backward)
        self.graph = howard.Graph(np.zeros(planes.count + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0))

    @property
    def cycle(self) -> Array:
        """The worst cycle, in the direction of its arcs."""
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
        """Return the highest offsets that the cycle allows, and their rounding error."""
        cycle, graph = self.cycle, self.graph
        search = CycleSearch(self.planes, cycle, self.policy.weights[cycle], backward=True)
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
    search = CycleSearch(planes, planes.owners[cycle.rows], planes.weights(cycle))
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
        return -units.scale * howard.complete_cycle_means(x, p, x @ p.T, orders, rounding_error(x, p))
    return units.scale * np.array([worst_cycle(PlaneGraph(x[order], p, np.arange(len(x)))).margin for order in orders])
