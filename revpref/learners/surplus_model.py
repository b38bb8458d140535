"""The parameters of a surplus function as one free vector: a ``RidgeModel``, and perhaps a ``PriceIndex``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from revpref.functions.base import Function, convex_form
from revpref.functions.conjugate import ComplementIndex, PriceIndex, cheapness
from revpref.learners import ridge_model
from revpref.learners.ridge_model import RidgeModel
from revpref.numerics.conjugate import Sum
from revpref.support.arrays import Array

OFFSET, LEVEL, COMMON_RATE, OWN_RATE, POWER = range(9, 14)
"""More groups of parameters that share a prior variance. Beside an index, the linear term is an offset."""

_LEAST_BEND = 1e-4
"""A faint quadratic gives every choice a finite value."""
_WIDEST_LOG = 12.0


@dataclass(frozen=True)
class Frame:
    """What the data fix before the fit, in standard units: the index is measured from here."""

    unit: Array
    logarithmic: Array
    base: Array
    levels: Array
    """At the origin, the mean choice is about ``base + levels``."""

    @classmethod
    def of(cls, means: Array, lower: Array, spreads: Array, prices: Array) -> Frame:
        """``prices`` are the mean ones, or NaN for a good whose price is not always positive."""
        levels, logarithmic = np.clip(means - lower, spreads / 10, 10 * spreads), ~np.isnan(prices)
        return cls(np.where(logarithmic, prices, 2 * spreads), logarithmic, means - levels, levels)


@dataclass(frozen=True)
class SurplusParameters:
    """``index`` is empty, or holds logarithms: each good's level, each good's rate, a common rate, and the power.

    At zero, they make demand for each good fall with the square of its own price alone. For ``complements``, the
    rates are logits instead, as they must stay below 1.
    """

    frame: Frame
    ridges: RidgeModel
    index: Array
    complements: bool = False

    @classmethod
    def price_index(cls, frame: Frame, *, complements: bool = False) -> SurplusParameters:
        d, none = len(frame.base), np.zeros(0, int)
        linear = replace(RidgeModel.quadratic(d), bends=np.zeros(0), bend_places=(none, none))
        return cls(frame, linear, np.zeros(2 * d + 2), complements)

    @classmethod
    def quadratic(cls, frame: Frame) -> SurplusParameters:
        return cls(frame, replace(RidgeModel.quadratic(len(frame.base)), linear=frame.levels), np.zeros(0))

    def with_both(self) -> SurplusParameters:
        """Add a faint quadratic to a price index, or a faint index to a quadratic."""
        d, ridges, faint = len(self.frame.base), self.ridges, 0.2
        if len(self.index):
            bowl = RidgeModel.quadratic(d)
            return replace(self, ridges=replace(ridges, bends=faint * bowl.bends, bend_places=bowl.bend_places))
        rest = replace(
            ridges, bends=np.sqrt(1 - faint) * ridges.bends, linear=ridges.linear - faint * self.frame.levels
        )
        return SurplusParameters(self.frame, rest, np.r_[np.full(d, np.log(faint)), np.zeros(d + 2)])

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.ridges.parameters, self.index])

    def with_parameters(self, flat: Array) -> SurplusParameters:
        split = len(flat) - len(self.index)
        index = np.clip(flat[split:], -_WIDEST_LOG, _WIDEST_LOG)
        return replace(self, ridges=self.ridges.with_parameters(flat[:split]), index=index)

    @property
    def groups(self) -> Array:
        groups, d = self.ridges.groups, len(self.frame.base)
        if not len(self.index):
            return groups
        own = np.repeat([LEVEL, OWN_RATE, COMMON_RATE, POWER], [d, d, 1, 1])
        return np.r_[np.where(groups == ridge_model.LINEAR, OFFSET, groups), own]

    @cached_property
    def _price_index(self) -> PriceIndex | ComplementIndex:
        frame, d = self.frame, len(self.frame.base)
        rates, power = self.index[d:-2] + self.index[-2], np.exp(self.index[-1])
        rates = expit(rates + 1) if self.complements else np.exp(rates)
        weights = frame.levels * np.exp(self.index[:d]) * frame.unit / rates
        weights, size = weights / weights.sum(), weights.sum()
        if self.complements:
            return ComplementIndex(frame.unit, weights, rates, power, size)
        return PriceIndex(frame.unit, frame.logarithmic, np.log(weights), rates, power, size)

    @cached_property
    def terms(self) -> list[Function]:
        d, ridges = len(self.frame.base), replace(self.ridges, linear=self.ridges.linear + self.frame.base)
        bowl = ridges.function(np.zeros(d), np.ones(d), 1.0, "convex", np.sqrt(_LEAST_BEND) * np.eye(d))
        return [bowl, self._price_index] if len(self.index) else [bowl]

    @cached_property
    def surplus(self) -> Sum:
        return Sum([convex_form(term) for term in self.terms])

    def jacobian(self, z: Array) -> Array:
        """Return d gradient[row, good] / d parameter, with shape (parameters, goods, rows)."""
        if not len(self.index):
            return self.ridges.jacobian(z)
        index, goods = self._price_index, np.arange(z.shape[1])
        gradients, sign = index.convex_gradient(z).T, -1 if self.complements else 1
        exponents = sign * (index.rates * cheapness(z, self.frame.unit, self.frame.logarithmic)[0]).T
        weights = self.frame.levels * np.exp(self.index[: len(goods)]) * self.frame.unit / index.rates
        weights, power = weights[:, None] / weights.sum(), sign * index.power
        total = np.logaddexp.reduce(np.log(weights) + exponents)
        shares = weights * np.exp(exponents - total)
        # The log of good i's gradient is its level + its exponent + (power - 1) * total, and what no parameter moves.
        levels = (power - 1) * (shares - weights)[:, None, :] * gradients
        rates = (power - 1) * (shares * (exponents - 1) + weights)[:, None, :] * gradients
        levels[goods, goods] += gradients
        rates[goods, goods] += exponents * gradients
        if self.complements:
            rates *= 1 - index.rates[:, None, None]
        return np.concatenate([self.ridges.jacobian(z), levels, rates, [rates.sum(axis=0), power * total * gradients]])
