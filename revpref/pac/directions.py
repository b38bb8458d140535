"""Gradient errors for a utility that is known only up to a rising transformation, so that only directions count."""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from revpref.support.arrays import Array


def _directions(vectors: Array) -> Array:
    """Scale rows to length 1. Infinite entries outweigh all others, and a row of zeros stays as it is."""
    infinite = np.isinf(vectors)
    vectors = np.where(infinite.any(axis=-1, keepdims=True), np.sign(vectors) * infinite, vectors)
    vectors = vectors / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), np.finfo(float).tiny)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1.0)


def direction_errors(gradients: Array, prices: Array, bought: Array, kinks: dict[Any, Array]) -> Array:
    """Return the distance between the directions of gradient and price, over the goods bought.

    At a kink it is the distance to the nearest direction that the true subgradients span.
    """
    found = _directions(np.where(bought, gradients, 0.0))
    errors = np.linalg.norm(found - _directions(prices * bought), axis=1)
    for row, corners in kinks.items():
        if np.isfinite(errors[row]):
            cone = _directions(np.where(bought[row], corners, 0.0)).T
            errors[row] = min(errors[row], np.linalg.norm(found[row] - _directions(cone @ nnls(cone, found[row])[0])))
    return errors
