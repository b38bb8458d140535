import subprocess
import sys

import numpy as np
import pytest

import revpref as rp
from revpref.numerics.programs import Infeasible, LinearProgram, minimize_quadratic


def test_a_linear_program_is_resolved_under_new_costs():
    program = LinearProgram(np.array([[1.0, 2.0]]), -np.inf, 4.0, 0.0, [3.0, np.inf])
    assert program.minimize(np.array([-1.0, -1.0])) == pytest.approx([3, 0.5])
    assert program.minimize(np.array([0.0, -1.0])) == pytest.approx([0, 2])


def test_programs_without_an_answer_never_return_one():
    assert LinearProgram(np.array([[1.0, -1.0]]), -np.inf, 1.0, 0.0, np.inf).least(np.array([-1.0, 0])) == -np.inf
    with pytest.raises(Infeasible):
        LinearProgram(np.ones((1, 2)), -np.inf, -1.0, 0.0, np.inf).minimize(np.ones(2))
    with pytest.raises(rp.SolverError):
        minimize_quadratic(np.eye(2), np.zeros(2), np.ones((1, 2)), row_upper=-1.0, lower=0.0)


def test_a_fit_by_the_graph_solver_does_not_import_pyomo():
    code = "import sys, revpref; revpref.fit([0, 1], [1, 3]); assert 'pyomo' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
