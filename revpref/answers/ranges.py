"""The prices that were seen: which goods were on sale, and whether new prices are like the old ones."""

from dataclasses import dataclass, replace

import numpy as np

from revpref.core.fit import Fit, fit
from revpref.core.observations import Observations, on_sale, typical
from revpref.numerics.programs import LinearProgram
from revpref.support.arrays import Array
from revpref.support.errors import listed, warn

STEADY = 1e-4
"""A price that moves by less than this share is constant, but for rounding."""
_TOLERANCE = 1e-9
"""That of ``fit``, which is relative to the data's spread."""
_NEAR = 0.05
"""Prices count as seen if some mix of observed rounds comes within this share of each good's range."""
_CAVEAT = "Predictions there are extrapolation."


def offered(seen: Observations) -> Array:
    """Return the prices, infinite where a good was not on sale."""
    return np.where(on_sale(seen), seen.prices, np.inf)


def price_range(seen: Observations) -> tuple[Array, Array]:
    """Return each good's lowest and highest price while on sale; both are NaN if it never was."""
    prices = np.where(on_sale(seen), seen.prices, np.nan)
    return np.fmin.reduce(prices), np.fmax.reduce(prices)


def with_fees(prices: Array, choices: Array, available: Array) -> tuple[Array, Array]:
    """Return finite prices and choices with the same revealed preferences as where some goods are out of reach.

    A high price would have to grow as the smallest purchase shrinks. Instead, each such good gets a second
    column, which charges a flat fee for buying any of it in a round when it was not on sale. No round pays
    a fee for its own choice. The fee is above any round's spending, and above all that the other steps of a
    cycle could save, so no violation of GARP or of quasi-linearity includes it.
    """
    if available.all():
        return prices, choices
    usual = np.sum(prices * available, axis=0) / np.maximum(available.sum(axis=0), 1)
    prices, gapped = np.where(available, prices, usual), ~available.all(axis=0)
    fee = 2 * np.sum(np.abs(prices) @ choices.max(axis=0)) or 1.0
    return np.hstack([prices, fee * ~available[:, gapped]]), np.hstack([choices, choices[:, gapped] > 0])


def concave_fit(prices: Array, choices: Array, available: Array) -> Fit:
    """Fit a quasi-linear buyer. The fees widen neither the tolerance nor the margin's rounding error."""
    if available.all():
        return fit(choices, prices, shape="concave", progress=False)
    goods = prices.shape[1]
    prices, choices = with_fees(prices, choices, available)
    scales = prices.std(axis=0) * choices.std(axis=0)
    tolerance = _TOLERANCE * scales[:goods].sum() / (scales.sum() or 1.0)
    fitted = fit(choices, prices, shape="concave", tolerance=float(tolerance), progress=False)
    if fitted.cycle is None:
        return fitted
    cycle = np.array(fitted.cycle)
    steps = (np.roll(choices[cycle], turn, axis=0) - choices[cycle] for turn in (1, -1))
    return replace(fitted, margin=min(float(np.sum(prices[cycle] * step)) for step in steps) / len(cycle))


@dataclass(frozen=True)
class Span:
    """By good, what its prices and sales were like in the rounds that a twin learned from."""

    goods: tuple[str, ...]
    least: Array
    most: Array
    usual: Array
    """Infinite for a good that never was on sale, whose least and most are NaN."""
    always_on_sale: Array
    bought: Array
    rounds: Observations | None = None
    """Those rounds, if a combination of prices that is unlike theirs is a reason for doubt."""

    @classmethod
    def of(cls, seen: Observations) -> "Span":
        available = on_sale(seen)
        usual = np.where(available.any(axis=0), typical(seen.prices, available), np.inf)
        always_on_sale, bought = np.all(available, axis=0), np.any(seen.choices, axis=0)
        return cls(seen.goods or (), *price_range(seen), usual, always_on_sale, bought, seen)

    def extrapolated(self, rows: Array) -> Array:
        """Mark each price outside its good's range, or else all of a row that is outside the joint range, and warn.

        An infinite price is that of a good not on sale.
        """
        least, most, goods = self.least, self.most, self.goods
        rounding = np.where(most - least <= STEADY * np.abs(most), STEADY * np.abs(most), 0.0)
        within = (rows >= least - rounding) & (rows <= most + rounding)
        outside = np.where(np.isinf(rows), self.always_on_sale, ~within)
        if outside.any():
            row, good = np.argwhere(outside)[0]
            fault = f"the price {rows[row, good]:g} of {goods[good]} is outside the observed range, "
            fault += f"{least[good]:g} to {most[good]:g}"
            if np.isinf(rows[row, good]) or np.isnan(least[good]):
                how_often = "never" if np.isnan(least[good]) else "always"
                fault = f"{goods[good]} was {how_often} on sale in the observed rounds"
            warn(f"{fault}{_others(outside.sum(), 'prices')}. {_CAVEAT}")
        if self.rounds is None:
            return outside
        apart = np.sum(outside, axis=1) == 0
        apart[apart] = _distances(rows[apart], self.rounds, np.where(rounding > 0, 0.0, most - least), least) > _NEAR
        if apart.any():
            first = [f"{good}={price:g}" for good, price in zip(goods, rows[apart][0]) if np.isfinite(price)]
            warn(
                f"the prices {listed(first)} are outside the joint range of observed prices"
                f"{_others(apart.sum(), 'cases')}: each was seen, but never in such a combination. {_CAVEAT}"
            )
        return outside | apart[:, None]


def _others(count: int, what: str) -> str:
    return f" ({count:,} {what} are outside in all)" if count > 1 else ""


def _distances(rows: Array, seen: Observations, widths: Array, least: Array) -> Array:
    """Return how far each row is from the convex hull of the rounds that had its goods on sale, in ranges."""
    distances = np.zeros(len(rows))
    for assortment in np.unique(np.isfinite(rows), axis=0):
        cases = np.flatnonzero((np.isfinite(rows) == assortment).all(axis=1))
        rounds = on_sale(seen)[:, assortment].all(axis=1)
        moving = assortment & (widths > 0)
        points, targets = (
            (side[:, moving] - least[moving]) / widths[moving] for side in (seen.prices[rounds], rows[cases])
        )
        if not len(points):
            distances[cases] = np.inf
        elif moving.any():
            distances[cases] = _hull_distances(points, targets)
    return distances


def _hull_distances(points: Array, targets: Array) -> list[float]:
    """The largest-coordinate distance is the widest gap left by a plane whose slopes have sizes that sum to 1.

    Variables: the slopes' positive parts, their negative parts, and the height that no point passes.
    """
    count, width = points.shape
    rows = np.vstack([np.hstack([points, -points, -np.ones((count, 1))]), np.r_[np.ones(2 * width), 0.0]])
    program = LinearProgram(rows, -np.inf, np.r_[np.zeros(count), 1.0], np.r_[np.zeros(2 * width), -np.inf], np.inf)
    return [-program.least(np.r_[-target, target, 1.0]) for target in targets]
