"""A smooth convex function fitted to gradients, which picks its own size and regularisation."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import slopes_of
from revpref.core.learners import ridge_model, training
from revpref.core.learners.base import CLOSE_FIT, BuiltInLearner, bounded_domain, polyhedron_of, shape_of, twin_of
from revpref.core.learners.cautions import add_cautions, regression_wins
from revpref.core.learners.jacobians import FEW_GOODS
from revpref.core.learners.ridge_model import RidgeModel
from revpref.core.learners.training import NormalEquations, Schedule, Trained, least_bends, paired_units, without_copies
from revpref.core.observations import Observations
from revpref.numerics.regions import Polyhedron
from revpref.support.arrays import Array, row_dots
from revpref.support.options import Whole, about

_SEARCH_ENTRIES, _FEWEST_SEARCHED = 10_000, 200
"""The size is chosen on this many gradient entries, or this many rounds if more; all then refine the fit."""
_ENOUGH_PARAMETERS, _ENTRIES_PER_PARAMETER = 300, 20
_ENOUGH_RISK = 1e-8
_SCHEDULE = Schedule((ridge_model.CROSS_BEND, ridge_model.AXIS_SIZE, ridge_model.RIDGE_SHAPE, ridge_model.PLANE_SHAPE))
_STAGES, _STEPS_PER_STAGE, _PATIENCE = 6, 20, 2
_LOWER_RISK = 0.9  # A stage fails unless it leaves less than this share of the risk.
_FIRST_PRECISIONS = np.where(np.arange(ridge_model.GROUP_COUNT) == ridge_model.LINEAR, 1e-6, 0.1)
_PROBE = 0.1  # The share of a move at which its bend is measured.
_SMALL = 2_000
"""Up to this many gradient entries, steps are cheap enough to bend, and to try a second start."""
_RESTART_PARAMETERS = 200
_RESTART_RISK = 100 * _ENOUGH_RISK
_RESTART_SOFTNESS = np.array([0.2, 1.0, 5.0])
_HOPEFUL = 4  # A second start is trained further if its risk is under this many times the best.


@dataclass(frozen=True)
class _Data:
    """Choices and slopes in standard units. Residuals are measured in each good's own spread of slopes."""

    choices: Array
    z: Array
    slopes: Array
    residual_unit: Array
    slope_unit: Array
    domain: Polyhedron

    def rows(self, chosen: Array | slice) -> Self:
        return replace(self, choices=self.choices[chosen], z=self.z[chosen], slopes=self.slopes[chosen])

    def residuals(self, model: RidgeModel) -> tuple[Array, Array, Array]:
        """Return residuals less what binding constraints absorb, the rows affected, and their projectors."""
        pull = (self.slopes - model.in_standard_units().convex_gradient(self.z)) / self.residual_unit
        edge = np.flatnonzero(self.domain.on_boundary(self.choices))
        projectors = self.domain.face_projectors(self.choices[edge], pull[edge], self.slope_unit)
        pull[edge] = np.einsum("nij,nj->ni", projectors, pull[edge])
        return pull, edge, projectors

    def blocks(self, width: int) -> list[Self]:
        return [self.rows(block) for block in training.blocks(len(self.z), width * self.z.shape[1])]

    def squared_error(self, model: RidgeModel) -> float:
        return sum(float(np.sum(block.residuals(model)[0] ** 2)) for block in self.blocks(self.z.shape[1]))

    def normal_equations(self, model: RidgeModel) -> NormalEquations:
        size = len(model.parameters)
        gram = np.zeros((size, size))
        moment = np.zeros(size)
        error = 0.0
        informative = float(self.z.size)
        blocks, d = self.blocks(size), self.z.shape[1]
        cheap = self.z.size <= _SMALL and len(blocks) == 1
        for block in blocks:
            residuals, edge, projectors = block.residuals(model)
            error += float(np.sum(residuals**2))
            informative -= len(edge) * d - np.einsum("nkk->", projectors)
            jacobian = model.jacobian(block.z)
            if d > FEW_GOODS and not (cheap or len(edge)):
                scales = np.broadcast_to(1 / self.residual_unit, residuals.shape).T
                gram += jacobian.gram(scales, np.eye(d))
                moment += jacobian.moment(scales * residuals.T)
                continue
            whole = jacobian.dense()
            whole /= self.residual_unit[:, None]
            whole[:, :, edge] = (projectors @ whole[:, :, edge].T).T
            flat = whole.reshape(size, -1)
            gram += flat @ flat.T
            moment += flat @ residuals.T.ravel()

        def bend(move: Array) -> Array:
            probed = self.residuals(model.with_parameters(model.parameters + _PROBE * move))[0]
            return flat @ ((probed - residuals).T.ravel() + _PROBE * move @ flat) / _PROBE**2

        return NormalEquations(gram, moment, error, informative, bend if cheap else None)


def _train(data: _Data, start: Trained[RidgeModel], steps: int) -> Trained[RidgeModel]:
    return training.train(data, start, steps, _SCHEDULE)


def _search(data: _Data, rng: np.random.Generator) -> Trained[RidgeModel]:
    """Grow the model while its estimated risk keeps falling."""
    z, d = data.z, data.z.shape[1]
    best = latest = _train(data, Trained(RidgeModel.quadratic(d), _FIRST_PRECISIONS, noise=1e-2), steps=12)
    failures, budget = 0, min(max(_ENOUGH_PARAMETERS, z.size // _ENTRIES_PER_PARAMETER), z.size)
    for stage in range(_STAGES):
        model = latest.model
        if best.risk < _ENOUGH_RISK or failures == _PATIENCE or (stage > 1 and len(model.parameters) > budget):
            break
        if stage == 0:
            model = model.with_axes(z, count=3)
        else:
            most = max(2, _ENOUGH_PARAMETERS // (2 * d + 4))
            model = model.with_planes(z, min(max(len(model.planes), d + 2), most) * 4 // 3, rng)
            model = model.with_ridges(z, min(max(len(model.ridges), 3), most), min(latest.noise**0.25, 0.5), rng)
        start = replace(latest, model=model, precisions=np.minimum(latest.precisions, 1.0))
        latest = _train(data, start, _STEPS_PER_STAGE)
        failures = 0 if latest.risk < _LOWER_RISK * best.risk or stage == 0 else failures + 1
        best = latest if latest.risk < best.risk else best
    if best.risk <= _ENOUGH_RISK:
        return best
    best = _train(data, best, steps=50)
    rival = _restarted(data, best) if best.risk > _RESTART_RISK and z.size <= _SMALL else best
    return rival if rival.risk < best.risk / 2 else best


def _restarted(data: _Data, best: Trained[RidgeModel]) -> Trained[RidgeModel]:
    """Start again from a soft maximum of observed planes. Growth can stall where many planes are needed."""
    z, slopes = data.z, data.slopes
    count = min(_RESTART_PARAMETERS // (z.shape[1] + 1), len(z) // 2)
    if count < 4 * z.shape[1]:
        return best
    sites, gaps = [int(row_dots(z, slopes).argmax())], np.full(len(z), np.inf)
    while len(sites) <= count:  # Each next site is the one that the planes so far serve worst.
        gaps = np.minimum(gaps, row_dots(z - z[sites[-1]], slopes - slopes[sites[-1]]))
        sites.append(int(gaps.argmax()))
    if gaps.min() < -1e-9 or gaps.max() < 1e-9:  # Noisy slopes make poor planes.
        return best
    sites, trials = sites[:count], []
    offsets = best.model.in_standard_units().convex_value(z[sites]) - row_dots(z[sites], slopes[sites])
    for softness in gaps.max() * _RESTART_SOFTNESS:
        model = RidgeModel.soft_maximum(slopes[sites], offsets - offsets.mean(), softness)
        precisions = _FIRST_PRECISIONS.copy()
        precisions[ridge_model.PLANE_SHAPE] = 1 / np.mean(model.planes**2)
        trials.append(_train(data, Trained(model, precisions, noise=1e-3), _STEPS_PER_STAGE))
    rival = min(trials, key=lambda trial: trial.risk)
    return _train(data, rival, steps=60) if rival.risk < _HOPEFUL * best.risk else best


def _valleys(z: Array, bends: Array) -> Array:
    """Return a column per good that needs a bend: a square that is least along its regression on the others."""
    steady = bends > 0
    columns = np.eye(len(bends))[:, steady]
    if steady.any():
        columns[~steady] = -np.linalg.lstsq(z[:, ~steady], z[:, steady], rcond=1e-6)[0]
    return columns * np.sqrt(bends[steady])


def smooth_twin(seen: Observations, seed: int) -> Agent:
    x, slopes = seen.choices, slopes_of(seen)
    origin, mean_slope = x.mean(axis=0), slopes.mean(axis=0)
    unit, slope_unit = paired_units(x, slopes)
    scale = float(np.mean(unit * slope_unit))
    standard = (x - origin) / unit, (slopes - mean_slope) * unit / scale, unit * slope_unit / scale
    data = _Data(x, *standard, slope_unit, polyhedron_of(seen))
    rng = np.random.default_rng(seed)
    searched = max(_SEARCH_ENTRIES // x.shape[1], _FEWEST_SEARCHED)
    if len(x) <= searched:
        best = _search(data, rng)
    else:
        best = _train(data, _search(data.rows(rng.permutation(len(x))[:searched]), rng), steps=5)
    model = replace(best.model, linear=best.model.linear + mean_slope * unit / scale)
    residuals = np.vstack([block.residuals(best.model)[0] for block in data.blocks(x.shape[1])])
    valleys = _valleys(data.z, least_bends(x, slopes, residuals * slope_unit) * unit**2)
    function = model.function(origin, unit, scale, shape_of(seen), valleys)
    diagnostics = {"effective_parameters": best.freedom, "relative_residual": np.sqrt(np.mean(residuals**2))}
    return twin_of(seen.kind, function, bounded_domain(seen), **diagnostics)


@dataclass(frozen=True, kw_only=True)
class Smooth(BuiltInLearner):
    """Fits a smooth value or cost to exact choices. It picks its own size and regularisation.

    The function is a quadratic, softplus ridges and a soft maximum of planes, and so has the right shape by
    construction. Any noise is taken to be in the prices; for noisy choices, use ``Surplus``.

    Parameters
    ----------
    seed : int
        Seeds the starting values.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> seen = rp.principals.Random(low=1, high=3).interact(shopper, 30, seed=0)
    >>> rp.learners.Smooth().learn(seen).respond([2, 2]).round(2)
    array([2., 1.])
    """

    seed: Annotated[Whole, about("Seeds the starting values.", ge=0)] = 0

    _parametric = True

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 3)
        twin = smooth_twin(without_copies(seen), self.seed)
        if twin.diagnostics["relative_residual"] > CLOSE_FIT:
            add_cautions(twin, regression_wins(self, twin, seen))
        return twin
