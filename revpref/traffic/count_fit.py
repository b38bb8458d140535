"""The search for the variant that fits traffic counts best.

Flows rise in steps as routes come into use, so the likelihood has many local peaks. Two things avoid the poor ones.
The counts' weight rises gradually. And at first each round is linearised at its own draw from the current posterior,
which smooths the steps over (natural-gradient variational inference). Damped steps then finish the climb.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from revpref.numerics.least_squares import Damping, TrialStep
from revpref.support.arrays import Array
from revpref.support.display import Status
from revpref.traffic.count_errors import Counts
from revpref.traffic.error_sizes import (
    FEW_COUNTERS,
    USUAL_SIZES,
    clearly_needed_size,
    likeliest_spread,
    needed_size,
    possible_size,
    resized,
    shifting_share,
)
from revpref.traffic.latencies import Beckmann
from revpref.traffic.linear_model import Belief, Linear, Prior, linear_model, mean_model
from revpref.traffic.variants import Outcome, Slopes, Variants

LEAST_NOISE = 1e-4
TIME_SPREAD = 0.05
"""The error expected of a plan's free-flow times. The counts may show it to be less, or more."""
_USUAL_NOISE = 0.1
_FIRST_NOISE = 8.0  # Times the plan's error.
_LEAST_SMOOTHED_NOISE = 0.01
_GROSS_FACTOR = 1.5
_DRAW_SIZE = 0.8
_SETTLED = 0.01  # A gain in log probability, per parameter that the data fix.
_STEADY_NOISE = 0.9  # Times the noise a step before.
_LONGEST_SMOOTHED_STEP, _LONGEST_DAMPED_STEP = 1, 3  # In any one parameter.
SMALL_LINKS, _MEDIUM_LINKS = 300, 1200


@dataclass(frozen=True)
class _Pace:
    cooling: float
    settling_steps: int
    least_draws: int
    damped_steps: int


# A large network has finer steps in its flows, and dearer equilibria.
_SMALL = _Pace(cooling=1.3, settling_steps=24, least_draws=12, damped_steps=40)
_MEDIUM = _Pace(cooling=1.3, settling_steps=16, least_draws=4, damped_steps=15)
_LARGE = _Pace(cooling=1.8, settling_steps=2, least_draws=2, damped_steps=6)


@dataclass(frozen=True, eq=False)
class _Linearised:
    """The counts' errors at a noise of 1, and how they move."""

    linear: Linear
    error: float
    """The weighted sum of squares."""
    mean_errors: Array
    gradient: Array
    """Half that of the part of ``error`` that the links' mean errors leave, by the parameters of behaviour."""
    weights: list[Array]


class CountFit:
    """The prior's ``estimated`` sizes move along the way. So do the spreads of the constant terms, unless pooled."""

    def __init__(
        self,
        variants: Variants,
        prior: Prior,
        counts: Counts,
        noise: float | None,
        status: Status,
        estimated: tuple[str, ...] = (),
    ) -> None:
        self.variants, self.prior, self.counts, self.status = variants, prior, counts, status
        self.stated_noise, self.estimated = noise, estimated
        links = variants.centre.dimension
        is_quick = links <= _MEDIUM_LINKS or len(counts.tolls) == 1  # One set of tolls needs no large factorisation.
        self.pace = _SMALL if links <= SMALL_LINKS else _MEDIUM if is_quick else _LARGE
        self.parameters = np.zeros(variants.size)
        self.noise, self.fitted = 1.0, 0.0
        self.shifting_share = 0.0
        """The misfit that changes with the tolls, over the noise."""
        self.outcomes: list[Outcome] = []
        self.steps = 0
        self._evident_growth = 0.0

    def run(self) -> None:
        self._smoothed_steps()
        self._damped_steps()
        # No count is set aside sooner, since it may be of a route that the model has still to open.
        if self.estimated:
            self._damped_steps(with_outliers=True)

    def finish(self, start: Beckmann) -> None:
        """Only polish latencies that fit exact counts nearly."""
        centre = self.variants.centre.coefficients
        factors = np.divide(start.coefficients, centre, out=np.ones(centre.shape), where=centre > 0)
        self.parameters[self.variants.places.terms] = np.log(factors).T.ravel()
        self.noise = 2 * _LEAST_SMOOTHED_NOISE
        self._damped_steps()

    @property
    def residual(self) -> float:
        """The relative error of the equilibria, with no misfit, on the counters that are no outliers."""
        kept = ~np.isin(np.arange(self.variants.centre.dimension), self.prior.outliers)
        return self.counts.relative_error([one.solved.flows for one in self.outcomes], kept)

    def weights(self, outcomes: list[Outcome]) -> list[Array]:
        misfits = [self.shifting_share * self.variants.misfit_units(one.solved.flows) for one in outcomes]
        return [self.counts.weights(k, one.flows, self.noise, misfits[k]) for k, one in enumerate(outcomes)]

    def shown_elasticity(self, spread: float) -> tuple[float, float]:
        """Return the elasticity that one more step would reach if it were set free, and its standard error."""
        prior, place = replace(self.prior, elasticity_spread=spread), self.variants.places.elasticity
        here = self._linearised(np.zeros(self.variants.size), with_elasticity=True)
        belief = Belief(here.linear, prior, self.noise)
        reached = self.variants.central_elasticity + (self.parameters + self._step(belief, here))[place][0]
        return float(reached), float(spread * np.sqrt(belief.variances()[place][0]))

    def doubts(self) -> Prior:
        """Return the prior with errors as large as the counts allow, where the fit had them as small."""
        if not self.estimated:
            return self.prior
        here = self._linearised(np.zeros(self.variants.size))
        sizes: Any = {name: max(getattr(self.prior, name), USUAL_SIZES[name]) for name in self.estimated}
        belief = Belief(here.linear, replace(self.prior, **sizes), self.noise)
        return resized(belief, self._surprises(belief, here), self.estimated, possible_size, False).prior

    def _surprises(self, belief: Belief, here: _Linearised) -> Array:
        return here.mean_errors + belief.linear.moved(belief.first_step(self.parameters, here.gradient))

    def plausible_counts(self, draws: int) -> Array:
        """Return each link's mean count without noise, a row per plausible model. The outliers' misfit is left out."""
        variants, tolls, rng = self.variants, self.counts.tolls, np.random.default_rng(0)
        belief = Belief(self._linearised(np.zeros(variants.size)).linear, self.prior, self.noise)
        points = self.parameters + variants.change(belief.draws(draws, rng))
        outliers = variants.places.misfits.start + np.array(self.prior.outliers, int)
        points[:, outliers] = self.prior.misfit_spread * rng.normal(size=(draws, len(outliers)))
        flows = np.array([one.solved.flows for one in self.outcomes])

        def stray(k: int) -> Array:
            group = k % len(tolls)
            return variants.solve(points[k], tolls[group], self._gap, self.outcomes[group]).flows - flows[group]

        return self.counts.mean_of(flows) + variants.all(stray, draws)

    def _smoothed_steps(self) -> None:
        variants, groups, rng = self.variants, len(self.counts.tolls), np.random.default_rng(0)
        copies = math.ceil(self.pace.least_draws / groups)
        here = self._linearised(np.zeros(variants.size))
        self.noise = max(_FIRST_NOISE * np.sqrt(here.error / self.counts.cells), self.stated_noise or LEAST_NOISE)
        self._evident_growth = self._least_growth(here.linear.counted)
        linear, settled = here.linear, list[Array]()
        while len(settled) < self.pace.settling_steps and (settled or self.noise > _LEAST_SMOOTHED_NOISE):
            belief = self._resized(Belief(linear, self.prior, self.noise), here, with_outliers=False)
            step = np.clip(self._step(belief, here), -_LONGEST_SMOOTHED_STEP, _LONGEST_SMOOTHED_STEP)
            self.parameters = self.parameters + step
            self._reweigh_times(belief)
            draws = _DRAW_SIZE * belief.draws(groups * copies, rng)
            offsets = variants.change(draws)
            if not self.prior.pooled:
                offsets[:, variants.places.terms] = draws[:, variants.places.terms]
            here = _mean([self._linearised(offsets[copy::copies]) for copy in range(copies)])
            linear = mean_model([linear, here.linear])
            self._reweigh_links()
            # The draws' own scatter is in this error, and makes up for what the fit has absorbed.
            shown = self.stated_noise or np.sqrt(here.error / self.counts.cells)
            if settled or shown >= self.noise / self.pace.cooling:
                settled.append(self.parameters)
            self.noise = max(shown, self.noise / self.pace.cooling)
            self._show(here)
        if settled:
            self.parameters = np.mean(settled[len(settled) // 2 :], axis=0)

    def _damped_steps(self, with_outliers: bool = False) -> None:
        damping = Damping(level=0.1, rise=8, tries=8)
        for _ in range(self.pace.damped_steps):
            self._reweigh_links()
            here, before = self._linearised(np.zeros(self.variants.size)), self.noise
            self._show(here)
            freedom = self.counts.cells - self.fitted
            shown = self.stated_noise or likeliest_spread(here.error, freedom, _USUAL_NOISE)
            self.noise = max(shown, before / 2, LEAST_NOISE)
            belief = self._resized(Belief(here.linear, self.prior, self.noise), here, with_outliers)
            trial = damping.step(partial(self._attempt, here))
            if trial is not None:
                self.parameters, self.outcomes = trial.point
                self._reweigh_times(belief)
            else:
                damping.level = 1.0
            small = trial is None or trial.gain < _SETTLED * max(self.fitted, 1)
            if small and self.noise > _STEADY_NOISE * before:
                break

    def _attempt(self, here: _Linearised, damping: float) -> TrialStep[tuple[Array, list[Outcome]]]:
        variants, tolls, gap = self.variants, self.counts.tolls, self._gap
        step = self._step(Belief(here.linear, self.prior, self.noise, damping), here)
        moved = self.parameters + np.clip(variants.change(step), -_LONGEST_DAMPED_STEP, _LONGEST_DAMPED_STEP)
        outcomes = variants.all(lambda k: variants.solve(moved, tolls[k], gap, self.outcomes[k]), len(tolls))
        error = sum(np.sum(here.weights[k] * self.counts.errors(k, one.flows) ** 2) for k, one in enumerate(outcomes))
        gain = self._loss(self.parameters, here.error) - self._loss(moved, error)
        return TrialStep((moved, outcomes), gain)

    def _loss(self, parameters: Array, error: float) -> float:
        scores = self.prior.scores(self.variants, parameters)
        return float(error / self.noise**2 + scores @ self.prior.pull(scores)) / 2

    def _step(self, belief: Belief, here: _Linearised) -> Array:
        return belief.step(self.parameters, here.gradient, here.mean_errors)

    @property
    def _gap(self) -> float:
        return float(np.clip(1e-2 * self.noise**2, 1e-10, 1e-5))

    def _show(self, here: _Linearised) -> None:
        self.steps += 1
        self.status(f"Calibrating: step {self.steps}, counts off by {np.sqrt(here.error / self.counts.cells):.2%}")

    def _linearised(self, offsets: Array, with_elasticity: bool = False) -> _Linearised:
        """Linearise each group of rounds at an offset from the parameters: its own, or one for all."""
        variants, counts, gap, groups = self.variants, self.counts, self._gap, len(self.counts.tolls)
        points = np.broadcast_to(self.parameters + offsets, (groups, variants.size))
        starts: list[Outcome | None] = [*self.outcomes] or [None] * groups
        outcomes = variants.all(lambda k: variants.solve(points[k], counts.tolls[k], gap, starts[k]), groups)
        weights = self.weights(outcomes)
        errors = [counts.errors(k, one.flows) for k, one in enumerate(outcomes)]
        precisions = np.array([weight.sum(axis=0) for weight in weights])
        pulls = np.array([np.sum(weight * error, axis=0) for weight, error in zip(weights, errors)])
        mean_errors = pulls.sum(axis=0) / np.maximum(precisions.sum(axis=0), np.finfo(float).tiny)
        gradients = np.zeros((groups, variants.places.behaviour.stop))

        def slopes_at(k: int) -> tuple[Slopes, Array]:
            slopes = variants.slopes(points[k], outcomes[k].solved)
            if with_elasticity or variants.central_elasticity:
                slopes = variants.with_elasticity(slopes, points[k], counts.tolls[k], gap, outcomes[k])
            gradients[k] = (pulls[k] - precisions[k] * mean_errors) @ slopes.spans @ slopes.mix
            return slopes, outcomes[k].solved.flows

        linear = linear_model(variants, precisions, slopes_at, self.prior.pooled)
        self.outcomes = outcomes
        error = sum(float(np.sum(weight * error**2)) for weight, error in zip(weights, errors))
        return _Linearised(linear, error, mean_errors[linear.counted], gradients.sum(axis=0), weights)

    def _resized(self, belief: Belief, here: _Linearised, with_outliers: bool) -> Belief:
        if self.estimated:
            rule = needed_size if len(here.mean_errors) >= FEW_COUNTERS else clearly_needed_size
            belief = resized(belief, self._surprises(belief, here), self.estimated, rule, with_outliers)
            if belief.prior.growth_spread and belief.prior.growth_spread < self._evident_growth:
                belief = belief.with_prior(replace(belief.prior, growth_spread=self._evident_growth))
            self.prior = belief.prior
        return belief

    def _least_growth(self, counted: Array) -> float:
        """Return the log of a gross growth in trips that every counter shows, which noise would else explain away.

        Trips that pass no counter in the plan might only have changed their routes, so they are credited first.
        """
        paths = self.outcomes[0].solved.paths
        passing = np.add.reduceat(np.isin(paths.links, counted), paths.first_link[:-1]) > 0
        flows = self.counts.mean_of(np.array([one.flows for one in self.outcomes]))
        used = counted[flows[counted] > 0]
        if len(used) < 2:
            return 0.0
        factor = np.min(self.counts.mean_counts[used] / flows[used]) * paths.flows[passing].sum() / paths.flows.sum()
        return float(np.log(factor)) if factor > _GROSS_FACTOR else 0.0

    def _reweigh_links(self) -> None:
        """Estimate how much of the errors at each set of tolls is misfit, and not noise."""
        if not self.estimated or len(self.outcomes) < 2:
            return
        parts = []
        for group, outcome in enumerate(self.outcomes):
            links, errors, units = self.counts.mean_errors(group, outcome.flows)
            parts.append([errors, units, self.variants.misfit_units(outcome.solved.flows)[links]])
        self.shifting_share = shifting_share(self.noise, *np.hstack(parts))

    def _reweigh_times(self, belief: Belief) -> None:
        """Count the parameters that the data fix, and from those estimate the free-flow times' error."""
        links = self.variants.centre.dimension
        fixed = 1 - belief.variances()
        by_the_rest = len(belief.factor) - np.vdot(belief.precision, belief.first.covariance)
        self.fitted = float(np.maximum(fixed, 0).sum() + by_the_rest)
        if not self.prior.pooled:
            spreads, times = self.prior.spreads.copy(), self.parameters[:links]
            likeliest = likeliest_spread(float(times @ times), fixed[:links].sum(), TIME_SPREAD)
            spreads[:, 0] = max(likeliest, spreads[0, 0] / 2, LEAST_NOISE)
            self.prior = replace(self.prior, spreads=spreads)


def _mean(copies: list[_Linearised]) -> _Linearised:
    return _Linearised(
        mean_model([copy.linear for copy in copies]),
        float(np.mean([copy.error for copy in copies])),
        np.mean([copy.mean_errors for copy in copies], axis=0),
        np.mean([copy.gradient for copy in copies], axis=0),
        copies[0].weights,
    )
