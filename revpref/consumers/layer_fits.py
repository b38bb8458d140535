"""Layers fitted to budget shares, with covariates and standard errors.

A covariate moves each good's weight in every layer, all the elasticities of substitution by one factor, and the budget
that a given standard of living takes. The fit is by generalised least squares on the shares, which assumes only that
their mean is right. So a good that was not bought in some round needs no special care.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import xlogy

from revpref.consumers.layers import Baskets, Layers, Spending
from revpref.consumers.single_tastes import DRAWS
from revpref.core.covariates import Covariates, Term, columns
from revpref.numerics.least_squares import Damping, TrialStep
from revpref.numerics.normals import covariance_root, opposite_normals
from revpref.support.arrays import Array, numbers

_LAYERS_FROM_ROUNDS = {2: 0, 4: 300, 7: 1500}
_STEADY_BUDGET = 0.01
_KNOT_QUANTILES = 0.005, 0.97
_SHARPNESS = 2.5  # Over the gap between two knots.
_FIRST_BASKET, _NEXT_BASKET = 2.0, 1.5
_BASKET_SLOPE, _BASKET_BEND = 0.7, 0.3  # Over a unit of the log budget.
_COMMON_SUBSTITUTION, _OWN_SUBSTITUTION = 1.0, 0.5
_WEIGHT_EFFECT, _SUBSTITUTION_EFFECT, _SCALE_EFFECT = 0.5, 0.3, 0.2
"""All these are standard deviations before any data, of logarithms."""
_LOG_SUBSTITUTIONS = -7.0, 3.5
_LEAST_SHARE, _LEAST_DISPERSION, _USUAL_DISPERSION = 1e-6, 1e-16, 0.02
_MOST_STEPS, _PLAIN_STEPS, _SETTLED = 60, 4, 0.01
_PRIOR_ROUNDS = 10  # Per good.
_NUMBERS_AT_ONCE = 2_000_000
_PRIOR_CONSUMERS = 1
_MOST_PERSISTENCE = 0.9


class Budgets(NamedTuple):
    """A consumer's rounds."""

    costs: Array
    """Prices over the budget."""
    shares: Array
    terms: Array
    """By round, good and term."""


class _Parts(NamedTuple):
    """The parameters by sort. Effects have a column per term."""

    log_weights: Array
    log_substitutions: Array
    weight_effects: Array
    substitution_effects: Array
    scale_effects: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """What is settled before the fit."""

    knots: Array
    sharpness: float
    typical_prices: Array
    terms: Sequence[Term]

    @classmethod
    def stored(cls, knots: Array, sharpness: float, typical_prices: Array, terms: Sequence[Term]) -> "Layout":
        return cls(numbers("knots", knots), sharpness, numbers("typical_prices", typical_prices), terms)

    @classmethod
    def suiting(cls, costs: Array, shares: Array, terms: Sequence[Term], rounds: int) -> "Layout":
        """Spread the knots over the real budgets that were seen. More ``rounds`` a consumer allow more."""
        typical = np.log(costs).mean(axis=0)
        low, high = np.quantile((typical - np.log(costs)) @ shares.mean(axis=0), _KNOT_QUANTILES)
        layers = max(count for count, least in _LAYERS_FROM_ROUNDS.items() if rounds >= least)
        if high - low < _STEADY_BUDGET:
            return cls(np.zeros(0), 1.0, np.exp(typical), terms)
        knots = np.linspace(low, high, layers - 1)
        return cls(knots, _SHARPNESS * max(layers - 2, 2) / (high - low), np.exp(typical), terms)

    @property
    def reach(self) -> float:
        """The range of the log budgets that the layers cover."""
        return _SHARPNESS * max(len(self.knots) - 1, 2) / self.sharpness

    @property
    def sizes(self) -> list[int]:
        goods, terms = len(self.typical_prices), len(self.terms)
        return [(len(self.knots) + 1) * goods, goods, goods * terms, terms, terms]

    def parts(self, parameters: Array) -> _Parts:
        goods = len(self.typical_prices)
        weights, substitutions, effects, *common = np.split(parameters, np.cumsum(self.sizes)[:-1])
        return _Parts(weights.reshape(-1, goods), substitutions, effects.reshape(goods, len(self.terms)), *common)

    def prior(self, mean_shares: Array) -> tuple[Array, Array]:
        """Return the parameters' mean and covariance. The first basket is an average, and later ones are marginal.

        So the second may differ much from the first, and from there they change smoothly.
        """
        goods, layers, sizes = len(mean_shares), np.arange(len(self.knots) + 1), self.sizes
        beyond = np.r_[0, self.knots - self.knots[:1]]
        nearer, further = np.minimum.outer(beyond, beyond), np.maximum.outer(beyond, beyond)
        walk = (
            _FIRST_BASKET**2 + _NEXT_BASKET**2 * np.outer(layers > 0, layers > 0) + _BASKET_SLOPE**2 * nearer * further
        )
        walk += _BASKET_BEND**2 * nearer**2 * (3 * further - nearer) / 6
        effects = np.repeat([_WEIGHT_EFFECT, _SUBSTITUTION_EFFECT, _SCALE_EFFECT * self.reach], sizes[2:])
        substitutions = _COMMON_SUBSTITUTION**2 + _OWN_SUBSTITUTION**2 * np.eye(goods)
        mean = np.r_[np.tile(np.log(mean_shares + _LEAST_SHARE), len(layers)), np.zeros(sum(sizes[1:]))]
        return mean, linalg.block_diag(np.kron(walk, np.eye(goods)), substitutions, np.diag(effects**2))

    def tastes(self, parameters: Array, terms: Array) -> tuple[Array, Array, Array]:
        """Return, by round, the log weights, the powers, and the log of the budget that is worth a usual one of 1."""
        parts, common = self.parts(parameters), terms.mean(axis=1)
        log_weights = parts.log_weights + np.einsum("tjm,jm->tj", terms, parts.weight_effects)[:, None]
        log_substitutions = parts.log_substitutions + (common @ parts.substitution_effects)[:, None]
        return log_weights, -np.expm1(np.clip(log_substitutions, *_LOG_SUBSTITUTIONS)), common @ parts.scale_effects

    def spending(self, parameters: Array, costs: Array, terms: Array) -> Spending:
        log_weights, powers, scales = self.tastes(parameters, terms if self.terms else terms[:1])
        baskets = Baskets.at(log_weights, powers, np.log(costs / self.typical_prices))
        return Spending.of(baskets, np.zeros(len(costs)) - scales, self.knots, self.sharpness)

    def blocks(self, rounds: int) -> Iterator[slice]:
        step = max(2, _NUMBERS_AT_ONCE // (sum(self.sizes) * len(self.typical_prices)))
        return (slice(first, first + step) for first in range(0, rounds, step))

    def shares(self, parameters: Array, costs: Array, terms: Array) -> Array:
        return np.vstack(
            [self.spending(parameters, costs[rows], terms[rows]).shares for rows in self.blocks(len(costs))]
        )

    def slopes(self, parameters: Array, costs: Array, terms: Array) -> Array:
        """Return how the shares move, by round, good and parameter."""
        spending, common = self.spending(parameters, costs, terms), terms.mean(axis=1)[:, None]
        by_weight, by_power, by_budget = spending.slopes()
        by_substitution = by_power * (spending.baskets.powers - 1)
        by_sort = [
            by_weight,
            by_substitution,
            by_weight.sum(axis=2)[..., None] * terms[:, None],
            by_substitution.sum(axis=2, keepdims=True) * common,
            -by_budget[..., None] * common,
        ]
        return np.concatenate([part.reshape(*costs.shape, size) for part, size in zip(by_sort, self.sizes)], axis=2)


@dataclass(frozen=True, eq=False)
class LayerEstimate:
    layout: Layout
    parameters: Array
    root: Array
    """Its columns are independent errors of the parameters."""
    usual: Covariates
    made: Sequence[str] = ()
    """The covariates that the calendar gives. Their usual values are those of the next round."""

    shrunk: ClassVar[float] = 0.01
    """The share of their errors that ``plausible`` utilities have. Scaled back up, they give the delta method."""

    @classmethod
    def stored(
        cls, layout: Layout, parameters: Array, root: Array, usual: Covariates, made: list[str]
    ) -> "LayerEstimate":
        size = sum(layout.sizes)
        return cls(layout, numbers("parameters", parameters).reshape(size), numbers("root", root), usual, made)

    @property
    def terms(self) -> Sequence[Term]:
        return self.layout.terms

    def utility(self, values: Mapping[str, Array], parameters: Array | None = None) -> Layers:
        """Return the utility under one round of covariates."""
        layout = self.layout
        terms = columns(layout.terms, values, (1, len(layout.typical_prices)))
        log_weights, powers, scales = layout.tastes(self.parameters if parameters is None else parameters, terms)
        return Layers(log_weights[0], powers[0], layout.knots, layout.sharpness, layout.typical_prices / np.exp(scales))

    def plausible(self, values: Mapping[str, Array]) -> list[Layers]:
        """Return equally likely utilities, in opposite pairs."""
        errors = self.shrunk * opposite_normals(DRAWS, self.root.shape[1], np.random.default_rng(0)) @ self.root.T
        return [self.utility(values, self.parameters + error) for error in errors]


def deviance(seen: Array, predicted: Array) -> float:
    """Twice the Kullback-Leibler divergence, summed over rounds. A least share keeps it finite at corners."""
    seen, predicted = seen + _LEAST_SHARE, predicted + _LEAST_SHARE
    return max(2 * float(np.sum(xlogy(seen, seen / predicted) - seen + predicted)), _LEAST_DISPERSION * seen.size)


@dataclass(frozen=True, eq=False)
class LayerFit:
    parameters: Array
    covariance: Array
    freedom: float
    """How many parameters the data fix."""
    shares: Array


@dataclass(frozen=True, eq=False)
class _Noise:
    """What makes the misses of the shares independent, and of size 1."""

    scales: Array
    persistence: float
    whitening: Array

    @classmethod
    def of(cls, seen: Array, shares: Array, freedom: float, in_time: bool, scant: bool) -> "_Noise":
        """Where shares are ``scant`` beside the parameters, a close fit does not show that there is no noise."""
        rounds, goods = shares.shape
        scales = 1 / np.sqrt(shares + _LEAST_SHARE)
        misses = (seen - shares) * scales
        persistence = in_time * np.sum(misses[1:] * misses[:-1]) / max(np.sum(misses**2), 1e-300)
        noise = cls(scales, float(np.clip(persistence, 0, _MOST_PERSISTENCE)), np.eye(goods))
        misses = noise.removed((seen - shares)[..., None], slice(0, rounds))[..., 0]
        kept = max(1 - freedom / (shares.size - rounds), 1 / rounds)
        dispersion = max(np.sum(misses**2) / (shares.size - rounds), _LEAST_DISPERSION)
        # Few rounds cannot tell the goods' misses apart. And shares add up to 1, so one direction has none.
        covariance = (misses.T @ misses + _PRIOR_ROUNDS * goods * dispersion * np.eye(goods)) / (
            rounds + _PRIOR_ROUNDS * goods
        )
        covariance += scant * _USUAL_DISPERSION / (shares.size - rounds) * np.eye(goods)
        covariance += dispersion * np.outer(*[np.sqrt(shares.mean(axis=0))] * 2)
        return replace(noise, whitening=np.linalg.inv(np.linalg.cholesky(covariance / kept)))

    def removed(self, moves: Array, rows: slice) -> Array:
        """``moves`` are by round, good and cause. Unless they start at the first round, the first is dropped."""
        scaled = self.whitening @ (moves * self.scales[rows, :, None])
        later = scaled[1:] - self.persistence * scaled[:-1]
        return later if rows.start else np.concatenate([np.sqrt(1 - self.persistence**2) * scaled[:1], later])


def fit_layers(layout: Layout, budgets: Budgets, prior: tuple[Array, Array], in_time: bool) -> LayerFit:
    """Maximise the posterior by reweighted Gauss-Newton steps. With ``in_time``, misses may persist."""
    mean, precision = prior[0], np.linalg.inv(prior[1])
    parameters, damping, freedom = mean, Damping(level=1.0, rise=6, fall=10), 0.0
    shares, every = layout.shares(parameters, budgets.costs, budgets.terms), slice(0, len(budgets.shares))
    scant = shares.size - len(shares) < 2 * len(mean)

    def loss(parameters: Array, shares: Array) -> float:
        misses = noise.removed((budgets.shares - shares)[..., None], every)
        return float(np.sum(misses**2) + (parameters - mean) @ precision @ (parameters - mean)) / 2

    def attempt(level: float) -> TrialStep[tuple[Array, Array]]:
        step = linalg.cho_solve(linalg.cho_factor(information + (1 + level) * precision), pull)
        moved = parameters + step / max(np.abs(step).max(), 1)
        new_shares = layout.shares(moved, budgets.costs, budgets.terms)
        return TrialStep((moved, new_shares), loss(parameters, shares) - loss(moved, new_shares))

    for count in range(_MOST_STEPS):
        noise = _Noise.of(budgets.shares, shares, freedom, in_time and count >= _PLAIN_STEPS, scant)
        information, pull = np.zeros(precision.shape), precision @ (mean - parameters)
        for block in layout.blocks(len(shares)):
            rows = slice(max(block.start - 1, 0), block.stop)
            slopes = noise.removed(layout.slopes(parameters, budgets.costs[rows], budgets.terms[rows]), rows)
            misses = noise.removed((budgets.shares[rows] - shares[rows])[..., None], rows)
            slopes = slopes.reshape(-1, len(mean))
            information += slopes.T @ slopes
            pull += misses.ravel() @ slopes
        information.flat[:: len(mean) + 1] *= 1 + 1e-12
        covariance = np.linalg.inv(information + precision)
        freedom = float(np.clip(len(mean) - np.vdot(covariance, precision), 0, len(mean)))
        if (trial := damping.step(attempt)) is None:
            break
        parameters, shares = trial.point
        if trial.gain < _SETTLED and (count >= _PLAIN_STEPS or not in_time):
            break
    return LayerFit(parameters, covariance, freedom, shares)


def pooled_prior(fits: Sequence[LayerFit], prior: tuple[Array, Array]) -> tuple[Array, Array]:
    """Return the prior that the consumers' fits suggest. The fewer they are, the more it stays as it was."""
    weight = len(fits) / (len(fits) + _PRIOR_CONSUMERS)
    parameters = np.array([fit.parameters for fit in fits])
    covariance = np.cov(parameters.T, ddof=0) + np.mean([fit.covariance for fit in fits], axis=0)
    return parameters.mean(axis=0), weight * covariance + (1 - weight) * prior[1]


def estimate_of(layout: Layout, fit: LayerFit, usual: Covariates, made: Sequence[str]) -> LayerEstimate:
    return LayerEstimate(layout, fit.parameters, covariance_root(fit.covariance), usual, made)
