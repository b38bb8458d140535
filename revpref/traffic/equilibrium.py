"""Solving for the flows that minimise a convex cost plus tolls, to a stated relative gap."""

from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from revpref.domains.network import Network
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array
from revpref.support.errors import InputError, SolverError
from revpref.traffic import paths as steps
from revpref.traffic.latencies import Beckmann

_MOST_ITERATIONS = 1000
_PATIENCE = 60


@dataclass(frozen=True, eq=False)
class Solved:
    flows: Array
    gap: float
    iterations: int
    paths: steps.Paths = field(repr=False)


def solve(domain: Network, cost: Convex, tolls: Array, gap: float, start: steps.Paths | None = None) -> Solved:
    """Alternate shortest paths, which also measure the gap, with shifts of flow among the known paths."""
    count = domain.dimension
    if start is None or not cost.from_user:
        free_flow = _link_costs(domain, cost, np.zeros(count), tolls)
        start = start or steps.with_shortest(domain.roads, steps.no_paths(domain.roads), free_flow)[0]
    paths, best, least_total, best_iteration = start, np.inf, np.inf, 0
    for iteration in range(_MOST_ITERATIONS):
        flows = steps.link_flows(paths, count)
        costs = _link_costs(domain, cost, flows, tolls)
        paths, shortest = steps.with_shortest(domain.roads, paths, costs)
        total = float(flows @ costs)
        reached = max(1 - shortest / total, 0.0) if total > 0 else 0.0
        if reached <= gap:
            return Solved(flows, reached, iteration, paths)
        if reached < 0.9 * best or total < 0.9 * least_total:
            best, least_total, best_iteration = min(best, reached), min(least_total, total), iteration
        elif iteration > best_iteration + _PATIENCE:
            break
        _shift(cost, paths, flows, costs, tolls, total * max(0.02 * reached, 0.2 * gap), iteration)
    raise SolverError(
        f"the equilibrium stalled at a relative gap of {best:.2g}, short of {gap:.2g}. "
        "Allow a larger gap, or check that the cost is convex and smooth."
    )


def _link_costs(domain: Network, cost: Convex, flows: Array, tolls: Array) -> Array:
    with np.errstate(all="ignore"):
        latencies = cost.convex_gradient(flows[None])[0]
    costs = latencies + tolls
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


@singledispatch
def _shift(
    cost: Convex, paths: steps.Paths, flows: Array, costs: Array, tolls: Array, wanted: float, iteration: int
) -> None:
    """Equalise under a quadratic model of a user's cost, then go as far that way as truly helps."""
    with np.errstate(all="ignore"):
        hessian = sparse.csr_array(cost.link_hessian(flows))
        before = paths.flows.copy()
        steps.equalize_quadratic(paths, costs, hessian.indptr, hessian.indices, hessian.data, wanted)
        move = steps.link_flows(paths._replace(flows=paths.flows - before), len(flows))

        def slope(share: float) -> float:
            return float((cost.convex_gradient(np.maximum(flows + share * move, 0)[None])[0] + tolls) @ move)

        start = slope(0.0)
        if start < 0 and slope(1.0) > -0.3 * start:
            paths.flows[:] = before + brentq(slope, 0.0, 1.0, xtol=1e-9, rtol=0.05) * (paths.flows - before)


@_shift.register
def _shift_exactly(
    cost: Beckmann, paths: steps.Paths, flows: Array, costs: Array, tolls: Array, wanted: float, iteration: int
) -> None:
    terms = np.stack(np.broadcast_arrays(cost.coefficients, cost.powers, cost.capacities[:, None]), axis=2)
    steps.equalize(paths, flows, terms, tolls, wanted, 10 + 10 * iteration)


def sensitivity_root(domain: Network, cost: Convex, flows: Array, tolls: Array) -> Array:
    """Return R such that a small change in link costs moves the equilibrium by -R R' times it."""
    directions = domain.tied_directions(flows, cost.convex_gradient(flows[None])[0] + tolls)
    bends, axes = np.linalg.eigh(directions.T @ (cost.link_hessian(flows) @ directions))
    return directions @ axes / np.sqrt(np.maximum(bends, 1e-9 * bends.max(initial=0)) + 1e-300)
