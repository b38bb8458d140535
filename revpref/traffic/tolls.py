"""The tolls of least social cost.

With fixed trips that is total travel time. With elastic ones, least time would empty the roads. So the worth of the
trips that are lost counts too, and then the least social cost is the most travellers' surplus plus revenue.
"""

from typing import Any

import numpy as np

from revpref.core.agents.base import model_of
from revpref.core.prices import Best, PriceBox, climb
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.network import Network
from revpref.traffic.paths import Curves
from revpref.traffic.sensitivity import elastic_root

_AT_CEILING = 1e-8
_SEARCH_GAP = 1e-8


def externality(cost: Convex, flows: Array) -> Array:
    """Return the delay that one more traveller on each link causes the others."""
    return cost.link_hessian(flows) @ flows


def saving_per_toll(network: Network, cost: Convex, solved: Solved, tolls: Array, shipper: bool) -> Array:
    """Return how fast the social cost falls as each link's toll rises.

    Travellers are indifferent to every small change, so it saves only the costs that they do not pay.
    """
    root = elastic_root(network.roads, solved, cost.link_hessian(solved.flows))
    unpaid = (0 if shipper else externality(cost, solved.flows)) - tolls - _transfers(network, solved.curves)
    return root @ (root.T @ unpaid)


def _transfers(network: Network, curves: Curves | None) -> Array:
    """Fixed costs are no part of travel time, but they are a part of travellers' surplus."""
    return network.fixed_costs if curves is None else np.zeros(network.dimension)


def best_tolls(agent: Any, network: Network, untolled: Solved, box: PriceBox, hints: Array | None) -> Best:
    """Marginal-cost tolls reach the system optimum. Where the limits forbid them, climb from nearby."""
    model: Any = model_of(agent)
    cost, curves = model.form(), untolled.curves
    none = np.zeros(box.dimension)
    shipper = agent.behaviour == "shipper"
    latest = untolled

    def payoff(tolls: Array, flows: Array) -> float:
        return -float(model.social_costs(tolls[None], flows[None])[0])

    def with_slope(tolls: Array) -> tuple[float, Array]:
        nonlocal latest  # The search takes short steps, so each equilibrium is a good start for the next.
        latest = solve(network, cost, tolls, max(agent.gap, _SEARCH_GAP), latest.paths, curves)
        flows = agent.respond(tolls) if model.own("respond") else latest.flows
        return payoff(tolls, flows), saving_per_toll(network, cost, latest, tolls, shipper)

    def measured(tolls: Array) -> Best:
        reached = payoff(tolls, agent.respond(tolls))
        return Best(tolls, reached, proven=known and reached >= ceiling - _AT_CEILING * abs(ceiling))

    # The ideal tolls pay transfers back, though never below a cost of 0.
    transfers = _transfers(network, curves)
    refund = np.minimum(transfers, cost.convex_gradient(none[None])[0]) if transfers.any() else none
    if shipper:
        ideal, known = agent.respond(none - refund), True
    elif (total_latency := cost.total_latency()) is not None:
        ideal, known = solve(network, total_latency, none - refund, agent.gap, None, curves).flows, True
    else:
        ideal, known = agent.respond(none), False
    known = known and np.allclose(refund, transfers)
    ideal_tolls = (none if shipper else externality(cost, ideal)) - refund
    ceiling = payoff(ideal_tolls, ideal) if known else np.inf
    best = measured(box.nearest(ideal_tolls))
    for start in [best.prices, box.nearest(none), *([] if hints is None else box.nearest(hints[-1:]))]:
        if not best.proven:
            climbed = measured(climb(with_slope, start, box, 0.01 * abs(best.payoff)).prices)
            best = max(best, climbed, key=lambda one: one.payoff)
    return best
