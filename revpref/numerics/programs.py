"""Linear, 0-1 and quadratic programs. HiGHS solves the first two, and PIQP the last."""

import time
from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import piqp
from scipy import sparse

from revpref.support.arrays import Array
from revpref.support.errors import SolverError

_STATUS = highspy.HighsModelStatus
_LINEAR_TOLERANCE, _QUADRATIC_TOLERANCE = 1e-7, 1e-6  # Of our own checks of an answer.
_WHOLE = 1e-9
_LINEAR_OPTIONS = {"presolve": "off", "primal_feasibility_tolerance": 1e-10, "small_matrix_value": 1e-12}
_COVER_OPTIONS = {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": _WHOLE}
_SAFER_ACCURACY = 1e-8


class Infeasible(SolverError):
    pass


class Unbounded(SolverError):
    pass


def _new_highs(options: dict[str, Any]) -> Any:
    highs = highspy.Highs()
    for option, value in {"output_flag": False, "dual_feasibility_tolerance": 1e-10, **options}.items():
        highs.setOptionValue(option, value)
    return highs


class LinearProgram:
    """Minimise cost.x with bounds on x and on rows.x. Callers scale their data to about 1."""

    def __init__(self, rows: Any, row_lower: Any, row_upper: Any, lower: Any, upper: Any) -> None:
        matrix = sparse.csr_array(rows)
        self._rows = rows if isinstance(rows, np.ndarray) else matrix
        self._sizes = abs(self._rows)
        count, width = matrix.shape
        self._lower = np.r_[np.broadcast_to(lower, width), np.broadcast_to(row_lower, count)].astype(float)
        self._upper = np.r_[np.broadcast_to(upper, width), np.broadcast_to(row_upper, count)].astype(float)
        self._columns = np.arange(width, dtype=np.int32)
        self._highs = _new_highs(_LINEAR_OPTIONS)
        self._highs.addVars(width, self._lower[:width], self._upper[:width])
        bounds = self._lower[width:], self._upper[width:]
        self._highs.addRows(count, *bounds, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
        self.duals: Array = np.zeros(count)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        place = len(self._columns) + row
        self._lower[place], self._upper[place] = lower, upper
        self._highs.changeRowBounds(row, lower, upper)

    def replace_row(self, row: int, entries: Array) -> None:
        """Change one row of a program that was given as a dense array. That array changes too."""
        self._rows[row], self._sizes[row] = entries, np.abs(entries)
        for column, entry in enumerate(entries.tolist()):
            self._highs.changeCoeff(row, column, entry)

    def bound_column(self, column: int, lower: float, upper: float) -> None:
        self._lower[column], self._upper[column] = lower, upper
        self._highs.changeColBounds(column, lower, upper)

    def minimize(self, cost: Array) -> Array:
        """Return an optimal x, and leave the rows' multipliers in ``duals``."""
        size = float(np.abs(cost).max()) or 1.0
        self._highs.changeColsCost(len(cost), self._columns, cost / size)
        for method in ("simplex", "simplex", "ipm"):  # A warm start can fail where a cold one works.
            self._highs.setOptionValue("solver", method)
            self._highs.run()
            status = self._highs.getModelStatus()
            if status == _STATUS.kInfeasible:
                raise Infeasible("the linear program has no feasible point")
            if status == _STATUS.kUnbounded:
                raise Unbounded("the linear program is unbounded")
            if status == _STATUS.kOptimal:
                solution = self._highs.getSolution()
                x, duals = np.array(solution.col_value), np.array(solution.row_dual)
                if self._is_optimal(cost / size, x, duals):
                    self.duals = duals * size
                    return x
            self._highs.clearSolver()
        raise SolverError(f"HiGHS found no answer that passes its check (status {status.name}).")

    def least(self, cost: Array) -> float:
        """Return the optimal value, which may be minus infinity."""
        try:
            return float(cost @ self.minimize(cost))
        except Unbounded:
            return -np.inf

    def _is_optimal(self, cost: Array, x: Array, duals: Array) -> bool:
        levels = np.concatenate([x, self._rows @ x])
        room = _LINEAR_TOLERANCE * (1 + np.concatenate([np.abs(x), self._sizes @ np.abs(x)]))
        above, below = levels - self._lower, self._upper - levels
        prices = np.concatenate([cost - duals @ self._rows, duals])
        significant = _LINEAR_TOLERANCE * (1 + np.abs(duals).max(initial=0))
        feasible = (above >= -room) & (below >= -room)
        complementary = ((prices <= significant) | (above <= room)) & ((prices >= -significant) | (below <= room))
        return bool((feasible & complementary).all())


@dataclass(frozen=True)
class Cover:
    chosen: Array
    least_cost: float
    """No cover costs less. It is the cost of ``chosen`` where that is optimal."""
    optimal: bool


def cheapest_cover(costs: Array, rows: sparse.csr_array, floors: Array, seconds: float) -> Cover:
    """Minimise costs.y subject to rows y >= floors. Costs are not negative, and choosing everything is feasible."""
    highs, deadline = _new_highs(_COVER_OPTIONS), time.monotonic() + seconds
    count, size = len(costs), float(costs.max()) or 1.0
    columns = np.arange(count, dtype=np.int32)
    highs.addVars(count, np.zeros(count), np.ones(count))
    highs.changeColsCost(count, columns, costs / size)
    highs.addRows(len(floors), floors, floors + np.inf, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
    least, chosen = 0.0, np.ones(count, bool)
    for whole in (False, True):  # The relaxation is often whole already, and costs a tenth of a search.
        if whole:
            highs.clearSolver()  # It would spend a whole time limit on rounding the relaxation, and then another.
            highs.changeColsIntegrality(count, columns, np.ones(count, np.uint8))
        highs.setOptionValue("time_limit", max(deadline - time.monotonic(), 0.0))
        highs.run()
        status, levels = highs.getModelStatus(), np.array(highs.getSolution().col_value)
        if status == _STATUS.kTimeLimit:
            least = max(least, size * highs.getInfo().mip_dual_bound) if whole else least
            return Cover(levels > 0.5 if whole and highs.getSolution().value_valid else chosen, least, optimal=False)
        if status != _STATUS.kOptimal:
            break
        least, chosen = float(costs @ levels), levels > 0.5
        if (whole or np.abs(levels - chosen).max() <= _WHOLE) and np.all(rows @ chosen.astype(float) >= floors):
            return Cover(chosen, float(costs @ chosen), optimal=True)
    raise SolverError(f"HiGHS found no cover that passes its check (status {status.name}).")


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
        settings.kkt_solver = piqp.KKTSolver.sparse_ldlt_ineq_cond
        settings.max_iter = 60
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
    above = levels - np.concatenate([lower, low])
    below = np.concatenate([upper, high]) - levels
    slack = np.where(multipliers > 0, below, above)
    faults = (
        np.abs(pull + cost + rows.T @ duals + multipliers[:width]).max() / (1 + np.abs(cost).max()),
        -min(above.min(), below.min()) / (1 + np.abs(levels).max()),
        np.abs(multipliers) @ np.where(np.isfinite(slack), slack, 0) / (1 + abs(x @ pull) + abs(cost @ x)),
    )
    if not np.max(faults) <= _QUADRATIC_TOLERANCE:
        if accuracy < _SAFER_ACCURACY:
            return minimize_quadratic(curvature, cost, rows, low, high, lower, upper, accuracy=_SAFER_ACCURACY)
        raise SolverError(f"PIQP found no answer that passes its check (status {status.name}).")
    return QuadraticSolution(np.clip(x, lower, upper), duals)
