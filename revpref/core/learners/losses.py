"""Minimising the convex losses of a model that is linear in its weights, directly or by cutting planes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class GradientLoss:
    """Residuals ``slopes - (levels * w) @ directions`` per round and good, counting what the choice identifies."""

    levels: Array
    """Each feature's gradient is a fixed direction, times a level that depends on the round."""
    directions: Array
    slopes: Array
    projectors: Array | None
    """Per round, on the face of a simplex or polytope that holds the choice."""
    may_exceed: Array
    may_fall_short: Array
    """At a bound of a box, the observed slope only limits the true one from one side."""
    squared: bool

    @classmethod
    def of(
        cls,
        levels: Array,
        directions: Array,
        x: Array,
        slopes: Array,
        domain: Polyhedron,
        unit: Array,
        *,
        squared: bool,
    ) -> "GradientLoss":
        """Measure each good's error per ``unit`` of that good."""
        directions, slopes = directions * unit, slopes * unit
        if isinstance(domain, BoxRegion):
            at_lower, at_upper = domain.at_bounds(x)
            return cls(levels, directions, slopes, None, at_upper, at_lower, squared)
        projectors, never = domain.free_projectors(x), np.zeros(x.shape, bool)
        if np.ptp(unit):
            projectors = projectors / np.where(unit > 0, unit, np.inf)[:, None]
            projectors = projectors @ np.linalg.pinv(projectors, rcond=1e-12)
        return cls(levels, directions, slopes, projectors, never, never, squared)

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
                yield (used := np.flatnonzero(along)), self.levels[:, used] * along[used]
            else:
                yield np.arange(len(along)), self.levels * (self.projectors[:, good] @ self.directions.T)

    def _plain(self) -> Array:
        """Mark the residuals that need no variable of their own: squared ones that count on both sides."""
        return ~self.may_exceed & ~self.may_fall_short & self.squared

    def check_size(self) -> None:
        widths = np.count_nonzero(self.directions, axis=0) if self.projectors is None else len(self.directions)
        sides = np.sum([~self.may_exceed & ~self._plain(), ~self.may_fall_short & ~self._plain()], axis=(0, 1))
        _PROGRAM_ENTRIES.check(np.sum(sides * widths))

    def minimize(self, penalty: float | Array, lower: Array) -> Array:
        """Minimise the mean loss plus the sum of penalty * w^2, as a quadratic program."""
        count, width = self.levels.shape
        targets = self._projected(self.slopes)
        unit = float(np.sqrt(np.mean(targets**2))) or 1.0
        curvature = np.diag(np.full(width, 2.0 * count * penalty * (1 if self.squared else unit)))
        cost, plain, blocks = np.zeros(width), self._plain(), []
        over, under = ~self.may_exceed & ~plain, ~self.may_fall_short & ~plain
        for (used, design), wanted, summed, slacked in zip(self._designs(), targets.T, plain.T, (over | under).T):
            curvature[np.ix_(used, used)] += design[summed].T @ design[summed]
            cost[used] -= wanted[summed] @ design[summed] / unit
            blocks.append(sparse.csr_array(design[slacked]) @ sparse.eye_array(width, format="csr")[used])
        design, slacked = sparse.vstack(blocks, format="csr"), (over | under).T
        over = over.T[slacked]
        under = under.T[slacked]
        wanted = targets.T[slacked] / unit
        size = int(slacked.sum())
        slacks = sparse.eye_array(size, format="csr")
        weights = minimize_quadratic(
            sparse.block_diag([curvature, slacks * self.squared]),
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
