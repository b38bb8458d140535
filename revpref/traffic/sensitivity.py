"""How an equilibrium moves when link costs or demand change a little (Tobin and Friesz 1988).

Flow can shift only around the cycles formed by routes that one pair uses together. With the rows of Z a basis of
those cycles and D the latencies' slopes, a change in link costs moves the flows by -Z'(Z D Z')^-1 Z times it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from revpref.domains.shortest_paths import Roads
from revpref.support.arrays import Array
from revpref.traffic import paths as steps

_IN_USE = 1e-9
_RANK_TOLERANCE = 1e-7
_LEAST_STEEPNESS = 1e-9


class Detours(NamedTuple):
    """Moving a trip from path ``mains[k]`` to path ``sides[k]`` adds row k of ``cycles`` to the link flows."""

    sides: Array
    mains: Array
    cycles: Any


def detours_of(paths: steps.Paths, link_count: int, least_share: float = _IN_USE) -> Detours:
    sides, mains, first, links, signs = steps.side_routes(paths, link_count, least_share)
    entries = signs.astype(float), links.astype(np.int64), first
    return Detours(sides, mains, sparse.csr_array(entries, shape=(len(sides), link_count)))


def distinct_rows(signs: Any) -> tuple[Array, Array]:
    """Group the rows of a matrix of signs that are equal or opposite. Return one row of each group, and the groups."""
    keys = np.random.default_rng(0).integers(2**40, size=signs.shape[1]).astype(float)  # Their sums are exact.
    return np.unique(np.abs(signs @ keys), return_index=True, return_inverse=True)[1:]


def response_root(paths: steps.Paths, slopes: Any) -> tuple[Array, Array]:
    """Return the links whose flow can move, and R such that costs on them move it by -R R' times their change.

    ``slopes`` is the sparse Hessian of the cost that the traffic minimises.
    """
    cycles = detours_of(paths, slopes.shape[0]).cycles
    if not cycles.shape[0]:
        return np.zeros(0, int), np.zeros((0, 0))
    cycles = cycles[distinct_rows(cycles)[0]]
    _, order, rank, _ = linalg.lapack.dpstrf((cycles @ cycles.T).toarray(), tol=_RANK_TOLERANCE)
    basis = cycles[order[:rank] - 1]
    steepness = (basis @ slopes @ basis.T).toarray()
    steepness[np.diag_indices(rank)] += _LEAST_STEEPNESS * steepness.max() + 1e-300
    moving = np.unique(basis.indices)
    factor = linalg.cholesky(steepness, lower=True, check_finite=False)
    return moving, linalg.solve_triangular(factor, basis.toarray()[:, moving], lower=True, check_finite=False).T


def origin_flows(roads: Roads, paths: steps.Paths) -> Array:
    """Return the link flows of each origin's trips, a column each."""
    first = paths.first_link[paths.first_path[roads.first_pair]]
    amounts = np.repeat(paths.flows, np.diff(paths.first_link))
    return sparse.csr_array((amounts, paths.links, first), shape=(len(roads.origins), len(roads.tails))).toarray().T
