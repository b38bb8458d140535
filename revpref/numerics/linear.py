"""Linear programs that are solved many times over, warm-started in HiGHS."""

from typing import Any

import highspy
import numpy as np
from scipy import sparse

from revpref.support.arrays import Array
from revpref.support.errors import SolverError

CHECK_TOLERANCE = 1e-7
_STATUS = highspy.HighsModelStatus


class Infeasible(SolverError):
    pass


class Unbounded(SolverError):
    pass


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
        self._highs = highspy.Highs()
        for option, value in {
            "output_flag": False,
            "presolve": "off",
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "small_matrix_value": 1e-12,
        }.items():
            self._highs.setOptionValue(option, value)
        self._highs.addVars(width, self._lower[:width], self._upper[:width])
        bounds = self._lower[width:], self._upper[width:]
        self._highs.addRows(count, *bounds, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
        self.duals: Array = np.zeros(count)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        self._lower[len(self._columns) + row], self._upper[len(self._columns) + row] = lower, upper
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
        room = CHECK_TOLERANCE * (1 + np.concatenate([np.abs(x), self._sizes @ np.abs(x)]))
        above, below = levels - self._lower, self._upper - levels
        prices = np.concatenate([cost - duals @ self._rows, duals])
        significant = CHECK_TOLERANCE * (1 + np.abs(duals).max(initial=0))
        feasible = (above >= -room) & (below >= -room)
        complementary = ((prices <= significant) | (above <= room)) & ((prices >= -significant) | (below <= room))
        return bool((feasible & complementary).all())
