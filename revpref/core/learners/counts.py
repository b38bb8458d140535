"""Traffic counts as a likelihood: errors in proportion to the flow, with little weight on the gross ones."""

import numpy as np

from revpref.core.observations import Observations, seen_cells
from revpref.support.arrays import Array
from revpref.traffic.evidence import count_units

_GROSS = 3.0  # In standard deviations. Beyond it, Huber's loss grows only linearly.


class Counts:
    """Rounds with equal tolls have the same equilibrium, so they are grouped."""

    def __init__(self, seen: Observations) -> None:
        counted = seen_cells(seen)
        kept = counted.any(axis=1)
        self.counted, self.counts = counted[kept], np.where(counted, seen.choices, 0.0)[kept]
        self.tolls, group = np.unique(seen.prices[kept] + 0.0, axis=0, return_inverse=True)
        self.rounds = np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(np.bincount(group.ravel()))[:-1])
        self.cells = int(self.counted.sum())
        self.typical = float(self.counts.sum() / self.cells)

    def weights(self, group: int, flows: Array, noise: float) -> Array:
        """Return each count's weight in the squared error, at a noise of 1, if ``flows`` are about right."""
        counts = self.counts[self.rounds[group]]
        # A unit that followed the counts themselves would favour low ones. They matter only where far above the flow.
        units = count_units(np.maximum(flows, counts / 2), self.typical)
        surprise = np.abs(flows - counts) / (units * _GROSS * noise)
        return self.counted[self.rounds[group]] / (units**2 * np.maximum(surprise, 1))

    def errors(self, group: int, flows: Array) -> Array:
        return flows - self.counts[self.rounds[group]]

    def relative_error(self, flows: list[Array]) -> float:
        """Return the root mean square of the errors, each over its link's mean count."""
        means = self.counts.sum(axis=0) / np.maximum(self.counted.sum(axis=0), 1)
        errors = [self.errors(group, own) * self.counted[self.rounds[group]] for group, own in enumerate(flows)]
        return float(np.sqrt(np.sum((np.vstack(errors) / np.maximum(means, 0.05 * self.typical)) ** 2) / self.cells))
