"""Minimising a convex loss plus penalty * |w|^2 from values and subgradients, to a proven gap."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from revpref.numerics.quadratic import minimize_quadratic
from revpref.support.arrays import Array
from revpref.support.errors import warn

_MOST_CUTS = 400


def minimize_with_cuts(
    loss: Callable[[Array], tuple[float, Array]], penalty: float, lower: Array, tolerance: float
) -> tuple[Array, float]:
    """Return weights and how far above the optimum they may be. The loss must be nonnegative.

    Quasi-Newton steps gather good cuts quickly; the cuts' own minimum then bounds the optimum from below.
    """
    points: list[Array] = []
    totals: list[float] = []
    slopes, offsets = [np.zeros(len(lower))], [0.0]

    def visit(weights: Array) -> tuple[float, Array]:
        value, slope = loss(weights)
        points.append(weights.copy())
        totals.append(float(value + penalty * weights @ weights))
        slopes.append(slope)
        offsets.append(value - slope @ weights)
        return totals[-1], slope + 2 * penalty * weights

    size = visit(np.zeros(len(lower)))[0]
    if size <= 0:
        return points[0], 0.0
    options = {"maxfun": _MOST_CUTS // 2, "ftol": tolerance / 1000, "gtol": 0, "maxcor": 40}
    optimize.minimize(visit, points[0], jac=True, method="L-BFGS-B", bounds=optimize.Bounds(lower), options=options)
    unit = np.abs(points[int(np.argmin(totals))]).max() or 1.0
    curvature = np.diag(np.r_[np.full(len(lower), 2 * penalty * unit**2 / size), 0.0])
    while True:
        rows = np.column_stack([np.array(slopes) * unit / size, -np.ones(len(slopes))])
        cost, limits = np.eye(len(lower) + 1)[-1], -np.array(offsets) / size
        master = minimize_quadratic(curvature, cost, rows, row_upper=limits, lower=np.r_[lower, -np.inf])
        # Any mix of cuts gives a valid bound, so the gap does not rest on the solver's accuracy.
        mix = np.maximum(master.duals, 0) / np.maximum(master.duals, 0).sum()
        tilt = mix @ np.array(slopes)
        lowest = np.maximum(-tilt / (2 * penalty), lower)
        gap = max(min(totals) - (mix @ offsets + tilt @ lowest + penalty * lowest @ lowest), 0.0)
        if gap <= tolerance * size or len(points) >= _MOST_CUTS:
            break
        visit(master.x[:-1] * unit)
    if gap > 100 * tolerance * size:
        warn(f"cutting planes stopped up to {gap:.2g} above the optimum. More regularization converges faster.")
    return points[int(np.argmin(totals))], float(gap)
