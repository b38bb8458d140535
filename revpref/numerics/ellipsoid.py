"""The ellipsoid method: slow, but unmoved by kinks and units, and it bounds its own error."""

from collections.abc import Callable

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.regions import BINDING, Polyhedron
from revpref.support.arrays import EPS, Array, show
from revpref.support.errors import SolverError

# Gaps, as shares of the objective's size: where the search stops, and what it must at least have reached.
_EXACT_GAP, _DIFFERENCED_GAP, _SETTLED_GAP = 1e-15, 1e-13, 1e-8
# Radii: one that ends the search, and those that pin the optimum down beside itself and beside the box.
_COLLAPSED, _PINNED, _PINNED_IN_BOX = 1e-20, 1e-7, 1e-12
# A stall beside a corner is rounding if its gap and radius are within these shares of spending and of the box.
_CORNER_GAP, _CORNER_RADIUS = 1e-12, 1e-10
# Caps, without which a vast box would pass real error off as rounding.
_MOST_WIDTH, _MOST_SPENDING = 1e6, 1e3
# The answer moves onto any bound within these shares of the box, if that is no worse.
_SNAPPING = 1e-7, 1e-10
_CUTS_PER_ENTRY = 200  # The most cuts, for each number that defines the ellipsoid.
_TINY = 1e-300


class _Ellipsoid:
    """The points centre + axes @ u with |u| <= 1. Every cut keeps an optimum inside."""

    def __init__(self, domain: Polyhedron) -> None:
        self.centre = domain.centre.copy()
        self.axes = np.sqrt(domain.dimension) * (domain.upper - domain.lower)[:, None] * domain.affine_basis()
        self.rank = self.axes.shape[1]

    def within(self, distances: Array) -> bool:
        return bool(np.all(np.linalg.norm(self.axes, axis=1) <= distances))

    def cut(self, normal: Array, depth: float) -> None:
        """Keep the points with normal.u <= -depth |normal|."""
        n, direction = self.rank, normal / np.linalg.norm(normal)
        along = self.axes @ direction
        self.centre = self.centre - (1 + n * depth) / (n + 1) * along
        across = n * np.sqrt((1 - depth**2) / (n**2 - 1)) if n > 1 else 1.0
        self.axes = across * self.axes + (n * (1 - depth) / (n + 1) - across) * np.outer(along, direction)


def minimize(function: Convex, domain: Polyhedron, slope: Array, *, exact: bool) -> Array:
    """Minimise over a bounded domain, from ``exact`` subgradients or else from values alone."""
    ellipsoid, rng = _Ellipsoid(domain), np.random.default_rng(0)
    n = ellipsoid.rank
    moving = np.eye(domain.dimension)[domain.lower < domain.upper]
    walls = np.vstack([domain.rows, moving, -moving])
    limits = np.r_[domain.limits, moving @ domain.upper, -moving @ domain.lower]
    clearance = 0.0 if exact else 0.3 / max(n, 2)  # Room for differences, as a share of the ellipsoid.

    def objective(x: Array) -> Array:
        return function.convex_value(np.clip(x, domain.lower, domain.upper)) - x @ slope

    width = domain.upper - domain.lower
    capped_width = np.minimum(width, _MOST_WIDTH)
    wanted_gap = _EXACT_GAP if exact else _DIFFERENCED_GAP
    best, least = ellipsoid.centre, np.inf
    gap, size = np.inf if n else 0.0, 0.0
    for _ in range(_CUTS_PER_ENTRY * n * (n + 1)):
        normals = walls @ ellipsoid.axes
        reach = np.linalg.norm(normals, axis=1)
        depths = (walls @ ellipsoid.centre - limits) / (reach + _TINY)
        wall = int(np.argmax(depths))
        if depths[wall] >= -clearance:
            if reach[wall] <= 100 * EPS * np.abs(walls[wall]) @ np.abs(ellipsoid.centre):
                break
            ellipsoid.cut(normals[wall], min(depths[wall], 0.5))
            continue
        value = objective(ellipsoid.centre[None])[0]
        if not np.isfinite(value):
            raise SolverError(
                f"cannot find the optimum: the function is not finite at {show(ellipsoid.centre)}, inside its domain."
            )
        size = abs(value) + 2 * np.abs(slope) @ np.abs(ellipsoid.centre)
        if exact:
            point = np.clip(ellipsoid.centre, domain.lower, domain.upper)
            normal = (function.convex_gradient(point[None])[0] - slope) @ ellipsoid.axes
            depth = 0.0
            gap = float(np.linalg.norm(normal))
        else:
            normal, depth, gap = _differenced_cut(objective, ellipsoid, clearance, 4 * EPS * size, rng)
        if value <= least + 4 * EPS * size:
            best, least = ellipsoid.centre, min(value, least)
        if not gap > wanted_gap * size or depth <= -1 / n or ellipsoid.within(_COLLAPSED * capped_width):
            break
        ellipsoid.cut(normal, depth)
    # Where the optimal value is 0 no gap is small beside it, but the ellipsoid itself pins the optimum down.
    settled = gap <= _SETTLED_GAP * size or ellipsoid.within(_PINNED * np.abs(best) + _PINNED_IN_BOX * capped_width)
    # Beside a corner, a formula such as log(1 + x) rounds its last digits away, and the search stalls on them.
    spending = min(np.abs(slope) @ width, _MOST_SPENDING)
    rounding = 100 * gap if gap <= _CORNER_GAP * spending and ellipsoid.within(_CORNER_RADIUS * width) else 0.0
    for nearness in _SNAPPING:
        snapped = np.where(best - domain.lower <= nearness * width, domain.lower, best)
        snapped = np.where(domain.upper - best <= nearness * width, domain.upper, snapped)
        cornered = rounding > 0 and np.all((snapped == domain.lower) | (snapped == domain.upper))
        if (settled or cornered) and domain.contains(snapped[None], BINDING)[0]:
            ceiling = least + _DIFFERENCED_GAP * size + (rounding if cornered else 0.0)
            if objective(domain.nudged(snapped)[None])[0] <= ceiling:
                return snapped
    if not settled:
        raise SolverError(
            f"cannot find the optimum: near {show(best)} the search stalled up to {gap:.3g} short. "
            f"The function may be noisy, or not {function.shape}. `revpref check` can tell."
        )
    return np.clip(best, domain.lower, domain.upper)


def _differenced_cut(
    objective: Callable[[Array], Array], ellipsoid: _Ellipsoid, clearance: float, noise: float, rng: np.random.Generator
) -> tuple[Array, float, float]:
    """Return a cut's normal and depth, and a bound on how far the centre is from optimal.

    Differences run along the ellipsoid's own axes, so they shrink with it and seldom straddle a kink. By
    convexity, each true slope lies between the forward and the backward difference.
    """
    n = ellipsoid.rank
    offset, step, gap = np.zeros(n), clearance / 8, np.inf
    for attempt in range(12):
        point = ellipsoid.centre + ellipsoid.axes @ offset
        values = objective(np.vstack([point + step * ellipsoid.axes.T, point - step * ellipsoid.axes.T, point]))
        ahead, behind = values[:n], values[n:-1]
        normal = (ahead - behind) / (2 * step)
        doubt = np.linalg.norm(np.maximum(np.abs(ahead + behind - 2 * values[-1]) - noise, 0)) / (2 * step)
        length = float(np.linalg.norm(normal))
        gap = min(gap, length + doubt)
        if length <= 2 * noise / step:
            if doubt <= length or attempt > 2:
                break
        elif (depth := (-normal @ offset - doubt) / length) > -0.5 / n:
            return normal, depth, gap
        offset = rng.normal(size=n)
        offset *= clearance / 2 / np.linalg.norm(offset)
        step /= 1.5
    return normal, -1.0, gap
