"""A convex surplus function of prices, fitted so that its gradient is the mean of noisy choices."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, cast

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import KINDS, slopes_of
from revpref.core.domains import region_of
from revpref.core.functions.learned import Conjugate
from revpref.core.learners import index_model as index
from revpref.core.learners import ridge_model as ridge
from revpref.core.learners.base import BuiltInLearner, bounded_domain, shape_of, twin_of
from revpref.core.learners.cautions import CEILING, FEWEST_ROUNDS, MOST_ROUNDS, add_cautions, at_ceiling, persistent
from revpref.core.learners.index_model import Family, Frame
from revpref.core.learners.jacobians import FEW_GOODS
from revpref.core.learners.smooth import smooth_twin
from revpref.core.learners.surplus_model import ChoiceErrors, SurplusParameters
from revpref.core.learners.training import Schedule, Trained, paired_units, train, without_copies
from revpref.core.observations import Observations, domain_of
from revpref.numerics.conjugate import Constraints
from revpref.numerics.regions import Polyhedron, SimplexRegion
from revpref.support.arrays import row_dots, spread
from revpref.support.errors import SolverError, listed
from revpref.support.options import Whole, about

Fit = Trained[SurplusParameters]

_EXACT, _EXACT_FOR_MANY, _NEARLY_EXACT = 1e-5, 1e-3, 0.08
"""Between these relative residuals, the errors may be the model's and not noise."""
_COMPARED_ROUNDS = 500
_SEARCH_ENTRIES, _FEWEST_SEARCHED = 40_000, 500
"""The size is chosen on this many quantities, or this many rounds if more; all then refine the fit."""
_OPTIONAL_WAYS, _PATIENCE = 3, 2
"""The last ways to grow are tried only until so many in a row have gained little."""
_MOST_CLASSES = 8
_SPLIT_TASTES, _SPLIT_RATES = 0.4, 0.15
_ENOUGH_PARAMETERS = 250
_NO_RESIDUAL = 1e-6
_SLIGHT_ERROR = 0.1
_FIRST_PRECISIONS = {
    ridge.LINEAR: 1e-6, ridge.OWN_BEND: 0.1, ridge.CROSS_BEND: 10, ridge.AXIS_SHAPE: 0.2, ridge.AXIS_SIZE: 5,
    ridge.RIDGE_SHAPE: 1, ridge.RIDGE_SIZE: 5, ridge.PLANE_SHAPE: 1, ridge.PLANE_SIZE: 1,
    index.OFFSET: 3, index.LEVEL: 0.5, index.SIZE: 0.5, index.COMMON_RATE: 0.7, index.OWN_RATE: 10, index.POWER: 0.7,
    index.FORM: 0.4,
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


def _surplus_twin(seen: Observations, seed: int) -> tuple[Agent, bool]:
    """Also say whether its errors are small, and may be its own and not noise."""
    domain, x, slopes = bounded_domain(seen), seen.choices, slopes_of(seen)
    region, d = cast(Polyhedron, region_of(domain)), x.shape[1]
    simplex = isinstance(region, SimplexRegion)
    choice_unit, slope_unit = (np.full(d, side.mean()) if simplex else side for side in paired_units(x, slopes))
    # In these units, a good's choices and slopes have one spread, and the surplus has curvature near 1.
    scale = float(np.mean(choice_unit * slope_unit))
    origin, unit = slopes.mean(axis=0), np.sqrt(scale * slope_unit / choice_unit)
    z = (slopes - origin) / unit
    y = x * unit / scale
    spreads = slope_unit / unit
    size = scale / unit
    paid = np.all(slopes < 0, axis=0) & (not simplex)
    frame = Frame.of(y.mean(axis=0), region.lower / size, spreads, np.where(paid, -origin / unit, np.nan))
    sampled = simplex and bool(np.all(x.max(axis=1) == 1))
    data = ChoiceErrors.of(z, y, Constraints.of(region, size), spreads, sampled=sampled)
    best = _search(data, frame, np.random.default_rng(seed))
    function = Conjugate(origin, unit, scale, best.model.terms, shape=shape_of(seen))
    residual = data.relative_residual(best.model)
    twin = twin_of(seen.kind, function, domain, effective_parameters=best.freedom, relative_residual=residual)
    if d <= FEW_GOODS:
        return twin, _EXACT < residual < _NEARLY_EXACT
    # Among many goods even noisy rounds look rational, but there a misfit is sure to have made the model grow.
    return twin, _EXACT_FOR_MANY < residual < _NEARLY_EXACT and not best.model.is_plain


def _thinned(seen: Observations) -> Observations:
    return seen[:: math.ceil(len(seen) / _COMPARED_ROUNDS)]


def _monotone(seen: Observations) -> bool:
    """Say whether every two rounds could be a rational agent's exact choices."""
    x, slopes = (side - side.mean(axis=0) for side in (seen.choices, slopes_of(seen)))
    gains = row_dots(x, slopes) - slopes @ x.T
    return bool((gains + gains.T).min() >= -_EXACT * np.abs(gains).max())


def _choice_error(twin: Agent, seen: Observations) -> float:
    """Estimate the relative error on new rounds from that on some of these, by generalised cross-validation."""
    some = _thinned(seen)
    unit = paired_units(seen.choices, seen.prices)[0]
    left = 1 - 2 * twin.diagnostics["effective_parameters"] / seen.choices.size
    error = np.sqrt(np.mean(((twin.respond(some.prices) - some.choices) / unit) ** 2))
    return float(error / left) if left > 0 else np.inf


def _search(data: ChoiceErrors, frame: Frame, rng: np.random.Generator) -> Fit:
    searched = max(_SEARCH_ENTRIES // data.z.shape[1], _FEWEST_SEARCHED)
    if len(data.z) <= searched:
        return _grown(*_started(data, frame), rng)
    best = _grown(*_started(data.rows(rng.permutation(len(data.z))[:searched]), frame), rng)
    return _train(data.reweighed(best.model), best, steps=5)


def _train(data: ChoiceErrors, start: Fit, steps: int, rival_risk: float = np.inf) -> Fit:
    small_gain = (_LEAST_STEP + _LEAST_STEP_SHARE * start.freedom) / data.informative
    patience = 2 if data.z.shape[1] <= FEW_GOODS else 1
    schedule = Schedule(_ADAPTED, every=1, patience=patience, small_gain=small_gain, rival_risk=rival_risk)
    return train(data, start, steps, schedule)


def _handicapped_risk(data: ChoiceErrors, fit: Fit) -> float:
    """A logit must win clearly. It mimics the others among the prices seen, but bends beyond them."""
    if fit.model.index and fit.model.index.family == "logit":
        return fit.risk * (1 + _CLEAR_GAIN / data.informative)
    return fit.risk


def _started(data: ChoiceErrors, frame: Frame) -> tuple[ChoiceErrors, Fit]:
    families: list[Family] = ["ces", "logit"]
    if len(frame.base) > 1 and frame.logarithmic.all():
        families.append("complements")
    starts = [SurplusParameters.quadratic(frame), *(SurplusParameters.price_index(frame, one) for one in families)]
    fits = [_train(data, Trained(model, _PRECISIONS, noise=0.3), steps=4) for model in starts]
    fits.sort(key=partial(_handicapped_risk, data))
    data = data.reweighed(fits[0].model)
    fits = [_train(data, replace(fit, noise=1.0), steps=12) for fit in fits[:2]]
    best = min(fits, key=partial(_handicapped_risk, data))
    data = data.reweighed(best.model)
    return data, _train(data, best, steps=3)


def _grown(data: ChoiceErrors, best: Fit, rng: np.random.Generator) -> Fit:
    """Try each way to grow in turn, those nearest the start first. Classes are split for as long as that helps."""
    if best.model.index:
        ways = [_split, _with_both, _coupled, _bent_in_the_tails, _with_axes, _with_planes]
    else:
        ways = [_coupled, _with_axes, _with_both, _bent_in_the_tails, _with_planes, _split]
    ways += [_with_ridges, _with_planes, _with_ridges]
    failures = 0
    while ways and data.relative_residual(best.model) > _NO_RESIDUAL:
        grow = ways.pop(0)
        model = grow(best.model, data, rng)
        if model is None:
            continue
        optional = len(ways) < _OPTIONAL_WAYS
        if optional and (failures >= _PATIENCE or len(model.ridges.parameters) > _ENOUGH_PARAMETERS):
            break
        fit = _tried(data, best, model)
        gain = (1 - fit.risk / best.risk) * data.informative
        failures = 0 if gain > _CLEAR_GAIN + _WORTHWHILE_SHARE * best.freedom else failures + 1
        if gain > _CLEAR_GAIN:
            if grow is _split:
                ways.insert(0, _split)
            best = fit
            if gain > _NEW_WEIGHTS_SHARE * data.informative:
                data = data.reweighed(best.model)
                best = _train(data, best, steps=4)
    return best


def _tried(data: ChoiceErrors, best: Fit, model: SurplusParameters) -> Fit:
    """Train a richer model. With many goods steps are dear, so it is given up once it cannot catch up."""
    known = np.isin(np.arange(len(_PRECISIONS)), best.model.groups)
    precisions = np.where(known, np.minimum(best.precisions, _FIRM), _PRECISIONS)
    if not known[index.OFFSET]:  # The linear term has become the offset, and is not small.
        precisions[index.OFFSET] /= 10
    rival_risk = best.risk if data.z.shape[1] > FEW_GOODS else np.inf
    return _train(data, replace(best, model=model, precisions=precisions), steps=15, rival_risk=rival_risk)


def _split(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters | None:
    """Part two classes by the pattern of goods whose errors follow the prices most."""
    if not model.index or len(model.index.classes) == _MOST_CLASSES:
        return None
    pattern = np.linalg.svd(data.standard_errors(model).T @ data.z)[0][:, 0]
    tastes = _SPLIT_TASTES * np.sqrt(len(pattern)) * (pattern - pattern.mean())
    return replace(model, index=model.index.with_split(tastes, _SPLIT_RATES))


def _with_both(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    return model.with_both()


def _coupled(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters | None:
    if data.z.shape[1] <= FEW_GOODS:
        return None
    model = model if len(model.ridges.bends) else model.with_both()
    return replace(model, ridges=model.ridges.with_coupling())


def _bent_in_the_tails(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    means, z, _ = data.response(model)
    centred = means - means.mean(axis=0)
    return replace(model, ridges=model.ridges.with_ridges_along(z, np.linalg.eigh(centred.T @ centred)[1][:, -1]))


def _with_axes(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    return replace(model, ridges=model.ridges.with_axes(data.response(model).virtual, count=2))


def _with_planes(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    z, width = data.response(model).virtual, data.z.shape[1] + 1
    return replace(model, ridges=model.ridges.with_planes(z, max(2, min(width, _ENOUGH_PARAMETERS // width)), rng))


def _with_ridges(model: SurplusParameters, data: ChoiceErrors, rng: np.random.Generator) -> SurplusParameters:
    z = data.response(model).virtual
    return replace(model, ridges=model.ridges.with_ridges(z, max(3, z.shape[1] // 2), ridge.FAINT_SIZE, rng))


@dataclass(frozen=True, kw_only=True)
class Surplus(BuiltInLearner):
    """Learns from noisy choices, by fitting a convex function of prices whose gradient is the mean choice.

    The twin is exactly rational and keeps to the domain. Its value or cost is the conjugate of that function.

    Parameters
    ----------
    seed : int
        Seeds the starting values.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), noise=0.3)
    >>> seen = rp.principals.Random(low=1, high=3).interact(shopper, 2000, seed=0)
    >>> twin = rp.learners.Surplus().learn(seen)
    >>> twin.respond([2, 2]).round(1), shopper.respond([2, 2])
    (array([2., 1.]), array([2., 1.]))
    """

    seed: Annotated[Whole, about("Seeds the starting values.", ge=0)] = 0

    _parametric = True
    _estimates_mean = True

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 3)
        latest, seen = seen[-MOST_ROUNDS:], without_copies(seen)
        twin, may_be_misfit = _surplus_twin(seen, self.seed)
        if may_be_misfit and _monotone(_thinned(seen)):
            # Without noise, a fit of the value or cost itself is as sound, and is sometimes far closer.
            with suppress(SolverError):
                rival = smooth_twin(seen, self.seed)
                if (error := _choice_error(rival, seen)) < _choice_error(twin, seen) / 2:
                    rival.diagnostics = {**rival.diagnostics, "relative_residual": error}
                    return rival
        if twin.diagnostics["relative_residual"] > _NEARLY_EXACT and len(latest) >= FEWEST_ROUNDS:
            _check_errors(twin, latest)
        return twin


def _check_errors(twin: Agent, seen: Observations) -> None:
    with suppress(SolverError):  # The check is advice, and must not cost the user a twin.
        errors = (twin.respond(seen.prices) - seen.choices) / spread(seen.choices)
        add_cautions(twin, persistent(errors, _SLIGHT_ERROR))
    if KINDS[seen.kind].purchases and seen.sold_out is None:  # A stated limit is part of the model.
        unlimited = seen.choices.max(axis=0) < domain_of(seen).upper
        if (capped := unlimited & [at_ceiling(sales) for sales in seen.choices.T]).any():
            add_cautions(twin, CEILING.format(goods=listed(np.compress(capped, seen.goods or ()).tolist())))
