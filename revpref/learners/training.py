"""Fitting a model's parameters by damped least squares, under priors whose variances the data choose."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from revpref.numerics.least_squares import Damping, TrialStep
from revpref.support.arrays import Array

_BLOCK_ENTRIES = 2_000_000
_ROUNDING = 1e-13
_FREEDOM_COST = 1.2
"""Plain generalised cross-validation has 1, and now and then picks far too rich a model."""


class Parametric(Protocol):
    @property
    def parameters(self) -> Array: ...

    @property
    def groups(self) -> Array:
        """Per parameter, the group whose prior variance it shares."""

    def with_parameters(self, flat: Array) -> Self: ...


M = TypeVar("M", bound=Parametric)


class NormalEquations(NamedTuple):
    """J'J, J'r, r'r, and the number of residuals that say anything."""

    gram: Array
    moment: Array
    error: float
    informative: float
    bend: Callable[[Array], Array] | None = None
    """J' times the residuals' second-order change along a move, where that is cheap."""


class Data(Protocol):
    def squared_error(self, model: Any) -> float: ...

    def normal_equations(self, model: Any) -> NormalEquations: ...


@dataclass(frozen=True)
class Trained(Generic[M]):
    model: M
    precisions: Array
    noise: float
    """The residual variance, which weighs the data against the prior."""
    risk: float = np.inf
    """The generalised cross-validation estimate of the squared error on new data."""
    freedom: float = 0.0


@dataclass(frozen=True)
class Schedule:
    adapted: tuple[int, ...]
    """The groups whose prior variance the data choose."""
    every: int = 3
    """The number of steps between those choices."""
    patience: int = 3
    small_gain: float = 1e-3
    """Training ends after ``patience`` steps in a row that each gain less than this share of the objective."""


def blocks(rounds: int, width: int) -> list[slice]:
    """Split the rounds so that ``width`` numbers for each stay within 16 MB."""
    step = max(1, _BLOCK_ENTRIES // width)
    return [slice(start, start + step) for start in range(0, rounds, step)]


def train(data: Data, start: Trained[M], steps: int, schedule: Schedule) -> Trained[M]:
    """Levenberg-Marquardt, with MacKay's evidence updates for the noise and the priors."""
    model, precisions, noise = start.model, start.precisions.copy(), start.noise
    groups, damping, calm = model.groups, Damping(1e-4), 0
    for step in range(steps + 1):
        gram, _, error, informative, _ = local = data.normal_equations(model)
        theta, done = model.parameters, step == steps or calm >= schedule.patience
        if done or (step + 1) % schedule.every == 0:
            prior = noise * precisions[groups] + _ROUNDING * np.diag(gram)
            inverse_root = lapack.dtrtri(np.linalg.cholesky(gram + np.diag(prior)), lower=True)[0]
            determined = 1 - prior * np.sum(inverse_root**2, axis=0)
            freedom = float(determined.sum())
            if done:
                break
            noise = max(error / max(informative - freedom, 1.0), 1e-14)
            for group in schedule.adapted:
                members = groups == group
                wanted = (determined[members].sum() + 1e-3) / (np.sum(theta[members] ** 2) + 1e-3)
                precisions[group] = np.clip(wanted, 1e-3, 3 * precisions[group])
        prior = noise * precisions[groups]
        trial = damping.step(partial(_attempt, data, model, local, prior, np.mean(np.diag(gram)) + noise))
        model, gain = (trial.point, trial.gain) if trial else (model, 0.0)
        calm = calm + 1 if gain < schedule.small_gain * (error + prior @ theta**2) else 0
    risk = (error + _ROUNDING * informative) / max(informative - _FREEDOM_COST * freedom, 1e-3) ** 2 * informative
    return Trained(model, precisions, noise, risk, freedom)


def _attempt(data: Data, model: M, local: NormalEquations, prior: Array, reach: float, damping: float) -> TrialStep[M]:
    theta, gram = model.parameters, local.gram
    system = cho_factor(gram + np.diag(prior + damping * reach + _ROUNDING * np.diag(gram)), check_finite=False)
    move = cho_solve(system, local.moment - prior * theta, check_finite=False)
    if local.bend:  # Geodesic acceleration follows the fit's curved valleys.
        turn = cho_solve(system, local.bend(move), check_finite=False)
        move = move + turn if np.linalg.norm(turn) < np.linalg.norm(move) / 2 else move
    moved = model.with_parameters(theta + move)
    return TrialStep(moved, local.error + prior @ theta**2 - data.squared_error(moved) - prior @ (theta + move) ** 2)
