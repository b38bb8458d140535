"""Learning demand from market data, where the noise is in the quantities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.optimize import least_squares

from revpref.agents import Agent
from revpref.agents.demand_twin import DemandTwin
from revpref.functions.surplus import LogitSurplus
from revpref.learners.base import BuiltInLearner
from revpref.observations import Observations
from revpref.support.arrays import Array, spread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.options import Real, about

# These defaults were chosen by validation inside the training rounds of the tuna and orange-juice data.
_SWITCHERS_ELASTICITY = 4.0
_LOYAL_ELASTICITY = 1.5
_LOYAL_PER_SWITCHER = 0.3
_IDLE_PER_SWITCHER = 0.1
_COMMON_SPREADS = (0.7, 0.4, 0.4, 0.4)
_OWN_SPREADS = (3.0, 1.0, 0.5, 0.5)
_CUSHION = 0.05
"""Added to quantities, as a share of the typical one, before logs are taken: zero sales are data."""
_VOLUME_WEIGHT = 0.25
"""Rounds with large predicted sales count for more, by this power."""

_BASKET_ELASTICITY = 0.5
_BASKET_SPREAD = 3.0
_MOST_BASKETS = 5
_CLEAR_PULL = 2.5
"""In standard errors."""


class _Model:
    """Parameters are logs of ratios to the prior, at median prices: four common ones, then four per good.

    Each basket adds its share of spending, and the elasticity that each good's price has on it.
    """

    def __init__(self, prices: Array, choices: Array) -> None:
        self.price = np.median(np.abs(prices), axis=0)
        self.price[self.price == 0] = 1.0
        sold = np.where(np.median(choices, axis=0) > 0, np.median(choices, axis=0), choices.mean(axis=0))
        self.quantity = np.where(sold > 0, sold, 1e-6 * (sold @ self.price) / self.price)
        self.goods = len(self.price)

    def surplus(self, theta: Array) -> LogitSurplus:
        (size, common_elasticity, common_decay, common_split), own = (
            theta[:4],
            theta[4 : 4 + 4 * self.goods].reshape(4, self.goods),
        )
        level, split, elasticity, decay = own
        sensitivity = _SWITCHERS_ELASTICITY * np.exp(common_elasticity + elasticity) / self.price
        decay = _LOYAL_ELASTICITY * np.exp(common_decay + decay) / self.price
        loyal = _LOYAL_PER_SWITCHER * np.exp(common_split + split)
        sold = self.quantity * np.exp(level) / (1 + loyal)
        shoppers = sold / sensitivity
        idle = _IDLE_PER_SWITCHER * np.exp(size) * shoppers.sum()
        appeal = np.log(shoppers / idle) + sensitivity * self.price
        baskets = theta[4 + 4 * self.goods :].reshape(-1, self.goods + 1)
        elasticities = _BASKET_ELASTICITY * np.exp(baskets[:, :-1])
        total = elasticities.sum(axis=1)
        sizes = baskets[:, -1] + np.log(self.quantity @ self.price / (3 * total)) + total
        loyalty = np.log(sold * loyal) + decay * self.price
        return LogitSurplus(
            idle + shoppers.sum(), appeal, sensitivity, loyalty, decay, np.c_[elasticities / self.price, sizes]
        )

    def prior_spread(self, count: int) -> Array:
        plain = np.r_[_COMMON_SPREADS, np.repeat(_OWN_SPREADS, self.goods)]
        return np.r_[plain, np.full(count - len(plain), _BASKET_SPREAD)]


class _Regression:
    """Robust regression of log quantities on the model's, with each good's noise estimated on the way."""

    def __init__(self, seen: Observations, half_life: float | None) -> None:
        self.model, self.prices = _Model(seen.prices, seen.choices), seen.prices
        self.cushion = _CUSHION * self.model.quantity
        self.observed = np.log(seen.choices + self.cushion)
        ages = np.linspace(1, 0, len(seen))[:, None]
        self.recency = 0.5 ** (ages / half_life) if half_life else np.ones(ages.shape)

    def errors(self, theta: Array) -> Array:
        return np.log(self.cushion - self.model.surplus(theta).convex_gradient(self.prices)) - self.observed

    def spreads(self, theta: Array) -> Array:
        return np.mean(np.abs(self.errors(theta)), axis=0)

    def fit(self, theta: Array) -> Array:
        noise, weights = np.full(self.model.goods, 0.3), np.ones(self.observed.shape) * self.recency
        prior = self.model.prior_spread(len(theta))
        for _ in range(3):
            scale = np.sqrt(weights / weights.mean())

            def residuals(theta: Array, noise: Array = noise, scale: Array = scale) -> Array:
                standard = self.errors(theta) / noise
                # Its square is the pseudo-Huber loss.
                robust = standard * np.sqrt(2 / (1 + np.sqrt(1 + standard**2)))
                return np.r_[(scale * robust).ravel(), theta / prior]

            with np.errstate(all="ignore"):
                theta = least_squares(residuals, theta, bounds=(-6, 6), ftol=1e-4, max_nfev=40).x
            spreads = self.spreads(theta)
            noise = np.maximum(np.sqrt(spreads * spreads.mean()), 1e-3)
            predicted = np.exp(self.errors(theta) + self.observed)
            weights = self.recency * (predicted / self.model.quantity) ** _VOLUME_WEIGHT
        return theta

    def complements(self, theta: Array) -> Array | None:
        """Return the two goods whose errors most clearly call for a basket: each sells less when the other is dear."""
        errors, moves = (side - side.mean(axis=0) for side in (self.errors(theta), self.prices))
        pulls = (errors / spread(errors)).T @ (moves / spread(moves)) / np.sqrt(len(errors))
        mutual = np.triu(np.minimum(pulls, pulls.T), 1)
        return np.array(np.unravel_index(mutual.argmax(), mutual.shape)) if mutual.max() > _CLEAR_PULL else None

    def search(self) -> Array:
        goods = self.model.goods
        theta = self.fit(np.zeros(4 + 4 * goods))
        for _ in range(_MOST_BASKETS):
            if (pair := self.complements(theta)) is None:
                break
            richer = self.fit(np.r_[theta / 2, np.where(np.isin(np.arange(goods), pair), 0.0, -3.0), 0.0])
            if not self.spreads(richer)[pair].sum() < 0.85 * self.spreads(theta)[pair].sum():
                break
            theta = richer
        return theta


@dataclass(frozen=True, kw_only=True)
class Demand(BuiltInLearner):
    """Fits a convex surplus function of prices, so that predicted demand is rational and never negative."""

    half_life: Annotated[
        Annotated[Real, about("", gt=0)] | None,
        about("Tastes drift: a round's weight halves over this share of the sample. None weighs all alike."),
    ] = 0.3

    _kinds = ("buyer",)
    _parametric = True

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 4)
        prices, choices = seen.prices, seen.choices
        for row, good in np.argwhere(choices < 0):
            raise InputError(
                f"row {row}, column {good} is {choices[row, good]:g}; quantities cannot be negative", "choices"
            )
        if not choices.any():
            raise LearningError("nothing was ever bought, so there is no demand to learn.")
        regression = _Regression(seen, self.half_life)
        theta = regression.search()
        twin = DemandTwin(regression.model.surplus(theta), seen)
        if seen.domain is not None and not seen.domain.contains(twin.respond(prices), tolerance=0.05).all():
            warn("Demand knows no limit on quantities, and its twin leaves the stated domain. Smooth keeps to it.")
        twin.diagnostics = {"mean_log_error": float(regression.spreads(theta).mean())}
        return twin
