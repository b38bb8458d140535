"""Algorithm 2 as the paper has it, but for its reversed loop test and the box that its LP needs."""

import numpy as np

from revpref.fitting import fit
from revpref.numerics.linear import LinearProgram
from revpref.optimize.oracle import WINDOW, Ending, Evaluation, Oracle, Stop, stacked
from revpref.support.arrays import Array, row_dots, show

_RANDOM_STARTS = 10
_SAME_POINT, _ON_BOUND = 1e-13, 1e-12  # Distances, as shares of the search box.


def smcf(oracle: Oracle, x0: Array, tol: float, radius: float, rng: np.random.Generator, *, use_values: bool) -> None:
    lower = np.where(np.isfinite(oracle.lower), oracle.lower, x0 - radius)
    upper = np.where(np.isfinite(oracle.upper), oracle.upper, x0 + radius)

    def merit(point: Evaluation) -> float:
        return oracle.residual(point.x, point.gradient) if np.isnan(point.value) else point.value

    def visit(x: Array) -> None:
        point = oracle(x)
        converged = oracle.residual(point.x, point.gradient) <= tol
        if converged or oracle.best is None or merit(point) < merit(oracle.best):
            oracle.accept(point)
        if converged:
            raise Stop(Ending.CONVERGED, "The gradient is within tol.")

    for start in (x0, *rng.uniform(lower, upper, (_RANDOM_STARTS, len(x0)))):
        visit(start)
    while True:
        x, gradients, heights = stacked(oracle.history[-WINDOW:])
        if not use_values:
            surrogate = fit(x, gradients, progress=False)
            if not surrogate.rationalizable:
                raise Stop(Ending.NOT_CONVEX, "The gradients contradict convexity: no convex function fits them.")
            heights = surrogate.intercepts
        centre, size = x[-1], np.abs(gradients).max() * (upper - lower).max()
        at_centre = heights + row_dots(gradients, centre - x)
        rows = np.column_stack([gradients * (upper - lower).max() / size, -np.ones(len(x))])
        box = (np.r_[(side - centre) / (upper - lower).max(), end] for side, end in ((lower, -np.inf), (upper, np.inf)))
        program = LinearProgram(rows, -np.inf, (at_centre.max() - at_centre) / size, *box)
        lowest = centre + (upper - lower).max() * program.minimize(np.eye(rows.shape[1])[-1])[:-1]
        if np.abs(lowest - x).max(axis=1).min() <= _SAME_POINT * (upper - lower).max():
            raise Stop(
                Ending.STALLED,
                f"The surrogate's minimum, {show(lowest)}, was already tried. It may be a kink, or the problem may "
                'be unbounded or have its minimum outside the search box: raise radius, or use method="stabilized".',
            )
        near = _ON_BOUND * (upper - lower)
        visit(np.where(lowest <= lower + near, lower, np.where(lowest >= upper - near, upper, lowest)))
