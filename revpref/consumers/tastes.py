"""Homothetic tastes with constant elasticity of substitution and Gul's disappointment aversion.

A taste is a row: the log of that elasticity, the disappointment aversion b, then a log weight and a log unit per good.
Its utility is the level c at which the sum over goods of weight * v(amount / (unit * c)) is 0, where v is the
power function with v(1) = 0, times 1 + b where it is negative. With b = 0 that is the CES function.
"""

import numpy as np

from revpref.consumers.spending import NEXT_TO_NOTHING, above_subsistence, cheapest_logs
from revpref.core.functions.base import OwnForm
from revpref.numerics.scalars import exp, expm1, log1p
from revpref.support.arrays import Array, in_blocks, numbers, row_dots, table, vector
from revpref.support.compiled import kernel, kernel_taking
from revpref.support.errors import InputError
from revpref.support.options import Numbers

MOST_STATES = 6
"""With more goods than this, they are not taken for states of the world, and no taste has a kink."""
_LEAST_SHARE, _ROUNDING = 0.003, 1e-15
_ROOT_TOLERANCE, _MOST_STEPS = 1e-14, 200
_TEMPORARIES = 8  # So many arrays of shares should fit in the cache together.
_LARGEST_EXPONENT = 700.0  # Not far above this, exp overflows.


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
    for _ in range(_MOST_STEPS):
        total = slope = 0.0
        for k in range(len(appeals)):
            amount = _relative_amount(appeals[k] - level, kink)
            if amount != 0:
                weight = exp(log_weights[k] - top + kink * (amount < 0))
                rise = expm1(min(power * amount, _LARGEST_EXPONENT))
                total = total + weight * (rise / power if power else amount)
                slope = slope + weight * (1 + rise)
        low, high = (level, high) if total > 0 else (low, level)
        step = total / slope
        if not (low <= level + step <= high and abs(step) < last_step / 2):
            step = (low + high) / 2 - level
        level, last_step = level + step, abs(step)
        if last_step <= _ROOT_TOLERANCE * (1 + abs(level)):
            break
    return level


def _steps(tastes: Array, *tables: Array) -> int:
    """The last table holds the prices. Newton's method takes about ten steps for each."""
    return 10 * tastes[..., 0].size * tables[-1].shape[-2] * tables[-1].shape[-1]


@kernel_taking(_steps)
def _shares_of_many(tastes: Array, log_prices: Array) -> Array:
    goods = log_prices.shape[2]
    shares = np.empty((goods, len(tastes), tastes.shape[1], log_prices.shape[1]))
    appeals, spent = np.empty(goods), np.empty(goods)
    for place, n in np.ndindex(tastes.shape[:2]):
        taste, logs = tastes[place, n], log_prices[place]
        elasticity = exp(taste[0])
        kink = log1p(taste[1])
        log_weights = taste[2 : 2 + goods]
        log_units = taste[2 + goods :]
        for t in range(len(logs)):
            for k in range(goods):
                appeals[k] = log_weights[k] - log_units[k] - logs[t, k]
            level = _threshold(appeals, log_weights, elasticity, kink) if kink else 0.0
            top, total = -np.inf, 0.0
            for k in range(goods):
                spent[k] = logs[t, k] + log_units[k] + elasticity * _relative_amount(appeals[k] - level, kink)
                top = max(top, spent[k])
            for k in range(goods):
                spent[k] = exp(spent[k] - top)
                total += spent[k]
            for k in range(goods):
                shares[k, place, n, t] = spent[k] / total
    return shares


def _shares(tastes: Array, log_prices: Array) -> Array:
    """Return budget shares by good, table of prices, taste and round. Each table has its own tastes."""
    if log_prices.shape[2] != 2:
        return _shares_of_many(np.ascontiguousarray(tastes), np.ascontiguousarray(log_prices))
    columns = tastes.transpose(2, 0, 1)[..., None]
    log_elasticity, aversion, first_weight, second_weight, first_unit, second_unit = columns
    kink = np.log1p(aversion)
    dearer = (log_prices[:, None, :, 1] - log_prices[:, None, :, 0]) + (second_unit - first_unit)
    lead = dearer + (first_weight - second_weight)
    if aversion.any():
        lead -= np.minimum(np.maximum(lead, -kink), kink)
    lead *= np.exp(log_elasticity)
    dearer -= lead
    shares = np.empty((2, *dearer.shape))
    odds = np.exp(np.minimum(dearer, _LARGEST_EXPONENT), out=shares[1])
    odds *= np.reciprocal(1 + odds, out=shares[0])
    return shares


def paired_shares(tastes: Array, log_prices: Array) -> Array:
    """Return the budget shares of each taste at its own table of prices."""
    return np.moveaxis(_shares(tastes[:, None], log_prices)[:, :, 0], 0, 2)


def mixed_shares(tastes: Array, weights: Array, log_prices: Array) -> Array:
    """Return the weighted mean of the tastes' budget shares at one table of prices."""
    return in_blocks(lambda logs: (weights @ _shares(tastes[None], logs[None])[:, 0]).T, tastes.size, log_prices)


def summed_distances(tastes: Array, log_prices: Array, seen: Array) -> Array:
    """Return, for each taste, the sum over rounds of the distance between its budget shares and those seen."""

    def summed(some: Array) -> Array:
        misses = _shares(some[None], log_prices[None])[:, 0] - seen.T[:, None]
        return np.sqrt(np.sum(misses**2, axis=0)).sum(axis=1)

    return in_blocks(summed, seen.size, tastes)


def summed_deviances(tastes: Array, log_prices: Array, seen: Array) -> Array:
    """Return, by consumer and taste, the sum over rounds of the shares' deviance, and that of its square root."""

    def summed(tastes: Array, log_prices: Array, seen: Array) -> Array:
        floored = np.moveaxis(seen, 2, 0)[:, :, None] + _LEAST_SHARE
        terms = _shares(tastes, log_prices)
        terms += _LEAST_SHARE
        np.log(terms, out=terms)
        terms -= np.log(floored)
        terms *= -2 * floored
        deviances = np.maximum(terms.sum(axis=0), _ROUNDING)
        return np.stack([deviances.sum(axis=2), np.sqrt(deviances).sum(axis=2)], axis=2)

    return np.moveaxis(in_blocks(summed, _TEMPORARIES * tastes.shape[1] * seen[0].size, tastes, log_prices, seen), 2, 0)


@kernel_taking(_steps)
def log_cost(tastes: Array, weights: Array, log_prices: Array) -> Array:
    """Return the weighted mean over tastes of the log of what a utility of 1 costs, at each row of prices."""
    goods, means = log_prices.shape[1], np.zeros(len(log_prices))
    appeals = np.empty(goods)
    for n, taste in enumerate(tastes):
        elasticity = exp(taste[0])
        kink = log1p(taste[1])
        log_weights = taste[2 : 2 + goods]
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
        level = np.logaddexp.reduce(power * logs + np.log(tilted), axis=1) / power if power else row_dots(tilted, logs)
        before, below = below, logs < level[:, None]
        if np.array_equal(before, below):
            break
    return np.exp(level), tilted


class TasteMix(OwnForm):
    """Subsistence amounts, and above them the one consumer who spends like a weighted mix of homothetic tastes.

    A unit of utility costs P(prices), the weighted geometric mean of what it costs each taste (Eisenberg 1961), and a
    bundle y above subsistence is worth the least of prices.y / P(prices). A bundle that lacks some subsistence is
    worth the share of it that is covered, less 1. ``tastes`` has a row per taste, as this module describes.
    """

    least, shape = 0.0, "concave"

    def __init__(self, tastes: Numbers, weights: Numbers, subsistence: Numbers, typical_prices: Numbers) -> None:
        self.subsistence = vector("subsistence", subsistence)
        self.dimension = len(self.subsistence)
        self.tastes = table("tastes", tastes, 2 + 2 * self.dimension)
        self.weights = vector("weights", weights, len(self.tastes))
        self.typical_prices = numbers("typical_prices", typical_prices)
        if self.weights.min() < 0 or abs(self.weights.sum() - 1) > 1e-9 or self.tastes[:, 1].min() < 0:
            raise InputError("should be shares, of tastes whose disappointment aversion is not negative", "weights")

    def shares(self, log_prices: Array) -> Array:
        return mixed_shares(self.tastes, self.weights, log_prices)

    def log_cost(self, log_prices: Array) -> Array:
        return np.asarray(log_cost(self.tastes, self.weights, np.ascontiguousarray(log_prices)))

    def _cheapest_logs(self, cash: Array, amounts: Array, start: Array, ceiling: Array) -> Array:
        """The tastes are homothetic, so their cost and shares do not depend on the amounts."""
        return cheapest_logs(
            lambda logs, _: self.log_cost(logs), lambda logs, _: self.shares(logs), cash, amounts, start, ceiling
        )

    def demand(self, prices: Array, budgets: Array) -> Array:
        logs, needs = np.log(prices), np.maximum(self.subsistence, 0)
        choices = above_subsistence(self.subsistence, self.shares(logs), prices, budgets)
        poor = prices @ needs >= budgets
        choices[poor] = needs * (budgets[poor] / (prices[poor] @ needs))[:, None]
        separable = len(self.tastes) == 1 and not self.tastes[0, 1]
        if not separable and (rows := ~poor & ((choices == 0) & (self.subsistence < 0)).any(axis=1)).any():
            # Doing without a good is like facing the lower price at which none of it is wanted.
            amounts = np.tile(-self.subsistence, (rows.sum(), 1))
            virtual = self._cheapest_logs(budgets[rows], amounts, logs[rows], logs[rows])
            spare = budgets[rows] - np.exp(virtual) @ self.subsistence
            wanted = self.subsistence + spare[:, None] * self.shares(virtual) / np.exp(virtual)
            choices[rows] = np.where(virtual < logs[rows], 0.0, np.maximum(wanted, 0))
        return choices

    def as_good(self, prices: Array, budgets: Array, others: Array) -> Array:
        """Return the budgets at ``others`` that do as well as ``budgets`` at ``prices``; NaN at a corner."""
        dearness = np.exp(self.log_cost(np.log(others)) - self.log_cost(np.log(prices)))
        spare = budgets - prices @ self.subsistence
        as_good = others @ self.subsistence + spare * dearness
        if not self.subsistence.any():
            return as_good
        inside = spare > 0
        for posted, left in ((prices, spare), (others, spare * dearness)):
            inside &= np.all(self.subsistence + left[:, None] * self.shares(np.log(posted)) / posted >= 0, axis=1)
        return np.where(inside, as_good, np.nan)

    def _supported(self, x: Array) -> tuple[Array, Array]:
        """Return the value and gradient at each bundle."""
        needs = np.maximum(self.subsistence, 0)
        covered = np.divide(x, needs, out=np.full(x.shape, np.inf), where=needs > 0)
        values, lacking = covered.min(axis=1) - 1, covered.argmin(axis=1)
        gradients = np.eye(self.dimension)[lacking] / np.where(needs > 0, needs, 1.0)
        spare = x - self.subsistence
        if (rows := (values >= 0) & spare.any(axis=1)).any():
            least = NEXT_TO_NOTHING * (spare[rows] @ self.typical_prices)[:, None] / self.typical_prices
            amounts = np.maximum(spare[rows], least)
            start = np.tile(np.log(self.typical_prices), (rows.sum(), 1))
            logs = self._cheapest_logs(np.zeros(len(start)), amounts, start, start + np.inf)
            gradients[rows] = np.exp(logs - self.log_cost(logs)[:, None])
            values[rows] = row_dots(gradients[rows], amounts)
        values[~spare.any(axis=1)] = 0.0
        return values, gradients

    def convex_value(self, x: Array) -> Array:
        return -self._supported(x)[0]

    def convex_gradient(self, x: Array) -> Array:
        return -self._supported(x)[1]
