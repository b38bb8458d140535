"""``fit`` and ``match`` (Proposition 1): checking their arguments, choosing the method, and turning the signs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from revpref.core.functions.base import Function, sign_of
from revpref.core.functions.piecewise import Tangents
from revpref.fitting import first_order, nearest, outliers
from revpref.fitting.planes import Units
from revpref.support import limits
from revpref.support.arrays import Array, table, vector
from revpref.support.display import Status, facts_table
from revpref.support.errors import InputError
from revpref.support.labels import check_same_rows, in_order, labels_of
from revpref.support.options import Shape

# A column that varies in its last three digits alone is constant: the tolerance is relative to its spread.
_LAST_DIGITS = 1e-13


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """The verdict on some data, and the function that comes nearest to explaining them. ``rp.fit`` returns it.

    Attributes
    ----------
    rationalizable, strict
        Whether a function of the requested shape fits (Theorem 1), and whether a strictly curved one does (Appendix A).
    margin
        The room that the data leave: the optimum of LP (8). When negative, the least slack per observation that
        makes the data fit.
    cycle
        Row positions of a worst cycle; None when rationalizable.
    intercepts
        The height of each row's plane at its own x.
    gradients
        The slope of each row's plane: p itself, unless a ``loss`` was given or p was not.
    function
        The highest of the planes, or the lowest when concave.
    strict_function
        A strictly convex or concave function with gradient p at each x; None unless ``strict`` and p is given.

    Examples
    --------
    >>> fitted = rp.fit([0, 1, 2], [0, 2, 4])
    >>> fitted.strict, round(float(fitted.function.value([2])), 6)
    (True, 4.0)
    """

    rationalizable: bool
    strict: bool
    margin: float
    cycle: tuple[int, ...] | None
    intercepts: Array = field(repr=False)
    gradients: Array = field(repr=False)
    function: Function = field(repr=False)
    strict_function: Function | None = field(default=None, repr=False)

    def _repr_html_(self) -> str:
        rows, goods = self.gradients.shape
        facts = {"rationalizable": self.rationalizable, "strict": self.strict, "margin": self.margin}
        title = f"A {self.function.shape} fit to {rows:,} rows of {goods} goods"
        return facts_table(title, facts | {"worst cycle": self.cycle})


def checked_rows(x: Any, p: Any) -> tuple[Array, Array]:
    check_same_rows(x=x, p=p)
    if hasattr(x, "columns") and hasattr(p, "columns"):
        p = in_order("p", p, x.columns)
    x, p = table("x", x), table("p", p)
    if x.shape != p.shape:
        raise InputError(f"x has shape {x.shape} and p has shape {p.shape}; give one gradient per point")
    if not len(x):
        raise InputError("there are no rows to fit")
    level = np.ptp(x, axis=0) <= _LAST_DIGITS * np.abs(x).max(axis=0)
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

    Parameters
    ----------
    x
        The points, with a row each. A flat list is one column.
    p
        The gradient at each point. Where both are DataFrames, columns are matched by name.
    shape
        "convex" or "concave".
    solver
        "graph", or the name of an installed Pyomo solver such as "highs", "cbc", "glpk" or "ipopt".
    tolerance
        The margin may fall this far below 0, as a share of the sum over goods of sd(x) sd(p). Unless it is
        raised, a violation that is plain in its own rows fails however large the other entries are.
    values
        The function's values, to be fitted along with ``p`` or without it.
    loss
        Fit the nearest rationalizable gradients instead. The verdict still describes the data.
    customize
        Called with the Pyomo model before it is solved, to add constraints or an objective.
    progress
        Show a status line; by default, when a fit on a terminal takes a while.

    Returns
    -------
    Fit
        The verdict, the margin, a worst cycle and the fitted function.

    Examples
    --------
    >>> fitted = rp.fit([0, 1], [1, 3])
    >>> fitted.rationalizable, round(fitted.margin, 6), fitted.intercepts.round(6).tolist()
    (True, 1.0, [0.0, 2.0])
    >>> sorted(rp.fit([0, 1], [3, 1]).cycle)
    [0, 1]
    """
    sign = sign_of(shape)
    _check_options(p, solver, tolerance, values, loss, customize)
    check_same_rows(x=x, values=values)
    labels = labels_of(*(side for side in (x, p) if hasattr(side, "columns")))
    x, gradients = checked_rows(x, x if p is None else p)
    slopes = sign * gradients
    if values is not None:
        values = sign * vector("values", np.ravel(values), len(x))
    with Status(progress) as status:

        def judge(rows: Array | slice, solver: str = "graph") -> first_order.Verdict:
            if p is None:
                return first_order.fit_values(x[rows], values[rows], tolerance, status)
            if values is not None:
                return first_order.fit_heights(x[rows], slopes[rows], values[rows], tolerance)
            return first_order.fit_gradients(x[rows], slopes[rows], solver, tolerance, status)

        if customize is None:
            verdict = judge(slice(None), "graph" if loss else solver)
        else:
            verdict = first_order.fit_customized(x, slopes, sign, solver, tolerance, customize, status)
        doubtful = False
        if verdict.rationalizable and tolerance <= outliers.DEFAULT_TOLERANCE:
            verdict, doubtful = outliers.reviewed(verdict, judge, x, None if p is None else slopes, values)
        heights = verdict.heights
        if verdict.slopes is not None:
            gradients = sign * verdict.slopes
        if loss and (not verdict.rationalizable or doubtful):
            order = np.lexsort(np.hstack([x, slopes]).T)
            lp_solver = "highs" if solver == "graph" else solver
            slopes[order] = nearest.nearest_gradients(x[order], slopes[order], loss, lp_solver, status)
            gradients, heights = sign * slopes, judge(slice(None)).heights
    intercepts = sign * heights
    if values is None and customize is None:
        intercepts -= intercepts.min()
    strict = verdict.rationalizable and verdict.strict_margin > 0
    bend = _curvature(x, verdict.strict_margin) if strict and p is not None else 0.0
    return Fit(
        rationalizable=bool(verdict.rationalizable),
        strict=bool(strict),
        margin=float(verdict.margin) + 0.0,
        cycle=None if verdict.rationalizable else tuple(map(int, verdict.cycle)),
        intercepts=intercepts,
        gradients=gradients,
        function=Tangents(x, gradients, intercepts, shape=shape, labels=labels),
        strict_function=Tangents(x, gradients, intercepts, bend, shape=shape, labels=labels) if bend else None,
    )


def _curvature(x: Array, margin: float) -> float:
    """Any curvature below 2 margin / diameter^2 keeps each bowl on top at its own point."""
    squared_diameter = float(np.sum(np.ptp(x, axis=0) ** 2))
    return margin / squared_diameter if squared_diameter else 1.0


def check_tolerance(tolerance: Any) -> None:
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < np.inf:
        raise InputError(f"should be a number, 0 or more, not {tolerance!r}", "tolerance")


def _check_options(p: Any, solver: Any, tolerance: Any, values: Any, loss: Any, customize: Any) -> None:
    check_tolerance(tolerance)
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Matching:
    """The best way to pair gradients with points (Proposition 1). ``rp.match`` returns it.

    Attributes
    ----------
    rationalizable
        Whether the observed pairing is already the best.
    gain
        How far the best pairing beats it.
    permutation
        ``p[i]`` is paired with ``x[permutation[i]]``; the identity when rationalizable.

    Examples
    --------
    >>> best = rp.match([0, 1, 2], [1, 3, 2])
    >>> best.rationalizable, best.gain, best.permutation.tolist()
    (False, 1.0, [0, 2, 1])
    """

    rationalizable: bool
    gain: float
    permutation: Array


def match(x: Any, p: Any, *, shape: Shape = "convex", tolerance: float = 1e-9) -> Matching:
    """Find the permutation that maximises the sum of p_i.x_sigma(i), or minimises it when concave.

    This takes T^2 memory and up to T^3 time; ``fit`` reaches the verdict far faster.

    Parameters
    ----------
    x, p
        The points and their gradients, with a row each.
    shape
        "convex" maximises the sum, and "concave" minimises it.
    tolerance
        The gain per moved row that counts as none, as a share of the sum over goods of sd(x) sd(p). Unless it
        is raised, a gain that is plain in its own rows counts however large the other entries are.

    Returns
    -------
    Matching
        The best permutation, and its gain over the pairing given.

    Examples
    --------
    Give each of three workers the job that makes the total cost least:

    >>> costs = [[2, 1, 9], [1, 3, 9], [9, 9, 5]]
    >>> best = rp.match(np.eye(3), costs, shape="concave")
    >>> best.permutation.tolist(), best.gain
    ([1, 0, 2], 3.0)
    """
    x, p = checked_rows(x, p)
    check_tolerance(tolerance)
    limits.MATCHING_ROWS.check(len(x))
    p = sign_of(shape) * p
    scale, best = Units.of(x, p).scale, outliers.best_pairing(x, p)
    for rows in outliers.ordinary_rows(np.hstack([x[best], p])):  # Far-off rows cost the others their digits.
        best[rows] = best[rows][outliers.best_pairing(x[best[rows]], p[rows])]
    cycles = outliers.cycles_of(best)
    breaches = [outliers.Breach.on_cycle(x, p, cycle) for cycle in cycles]
    gain = float(sum(breach.size * len(breach.rows) for breach in breaches))
    plain = tolerance <= outliers.DEFAULT_TOLERANCE and any(breach.is_plain for breach in breaches)
    if plain or gain > tolerance * scale * sum(map(len, cycles)):
        return Matching(rationalizable=False, gain=gain, permutation=best)
    if breaches and tolerance <= outliers.DEFAULT_TOLERANCE:
        outliers.warn_if_doubtful(max(breaches, key=lambda breach: breach.size), x, p, None)
    return Matching(rationalizable=True, gain=0.0, permutation=np.arange(len(x)))
