"""Families that are a sum of one term per good."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from revpref.functions.base import Function, diagonals, positive
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Shape, about

Weights = Annotated[Numbers, about("A positive weight per good.")]


class Log(Function):
    """Concave: the sum of weight * log(1 + quantity)."""

    _shapes = ("concave",)
    _least = -1.0
    _separable = True

    def __init__(self, weights: Weights) -> None:
        self.weights = positive("weights", weights, zero=True)
        self.shape, self.dimension = "concave", len(self.weights)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        return {"weights": rng.uniform(4, 8, dimension)}

    def _convex_value(self, x: Array) -> Array:
        return -np.log1p(x) @ self.weights

    def _convex_gradient(self, x: Array) -> Array:
        return -self.weights / (1 + x)

    def _convex_hessian(self, x: Array) -> Array:
        return diagonals(self.weights / (1 + x) ** 2)

    def _closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        wanted = np.where(slopes < 0, -self.weights / slopes - 1, np.inf)
        return np.clip(np.where((slopes == 0) & (self.weights == 0), lower, wanted), lower, upper)


class Power(Function):
    """The sum of weight * quantity ** exponent: concave for exponents up to 1, convex from 1 up."""

    _shapes = ("concave", "convex")
    _least = 0.0
    _separable = True

    def __init__(
        self, weights: Weights, exponent: Annotated[Numbers, about("One positive exponent, or one per good.")]
    ) -> None:
        self.weights = positive("weights", weights)
        self.dimension = len(self.weights)
        self.exponent = positive("exponent", exponent, self.dimension)
        if self.exponent.min() < 1 < self.exponent.max():
            raise InputError(f"{show(self.exponent)} mixes concave and convex; keep to one side of 1", "exponent")
        self.shape = "convex" if self.exponent.max() > 1 else "concave"

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        if shape == "concave":
            return {"weights": rng.uniform(3, 6, dimension), "exponent": rng.uniform(0.3, 0.6, dimension)}
        return {"weights": rng.uniform(2, 4, dimension), "exponent": rng.uniform(1.5, 3, dimension)}

    def _is_linear(self) -> bool:
        return bool(np.all(self.exponent == 1))

    def _convex_value(self, x: Array) -> Array:
        return self._sign * (x**self.exponent @ self.weights)

    def _convex_gradient(self, x: Array) -> Array:
        return self._sign * self.weights * self.exponent * x ** (self.exponent - 1)

    def _convex_hessian(self, x: Array) -> Array:
        return diagonals(self._convex_gradient(x) * (self.exponent - 1) / x)

    def _closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        ratio = self._sign * slopes / (self.weights * self.exponent)
        curved = np.where(ratio > 0, ratio, 0.0) ** (1 / (self.exponent - 1))
        straight = np.where(slopes > self._sign * self.weights, np.inf, 0.0)
        return np.clip(np.where(self.exponent == 1, straight, curved), lower, upper)
