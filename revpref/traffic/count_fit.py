"""Traffic counts as a likelihood: errors in proportion to the flow, with little weight on the gross ones.

Flows rise in steps as routes come into use, so the likelihood has many local peaks. Two things avoid the poor ones.
The counts' weight rises gradually. And at first each round is linearised at its own draw from the current posterior,
which smooths the steps over (natural-gradient variational inference). Damped steps then finish the climb.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from revpref.core.observations import Observations, seen_cells
from revpref.numerics.least_squares import Damping, TrialStep
from revpref.support.arrays import Array
from revpref.support.display import Status
from revpref.traffic.equilibrium import Solved
from revpref.traffic.latencies import Beckmann
from revpref.traffic.posterior import (
    Prior,
    Variants,
    add_information,
    count_units,
    normal_draws,
    relative,
    weighted_rows,
)

_GROSS = 3.0  # In standard deviations. Beyond it, Huber's loss grows only linearly.
LEAST_NOISE = 1e-4
TIME_SPREAD = 0.05
"""The error expected of a plan's free-flow times. The counts may show it to be less, or more."""
_USUAL_NOISE = 0.1
_FIRST_NOISE = 8.0  # Times the plan's error.
_LEAST_SMOOTHED_NOISE = 0.01
_DRAW_SIZE = 0.8
_SETTLED = 0.01  # A gain in log probability, per parameter that the data fix.
_STEADY_NOISE = 0.9  # Times the noise a step before.
_LONGEST_SMOOTHED_STEP, _LONGEST_DAMPED_STEP = 1, 3  # In any one parameter.
_QUIET_LINK = 0.05  # Of a typical count.
SMALL_LINKS = 300


@dataclass(frozen=True)
class _Pace:
    cooling: float
    settling_steps: int
    least_draws: int
    damped_steps: int


# A large network has finer steps in its flows, and dearer equilibria.
_SMALL = _Pace(cooling=1.3, settling_steps=24, least_draws=12, damped_steps=40)
_LARGE = _Pace(cooling=1.8, settling_steps=2, least_draws=2, damped_steps=6)


class Counts:
    """Rounds with equal tolls have the same equilibrium, so they are grouped."""

    def __init__(self, seen: Observations) -> None:
        counted = seen_cells(seen)
        kept = counted.any(axis=1)
        self.counted = counted[kept]
        self.counts = np.where(counted, seen.choices, 0.0)[kept]
        self.tolls, group = np.unique(seen.prices[kept] + 0.0, axis=0, return_inverse=True)
        self.rounds = np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(np.bincount(group.ravel()))[:-1])
        self.cells = int(self.counted.sum())
        self.typical = float(self.counts.sum() / self.cells)

    def weights(self, group: int, flows: Array, noise: float) -> Array:
        """Return each count's weight in the squared error, at a noise of 1, if ``flows`` are about right."""
        counts = self.counts[self.rounds[group]]
        # A unit that followed the counts themselves would favour low ones. They matter only where far above the flow.
        units = count_units(np.maximum(flows, counts / 2), self.typical)
        surprise = np.abs(flows - counts) / (units * _GROSS * noise)
        return self.counted[self.rounds[group]] / (units**2 * np.maximum(surprise, 1))

    def errors(self, group: int, flows: Array) -> Array:
        return flows - self.counts[self.rounds[group]]

    def relative_error(self, flows: list[Array]) -> float:
        """Return the root mean square of the errors, each over its link's mean count."""
        means = self.counts.sum(axis=0) / np.maximum(self.counted.sum(axis=0), 1)
        errors = [self.errors(group, flow) * self.counted[self.rounds[group]] for group, flow in enumerate(flows)]
        shares = np.vstack(errors) / np.maximum(means, _QUIET_LINK * self.typical)
        return float(np.sqrt(np.sum(shares**2) / self.cells))


@dataclass(frozen=True, eq=False)
class _Linearised:
    """The weighted squared error at a noise of 1, with half its gradient and Gauss-Newton curvature."""

    error: float
    gradient: Array
    information: Array
    weights: list[Array]


class CountFit:
    """``prior.spreads`` of the constant terms are estimated along the way, unless the prior is pooled."""

    def __init__(self, variants: Variants, prior: Prior, counts: Counts, noise: float | None, status: Status) -> None:
        self.variants, self.prior, self.counts, self.status = variants, prior, counts, status
        self.stated_noise = noise
        self.pace = _SMALL if variants.centre.dimension <= SMALL_LINKS else _LARGE
        self.parameters = np.zeros(variants.size)
        self.noise, self.fitted = 1.0, 0.0
        self.solved: list[Solved] = []
        self.steps = 0

    def run(self) -> None:
        self._smoothed_steps()
        self._damped_steps()

    def finish(self, start: Beckmann) -> None:
        """Only polish latencies that fit exact counts nearly."""
        centre = self.variants.centre.coefficients
        factors = np.divide(start.coefficients, centre, out=np.ones(centre.shape), where=centre > 0)
        self.parameters = np.log(factors).T.ravel()
        self.noise = 2 * _LEAST_SMOOTHED_NOISE
        self._damped_steps()

    def _smoothed_steps(self) -> None:
        groups, rng = len(self.counts.tolls), np.random.default_rng(0)
        draws = groups * math.ceil(self.pace.least_draws / groups)
        here = self._linearised(np.zeros((groups, self.variants.size)))
        self.noise = max(_FIRST_NOISE * np.sqrt(here.error / self.counts.cells), self.stated_noise or LEAST_NOISE)
        information, settled = here.information, list[Array]()
        while len(settled) < self.pace.settling_steps and (settled or self.noise > _LEAST_SMOOTHED_NOISE):
            factor = self.prior.factor(information, self.noise**-2)
            step = np.clip(self._step(factor, here), -_LONGEST_SMOOTHED_STEP, _LONGEST_SMOOTHED_STEP)
            self.parameters = self.parameters + step
            self._reweigh_times(factor)
            offsets = _DRAW_SIZE * normal_draws(factor, draws, rng)
            here = self._linearised(relative(offsets) if self.prior.pooled else offsets)
            information += here.information
            information /= 2
            # The draws' own scatter is in this error, and makes up for what the fit has absorbed.
            shown = self.stated_noise or np.sqrt(here.error / self.counts.cells)
            if settled or shown >= self.noise / self.pace.cooling:
                settled.append(self.parameters)
            self.noise = max(shown, self.noise / self.pace.cooling)
        if settled:
            self.parameters = np.mean(settled[len(settled) // 2 :], axis=0)

    def _damped_steps(self) -> None:
        damping = Damping(level=0.1, rise=8, tries=8)
        centre = np.zeros((len(self.counts.tolls), self.variants.size))
        for _ in range(self.pace.damped_steps):
            here, before = self._linearised(centre), self.noise
            freedom = self.counts.cells - self.fitted
            shown = self.stated_noise or _likeliest_spread(here.error, freedom, _USUAL_NOISE)
            self.noise = max(shown, before / 2, LEAST_NOISE)
            trial = damping.step(partial(self._attempt, here))
            if trial is not None:
                self.parameters, self.solved = trial.point
                self._reweigh_times(self.prior.factor(here.information, self.noise**-2))
            else:
                damping.level = 1.0
            small = trial is None or trial.gain < _SETTLED * max(self.fitted, 1)
            if small and self.noise > _STEADY_NOISE * before:
                break

    def _attempt(self, here: _Linearised, damping: float) -> TrialStep[tuple[Array, list[Solved]]]:
        factor = self.prior.factor(here.information, self.noise**-2, damping)
        step = self._step(factor, here)
        moved = self.parameters + np.clip(relative(step), -_LONGEST_DAMPED_STEP, _LONGEST_DAMPED_STEP)
        tolls, gap = self.counts.tolls, self._gap
        solved = self.variants.all(lambda k: self.variants.solve(moved, tolls[k], gap, self.solved[k]), len(tolls))
        error = sum(np.sum(here.weights[k] * self.counts.errors(k, one.flows) ** 2) for k, one in enumerate(solved))
        gain = self._loss(self.parameters, here.error) - self._loss(moved, error)
        return TrialStep((moved, solved), gain)

    def _loss(self, parameters: Array, error: float) -> float:
        return float(error / self.noise**2 + parameters @ self.prior.pull(parameters)) / 2

    def _step(self, factor: Array, here: _Linearised) -> Array:
        gradient = here.gradient / self.noise**2 + self.prior.pull(self.parameters)
        return -linalg.cho_solve((factor, False), gradient, check_finite=False)

    @property
    def _gap(self) -> float:
        return float(np.clip(1e-2 * self.noise**2, 1e-10, 1e-5))

    def _linearised(self, offsets: Array) -> _Linearised:
        """Linearise each group of rounds at its own offset from the parameters, or on average at several."""
        variants, counts, groups = self.variants, self.counts, len(self.counts.tolls)
        copies = len(offsets) // groups

        def linearise(k: int) -> tuple[Solved, Array, float, Array, Array]:
            group, parameters = k // copies, self.parameters + offsets[k]
            start = self.solved[group] if self.solved else None
            solved = variants.solve(parameters, counts.tolls[group], self._gap, start)
            weights = counts.weights(group, solved.flows, self.noise)
            errors = counts.errors(group, solved.flows)
            spans, mix = variants.derivative(parameters, solved)
            slope = np.sum(weights * errors, axis=0) @ spans @ mix
            return solved, weights, np.sum(weights * errors**2), slope, weighted_rows(spans, mix, weights.sum(axis=0))

        information, parts = np.zeros((variants.size, variants.size)), []
        for batch in variants.each(linearise, len(offsets)):
            add_information(information, (rows for *_, rows in batch))
            parts += [part for *part, _ in batch]
        information /= copies
        solved, weights, errors, slopes = map(list, zip(*parts))
        self.solved = solved[::copies]
        self.steps += 1
        error = sum(errors) / copies
        self.status(f"Calibrating: step {self.steps}, counts off by {np.sqrt(error / counts.cells):.2%}")
        return _Linearised(error, np.sum(slopes, axis=0) / copies, information, weights[::copies])

    def _reweigh_times(self, factor: Array) -> None:
        """Count the parameters that the data fix, and from those estimate the free-flow times' error (MacKay 1992)."""
        inverse, links = linalg.lapack.dtrtri(factor)[0], self.variants.centre.dimension
        fixed = 1 - np.einsum("jk,jk->j", inverse, inverse) / self.prior.deviations(len(factor)) ** 2
        self.fitted = float(np.maximum(fixed, 0).sum())
        if not self.prior.pooled:
            spreads, times = self.prior.spreads.copy(), self.parameters[:links]
            likeliest = _likeliest_spread(float(times @ times), fixed[:links].sum(), TIME_SPREAD)
            spreads[:, 0] = max(likeliest, spreads[0, 0] / 2, LEAST_NOISE)
            self.prior = replace(self.prior, spreads=spreads)


def _likeliest_spread(squares: float, freedom: float, usual: float) -> float:
    """Estimate a standard deviation under a half-normal prior, which leaves it at ``usual`` if there are no data."""
    excess = freedom - 1
    return float(usual * np.sqrt((np.sqrt(excess**2 + 4 * squares / usual**2) - excess) / 2))
