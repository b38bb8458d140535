"""What a principal wants, and the prices that are best for it against a given agent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from revpref.agents import Agent, RoutingAgent
from revpref.domains import Box, Flows
from revpref.support.arrays import Array, row_dots
from revpref.traffic.latencies import Beckmann

_CANDIDATES = 256
_STARTS = 4


@dataclass(frozen=True)
class Best:
    prices: Array
    payoff: float
    proven: bool
    """Whether it is known to be the global optimum, not just the best of several local ones."""


def payoffs(agent: Agent, stakes: Array, prices: Array, choices: Array) -> Array:
    """Return profit over unit costs, reward less pay, or minus total travel time, by the agent's kind."""
    if isinstance(agent, RoutingAgent):
        return -agent.total_latency(choices)
    return agent._kind.price_sign * row_dots(stakes - prices, choices)


def best_prices(agent: Agent, stakes: Array, box: Box, rng: np.random.Generator, hints: Array | None = None) -> Best:
    """Search the box from its most promising points, among them the ``hints``."""
    if isinstance(agent, RoutingAgent) and isinstance(agent.domain, Flows):
        return _best_tolls(agent, box, hints)

    def payoff(prices: Array) -> Array:
        return payoffs(agent, stakes, prices, agent.respond(prices))

    candidates = box._sample(_CANDIDATES, rng)
    candidates[:2] = box._centre, np.clip(stakes, box.lower, box.upper)
    if hints is not None:
        candidates = np.vstack([candidates, np.clip(hints, box.lower, box.upper)])
    found = payoff(candidates)
    best = Best(candidates[np.argmax(found)], float(found.max()), proven=False)
    if isinstance(agent, RoutingAgent):  # A twin made of planes has no derivative to follow.
        return best
    steps = np.diag(1e-5 * (box.upper - box.lower))

    def with_slope(prices: Array) -> tuple[float, Array]:
        ahead, behind = np.minimum(prices + steps, box.upper), np.maximum(prices - steps, box.lower)
        values, spans = payoff(np.vstack([ahead, behind, prices])), np.diag(ahead - behind)
        rises = values[: len(prices)] - values[len(prices) : -1]
        return values[-1], np.divide(rises, spans, out=np.zeros(len(spans)), where=spans > 0)

    climbs = [_climb(with_slope, start, box, np.ptp(found)) for start in candidates[np.argsort(-found)[:_STARTS]]]
    best = max([best, *climbs], key=lambda one: one.payoff)
    # A good that is priced out has no slope to climb, so also try each price alone across its range.
    alone, levels = np.eye(box.dimension, dtype=bool), np.linspace(box.lower, box.upper, 33)
    for _ in range(box.dimension if box.dimension <= 64 else 0):
        trials = np.where(alone, levels[:, None, :], best.prices).reshape(-1, box.dimension)
        if (gains := payoff(trials) - best.payoff).max() <= 1e-7 * np.ptp(found):
            break
        best = _climb(with_slope, trials[np.argmax(gains)], box, np.ptp(found))
    return best


def _climb(with_slope: Callable[[Array], tuple[float, Array]], start: Array, box: Box, size: float) -> Best:
    width, size = box.upper - box.lower, size or 1.0
    visited = []

    def scaled(share: Array) -> tuple[float, Array]:
        prices = np.minimum(box.lower + share * width, box.upper)
        value, slope = with_slope(prices)
        visited.append(Best(prices, float(value), proven=False))
        return (visited[0].payoff - value) / size, -slope * width / size

    share = np.divide(start - box.lower, width, out=np.zeros(len(width)), where=width > 0)
    options = {"maxfun": 100, "ftol": 1e-10, "gtol": 1e-7}
    optimize.minimize(scaled, share, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0, 1), options=options)
    return max(visited, key=lambda one: one.payoff)


def _best_tolls(agent: RoutingAgent, box: Box, hints: Array | None) -> Best:
    """Marginal-cost tolls reach the system optimum. Where the limits forbid them, climb from nearby."""
    from revpref.traffic.equilibrium import sensitivity_root, solve

    domain, cost, none = agent._network, agent._hidden(), np.zeros(box.dimension)

    def externality(flows: Array) -> Array:
        return none if agent.behaviour == "shipper" else cost._link_hessian(flows) @ flows

    def with_slope(tolls: Array) -> tuple[float, Array]:
        flows = agent.respond(tolls)
        root = sensitivity_root(domain, cost, flows, tolls)
        return -agent.total_latency(flows), root @ (root.T @ (agent.gradient(flows) + externality(flows)))

    ideal, known = agent.respond(none), agent.behaviour == "shipper"
    if isinstance(cost, Beckmann) and not known:
        ideal, known = solve(domain, cost._total_latency(), none, agent.gap).flows, True
    ceiling = -agent.total_latency(ideal) if known else np.inf

    def proven(payoff: float) -> bool:
        return known and payoff >= ceiling - 1e-8 * abs(ceiling)

    pigou = np.clip(externality(ideal), box.lower, box.upper)
    starts = [
        pigou,
        np.clip(none, box.lower, box.upper),
        *([] if hints is None else np.clip(hints[-1:], box.lower, box.upper)),
    ]
    best = Best(pigou, float(-agent.total_latency(agent.respond(pigou))), proven=False)
    for start in starts:
        if not proven(best.payoff):
            best = max(best, _climb(with_slope, start, box, 0.01 * abs(best.payoff)), key=lambda one: one.payoff)
    return Best(best.prices, best.payoff, proven(best.payoff))
