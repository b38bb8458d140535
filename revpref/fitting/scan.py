"""The scan of all pairs: which planes rise highest at each point?

Points are halved recursively in k-d order. Each half keeps only the planes that could still win somewhere
in its bounding box, so nothing that matters is skipped, and no large points x planes array exists.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from revpref.support.arrays import EPS, Array, row_dots
from revpref.support.compiled import always_compiled, on_all_cores

MOST_ROWS_IN_NUMPY = 200
"""Up to here numpy on a full table is about as quick as the kernels, and has nothing to compile."""
_TILE = 64
_BLOCK = 64  # Planes per matrix product: few enough to stay in the cache, and for BLAS to use one thread.
_LANES = 16
_PAYING_SHARE = 0.8  # Halving a box pays while it leaves less than this share of the planes.
_SINGLE_EPS = float(np.finfo(np.float32).eps)
_HUGE = 1e30  # Sums of such numbers fit in single precision. Cutting terms off here keeps out -inf, and so NaN.
_PAIRS_PER_TASK = 400_000_000
_PAIRS_FOR_ONE_THREAD = 1_000_000
_LEAST_TASKS = 16  # Fixed, so that results do not depend on the number of cores.


def spatial_order(points: Array) -> Array:
    """Return an order in which halving any run of rows cuts space in two."""
    return np.asarray(cKDTree(points, leafsize=16, copy_data=False).indices)


def _rough_planes(slopes: Array, offsets: Array) -> Array:
    """Return rows (slope, offset, 1) in single precision, with each offset raised by the plane's share of the error.

    A product with (point, 1, -floor) errs by under (d + 4) eps (|slope|^2 / 2 + |offset| + |point|^2 / 2 + |floor|).
    """
    offsets, d = np.maximum(offsets, -_HUGE), slopes.shape[1]
    errors = (d + 4) * _SINGLE_EPS * (row_dots(slopes, slopes) / 2 + np.abs(offsets)) + 1 / _HUGE
    rough = np.ones((len(slopes), d + 2), np.float32)
    rough[:, :d] = slopes
    rough[:, d] = np.where(offsets < _HUGE, offsets + errors, np.inf)
    return rough


@dataclass(frozen=True)
class Hits:
    """Pairs of a point and a plane, with the plane's height there. Each point's highest comes first."""

    points: Array
    planes: Array
    heights: Array


class Scanner:
    """Fixed points and slopes, scanned under changing offsets. A point ignores planes with its owner."""

    def __init__(self, points: Array, point_owners: Array, slopes: Array, plane_owners: Array, order: Array) -> None:
        """``order`` is the points' ``spatial_order``."""
        self._order = order
        self._dimension = points.shape[1]
        self._points, self._slopes = points[self._order], np.ascontiguousarray(slopes)
        self._point_owners, self._plane_owners = point_owners[self._order], plane_owners

    def highest(self, offsets: Array, floors: Array, keep: int, among: Array | None = None) -> Hits:
        """Find planes above each point's floor: the highest for certain, and ``keep - 1`` good runners-up.

        ``among`` masks the planes to try; by default, all.
        """
        count = len(self._points)
        planes, heights = np.full((count, keep), -1, np.int32), np.empty((count, keep))
        heights[:] = floors[self._order, None]
        tried = np.arange(len(offsets)) if among is None else np.flatnonzero(among)
        if max(count, len(offsets)) <= MOST_ROWS_IN_NUMPY:
            self._fill_from_table(offsets, tried, heights, planes)
        else:
            self._fill_by_halving(offsets, tried, heights, planes)
        filled = np.flatnonzero(planes.ravel() >= 0)
        return Hits(self._order[filled // keep], planes.ravel()[filled].astype(np.int64), heights.ravel()[filled])

    def _fill_from_table(self, offsets: Array, tried: Array, heights: Array, planes: Array) -> None:
        table = self._points @ self._slopes[tried].T + offsets[tried]
        table[self._point_owners[:, None] == self._plane_owners[tried]] = -np.inf
        rows = np.arange(len(table))
        for rank in range(min(planes.shape[1], len(tried))):
            top = table.argmax(axis=1)
            above = table[rows, top] > heights[:, rank]
            planes[above, rank], heights[above, rank] = tried[top[above]], table[rows, top][above]
            table[rows, top] = -np.inf

    def _fill_by_halving(self, offsets: Array, tried: Array, heights: Array, planes: Array) -> None:
        count = len(self._points)
        data = self._points, self._point_owners, self._slopes, offsets, self._plane_owners

        def narrowed(task: tuple[int, int, Array]) -> tuple[int, int, Array]:
            survivors = _survivors(*data, heights, *task)
            return task if len(survivors) > 0.9 * len(task[2]) else (task[0], task[1], survivors)

        rough = _rough_planes(self._slopes, offsets)
        tasks = [(0, count, tried.astype(np.int32))]
        while count * len(tried) > _PAIRS_FOR_ONE_THREAD and count > 2 * _TILE * len(tasks):
            largest = max((end - start) * len(candidates) for start, end, candidates in tasks)
            if len(tasks) >= _LEAST_TASKS and largest * self._dimension <= _PAIRS_PER_TASK:
                break
            if len(tasks) >= _LEAST_TASKS:
                tasks = on_all_cores(narrowed, tasks)
            cuts = [(start, (start + end) // 2, end, candidates) for start, end, candidates in tasks]
            tasks = [half for a, b, c, candidates in cuts for half in ((a, b, candidates), (b, c, candidates))]
        on_all_cores(lambda task: _descend(*data, rough, heights, planes, *task), tasks)


@always_compiled
def _survivors(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array,
    heights: Array, start: int, end: int, candidates: Array,
) -> Array:  # fmt: skip
    """Drop the planes that, all over these points' box, stay under the floors or under a known rival."""
    if len(candidates) < 3:
        return candidates
    d = points.shape[1]
    low, high = points[start].copy(), points[start].copy()
    for i in range(start, end):
        for k in range(d):
            low[k], high[k] = min(low[k], points[i, k]), max(high[k], points[i, k])
    centre, radius = (low + high) / 2, (high - low) / 2
    at_centre = np.empty(len(candidates))
    leader, rival, top, second = -1, -1, -np.inf, -np.inf
    for slot in range(len(candidates)):
        j = np.uint32(candidates[slot])
        height = offsets[j]
        for k in range(d):
            height += slopes[j, k] * centre[k]
        at_centre[slot] = height
        if height > second:
            if height > top:
                if leader >= 0 and plane_owners[leader] != plane_owners[j]:
                    rival, second = leader, top
                leader, top = int(j), height
            elif plane_owners[leader] != plane_owners[j]:
                rival, second = int(j), height
    if rival < 0:
        return candidates

    lift, size = np.inf, abs(offsets[leader]) + abs(offsets[rival])
    for k in range(d):
        size += (abs(slopes[leader, k]) + abs(slopes[rival, k])) * (abs(centre[k]) + radius[k])
    for i in range(start, end):
        allowed = rival if point_owners[i] == plane_owners[leader] else leader
        led, known = offsets[leader], offsets[allowed]
        for k in range(d):
            led += slopes[leader, k] * points[i, k]
            known += slopes[allowed, k] * points[i, k]
        lift = min(lift, max(known, heights[i, -1]) - led)
    needed = top + lift - 4 * (d + 2) * EPS * size
    tilt = slopes[leader].copy()
    kept, count = np.empty(len(candidates), np.int32), 0
    for slot in range(len(candidates)):
        j = np.uint32(candidates[slot])
        reach = at_centre[slot]
        for k in range(d):
            reach += abs(slopes[j, k] - tilt[k]) * radius[k]
        kept[count] = j
        count += reach >= needed
    return kept[:count]


@always_compiled
def _descend(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array, rough: Array,
    heights: Array, planes: Array, first: int, last: int, everything: Array,
) -> None:  # fmt: skip
    pending = [(first, last, everything, True)]
    while pending:
        start, end, candidates, paying = pending.pop()
        size = end - start
        if paying or size >= 8 * _TILE:
            before = len(candidates)
            candidates = _survivors(
                points, point_owners, slopes, offsets, plane_owners, heights, start, end, candidates
            )
            paying = len(candidates) < _PAYING_SHARE * before  # In high dimension, boxes rule out nothing.
        if size > (2 if paying else 4) * _TILE:
            pending.append((start, (start + end) // 2, candidates, paying))
            pending.append(((start + end) // 2, end, candidates, paying))
        else:
            _compare(
                points, point_owners, slopes, offsets, plane_owners, rough, heights, planes, start, end, candidates
            )


@always_compiled
def _compare(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array, rough: Array,
    heights: Array, planes: Array, start: int, end: int, candidates: Array,
) -> None:  # fmt: skip
    """Try every candidate at every point. The loops over points compile to vector instructions.

    A matrix product in single precision overstates how far each plane tops each floor. A plane's heights are worked
    out in full unless all those figures are negative, so the result does not depend on that product's rounding.
    """
    d, keep, count = points.shape[1], planes.shape[1], len(candidates)
    size, share = -(-(end - start) // _LANES) * _LANES, (d + 4) * _SINGLE_EPS
    tile, rough_tile = np.zeros((d, size)), np.zeros((d + 2, size), np.float32)
    floors, squares, level = np.full(size, _HUGE), np.zeros(size), np.empty(size)
    for i in range(end - start):
        floors[i], rough_tile[d, i] = heights[start + i, keep - 1], 1.0
        for k in range(d):
            tile[k, i] = rough_tile[k, i] = points[start + i, k]
            squares[i] += tile[k, i] ** 2
    block = np.zeros((_BLOCK, d + 2), np.float32)
    chosen = np.empty(_BLOCK, np.uint32)
    excess = np.empty((_BLOCK, size), np.float32)
    signs = excess.view(np.int32)
    # A stride through the candidates raises the floors early; in spatial order they would creep up.
    stride, slot = int(0.618 * count) | 1, 0
    while count and np.gcd(stride, count) > 1:
        stride += 1
    for done in range(0, count, _BLOCK):
        filled = min(_BLOCK, count - done)
        for b in range(filled):
            chosen[b] = j = np.uint32(candidates[slot])
            slot += stride - count * (slot + stride >= count)
            for k in range(d + 2):
                block[b, k] = rough[j, k]
        for i in range(size):
            floor = min(floors[i], _HUGE)
            rough_tile[d + 1, i] = share * (squares[i] / 2 + abs(floor)) - floor
        np.dot(block, rough_tile, excess)
        for b in range(filled):
            common_sign = np.int32(-1)
            for i in range(size):
                common_sign = np.int32(common_sign & signs[b, i])
            if common_sign < 0:
                continue
            j, above = chosen[b], 0
            offset = offsets[j]
            for i in range(size):
                level[i] = offset
            for k in range(d):
                slope = slopes[j, k]
                for i in range(size):
                    level[i] += slope * tile[k, i]
            for i in range(size):
                above += level[i] > floors[i]
            for i in range(end - start):
                if not above:
                    break
                if level[i] > floors[i]:
                    row, rank, above = start + i, keep - 1, above - 1
                    if point_owners[row] != plane_owners[j]:
                        while rank and heights[row, rank - 1] < level[i]:
                            heights[row, rank], planes[row, rank] = heights[row, rank - 1], planes[row, rank - 1]
                            rank -= 1
                        heights[row, rank], planes[row, rank] = level[i], j
                        floors[i] = heights[row, keep - 1]
