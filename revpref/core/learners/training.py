"""Fitting a model's parameters by damped least squares, under priors whose variances the data choose.

Also here is what learners do to the data first: choosing units, finding steady goods, and dropping copied rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from revpref.core.observations import Observations
from revpref.numerics.least_squares import Damping, TrialStep
from revpref.support.arrays import ROUNDING, Array, levelled, row_dots

_BLOCK_ENTRIES = 2_000_000
_LEAST_NOISE = 1e-14
_LEAST_PRECISION, _MOST_TIGHTENING = 1e-3, 3
_FREEDOM_COST = 1.2
"""Plain generalised cross-validation has 1, and now and then picks far too rich a model."""
_FAIR_STEPS, _HOPED_STEPS = 2, 5
_LEAST_SLOPE_SHARE = 0.2
_LEAST_CHOICE_SHARE = 0.01
_STEADY_RANGE = 0.01
_ROUNDING_MARGIN = 30.0
_FEWEST_ROUNDS = 4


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
    rival_risk: float = np.inf
    """It also ends once a few more steps like the last would not bring the risk below this."""


def blocks(rounds: int, width: int) -> list[slice]:
    """Split the rounds so that ``width`` numbers for each stay within 16 MB."""
    step = max(1, _BLOCK_ENTRIES // width)
    return [slice(start, start + step) for start in range(0, rounds, step)]


def train(data: Data, start: Trained[M], steps: int, schedule: Schedule) -> Trained[M]:
    """Levenberg-Marquardt, with MacKay's evidence updates for the noise and the priors."""
    model, precisions, noise = start.model, start.precisions.copy(), start.noise
    groups, damping = model.groups, Damping(level=1e-4)
    calm, risk = 0, np.inf
    for step in range(steps + 1):
        local = data.normal_equations(model)
        gram, error, informative = local.gram, local.error, local.informative
        theta = model.parameters
        done = step == steps or calm >= schedule.patience
        if done or (step + 1) % schedule.every == 0:
            prior = noise * precisions[groups] + ROUNDING * np.diag(gram)
            inverse_root = lapack.dtrtri(np.linalg.cholesky(gram + np.diag(prior)), lower=True)[0]
            determined = 1 - prior * np.sum(inverse_root**2, axis=0)
            freedom = float(determined.sum())
            earlier, left = risk, max(informative - _FREEDOM_COST * freedom, 1e-3)
            risk = (error + ROUNDING * informative) / left**2 * informative
            if done or (step >= _FAIR_STEPS and risk - _HOPED_STEPS * max(earlier - risk, 0) > schedule.rival_risk):
                break
            noise = max(error / max(informative - freedom, 1.0), _LEAST_NOISE)
            for group in schedule.adapted:
                members = groups == group
                wanted = (determined[members].sum() + 1e-3) / (np.sum(theta[members] ** 2) + 1e-3)
                precisions[group] = np.clip(wanted, _LEAST_PRECISION, _MOST_TIGHTENING * precisions[group])
        prior = noise * precisions[groups]
        trial = damping.step(partial(_attempt, data, model, local, prior, np.mean(np.diag(gram)) + noise))
        model, gain = (trial.point, trial.gain) if trial else (model, 0.0)
        calm = calm + 1 if gain < schedule.small_gain * (error + prior @ theta**2) else 0
    return Trained(model, precisions, noise, risk, freedom)


def _attempt(data: Data, model: M, local: NormalEquations, prior: Array, reach: float, damping: float) -> TrialStep[M]:
    theta, gram = model.parameters, local.gram
    system = cho_factor(gram + np.diag(prior + damping * reach + ROUNDING * np.diag(gram)), check_finite=False)
    move = cho_solve(system, local.moment - prior * theta, check_finite=False)
    if local.bend:  # Geodesic acceleration follows the fit's curved valleys.
        turn = cho_solve(system, local.bend(move), check_finite=False)
        move = move + turn if np.linalg.norm(turn) < np.linalg.norm(move) / 2 else move
    moved = model.with_parameters(theta + move)
    return TrialStep(moved, local.error + prior @ theta**2 - data.squared_error(moved) - prior @ (theta + move) ** 2)


def paired_units(choices: Array, slopes: Array) -> tuple[Array, Array]:
    """Return a unit for each good's choice and for its slope: their spreads, unless those are mere rounding.

    Goods can be compared in two ways that need no common unit: by spread over size, and by the product of the
    two spreads, which is money. A spread far below the other goods' in both ways is raised towards them.
    """
    spreads = [np.where(np.ptp(side, axis=0) > 0, side.std(axis=0), 0.0) for side in map(levelled, (choices, slopes))]
    sizes = [np.abs(side).max(axis=0) for side in (choices, slopes)]
    rough = [np.where(spread > 0, spread, size) for spread, size in zip(spreads, sizes)]
    money = float(np.max(spreads[0] * spreads[1]) or np.max(rough[0] * rough[1]) or 1.0)
    units = []
    for spread, size, other, share in zip(spreads, sizes, rough[::-1], (_LEAST_CHOICE_SHARE, _LEAST_SLOPE_SHARE)):
        with np.errstate(divide="ignore", invalid="ignore"):
            by_size = size * (np.max(spread / size, where=size > 0, initial=0) or 1.0)
            by_money = np.where(other > 0, money / other, size)
        least = np.where(size > 0, np.minimum(by_size, by_money), by_money)
        unit = np.maximum(spread, share * least)
        units.append(np.where(unit > 0, unit, np.sqrt(money)))
    return units[0], units[1]


def least_bends(choices: Array, slopes: Array, residuals: Array) -> Array:
    """Return the curvature that each good needs, so that rounding in a steady price does not swing its choice.

    A price that stays the same makes the fitted function level in that good, and then any quantity is best.
    So does a quantity that stays the same while its price moves. Other goods need none.
    """
    misses = np.sqrt(np.mean(residuals**2, axis=0))
    sizes = np.abs(slopes).max(axis=0)
    spreads = np.where(np.ptp(levelled(slopes), axis=0) > 0, slopes.std(axis=0), 0.0)
    widths = np.ptp(levelled(choices), axis=0)
    steady = ((np.ptp(slopes, axis=0) <= _STEADY_RANGE * sizes) | (widths == 0)) & (misses >= spreads / 2)
    widths = np.where(widths > 0, widths, _STEADY_RANGE * np.abs(choices).max(axis=0))
    wanted = _ROUNDING_MARGIN * (misses + 1e-11 * sizes)
    return np.divide(wanted, widths, out=np.zeros(len(widths)), where=steady & (widths > 0))


def without_copies(seen: Observations) -> Observations:
    """Drop copied rounds, which would pass for evidence that there is no noise.

    Where equal prices sometimes bring different choices, equal rounds are real repeats, and keep their proportions.
    """
    if len(np.unique(row_dots(seen.prices, seen.choices))) == len(seen):
        return seen
    _, firsts, counts = np.unique(np.c_[seen.prices, seen.choices], axis=0, return_index=True, return_counts=True)
    repeats = len(np.unique(seen.prices[firsts], axis=0)) < len(firsts)
    kept = np.sort(np.repeat(firsts, counts // np.gcd.reduce(counts) if repeats else 1))
    return seen[kept] if _FEWEST_ROUNDS <= len(kept) < len(seen) else seen
