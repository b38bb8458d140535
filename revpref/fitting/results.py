"""What fitting returns."""

from dataclasses import dataclass, field

from revpref.core.functions.base import Function
from revpref.support.arrays import Array
from revpref.support.notebook import facts_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """The verdict on some data, and the function that comes nearest to explaining them. ``rp.fit`` returns it.

    Attributes
    ----------
    rationalizable, strict
        Whether a function of the requested shape fits, and whether a strictly curved one does.
    margin, cycle
        The room that the data leave, and where that is negative, the rows of a worst cycle.
    intercepts, gradients
        The height and slope of each row's plane.
    function, strict_function
        The fitted function, and a strictly curved one where there is one.

    Examples
    --------
    >>> found = rp.fit([0, 1, 2], [0, 2, 4])
    >>> found.strict, round(float(found.function.value([2])), 6)
    (True, 4.0)
    """

    rationalizable: bool
    """Whether a function of the requested shape fits the data (Theorem 1)."""
    strict: bool
    """Whether a strictly convex or concave one does (Appendix A)."""
    margin: float
    """The optimum of LP (8). When negative, the least slack per observation that makes the data fit."""
    cycle: tuple[int, ...] | None
    """Row positions of a worst cycle; None when rationalizable."""
    intercepts: Array = field(repr=False)
    """The height of each row's plane at its own x."""
    gradients: Array = field(repr=False)
    """The slope of each row's plane: p itself, unless a ``loss`` was given or p was not."""
    function: Function = field(repr=False)
    """The highest of the planes, or the lowest when concave."""
    strict_function: Function | None = field(default=None, repr=False)
    """A strictly convex or concave function with gradient p at each x; None unless ``strict`` and p is given."""

    def _repr_html_(self) -> str:
        rows, goods = self.gradients.shape
        facts = {"rationalizable": self.rationalizable, "strict": self.strict, "margin": self.margin}
        return facts_table(
            f"A {self.function.shape} fit to {rows:,} rows of {goods} goods", facts | {"worst cycle": self.cycle}
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Matching:
    """The best way to pair gradients with points (Proposition 1). ``rp.match`` returns it.

    Attributes
    ----------
    rationalizable
        Whether the observed pairing is already the best.
    gain, permutation
        How far the best pairing beats it, and that pairing.

    Examples
    --------
    >>> best = rp.match([0, 1, 2], [1, 3, 2])
    >>> best.rationalizable, best.gain, best.permutation.tolist()
    (False, 1.0, [0, 2, 1])
    """

    rationalizable: bool
    """Whether no permutation beats the observed pairing."""
    gain: float
    """How far the best permutation beats it."""
    permutation: Array
    """``p[i]`` is paired with ``x[permutation[i]]``; the identity when rationalizable."""
