"""Newton's method for smooth best responses, on many slopes at once. Every row returned meets the KKT conditions.

``minimize`` is an interior-point method. It only visits points strictly inside the bounds, so infinite slopes at the
edge do no harm, and its steps do not depend on the goods' units. ``minimize_on_box`` projects its steps, and needs a
third as many. But it evaluates the function on the bounds, so it gives up near an edge where the function ends.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.regions import BoxRegion, Polyhedron
from revpref.support.arrays import Array, row_dots

_MOST_INTERIOR_STEPS, _MOST_PROJECTED_STEPS = 150, 25
_MOST_INTERIOR_HALVINGS, _MOST_PROJECTED_HALVINGS = 30, 12
_STALLED_HALVINGS, _MOST_STALLS = 15, 3  # A step that is halved so often is a stall.
# The optimality conditions and the constraints must hold to these shares of their terms.
_STATIONARY, _FEASIBLE = 1e-12, 1e-12
# A point is on a bound within these shares of the bound and of the width, which is capped.
_ON_BOUND, _ON_ZERO, _MOST_WIDTH = 1e-13, 1e-22, 1e6
# The rounding error of a value or a force, and of the point itself, as shares of their terms.
_ROUNDING, _POINT_ROUNDING = 1e-14, 1e-15
# Differenced slopes: the relative error that is trusted, the most that reaches other goods, and a force that is none.
_TRUSTED_ERROR, _SHARED_ERROR, _NEGLIGIBLE_FORCE = 1e-5, 1e-8, 1e-11
_SUFFICIENT_DECREASE = 1e-4
_UNRESOLVED = 1e3  # Values cannot judge a step that promises less than this many times their rounding.
_FIRST_BARRIER, _LEAST_BARRIER = 0.05, 1e-200
_PRICE_DRIFT = 1e4  # A bound's price stays within this factor of the central path.
_TO_BOUNDARY = 0.995
_ROW_DAMPING = 1e-18  # Keeps Newton's system regular where constraints repeat.
_CLEARANCE = 1e-3  # Projected steps stay this share of the box away from where the function ends.


class _StandardForm:
    """Variables are the goods that can move, then a slack per inequality; ``rows @ v = levels``."""

    def __init__(self, function: Convex, domain: Polyhedron) -> None:
        self.function, self.centre = function, domain.centre
        self.moving = moving = np.flatnonzero(domain.lower < domain.upper)
        self.goods, slacks = len(moving), len(domain.rows)
        rows = np.vstack([domain.rows, domain.level_rows])
        self.rows = np.hstack([rows[:, moving], np.eye(len(rows), slacks)])
        room = domain.limits - domain.rows @ self.centre
        self.start = np.r_[self.centre[moving], room]
        self.levels = self.rows @ self.start
        self.lower = np.r_[domain.lower[moving], np.zeros(slacks)]
        self.upper = np.r_[domain.upper[moving], room + 2 * np.abs(domain.rows) @ (domain.upper - domain.lower)]
        self.width = self.upper - self.lower
        # Nearer to a bound than this, floats cannot tell a point from the bound.
        sizes = np.r_[np.zeros(self.goods), np.abs(domain.limits) + room]
        self.floors = _ON_BOUND * (np.abs([self.lower, self.upper]) + sizes)
        self.floors += _ON_ZERO * np.minimum(self.width, _MOST_WIDTH)

    def points(self, v: Array) -> Array:
        points = np.tile(self.centre, (len(v), 1))
        points[:, self.moving] = v[:, : self.goods]
        return points

    def gaps(self, v: Array) -> Array:
        return np.stack([v - self.lower, self.upper - v], axis=1)

    def derivatives(self, v: Array) -> tuple[Array, Array, Array]:
        gradient, hessian, error = self.function.derivatives(self.points(v))
        padded_gradient, padded_error = np.zeros((2, *v.shape))
        padded_hessian = np.zeros((*v.shape, v.shape[1]))
        padded_gradient[:, : self.goods] = gradient[:, self.moving]
        padded_error[:, : self.goods] = error[:, self.moving]
        padded_hessian[:, : self.goods, : self.goods] = hessian[:, self.moving[:, None], self.moving]
        return padded_gradient, padded_hessian, padded_error


@dataclass
class _State:
    rows: Array
    slopes: Array
    v: Array
    values: Array
    bound_prices: Array
    row_prices: Array
    barrier: Array
    first_pull: Array
    stalls: Array

    def keep(self, mask: Array) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name)[mask])


def minimize(function: Convex, domain: Polyhedron, slopes: Array) -> Array:
    """Return the minimisers over a bounded domain, with NaN rows where none could be confirmed."""
    problem = _StandardForm(function, domain)
    v = np.tile(problem.start, (len(slopes), 1))
    if not problem.goods:
        return problem.points(v)
    choices = np.full(slopes.shape, np.nan)
    tilts = np.zeros(v.shape)
    tilts[:, : problem.goods] = slopes[:, problem.moving]
    gradient, hessian, error = (np.repeat(part, len(v), axis=0) for part in problem.derivatives(v[:1]))
    pull = np.abs(gradient) + np.abs(tilts)
    barrier = _FIRST_BARRIER * (pull * problem.width).mean(axis=1) + _LEAST_BARRIER
    values = np.repeat(function.convex_value(problem.points(v[:1])), len(v))
    prices = barrier[:, None, None] / problem.gaps(v), np.zeros((len(v), len(problem.rows)))
    state = _State(np.arange(len(v)), tilts, v, values, *prices, barrier, pull, np.zeros(len(v), int))
    for _ in range(_MOST_INTERIOR_STEPS):
        optimal, corner = _judge(problem, state, gradient, hessian, error)
        choices[state.rows[optimal]] = problem.points(corner[optimal])
        going = ~optimal & (state.stalls < _MOST_STALLS) & np.isfinite(hessian.sum(axis=(1, 2)) + gradient.sum(axis=1))
        if not going.any():
            break
        state.keep(going)
        try:
            _interior_step(problem, state, gradient[going], hessian[going], error[going])
        except np.linalg.LinAlgError:
            break
        gradient, hessian, error = problem.derivatives(state.v)
    return choices


def _force_sizes(problem: _StandardForm, state: _State, gradient: Array) -> Array:
    """Return the size of the terms that must cancel in each variable's optimality condition."""
    sizes = np.abs(gradient) + np.abs(state.slopes) + np.abs(state.row_prices) @ np.abs(problem.rows)
    if slacks := sizes.shape[1] - problem.goods:
        per_unit = sizes[:, None, : problem.goods] / np.abs(problem.rows[:slacks, : problem.goods])
        sizes[:, problem.goods :] += np.where(np.isnan(per_unit), np.inf, per_unit).min(axis=2)
    return sizes


def _judge(problem: _StandardForm, state: _State, gradient: Array, hessian: Array, error: Array) -> tuple[Array, Array]:
    """Test the Karush-Kuhn-Tucker conditions; also return the points with binding bounds made exact."""
    gaps = problem.gaps(state.v)
    at_lower, at_upper = np.moveaxis(gaps <= 4 * problem.floors, 1, 0)
    force = gradient - state.slopes + state.row_prices @ problem.rows
    unexplained = np.where(at_lower, -force, np.where(at_upper, force, np.abs(force)))
    sizes = _force_sizes(problem, state, gradient)
    bend = row_dots(np.abs(hessian), np.abs(state.v)[:, None, :]) + np.einsum("nkk->nk", hessian) * gaps.min(axis=1)
    doubt = 2 * error
    if len(problem.rows):  # Errors in one good reach the others through the constraints' prices.
        doubt += sizes * np.minimum(np.nan_to_num(error / sizes), _SHARED_ERROR).max(axis=1, keepdims=True)
    balanced = unexplained <= _STATIONARY * sizes + doubt + _POINT_ROUNDING * bend
    negligible = _NEGLIGIBLE_FORCE * (state.first_pull @ problem.width)[:, None] / problem.width
    tolerated = _TRUSTED_ERROR * sizes + np.where(state.slopes == 0, negligible, 0)
    trusted = (error <= tolerated) | (unexplained < -10 * error)
    drift = np.abs(state.v @ problem.rows.T - problem.levels)
    feasible = drift <= _FEASIBLE * (np.abs(state.v) + np.abs(problem.start)) @ np.abs(problem.rows.T)
    corner = np.where(at_lower, problem.lower, np.where(at_upper, problem.upper, state.v))
    return np.all(balanced & trusted, axis=1) & feasible.all(axis=1), corner


def _interior_step(problem: _StandardForm, state: _State, gradient: Array, hessian: Array, error: Array) -> None:
    gaps, prices = problem.gaps(state.v), state.bound_prices
    targets = np.maximum(state.barrier[:, None, None], prices * problem.floors)
    push = targets / gaps
    force = gradient - state.slopes + state.row_prices @ problem.rows - push[:, 0] + push[:, 1]
    sizes = _force_sizes(problem, state, gradient)
    move, repricing = _interior_direction(problem, state, hessian, (prices / gaps).sum(axis=1), force, sizes)
    decrement = -row_dots(force, move)

    widening = np.stack([move, -move], axis=1)
    price_move = push - prices - prices / gaps * widening
    length = _longest(gaps, widening)
    noise = row_dots(2 * error + _ROUNDING * sizes, np.abs(move))
    linear = state.row_prices @ problem.rows - state.slopes
    allowance = _ROUNDING * (np.abs(state.values) + row_dots(sizes, np.abs(state.v))) + noise
    lowest, highest = problem.lower + problem.floors[0] / 8, problem.upper - problem.floors[1] / 8
    waiting = np.arange(len(move))
    for halvings in range(_MOST_INTERIOR_HALVINGS):
        trial = np.clip(state.v[waiting] + length[waiting, None] * move[waiting], lowest, highest)
        values = problem.function.convex_value(problem.points(trial))
        eased = np.sum(targets[waiting] * np.log(problem.gaps(trial) / gaps[waiting]), axis=(1, 2))
        change = values - state.values[waiting] + row_dots(linear[waiting], trial - state.v[waiting]) - eased
        good = change <= allowance[waiting] - _SUFFICIENT_DECREASE * length[waiting] * decrement[waiting]
        # Below the values' rounding error, a full Newton step is the better judge.
        good |= np.isfinite(values) & (decrement[waiting] <= _UNRESOLVED * allowance[waiting])
        state.v[waiting[good]], state.values[waiting[good]] = trial[good], values[good]
        waiting = waiting[~good]
        if not len(waiting):
            break
        length[waiting] /= 2
        state.stalls[waiting] += halvings + 1 == _STALLED_HALVINGS

    centred = decrement <= 2 * (prices * gaps).sum(axis=(1, 2)) + noise
    state.row_prices += repricing
    balanced_prices = targets / problem.gaps(state.v)
    moved_prices = prices + _longest(prices, price_move)[:, None, None] * price_move
    state.bound_prices = np.clip(moved_prices, balanced_prices / _PRICE_DRIFT, balanced_prices * _PRICE_DRIFT)
    state.barrier *= np.where(centred, np.where(length > 0.9, 0.01, np.where(length > 0.3, 0.2, 1.0)), 1.0)


def _interior_direction(
    problem: _StandardForm, state: _State, hessian: Array, stiffness: Array, force: Array, sizes: Array
) -> tuple[Array, Array]:
    count, width = force.shape
    diagonal = np.einsum("nkk->nk", hessian)
    unit = 1 / np.sqrt(diagonal + stiffness + sizes / problem.width)
    rows = problem.rows * unit[:, None, :]
    row_unit = 1 / np.linalg.norm(rows, axis=2)
    system = np.zeros((count, width + len(problem.rows), width + len(problem.rows)))
    system[:, :width, :width] = hessian * unit[:, :, None] * unit[:, None, :]
    system[:, range(width), range(width)] += (stiffness + _ROUNDING * diagonal) * unit**2
    system[:, width:, :width] = rows * row_unit[:, :, None]
    system[:, :width, width:] = np.swapaxes(system[:, width:, :width], 1, 2)
    system[:, range(width, system.shape[1]), range(width, system.shape[1])] = -_ROW_DAMPING
    sides = np.hstack([-force * unit, (problem.levels - state.v @ problem.rows.T) * row_unit])
    solution = np.linalg.solve(system, sides[:, :, None])[:, :, 0]
    return solution[:, :width] * unit, solution[:, width:] * row_unit


def _longest(levels: Array, moves: Array) -> Array:
    """Return the step, at most 1, that leaves every level a little above zero."""
    return 1 / np.maximum((-moves / levels).max(axis=(1, 2)) / _TO_BOUNDARY, 1.0)


def minimize_on_box(function: Convex, box: BoxRegion, slopes: Array) -> Array:
    """Return the minimisers over a bounded box, with NaN rows where none could be confirmed."""
    # Where the function ends its slope may be infinite. An optimum that stays off a raised bound does not feel it.
    raised = box.lower <= function.least
    floor = np.where(raised, box.lower + _CLEARANCE * (box.upper - box.lower), box.lower)
    choices = _projected_descent(function, BoxRegion(floor, box.upper), slopes)
    choices[(choices[:, raised] <= floor[raised]).any(axis=1)] = np.nan
    return choices


def _projected_descent(function: Convex, box: BoxRegion, slopes: Array) -> Array:
    choices, rows = np.full(slopes.shape, np.nan), np.arange(len(slopes))
    x = np.tile(box.centre, (len(slopes), 1))
    values = function.convex_value(x)
    for _ in range(_MOST_PROJECTED_STEPS):
        gradient = function.convex_gradient(x)
        force, sizes = gradient - slopes, np.abs(gradient) + np.abs(slopes)
        held = ((x <= box.lower) & (force >= 0)) | ((x >= box.upper) & (force <= 0))
        finite = _in_all_goods(np.isfinite(force))
        optimal = finite & _in_all_goods(held | (np.abs(force) <= _STATIONARY * sizes))
        choices[rows[optimal]] = x[optimal]
        going = ~optimal & finite & np.isfinite(values)
        if not going.any():
            break
        if not going.all():
            rows, x, values, slopes, force, sizes, held = (
                part.compress(going, axis=0) for part in (rows, x, values, slopes, force, sizes, held)
            )
        try:
            move = _projected_direction(function.convex_hessian(x), force, held, box.upper - box.lower)
        except np.linalg.LinAlgError:
            break
        rounding = _ROUNDING * (np.abs(values) + row_dots(sizes, np.abs(x)))
        waiting: Any = slice(None)  # Most rows take the whole step, and a slice copies nothing.
        for halvings in range(_MOST_PROJECTED_HALVINGS):
            trial = np.clip(x[waiting] + move[waiting] / 2**halvings, box.lower, box.upper)
            step, reached = trial - x[waiting], function.convex_value(trial)
            change = reached - values[waiting] - row_dots(slopes[waiting], step)
            good = change <= rounding[waiting] + _SUFFICIENT_DECREASE * np.minimum(row_dots(force[waiting], step), 0)
            x[waiting] = np.where(good[:, None], trial, x[waiting])
            values[waiting] = np.where(good, reached, values[waiting])
            if not len(waiting := np.arange(len(x))[waiting][~good]):
                break
        values[waiting] = np.nan  # No step helps these rows, so they are given up.
    return choices


def _in_all_goods(marks: Array) -> Array:
    return np.logical_and.reduce(np.ascontiguousarray(marks.T))  # Several times as fast as along short rows.


def _projected_direction(hessian: Array, force: Array, held: Array, width: Array) -> Array:
    """Return Newton's step for the goods that no bound holds, damped so that it stays about within the box."""
    free = 1.0 - held
    system = hessian * np.einsum("ni,nj->nij", free, free)
    np.einsum("nkk->nk", system)[:] += np.where(held, 1.0, np.abs(force) / width)
    return np.linalg.solve(system, -(force * free)[:, :, None])[:, :, 0]
