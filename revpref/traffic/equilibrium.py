"""Solving for the flows that minimise a convex cost plus tolls, to a stated relative gap.

Flow shifts between two paths at a time. That creeps where slopes differ by many orders of magnitude. Several pairs
must then move together, so that their shifts cancel on the steep links.
"""

import sys
import time
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from revpref.numerics.convex import Convex
from revpref.support.arrays import Array
from revpref.support.errors import InputError, SolverError
from revpref.traffic import elastic
from revpref.traffic import paths as steps
from revpref.traffic.joint_shift import shift_jointly
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Network
from revpref.traffic.paths import FIXED_TRIPS, Curves, Paths

_MOST_ITERATIONS = 1000
_PATIENCE = 60
_PATIENT_WORK = 1_000_000_000
_PROGRESS = 0.9  # A gap or a total cost below this share of the best so far renews the patience.
_PLAIN_ITERATIONS, _IDLE_ITERATIONS = 8, 4
_SLOW_FALL = 0.4
_NEARLY_SOLVED = 1e-4
_EXCESS_OF_REACHED, _EXCESS_OF_WANTED = 0.02, 0.2  # Shifts stop at the larger of these shares of the two gaps.
_SWEEPS_PER_ITERATION, _SWEEPS_AFTER_JOINT_SHIFT = 10, 20
_JOINT_SHIFT_WORK = _PATIENT_WORK // 5
_OVERSHOOT = 0.3  # Of the slope at the start of a move, and of the opposite sign.
_SECONDS_BETWEEN_LINES = 2.0
_SILENT_ITERATIONS = 4  # They may be spent compiling, and most solves need no more, so never read the clock.


@dataclass(frozen=True, eq=False)
class Solved:
    flows: Array
    gap: float
    iterations: int
    paths: Paths = field(repr=False)
    pair_costs: Array = field(repr=False)
    """What each pair's cheapest route costs, tolls included."""
    curves: Curves | None = field(repr=False)
    """How the trips answer their costs, unless they are fixed."""

    def curves_at(self, elasticity: float) -> Curves | None:
        """Return the demand curves of this elasticity that pass through an untolled equilibrium."""
        return Curves(steps.pair_trips(self.paths), self.pair_costs, float(elasticity)) if elasticity else None


@dataclass
class _Course:
    """How one solve is going. Work is counted in links visited, so that no answer depends on the machine's speed."""

    iteration: int = 0
    reached: float = np.inf
    total: float = np.inf
    best: float = np.inf
    least_total: float = np.inf
    best_iteration: int = 0
    swept_in_vain: bool = False
    creeping: bool = False
    """Whether shifts between two paths at a time have stopped paying."""
    work: int = 0
    gap_when_halved: float = np.inf
    work_when_halved: int = 0
    due: float = np.inf

    def note(self, iteration: int, reached: float, total: float, gap: float) -> None:
        if reached < _PROGRESS * self.best or total < _PROGRESS * self.least_total:
            self.best = min(self.best, reached)
            self.least_total = min(self.least_total, total)
            self.best_iteration = iteration
        if reached < self.gap_when_halved / 2:
            self.gap_when_halved, self.work_when_halved = reached, self.work
        slow = self.swept_in_vain and _SLOW_FALL * self.reached < reached < _NEARLY_SOLVED
        self.creeping |= slow and iteration >= _PLAIN_ITERATIONS
        # Pairs that undo each other's shifts can each look balanced when a sweep reaches them.
        self.creeping |= reached < _NEARLY_SOLVED and iteration > self.best_iteration + _IDLE_ITERATIONS
        self.iteration, self.reached, self.total = iteration, reached, total
        if iteration == _SILENT_ITERATIONS:
            self.due = time.thread_time() + _SECONDS_BETWEEN_LINES
        elif iteration > _SILENT_ITERATIONS and time.thread_time() > self.due and sys.stderr is not None:
            # Whole lines, since several threads or worker processes may share the terminal with a progress bar.
            print(f"Equilibrium: gap {reached:.1e} after {iteration} iterations, aiming at {gap:.0e}", file=sys.stderr)
            self.due = time.thread_time() + _SECONDS_BETWEEN_LINES

    @property
    def stalled(self) -> bool:
        in_vain = self.work - self.work_when_halved > max(self.work_when_halved, _PATIENT_WORK)
        return in_vain or self.iteration > self.best_iteration + _PATIENCE


def solve(
    domain: Network, cost: Convex, tolls: Array, gap: float, start: Paths | None = None, curves: Curves | None = None
) -> Solved:
    """Alternate shortest paths, which also measure the gap, with shifts of flow among the known paths.

    With ``curves``, the gap also counts the cost of the trips by which each pair is off its curve.
    """
    count = domain.dimension
    if start is None or not cost.from_user:
        free_flow = _link_costs(domain, cost, np.zeros(count), tolls)
        start = start or steps.with_shortest(domain.roads, steps.no_paths(domain.roads), free_flow)[0]
    paths, course = start, _Course()
    for iteration in range(_MOST_ITERATIONS):
        flows = steps.link_flows(paths, count)
        costs = _link_costs(domain, cost, flows, tolls)
        paths, pair_costs = steps.with_shortest(domain.roads, paths, costs)
        total = float(flows @ costs)
        reached = _excess(domain, paths, pair_costs, total, curves) / total if total > 0 else 0.0
        if reached <= gap:
            if curves is not None:
                elastic.refuse_free_trips(domain, curves, pair_costs)
            return Solved(flows, reached, iteration, paths, pair_costs, curves)
        course.note(iteration, reached, total, gap)
        if course.stalled:
            break
        wanted = total * max(_EXCESS_OF_REACHED * reached, _EXCESS_OF_WANTED * gap)
        if isinstance(cost, Beckmann):
            _shift_exactly(cost, paths, flows, costs, tolls, curves, wanted, course)
        else:
            _shift_by_model(cost, paths, flows, costs, tolls, curves, wanted)
    raise SolverError(
        f"the equilibrium stalled at a relative gap of {course.best:.2g}, short of {gap:.2g}. "
        f"Allow a larger gap, such as gap={10.0 ** np.ceil(np.log10(course.best)):g}"
        + (", or check that the cost is convex and smooth." if cost.from_user else ".")
    )


def _excess(domain: Network, paths: Paths, pair_costs: Array, total: float, curves: Curves | None) -> float:
    if curves is None:
        return max(total - float(np.sum(domain.roads.amounts * pair_costs)), 0.0)
    trips = steps.pair_trips(paths)
    astray = np.abs(trips - elastic.wanted_trips(curves, pair_costs))
    return max(total - float(np.sum(trips * pair_costs)), 0.0) + float(np.sum(astray * pair_costs))


def _link_costs(domain: Network, cost: Convex, flows: Array, tolls: Array) -> Array:
    with np.errstate(all="ignore"):
        latencies = cost.convex_gradient(flows[None])[0]
    costs = latencies + tolls
    if 0 <= costs.min() <= costs.max() < np.inf:
        return costs
    negative = costs < -1e-12 * np.abs(latencies).max()
    if negative.any():  # Differences can put a latency of zero a little below it.
        negative &= ~(costs >= -2 * cost.gradient_error(flows))
    if (unsound := ~np.isfinite(costs) | negative).any():
        link = np.argmax(unsound)
        where = f"link {domain.names[link]} at a flow of {flows[link]:.6g}"
        if not np.isfinite(costs[link]) or tolls[link] >= 0:
            raise InputError(f"the latency of {where} is {latencies[link]:.6g}; it must be finite, and 0 or more.")
        raise InputError(
            f"a toll of {tolls[link]:.6g} makes the cost of {where} negative. "
            f"Keep it at {0.0 - latencies[link]:.6g} or more."
        )
    return np.maximum(costs, 0)


def _shift_by_model(
    cost: Convex, paths: Paths, flows: Array, costs: Array, tolls: Array, curves: Curves | None, wanted: float
) -> None:
    """Equalise under a quadratic model of a user's cost, then go as far that way as truly helps."""
    with np.errstate(all="ignore"):
        hessian = sparse.csr_array(cost.link_hessian(flows))
        before = paths.flows.copy()
        steps.equalize_quadratic(paths, costs, hessian.indptr, hessian.indices, hessian.data, wanted)
        if curves is not None:
            steps.meet_demand(paths, flows.copy(), costs, hessian.diagonal(), curves)
        moved = paths._replace(flows=paths.flows - before)
        move = steps.link_flows(moved, len(flows))

        def slope(share: float) -> float:
            paid = float((cost.convex_gradient(np.maximum(flows + share * move, 0)[None])[0] + tolls) @ move)
            if curves is None:
                return paid
            added = steps.pair_trips(moved)
            return paid - float(elastic.last_trip_worth(curves, steps.pair_trips(paths) - (1 - share) * added) @ added)

        start = slope(0.0)
        if start < 0 and slope(1.0) > -_OVERSHOOT * start:
            paths.flows[:] = before + brentq(slope, 0.0, 1.0, xtol=1e-9, rtol=0.05) * (paths.flows - before)


def _shift_exactly(
    cost: Beckmann,
    paths: Paths,
    flows: Array,
    costs: Array,
    tolls: Array,
    curves: Curves | None,
    wanted: float,
    course: _Course,
) -> None:
    sweeps = _SWEEPS_PER_ITERATION * (1 + course.iteration)
    if course.creeping and shift_jointly(paths, costs, cost.slopes(flows), course.total * course.reached):
        flows = steps.link_flows(paths, len(flows))
        sweeps = _SWEEPS_AFTER_JOINT_SHIFT
        course.work += _JOINT_SHIFT_WORK
    settled, work = steps.equalize(paths, flows, cost.table, tolls, curves or FIXED_TRIPS, wanted, sweeps)
    course.swept_in_vain = not settled
    course.work += work
