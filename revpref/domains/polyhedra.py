"""Domains given by linear constraints: box, simplex and polytope."""

from __future__ import annotations

from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.linalg import null_space, qr
from scipy.optimize import nnls

from revpref.domains.base import Domain
from revpref.numerics.linear import Infeasible, LinearProgram
from revpref.numerics.quadratic import minimize_quadratic
from revpref.support import limits as size_limits
from revpref.support.arrays import Array, numbers, show, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Whole, about, check

BINDING = 1e-12
"""A constraint binds when its slack is this share of the size of its terms."""

Lower = Annotated[Numbers, about("The least of each good.")]
Upper = Annotated[Numbers, about("The most of each good; may be infinite.")]


class Polyhedron(Domain):
    """Bounds, inequalities ``_rows x <= _limits``, and independent equalities ``_level_rows x = _levels``."""

    def __init__(self, lower: Numbers, upper: Numbers, dimension: int) -> None:
        size_limits.GOODS.check(dimension)
        self.lower = vector("lower", lower, dimension, infinite=True)
        self.upper = vector("upper", upper, dimension, infinite=True)
        if np.any((self.lower > self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)):
            raise InputError(f"{show(self.upper)} leaves no choice above the lower bound {show(self.lower)}", "upper")
        self._rows: Array = np.zeros((0, dimension))
        self._limits: Array = np.zeros(0)
        self._level_rows: Array = np.zeros((0, dimension))
        self._levels: Array = np.zeros(0)

    @cached_property
    def _centre(self) -> Array:
        """A point strictly inside every inequality."""
        low = np.where(np.isfinite(self.lower), self.lower, np.minimum(self.upper - 2, -1))
        return (low + np.where(np.isfinite(self.upper), self.upper, np.maximum(low + 2, 1))) / 2

    @cached_property
    def _landmarks(self) -> Array:
        """A few fixed choices, spread over a bounded domain."""
        return self._sample(8, np.random.default_rng(0))

    def _nudged(self, x: Array) -> Array:
        """Move a choice off zero by far less than matters, so that a user's x log x can be evaluated."""
        return x + 1e-40 * (self._centre - x)

    def _clipped(self, lower: Array, upper: Array) -> Polyhedron:
        """Return this domain cut down to a smaller box."""
        if isinstance(self, Box):
            return Box(lower, upper)
        rows = np.vstack([self._rows, self._level_rows, -self._level_rows])
        return Polytope(rows, np.r_[self._limits, self._levels, -self._levels], lower=lower, upper=upper)

    def _contains(self, x: Array, tolerance: float) -> Array:
        size = np.abs(x) + np.abs(self._centre)
        over = x @ self._rows.T - self._limits > tolerance * size @ np.abs(self._rows.T)
        off = np.abs(x @ self._level_rows.T - self._levels) > tolerance * size @ np.abs(self._level_rows.T)
        return self._within_bounds(x, tolerance) & ~over.any(axis=1) & ~off.any(axis=1)

    def _at_bounds(self, x: Array) -> tuple[Array, Array]:
        room = BINDING * np.abs(x)
        return x - room <= self.lower, x + room >= self.upper

    def _on_boundary(self, x: Array) -> Array:
        binding = self._binding(x).any(axis=1) | bool(len(self._levels))
        return np.asarray(binding | np.logical_or(*self._at_bounds(x)).any(axis=1))

    def _binding(self, x: Array) -> Array:
        return self._limits - x @ self._rows.T <= 100 * BINDING * np.abs(x) @ np.abs(self._rows.T)

    def _normals(self, x: Array) -> Array:
        """Return rows whose nonnegative mixes are the normal cone at one choice."""
        at_lower, at_upper = self._at_bounds(x)
        binding = self._binding(x)
        axes = np.eye(self.dimension)
        return np.vstack([-axes[at_lower], axes[at_upper], self._rows[binding], self._level_rows, -self._level_rows])

    def _free_directions(self, x: Array) -> Array:
        """Return orthonormal columns spanning the directions in which one choice can move both ways."""
        normals = self._normals(x)
        if not len(normals):
            return np.eye(self.dimension)
        return null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True))

    def _free_projectors(self, x: Array) -> Array:
        """Return per row the projector on its free directions, worked out once for each face."""
        faces = np.hstack([*self._at_bounds(x), self._binding(x)])
        _, firsts, which = np.unique(faces, axis=0, return_index=True, return_inverse=True)
        bases = [self._free_directions(x[row]) for row in firsts]
        return np.array([basis @ basis.T for basis in bases])[which]

    def _face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
        """Return per row the projector that strips from ``pull`` the part that constraints absorb.

        Both are measured in ``unit`` per good. What remains is the distance to the normal cone.
        """
        projectors = np.tile(np.eye(self.dimension), (len(x), 1, 1))
        for projector, choice, force in zip(projectors, x, pull):
            normals = self._normals(choice) / unit
            if len(normals):
                normals /= np.linalg.norm(normals, axis=1, keepdims=True)
                pressed = normals[nnls(normals.T, force)[0] > 0]
                pressed = np.vstack([pressed, self._level_rows / unit])
                projector -= np.linalg.pinv(pressed, rcond=1e-10) @ pressed
        return projectors

    def _nearest(self, x: Array) -> Array:
        nearest = np.clip(x, self.lower, self.upper)
        unit = float(np.abs(x).max(initial=0)) or 1.0
        rows = np.vstack([self._rows, self._level_rows])
        row_lower = np.r_[np.full(len(self._limits), -np.inf), self._levels]
        bounds = [side / unit for side in (row_lower, np.r_[self._limits, self._levels], self.lower, self.upper)]
        for k in np.flatnonzero(~self._contains(nearest, BINDING)):
            nearest[k] = unit * minimize_quadratic(np.eye(self.dimension), -x[k] / unit, rows, *bounds).x
        return nearest

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draw choices from a bounded domain: uniformly, by hit-and-run walks from the centre."""
        width = self.upper - self.lower
        fixed = np.eye(self.dimension)[width == 0]
        directions = width[:, None] * null_space(np.vstack([self._level_rows * width, fixed, 0 * width]))
        axes = np.eye(self.dimension)
        rows, limits = np.vstack([self._rows, axes, -axes]), np.r_[self._limits, self.upper, -self.lower]
        x = np.tile(self._centre, (count, 1))
        for _ in range((20 + 5 * directions.shape[1]) * directions.shape[1]):
            step = rng.normal(size=(count, directions.shape[1])) @ directions.T
            speed = step @ rows.T
            reach = np.maximum(limits - x @ rows.T, 0) / np.where(speed == 0, 1, speed)
            ends = (np.where(speed < 0, reach, -np.inf).max(axis=1), np.where(speed > 0, reach, np.inf).min(axis=1))
            x += rng.uniform(*ends)[:, None] * step
        return np.clip(x, self.lower, self.upper)


class Box(Polyhedron):
    """Each good between its own bounds."""

    def __init__(self, lower: Lower, upper: Upper) -> None:
        sizes = [numbers(name, side, infinite=True).size for name, side in (("lower", lower), ("upper", upper))]
        super().__init__(lower, upper, max(sizes))

    def __repr__(self) -> str:
        return f"Box(lower={show(self.lower)}, upper={show(self.upper)})"

    def _face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
        at_lower, at_upper = self._at_bounds(x)
        absorbed = (at_lower & (pull < 0)) | (at_upper & (pull > 0))
        return np.eye(self.dimension) * ~absorbed[:, None, :]

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.lower, self.upper, (count, self.dimension))


class Simplex(Polyhedron):
    """Probabilities of outcomes: nonnegative, and summing to 1."""

    def __init__(self, dimension: Annotated[Whole, about("The number of outcomes.", ge=2)]) -> None:
        dimension = check(Simplex, locals())["dimension"]
        super().__init__(0.0, 1.0, dimension)
        self._level_rows, self._levels = np.ones((1, dimension)), np.ones(1)
        self._centre = np.full(dimension, 1 / dimension)

    def __repr__(self) -> str:
        return f"Simplex({self.dimension})"

    def _face_projectors(self, x: Array, pull: Array, unit: Array) -> Array:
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

    def _nearest(self, x: Array) -> Array:
        excess = np.cumsum(-np.sort(-x, axis=1), axis=1) - 1
        return np.maximum(x - (excess / np.arange(1, self.dimension + 1)).max(axis=1, keepdims=True), 0)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(np.ones(self.dimension), count)


class Polytope(Polyhedron):
    """Choices with ``matrix @ x <= limits``, within bounds. Two opposite rows make an equality."""

    def __init__(
        self,
        matrix: Annotated[Numbers, about("A row of coefficients per constraint.")],
        limits: Annotated[Numbers, about("The most that each row may add up to.")],
        *,
        lower: Lower = 0.0,
        upper: Upper = np.inf,
    ) -> None:
        self.matrix = table("matrix", np.atleast_2d(numbers("matrix", matrix)))
        self.limits = vector("limits", limits, len(self.matrix))
        super().__init__(lower, upper, self.matrix.shape[1])
        try:
            self._survey()
        except Infeasible:
            raise InputError("no choice meets all the constraints. Loosen one.", "limits") from None

    def __repr__(self) -> str:
        return f"Polytope({len(self.matrix)} constraints on {self.dimension} goods)"

    def _survey(self) -> None:
        """Find the true bounds, the rows that always bind, and a point inside the others."""
        with np.errstate(all="ignore"):
            hints = np.abs(np.vstack([self.limits[:, None] / self.matrix, self.lower, self.upper]))
        hints = np.where(np.isfinite(hints) & (hints > 0), hints, np.inf).min(axis=0)
        unit = np.where(np.isfinite(hints), hints, 1.0)
        sizes = np.abs(self.matrix * unit).max(axis=1)
        sizes[sizes == 0] = 1.0
        rows, limits = self.matrix * unit / sizes[:, None], self.limits / sizes
        lower, upper = self.lower / unit, self.upper / unit
        program = LinearProgram(rows, -np.inf, limits, lower, upper)
        axes = np.eye(self.dimension)
        ends = np.array([program.least(direction) for direction in np.vstack([axes, -axes])])
        least, most = ends[: self.dimension], -ends[self.dimension :]
        start = program.minimize(np.zeros(self.dimension))
        reach = 1 + np.abs(start)
        low, high = (np.where(least > -np.inf, lower, start - reach), np.where(most < np.inf, upper, start + reach))
        near = LinearProgram(rows, -np.inf, limits, low, high)
        centre = np.mean([near.minimize(direction) for direction in np.vstack([axes, -axes, rows])], axis=0)

        self.lower = np.where(least > lower + 1e-9, least * unit, self.lower)
        self.upper = np.where(most < upper - 1e-9, most * unit, self.upper)
        fixed = most - least <= 1e-11 * (1 + np.abs(centre))
        self.upper[fixed] = self.lower[fixed]
        self._centre = np.clip(centre * unit, self.lower, self.upper)
        level = limits - rows @ centre <= 1e-11 * (1 + np.abs(rows) @ np.abs(centre))
        slack = ~level & (rows[:, ~fixed] != 0).any(axis=1)
        self._rows, self._limits = self.matrix[slack], self.limits[slack]
        if level.any() and not fixed.all():
            _, triangle, order = qr(rows[level][:, ~fixed].T, mode="economic", pivoting=True)
            independent = np.flatnonzero(level)[order[: np.sum(np.abs(np.diag(triangle)) > 1e-10)]]
            self._level_rows, self._levels = self.matrix[independent], self.limits[independent]
