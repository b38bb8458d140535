"""The convex hull of observed choices: the domain of a twin that has no other bound."""

import numpy as np

from revpref.domains.base import Domain
from revpref.numerics.linear import LinearProgram
from revpref.support.arrays import Array, spread, table
from revpref.support.options import Numbers


class Hull(Domain):
    def __init__(self, points: Numbers) -> None:
        self.points = np.unique(table("points", points), axis=0)
        self.lower, self.upper = self.points.min(axis=0), self.points.max(axis=0)
        self._centre = self.points.mean(axis=0)

    def __repr__(self) -> str:
        return f"Hull({len(self.points)} choices of {self.dimension} goods)"

    def _contains(self, x: Array, tolerance: float) -> Array:
        count, width = self.points.shape
        unit = spread(self.points) + np.abs(self._centre) * 1e-3
        mixes = np.vstack([((self.points - self._centre) / unit).T, np.ones(count)])
        misses = np.eye(width + 1, width)
        program = LinearProgram(np.hstack([mixes, misses, -misses]), 1.0, 1.0, 0.0, np.inf)
        cost = np.r_[np.zeros(count), np.ones(2 * width)]
        distances = []
        for target in (x - self._centre) / unit:
            for row, level in enumerate(target):
                program.bound_row(row, level, level)
            distances.append(cost @ program.minimize(cost))
        return np.array(distances) <= width * max(tolerance, 1e-9)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        chosen = self.points[rng.integers(len(self.points), size=(count, 3))]
        return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), chosen)
