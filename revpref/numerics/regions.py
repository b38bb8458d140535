"""Convex sets as solvers see them: unchecked, and on many rows at once."""

from abc import ABC, abstractmethod

import numpy as np

from revpref.numerics.linear import LinearProgram
from revpref.support.arrays import Array, spread


class Region(ABC):
    """A convex set inside the box from ``lower`` to ``upper``."""

    lower: Array
    upper: Array
    centre: Array
    """A point well inside. Flows have none."""

    @property
    def dimension(self) -> int:
        return len(self.lower)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.upper - self.lower).all())

    @abstractmethod
    def contains(self, x: Array, tolerance: float) -> Array: ...

    def nearest(self, x: Array) -> Array:
        """Return what a noisy record of each choice is rounded to."""
        return np.clip(x, self.lower, self.upper)

    def free_directions(self, x: Array) -> Array:
        """Return orthonormal columns spanning every direction in which one choice may be able to move both ways."""
        return np.eye(self.dimension)

    def _within_bounds(self, x: Array, tolerance: float) -> Array:
        width = self.upper - self.lower
        room = tolerance * (np.abs(x) + np.where(np.isfinite(width), width, 1.0))
        return np.all((x >= self.lower - room) & (x <= self.upper + room), axis=1)


class HullRegion(Region):
    def __init__(self, points: Array) -> None:
        self.points, self.centre = points, points.mean(axis=0)
        self.lower, self.upper = points.min(axis=0), points.max(axis=0)

    def contains(self, x: Array, tolerance: float) -> Array:
        count, width = self.points.shape
        unit = spread(self.points) + np.abs(self.centre) * 1e-3
        mixes = np.vstack([((self.points - self.centre) / unit).T, np.ones(count)])
        misses = np.eye(width + 1, width)
        program = LinearProgram(np.hstack([mixes, misses, -misses]), 1.0, 1.0, 0.0, np.inf)
        cost = np.r_[np.zeros(count), np.ones(2 * width)]
        distances = []
        for target in (x - self.centre) / unit:
            for row, level in enumerate(target):
                program.bound_row(row, level, level)
            distances.append(cost @ program.minimize(cost))
        return np.array(distances) <= width * max(tolerance, 1e-9)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        chosen = self.points[rng.integers(len(self.points), size=(count, 3))]
        return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), chosen)
