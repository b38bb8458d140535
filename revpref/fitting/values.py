"""Fitting function values alone (Appendix B): one small linear program per point."""

from dataclasses import dataclass

import numpy as np

from revpref.numerics.linear import Infeasible, LinearProgram
from revpref.support.arrays import Array, spread
from revpref.support.progress import Status


@dataclass(frozen=True)
class Envelope:
    """The highest convex function under the values, and the margin of system (15)."""

    heights: Array
    gradients: Array
    margin: float
    witness: Array
    """The row that stands highest above a mix of other rows, then those rows."""


def lower_envelope(x: Array, values: Array, status: Status) -> Envelope:
    count, width = x.shape
    unit, level = spread(x), values - values.mean()
    points = np.column_stack([(x - x.mean(axis=0)) / unit, np.ones(count)])
    mixes = LinearProgram(points.T.copy(), 0.0, 0.0, 0.0, np.inf)
    heights, gradients = values.copy(), np.zeros(x.shape)
    margin, witness = np.inf, np.zeros(0, int)
    for row in range(count):
        status(f"Fitting values: row {row:,} of {count:,}")
        for k, target in enumerate(points[row]):
            mixes.bound_row(k, target, target)
        mix = mixes.minimize(level)
        heights[row] += min(mix @ (values - values[row]), 0.0)
        gradients[row] = mixes.duals[:width] / unit
        if mix[row] > 0:  # The row is on the envelope: see how far above it the others pass.
            mixes.bound_column(row, 0.0, 0.0)
            try:
                mix = mixes.minimize(level)
            except Infeasible:  # A corner of the data can have any value.
                continue
            finally:
                mixes.bound_column(row, 0.0, np.inf)
        if (clearance := float(mix @ (values - values[row]))) < margin:
            margin, witness = clearance, np.r_[row, np.flatnonzero(mix > 1e-12)]
    return Envelope(heights, gradients, margin, witness)
