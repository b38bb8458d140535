"""Observations read as budgets: their revealed-preference graph, GARP, and the critical cost efficiency index.

Round i has an arc to round j when bundle j was affordable in round i, and a strict one when it was cheaper than what
was chosen. GARP forbids a cycle with a strict arc. At efficiency e, only arcs with a cost ratio up to e remain.
"""

from typing import Any

import numpy as np

from revpref.core.observations import Observations, on_sale
from revpref.support.arrays import Array, row_dots, show, vector
from revpref.support.compiled import entries, kernel, kernel_taking, uncompiled_as
from revpref.support.errors import InputError

TIE = 1e-12
"""Two costs are equal when they differ by at most this share."""
WEAK, STRICT = 1 + TIE, 1 - TIE
"""A cost ratio below the first is an arc, and below the second a strict one."""


def budget_prices(seen: Observations) -> Array:
    """Return the prices, infinite where a good was not on sale. Refuse what no budget could show."""
    if seen.counted is not None:
        raise InputError("a budget cannot be known while some choices were not seen", "counted")
    for name, table in (("prices", seen.prices), ("choices", seen.choices)):
        if (table < 0).any():
            row, column = np.argwhere(table < 0)[0]
            raise InputError(f"row {row}, column {column} is {table[row, column]:g}; a consumer's are 0 or more", name)
    return np.where(on_sale(seen), seen.prices, np.inf)


def spent(seen: Observations) -> Array:
    """Return each round's budget. Refuse free goods and empty budgets, which no demand can answer."""
    if (free := budget_prices(seen) == 0).any():
        row, column = np.argwhere(free)[0]
        raise InputError(
            f"row {row}, column {column} is 0, and a consumer would take a free good without limit. Leave the round "
            "out, or mark the good as not on sale.",
            "prices",
        )
    budgets = row_dots(seen.prices, seen.choices)
    if not budgets.all():
        raise InputError(f"row {np.argmin(budgets)} spends nothing, so it has no budget. Leave it out.", "choices")
    return budgets


def budget_shares(seen: Observations) -> Array:
    return seen.prices * seen.choices / spent(seen)[:, None]


def checked_budgets(prices: Array, budget: Any) -> Array:
    """Return a positive budget for each row of positive prices."""
    if (prices <= 0).any():
        row = np.argmax((prices <= 0).any(axis=1))
        raise InputError(f"must be positive, or a budget buys without limit; got {show(prices[row])}", "prices")
    budgets = vector("budget", budget, len(prices)) if len(prices) else np.zeros(0)
    if (budgets <= 0).any():
        raise InputError(f"must be positive, not {budgets.min():g}", "budget")
    return budgets


def steps_a_pair(prices: Array) -> int:
    """Return the steps that comparing two rounds takes. A step covers a few goods."""
    return max(prices.shape[1] // 3, 1)


def pairs_of_rounds(prices: Array, *_: Any) -> int:
    """Return the steps of a kernel that compares them all."""
    return len(prices) ** 2 * steps_a_pair(prices)


def _add_costs_at_once(costs: Array, i: int, price: float, amounts: Array, k: int) -> None:
    costs[i] += price * amounts[k]


@uncompiled_as(_add_costs_at_once)
def _add_costs(costs: Array, i: int, price: float, amounts: Array, k: int) -> None:
    """Add what every bundle's amount of good k would cost in round i."""
    for j in range(len(costs)):
        costs[i, j] += price * amounts[k, j]


def _divide_at_once(costs: Array, i: int, spending: float) -> None:
    costs[i] /= spending


@uncompiled_as(_divide_at_once)
def _divide(costs: Array, i: int, spending: float) -> None:
    for j in range(len(costs)):
        costs[i, j] /= spending


@kernel_taking(pairs_of_rounds)
def cost_ratios(prices: Array, choices: Array) -> Array:
    """Return what bundle j cost in round i, as a share of round i's spending. The diagonal is infinite.

    A good that was not on sale has an infinite price. A round with no spending ties with whatever else was free.
    """
    count = len(prices)
    ratios, amounts = np.zeros((count, count)), np.ascontiguousarray(choices.T)
    for i in range(count):
        for k in range(prices.shape[1]):
            price = prices[i, k]
            if price < np.inf:
                _add_costs(ratios, i, price, amounts, k)
            else:
                for j in range(count):
                    ratios[i, j] += np.inf if amounts[k, j] > 0 else 0.0
        spending = ratios[i, i]
        if spending > 0:
            _divide(ratios, i, spending)
        else:
            for j in range(count):
                ratios[i, j] = 1.0 if ratios[i, j] <= 0 else np.inf
        ratios[i, i] = np.inf
    return ratios


@kernel_taking(entries)
def components(ratios: Array, level: float) -> Array:
    """Label the strongly connected components of the arcs below ``level``. Arcs lead to equal or lower labels."""
    count = len(ratios)
    labels = np.full(count, -1)
    visited = np.full(count, -1)
    low = np.empty(count, np.int64)
    path, waiting = np.empty(count, np.int64), np.empty(count, np.int64)
    tried = np.zeros(count, np.int64)
    visits = labelled = held = 0
    for root in range(count):
        depth, path[0] = int(visited[root] < 0), root
        while depth:
            i = path[depth - 1]
            if visited[i] < 0:
                visited[i] = low[i] = visits
                waiting[held] = i
                visits, held = visits + 1, held + 1
            j = tried[i]
            while j < count and not (ratios[i, j] < level and visited[j] < 0):
                if ratios[i, j] < level and labels[j] < 0:
                    low[i] = min(low[i], low[j])
                j += 1
            tried[i] = j
            if j < count:
                path[depth] = j
                depth += 1
                continue
            depth -= 1
            if low[i] == visited[i]:
                while labels[i] < 0:
                    held -= 1
                    labels[waiting[held]] = labelled
                labelled += 1
    return labels


def in_one_component(arcs: Array) -> Array:
    """Mark the pairs of rounds that reach each other along ``arcs``."""
    labels = components(np.where(arcs, 0.0, 1.0), 1.0)
    return labels[:, None] == labels


@kernel
def _has_strict_cycle(ratios: Array) -> bool:
    labels = components(ratios, WEAK)
    for i in range(len(ratios)):
        for j in range(len(ratios)):
            if ratios[i, j] < STRICT and labels[i] == labels[j]:
                return True
    return False


@kernel_taking(entries)
def free_rounds(prices: Array, choices: Array) -> Array:
    """Mark the rounds in which nothing was spent."""
    free = np.ones(len(prices), np.bool_)
    for i in range(len(prices)):
        for k in range(prices.shape[1]):
            if prices[i, k] > 0 and choices[i, k] > 0:
                free[i] = False
    return free


@kernel
def _keep_free_arcs(ratios: Array, free: Array) -> None:
    """Give the arcs of free rounds the ratio 0, since no cut in a budget of 0 removes them.

    A cycle of free rounds alone is no violation, so each such group is left as a star around its first round.
    """
    rounds: Array = np.flatnonzero(free)
    among = np.empty((len(rounds), len(rounds)))
    for a, i in enumerate(rounds):
        for b, j in enumerate(rounds):
            among[a, b] = ratios[i, j]
    labels, firsts = components(among, WEAK), np.full(len(rounds), -1)
    group = np.full(len(ratios), -1)
    for a, i in enumerate(rounds):
        group[i] = labels[a]
    for i in rounds:
        if firsts[group[i]] < 0:
            firsts[group[i]] = i
        first = firsts[group[i]]
        for j in range(len(ratios)):
            leaves = ratios[i, j] < WEAK and group[j] != group[i]
            ratios[i, j] = np.inf
            if leaves:
                ratios[first, j] = 0.0
        if i != first:
            ratios[i, first] = 0.0


@kernel
def _bottleneck(ratios: Array) -> float:
    """Return the least, over cycles, of the largest ratio on the cycle; ``WEAK`` if there is no cycle.

    One depth-first search does it. Each cycle found lowers the level, which leaves finished rounds finished.
    """
    count = len(ratios)
    path, tried = np.empty(count, np.uint32), np.zeros(count, np.uint32)  # Unsigned, for quicker indexing.
    place = np.full(count, -1)  # A round's position on the path, or -1 before it.
    finished = np.zeros(count)  # Infinite once it is. Added to a ratio, it spares a branch that is hard to predict.
    level = WEAK
    for root in range(count):
        if finished[root]:
            continue
        depth, path[0], place[root] = 1, root, 0
        while depth:
            i = path[depth - 1]
            j = tried[i]
            while j < count and not ratios[i, j] + finished[j] < level:
                j += 1
            tried[i] = j
            if j == count:
                finished[i] = np.inf
                depth -= 1
            elif place[j] < 0:
                path[depth], place[j] = j, depth
                depth += 1
            else:
                level = 0.0
                for step in range(place[j], depth):
                    level = max(level, ratios[path[step], tried[path[step]]])
                kept = 0
                while ratios[path[kept], tried[path[kept]]] < level:
                    kept += 1
                for step in range(kept + 1, depth):
                    place[path[step]] = -1
                depth = kept + 1
    return level


@kernel_taking(pairs_of_rounds)
def efficiency_ratios(prices: Array, choices: Array) -> Array:
    """Return the efficiency below which each arc is gone."""
    ratios, free = cost_ratios(prices, choices), free_rounds(prices, choices)
    if free.any():
        _keep_free_arcs(ratios, free)
    return ratios


@kernel_taking(pairs_of_rounds)
def garp_and_ccei(prices: Array, choices: Array) -> tuple[bool, float]:
    level = _bottleneck(efficiency_ratios(prices, choices))
    if level < STRICT:
        return False, level
    return level >= WEAK or not _has_strict_cycle(cost_ratios(prices, choices)), 1.0


@kernel_taking(entries)
def shortest_walk(arcs: Array, start: int, end: int) -> Array:
    """Return the rounds of a path with the fewest arcs, both ends included; none if there is no path."""
    previous, queue, size = np.full(len(arcs), -1), np.full(len(arcs), start), 1
    previous[start] = start
    for position in range(len(arcs)):
        if position == size or previous[end] >= 0:
            break
        for j in range(len(arcs)):
            if arcs[queue[position], j] and previous[j] < 0:
                previous[j], queue[size] = queue[position], j
                size += 1
    size, queue[0] = int(previous[end] >= 0), end
    while size and queue[size - 1] != start:
        queue[size] = previous[queue[size - 1]]
        size += 1
    return queue[:size][::-1].copy()


def violating_rounds(prices: Array, choices: Array) -> Array:
    """Return a cycle of rounds that fails GARP by itself and has the CCEI of the whole; none if GARP holds.

    Each round is revealed preferred to the next, and the last to the first.
    """
    passes, ccei = garp_and_ccei(prices, choices)
    if passes:
        return np.zeros(0, int)
    ratios = cost_ratios(prices, choices)
    arcs = ratios < WEAK
    if ccei < 1:
        arcs &= (ratios <= ccei) | free_rounds(prices, choices)[:, None]
    binding = in_one_component(arcs) & (ratios == ccei if ccei < 1 else ratios < STRICT)
    tail, head = np.unravel_index(np.argmax(binding), binding.shape)
    return np.roll(shortest_walk(arcs, head, tail), 1)
