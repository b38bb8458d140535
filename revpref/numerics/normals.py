"""Normal errors: the root of a covariance, and draws from it."""

import numpy as np

from revpref.support.arrays import Array


def covariance_root(covariance: Array) -> Array:
    """Return columns that are independent errors, and together have this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0.0))


def opposite_normals(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return standard normal rows, whose second half is minus the first."""
    half = rng.normal(size=(count // 2, size))
    return np.vstack([half, -half])
