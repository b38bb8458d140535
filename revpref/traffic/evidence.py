"""What a twin keeps of its data, so that its uncertainty can be worked out later."""

from dataclasses import dataclass

import numpy as np

from revpref.support.arrays import Array, table
from revpref.support.errors import InputError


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
