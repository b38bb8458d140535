"""The traffic models around a central one, and how their flows move with their parameters.

A variant multiplies each term of each link's latency by a factor, and each pair's trips by three: one common to all,
one for its origin and one of its own. It may also have another elasticity. Last, real drivers keep to no equilibrium
exactly, so each link's flow has a misfit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores
from revpref.traffic.elastic import LOWEST_ELASTICITY, forgone_worth
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Network
from revpref.traffic.paths import Paths, pair_trips
from revpref.traffic.sensitivity import IN_USE, pair_loads, response_root

Result = TypeVar("Result")
_THREADED_LINKS = 200  # On fewer, threads only wait for the interpreter.
_BATCH_CELLS, _LARGEST_BATCH = 200_000_000, 64
_MOST_RELATIVE_FALL = 0.7
_ELASTICITY_STEP = 0.02


class Places(NamedTuple):
    """Where each sort of parameter lies in the vector. Those of factors are their logarithms."""

    terms: slice
    """Every link's first term, then every link's second, and so on."""
    capacity: slice
    """An error that all capacities share."""
    elasticity: slice
    growth: slice
    origins: slice
    pairs: slice
    misfits: slice
    shared_misfit: slice
    """Counts cannot show that misfits are independent, so total travel time also allows for one that all share."""

    @property
    def behaviour(self) -> slice:
        """Those that govern how traffic answers tolls."""
        return slice(0, self.elasticity.stop)

    @property
    def trips(self) -> slice:
        return slice(self.growth.start, self.pairs.stop)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A variant at one toll vector."""

    solved: Solved
    untolled: Solved | None
    """Its equilibrium without tolls, if elastic trips needed that."""
    flows: Array
    """With their misfit."""


class Slopes(NamedTuple):
    """How one equilibrium's flows move.

    The parameters of behaviour move them by ``spans @ mix``. More trips first add their ``loads``, and the delay
    then moves the flows by ``spans @ diversion`` times those.
    """

    spans: Array
    mix: Array
    diversion: Array
    loads: Any


def count_units(flows: Array, typical: float) -> Array:
    """Return the error of a count at a noise of 1. A quiet link's is no less than a tenth of a typical one's."""
    return np.hypot(flows, 0.1 * typical)


def relative(steps: Array) -> Array:
    """Return the change of a logarithm that multiplies its factor by 1 + step, or by a little more than 0.

    Costs are linear in the factors, so such a change keeps tied routes tied where one in the logarithms would not.
    """
    return np.log1p(np.maximum(steps, -_MOST_RELATIVE_FALL)) + np.minimum(steps + _MOST_RELATIVE_FALL, 0)


@dataclass(frozen=True, eq=False)
class Variants:
    network: Network
    centre: Beckmann
    central_elasticity: float = 0.0

    @cached_property
    def places(self) -> Places:
        roads = self.network.roads
        sizes = self.centre.coefficients.size, 1, 1, 1, len(roads.origins), len(roads.amounts), self.centre.dimension, 1
        return Places(*(slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist())))

    @property
    def size(self) -> int:
        return self.places[-1].stop

    @cached_property
    def pairs_of_factor(self) -> Any:
        """A row per factor on trips, which marks the pairs that it multiplies."""
        first_pair, count = self.network.roads.first_pair, len(self.network.roads.amounts)
        by_origin = sparse.csr_array((np.ones(count), np.arange(count), first_pair))
        return sparse.vstack([sparse.csr_array(np.ones((1, count))), by_origin, sparse.eye_array(count)], "csr")

    def change(self, steps: Array) -> Array:
        """Return the change of the parameters that is most nearly linear in ``steps``, a vector or rows."""
        changes = steps.copy()
        for place in (self.places.terms, self.places.trips):
            changes[..., place] = relative(steps[..., place])
        return changes

    def latencies(self, parameters: Array, tolls: Array | float = 0.0) -> Beckmann:
        """Return a variant's latencies. None is below a subsidy among ``tolls``, or routes would circle."""
        centre = self.centre
        factors = np.exp(parameters[self.places.terms]).reshape(-1, centre.dimension).T
        coefficients = centre.coefficients * factors * np.exp(-centre.powers * parameters[self.places.capacity])
        coefficients[:, 0] = np.maximum(coefficients[:, 0], -tolls)
        return Beckmann(coefficients, centre.powers, centre.capacities)

    def elasticity(self, parameters: Array) -> float:
        return float(np.clip(self.central_elasticity + parameters[self.places.elasticity][0], LOWEST_ELASTICITY, 0))

    def trip_factors(self, parameters: Array) -> Array:
        return np.exp(parameters[self.places.trips] @ self.pairs_of_factor)

    def misfit_units(self, flows: Array) -> Array:
        """Drivers stray onto quiet links nearly as much as onto busy ones."""
        return np.hypot(flows, flows.mean()) / np.sqrt(2) * self.network.open

    def solve(self, parameters: Array, tolls: Array, gap: float, start: Outcome | None = None) -> Outcome:
        network = self.network.with_demand(self.trip_factors(parameters))
        latencies, elasticity = self.latencies(parameters, tolls), self.elasticity(parameters)
        if elasticity:
            paths = _carrying(network, (start.untolled or start.solved).paths) if start else None
            untolled = solve(network, latencies, 0 * tolls, gap, paths)
            paths = start.solved.paths if start and tolls.any() else untolled.paths
            solved = solve(network, latencies, tolls, gap, paths, untolled.curves_at(elasticity))
        else:
            untolled = None
            solved = solve(network, latencies, tolls, gap, _carrying(network, start.solved.paths) if start else None)
        misfits = parameters[self.places.misfits] * self.misfit_units(solved.flows)
        return Outcome(solved, untolled, np.maximum(solved.flows + misfits, 0))

    def travel_time(self, parameters: Array, outcome: Outcome, shipper: bool) -> float:
        return self._time(parameters, outcome, shipper, np.exp(parameters[self.places.shared_misfit][0]))

    def _time(self, parameters: Array, outcome: Outcome, shipper: bool, scale: float) -> float:
        """A link's own misfit adds no delay. Delay is convex, so errors of mean 0 would add some on average."""
        latencies, flows = self.latencies(parameters), scale * outcome.solved.flows
        costs = latencies.average_costs(flows) if shipper else latencies.convex_gradient(flows)
        return float(scale * outcome.flows @ (costs - self.network.fixed_costs))

    def social_cost(self, parameters: Array, outcome: Outcome, shipper: bool) -> float:
        time, solved = self._time(parameters, outcome, shipper, 1.0), outcome.solved
        if not self.central_elasticity:
            return time
        forgone = 0.0 if solved.curves is None else forgone_worth(solved.curves, solved.pair_costs)
        return time + float(outcome.flows @ self.network.fixed_costs) + forgone

    def slopes(self, parameters: Array, solved: Solved, least_share: float = IN_USE) -> Slopes:
        """Elastic trips are held, since a change in the roads moves a pair's cost and its untolled cost alike."""
        latencies = self.latencies(parameters)
        steepness = latencies.slopes(solved.flows)
        root = response_root(self.network.roads, solved.paths, steepness, least_share)
        by_term = (root.T[:, None, :] * -latencies.terms(solved.flows).T).reshape(-1, self.centre.coefficients.size)
        mix = np.c_[by_term, root.T @ (steepness * solved.flows), np.zeros(len(by_term))]
        return Slopes(root, mix, -root.T * steepness, pair_loads(solved.paths, len(root)))

    def with_elasticity(self, slopes: Slopes, parameters: Array, tolls: Array, gap: float, outcome: Outcome) -> Slopes:
        """Add how the flows move with the elasticity. Slower roads act as a weaker one, by dwarfing the tolls."""
        if not tolls.any():
            return slopes
        elasticity, latencies, flows = self.elasticity(parameters), self.latencies(parameters), outcome.solved.flows
        lower = parameters.copy()
        lower[self.places.elasticity] = elasticity - _ELASTICITY_STEP - self.central_elasticity
        moved = (flows - self.solve(lower, tolls, gap, outcome).solved.flows) / _ELASTICITY_STEP
        costs = flows * latencies.terms(flows).T
        added_costs = np.r_[costs.ravel(), -np.sum(costs * latencies.powers.T)]
        weakening = -elasticity * added_costs / (costs.sum() + flows @ np.abs(tolls) / 2)
        mix, diversion = np.vstack([slopes.mix, np.r_[weakening, 1]]), np.pad(slopes.diversion, ((0, 1), (0, 0)))
        return Slopes(np.c_[slopes.spans, moved], mix, diversion, slopes.loads)

    def each(self, work: Callable[[int], Result], count: int) -> Iterator[Sequence[Result]]:
        """Do ``work`` on 0 to ``count - 1``, in batches whose derivatives fit in memory together."""
        links = self.centre.dimension
        step = max(2, min(_LARGEST_BATCH, _BATCH_CELLS // (links * (links + self.centre.coefficients.size))))
        for first in range(0, count, step):
            batch = range(first, min(first + step, count))
            yield on_all_cores(work, batch) if links >= _THREADED_LINKS else [*map(work, batch)]

    def all(self, work: Callable[[int], Result], count: int) -> list[Result]:
        return [result for batch in self.each(work, count) for result in batch]


def _carrying(network: Network, paths: Paths) -> Paths:
    """Scale each pair's paths to carry this network's trips."""
    growth = network.roads.amounts / pair_trips(paths)
    return paths._replace(flows=paths.flows * np.repeat(growth, np.diff(paths.first_path)))
