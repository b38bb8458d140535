"""The buyer that ``Demand`` returns, and its estimate: the surplus under any covariates, and how sure that is."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from revpref.core.agents.base import Model
from revpref.core.agents.mixtures import SurplusModel
from revpref.core.agents.quasilinear import Buyer
from revpref.core.conditions import Conditions
from revpref.core.covariates import LAST_PRICE, Covariates, Term, columns
from revpref.core.domains import Box
from revpref.core.observations import Observations
from revpref.numerics.convex import Convex
from revpref.numerics.regions import BoxRegion
from revpref.numerics.responses import refuse_unbounded
from revpref.retail.system import LEVEL, Demands, DemandSystem, LogitSurplus, Situations
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array, numbers
from revpref.tables.sales import Source

NORMAL_SCORES = np.linspace(-4, 4, 17)
"""The standard normal quantiles at which ``scatter`` is tabulated."""
_STEP = 1e-6
_FARTHEST_BEND = 0.5
_NEGLIGIBLE = 1e-30
"""The share of spending that a good never bought is given, since the surplus holds logs."""


class Joint(NamedTuple):
    """What a mean over stores needs to know of one's errors. It is not stored. Each table has a row per parameter."""

    dates: Array
    by_date: Array
    from_prior: Array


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
    bends
        By good, two errors that its curve of log sales may have: the factors of the price's rise, square and cube.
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
        bends: Any = None,
    ) -> None:
        self.system = system
        self.terms = list(terms)
        self.usual = usual
        self.joint: Joint | None = None
        self.misfit = float(misfit)
        self.made, goods, count = list(made), system.goods, system.count
        self.bought = np.array(bought, bool)
        self.identified = np.array(identified, bool).reshape(goods, goods)
        self.parameters = numbers("parameters", parameters).reshape(count)
        self.overshoot = numbers("overshoot", overshoot).reshape(count)
        self.root = numbers("root", root).reshape(count, count)
        self.lift, self.cushion = numbers("lift", lift).reshape(goods), numbers("cushion", cushion).reshape(goods)
        self.scatter = numbers("scatter", scatter).reshape(goods, len(NORMAL_SCORES))
        self.bends = np.zeros((goods, 2, 3)) if bends is None else numbers("bends", bends).reshape(goods, 2, 3)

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
            placed(fitted.appeal, np.log(_NEGLIGIBLE) / (fitted.openness or 1.0)),
            placed(fitted.sensitivity, rates),
            placed(fitted.loyalty, np.log(_NEGLIGIBLE * fitted.size * rates)),
            placed(fitted.decay, rates),
            baskets,
            None if fitted.segments is None else placed(fitted.segments, fitted.segments.max() + 1),
            fitted.openness,
        )

    def misfits(self, prices: Array) -> Array:
        """Return, by good and price, how far each elasticity may be off because of the curve's form."""
        rises = np.clip(prices[self.bought] / self.system.price - 1, -_FARTHEST_BEND, _FARTHEST_BEND)
        slopes = np.einsum("ikp,pi->ik", self.bends, [rises**0, 2 * rises, 3 * rises**2])
        misfits = np.full((len(prices), len(prices)), self.misfit)
        np.fill_diagonal(misfits, 0.0)
        misfits[self.bought, self.bought] = np.linalg.norm(slopes, axis=1) * (1 + rises)
        return misfits

    def slopes(self, compute: Callable[[Array], Array], mean: bool = True) -> Array:
        """Return how a function of the parameters moves with each of them."""
        theta = self.theta(mean)
        central = compute(theta)
        return np.array([compute(theta + step) - central for step in _STEP * np.eye(len(theta))]) / _STEP

    def uncertainty(self, compute: Callable[[Array], Array], mean: bool = True) -> tuple[Array, Array]:
        """Return how a function of the parameters moves with the overshoot, and with each standard normal error."""
        slopes = self.slopes(compute, mean)
        return np.tensordot(self.overshoot, slopes, 1), np.tensordot(self.root.T, slopes, 1)


class DemandTwin(Buyer):
    """It keeps its ``observations``, which model-free bounds need.

    It answers for the ``covariates`` that it was given, and for the usual values of the others: with the mean
    of many such rounds if ``mean`` is set, and otherwise with a typical one. Format 1 may lack the ``estimate``.
    """

    def __init__(
        self,
        surplus: LogitSurplus,
        observations: Observations,
        estimate: Estimate | None = None,
        mean: bool | None = None,
        covariates: Covariates | None = None,
        source: Source | None = None,
    ) -> None:
        self.surplus, self.observations, self.estimate = surplus, observations, estimate
        self.mean, self.covariates, self.source = mean, covariates, source
        self.domain = Box(np.zeros(surplus.dimension), np.inf)

    def given(self, covariates: Any) -> "DemandTwin":
        """Return the ordinary, exactly rational buyer that this twin is under one round's covariates.

        Parameters
        ----------
        covariates : mapping
            By name, one value for all goods, or one per good. A warning names any that are left out, and says what
            was assumed for them.

        Returns
        -------
        Buyer
            A twin that keeps these values.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> price, deal = rng.uniform(2, 3, 60), rng.integers(2, size=60)
        >>> sold = 100 * np.exp(-price) * 2**deal
        >>> seen = rp.Observations(prices=price, choices=sold, kind="buyer", covariates={"deal": deal})
        >>> twin = rp.learners.Demand().learn(seen)
        >>> [round(twin.given({"deal": deal}).respond([2.5])[0]) for deal in (0, 1)]
        [8, 16]
        """
        return under(self, conditions_of(self).one_round(covariates), bool(self.mean))

    def _as_model(self) -> Model:
        return _LearnedDemand(self, self._kind)


def under(twin: DemandTwin, values: Mapping[str, Array], mean: bool) -> DemandTwin:
    """Return a twin under one round of checked covariates, answering with the mean or with a typical round."""
    if (estimate := twin.estimate) is None:
        return twin
    situated, covariates = copy.copy(twin), completed(twin, values)
    highest = np.abs(twin.observations.prices).max(axis=0)
    situated.surplus = estimate.surplus(estimate.theta(mean), estimate.columns(covariates, 1)[0], highest)
    if LAST_PRICE in estimate.made and LAST_PRICE not in {*values, *(twin.covariates or ())}:
        del covariates[LAST_PRICE]  # It stays free, so that answers can follow the prices that they are for.
    situated.mean, situated.covariates = mean, covariates
    return situated


def conditions_of(twin: DemandTwin) -> Conditions:
    if (estimate := twin.estimate) is None:
        return Conditions(twin.observations, (), Covariates(), twin.covariates)
    return Conditions(twin.observations, estimate.terms, estimate.usual, twin.covariates, estimate.made)


def completed(twin: DemandTwin, values: Mapping[str, Array]) -> Covariates:
    return conditions_of(twin).completed(values)


class _LearnedDemand(SurplusModel):
    agent: DemandTwin
    outlook = "demand"

    @property
    def remembers_prices(self) -> bool:
        twin = self.agent
        return (
            twin.estimate is not None and LAST_PRICE in twin.estimate.made and LAST_PRICE not in (twin.covariates or ())
        )

    def on_average(self) -> DemandTwin:
        return under(self.agent, {}, mean=True)

    def dual(self, stretch: float) -> tuple[Convex, BoxRegion]:
        lowest, highest = self.agent.surplus.price_range()
        return self.agent.surplus, BoxRegion(lowest, stretch * highest)

    def solve(self, prices: Array) -> Array:
        choices = -self.agent.surplus.gradient(prices)
        refuse_unbounded(choices, prices)
        return choices


CODECS = (
    Codec("LogitSurplus", LogitSurplus, "size appeal sensitivity loyalty decay", optional="baskets segments openness"),
    Codec("DemandSystem", DemandSystem, "price quantity diverts baskets", optional="segments"),
    Codec(
        "Estimate",
        Estimate,
        "system terms bought parameters lift root overshoot usual made scatter cushion identified misfit",
        optional="bends",
    ),
    Codec("DemandTwin", DemandTwin, "surplus observations", optional="estimate mean covariates source"),
)
