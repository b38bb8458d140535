"""The prices that may be posted, and climbing a payoff among them. Every search for prices goes through here."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy import optimize

from revpref.numerics.regions import BoxRegion
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError
from revpref.support.labels import Matcher, per_good
from revpref.support.options import Numbers, about

Low = Annotated[Numbers, about("The lowest price: one number, or one per good.")]
High = Annotated[Numbers, about("The highest price: one number, or one per good.")]
Only = Annotated[
    list[str | list[str]] | None,
    about('Price only these goods or links, such as "1->2"; the rest get 0. Those in an inner list share one price.'),
]
WithSlope = Callable[[Array], tuple[Any, Array]]
_STEP = 1e-5
"""The step of differences, as a share of the price limits."""
_INDEX_ROUNDING = 1e-9
_BISECTIONS = 40
_STEPS_TOGETHER, _LONGER, _SHORTER = 30, 1.5, 0.3


class PriceBox(BoxRegion):
    """Limits on each price. A good follows its leader: the first of those that share a price with it."""

    def __init__(self, lower: Array, upper: Array, leaders: Array | None = None) -> None:
        super().__init__(lower, upper)
        self.leaders = np.arange(len(lower)) if leaders is None else leaders

    @property
    def widths(self) -> Array:
        """How far each price can move by itself: not at all, if it follows another."""
        return (self.upper - self.lower) * (self.leaders == np.arange(self.dimension))

    def nearest(self, x: Array) -> Array:
        return np.clip(x, self.lower, self.upper)[..., self.leaders]

    def clipped(self, lower: Array, upper: Array) -> "PriceBox":
        return PriceBox(self.nearest(lower), self.nearest(upper), self.leaders)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return np.ascontiguousarray(super().sample(count, rng)[:, self.leaders])

    def part(self, own: Array | None) -> "PriceBox":
        """Return the limits of some goods only, or with None, of all."""
        return self if own is None else PriceBox(self.lower[own], self.upper[own])

    def gathered(self, slope: Array) -> Array:
        """Return a slope by each price as one by the leaders' prices."""
        return np.bincount(self.leaders, slope, self.dimension)


def joined_box(parts: Sequence[tuple[Array, PriceBox]]) -> PriceBox:
    """Return the limits of all prices, from each owner's goods and its own limits."""
    goods = sum(len(own) for own, _ in parts)
    lower, upper, leaders = np.zeros(goods), np.zeros(goods), np.arange(goods)
    for own, box in parts:
        lower[own], upper[own], leaders[own] = box.lower, box.upper, own[box.leaders]
    return PriceBox(lower, upper, leaders)


def price_box(low: Any, high: Any, only: Sequence[str | Sequence[str]] | None, goods: Sequence[str]) -> PriceBox:
    matcher = Matcher(goods)
    named = [[entry] if isinstance(entry, str) else entry for entry in (goods if only is None else only)]
    groups = [matcher.places("only", names, "good or link") for names in named]
    if not all(groups):
        raise InputError("has an empty list. Name the goods or links that share a price.", "only")
    names = [goods[group[0]] for group in groups]
    lows, highs = per_good("low", low, names), per_good("high", high, names)
    if np.any(lows > highs):
        raise InputError(f"{show(highs)} is below low, {show(lows)}. Swap them.", "high")
    lower, upper = np.zeros((2, len(goods)))
    leaders = np.arange(len(goods))
    owner: dict[int, list[int]] = {}
    for group, least, most in zip(groups, lows, highs):
        if twice := [good for good in group if owner.setdefault(good, group) != group]:
            raise InputError(f'"{goods[twice[0]]}" is given two prices. Name it once.', "only")
        lower[group], upper[group], leaders[group] = least, most, group[0]
    return PriceBox(lower, upper, leaders)


@dataclass(frozen=True)
class Best:
    prices: Array
    payoff: float
    proven: bool
    """Whether it is known to be the global optimum, not just the best of several local ones."""


@dataclass(frozen=True, eq=False)
class Options:
    """A few choices that an agent picks among, with the convex form of its hidden function at each."""

    bundles: Array
    burdens: Array
    sharp: bool
    """Whether the best is taken for sure, so that a payoff jumps."""
    whole: bool
    """Whether they say all that there is to say about the agent's choice."""


def climb(with_slope: WithSlope, start: Array, box: PriceBox, size: float, slack: WithSlope | None = None) -> Best:
    """Climb a payoff to a local optimum. ``size`` is a typical difference in payoff.

    ``slack`` gives figures that must stay 0 or more, with a row of slopes per price. The caller checks that they did.
    """
    width, size = box.widths, size or 1.0
    visited: list[Best] = []

    def prices_at(share: Array) -> Array:
        return box.nearest(box.lower + share * width)

    def loss(share: Array) -> tuple[float, Array]:
        value, slope = with_slope(prices := prices_at(share))
        visited.append(Best(prices, float(value), proven=False))
        return (visited[0].payoff - value) / size, -box.gathered(slope) * width / size

    share = np.divide(start - box.lower, width, out=np.zeros(len(width)), where=width > 0)
    minimize = partial(optimize.minimize, loss, share, jac=True, bounds=optimize.Bounds(0, 1))
    if slack is None:
        minimize(method="L-BFGS-B", options={"maxfun": 100, "ftol": 1e-10, "gtol": 1e-7})
        return max(visited, key=lambda one: one.payoff)
    rule = {
        "type": "ineq",
        "fun": lambda share: slack(prices_at(share))[0],
        "jac": lambda share: np.array([*map(box.gathered, slack(prices_at(share))[1].T)]) * width,
    }
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        end = minimize(method="SLSQP", constraints=rule, tol=1e-12).x
    loss(end if np.isfinite(end).all() else share)
    return visited[-1]


def with_differences(compute: Callable[[Array], Array], box: PriceBox, prices: Array) -> tuple[Any, Array]:
    """Return the value at ``prices``, and central differences with a row per price."""
    steps = np.diag(_STEP * (box.upper - box.lower))
    ahead = np.minimum(prices + steps, box.upper)
    behind = np.maximum(prices - steps, box.lower)
    values = compute(np.vstack([ahead, behind, prices]))
    spans = np.diag(ahead - behind)
    rises = values[: len(prices)] - values[len(prices) : -1]
    return values[-1], (rises.T / np.where(spans > 0, spans, np.inf)).T


@dataclass(frozen=True)
class Rules:
    """Limits on each price, and a cap on the index, which is ``weights @ prices``."""

    box: PriceBox
    weights: Array
    cap: float = np.inf

    def slack(self, prices: Array) -> tuple[Array, Array]:
        return np.array([self.cap - prices @ self.weights]), -self.weights[:, None]

    def excess(self, prices: Array) -> Array:
        return np.maximum(prices @ self.weights - self.cap - _INDEX_ROUNDING, 0.0)

    def nearest(self, prices: Array, metric: Array) -> Array:
        """Project each row on the allowed prices, where a move in each price costs its square times ``metric``."""
        if not self.excess(inside := self.box.nearest(prices)).any():
            return inside
        pull = self.weights / metric
        reach = np.divide(prices - self.box.lower, pull, out=np.zeros(prices.shape), where=pull > 0)
        least = np.zeros((len(prices), 1))
        most = np.maximum(reach.max(axis=1, keepdims=True), 0.0)
        for _ in range(_BISECTIONS):
            middle = (least + most) / 2
            over = (self.box.nearest(prices - middle * pull) @ self.weights > self.cap)[:, None]
            least, most = np.where(over, middle, least), np.where(over, most, middle)
        return self.box.nearest(prices - most * pull)


def climb_together(with_slopes: WithSlope, starts: Array, rules: Rules, curvature: Array) -> Array:
    """Climb a payoff per row, each from near its top, by projected steps that take one evaluation for all rows."""
    prices, steps = starts.copy(), np.ones((len(starts), 1))
    payoffs, slopes = with_slopes(prices)
    for _ in range(_STEPS_TOGETHER):
        trials = rules.nearest(prices + steps * slopes / curvature, curvature)
        reached, onward = with_slopes(trials)
        better = reached > payoffs
        prices[better], payoffs[better], slopes[better] = trials[better], reached[better], onward[better]
        steps *= np.where(better, _LONGER, _SHORTER)[:, None]
    return prices
