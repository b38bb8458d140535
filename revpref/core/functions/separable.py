"""Families that are a sum of one term per good."""

from typing import Annotated, Any

import numpy as np

from revpref.core.functions.base import Form, Function, diagonals, positive
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError
from revpref.support.labels import in_order, labels_of
from revpref.support.options import Numbers, Shape, about

Weights = Annotated[Numbers, about("A positive weight per good.")]


class Log(Function):
    """Concave: the sum of weight * log(1 + quantity).

    Parameters
    ----------
    weights
        A weight of 0 or more per good, which is the price at which a buyer stops buying that good.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    >>> shopper.respond([2, 5]).tolist()
    [2.0, 0.0]
    """

    _shapes = ("concave",)

    def __init__(self, weights: Weights) -> None:
        self.weights = positive("weights", weights, zero=True)
        self._labels = labels_of(weights)
        self.shape, self.dimension = "concave", len(self.weights)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        return {"weights": rng.uniform(4, 8, dimension)}

    def _form(self) -> Convex:
        return _Log(self)


class _Log(Form[Log]):
    least, separable = -1.0, True

    def convex_value(self, x: Array) -> Array:
        return -np.log1p(x) @ self.family.weights

    def convex_gradient(self, x: Array) -> Array:
        return -self.family.weights / (1 + x)

    def convex_hessian(self, x: Array) -> Array:
        return diagonals(self.family.weights / (1 + x) ** 2)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        wanted = np.where(slopes < 0, -self.family.weights / slopes - 1, np.inf)
        return np.clip(np.where((slopes == 0) & (self.family.weights == 0), lower, wanted), lower, upper)


class Power(Function):
    """The sum of weight * quantity ** exponent: concave for exponents up to 1, convex from 1 up.

    Parameters
    ----------
    weights
        A positive weight per good.
    exponent
        One positive exponent, or one per good. All must lie on the same side of 1.

    Examples
    --------
    >>> value = rp.functions.Power([2, 1], exponent=0.5)
    >>> value.shape, float(value.value([4, 9]))
    ('concave', 7.0)
    """

    _shapes = ("concave", "convex")

    def __init__(
        self, weights: Weights, exponent: Annotated[Numbers, about("One positive exponent, or one per good.")]
    ) -> None:
        self.weights = positive("weights", weights)
        self._labels = labels_of(weights, exponent)
        self.dimension = len(self.weights)
        self.exponent = positive("exponent", in_order("exponent", exponent, self._labels or ()), self.dimension)
        if self.exponent.min() < 1 < self.exponent.max():
            raise InputError(f"{show(self.exponent)} mixes concave and convex; keep to one side of 1", "exponent")
        self.shape = "convex" if self.exponent.max() > 1 else "concave"

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        if shape == "concave":
            return {"weights": rng.uniform(3, 6, dimension), "exponent": rng.uniform(0.3, 0.6, dimension)}
        return {"weights": rng.uniform(2, 4, dimension), "exponent": rng.uniform(1.5, 3, dimension)}

    def _form(self) -> Convex:
        return _Power(self)


class _Power(Form[Power]):
    least, separable = 0.0, True

    @property
    def linear_too(self) -> bool:  # type: ignore[override]
        return bool(np.all(self.family.exponent == 1))

    def convex_value(self, x: Array) -> Array:
        return self.sign * (x**self.family.exponent @ self.family.weights)

    def convex_gradient(self, x: Array) -> Array:
        return self.sign * self.family.weights * self.family.exponent * x ** (self.family.exponent - 1)

    def convex_hessian(self, x: Array) -> Array:
        return diagonals(self.convex_gradient(x) * (self.family.exponent - 1) / x)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        ratio = self.sign * slopes / (self.family.weights * self.family.exponent)
        curved = np.where(ratio > 0, ratio, 0.0) ** (1 / (self.family.exponent - 1))
        straight = np.where(slopes > self.sign * self.family.weights, np.inf, 0.0)
        return np.clip(np.where(self.family.exponent == 1, straight, curved), lower, upper)
