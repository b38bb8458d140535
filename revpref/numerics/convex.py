"""A convex function as solvers see it: unchecked, and on many rows at once."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from revpref.support.arrays import Array
from revpref.support.options import Shape

SIGNS = {"convex": 1.0, "concave": -1.0}
KINK_TOLERANCE = 1e-9
"""Pieces meet at a point when their heights there differ by this share of their size."""


class Convex(ABC):
    """The convex one of a function and its negative. ``shape`` is the function's own."""

    shape: Shape
    least = -np.inf
    """The function is undefined where a good is below this."""
    kinked = False
    separable = False
    linear_too = False
    """Whether the parameters make a family that infers its shape both convex and concave."""
    from_user = False
    """Whether it runs a user's code, which may change between calls and holds the interpreter's lock."""
    has_gradient = True
    """Whether gradients are exact, and not differences."""

    @property
    def sign(self) -> float:
        return SIGNS[self.shape]

    @abstractmethod
    def convex_value(self, x: Array) -> Array: ...

    @abstractmethod
    def convex_gradient(self, x: Array) -> Array: ...

    def convex_hessian(self, x: Array) -> Array:
        raise NotImplementedError

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        """Return gradients, Hessians, and a bound on each gradient entry's error."""
        return self.convex_gradient(x), self.convex_hessian(x), np.zeros(x.shape)

    def gradient_error(self, x: Array) -> Array:
        """Bound the error of each entry of the gradient at one point."""
        return np.zeros(len(x))

    def link_hessian(self, flows: Array) -> Any:
        """Return the Hessian at one point, as a sparse matrix where that saves work."""
        return self.derivatives(flows[None])[1][0]

    def total_latency(self) -> "Convex | None":
        """For a potential of link latencies, return the sum of flow * latency if that is known to be convex."""
        return None

    def subgradients(self, x: Array) -> Array | None:
        """Return the corners of the subdifferential at one point, or None where it is a single gradient."""
        return None

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        """Return the minimisers of f(x) - slopes.x over a box, with NaN where no formula gives them."""
        return np.full(slopes.shape, np.nan)
