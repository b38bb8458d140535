"""Theorem 2's learner: a monotone marginal value or cost for each good on its own."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special
from scipy.optimize import isotonic_regression

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import slopes_of
from revpref.core.functions.learned import Splines
from revpref.core.learners.base import CLOSE_FIT, BuiltInLearner, bounded_domain, polyhedron_of, shape_of, twin_of
from revpref.core.learners.cautions import add_cautions, regression_wins
from revpref.core.learners.losses import GradientLoss
from revpref.core.learners.training import least_bends, paired_units, without_copies
from revpref.core.observations import Observations
from revpref.numerics.regions import BoxRegion, Polyhedron, SimplexRegion
from revpref.support.arrays import Array, in_blocks

_MOST_PIECES, _MOST_PIECES_IN_ALL = 12, 600
_ROUNDS_PER_PIECE = 4
_FALSE_ALARMS = 1e-6
_ENOUGH_ROUNDS = 2_000
_FEW_GOODS = 8
"""Up to this many goods, each is tested against all. Of more, correlations pick a few suspects and their rivals."""
_SUSPECTS = 2
_LEFT_UNEXPLAINED = 0.7
_NO_RESIDUAL_IN_BOX, _NO_RESIDUAL_IF_COUPLED = 1e-6, 0.05


@dataclass(frozen=True, kw_only=True)
class Separable(BuiltInLearner):
    """Learns a value or cost that is a sum of one term per good, and warns if the data say otherwise.

    It interpolates each good's gradient monotonically, by isotonic regression where the data are noisy.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> seen = rp.principals.Random(low=1, high=3).interact(shopper, 100, seed=0)
    >>> rp.learners.Separable().learn(seen).gradient([2, 1]).round(2)
    array([2., 2.])
    """

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 2)
        seen = without_copies(seen)
        x, slopes, domain = seen.choices, slopes_of(seen), polyhedron_of(seen)
        if isinstance(domain, BoxRegion):
            curves = [_monotone(*good) for good in zip(x.T, slopes.T, *(side.T for side in domain.at_bounds(x)))]
            knots, levels = [curve[0] for curve in curves], [curve[1] for curve in curves]
        else:
            knots, levels = _coupled_by_domain(x, slopes, domain)
        region = bounded_domain(seen)
        unit, slope_unit = paired_units(x, slopes)
        function = Splines(*zip(*map(_extended, knots, levels, region.lower, region.upper)), shape=shape_of(seen))
        residuals = _unabsorbed(domain, x, (slopes - function.convex_gradient(x)) / slope_unit, slope_unit)
        if isinstance(domain, BoxRegion) and (bends := least_bends(x, slopes, residuals * slope_unit)).any():
            for good in np.flatnonzero(bends):
                knots[good] = np.array([region.lower[good], region.upper[good]])
                levels[good] = slopes[:, good].mean() + bends[good] * (knots[good] - x[:, good].mean())
            function = Splines(*zip(*map(_extended, knots, levels, region.lower, region.upper)), shape=shape_of(seen))
        twin = twin_of(seen.kind, function, region, relative_residual=np.sqrt(np.mean(residuals**2)))
        negligible = _NO_RESIDUAL_IN_BOX if isinstance(domain, BoxRegion) else _NO_RESIDUAL_IF_COUPLED
        if (odd := _dependent_good((x - x.mean(axis=0)) / unit, residuals, negligible)) is not None:
            name = seen.goods[odd] if seen.goods else odd
            add_cautions(
                twin,
                f"the data are not separable: the gradient in good {name} moves with other goods. "
                "Smooth allows that, and for noisy choices so does Surplus.",
            )
        elif twin.diagnostics["relative_residual"] > CLOSE_FIT:
            add_cautions(twin, regression_wins(self, twin, seen))
        return twin


def _unabsorbed(domain: Polyhedron, x: Array, residuals: Array, unit: Array) -> Array:
    """Return the part of each residual that no binding constraint explains."""
    if isinstance(domain, BoxRegion):
        at_lower, at_upper = domain.at_bounds(x)
        return np.where(np.where(residuals < 0, at_lower, at_upper), 0.0, residuals)

    def project(x: Array, residuals: Array) -> Array:
        return np.einsum("nij,nj->ni", domain.face_projectors(x, residuals, unit), residuals)

    edge = domain.on_boundary(x)
    residuals[edge] = in_blocks(project, len(unit) ** 2, x[edge], residuals[edge])
    return residuals


def _monotone(amounts: Array, slopes: Array, at_lower: Array, at_upper: Array) -> tuple[Array, Array]:
    """Fit one good. Choices at a bound only limit its slope there, so only the tightest is kept."""
    inside = ~at_lower & ~at_upper
    knots, which, counts = np.unique(amounts[inside], return_inverse=True, return_counts=True)
    means = np.bincount(which, slopes[inside], len(knots)) / counts
    weights = counts.astype(float)
    if at_lower.any():
        knots = np.r_[amounts.min(), knots]
        means = np.r_[slopes[at_lower].max(), means]
        weights = np.r_[1, weights]
    if (at_upper := at_upper & ~at_lower).any():
        knots = np.r_[knots, amounts.max()]
        means = np.r_[means, slopes[at_upper].min()]
        weights = np.r_[weights, 1]
    fitted = isotonic_regression(means, weights=weights)
    starts = fitted.blocks[:-1]
    centres = np.add.reduceat(knots * weights, starts) / np.add.reduceat(weights, starts)
    return np.maximum.accumulate(centres), fitted.x[starts]


def _extended(knots: Array, slopes: Array, lower: float, upper: float) -> tuple[Array, Array]:
    """Carry the outer tenth's trend on to the bounds. A level end would send choices jumping to them."""
    inner = 1 + len(knots) // 10
    if inner >= len(knots) or knots[inner] == knots[0] or knots[-1 - inner] == knots[-1]:
        return knots, slopes
    below = slopes[0] + (lower - knots[0]) * (slopes[inner] - slopes[0]) / (knots[inner] - knots[0])
    above = slopes[-1] + (upper - knots[-1]) * (slopes[-1] - slopes[-1 - inner]) / (knots[-1] - knots[-1 - inner])
    kept = np.r_[lower < knots[0], np.ones(len(knots), bool), upper > knots[-1]]
    return np.r_[lower, knots, upper][kept], np.r_[below, slopes, above][kept]


def _coupled_by_domain(x: Array, slopes: Array, domain: Polyhedron) -> tuple[list[Array], list[Array]]:
    """On a simplex or polytope only differences between goods are revealed, so fit all goods together."""
    count, d = x.shape
    pieces = int(np.clip(count // _ROUNDS_PER_PIECE, 1, min(_MOST_PIECES, max(1, _MOST_PIECES_IN_ALL // d))))
    knots = [np.unique(np.quantile(amounts, np.linspace(0, 1, pieces + 1))) for amounts in x.T]
    ends = np.cumsum([len(places) for places in knots])
    # Each good's first slope is free, and its rises are nonnegative.
    ramps = [np.clip((amounts[:, None] - at[:-1]) / np.diff(at), 0, 1) for amounts, at in zip(x.T, knots)]
    levels = np.hstack([np.column_stack([np.ones(count), ramp]) for ramp in ramps])
    lower = np.where(np.isin(np.arange(ends[-1]), np.r_[0, ends]), -np.inf, 0.0)
    unit = np.ones(d) if isinstance(domain, SimplexRegion) else paired_units(x, slopes)[0]
    directions = np.repeat(np.diag(1 / unit), np.diff(ends, prepend=0), axis=0)
    loss = GradientLoss(levels, directions, x, slopes, domain, unit, squared=True)
    weights = loss.minimize(np.where(lower < 0, 1e-9, 1e-6), lower) * directions.sum(axis=1)
    return knots, [np.cumsum(part) for part in np.split(weights, ends[:-1])]


def _dependent_good(z: Array, residuals: Array, negligible: float) -> int | None:
    """Return a good whose residuals move with the other goods' standardised choices ``z``, by an F test."""
    d = z.shape[1]
    every = max(1, len(z) // max(_ENOUGH_ROUNDS, 8 * d))
    z, residuals = z[::every], residuals[::every]
    counts = np.count_nonzero(residuals, axis=0)
    sizes = np.sqrt(np.sum(residuals**2, axis=0) / np.maximum(counts, 1))
    goods = np.flatnonzero((counts >= d + 4) & (sizes >= negligible))
    pulls = np.ones((len(goods), d))
    if d > _FEW_GOODS and len(goods):
        errors, powers = residuals[:, goods], (z, z**2 - 1)
        pulls = np.sum([_t_squares(left, right) for left in (errors, errors * z[:, goods]) for right in powers], 0)
        pulls[np.arange(len(goods)), goods] = 0
        suspects = np.unique([np.argsort(score)[-_SUSPECTS:] for score in (pulls.sum(axis=1), pulls.max(axis=1))])
        goods, pulls = goods[suspects], pulls[suspects]
    for good, pull in zip(goods, pulls):
        rows = residuals[:, good] != 0
        amounts = z[rows, good]
        errors = residuals[rows, good]
        closest = z[rows][:, np.argsort(pull)[-_FEW_GOODS:]]
        curved = np.c_[closest, closest**2]
        selections = special.comb(d, min(d, _FEW_GOODS))
        for rivals, tried in ((z[rows], d), (np.c_[curved, amounts[:, None] * curved], d * selections)):
            if _explains(np.vander(amounts, 4), rivals, errors, _FALSE_ALARMS / tried):
                return int(good)
    return None


def _t_squares(left: Array, right: Array) -> Array:
    return (left.T @ right) ** 2 / np.maximum(np.outer(np.sum(left**2, axis=0), np.mean(right**2, axis=0)), 1e-300)


def _explains(known: Array, rivals: Array, errors: Array, significance: float) -> bool:
    narrow, few = _regression(known, errors)
    wide, many = _regression(np.c_[known, rivals], errors)
    if not (few < many < len(errors) and wide < _LEFT_UNEXPLAINED * narrow):
        return False
    return bool(special.betainc((len(errors) - many) / 2, (many - few) / 2, wide / narrow) < significance)


def _regression(design: Array, targets: Array) -> tuple[float, int]:
    weights, _, rank, _ = linalg.lstsq(design.T @ design, targets @ design, cond=1e-12, lapack_driver="gelsy")
    return float(np.sum((targets - design @ weights) ** 2)), int(rank)
