"""The sets that agents choose from: box, simplex, polytope, and the hull of observed choices."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from revpref.numerics.programs import Infeasible
from revpref.numerics.regions import BoxRegion, HullRegion, Polyhedron, PolytopeRegion, Region, SimplexRegion
from revpref.support import limits as size_limits
from revpref.support.arrays import Array, numbers, show, table, vector
from revpref.support.errors import InputError
from revpref.support.labels import Goods, each_row, labels_of, numbered, per_good
from revpref.support.options import Numbers, Whole, about, check

Lower = Annotated[Numbers, about("The least of each good.")]
Upper = Annotated[Numbers, about("The most of each good; may be infinite.")]


class Domain:
    """A convex set of choices, inside the box from ``lower`` to ``upper``."""

    lower: Array
    upper: Array
    _region: Region
    _labels: Goods | None = None
    """The goods' names, if the domain knows them."""

    @property
    def dimension(self) -> int:
        """The number of goods."""
        return len(self.lower)

    def contains(self, x: Any, *, tolerance: float = 1e-9) -> Any:
        """Say whether a choice, or each of many, is feasible up to a relative ``tolerance``.

        Parameters
        ----------
        x
            One choice ``(d,)``, or many ``(n, d)``. Where the goods have names, labels are matched to them.
        tolerance
            How far a constraint may be broken, as a share of its size.

        Returns
        -------
        bool or ndarray
            One answer per choice.

        Examples
        --------
        >>> rp.Simplex(2).contains([[0.3, 0.7], [0.3, 0.8]]).tolist()
        [True, False]
        """
        goods = self._labels or numbered(self.dimension)
        return each_row("x", x, goods, lambda rows: self._region.contains(rows, tolerance))

    def _adopt(self, region: Region) -> None:
        self._region, self.lower, self.upper = region, region.lower, region.upper


def region_of(domain: Domain) -> Region:
    return domain._region  # noqa: SLF001


def labels_in(domain: Domain) -> Goods | None:
    return domain._labels  # noqa: SLF001


def same_domain(one: Domain, other: Domain) -> bool:
    """Say whether two domains were given alike."""
    ours, theirs = ({key: value for key, value in vars(domain).items() if key[0] != "_"} for domain in (one, other))
    return ours.keys() == theirs.keys() and all(
        np.array_equal(value, theirs[key]) if isinstance(value, np.ndarray) else value == theirs[key]
        for key, value in ours.items()
    )


def _bounds(lower: Numbers, upper: Numbers, dimension: int, labels: Sequence[str] | None) -> tuple[Array, Array]:
    size_limits.GOODS.check(dimension)
    goods = labels if labels and len(labels) == dimension else numbered(dimension)
    lower = per_good("lower", lower, goods, infinite=True)
    upper = per_good("upper", upper, goods, infinite=True)
    if np.any((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        raise InputError(f"{show(upper)} leaves no choice above the lower bound {show(lower)}", "upper")
    return lower, upper


class Box(Domain):
    """Each good between its own bounds.

    Parameters
    ----------
    lower, upper
        The least and the most of each good, which may be infinite. One of the two may be a single number for all.

    Examples
    --------
    >>> shelf = rp.Box([0, 0], 10)
    >>> shelf, shelf.dimension
    (Box(lower=[0, 0], upper=[10, 10]), 2)
    """

    def __init__(self, lower: Lower, upper: Upper) -> None:
        sizes = [numbers(name, side, infinite=True).size for name, side in (("lower", lower), ("upper", upper))]
        self._labels = labels_of(lower, upper)
        self.lower, self.upper = _bounds(lower, upper, max(sizes), self._labels)

    def __repr__(self) -> str:
        return f"Box(lower={show(self.lower)}, upper={show(self.upper)})"

    @property
    def _region(self) -> BoxRegion:  # type: ignore[override]
        return BoxRegion(self.lower, self.upper)


class Simplex(Domain):
    """Probabilities of outcomes: nonnegative, and summing to 1.

    Parameters
    ----------
    dimension
        The number of outcomes, 2 or more.

    Examples
    --------
    >>> bool(rp.Simplex(3).contains([0.2, 0.3, 0.5]))
    True
    """

    def __init__(self, dimension: Annotated[Whole, about("The number of outcomes.", ge=2)]) -> None:
        dimension = check(Simplex, {"dimension": dimension})["dimension"]
        size_limits.GOODS.check(dimension)
        self._adopt(SimplexRegion(dimension))

    def __repr__(self) -> str:
        return f"Simplex({self.dimension})"


class Polytope(Domain):
    """Choices with ``matrix @ x <= limits``, within bounds. Two opposite rows make an equality.

    Parameters
    ----------
    matrix
        A row of coefficients for each constraint, with a column per good.
    limits
        The most that each row may add up to.
    lower, upper
        The least and the most of each good, or one number for all.

    Examples
    --------
    A basket that holds three units in all:

    >>> basket = rp.Polytope([[1, 1]], [3])
    >>> rp.Buyer(rp.functions.Log([6, 6]), basket).respond([1, 1]).round(6).tolist()
    [1.5, 1.5]
    """

    def __init__(
        self,
        matrix: Annotated[Numbers, about("A row of coefficients per constraint.")],
        limits: Annotated[Numbers, about("The most that each row may add up to.")],
        *,
        lower: Lower = 0.0,
        upper: Upper = np.inf,
    ) -> None:
        self.matrix = table("matrix", np.atleast_2d(numbers("matrix", matrix)))
        self.limits = vector("limits", limits, len(self.matrix))
        self._labels = labels_of(matrix, lower, upper)
        bounds = _bounds(lower, upper, self.matrix.shape[1], self._labels)
        try:
            self._adopt(PolytopeRegion(self.matrix, self.limits, *bounds))
        except Infeasible:
            raise InputError("no choice meets all the constraints. Loosen one.", "limits") from None

    def __repr__(self) -> str:
        return f"Polytope({len(self.matrix)} constraints on {self.dimension} goods)"


@functools.cache
def one_unit(goods: int, outside: bool) -> Domain:
    """Return the mean choices of someone who picks one of the goods, or with ``outside`` perhaps none."""
    if goods == 1:
        return Box([0 if outside else 1], [1])
    return Polytope(np.ones((1, goods)), [1], lower=0, upper=1) if outside else Simplex(goods)


def clipped(domain: Domain, lower: Array, upper: Array) -> Box | Polytope:
    """Return a box, simplex or polytope cut down to a smaller box."""
    region = region_of(domain)
    assert isinstance(region, Polyhedron)
    return Box(lower, upper) if isinstance(domain, Box) else Polytope(*region.inequalities, lower=lower, upper=upper)


class Hull(Domain):
    def __init__(self, points: Numbers) -> None:
        self.points = np.unique(table("points", points), axis=0)
        self._adopt(HullRegion(self.points))

    def __repr__(self) -> str:
        return f"Hull({len(self.points)} choices of {self.dimension} goods)"
