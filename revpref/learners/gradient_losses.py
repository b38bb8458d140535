"""Squared and absolute gradient error of a model that is linear in its weights, and its exact minimiser."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from revpref.numerics.polyhedra import BoxRegion, Polyhedron
from revpref.numerics.quadratic import minimize_quadratic
from revpref.support.arrays import Array


@dataclass(frozen=True)
class GradientLoss:
    """Residuals ``targets - design @ w`` per round and good, counting only what the choice identifies."""

    design: Array
    targets: Array
    may_exceed: Array
    may_fall_short: Array
    """At a bound of a box, the observed slope only limits the true one from one side."""
    squared: bool

    @classmethod
    def of(cls, design: Array, x: Array, slopes: Array, domain: Polyhedron, *, squared: bool) -> "GradientLoss":
        if isinstance(domain, BoxRegion):
            at_lower, at_upper = domain.at_bounds(x)
            return cls(design, slopes, at_upper, at_lower, squared)
        projectors, never = domain.free_projectors(x), np.zeros(x.shape, bool)
        return cls(projectors @ design, np.einsum("nij,nj->ni", projectors, slopes), never, never, squared)

    def _residuals(self, weights: Array) -> Array:
        residuals = self.targets - self.design @ weights
        return np.where(np.where(residuals > 0, self.may_exceed, self.may_fall_short), 0.0, residuals)

    def losses(self, weights: Array) -> Array:
        residuals = self._residuals(weights)
        return np.sum(residuals**2 / 2 if self.squared else np.abs(residuals), axis=1)

    def subgradient(self, weights: Array) -> Array:
        residuals = self._residuals(weights)
        return -np.einsum("nd,ndk->k", residuals if self.squared else np.sign(residuals), self.design) / len(residuals)

    def minimize(self, penalty: float | Array, lower: Array) -> Array:
        """Minimise the mean loss plus the sum of penalty * w^2, as a quadratic program."""
        count, _, width = self.design.shape
        unit = float(np.sqrt(np.mean(self.targets**2))) or 1.0
        design, targets = self.design.reshape(-1, width), self.targets.ravel() / unit
        over, under = ~self.may_exceed.ravel(), ~self.may_fall_short.ravel()
        curvature = np.diag(np.broadcast_to(2 * penalty * (1 if self.squared else unit), width)).astype(float)
        cost = np.zeros(width)
        if self.squared:  # Two-sided residuals need no variable of their own.
            plain = over & under
            curvature += design[plain].T @ design[plain] / count
            cost -= targets[plain] @ design[plain] / count
            over, under = over & ~plain, under & ~plain
        slacked = over | under
        slacks = sparse.eye_array(len(targets), format="csr")[:, slacked]
        rows = sparse.hstack([np.vstack([design[over], -design[under]]), sparse.vstack([slacks[over], slacks[under]])])
        size = int(slacked.sum())
        weights = minimize_quadratic(
            sparse.block_diag([curvature * count, sparse.eye_array(size) * self.squared]),
            np.r_[cost * count, np.full(size, 0.0 if self.squared else 1.0)],
            rows,
            np.r_[targets[over], -targets[under]],
            lower=np.r_[lower, np.full(size, -np.inf if self.squared else 0.0)],
        ).x
        return unit * weights[:width]
