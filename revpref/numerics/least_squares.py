"""Damped least squares (Levenberg-Marquardt), for callers that supply the linear step and the stopping rule.

Where the whole Jacobian is cheap and the objective stays fixed, scipy's ``least_squares`` does the job.
benchmarks/numerics.py measures what it and scipy's bounded solvers would cost in the learners that use this module.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy import linalg

from revpref.support.arrays import Array
from revpref.support.errors import SolverError

Point = TypeVar("Point")

_MOST_GUESSES = 12


@dataclass(frozen=True)
class TrialStep(Generic[Point]):
    """Where a step leads, how far the loss fell, and how far the linear model promised that it would."""

    point: Point
    gain: float
    promised: float = 0.0


@dataclass
class Damping:
    """The damping of one descent, which rises after a failed step and falls after a good one."""

    level: float
    rise: float = 4.0
    fall: float = 5.0
    tries: int = 12
    good_share: float = 0.0
    """A step is good if it gains more than this share of what it promised."""

    def step(self, attempt: Callable[[float], TrialStep[Point]]) -> TrialStep[Point] | None:
        """Call ``attempt`` with more and more damping. Return the first trial that gains, or None."""
        for _ in range(self.tries):
            try:
                trial = attempt(self.level)
            except (SolverError, linalg.LinAlgError):  # Too bold a step can leave nothing to measure.
                trial = None
            if trial is not None and trial.gain > 0:
                self.level /= self.fall if trial.gain > self.good_share * trial.promised else 1.0
                return trial
            self.level *= self.rise
        return None


def bounded_step(gradient: Array, rows: Array, damping: float, room: Array) -> Array:
    """Minimise gradient.s + |rows s|^2 / 2 + damping |s|^2 / 2 over s >= -room, by guessing which bounds bind.

    The step is always within the bounds. It is the exact minimiser unless the guesses run out.
    """
    pinned = (room <= 0) & (gradient > 0)
    for _ in range(_MOST_GUESSES):
        step, free = np.where(pinned, -room, 0.0), rows[:, ~pinned]
        pull = -gradient[~pinned] - (rows @ step) @ free
        if free.shape[0] < free.shape[1]:  # Woodbury's identity leaves the smaller system.
            inner = linalg.cho_factor(free @ free.T + damping * np.eye(len(free)))
            step[~pinned] = (pull - linalg.cho_solve(inner, free @ pull) @ free) / damping
        else:
            step[~pinned] = linalg.cho_solve(linalg.cho_factor(free.T @ free + damping * np.eye(len(pull))), pull)
        binding = np.where(pinned, gradient + (rows @ step) @ rows + damping * step > 0, step < -room)
        if np.array_equal(binding, pinned):
            break
        pinned = binding
    return np.maximum(step, -room)
