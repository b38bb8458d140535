"""A dense dual simplex for few goods and many planes, where a call to HiGHS costs more than the solve."""

import numpy as np

from revpref.support.arrays import Array
from revpref.support.compiled import kernel

_TOLERANCE = 1e-11
_LEAST_PIVOT = 1e-9


def walk_vertices(rows: Array, limits: Array, lower: Array, upper: Array, costs: Array) -> Array:
    """Minimise each cost.(x, height) with rows.(x, height) <= limits and x in a box; NaN where unsure.

    The first row must be a plane: its last entry is -1.
    """
    axes = np.eye(len(lower), len(lower) + 1)
    return _walk(np.vstack([axes, -axes, rows]), np.r_[upper, -lower, limits], costs)


@kernel
def _walk(rows: Array, limits: Array, costs: Array) -> Array:
    count, n = rows.shape
    found = np.full(costs.shape, np.nan)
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
        for _ in range(50 * n):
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
                        found[task, k] = point[k]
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
    return found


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
