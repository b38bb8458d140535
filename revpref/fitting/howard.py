"""Howard's policy iteration for the largest cycle mean, with the longest paths from that cycle."""

from typing import NamedTuple

import numpy as np

from revpref.support.arrays import Array
from revpref.support.compiled import entries, kernel, kernel_taking, uncompiled_as

_SWEEPS = 100
_STEPS_A_NODE = 60
"""About what a search costs for each node, uncompiled."""


class Graph(NamedTuple):
    """Arcs grouped by head: those into node i are at ``first[i]:first[i + 1]``."""

    first: Array
    tails: Array
    weights: Array


class Policy(NamedTuple):
    """One arc into each node, forming a single cycle with trees on it."""

    parents: Array
    weights: Array
    potentials: Array
    root: Array
    numbers: Array
    """The cycle's mean, and the gain below which an arc is not worth switching to."""


@kernel_taking(lambda x, slopes, owners, tails, rows: len(rows) * x.shape[1])
def arc_weights(x: Array, slopes: Array, owners: Array, tails: Array, rows: Array) -> Array:
    """Return how far each tail's plane, through the origin, tops the plane that owns the row."""
    weights = np.zeros(len(rows))
    for arc in range(len(rows)):
        tail, row = tails[arc], rows[arc]
        for k in range(x.shape[1]):
            weights[arc] += (slopes[tail, k] - slopes[owners[row], k]) * x[row, k]
    return weights


def with_arcs(graph: Graph, tails: Array, heads: Array, weights: Array) -> Graph:
    """Add arcs, keeping the heaviest of parallel ones."""
    return Graph(*_merged(graph, tails, heads, weights))


@kernel_taking(entries)
def _merged(graph: Graph, tails: Array, heads: Array, weights: Array) -> tuple[Array, Array, Array]:
    count = len(graph.first) - 1
    ends = np.zeros(count + 2, np.int64)
    for head in heads:
        ends[head + 2] += 1
    for node in range(count):
        ends[node + 2] += ends[node + 1]
    by_head = np.empty(len(heads), np.int32)
    for arc in range(len(heads)):
        by_head[ends[heads[arc] + 1]] = arc
        ends[heads[arc] + 1] += 1
    room = len(graph.tails) + len(tails)
    first = np.zeros(count + 1, np.int64)
    new_tails = np.empty(room, np.uint32)
    new_weights = np.empty(room)
    slots, size = np.full(count, -1), 0
    for node in range(count):
        for arc in range(graph.first[node], graph.first[node + 1]):
            new_tails[size], new_weights[size], slots[graph.tails[arc]] = graph.tails[arc], graph.weights[arc], size
            size += 1
        for position in range(ends[node], ends[node + 1]):
            tail, weight = tails[by_head[position]], weights[by_head[position]]
            if slots[tail] >= first[node]:
                new_weights[slots[tail]] = max(new_weights[slots[tail]], weight)
            else:
                new_tails[size], new_weights[size], slots[tail] = tail, weight, size
                size += 1
        first[node + 1] = size
    return first, new_tails[:size], new_weights[:size]


@kernel
def hang_on_root(policy: Policy, node: int, points: Array, slopes: Array, backward: bool) -> None:
    """Give ``node`` the arc from the root. The full graph is complete, so that arc always exists."""
    tail, head = (node, policy.root[0]) if backward else (policy.root[0], node)
    weight = 0.0
    for k in range(points.shape[1]):
        weight += (slopes[tail, k] - slopes[head, k]) * points[head, k]
    policy.parents[node], policy.weights[node] = policy.root[0], weight


@kernel_taking(entries)
def evaluate(policy: Policy, points: Array, slopes: Array, backward: bool) -> None:
    """Keep the policy's best cycle, hang the others on it, and compute potentials down the trees."""
    parents, weights, potentials = policy.parents, policy.weights, policy.potentials
    count = len(parents)
    for node in range(count):
        if parents[node] < 0:
            hang_on_root(policy, node, points, slopes, backward)
    walk_of = np.full(count, -1, np.int32)
    order = np.empty(count, np.int32)
    handles = np.empty(count, np.int32)
    placed, cycles, best, root = 0, 0, -np.inf, -1
    for start in range(count):
        node, end = start, placed
        while walk_of[node] < 0:
            walk_of[node], order[end] = start, node
            node = parents[node]
            end += 1
        for k in range((end - placed) // 2):
            order[placed + k], order[end - 1 - k] = order[end - 1 - k], order[placed + k]
        if end > placed and walk_of[node] == start:
            handle = order[placed]
            total, length, node = weights[handle], 1, parents[handle]
            while node != handle:
                total, length, node = total + weights[node], length + 1, parents[node]
            handles[cycles] = handle
            cycles += 1
            if total / length > best:
                best, root = total / length, handle
        placed = end
    if best < policy.numbers[0] or (cycles > 1 and best == policy.numbers[0]):
        policy.numbers[1] *= 2  # Only rounding can close a cycle that is no better.
    policy.root[0], policy.numbers[0] = root, best
    potentials[root] = 0.0
    for k in range(cycles):
        if handles[k] != root:
            hang_on_root(policy, handles[k], points, slopes, backward)
    for position in range(count):
        node = order[position]
        if node != root:
            potentials[node] = potentials[parents[node]] + (weights[node] - best)


def _best_arc_at_once(
    potentials: Array, tails: Array, weights: Array, start: int, end: int, best: float
) -> tuple[int, float]:
    offers = potentials[tails[start:end]] + weights[start:end]
    if start < end and offers[top := offers.argmax()] > best:
        return start + int(top), offers[top]
    return -1, best


@uncompiled_as(_best_arc_at_once)
def _best_arc(potentials: Array, tails: Array, weights: Array, start: int, end: int, best: float) -> tuple[int, float]:
    """Return the arc that offers the most above ``best``, or -1, and its offer."""
    chosen = -1
    for arc in range(start, end):
        offer = potentials[tails[np.uint64(arc)]] + weights[np.uint64(arc)]
        if offer > best:
            best, chosen = offer, arc
    return chosen, best


@kernel_taking(lambda graph, policy, *_: _STEPS_A_NODE * len(policy.parents))
def improve(graph: Graph, policy: Policy, points: Array, slopes: Array, backward: bool, sweeps: int) -> int:
    """Switch to better arcs, and return how many sweeps did; fewer than ``sweeps`` means optimal."""
    first, tails, weights, potentials = graph.first, graph.tails, graph.weights, policy.potentials
    count = len(potentials)
    for sweep in range(sweeps):
        mean, rounding, switched = policy.numbers[0], policy.numbers[1], False
        for step in range(count):
            node = count - 1 - step if sweep % 2 else step
            inherited = potentials[policy.parents[node]] + policy.weights[node]
            held = max(potentials[node] + mean, inherited) + rounding
            chosen, best = _best_arc(potentials, tails, weights, first[node], first[node + 1], held)
            if chosen >= 0:
                policy.parents[node], policy.weights[node] = tails[chosen], weights[chosen]
                potentials[node] = best - mean
                switched = True
            elif switched:
                potentials[node] = max(potentials[node], inherited - mean)
        if not switched:
            return sweep
        evaluate(policy, points, slopes, backward)
    return sweeps


def policy_on(cycle: Array, weights: Array, count: int, rounding: float) -> Policy:
    """Return an unevaluated policy holding one cycle, where ``weights[k]`` leads into ``cycle[k]``."""
    root, numbers = cycle[:1].copy(), np.array([-np.inf, rounding])
    policy = Policy(np.full(count, -1), np.zeros(count), np.zeros(count), root, numbers)
    policy.parents[cycle], policy.weights[cycle] = np.roll(cycle, 1), weights
    return policy


def cycle_of(policy: Policy) -> Array:
    """Return the policy's cycle in the direction of its arcs."""
    nodes = [int(policy.root[0])]
    while (parent := int(policy.parents[nodes[-1]])) != nodes[0]:
        nodes.append(parent)
    return np.array(nodes[::-1])


@kernel_taking(lambda x, p, products, orders, _: _STEPS_A_NODE * orders.size)
def complete_cycle_means(x: Array, p: Array, products: Array, orders: Array, rounding: float) -> Array:
    """Return the largest cycle mean of a small data set, for each reordering of its x. ``products`` is x p'."""
    count = len(x)
    table = np.empty((count, count))
    tails = (np.arange(count * count) % count).astype(np.uint32)
    graph = Graph(np.arange(count + 1) * count, tails, table.reshape(-1))
    means = np.empty(len(orders))
    for trial in range(len(orders)):
        points = x[orders[trial]]
        for head in range(count):
            row = orders[trial, head]
            np.subtract(products[row], products[row, head], table[head])
            table[head, head] = -np.inf
        root, numbers = np.zeros(1, np.int64), np.array([-np.inf, rounding])
        policy = Policy(np.full(count, -1), np.zeros(count), np.zeros(count), root, numbers)
        policy.parents[0], policy.weights[0] = 1, table[0, 1]
        evaluate(policy, points, p, False)
        while improve(graph, policy, points, p, False, _SWEEPS) == _SWEEPS:
            pass
        means[trial] = policy.numbers[0]
    return means
