"""Solving Pyomo models."""

import threading
from typing import Any

import pyomo.environ as pyo
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import TerminationCondition
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from revpref.support.errors import InputError, SolverError

# Two threads solving at once hang in Pyomo's output capture.
_ONE_AT_A_TIME = threading.Lock()
_HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "mip_rel_gap": 0}


def linear_sum(coefficients: Any, variables: Any) -> Any:
    """Build a weighted sum directly, which is several times faster than Pyomo's operators."""
    return LinearExpression([MonomialTermExpression(term) for term in zip(coefficients, variables)])


class ModelSolver:
    """A named Pyomo solver. Solving the same model again after adding rows starts warm where it can."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._modern = name in SolverFactory
        with _ONE_AT_A_TIME:
            if self._modern:
                self._solver = SolverFactory(name)
            else:
                self._solver = pyo.SolverFactory(name) if name in pyo.SolverFactory else None
            ready = self._solver is not None and (
                self._solver.available() if self._modern else self._solver.available(exception_flag=False)
            )
        if not ready:
            raise InputError(f'"{name}" is not an installed Pyomo solver. Use "graph" or "highs".', "solver")

    def solve(self, model: Any, **highs_options: Any) -> None:
        """Load an optimal solution into ``model``, or raise. The caller checks the numbers."""
        with _ONE_AT_A_TIME:
            if self._modern:
                results = self._solver.solve(
                    model,
                    load_solutions=False,
                    raise_exception_on_nonoptimal_result=False,
                    solver_options=_HIGHS_OPTIONS | highs_options if self.name == "highs" else {},
                )
                ending = results.termination_condition
                if ending == TerminationCondition.convergenceCriteriaSatisfied:
                    results.solution_loader.load_vars()
                    return
            else:  # GLPK, CBC and others have only Pyomo's older interface.
                results = self._solver.solve(model, load_solutions=False)
                ending = results.solver.termination_condition
                if pyo.check_optimal_termination(results):
                    model.solutions.load_from(results)
                    return
        raise SolverError(f"{self.name} found no optimum: it ended with {ending.name}.")
