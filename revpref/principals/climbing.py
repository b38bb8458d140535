"""Climbing a payoff within price limits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from revpref.principals.limits import PriceBox
from revpref.support.arrays import Array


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
