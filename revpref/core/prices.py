"""The prices that may be posted, and the one search for the best of them nearby."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import optimize

from revpref.numerics.regions import BoxRegion
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError, suggest
from revpref.support.labels import per_good
from revpref.support.options import Numbers, about

Low = Annotated[Numbers, about("The lowest price: one number, or one per good.")]
High = Annotated[Numbers, about("The highest price: one number, or one per good.")]
Only = Annotated[
    list[str | list[str]] | None,
    about('Price only these goods or links, such as "1->2"; the rest get 0. Those in an inner list share one price.'),
]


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


def price_box(low: Any, high: Any, only: Sequence[str | Sequence[str]] | None, goods: Sequence[str]) -> PriceBox:
    groups = [[entry] if isinstance(entry, str) else list(entry) for entry in (goods if only is None else only)]
    places = {good: place for place, good in enumerate(goods)}
    if not all(groups):
        raise InputError("has an empty list. Name the goods or links that share a price.", "only")
    if unknown := [name for group in groups for name in group if name not in places]:
        raise InputError(f'there is no good or link "{unknown[0]}". {suggest(unknown[0], goods)}', "only")
    names = [group[0] for group in groups]
    lows, highs = per_good("low", low, names), per_good("high", high, names)
    if np.any(lows > highs):
        raise InputError(f"{show(highs)} is below low, {show(lows)}. Swap them.", "high")
    lower, upper, leaders = np.zeros(len(goods)), np.zeros(len(goods)), np.arange(len(goods))
    owner: dict[str, list[str]] = {}
    for group, least, most in zip(groups, lows, highs):
        if twice := [name for name in group if owner.setdefault(name, group) != group]:
            raise InputError(f'"{twice[0]}" is given two prices. Name it once.', "only")
        members = [places[name] for name in group]
        lower[members], upper[members], leaders[members] = least, most, members[0]
    return PriceBox(lower, upper, leaders)


@dataclass(frozen=True)
class Best:
    prices: Array
    payoff: float
    proven: bool
    """Whether it is known to be the global optimum, not just the best of several local ones."""


def climb(with_slope: Callable[[Array], tuple[float, Array]], start: Array, box: PriceBox, size: float) -> Best:
    width, size = box.widths, size or 1.0
    visited = []

    def scaled(share: Array) -> tuple[float, Array]:
        prices = box.nearest(box.lower + share * width)
        value, slope = with_slope(prices)
        visited.append(Best(prices, float(value), proven=False))
        return (visited[0].payoff - value) / size, -box.gathered(slope) * width / size

    share = np.divide(start - box.lower, width, out=np.zeros(len(width)), where=width > 0)
    options = {"maxfun": 100, "ftol": 1e-10, "gtol": 1e-7}
    optimize.minimize(scaled, share, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0, 1), options=options)
    return max(visited, key=lambda one: one.payoff)
