"""A convex function as solvers see it, unchecked and on many rows at once, and those that are made of planes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from revpref.support.arrays import Array, in_blocks, row_dots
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

    def hessian_times(self, x: Array, directions: Array) -> Array:
        """Return the Hessian at each point times each of that point's directions."""
        return directions @ self.convex_hessian(x)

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


class Planes(Convex):
    """A mix of the planes tilts.(x - origin) + offsets, plus the bowl curvature |x - origin|^2 / 2."""

    def __init__(self, tilts: Array, offsets: Array, origin: Array, curvature: float, shape: Shape) -> None:
        self.tilts, self.offsets, self.origin = tilts, offsets, origin
        self.curvature, self.shape = curvature, shape

    def heights(self, x: Array) -> Array:
        return (x - self.origin) @ self.tilts.T + self.offsets

    def _bowl(self, x: Array) -> Array:
        return self.curvature / 2 * row_dots(x - self.origin, x - self.origin)


class MaxOfPlanes(Planes):
    kinked = True

    def _top_pieces(self, x: Array) -> Array:
        # Taking out the common tilt keeps the differences between steep planes from rounding away.
        tilts = np.column_stack([self.tilts - self.tilts[0], self.offsets]).T
        points = np.column_stack([x - self.origin, np.ones(len(x))])
        return in_blocks(lambda rows: (rows @ tilts).argmax(axis=1), len(self.offsets), points)

    def convex_value(self, x: Array) -> Array:
        top = self._top_pieces(x)
        return row_dots(x - self.origin, self.tilts[top]) + self.offsets[top] + self._bowl(x)

    def convex_gradient(self, x: Array) -> Array:
        return self.tilts[self._top_pieces(x)] + self.curvature * (x - self.origin)

    def subgradients(self, x: Array) -> Array | None:
        heights = self.heights(x)
        size = np.abs(self.tilts) @ np.abs(x - self.origin) + np.abs(self.offsets)
        meeting = heights >= heights.max() - KINK_TOLERANCE * size.max()
        return self.tilts[meeting] + self.curvature * (x - self.origin) if meeting.sum() > 1 else None

    def preferred(self, slopes: Array, choices: Array, feasible: Callable[[Array], Array]) -> Array:
        """Return ``choices``, or where a whole piece is best, the point of it that should be given."""
        return choices


class SoftMaxOfPlanes(Planes):
    def _soft_top(self, x: Array) -> tuple[Array, Array]:
        """Return the log-sum-exp of the heights, and each plane's weight in it."""
        terms = self.tilts @ (x - self.origin).T  # A row per plane, since numpy sums short rows slowly.
        terms += self.offsets[:, None]
        terms -= (top := terms.max(axis=0))
        total = np.exp(terms, out=terms).sum(axis=0)
        terms /= total
        return top + np.log(total), terms.T

    def convex_value(self, x: Array) -> Array:
        return in_blocks(lambda rows: self._soft_top(rows)[0], len(self.offsets), x) + self._bowl(x)

    def convex_gradient(self, x: Array) -> Array:
        return in_blocks(lambda rows: self._soft_top(rows)[1] @ self.tilts, len(self.offsets), x) + self.curvature * x

    def convex_hessian(self, x: Array) -> Array:
        return mixture_covariance(self._soft_top(x)[1], self.tilts) + self.curvature * np.eye(x.shape[1])


def mixture_covariance(weights: Array, points: Array) -> Array:
    """Return the covariance of ``points`` under each row of ``weights``: the Hessian of a log-sum-exp."""
    means, (count, goods) = weights @ points, points.shape
    if goods <= len(weights):  # One product for all rows is faster, and then takes no more memory.
        squares = weights @ (points[:, :, None] * points[:, None, :]).reshape(count, -1)
    else:
        squares = (weights[:, None, :] * points.T) @ points
    return squares.reshape(-1, goods, goods) - np.einsum("ni,nj->nij", means, means)


class TangentPlanes(MaxOfPlanes):
    """Through each of ``points``, a plane or bowl with a given gradient and level."""

    def __init__(self, points: Array, gradients: Array, levels: Array, curvature: float, shape: Shape) -> None:
        self.points = points
        self.gradients = gradients
        origin = points[len(points) // 2]
        away = points - origin
        tilts = gradients - curvature * away
        offsets = levels - row_dots(tilts, away) - curvature / 2 * row_dots(away, away)
        super().__init__(tilts, offsets, origin, curvature, shape)

    def convex_gradient(self, x: Array) -> Array:
        """At one of ``points`` where several planes tie, prefer its own."""
        top = self._top_pieces(x)
        gradient = self.tilts[top] + self.curvature * (x - self.origin)
        rows = np.flatnonzero(np.isin(x[:, 0], self.points[:, 0]))
        if len(rows):
            together = np.vstack([self.points, x[rows]])
            _, first, which = np.unique(together, axis=0, return_index=True, return_inverse=True)
            tangent = first[which[len(self.points) :]]
            rows, tangent = rows[tangent < len(self.points)], tangent[tangent < len(self.points)]
            lead = row_dots(x[rows] - self.origin, self.tilts[top[rows]] - self.tilts[tangent])
            lead += self.offsets[top[rows]] - self.offsets[tangent]
            tied = lead <= 10 * KINK_TOLERANCE * (self.points.std(axis=0) @ self.gradients.std(axis=0))
            gradient[rows[tied]] = self.gradients[tangent[tied]]
        return gradient

    def preferred(self, slopes: Array, choices: Array, feasible: Callable[[Array], Array]) -> Array:
        """At an observed price, answer with the observed choice."""
        rows = np.flatnonzero(np.isin(slopes[:, 0], self.tilts[:, 0]) & np.isfinite(choices).all(axis=1))
        observed = {tuple(tilt): point for tilt, point in zip(self.tilts, self.points)} if len(rows) else {}
        for row in rows:
            if (point := observed.get(tuple(slopes[row]))) is not None and feasible(point[None])[0]:
                rise = np.diff(self.convex_value(np.array([choices[row], point])))[0]
                if rise - slopes[row] @ (point - choices[row]) <= KINK_TOLERANCE * abs(rise):
                    choices[row] = point
        return choices
