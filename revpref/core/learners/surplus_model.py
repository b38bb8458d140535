"""The parameters of a surplus function as one free vector, and the errors of its mean choices."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from revpref.core.functions.base import Function, convex_form
from revpref.core.functions.learned import ComplementIndex, PriceIndex, cheapness
from revpref.core.learners import ridge_model
from revpref.core.learners.ridge_model import RidgeModel
from revpref.core.learners.training import NormalEquations, blocks
from revpref.numerics.conjugate import Constraints, Response, Sum, pass_through, respond
from revpref.support.arrays import Array

OFFSET, LEVEL, COMMON_RATE, OWN_RATE, POWER = range(ridge_model.GROUP_COUNT, ridge_model.GROUP_COUNT + 5)
"""More groups of parameters that share a prior variance. Beside an index, the linear term is an offset."""
_LEAST_BEND = 1e-4
"""A faint quadratic gives every choice a finite value."""
_FAINT = 0.2
_WIDEST_LOG = 12.0
_ACCURACY = 1e-7
_TRIAL_STEPS = 30
_VARIANCE_PASSES = 3
_SMALL_CHOICE = 0.4
"""No choice is trusted more than one of this share of the usual size, as the model is never exact."""
_PRIOR_ROUNDS = 20
"""The goods' noises are taken to be alike and unrelated, with the weight of this many rounds."""


@dataclass(frozen=True)
class Frame:
    """What the data fix before the fit, in standard units: the index is measured from here."""

    unit: Array
    logarithmic: Array
    base: Array
    levels: Array
    """At the origin, the mean choice is about ``base + levels``."""

    @classmethod
    def of(cls, means: Array, lower: Array, spreads: Array, prices: Array) -> Frame:
        """``prices`` are the mean ones, or NaN for a good whose price is not always positive."""
        levels = np.clip(means - lower, spreads / 10, 10 * spreads)
        logarithmic = ~np.isnan(prices)
        return cls(np.where(logarithmic, prices, 2 * spreads), logarithmic, means - levels, levels)


@dataclass(frozen=True)
class SurplusParameters:
    """``index`` is empty, or holds logarithms: each good's level, each good's rate, a common rate, and the power.

    At zero, they make demand for each good fall with the square of its own price alone. For ``complements``, the
    rates are logits instead, as they must stay below 1.
    """

    frame: Frame
    ridges: RidgeModel
    index: Array
    complements: bool = False

    @classmethod
    def price_index(cls, frame: Frame, *, complements: bool = False) -> SurplusParameters:
        d, none = len(frame.base), np.zeros(0, int)
        linear = replace(RidgeModel.quadratic(d), bends=np.zeros(0), bend_places=(none, none))
        return cls(frame, linear, np.zeros(2 * d + 2), complements)

    @classmethod
    def quadratic(cls, frame: Frame) -> SurplusParameters:
        return cls(frame, replace(RidgeModel.quadratic(len(frame.base)), linear=frame.levels), np.zeros(0))

    def with_both(self) -> SurplusParameters:
        """Add a faint quadratic to a price index, or a faint index to a quadratic."""
        d, ridges = len(self.frame.base), self.ridges
        if len(self.index):
            bowl = RidgeModel.quadratic(d)
            return replace(self, ridges=replace(ridges, bends=_FAINT * bowl.bends, bend_places=bowl.bend_places))
        linear = ridges.linear - _FAINT * self.frame.levels
        rest = replace(ridges, bends=np.sqrt(1 - _FAINT) * ridges.bends, linear=linear)
        return SurplusParameters(self.frame, rest, np.r_[np.full(d, np.log(_FAINT)), np.zeros(d + 2)])

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.ridges.parameters, self.index])

    def with_parameters(self, flat: Array) -> SurplusParameters:
        split = len(flat) - len(self.index)
        index = np.clip(flat[split:], -_WIDEST_LOG, _WIDEST_LOG)
        return replace(self, ridges=self.ridges.with_parameters(flat[:split]), index=index)

    @property
    def groups(self) -> Array:
        groups, d = self.ridges.groups, len(self.frame.base)
        if not len(self.index):
            return groups
        of_index = np.repeat([LEVEL, OWN_RATE, COMMON_RATE, POWER], [d, d, 1, 1])
        return np.r_[np.where(groups == ridge_model.LINEAR, OFFSET, groups), of_index]

    @cached_property
    def _price_index(self) -> PriceIndex | ComplementIndex:
        frame, d = self.frame, len(self.frame.base)
        rates, power = self.index[d:-2] + self.index[-2], np.exp(self.index[-1])
        rates = expit(rates + 1) if self.complements else np.exp(rates)
        weights = frame.levels * np.exp(self.index[:d]) * frame.unit / rates
        weights, size = weights / weights.sum(), weights.sum()
        if self.complements:
            return ComplementIndex(frame.unit, weights, rates, power, size)
        return PriceIndex(frame.unit, frame.logarithmic, np.log(weights), rates, power, size)

    @cached_property
    def terms(self) -> list[Function]:
        ridges = replace(self.ridges, linear=self.ridges.linear + self.frame.base)
        bowl = ridges.in_standard_units(squares=np.sqrt(_LEAST_BEND) * np.eye(len(self.frame.base)))
        return [bowl, self._price_index] if len(self.index) else [bowl]

    @cached_property
    def surplus(self) -> Sum:
        return Sum([convex_form(term) for term in self.terms])

    def jacobian(self, z: Array) -> Array:
        """Return d gradient[row, good] / d parameter, with shape (parameters, goods, rows)."""
        if not len(self.index):
            return self.ridges.jacobian(z)
        index, goods = self._price_index, np.arange(z.shape[1])
        gradients, sign = index.convex_gradient(z).T, -1 if self.complements else 1
        exponents = sign * (index.rates * cheapness(z, self.frame.unit, self.frame.logarithmic)[0]).T
        weights = self.frame.levels * np.exp(self.index[: len(goods)]) * self.frame.unit / index.rates
        weights, power = weights[:, None] / weights.sum(), sign * index.power
        total = np.logaddexp.reduce(np.log(weights) + exponents)
        shares = weights * np.exp(exponents - total)
        # The log of good i's gradient is its level + its exponent + (power - 1) * total, and what no parameter moves.
        levels = (power - 1) * (shares - weights)[:, None, :] * gradients
        rates = (power - 1) * (shares * (exponents - 1) + weights)[:, None, :] * gradients
        levels[goods, goods] += gradients
        rates[goods, goods] += exponents * gradients
        if self.complements:
            rates *= 1 - index.rates[:, None, None]
        return np.concatenate([self.ridges.jacobian(z), levels, rates, [rates.sum(axis=0), power * total * gradients]])


@dataclass
class ChoiceErrors:
    """Slopes ``z`` and choices in standard units. Errors are divided by ``deviations``, then decorrelated."""

    z: Array
    choices: Array
    constraints: Constraints
    spreads: Array
    sampled: bool
    """Whether each choice is one outcome, drawn with the mean choice's probabilities."""
    deviations: Array
    decorrelation: Array
    informative: float
    _start: Array | None = None
    _latest: tuple[SurplusParameters, Response] | None = field(default=None, init=False)

    @classmethod
    def of(cls, z: Array, choices: Array, constraints: Constraints, spreads: Array, *, sampled: bool) -> ChoiceErrors:
        deviations = np.broadcast_to(spreads, z.shape)
        return cls(z, choices, constraints, spreads, sampled, deviations, np.eye(len(spreads)), informative=z.size)

    def rows(self, chosen: Array) -> ChoiceErrors:
        parts = {name: getattr(self, name)[chosen] for name in ("z", "choices", "deviations")}
        return replace(self, **parts, informative=self.informative * len(chosen) / len(self.z), _start=None)

    def response(self, model: SurplusParameters, **limits: int) -> Response:
        if self._latest is None or self._latest[0] is not model:
            parts = []
            for block in blocks(len(self.z), len(self.constraints.limits) ** 2 + len(model.parameters)):
                start = None if self._start is None else self._start[block]
                part = respond(model.surplus, self.constraints, self.z[block], start, accuracy=_ACCURACY, **limits)
                parts.append(part)
            self._latest = model, Response(*map(np.concatenate, zip(*parts)))
        return self._latest[1]

    def _residuals(self, model: SurplusParameters) -> Array:
        return (self.choices - self.response(model).choices) / self.deviations @ self.decorrelation

    def relative_residual(self, model: SurplusParameters) -> float:
        return float(np.sqrt(np.mean(((self.choices - self.response(model).choices) / self.spreads) ** 2)))

    def squared_error(self, model: SurplusParameters) -> float:
        with np.errstate(all="ignore"):  # A trial step may be wild, and is then given up soon.
            self.response(model, steps=_TRIAL_STEPS)
            return float(np.sum(self._residuals(model) ** 2))

    def normal_equations(self, model: SurplusParameters) -> NormalEquations:
        residuals = self._residuals(model)
        _, virtual, multipliers = self.response(model)
        self._start = multipliers
        size = len(model.parameters)
        gram, moment = np.zeros((size, size)), np.zeros(size)
        for block in blocks(len(self.z), size * self.z.shape[1]):
            jacobian = model.jacobian(virtual[block])
            if len(edge := np.flatnonzero(multipliers[block].any(axis=1) | self.constraints.equal.any())):
                passed = pass_through(model.surplus, self.constraints, virtual[block][edge], multipliers[block][edge])
                jacobian[:, :, edge] = (passed @ jacobian[:, :, edge].T).T
            jacobian /= self.deviations[block].T
            flat = (self.decorrelation.T @ jacobian).reshape(size, -1)
            gram += flat @ flat.T
            moment += flat @ residuals[block].T.ravel()
        return NormalEquations(gram, moment, float(np.sum(residuals**2)), self.informative)

    def reweighed(self, model: SurplusParameters) -> ChoiceErrors:
        """Estimate the noise from the model's errors. Sampled outcomes get the multinomial's weights."""
        means, _, multipliers = self.response(model)
        count, d = means.shape
        errors = self.choices - means
        usual = np.mean(np.abs(self.choices), axis=0)
        usual = np.where(usual > 0, usual, 1.0)
        binding = int(np.count_nonzero(self.constraints.equal | (multipliers > 0)))
        known = replace(self, informative=max(errors.size - binding, errors.size / 4), _start=multipliers)
        if self.sampled:
            return replace(known, deviations=np.sqrt(np.abs(means) + 0.1 / d), decorrelation=np.eye(d))
        variances = _variances(np.hypot(means / usual, _SMALL_CHOICE), (errors / usual) ** 2) * usual**2
        standard = errors / np.sqrt(variances)
        covariance = standard.T @ standard + (_PRIOR_ROUNDS + d + count / 20) * np.eye(d)
        spreads = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(spreads, spreads)
        # Correlations that chance explains are dropped, by the James-Stein rule.
        evidence = count * (np.sum(correlation**2) - d)
        kept = max(1 - 1.5 * d * (d - 1) / evidence, 0.0) if evidence > 1e-9 else 0.0
        root = np.linalg.cholesky(np.linalg.inv(kept * correlation + (1 - kept) * np.eye(d)))
        return replace(known, deviations=np.sqrt(variances), decorrelation=root)


def _variances(sizes: Array, squares: Array) -> Array:
    """Fit squared errors by a factor per good, times a quadratic in the mean choice that all goods share."""
    powers, shape = sizes[:, :, None] ** np.arange(3), 1 + sizes**2
    squares = squares + 1e-12
    for _ in range(_VARIANCE_PASSES):
        ratios = np.mean(squares / shape, axis=0)
        factors = (len(sizes) * ratios + _PRIOR_ROUNDS * np.median(ratios)) / (len(sizes) + _PRIOR_ROUNDS)
        mix = nnls((powers / shape[:, :, None]).reshape(-1, 3), (squares / (factors * shape)).ravel())[0]
        shape = powers @ mix
    return factors * shape
