"""A user's function, differentiated numerically without leaving the domain's bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref.numerics.convex import Convex
from revpref.numerics.regions import Region
from revpref.support.arrays import EPS, Array, show
from revpref.support.errors import InputError
from revpref.support.options import Shape

_OFFSETS = {side: (np.arange(7.0) * side if side else np.arange(7.0) - 3) for side in (-1, 0, 1)}
# Row k turns seven values into the k-th Taylor coefficient of the polynomial through them.
_TAYLOR = {side: np.linalg.inv(np.vander(offsets, increasing=True)) for side, offsets in _OFFSETS.items()}
# A slope's relative error: the aim, then the most at which it counts as smooth, as trusted, and as plausible.
_WANTED, _SMOOTH, _TRUSTED, _PLAUSIBLE = 1e-9, 1e-5, 1e-4, 1e-3
_MOST_RESIZINGS, _MOST_SHARPENINGS = 40, 16
_TINY_STEP = 1e-10  # As a share of the amount.
_BARELY_MOVES = 0.01  # A change of value too small to show a good's scale.
# Distances, as shares of the room around a point: to step off a kink, to detect one, and to difference a gradient.
_OFF_KINK, _ACROSS_KINK, _HESSIAN_STEP = 1e-7, 1e-5, 1e-6
_LEAST_ROOM = 1e-3  # Beside a bound, this share of the amount stands in for the room.


@dataclass(frozen=True)
class _Partial:
    """One good's derivatives from seven values, ``step`` apart, centred (side 0) or to one side."""

    step: float
    side: int
    values: Array
    slope: float
    bend: float
    truncation: float
    rounding: float

    @property
    def error(self) -> float:
        return self.truncation + self.rounding

    @property
    def relative_error(self) -> float:
        size = abs(self.slope) + abs(self.bend) * self.step
        return self.error / size if size > 0 else np.inf

    def is_rough(self, amount: float) -> bool:
        """Say whether a kink lies within the seven values, or so close that steps had to be tiny."""
        straddles = self.truncation > 10 * self.rounding and self.relative_error > _SMOOTH
        return straddles or 0 < self.step < _TINY_STEP * abs(amount)

    def at(self, steps: int) -> float:
        return float(self.values[steps if self.side else 3 + steps])


class BlackBox(Convex):
    from_user = True

    def __init__(
        self, value: Callable[[Array], Any], gradient: Callable[[Array], Any] | None, domain: Region, shape: Shape
    ) -> None:
        self._user_value, self._user_gradient, self._domain = value, gradient, domain
        self.shape, self.dimension = shape, domain.dimension
        self.has_gradient = gradient is not None
        self._direction = self.sign
        self.forget_steps()

    def forget_steps(self) -> None:
        """Start the search for step sizes afresh, so that no answer depends on an earlier one."""
        self._steps = np.zeros(self.dimension)

    def _at(self, x: Array) -> float:
        try:
            result = self._user_value(x)
        except OverflowError:  # As math.exp raises, far from the optimum.
            return np.inf
        if isinstance(result, float):
            return self._direction * result
        if result is None or isinstance(result, str) or np.size(result) != 1 or np.iscomplexobj(result):
            name = getattr(self._user_value, "__qualname__", "the function")
            raise InputError(f"{name} must return one number, but at {show(x)} it returned {result!r:.60}")
        return self._direction * float(np.ravel(result)[0])

    def convex_value(self, x: Array) -> Array:
        return np.array([self._at(point) for point in x.copy()])

    def convex_gradient(self, x: Array) -> Array:
        if self._user_gradient is not None:
            return np.array([self._given_gradient(point) for point in x]).reshape(x.shape)
        gradients = np.zeros(x.shape)
        with np.errstate(all="ignore"):
            for row, point in enumerate(x):
                # At a kink, a neighbour's gradient is a subgradient.
                for nearby in (point, *self._around(point, _OFF_KINK, count=3)):
                    self.forget_steps()
                    partials = self._partials(nearby)
                    gradients[row] = [self._sharpened(nearby, k, partial).slope for k, partial in enumerate(partials)]
                    if not any(partial.is_rough(amount) for partial, amount in zip(partials, nearby)):
                        break
        return gradients

    def gradient_error(self, x: Array) -> Array:
        if self.has_gradient:
            return np.zeros(len(x))
        self.forget_steps()
        with np.errstate(all="ignore"):
            return np.array([self._sharpened(x, k, partial).error for k, partial in enumerate(self._partials(x))])

    def _sharpened(self, x: Array, k: int, partial: _Partial) -> _Partial:
        """On a bound, a power such as x^1.5 has one relative error at every step, so go by the absolute error."""
        if not partial.side or self._domain.lower[k] < x[k] < self._domain.upper[k]:
            return partial
        for _ in range(_MOST_SHARPENINGS):
            if partial.relative_error < _SMOOTH:  # Shorter steps could lose a true slope to the user's own rounding.
                break
            shorter = self._stencil(x, k, partial.at(0), partial.step / 16)
            if not (shorter.error < partial.error and shorter.step > 4 * EPS * abs(x[k])):
                break
            partial = shorter
        return partial

    def _given_gradient(self, x: Array) -> Array:
        assert self._user_gradient is not None
        gradient = np.atleast_1d(np.asarray(self._user_gradient(x.copy()), float))
        if gradient.shape != x.shape:
            raise InputError(f"gradient must return {len(x)} numbers, not an array of shape {gradient.shape}")
        return self._direction * gradient

    def derivatives(self, x: Array) -> tuple[Array, Array, Array]:
        compute = self._from_gradients if self.has_gradient else self._from_values
        gradients, hessians, errors = zip(*map(compute, x))
        return np.array(gradients), np.array([_made_convex(hessian) for hessian in hessians]), np.array(errors)

    def _from_gradients(self, x: Array) -> tuple[Array, Array, Array]:
        gradient, hessian = self._given_gradient(x), np.zeros((len(x), len(x)))
        below, above = x - self._domain.lower, self._domain.upper - x
        for k in np.flatnonzero(below + above > 0):
            step = _HESSIAN_STEP * max(min(below[k], above[k], abs(x[k]) + 1), _LEAST_ROOM * abs(x[k]))
            moved = x.copy()
            moved[k] += min(step, above[k] / 2) if above[k] > below[k] else -min(step, below[k] / 2)
            hessian[k] = (self._given_gradient(moved) - gradient) / (moved[k] - x[k])
        return gradient, np.nan_to_num(hessian + hessian.T) / 2, np.zeros(len(x))

    def _from_values(self, x: Array) -> tuple[Array, Array, Array]:
        partials = self._partials(x)
        hessian = np.diag([partial.bend for partial in partials])
        moves = [partial.step * (partial.side or 1) for partial in partials]
        moving = np.flatnonzero(moves)
        for count, i in enumerate(moving):
            for j in moving[:count]:
                twists = []
                for steps in (1, 2):
                    corner = x.copy()
                    corner[i] += steps * moves[i]
                    corner[j] += steps * moves[j]
                    twists.append(self._at(corner) - partials[i].at(steps) - partials[j].at(steps) + partials[i].at(0))
                if abs(twists[1]) > 16 * EPS * abs(partials[i].at(0)):
                    hessian[i, j] = hessian[j, i] = (2 * twists[0] - twists[1] / 4) / (moves[i] * moves[j])
        errors = np.array([partial.error for partial in partials])
        return np.array([partial.slope for partial in partials]), hessian, errors

    def _partials(self, x: Array) -> list[_Partial]:
        here = self._at(x.copy())
        return [self._partial(x, k, here) for k in range(len(x))]

    def _partial(self, x: Array, k: int, here: float) -> _Partial:
        """Shrink or grow the step until truncation and rounding error balance."""
        room = max(x[k] - self._domain.lower[k], self._domain.upper[k] - x[k])
        if room <= 0:
            return _Partial(step=0.0, side=0, values=np.zeros(7), slope=0.0, bend=0.0, truncation=0.0, rounding=0.0)
        longest = room / 7 if np.isfinite(room) else abs(x[k]) + 1
        scale = self._local_scale(x, k, here, longest)
        best = latest = self._stencil(x, k, here, min(self._steps[k] or scale / 64, scale))
        shrinking = not latest.truncation <= 2 * latest.rounding
        for _ in range(_MOST_RESIZINGS):
            if best.relative_error <= _WANTED or shrinking == (latest.truncation <= 2 * latest.rounding):
                break
            step = latest.step / 4 if shrinking else latest.step * 4
            # Past the best step, errors that seem to fall again are an accident of rounding.
            past_best = _PLAUSIBLE > latest.relative_error > 10 * best.relative_error
            if past_best or not 4 * EPS * abs(x[k]) < step <= longest:
                break
            latest = self._stencil(x, k, here, step)
            if np.ptp(latest.values) == 0 and shrinking and not best.relative_error < _TRUSTED:
                best = latest  # Level, beside a kink that longer steps straddled.
                break
            level = np.ptp(best.values) == 0
            better = latest.relative_error < (_TRUSTED if level else best.relative_error)
            if better or not (level or best.relative_error < np.inf):
                best = latest
        self._steps[k] = best.step
        return best

    def _local_scale(self, x: Array, k: int, here: float, longest: float) -> float:
        """Return the point's own size, widened while the function barely moves, as when a good comes in billions.

        The box is no guide: across a vast one, a bend near the point looks like no bend at all.
        """
        way = np.zeros(len(x))
        way[k] = 1 if self._domain.upper[k] - x[k] > x[k] - self._domain.lower[k] else -1
        scale = min(abs(x[k]) + 1, longest)
        while 16 * scale <= longest and abs(self._at(x + 16 * scale * way) - here) < _BARELY_MOVES:
            scale *= 16
        return float(scale)

    def _stencil(self, x: Array, k: int, here: float, step: float) -> _Partial:
        below, above = x[k] - self._domain.lower[k], self._domain.upper[k] - x[k]
        step = float(2.0 ** np.floor(np.log2(step)))  # A power of two adds to x without rounding.
        side = 0 if min(below, above) > 3.5 * step else 1 if above > below else -1
        points = np.tile(x, (7, 1))
        points[:, k] += step * _OFFSETS[side]
        values = np.array([self._at(point) if offset else here for point, offset in zip(points, _OFFSETS[side])])
        taylor = (_TAYLOR[side] @ (values - here)).tolist()
        spill = 10.0 if side else 1.0
        truncation = spill * 4 * (abs(taylor[5]) + 3 * abs(taylor[6])) / step
        noise = EPS * (float(np.abs(values).max()) + abs(taylor[1] / step * x[k]))
        bend = 2 * taylor[2] / step**2 if abs(taylor[2]) > 4 * spill * noise else 0.0
        return _Partial(step, side, values, taylor[1] / step, bend, truncation, spill * noise / step)

    def _room(self, x: Array) -> Array:
        return np.minimum(np.minimum(x - self._domain.lower, self._domain.upper - x), np.abs(x) + 1)

    def _around(self, x: Array, share: float, count: int) -> Array:
        return x + share * self._room(x) * np.random.default_rng(0).uniform(-1, 1, (count, len(x)))

    def kinked_goods(self, x: Array) -> Array:
        """Mark the goods whose slope jumps at ``x``: a tenfold step then changes the jump little."""
        room = self._room(x)
        here, jumps = self._at(x.copy()), []
        for share in (_ACROSS_KINK, 10 * _ACROSS_KINK):
            steps = np.diag(share * room)
            ahead, behind = self.convex_value(x + steps), self.convex_value(x - steps)
            jumps.append(np.maximum(ahead + behind - 2 * here - 16 * EPS * abs(here), 0) / share)
        return jumps[0] > jumps[1] / 2

    def subgradients(self, x: Array) -> Array | None:
        """Sample the gradients just around a kink."""
        with np.errstate(all="ignore"):
            if not self.kinked_goods(x).any():
                return None
            return self.convex_gradient(self._around(x, _ACROSS_KINK, count=12 * len(x)))


def _made_convex(hessian: Array) -> Array:
    """Flip the negative curvature that differencing, or the function itself, may show."""
    hessian = np.nan_to_num(hessian, posinf=0, neginf=0)
    unit = np.sqrt(np.abs(np.diag(hessian)))
    inverse = np.divide(1, unit, out=np.zeros(len(unit)), where=unit > 0)
    bends, axes = np.linalg.eigh(hessian * inverse * inverse[:, None])
    return (axes * np.abs(bends)) @ axes.T * unit * unit[:, None]
