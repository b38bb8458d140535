"""Solving Pyomo models."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import ApplicationError, PyomoException
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import TerminationCondition
from pyomo.core.expr import LinearExpression, MonomialTermExpression, polynomial_degree

from revpref.numerics.programs import Infeasible
from revpref.support.arrays import Array
from revpref.support.errors import InputError, SolverError

# Two threads solving at once hang in Pyomo's output capture.
_ONE_AT_A_TIME = threading.Lock()
_OPTIONS: dict[str, dict[str, Any]] = {
    "highs": {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "mip_rel_gap": 0},
    "cbc": {"primalTolerance": 1e-9, "dualTolerance": 1e-9},
    "ipopt": {"tol": 1e-10, "bound_relax_factor": 1e-10},
}
SOLVER_TOLERANCE = 1e-7
"""The violation that a solver may leave in a model scaled to about 1. CBC reports only eight digits."""


def linear_sum(coefficients: Any, variables: Any) -> Any:
    """Build a weighted sum directly, which is several times faster than Pyomo's operators."""
    return LinearExpression([MonomialTermExpression(term) for term in zip(coefficients, variables)])


def expressions(model: Any) -> Iterator[Any]:
    """Return the expressions of the active constraints and objectives."""
    parts = model.component_data_objects((pyo.Constraint, pyo.Objective), active=True)
    return (part.body if part.ctype is pyo.Constraint else part.expr for part in parts)


class ModelSolver:
    """A named Pyomo solver. Solving the same model again after adding rows starts warm where it can."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._modern = name in SolverFactory
        with _ONE_AT_A_TIME:
            if self._modern:
                self._solver = SolverFactory(name)
                ready = self._solver.available()
            elif ready := name in pyo.SolverFactory:
                self._solver = pyo.SolverFactory(name)
                ready = self._solver.available(exception_flag=False)
        if not ready:
            raise InputError(f'"{name}" is not an installed Pyomo solver. Use "graph" or "highs".', "solver")

    def solve(self, model: Any) -> None:
        """Load an optimal solution into ``model``, or raise. The caller checks the numbers."""
        options = _OPTIONS.get(self.name, {})
        try:
            with _ONE_AT_A_TIME:
                ending = self._run(model, options) if self._modern else self._run_legacy(model, options)
        except (PyomoException, ApplicationError, ValueError, RuntimeError) as error:
            linear = all(polynomial_degree(expression) in (0, 1) for expression in expressions(model))
            remedy = "" if linear else ' It is nonlinear: make it linear, or install and name "ipopt".'
            raise SolverError(f"{self.name} cannot take this model ({error}).{remedy}") from error
        if ending is not None:
            failure = Infeasible if "infeasible" in ending.lower() else SolverError
            raise failure(f"{self.name} found no optimum: it ended with {ending}.")

    def _run(self, model: Any, options: dict[str, Any]) -> str | None:
        """Return how the solver ended, or None once an optimum is loaded."""
        results = self._solver.solve(
            model, load_solutions=False, raise_exception_on_nonoptimal_result=False, solver_options=options
        )
        if results.termination_condition != TerminationCondition.convergenceCriteriaSatisfied:
            return str(results.termination_condition.name)
        results.solution_loader.load_vars()
        return None

    def _run_legacy(self, model: Any, options: dict[str, Any]) -> str | None:
        """GLPK, CBC and others have only Pyomo's older interface."""
        results = self._solver.solve(model, load_solutions=False, options=options)
        if not pyo.check_optimal_termination(results):
            return str(results.solver.termination_condition.name)
        model.solutions.load_from(results)
        return None


def minimize_linear(cost: Array, rows: Array, limits: Array, lower: Array, upper: Array) -> Array:
    """Minimise cost.x with rows x <= limits and x within bounds, all scaled to about 1."""
    binding = rows.any(axis=1)
    if np.any(limits[~binding] < -SOLVER_TOLERANCE):
        raise Infeasible("a row without entries has a negative limit.")
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(cost)), bounds=lambda _, k: (lower[k], upper[k]), initialize=lambda _, k: lower[k])
    x = list(model.x.values())
    model.cost = pyo.Objective(expr=linear_sum(cost.tolist(), x))
    model.rows = pyo.ConstraintList()
    for row, limit in zip(rows[binding].tolist(), limits[binding].tolist()):
        model.rows.add((None, linear_sum(row, x), limit))
    ModelSolver("highs").solve(model)
    point = np.array([one.value for one in x])
    if np.any(rows @ point > limits + SOLVER_TOLERANCE * (1 + np.abs(rows) @ np.abs(point))):
        raise SolverError("HiGHS gave an answer that breaks a constraint.")
    return point
