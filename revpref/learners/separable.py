"""Theorem 2's learner: a monotone marginal value or cost for each good on its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize import isotonic_regression

from revpref.agents import Agent
from revpref.agents.kinds import slopes_of
from revpref.functions.splines import Splines
from revpref.learners.base import BuiltInLearner, bounded_domain, polyhedron_of, shape_of, twin_of
from revpref.learners.gradient_losses import GradientLoss
from revpref.numerics.polyhedra import BoxRegion, Polyhedron
from revpref.observations import Observations
from revpref.support.arrays import Array, spread
from revpref.support.errors import warn

_MOST_KNOTS = 12
_FALSE_ALARMS = 1e-6


@dataclass(frozen=True, kw_only=True)
class Separable(BuiltInLearner):
    """Interpolates each good's gradient monotonically, by isotonic regression where the data are noisy."""

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 2)
        x, slopes, domain = seen.choices, slopes_of(seen), polyhedron_of(seen)
        if isinstance(domain, BoxRegion):
            curves = [_monotone(*good) for good in zip(x.T, slopes.T, *(side.T for side in domain.at_bounds(x)))]
            knots, levels = [curve[0] for curve in curves], [curve[1] for curve in curves]
        else:
            knots, levels = _coupled_by_domain(x, slopes, domain)
        region = bounded_domain(seen)
        function = Splines(*zip(*map(_extended, knots, levels, region.lower, region.upper)), shape=shape_of(seen))
        unit = spread(slopes)
        residuals = (slopes - function.convex_gradient(x)) / unit
        edge = domain.on_boundary(x)
        residuals[edge] = np.einsum(
            "nij,nj->ni", domain.face_projectors(x[edge], residuals[edge], unit), residuals[edge]
        )
        _warn_unless_separable(seen, residuals, isinstance(domain, BoxRegion))
        return twin_of(seen.kind, function, region, relative_residual=np.sqrt(np.mean(residuals**2)))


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
    design = np.zeros((count, d, ends[-1]))
    lower = np.zeros(ends[-1])
    for good, (places, end) in enumerate(zip(knots, ends)):  # The first slope is free; rises are nonnegative.
        ramps = np.clip((x[:, good, None] - places[:-1]) / np.diff(places), 0, 1)
        design[:, good, end - len(places) : end] = np.column_stack([np.ones(count), ramps])
        lower[end - len(places)] = -np.inf
    weights = GradientLoss.of(design, x, slopes, domain, squared=True).minimize(np.where(lower < 0, 1e-9, 1e-6), lower)
    return knots, [np.cumsum(part) for part in np.split(weights, ends[:-1])]


def _warn_unless_separable(seen: Observations, residuals: Array, independent: bool) -> None:
    """Noise leaves residuals that other goods cannot predict; an F test looks for ones that they can."""
    x = (seen.choices - seen.choices.mean(axis=0)) / spread(seen.choices)
    for good, errors in enumerate(residuals.T):
        rows = errors != 0
        if rows.sum() < x.shape[1] + 4 or errors[rows].std() < (1e-6 if independent else 0.05):
            continue
        own, amounts, others = np.vander(x[rows, good], 4), x[rows, good, None], x[rows]
        for rivals in (others, np.c_[others, others**2, amounts * others, amounts * others**2]):
            if _explains(own, rivals, errors[rows], _FALSE_ALARMS / x.shape[1]):
                name = seen.goods[good] if seen.goods else good
                warn(
                    f"the data are not separable: the gradient in good {name} moves with other goods. "
                    "Smooth allows that."
                )
                return


def _explains(known: Array, rivals: Array, errors: Array, significance: float) -> bool:
    (narrow, few), (wide, many) = (_regression(design, errors) for design in (known, np.c_[known, rivals]))
    if not (few < many < len(errors) and wide < 0.7 * narrow):
        return False
    return bool(special.betainc((len(errors) - many) / 2, (many - few) / 2, wide / narrow) < significance)


def _regression(design: Array, targets: Array) -> tuple[float, int]:
    weights, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-9)
    return float(np.sum((targets - design @ weights) ** 2)), int(rank)
