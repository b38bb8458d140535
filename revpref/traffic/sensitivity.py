"""How an equilibrium moves when link costs or demand change a little (Tobin and Friesz 1988).

Flow can shift only around the cycles formed by routes that one pair uses together. With the rows of Z a basis of
those cycles and D the latencies' slopes, a change in link costs moves the flows by -Z'(Z D Z')^-1 Z times it.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from revpref.support.arrays import Array
from revpref.support.compiled import kernel
from revpref.traffic.equilibrium import Solved
from revpref.traffic.paths import Paths, Roads, pair_trips, side_routes

IN_USE = 1e-9
"""The share of its pair's trips from which a route counts as used."""
_RANK_TOLERANCE = 1e-7
_LEAST_STEEPNESS = 1e-9


@kernel
def _split_cycles(roads: Roads, first: Array, links: Array, signs: Array) -> tuple[Array, Array, Array]:
    """Cut each difference of two routes at the nodes where they meet, since flow can shift on each part alone.

    A row lists one route's own links and then the other's, both from the destination backwards.
    """
    starts, order, size = [0], np.empty(len(links), np.int64), 0
    left_by = np.full(len(roads.passable), -1)
    for row in range(len(first) - 1):
        one, end = first[row], first[row + 1]
        other = middle = one + np.sum(signs[one:end] > 0)
        for position in range(middle, end):
            left_by[roads.tails[links[position]]] = position
        for position in range(first[row], middle):
            meeting = left_by[roads.tails[links[position]]] if position < middle - 1 else end - 1
            if meeting < other and position < middle - 1:
                continue
            part = np.concatenate((np.arange(one, position + 1), np.arange(other, meeting + 1)))
            # Routes that meet in another order, as links of no cost allow, would leave a part that is no cycle.
            if position == middle - 1 or _is_cycle(roads, links[part], signs[part]):
                order[size : size + len(part)] = part
                size, one, other = size + len(part), position + 1, meeting + 1
                starts.append(size)
    return np.array(starts), links[order[:size]], signs[order[:size]]


@kernel
def _is_cycle(roads: Roads, links: Array, signs: Array) -> bool:
    return np.sum(signs * (roads.heads[links] ** 2 - roads.tails[links] ** 2)) == 0


@kernel
def _cycle_basis(first: Array, links: Array, signs: Array, link_count: int) -> Array:
    """Return those sparse rows that are independent of the ones before, by growing their Gram matrix's factor."""
    keys, distinct = np.sin(np.arange(1.0, link_count + 1) ** 2), []
    met = {np.int64(0)}
    for row in range(len(first) - 1):
        key = np.int64(0)
        for position in range(first[row], first[row + 1]):
            key += signs[position] * np.int64(keys[links[position]] * 2**50)
        if abs(key) not in met:
            met.add(abs(key))
            distinct.append(row)
    most = min(len(distinct), link_count)
    basis = np.zeros((link_count, most), np.int8)
    factor = np.zeros((most + 1, most + 1))
    rank = 0
    for row in distinct:
        overlaps, left = factor[rank], float(first[row + 1] - first[row])
        overlaps[:] = 0.0
        for position in range(first[row], first[row + 1]):
            for k in range(rank):
                overlaps[k] += signs[position] * basis[links[position], k]
        for k in range(rank):
            overlaps[k] = (overlaps[k] - np.dot(factor[k, :k], overlaps[:k])) / factor[k, k]
            left -= overlaps[k] ** 2
        if left > _RANK_TOLERANCE and rank < most:
            overlaps[rank] = np.sqrt(left)
            for position in range(first[row], first[row + 1]):
                basis[links[position], rank] = signs[position]
            rank += 1
    return basis[:, :rank]


def response_root(roads: Roads, paths: Paths, slopes: Any, least_share: float = IN_USE) -> Array:
    """Return R such that a small change in link costs moves the equilibrium by -R R' times it.

    ``slopes`` holds each latency's slope, or is the Hessian of a cost that couples the links.
    """
    count = slopes.shape[0]
    _, _, first, links, signs = side_routes(paths, count, least_share)
    basis = _cycle_basis(*_split_cycles(roads, first, links, signs), count)
    root, moving = np.zeros(basis.shape), basis.any(axis=1)
    if moving.any():
        cycles = basis[moving].astype(float)
        steepness = cycles.T @ (slopes[moving, None] * cycles if slopes.ndim == 1 else (slopes @ basis)[moving])
        steepness.flat[:: len(steepness) + 1] += _LEAST_STEEPNESS * steepness.max() + 1e-100
        root[moving] = linalg.blas.dtrsm(1.0, np.linalg.cholesky(steepness), cycles.T, lower=True).T
    return root


def pair_loads(paths: Paths, link_count: int) -> Any:
    """Return the link flows of each pair's trips, as a sparse row each."""
    amounts = np.repeat(paths.flows, np.diff(paths.first_link))
    first = paths.first_link[paths.first_path]
    return sparse.csr_array((amounts, paths.links.astype(np.int64), first), shape=(len(first) - 1, link_count))


def elastic_root(roads: Roads, solved: Solved, hessian: Any) -> Array:
    """Return the same root, with more columns for the trips that are lost if they are elastic."""
    root, curves = response_root(roads, solved.paths, hessian), solved.curves
    if curves is None:
        return root
    # On roads that never congest, a change in link costs would move the flows by -lost lost' times it.
    paid = solved.pair_costs * pair_trips(solved.paths)
    rates = np.divide(-curves.elasticity, paid, out=np.zeros(len(paid)), where=curves.costs > 0)
    loads = pair_loads(solved.paths, len(root))
    lost = _square_root((loads.T @ (sparse.diags_array(rates) @ loads)).toarray())
    # Others then take the room that was freed: first by changing routes, and then by making more trips.
    rerouted = lost - root @ (root.T @ (hessian @ lost))
    relief = np.linalg.cholesky(np.eye(lost.shape[1]) + rerouted.T @ (hessian @ rerouted))
    return np.hstack([root, linalg.solve_triangular(relief, rerouted.T, lower=True).T])


def _square_root(matrix: Array) -> Array:
    """Return few columns R with R R' a semidefinite matrix."""
    factor, order, rank, _ = linalg.lapack.dpstrf(matrix, lower=True)
    return np.tril(factor)[np.argsort(order), :rank]
