"""The tolls that minimise total travel time."""

from typing import Any

import numpy as np

from revpref.core.agents.base import model_of
from revpref.core.prices import Best, PriceBox, climb
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.network import Network
from revpref.traffic.sensitivity import response_root

_AT_CEILING = 1e-8
_SEARCH_GAP = 1e-8


def externality(cost: Convex, flows: Array) -> Array:
    """Return the delay that one more traveller on each link causes the others."""
    return cost.link_hessian(flows) @ flows


def time_saved_per_toll(network: Network, cost: Convex, solved: Solved, shipper: bool) -> Array:
    """Return how fast total travel time falls as each link's toll rises."""
    root = response_root(network.roads, solved.paths, cost.link_hessian(solved.flows))
    social_costs = cost.convex_gradient(solved.flows[None])[0] + (0 if shipper else externality(cost, solved.flows))
    return root @ (root.T @ (social_costs - network.fixed_costs))


def best_tolls(agent: Any, network: Network, untolled: Solved, box: PriceBox, hints: Array | None) -> Best:
    """Marginal-cost tolls reach the system optimum. Where the limits forbid them, climb from nearby."""
    cost = model_of(agent).form()
    none = np.zeros(box.dimension)
    shipper = agent.behaviour == "shipper"
    latest = untolled

    def with_slope(tolls: Array) -> tuple[float, Array]:
        nonlocal latest  # The search takes short steps, so each equilibrium is a good start for the next.
        latest = solve(network, cost, tolls, max(agent.gap, _SEARCH_GAP), latest.paths)
        flows = agent.respond(tolls) if model_of(agent).own("respond") else latest.flows
        return -agent.total_latency(flows), time_saved_per_toll(network, cost, latest, shipper)

    def measured(tolls: Array) -> Best:
        payoff = float(-agent.total_latency(agent.respond(tolls)))
        return Best(tolls, payoff, proven=known and payoff >= ceiling - _AT_CEILING * abs(ceiling))

    # Fixed costs are no time, so the ideal tolls pay them back, though never below a cost of 0.
    refund = np.minimum(network.fixed_costs, cost.convex_gradient(none[None])[0]) if network.fixed_costs.any() else none
    if shipper:
        ideal, known = agent.respond(none - refund), True
    elif (social_cost := cost.total_latency()) is not None:
        ideal, known = solve(network, social_cost, none - refund, agent.gap).flows, True
    else:
        ideal, known = agent.respond(none), False
    known = known and np.allclose(refund, network.fixed_costs)
    ceiling = -agent.total_latency(ideal) if known else np.inf
    best = measured(box.nearest((none if shipper else externality(cost, ideal)) - refund))
    for start in [best.prices, box.nearest(none), *([] if hints is None else box.nearest(hints[-1:]))]:
        if not best.proven:
            climbed = measured(climb(with_slope, start, box, 0.01 * abs(best.payoff)).prices)
            best = max(best, climbed, key=lambda one: one.payoff)
    return best
