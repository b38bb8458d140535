"""Tests for budget data: GARP, the critical cost efficiency index and Bronars' power."""

import numpy as np

from revpref.support.arrays import Array
from revpref.support.compiled import kernel

TIE = 1e-12
"""Two costs are equal when they differ by at most this share."""


@kernel
def cost_ratios(prices: Array, choices: Array) -> Array:
    """Return what bundle j cost in round i, as a share of round i's spending."""
    count = len(prices)
    ratios = np.zeros((count, count))
    for i in range(count):
        for k in range(prices.shape[1]):
            for j in range(count):
                ratios[i, j] += prices[i, k] * choices[j, k]
        spending = ratios[i, i]
        for j in range(count):
            if spending > 0:
                ratios[i, j] /= spending
            else:
                ratios[i, j] = 1.0 if ratios[i, j] <= 0 else np.inf
        ratios[i, i] = np.inf
    return ratios


@kernel
def _bottleneck(ratios: Array) -> float:
    """Return the least level at which the rounds with ratios up to it form a cycle, in about T^2 steps.

    A cycle exists exactly while every remaining round has an arc to another, so keep removing the round
    whose best arc is worst.
    """
    count = len(ratios)
    penalty, nearest, least = np.zeros(count), np.full(count, -1), np.zeros(count)
    level, removed = np.inf, -1
    for _ in range(count - 1):
        worst, highest = -1, -1.0
        for i in range(count):
            if penalty[i] == 0:
                if nearest[i] == removed:
                    best, where = np.inf, count
                    for j in range(count):
                        if ratios[i, j] + penalty[j] < best:
                            best, where = ratios[i, j] + penalty[j], j
                    least[i], nearest[i] = best, where
                if least[i] > highest:
                    worst, highest = i, least[i]
        level, removed, penalty[worst] = min(level, highest), worst, np.inf
    return level


@kernel
def _strict_arc_in_cycle(ratios: Array) -> bool:
    reaches = ratios <= 1 + TIE
    for k in range(len(ratios)):
        for i in range(len(ratios)):
            if reaches[i, k]:
                for j in range(len(ratios)):
                    reaches[i, j] |= reaches[k, j]
    for i in range(len(ratios)):
        for j in range(len(ratios)):
            if reaches[j, i] and ratios[i, j] < 1 - TIE:
                return True
    return False


@kernel
def garp_and_ccei(prices: Array, choices: Array) -> tuple[bool, float]:
    ratios = cost_ratios(prices, choices)
    level = _bottleneck(ratios)
    if level < 1 - TIE:
        return False, level
    return level > 1 + TIE or not _strict_arc_in_cycle(ratios), 1.0


def bronars_power(prices: Array, choices: Array, draws: int, rng: np.random.Generator) -> float:
    """Return how often a chooser who spends each budget uniformly at random fails GARP."""
    if prices.min() <= 0:  # A free good leaves the budget set unbounded.
        return np.nan
    affordable = np.sum(prices * choices, axis=1, keepdims=True) / prices
    passes = [
        garp_and_ccei(prices, rng.dirichlet(np.ones(prices.shape[1]), len(prices)) * affordable)[0]
        for _ in range(draws)
    ]
    return 1 - float(np.mean(passes))
