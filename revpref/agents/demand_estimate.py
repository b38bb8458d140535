"""What ``Demand`` found for one store: the surplus under any covariates, and how sure that is."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from revpref.core.covariates import Covariates, Term, columns
from revpref.core.functions.demand_system import LEVEL, Demands, DemandSystem, Situations
from revpref.core.functions.surplus import LogitSurplus
from revpref.support.arrays import Array, numbers

NORMAL_SCORES = np.linspace(-4, 4, 17)
"""The standard normal quantiles at which ``scatter`` is tabulated."""
_STEP = 1e-6
_NEGLIGIBLE = 1e-30
"""The share of spending that a good never bought is given, since the surplus holds logs."""


class Estimate:
    """The goods that were ``bought`` are in the ``system``. Arrays with an entry per good cover those alone.

    Attributes
    ----------
    parameters, lift
        Those of a typical round, and what each good's level gains in the mean.
    root, overshoot
        A square root of the parameters' covariance; and how far past the bounds of rationality the data would take
        them, which is where intervals are centred.
    usual, made
        One round of covariates, which stand in for those that are not given; and the names of those that were made
        on request, whose values in the next round are known.
    scatter, cushion
        By good, quantiles of how far a future round's log(sales + cushion) falls from the typical round's.
    identified
        By good and price, whether the price moved enough to measure that elasticity.
    misfit
        The standard deviation of cross elasticities around those that the system can express.
    """

    def __init__(
        self,
        *,
        system: DemandSystem,
        terms: Sequence[Term],
        bought: Any,
        parameters: Any,
        lift: Any,
        root: Any,
        overshoot: Any,
        usual: Covariates,
        made: Sequence[str],
        scatter: Any,
        cushion: Any,
        identified: Any,
        misfit: float,
    ) -> None:
        self.system, self.terms, self.usual, self.misfit = system, list(terms), usual, float(misfit)
        self.made, goods, count = list(made), system.goods, system.count
        self.bought, self.identified = np.array(bought, bool), np.array(identified, bool).reshape(goods, goods)
        self.parameters = numbers("parameters", parameters).reshape(count)
        self.overshoot = numbers("overshoot", overshoot).reshape(count)
        self.root = numbers("root", root).reshape(count, count)
        self.lift, self.cushion = numbers("lift", lift).reshape(goods), numbers("cushion", cushion).reshape(goods)
        self.scatter = numbers("scatter", scatter).reshape(goods, len(NORMAL_SCORES))

    def theta(self, mean: bool) -> Array:
        theta = self.parameters.copy()
        self.system.rows(theta)[:, LEVEL] += mean * self.lift
        return theta

    def columns(self, covariates: Mapping[str, Array], rounds: int) -> Array:
        """Return the terms of some rounds. A covariate with a single row holds in all of them."""
        return columns(self.terms, Covariates(covariates).of_goods(self.bought), (rounds, self.system.goods))

    def sales(self, theta: Array, prices: Array, terms: Array) -> Array:
        """Return the demand for every good. An infinite price means "not on sale"."""
        own, sold = prices[:, self.bought], np.zeros(prices.shape)
        sold[:, self.bought] = Demands(self.system, theta, Situations(own, np.isfinite(own), terms)).sales
        return sold

    def surplus(self, theta: Array, terms: Array, highest: Array) -> LogitSurplus:
        """Return one round's surplus. A good that nobody bought has no sales, on the scale of its ``highest`` price."""
        fitted, bought = self.system.surplus(theta, terms), self.bought
        if bought.all():
            return fitted
        rates = 1 / np.where(highest > 0, highest, 1.0)[~bought]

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

    def uncertainty(self, compute: Callable[[Array], Array], mean: bool = True) -> tuple[Array, Array]:
        """Return how a function of the parameters moves with the overshoot, and with each standard normal error."""
        theta = self.theta(mean)
        found, directions = compute(theta), [self.overshoot, *self.root.T]
        moves = np.array([compute(theta + _STEP * direction) - found for direction in directions]) / _STEP
        return moves[0], moves[1:]
