"""What counts leave unknown about a calibrated model: a normal distribution of its variants (Laplace's method)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from revpref.support.arrays import Array
from revpref.support.blas import one_blas_thread
from revpref.traffic.equilibrium import Solved
from revpref.traffic.evidence import Evidence
from revpref.traffic.latencies import Beckmann
from revpref.traffic.variants import Prior, Variants, add_information, normal_draws, relative, weighted_rows

GAP = 1e-7
_LEAST_SHARE = 0.05
"""Of a pair's trips. A fit may stop where an unused route starts to draw traffic, which does not fix its cost."""
_DISCOUNT = 0.5
"""On the counts' information. One peak is narrower than the whole posterior, and intervals would cover too little."""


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
        variants, seen, centre = self.variants, self.seen, np.zeros(self.variants.size)

        def rows(row: int) -> Array:
            return weighted_rows(*variants.derivative(centre, seen[row], _LEAST_SHARE), self.evidence.precisions[row])

        information = np.zeros((variants.size, variants.size))
        with one_blas_thread():
            for batch in variants.each(rows, len(seen)):
                add_information(information, batch)
            return self.prior.factor(information, _DISCOUNT)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return relative(normal_draws(self.factor, count, rng))

    def outcomes(self, draws: Array, tolls: Array, shipper: bool = False) -> tuple[Array, Array]:
        """Return each drawn variant's flows and total travel time."""
        start = self.central(tolls)
        flows = self.variants.all(lambda k: self.variants.solve(draws[k], tolls, GAP, start).flows, len(draws))
        times = [total_time(self.variants.latencies(draw), own, shipper) for draw, own in zip(draws, flows)]
        return np.array(flows), np.array(times)

    def strays(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the mean flows at the observed tolls, and a root of their covariance among drawn variants."""
        draws, tolls, seen = self.draws(count, rng), self.evidence.tolls, self.seen
        rows = rng.integers(len(tolls), size=count)

        def stray(k: int) -> Array:
            return self.variants.solve(draws[k], tolls[rows[k]], GAP, seen[rows[k]]).flows - seen[rows[k]].flows

        return np.mean([one.flows for one in seen], axis=0), np.array(self.variants.all(stray, count)) / np.sqrt(count)

    def doubt_left(self, flows: Array) -> Array:
        """Return the standard deviation of each link's latency at these flows, as a share of what it was before."""
        terms, inverse = self.variants.centre.terms(flows), linalg.lapack.dtrtri(self.factor)[0]
        after = np.linalg.norm(
            np.einsum("klp,lk->lp", inverse[: terms.size].reshape(*terms.T.shape, -1), terms), axis=1
        )
        before = np.linalg.norm(terms * self.evidence.spreads, axis=1)
        return np.divide(after, before, out=np.zeros(len(flows)), where=before > 0)


def total_time(cost: Beckmann, flows: Array, shipper: bool) -> float:
    return float(flows @ (cost.average_costs if shipper else cost.convex_gradient)(flows))
