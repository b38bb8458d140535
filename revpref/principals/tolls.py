"""The tolls that minimise total travel time."""

import numpy as np

from revpref.agents.traffic_model import Traffic
from revpref.principals.climbing import Best, climb
from revpref.principals.limits import PriceBox
from revpref.support.arrays import Array

_AT_CEILING = 1e-8


def best_tolls(traffic: Traffic, box: PriceBox, hints: Array | None) -> Best:
    """Marginal-cost tolls reach the system optimum. Where the limits forbid them, climb from nearby."""
    from revpref.traffic.equilibrium import sensitivity_root, solve

    agent, domain, cost, none = traffic.agent, traffic.network, traffic.form(), np.zeros(box.dimension)

    def externality(flows: Array) -> Array:
        return none if agent.behaviour == "shipper" else cost.link_hessian(flows) @ flows

    def with_slope(tolls: Array) -> tuple[float, Array]:
        flows = agent.respond(tolls)
        root = sensitivity_root(domain, cost, flows, tolls)
        return -agent.total_latency(flows), root @ (root.T @ (agent.gradient(flows) + externality(flows)))

    ideal, known = agent.respond(none), agent.behaviour == "shipper"
    if not known and (social_cost := cost.total_latency()) is not None:
        ideal, known = solve(domain, social_cost, none, agent.gap).flows, True
    ceiling = -agent.total_latency(ideal) if known else np.inf

    def proven(payoff: float) -> bool:
        return known and payoff >= ceiling - _AT_CEILING * abs(ceiling)

    pigou = box.nearest(externality(ideal))
    starts = [pigou, box.nearest(none), *([] if hints is None else box.nearest(hints[-1:]))]
    best = Best(pigou, float(-agent.total_latency(agent.respond(pigou))), proven=False)
    for start in starts:
        if not proven(best.payoff):
            best = max(best, climb(with_slope, start, box, 0.01 * abs(best.payoff)), key=lambda one: one.payoff)
    return Best(best.prices, best.payoff, proven(best.payoff))
