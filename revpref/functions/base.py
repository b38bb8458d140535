"""What every convex or concave function offers."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from revpref.support import limits
from revpref.support.arrays import Array, Seed, rowwise, show, vector
from revpref.support.errors import InputError
from revpref.support.options import Shape, Whole, about, check

SIGNS = {"convex": 1.0, "concave": -1.0}
KINK_TOLERANCE = 1e-9
"""Pieces meet at a point when their heights there differ by this share of their size."""


def sign_of(shape: str) -> float:
    if shape not in SIGNS:
        raise InputError(f'should be "convex" or "concave", not {shape!r}', "shape")
    return SIGNS[shape]


class Function(ABC):
    """A convex or concave function of ``dimension`` goods.

    Subclasses work on rows of points, and describe the convex one of the function and its negative.
    """

    shape: Shape
    dimension: int
    _shapes: ClassVar[tuple[Shape, ...]] = ("convex", "concave")
    _least = -np.inf
    """The function is undefined where a good is below this."""
    _kinked = False
    _separable = False

    def value(self, x: Any) -> Any:
        """Return the value at one point ``(d,)``, or at each of many ``(n, d)``."""
        return self._sign * self._evaluate(self._convex_value, x)

    def gradient(self, x: Any) -> Any:
        """Return the gradient at one point or many; at a kink, one of the subgradients."""
        return self._sign * self._evaluate(self._convex_gradient, x)

    @classmethod
    def random(
        cls,
        dimension: Annotated[Whole, about("The number of goods.", ge=1)],
        *,
        seed: Seed = None,
        shape: Shape | None = None,
        **given: Any,
    ) -> Self:
        """Draw the parameters that are not ``given``, at a scale that suits prices from 1 to 3."""
        check(cls.random, locals())
        limits.GOODS.check(dimension)
        shape = shape or cls._shapes[0]
        sign_of(shape)
        if shape not in cls._shapes:
            raise InputError(f"{cls.__name__} is {cls._shapes[0]}, and a {shape} function is needed. Use another.")
        options = cls._draw(dimension, np.random.default_rng(seed), shape, given) | given
        if "shape" in inspect.signature(cls).parameters:
            options["shape"] = shape
        function = cls(**options)
        first = next(iter(options))
        if function.dimension != dimension:
            raise InputError(f"is for {function.dimension} goods; give {dimension} entries, one per good", first)
        if function.shape != shape and not function._is_linear():
            raise InputError(f"these parameters make {cls.__name__} {function.shape}, but it must be {shape}")
        return function if function.shape == shape else function._reshaped(shape)

    def __repr__(self) -> str:
        parts = []
        for name, value in self._parameters().items():
            if isinstance(value, np.ndarray):
                parts.append(f"{name}={show(value) if value.ndim == 1 else f'<{value.shape} array>'}")
            else:
                parts.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(parts)})"

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @property
    def _sign(self) -> float:
        return SIGNS[self.shape]

    def _evaluate(self, compute: Any, x: Any) -> Any:
        def checked(rows: Array) -> Array:
            if np.any(rows < self._least):
                raise InputError(f"{type(self).__name__} is undefined below {self._least:g}", "x")
            with np.errstate(divide="ignore", over="ignore"):  # Slopes at zero may be infinite.
                return compute(rows)

        return rowwise("x", x, self.dimension, checked)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        raise InputError(f"{cls.__name__} has no random parameters")

    def _is_linear(self) -> bool:
        """Say whether the parameters make a family that infers its shape both convex and concave."""
        return False

    def _reshaped(self, shape: Shape) -> Self:
        twin = type(self)(**self._parameters())
        twin.shape = shape
        return twin

    @abstractmethod
    def _convex_value(self, x: Array) -> Array: ...

    @abstractmethod
    def _convex_gradient(self, x: Array) -> Array: ...

    def _convex_hessian(self, x: Array) -> Array:
        raise NotImplementedError

    def _derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        """Return gradients, Hessians, and a bound on each gradient entry's error."""
        return self._convex_gradient(x), self._convex_hessian(x), np.zeros(x.shape)

    def _gradient_error(self, x: Array) -> Array:
        """Bound the error of each entry of the gradient at one point."""
        return np.zeros(len(x))

    def _link_hessian(self, flows: Array) -> Any:
        """Return the Hessian at one point, as a sparse matrix where that saves work."""
        return self._derivatives(flows[None])[1][0]

    def _subgradients(self, x: Array) -> Array | None:
        """Return the corners of the subdifferential at one point, or None where it is a single gradient."""
        return None

    def _closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        """Return the minimisers of f(x) - slopes.x over a box, with NaN where no formula gives them."""
        return np.full(slopes.shape, np.nan)


def positive(name: str, given: Any, length: int | None = None, *, zero: bool = False) -> Array:
    array = vector(name, given, length)
    if np.any(array < 0 if zero else array <= 0):
        least = "0 or more" if zero else "positive"
        raise InputError(f"must be {least}, or the function loses its shape; got {show(array)}", name)
    return array


def diagonals(entries: Array) -> Array:
    return entries[:, :, None] * np.eye(entries.shape[1])


def outers(rows: Array) -> Array:
    return rows[:, :, None] * rows[:, None, :]


def kept_inside(x: Array, lower: Array, upper: Array) -> Array:
    """Keep the unconstrained optima that respect the box."""
    return np.where(np.all((x >= lower) & (x <= upper) & np.isfinite(x), axis=1, keepdims=True), x, np.nan)
