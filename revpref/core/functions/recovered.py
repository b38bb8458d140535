"""The utilities that are learned from a consumer's choices."""

from __future__ import annotations

import numpy as np

from revpref.core.functions.base import OwnForm
from revpref.numerics.spending import above_subsistence
from revpref.numerics.tastes import log_cost, mixed_shares
from revpref.numerics.virtual_prices import cheapest_logs
from revpref.support.arrays import Array, numbers, row_dots, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers

_NEXT_TO_NOTHING = 1e-12
"""A good's budget share when none of it is held, at which its marginal utility is still finite."""


class TasteMix(OwnForm):
    """Subsistence amounts, and above them the one consumer who spends like a weighted mix of homothetic tastes.

    A unit of utility costs P(prices), the weighted geometric mean of what it costs each taste (Eisenberg 1961), and a
    bundle y above subsistence is worth the least of prices.y / P(prices). A bundle that lacks some subsistence is
    worth the share of it that is covered, less 1. Rows of ``tastes`` are as in ``numerics.tastes``.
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
        return np.asarray(mixed_shares(self.tastes, self.weights, np.ascontiguousarray(log_prices)))

    def log_cost(self, log_prices: Array) -> Array:
        return np.asarray(log_cost(self.tastes, self.weights, np.ascontiguousarray(log_prices)))

    def demand(self, prices: Array, budgets: Array) -> Array:
        logs, needs = np.log(prices), np.maximum(self.subsistence, 0)
        choices = above_subsistence(self.subsistence, self.shares(logs), prices, budgets)
        poor = prices @ needs >= budgets
        choices[poor] = needs * (budgets[poor] / (prices[poor] @ needs))[:, None]
        separable = len(self.tastes) == 1 and not self.tastes[0, 1]
        if not separable and (rows := ~poor & ((choices == 0) & (self.subsistence < 0)).any(axis=1)).any():
            # Doing without a good is like facing the lower price at which none of it is wanted.
            amounts = np.tile(-self.subsistence, (rows.sum(), 1))
            virtual = cheapest_logs(self.log_cost, self.shares, budgets[rows], amounts, logs[rows], logs[rows])
            spare = budgets[rows] - np.exp(virtual) @ self.subsistence
            wanted = self.subsistence + spare[:, None] * self.shares(virtual) / np.exp(virtual)
            choices[rows] = np.where(virtual < logs[rows], 0.0, np.maximum(wanted, 0))
        return choices

    def _supported(self, x: Array) -> tuple[Array, Array]:
        """Return the value and gradient at each bundle."""
        needs = np.maximum(self.subsistence, 0)
        covered = np.divide(x, needs, out=np.full(x.shape, np.inf), where=needs > 0)
        values, lacking = covered.min(axis=1) - 1, covered.argmin(axis=1)
        gradients = np.eye(self.dimension)[lacking] / np.where(needs > 0, needs, 1.0)
        spare = x - self.subsistence
        if (rows := (values >= 0) & spare.any(axis=1)).any():
            least = _NEXT_TO_NOTHING * (spare[rows] @ self.typical_prices)[:, None] / self.typical_prices
            amounts, start = np.maximum(spare[rows], least), np.tile(np.log(self.typical_prices), (rows.sum(), 1))
            logs = cheapest_logs(self.log_cost, self.shares, np.zeros(len(start)), amounts, start, start + np.inf)
            gradients[rows] = np.exp(logs - self.log_cost(logs)[:, None])
            values[rows] = row_dots(gradients[rows], amounts)
        values[~spare.any(axis=1)] = 0.0
        return values, gradients

    def convex_value(self, x: Array) -> Array:
        return -self._supported(x)[0]

    def convex_gradient(self, x: Array) -> Array:
        return -self._supported(x)[1]
