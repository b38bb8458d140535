"""Proposition 1: permutation stability as a maximum-weight matching."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from revpref.fitting.front import checked_rows
from revpref.fitting.results import Matching
from revpref.functions.base import sign_of
from revpref.support import limits
from revpref.support.arrays import row_dots
from revpref.support.options import Shape


def match(x: Any, p: Any, *, shape: Shape = "convex", tolerance: float = 1e-9) -> Matching:
    """Find the permutation that maximises the sum of p_i.x_sigma(i), or minimises it when concave.

    This takes T^2 memory and up to T^3 time; ``fit`` reaches the verdict far faster.
    """
    from revpref.fitting.planes import Units

    x, p = checked_rows(x, p)
    limits.MATCHING_ROWS.check(len(x))
    units = Units.of(x, sign_of(shape) * p)
    x, p = units.x(x), units.p(sign_of(shape) * p)
    _, best = linear_sum_assignment(p @ x.T, maximize=True)
    gains = row_dots(p, x[best] - x)
    moved = np.sum(best != np.arange(len(x)))
    if gains.sum() <= tolerance * moved:
        return Matching(rationalizable=True, gain=0.0, permutation=np.arange(len(x)))
    return Matching(rationalizable=False, gain=float(gains.sum() * units.scale), permutation=best)
