"""Algorithm 1 on convex data: from rows to the verdict and the height of each row's plane."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.fitting import cycle_mean
from revpref.fitting.planes import PlaneGraph, Units
from revpref.numerics.programs import Infeasible, LinearProgram
from revpref.support.arrays import EPS, Array, row_dots, spread
from revpref.support.display import Status

_STRICT_VALUES = 1e-12  # A margin below this share of the values' spread is the LP solver's rounding.
_LEAST_WEIGHT = 1e-12  # A row with less weight is no part of a mix.


@dataclass(frozen=True)
class Verdict:
    rationalizable: bool
    margin: float
    cycle: Array
    heights: Array
    strict_margin: float = 0.0
    """The margin of the distinct rows, where it is positive beyond rounding error."""
    slopes: Array | None = None
    """Each row's gradient, where only values were given."""


def _runs(sorted_rows: Array) -> Array:
    return np.r_[0, np.cumsum(np.any(sorted_rows[1:] != sorted_rows[:-1], axis=1))]


def _sorted_order(rows: Array) -> Array:
    order = np.argsort(rows[:, 0])
    return order if np.all(np.diff(rows[order, 0]) > 0) else np.lexsort(rows.T[::-1])


class Sample:
    """The distinct rows in sorted order, so that nothing computed from them depends on row order."""

    def __init__(self, x: Array, p: Array) -> None:
        rows = np.hstack([p, x])
        order = _sorted_order(rows)
        runs = _runs(rows[order])
        self.position = np.empty(len(x), int)
        self.position[order] = runs
        self.source = order[np.r_[True, np.diff(runs) > 0]]
        self.x, self.p = x[self.source], p[self.source]
        self.units = Units.of(x[order], p[order])
        self.repeats = len(self.source) < len(x)

    def planes(self, labels: Array) -> PlaneGraph:
        return PlaneGraph(self.units.x(self.x), self.units.p(self.p), labels)

    def heights(self, standard_heights: Array) -> Array:
        """Undo the change of units and origin, for every original row."""
        units = self.units
        away = self.x - units.x_origin
        return (units.scale * standard_heights + away @ units.p_origin)[self.position]

    def input_rounding(self, cycle: Array) -> float:
        """Bound how far the last digits of the data could move a cycle's mean."""
        x, p = self.x[cycle], self.p[cycle]
        x_steps = np.abs(x - np.roll(x, -1, axis=0))
        p_steps = np.abs(p - np.roll(p, 1, axis=0))
        return 2 * EPS * float(np.mean(row_dots(np.abs(p), x_steps) + row_dots(np.abs(x), p_steps)))


def fit_gradients(x: Array, p: Array, solver: str, tolerance: float, status: Status) -> Verdict:
    sample = Sample(x, p)
    scale, count = sample.units.scale, len(sample.x)
    search = _searcher(solver, status)
    # Equal gradients force the margin to 0 and leave open where pieces meet, so they share one plane first.
    labels = _runs(sample.p)
    merged = labels[-1] + 1 < count
    planes = sample.planes(labels)
    if planes.count == 1:
        margin = np.inf if len(x) == 1 else 0.0
        return Verdict(True, margin, np.zeros(0, int), sample.heights(np.zeros(count)), 0.0 if merged else np.inf)
    lowest = search(planes)
    worst = lowest
    if merged and lowest.margin < -lowest.rounding:
        worst = search(sample.planes(np.arange(count)))
        if lowest.margin < -tolerance:
            lowest, planes = worst, worst.planes
    offsets, offset_error = cycle_mean.centred(lowest, status)
    margin, cycle = worst.margin, worst.planes.first_rows[worst.cycle]
    # On a line the worst cycle is an adjacent pair, whose weight involves no potentials.
    digits = sample.input_rounding(cycle)
    rounding = digits + (0.0 if planes.x.shape[1] == 1 else scale * offset_error)
    passes = scale * margin >= -max(scale * tolerance, scale * offset_error if merged else 0.0, digits)
    return Verdict(
        rationalizable=passes,
        margin=scale * (min(margin, 0.0) if merged or sample.repeats else margin),
        cycle=sample.source[cycle],
        heights=sample.heights(planes.heights(offsets)),
        strict_margin=scale * margin if scale * margin > rounding and not merged else 0.0,
    )


def _searcher(solver: str, status: Status) -> Callable[[PlaneGraph], cycle_mean.CycleSearch]:
    if solver == "graph":
        return lambda planes: cycle_mean.worst_cycle(planes, status)
    from revpref.fitting import pyomo_margin  # Pyomo is slow to import, and most fits do without it.
    from revpref.numerics.modelled import ModelSolver

    program_solver = ModelSolver(solver)
    return lambda planes: pyomo_margin.worst_cycle(planes, program_solver, status)


def fit_heights(x: Array, p: Array, heights: Array, tolerance: float) -> Verdict:
    """With values and gradients both given nothing is free: one scan finds the worst pair."""
    _, source = np.unique(np.column_stack([x, p, heights]), axis=0, return_index=True)
    if len(source) == 1:
        return Verdict(True, np.inf if len(x) == 1 else 0.0, np.zeros(0, int), heights, np.inf)
    units = Units.of(x[source], p[source])
    away = x[source] - units.x_origin
    level = heights[source] - heights[source[0]] - away @ units.p_origin
    scale = units.scale or 1.0
    planes = PlaneGraph(units.x(x[source]), units.p(p[source]), np.arange(len(source)))
    offsets = (level / scale - planes.heights(np.zeros(len(source))))[planes.first_rows]
    arcs = planes.violated_into(offsets, np.inf, keep=1)
    tails, rows = source[planes.first_rows[arcs.tails]], source[arcs.rows]
    slacks = heights[rows] - heights[tails] - row_dots(p[tails], x[rows] - x[tails])
    worst = int(np.argmin(slacks))
    margin = float(slacks[worst])
    rounding = 8 * EPS * float(np.max(np.abs(heights) + row_dots(np.abs(x), np.abs(p))))
    return Verdict(
        rationalizable=margin >= -tolerance * units.scale - rounding,
        margin=min(margin, 0.0) if len(source) < len(x) else margin,
        cycle=np.array([tails[worst], rows[worst]]),
        heights=heights,
        strict_margin=margin if margin > rounding else 0.0,
    )


def fit_values(x: Array, values: Array, tolerance: float, status: Status) -> Verdict:
    rows, source, position = np.unique(np.column_stack([x, values]), axis=0, return_index=True, return_inverse=True)
    envelope = _lower_envelope(rows[:, :-1], rows[:, -1], status)
    rounding = 100 * EPS * np.abs(values).max()
    return Verdict(
        rationalizable=envelope.margin >= -tolerance * values.std() - rounding,
        margin=min(envelope.margin, 0.0) if len(rows) < len(x) else envelope.margin,
        cycle=source[envelope.witness],
        heights=envelope.heights[position],
        strict_margin=envelope.margin if envelope.margin > _STRICT_VALUES * values.std() + rounding else 0.0,
        slopes=envelope.gradients[position],
    )


@dataclass(frozen=True)
class _Envelope:
    """The highest convex function under the values, and the margin of system (15)."""

    heights: Array
    gradients: Array
    margin: float
    witness: Array
    """The row that stands highest above a mix of other rows, then those rows."""


def _lower_envelope(x: Array, values: Array, status: Status) -> _Envelope:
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
            margin, witness = clearance, np.r_[row, np.flatnonzero(mix > _LEAST_WEIGHT)]
    return _Envelope(heights, gradients, margin, witness)


def fit_customized(
    x: Array, p: Array, sign: float, solver: str, tolerance: float, customize: Callable[[Any], None], status: Status
) -> Verdict:
    """Solve under a user's additions, and judge the intercepts that come out."""
    from revpref.fitting import pyomo_margin
    from revpref.numerics.modelled import ModelSolver

    units = Units.of(x, p)
    scale = units.scale or 1.0
    planes = PlaneGraph(units.x(x), units.p(p), np.arange(len(x)))
    base = scale * planes.heights(np.zeros(len(x))) + (x - units.x_origin) @ units.p_origin
    offsets = pyomo_margin.customized(planes, ModelSolver(solver), customize, sign * base, sign * scale, status)
    alone = fit_gradients(x, p, "graph", tolerance, status)
    inexact = solver != "highs"  # HiGHS hands back a vertex with all its digits.
    if inexact and alone.rationalizable:
        offsets = pyomo_margin.lifted(planes, offsets, min(alone.margin, 0.0) / scale)
    verdict = fit_heights(x, p, base + scale * offsets[planes.owners], tolerance + 1e-9)
    if inexact and verdict.strict_margin < scale * pyomo_margin.solver_error(offsets):
        verdict = replace(verdict, strict_margin=0.0)
    return verdict if alone.rationalizable else replace(verdict, rationalizable=False, cycle=alone.cycle)
