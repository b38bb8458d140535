"""Best responses under a maximum of planes, as linear programs."""

import numpy as np
from scipy import sparse

from revpref.numerics.linear import LinearProgram, Unbounded
from revpref.numerics.planes import MaxOfPlanes
from revpref.numerics.polyhedra import Polyhedron
from revpref.numerics.regions import HullRegion
from revpref.numerics.response.vertex_walk import walk_vertices
from revpref.support.arrays import Array

_MOST_GOODS_WALKED = 20
_ON_BOUND = 1e-13


def planar_choices(function: MaxOfPlanes, domain: HullRegion | Polyhedron, slopes: Array) -> Array:
    """Minimise height - s.x with the height above every plane. Variables are in units of the domain's size."""
    centre, width = domain.centre, domain.upper - domain.lower
    unit = np.where(np.isfinite(width) & (width > 0), width, np.maximum(np.abs(centre), 1.0))
    common = function.tilts.mean(axis=0)
    tilts, heights = (function.tilts - common) * unit * (width > 0), function.heights(centre)
    size = np.abs(tilts).max() or 1.0
    planes = np.column_stack([tilts / size, -np.ones(len(tilts))])
    limits = (heights.max() - heights) / size
    costs = np.column_stack([(common - slopes) * unit * (width > 0) / size, np.ones(len(slopes))])
    lower, upper = (np.r_[(domain.lower - centre) / unit, -np.inf], np.r_[(domain.upper - centre) / unit, np.inf])
    found = np.full(costs.shape, np.nan)

    if isinstance(domain, HullRegion):
        count, goods = domain.points.shape
        mixes = np.vstack([((domain.points - centre) / unit).T, np.ones(count)])
        picks = sparse.diags_array(np.r_[-np.ones(goods), 0.0])
        rows = sparse.block_array([[sparse.csr_array(planes), None], [picks, sparse.csr_array(mixes)]])
        levels = np.r_[np.zeros(goods), 1.0]
        row_bounds = np.r_[np.full(len(planes), -np.inf), levels], np.r_[limits, levels]
        program = LinearProgram(rows, *row_bounds, np.r_[np.full(goods + 1, -np.inf), np.zeros(count)], np.inf)
        weights = np.maximum([program.minimize(np.r_[cost, np.zeros(count)])[-count:] for cost in costs], 0)
        return np.clip(weights @ domain.points / weights.sum(axis=1, keepdims=True), domain.lower, domain.upper)

    walls, wall_limits = domain.inequalities
    room = wall_limits - walls @ centre
    norms = np.abs(walls * unit).max(axis=1, initial=0)
    rows = np.vstack([planes, np.column_stack([walls * unit / norms[:, None], np.zeros(len(walls))])])
    limits = np.r_[limits, room / norms]
    if domain.bounded and domain.dimension <= _MOST_GOODS_WALKED:
        found = walk_vertices(rows, limits, lower[:-1], upper[:-1], costs)
    if len(open_rows := np.flatnonzero(np.isnan(found[:, 0]))):
        program = LinearProgram(rows, -np.inf, limits, lower, upper)
        for row in open_rows:
            try:
                found[row] = program.minimize(costs[row])
            except Unbounded:
                found[row] = np.inf
    z = found[:, :-1]
    x = np.where(
        z <= lower[:-1] + _ON_BOUND,
        domain.lower,
        np.where(z >= upper[:-1] - _ON_BOUND, domain.upper, centre + z * unit),
    )
    return np.where(np.isinf(z), np.inf, x)
