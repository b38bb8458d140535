"""Homothetic tastes with constant elasticity of substitution and Gul's disappointment aversion.

A taste is a row: the log of that elasticity, the disappointment aversion b, then a log weight and a log unit per good.
Its utility is the level c at which the sum over goods of weight * v(amount / (unit * c)) is 0, where v is the
power function with v(1) = 0, times 1 + b where it is negative. With b = 0 that is the CES function.
"""

import numpy as np
from scipy.special import logsumexp

from revpref.support.arrays import Array
from revpref.support.compiled import kernel

_ROOT = 1e-14


def parts(tastes: Array) -> tuple[Array, Array, Array, Array]:
    """Return the elasticities, disappointment aversions, log weights and log units."""
    goods = tastes.shape[-1] // 2 - 1
    return np.exp(tastes[..., 0]), tastes[..., 1], tastes[..., 2 : 2 + goods], tastes[..., 2 + goods :]


@kernel
def _relative_amount(appeal: float, kink: float) -> float:
    """Return log(amount / (unit * c)) over the elasticity. Between -kink and 0, appeal moves nothing."""
    return max(appeal, 0.0) + min(appeal + kink, 0.0)


@kernel
def _threshold(appeals: Array, log_weights: Array, elasticity: float, kink: float) -> float:
    """Return the appeal at which the cheapest bundle has utility 1, by Newton's method within a bracket."""
    low, high, power = appeals.min(), appeals.max() + kink, elasticity - 1
    if appeals.max() - low <= kink:
        return appeals.max()
    level, top, last_step = (low + high) / 2, log_weights.max(), np.inf
    for _ in range(200):
        total = slope = 0.0
        for k in range(len(appeals)):
            amount = _relative_amount(appeals[k] - level, kink)
            if amount != 0:
                weight = np.exp(log_weights[k] - top + kink * (amount < 0))
                rise = np.expm1(min(power * amount, 700.0))
                total, slope = total + weight * (rise / power if power else amount), slope + weight * (1 + rise)
        low, high = (level, high) if total > 0 else (low, level)
        step = total / slope
        if not (low <= level + step <= high and abs(step) < last_step / 2):
            step = (low + high) / 2 - level
        level, last_step = level + step, abs(step)
        if last_step <= _ROOT * (1 + abs(level)):
            break
    return level


@kernel
def _fill_shares(taste: Array, log_prices: Array, shares: Array) -> None:
    goods = log_prices.shape[1]
    elasticity, kink = np.exp(taste[0]), np.log1p(taste[1])
    log_weights, log_units, appeals = taste[2 : 2 + goods], taste[2 + goods :], np.empty(goods)
    for t in range(len(log_prices)):
        if goods == 2:
            dearer = log_prices[t, 1] + log_units[1] - log_prices[t, 0] - log_units[0]
            lead = log_weights[0] - log_weights[1] + dearer
            odds = np.exp(min(dearer - elasticity * (lead - min(max(lead, -kink), kink)), 700.0))
            shares[t, 0], shares[t, 1] = 1 / (1 + odds), odds / (1 + odds)
            continue
        for k in range(goods):
            appeals[k] = log_weights[k] - log_units[k] - log_prices[t, k]
        level = _threshold(appeals, log_weights, elasticity, kink) if kink else 0.0
        top, total = -np.inf, 0.0
        for k in range(goods):
            shares[t, k] = log_prices[t, k] + log_units[k] + elasticity * _relative_amount(appeals[k] - level, kink)
            top = max(top, shares[t, k])
        for k in range(goods):
            shares[t, k] = np.exp(shares[t, k] - top)
            total += shares[t, k]
        for k in range(goods):
            shares[t, k] /= total


@kernel
def paired_shares(tastes: Array, log_prices: Array) -> Array:
    """Return the budget shares of each taste at its own table of prices."""
    shares = np.empty(log_prices.shape)
    for n in range(len(tastes)):
        _fill_shares(tastes[n], log_prices[n], shares[n])
    return shares


@kernel
def mixed_shares(tastes: Array, weights: Array, log_prices: Array) -> Array:
    """Return the weighted mean of the tastes' budget shares at one table of prices."""
    mean, shares = np.zeros_like(log_prices), np.empty_like(log_prices)
    for n in range(len(tastes)):
        _fill_shares(tastes[n], log_prices, shares)
        for t in range(len(shares)):
            for k in range(shares.shape[1]):
                mean[t, k] += weights[n] * shares[t, k]
    return mean


@kernel
def summed_distances(tastes: Array, log_prices: Array, seen: Array) -> Array:
    """Return, for each taste, the sum over rounds of the distance between its budget shares and those seen."""
    totals, shares = np.zeros(len(tastes)), np.empty_like(log_prices)
    for n in range(len(tastes)):
        _fill_shares(tastes[n], log_prices, shares)
        for t in range(len(shares)):
            squared = 0.0
            for k in range(shares.shape[1]):
                squared += (shares[t, k] - seen[t, k]) ** 2
            totals[n] += np.sqrt(squared)
    return totals


@kernel
def log_cost(tastes: Array, weights: Array, log_prices: Array) -> Array:
    """Return the weighted mean over tastes of the log of what a utility of 1 costs, at each row of prices."""
    goods, means = log_prices.shape[1], np.zeros(len(log_prices))
    appeals = np.empty(goods)
    for n, taste in enumerate(tastes):
        elasticity, kink, log_weights = np.exp(taste[0]), np.log1p(taste[1]), taste[2 : 2 + goods]
        for t in range(len(log_prices)):
            for k in range(goods):
                appeals[k] = log_weights[k] - taste[2 + goods + k] - log_prices[t, k]
            level, total = _threshold(appeals, log_weights, elasticity, kink), -np.inf
            for k in range(goods):
                amount = elasticity * _relative_amount(appeals[k] - level, kink)
                total = np.logaddexp(total, log_weights[k] - appeals[k] + amount)
            means[t] += weights[n] * total
    return means


def certainty_equivalents(x: Array, weights: Array, power: float, aversion: float) -> tuple[Array, Array]:
    """Return the utility of each bundle in units of 1, and the weights that disappointment leaves on its goods."""
    logs, below = np.log(x), np.zeros(x.shape, bool)
    for _ in range(x.shape[1] + 1):  # Each pass weighs the goods below the last level more, which lowers it.
        tilted = weights * (1 + aversion * below)
        tilted /= tilted.sum(axis=1, keepdims=True)
        level = logsumexp(power * logs, b=tilted, axis=1) / power if power else np.sum(tilted * logs, axis=1)
        if np.array_equal(below, below := logs < level[:, None]):
            break
    return np.exp(level), tilted
