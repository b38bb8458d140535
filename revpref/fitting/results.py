"""What fitting returns."""

from dataclasses import dataclass, field

from revpref.functions import Function
from revpref.support.arrays import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """The verdict on some data, and the function that comes nearest to explaining them."""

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Matching:
    """The best way to pair gradients with points (Proposition 1)."""

    rationalizable: bool
    """Whether no permutation beats the observed pairing."""
    gain: float
    """How far the best permutation beats it."""
    permutation: Array
    """``p[i]`` is paired with ``x[permutation[i]]``; the identity when rationalizable."""
