"""Calling the user's function: recording every point, and noticing when it cannot be convex."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from revpref.support.arrays import Array, row_dots, show
from revpref.support.errors import InputError

WINDOW = 100
GRADIENT_NOISE = 1e-6
"""The relative error allowed in a user's gradient before it counts against convexity."""
_CANCELLATION, _POINT_ROUNDING = 1e-10, 1e-12  # Further allowances, as shares of the first gradient and of x.
# Values may hide cancellation or single precision, so only a gross mismatch counts against them.
_VALUE_NOISE, _FALL_NOISE = 1e-6, 1e-4


class Ending(IntEnum):
    CONVERGED = 0
    OUT_OF_CALLS = 1
    STALLED = 2
    NOT_CONVEX = 3
    NOT_FINITE = 4
    UNBOUNDED = 5
    CALLBACK = 99


class Stop(Exception):
    def __init__(self, ending: Ending, message: str, culprits: Any = False) -> None:
        """``culprits`` marks the entries of a gradient that are not finite."""
        self.ending, self.message, self.culprits = ending, message, culprits


@dataclass(frozen=True, eq=False)
class Evaluation:
    x: Array
    gradient: Array
    value: float
    """NaN when only gradients are known."""


@dataclass
class Oracle:
    gradient: Callable[[Array], Any]
    value: Callable[[Array], Any] | None
    lower: Array
    upper: Array
    max_calls: int
    callback: Callable[[Evaluation], Any] | None

    def __post_init__(self) -> None:
        self.history: list[Evaluation] = []
        self.best: Evaluation | None = None
        self.calls = self.steps = 0

    def residual(self, x: Array, gradient: Array) -> float:
        """Return the gradient's largest entry, leaving out what a bound holds back."""
        held = ((x <= self.lower) & (gradient > 0)) | ((x >= self.upper) & (gradient < 0))
        return float(np.abs(np.where(held, 0.0, gradient)).max())

    def __call__(self, x: Array) -> Evaluation:
        if self.calls >= self.max_calls:
            message = f"The stopping rule was not met in {self.calls} gradient calls. Raise max_calls."
            raise Stop(Ending.OUT_OF_CALLS, message)
        self.calls += 1
        x = np.clip(x, self.lower, self.upper)
        gradient = _answer("gradient", self.gradient, x, len(x))
        value = np.nan if self.value is None else float(_answer("value", self.value, x, 1)[0])
        if value == -np.inf:
            raise Stop(Ending.UNBOUNDED, f"The function is unbounded below: it is -inf at {show(x)}.")
        if not np.isfinite(gradient).all() or (self.value is not None and not np.isfinite(value)):
            message = f"The gradient or value is NaN or infinite at {show(x)}. Set bounds that avoid it."
            raise Stop(Ending.NOT_FINITE, message, culprits=~np.isfinite(gradient))
        point = Evaluation(x, gradient, value)
        self.history.append(point)
        self._check_convexity(point)
        return point

    def accept(self, point: Evaluation) -> None:
        self.best = point
        self.steps += 1
        if self.callback is not None:
            try:
                self.callback(point)
            except StopIteration:
                raise Stop(Ending.CALLBACK, "The callback stopped the search.") from None

    def _check_convexity(self, new: Evaluation) -> None:
        x, gradients, values = stacked(self.history[-WINDOW:])
        steps = new.x - x
        size = np.abs(gradients) + np.abs(new.gradient)
        noise = row_dots(GRADIENT_NOISE * size + _CANCELLATION * np.abs(self.history[0].gradient).max(), np.abs(steps))
        noise += _POINT_ROUNDING * row_dots(size, np.abs(new.x))
        least, most = row_dots(gradients, steps), steps @ new.gradient
        rises = new.value - values
        rounding = _VALUE_NOISE * (np.abs(values) + abs(new.value))
        rounding += _FALL_NOISE * abs(self.history[0].value - new.value)
        broken = (most < least - noise) | (rises < least - noise - rounding) | (rises > most + noise + rounding)
        if broken.any():
            row = np.argmax(broken)
            what = "gradients" if most[row] < least[row] - noise[row] else "values and gradients"
            finding = f"The {what} at {show(x[row])} and {show(new.x)} contradict convexity."
            raise Stop(Ending.NOT_CONVEX, f"{finding} Check the gradient's formula and sign.")


def _answer(name: str, function: Any, x: Array, size: int) -> Array:
    if not callable(function):
        raise InputError(f"should be a function of x, not {function!r:.60}", name)
    answer = function(x.copy())
    try:
        return np.array([] if answer is None else answer, float).reshape(size)
    except (TypeError, ValueError):
        wanted = f"{size} numbers" if size > 1 else f"{size} number"
        raise InputError(f"must return {wanted}, not {answer!r:.60}", name) from None


def stacked(points: list[Evaluation]) -> tuple[Array, Array, Array]:
    return np.array([p.x for p in points]), np.array([p.gradient for p in points]), np.array([p.value for p in points])
