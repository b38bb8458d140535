"""Quadratic functions."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from revpref.functions.base import Function, kept_inside, sign_of
from revpref.support.arrays import Array, numbers, row_dots, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Shape, about


class Quadratic(Function):
    """linear.x + x.matrix.x / 2 when convex, and linear.x - x.matrix.x / 2 when concave."""

    def __init__(
        self,
        matrix: Annotated[Numbers, about("A symmetric positive semidefinite matrix, or just its diagonal.")],
        linear: Annotated[Numbers, about("The gradient at zero.")] = 0.0,
        *,
        shape: Shape = "convex",
    ) -> None:
        sign_of(shape)
        given = np.atleast_1d(numbers("matrix", matrix))
        self.matrix = np.diag(given) if given.ndim == 1 else given
        self.shape, self.dimension = shape, len(given)
        if not given.size or self.matrix.shape != (self.dimension, self.dimension):
            raise InputError(f"must be square, not of shape {given.shape}", "matrix")
        self.linear = vector("linear", linear, self.dimension)
        unit = np.sqrt(np.abs(np.diag(self.matrix)))
        unit[unit == 0] = 1e-8 * unit.max() or 1.0
        balanced = self.matrix / np.outer(unit, unit)
        if np.abs(balanced - balanced.T).max() > 1e-10:
            raise InputError("must be symmetric", "matrix")
        least = np.linalg.eigvalsh(balanced)[0]
        if least < -1e-10:
            raise InputError(f"must be positive semidefinite, or the function is not {shape}", "matrix")
        self._invertible = least > 1e-6
        self._separable = not np.any(self.matrix - np.diag(np.diag(self.matrix)))

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        root = rng.normal(size=(dimension, dimension)) / np.sqrt(2 * dimension)
        matrix = root @ root.T + np.diag(rng.uniform(1, 2, dimension))
        peak = matrix @ rng.uniform(1, 2, dimension) + 2
        if shape == "concave":
            return {"matrix": matrix, "linear": peak}
        return {"matrix": 3 * matrix, "linear": np.zeros(dimension)}

    def _convex_value(self, x: Array) -> Array:
        return row_dots(x, x @ self.matrix / 2 + self._sign * self.linear)

    def _convex_gradient(self, x: Array) -> Array:
        return x @ self.matrix + self._sign * self.linear

    def _convex_hessian(self, x: Array) -> Array:
        return np.broadcast_to(self.matrix, (len(x), *self.matrix.shape))

    def _closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        pull = slopes - self._sign * self.linear
        if self._separable:
            return np.clip(np.where(pull == 0, 0.0, pull / np.diag(self.matrix)), lower, upper)
        if self._invertible:
            return kept_inside(np.linalg.solve(self.matrix, pull.T).T, lower, upper)
        return super()._closed_form(slopes, lower, upper)
