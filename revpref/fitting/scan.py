"""The scan of all pairs: which planes rise highest at each point?

Points are halved recursively in k-d order. Each half keeps only the planes that could still win somewhere
in its bounding box, so nothing that matters is skipped, and no points x planes array exists.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from revpref.support.arrays import EPS, Array
from revpref.support.compiled import kernel, on_all_cores

_TILE = 32
_PAIRS_PER_TASK = 400_000_000
_PAIRS_FOR_ONE_THREAD = 1_000_000
_LEAST_TASKS = 16  # Fixed, so that results do not depend on the number of cores.


def spatial_order(points: Array) -> Array:
    """Return an order in which halving any run of rows cuts space in two."""
    return np.asarray(cKDTree(points, leafsize=16, copy_data=False).indices)


def _padded(rows: Array) -> Array:
    """The inner loop takes four columns at a time."""
    padded = np.zeros((len(rows), -(-rows.shape[1] // 4) * 4))
    padded[:, : rows.shape[1]] = rows
    return padded


@dataclass(frozen=True)
class Hits:
    """Pairs of a point and a plane, with the plane's height there. Each point's highest comes first."""

    points: Array
    planes: Array
    heights: Array


class Scanner:
    """Fixed points and slopes, scanned under changing offsets. A point ignores planes with its owner."""

    def __init__(self, points: Array, point_owners: Array, slopes: Array, plane_owners: Array) -> None:
        self._order = spatial_order(points)
        self._dimension = points.shape[1]
        self._points, self._slopes = _padded(points[self._order]), _padded(slopes)
        self._point_owners, self._plane_owners = point_owners[self._order], plane_owners

    def highest(self, offsets: Array, floors: Array, keep: int, among: Array | None = None) -> Hits:
        """Find planes above each point's floor: the highest for certain, and ``keep - 1`` good runners-up.

        ``among`` masks the planes to try; by default, all.
        """
        count = len(self._points)
        planes, heights = np.full((count, keep), -1, np.int32), np.empty((count, keep))
        heights[:] = floors[self._order, None]
        data = self._points, self._point_owners, self._slopes, offsets, self._plane_owners, self._dimension

        def narrowed(task: tuple[int, int, Array]) -> tuple[int, int, Array]:
            survivors = _survivors(*data, heights, *task)
            return task if len(survivors) > 0.9 * len(task[2]) else (task[0], task[1], survivors)

        tried = np.arange(len(offsets)) if among is None else np.flatnonzero(among)
        tasks = [(0, count, tried.astype(np.int32))]
        while count * len(tried) > _PAIRS_FOR_ONE_THREAD and count > 2 * _TILE * len(tasks):
            largest = max((end - start) * len(candidates) for start, end, candidates in tasks)
            if len(tasks) >= _LEAST_TASKS and largest * self._dimension <= _PAIRS_PER_TASK:
                break
            if len(tasks) >= _LEAST_TASKS:
                tasks = on_all_cores(narrowed, tasks)
            cuts = [(start, (start + end) // 2, end, candidates) for start, end, candidates in tasks]
            tasks = [half for a, b, c, candidates in cuts for half in ((a, b, candidates), (b, c, candidates))]
        on_all_cores(lambda task: _descend(*data, heights, planes, *task), tasks)
        found = np.flatnonzero(planes.ravel() >= 0)
        return Hits(self._order[found // keep], planes.ravel()[found].astype(np.int64), heights.ravel()[found])


@kernel
def _survivors(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array, d: int,
    heights: Array, start: int, end: int, candidates: Array,
) -> Array:  # fmt: skip
    """Drop the planes that, all over these points' box, stay under the floors or under a known rival."""
    if len(candidates) < 3:
        return candidates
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


@kernel
def _descend(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array, d: int,
    heights: Array, planes: Array, first: int, last: int, everything: Array,
) -> None:  # fmt: skip
    pending = [(first, last, everything, True)]
    while pending:
        start, end, candidates, paying = pending.pop()
        size = end - start
        if paying or size >= 16 * _TILE:
            before = len(candidates)
            candidates = _survivors(
                points, point_owners, slopes, offsets, plane_owners, d, heights, start, end, candidates
            )
            paying = len(candidates) < 0.8 * before  # In high dimension, boxes rule out nothing.
        if size > (2 if paying else 8) * _TILE:
            pending.append((start, (start + end) // 2, candidates, paying))
            pending.append(((start + end) // 2, end, candidates, paying))
        else:
            _compare(points, point_owners, slopes, offsets, plane_owners, heights, planes, start, end, candidates)


@kernel
def _compare(
    points: Array, point_owners: Array, slopes: Array, offsets: Array, plane_owners: Array,
    heights: Array, planes: Array, start: int, end: int, candidates: Array,
) -> None:  # fmt: skip
    """Try every candidate at every point. The loops over points compile to vector instructions."""
    width, keep = points.shape[1], planes.shape[1]
    size = -(-(end - start) // 16) * 16
    tile, floors, level = np.zeros((width, size)), np.full(size, np.inf), np.zeros(size)
    for i in range(end - start):
        floors[i] = heights[start + i, keep - 1]
        for k in range(width):
            tile[k, i] = points[start + i, k]
    # A stride through the candidates raises the floors early; in spatial order they would creep up.
    stride = int(0.618 * len(candidates)) | 1
    while np.gcd(stride, len(candidates)) > 1 and len(candidates):
        stride += 1
    slot = 0
    for _ in range(len(candidates)):
        j = np.uint32(candidates[slot])
        slot += stride
        if slot >= len(candidates):
            slot -= len(candidates)
        offset, above = offsets[j], 0
        for k in range(0, width, 4):
            a, b, c, e = slopes[j, k], slopes[j, k + 1], slopes[j, k + 2], slopes[j, k + 3]
            if k == 0:
                for i in range(size):
                    level[i] = offset + (a * tile[0, i] + b * tile[1, i] + c * tile[2, i] + e * tile[3, i])
            else:
                for i in range(size):
                    level[i] += a * tile[k, i] + b * tile[k + 1, i] + c * tile[k + 2, i] + e * tile[k + 3, i]
        for i in range(size):
            above += level[i] > floors[i]
        i = 0
        while above:
            if level[i] > floors[i]:
                above -= 1
                row, rank = start + i, keep - 1
                if point_owners[row] != plane_owners[j]:
                    while rank and heights[row, rank - 1] < level[i]:
                        heights[row, rank], planes[row, rank] = heights[row, rank - 1], planes[row, rank - 1]
                        rank -= 1
                    heights[row, rank], planes[row, rank] = level[i], j
                    floors[i] = heights[row, keep - 1]
            i += 1
