"""The nearest rationalizable gradients: convex regression on gradients, by row generation."""

import heapq
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from revpref.fitting.planes import Arcs, PlaneGraph
from revpref.numerics.programs import minimize_quadratic
from revpref.support.arrays import Array, row_dots, spread
from revpref.support.display import Status
from revpref.support.errors import SolverError, warn

# In standard units: a pair that falls short by the first gets a row, and one left short by the second is a failure.
_VIOLATION, _FAILURE = 1e-10, 1e-6
_NOTICEABLE_FALL = 1e-2  # Of the gradient, between two points along their own direction.
_POOLED = 1e-7  # The range of a column that the solver has made level.
_NEIGHBOURS = 12
_NEW_ROWS_PER_PLANE, _NEW_ROWS_PER_POINT = 5, 2


class _Regression:
    """Variables: a height per distinct x, then each row's change of gradient. Pairs are (plane, site)."""

    def __init__(self, x: Array, p: Array, weights: Array) -> None:
        self.x, self.p, self.weights = x, p, weights
        _, self.firsts, self.sites = np.unique(x, axis=0, return_index=True, return_inverse=True)

    def constraints(self, pairs: Arcs) -> tuple[Any, Array]:
        """Return A and b of A v >= b: c_i - c_j - change_j.(x_i - x_j) >= p_j.(x_i - x_j)."""
        d = self.x.shape[1]
        steps = self.x[pairs.rows] - self.x[pairs.tails]
        changes = len(self.firsts) + d * pairs.tails[:, None] + np.arange(d)
        columns = np.column_stack([self.sites[pairs.rows], self.sites[pairs.tails], changes])
        entries = np.column_stack([np.ones(len(pairs)), -np.ones(len(pairs)), -steps])
        starts = np.arange(len(pairs) + 1) * (d + 2)
        shape = len(pairs), len(self.firsts) + self.x.size
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape), row_dots(steps, self.p[pairs.tails])

    def unpacked(self, variables: Array) -> tuple[Array, Array]:
        return variables[self.sites], self.p + variables[len(self.firsts) :].reshape(self.p.shape)

    def solve(self, pairs: Arcs, new: Arcs) -> tuple[Array, Array]:
        """Return heights and gradients under ``pairs``, of which ``new`` were not there last time."""
        raise NotImplementedError


class Squared(_Regression):
    def solve(self, pairs: Arcs, new: Arcs) -> tuple[Array, Array]:
        rows, floors = self.constraints(pairs)
        curvature = np.r_[1.0, np.zeros(len(self.firsts) - 1), np.tile(self.weights**2, len(self.x))]
        cost = np.zeros(len(curvature))
        return self.unpacked(minimize_quadratic(sparse.diags_array(curvature), cost, rows, floors).x)


class Absolute(_Regression):
    def __init__(self, x: Array, p: Array, weights: Array, solver: str) -> None:
        import pyomo.environ as pyo

        from revpref.numerics.modelled import ModelSolver, linear_sum

        super().__init__(x, p, weights)
        self.solver, self.model = ModelSolver(solver), pyo.ConcreteModel()
        model = self.model
        model.height = pyo.Var(range(len(self.firsts)), initialize=0.0)
        model.height[0].fix(0.0)
        model.rise, model.fall = (pyo.Var(range(x.size), bounds=(0, None)) for _ in range(2))
        changes = [*model.rise.values(), *model.fall.values()]
        model.loss = pyo.Objective(expr=linear_sum(np.tile(weights, 2 * len(x)).tolist(), changes))
        model.plane_below_point = pyo.ConstraintList()

    def solve(self, pairs: Arcs, new: Arcs) -> tuple[Array, Array]:
        from revpref.numerics.modelled import linear_sum

        model = self.model
        variables = [*model.height.values(), *model.rise.values(), *model.fall.values()]
        rows, floors = self.constraints(new)
        entries = rows.data.reshape(len(new), -1)
        columns = rows.indices.reshape(len(new), -1)
        entries = np.c_[entries, -entries[:, 2:]]
        columns = np.c_[columns, columns[:, 2:] + self.x.size]
        for coefficients, used, floor in zip(entries.tolist(), columns.tolist(), floors.tolist()):
            model.plane_below_point.add((floor, linear_sum(coefficients, [variables[k] for k in used]), None))
        self.solver.solve(model)
        levels, falls = np.split(np.array([variable.value for variable in variables]), [-self.x.size])
        levels[len(self.firsts) :] -= falls
        return self.unpacked(levels)


def standardized(x: Array, p: Array, loss: str, solver: str) -> tuple[_Regression, Array]:
    """Return the problem in standard units, and the unit of each gradient column."""
    x_sd, p_sd = spread(x), spread(p)
    p_unit = np.sqrt(x_sd @ p_sd) * np.sqrt(p_sd / x_sd)
    x = (x - x.mean(axis=0)) * p_unit / (x_sd @ p_sd)
    p = (p - p.mean(axis=0)) / p_unit
    weights = p_unit / np.exp(np.log(p_unit).mean())  # The loss stays in the user's units.
    return Squared(x, p, weights) if loss == "squared" else Absolute(x, p, weights, solver), p_unit


def _rising(slopes: Array, loss: str) -> Array:
    """On a line only the order of the points matters, so this is isotonic regression, and exact."""
    if loss == "squared":
        return isotonic_regression(slopes).x
    # The best last value for each prefix is the top of a heap of the loss's breakpoints.
    breakpoints: list[float] = []
    tops = []
    for slope in slopes.tolist():
        heapq.heappush(breakpoints, -slope)
        heapq.heappushpop(breakpoints, -slope)
        tops.append(-breakpoints[0])
    return np.minimum.accumulate(tops[::-1])[::-1]


def _warn_of_crowding(x: Array, gradients: Array, pairs: Arcs) -> None:
    """The solver's tolerance is on heights, which barely constrain the gradients of points that nearly coincide."""
    steps = x[pairs.rows] - x[pairs.tails]
    falls = -row_dots(gradients[pairs.rows] - gradients[pairs.tails], steps) / np.linalg.norm(steps, axis=1)
    if falls.max() > _NOTICEABLE_FALL:
        warn(
            "some points lie so close together, compared with the spread of x, that their nearest gradients are "
            "inexact. Round such points to one, or fit the far-off rows apart."
        )


def nearest_gradients(x: Array, p: Array, loss: str, solver: str, status: Status) -> Array:
    nearest, moving = p.copy(), (np.ptp(x, axis=0) > 0) & (np.ptp(p, axis=0) > 0)
    if moving.sum() == 1:
        order = np.lexsort((p[:, moving][:, 0], x[:, moving][:, 0]))
        nearest[order, np.argmax(moving)] = _rising(p[order, np.argmax(moving)], loss)
        return nearest
    problem, unit = standardized(x[:, moving], p[:, moving], loss, solver)
    count, sites = len(x), problem.sites

    def absent(pairs: Arcs, known: Arcs) -> Arcs:
        apart = sites[pairs.tails] != sites[pairs.rows]
        return Arcs(pairs.tails[apart], problem.firsts[sites[pairs.rows[apart]]]).without(known, count)

    # Rows at one x may differ in gradient, but share their neighbours.
    by_site = PlaneGraph(problem.x[problem.firsts], problem.p[problem.firsts], np.arange(len(problem.firsts)))
    near, opposite = by_site.neighbours(_NEIGHBOURS)
    both, size = near + opposite, len(problem.firsts)
    linked = sparse.csr_array((np.ones(len(both)), (by_site.first_rows[both.tails], both.rows)), (size, size))
    tails, linked_sites = linked[sites].nonzero()
    pairs = Arcs(np.zeros(0, int), np.zeros(0, int))
    new = absent(Arcs(tails.astype(int), problem.firsts[linked_sites]), pairs)
    while len(new):
        pairs += new
        status(f"Finding the nearest gradients: {len(pairs):,} rows")
        heights, gradients = problem.solve(pairs, new)
        planes = PlaneGraph(problem.x, gradients, np.arange(count))
        offsets = (heights - row_dots(problem.x, gradients))[planes.first_rows]
        violated = planes.violated_out_of(offsets, -_VIOLATION, _NEW_ROWS_PER_PLANE)
        violated += planes.violated_into(offsets, -_VIOLATION, _NEW_ROWS_PER_POINT)
        new = absent(Arcs(planes.first_rows[violated.tails], violated.rows), pairs)
    if planes.slacks(violated, offsets).min(initial=0) < -_FAILURE:
        raise SolverError("the solver returned gradients that are not rationalizable.")
    _warn_of_crowding(problem.x, gradients, pairs)
    nearest[:, moving] += (gradients - problem.p) * unit
    # A column pooled to one value must be exactly level, or its rounding error is all that a refit sees.
    pooled = np.flatnonzero(moving)[np.ptp(gradients, axis=0) < _POOLED]
    nearest[:, pooled] = nearest[:, pooled].mean(axis=0)
    return nearest
