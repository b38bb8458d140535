"""The errors of a surplus function's mean choices, weighed by how noisy each recorded choice is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import nnls

from revpref.learners.surplus_model import SurplusParameters
from revpref.learners.training import NormalEquations, blocks
from revpref.numerics.conjugate import Constraints, Response, pass_through, respond
from revpref.support.arrays import Array

_ACCURACY = 1e-7
_TRIAL_STEPS = 30
_SMALL_CHOICE = 0.4
"""No choice is trusted more than one of this share of the usual size, as the model is never exact."""
_PRIOR_ROUNDS = 20
"""The goods' noises are taken to be alike and unrelated, with the weight of this many rounds."""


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
        return cls(
            z, choices, constraints, spreads, sampled, np.broadcast_to(spreads, z.shape), np.eye(len(spreads)), z.size
        )

    def rows(self, chosen: Array) -> ChoiceErrors:
        parts = {name: getattr(self, name)[chosen] for name in ("z", "choices", "deviations")}
        return replace(self, **parts, informative=self.informative * len(chosen) / len(self.z), _start=None)

    def response(self, model: SurplusParameters, **limits: int) -> Response:
        if self._latest is None or self._latest[0] is not model:
            parts = []
            for block in blocks(len(self.z), len(self.constraints.limits) ** 2 + len(model.parameters)):
                start = None if self._start is None else self._start[block]
                parts.append(
                    respond(model.surplus, self.constraints, self.z[block], start, accuracy=_ACCURACY, **limits)
                )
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
        residuals, (_, virtual, multipliers) = self._residuals(model), self.response(model)
        self._start, size = multipliers, len(model.parameters)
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
        errors, (count, d) = self.choices - means, means.shape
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
    for _ in range(3):
        ratios = np.mean(squares / shape, axis=0)
        factors = (len(sizes) * ratios + _PRIOR_ROUNDS * np.median(ratios)) / (len(sizes) + _PRIOR_ROUNDS)
        variances = factors * shape
        mix = nnls((powers / shape[:, :, None]).reshape(-1, 3), (squares / variances).ravel())[0]
        shape = powers @ mix
    return factors * shape
