"""Learning demand from market data, where the noise is in the quantities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.agents.quasilinear import BUYER
from revpref.core.covariates import Covariates
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations, on_sale
from revpref.retail.errors import IDENTIFIED, PriceEffects, covariance_roots, persistence, scatters
from revpref.retail.fit import Regression
from revpref.retail.panel import Panel, usual_values, with_calendar
from revpref.retail.system import LEVEL, Demands, DemandSystem
from revpref.retail.twin import DemandTwin, Estimate
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, LearningError, warn
from revpref.support.limits import Limit
from revpref.support.options import Real, about

LEAST_ROUNDS = 4
_MOST_BASKETS = 5
_CLEAR_PULL, _CLEAR_BIAS = 2.5, 3.0
"""In standard errors."""
_BETTER = 0.85
"""A basket stays if it leaves at most this share of its goods' errors."""
MANY_ZEROS = 0.15
"""With more than this share of zeros among the sales, a typical round says little, and the mean is fitted."""
_CALIBRATIONS = 4
_OUTLIER = 30
_REMEDY = "Use fewer covariates, or learn each category of goods by itself."
_PARAMETERS = Limit("parameters for Demand (per good: 4, and 1 or 2 per covariate or category)", 3000, _REMEDY)
_DERIVATIVES = Limit("rounds x parameters in one store for Demand", 30_000_000, f"Use fewer rounds. {_REMEDY}")
_COVARIANCES = Limit("stores x parameters x parameters for Demand", 300_000_000, f"Pool fewer stores. {_REMEDY}")


@dataclass(frozen=True, kw_only=True)
class Demand(BuiltInLearner):
    """Fits a convex surplus function of prices, so that predicted demand is rational and never negative.

    It uses the observations' covariates, and ``twin.given`` sets them. A good that was not on sale in a round
    counts as priced out of reach there, so its buyers turn to the others.

    Parameters
    ----------
    half_life : float or None
        Where the errors show that tastes drift, a round's weight halves over this share of the sample. None always
        weighs all rounds alike.
    trend : bool
        Let each good's sales grow or shrink at a steady rate.
    season : float, optional
        The number of rounds after which a seasonal pattern repeats, such as 52 for weeks.
    last_prices : bool
        Let each good's price in the round before matter, as when shoppers stock up.
    mean : bool
        Whether the twin answers with mean sales, or with those of a typical round. Where sales have rare spikes, a
        typical round is lower, and is the better guess at any one round.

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
        about("If tastes drift, a round's weight halves over this share of the sample. None weighs all alike."),
    ] = 0.3
    trend: Annotated[bool, about("Let each good's sales grow or shrink at a steady rate.")] = False
    season: Annotated[
        Annotated[Real, about("", ge=2)] | None, about("The number of rounds after which a seasonal pattern repeats.")
    ] = None
    last_prices: Annotated[bool, about("Let each good's price in the round before matter.")] = False
    mean: Annotated[bool, about("Answer with mean sales; if false, with those of a typical round.")] = False

    _pools = True
    _parametric = True
    _masks = ("available", "covariates")

    @property
    def _estimates_mean(self) -> bool:  # type: ignore[override]
        return self.mean

    def _learns(self, kind: Kind) -> bool:
        return kind is BUYER

    def _check_group(self, seen: Observations) -> None:
        if seen.counted is not None:
            self._check_learnable(seen)
        check_sales(seen)

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> list[DemandTwin]:
        if pool:
            return learn_together(self, groups, times)
        return [learn_together(self, [seen], [own])[0] for seen, own in zip(groups, times)]

    def _learn(self, seen: Observations) -> Agent:
        twin = learn_together(self, [seen], [np.arange(1.0, len(seen) + 1)])[0]
        complete = seen.prices[on_sale(seen).all(axis=1)]
        if seen.domain is not None and not seen.domain.contains(twin.respond(complete), tolerance=0.05).all():
            warn("Demand knows no limit on quantities, and its twin leaves the stated domain. Smooth keeps to it.")
        return twin


def check_sales(seen: Observations) -> None:
    if seen.choices.min() < 0:
        row, good = np.argwhere(seen.choices < 0)[0]
        amount = seen.choices[row, good]
        raise InputError(f"row {row}, column {good} is {amount:g}; quantities cannot be negative", "choices")
    if not seen.choices.any():
        raise LearningError("nothing was ever bought, so there is no demand to learn.")


def learn_together(learner: Demand, stores: Sequence[Observations], times: Sequence[Array]) -> list[DemandTwin]:
    """Return a twin per store. They share slopes, and ``times`` numbers their rounds on one calendar."""
    if (rounds := len(np.unique(np.concatenate(times)))) < LEAST_ROUNDS:
        raise LearningError(f"too few observations: Demand needs at least {LEAST_ROUNDS} here, and has {rounds}.")
    for seen in stores:
        check_sales(seen)
    options = learner.trend, learner.season, learner.last_prices
    stores, upcoming = zip(*(with_calendar(seen, own, *options) for seen, own in zip(stores, times)))
    if learner.season and np.ptp(np.concatenate(times)) + 1 < learner.season:
        warn(f"the rounds cover less than one season of {learner.season:g}, so the rest of its pattern is a guess.")
    with one_blas_thread():
        panel = Panel(stores, times, learner.half_life, list(upcoming[0]), learner.season)
        limits.LEARNED_GOODS.check(panel.goods)
        for limit, size in _sizes(panel, panel.system):
            limit.check(size)
        fit = _search(panel, for_mean=np.mean(_stacked_sales(panel)[panel.available] == 0) > MANY_ZEROS)
        if learner.mean and not fit.for_mean and _misses_the_mean(fit):
            fit = Regression(panel, fit.system, for_mean=True).fit()
        _warn_of_outliers(fit, stores)
        return _twins(learner, fit, stores, upcoming)


def _sizes(panel: Panel, system: DemandSystem) -> list[tuple[Limit, int]]:
    longest = max(len(store.sales) for store in panel.stores)
    return [
        (_PARAMETERS, system.count),
        (_DERIVATIVES, longest * system.count * (1 + len(system.baskets))),
        (_COVARIANCES, len(panel.stores) * system.count**2),
    ]


def _stacked_sales(panel: Panel) -> Array:
    return panel.stacked([store.sales for store in panel.stores])


def _search(panel: Panel, for_mean: bool) -> Regression:
    """Start with substitutes alone, and add a basket for goods that each sell less when the others are dear."""
    fit = Regression(panel, panel.system, for_mean).fit()
    for _ in range(_MOST_BASKETS):
        errors, system = fit.errors(), fit.system
        pulls = -PriceEffects.of(fit, errors).scores
        mutual = np.minimum(pulls, pulls.T) * (1 - np.eye(len(pulls)))
        if mutual.max() <= _CLEAR_PULL:
            break
        pair = list(np.unravel_index(mutual.argmax(), mutual.shape))
        members = mutual[pair].min(axis=0) > _CLEAR_PULL
        members[pair] = True
        system = DemandSystem(system.price, system.quantity, system.diverts, [*system.baskets, members])
        if any(size > limit.most for limit, size in _sizes(panel, system)):
            warn("some goods look like complements, but the data are too large to fit that. Use fewer goods.")
            break
        richer = Regression(panel, system, for_mean).fit()
        before, after = (np.abs(panel.stacked(side)[:, members]).sum() for side in (errors, richer.errors()))
        if not after < _BETTER * before:
            break
        fit = richer
    return fit


def _misses_the_mean(fit: Regression) -> bool:
    """Say whether the mean and the typical round answer prices differently, as they do if the noise is not a factor."""
    return bool(np.abs(PriceEffects.of(fit, [*map(np.expm1, fit.errors())]).scores.diagonal()).max() > _CLEAR_BIAS)


def _lift(fit: Regression) -> Array:
    """Return what each good's level must gain for predicted sales to add up to the real ones."""
    panel, lift = fit.panel, np.zeros(fit.panel.goods)
    recency = np.concatenate([fit.recency[store.dates] for store in panel.stores])
    sold = recency @ _stacked_sales(panel)
    for _ in range(_CALIBRATIONS):
        predicted = []
        for k, (store, system) in enumerate(zip(panel.stores, fit.systems)):
            system.rows(theta := fit.theta(k))[:, LEVEL] += lift[store.goods]
            predicted.append(Demands(system, theta, store.rounds).sales)
        with np.errstate(all="ignore"):
            lift += np.clip(np.nan_to_num(np.log(sold / (recency @ panel.stacked(predicted)))), -1, 1)
    return lift


def _warn_of_outliers(fit: Regression, stores: Sequence[Observations]) -> None:
    """A typical round ignores a slip of the keyboard, but the mean cannot."""
    totals = _stacked_sales(fit.panel).sum(axis=0)
    for seen, store, errors in zip(stores, fit.panel.stores, fit.errors()):
        if (odd := (errors > np.log(_OUTLIER)) & (store.sales > totals[store.goods] / 4)).any():
            row, good = np.argwhere(odd)[0]
            warn(
                f"{np.compress(store.bought, seen.goods or ())[good]} sold {store.sales[row, good]:g} in one round, "
                f"over {_OUTLIER} times what was expected, and that sways its mean sales. Correct it if it is a slip."
            )
            return


def _twins(
    learner: Demand, fit: Regression, stores: Sequence[Observations], upcoming: Sequence[Covariates]
) -> list[DemandTwin]:
    panel, errors, lift, twins = fit.panel, fit.errors(), _lift(fit), []
    effects, correlation = PriceEffects.of(fit, errors), persistence(panel, errors)
    names = list(dict.fromkeys(term.name for term in panel.terms))
    middles = np.ma.median(np.ma.array(panel.stacked(errors), mask=~panel.available), axis=0).data * fit.for_mean
    spreads = zip(covariance_roots(fit, correlation), scatters(panel, errors, learner.half_life))
    for k, (seen, store, ((root, overshoot), scatter)) in enumerate(zip(stores, panel.stores, spreads)):
        made = {name: upcoming[k][name] for name in names if name in upcoming[k]}
        estimate = Estimate(
            system=fit.systems[k],
            terms=[term.of_goods(store.goods) for term in panel.terms],
            bought=store.bought,
            parameters=fit.theta(k),
            lift=lift[store.goods],
            root=root,
            overshoot=overshoot,
            usual=Covariates(usual_values(seen, names) | made),
            made=list(made),
            scatter=scatter + middles[store.goods, None],
            cushion=store.cushion,
            identified=effects.errors[np.ix_(store.goods, store.goods)] < IDENTIFIED,
            misfit=effects.misfit,
        )
        terms = estimate.columns(estimate.usual, 1)[0]
        highest = np.abs(seen.prices).max(axis=0)
        twin = DemandTwin(estimate.surplus(estimate.theta(learner.mean), terms, highest), seen, estimate, learner.mean)
        twin.goods = seen.goods
        size = float(np.mean(np.abs(errors[k]), axis=0, where=store.rounds.available).mean())
        twin.diagnostics = {"mean_log_error": size, "error_autocorrelation": correlation}
        twins.append(twin)
    return twins
