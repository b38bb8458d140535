"""The parameters of a surplus function as one free vector, and the errors of its mean choices."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from revpref.core.functions.base import Function, convex_form
from revpref.core.learners import ridge_model
from revpref.core.learners.index_model import OFFSET, Family, Frame, IndexModel
from revpref.core.learners.jacobians import FEW_GOODS, Jacobian
from revpref.core.learners.ridge_model import RidgeModel
from revpref.core.learners.training import NormalEquations, blocks
from revpref.numerics.conjugate import Constraints, PushBack, Response, Sum, respond
from revpref.support.arrays import Array

_MOST_GOODS_SHARING = 32
"""Up to here the whole Jacobian is used where goods share a binding constraint, which ties all their moves together."""
_FIRST_RANK = 1
_LEAST_BEND = 1e-4
"""A faint quadratic gives every choice a finite value."""
_FAINT = 0.2
_ACCURACY = 1e-7
_TRIAL_STEPS = 30
_WILD_GROWTH, _WILD_MISS = 1.3, 0.1
_VARIANCE_PASSES = 3
_SMALL_CHOICE = 0.4
"""No choice is trusted more than one of this share of the usual size, as the model is never exact."""
_PRIOR_ROUNDS = 20
"""The goods' noises are taken to be alike and unrelated, with the weight of this many rounds."""


def _bowl(d: int) -> RidgeModel:
    return RidgeModel.quadratic(d, d if d <= FEW_GOODS else _FIRST_RANK)


@dataclass(frozen=True)
class SurplusParameters:
    """Ridges, which hold the linear and quadratic terms, and maybe price indices."""

    frame: Frame
    ridges: RidgeModel
    index: IndexModel | None = None

    @classmethod
    def price_index(cls, frame: Frame, family: Family) -> SurplusParameters:
        d, none = len(frame.base), np.zeros(0, int)
        linear = replace(RidgeModel.quadratic(d), bends=np.zeros(0), bend_places=(none, none))
        return cls(frame, linear, IndexModel.of(frame, family))

    @classmethod
    def quadratic(cls, frame: Frame) -> SurplusParameters:
        return cls(frame, replace(_bowl(len(frame.base)), linear=frame.levels))

    def with_both(self) -> SurplusParameters:
        """Add a faint quadratic to a price index, or a faint index to a quadratic."""
        ridges = self.ridges
        if self.index:
            bowl = _bowl(len(self.frame.base))
            return replace(self, ridges=replace(ridges, bends=_FAINT * bowl.bends, bend_places=bowl.bend_places))
        linear = ridges.linear - _FAINT * self.frame.levels
        rest = replace(ridges, bends=np.sqrt(1 - _FAINT) * ridges.bends, linear=linear)
        return SurplusParameters(self.frame, rest, IndexModel.of(self.frame, "logit", _FAINT))

    @property
    def is_plain(self) -> bool:
        """Say whether it is still as it started: one index, or one quadratic."""
        family = self.index and self.index.family
        start = self.price_index(self.frame, family) if family else self.quadratic(self.frame)
        return len(self.parameters) == len(start.parameters)

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.ridges.parameters, self.index.parameters if self.index else []])

    def with_parameters(self, flat: Array) -> SurplusParameters:
        split = len(self.ridges.parameters)
        index = self.index and self.index.with_parameters(flat[split:])
        return SurplusParameters(self.frame, self.ridges.with_parameters(flat[:split]), index)

    @property
    def groups(self) -> Array:
        groups = self.ridges.groups
        if not self.index:
            return groups
        return np.r_[np.where(groups == ridge_model.LINEAR, OFFSET, groups), self.index.groups]

    @cached_property
    def terms(self) -> list[Function]:
        ridges = replace(self.ridges, linear=self.ridges.linear + self.frame.base)
        bowl = ridges.in_standard_units(squares=np.sqrt(_LEAST_BEND) * np.eye(len(self.frame.base)))
        return [bowl, *self.index.indices] if self.index else [bowl]

    @cached_property
    def surplus(self) -> Sum:
        return Sum([convex_form(term) for term in self.terms])

    def jacobian(self, z: Array) -> Jacobian:
        return Jacobian.stacked([part.jacobian(z) for part in (self.ridges, self.index) if part])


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
    _residual_so_far: float | None = field(default=None, init=False)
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
            for block in blocks(len(self.z), self.constraints.normals.size + len(model.parameters)):
                start = None if self._start is None else self._start[block]
                part = respond(model.surplus, self.constraints, self.z[block], start, accuracy=_ACCURACY, **limits)
                parts.append(part)
            self._latest = model, Response(*map(np.concatenate, zip(*parts)))
        return self._latest[1]

    def standard_errors(self, model: SurplusParameters) -> Array:
        return (self.choices - self.response(model).choices) / self.deviations

    def _residuals(self, model: SurplusParameters) -> Array:
        return self.standard_errors(model) @ self.decorrelation

    def relative_residual(self, model: SurplusParameters) -> float:
        return float(np.sqrt(np.mean(((self.choices - self.response(model).choices) / self.spreads) ** 2)))

    def squared_error(self, model: SurplusParameters) -> float:
        with np.errstate(all="ignore"):  # A trial step may be wild, and is then given up soon.
            if self._is_wild(model):
                return np.inf
            self.response(model, steps=_TRIAL_STEPS)
            return float(np.sum(self._residuals(model) ** 2))

    def _is_wild(self, model: SurplusParameters) -> bool:
        """Judge a trial at the virtual slopes of the fit so far, since finding its own would cost the most by far."""
        if self._start is None or self._residual_so_far is None:
            return False
        d, limits = self.z.shape[1], self.constraints.limits
        gradients = model.surplus.convex_gradient(self.z - self._start @ self.constraints.normals)
        held = (self._start[:, :d] > 0) | (self._start[:, d : 2 * d] > 0)
        misses = np.where(held, 0, np.clip(gradients, -limits[:d], limits[d : 2 * d]) - self.choices) / self.spreads
        return not np.sqrt(np.mean(misses**2)) < _WILD_GROWTH * self._residual_so_far + _WILD_MISS

    def normal_equations(self, model: SurplusParameters) -> NormalEquations:
        residuals = self._residuals(model)
        _, virtual, multipliers = self.response(model)
        self._start, self._residual_so_far = multipliers, self.relative_residual(model)
        size, d = len(model.parameters), self.z.shape[1]
        gram, moment = np.zeros((size, size)), np.zeros(size)
        forces = residuals @ self.decorrelation.T / self.deviations
        binding = self.constraints.equal | (multipliers > 0)
        whole = d <= FEW_GOODS or (d <= _MOST_GOODS_SHARING and binding[:, 2 * d :].any())
        for block in blocks(len(self.z), size * d if whole else size + d * d):
            jacobian = model.jacobian(virtual[block])
            back = PushBack.at(model.surplus, self.constraints, virtual[block], binding[block])
            moment += jacobian.moment(back.pulled(forces[block]).T)
            scales = 1 / self.deviations[block].T
            if whole:
                flat = (self.decorrelation.T @ (back.passed(jacobian.dense()) * scales)).reshape(size, -1)
                gram += flat @ flat.T
            else:
                # This drops the direct moves of goods at a bound. With an exact moment, only the path differs.
                inside = ~(binding[block, :d] | binding[block, d : 2 * d]).T
                coupling = self.decorrelation @ self.decorrelation.T
                gram += jacobian.with_directions(back.passed).gram(scales * inside, coupling)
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
