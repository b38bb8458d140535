"""Trips that fall with their cost: one more convex term in the potential.

A pair makes d = d0 (c / c0)^e trips at a cost of c, where d0 and c0 are its trips and their cost without tolls. Read
backwards, that curve gives what the last trip is worth. The new term is the worth of the trips that are not made.
"""

from typing import Annotated

import numpy as np
from scipy.special import boxcox

from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import Real, about
from revpref.traffic.network import Network
from revpref.traffic.paths import Curves

LOWEST_ELASTICITY = -5.0
Elasticity = Annotated[
    Real, about("A pair's trips are multiplied by (cost / untolled cost) ** elasticity.", ge=LOWEST_ELASTICITY, le=0)
]


def cost_ratios(curves: Curves, pair_costs: Array) -> Array:
    """Return each pair's cost over its untolled cost, or 1 where that is 0."""
    return np.divide(pair_costs, curves.costs, out=np.ones(len(pair_costs)), where=curves.costs > 0)


def wanted_trips(curves: Curves, pair_costs: Array) -> Array:
    return curves.trips * np.maximum(cost_ratios(curves, pair_costs), 1e-30) ** curves.elasticity


def last_trip_worth(curves: Curves, trips: Array) -> Array:
    with np.errstate(over="ignore"):
        return curves.costs * np.minimum((trips / curves.trips) ** (1 / curves.elasticity), 1e30)


def forgone_worth(curves: Curves, pair_costs: Array) -> float:
    """Return the worth of the trips that are lost at these costs, less that of any that are gained."""
    ratios = cost_ratios(curves, pair_costs)
    return float(-curves.elasticity * (curves.costs * curves.trips) @ boxcox(ratios, 1 + curves.elasticity))


def surplus_changes(curves: Curves, pair_costs: Array) -> Array:
    """Return what each pair's travellers gain against no tolls: the area beside their curve."""
    return -curves.costs * curves.trips * boxcox(cost_ratios(curves, pair_costs), 1 + curves.elasticity)


def refuse_free_trips(network: Network, curves: Curves, pair_costs: Array) -> None:
    if (free := (pair_costs <= 0) & (curves.costs > 0)).any():
        origin, destination = (names[free.argmax()] for names in network.pair_names)
        raise InputError(
            f"the subsidies make a trip from {origin} to {destination} free, so elastic trips have no limit. "
            "Give smaller ones."
        )
