"""A quick first fit to exact counts on a large network.

At the right latencies the counted flows are an equilibrium, so their gap is 0. The gap is convex in the latencies'
coefficients and needs only shortest paths, not an equilibrium. It is descended a round at a time, by Adam
(Kingma and Ba 2015).
"""

import numpy as np

from revpref.core.observations import Observations
from revpref.domains.network import Network
from revpref.domains.shortest_paths import shortest_flows
from revpref.support.arrays import Array
from revpref.support.progress import Status
from revpref.traffic.latencies import Beckmann

_STEPS, _AVERAGED_STEPS = 5000, 150
_LAST_RATE = 0.01  # As a share of the first.
_MOMENTUM, _SQUARES_MEMORY = 0.7, 0.99


def least_gap(
    network: Network, seen: Observations, start: Beckmann, rates: Array, status: Status
) -> tuple[Beckmann, float]:
    """Return fitted latencies, and their mean relative gap. ``rates`` are each coefficient's first steps."""
    counts, rng = seen.choices, np.random.default_rng(0)
    loads = (counts / start.capacities)[..., None] ** start.powers
    # A link's terms rise together, so each step in a later term is offset in the constant at the mean load.
    usual = loads.mean(axis=0) * (start.powers > 0) * (rates[:, :1] >= rates / 2)
    floor = 1e-3 * start.coefficients
    floor[:, 0] = np.maximum(floor[:, 0], -seen.prices.min(axis=0))
    weights, quiet = np.maximum(start.coefficients, floor), 1e-3 * counts.mean()
    drift, squares, total, gaps = np.zeros(floor.shape), np.zeros(floor.shape), np.zeros(floor.shape), []
    order = np.concatenate([rng.permutation(len(seen)) for _ in range(-(-_STEPS // len(seen)))])[:_STEPS]
    for step, row in enumerate(order, 1):
        costs = np.sum(weights * loads[row], axis=1) + seen.prices[row]
        excess = counts[row] - shortest_flows(network.roads, costs)
        gradient = excess[:, None] * (loads[row] - usual)
        drift += (1 - _MOMENTUM) * (gradient - drift)
        squares += (1 - _SQUARES_MEMORY) * (gradient**2 - squares)
        size = np.sqrt(squares / (1 - _SQUARES_MEMORY**step)) + quiet
        moved = np.maximum(weights - rates * _LAST_RATE ** (step / _STEPS) * drift / size, floor)
        moved[:, 0] = np.maximum(moved[:, 0] - np.sum(usual * (moved - weights), axis=1), floor[:, 0])
        weights = moved
        if step > _STEPS - _AVERAGED_STEPS:
            total += weights
            gaps.append(excess @ costs / max(counts[row] @ costs, np.finfo(float).tiny))
        status(f"Learning latencies: step {step:,} of {_STEPS:,}")
    return Beckmann(total / _AVERAGED_STEPS, start.powers, start.capacities), float(np.mean(gaps))
