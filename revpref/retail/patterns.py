"""Patterns that a demand fit leaves in its errors, found by score tests with dates as clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from revpref.retail.fit import Regression
from revpref.support.arrays import Array

_NOTHING = 1e-9
_STEP = 0.1
_USUAL_BEND = 0.6
"""How far curves are apt to bend otherwise than the twin's, as a share of a constant elasticity's bend."""
_WORTH_ALLOWING_FOR = 0.1
"""Intervals allow for a bend that chance gives less often than this."""


@dataclass(frozen=True)
class Pattern:
    """How each good's errors follow some columns, beyond what its covariates and its own price explain."""

    pulls: Array
    """By date, good and column."""
    grams: Array
    noise: Array
    on_price: Array
    """By good, each column's slope by the price, which was taken out of it."""

    @classmethod
    def of(cls, fit: Regression, columns: list[Array]) -> "Pattern":
        """``columns`` holds a table for each store, by round, good and column."""
        panel, whitened = fit.panel, fit.disturbances.whitened
        errors = whitened([np.expm1(own) if fit.for_mean else own for own in fit.errors()])
        known = np.dstack([whitened(rises(fit)), whitened([rounds.terms for rounds in fit.rounds])])
        fresh = np.dstack([errors, whitened(columns)])
        on_price = np.empty(fresh.shape[1:])
        for good in range(panel.goods):
            slopes = np.linalg.lstsq(known[:, good], fresh[:, good], rcond=_NOTHING)[0]
            fresh[:, good] -= known[:, good] @ slopes
            on_price[good] = slopes[0]
        errors, fresh = fresh[:, :, :1], fresh[:, :, 1:]
        noise = np.sum(errors[:, :, 0] ** 2, axis=0) / panel.available.sum(axis=0)
        return cls(panel.by_date(fresh * errors), np.einsum("tik,til->ikl", fresh, fresh), noise, on_price[:, 1:])

    def joined(self) -> "Pattern":
        """Return the pattern that all goods have in common, as if they were one."""
        tables = self.pulls.sum(axis=1, keepdims=True), self.grams.sum(axis=0, keepdims=True)
        return Pattern(*tables, self.noise.mean(keepdims=True), self.on_price.mean(axis=0, keepdims=True))

    def _solved(self, matrices: Array) -> Array:
        inverses = np.linalg.pinv(matrices + _NOTHING**2 * np.eye(matrices.shape[-1]), hermitian=True, rcond=_NOTHING)
        return np.einsum("ikl,il->ik", inverses, self.pulls.sum(axis=0))

    @property
    def slopes(self) -> Array:
        return self._solved(self.grams)

    @property
    def squares(self) -> Array:
        """By good, the sum of squared errors that the columns explain."""
        return np.sum(self.slopes * self.pulls.sum(axis=0), axis=1)

    @property
    def chances(self) -> Array:
        """By good, how often chance gives so clear a pattern."""
        clustered = self._solved(np.einsum("tik,til->ikl", self.pulls, self.pulls))
        # A few extreme prices carry most of a pattern. Their own errors alone would understate the noise.
        scores = np.minimum(
            np.sum(clustered * self.pulls.sum(axis=0), axis=1), self.squares / (self.noise + _NOTHING**2)
        )
        return special.chdtrc(self.pulls.shape[2], np.maximum(scores, 0.0))


def rises(fit: Regression) -> list[Array]:
    """Return each store's prices over the reference ones, less 1."""
    return [store.rounds.prices / fit.panel.price[store.goods] - 1 for store in fit.panel.stores]


def bend_pattern(fit: Regression) -> Pattern:
    return Pattern.of(fit, [np.dstack([rise**2, rise**3]) for rise in rises(fit)])


def bends(pattern: Pattern, elasticities: Array) -> Array:
    """Return by good two curves of log sales, as factors of the rise in price, its square and its cube.

    One is what the twin clearly misses. The other is a standard error's worth of a bend that the prices cannot show.
    """
    common = pattern.joined()
    shared = common.slopes if common.chances[0] < _WORTH_ALLOWING_FOR else np.zeros(common.slopes.shape)
    own = pattern.chances < _WORTH_ALLOWING_FOR / len(pattern.noise)
    doubts = _USUAL_BEND * np.abs(elasticities) / 2
    doubts /= 1 + doubts**2 * pattern.grams[:, 0, 0] / (pattern.noise + _NOTHING)
    powers = np.stack([np.where(own[:, None], pattern.slopes, shared), np.c_[doubts, 0 * doubts]], axis=1)
    return np.dstack([-np.sum(powers * pattern.on_price[:, None], axis=2), powers])


def own_curves(fit: Regression) -> Array:
    """Return each good's elasticity, and how fast its slope fades as its price rises, over the stores that sell it."""
    sums, stores = np.zeros((2, fit.panel.goods)), np.zeros(fit.panel.goods)
    for k, (system, store) in enumerate(zip(fit.systems, fit.panel.stores)):
        surplus, steps = system.surplus(fit.theta(k), 0 * fit.rounds[k].terms[0]), _STEP * np.eye(system.goods)
        below, at, above = (
            np.log(-surplus.gradient(system.price * (1 + side * steps)).diagonal()) for side in (-1, 0, 1)
        )
        falls = np.maximum(below - above, _NOTHING) / (2 * _STEP)
        sums[:, store.goods] += [-falls, (above - 2 * at + below) / _STEP**2 / falls]
        stores[store.goods] += 1
    return sums / stores
