"""Quadratic functions."""

from typing import Annotated, Any

import numpy as np

from revpref.core.functions.base import Form, Function, kept_inside, sign_of
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array, numbers, row_dots
from revpref.support.errors import InputError
from revpref.support.labels import in_order, labels_of, numbered, per_good
from revpref.support.options import Numbers, Shape, about

# Both concern the matrix scaled to a unit diagonal.
_ROUNDING = 1e-10
_WELL_CONDITIONED = 1e-6
_FLAT_UNIT = 1e-8  # The unit of a good with no curvature, as a share of the largest.


class Quadratic(Function):
    """linear.x + x.matrix.x / 2 when convex, and linear.x - x.matrix.x / 2 when concave.

    Parameters
    ----------
    matrix
        A symmetric positive semidefinite matrix, or just its diagonal.
    linear
        The gradient at zero: one number per good, or one for all.
    shape
        "convex" or "concave".

    Examples
    --------
    >>> value = rp.functions.Quadratic([1, 2], linear=5, shape="concave")
    >>> float(value.value([2, 1])), value.gradient([2, 1]).tolist()
    (12.0, [3.0, 3.0])
    """

    def __init__(
        self,
        matrix: Annotated[Numbers, about("A symmetric positive semidefinite matrix, or just its diagonal.")],
        linear: Annotated[Numbers, about("The gradient at zero.")] = 0.0,
        *,
        shape: Shape = "convex",
    ) -> None:
        sign_of(shape)
        self._labels = labels_of(matrix, linear)
        if hasattr(matrix, "columns"):
            matrix = in_order("matrix", matrix.T, matrix.columns).T
        given = np.atleast_1d(numbers("matrix", matrix))
        self.matrix = np.diag(given) if given.ndim == 1 else given
        self.shape, self.dimension = shape, len(given)
        if not given.size or self.matrix.shape != (self.dimension, self.dimension):
            raise InputError(f"must be square, not of shape {given.shape}", "matrix")
        self.linear = per_good("linear", linear, self._labels or numbered(self.dimension))
        unit = np.sqrt(np.abs(np.diag(self.matrix)))
        unit[unit == 0] = _FLAT_UNIT * unit.max() or 1.0
        balanced = self.matrix / np.outer(unit, unit)
        if np.abs(balanced - balanced.T).max() > _ROUNDING:
            raise InputError("must be symmetric", "matrix")
        least = np.linalg.eigvalsh(balanced)[0]
        if least < -_ROUNDING:
            raise InputError(f"must be positive semidefinite, or the function is not {shape}", "matrix")
        self._invertible = least > _WELL_CONDITIONED
        self._diagonal = not np.any(self.matrix - np.diag(np.diag(self.matrix)))

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        root = rng.normal(size=(dimension, dimension)) / np.sqrt(2 * dimension)
        matrix = root @ root.T + np.diag(rng.uniform(1, 2, dimension))
        peak = matrix @ rng.uniform(1, 2, dimension) + 2
        if shape == "concave":
            return {"matrix": matrix, "linear": peak}
        return {"matrix": 3 * matrix, "linear": np.zeros(dimension)}

    def _form(self) -> Convex:
        return _Quadratic(self, self._diagonal, self._invertible)


class _Quadratic(Form[Quadratic]):
    def __init__(self, family: Quadratic, separable: bool, invertible: bool) -> None:
        super().__init__(family)
        self.separable, self.invertible = separable, invertible

    def convex_value(self, x: Array) -> Array:
        return row_dots(x, x @ self.family.matrix / 2 + self.sign * self.family.linear)

    def convex_gradient(self, x: Array) -> Array:
        return x @ self.family.matrix + self.sign * self.family.linear

    def convex_hessian(self, x: Array) -> Array:
        return np.broadcast_to(self.family.matrix, (len(x), *self.family.matrix.shape))

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        pull = slopes - self.sign * self.family.linear
        if self.separable:
            return np.clip(np.where(pull == 0, 0.0, pull / np.diag(self.family.matrix)), lower, upper)
        if self.invertible:
            return kept_inside(np.linalg.solve(self.family.matrix, pull.T).T, lower, upper)
        return super().closed_form(slopes, lower, upper)
