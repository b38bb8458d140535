"""Convex quadratic programs, by PIQP. HiGHS fails on convex regression from about 50 points up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import piqp
from scipy import sparse

from revpref.support.arrays import Array
from revpref.support.errors import SolverError

CHECK_TOLERANCE = 1e-6
_SAFER_ACCURACY = 1e-8


@dataclass(frozen=True)
class QuadraticSolution:
    x: Array
    duals: Array
    """Per row: positive where its upper bound binds, negative where its lower bound does."""


def minimize_quadratic(
    curvature: Any,
    cost: Array,
    rows: Any,
    row_lower: Any = -np.inf,
    row_upper: Any = np.inf,
    lower: Any = -np.inf,
    upper: Any = np.inf,
    *,
    accuracy: float = 1e-10,
) -> QuadraticSolution:
    """Minimise x.curvature.x / 2 + cost.x with bounds on x and on rows.x, all scaled to about 1."""
    dense = isinstance(curvature, np.ndarray) and isinstance(rows, np.ndarray)
    convert: Any = np.asfortranarray if dense else sparse.csc_matrix
    curvature, rows = convert(curvature), convert(rows)
    count, width = rows.shape
    low, high = np.full(count, row_lower, float), np.full(count, row_upper, float)
    lower, upper = np.full(width, lower, float), np.full(width, upper, float)
    equal = low == high
    solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
    settings = solver.settings
    settings.eps_abs = settings.eps_rel = accuracy
    settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = accuracy
    if not dense and accuracy < _SAFER_ACCURACY:
        # Inequalities far outnumber variables in our problems. Eliminating them is faster, if less stable.
        settings.kkt_solver, settings.max_iter = piqp.KKTSolver.sparse_ldlt_ineq_cond, 60
    equalities = convert(rows[equal]), high[equal]
    solver.setup(curvature, cost, *equalities, convert(rows[~equal]), low[~equal], high[~equal], lower, upper)
    status = solver.solve()
    result = solver.result
    x = np.array(result.x)
    duals = np.zeros(count)
    duals[equal], duals[~equal] = result.y, result.z_u - result.z_l

    pull = curvature @ x
    multipliers = np.concatenate([result.z_bu - result.z_bl, duals])
    levels = np.concatenate([x, rows @ x])
    above, below = levels - np.concatenate([lower, low]), np.concatenate([upper, high]) - levels
    slack = np.where(multipliers > 0, below, above)
    faults = (
        np.abs(pull + cost + rows.T @ duals + multipliers[:width]).max() / (1 + np.abs(cost).max()),
        -min(above.min(), below.min()) / (1 + np.abs(levels).max()),
        np.abs(multipliers) @ np.where(np.isfinite(slack), slack, 0) / (1 + abs(x @ pull) + abs(cost @ x)),
    )
    if not np.max(faults) <= CHECK_TOLERANCE:
        if accuracy < _SAFER_ACCURACY:
            return minimize_quadratic(curvature, cost, rows, low, high, lower, upper, accuracy=_SAFER_ACCURACY)
        raise SolverError(f"PIQP found no answer that passes its check (status {status.name}).")
    return QuadraticSolution(np.clip(x, lower, upper), duals)
