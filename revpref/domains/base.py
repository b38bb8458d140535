"""What every domain offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from revpref.support.arrays import Array, rowwise


class Domain(ABC):
    """A convex set of choices, inside the box from ``lower`` to ``upper``."""

    lower: Array
    upper: Array

    @property
    def dimension(self) -> int:
        return len(self.lower)

    def contains(self, x: Any, *, tolerance: float = 1e-9) -> Any:
        """Say whether a choice, or each of many, is feasible up to a relative ``tolerance``."""
        return rowwise("x", x, self.dimension, lambda rows: self._contains(rows, tolerance))

    @abstractmethod
    def _contains(self, x: Array, tolerance: float) -> Array: ...

    @property
    def _bounded(self) -> bool:
        return bool(np.isfinite(self.upper - self.lower).all())

    def _within_bounds(self, x: Array, tolerance: float) -> Array:
        width = self.upper - self.lower
        room = tolerance * (np.abs(x) + np.where(np.isfinite(width), width, 1.0))
        return np.all((x >= self.lower - room) & (x <= self.upper + room), axis=1)

    def _nearest(self, x: Array) -> Array:
        """Return what a noisy record of each choice is rounded to."""
        return np.clip(x, self.lower, self.upper)
