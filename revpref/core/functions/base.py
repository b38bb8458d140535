"""What every convex or concave function offers, and a user's callable as one."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from revpref.numerics.black_box import BlackBox
from revpref.numerics.convex import SIGNS, Convex
from revpref.numerics.regions import Region
from revpref.support import limits
from revpref.support.arrays import Array, Seed, show, vector
from revpref.support.errors import InputError
from revpref.support.labels import Goods, each_row, numbered
from revpref.support.options import Shape, Whole, about, checked

F = TypeVar("F", bound="Function")


def sign_of(shape: str) -> float:
    if shape not in SIGNS:
        raise InputError(f'should be "convex" or "concave", not {shape!r}', "shape")
    return SIGNS[shape]


class Function(ABC):
    """A convex or concave function of ``dimension`` goods.

    This is the base of the families in ``rp.functions``, and of the functions that ``rp.fit`` returns.

    Attributes
    ----------
    shape
        "convex" or "concave".
    dimension
        The number of goods.

    Examples
    --------
    >>> value = rp.functions.Log([6, 4])
    >>> isinstance(value, rp.functions.Function), value.shape, value.dimension
    (True, 'concave', 2)
    """

    shape: Shape
    dimension: int
    _shapes: ClassVar[tuple[Shape, ...]] = ("convex", "concave")
    _labels: Goods | None = None
    """The pandas labels that it was built from, if any."""

    def value(self, x: Any) -> Any:
        """Return the function's value at one point or at many.

        Parameters
        ----------
        x
            One point ``(d,)``, or many ``(n, d)``. Where the goods have names, labels are matched to them.

        Returns
        -------
        float or ndarray
            One number per point.

        Examples
        --------
        >>> rp.functions.Power([1, 2], exponent=2).value([[1, 1], [3, 0]]).tolist()
        [3.0, 9.0]
        """
        return self._evaluate(self._form().convex_value, x)

    def gradient(self, x: Any) -> Any:
        """Return the gradient at one point or many; at a kink, one of the subgradients.

        Parameters
        ----------
        x
            One point ``(d,)``, or many ``(n, d)``. Where the goods have names, labels are matched to them.

        Returns
        -------
        ndarray
            The slope in each good, with the same shape as ``x``.

        Examples
        --------
        >>> rp.functions.Log([6, 4]).gradient([2, 1]).tolist()
        [2.0, 2.0]
        """
        return self._evaluate(self._form().convex_gradient, x)

    @classmethod
    @checked
    def random(
        cls,
        dimension: Annotated[Whole, about("The number of goods.", ge=1)],
        *,
        seed: Seed = None,
        shape: Shape | None = None,
        **given: Any,
    ) -> Self:
        """Draw the parameters that are not ``given``, at a scale that suits prices from 1 to 3.

        Parameters
        ----------
        dimension
            The number of goods.
        seed
            An integer or a numpy Generator. The same seed gives the same function.
        shape
            "convex" or "concave"; by default, the family's usual shape.
        **given
            Parameters of the family to fix. ``PiecewiseLinear`` and ``LogSumExp`` also take ``pieces``, their number.

        Returns
        -------
        Function
            A member of the family on which this is called.

        Examples
        --------
        >>> value = rp.functions.CES.random(3, seed=0, rho=0.5)
        >>> value.dimension, value.shape, value.rho
        (3, 'concave', 0.5)
        """
        limits.GOODS.check(dimension)
        shape = shape or cls._shapes[0]
        sign_of(shape)
        if shape not in cls._shapes:
            raise InputError(f"{cls.__name__} is {cls._shapes[0]}, and a {shape} function is needed. Use another.")
        options = cls._draw(dimension, np.random.default_rng(seed), shape, given) | given
        if "shape" in inspect.signature(cls).parameters:
            options["shape"] = shape
        function = cls(**options)
        if function.dimension != dimension:
            first = next(iter(options))
            raise InputError(f"is for {function.dimension} goods; give {dimension} entries, one per good", first)
        if (reshaped := with_shape(function, shape)) is None:
            raise InputError(f"these parameters make {cls.__name__} {function.shape}, but it must be {shape}")
        return reshaped

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if not isinstance(value, np.ndarray):
                return repr(value)
            return show(value) if value.ndim == 1 else f"<{value.shape} array>"

        parts = (f"{name}={shown(getattr(self, name))}" for name in inspect.signature(type(self)).parameters)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _evaluate(self, compute: Callable[[Array], Array], x: Any) -> Any:
        def signed(rows: Array) -> Array:
            if np.any(rows < (least := self._form().least)):
                raise InputError(f"{type(self).__name__} is undefined below {least:g}", "x")
            with np.errstate(divide="ignore", over="ignore"):  # Slopes at zero may be infinite.
                return SIGNS[self.shape] * compute(rows)

        return each_row("x", x, self._labels or numbered(self.dimension), signed)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        raise InputError(f"{cls.__name__} has no random parameters")

    @abstractmethod
    def _form(self) -> Convex: ...


class Form(Convex, Generic[F]):
    """The mathematics of a public family, which reads the family's parameters as they are now."""

    def __init__(self, family: F) -> None:
        self.family, self.shape = family, family.shape


class OwnForm(Function, Convex):
    """A function that is not public, and so can show its convex form itself."""

    def _form(self) -> Convex:
        return self


def convex_form(function: Function) -> Convex:
    return function._form()  # noqa: SLF001


def shapes_of(family: type[Function]) -> tuple[Shape, ...]:
    return family._shapes  # noqa: SLF001


def labels_on(function: Function) -> Goods | None:
    return function._labels  # noqa: SLF001


def with_shape(function: F, shape: Shape) -> F | None:
    """Return the function as one of ``shape``, or None if it is not one. A linear function has both."""
    if function.shape == shape:
        return function
    if not convex_form(function).linear_too:
        return None
    function = copy.copy(function)
    function.shape = shape
    return function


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


class Custom(Function):
    def __init__(
        self, value: Callable[[Array], Any], gradient: Callable[[Array], Any] | None, region: Region, shape: Shape
    ) -> None:
        self._value, self._gradient, self._region = value, gradient, region
        self.shape, self.dimension = shape, region.dimension

    def __repr__(self) -> str:
        return f"Custom({self._value!r})"

    def _form(self) -> BlackBox:
        return BlackBox(self._value, self._gradient, self._region, self.shape)
