"""The parameters of price indices as one free vector, with the Jacobian of their gradient.

An index is the surplus of one class of buyers. It spans CES demand, in the logarithms of prices, and logit demand,
which is in the prices themselves and saturates. Several classes make a mixed logit, and approximate a nested one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.special import expit, logit

from revpref.core.functions.learned import ComplementIndex, PriceIndex, cheapness
from revpref.core.learners import ridge_model
from revpref.core.learners.jacobians import Jacobian
from revpref.support.arrays import Array

OFFSET, LEVEL, SIZE, COMMON_RATE, OWN_RATE, POWER, FORM = range(ridge_model.GROUP_COUNT, ridge_model.GROUP_COUNT + 7)
"""More groups of parameters that share a prior variance. Beside an index, the linear term is an offset."""
Family = Literal["ces", "logit", "complements"]
_WIDEST_LOG = 12.0
_SIZE, _POWER, _SATURATION, _RATE = range(-4, 0)
_FIRST_SATURATION, _FIRST_CURVATURE = -0.5, -1.5  # Logits.


@dataclass(frozen=True)
class Frame:
    """What the data fix before the fit, in standard units: the index is measured from here."""

    unit: Array
    logarithmic: Array
    base: Array
    levels: Array
    """At the origin, the mean choice is about ``base + levels``."""

    @classmethod
    def of(cls, means: Array, lower: Array, spreads: Array, prices: Array) -> Self:
        """``prices`` are the mean ones, or NaN for a good whose price is not always positive."""
        levels = np.clip(means - lower, spreads / 10, 10 * spreads)
        logarithmic = ~np.isnan(prices)
        return cls(np.where(logarithmic, prices, 2 * spreads), logarithmic, means - levels, levels)


@dataclass(frozen=True)
class IndexModel:
    """A row of ``classes`` holds each good's level, then a size, a power, a saturation and a rate.

    ``shared`` holds each good's own rate, then how far prices act through their logarithms. All are logarithms or
    logits. Only the logit family uses the last and the saturation. The rates of complements stay below 1.
    """

    frame: Frame
    family: Family
    classes: Array
    shared: Array

    @classmethod
    def of(cls, frame: Frame, family: Family, size: float = 1.0) -> Self:
        d = len(frame.base)
        return cls(frame, family, np.r_[np.zeros(d), np.log(size), 0, 0, 0][None], np.zeros(d + 1))

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.classes.ravel(), self.shared])

    def with_parameters(self, flat: Array) -> Self:
        flat = np.clip(flat, -_WIDEST_LOG, _WIDEST_LOG)
        classes, shared = np.split(flat, [self.classes.size])
        return replace(self, classes=classes.reshape(self.classes.shape), shared=shared)

    @property
    def groups(self) -> Array:
        d = len(self.frame.base)
        return np.array(([LEVEL] * d + [SIZE, POWER, FORM, COMMON_RATE]) * len(self.classes) + [OWN_RATE] * d + [FORM])

    def with_split(self, tastes: Array, keenness: float) -> Self:
        """Split the largest class in two, which differ either way by ``tastes`` in level and ``keenness`` in rate."""
        largest = np.argmax([index.size * index.rates.mean() for index in self.indices])
        halved = self.classes[largest].copy()
        halved[_SIZE] -= np.log(2)
        apart = np.r_[tastes, 0, 0, 0, keenness]
        return replace(self, classes=np.vstack([np.delete(self.classes, largest, 0), halved + apart, halved - apart]))

    @property
    def _curvature(self) -> float:
        return float(expit(self.shared[-1] + _FIRST_CURVATURE)) if self.family == "logit" else 1.0

    @cached_property
    def indices(self) -> list[PriceIndex | ComplementIndex]:
        return [*map(self._index, self.classes)]

    def _index(self, row: Array) -> PriceIndex | ComplementIndex:
        frame, power = self.frame, np.exp(row[_POWER])
        rates = self.shared[:-1] + row[_RATE]
        rates = expit(rates + 1) if self.family == "complements" else np.exp(rates)
        weights = frame.levels * np.exp(row[:_SIZE] + row[_SIZE]) * frame.unit / rates
        weights, size = weights / weights.sum(), weights.sum()
        if self.family == "complements":
            return ComplementIndex(frame.unit, weights, rates, power, size)
        saturation = float(expit(row[_SATURATION] + _FIRST_SATURATION)) if self.family == "logit" else 0.0
        logarithmic = self._curvature * frame.logarithmic
        return PriceIndex(frame.unit, logarithmic, np.log(weights), rates, power, size, saturation)

    def jacobian(self, z: Array) -> Jacobian:
        """The log of good i's gradient is its level + rate_i t_i + log t_i' + a function of the log of the sum."""
        frame, curvature = self.frame, self._curvature
        t, speeds, _ = (side.T for side in cheapness(z, frame.unit, curvature * frame.logarithmic))
        logs, log_speeds, _ = (side.T for side in cheapness(z, frame.unit, frame.logarithmic))
        t_moves = curvature * (1 - curvature) * (logs - (z / frame.unit).T)
        speed_moves = curvature * (1 - curvature) * (log_speeds - 1) / speeds
        parts, rate_spillovers = [], []
        own_rates, by_curvature = np.zeros((2, *t.shape))
        ones = np.ones((1, len(z)))
        for index in self.indices:
            gradients, rates = index.convex_gradient(z).T, index.rates[:, None]
            if isinstance(index, PriceIndex):
                weights, rate_moves = np.exp(index.offsets)[:, None], np.ones(rates.shape)
                sign, saturation = 1, index.saturation
            else:
                weights, rate_moves = index.weights[:, None], 1 - rates
                sign, saturation = -1, 0.0
            exponents = sign * rates * t
            power = sign * index.power
            top = exponents.max(axis=0)
            terms = weights * np.exp(exponents - top)
            shares = terms / terms.sum(axis=0)
            total = top + np.log(terms.sum(axis=0))
            room = expit(-power * total - logit(saturation))  # The share of the class that buys nothing yet.
            pull = power * room - 1  # How the log of every good's gradient follows the total.
            direct = rate_moves * exponents * gradients
            spilled = rate_moves * pull * (shares * (exponents - 1) + weights)
            parts += [
                Jacobian.of_each_good(gradients, (pull * (shares - weights), gradients)),
                Jacobian.along_one(np.vstack([ones, room * power * total, saturation + room - 1]), gradients),
                Jacobian.along_one(ones, direct + spilled.sum(axis=0) * gradients),
            ]
            own_rates += direct
            rate_spillovers.append((spilled, gradients))
            moves = rates * t_moves
            by_curvature += gradients * (moves + speed_moves + pull * np.sum(shares * moves, axis=0))
        parts += [Jacobian.of_each_good(own_rates, *rate_spillovers), Jacobian.along_one(ones, by_curvature)]
        return Jacobian.stacked(parts)
