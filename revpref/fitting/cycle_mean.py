"""The graph solver of LP (8), which finds the largest cycle mean by Howard's policy iteration.

It solves a sparse part of the graph, scans all pairs, adds what is violated, and repeats.
"""

import itertools

import numpy as np

from revpref.fitting import howard
from revpref.fitting.planes import Arcs, PlaneGraph, Units, rounding_error
from revpref.support.arrays import Array, row_dots
from revpref.support.display import SILENT, Status
from revpref.support.errors import SolverError

_NEIGHBOURS = 4
_NEW_ARCS = 3
_NEAR_SHARE, _FEWEST_NEAR = 0.3, 500
_ARC_VISITS_PER_CALL = 100_000_000  # Python regains control this often, so Ctrl-C works.
_MOST_PLANES_ALL_JOINED = 60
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
        stage = "Centring the intercepts" if self.backward else "Finding the worst cycle"
        scanned = np.full(planes.count, -np.inf)  # The potential at which each plane was last scanned.
        earlier = scanned.copy()
        margin = self.margin if self.backward else np.nan  # Going forward, it is still unknown.
        staged = False
        for scans in itertools.count():
            if len(tails):
                ends = (heads, tails) if self.backward else (tails, heads)
                self.graph = howard.with_arcs(self.graph, *ends, weights)
                self._improve(status, f"{stage}: scan {scans + 1}, {len(tails):,} new pairs")
            # Under one margin potentials only rise, and a plane that stayed put can break nothing new.
            potentials = self.policy.potentials - self.policy.potentials[self.cycle.min()]
            error = self.rounding / 4
            settled = abs(self.margin - margin) <= error and (potentials >= earlier - error).all()
            if not settled:
                scanned[:], earlier[:], margin = -np.inf, -np.inf, self.margin
            np.maximum(earlier, potentials, out=earlier)
            waiting = potentials > scanned + error
            if not waiting.any():
                return
            if settled and not staged:
                waiting, staged = self._nearest(waiting), True
            scanned[waiting] = potentials[waiting]
            arcs = scan(self.offsets, self.margin - self.rounding, _NEW_ARCS, waiting)
            tails = arcs.tails
            heads = planes.owners[arcs.rows]
            weights = planes.weights(arcs)

    def _nearest(self, waiting: Array) -> Array:
        """Paths lead away from the cycle, so the planes far from it wait a scan. They would only rise again."""
        most = max(int(_NEAR_SHARE * self.planes.count), _FEWEST_NEAR)
        if np.count_nonzero(waiting) <= 2 * most:
            return waiting
        points, slopes, root = self.planes.points, self.planes.slopes, self.policy.root[0]
        distances = np.where(waiting, row_dots(points - points[root], slopes - slopes[root]), np.inf)
        return distances <= np.partition(distances, most)[most]

    def _improve(self, status: Status, text: str) -> None:
        sweeps = 2 * max(1, _ARC_VISITS_PER_CALL // (2 * len(self.graph.tails)))
        planes, done = self.planes, sweeps
        while done == sweeps:
            status(text)
            done = howard.improve(self.graph, self.policy, planes.points, planes.slopes, self.backward, sweeps)


def worst_cycle(planes: PlaneGraph, status: Status = SILENT, start: tuple[Arcs, Arcs] | None = None) -> CycleSearch:
    """Solve LP (8). ``start`` is a cycle believed worst, in order, and the arcs known to matter."""
    status("Finding the worst cycle")
    if start is None:
        if planes.count <= _MOST_PLANES_ALL_JOINED:
            near, opposite = planes.successors(planes.count)
        elif planes.count < 4 ** planes.x.shape[1]:
            # With too few points to fill their space, true neighbours cost more to find than they save.
            near, opposite = planes.successors(_NEIGHBOURS)
        else:
            near, opposite = planes.neighbours(_NEIGHBOURS)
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
