"""What is believed of a logit's coefficients: a mixture of normals, and the fixed draws that stand for it."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from revpref.menus.specification import PRICE
from revpref.support.arrays import Array, numbers


@functools.lru_cache(maxsize=128)
def normal_draws(dimension: int, count: int, skip: int = 0) -> Array:
    """Return about ``count`` evenly spread columns whose mean is exactly 0, and whose covariance is the identity.

    They are Kronecker's sequence, which no library's update can change, so that a stored twin answers as before.
    ``skip`` passes over that many sets of them.
    """
    primes = (number for number in itertools.count(2) if all(number % k for k in range(2, int(number**0.5) + 1)))
    roots = np.sqrt(list(itertools.islice(primes, dimension)))
    pairs = max(count // 2, 2 * dimension)
    half = special.ndtri(np.outer(roots, skip * pairs + np.arange(1, pairs + 1)) % 1)
    half = linalg.solve_triangular(np.linalg.cholesky(half @ half.T / half.shape[1]), half, lower=True)
    return np.c_[half, -half]


def root_of(covariances: Array) -> Array:
    """Return Cholesky's factor of each. A trace more on the diagonal serves those that are singular."""
    diagonals = np.einsum("...kk->...k", covariances)
    return np.linalg.cholesky(covariances + (1e-10 * diagonals + 1e-300)[..., None] * np.eye(diagonals.shape[-1]))


@dataclass(frozen=True, eq=False)
class Beliefs:
    """Normals with these ``means``, lower triangular ``roots`` and ``weights``.

    A price's coefficient above ``flattest`` is moved there, so that nobody's demand rises with price.
    """

    means: Array
    roots: Array
    weights: Array
    flattest: float

    @classmethod
    def stored(cls, means: Any, roots: Any, weights: Any, flattest: Any) -> "Beliefs":
        return cls(numbers("means", means), numbers("roots", roots), numbers("weights", weights), float(flattest))

    @classmethod
    def normal(cls, mean: Array, root: Array, flattest: float) -> "Beliefs":
        return cls(mean[None], root[None], np.ones(1), flattest)

    @property
    def centre(self) -> Array:
        centre = self.weights @ self.means
        centre[PRICE] = min(centre[PRICE], self.flattest)
        return centre

    @property
    def deviations(self) -> Array:
        between = (self.means - self.weights @ self.means) ** 2
        return np.sqrt(self.weights @ (between + np.sum(self.roots**2, axis=2)))

    def draws(self, count: int) -> Array:
        """Return about ``count`` equally likely tastes, by coefficient and taste."""
        parts = []
        for mean, root, share in zip(self.means, self.roots, np.round(self.weights * count).astype(int)):
            if share:
                scores = normal_draws(len(mean), share).copy()
                # The other coefficients move along with the price's, as they are correlated with it.
                scores[PRICE] = np.minimum(scores[PRICE], (self.flattest - mean[PRICE]) / root[PRICE, PRICE])
                parts.append(mean[:, None] + root @ scores)
        return np.concatenate(parts, axis=1)
