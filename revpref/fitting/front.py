"""``fit``: checking its arguments, choosing the method, and turning the signs."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from revpref.fitting.results import Fit
from revpref.functions.base import sign_of
from revpref.functions.piecewise import Tangents
from revpref.support.arrays import EPS, Array, table, vector
from revpref.support.errors import InputError, warn
from revpref.support.labels import check_same_rows, in_order
from revpref.support.options import Shape
from revpref.support.progress import Status


def checked_rows(x: Any, p: Any) -> tuple[Array, Array]:
    check_same_rows(x=x, p=p)
    if hasattr(x, "columns") and hasattr(p, "columns"):
        p = in_order("p", p, x.columns)
    x, p = table("x", x), table("p", p)
    if x.shape != p.shape:
        raise InputError(f"x has shape {x.shape} and p has shape {p.shape}; give one gradient per point")
    if not len(x):
        raise InputError("there are no rows to fit")
    # A column that varies in its last three digits alone is constant: the tolerance is relative to its spread.
    level = np.ptp(x, axis=0) <= 1e-13 * np.abs(x).max(axis=0)
    x[:, level] = x[:, level].min(axis=0)
    return x, p


def fit(
    x: Any,
    p: Any = None,
    *,
    shape: Shape = "convex",
    solver: str = "graph",
    tolerance: float = 1e-9,
    values: Any = None,
    loss: Literal["absolute", "squared"] | None = None,
    customize: Callable[[Any], None] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a convex or concave function whose gradient at each row of ``x`` is that row of ``p``.

    Data that no such function fits give a result with ``rationalizable=False``, not an error.

    solver: "graph", or the name of a Pyomo solver such as "highs".
    tolerance: the margin may fall this far below 0, as a share of the sum over goods of sd(x) sd(p).
    values: the function's values, to be fitted along with ``p`` or without it.
    loss: fit the nearest rationalizable gradients instead. The verdict still describes the data.
    customize: called with the Pyomo model before it is solved, to add constraints or an objective.
    progress: show a status line; by default, when a fit on a terminal takes a while.
    """
    from revpref.fitting import first_order, nearest  # numba is slow to import.

    sign = sign_of(shape)
    _check_options(p, solver, tolerance, values, loss, customize)
    check_same_rows(x=x, values=values)
    x, gradients = checked_rows(x, x if p is None else p)
    with Status(progress) as status:
        if values is not None:
            values = sign * vector("values", np.ravel(values), len(x))
        if p is None:
            return _fit_values(x, values, shape, tolerance, status)
        slopes = sign * gradients
        if values is not None:
            verdict = first_order.fit_heights(x, slopes, values, tolerance)
        elif customize is not None:
            verdict = first_order.fit_customized(x, slopes, sign, solver, tolerance, customize, status)
        else:
            verdict = first_order.fit_gradients(x, slopes, "graph" if loss else solver, tolerance, status)
        heights = verdict.heights
        if verdict.masked and tolerance <= 1e-9:
            _warn_of_outliers(verdict.cycle, verdict.margin)
        if loss and (not verdict.rationalizable or verdict.masked):
            order = np.lexsort(np.hstack([x, slopes]).T)
            lp_solver = "highs" if solver == "graph" else solver
            slopes[order] = nearest.nearest_gradients(x[order], slopes[order], loss, lp_solver, status)
            gradients, heights = (
                sign * slopes,
                first_order.fit_gradients(x, slopes, "graph", tolerance, status).heights,
            )
    intercepts = sign * heights
    if values is None and customize is None:
        intercepts -= intercepts.min()
    strict = verdict.rationalizable and verdict.strict_margin > 0
    return Fit(
        rationalizable=bool(verdict.rationalizable),
        strict=bool(strict),
        margin=float(verdict.margin) + 0.0,
        cycle=None if verdict.rationalizable else tuple(map(int, verdict.cycle)),
        intercepts=intercepts,
        gradients=gradients,
        function=Tangents(x, gradients, intercepts, shape=shape),
        strict_function=_bowls(x, gradients, intercepts, verdict.strict_margin, shape) if strict else None,
    )


def _warn_of_outliers(rows: Array, margin: float) -> None:
    warn(
        f"rows {', '.join(map(str, rows[:10]))} (from 0) break the fit by {-margin:.3g}, and pass only because "
        "outliers widen the tolerance. Check the largest rows, or lower the tolerance."
    )


def _bowls(x: Array, gradients: Array, intercepts: Array, margin: float, shape: Shape) -> Tangents:
    """Any curvature below 2 margin / diameter^2 keeps each bowl on top at its own point."""
    squared_diameter = float(np.sum(np.ptp(x, axis=0) ** 2))
    return Tangents(x, gradients, intercepts, margin / squared_diameter if squared_diameter else 1.0, shape=shape)


def _fit_values(x: Array, values: Array, shape: Shape, tolerance: float, status: Status) -> Fit:
    from revpref.fitting.values import lower_envelope

    rows, source, position = np.unique(np.column_stack([x, values]), axis=0, return_index=True, return_inverse=True)
    envelope = lower_envelope(rows[:, :-1], rows[:, -1], status)
    rounding = 100 * EPS * np.abs(values).max()
    fits = bool(envelope.margin >= -tolerance * values.std() - rounding)
    typical = np.median(np.abs(values - np.median(values)))
    if fits and tolerance <= 1e-9 and -envelope.margin > 1e-5 * typical + rounding and typical > 0:
        _warn_of_outliers(source[envelope.witness], envelope.margin)
    intercepts, gradients = (sign_of(shape) * envelope.heights[position], sign_of(shape) * envelope.gradients[position])
    return Fit(
        rationalizable=fits,
        strict=bool(envelope.margin > 1e-12 * values.std() + rounding),
        margin=min(envelope.margin, 0.0) if len(rows) < len(x) else envelope.margin,
        cycle=None if fits else tuple(map(int, source[envelope.witness])),
        intercepts=intercepts,
        gradients=gradients,
        function=Tangents(x, gradients, intercepts, shape=shape),
    )


def _check_options(p: Any, solver: Any, tolerance: Any, values: Any, loss: Any, customize: Any) -> None:
    if not isinstance(tolerance, int | float) or not 0 <= tolerance < np.inf:
        raise InputError(f"should be a number, 0 or more, not {tolerance!r}", "tolerance")
    if loss not in (None, "absolute", "squared"):
        raise InputError(f'should be "absolute" or "squared", not {loss!r}', "loss")
    if p is None and values is None:
        raise InputError("give gradients p, or values=, or both")
    if sum(option is not None for option in (values, loss, customize)) > 1:
        raise InputError("values=, loss= and customize= cannot be combined; give one")
    if customize is not None and solver == "graph":
        raise InputError('needs a Pyomo model; add solver="highs"', "customize")
    check_solver(solver)


def check_solver(solver: str) -> None:
    if solver != "graph":
        from revpref.numerics.modelled import ModelSolver

        ModelSolver(str(solver))
