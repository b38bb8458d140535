"""Centring the free-flow times that exact data leave open.

Flows pin down cost differences only between routes that were ever in use together. The rest lie in a polytope,
and a descent stops on its edge, where an unused route is about to draw traffic. Its middle predicts better.
"""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from revpref.domains.network import Network
from revpref.domains.shortest_paths import grow_tree
from revpref.numerics.linear import LinearProgram
from revpref.support.arrays import Array
from revpref.traffic.paths import Paths, detours

_MOST_WORK = 200_000_000
_IN_USE = 1e-3


def centring_shift(domain: Network, costs: Array, paths: list[Paths], room: Array) -> Array:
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
    return unit * open_directions @ np.mean(corners, axis=0)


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
    usable &= np.isin(np.arange(len(cost)), roads.out_links)  # Not the closed ones.
    tails, heads = roads.tails[usable], roads.heads[usable]
    rows = along[tails] + directions[usable] - along[heads]
    moved = np.abs(rows).max(axis=1, initial=0) > 1e-7
    return rows[moved], np.maximum(distance[tails] + cost[usable] - distance[heads], 0)[moved]
