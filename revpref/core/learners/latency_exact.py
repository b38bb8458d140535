"""Latencies from exact counts on every link, with no plan: a nonnegative mix of powers of each flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from revpref.core.learners.latency_centring import centring_shift
from revpref.core.learners.latency_priors import busiest_flows, toll_unit
from revpref.core.observations import Observations
from revpref.domains.network import Network
from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores
from revpref.support.errors import SolverError
from revpref.support.progress import Status
from revpref.traffic.equilibrium import solve
from revpref.traffic.latencies import Beckmann
from revpref.traffic.paths import Paths
from revpref.traffic.sensitivity import response_root

_GAP = 1e-9
_EXACT = 1e-8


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
        flows, size = self.equilibria(function), self.counts.sum() / self.counts.shape[1]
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
    here, damping, history = measure(weights), Damping(1e-2, rise=5, tries=10, good_share=0.6), []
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
    traffic, floor = _Traffic(seen, network, powers), np.zeros((network.dimension, len(powers)))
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
