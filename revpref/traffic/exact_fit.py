"""Latencies from exact counts on every link: a nonnegative mix of powers of each flow.

``exact_fit`` needs no plan, and takes Newton steps through equilibria. Flows pin down cost differences only between
routes that were ever in use together. The rest lie in a polytope, and a descent stops on its edge, where an unused
route is about to draw traffic. Its middle predicts better.

``least_gap`` is for large networks. At the right latencies the counted flows are an equilibrium, so their gap is 0.
The gap is convex in the latencies' coefficients and needs only shortest paths, not an equilibrium. It is descended a
round at a time, by Adam (Kingma and Ba 2015).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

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
from revpref.traffic.paths import Paths, Roads, detours, shortest_flows, shortest_tree
from revpref.traffic.priors import busiest_flows, toll_unit
from revpref.traffic.sensitivity import response_root

_GAP = 1e-9
_EXACT = 1e-8
_QUIET_LINK = 0.05  # Of the mean count.
_FIRST_CONSTANT, _FIRST_STEEPEST = 0.3, 0.15  # In units of the tolls' range.
_LEAST_SLOPE = 1e-5  # A strictly rising latency makes the twin's flows unique.
_REGRET_STEPS, _MISFIT_STEPS = 100, 15
_NO_LOSS = 1e-10
_STALLED_STEPS, _STALLED_SHARE = 6, 0.95
_CLEAR_GAIN = 0.7  # Times the simpler model's misfit.
_MOST_CENTRING_WORK = 200_000_000
_IN_USE = 1e-3
_CENTRING_DIRECTIONS = 40
_FARTHEST_CENTRING = 0.25  # Of the mean link cost, in a direction that no rival route closes off.
_ADAM_STEPS, _AVERAGED_STEPS = 5000, 150
_LAST_RATE = 0.01  # As a share of the first.
_MOMENTUM, _SQUARES_MEMORY = 0.7, 0.99


@dataclass(frozen=True)
class _Loss:
    """A loss at some weights; ``expand`` returns its gradient g and a J with J'J its curvature."""

    value: float
    expand: Callable[[], tuple[Array, Array]]


class _Traffic:
    """The observed rounds, and the equilibria that trial latencies give at the same tolls."""

    def __init__(self, seen: Observations, network: Network, powers: Array) -> None:
        self.network, self.powers = network, powers
        self.tolls, self.counts = seen.prices, seen.choices
        self.typical = np.maximum(self.counts.mean(axis=0), _QUIET_LINK * self.counts.mean())
        self.capacities, self.cost_unit = busiest_flows(seen), toll_unit(seen)
        self.balanced = np.maximum(_conserving(network, self.counts, self.typical), 0)
        self._paths: list = [None] * len(seen)

    def function(self, weights: Array) -> Beckmann:
        coefficients = self.cost_unit * weights.reshape(-1, len(self.powers))
        return Beckmann(coefficients, np.broadcast_to(self.powers, coefficients.shape), self.capacities)

    def loads(self, flows: Array) -> Array:
        return (flows / self.capacities)[..., None] ** self.powers

    def equilibria(self, function: Beckmann) -> Array:
        rounds = range(len(self.tolls))
        solved = on_all_cores(lambda k: solve(self.network, function, self.tolls[k], _GAP, self._paths[k]), rounds)
        self._paths = [one.paths for one in solved]
        return np.array([one.flows for one in solved])

    def responsiveness(self, function: Beckmann, flows: Array, paths: Paths) -> tuple[Array, Array]:
        """Return R and M such that a change in the weights moves one round's flows by -R M times it."""
        root = response_root(self.network.roads, paths, function.slopes(flows)) * np.sqrt(self.cost_unit)
        return root, (root.T[:, :, None] * self.loads(flows)).reshape(root.shape[1], flows.size * len(self.powers))

    def centred(self, weights: Array, floor: Array, misfit: float) -> tuple[Array, float]:
        """Move the constants that the data leave open to the middle of their range, if the fit stays exact."""
        function, moved = self.function(weights), weights.copy()
        try:
            costs = function.gradient(self.equilibria(function)) + self.tolls
            room = self.cost_unit * (weights - floor)[:, 0]
            shift = _centring_shift(self.network, costs, self._paths, room)
            moved[:, 0] += np.maximum(shift, -room) / self.cost_unit
            moved = np.maximum(moved, floor)
            moved_misfit = self.misfit(moved).value
        except SolverError:
            return weights, misfit
        return (moved, moved_misfit) if moved_misfit <= 10 * _EXACT else (weights, misfit)

    def regret(self, weights: Array) -> _Loss:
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

        return _Loss(float(regrets[rounds].sum() / size), expand)

    def misfit(self, weights: Array) -> _Loss:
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

        return _Loss(float(np.sum(errors**2) / 2), expand)


def _conserving(network: Network, counts: Array, typical: Array) -> Array:
    """Return the nearest counts, in relative terms, that balance at every node."""
    weighted = network.incidence @ sparse.diags_array(typical**2)
    laplacian = weighted @ network.incidence.T
    laplacian += 1e-12 * sparse.diags_array(laplacian.diagonal() + 1e-3 * typical.min() ** 2)
    excess = network.arrivals - counts @ network.incidence.T
    return counts + splu(sparse.csc_array(laplacian)).solve(excess.T).T @ weighted


def _descend(
    measure: Callable[[Array], _Loss], weights: Array, floor: Array, used: Array, steps: int, status: Status
) -> tuple[Array, float]:
    """Damped Newton steps on the ``used`` weights, which stay above their floor."""

    def attempt(level: float) -> TrialStep[tuple[Array, _Loss]]:
        step = np.zeros(len(weights))
        step[used] = bounded_step(gradient[used], rows[:, used], level, (weights - floor)[used])
        moved = np.maximum(weights + step, floor)
        there = measure(moved)
        promised = float(-gradient @ step - np.sum((rows @ step) ** 2) / 2)
        return TrialStep((moved, there), loss.value - there.value, promised)

    loss = measure(weights)
    damping = Damping(level=1e-2, rise=5, tries=10, good_share=0.6)
    history = []
    for count in range(steps):
        status(f"Learning latencies: step {count + 1}, loss {loss.value:.3g}")
        history.append(loss.value)
        stalled = count >= _STALLED_STEPS and loss.value > _STALLED_SHARE * history[-_STALLED_STEPS]
        if loss.value < _NO_LOSS or stalled:
            break
        gradient, rows = loss.expand()
        if not (trial := damping.step(attempt)):
            break
        weights, loss = trial.point
    return weights, loss.value


def _fit(traffic: _Traffic, start: Array, floor: Array, powers_used: Array, status: Status) -> tuple[Array, float]:
    """Descend the convex loss first, so that the sharper one starts near its minimum."""
    used = np.tile(powers_used, len(start))
    weights, _ = _descend(traffic.regret, start.ravel(), floor.ravel(), used, _REGRET_STEPS, status)
    weights, misfit = _descend(traffic.misfit, weights, floor.ravel(), used, _MISFIT_STEPS, status)
    return weights.reshape(start.shape), misfit


def exact_fit(seen: Observations, network: Network, powers: Array, status: Status) -> tuple[Beckmann, float]:
    """Return the latencies, and the relative error of the flows that they give."""
    traffic = _Traffic(seen, network, powers)
    floor = np.zeros((network.dimension, len(powers)))
    floor[:, 0] = np.maximum(-seen.prices.min(axis=0), 0) / traffic.cost_unit * (1 + 1e-12)
    floor[:, 1] = _LEAST_SLOPE
    # Flows seldom pin down every power on every link, so the others come in only if the highest falls short.
    simple = (powers == 0) | (powers == powers[-1])
    start = floor + simple * np.where(powers == 0, _FIRST_CONSTANT, _FIRST_STEEPEST)
    weights, misfit = _fit(traffic, start, floor, simple, status)
    if misfit > _EXACT and not simple.all():
        richer, richer_misfit = _fit(traffic, weights, floor, powers >= 0, status)
        if richer_misfit < _CLEAR_GAIN * misfit:
            weights, misfit = richer, richer_misfit
    if misfit <= _EXACT:
        weights, misfit = traffic.centred(weights, floor, misfit)
    return traffic.function(weights), float(np.sqrt(2 * misfit / network.dimension))


def _centring_shift(network: Network, costs: Array, paths: list[Paths], room: Array) -> Array:
    """Return a change of each link's constant, at least ``-room``, that keeps every round's flows optimal."""
    roads, count = network.roads, network.dimension
    if len(costs) * len(roads.origins) * count**2 > _MOST_CENTRING_WORK:
        return np.zeros(count)
    tied = np.unique(np.vstack([np.zeros(count), *(_shared_cycles(network, one) for one in paths)]), axis=0)
    open_directions = null_space(tied, rcond=1e-9)
    rivals = [_rival_routes(roads, cost, origin, open_directions) for cost in costs for origin in roads.origins]
    rows, margins = map(np.concatenate, zip(*rivals))
    if not len(rows):
        return np.zeros(count)
    order = np.argsort(margins)
    tightest = order[np.unique(rows[order].round(7) + 0.0, axis=0, return_index=True)[1]]
    unit = float(costs.mean())
    lower = np.r_[-margins[tightest], -room] / unit
    upper = np.r_[np.full(len(tightest), np.inf), np.full(count, _FARTHEST_CENTRING)]
    program = LinearProgram(np.vstack([rows[tightest], open_directions]), lower, upper, -np.inf, np.inf)
    # The mean of the extreme points in many directions stands in for the polytope's centre.
    directions = np.random.default_rng(0).normal(size=(_CENTRING_DIRECTIONS, len(tightest))) @ rows[tightest]
    corners = [program.minimize(direction) for direction in np.vstack([directions, -directions])]
    return unit * open_directions @ np.mean(corners, axis=0)


def _shared_cycles(network: Network, paths: Paths) -> Array:
    """Return the differences between routes that one pair uses together."""
    ends, first, links, signs = detours(paths, network.dimension)
    cycles = np.zeros((len(ends), network.dimension))
    cycles[np.repeat(np.arange(len(ends)), np.diff(first)), links[: first[-1]]] = signs[: first[-1]]
    shares = paths.flows / np.repeat(network.roads.amounts, np.diff(paths.first_path))
    return cycles[shares[ends].min(axis=1, initial=1) > _IN_USE]


def _rival_routes(roads: Roads, cost: Array, origin: int, directions: Array) -> tuple[Array, Array]:
    """For each link off the shortest-path tree, return how the directions move its extra cost, and that cost."""
    distance, entry = shortest_tree(roads, cost, origin)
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
    weights = np.maximum(start.coefficients, floor)
    quiet = 1e-3 * counts.mean()
    drift = np.zeros(floor.shape)
    squares = np.zeros(floor.shape)
    total = np.zeros(floor.shape)
    gaps = []
    order = np.concatenate([rng.permutation(len(seen)) for _ in range(math.ceil(_ADAM_STEPS / len(seen)))])
    for step, row in enumerate(order[:_ADAM_STEPS], 1):
        costs = np.sum(weights * loads[row], axis=1) + seen.prices[row]
        excess = counts[row] - shortest_flows(network.roads, costs)
        gradient = excess[:, None] * (loads[row] - usual)
        drift += (1 - _MOMENTUM) * (gradient - drift)
        squares += (1 - _SQUARES_MEMORY) * (gradient**2 - squares)
        size = np.sqrt(squares / (1 - _SQUARES_MEMORY**step)) + quiet
        moved = np.maximum(weights - rates * _LAST_RATE ** (step / _ADAM_STEPS) * drift / size, floor)
        moved[:, 0] = np.maximum(moved[:, 0] - np.sum(usual * (moved - weights), axis=1), floor[:, 0])
        weights = moved
        if step > _ADAM_STEPS - _AVERAGED_STEPS:
            total += weights
            gaps.append(excess @ costs / max(counts[row] @ costs, np.finfo(float).tiny))
        status(f"Learning latencies: step {step:,} of {_ADAM_STEPS:,}")
    return Beckmann(total / _AVERAGED_STEPS, start.powers, start.capacities), float(np.mean(gaps))
