"""Centring the free-flow times that exact data leave open.

Flows pin down cost differences only between routes that were ever in use together. The rest lie in a polytope,
and a descent stops on its edge, where an unused route is about to draw traffic. Its middle predicts better.
Better still, where the data show a street's two ways to be alike, is the point that keeps them so.
"""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from revpref.domains.network import Network
from revpref.domains.shortest_paths import grow_tree
from revpref.numerics.linear import LinearProgram
from revpref.numerics.quadratic import minimize_quadratic
from revpref.support.arrays import Array
from revpref.traffic.paths import Paths, detours

_MOST_WORK = 200_000_000
_IN_USE = 1e-3
_LEAST_STREETS, _ALIKE, _LIKENESS_WEIGHT = 4, 0.02, 30.0


def centring_shift(domain: Network, costs: Array, paths: list[Paths], constants: Array, room: Array) -> Array:
    """Return a change of each link's constant, at least ``-room``, that keeps every round's flows optimal."""
    roads, count = domain.roads, domain.dimension
    if len(costs) * len(roads.origins) * count**2 > _MOST_WORK:
        return np.zeros(count)
    tied = np.unique(np.vstack([np.zeros(count), *(_shared_cycles(domain, one) for one in paths)]), axis=0)
    open_directions = null_space(tied, rcond=1e-9)
    rivals = [_rival_routes(roads, cost, origin, open_directions) for cost in costs for origin in roads.origins]
    rows, margins = np.vstack([row for row, _ in rivals]), np.concatenate([margin for _, margin in rivals])
    if not len(rows):
        return np.zeros(count)
    order = np.argsort(margins)
    tightest = order[np.unique(rows[order].round(7) + 0.0, axis=0, return_index=True)[1]]
    unit = float(costs.mean())
    lower = np.r_[-margins[tightest], -room] / unit
    # A direction that no rival route closes off is followed for a quarter of the mean link cost.
    upper = np.r_[np.full(len(tightest), np.inf), np.full(count, 0.25)]
    program = LinearProgram(np.vstack([rows[tightest], open_directions]), lower, upper, -np.inf, np.inf)
    # The mean of the extreme points in many directions stands in for the polytope's centre.
    directions = np.random.default_rng(0).normal(size=(40, len(tightest))) @ rows[tightest]
    corners = [program.minimize(direction) for direction in np.vstack([directions, -directions])]
    middle = np.mean(corners, axis=0)
    if (alike := _likeness(roads, constants / unit, open_directions)) is not None:
        weighted, differences = alike
        curvature = weighted.T @ weighted + np.eye(len(middle))
        limits = np.vstack([rows[tightest], open_directions])
        # Stop a little short of the edges, where a route would be about to draw traffic.
        inner = lower + 0.02 * (limits @ middle - lower)
        middle = minimize_quadratic(curvature, weighted.T @ differences - middle, limits, inner).x
    return unit * open_directions @ middle


def _likeness(roads: Any, constants: Array, directions: Array) -> tuple[Array, Array] | None:
    """Return how the directions move the difference between each street's two ways, and that difference.

    Return None unless the differences that the data do fix are all but 0. Then the open ones probably are too.
    """
    place = {ends: link for link, ends in enumerate(zip(roads.tails.tolist(), roads.heads.tolist()))}
    streets = [
        (link, place[head, tail]) for (tail, head), link in place.items() if tail < head and (head, tail) in place
    ]
    there, back = np.array(streets, int).reshape(-1, 2).T
    moves, differences = directions[there] - directions[back], constants[there] - constants[back]
    fixed = null_space(moves.T, rcond=1e-9).T @ differences if streets else np.zeros(0)
    if len(fixed) < _LEAST_STREETS or np.sqrt(np.mean(fixed**2)) > _ALIKE * np.std(constants[there] + constants[back]):
        return None
    return _LIKENESS_WEIGHT * moves, _LIKENESS_WEIGHT * differences


def _shared_cycles(domain: Network, paths: Paths) -> Array:
    """Return the differences between routes that one pair uses together."""
    ends, first, links, signs = detours(paths, domain.dimension)
    cycles = np.zeros((len(ends), domain.dimension))
    cycles[np.repeat(np.arange(len(ends)), np.diff(first)), links[: first[-1]]] = signs[: first[-1]]
    shares = paths.flows / np.repeat(domain.roads.amounts, np.diff(paths.first_path))
    return cycles[shares[ends].min(axis=1, initial=1) > _IN_USE]


def _rival_routes(roads: Any, cost: Array, origin: int, directions: Array) -> tuple[Array, Array]:
    """For each link off the shortest-path tree, return how the directions move its extra cost, and that cost."""
    distance, entry = np.empty(len(roads.passable)), np.empty(len(roads.passable), np.int64)
    grow_tree(roads, cost, origin, distance, entry)
    along, last = np.zeros((len(entry), directions.shape[1])), entry
    while (last >= 0).any():
        along[last >= 0] += directions[last[last >= 0]]
        last = np.where(last >= 0, entry[roads.tails[last]], -1)
    usable = np.isfinite(distance[roads.tails]) & (roads.passable[roads.tails] | (roads.tails == origin))
    usable &= np.isin(np.arange(len(cost)), roads.out_links)
    usable &= np.isin(np.arange(len(cost)), roads.out_links)  # Not the closed ones.
    tails, heads = roads.tails[usable], roads.heads[usable]
    rows = along[tails] + directions[usable] - along[heads]
    moved = np.abs(rows).max(axis=1, initial=0) > 1e-7
    return rows[moved], np.maximum(distance[tails] + cost[usable] - distance[heads], 0)[moved]
