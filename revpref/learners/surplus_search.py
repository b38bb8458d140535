"""Choosing a surplus model: a few small ones compete, and the best grows while that lowers its estimated risk."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from revpref.learners import ridge_model as ridge
from revpref.learners import surplus_model as index
from revpref.learners.choice_errors import ChoiceErrors
from revpref.learners.surplus_model import Frame, SurplusParameters
from revpref.learners.training import Schedule, Trained, train

Fit = Trained[SurplusParameters]
_RISK = attrgetter("risk")

_SEARCH_ENTRIES = 40_000
"""The size is chosen on at most this many quantities; all of them then refine the fit."""
_ENOUGH_PARAMETERS = 250
_EXACT = 1e-6
_FIRST_PRECISIONS = {
    ridge.LINEAR: 1e-6, ridge.OWN_BEND: 0.1, ridge.CROSS_BEND: 10, ridge.AXIS_SHAPE: 0.2, ridge.AXIS_SIZE: 5,
    ridge.RIDGE_SHAPE: 1, ridge.RIDGE_SIZE: 5, ridge.PLANE_SHAPE: 1, ridge.PLANE_SIZE: 1,
    index.OFFSET: 3, index.LEVEL: 0.5, index.COMMON_RATE: 0.7, index.OWN_RATE: 10, index.POWER: 0.7,
}  # fmt: skip
_PRECISIONS = np.array([_FIRST_PRECISIONS[group] for group in sorted(_FIRST_PRECISIONS)], float)
_ADAPTED = (ridge.CROSS_BEND, ridge.AXIS_SIZE, ridge.RIDGE_SHAPE, ridge.PLANE_SHAPE, index.OFFSET, index.OWN_RATE)
_FIRM = 100.0
# Gains are counted in residual variances. A fit's own error is about one for each of its effective parameters.
_CLEAR_GAIN = 6.0
_WORTHWHILE_SHARE = 0.3
_LEAST_STEP, _LEAST_STEP_SHARE = 0.5, 0.03
_NEW_WEIGHTS_SHARE = 0.05
"""When the risk falls by this share, the noise is estimated anew."""


def search(data: ChoiceErrors, frame: Frame, rng: np.random.Generator) -> Fit:
    searched = max(_SEARCH_ENTRIES // data.z.shape[1], 500)
    if len(data.z) <= searched:
        return _grown(*_started(data, frame), rng)
    best = _grown(*_started(data.rows(rng.permutation(len(data.z))[:searched]), frame), rng)
    return _train(data.reweighed(best.model), best, 5)


def _train(data: ChoiceErrors, start: Fit, steps: int) -> Fit:
    small_gain = (_LEAST_STEP + _LEAST_STEP_SHARE * start.freedom) / data.informative
    return train(data, start, steps, Schedule(_ADAPTED, every=1, patience=2, small_gain=small_gain))


def _started(data: ChoiceErrors, frame: Frame) -> tuple[ChoiceErrors, Fit]:
    starts = [SurplusParameters.price_index(frame), SurplusParameters.quadratic(frame)]
    if len(frame.base) > 1 and frame.logarithmic.all():
        starts.append(SurplusParameters.price_index(frame, complements=True))
    fits = sorted((_train(data, Trained(model, _PRECISIONS, 0.3), 4) for model in starts), key=_RISK)
    data = data.reweighed(fits[0].model)
    best = min((_train(data, replace(fit, noise=1.0), 12) for fit in fits[:2]), key=_RISK)
    data = data.reweighed(best.model)
    return data, _train(data, best, 3)


def _grown(data: ChoiceErrors, best: Fit, rng: np.random.Generator) -> Fit:
    failures = 0
    for stage in range(8):
        if data.relative_residual(best.model) < _EXACT or (stage > 3 and failures >= 2):
            break
        model = _richer(best.model, stage, data, rng)
        if stage > 3 and len(model.parameters) > _ENOUGH_PARAMETERS:
            break
        known = np.isin(np.arange(len(_PRECISIONS)), best.model.groups)
        precisions = np.where(known, np.minimum(best.precisions, _FIRM), _PRECISIONS)
        if not known[index.OFFSET]:  # The linear term has become the offset, and is not small.
            precisions[index.OFFSET] /= 10
        fit = _train(data, replace(best, model=model, precisions=precisions), 15)
        gain = (1 - fit.risk / best.risk) * data.informative
        failures = 0 if gain > _CLEAR_GAIN + _WORTHWHILE_SHARE * best.freedom else failures + 1
        if gain > _CLEAR_GAIN:
            best = fit
            if gain > _NEW_WEIGHTS_SHARE * data.informative:
                data = data.reweighed(best.model)
                best = _train(data, best, 4)
    return best


def _richer(model: SurplusParameters, stage: int, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    if stage == 0:
        return model.with_both()
    ridges, (means, z, _), d = model.ridges, data.response(model), data.z.shape[1]
    if stage == 1:
        centred = means - means.mean(axis=0)
        ridges = ridges.with_ridges_along(z, np.linalg.eigh(centred.T @ centred)[1][:, -1])
    elif stage == 2:
        ridges = ridges.with_axes(z, 2)
    elif stage % 2:
        ridges = ridges.with_planes(z, max(2, min(d + 1, _ENOUGH_PARAMETERS // (d + 1))), rng)
    else:
        ridges = ridges.with_ridges(z, max(3, d // 2), 0.3, rng)
    return replace(model, ridges=ridges)
