"""The indices of budget data that take polynomial time, for a whole panel in one call."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from revpref.consumers.garp import STRICT, TIE, WEAK, components, cost_ratios, garp_and_ccei, steps_a_pair
from revpref.numerics.scalars import exp, log
from revpref.support.arrays import Array
from revpref.support.compiled import entries, kernel, kernel_taking, on_all_cores

_GAIN = 1e-14
"""Policy iteration switches to an arc that gains this share of the numbers involved."""
_PAIRS_PER_TASK, _AMOUNTS_AT_ONCE = 380_000, 2_000_000
_STEPS_A_ROUND = 30
_SWEEPS = 10  # About how often the other indices pass over all pairs.
_INDICES = "garp", "violations", "harp", "money_pump"
_GARP, _VIOLATIONS, _HARP, _MONEY_PUMP = range(len(_INDICES))


@kernel_taking(entries)
def _spending(prices: Array, choices: Array) -> Array:
    spending = np.zeros(len(prices))
    for i in range(len(prices)):
        for k in range(prices.shape[1]):
            if choices[i, k] > 0:
                spending[i] += prices[i, k] * choices[i, k]
    return spending


@kernel
def violation_counts(prices: Array, choices: Array) -> tuple[int, int, int]:
    """Count the pairs of rounds that break WARP and SARP, and the ordered pairs that break GARP."""
    ratios = cost_ratios(prices, choices)
    labels = components(ratios, WEAK)
    warp = sarp = garp = 0
    for i in range(len(ratios)):
        for j in range(i):
            if labels[i] == labels[j]:
                differ = False
                for k in range(choices.shape[1]):
                    differ |= abs(choices[i, k] - choices[j, k]) > TIE * choices[i, k]
                sarp += differ
                warp += differ and max(ratios[i, j], ratios[j, i]) < WEAK
                garp += int(ratios[i, j] < STRICT) + int(ratios[j, i] < STRICT)
    return warp, sarp, garp


@kernel
def _break_cycles(costs: Array, weights: Array, following: Array, order: Array) -> float:
    """Open each cycle of ``following`` and return their least mean. Fill ``order``, each round after its successor."""
    walk_of, placed, least = np.full(len(costs), -1), 0, np.inf
    for start in range(len(costs)):
        i, end = start, placed
        while i >= 0 and walk_of[i] < 0:
            walk_of[i], order[end] = start, i
            i, end = following[i], end + 1
        for step in range((end - placed) // 2):
            order[placed + step], order[end - 1 - step] = order[end - 1 - step], order[placed + step]
        if i >= 0 and walk_of[i] == start:
            last = order[placed]
            total, weight = weights[last] * costs[last, i], weights[last]
            while i != last:
                total = total + weights[i] * costs[i, following[i]]
                weight = weight + weights[i]
                i = following[i]
            least, following[last] = min(least, total / weight), -1
        placed = end
    return least


@kernel
def least_cycle_mean(costs: Array, weights: Array, ceiling: float) -> float:
    """Return the least weighted mean of ``costs`` along a cycle, or ``ceiling`` if none is below it.

    This is policy iteration for shortest walks at the current level. A cycle that it closes lowers the level, and
    a sweep that switches no arc proves that no cycle lies below it.
    """
    count = len(costs)
    following, lengths = np.full(count, -1), np.zeros(count)
    order: Array = np.empty(count, np.int64)
    level, gain = ceiling, _GAIN
    while True:
        switched = False
        for i in range(count):
            best, chosen = lengths[i] - gain * (abs(lengths[i]) + weights[i]), -1
            for j in range(count):
                offer = weights[i] * (costs[i, j] - level) + lengths[j] if costs[i, j] < np.inf else np.inf
                if offer < best:
                    best, chosen = offer, j
            if chosen >= 0:
                following[i], lengths[i], switched = chosen, best, True
        if not switched:
            return level
        least = _break_cycles(costs, weights, following, order)
        if level <= least < np.inf:  # Only rounding can close a cycle that is no better.
            gain *= 4
        level = min(level, least)
        for i in order:
            j = following[i]
            lengths[i] = weights[i] * (costs[i, j] - level) + lengths[j] if j >= 0 else 0.0


@kernel
def harp_efficiency(prices: Array, choices: Array) -> float:
    """Return the least geometric mean of the cost ratios along a cycle, at most 1. HARP holds where it is 1."""
    ratios = cost_ratios(prices, choices)
    labels = components(ratios, np.inf)
    for i in range(len(ratios)):
        for j in range(len(ratios)):
            if labels[i] == labels[j] and ratios[i, j] == 0:
                return 0.0
            ratios[i, j] = log(ratios[i, j]) if labels[i] == labels[j] else np.inf
    efficiency = exp(least_cycle_mean(ratios, np.ones(len(ratios)), 0.0))
    return efficiency if efficiency < STRICT else 1.0


@kernel
def money_pump(prices: Array, choices: Array) -> float:
    """Return the largest share of a cycle's spending that selling each round the next one's bundle would save."""
    ratios = cost_ratios(prices, choices)
    labels = components(ratios, WEAK)
    if labels.max() == len(ratios) - 1:
        return 0.0
    for i in range(len(ratios)):
        for j in range(len(ratios)):
            if labels[i] != labels[j] or ratios[i, j] >= WEAK:
                ratios[i, j] = np.inf
    kept = least_cycle_mean(ratios, _spending(prices, choices), 1.0)
    return 1 - kept if kept < STRICT else 0.0


@dataclass(frozen=True)
class BudgetPanel:
    """Every group's rounds, one group after another. Group g has the rows ``starts[g]:starts[g + 1]``."""

    prices: Array
    choices: Array
    starts: Array

    def measure(self, index: str) -> Array:
        """Return a row per group, of "garp" (the verdict and CCEI), "violations", "harp" or "money_pump"."""
        work = np.cumsum(np.diff(self.starts) ** 2) // _PAIRS_PER_TASK
        cuts = np.r_[0, np.flatnonzero(np.diff(work)) + 1, len(work)]
        which = _INDICES.index(index)
        tasks = [self.starts[first : last + 1] for first, last in pairwise(cuts)]
        return np.vstack(on_all_cores(lambda starts: _measure(self.prices, self.choices, starts, which), tasks))


def _steps_to_measure(prices: Array, choices: Array, starts: Array, which: int) -> int:
    pairs = int(np.sum(np.diff(starts) ** 2)) * (1 if which == _GARP else _SWEEPS)
    return (pairs + _STEPS_A_ROUND * len(prices)) * steps_a_pair(prices)


@kernel_taking(_steps_to_measure)
def _measure(all_prices: Array, all_choices: Array, starts: Array, which: int) -> Array:
    rows = np.zeros((len(starts) - 1, 3))
    for g in range(len(starts) - 1):
        prices = all_prices[starts[g] : starts[g + 1]]
        choices = all_choices[starts[g] : starts[g + 1]]
        if which == _GARP:
            rows[g, 0], rows[g, 1] = garp_and_ccei(prices, choices)
        elif which == _VIOLATIONS:
            rows[g, 0], rows[g, 1], rows[g, 2] = violation_counts(prices, choices)
        else:
            rows[g, 0] = harp_efficiency(prices, choices) if which == _HARP else money_pump(prices, choices)
    return rows


def random_choices(prices: Array, choices: Array, draws: int, rng: np.random.Generator) -> Array:
    """Return ``draws`` tables of choices, each uniform on the same budgets (Bronars). No good may be free."""
    on_sale = np.isfinite(prices)
    shares = rng.dirichlet(np.ones(prices.shape[1]), (draws, len(prices))) * on_sale
    shares /= np.maximum(shares.sum(axis=2, keepdims=True), np.finfo(float).tiny)
    return shares * (_spending(prices, choices)[:, None] / prices)


def random_choosers(prices: Array, choices: Array, draws: int, rng: np.random.Generator, index: str = "garp") -> Array:
    """Return an index of each of ``draws`` random choosers: NaN where a free good leaves a budget set unbounded."""
    if prices.min() <= 0:
        return np.full((draws, 3), np.nan)
    step, rows = max(1, _AMOUNTS_AT_ONCE // prices.size), []
    for size in np.diff(np.r_[0:draws:step, draws]):
        chosen = random_choices(prices, choices, size, rng).reshape(-1, prices.shape[1])
        rows.append(BudgetPanel(np.tile(prices, (size, 1)), chosen, np.arange(size + 1) * len(prices)).measure(index))
    return np.vstack(rows)
