"""One Newton step on all known paths at once, for networks on which shifts between two paths only creep.

That happens where slopes differ by many orders of magnitude. Several pairs must then move together, so that their
shifts cancel on the steep links.
"""

import numpy as np
from scipy import sparse

from revpref.numerics.quadratic import minimize_quadratic
from revpref.support.arrays import Array
from revpref.support.errors import SolverError
from revpref.traffic.paths import Paths
from revpref.traffic.sensitivity import detours_of, distinct_rows

_MOST_STRETCHES = 3000
_MOST_PATHS = 30_000
_ACCURACY = 1e-7
_NO_FLOW = 1e-9


def shift_jointly(paths: Paths, costs: Array, slopes: Array, excess: float) -> bool:
    """Move flow among ``paths`` to the minimum of a quadratic model, and say whether that could be done."""
    sides, mains, cycles = detours_of(paths, len(costs), 0.0)
    # Links that every detour treats alike form one stretch of road, with the sum of their slopes.
    kept, stretch = distinct_rows(cycles.T)
    if len(kept) > _MOST_STRETCHES or not 0 < len(sides) <= _MOST_PATHS:
        return False
    pair = np.repeat(np.arange(len(paths.first_path) - 1), np.diff(paths.first_path))
    amounts = np.bincount(pair, paths.flows)
    trips, (busiest, group) = amounts[pair[sides]], np.unique(mains, return_inverse=True)
    # The variables are the shares of trips that each side route gains, then each stretch's scaled change of flow.
    loading = sparse.diags_array(np.sqrt(np.bincount(stretch, slopes) / excess)) @ cycles.T.tocsr()[kept] * trips
    taking = sparse.csr_array((np.ones(len(sides)), (group, np.arange(len(sides)))))
    nothing = np.zeros(len(kept))
    try:
        shares = minimize_quadratic(
            sparse.diags_array(np.r_[np.zeros(len(sides)), nothing + 1]),
            np.r_[trips * (cycles @ costs) / excess, nothing],
            sparse.block_array([[loading, -sparse.eye_array(len(kept))], [taking, None]]),
            np.r_[nothing, np.full(len(busiest), -np.inf)],
            np.r_[nothing, paths.flows[busiest] / amounts[pair[busiest]]],
            np.r_[-paths.flows[sides] / trips, nothing - np.inf],
            accuracy=_ACCURACY,
        ).x[: len(sides)]
    except SolverError:
        return False
    paths.flows[sides] += shares * trips
    paths.flows[busiest] -= taking @ (shares * trips)
    paths.flows[paths.flows < _NO_FLOW * amounts[pair]] = 0.0
    paths.flows[:] *= (amounts / np.bincount(pair, paths.flows))[pair]
    return True
