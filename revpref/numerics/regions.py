"""Convex sets as solvers see them, and the faces, projections and samples of those given by linear constraints."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import null_space, qr
from scipy.optimize import nnls

from revpref.numerics.programs import LinearProgram, minimize_quadratic
from revpref.support.arrays import Array, spread

BINDING = 1e-12
"""A constraint binds when its slack is this share of the size of its terms."""
# In a polytope scaled to sizes near 1: the least gain that tightens a bound, the width that counts as none, and the
# length left of a row that depends on others.
_TIGHTER, _NO_ROOM, _DEPENDENT = 1e-9, 1e-11, 1e-10


class Region(ABC):
    """A convex set inside the box from ``lower`` to ``upper``."""

    lower: Array
    upper: Array
    centre: Array
    """A point well inside. Flows have none."""
    names: tuple[str, ...] | None = None
    """The goods' names, if the set itself fixes them, as a network does its links'."""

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


class Polyhedron(Region):
    """Bounds, inequalities ``rows x <= limits``, and independent equalities ``level_rows x = levels``."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper, dimension = lower, upper, len(lower)
        self.rows: Array = np.zeros((0, dimension))
        self.limits: Array = np.zeros(0)
        self.level_rows: Array = np.zeros((0, dimension))
        self.levels: Array = np.zeros(0)

    @cached_property
    def centre(self) -> Array:  # type: ignore[override]
        """A point strictly inside every inequality."""
        low = np.where(np.isfinite(self.lower), self.lower, np.minimum(self.upper - 2, -1))
        return (low + np.where(np.isfinite(self.upper), self.upper, np.maximum(low + 2, 1))) / 2

    @cached_property
    def landmarks(self) -> Array:
        """A few fixed choices, spread over a bounded domain."""
        return self.sample(8, np.random.default_rng(0))

    def nudged(self, x: Array) -> Array:
        """Move a choice off zero by far less than matters, so that a user's x log x can be evaluated."""
        return x + 1e-40 * (self.centre - x)

    @property
    def inequalities(self) -> tuple[Array, Array]:
        """The rows and limits of every constraint but the bounds, with each equality as two."""
        rows = np.vstack([self.rows, self.level_rows, -self.level_rows])
        return rows, np.r_[self.limits, self.levels, -self.levels]

    def clipped(self, lower: Array, upper: Array) -> "Polyhedron":
        """Return this region cut down to a smaller box."""
        return PolytopeRegion(*self.inequalities, lower, upper)

    def contains(self, x: Array, tolerance: float) -> Array:
        size = np.abs(x) + np.abs(self.centre)
        over = x @ self.rows.T - self.limits > tolerance * size @ np.abs(self.rows.T)
        off = np.abs(x @ self.level_rows.T - self.levels) > tolerance * size @ np.abs(self.level_rows.T)
        return self._within_bounds(x, tolerance) & ~over.any(axis=1) & ~off.any(axis=1)

    def at_bounds(self, x: Array) -> tuple[Array, Array]:
        room = BINDING * np.abs(x)
        return x - room <= self.lower, x + room >= self.upper

    def on_boundary(self, x: Array) -> Array:
        binding = self._binding(x).any(axis=1) | bool(len(self.levels))
        return np.asarray(binding | np.logical_or(*self.at_bounds(x)).any(axis=1))

    def _binding(self, x: Array) -> Array:
        return self.limits - x @ self.rows.T <= 100 * BINDING * np.abs(x) @ np.abs(self.rows.T)

    def _normals(self, x: Array) -> Array:
        """Return rows whose nonnegative mixes are the normal cone at one choice."""
        at_lower, at_upper = self.at_bounds(x)
        binding = self._binding(x)
        axes = np.eye(self.dimension)
        return np.vstack([-axes[at_lower], axes[at_upper], self.rows[binding], self.level_rows, -self.level_rows])

    def free_directions(self, x: Array) -> Array:
        """Return orthonormal columns spanning the directions in which one choice can move both ways."""
        normals = self._normals(x)
        if not len(normals):
            return np.eye(self.dimension)
        return null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True))

    def free_projectors(self, x: Array) -> Array:
        """Return per row the projector on its free directions, worked out once for each face."""
        faces = np.hstack([*self.at_bounds(x), self._binding(x)])
        _, firsts, which = np.unique(faces, axis=0, return_index=True, return_inverse=True)
        bases = [self.free_directions(x[row]) for row in firsts]
        return np.array([basis @ basis.T for basis in bases])[which]

    def face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
        """Return per row the projector that strips from ``pull`` the part that constraints absorb.

        Both are measured in ``unit`` per good. What remains is the distance to the normal cone.
        """
        projectors = np.tile(np.eye(self.dimension), (len(x), 1, 1))
        for projector, choice, force in zip(projectors, x, pull):
            normals = self._normals(choice) / unit
            if len(normals):
                normals /= np.linalg.norm(normals, axis=1, keepdims=True)
                pressed = normals[nnls(normals.T, force)[0] > 0]
                pressed = np.vstack([pressed, self.level_rows / unit])
                projector -= np.linalg.pinv(pressed, rcond=_DEPENDENT) @ pressed
        return projectors

    def nearest(self, x: Array) -> Array:
        nearest = np.clip(x, self.lower, self.upper)
        unit = float(np.abs(x).max(initial=0)) or 1.0
        rows = np.vstack([self.rows, self.level_rows])
        row_lower = np.r_[np.full(len(self.limits), -np.inf), self.levels]
        bounds = [side / unit for side in (row_lower, np.r_[self.limits, self.levels], self.lower, self.upper)]
        for k in np.flatnonzero(~self.contains(nearest, BINDING)):
            nearest[k] = unit * minimize_quadratic(np.eye(self.dimension), -x[k] / unit, rows, *bounds).x
        return nearest

    def affine_basis(self) -> Array:
        """Return orthonormal columns spanning the moves in a bounded domain, as shares of each good's width."""
        width = self.upper - self.lower
        fixed = np.eye(self.dimension)[width == 0]
        return null_space(np.vstack([self.level_rows * width, fixed, 0 * width]))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draw choices from a bounded domain: uniformly, by hit-and-run walks from the centre."""
        directions = (self.upper - self.lower)[:, None] * self.affine_basis()
        axes = np.eye(self.dimension)
        rows = np.vstack([self.rows, axes, -axes])
        limits = np.r_[self.limits, self.upper, -self.lower]
        x = np.tile(self.centre, (count, 1))
        for _ in range((20 + 5 * directions.shape[1]) * directions.shape[1]):
            step = rng.normal(size=(count, directions.shape[1])) @ directions.T
            speed = step @ rows.T
            reach = np.maximum(limits - x @ rows.T, 0) / np.where(speed == 0, 1, speed)
            ends = (np.where(speed < 0, reach, -np.inf).max(axis=1), np.where(speed > 0, reach, np.inf).min(axis=1))
            x += rng.uniform(*ends)[:, None] * step
        return np.clip(x, self.lower, self.upper)


class BoxRegion(Polyhedron):
    def clipped(self, lower: Array, upper: Array) -> Polyhedron:
        return BoxRegion(lower, upper)

    def contains(self, x: Array, tolerance: float) -> Array:
        return self._within_bounds(x, tolerance)

    def nearest(self, x: Array) -> Array:
        return np.clip(x, self.lower, self.upper)

    def face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
        at_lower, at_upper = self.at_bounds(x)
        absorbed = (at_lower & (pull < 0)) | (at_upper & (pull > 0))
        return np.eye(self.dimension) * ~absorbed[:, None, :]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.lower, self.upper, (count, self.dimension))


class SimplexRegion(Polyhedron):
    def __init__(self, dimension: int) -> None:
        super().__init__(np.zeros(dimension), np.ones(dimension))
        self.level_rows, self.levels = np.ones((1, dimension)), np.ones(1)
        self.centre = np.full(dimension, 1 / dimension)

    def face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
        normal = 1 / unit
        free = np.ones(x.shape, bool)
        while True:  # Each pass releases the empty outcomes that the common level already explains.
            level = (free * pull) @ normal / (free @ normal**2)
            absorbed = free & (x <= 0) & (pull < level[:, None] * normal)
            if not absorbed.any():
                break
            free &= ~absorbed
        along = free * normal / np.sqrt(free @ normal**2)[:, None]
        return np.eye(self.dimension) * free[:, None, :] - along[:, :, None] * along[:, None, :]

    def nearest(self, x: Array) -> Array:
        excess = np.cumsum(-np.sort(-x, axis=1), axis=1) - 1
        return np.maximum(x - (excess / np.arange(1, self.dimension + 1)).max(axis=1, keepdims=True), 0)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(np.ones(self.dimension), count)


class PolytopeRegion(Polyhedron):
    def __init__(self, matrix: Array, most_allowed: Array, lower: Array, upper: Array) -> None:
        """Find the true bounds, the rows that always bind, and a point inside the others."""
        super().__init__(lower, upper)
        with np.errstate(all="ignore"):
            hints = np.abs(np.vstack([most_allowed[:, None] / matrix, self.lower, self.upper]))
        hints = np.where(np.isfinite(hints) & (hints > 0), hints, np.inf).min(axis=0)
        unit = np.where(np.isfinite(hints), hints, 1.0)
        sizes = np.abs(matrix * unit).max(axis=1)
        sizes[sizes == 0] = 1.0
        rows, limits = matrix * unit / sizes[:, None], most_allowed / sizes
        lower, upper = lower / unit, upper / unit
        program = LinearProgram(rows, -np.inf, limits, lower, upper)
        axes = np.eye(self.dimension)
        ends = np.array([program.least(direction) for direction in np.vstack([axes, -axes])])
        least, most = ends[: self.dimension], -ends[self.dimension :]
        start = program.minimize(np.zeros(self.dimension))
        reach = 1 + np.abs(start)
        low = np.where(least > -np.inf, lower, start - reach)
        high = np.where(most < np.inf, upper, start + reach)
        near = LinearProgram(rows, -np.inf, limits, low, high)
        centre = np.mean([near.minimize(direction) for direction in np.vstack([axes, -axes, rows])], axis=0)

        self.lower = np.where(least > lower + _TIGHTER, least * unit, self.lower)
        self.upper = np.where(most < upper - _TIGHTER, most * unit, self.upper)
        fixed = most - least <= _NO_ROOM * (1 + np.abs(centre))
        self.upper[fixed] = self.lower[fixed]
        self.centre = np.clip(centre * unit, self.lower, self.upper)
        level = limits - rows @ centre <= _NO_ROOM * (1 + np.abs(rows) @ np.abs(centre))
        slack = ~level & (rows[:, ~fixed] != 0).any(axis=1)
        self.rows, self.limits = matrix[slack], most_allowed[slack]
        if level.any() and not fixed.all():
            _, triangle, order = qr(rows[level][:, ~fixed].T, mode="economic", pivoting=True)
            independent = np.flatnonzero(level)[order[: np.sum(np.abs(np.diag(triangle)) > _DEPENDENT)]]
            self.level_rows, self.levels = matrix[independent], most_allowed[independent]
