import numpy as np
import pytest
from scipy.optimize import lsq_linear, rosen

from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.support.errors import SolverError


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)], ids=["tall", "wide"])
def test_a_bounded_step_is_scipys(shape, rng):
    rows, targets, room = rng.normal(size=shape), rng.normal(size=shape[0]), rng.uniform(0, 0.1, shape[1])
    padded = np.vstack([rows, np.sqrt(0.5) * np.eye(shape[1])]), np.r_[targets, np.zeros(shape[1])]
    right = lsq_linear(*padded, bounds=(-room, np.inf), method="bvls")
    assert right.active_mask.any()
    assert bounded_step(-targets @ rows, rows, 0.5, room) == pytest.approx(right.x, abs=1e-10)


def test_damping_descends_rosenbrocks_valley_past_steps_that_fail():
    def attempt(level):
        rows, residuals = np.array([[-20 * x[0], 10], [-1, 0]]), np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])
        step = bounded_step(residuals @ rows, rows, level, np.full(2, np.inf))
        if np.linalg.norm(step) > 1:
            raise SolverError("too far")
        return TrialStep(x + step, rosen(x) - rosen(x + step))

    x, damping = np.array([-1.2, 1.0]), Damping(1e-4)
    while trial := damping.step(attempt):
        x = trial.point
    assert x == pytest.approx([1, 1])
