"""Compiled shortest paths on a road network."""

from typing import NamedTuple

import numpy as np

from revpref.support.arrays import Array
from revpref.support.compiled import kernel


class Roads(NamedTuple):
    """A network and its demand by position. Pairs are grouped by origin."""

    tails: Array
    heads: Array
    first_out: Array
    out_links: Array
    passable: Array
    origins: Array
    first_pair: Array
    destinations: Array
    amounts: Array


@kernel
def grow_tree(roads: Roads, costs: Array, origin: int, distance: Array, entry: Array) -> None:
    """Dijkstra's method: fill in each node's distance and the link by which it is reached."""
    first_out, out_links, heads, passable = roads.first_out, roads.out_links, roads.heads, roads.passable
    distance[:] = np.inf
    entry[:] = -1
    keys = np.empty(len(costs) + 1)
    nodes = np.empty(len(costs) + 1, np.int64)
    distance[origin] = keys[0] = 0.0
    nodes[0] = origin
    size = 1
    while size:
        reached, node = keys[0], nodes[0]
        size -= 1
        hole, child = 0, 1
        while child < size:
            if child + 1 < size and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= keys[size]:
                break
            keys[hole], nodes[hole] = keys[child], nodes[child]
            hole, child = child, 2 * child + 1
        keys[hole], nodes[hole] = keys[size], nodes[size]
        if reached > distance[node]:
            continue
        for position in range(first_out[node], first_out[node + 1]):
            link = out_links[position]
            head, through = heads[link], reached + max(costs[link], 0.0)
            if through < distance[head]:
                distance[head], entry[head] = through, link
                if passable[head]:
                    hole = size
                    size += 1
                    while hole and keys[(hole - 1) // 2] > through:
                        keys[hole], nodes[hole] = keys[(hole - 1) // 2], nodes[(hole - 1) // 2]
                        hole = (hole - 1) // 2
                    keys[hole], nodes[hole] = through, head


@kernel
def pair_distances(roads: Roads, costs: Array) -> Array:
    distance, entry = np.empty(len(roads.passable)), np.empty(len(roads.passable), np.int64)
    result = np.empty(len(roads.amounts))
    for k in range(len(roads.origins)):
        grow_tree(roads, costs, roads.origins[k], distance, entry)
        for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
            result[pair] = distance[roads.destinations[pair]]
    return result


@kernel
def tied_cycles(roads: Roads, costs: Array, flows: Array, k: int, tolerance: float) -> Array:
    """Return a basis of the cycles in the used part of origin ``k``'s shortest-path subgraph."""
    count, origin = len(roads.passable), roads.origins[k]
    distance, entry = np.empty(count), np.empty(count, np.int64)
    grow_tree(roads, costs, origin, distance, entry)
    tied = np.zeros(len(costs), np.bool_)
    for link in range(len(costs)):
        tail, head = roads.tails[link], roads.heads[link]
        if flows[link] > 0 and (roads.passable[tail] or tail == origin) and head != origin:
            tied[link] = distance[tail] + costs[link] - distance[head] <= tolerance * distance[head] < np.inf

    # A link counts only if tied links lead to it from the origin, and on from it to a destination.
    leads_on, reached = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
        leads_on[roads.destinations[pair]] = True
    reached[origin] = growing = True
    while growing:
        growing = False
        for link in range(len(costs)):
            if tied[link]:
                tail, head = roads.tails[link], roads.heads[link]
                if leads_on[head] and not leads_on[tail]:
                    leads_on[tail] = growing = True
                if reached[tail] and not reached[head]:
                    reached[head] = growing = True
                    entry[head] = link
    closing = [
        link
        for link in range(len(costs))
        if tied[link] and reached[roads.tails[link]] and leads_on[roads.heads[link]]
        if entry[roads.heads[link]] != link
    ]
    cycles = np.zeros((len(closing), len(costs)), np.int8)
    for row, link in enumerate(closing):
        cycles[row, link] = 1
        for node, sign in ((roads.tails[link], 1), (roads.heads[link], -1)):
            while node != origin:
                cycles[row, entry[node]] += sign
                node = roads.tails[entry[node]]
    return cycles


@kernel
def shortest_flows(roads: Roads, costs: Array) -> Array:
    """Return the link flows if every trip took a shortest path."""
    distance, entry = np.empty(len(roads.passable)), np.empty(len(roads.passable), np.int64)
    flows = np.zeros(len(costs))
    for k in range(len(roads.origins)):
        grow_tree(roads, costs, roads.origins[k], distance, entry)
        for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
            link = entry[roads.destinations[pair]]
            while link >= 0:
                flows[link] += roads.amounts[pair]
                link = entry[roads.tails[link]]
    return flows
