"""LP (8) in Pyomo, with rows generated as the scan finds them violated."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.repn import generate_standard_repn

from revpref.fitting import cycle_mean
from revpref.fitting.planes import Arcs, PlaneGraph
from revpref.numerics.modelled import SOLVER_TOLERANCE, ModelSolver, expressions, linear_sum
from revpref.support.arrays import EPS, Array
from revpref.support.display import Status
from revpref.support.errors import SolverError

_NEIGHBOURS, _NEW_ROWS = 6, 3  # Per plane: the rows to start from, and those that a scan adds each way.
_VIOLATION = 1e-9


class MarginModel:
    """Maximise the margin. In standard units, since solvers drop tiny coefficients and choke on huge ones."""

    def __init__(self, planes: PlaneGraph, solver: ModelSolver) -> None:
        self.planes, self.solver = planes, solver
        self.model = model = pyo.ConcreteModel()
        model.offset = pyo.Var(range(planes.count))
        model.offset[0].fix(0.0)  # Only differences count, and a solver left free drifts until it has no digits.
        model.scaled_margin = pyo.Var()
        model.objective = pyo.Objective(expr=model.scaled_margin, sense=pyo.maximize)
        model.plane_below_point = pyo.ConstraintList()
        self.arcs = Arcs(np.zeros(0, int), np.zeros(0, int))

    def add(self, arcs: Arcs) -> int:
        """Add the rows that the model lacks, and count them."""
        new = arcs.without(self.arcs, len(self.planes.x))
        offset, margin = list(self.model.offset.values()), self.model.scaled_margin
        for tail, head, weight in zip(new.tails, self.planes.owners[new.rows], self.planes.weights(new).tolist()):
            clearance = linear_sum((1, -1, -1), (offset[head], offset[tail], margin))
            self.model.plane_below_point.add((weight, clearance, None))
        self.arcs += new
        return len(new)

    def solve(self) -> tuple[Array, float]:
        self.solver.solve(self.model)
        return np.array([variable.value for variable in self.model.offset.values()]), self.model.scaled_margin.value

    def generate_rows(self, status: Status) -> tuple[Array, float]:
        """Return offsets and a margin that hold for all pairs."""
        near, opposite = self.planes.neighbours(_NEIGHBOURS)
        added = self.add(near + opposite)
        while added:
            status(f"Solving with {self.solver.name}: {len(self.arcs):,} rows")
            offsets, margin = self.solve()
            into = self.planes.violated_into(offsets, margin - _VIOLATION, _NEW_ROWS)
            violated = into + self.planes.violated_out_of(offsets, margin - _VIOLATION, _NEW_ROWS)
            added = self.add(violated)
        if len(violated) and self.planes.slacks(violated, offsets).min() < margin - 10 * solver_error(offsets):
            raise SolverError(f"{self.solver.name} returned intercepts that break their own constraints.")
        return offsets, margin


def solver_error(offsets: Array) -> float:
    """Return how far a solver's offsets may be from the ones it means."""
    return SOLVER_TOLERANCE * max(1.0, float(np.abs(offsets).max()))


def worst_cycle(planes: PlaneGraph, solver: ModelSolver, status: Status) -> cycle_mean.CycleSearch:
    """Solve the LP, then recompute its margin from its cycle, since LP solvers are only exact to 1e-7."""
    program = MarginModel(planes, solver)
    offsets, margin = program.generate_rows(status)
    search = cycle_mean.worst_cycle(planes, status, (_tight_cycle(planes, program.arcs, offsets), program.arcs))
    if abs(search.margin - margin) > 100 * SOLVER_TOLERANCE:
        raise SolverError(f"{solver.name} reported a margin that its worst cycle does not bear out.")
    return search


def _tight_cycle(planes: PlaneGraph, arcs: Arcs, offsets: Array) -> Arcs:
    """Strip away tight arcs that no tight arc leads into; what remains holds the binding cycle."""
    slacks, heads = planes.slacks(arcs, offsets), planes.owners[arcs.rows]
    tight = np.flatnonzero(slacks <= slacks.min() + 10 * SOLVER_TOLERANCE)
    while not (fed := np.isin(arcs.tails[tight], heads[tight])).all():
        tight = tight[fed]
    if not len(tight):
        raise SolverError("the solver's margin is not optimal: no cycle of constraints binds.")
    arc_into = dict(zip(heads[tight], tight))
    walk: dict[int, Any] = {}
    node = heads[tight[0]]
    while node not in walk:
        walk[node] = arc_into[node]
        node = arcs.tails[walk[node]]
    cycle = list(walk.values())[list(walk).index(node) :][::-1]
    return Arcs(arcs.tails[cycle], arcs.rows[cycle])


def customized(
    planes: PlaneGraph, solver: ModelSolver, customize: Callable[[Any], None], base: Array, unit: float, status: Status
) -> Array:
    """Return the offsets under a user's additions. Row i's intercept is ``base[i] + unit * offset``."""
    program = MarginModel(planes, solver)
    model = program.model
    model.rows = pyo.RangeSet(0, len(base) - 1)
    model.intercept = pyo.Expression(
        model.rows, rule=lambda _, i: float(base[i]) + unit * model.offset[int(planes.owners[i])]
    )
    model.margin = pyo.Expression(expr=abs(unit) * model.scaled_margin)
    model.offset[0].unfix()
    customize(model)
    if len(objectives := list(model.component_data_objects(pyo.Objective, active=True))) > 1:
        objectives[0].deactivate()
    if _ignores_level(model):
        model.offset[int(planes.owners[0])].fix(-float(base[0]) / unit)
    offsets, _ = program.generate_rows(status)
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        if constraint.parent_component() is not model.plane_below_point:
            room = 10 * SOLVER_TOLERANCE * (abs(unit) + abs(pyo.value(constraint.body)))
            if constraint.slack() < -room:
                raise SolverError(f"{solver.name} ignored the constraint {constraint.name}. Scale it nearer to 1.")
    return offsets


def _ignores_level(model: Any) -> bool:
    """Say whether the user's additions are linear, and unchanged when a constant is added to every intercept."""
    offsets = ComponentSet(model.offset.values())
    if any(offset.fixed or offset.bounds != (None, None) for offset in offsets):
        return False
    for expression in expressions(model):
        terms = generate_standard_repn(expression, quadratic=False)
        weights = np.array([w for w, variable in zip(terms.linear_coefs, terms.linear_vars) if variable in offsets])
        if not terms.is_linear() or abs(weights.sum()) > len(weights) * EPS * np.abs(weights).sum():
            return False
    return True


def lifted(planes: PlaneGraph, offsets: Array, margin: float) -> Array:
    """Raise offsets just enough to reach ``margin``, where they miss it by no more than a solver's error."""
    raised = offsets.copy()
    for _ in range(planes.count):
        arcs = planes.violated_into(raised, margin - 2 * planes.rounding, keep=1)
        shortfalls = margin - planes.slacks(arcs, raised)
        if shortfalls.max(initial=0) > 10 * solver_error(offsets):
            return offsets
        if not len(arcs):
            break
        np.add.at(raised, planes.owners[arcs.rows], shortfalls)
    return raised
