"""The rules that recommended prices keep to, and the search for the best prices under them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, warn

Profit = Callable[[Array], Array]
_ROUNDING = 1e-9
_NEIGHBOURS, _MOST_PAIRED = 3, 24


@dataclass(frozen=True)
class Rules:
    """Limits on each price, and a cap on the index, which is ``weights @ prices``."""

    goods: tuple[str, ...]
    lower: Array
    upper: Array
    weights: Array
    cap: float = np.inf

    def excess(self, prices: Array) -> Array:
        return np.maximum(prices @ self.weights - self.cap - _ROUNDING, 0.0)

    def nearest(self, prices: Array, metric: Array) -> Array:
        """Project each row on the allowed prices, where a move in each price costs its square times ``metric``."""
        inside = np.clip(prices, self.lower, self.upper)
        if not self.excess(inside).any():
            return inside
        pull = self.weights / metric
        reach = np.divide(prices - self.lower, pull, out=np.zeros(prices.shape), where=pull > 0)
        least = np.zeros((len(prices), 1))
        most = np.maximum(reach.max(axis=1, keepdims=True), 0.0)
        for _ in range(40):
            middle = (least + most) / 2
            over = (np.clip(prices - middle * pull, self.lower, self.upper) @ self.weights > self.cap)[:, None]
            least, most = np.where(over, middle, least), np.where(over, most, middle)
        return np.clip(prices - most * pull, self.lower, self.upper)


def narrowed(
    goods: tuple[str, ...], limits: dict[str, tuple[Any, Any]], seen: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Meet each pair of limits as nearly as those before it allow, and last of all the range that was ``seen``."""
    lower, upper = np.full(len(goods), -np.inf), np.full(len(goods), np.inf)
    for name, (least, most) in [*limits.items(), ("", seen)]:
        broken = (least > upper * (1 + _ROUNDING)) | (most < lower * (1 - _ROUNDING))
        if name and broken.any():
            names = ", ".join(np.compress(broken, goods)[:8])
            warn(f"{name} cannot be met for {names} within the other rules, so the price comes as near as they allow.")
        lower, upper = np.clip(least, lower, upper), np.clip(most, lower, upper)
    return lower, upper


def best_under_cap(profit: Profit, rules: Rules, starts: Array) -> Array:
    """Climb from each of the ``starts``, and return the best prices that keep the index under its cap."""
    width = rules.upper - rules.lower
    moving = width > 0
    starts = rules.nearest(starts, 1 / np.where(moving, width, 1.0) ** 2)
    if rules.excess(starts).any() or not moving.any():
        return starts[0]
    size, steps = np.abs(profit(starts)).max() or 1.0, 1e-6 * np.diag(width)[moving]

    def prices(shares: Array) -> Array:
        return rules.lower + shares @ np.diag(width)[moving]

    def loss(shares: Array) -> tuple[float, Array]:
        here = prices(shares)
        found = -profit(np.vstack([here, here + steps, here - steps])) / size
        return found[0], np.subtract(*found[1:].reshape(2, -1)) / 2e-6

    room = optimize.LinearConstraint((rules.weights * width)[moving], ub=rules.cap - rules.weights @ rules.lower)
    options = {"method": "SLSQP", "bounds": optimize.Bounds(0, 1), "constraints": room, "tol": 1e-12}
    ends = [
        optimize.minimize(loss, ((start - rules.lower)[moving] / width[moving]), jac=True, **options).x
        for start in starts
    ]
    found = np.vstack([starts, rules.nearest(prices(np.nan_to_num(ends)), 1 / np.where(moving, width, 1.0) ** 2)])
    return found[np.argmax(profit(found))]


def checked_endings(endings: Any) -> tuple[Array, float]:
    """Return the endings, and the step after which they repeat: 1 for 0.99, 0.1 for 0.09, and 10 for 9."""
    found = vector("endings", endings)
    if found.min() < 0:
        raise InputError("should be 0 or more, as in [0.49, 0.99]", "endings")
    return found, 10.0 ** (np.floor(np.log10(found.max())) + 1) if found.max() > 0 else 1.0


def with_endings(profit: Profit, rules: Rules, best: Array, endings: Array, step: float, held: Array) -> Array:
    """Move to nearby prices with the endings, and change one or two of them at a time while that pays."""
    ladders, lacking = [], []
    for good, (price, least, most) in enumerate(zip(best, rules.lower, rules.upper)):
        wholes = np.floor(price / step) + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        ladder = np.unique(np.round(step * wholes[:, None] + endings, 12))
        ladder = ladder[(ladder >= least * (1 - _ROUNDING)) & (ladder <= most * (1 + _ROUNDING))]
        middle = ladder.searchsorted(price)
        lacking += [rules.goods[good]] * (not len(ladder) and not held[good])
        ladders.append(
            ladder[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS] if len(ladder) and not held[good] else [price]
        )
    if lacking:
        warn(f"no allowed price of {', '.join(lacking[:8])} has one of the endings, so it is left without one.")
    moves = [(good, price) for good, ladder in enumerate(ladders) if len(ladder) > 1 for price in ladder]
    changes = [(move, move) for move in moves]
    changes += itertools.combinations(moves, 2) if len(moves) <= 2 * _NEIGHBOURS * _MOST_PAIRED else []
    prices = np.array([ladder[np.argmin(np.abs(ladder - price))] for ladder, price in zip(ladders, best)])
    table = np.reshape(changes, (-1, 2, 2))
    while len(changes):
        trials = np.tile(prices, (len(changes) + 1, 1))
        trials[1 + np.arange(len(changes))[:, None], table[:, :, 0].astype(int)] = table[:, :, 1]
        excess = rules.excess(trials)
        chosen = np.argmax(np.where(excess == excess.min(), profit(trials), -np.inf))
        if np.array_equal(trials[chosen], prices):
            break
        prices = trials[chosen]
    return prices
