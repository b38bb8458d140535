"""The maximum of planes, and its smooth relative."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from scipy.special import softmax

from revpref.functions.base import KINK_TOLERANCE, Function, outers, sign_of
from revpref.support import limits
from revpref.support.arrays import Array, in_blocks, numbers, row_dots, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Real, Shape, about, check

Slopes = Annotated[Numbers, about("A row of slopes per piece.")]
Intercepts = Annotated[Numbers, about("Each piece's height at zero.")]
Curvature = Annotated[Real, about("Adds curvature * |x|^2 / 2, or takes it away when concave.", ge=0)]


class _Planes(Function):
    """Planes measured from ``_origin``, so that a far-off origin costs no precision."""

    def __init__(
        self, slopes: Slopes, intercepts: Intercepts = 0.0, curvature: Curvature = 0.0, *, shape: Shape = "convex"
    ) -> None:
        check(_Planes, locals())
        sign = sign_of(shape)
        self.slopes = table("slopes", slopes)
        if not len(self.slopes):
            raise InputError("give at least one piece", "slopes")
        self.intercepts = vector("intercepts", intercepts, len(self.slopes))
        self.curvature, self.shape, self.dimension = float(curvature), shape, self.slopes.shape[1]
        self._origin: Array = np.zeros(self.dimension)
        self._tilts, self._offsets = sign * self.slopes, sign * self.intercepts

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        """Draw tangents of a bowl at points of the unit cube, so that every piece shows there."""
        count = given.pop("pieces", 2 * dimension + 3)
        if "slopes" in given:
            return {"slopes": given["slopes"]}
        if "intercepts" in given and np.ndim(given["intercepts"]):
            count = len(numbers("intercepts", given["intercepts"]))
        limits.PIECES.check(count, "pieces")
        points = rng.uniform(0, 1, (count, dimension))
        slopes = 4 * points if shape == "convex" else 4 - 4 * points
        return {"slopes": slopes, "intercepts": -2 * sign_of(shape) * row_dots(points, points)}

    def _heights(self, x: Array) -> Array:
        return (x - self._origin) @ self._tilts.T + self._offsets

    def _bowl(self, x: Array) -> Array:
        return self.curvature / 2 * row_dots(x - self._origin, x - self._origin)


class PiecewiseLinear(_Planes):
    """The highest of several planes when convex, and the lowest when concave."""

    _kinked = True

    def _top_pieces(self, x: Array) -> Array:
        # Taking out the common tilt keeps the differences between steep planes from rounding away.
        tilts = np.column_stack([self._tilts - self._tilts[0], self._offsets]).T
        points = np.column_stack([x - self._origin, np.ones(len(x))])
        return in_blocks(lambda rows: (rows @ tilts).argmax(axis=1), len(self._offsets), points)

    def _convex_value(self, x: Array) -> Array:
        top = self._top_pieces(x)
        return row_dots(x - self._origin, self._tilts[top]) + self._offsets[top] + self._bowl(x)

    def _convex_gradient(self, x: Array) -> Array:
        return self._tilts[self._top_pieces(x)] + self.curvature * (x - self._origin)

    def _subgradients(self, x: Array) -> Array | None:
        heights = self._heights(x)
        size = np.abs(self._tilts) @ np.abs(x - self._origin) + np.abs(self._offsets)
        meeting = heights >= heights.max() - KINK_TOLERANCE * size.max()
        return self._tilts[meeting] + self.curvature * (x - self._origin) if meeting.sum() > 1 else None


class LogSumExp(_Planes):
    """log(sum(exp(plane))) when convex, and -log(sum(exp(-plane))) when concave."""

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        return super()._draw(dimension, rng, shape, given) | ({} if "slopes" in given else {"curvature": 0.5})

    def _convex_value(self, x: Array) -> Array:
        soft_top = in_blocks(lambda rows: np.logaddexp.reduce(self._heights(rows), axis=1), len(self._offsets), x)
        return soft_top + self._bowl(x)

    def _convex_gradient(self, x: Array) -> Array:
        mix = in_blocks(lambda rows: softmax(self._heights(rows), axis=1) @ self._tilts, len(self._offsets), x)
        return mix + self.curvature * x

    def _convex_hessian(self, x: Array) -> Array:
        return mixture_covariance(softmax(self._heights(x), axis=1), self._tilts) + self.curvature * np.eye(
            self.dimension
        )


def mixture_covariance(weights: Array, points: Array) -> Array:
    """Return the covariance of ``points`` under each row of ``weights``: the Hessian of a log-sum-exp."""
    return (weights[:, None, :] * points.T) @ points - outers(weights @ points)


class Tangents(PiecewiseLinear):
    """The function of Algorithm 1: through each of ``points``, a plane with a given height and gradient.

    With ``curvature``, each plane becomes a bowl around its own point (Appendix A).
    """

    def __init__(
        self, points: Numbers, gradients: Numbers, heights: Numbers, curvature: float = 0.0, *, shape: Shape = "convex"
    ) -> None:
        sign = sign_of(shape)
        self.points = table("points", points)
        self.gradients = table("gradients", gradients, self.points.shape[1])
        self.heights = vector("heights", heights, len(self.points))
        self.curvature, self.shape, self.dimension = float(curvature), shape, self.points.shape[1]
        self._origin = self.points[len(self.points) // 2]
        away = self.points - self._origin
        self._tilts = sign * self.gradients - curvature * away
        self._offsets = sign * self.heights - row_dots(self._tilts, away) - self._bowl(self.points)

    def _convex_gradient(self, x: Array) -> Array:
        """At one of ``points`` where several planes tie, prefer its own."""
        top = self._top_pieces(x)
        gradient = self._tilts[top] + self.curvature * (x - self._origin)
        rows = np.flatnonzero(np.isin(x[:, 0], self.points[:, 0]))
        if len(rows):
            _, first, which = np.unique(
                np.vstack([self.points, x[rows]]), axis=0, return_index=True, return_inverse=True
            )
            own = first[which[len(self.points) :]]
            rows, own = rows[own < len(self.points)], own[own < len(self.points)]
            lead = row_dots(x[rows] - self._origin, self._tilts[top[rows]] - self._tilts[own])
            lead += self._offsets[top[rows]] - self._offsets[own]
            tied = lead <= 10 * KINK_TOLERANCE * (self.points.std(axis=0) @ self.gradients.std(axis=0))
            gradient[rows[tied]] = self._sign * self.gradients[own[tied]]
        return gradient
