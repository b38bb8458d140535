"""A utility whose Engel curves can bend: each further layer of the budget is spent on a basket of its own.

A utility of t costs the sum over layers of (the part of t that lies in the layer) * (the price index of its basket).
Each part rises with t, and each index is concave and of degree 1 in prices. So this is a true cost function at all
prices and budgets, and its demand is exactly rational. No good is inferior.

An index P solves sum_i weight_i * boxcox(price_i / P, power_i) = 0, where 1 - power_i is the good's own elasticity of
substitution (Hanoch 1975). The layers fade into each other at the ``knots``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, softmax

from revpref.consumers.spending import NEXT_TO_NOTHING, cheapest_logs
from revpref.core.functions.base import OwnForm
from revpref.support.arrays import Array, numbers, row_dots, table, vector
from revpref.support.errors import InputError, SolverError

_TOLERANCE, _MOST_STEPS = 1e-13, 200
_LARGEST_EXPONENT = 600.0
_SERIES_BELOW = 1e-4


def _root(rising: Callable[[Array], tuple[Array, Array]], low: Array, high: Array, start: Array) -> Array:
    """Newton's method within brackets, on many rising functions at once. ``rising`` gives values and slopes."""
    x, last_step = start, np.full(start.shape, np.inf)
    for _ in range(_MOST_STEPS):
        value, slope = rising(x)
        low, high = np.where(value <= 0, x, low), np.where(value >= 0, x, high)
        step = -value / slope
        if (done := np.abs(step) <= _TOLERANCE * (1 + np.abs(x))).all():
            return x + step
        sound = done | ((low <= x + step) & (x + step <= high) & (np.abs(step) < np.abs(last_step) / 2))
        last_step = np.where(sound, step, (low + high) / 2 - x)
        x = x + last_step
    raise SolverError("found no bundle that spends the budget.")


@dataclass(frozen=True, eq=False)
class Baskets:
    """The layers' baskets in some rounds. Arrays are by round, layer and good, as far as they have those."""

    weights: Array
    powers: Array
    indexes: Array
    """Their logarithms."""
    gaps: Array
    """Log prices, less the log index."""

    @classmethod
    def at(cls, log_weights: Array, powers: Array, log_prices: Array) -> "Baskets":
        weights, powers, logs = softmax(log_weights, axis=-1), powers[..., None, :], log_prices[:, None]
        safe_powers = np.where(powers == 0, 1e-100, powers)

        def surplus(indexes: Array) -> tuple[Array, Array]:
            rises = np.expm1(np.minimum(safe_powers * (logs - indexes[..., None]), _LARGEST_EXPONENT))
            return -row_dots(rises, weights / safe_powers), row_dots(rises + 1, weights) + 1e-300

        start = np.sum(weights * logs, axis=-1)
        indexes = _root(surplus, logs.min(axis=-1), logs.max(axis=-1), start)
        return cls(weights, powers, indexes, logs - indexes[..., None])

    @property
    def masses(self) -> Array:
        """The goods' shares in each basket, before they are scaled to add up to 1."""
        return self.weights * np.exp(np.minimum(self.powers * self.gaps, _LARGEST_EXPONENT))

    def index_slopes(self) -> tuple[Array, Array]:
        """Return how the log indexes move with the log weights, and with the powers."""
        exponents = np.minimum(self.powers * self.gaps, _LARGEST_EXPONENT)
        rises, small = exprel(exponents), np.abs(exponents) < _SERIES_BELOW
        bends = np.where(small, 0.5 + exponents / 3, (np.exp(exponents) - rises) / np.where(small, 1.0, exponents))
        scaled = self.weights * self.gaps / self.masses.sum(axis=-1, keepdims=True)
        return scaled * rises, scaled * self.gaps * bends


def layer_parts(levels: Array, knots: Array, sharpness: float) -> tuple[Array, Array]:
    """Return each layer's share of a utility, and of a little more of it. ``levels`` and ``knots`` are logarithms."""
    beyond = np.logaddexp(0, sharpness * (levels[:, None] - knots))
    below, below_at_margin = np.exp(-beyond / sharpness), np.exp(-beyond * (1 + 1 / sharpness))
    parts, margins = (np.diff(side, prepend=0.0, append=1.0) for side in (below, below_at_margin))
    return parts, margins


@dataclass(frozen=True, eq=False)
class Spending:
    """How some budgets are spent."""

    baskets: Baskets
    levels: Array
    """Log utilities."""
    parts: Array
    """Each layer's share of the budget."""
    margins: Array
    """And of a little more of it."""
    within: Array
    """The goods' shares in each basket."""

    @classmethod
    def of(cls, baskets: Baskets, log_budgets: Array, knots: Array, sharpness: float) -> "Spending":
        dearness = np.exp(baskets.indexes - baskets.indexes.max(axis=1, keepdims=True))
        low, high = log_budgets - baskets.indexes.max(axis=1), log_budgets - baskets.indexes.min(axis=1)

        def overspent(levels: Array) -> tuple[Array, Array]:
            costs, marginal_costs = (row_dots(side, dearness) for side in layer_parts(levels, knots, sharpness))
            return levels + np.log(costs) - low, marginal_costs / costs

        levels = _root(overspent, low, high, (low + high) / 2)
        parts, margins = (_as_shares(side * dearness) for side in layer_parts(levels, knots, sharpness))
        return cls(baskets, levels, parts, margins, _as_shares(baskets.masses))

    @property
    def shares(self) -> Array:
        return np.einsum("tk,tki->ti", self.parts, self.within)

    def slopes(self) -> tuple[Array, Array, Array]:
        """Return how the shares move with the log weights (by layer and good), the powers and the log budget."""
        baskets, within, identity = self.baskets, self.within, np.eye(self.within.shape[2])
        marginal_shares = np.einsum("tk,tki->ti", self.margins, within)
        held = (self.parts[..., None] * within).transpose(0, 2, 1)
        relief = 1 - baskets.powers + np.sum(within * baskets.powers, axis=-1, keepdims=True)
        by_index = held * relief.transpose(0, 2, 1) - marginal_shares[..., None] * self.parts[:, None]
        direct = held[..., None] * (identity[:, None] - within[:, None])
        index_by_weight, index_by_power = baskets.index_slopes()
        by_power = np.einsum("tikj,tkj->tij", direct, baskets.gaps) + by_index @ index_by_power
        direct += by_index[..., None] * index_by_weight[:, None]
        return direct, by_power, marginal_shares - self.shares


def _as_shares(amounts: Array) -> Array:
    return amounts / amounts.sum(axis=-1, keepdims=True)


class Layers(OwnForm):
    """A bundle's utility is the budget that does as well at the ``typical_prices``, which are per unit of budget.

    ``log_weights`` has a row per layer, and there is a knot between each two.
    """

    least, shape = 0.0, "concave"

    def __init__(
        self, log_weights: Array, powers: Array, knots: Array, sharpness: float, typical_prices: Array
    ) -> None:
        self.log_weights = table("log_weights", log_weights)
        layers, self.dimension = self.log_weights.shape
        self.powers = vector("powers", powers, self.dimension)
        self.knots, self.sharpness = numbers("knots", knots).reshape(layers - 1), float(sharpness)
        self.typical_prices = vector("typical_prices", typical_prices, self.dimension)
        if self.powers.max() >= 1 or np.any(np.diff(self.knots) < 0) or self.sharpness <= 0:
            raise InputError("needs powers below 1, rising knots and a positive sharpness")

    def _spending(self, log_prices: Array, log_budgets: Array) -> Spending:
        baskets = Baskets.at(self.log_weights, self.powers, log_prices - np.log(self.typical_prices))
        return Spending.of(baskets, log_budgets, self.knots, self.sharpness)

    def demand(self, prices: Array, budgets: Array) -> Array:
        return self._spending(np.log(prices), np.log(budgets)).shares * budgets[:, None] / prices

    def as_good(self, prices: Array, budgets: Array, others: Array) -> Array:
        """Return the budgets at the prices ``others`` that do as well as ``budgets`` at ``prices``."""
        levels = self._spending(np.log(prices), np.log(budgets)).levels
        indexes = Baskets.at(self.log_weights, self.powers, np.log(others / self.typical_prices)).indexes
        return np.exp(levels) * row_dots(layer_parts(levels, self.knots, self.sharpness)[0], np.exp(indexes))

    def _supported(self, x: Array) -> tuple[Array, Array]:
        """A bundle is worth the least utility that its own cost buys, at any prices."""

        def bought(logs: Array, amounts: Array) -> Spending:
            return self._spending(logs, np.log(row_dots(np.exp(logs), amounts)))

        def log_cost(logs: Array, amounts: Array) -> Array:
            return np.log(row_dots(np.exp(logs), amounts)) - bought(logs, amounts).levels

        least = NEXT_TO_NOTHING * np.maximum(x @ self.typical_prices, 1e-100)[:, None] / self.typical_prices
        amounts, start = np.maximum(x, least), np.tile(np.log(self.typical_prices), (len(x), 1))
        logs = cheapest_logs(log_cost, lambda *at: bought(*at).shares, np.zeros(len(x)), amounts, start, start + np.inf)
        spending = bought(logs, amounts)
        margins = layer_parts(spending.levels, self.knots, self.sharpness)[1]
        return np.exp(spending.levels), np.exp(logs) / row_dots(margins, np.exp(spending.baskets.indexes))[:, None]

    def convex_value(self, x: Array) -> Array:
        return -self._supported(x)[0]

    def convex_gradient(self, x: Array) -> Array:
        return -self._supported(x)[1]
