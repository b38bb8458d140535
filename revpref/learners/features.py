"""Convex features that are fixed by the domain before any data are seen, as the lecture's theorems require."""

import numpy as np
from scipy.special import expit

from revpref.functions.ridges import Ridges
from revpref.numerics.polyhedra import Polyhedron
from revpref.support.arrays import ROUNDING, Array
from revpref.support.options import Shape

_AXIS_KNOTS = (-0.8, -0.4, 0.1, 0.6)
_AXIS_STEEPNESS = 5.0
_MOST_GOODS_PAIRED = 10


class Features:
    """Linear terms with free weights, then squares and softplus ridges with nonnegative ones.

    All are functions of z, the choice rescaled to [-1, 1], times a length that makes weights prices.
    """

    def __init__(self, domain: Polyhedron, random_ridges: int, seed: int) -> None:
        d, rng = domain.dimension, np.random.default_rng(seed)
        self.origin, radius = (domain.lower + domain.upper) / 2, (domain.upper - domain.lower) / 2
        self.free = radius > ROUNDING * np.abs(self.origin)
        self.length = float(radius[self.free].mean()) if self.free.any() else 1.0
        self.unit = np.where(self.free, radius, self.length)
        axes = np.eye(d)
        first, second = np.triu_indices(d if d <= _MOST_GOODS_PAIRED else 0, 1)
        self.squares = np.vstack([axes, (axes[first] + axes[second]) / 2, (axes[first] - axes[second]) / 2])
        along = [np.column_stack([axes, np.full(d, -knot)]) * _AXIS_STEEPNESS for knot in _AXIS_KNOTS]
        slopes = 3 * rng.normal(size=(random_ridges, d)) / np.sqrt(d)
        offsets = -np.sum(slopes * rng.uniform(-1, 1, slopes.shape), axis=1)
        self.ridges = np.vstack([*along, np.column_stack([slopes, offsets])])
        self.sizes = 1 / np.linalg.norm(self.ridges[:, :-1], axis=1)
        self.lower = np.r_[np.full(d, -np.inf), np.zeros(len(self.squares) + len(self.ridges))]
        self.directions = np.vstack([axes, self.squares, self.ridges[:, :-1] * self.sizes[:, None]])
        self.directions *= self.length / self.unit

    def _levels(self, x: Array) -> tuple[Array, Array, Array]:
        z = (x - self.origin) / self.unit
        return z, z @ self.squares.T, z @ self.ridges[:, :-1].T + self.ridges[:, -1]

    def values(self, x: Array) -> Array:
        z, turned, levels = self._levels(x)
        return self.length * np.hstack([z, turned**2 / 2, np.logaddexp(0, levels) * self.sizes])

    def rises(self, x: Array) -> Array:
        """Return per round the multiple of its direction that each feature's gradient is."""
        z, turned, levels = self._levels(x)
        return np.hstack([np.ones(z.shape), turned, expit(levels)])

    @property
    def widest(self) -> float:
        """Bound the distance between ``values`` at any two choices."""
        reach, offsets = np.abs(self.ridges[:, :-1]).sum(axis=1), self.ridges[:, -1]
        rises = (np.logaddexp(0, offsets + reach) - np.logaddexp(0, offsets - reach)) * self.sizes
        return self.length * float(np.sqrt(4 * len(self.unit) + len(self.squares) / 4 + rises @ rises))

    def function(self, weights: Array, shape: Shape) -> Ridges:
        d = len(self.unit)
        linear, bends, amplitudes = np.split(self.length * np.maximum(weights, self.lower), [d, d + len(self.squares)])
        root = self.squares.T * np.sqrt(bends)
        no_planes = np.zeros((1, d + 1)), 0.0
        return Ridges(
            self.origin, self.unit, linear, root, self.ridges, amplitudes * self.sizes, *no_planes, shape=shape
        )
