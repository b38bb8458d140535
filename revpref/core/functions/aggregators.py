"""The production-function families: CES, Cobb-Douglas and Leontief."""

from typing import Annotated, Any, TypeVar

import numpy as np

from revpref.core.functions.base import Form, Function, diagonals, kept_inside, outers, positive
from revpref.core.functions.separable import Weights
from revpref.numerics.convex import KINK_TOLERANCE, Convex
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.labels import labels_of
from revpref.support.options import Numbers, Real, Shape, about, checked

Scale = Annotated[Real, about("A factor on the whole function.", gt=0)]
Degree = Annotated[Real, about("Returns to scale: doubling every good multiplies by 2 ** degree.", gt=0)]
ALMOST_ZERO = 1e-100  # Gradients at zero are limits, taken along the diagonal.
_SUM_ROUNDING = 1e-12  # Exponents that add up to within this of 1 have constant returns.
H = TypeVar("H", "CES", "CobbDouglas")


class _Homogeneous(Form[H]):
    """Functions whose elasticity in good k is ``degree`` times a share."""

    least = 0.0

    def _shares(self, x: Array) -> Array:
        raise NotImplementedError

    def convex_gradient(self, x: Array) -> Array:
        x = np.maximum(x, ALMOST_ZERO)
        return self.family.degree * self.convex_value(x)[:, None] * self._shares(x) / x

    def convex_hessian(self, x: Array) -> Array:
        rates = self._shares(x) / x
        bend = (self.family.degree - self.family.rho) * outers(rates) + (self.family.rho - 1) * diagonals(rates / x)
        return self.family.degree * self.convex_value(x)[:, None, None] * bend

    def _best_multiple(self, mix: Array, slopes: Array, lower: Array, upper: Array) -> Array:
        """Scale each cheapest ``mix`` until its marginal worth meets its price."""
        price = np.sum(mix * slopes, axis=1)
        size = (price / (self.family.degree * self.convex_value(mix))) ** (1 / (self.family.degree - 1))
        usable = np.all(self.sign * slopes > 0, axis=1) & (self.family.degree != 1) & (self.family.rho != 1)
        return kept_inside(np.where(usable, size, np.nan)[:, None] * mix, lower, upper)


class CES(Function):
    """scale * (sum of weight * quantity ** rho) ** (degree / rho).

    Concave when rho and degree are at most 1, convex when both are at least 1.

    Parameters
    ----------
    weights
        A positive weight per good.
    rho
        Any number but 0. The elasticity of substitution is 1 / (1 - rho).
    degree
        The returns to scale: doubling every good multiplies the value by 2 ** degree.
    scale
        A positive factor on the whole function.

    Examples
    --------
    >>> value = rp.functions.CES([1, 1], rho=0.5, degree=0.5)
    >>> value.shape, round(float(value.value([4, 9])), 6)
    ('concave', 5.0)
    """

    _shapes = ("concave", "convex")

    @checked
    def __init__(
        self,
        weights: Weights,
        rho: Annotated[Real, about("Not 0. The elasticity of substitution is 1 / (1 - rho).")],
        degree: Degree,
        scale: Scale = 1.0,
    ) -> None:
        self.weights = positive("weights", weights)
        self._labels = labels_of(weights)
        self.rho, self.degree, self.scale = float(rho), float(degree), float(scale)
        if rho == 0:
            raise InputError("0 is the Cobb-Douglas limit; use that family", "rho")
        if (rho - 1) * (degree - 1) < 0:
            raise InputError("rho and degree on opposite sides of 1 are neither concave nor convex", "degree")
        self.shape = "convex" if max(rho, degree) > 1 else "concave"
        self.dimension = len(self.weights)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        weights = rng.uniform(0.5, 2, dimension)
        rhos, degrees = ((0.3, 0.6), (0.5, 0.7)) if shape == "concave" else ((1.5, 2.5), (2, 3))
        drawn = {"weights": weights / weights.sum(), "rho": rng.uniform(*rhos), "degree": rng.uniform(*degrees)}
        return drawn if "weights" in given else drawn | {"scale": 4.0 * dimension}

    def _form(self) -> Convex:
        return _CES(self)


class _CES(_Homogeneous[CES]):
    @property
    def linear_too(self) -> bool:  # type: ignore[override]
        return self.family.rho == self.family.degree == 1

    def _terms(self, x: Array) -> tuple[Array, Array]:
        """Factor out the dominant good, so that large powers cannot overflow."""
        lead = x.max(axis=1, keepdims=True) if self.family.rho > 0 else x.min(axis=1, keepdims=True)
        relative = np.divide(x, lead, out=np.ones(x.shape), where=lead > 0)
        return lead[:, 0], self.family.weights * relative**self.family.rho

    def _shares(self, x: Array) -> Array:
        terms = self._terms(x)[1]
        return terms / terms.sum(axis=1, keepdims=True)

    def convex_value(self, x: Array) -> Array:
        lead, terms = self._terms(x)
        degree = self.family.degree
        return self.sign * self.family.scale * lead**degree * terms.sum(axis=1) ** (degree / self.family.rho)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        logs = np.log(self.sign * slopes / self.family.weights) / (self.family.rho - 1)
        return self._best_multiple(np.exp(logs - logs.max(axis=1, keepdims=True)), slopes, lower, upper)


class CobbDouglas(Function):
    """Concave: scale * the product of quantity ** exponent.

    Parameters
    ----------
    exponents
        A positive exponent per good. They add up to at most 1.
    scale
        A positive factor on the whole function.

    Examples
    --------
    >>> value = rp.functions.CobbDouglas([0.5, 0.25], scale=2)
    >>> round(float(value.value([9, 16])), 6), value.gradient([9, 16]).round(4).tolist()
    (12.0, [0.6667, 0.1875])
    """

    _shapes = ("concave",)

    @checked
    def __init__(
        self,
        exponents: Annotated[Numbers, about("A positive exponent per good, adding up to at most 1.")],
        scale: Scale = 1.0,
    ) -> None:
        self.exponents = positive("exponents", exponents)
        self.scale = float(scale)
        self._labels = labels_of(exponents)
        total = float(self.exponents.sum())
        if total > 1 + _SUM_ROUNDING:
            raise InputError(f"add up to {total:g}; above 1 the function is not concave", "exponents")
        self.rho = 0.0
        self.degree = 1.0 if total > 1 - _SUM_ROUNDING else total
        self.shape, self.dimension = "concave", len(self.exponents)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        shares = rng.uniform(0.5, 2, dimension)
        drawn = {"exponents": rng.uniform(0.5, 0.7) * shares / shares.sum()}
        return drawn if "exponents" in given else drawn | {"scale": 4.0 * dimension}

    def _form(self) -> Convex:
        return _CobbDouglas(self)


class _CobbDouglas(_Homogeneous[CobbDouglas]):
    def _shares(self, x: Array) -> Array:
        return np.broadcast_to(self.family.exponents / self.family.degree, x.shape)

    def convex_value(self, x: Array) -> Array:
        return -self.family.scale * np.prod(x**self.family.exponents, axis=1)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        return self._best_multiple(-self.family.exponents / slopes, slopes, lower, upper)


class Leontief(Function):
    """Concave: scale * (the least of quantity / requirement) ** degree.

    Parameters
    ----------
    requirements
        How much of each good one complete set takes.
    degree
        The exponent on the number of complete sets, above 0 and at most 1.
    scale
        A positive factor on the whole function.

    Examples
    --------
    A bicycle takes one frame and two wheels, so five frames and six wheels make three:

    >>> float(rp.functions.Leontief([1, 2]).value([5, 6]))
    3.0
    """

    _shapes = ("concave",)

    @checked
    def __init__(
        self,
        requirements: Annotated[Numbers, about("How much of each good one complete set takes.")],
        degree: Degree = 1.0,
        scale: Scale = 1.0,
    ) -> None:
        if degree > 1:
            raise InputError("must be at most 1, or the function is not concave", "degree")
        self.requirements = positive("requirements", requirements)
        self._labels = labels_of(requirements)
        self.degree, self.scale = float(degree), float(scale)
        self.shape, self.dimension = "concave", len(self.requirements)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        drawn = {"requirements": rng.uniform(0.5, 2, dimension), "degree": 0.5, "scale": 6.0 * dimension}
        return {} if "requirements" in given else drawn

    def _form(self) -> Convex:
        return _Leontief(self)


class _Leontief(Form[Leontief]):
    least, kinked = 0.0, True

    def convex_value(self, x: Array) -> Array:
        return -self.family.scale * (x / self.family.requirements).min(axis=1) ** self.family.degree

    def _slope(self, sets: Array) -> Array:
        return -self.family.scale * self.family.degree * np.maximum(sets, ALMOST_ZERO) ** (self.family.degree - 1)

    def convex_gradient(self, x: Array) -> Array:
        sets = x / self.family.requirements
        scarce = np.arange(self.family.dimension) == sets.argmin(axis=1)[:, None]
        return scarce * self._slope(sets.min(axis=1, keepdims=True)) / self.family.requirements

    def subgradients(self, x: Array) -> Array | None:
        sets = x / self.family.requirements
        scarce = sets <= sets.min() * (1 + KINK_TOLERANCE)
        return np.diag(self._slope(sets.min()) / self.family.requirements)[scarce] if scarce.sum() > 1 else None

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        if np.any(lower > 0):
            return super().closed_form(slopes, lower, upper)
        requirements, degree = self.family.requirements, self.family.degree
        price = np.maximum(-slopes, 0) @ requirements / (self.family.scale * degree)
        wanted = np.where(price < 1, np.inf, 0.0) if degree == 1 else price ** (1 / (degree - 1))
        sets = np.minimum(wanted, (upper / requirements).min())
        return np.where(slopes > 0, upper, np.minimum(sets[:, None] * requirements, upper))
