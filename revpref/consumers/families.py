"""Families for consumers, with subsistence needs or disappointment aversion, and how every family spends a budget."""

import itertools
from functools import singledispatch
from typing import Annotated, Any

import numpy as np
from scipy.special import softmax

from revpref.consumers import spending
from revpref.consumers.layers import Layers
from revpref.consumers.tastes import TasteMix, certainty_equivalents, mixed_shares
from revpref.core.functions.aggregators import ALMOST_ZERO, CES, CobbDouglas, Leontief, Scale
from revpref.core.functions.base import Form, Function, convex_form, positive
from revpref.core.functions.piecewise import PiecewiseLinear, Tangents
from revpref.core.functions.separable import Log, Power
from revpref.numerics.convex import KINK_TOLERANCE, Convex
from revpref.support.arrays import Array, row_dots, show, vector
from revpref.support.errors import InputError, SolverError
from revpref.support.labels import in_order, labels_of
from revpref.support.options import Numbers, Real, Shape, about, checked

_MOST_TIES_IN_FULL = 10
_SPENT = 1e-7
"""A solver's bundle may miss the budget by this share, before it is scaled to cost exactly that."""


class StoneGeary(Function):
    """Concave: scale * the product of (quantity - subsistence) ** exponent.

    A consumer first buys the subsistence amounts, and splits the rest of the budget in proportion to the exponents.
    Below subsistence, the value is minus infinity.

    Parameters
    ----------
    exponents
        A positive exponent per good, adding up to at most 1.
    subsistence
        The least amount of each good. A negative one makes a luxury, which small budgets do without.
    scale
        A factor on the whole function.

    Examples
    --------
    >>> utility = rp.functions.StoneGeary([0.5, 0.5], subsistence=[2, 0])
    >>> rp.Consumer(utility, budget=10).respond([1, 1]).round(6).tolist()
    [6.0, 4.0]
    """

    _shapes = ("concave",)

    def __init__(
        self,
        exponents: Annotated[Numbers, about("A positive exponent per good, adding up to at most 1.")],
        subsistence: Annotated[Numbers, about("The least amount of each good; negative for a luxury.")],
        scale: Scale = 1.0,
    ) -> None:
        above = CobbDouglas(exponents, scale)
        self.exponents = above.exponents
        self.scale = above.scale
        self._labels = labels_of(exponents, subsistence)
        self.shape, self.dimension = "concave", above.dimension
        subsistence = in_order("subsistence", subsistence, self._labels or ())
        self.subsistence = vector("subsistence", subsistence, self.dimension)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        above = CobbDouglas.random(dimension, seed=rng)
        # Drawn subsistence is negative, so that every bundle has a value and every budget is enough.
        drawn = {"exponents": above.exponents, "subsistence": rng.uniform(-1, -0.1, dimension)}
        return drawn if "exponents" in given else drawn | {"scale": above.scale}

    def _form(self) -> Convex:
        return _StoneGeary(self)


class _StoneGeary(Form[StoneGeary]):
    def __init__(self, family: StoneGeary) -> None:
        super().__init__(family)
        self.above = convex_form(CobbDouglas(family.exponents, family.scale))
        self.needs = family.subsistence
        self.least = float(self.needs.min())

    def convex_value(self, x: Array) -> Array:
        values = self.above.convex_value(np.maximum(x - self.needs, 0))
        return np.where((x >= self.needs).all(axis=1), values, np.inf)

    def convex_gradient(self, x: Array) -> Array:
        return self.above.convex_gradient(x - self.needs)

    def convex_hessian(self, x: Array) -> Array:
        return self.above.convex_hessian(x - self.needs)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        return self.needs + self.above.closed_form(slopes, lower - self.needs, upper - self.needs)


class DisappointmentAversion(Function):
    """Concave: the certainty equivalent of a payoff per state, in Gul's model with constant relative risk aversion.

    States that pay less than the certainty equivalent weigh ``1 + disappointment`` times their probability. So the
    function has a kink where payoffs are equal, and a consumer insures fully at a range of prices.

    Parameters
    ----------
    probabilities
        The probability of each state. They add up to 1.
    risk_aversion
        The coefficient of relative risk aversion. Its inverse is the elasticity of substitution.
    disappointment
        The extra weight on disappointing states. With 0, this is expected utility.

    Examples
    --------
    >>> utility = rp.functions.DisappointmentAversion([0.5, 0.5], risk_aversion=1, disappointment=0.5)
    >>> rp.Consumer(utility, budget=12).respond([[1, 1.4], [1, 2]]).round(6).tolist()
    [[5.0, 5.0], [4.8, 3.6]]
    """

    _shapes = ("concave",)

    @checked
    def __init__(
        self,
        probabilities: Annotated[Numbers, about("The probability of each state.")],
        risk_aversion: Annotated[Real, about("The coefficient of relative risk aversion.", gt=0)],
        disappointment: Annotated[Real, about("The extra weight on states that disappoint.", ge=0)] = 0.0,
    ) -> None:
        self.probabilities = positive("probabilities", probabilities)
        self._labels = labels_of(probabilities)
        if abs(self.probabilities.sum() - 1) > 1e-9:
            raise InputError(f"add up to {self.probabilities.sum():g}, and should add up to 1", "probabilities")
        self.risk_aversion, self.disappointment = float(risk_aversion), float(disappointment)
        self.shape, self.dimension = "concave", len(self.probabilities)

    @classmethod
    def _draw(cls, dimension: int, rng: np.random.Generator, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        equal = np.full(dimension, 1 / dimension)
        return {"probabilities": equal, "risk_aversion": rng.uniform(0.3, 2), "disappointment": rng.uniform(0, 0.6)}

    def _form(self) -> Convex:
        return _DisappointmentAversion(self)


class _DisappointmentAversion(Form[DisappointmentAversion]):
    least, kinked = 0.0, True

    def _levels(self, x: Array) -> tuple[Array, Array]:
        family = self.family
        return certainty_equivalents(x, family.probabilities, 1 - family.risk_aversion, family.disappointment)

    def convex_value(self, x: Array) -> Array:
        return -self._levels(x)[0]

    def convex_gradient(self, x: Array) -> Array:
        x = np.maximum(x, ALMOST_ZERO)
        levels, weights = self._levels(x)
        return -weights * (levels[:, None] / x) ** self.family.risk_aversion

    def subgradients(self, x: Array) -> Array | None:
        """A state that pays the certainty equivalent may count as disappointing or not."""
        level = self._levels(x[None])[0][0]
        tied = np.abs(x - level) <= KINK_TOLERANCE * level
        if not (count := tied.sum()) or not self.family.disappointment:
            return None
        in_full = count <= _MOST_TIES_IN_FULL
        counted = list(itertools.product((0, 1), repeat=count)) if in_full else np.r_[np.eye(count), 1 - np.eye(count)]
        below = np.tile(x < level, (len(counted), 1))
        below[:, tied] = counted
        weights = self.family.probabilities * (1 + self.family.disappointment * below)
        return -weights / weights.sum(axis=1, keepdims=True) * (level / x) ** self.family.risk_aversion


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
def _(utility: TasteMix | Layers, prices: Array, budgets: Array) -> Array:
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
        for plane in np.flatnonzero(np.all(np.abs(facing - costs) <= KINK_TOLERANCE * costs, axis=1))[:1]:
            lowest = np.min((utility.heights - utility.heights[plane] + slopes @ points[plane] - rises) / np.abs(rises))
            choices[row] = points[plane] if lowest >= -10 * KINK_TOLERANCE else np.nan
    if (rows := np.isnan(choices).any(axis=1)).any():
        choices[rows] = spending.on_planes(slopes, utility.heights - rises, prices[rows], budgets[rows])
    return choices
