"""Minimising the convex losses of a model that is linear in its weights, directly or by cutting planes."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import optimize, sparse

from revpref.numerics.programs import minimize_quadratic
from revpref.numerics.regions import BoxRegion, Polyhedron
from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.support.limits import Limit

_PROGRAM_ENTRIES = Limit(
    "entries in the exact program", 40_000_000, 'Use fewer rounds or ridges, method="sgd", or Smooth.'
)
_MOST_CUTS = 400


class GradientLoss:
    """Residuals ``slopes - (levels * w) @ directions`` per round and good, counting what the choice identifies.

    Each feature's gradient is a fixed direction, times a level that depends on the round. Each good's error is
    measured per ``unit`` of that good.
    """

    def __init__(
        self, levels: Array, directions: Array, x: Array, slopes: Array, domain: Polyhedron, unit: Array, squared: bool
    ) -> None:
        self.levels, self.squared = levels, squared
        self.directions, self.slopes = directions * unit, slopes * unit
        self.projectors: Array | None = None
        if isinstance(domain, BoxRegion):  # At a bound, the observed slope only limits the true one from one side.
            self.may_fall_short, self.may_exceed = domain.at_bounds(x)
            return
        self.may_fall_short = self.may_exceed = np.zeros(x.shape, bool)
        # Per round, only the part counts that lies along the face of the simplex or polytope that holds the choice.
        self.projectors = domain.free_projectors(x)
        if np.ptp(unit):
            scaled = self.projectors / np.where(unit > 0, unit, np.inf)[:, None]
            self.projectors = scaled @ np.linalg.pinv(scaled, rcond=1e-12)

    def _projected(self, rows: Array) -> Array:
        return rows if self.projectors is None else np.einsum("nij,nj->ni", self.projectors, rows)

    def _residuals(self, weights: Array) -> Array:
        residuals = self._projected(self.slopes - (self.levels * weights) @ self.directions)
        return np.where(np.where(residuals > 0, self.may_exceed, self.may_fall_short), 0.0, residuals)

    def losses(self, weights: Array) -> Array:
        residuals = self._residuals(weights)
        return np.sum(residuals**2 / 2 if self.squared else np.abs(residuals), axis=1)

    def subgradient(self, weights: Array) -> Array:
        residuals = self._residuals(weights)
        pulls = self._projected(residuals if self.squared else np.sign(residuals))
        return -np.mean(self.levels * (pulls @ self.directions.T), axis=0)

    def _designs(self) -> Iterator[tuple[Array, Array]]:
        """Yield per good the features that bear on it, and their gradients in each round."""
        for good, along in enumerate(self.directions.T):
            if self.projectors is None:
                used = np.flatnonzero(along)
                yield used, self.levels[:, used] * along[used]
            else:
                yield np.arange(len(along)), self.levels * (self.projectors[:, good] @ self.directions.T)

    def _roles(self) -> tuple[Array, Array, Array]:
        """Mark the residuals that need no slack (squared, and two-sided), then those with one above, and below."""
        plain = ~self.may_exceed & ~self.may_fall_short & self.squared
        return plain, ~self.may_exceed & ~plain, ~self.may_fall_short & ~plain

    def check_size(self) -> None:
        widths = np.count_nonzero(self.directions, axis=0) if self.projectors is None else len(self.directions)
        _, over, under = self._roles()
        _PROGRAM_ENTRIES.check(np.sum((over.sum(axis=0) + under.sum(axis=0)) * widths))

    def minimize(self, penalty: float | Array, lower: Array) -> Array:
        """Minimise the mean loss plus the sum of penalty * w^2, as a quadratic program."""
        count, width = self.levels.shape
        targets = self._projected(self.slopes)
        unit = float(np.sqrt(np.mean(targets**2))) or 1.0
        curvature = np.diag(np.full(width, 2.0 * count * penalty * (1 if self.squared else unit)))
        cost, blocks = np.zeros(width), []
        plain, over, under = (marks.T for marks in self._roles())
        slacked = over | under
        for (used, design), wanted, summed, rows in zip(self._designs(), targets.T, plain, slacked):
            curvature[np.ix_(used, used)] += design[summed].T @ design[summed]
            cost[used] -= wanted[summed] @ design[summed] / unit
            blocks.append(sparse.csr_array(design[rows]) @ sparse.eye_array(width, format="csr")[used])
        design = sparse.vstack(blocks, format="csr")
        over, under = over[slacked], under[slacked]
        wanted = targets.T[slacked] / unit
        size = int(slacked.sum())
        slacks = sparse.eye_array(size, format="csr")
        weights = minimize_quadratic(
            sparse.block_diag([curvature, slacks if self.squared else 0 * slacks]),
            np.r_[cost, np.full(size, 0.0 if self.squared else 1.0)],
            sparse.block_array([[design[over], slacks[over]], [-design[under], slacks[under]]]),
            np.r_[wanted[over], -wanted[under]],
            lower=np.r_[lower, np.full(size, -np.inf if self.squared else 0.0)],
        ).x
        return unit * weights[:width]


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
    cost = np.eye(len(lower) + 1)[-1]
    while True:
        rows = np.column_stack([np.array(slopes) * unit / size, -np.ones(len(slopes))])
        limits = -np.array(offsets) / size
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
