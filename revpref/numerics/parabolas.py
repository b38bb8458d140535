"""Climbing many functions of a few variables at once, from their values alone, by parabolas through three points.

A step that finds nothing higher shrinks, so a kink or a jump is closed in on as by bisection.
"""

from collections.abc import Callable

import numpy as np

from revpref.support.arrays import Array

Heights = Callable[[Array, Array], Array]
"""The heights of the functions with these numbers, each at its own row of points in the unit cube."""
_MOST_SWEEPS = 300
_LONGEST, _SHORTEST_FIRST, _SHORTEST = 0.25, 1e-5, 1e-10
_TRUSTED = 1e-3
"""The longest step over which a parabola is believed that promises no gain."""
_SHARPEST = 100.0
"""A bend beyond this multiple of the heights' size may be a kink."""
_REACH, _SHRINK, _SHRINK_AT_VERTEX = 4, 4, 16


def climb_each(
    heights_at: Heights, points: Array, heights: Array, steps: Array, size: float, gain: float
) -> tuple[Array, Array, Array]:
    """Return the tops, their heights, and whether each is smooth. The height is NaN where a climb did not end.

    A climb ends once no variable promises a ``gain``, which is a share of ``size``.
    """
    points, heights = points.copy(), heights.copy()
    steps = np.repeat(np.clip(steps, _SHORTEST_FIRST, _LONGEST)[:, None], points.shape[1], axis=1)
    smooth, rows = np.zeros(len(points), bool), np.arange(len(points))
    for _ in range(_MOST_SWEEPS):
        if not len(rows):
            break
        ended = np.ones(len(rows), bool)
        for axis in range(points.shape[1]):
            ended &= _step(heights_at, rows, axis, points, heights, steps, size, gain * size)
        smooth[rows[ended]] = steps[rows[ended]].min(axis=1) >= _SHORTEST_FIRST
        rows = rows[~ended]
    heights[rows] = np.nan
    return points, heights, smooth


def _step(
    heights_at: Heights, rows: Array, axis: int, points: Array, heights: Array, steps: Array, size: float, gain: float
) -> Array:
    """Move these rows along one axis, in place, and say which are at their top along it."""
    here, height, step = points[rows, axis], heights[rows], steps[rows, axis]

    def heights_after(which: Array, moves: Array) -> Array:
        moved = points[rows[which]]
        moved[:, axis] += moves
        return heights_at(rows[which], moved)

    # Near an edge, both trials lie on the inner side.
    first = np.where(here + step > 1, -2 * step, step)
    second = np.where(here - step < 0, 2 * step, -step)
    every = np.arange(len(rows))
    rises = heights_after(np.tile(every, 2), np.concatenate([first, second])).reshape(2, -1) - height
    bend = (rises[0] / first - rises[1] / second) / (first - second)
    slope = rises[0] / first - bend * first
    vertex = np.divide(slope, -2 * bend, out=np.sign(slope), where=bend < 0)
    vertex = np.clip(vertex, np.maximum(-here, -_REACH * step), np.minimum(1 - here, _REACH * step))
    promised = vertex * (slope + bend * vertex)
    at_vertex = np.full(len(rows), -np.inf)
    if len(tried := np.flatnonzero(promised > gain)):
        at_vertex[tried] = heights_after(tried, vertex[tried]) - height[tried]
    rises = np.vstack([0 * height, rises, at_vertex])
    taken = np.argmax(rises, axis=0)
    move, rise = np.choose(taken, [0 * step, first, second, vertex]), rises[taken, every]
    points[rows, axis], heights[rows] = here + move, height + rise
    believed = (step <= _TRUSTED) & (np.abs(bend) <= _SHARPEST * size)
    ended = (rise <= gain) & ((believed & (promised <= gain)) | (step <= _SHORTEST))
    shorter = step / np.where((taken == 3) | (promised <= gain), _SHRINK_AT_VERTEX, _SHRINK)
    longer = np.minimum(2 * np.abs(move), _LONGEST)
    onward = (np.abs(move) >= step) & (rise > gain)
    steps[rows, axis] = np.where(ended, step, np.where(onward, longer, shorter))
    return ended
