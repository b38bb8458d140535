"""The traffic models around a central one, and what counts leave unknown about them.

A variant multiplies each term of each link's latency, and perhaps each origin's trips, by a factor. Its parameters
are the factors' logarithms: every link's first term, then every link's second, and so on, and last the origins.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import linalg

from revpref.support.arrays import Array, table
from revpref.support.compiled import on_all_cores, one_blas_thread
from revpref.support.errors import InputError
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.latencies import Beckmann
from revpref.traffic.network import Network
from revpref.traffic.sensitivity import IN_USE, origin_flows, response_root

Result = TypeVar("Result")
_THREADED_LINKS = 200  # On fewer, threads only wait for the interpreter.
_BATCH_CELLS, _LARGEST_BATCH = 200_000_000, 64
_ROUNDING = 1e-12
_MOST_RELATIVE_FALL = 0.7
GAP = 1e-7
_LEAST_SHARE = 0.05
"""Of a pair's trips. A fit may stop where an unused route starts to draw traffic, which does not fix its cost."""
_INFORMATION_KEPT = 0.5
"""Laplace's approximation would keep all of the counts' information. But one peak is narrower than the whole
posterior, and intervals would cover too little. Halving it is an allowance for that, and follows from no theorem."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    tolls: Array
    """The distinct toll vectors that were seen."""
    precisions: Array
    """At each, one over the variance of each link's mean count; 0 where there was no count."""
    rounds: int
    noise: float
    """A count's relative error."""
    spreads: Array
    """Before the data: the standard deviation of the logarithm of each term of each link's latency."""
    demand_spread: float
    pooled: bool

    @property
    def counted(self) -> Array:
        """Which links had a counter in some round."""
        return np.asarray(self.precisions.any(axis=0))

    def __post_init__(self) -> None:
        for name in ("tolls", "precisions", "spreads"):
            object.__setattr__(self, name, table(name, getattr(self, name)))
        if not self.tolls.shape == self.precisions.shape == (len(self.tolls), len(self.spreads)):
            raise InputError("tolls, precisions and spreads must be of the same links")


def count_units(flows: Array, typical: float) -> Array:
    """Return the error of a count at a noise of 1. A quiet link's is no less than a tenth of a typical one's."""
    return np.hypot(flows, 0.1 * typical)


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal errors in the parameters, with these standard deviations."""

    spreads: Array
    """Per link and term."""
    demand_spread: float = 0.0
    pooled: bool = False
    """Whether each term also has an error of that size in common to all links, as it has when nothing is known."""

    def deviations(self, size: int) -> Array:
        return np.r_[self.spreads.T.ravel(), np.full(size - self.spreads.size, self.demand_spread)]

    def pull(self, parameters: Array) -> Array:
        """Return the gradient of minus the log density."""
        deviations = self.deviations(len(parameters))
        links, terms = self.spreads.shape
        scores = parameters / deviations
        if self.pooled:
            common = scores[: links * terms].reshape(terms, -1).sum(axis=1) / (links + 1)
            scores[: links * terms] -= np.repeat(common, links)
        return scores / deviations

    def factor(self, information: Array, weight: float = 1.0, damping: float = 0.0) -> Array:
        """Return the upper Cholesky factor of the precision after data that bring ``weight * information``."""
        precision = weight * information
        diagonal = np.einsum("kk->k", precision)
        diagonal += _ROUNDING * diagonal + (1 + damping) / self.deviations(len(precision)) ** 2
        if self.pooled:
            links = len(self.spreads)
            for term, inverse in enumerate(1 / self.spreads.T):
                block = slice(term * links, (term + 1) * links)
                precision[block, block] -= np.outer(inverse, inverse) / (links + 1)
        return linalg.cholesky(precision.T, overwrite_a=True, check_finite=False)


def relative(steps: Array) -> Array:
    """Return the change of parameters that multiplies each factor by 1 + step, or by a little more than 0.

    Costs are linear in the factors, so such a change keeps tied routes tied where one in the logarithms would not.
    """
    return np.log1p(np.maximum(steps, -_MOST_RELATIVE_FALL)) + np.minimum(steps + _MOST_RELATIVE_FALL, 0)


def normal_draws(factor: Array, count: int, rng: np.random.Generator) -> Array:
    """Return draws with mean 0 and precision factor' factor, in opposite pairs."""
    half = linalg.solve_triangular(factor, rng.normal(size=(len(factor), (count + 1) // 2)), check_finite=False).T
    return np.stack([half, -half], axis=1).reshape(-1, len(factor))[:count]


@dataclass(frozen=True, eq=False)
class Variants:
    network: Network
    centre: Beckmann
    by_origin: bool = False

    @property
    def size(self) -> int:
        return self.centre.coefficients.size + (len(self.network.roads.origins) if self.by_origin else 0)

    def latencies(self, parameters: Array, tolls: Array | float = 0.0) -> Beckmann:
        """Return a variant's latencies. None is below a subsidy among ``tolls``, or routes would circle."""
        centre = self.centre
        factors = np.exp(parameters[: centre.coefficients.size]).reshape(-1, centre.dimension).T
        coefficients = centre.coefficients * factors
        coefficients[:, 0] = np.maximum(coefficients[:, 0], -tolls)
        return Beckmann(coefficients, centre.powers, centre.capacities)

    def demand_factors(self, parameters: Array) -> Array:
        return np.exp(parameters[self.centre.coefficients.size :])

    def solve(self, parameters: Array, tolls: Array, gap: float, start: Solved | None = None) -> Solved:
        network, paths = self.network, None if start is None else start.paths
        if self.by_origin:
            network = network.with_demand(self.demand_factors(parameters))
            if paths is not None:
                growth = network.roads.amounts / np.add.reduceat(paths.flows, paths.first_path[:-1])
                paths = paths._replace(flows=paths.flows * np.repeat(growth, np.diff(paths.first_path)))
        return solve(network, self.latencies(parameters, tolls), tolls, gap, paths)

    def derivative(self, parameters: Array, solved: Solved, least_share: float = IN_USE) -> tuple[Array, Array]:
        """Return thin matrices whose product is the derivative of the flows by the parameters."""
        latencies = self.latencies(parameters)
        slopes = latencies.slopes(solved.flows)
        root = response_root(self.network.roads, solved.paths, slopes, least_share)
        mix = (root.T[:, None, :] * -latencies.terms(solved.flows).T).reshape(-1, self.centre.coefficients.size)
        if not self.by_origin:
            return root, mix
        # More trips from an origin first load its own routes, and the delay that they add then shifts everyone.
        loads = origin_flows(self.network.roads, solved.paths)
        direct = np.eye(loads.shape[1], self.size, mix.shape[1])
        return np.hstack([root, loads]), np.vstack([np.hstack([mix, -(root.T * slopes) @ loads]), direct])

    def each(self, work: Callable[[int], Result], count: int) -> Iterator[Sequence[Result]]:
        """Do ``work`` on 0 to ``count - 1``, in batches whose derivatives fit in memory together."""
        links = self.centre.dimension
        step = max(2, min(_LARGEST_BATCH, _BATCH_CELLS // (links * self.size)))
        for first in range(0, count, step):
            batch = range(first, min(first + step, count))
            yield on_all_cores(work, batch) if links >= _THREADED_LINKS else [*map(work, batch)]

    def all(self, work: Callable[[int], Result], count: int) -> list[Result]:
        return [result for batch in self.each(work, count) for result in batch]


def weighted_rows(spans: Array, mix: Array, precisions: Array) -> Array:
    """Return few rows J with J'J the information that counts of these precisions hold about the parameters."""
    counted = precisions > 0
    spans = spans[counted] * np.sqrt(precisions[counted, None])
    return (np.linalg.qr(spans, mode="r") if len(spans) > spans.shape[1] > 0 else spans[: spans.size]) @ mix


def add_information(information: Array, rows: Iterable[Array]) -> None:
    """Add J'J for each J. On a large network most parameters move no flow, so their columns are skipped."""
    stacked = np.vstack(list(rows))
    moving = np.flatnonzero(stacked.any(axis=0))
    stacked = stacked[:, moving]
    information[np.ix_(moving, moving)] += stacked.T @ stacked


@dataclass(frozen=True, eq=False)
class Posterior:
    """``variants`` are centred on the calibrated model."""

    variants: Variants
    evidence: Evidence

    @property
    def prior(self) -> Prior:
        return Prior(self.evidence.spreads, self.evidence.demand_spread, self.evidence.pooled)

    @cached_property
    def seen(self) -> list[Solved]:
        """The calibrated model's equilibrium at each of the observed tolls."""
        return self.variants.all(lambda row: self.central(self.evidence.tolls[row]), len(self.evidence.tolls))

    def central(self, tolls: Array) -> Solved:
        return self.variants.solve(np.zeros(self.variants.size), tolls, GAP)

    @cached_property
    def factor(self) -> Array:
        """The upper Cholesky factor of the parameters' precision."""
        variants, seen = self.variants, self.seen
        centre = np.zeros(variants.size)

        def rows(row: int) -> Array:
            return weighted_rows(*variants.derivative(centre, seen[row], _LEAST_SHARE), self.evidence.precisions[row])

        information = np.zeros((variants.size, variants.size))
        with one_blas_thread():
            for batch in variants.each(rows, len(seen)):
                add_information(information, batch)
            return self.prior.factor(information, _INFORMATION_KEPT)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return relative(normal_draws(self.factor, count, rng))

    def outcomes(self, draws: Array, tolls: Array, shipper: bool = False) -> tuple[Array, Array]:
        """Return each drawn variant's flows and total travel time."""
        start = self.central(tolls)
        flows = self.variants.all(lambda k: self.variants.solve(draws[k], tolls, GAP, start).flows, len(draws))
        network = self.variants.network
        times = [total_time(network, self.variants.latencies(draw), flow, shipper) for draw, flow in zip(draws, flows)]
        return np.array(flows), np.array(times)

    def strays(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the mean flows at the observed tolls, and a root of their covariance among drawn variants."""
        draws = self.draws(count, rng)
        tolls, seen = self.evidence.tolls, self.seen
        rows = rng.integers(len(tolls), size=count)

        def stray(k: int) -> Array:
            return self.variants.solve(draws[k], tolls[rows[k]], GAP, seen[rows[k]]).flows - seen[rows[k]].flows

        return np.mean([one.flows for one in seen], axis=0), np.array(self.variants.all(stray, count)) / np.sqrt(count)

    def doubt_left(self, flows: Array) -> Array:
        """Return the standard deviation of each link's latency at these flows, as a share of what it was before."""
        terms = self.variants.centre.terms(flows)
        inverse = linalg.lapack.dtrtri(self.factor)[0]
        by_term = inverse[: terms.size].reshape(*terms.T.shape, -1)
        after = np.linalg.norm(np.einsum("klp,lk->lp", by_term, terms), axis=1)
        before = np.linalg.norm(terms * self.evidence.spreads, axis=1)
        return np.divide(after, before, out=np.zeros(len(flows)), where=before > 0)


def total_time(network: Network, cost: Beckmann, flows: Array, shipper: bool) -> float:
    costs = cost.average_costs(flows) if shipper else cost.convex_gradient(flows)
    return float(flows @ (costs - network.fixed_costs))
