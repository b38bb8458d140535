"""LP (8) as a graph: a node per plane, and an arc for each plane that must stay under another's point.

With planes b_g + p_g.x, the arc from g to the owner h of row i demands b_h >= b_g + (p_g - p_h).x_i + margin.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from revpref.fitting.howard import arc_weights
from revpref.fitting.scan import Scanner, spatial_order
from revpref.support.arrays import EPS, Array, row_dots
from revpref.support.errors import InputError


@dataclass(frozen=True)
class Units:
    """A change of origin and units that alters no cycle's weight, but for the factor ``scale``."""

    x_origin: Array
    p_origin: Array
    x_unit: Array
    p_unit: Array
    varying: Array
    scale: float
    """The sum over goods of sd(x) sd(p)."""

    @classmethod
    def of(cls, x: Array, p: Array) -> "Units":
        if max(np.abs(x).max(), np.abs(p).max()) > 1e140:
            raise InputError("numbers above 1e140 overflow when multiplied. Use larger units.")
        # Centring on an observed value keeps constant columns and grids exact.
        x_origin, p_origin = (np.partition(side, len(side) // 2, axis=0)[len(side) // 2] for side in (x, p))
        x_sd, p_sd = (x - x_origin).std(axis=0), (p - p_origin).std(axis=0)
        varying = x_sd * p_sd > 0
        if not varying.any():
            return cls(x_origin, p_origin, np.full(1, np.inf), np.full(1, np.inf), np.arange(1), 0.0)
        scale = float(x_sd @ p_sd)
        x_unit = np.sqrt(scale) * np.sqrt(x_sd[varying]) / np.sqrt(p_sd[varying])
        return cls(x_origin, p_origin, x_unit, scale / x_unit, np.flatnonzero(varying), scale)

    def x(self, x: Array) -> Array:
        return np.ascontiguousarray((x - self.x_origin)[:, self.varying] / self.x_unit)

    def p(self, p: Array) -> Array:
        return np.ascontiguousarray((p - self.p_origin)[:, self.varying] / self.p_unit)


def rounding_error(x: Array, p: Array) -> float:
    """Bound the error of comparing two planes at a point, in standard units."""
    return 4 * EPS * max(float(np.sqrt(row_dots(x, x).max() * row_dots(p, p).max())), 1.0)


@dataclass(frozen=True)
class Arcs:
    tails: Array
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Arcs") -> "Arcs":
        return Arcs(np.r_[self.tails, other.tails], np.r_[self.rows, other.rows])

    def without(self, known: "Arcs", row_count: int) -> "Arcs":
        """Return the distinct arcs that are not ``known``, in sorted order."""
        codes = np.setdiff1d(self.tails * row_count + self.rows, known.tails * row_count + known.rows)
        return Arcs(codes // row_count, codes % row_count)


class PlaneGraph:
    """Rows in standard units, each owned by a plane. Rows with one label share a plane."""

    def __init__(self, x: Array, p: Array, labels: Array) -> None:
        self.x = x
        _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
        order = spatial_order(x[firsts])  # Neighbours in space become neighbours in memory.
        self.first_rows = firsts[order]
        self.owners = np.argsort(order)[labels]
        self.points, self.slopes = x[self.first_rows], p[self.first_rows]
        self.count = len(firsts)
        self.rounding = rounding_error(x, p)
        self._rises = row_dots(x, p)

    def weights(self, arcs: Arcs) -> Array:
        return arc_weights(self.x, self.slopes, self.owners, arcs.tails, arcs.rows)

    def heights(self, offsets: Array) -> Array:
        """Return the height of each row's own plane at that row."""
        return offsets[self.owners] + self._rises

    def neighbours(self, keep: int) -> tuple[Arcs, Arcs]:
        """Return arcs between near neighbours and along a chain through all planes, and their opposites."""
        nodes = np.arange(self.count)
        nearness = Scanner(self.x, self.owners, self.points, nodes, self._row_order)
        hits = nearness.highest(-row_dots(self.points, self.points) / 2, np.full(len(self.x), -np.inf), keep)
        chain = np.argsort(self.points[:, 0], kind="stable") if self.x.shape[1] == 1 else nodes
        return self._with_opposites(Arcs(hits.planes, hits.points) + Arcs(chain[:-1], self.first_rows[chain[1:]]))

    def successors(self, keep: int) -> tuple[Arcs, Arcs]:
        """Return arcs from each plane to the next few in spatial order, and their opposites."""
        tails = np.repeat(np.arange(self.count), keep)
        heads = tails + np.tile(np.arange(1, keep + 1), self.count)
        return self._with_opposites(Arcs(tails[heads < self.count], self.first_rows[heads[heads < self.count]]))

    def _with_opposites(self, arcs: Arcs) -> tuple[Arcs, Arcs]:
        return arcs, Arcs(self.owners[arcs.rows], self.first_rows[arcs.tails])

    def violated_into(self, offsets: Array, margin: float, keep: int, tails: Array | None = None) -> Arcs:
        """Return the arcs that miss ``margin`` by most, for each row."""
        hits = self._at_rows.highest(offsets, self.heights(offsets) - margin, keep, tails)
        return Arcs(hits.planes, hits.points)

    def violated_out_of(self, offsets: Array, margin: float, keep: int, heads: Array | None = None) -> Arcs:
        """Return the arcs that miss ``margin`` by most, for each plane: the same scan, on the conjugate."""
        rows = None if heads is None else heads[self.owners]
        hits = self._at_slopes.highest(-self.heights(offsets), -offsets - margin, keep, rows)
        return Arcs(hits.points, hits.planes)

    def slacks(self, arcs: Arcs, offsets: Array) -> Array:
        return offsets[self.owners[arcs.rows]] - offsets[arcs.tails] - self.weights(arcs)

    @cached_property
    def _row_order(self) -> Array:
        return self.first_rows if self.count == len(self.x) else spatial_order(self.x)

    @cached_property
    def _at_rows(self) -> Scanner:
        return Scanner(self.x, self.owners, self.slopes, np.arange(self.count), self._row_order)

    @cached_property
    def _at_slopes(self) -> Scanner:
        return Scanner(self.slopes, np.arange(self.count), self.x, self.owners, spatial_order(self.slopes))
