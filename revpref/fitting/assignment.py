"""The best pairing of gradients with points."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from revpref.support.arrays import Array
from revpref.support.compiled import kernel


@kernel
def _losses(x: Array, p: Array) -> Array:
    """Return p_i.(x_i - x_j). Subtracting first keeps a huge entry out of the pairs that it has no part in."""
    columns, losses = np.ascontiguousarray(x.T), np.zeros((len(x), len(x)))
    for k in range(x.shape[1]):
        for i in range(len(x)):
            slope, own = p[i, k], x[i, k]
            for j in range(len(x)):
                losses[i, j] += slope * (own - columns[k, j])
    return losses


def from_smallest(columns: Array) -> Array:
    """Shift each column by its entry nearest 0: a shift changes no gain, and this one costs no entry its digits."""
    return columns - columns[np.abs(columns).argmin(axis=0), np.arange(columns.shape[1])]


def best_pairing(x: Array, p: Array) -> Array:
    """Return the permutation that maximises the sum of p_i.x_sigma(i)."""
    return np.asarray(linear_sum_assignment(_losses(x, from_smallest(p)))[1])


def cycles_of(permutation: Array) -> list[Array]:
    """Return the cycles that move rows, each in its own order."""
    cycles, pending = [], permutation != np.arange(len(permutation))
    for start in np.flatnonzero(pending):
        rows, row = [], start
        while pending[row]:
            rows.append(row)
            pending[row], row = False, permutation[row]
        if rows:
            cycles.append(np.array(rows))
    return cycles
