"""Latencies from exact counts on every link, with no plan: a nonnegative mix of powers of each flow.

Flows pin down cost differences only between routes that were ever in use together. The rest lie in a polytope,
and a descent stops on its edge, where an unused route is about to draw traffic. Its middle predicts better.

At the right latencies the counted flows are an equilibrium, so their gap is 0. The gap is convex in the latencies'
coefficients and needs only shortest paths, not an equilibrium. It is descended a round at a time, by Adam
(Kingma and Ba 2015).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.linalg import splu

from revpref.core.observations import Observations
from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.numerics.programs import LinearProgram
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores
from revpref.support.display import Status
from revpref.support.errors import SolverError
from revpref.traffic.equilibrium import solve
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Network
from revpref.traffic.paths import Paths, detours, grow_tree, shortest_flows
from revpref.traffic.priors import busiest_flows, toll_unit
from revpref.traffic.sensitivity import response_root

_GAP = 1e-9
_EXACT = 1e-8
_MOST_WORK = 200_000_000
_IN_USE = 1e-3
_STEPS, _AVERAGED_STEPS = 5000, 150
_LAST_RATE = 0.01  # As a share of the first.
_MOMENTUM, _SQUARES_MEMORY = 0.7, 0.99


@dataclass(frozen=True)
class _LocalGaps:
    """A loss at some weights; ``expand`` returns its gradient g and a J with J'J its curvature."""

    loss: float
    expand: Callable[[], tuple[Array, Array]]


class _Traffic:
    """The observed rounds, and the equilibria that trial latencies give at the same tolls."""

    def __init__(self, seen: Observations, domain: Network, powers: Array) -> None:
        self.domain, self.tolls, self.counts, self.powers = domain, seen.prices, seen.choices, powers
        self.typical = np.maximum(self.counts.mean(axis=0), 0.05 * self.counts.mean())
        self.capacities, self.cost_unit = busiest_flows(seen), toll_unit(seen)
        self.balanced = np.maximum(_conserving(domain, self.counts, self.typical), 0)
        self._paths: list = [None] * len(seen)

    def function(self, weights: Array) -> Beckmann:
        coefficients = self.cost_unit * weights.reshape(-1, len(self.powers))
        return Beckmann(coefficients, np.broadcast_to(self.powers, coefficients.shape), self.capacities)

    def loads(self, flows: Array) -> Array:
        return (flows / self.capacities)[..., None] ** self.powers

    def equilibria(self, function: Beckmann) -> Array:
        rounds = list(zip(self.tolls, self._paths))
        solved = on_all_cores(lambda pair: solve(self.domain, function, pair[0], _GAP, pair[1]), rounds)
        self._paths = [one.paths for one in solved]
        return np.array([one.flows for one in solved])

    def responsiveness(self, function: Beckmann, flows: Array, paths: Paths) -> tuple[Array, Array]:
        """Return R and M such that a change in the weights moves one round's flows by -R M times it."""
        root = response_root(self.domain.roads, paths, function.slopes(flows)) * np.sqrt(self.cost_unit)
        return root, (root.T[:, :, None] * self.loads(flows)).reshape(root.shape[1], flows.size * len(self.powers))

    def centred(self, weights: Array, floor: Array, misfit: float) -> tuple[Array, float]:
        """Move the constants that the data leave open to the middle of their range, if the fit stays exact."""
        function, moved = self.function(weights), weights.copy()
        try:
            costs = function.gradient(self.equilibria(function)) + self.tolls
            room = self.cost_unit * (weights - floor)[:, 0]
            shift = centring_shift(self.domain, costs, self._paths, room)
            moved[:, 0] += np.maximum(shift, -room) / self.cost_unit
            moved_misfit = self.misfit(np.maximum(moved, floor)).loss
        except SolverError:
            return weights, misfit
        return (np.maximum(moved, floor), moved_misfit) if moved_misfit <= 10 * _EXACT else (weights, misfit)

    def regret(self, weights: Array) -> _LocalGaps:
        """How far the observed flows are from minimising the trial potential: convex in the weights."""
        function = self.function(weights)
        flows = self.equilibria(function)
        size = self.counts.sum() / self.counts.shape[1]
        areas = [side[..., None] * self.loads(side) / (self.powers + 1) for side in (self.balanced, flows)]
        changes = (areas[0] - areas[1]).reshape(len(flows), -1)
        regrets = changes @ weights + np.sum(self.tolls * (self.balanced - flows), axis=1) / self.cost_unit
        # Counting errors can make a regret negative, which must earn nothing.
        rounds, paths = np.flatnonzero(regrets > 0), self._paths

        def expand() -> tuple[Array, Array]:
            rows = [self.responsiveness(function, flows[k], paths[k])[1] for k in rounds]
            return changes[rounds].sum(axis=0) / size, np.vstack([np.zeros(len(weights)), *rows]) / np.sqrt(size)

        return _LocalGaps(float(regrets[rounds].sum() / size), expand)

    def misfit(self, weights: Array) -> _LocalGaps:
        """The squared relative error of the predicted counts, which noise does not bias."""
        function = self.function(weights)
        flows, unit = self.equilibria(function), np.sqrt(len(self.tolls)) * self.typical
        errors, paths = (flows - self.counts) / unit, self._paths

        def expand() -> tuple[Array, Array]:
            gradient, rows = np.zeros(len(weights)), []
            for flow, used, error in zip(flows, paths, errors):
                root, mix = self.responsiveness(function, flow, used)
                gradient -= (error / unit) @ root @ mix
                rows.append(np.linalg.qr(root / unit[:, None], mode="r") @ mix)
            return gradient, np.vstack(rows)

        return _LocalGaps(float(np.sum(errors**2) / 2), expand)


def _conserving(domain: Network, counts: Array, typical: Array) -> Array:
    """Return the nearest counts, in relative terms, that balance at every node."""
    weighted = domain.incidence @ sparse.diags_array(typical**2)
    laplacian = weighted @ domain.incidence.T
    laplacian += 1e-12 * sparse.diags_array(laplacian.diagonal() + 1e-3 * typical.min() ** 2)
    excess = domain.arrivals - counts @ domain.incidence.T
    return counts + splu(sparse.csc_array(laplacian)).solve(excess.T).T @ weighted


def _attempt(
    measure: Callable[[Array], _LocalGaps],
    weights: Array,
    floor: Array,
    used: Array,
    loss: float,
    gradient: Array,
    rows: Array,
    damping: float,
) -> TrialStep[tuple[Array, _LocalGaps]]:
    step = np.zeros(len(weights))
    step[used] = bounded_step(gradient[used], rows[:, used], damping, (weights - floor)[used])
    there = measure(moved := np.maximum(weights + step, floor))
    return TrialStep((moved, there), loss - there.loss, float(-gradient @ step - np.sum((rows @ step) ** 2) / 2))


def _descend(
    measure: Callable[[Array], _LocalGaps], weights: Array, floor: Array, used: Array, steps: int, status: Status
) -> tuple[Array, float]:
    """Damped Newton steps on the ``used`` weights, which stay above their floor."""
    here = measure(weights)
    damping = Damping(1e-2, rise=5, tries=10, good_share=0.6)
    history = []
    for count in range(steps):
        status(f"Learning latencies: step {count + 1}, loss {here.loss:.3g}")
        history.append(here.loss)
        if here.loss < 1e-10 or (count >= 6 and here.loss > 0.95 * history[-6]):
            break
        if not (trial := damping.step(partial(_attempt, measure, weights, floor, used, here.loss, *here.expand()))):
            break
        weights, here = trial.point
    return weights, here.loss


def _fit(traffic: _Traffic, start: Array, floor: Array, powers_used: Array, status: Status) -> tuple[Array, float]:
    """Descend the convex loss first, so that the sharper one starts near its minimum."""
    used = np.tile(powers_used, len(start))
    weights, _ = _descend(traffic.regret, start.ravel(), floor.ravel(), used, 100, status)
    weights, misfit = _descend(traffic.misfit, weights, floor.ravel(), used, 15, status)
    return weights.reshape(start.shape), misfit


def exact_fit(seen: Observations, network: Network, powers: Array, status: Status) -> tuple[Beckmann, float]:
    """Return the latencies, and the relative error of the flows that they give."""
    traffic = _Traffic(seen, network, powers)
    floor = np.zeros((network.dimension, len(powers)))
    floor[:, 0] = np.maximum(-seen.prices.min(axis=0), 0) / traffic.cost_unit * (1 + 1e-12)
    floor[:, 1] = 1e-5  # A strictly rising latency makes the twin's flows unique.
    # Flows seldom pin down every power on every link, so the others come in only if the highest falls short.
    simple = (powers == 0) | (powers == powers[-1])
    weights, misfit = _fit(traffic, floor + simple * np.where(powers == 0, 0.3, 0.15), floor, simple, status)
    if misfit > _EXACT and not simple.all():
        richer, richer_misfit = _fit(traffic, weights, floor, powers >= 0, status)
        if richer_misfit < 0.7 * misfit:
            weights, misfit = richer, richer_misfit
    if misfit <= _EXACT:
        weights, misfit = traffic.centred(weights, floor, misfit)
    return traffic.function(weights), float(np.sqrt(2 * misfit / network.dimension))


def centring_shift(domain: Network, costs: Array, paths: list[Paths], room: Array) -> Array:
    """Return a change of each link's constant, at least ``-room``, that keeps every round's flows optimal."""
    roads, count = domain.roads, domain.dimension
    if len(costs) * len(roads.origins) * count**2 > _MOST_WORK:
        return np.zeros(count)
    tied = np.unique(np.vstack([np.zeros(count), *(_shared_cycles(domain, one) for one in paths)]), axis=0)
    open_directions = null_space(tied, rcond=1e-9)
    rivals = [_rival_routes(roads, cost, origin, open_directions) for cost in costs for origin in roads.origins]
    rows, margins = np.vstack([row for row, _ in rivals]), np.concatenate([margin for _, margin in rivals])
    if not len(rows):
        return np.zeros(count)
    order = np.argsort(margins)
    tightest = order[np.unique(rows[order].round(7) + 0.0, axis=0, return_index=True)[1]]
    unit = float(costs.mean())
    lower = np.r_[-margins[tightest], -room] / unit
    # A direction that no rival route closes off is followed for a quarter of the mean link cost.
    upper = np.r_[np.full(len(tightest), np.inf), np.full(count, 0.25)]
    program = LinearProgram(np.vstack([rows[tightest], open_directions]), lower, upper, -np.inf, np.inf)
    # The mean of the extreme points in many directions stands in for the polytope's centre.
    directions = np.random.default_rng(0).normal(size=(40, len(tightest))) @ rows[tightest]
    corners = [program.minimize(direction) for direction in np.vstack([directions, -directions])]
    return unit * open_directions @ np.mean(corners, axis=0)


def _shared_cycles(domain: Network, paths: Paths) -> Array:
    """Return the differences between routes that one pair uses together."""
    ends, first, links, signs = detours(paths, domain.dimension)
    cycles = np.zeros((len(ends), domain.dimension))
    cycles[np.repeat(np.arange(len(ends)), np.diff(first)), links[: first[-1]]] = signs[: first[-1]]
    shares = paths.flows / np.repeat(domain.roads.amounts, np.diff(paths.first_path))
    return cycles[shares[ends].min(axis=1, initial=1) > _IN_USE]


def _rival_routes(roads: Any, cost: Array, origin: int, directions: Array) -> tuple[Array, Array]:
    """For each link off the shortest-path tree, return how the directions move its extra cost, and that cost."""
    distance = np.empty(len(roads.passable))
    entry = np.empty(len(roads.passable), np.int64)
    grow_tree(roads, cost, origin, distance, entry)
    along, last = np.zeros((len(entry), directions.shape[1])), entry
    while (last >= 0).any():
        along[last >= 0] += directions[last[last >= 0]]
        last = np.where(last >= 0, entry[roads.tails[last]], -1)
    usable = np.isfinite(distance[roads.tails]) & (roads.passable[roads.tails] | (roads.tails == origin))
    usable &= np.isin(np.arange(len(cost)), roads.out_links)  # Not the closed ones.
    tails, heads = roads.tails[usable], roads.heads[usable]
    rows = along[tails] + directions[usable] - along[heads]
    moved = np.abs(rows).max(axis=1, initial=0) > 1e-7
    return rows[moved], np.maximum(distance[tails] + cost[usable] - distance[heads], 0)[moved]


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
    drift = np.zeros(floor.shape)
    squares = np.zeros(floor.shape)
    total = np.zeros(floor.shape)
    gaps = []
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
