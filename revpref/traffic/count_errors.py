"""Traffic counts as a likelihood: errors in proportion to the flow, with little weight on the gross ones."""

import numpy as np

from revpref.core.observations import Observations, seen_cells
from revpref.support.arrays import Array
from revpref.traffic.variants import count_units

_GROSS = 3.0  # In standard deviations. Beyond it, Huber's loss grows only linearly.
_QUIET_LINK = 0.05  # Of a typical count.


class Counts:
    """Rounds with equal tolls have the same equilibrium, so they are grouped."""

    def __init__(self, seen: Observations) -> None:
        counted = seen_cells(seen)
        kept = counted.any(axis=1)
        self.counted = counted[kept]
        self.counts = np.where(counted, seen.choices, 0.0)[kept]
        self.tolls, group = np.unique(seen.prices[kept] + 0.0, axis=0, return_inverse=True)
        self.rounds = np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(np.bincount(group.ravel()))[:-1])
        self.cells = int(self.counted.sum())
        self.typical = float(self.counts.sum() / self.cells)
        self.mean_counts = self.counts.sum(axis=0) / np.maximum(self.counted.sum(axis=0), 1)

    def mean_of(self, flows: Array) -> Array:
        """Average a row of flows per group over the rounds in which each link was counted."""
        times_counted = np.array([self.counted[rounds].sum(axis=0) for rounds in self.rounds])
        return np.sum(times_counted * flows, axis=0) / np.maximum(times_counted.sum(axis=0), 1)

    def units(self, group: int, flows: Array) -> Array:
        """A unit that followed the counts themselves would favour low ones. They matter only far above the flow."""
        return count_units(np.maximum(flows, self.counts[self.rounds[group]] / 2), self.typical)

    def weights(self, group: int, flows: Array, noise: float, misfits: Array | float = 0.0) -> Array:
        """Return each count's weight in the squared error, at a noise of 1, if ``flows`` are about right.

        ``misfits`` are the sizes of errors that the group's rounds share, also at a noise of 1.
        """
        counts, times_counted = self.counts[self.rounds[group]], self.counted[self.rounds[group]].sum(axis=0)
        units = np.hypot(self.units(group, flows), np.sqrt(times_counted) * misfits)
        surprise = np.abs(flows - counts) / (units * _GROSS * noise)
        return self.counted[self.rounds[group]] / (units**2 * np.maximum(surprise, 1))

    def errors(self, group: int, flows: Array) -> Array:
        return flows - self.counts[self.rounds[group]]

    def relative_error(self, flows: list[Array], sound: Array) -> float:
        """Return the root mean square of the errors on the ``sound`` links, each over its link's mean count."""
        errors = [self.errors(group, flow) * self.counted[self.rounds[group]] for group, flow in enumerate(flows)]
        shares = np.vstack(errors) / np.maximum(self.mean_counts, _QUIET_LINK * self.typical)
        return float(np.sqrt(np.sum(shares[:, sound] ** 2) / self.counted[:, sound].sum()))

    def mean_errors(self, group: int, flows: Array) -> tuple[Array, Array, Array]:
        """Return the links that a group's rounds count, their mean errors, and those errors' size at a noise of 1."""
        counted = self.counted[self.rounds[group]]
        links = np.flatnonzero(counted.any(axis=0))
        times_counted = counted[:, links].sum(axis=0)
        errors = np.sum(self.errors(group, flows) * counted, axis=0)[links] / times_counted
        return links, errors, np.linalg.norm(self.units(group, flows) * counted, axis=0)[links] / times_counted
