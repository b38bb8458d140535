"""What a principal wants, and the prices that are best for it against a given agent."""

import numpy as np

from revpref.agents import Agent, model_of
from revpref.agents.traffic_model import Traffic
from revpref.numerics.polyhedra import BoxRegion
from revpref.principals.climbing import Best, climb
from revpref.principals.tolls import best_tolls
from revpref.support.arrays import Array

_CANDIDATES = 256
_STARTS = 4


def best_prices(
    agent: Agent, terms: Array, box: BoxRegion, rng: np.random.Generator, hints: Array | None = None
) -> Best:
    """Search the box from its most promising points, among them the ``hints``."""
    if isinstance(model := model_of(agent), Traffic):
        return best_tolls(model, box, hints)

    def payoff(prices: Array) -> Array:
        return model.kind.payoffs(agent, terms, prices, agent.respond(prices))

    candidates = box.sample(_CANDIDATES, rng)
    candidates[:2] = box.centre, np.clip(terms, box.lower, box.upper)
    if hints is not None:
        candidates = np.vstack([candidates, np.clip(hints, box.lower, box.upper)])
    found = payoff(candidates)
    best = Best(candidates[np.argmax(found)], float(found.max()), proven=False)
    if model.kind.terms is None:  # Traffic with no network is made of planes, and has no derivative to follow.
        return best
    steps = np.diag(1e-5 * (box.upper - box.lower))

    def with_slope(prices: Array) -> tuple[float, Array]:
        ahead, behind = np.minimum(prices + steps, box.upper), np.maximum(prices - steps, box.lower)
        values, spans = payoff(np.vstack([ahead, behind, prices])), np.diag(ahead - behind)
        rises = values[: len(prices)] - values[len(prices) : -1]
        return values[-1], np.divide(rises, spans, out=np.zeros(len(spans)), where=spans > 0)

    climbs = [climb(with_slope, start, box, np.ptp(found)) for start in candidates[np.argsort(-found)[:_STARTS]]]
    best = max([best, *climbs], key=lambda one: one.payoff)
    # A good that is priced out has no slope to climb, so also try each price alone across its range.
    alone, levels = np.eye(box.dimension, dtype=bool), np.linspace(box.lower, box.upper, 33)
    for _ in range(box.dimension if box.dimension <= 64 else 0):
        trials = np.where(alone, levels[:, None, :], best.prices).reshape(-1, box.dimension)
        if (gains := payoff(trials) - best.payoff).max() <= 1e-7 * np.ptp(found):
            break
        best = climb(with_slope, trials[np.argmax(gains)], box, np.ptp(found))
    return best
