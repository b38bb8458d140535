"""How each family spends a budget: by its formula where it has one, and otherwise by search."""

from functools import singledispatch

import numpy as np
from scipy.special import softmax

from revpref.core.functions.aggregators import CES, CobbDouglas, Leontief
from revpref.core.functions.base import Function, convex_form
from revpref.core.functions.piecewise import PiecewiseLinear, Tangents
from revpref.core.functions.preferences import DisappointmentAversion, StoneGeary
from revpref.core.functions.recovered import TasteMix
from revpref.core.functions.separable import Log, Power
from revpref.numerics import spending
from revpref.numerics.convex import KINK_TOLERANCE
from revpref.numerics.tastes import mixed_shares
from revpref.support.arrays import Array, row_dots, show
from revpref.support.errors import InputError, SolverError

_SPENT = 1e-7
"""A solver's bundle may miss the budget by this share, before it is scaled to cost exactly that."""


def demand(utility: Function, lower: Array, upper: Array, prices: Array, budgets: Array) -> Array:
    """Return the best bundle between ``lower`` and ``upper`` that spends each budget."""
    if (poor := prices @ lower > budgets).any():
        row = np.argmax(poor)
        raise InputError(
            f"at prices {show(prices[row])}, subsistence costs {prices[row] @ lower:g}, which is more than the budget "
            f"of {budgets[row]:g}. Raise the budget."
        )
    with np.errstate(all="ignore"):  # Infinite slopes and values at the edge are expected.
        choices = _by_formula(utility, prices, budgets)
        for row in np.flatnonzero(~np.all((choices >= lower) & (choices <= upper), axis=1)):
            choices[row] = spending.by_search(convex_form(utility), lower, upper, prices[row], budgets[row])
    spent = row_dots(prices, choices) / budgets
    if not np.all(np.abs(spent - 1) <= _SPENT):
        raise SolverError(f"found no bundle that spends the budget at {show(prices[np.argmax(np.abs(spent - 1))])}.")
    return np.clip(choices / spent[:, None], lower, upper)


@singledispatch
def _by_formula(utility: Function, prices: Array, budgets: Array) -> Array:
    return np.full(prices.shape, np.nan)


def _bought(shares: Array, prices: Array, budgets: Array) -> Array:
    return shares / shares.sum(axis=-1, keepdims=True) * budgets[:, None] / prices


@_by_formula.register
def _(utility: CES, prices: Array, budgets: Array) -> Array:
    appeal = np.log(utility.weights / prices)
    if utility.rho == 1:
        return _bought(appeal == appeal.max(axis=1, keepdims=True), prices, budgets)
    return _bought(softmax(np.log(prices) + appeal / (1 - utility.rho), axis=1), prices, budgets)


@_by_formula.register
def _(utility: CobbDouglas, prices: Array, budgets: Array) -> Array:
    return _bought(utility.exponents, prices, budgets)


@_by_formula.register
def _(utility: Leontief, prices: Array, budgets: Array) -> Array:
    return utility.requirements * (budgets / (prices @ utility.requirements))[:, None]


@_by_formula.register
def _(utility: StoneGeary, prices: Array, budgets: Array) -> Array:
    return spending.above_subsistence(utility.subsistence, utility.exponents, prices, budgets)


@_by_formula.register
def _(utility: Log, prices: Array, budgets: Array) -> Array:
    if not utility.weights.any():  # Every bundle is as good as any other.
        return _bought(np.ones(utility.dimension), prices, budgets)
    return spending.above_subsistence(-np.ones(utility.dimension), utility.weights, prices, budgets)


@_by_formula.register
def _(utility: Power, prices: Array, budgets: Array) -> Array:
    return spending.by_multiplier(convex_form(utility), prices, budgets)


@_by_formula.register
def _(utility: DisappointmentAversion, prices: Array, budgets: Array) -> Array:
    weights = np.log(utility.probabilities)
    taste = np.r_[-np.log(utility.risk_aversion), utility.disappointment, weights, 0 * weights]
    return _bought(mixed_shares(taste[None], np.ones(1), np.log(prices)), prices, budgets)


@_by_formula.register
def _(utility: TasteMix, prices: Array, budgets: Array) -> Array:
    return utility.demand(prices, budgets)


@_by_formula.register
def _(utility: PiecewiseLinear, prices: Array, budgets: Array) -> Array:
    if utility.curvature:
        return np.full(prices.shape, np.nan)
    return spending.on_planes(utility.slopes, utility.intercepts, prices, budgets)


@_by_formula.register
def _(utility: Tangents, prices: Array, budgets: Array) -> Array:
    """A budget that lies along a plane makes a whole face best. If that plane's own point is on it, answer with it."""
    choices = np.full(prices.shape, np.nan)
    if utility.curvature:
        return choices
    points, slopes = utility.points, utility.gradients
    rises = row_dots(slopes, points)
    facing = slopes / rises[:, None]
    for row, costs in enumerate(prices / budgets[:, None]):
        for own in np.flatnonzero(np.all(np.abs(facing - costs) <= KINK_TOLERANCE * costs, axis=1))[:1]:
            lowest = np.min((utility.heights - utility.heights[own] + slopes @ points[own] - rises) / np.abs(rises))
            choices[row] = points[own] if lowest >= -10 * KINK_TOLERANCE else np.nan
    if (rows := np.isnan(choices).any(axis=1)).any():
        choices[rows] = spending.on_planes(slopes, utility.heights - rises, prices[rows], budgets[rows])
    return choices
