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
from revpref.observations import Observations, on_sale
from revpref.support.arrays import Array, spread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.limits import Limit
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

_CHOKE = 1e12
"""At this multiple of its usual price, a good's demand underflows to exactly 0."""
_NEGLIGIBLE = 1e-30
"""The share of spending that a good never bought is given, since the surplus holds logs."""
_STEADY = 1e-4
"""A price that moves by less than this share is constant, but for rounding."""
_DERIVATIVES = Limit(
    "rounds x goods x parameters (4 per good, and 4 more) for Demand",
    90_000_000,  # The solver holds about nine copies of the derivatives, which makes 6 GB.
    "Use fewer rounds, or learn each category of goods by itself.",
)


def _typical(columns: Array) -> Array:
    """Return each column's median, or its mean where that is 0, passing over NaN."""
    medians = np.nanmedian(columns, axis=0)
    return np.where(medians > 0, medians, np.nanmean(columns, axis=0))


class _Model:
    """Parameters are logs of ratios to the prior, at median prices: four common ones, then four per good.

    Each basket adds its share of spending, and the elasticity that each good's price has on it.
    """

    def __init__(self, prices: Array, choices: Array, available: Array) -> None:
        """Take the goods that were ever bought. Their units come from the rounds in which they were on sale."""
        prices, choices = (np.where(available, side, np.nan) for side in (np.abs(prices), choices))
        self.price, self.quantity = _typical(prices), _typical(choices)
        free = self.price == 0
        self.price[free] = (self.quantity @ self.price / len(free) or 1.0) / self.quantity[free]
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

    def __init__(self, prices: Array, choices: Array, available: Array, half_life: float | None) -> None:
        self.model, self.available = _Model(prices, choices, available), available
        self.prices = np.where(available, prices, _CHOKE * self.model.price)
        self.cushion = _CUSHION * self.model.quantity
        self.observed = np.log(choices + self.cushion)
        ages = np.linspace(1, 0, len(prices))[:, None]
        self.recency = 0.5 ** (ages / half_life) if half_life else np.ones(ages.shape)

    def errors(self, theta: Array) -> Array:
        return np.log(self.cushion - self.model.surplus(theta).convex_gradient(self.prices)) - self.observed

    def spreads(self, theta: Array) -> Array:
        return np.mean(np.abs(self.errors(theta)), axis=0, where=self.available)

    def fit(self, theta: Array) -> Array:
        noise, weights = np.full(self.model.goods, 0.3), np.ones(self.observed.shape) * self.recency
        prior = self.model.prior_spread(len(theta))
        for _ in range(3):
            scale = np.sqrt(weights / weights.mean(where=self.available))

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
        errors, moves = (
            (side - side.mean(axis=0, where=self.available)) * self.available
            for side in (self.errors(theta), self.prices)
        )
        moves[:, np.ptp(moves, axis=0) <= _STEADY * self.model.price] = 0.0
        pulls = (errors / spread(errors)).T @ (moves / spread(moves)) / np.sqrt(len(errors))
        mutual = np.triu(np.minimum(pulls, pulls.T), 1)
        return np.array(np.unravel_index(mutual.argmax(), mutual.shape)) if mutual.max() > _CLEAR_PULL else None

    def search(self) -> Array:
        goods = self.model.goods
        theta = self.fit(np.zeros(4 + 4 * goods))
        for _ in range(_MOST_BASKETS):
            if (pair := self.complements(theta)) is None:
                break
            if self.prices.size * (len(theta) + goods + 1) > _DERIVATIVES.most:
                warn("some goods look like complements, but the data are too large to fit that. Use fewer goods.")
                break
            richer = self.fit(np.r_[theta / 2, np.where(np.isin(np.arange(goods), pair), 0.0, -3.0), 0.0])
            if not self.spreads(richer)[pair].sum() < 0.85 * self.spreads(theta)[pair].sum():
                break
            theta = richer
        return theta


def _with_unbought(fitted: LogitSurplus, bought: Array, seen: Observations) -> LogitSurplus:
    """Give the goods that nobody bought no sales. They stay out of the fit, so that they do not bend it."""
    prices = np.abs(seen.prices).max(axis=0)[~bought]
    rates = 1 / np.where(prices > 0, prices, 1.0)

    def placed(own: Array, others: Array | float) -> Array:
        full = np.empty(len(bought))
        full[bought], full[~bought] = own, others
        return full

    baskets = np.zeros((len(fitted.baskets), len(bought) + 1))
    baskets[:, np.r_[bought, True]] = fitted.baskets
    return LogitSurplus(
        fitted.size,
        placed(fitted.appeal, np.log(_NEGLIGIBLE)),
        placed(fitted.sensitivity, rates),
        placed(fitted.loyalty, np.log(_NEGLIGIBLE * fitted.size * rates)),
        placed(fitted.decay, rates),
        baskets,
    )


@dataclass(frozen=True, kw_only=True)
class Demand(BuiltInLearner):
    """Fits a convex surplus function of prices, so that predicted demand is rational and never negative.

    A good that was not on sale in a round counts as priced out of reach there, so its buyers turn to the others.

    Parameters
    ----------
    half_life : float or None
        Tastes drift: a round's weight halves over this share of the sample. None weighs all rounds alike.

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 5, (60, 2))
    >>> seen = rp.Buyer(rp.functions.Log([12, 9])).observe(prices)
    >>> twin = rp.learners.Demand().learn(seen)
    >>> twin.respond([4, 3]).round().tolist()
    [2.0, 2.0]
    """

    half_life: Annotated[
        Annotated[Real, about("", gt=0)] | None,
        about("Tastes drift: a round's weight halves over this share of the sample. None weighs all alike."),
    ] = 0.3

    _kinds = ("buyer",)
    _parametric = True
    _masks = ("available",)

    def _learn(self, seen: Observations) -> Agent:
        self._need_rounds(seen, 4)
        prices, choices = seen.prices, seen.choices
        if choices.min() < 0:
            row, good = np.argwhere(choices < 0)[0]
            raise InputError(
                f"row {row}, column {good} is {choices[row, good]:g}; quantities cannot be negative", "choices"
            )
        if not choices.any():
            raise LearningError("nothing was ever bought, so there is no demand to learn.")
        bought, available = choices.max(axis=0) > 0, on_sale(seen)
        _DERIVATIVES.check(len(seen) * bought.sum() * (4 + 4 * bought.sum()))
        regression = _Regression(prices[:, bought], choices[:, bought], available[:, bought], self.half_life)
        theta = regression.search()
        twin = DemandTwin(_with_unbought(regression.model.surplus(theta), bought, seen), seen)
        complete = prices[available.all(axis=1)]
        if seen.domain is not None and not seen.domain.contains(twin.respond(complete), tolerance=0.05).all():
            warn("Demand knows no limit on quantities, and its twin leaves the stated domain. Smooth keeps to it.")
        twin.diagnostics = {"mean_log_error": float(regression.spreads(theta).mean())}
        return twin
