"""Best responses under a maximum of planes, as linear programs: by a dense dual simplex, or else by HiGHS."""

import numpy as np
from scipy import sparse

from revpref.numerics.convex import MaxOfPlanes
from revpref.numerics.programs import LinearProgram, Unbounded
from revpref.numerics.regions import HullRegion, Polyhedron
from revpref.support.arrays import Array
from revpref.support.compiled import kernel, kernel_taking

_MOST_GOODS_WALKED = 20
_PIVOTS_PER_VARIABLE = 50
_ON_BOUND = 1e-13
_TOLERANCE = 1e-11
_LEAST_PIVOT = 1e-9


def planar_choices(function: MaxOfPlanes, domain: HullRegion | Polyhedron, slopes: Array) -> Array:
    """Minimise height - s.x with the height above every plane. Variables are in units of the domain's size."""
    centre, width = domain.centre, domain.upper - domain.lower
    unit = np.where(np.isfinite(width) & (width > 0), width, np.maximum(np.abs(centre), 1.0))
    common = function.tilts.mean(axis=0)
    tilts = (function.tilts - common) * unit * (width > 0)
    heights = function.heights(centre)
    size = np.abs(tilts).max() or 1.0
    planes = np.column_stack([tilts / size, -np.ones(len(tilts))])
    limits = (heights.max() - heights) / size
    costs = np.column_stack([(common - slopes) * unit * (width > 0) / size, np.ones(len(slopes))])
    lower = np.r_[(domain.lower - centre) / unit, -np.inf]
    upper = np.r_[(domain.upper - centre) / unit, np.inf]

    if isinstance(domain, HullRegion):
        count, goods = domain.points.shape
        mixes = np.vstack([((domain.points - centre) / unit).T, np.ones(count)])
        picks = sparse.diags_array(np.r_[-np.ones(goods), 0.0])
        rows = sparse.block_array([[sparse.csr_array(planes), None], [picks, sparse.csr_array(mixes)]])
        levels = np.r_[np.zeros(goods), 1.0]
        row_bounds = np.r_[np.full(len(planes), -np.inf), levels], np.r_[limits, levels]
        program = LinearProgram(rows, *row_bounds, np.r_[np.full(goods + 1, -np.inf), np.zeros(count)], np.inf)
        weights = np.maximum([program.minimize(np.r_[cost, np.zeros(count)])[-count:] for cost in costs], 0)
        return np.clip(weights @ domain.points / weights.sum(axis=1, keepdims=True), domain.lower, domain.upper)

    walls, wall_limits = domain.inequalities
    room = wall_limits - walls @ centre
    norms = np.abs(walls * unit).max(axis=1, initial=0)
    rows = np.vstack([planes, np.column_stack([walls * unit / norms[:, None], np.zeros(len(walls))])])
    limits = np.r_[limits, room / norms]
    vertices = np.full(costs.shape, np.nan)
    if domain.bounded and domain.dimension <= _MOST_GOODS_WALKED:
        axes = np.eye(domain.dimension, domain.dimension + 1)
        vertices = _dual_simplex(np.vstack([axes, -axes, rows]), np.r_[upper[:-1], -lower[:-1], limits], costs)
    if len(open_rows := np.flatnonzero(np.isnan(vertices[:, 0]))):
        program = LinearProgram(rows, -np.inf, limits, lower, upper)
        for row in open_rows:
            try:
                vertices[row] = program.minimize(costs[row])
            except Unbounded:
                vertices[row] = np.inf
    z = vertices[:, :-1]
    x = np.where(z >= upper[:-1] - _ON_BOUND, domain.upper, centre + z * unit)
    x = np.where(z <= lower[:-1] + _ON_BOUND, domain.lower, x)
    return np.where(np.isinf(z), np.inf, x)


@kernel_taking(lambda rows, limits, costs: rows.size * costs.size)
def _dual_simplex(rows: Array, limits: Array, costs: Array) -> Array:
    """Minimise each cost.(x, height) with rows.(x, height) <= limits; NaN where unsure.

    The first rows must be the upper bounds of x, its lower bounds, and then a plane, whose last entry is -1.
    """
    count, n = rows.shape
    vertices = np.full(costs.shape, np.nan)
    basis, inverse = np.empty(n, np.int64), np.empty((n, n))
    point, prices, mix = np.empty(n), np.empty(n), np.empty(n)
    for task in range(len(costs)):
        # Under the first plane alone, a corner of the box is optimal.
        cost, plane = costs[task], 2 * (n - 1)
        inverse[:] = 0.0
        basis[n - 1], inverse[n - 1, n - 1] = plane, -1.0
        for k in range(n - 1):
            side = 1.0 if cost[k] + rows[plane, k] < 0 else -1.0
            basis[k] = k if side > 0 else n - 1 + k
            inverse[k, k], inverse[n - 1, k] = side, side * rows[plane, k]
        for _ in range(_PIVOTS_PER_VARIABLE * n):
            point[:], prices[:], mix[:] = 0.0, 0.0, 0.0
            for a in range(n):
                for b in range(n):
                    point[a] += inverse[a, b] * limits[basis[b]]
                    prices[b] -= inverse[a, b] * cost[a]
            entering, worst = -1, _TOLERANCE
            for row in range(count):
                excess = -limits[row]
                for k in range(n):
                    excess += rows[row, k] * point[k]
                if excess > worst:
                    entering, worst = row, excess
            if entering < 0:
                if _is_optimal(rows, limits, cost, basis, point, prices):
                    for k in range(n):
                        vertices[task, k] = point[k]
                break
            leaving, least = -1, np.inf
            for b in range(n):
                for a in range(n):
                    mix[b] += rows[entering, a] * inverse[a, b]
                if mix[b] > _LEAST_PIVOT and prices[b] / mix[b] < least:
                    leaving, least = b, prices[b] / mix[b]
            if leaving < 0:
                break
            basis[leaving] = entering
            for a in range(n):
                pivot = inverse[a, leaving] / mix[leaving]
                for b in range(n):
                    inverse[a, b] -= pivot * mix[b]
                inverse[a, leaving] = pivot
    return vertices


@kernel
def _is_optimal(rows: Array, limits: Array, cost: Array, basis: Array, point: Array, prices: Array) -> bool:
    """Check a feasible vertex against the data, since the updated inverse may have drifted."""
    for a in range(len(basis)):
        force, slack, size = cost[a], limits[basis[a]], 1 + abs(cost[a])
        for b in range(len(basis)):
            force += prices[b] * rows[basis[b], a]
            slack -= rows[basis[a], b] * point[b]
        if not (abs(force) <= _TOLERANCE * size and abs(slack) <= _TOLERANCE and prices[a] >= -_TOLERANCE):
            return False
    return True
