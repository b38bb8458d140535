"""The prices that support a bundle, for a utility that is known only by what it costs."""

from collections.abc import Callable

import numpy as np

from revpref.support.arrays import Array, in_blocks, row_dots, show
from revpref.support.errors import SolverError

_STATIONARY, _ACCEPTED = 1e-11, 1e-6
"""Gaps between the budget shares held and wanted: one that ends the search, and one that it must have reached."""
_DIFFERENCE, _LONGEST_STEP, _ROUNDING = 1e-6, 3.0, 1e-14
_MOST_STEPS = 300


def cheapest_logs(
    log_cost: Callable[[Array], Array],
    shares: Callable[[Array], Array],
    cash: Array,
    amounts: Array,
    start: Array,
    ceiling: Array,
) -> Array:
    """Minimise log(cash + prices.amounts) - log_cost over log prices up to ``ceiling``, by damped Newton steps.

    ``shares`` is the gradient of ``log_cost``. The objective is quasi-convex in prices, so a stationary point is best.
    """
    count = amounts.shape[1]
    identity = np.eye(count)

    def solve(cash: Array, amounts: Array, logs: Array, ceiling: Array) -> Array:
        def objective(rows: Array, trial: Array) -> Array:
            wealth = cash[rows] + row_dots(np.exp(trial), amounts[rows])
            return np.log(np.where(wealth > 0, wealth, np.nan)) - log_cost(trial)

        logs, rows = logs.copy(), np.arange(len(logs))
        levels, damping, gaps = objective(rows, logs), np.ones(len(logs)), np.zeros(len(logs))
        for _ in range(_MOST_STEPS):
            held = np.exp(logs[rows]) * amounts[rows]
            held /= (cash[rows] + held.sum(axis=1))[:, None]
            wanted = shares(logs[rows])
            free = (logs[rows] < ceiling[rows]) | (held > wanted)
            gaps[rows] = np.abs(free * (held - wanted)).max(axis=1)
            if not (going := gaps[rows] > _STATIONARY).any():
                break
            rows, held, wanted, free = rows[going], held[going], wanted[going], free[going]
            moved = shares((logs[rows, None] + _DIFFERENCE * identity).reshape(-1, count)).reshape(-1, count, count)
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
            damping[rows] = np.where(better, np.maximum(damping[rows] / 3, 1e-3), damping[rows] * 10)
        if not gaps.max() <= _ACCEPTED:
            raise SolverError(f"found no prices that support the amounts {show(amounts[np.argmax(gaps)])}.")
        return logs

    return in_blocks(solve, 8 * count**2, cash, amounts, start, ceiling)
