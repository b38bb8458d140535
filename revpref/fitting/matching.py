"""Proposition 1: permutation stability as a maximum-weight matching."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref.core.functions.base import sign_of
from revpref.fitting import outliers
from revpref.fitting.front import check_tolerance, checked_rows
from revpref.fitting.planes import Units
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.options import Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Matching:
    """The best way to pair gradients with points (Proposition 1). ``rp.match`` returns it.

    Attributes
    ----------
    rationalizable
        Whether the observed pairing is already the best.
    gain
        How far the best pairing beats it.
    permutation
        ``p[i]`` is paired with ``x[permutation[i]]``; the identity when rationalizable.

    Examples
    --------
    >>> best = rp.match([0, 1, 2], [1, 3, 2])
    >>> best.rationalizable, best.gain, best.permutation.tolist()
    (False, 1.0, [0, 2, 1])
    """

    rationalizable: bool
    gain: float
    permutation: Array


def match(x: Any, p: Any, *, shape: Shape = "convex", tolerance: float = 1e-9) -> Matching:
    """Find the permutation that maximises the sum of p_i.x_sigma(i), or minimises it when concave.

    This takes T^2 memory and up to T^3 time; ``fit`` reaches the verdict far faster.

    Parameters
    ----------
    x, p
        The points and their gradients, with a row each.
    shape
        "convex" maximises the sum, and "concave" minimises it.
    tolerance
        The gain per moved row that counts as none, as a share of the sum over goods of sd(x) sd(p). Unless it
        is raised, a gain that is plain in its own rows counts however large the other entries are.

    Returns
    -------
    Matching
        The best permutation, and its gain over the pairing given.

    Examples
    --------
    Give each of three workers the job that makes the total cost least:

    >>> costs = [[2, 1, 9], [1, 3, 9], [9, 9, 5]]
    >>> best = rp.match(np.eye(3), costs, shape="concave")
    >>> best.permutation.tolist(), best.gain
    ([1, 0, 2], 3.0)
    """
    x, p = checked_rows(x, p)
    check_tolerance(tolerance)
    limits.MATCHING_ROWS.check(len(x))
    p = sign_of(shape) * p
    scale, best = Units.of(x, p).scale, outliers.best_pairing(x, p)
    for rows in outliers.ordinary_rows(np.hstack([x[best], p])):  # Far-off rows cost the others their digits.
        best[rows] = best[rows][outliers.best_pairing(x[best[rows]], p[rows])]
    cycles = outliers.cycles_of(best)
    breaches = [outliers.Breach.on_cycle(x, p, cycle) for cycle in cycles]
    gain = float(sum(breach.size * len(breach.rows) for breach in breaches))
    plain = tolerance <= outliers.DEFAULT_TOLERANCE and any(breach.is_plain for breach in breaches)
    if plain or gain > tolerance * scale * sum(map(len, cycles)):
        return Matching(rationalizable=False, gain=gain, permutation=best)
    if breaches and tolerance <= outliers.DEFAULT_TOLERANCE:
        outliers.warn_if_doubtful(max(breaches, key=lambda breach: breach.size), x, p, None)
    return Matching(rationalizable=True, gain=0.0, permutation=np.arange(len(x)))
