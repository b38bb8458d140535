"""The best way to spend a budget where no formula gives it, and the prices that support a bundle."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import find_root

from revpref.numerics.black_box import BlackBox
from revpref.numerics.convex import Convex
from revpref.numerics.programs import LinearProgram
from revpref.numerics.regions import Polyhedron, PolytopeRegion, SimplexRegion
from revpref.numerics.responses import best_choices
from revpref.support.arrays import EPS, Array, in_blocks, row_dots, show
from revpref.support.errors import InputError, SolverError, warn

_HALVINGS = 64
_WIDEST_LOG = 300.0  # Of the marginal utility of money.
NEXT_TO_NOTHING = 1e-12
"""A good's budget share when none of it is held, at which its marginal utility is still finite."""
_CORNER = 1e-11
"""A budget share below this is a solver's way to say none."""
_STATIONARY, _ACCEPTED = 1e-11, 1e-6
"""Gaps between the budget shares held and wanted: one that ends the search, and one that it must have reached."""
_DIFFERENCE, _LONGEST_STEP, _ROUNDING = 1e-6, 3.0, 1e-14
_MOST_STEPS = 300
_LEAST_DAMPING, _DAMPING_FALL, _DAMPING_RISE = 1e-3, 3, 10


def above_subsistence(subsistence: Array, shares: Array, prices: Array, budgets: Array) -> Array:
    """Buy ``subsistence``, and split what is left by ``shares``. A good that would fall below 0 drops out."""
    bought = np.ones(prices.shape, bool)
    while True:
        spare = budgets - row_dots(prices, bought * subsistence)
        weights = shares / np.maximum(row_dots(shares, bought.astype(float)), np.finfo(float).tiny)[..., None]
        choices = bought * (subsistence + spare[..., None] * weights / prices)
        if not (dropped := (choices < 0) & (subsistence < 0)).any():
            return choices
        bought &= ~dropped


def by_multiplier(function: Convex, prices: Array, budgets: Array) -> Array:
    """Find the marginal utility of money that spends each budget, where a buyer's demand has a formula."""
    none = np.zeros(prices.shape[1])

    def wanted(logs: Array, rows: Array) -> Array:
        choices = function.closed_form(-np.exp(logs)[:, None] * prices[rows], none, none + np.inf)
        return np.minimum(choices, 2 * budgets[rows, None] / prices[rows])

    def overspent(logs: Array, rows: Array) -> Array:
        """In logs, where it is nearly linear."""
        spent = row_dots(prices[rows], wanted(logs, rows)) / budgets[rows]
        return np.log(np.maximum(spent, np.finfo(float).tiny))

    every = np.arange(len(prices))
    low, high = find_root(overspent, (-_WIDEST_LOG, _WIDEST_LOG), args=(every,), tolerances={"xatol": EPS}).bracket
    # Where utility is linear in a good, demand jumps at the multiplier, and a mix of both sides spends the budget.
    more, less = wanted(low, every), wanted(high, every)
    jump = row_dots(prices, more - less)
    share = np.divide(budgets - row_dots(prices, less), jump, out=np.zeros(len(jump)), where=jump > 0)
    return less + share[:, None] * (more - less)


def on_planes(slopes: Array, intercepts: Array, prices: Array, budgets: Array) -> Array:
    """Maximise the lowest of the planes slopes.x + intercepts, by a linear program."""
    unit = np.exp(np.mean(np.log(budgets[:, None] / prices), axis=0))
    sizes = np.abs(slopes * unit).max(axis=1)
    sizes[sizes == 0] = sizes.max() or 1.0
    level = np.min(intercepts + slopes @ unit / len(unit))
    planes = np.column_stack([-slopes * unit, np.full(len(slopes), np.median(sizes))]) / sizes[:, None]
    rows = np.vstack([np.r_[np.ones(len(unit)), 0], planes])
    limits = np.r_[1, (intercepts - level) / sizes]
    program = LinearProgram(rows, np.r_[1, np.full(len(slopes), -np.inf)], limits, np.r_[0 * unit, -np.inf], np.inf)
    choices = np.empty(prices.shape)
    for row, costs in enumerate(prices * unit / budgets[:, None]):
        program.replace_row(0, np.r_[costs, 0])
        choices[row] = np.maximum(program.minimize(-np.eye(len(unit) + 1)[-1])[:-1], 0) * unit
    return choices


def by_search(function: Convex, lower: Array, upper: Array, prices: Array, budget: float) -> Array:
    """Maximise any quasi-concave utility along one budget, from its values and any gradient that it has."""

    def utility(x: Array) -> float:
        try:
            level = -function.convex_value(x[None])[0]
        except InputError:
            raise
        except (ValueError, ZeroDivisionError):  # As math.log raises, where numpy gives NaN.
            return -np.inf
        return float(level) if np.isfinite(level) else -np.inf

    floor = _least_amounts(utility, lower, budget / prices)
    spare = budget - prices @ floor
    if not spare > 0 or not np.isfinite(utility(floor + spare / prices / len(prices))):
        raise InputError(f"at prices {show(prices)}, a budget of {budget:g} buys nothing with a finite utility.")
    most = spare / prices
    shares = _best_shares(function, utility, floor, most, SimplexRegion(len(prices)))
    if np.any(shares > (caps := np.minimum((upper - floor) / most, 1.0))):
        if caps.sum() < 1:
            raise InputError(f"at prices {show(prices)}, the domain is too small to spend a budget of {budget:g}.")
        whole = np.outer([1.0, -1.0], np.ones(len(prices)))
        shares = _best_shares(function, utility, floor, most, PolytopeRegion(whole, whole[:, 0], 0 * caps, caps))
    choice = floor + most * shares
    if utility(floor + 0.999 * most * shares) > (best := utility(choice)) + 1e-9 * abs(best):
        warn("a consumer spends its whole budget, but this one would rather spend less. Check that utility rises.")
    return choice


def _least_amounts(utility: Callable[[Array], float], lower: Array, plenty: Array) -> Array:
    """Find each good's subsistence: below it, log(x - 2) has no value, and max(x - 2, 0) * y is at its worst."""
    floor, scraps = lower.copy(), lower + NEXT_TO_NOTHING * plenty
    worst = utility(scraps) if utility(plenty) > utility(scraps) else -np.inf
    for k, good in enumerate(np.eye(len(lower), dtype=bool)):
        low, high = scraps[k], plenty[k]
        if utility(np.where(good, 2 * low - lower[k], plenty)) in (worst, -np.inf):
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                starved = utility(np.where(good, middle, plenty)) in (worst, -np.inf)
                low, high = (middle, high) if starved else (low, middle)
            floor[k] = high
    return floor


def _best_shares(
    function: Convex, utility: Callable[[Array], float], floor: Array, most: Array, region: Polyhedron
) -> Array:
    """Search over budget shares, as for a buyer who pays 1 for each share and is refunded that.

    Shares are rescaled to sum to 1, so utility is read on the budget alone, where it is concave near its peak.
    """
    middle = floor + most * region.centre
    changes = [utility(floor + most * (region.centre + corner) / 2) - utility(middle) for corner in np.eye(len(most))]
    unit = max([abs(change) for change in changes if np.isfinite(change)], default=0.0) or 1.0

    def value(shares: Array) -> float:
        return utility(floor + most * shares / shares.sum()) / unit + float(shares.sum())

    def gradient(shares: Array) -> Array:
        mix = shares / shares.sum()
        slopes = -function.convex_gradient((floor + most * mix)[None])[0] * most / (unit * shares.sum())
        return slopes - slopes[mix > 0] @ mix[mix > 0] + 1

    worth = BlackBox(value, gradient if function.has_gradient else None, region, "concave")
    shares = best_choices(worth, region, -np.ones((1, len(most))))[0]
    shares[(shares < _CORNER) & (utility(floor + most * shares * (shares >= _CORNER)) > -np.inf)] = 0.0
    return shares / shares.sum()


def cheapest_logs(
    log_cost: Callable[[Array, Array], Array],
    shares: Callable[[Array, Array], Array],
    cash: Array,
    amounts: Array,
    start: Array,
    ceiling: Array,
) -> Array:
    """Minimise log(cash + prices.amounts) - log_cost over log prices up to ``ceiling``, by damped Newton steps.

    ``shares`` are those wanted, which for homothetic tastes are the gradient of ``log_cost``. Both take log prices and
    the amounts. The objective is quasi-convex in prices, so a stationary point is best.
    """
    count = amounts.shape[1]
    identity = np.eye(count)

    def solve(cash: Array, amounts: Array, logs: Array, ceiling: Array) -> Array:
        def objective(rows: Array, trial: Array) -> Array:
            wealth = cash[rows] + row_dots(np.exp(trial), amounts[rows])
            return np.log(np.where(wealth > 0, wealth, np.nan)) - log_cost(trial, amounts[rows])

        logs, rows = logs.copy(), np.arange(len(logs))
        levels = objective(rows, logs)
        damping = np.ones(len(logs))
        gaps = np.zeros(len(logs))
        for _ in range(_MOST_STEPS):
            held = np.exp(logs[rows]) * amounts[rows]
            held /= (cash[rows] + held.sum(axis=1))[:, None]
            wanted = shares(logs[rows], amounts[rows])
            free = (logs[rows] < ceiling[rows]) | (held > wanted)
            gaps[rows] = np.abs(free * (held - wanted)).max(axis=1)
            if not (going := gaps[rows] > _STATIONARY).any():
                break
            rows, held, wanted, free = rows[going], held[going], wanted[going], free[going]
            nearby = (logs[rows, None] + _DIFFERENCE * identity).reshape(-1, count)
            moved = shares(nearby, amounts[rows].repeat(count, axis=0)).reshape(-1, count, count)
            bend = held[:, :, None] * (identity - held[:, None]) - (moved - wanted[:, None]) / _DIFFERENCE
            # Damping in proportion to the gap vanishes at the optimum, and covers the curvature that logs add.
            bend += identity * (damping[rows] * gaps[rows])[:, None, None]
            bend = np.where(free[:, :, None] & free[:, None], bend, identity)
            steps = row_dots(np.linalg.pinv(bend), (free * (wanted - held))[:, None])
            steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
            trial = np.minimum(logs[rows] + steps, ceiling[rows])
            reached = objective(rows, trial)
            better = reached <= levels[rows] + _ROUNDING * (1 + np.abs(trial).max(axis=1))
            logs[rows[better]], levels[rows[better]] = trial[better], reached[better]
            eased = np.maximum(damping[rows] / _DAMPING_FALL, _LEAST_DAMPING)
            damping[rows] = np.where(better, eased, damping[rows] * _DAMPING_RISE)
        if not gaps.max() <= _ACCEPTED:
            raise SolverError(f"found no prices that support the amounts {show(amounts[np.argmax(gaps)])}.")
        return logs

    return in_blocks(solve, 8 * count**2, cash, amounts, start, ceiling)
