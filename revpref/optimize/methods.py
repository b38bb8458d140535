"""The methods of ``minimize``. ``smcf`` is Algorithm 2 as the paper has it.

``stabilized`` takes proximal steps in a quasi-Newton metric. On a smooth function only the newest plane binds, and it
is BFGS. At kinks it is a proximal bundle method.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from revpref.core.fit import fit
from revpref.numerics.programs import LinearProgram
from revpref.optimize.oracle import WINDOW, Ending, Evaluation, Oracle, Stop, stacked
from revpref.support.arrays import Array, row_dots, show

NO_CONVEX_FIT = "The gradients contradict convexity: no convex function fits them."
_RANDOM_STARTS = 10
_SAME_POINT, _ON_BOUND = 1e-13, 1e-12  # Distances, as shares of the search box.
_MOST_BAD_POINTS = 30
_MOST_RESTARTS = 20
_RECENT_STEPS, _MISSES_AT_KINKS = 12, 5  # So many failures among the recent steps show a kink.
_TO_SINGULAR_BOUND = 0.9
_FAR, _FARTHEST = 1e3, 1e15  # Distances from x0, in units of its size, at which divergence is suspected and declared.
_TOO_STEEP = 1e10  # A plane this many times as steep as the rest would swamp them.
_TINY = 1e-300
# Shares of a subproblem's scale: a smaller promise is solved again at its own scale, but not below the second.
_WELL_SCALED, _LEAST_RESCALING = 1e-3, 1e-6
_STEP_ROUNDING, _POINT_ROUNDING = 1e-9, 1e-13  # A target within these shares of a bound is on it.
_NO_MOVE, _LEAST_RESTART = 1e-15, 1e-6  # Step lengths, as shares of the point.
_SUFFICIENT_FALL, _SUFFICIENT_FALL_AT_KINKS = 1e-4, 0.05  # Shares of the promise.
_NEGLIGIBLE = 1e-4
_LEAST_CURVATURE = 1e-6  # Below this share of the metric's own curvature, the function is flat along the step.


def smcf(oracle: Oracle, x0: Array, tol: float, radius: float, rng: np.random.Generator, *, use_values: bool) -> None:
    lower = np.where(np.isfinite(oracle.lower), oracle.lower, x0 - radius)
    upper = np.where(np.isfinite(oracle.upper), oracle.upper, x0 + radius)
    width = (upper - lower).max()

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
                raise Stop(Ending.NOT_CONVEX, NO_CONVEX_FIT)
            heights = surrogate.intercepts
        centre, size = x[-1], np.abs(gradients).max() * width
        at_centre = heights + row_dots(gradients, centre - x)
        rows = np.column_stack([gradients * width / size, -np.ones(len(x))])
        box = (np.r_[(side - centre) / width, end] for side, end in ((lower, -np.inf), (upper, np.inf)))
        program = LinearProgram(rows, -np.inf, (at_centre.max() - at_centre) / size, *box)
        lowest = centre + width * program.minimize(np.eye(rows.shape[1])[-1])[:-1]
        if np.abs(lowest - x).max(axis=1).min() <= _SAME_POINT * width:
            raise Stop(
                Ending.STALLED,
                f"The surrogate's minimum, {show(lowest)}, was already tried. It may be a kink, or the problem may "
                'be unbounded or have its minimum outside the search box: raise radius, or use method="stabilized".',
            )
        near = _ON_BOUND * (upper - lower)
        visit(np.where(lowest <= lower + near, lower, np.where(lowest >= upper - near, upper, lowest)))


class AtAKink(Stop):
    """Convergence that a mix of gradients certifies, and no single one."""


@dataclass(frozen=True)
class _Step:
    turned: Array
    """The step in the metric's own coordinates."""
    mix: Array
    """The weights of the planes that bind."""
    promise: float
    """The fall that the surrogate predicts."""


def _proximal_step(root: Array, gradients: Array, gaps: Array, below: Array, above: Array) -> _Step:
    """Minimise |u|^2 / 2 + max(gradients root u - gaps), with the step root u between -below and above.

    The first plane passes through the centre.
    """
    first = gradients[0] @ root
    size, move = float(first @ first), -root @ first
    if np.all(gradients[1:] @ move - gaps[1:] <= -size) and np.all((move >= -below) & (move <= above)):
        return _Step(-first, np.eye(1, len(gaps))[0], size)
    tilts = gradients @ root
    low, high = np.isfinite(below), np.isfinite(above)
    walls = np.vstack([root[low], -root[high]])
    room = np.r_[below[low], above[high]]
    for _ in range(8):
        # With a faint square on the height, this is a least-distance problem, which NNLS solves exactly.
        length = np.sqrt(size)
        planes = np.column_stack([-tilts / length, np.full(len(gaps), 10.0), 100 - gaps / size])
        rows = np.vstack([planes, np.column_stack([walls, np.zeros(len(room)), -room / length])])
        rows[:, -1] /= 10
        norms = np.linalg.norm(rows, axis=1)
        weights = nnls((rows / norms[:, None]).T, np.eye(rows.shape[1])[-1], maxiter=30 * len(rows))[0] / norms
        combined = weights @ rows
        turned = 10 * length * combined[:-2] / (1 - combined[-1])
        mix = weights[: len(gaps)] / weights[: len(gaps)].sum()
        promise = float(mix @ (gaps - tilts @ turned))
        if promise > _WELL_SCALED * size:
            break
        size = max(promise, _LEAST_RESCALING * size)
    return _Step(turned, mix, promise)


def _gaps(centre: Evaluation, x: Array, gradients: Array, values: Array) -> tuple[Array, Array]:
    """Return how far each plane passes under the centre, and the most that convexity allows that to be."""
    most = np.maximum(row_dots(gradients - centre.gradient, x - centre.x), 0)
    if np.isnan(centre.value):
        return most / 2, most  # The trapezoid rule.
    exact = np.clip(centre.value - values - row_dots(gradients, centre.x - x), 0, most)
    return exact, exact


class _Search:
    """The centre is the best point so far; ``root`` is the square root of the metric's inverse."""

    def __init__(self, oracle: Oracle, x0: Array, tol: float) -> None:
        self.oracle, self.x0, self.tol = oracle, x0, tol
        oracle.accept(centre := oracle(x0))
        self.centre, self.stride = centre, 1.0
        self.others: list[Evaluation] = []
        self.misses: deque[bool] = deque(maxlen=_RECENT_STEPS)
        self.certified = self.restarts = self.bad_points = self.streak = 0
        self.diverging = False
        self.singular_bounds = np.zeros((2, len(x0)), bool)
        """Lower and upper bounds where the function proved not finite, as x log x is. Steps stop short of them."""
        self._reset_metric()

    def _reset_metric(self) -> None:
        length = np.abs(self.centre.gradient).max() or 1.0
        scale = self.stride / length / np.linalg.norm(self.centre.gradient / length + _TINY)
        self.root = np.eye(len(self.x0)) * np.sqrt(scale)
        self.kinked = self.scaled = False

    def _converged(self) -> bool:
        residual = self.oracle.residual(self.centre.x, self.centre.gradient)
        # A gradient also fades on the way to infinity, as that of -log x does.
        return residual == 0 if self.diverging else residual <= self.tol

    def run(self) -> None:
        while not self._converged():
            self._iterate()
        raise Stop(Ending.CONVERGED, "The gradient is within tol.")

    def _iterate(self) -> None:
        oracle, centre = self.oracle, self.centre
        x, gradients, values = stacked([centre, *self.others])
        gaps, widest_gaps = _gaps(centre, x, gradients, values)
        room = np.array([centre.x - oracle.lower, oracle.upper - centre.x])
        room[self.singular_bounds] *= _TO_SINGULAR_BOUND
        try:
            with np.errstate(all="ignore"):
                step = _proximal_step(self.root, gradients, gaps, *room)
                move = self.root @ step.turned
        except (ValueError, RuntimeError):  # NNLS met an overflow, or cycled.
            return self._restart()
        if not np.isfinite(move).all() or not np.isfinite(step.mix).all():
            return self._restart()
        reach = _STEP_ROUNDING * np.abs(move).max() + _POINT_ROUNDING * np.abs(centre.x)
        target = np.where(centre.x + move <= oracle.lower + reach, oracle.lower, centre.x + move)
        target = np.where(target >= oracle.upper - reach, oracle.upper, target)
        target = np.where(self.singular_bounds[0], np.maximum(target, centre.x - room[0]), target)
        target = np.where(self.singular_bounds[1], np.minimum(target, centre.x + room[1]), target)
        residual = oracle.residual(centre.x, step.mix @ gradients)
        # A smooth function gets a few more steps, in which its own gradient can meet the rule.
        proof = residual <= self.tol and step.mix @ widest_gaps <= self.tol / 100 and not self.diverging
        self.certified = self.certified + 1 if proof else 0
        move = target - centre.x
        still = not np.any(np.abs(move) > _NO_MOVE * np.abs(centre.x))
        if self.certified > 3 or (proof and still):
            raise AtAKink(Ending.CONVERGED, "At a kink, a mix of the nearby gradients is within tol.")
        if still or any(np.array_equal(target, point.x) for point in self.others[:3]):  # Nothing new would be learned.
            return self._restart()
        try:
            trial = oracle(target)
        except Stop as stop:
            self.bad_points += 1
            if stop.ending != Ending.NOT_FINITE or self.bad_points > _MOST_BAD_POINTS:
                raise
            self.singular_bounds |= (target == [oracle.lower, oracle.upper]) & stop.culprits
            self.root = self.root / 2
            return None
        if np.abs(trial.gradient).max() > _TOO_STEEP * np.abs(gradients).max():
            self.root = self.root / 2
            return None
        fall = float(-move @ trial.gradient + _gaps(centre, *stacked([trial]))[0][0])
        sufficient = _SUFFICIENT_FALL_AT_KINKS if self.kinked else _SUFFICIENT_FALL
        flat = oracle.residual(trial.x, trial.gradient) <= self.tol
        success = fall >= sufficient * max(step.promise, 0) or (flat and fall >= 0)
        self._adapt(step, trial, success, fall, residual, float(step.mix @ gaps))
        return self._remember(step, trial, success)

    def _restart(self) -> None:
        self.restarts, self.diverging = self.restarts + 1, False
        if self.restarts > _MOST_RESTARTS:
            message = "Steps have shrunk to rounding error before the stopping rule was met. Raise tol."
            raise Stop(Ending.STALLED, message)
        self.stride = max(10 * self.stride, _LEAST_RESTART * np.abs(self.centre.x).max())
        self._reset_metric()

    def _adapt(self, step: _Step, trial: Evaluation, success: bool, fall: float, residual: float, gap: float) -> None:
        self.misses.append(not success)
        self.streak = max(self.streak, 0) + 1 if success else min(self.streak, 0) - 1
        self.kinked = sum(self.misses) >= _MISSES_AT_KINKS or (self.kinked and any(self.misses))
        # Once planes and bounds alone decide the step, a looser metric would only cost precision.
        loose = float(step.turned @ step.turned) < _NEGLIGIBLE * step.promise
        timid = residual > self.tol and 2 * gap < step.promise < _NEGLIGIBLE * self.tol
        if not self.kinked:
            move, change = trial.x - self.centre.x, trial.gradient - self.centre.gradient
            with np.errstate(all="ignore"):
                self.root = _bfgs(self.root, step.turned, move, change, self.scaled, loose)
                self.scaled = True
        elif self.streak % 10 == 0 and self.streak < 0 and gap > 0.5 * step.promise:
            self.root = self.root / np.sqrt(2)
        elif not loose and (fall > 0.5 * step.promise or timid):
            self.root = self.root * np.sqrt(2)

    def _remember(self, step: _Step, trial: Evaluation, success: bool) -> None:
        binding = {point for point, weight in zip([self.centre, *self.others], step.mix) if weight > 0}
        newest = self.centre if success else trial
        # The planes that bind move to the front, so the window drops those longest out of use.
        self.others = sorted([newest, *self.others], key=lambda point: point is not newest and point not in binding)
        del self.others[max(WINDOW, 2 * len(binding)) :]
        self.diverging = False
        if success:
            self.stride, self.centre = float(np.abs(trial.x - self.centre.x).max()), trial
            self.oracle.accept(trial)
            distance, home = np.abs(trial.x - self.x0).max(), 1 + np.abs(self.x0).max()
            self.diverging = distance > _FAR * home and self.stride > 0.1 * distance
            if distance > _FARTHEST * home:
                message = "The function seems unbounded below: it kept falling far from x0. Set bounds."
                raise Stop(Ending.UNBOUNDED, message)


def stabilized(oracle: Oracle, x0: Array, tol: float) -> None:
    _Search(oracle, x0, tol).run()


def _bfgs(root: Array, turned: Array, move: Array, change: Array, scaled: bool, loose: bool) -> Array:
    """Update the square root of the inverse Hessian, first enlarging it if its steps prove too timid."""
    curvature, seen = float(move @ change), change @ root
    if curvature <= _LEAST_CURVATURE * (turned @ turned):
        return root if loose else 3 * root
    factor = curvature / (seen @ seen)
    factor = np.sqrt(min(factor, 100) if factor > 1 or not scaled else 1.0)
    return factor * root + np.outer(move, turned / np.sqrt(curvature * (turned @ turned)) - factor * seen / curvature)
