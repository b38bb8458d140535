"""The functions that general learners build, each convex by construction: ridges, splines and surpluses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import expit, logit, softmax

from revpref.core.functions.base import Function, OwnForm, convex_form, diagonals, positive, sign_of
from revpref.numerics.conjugate import ConjugateForm, Sum
from revpref.support.arrays import Array, in_blocks, numbers, row_dots, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers, Shape

_LEAST_PRICE_SHARE = 1e-3  # Below this share of its usual price, a function of a price goes on as a parabola.
_STEEPEST = 12.0  # So does exp, above this.


class _LowRank(OwnForm):
    """A function whose Hessian is cheaper to apply than to form."""

    def convex_hessian(self, x: Array) -> Array:
        return self.hessian_times(x, np.broadcast_to(np.eye(x.shape[1]), (*x.shape, x.shape[1])))


def _levels(planes: Array, z: Array) -> Array:
    return z @ planes[:, :-1].T + planes[:, -1]


def _times(stack: Array, matrix: Array) -> Array:
    """Multiply a stack of matrices by one, in a single product."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:2], matrix.shape[1])


def _diagonal_and_outer(directions: Array, diagonal: Array, weight: Array, vector: Array) -> Array:
    """Multiply each point's directions by its diag(diagonal) + weight * vector vector'."""
    return directions * diagonal[:, None] + (directions @ vector[:, :, None]) * (weight * vector)[:, None]


class Ridges(_LowRank):
    """With z = (x - origin) / unit, the convex one of this function and its negative is

    linear.z + |root' z|^2 / 2 + sum_k amplitudes[k] softplus(ridges[k].(z, 1)) + height logsumexp(planes (z, 1)).
    """

    def __init__(
        self,
        origin: Numbers,
        unit: Numbers,
        linear: Numbers,
        root: Numbers,
        ridges: Numbers,
        amplitudes: Numbers,
        planes: Numbers,
        height: float,
        *,
        shape: Shape = "convex",
    ) -> None:
        sign_of(shape)
        self.origin = vector("origin", origin)
        self.shape, self.dimension = shape, len(self.origin)
        self.unit = vector("unit", unit, self.dimension)
        self.linear = vector("linear", linear, self.dimension)
        self.root = table("root", root)
        self.ridges = numbers("ridges", ridges).reshape(-1, self.dimension + 1)
        self.amplitudes = numbers("amplitudes", amplitudes).reshape(len(self.ridges))
        self.planes = table("planes", planes, self.dimension + 1)
        self.height = float(height)
        if min(self.amplitudes.min(initial=0), self.height) < 0:
            raise InputError("amplitudes and height must be 0 or more")

    def __repr__(self) -> str:
        return f"Ridges({self.shape}, {len(self.ridges)} ridges, {len(self.planes)} soft planes)"

    def convex_value(self, x: Array) -> Array:
        def values(z: Array) -> Array:
            turned = z @ self.root
            bends = np.logaddexp(0, _levels(self.ridges, z)) @ self.amplitudes + row_dots(turned, turned) / 2
            return z @ self.linear + bends + self.height * np.logaddexp.reduce(_levels(self.planes, z), axis=1)

        return in_blocks(values, len(self.ridges) + len(self.planes), (x - self.origin) / self.unit)

    def convex_gradient(self, x: Array) -> Array:
        def gradients(x: Array) -> Array:
            z = (x - self.origin) / self.unit
            total = self.linear + z @ self.root @ self.root.T
            if len(self.ridges):
                total += (expit(_levels(self.ridges, z)) * self.amplitudes) @ self.ridges[:, :-1]
            if self.height:
                total += self.height * softmax(_levels(self.planes, z), axis=1) @ self.planes[:, :-1]
            return total / self.unit

        return in_blocks(gradients, len(self.ridges) + len(self.planes), x)

    def hessian_times(self, x: Array, directions: Array) -> Array:
        z, steps = (x - self.origin) / self.unit, directions / self.unit
        bends = _times(steps, self.root @ self.root.T)
        if len(self.ridges):
            levels, slopes = _levels(self.ridges, z), self.ridges[:, :-1]
            turns = _times(steps, slopes.T) * (expit(levels) * expit(-levels) * self.amplitudes)[:, None]
            bends += _times(turns, slopes)
        if self.height:
            shares = softmax(_levels(self.planes, z), axis=1)[:, None]
            away = self.planes[:, :-1] - shares @ self.planes[:, :-1]
            bends += (steps @ away.mT * (self.height * shares)) @ away
        return bends / self.unit


class Splines(OwnForm):
    """Per good, the convex form's derivative passes through ``slopes`` at ``knots`` and is level outside."""

    separable = True

    def __init__(self, knots: Any, slopes: Any, *, shape: Shape = "convex") -> None:
        sign_of(shape)
        self.knots = [vector("knots", row) for row in knots]
        self.slopes = [vector("slopes", row, len(places)) for row, places in zip(slopes, self.knots, strict=True)]
        if any(np.any(np.diff(row) < 0) for row in self.knots + self.slopes):
            raise InputError("knots and slopes must not decrease")
        self.shape, self.dimension = shape, len(self.knots)

    def __repr__(self) -> str:
        return f"Splines({self.shape}, {sum(map(len, self.knots))} knots)"

    def convex_gradient(self, x: Array) -> Array:
        return np.column_stack([np.interp(*good) for good in zip(x.T, self.knots, self.slopes)])

    def convex_value(self, x: Array) -> Array:
        total = np.zeros(len(x))
        for amounts, here, knots, slopes in zip(x.T, self.convex_gradient(x).T, self.knots, self.slopes):
            last = np.maximum(np.searchsorted(knots, amounts, side="right") - 1, 0)
            areas = scipy.integrate.cumulative_trapezoid(slopes, knots, initial=0)
            total += areas[last] + (amounts - knots[last]) * (slopes[last] + here) / 2
        return total

    def convex_hessian(self, x: Array) -> Array:
        bends = [
            np.r_[0, np.diff(slopes) / np.diff(knots), 0][np.searchsorted(knots, amounts, side="right")]
            for amounts, knots, slopes in zip(x.T, self.knots, self.slopes)
        ]
        return diagonals(np.column_stack(bends))

    def closed_form(self, slopes: Array, lower: Array, upper: Array) -> Array:
        wanted = [np.interp(*good, left=-np.inf, right=np.inf) for good in zip(slopes.T, self.slopes, self.knots)]
        return np.clip(np.column_stack(wanted), lower, upper)


def cheapness(s: Array, unit: Array, logarithmic: Array) -> tuple[Array, Array, Array]:
    """Return ``PriceIndex``'s t, and its first and second derivatives in u."""
    u = s / unit
    relative = np.maximum(1 - u, _LEAST_PRICE_SHARE)
    rest, bends = (u - (1 - relative)) / relative, logarithmic / relative**2
    t = (1 - logarithmic) * u + logarithmic * (rest + rest**2 / 2 - np.log(relative))
    return t, 1 - logarithmic + logarithmic * (1 + rest) / relative, bends


class PriceIndex(_LowRank):
    """size * y / power, where y = (sum_i exp(offsets[i] + rates[i] * t[i])) ** power. It is convex in the slopes s.

    With u = s / unit, t is u, or -log(1 - u) for the ``logarithmic`` goods, or a mix where that is a share. If s is
    how far the price is below the unit, that is minus the log of the relative price, and this is the surplus of a CES
    buyer of substitutes. With a ``saturation`` k, y gives way to log(1 + y k / (1 - k)) / k. Without logarithms, that
    is the surplus of logit buyers, of whom the share k buy something where y is 1.
    """

    shape = "convex"

    def __init__(
        self,
        unit: Numbers,
        logarithmic: Numbers,
        offsets: Numbers,
        rates: Numbers,
        power: float,
        size: float,
        saturation: float = 0.0,
    ) -> None:
        self.unit = positive("unit", unit)
        self.dimension = d = len(self.unit)
        self.logarithmic = positive("logarithmic", logarithmic, d, zero=True)
        self.offsets = vector("offsets", offsets, d)
        self.rates = positive("rates", rates, d)
        self.power, self.size = positive("power and size", [power, size]).tolist()
        self.saturation = float(saturation)
        if self.logarithmic.max() > 1 or not 0 <= self.saturation < 1:
            raise InputError("logarithmic and saturation must be shares")

    def _parts(self, s: Array) -> tuple[Array, Array, Array, Array]:
        """Return the two derivatives of t in u, each good's share of the sum, and the logarithm of the sum."""
        t, speeds, bends = cheapness(s, self.unit, self.logarithmic)
        levels = self.offsets + self.rates * t
        top = levels.max(axis=1, keepdims=True)
        terms = np.exp(levels - top)
        total = terms.sum(axis=1, keepdims=True)
        return speeds, bends, terms / total, top + np.log(total)

    def _outer(self, index: Array) -> tuple[Array, Array, Array]:
        """Return the function of the logarithm of the sum, and its first two derivatives."""
        exponent = self.power * index
        if self.saturation:
            odds, most = exponent + logit(self.saturation), self.size / self.saturation
            slope = most * expit(odds)
            return most * np.logaddexp(0, odds) / self.power, slope, slope * expit(-odds) * self.power
        height, beyond = self.size * np.exp(np.minimum(exponent, _STEEPEST)), np.maximum(exponent - _STEEPEST, 0)
        return height * (1 + beyond + beyond**2 / 2) / self.power, height * (1 + beyond), height * self.power

    def convex_value(self, x: Array) -> Array:
        return self._outer(self._parts(x)[3][:, 0])[0]

    def convex_gradient(self, x: Array) -> Array:
        speeds, _, shares, index = self._parts(x)
        return self._outer(index)[1] * shares * speeds * (self.rates / self.unit)

    def hessian_times(self, x: Array, directions: Array) -> Array:
        speeds, bends, shares, index = self._parts(x)
        _, slope, bend = self._outer(index)
        diagonal = slope * shares * self.rates * (self.rates * speeds**2 + bends) / self.unit**2
        return _diagonal_and_outer(directions, diagonal, bend - slope, shares * speeds * self.rates / self.unit)


class ComplementIndex(_LowRank):
    """size * (sum_i weights[i] * q[i] ** rates[i]) ** -power / power, where q = 1 - s / unit is the relative price.

    With rates up to 1, this is the surplus of a CES buyer of complements; at 1, of one who buys fixed bundles.
    """

    shape = "convex"

    def __init__(self, unit: Numbers, weights: Numbers, rates: Numbers, power: float, size: float) -> None:
        self.unit = positive("unit", unit)
        self.dimension = d = len(self.unit)
        self.weights = positive("weights", weights, d, zero=True)
        self.rates = positive("rates", rates, d)
        self.power, self.size = positive("power and size", [power, size]).tolist()
        if self.rates.max() > 1:
            raise InputError("must be at most 1", "rates")

    def _parts(self, s: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return the sum's first and second derivatives in each price, then the outer function and its two."""
        relative = np.maximum(1 - s / self.unit, _LEAST_PRICE_SHARE)
        below = relative - (1 - s / self.unit)
        terms = self.weights * relative**self.rates
        rises = terms * self.rates / relative
        concavity = rises * (1 - self.rates) / relative
        total = np.sum(terms - rises * below - concavity * below**2 / 2, axis=1, keepdims=True)
        held = np.maximum(total, max(_LEAST_PRICE_SHARE, np.exp(-_STEEPEST / self.power)))
        fall, beyond = self.size * held ** (-self.power - 1), held - total
        bend = fall * (self.power + 1) / held
        value = fall * (held / self.power + beyond) + bend * beyond**2 / 2
        return (rises + concavity * below) / self.unit, concavity / self.unit**2, value, fall + bend * beyond, bend

    def convex_value(self, x: Array) -> Array:
        return self._parts(x)[2][:, 0]

    def convex_gradient(self, x: Array) -> Array:
        rises, _, _, fall, _ = self._parts(x)
        return fall * rises

    def hessian_times(self, x: Array, directions: Array) -> Array:
        rises, concavity, _, fall, bend = self._parts(x)
        return _diagonal_and_outer(directions, fall * concavity, bend, rises)


class Conjugate(OwnForm, ConjugateForm):
    """The value or cost of an agent whose surplus is ``scale`` times the sum of ``terms``.

    The terms are convex functions of (s - origin) / unit, where s is what the agent is paid: minus a buyer's prices.
    """

    def __init__(
        self, origin: Numbers, unit: Numbers, scale: float, terms: Sequence[Function], *, shape: Shape = "convex"
    ) -> None:
        sign_of(shape)
        self.origin = vector("origin", origin)
        self.shape, self.dimension, self.terms = shape, len(self.origin), tuple(terms)
        self.unit = positive("unit", unit, self.dimension)
        self.scale = float(positive("scale", scale)[0])
        if {(term.shape, term.dimension) for term in self.terms} != {("convex", self.dimension)}:
            raise InputError(f"must be convex functions of {self.dimension} goods", "terms")
        self.surplus = Sum([convex_form(term) for term in self.terms])

    def __repr__(self) -> str:
        return f"Conjugate({self.shape}, of a surplus function of {self.dimension} prices)"
