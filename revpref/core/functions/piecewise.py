"""Functions made of planes: their maximum, its smooth relative, and the tangents that a fit returns."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from revpref.core.functions.base import Function, sign_of
from revpref.numerics.convex import Convex, MaxOfPlanes, Planes, SoftMaxOfPlanes, TangentPlanes
from revpref.support import limits
from revpref.support.arrays import numbers, row_dots, table, vector
from revpref.support.errors import InputError
from revpref.support.labels import labels_of
from revpref.support.options import Numbers, Real, Shape, about, checked

Slopes = Annotated[Numbers, about("A row of slopes per piece.")]
Intercepts = Annotated[Numbers, about("Each piece's height at zero.")]
Curvature = Annotated[Real, about("Adds curvature * |x|^2 / 2, or takes it away when concave.", ge=0)]


class _Planes(Function):
    _mix: type[Planes]

    @checked
    def __init__(
        self, slopes: Slopes, intercepts: Intercepts = 0.0, curvature: Curvature = 0.0, *, shape: Shape = "convex"
    ) -> None:
        sign = sign_of(shape)
        self.slopes = table("slopes", slopes)
        self._labels = labels_of(slopes) if np.ndim(slopes) == 2 else None
        if not len(self.slopes):
            raise InputError("give at least one piece", "slopes")
        self.intercepts = vector("intercepts", intercepts, len(self.slopes))
        self.curvature = float(curvature)
        self.shape = shape
        self.dimension = self.slopes.shape[1]
        self._planes = self._mix(sign * self.slopes, sign * self.intercepts, np.zeros(self.dimension), curvature, shape)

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

    def _form(self) -> Convex:
        return self._planes


class PiecewiseLinear(_Planes):
    """The highest of several planes when convex, and the lowest when concave.

    Parameters
    ----------
    slopes
        A row of slopes for each plane, with a column per good.
    intercepts
        Each plane's height at zero, or one height for all.
    curvature
        Adds curvature * |x|^2 / 2, or takes it away when concave.
    shape
        "convex" or "concave".

    Examples
    --------
    The first unit is worth 3, and each further one is worth 1:

    >>> value = rp.functions.PiecewiseLinear([[3], [1]], [0, 2], shape="concave")
    >>> value.value([[0.5], [1], [4]]).tolist()
    [1.5, 3.0, 6.0]
    """

    _mix = MaxOfPlanes


class LogSumExp(_Planes):
    """log(sum(exp(plane))) when convex, and -log(sum(exp(-plane))) when concave.

    Parameters
    ----------
    slopes
        A row of slopes for each plane, with a column per good.
    intercepts
        Each plane's height at zero, or one height for all.
    curvature
        Adds curvature * |x|^2 / 2, or takes it away when concave.
    shape
        "convex" or "concave".

    Examples
    --------
    The gradient is the logit mix of the planes' slopes:

    >>> rp.functions.LogSumExp([[1, 0], [0, 1]]).gradient([np.log(3), 0]).round(6).tolist()
    [0.75, 0.25]
    """

    _mix = SoftMaxOfPlanes

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        return super()._draw(dimension, rng, shape, given) | ({} if "slopes" in given else {"curvature": 0.5})


class Tangents(PiecewiseLinear):
    """The function of Algorithm 1: through each of ``points``, a plane with a given height and gradient.

    With ``curvature``, each plane becomes a bowl around its own point (Appendix A).
    """

    def __init__(
        self,
        points: Numbers,
        gradients: Numbers,
        heights: Numbers,
        curvature: float = 0.0,
        *,
        shape: Shape = "convex",
        labels: Sequence[str] | None = None,
    ) -> None:
        self.points = table("points", points)
        self._labels = None if labels is None else tuple(labels)
        self.gradients = table("gradients", gradients, self.points.shape[1])
        self.heights = vector("heights", heights, len(self.points))
        self.curvature = float(curvature)
        self.shape = shape
        self.dimension = self.points.shape[1]
        sign = sign_of(shape)
        self._planes = TangentPlanes(self.points, sign * self.gradients, sign * self.heights, curvature, shape)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self._labels
