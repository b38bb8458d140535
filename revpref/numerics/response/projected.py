"""Projected Newton steps on a box, for many slopes at once.

It needs a third of the interior-point method's steps, but evaluates the function on the bounds, so it suits
only functions that are smooth there. A row is returned only once it meets the optimality conditions.
"""

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion
from revpref.numerics.response.interior import ROUNDING, STATIONARY, SUFFICIENT_DECREASE
from revpref.support.arrays import Array, row_dots

_MOST_STEPS = 25
_MOST_HALVINGS = 12


def minimize(function: Convex, box: BoxRegion, slopes: Array) -> Array:
    """Return the minimisers over a bounded box, with NaN rows where none could be confirmed."""
    choices, rows = np.full(slopes.shape, np.nan), np.arange(len(slopes))
    x = np.tile(box.centre, (len(slopes), 1))
    values = function.convex_value(x)
    for _ in range(_MOST_STEPS):
        gradient = function.convex_gradient(x)
        force, sizes = gradient - slopes, np.abs(gradient) + np.abs(slopes)
        held = ((x <= box.lower) & (force >= 0)) | ((x >= box.upper) & (force <= 0))
        finite = np.isfinite(force).all(axis=1)
        optimal = finite & np.all(held | (np.abs(force) <= STATIONARY * sizes), axis=1)
        choices[rows[optimal]] = x[optimal]
        going = ~optimal & finite & np.isfinite(values)
        if not going.any():
            break
        rows, x, values, slopes, force, sizes, held = (
            part[going] for part in (rows, x, values, slopes, force, sizes, held)
        )
        try:
            move = _direction(function.convex_hessian(x), force, held, box.upper - box.lower)
        except np.linalg.LinAlgError:
            break
        rounding = ROUNDING * (np.abs(values) + row_dots(sizes, np.abs(x)))
        waiting = np.arange(len(x))
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(x[waiting] + move[waiting] / 2**halvings, box.lower, box.upper)
            step, reached = trial - x[waiting], function.convex_value(trial)
            change = reached - values[waiting] - row_dots(slopes[waiting], step)
            good = change <= rounding[waiting] + SUFFICIENT_DECREASE * np.minimum(row_dots(force[waiting], step), 0)
            x[waiting[good]], values[waiting[good]] = trial[good], reached[good]
            if not len(waiting := waiting[~good]):
                break
        values[waiting] = np.nan  # No step helps these rows, so they are given up.
    return choices


def _direction(hessian: Array, force: Array, held: Array, width: Array) -> Array:
    """Return Newton's step for the goods that no bound holds, damped so that it stays about within the box."""
    free, goods = ~held, np.arange(force.shape[1])
    system = hessian * (free[:, :, None] & free[:, None, :])
    system[:, goods, goods] += np.where(held, 1.0, np.abs(force) / width)
    return np.linalg.solve(system, -(force * free)[:, :, None])[:, :, 0]
