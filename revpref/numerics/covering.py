"""Covering problems in 0-1 variables, solved by HiGHS within a time limit."""

from dataclasses import dataclass

import highspy
import numpy as np
from scipy import sparse

from revpref.support.arrays import Array
from revpref.support.errors import SolverError

_WHOLE = 1e-9
_OPTIONS = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": _WHOLE,
    "dual_feasibility_tolerance": 1e-10,
}


@dataclass(frozen=True)
class Cover:
    chosen: Array
    least_cost: float
    """No cover costs less. It is the cost of ``chosen`` where that is optimal."""
    optimal: bool


def cheapest_cover(costs: Array, rows: sparse.csr_array, floors: Array, seconds: float) -> Cover:
    """Minimise costs.y subject to rows y >= floors. Costs are not negative, and choosing everything is feasible."""
    highs, count, size = highspy.Highs(), len(costs), float(costs.max()) or 1.0
    for option, value in (_OPTIONS | {"time_limit": max(seconds, 0.0)}).items():
        highs.setOptionValue(option, value)
    columns = np.arange(count, dtype=np.int32)
    highs.addVars(count, np.zeros(count), np.ones(count))
    highs.changeColsCost(count, columns, costs / size)
    highs.addRows(len(floors), floors, floors + np.inf, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
    least, chosen = 0.0, np.ones(count, bool)
    for whole in (False, True):  # The relaxation is often whole already, and costs a tenth of a search.
        if whole:
            highs.changeColsIntegrality(count, columns, np.ones(count, np.uint8))
        highs.run()
        status, levels = highs.getModelStatus(), np.array(highs.getSolution().col_value)
        if status == highspy.HighsModelStatus.kTimeLimit:
            least = max(least, size * highs.getInfo().mip_dual_bound) if whole else least
            return Cover(levels > 0.5 if whole and highs.getSolution().value_valid else chosen, least, False)
        if status != highspy.HighsModelStatus.kOptimal:
            break
        least, chosen = float(costs @ levels), levels > 0.5
        if (whole or np.abs(levels - chosen).max() <= _WHOLE) and np.all(rows @ chosen.astype(float) >= floors):
            return Cover(chosen, float(costs @ chosen), True)
    raise SolverError(f"HiGHS found no cover that passes its check (status {status.name}).")
