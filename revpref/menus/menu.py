"""A menu as a hidden function. Its surplus is the hard or soft maximum over a few options, and is convex in prices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth

from revpref.core.functions.base import OwnForm, sign_of
from revpref.numerics import conjugate
from revpref.numerics.convex import Convex
from revpref.numerics.programs import LinearProgram
from revpref.numerics.regions import HullRegion
from revpref.support.arrays import Array, in_blocks, row_dots, show, spread
from revpref.support.errors import InputError
from revpref.support.options import Shape

_TIE = 1e-12
"""Two options tie if their gains differ by less than this share of the sums that make them up."""
_FEASIBLE = 1e-9
_INSIDE = 1e-11  # On the edge of the hull the slopes are infinite, so a choice moves this share towards the middle.
_STEP = 1e-5
_LEAST_CHANCE = 1e-6


class Chances(NamedTuple):
    """Logarithms, each by round, option and taste. ``inclusive`` is the mean of the best utility, noise included."""

    overall: Array
    within_nest: Array
    inclusive: Array


@dataclass(frozen=True, eq=False)
class Nests:
    """Sets of options whose noise is alike. At a dissimilarity of 1 it is independent, and near 0 it is the same."""

    members: Array
    """By nest and option, whether it belongs there."""
    dissimilarities: Array


def log_sum_exp(terms: Array) -> Array:
    """Sum over the second axis, and keep it. scipy's is several times slower, and this is the inner loop."""
    top = terms.max(axis=1, keepdims=True)
    return top + np.log(np.exp(terms - top).sum(axis=1, keepdims=True))


def log_chances(utilities: Array, nests: Nests | None = None) -> Chances:
    """Return the nested logit's chances (McFadden 1978), from finite utilities by round, option and taste."""
    if nests is None:
        inclusive = log_sum_exp(utilities)
        return Chances(utilities - inclusive, np.zeros(1), inclusive)
    within = np.zeros(utilities.shape)
    of_nest = utilities.copy()
    for members, dissimilarity in zip(nests.members, nests.dissimilarities):
        sharpened = utilities[:, members] / dissimilarity
        total = log_sum_exp(sharpened)
        within[:, members] = sharpened - total
        of_nest[:, members] = dissimilarity * total
    inclusive = log_sum_exp(of_nest + within)
    return Chances(of_nest + within - inclusive, within, inclusive)


class Menu(OwnForm):
    """The mean choice of one or several tastes, each of which picks among the rows of ``options``.

    ``levels`` has each taste's value or cost of every option, and ``scales`` the scale of its Gumbel noise. Without
    noise there is one taste, and a tie goes to the option for which the most money changes hands, then to the first.
    A mean choice that no mix of options makes has a value of minus infinity, or an infinite cost.
    """

    def __init__(self, options: Any, levels: Any, scales: Any, shape: Shape, nests: Nests | None = None) -> None:
        self.options = np.array(options, float)
        self.levels = np.array(levels, float).reshape(-1, len(self.options))
        self.scales = np.array(scales, float).reshape(len(self.levels))
        self.shape, self.dimension, self.nests = shape, self.options.shape[1], nests
        self.burdens = sign_of(shape) * self.levels
        """The levels as the convex form has them."""
        self.kinked = not self.scales.all()

    def __repr__(self) -> str:
        noise = f"scale={self.scales[0]:g}" if len(self.scales) == 1 else f"{len(self.scales)} tastes"
        return f"Menu({len(self.options)} options, {noise})"

    def _by_taste(self, slopes: Array) -> Chances:
        gains = (slopes @ self.options.T)[:, :, None] - self.burdens.T
        return log_chances(gains / self.scales, self.nests)

    def chances(self, slopes: Array) -> Array:
        """Return each option's chance where the agent minimises f(x) - slopes.x."""
        if not self.kinked:
            return in_blocks(lambda rows: np.exp(self._by_taste(rows).overall).mean(axis=2), self.levels.size, slopes)
        money = slopes @ self.options.T
        gains = money - self.burdens
        sizes = _TIE * (np.abs(slopes) @ np.abs(self.options.T) + np.abs(self.burdens))
        tied = gains + sizes >= np.max(gains - sizes, axis=1, keepdims=True)
        picks = np.where(tied, self.sign * money, -np.inf).argmax(axis=1)
        return (picks[:, None] == np.arange(len(self.options))).astype(float)

    def surplus(self, slopes: Array) -> Array:
        if self.kinked:
            return np.max(slopes @ self.options.T - self.burdens, axis=1)
        weights = self.scales / len(self.scales)
        return in_blocks(lambda rows: self._by_taste(rows).inclusive[:, 0] @ weights, self.levels.size, slopes)

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        return self.chances(slopes) @ self.options

    def free_directions(self, slopes: Array) -> Array:
        """Return orthonormal columns that span the moves among the options that have a chance. One alone has none."""
        chosen = self.options[self.chances(slopes[None])[0] > _LEAST_CHANCE]
        return orth((chosen - chosen[0]).T) if len(chosen) > 1 else np.zeros((self.dimension, 0))

    @cached_property
    def _hull(self) -> HullRegion:
        return HullRegion(self.options)

    def _supporting_slopes(self, x: Array) -> Array:
        """Return slopes at which each of these mixes of options is the mean choice."""
        centre, unit = self._hull.centre, spread(self.options)
        x = x + _INSIDE * (centre - x)
        if not self.kinked:
            exactly = conjugate.Constraints(np.eye(self.dimension), x / unit, equal=np.ones(self.dimension, bool))
            surplus = _Surplus(self, unit)
            return surplus.slopes(conjugate.respond(surplus, exactly, 0 * x, 0 * x).virtual)
        size = np.ptp(self.burdens) or 1.0
        mixes = LinearProgram(np.vstack([((self.options - centre) / unit).T, np.ones(len(self.options))]), 1, 1, 0, 2)
        slopes = np.empty(x.shape)
        for row, target in enumerate((x - centre) / unit):
            for good, amount in enumerate(target):
                mixes.bound_row(good, amount, amount)
            mixes.minimize(self.burdens[0] / size)
            slopes[row] = mixes.duals[:-1] * size / unit
        return slopes

    def convex_value(self, x: Array) -> Array:
        values, inside = np.full(len(x), np.inf), self._hull.contains(x, _FEASIBLE)
        if inside.any():
            slopes = self._supporting_slopes(x[inside])
            values[inside] = row_dots(slopes, x[inside]) - self.surplus(slopes)
        return values

    def convex_gradient(self, x: Array) -> Array:
        if not (inside := self._hull.contains(x, _FEASIBLE)).all():
            raise InputError(f"no mix of the menu's options makes {show(x[np.argmin(inside)])}", "x")
        return self._supporting_slopes(x)


class _Surplus(Convex):
    """A noisy menu's surplus in units of its noise, and from the slopes at which the options are most alike."""

    shape = "convex"

    def __init__(self, menu: Menu, unit: Array) -> None:
        self.menu, self.unit = menu, unit
        self.scale = float(np.median(menu.scales))
        moves, burdens = menu.options - menu.options.mean(axis=0), np.median(menu.burdens, axis=0)
        self.origin = np.linalg.lstsq(moves, burdens - burdens.mean(), rcond=None)[0]

    def slopes(self, z: Array) -> Array:
        return self.origin + z * self.scale / self.unit

    def convex_value(self, x: Array) -> Array:
        return (self.menu.surplus(self.slopes(x)) - self.menu.surplus(self.origin[None])) / self.scale

    def convex_gradient(self, x: Array) -> Array:
        return self.menu.chances(self.slopes(x)) @ self.menu.options / self.unit

    def convex_hessian(self, x: Array) -> Array:
        steps = _STEP * np.eye(x.shape[1])
        slopes = np.stack([self.convex_gradient(x + step) - self.convex_gradient(x - step) for step in steps], axis=1)
        return (slopes + slopes.transpose(0, 2, 1)) / (4 * _STEP)
