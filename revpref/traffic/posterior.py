"""What a twin keeps of its counts, and the traffic models that are still plausible after them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from revpref.support.arrays import Array, table, vector
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError
from revpref.traffic.linear_model import Belief, Prior, linear_model
from revpref.traffic.variants import Outcome, Result, Slopes, Variants

GAP = 1e-7
_LEAST_SHARE, _LEAST_SHARE_AMONG_TOLLS = 0.05, 0.2
"""Of a pair's trips. A fit may stop where an unused route starts to draw traffic, which does not fix its cost. With
several sets of tolls it has many such places to stop at, so only well-used routes count. Simulation set both."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence(Prior):
    """The prior that a twin was fitted under, and what its counts add."""

    tolls: Array
    """The distinct toll vectors that were seen."""
    precisions: Array
    """At each, one over the variance of each link's mean count; 0 where there was no count."""
    rounds: int
    noise: float
    """A count's relative error."""
    misfits: Array | None = None
    """The estimate of each link's misfit."""
    shifting_misfit: float = 0.0
    """The size of the misfit that changes with the tolls, and so is unknown at new ones."""

    @property
    def counted(self) -> Array:
        """Which links had a counter in some round."""
        return np.asarray(self.precisions.any(axis=0))

    @property
    def misfit(self) -> float:
        """The whole size of the misfit, as a share of a usual flow."""
        return float(np.hypot(self.misfit_spread, self.shifting_misfit))

    def __post_init__(self) -> None:
        for name in ("tolls", "precisions", "spreads"):
            object.__setattr__(self, name, table(name, getattr(self, name)))
        if not self.tolls.shape == self.precisions.shape == (len(self.tolls), len(self.spreads)):
            raise InputError("tolls, precisions and spreads must be of the same links")
        object.__setattr__(self, "outliers", tuple(self.outliers))
        if self.misfits is not None:
            object.__setattr__(self, "misfits", vector("misfits", self.misfits, len(self.spreads)))


def stored_evidence(**parts: Any) -> Evidence:
    """A twin stored by 1.1.0 has no estimate of misfit, and allows for it by halving the counts' weight."""
    if "misfit_spread" not in parts:
        parts["precisions"] = table("precisions", parts["precisions"]) / 2
    return Evidence(**parts)


@dataclass(frozen=True, eq=False)
class Posterior:
    """``variants`` are centred on the calibrated model."""

    variants: Variants
    evidence: Evidence

    @cached_property
    def seen(self) -> list[Outcome]:
        """The calibrated model at each of the observed tolls."""
        return self.variants.all(lambda row: self.central(self.evidence.tolls[row]), len(self.evidence.tolls))

    def central(self, tolls: Array) -> Outcome:
        return self.variants.solve(np.zeros(self.variants.size), tolls, GAP)

    @cached_property
    def belief(self) -> Belief:
        variants, evidence, seen = self.variants, self.evidence, self.seen
        centre = np.zeros(variants.size)
        least_share = _LEAST_SHARE if len(seen) == 1 else _LEAST_SHARE_AMONG_TOLLS

        def slopes_at(row: int) -> tuple[Slopes, Array]:
            slopes = variants.slopes(centre, seen[row].solved, least_share)
            if variants.central_elasticity or evidence.elasticity_spread:
                slopes = variants.with_elasticity(slopes, centre, evidence.tolls[row], GAP, seen[row])
            return slopes, seen[row].flows

        with one_blas_thread():
            return Belief(linear_model(variants, evidence.precisions, slopes_at, evidence.pooled), evidence, 1.0)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        evidence, places = self.evidence, self.variants.places
        draws = self.variants.change(self.belief.draws(count, rng))
        if evidence.misfits is not None:
            misfits = draws[:, places.misfits]
            misfits += evidence.misfits + evidence.shifting_misfit * rng.normal(size=misfits.shape)
            # At an outlier, either the counter is wrong or the model is.
            misfits[:, list(evidence.outliers)] *= rng.random((count, len(evidence.outliers))) < 0.5
            draws[:, places.shared_misfit] = rng.normal(0, evidence.misfit, (count, 1))
        return draws

    def measured(self, draws: Array, tolls: Array, measure: Callable[[Array, Outcome], Result]) -> list[Result]:
        """Return a measure of each drawn variant at some tolls. The routes of them all would not fit in memory."""
        variants, start = self.variants, self.central(tolls)
        return variants.all(lambda k: measure(draws[k], variants.solve(draws[k], tolls, GAP, start)), len(draws))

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
        centre, evidence = self.variants.centre, self.evidence
        sizes = centre.terms(flows) * evidence.spreads
        shared = np.c_[-centre.slopes(flows) * flows * evidence.capacity_spread, np.zeros(len(flows))]
        sums = sparse.hstack([*map(sparse.diags_array, sizes.T), sparse.csr_array(shared)], "csr")
        after = np.sqrt(self.belief.variances(lambda rows: sums @ rows))
        before = np.linalg.norm(np.c_[sizes, shared], axis=1)
        return np.divide(after, before, out=np.zeros(len(flows)), where=before > 0)
