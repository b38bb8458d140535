"""Projected Newton steps on a box, for many slopes at once.

It needs a third of the interior-point method's steps, but evaluates the function on the bounds, so it leaves
to that method any optimum near an edge where the function ends.
A row is returned only once it meets the optimality conditions.
"""

from typing import Any

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.numerics.response.interior import ROUNDING, STATIONARY, SUFFICIENT_DECREASE
from revpref.support.arrays import Array, row_dots

_MOST_STEPS = 25
_MOST_HALVINGS = 12
_CLEARANCE = 1e-3


def minimize(function: Convex, box: BoxRegion, slopes: Array) -> Array:
    """Return the minimisers over a bounded box, with NaN rows where none could be confirmed."""
    # Where the function ends its slope may be infinite. An optimum that stays off a raised bound does not feel it.
    raised = box.lower <= function.least
    floor = np.where(raised, box.lower + _CLEARANCE * (box.upper - box.lower), box.lower)
    choices = _descend(function, BoxRegion(floor, box.upper), slopes)
    choices[(choices[:, raised] <= floor[raised]).any(axis=1)] = np.nan
    return choices


def _descend(function: Convex, box: BoxRegion, slopes: Array) -> Array:
    choices, rows = np.full(slopes.shape, np.nan), np.arange(len(slopes))
    x = np.tile(box.centre, (len(slopes), 1))
    values = function.convex_value(x)
    for _ in range(_MOST_STEPS):
        gradient = function.convex_gradient(x)
        force, sizes = gradient - slopes, np.abs(gradient) + np.abs(slopes)
        held = ((x <= box.lower) & (force >= 0)) | ((x >= box.upper) & (force <= 0))
        finite = _in_all_goods(np.isfinite(force))
        optimal = finite & _in_all_goods(held | (np.abs(force) <= STATIONARY * sizes))
        choices[rows[optimal]] = x[optimal]
        going = ~optimal & finite & np.isfinite(values)
        if not going.any():
            break
        if not going.all():
            rows, x, values, slopes, force, sizes, held = (
                part.compress(going, axis=0) for part in (rows, x, values, slopes, force, sizes, held)
            )
        try:
            move = _direction(function.convex_hessian(x), force, held, box.upper - box.lower)
        except np.linalg.LinAlgError:
            break
        rounding = ROUNDING * (np.abs(values) + row_dots(sizes, np.abs(x)))
        waiting: Any = slice(None)  # Most rows take the whole step, and a slice copies nothing.
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(x[waiting] + move[waiting] / 2**halvings, box.lower, box.upper)
            step, reached = trial - x[waiting], function.convex_value(trial)
            change = reached - values[waiting] - row_dots(slopes[waiting], step)
            good = change <= rounding[waiting] + SUFFICIENT_DECREASE * np.minimum(row_dots(force[waiting], step), 0)
            x[waiting], values[waiting] = (
                np.where(good[:, None], trial, x[waiting]),
                np.where(good, reached, values[waiting]),
            )
            if not len(waiting := np.arange(len(x))[waiting][~good]):
                break
        values[waiting] = np.nan  # No step helps these rows, so they are given up.
    return choices


def _in_all_goods(marks: Array) -> Array:
    return np.logical_and.reduce(np.ascontiguousarray(marks.T))  # Several times as fast as along short rows.


def _direction(hessian: Array, force: Array, held: Array, width: Array) -> Array:
    """Return Newton's step for the goods that no bound holds, damped so that it stays about within the box."""
    free = 1.0 - held
    system = hessian * np.einsum("ni,nj->nij", free, free)
    np.einsum("nkk->nk", system)[:] += np.where(held, 1.0, np.abs(force) / width)
    return np.linalg.solve(system, -(force * free)[:, :, None])[:, :, 0]
