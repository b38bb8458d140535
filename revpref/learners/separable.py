"""Theorem 2's learner: a monotone marginal value or cost for each good on its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from revpref.agents.base import Agent
from revpref.agents.kinds import slopes_of
from revpref.functions.splines import Splines
from revpref.learners.base import BuiltInLearner, bounded_domain, polyhedron_of, shape_of, twin_of
from revpref.learners.baseline import CLOSE_FIT, warn_if_regression_wins
from revpref.learners.gradient_losses import GradientLoss
from revpref.learners.separability import dependent_good
from revpref.learners.units import least_bends, paired_units, without_copies
from revpref.numerics.polyhedra import BoxRegion, Polyhedron, SimplexRegion
from revpref.observations.record import Observations
from revpref.support.arrays import Array, in_blocks
from revpref.support.errors import warn

_MOST_KNOTS = 12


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
        if (odd := dependent_good((x - x.mean(axis=0)) / unit, residuals, isinstance(domain, BoxRegion))) is not None:
            name = seen.goods[odd] if seen.goods else odd
            warn(
                f"the data are not separable: the gradient in good {name} moves with other goods. "
                "Smooth allows that, and for noisy choices so does Surplus."
            )
        elif twin.diagnostics["relative_residual"] > CLOSE_FIT:
            warn_if_regression_wins(self, twin, seen)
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
    means, weights = np.bincount(which, slopes[inside], len(knots)) / counts, counts.astype(float)
    if at_lower.any():
        knots, means, weights = (np.r_[amounts.min(), knots], np.r_[slopes[at_lower].max(), means], np.r_[1, weights])
    if (at_upper := at_upper & ~at_lower).any():
        knots, means, weights = (np.r_[knots, amounts.max()], np.r_[means, slopes[at_upper].min()], np.r_[weights, 1])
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
    pieces = int(np.clip(count // 4, 1, min(_MOST_KNOTS, max(1, 600 // d))))
    knots = [np.unique(np.quantile(amounts, np.linspace(0, 1, pieces + 1))) for amounts in x.T]
    ends = np.cumsum([len(places) for places in knots])
    # Each good's first slope is free, and its rises are nonnegative.
    ramps = [np.clip((amounts[:, None] - at[:-1]) / np.diff(at), 0, 1) for amounts, at in zip(x.T, knots)]
    levels = np.hstack([np.column_stack([np.ones(count), ramp]) for ramp in ramps])
    lower = np.where(np.isin(np.arange(ends[-1]), np.r_[0, ends]), -np.inf, 0.0)
    unit = np.ones(d) if isinstance(domain, SimplexRegion) else paired_units(x, slopes)[0]
    directions = np.repeat(np.diag(1 / unit), np.diff(ends, prepend=0), axis=0)
    loss = GradientLoss.of(levels, directions, x, slopes, domain, unit, squared=True)
    weights = loss.minimize(np.where(lower < 0, 1e-9, 1e-6), lower) * directions.sum(axis=1)
    return knots, [np.cumsum(part) for part in np.split(weights, ends[:-1])]
