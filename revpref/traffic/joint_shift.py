"""Moving the flow of all pairs at once, to the minimum of a quadratic model of the cost.

Tens of thousands of routes may be in use, but they differ on a few thousand stretches of road. So the model is solved
through its dual, which has a variable per stretch: by proximal steps of growing reach, each found by Newton's method
(Li, Sun and Toh 2018). Unlike an interior-point method, that empties routes exactly, so they do not pile up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import brentq

from revpref.support.arrays import Array
from revpref.traffic.paths import Paths, side_routes

_MOST_STRETCHES = 5000
_FIRST_REACH, _REACH_GROWTH = 0.1, 10.0
_PROXIMAL_STEPS, _NEWTON_STEPS = 12, 30
_ACCURACY = 1e-5  # Of the excess cost.


@dataclass(frozen=True, eq=False)
class _Model:
    """Shifts s onto the side routes change the cost by extra_costs.s + |loading' s|^2 / 2."""

    extra_costs: Array
    loading: Any
    lowest: Array
    highest: Array


def shift_jointly(paths: Paths, costs: Array, slopes: Array, excess: float) -> bool:
    """Move flow among ``paths``, and say whether that could be done. ``excess`` is what dearer paths now waste."""
    # Moving a trip from path mains[k] to path sides[k] adds row k of cycles to the link flows.
    sides, mains, first, links, signs = side_routes(paths, len(costs), 0.0)
    cycles = sparse.csr_array((signs.astype(float), links.astype(np.int64), first), shape=(len(sides), len(costs)))
    # Links that every detour treats alike form one stretch of road, with the sum of their slopes.
    kept, stretch = _distinct_rows(cycles.T)
    if len(kept) > _MOST_STRETCHES or not (abs(cycles) @ slopes).any():
        return False
    loading = cycles[:, kept] @ sparse.diags_array(np.sqrt(np.bincount(stretch, slopes)))
    equal_shares = paths.flows[mains] / np.bincount(mains)[mains]
    shifts = _best_shifts(_Model(cycles @ costs, loading, -paths.flows[sides], equal_shares), _ACCURACY * excess)
    paths.flows[sides] += shifts
    paths.flows[:] = np.maximum(paths.flows - np.bincount(mains, shifts, len(paths.flows)), 0)
    return bool(shifts.any())


def _best_shifts(model: _Model, tolerance: float) -> Array:
    """Return the last proximal step that was solved, each of which improves on the one before."""
    loading, room = model.loading, model.highest - model.lowest
    distinct, detour = _distinct_rows(loading.sign())
    detours = loading[distinct]
    reach = _FIRST_REACH * room / np.mean(room * loading.power(2).sum(axis=1))
    shifts, dual = np.zeros(len(room)), np.zeros(loading.shape[1])
    proximal_steps = newton_steps = 0
    while proximal_steps < _PROXIMAL_STEPS and newton_steps < _NEWTON_STEPS:
        unbounded = shifts - reach * (model.extra_costs + loading @ dual)
        bounded = np.clip(unbounded, model.lowest, model.highest)
        gradient = loading.T @ bounded - dual
        if gradient @ gradient <= tolerance:
            shifts, reach = bounded, reach * _REACH_GROWTH
            proximal_steps += 1
            continue
        free_reach = np.bincount(detour, reach * (bounded == unbounded))
        curvature = (detours.T @ (sparse.diags_array(free_reach) @ detours)).toarray()
        curvature.flat[:: len(curvature) + 1] += 1 + 1e-13 * curvature.diagonal()
        factor = linalg.cho_factor(curvature, overwrite_a=True, check_finite=False)
        direction = linalg.cho_solve(factor, gradient, check_finite=False)
        dual = dual + _step_length(model, unbounded, reach, dual, direction) * direction
        newton_steps += 1
    return shifts


def _step_length(model: _Model, unbounded: Array, reach: Array, dual: Array, direction: Array) -> float:
    change = model.loading @ direction

    def slope(length: float) -> float:
        shifts = np.clip(unbounded - length * reach * change, model.lowest, model.highest)
        return float(change @ shifts - direction @ (dual + length * direction))

    return brentq(slope, 0, 1, xtol=1e-12, rtol=1e-3) if slope(1) < 0 < slope(0) else 1.0


def _distinct_rows(signs: Any) -> tuple[Array, Array]:
    """Group the rows of a matrix of signs that are equal or opposite. Return one row of each group, and the groups."""
    keys = np.random.default_rng(0).integers(2**40, size=signs.shape[1]).astype(float)  # Their sums are exact.
    return np.unique(np.abs(signs @ keys), return_index=True, return_inverse=True)[1:]
