"""Units and rounds for a fit, chosen so that it does not depend on how the data were written down."""

import numpy as np

from revpref.observations.record import Observations
from revpref.support.arrays import Array, levelled, row_dots

_LEAST_SLOPE_SHARE = 0.2
_LEAST_CHOICE_SHARE = 0.01
_STEADY_RANGE = 0.01
_ROUNDING_MARGIN = 30.0
_FEWEST_ROUNDS = 4


def paired_units(choices: Array, slopes: Array) -> tuple[Array, Array]:
    """Return a unit for each good's choice and for its slope: their spreads, unless those are mere rounding.

    Goods can be compared in two ways that need no common unit: by spread over size, and by the product of the
    two spreads, which is money. A spread far below the other goods' in both ways is raised towards them.
    """
    spreads = [np.where(np.ptp(side, axis=0) > 0, side.std(axis=0), 0.0) for side in map(levelled, (choices, slopes))]
    sizes = [np.abs(side).max(axis=0) for side in (choices, slopes)]
    rough = [np.where(spread > 0, spread, size) for spread, size in zip(spreads, sizes)]
    money = float(np.max(spreads[0] * spreads[1]) or np.max(rough[0] * rough[1]) or 1.0)
    units = []
    for spread, size, other, share in zip(spreads, sizes, rough[::-1], (_LEAST_CHOICE_SHARE, _LEAST_SLOPE_SHARE)):
        with np.errstate(divide="ignore", invalid="ignore"):
            by_size = size * (np.max(spread / size, where=size > 0, initial=0) or 1.0)
            by_money = np.where(other > 0, money / other, size)
        least = np.where(size > 0, np.minimum(by_size, by_money), by_money)
        unit = np.maximum(spread, share * least)
        units.append(np.where(unit > 0, unit, np.sqrt(money)))
    return units[0], units[1]


def least_bends(choices: Array, slopes: Array, residuals: Array) -> Array:
    """Return the curvature that each good needs, so that rounding in a steady price does not swing its choice.

    A price that stays the same makes the fitted function level in that good, and then any quantity is best.
    So does a quantity that stays the same while its price moves. Other goods need none.
    """
    misses, sizes = np.sqrt(np.mean(residuals**2, axis=0)), np.abs(slopes).max(axis=0)
    spreads = np.where(np.ptp(levelled(slopes), axis=0) > 0, slopes.std(axis=0), 0.0)
    widths = np.ptp(levelled(choices), axis=0)
    steady = ((np.ptp(slopes, axis=0) <= _STEADY_RANGE * sizes) | (widths == 0)) & (misses >= spreads / 2)
    widths = np.where(widths > 0, widths, _STEADY_RANGE * np.abs(choices).max(axis=0))
    wanted = _ROUNDING_MARGIN * (misses + 1e-11 * sizes)
    return np.divide(wanted, widths, out=np.zeros(len(widths)), where=steady & (widths > 0))


def without_copies(seen: Observations) -> Observations:
    """Drop copied rounds, which would pass for evidence that there is no noise.

    Where equal prices sometimes bring different choices, equal rounds are real repeats, and keep their proportions.
    """
    if len(np.unique(row_dots(seen.prices, seen.choices))) == len(seen):
        return seen
    _, firsts, counts = np.unique(np.c_[seen.prices, seen.choices], axis=0, return_index=True, return_counts=True)
    repeats = len(np.unique(seen.prices[firsts], axis=0)) < len(firsts)
    kept = np.sort(np.repeat(firsts, counts // np.gcd.reduce(counts) if repeats else 1))
    return seen if len(kept) in (len(seen), *range(_FEWEST_ROUNDS)) else seen[kept]
