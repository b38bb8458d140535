"""The parameters of a ``Ridges`` function as one free vector, with the Jacobian of its gradient."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from revpref.core.functions.learned import Ridges
from revpref.core.learners.jacobians import Jacobian, Spillover
from revpref.support.arrays import Array
from revpref.support.options import Shape

_MOST_GOODS_FULLY_COUPLED = 32
_LOW_RANK = 6
FAINT_SIZE, _FAINT_BEND = 0.3, 0.03
_TAIL_QUANTILE = 0.85
_FIRST_PLANE_SIZE = 0.7
_SPLIT_NOISE, _SPLIT_DROP = 0.5, 3.0  # A new plane is a noisy copy of an old one, set lower.
LINEAR, OWN_BEND, CROSS_BEND, AXIS_SHAPE, AXIS_SIZE, RIDGE_SHAPE, RIDGE_SIZE, PLANE_SHAPE, PLANE_SIZE = range(9)
"""Groups of parameters that share a prior variance."""
GROUP_COUNT = PLANE_SIZE + 1
_PARTS = "linear", "bends", "axes", "ridges", "planes", "plane_size"


@dataclass(frozen=True)
class RidgeModel:
    """Sizes are square roots of amplitudes, so that every parameter value gives a convex function.

    ``axes[good]`` holds ridges along that good alone, each as slope, offset and size. ``ridges`` have a row
    of slopes, offset and size each; ``planes`` a row of slopes and offset, and one size for all.
    """

    linear: Array
    bends: Array
    axes: Array
    ridges: Array
    planes: Array
    plane_size: Array
    bend_places: tuple[Array, Array] = field(repr=False)

    @classmethod
    def quadratic(cls, d: int, rank: int | None = None) -> "RidgeModel":
        empty = np.zeros((d, 0, 3)), np.zeros((0, d + 2)), np.zeros((0, d + 1)), np.zeros(0)
        return cls(np.zeros(d), np.ones(d), *empty, (np.arange(d), np.arange(d))).with_coupling(rank)

    @classmethod
    def soft_maximum(cls, slopes: Array, offsets: Array, softness: float) -> "RidgeModel":
        """Return softness * logsumexp(planes / softness), with a faint quadratic that can grow."""
        bowl = cls.quadratic(slopes.shape[1])
        planes = np.column_stack([slopes, offsets]) / softness
        return replace(bowl, bends=_FAINT_BEND * bowl.bends, planes=planes, plane_size=np.full(1, np.sqrt(softness)))

    @property
    def parameters(self) -> Array:
        return np.concatenate([getattr(self, name).ravel() for name in _PARTS])

    def with_parameters(self, flat: Array) -> "RidgeModel":
        parts = [getattr(self, name) for name in _PARTS]
        pieces = np.split(flat, np.cumsum([part.size for part in parts])[:-1])
        shaped: dict[str, Any] = {name: piece.reshape(part.shape) for name, part, piece in zip(_PARTS, parts, pieces)}
        return replace(self, **shaped)

    @property
    def groups(self) -> Array:
        d = len(self.linear)
        return np.concatenate([
            np.full(d, LINEAR),
            np.where(self.bend_places[0] == self.bend_places[1], OWN_BEND, CROSS_BEND),
            np.tile([AXIS_SHAPE, AXIS_SHAPE, AXIS_SIZE], self.axes.size // 3),
            np.tile([RIDGE_SHAPE] * (d + 1) + [RIDGE_SIZE], len(self.ridges)),
            np.full(self.planes.size, PLANE_SHAPE),
            np.full(self.plane_size.size, PLANE_SIZE),
        ])  # fmt: skip

    @property
    def _root(self) -> Array:
        root = np.zeros((len(self.linear), len(self.linear)))
        root[self.bend_places] = self.bends
        return root

    def function(self, origin: Array, unit: Array, scale: float, shape: Shape, squares: Array | None = None) -> Ridges:
        """Return the model in the data's units. Each column c of ``squares`` adds (c.z)^2 / 2 to it."""
        d = len(self.linear)
        axes = self.axes.reshape(-1, 3)
        along = np.zeros((len(axes), d + 2))
        along[np.arange(len(axes)), np.arange(d).repeat(self.axes.shape[1])] = axes[:, 0]
        along[:, d:] = axes[:, 1:]
        rows = np.concatenate([along, self.ridges])
        ridges, amplitudes = rows[:, :-1], scale * rows[:, -1] ** 2
        planes = self.planes if len(self.planes) else np.zeros((1, d + 1))
        height = scale * float(self.plane_size @ self.plane_size)
        root = np.sqrt(scale) * self._root
        root = root if squares is None else np.hstack([root, squares])
        return Ridges(origin, unit, scale * self.linear, root, ridges, amplitudes, planes, height, shape=shape)

    def in_standard_units(self, squares: Array | None = None) -> Ridges:
        d = len(self.linear)
        return self.function(np.zeros(d), np.ones(d), 1.0, "convex", squares)

    def jacobian(self, z: Array) -> Jacobian:
        """Return how the gradient at each row of z moves with the parameters."""
        d = z.shape[1]
        lifted = np.vstack([z.T, np.ones(len(z))])
        parts = [Jacobian.of_each_good(np.ones((d, len(z)))), self._bend_moves(z.T), self._axis_moves(z.T)]
        for ridge in self.ridges:
            on, size, slopes = expit(ridge[:-1] @ lifted), ridge[-1], ridge[:d, None]
            turning = size**2 * on * (1 - on)
            parts.append(Jacobian.of_each_good(np.tile(size**2 * on, (d, 1)), (turning * z.T, slopes)))
            parts.append(Jacobian.along_one(np.array([turning, 2 * size * on]), slopes))
        if len(self.planes):
            shares = softmax(self.planes @ lifted, axis=0)
            mean = self.planes[:, :d].T @ shares
            for plane, weight in zip(self.planes, self.plane_size**2 * shares):
                away = plane[:d, None] - mean
                parts.append(Jacobian.of_each_good(np.tile(weight, (d, 1)), (weight * z.T, away)))
                parts.append(Jacobian.along_one(weight[None], away))
            parts.append(Jacobian.along_one(2 * self.plane_size * lifted[-1:], mean))
        return Jacobian.stacked(parts)

    def _bend_moves(self, z: Array) -> Jacobian:
        (rows, columns), root = self.bend_places, self._root
        direct, spillovers = (root.T @ z)[columns], []
        for column, first, count in zip(*np.unique(columns, return_index=True, return_counts=True)):
            if count == 1:  # It spills over only on its own good.
                direct[first] *= 2
            else:
                spillovers.append(Spillover(first, z[rows[first : first + count]], root[:, column, None]))
        return Jacobian(len(z), rows, direct, tuple(spillovers))

    def _axis_moves(self, z: Array) -> Jacobian:
        slope, offset, size = (self.axes[:, :, k, None] for k in range(3))
        on = expit(slope * z[:, None, :] + offset)
        turning = size**2 * on * (1 - on) * slope
        direct = np.stack([turning * z[:, None, :] + size**2 * on, turning, 2 * size * on * slope], axis=2)
        return Jacobian(len(z), np.repeat(np.arange(len(z)), self.axes[0].size), direct.reshape(-1, z.shape[1]))

    def with_coupling(self, rank: int | None = None) -> "RidgeModel":
        """Let the quadratic's root fill ``rank`` columns. By default that is all of them, unless goods are many."""
        d = len(self.linear)
        if rank is None:
            rank = d if d <= _MOST_GOODS_FULLY_COUPLED else _LOW_RANK
        columns, rows = np.nonzero(np.tri(d, dtype=bool).T & (np.eye(d, dtype=bool) | (np.arange(d)[:, None] < rank)))
        return replace(self, bends=self._root[rows, columns], bend_places=(rows, columns))

    def with_axes(self, z: Array, count: int) -> "RidgeModel":
        """Add faint ridges along each good, bending in the two tails of its observed range."""
        tails = 0.5 * 0.3 ** (1 + np.arange(count) // 2)
        upper = np.arange(count) % 2 == 1
        knots = np.quantile(z, np.where(upper, 1 - tails, tails), axis=0).T
        inner = np.quantile(z, np.where(upper, 1 - 3 * tails, 3 * tails), axis=0).T
        slopes = np.where(upper, 1.0, -1.0) * 2 / np.maximum(np.abs(inner - knots), 0.1)
        new = np.stack([slopes, -slopes * knots, FAINT_SIZE / np.abs(slopes)], axis=2)
        return replace(self, axes=np.concatenate([self.axes, new], axis=1))

    def with_ridges(self, z: Array, count: int, size: float, rng: np.random.Generator) -> "RidgeModel":
        slopes = rng.normal(size=(count, z.shape[1])) / np.sqrt(z.shape[1])
        offsets = -np.sum(slopes * z[rng.integers(len(z), size=count)], axis=1)
        return replace(self, ridges=np.vstack([self.ridges, np.column_stack([slopes, offsets, np.full(count, size)])]))

    def with_ridges_along(self, z: Array, direction: Array) -> "RidgeModel":
        """Add two faint ridges, which bend in the two tails of one direction."""
        slopes = np.outer([1.5, -1.5], direction) / (np.std(z @ direction) or 1.0)
        offsets = -np.quantile(z @ slopes.T, _TAIL_QUANTILE, axis=0)
        new = np.column_stack([slopes, offsets, np.full(2, FAINT_SIZE)])
        return replace(self, ridges=np.vstack([self.ridges, new]))

    def with_planes(self, z: Array, count: int, rng: np.random.Generator) -> "RidgeModel":
        """Start a soft maximum, or split planes that it has, which leaves the function nearly as it is."""
        noise = rng.normal(size=(count, z.shape[1] + 1)) / np.sqrt(z.shape[1])
        if not len(self.planes):
            return replace(self, planes=noise, plane_size=np.full(1, _FIRST_PLANE_SIZE))
        use = softmax(z @ self.planes[:, :-1].T + self.planes[:, -1], axis=1).mean(axis=0)
        new = self.planes[rng.choice(len(use), count, p=use)] + _SPLIT_NOISE * noise
        new[:, -1] -= _SPLIT_DROP
        return replace(self, planes=np.vstack([self.planes, new]))
