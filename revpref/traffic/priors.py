"""What is believed about the latencies before any count: a planner's model, or next to nothing."""

import numpy as np
from scipy.optimize import nnls

from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.traffic.agent import RoutingAgent, traffic_of
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Flows, network_of

_STAND_IN_POWERS = np.array([0.0, 1, 2, 4, 8])
_STAND_IN_LOADS = np.linspace(0, 1.5, 16)
_STAND_IN_TOLERANCE = 0.03
_SAME_DEMAND = 1e-9


def link_order(plan: Flows, seen: Flows) -> Array:
    """Return where the plan has each observed link. Refuse a plan for another network."""
    ours, theirs = network_of(seen).names, network_of(plan).names
    for names, others, problem in ((ours, theirs, "has no link {}"), (theirs, ours, "has a link {} that they lack")):
        if strays := sorted(set(names).difference(others)):
            raise InputError(
                f"the plan is for another network than the observations: it {problem.format(strays[0])} "
                f"({len(theirs):,} links against {len(ours):,}).",
                "prior",
            )
    places = {name: place for place, name in enumerate(theirs)}
    order = np.array([places[name] for name in ours])
    if np.any(network_of(seen).open & ~network_of(plan).open[order]):
        raise InputError("the plan closes a link that is open in the observations. Give it a latency.", "prior")
    return order


def same_trips(one: Flows, other: Flows) -> bool:
    ours, theirs = ({(str(a), str(b)): trips for a, b, trips in flows.demand} for flows in (one, other))
    return ours.keys() == theirs.keys() and all(abs(ours[k] - theirs[k]) <= _SAME_DEMAND * ours[k] for k in ours)


def planned_latencies(plan: RoutingAgent, order: Array) -> Beckmann:
    """Return the plan's latencies as sums of powers, which stand in for any that are given by code."""
    traffic = traffic_of(plan)
    if not (form := traffic.form()).separable:
        raise InputError("the plan needs a latency for each link, not one cost for the whole network.", "prior")
    if not isinstance(form, Beckmann):
        flows = plan.equilibrium().flows
        capacities = np.maximum(flows, flows.mean() / 2)
        times = plan.gradient(_STAND_IN_LOADS[:, None] * capacities).T
        sizes = np.maximum(times, 1e-3 * times.mean())
        columns = _STAND_IN_LOADS[:, None] ** _STAND_IN_POWERS
        fits = [nnls(columns / size[:, None], time / size) for time, size in zip(times, sizes)]
        misses = np.array([miss for _, miss in fits]) / np.sqrt(len(_STAND_IN_LOADS))
        if misses.max() > _STAND_IN_TOLERANCE:
            warn(
                f"sums of powers stand in for the plan's latencies, and miss that of link "
                f"{traffic.goods[misses.argmax()]} by {misses.max():.0%}."
            )
        form = Beckmann([weights for weights, _ in fits], np.tile(_STAND_IN_POWERS, (len(fits), 1)), capacities)
    return Beckmann(form.coefficients[order], form.powers[order], form.capacities[order])


def toll_unit(seen: Observations) -> float:
    """Return the range over which tolls vary. Without a plan it is the only hint of how long links take."""
    return float(np.sqrt(12 * seen.prices.var(axis=0).max()))


def busiest_flows(seen: Observations) -> Array:
    """Return a flow for each link that stands in for its capacity."""
    most = np.fmax.reduce(seen.choices, axis=0)
    return np.maximum(np.nan_to_num(most, nan=float(np.nanmean(most))), np.nanmean(seen.choices) / 2)


def vague_latencies(seen: Observations, powers: Array, constant: float, steepest: float, others: float) -> Beckmann:
    """Return the same latency for every link. The terms' sizes are at its busiest, in units of the tolls' range."""
    sizes = np.r_[constant, np.full(len(powers) - 2, others), steepest] * toll_unit(seen)
    rows = seen.prices.shape[1], 1
    return Beckmann(np.tile(sizes, rows), np.tile(powers, rows), busiest_flows(seen))
