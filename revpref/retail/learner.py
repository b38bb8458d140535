"""Learning demand from market data, where the noise is in the quantities."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd

from revpref.answers.groups import ByGroup
from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.agents.quasilinear import BUYER
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations, on_sale, part_of
from revpref.retail.cautions import PICKS, Findings, are_picks, findings
from revpref.retail.errors import PriceEffects, persistence
from revpref.retail.estimates import twins_of
from revpref.retail.fit import Regression
from revpref.retail.instruments import Instruments, refuse_constant_instruments
from revpref.retail.panel import Panel, with_calendar
from revpref.retail.patterns import bend_pattern, own_curves
from revpref.retail.segmented import SegmentedTwin
from revpref.retail.structure import with_baskets, with_segments
from revpref.retail.system import DemandSystem
from revpref.retail.twin import DemandTwin
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, LearningError, RevprefWarning, warn
from revpref.support.labels import segments_of
from revpref.support.limits import Limit
from revpref.support.options import Real, about

LEAST_ROUNDS = 4
_CLEAR_BIAS = 3.0
"""In standard errors."""
_MOST_GOODS_TOGETHER = 64
"""With more goods than this in stated segments, each segment is learned by itself."""
MANY_ZEROS = 0.15
"""With more than this share of zeros among the sales, a typical round says little, and the mean is fitted."""
_FIRST_LAG_BEND, _LAG_BENDS = 0.5, (0.05, 2.0)
"""A bend is 1 at a constant elasticity, and 0 where log sales are a straight line in the price."""
_OUTLIER = 30
_REMEDY = "Use fewer covariates, or learn each category of goods by itself."
_GOODS = Limit("goods for Demand to learn together", limits.LEARNED_GOODS.most, "Give segments of at most that many.")
_PARAMETERS = Limit("parameters for Demand (per good: 4, and 1 or 2 per covariate or category)", 3000, _REMEDY)
_DERIVATIVES = Limit("rounds x parameters in one store for Demand", 30_000_000, f"Use fewer rounds. {_REMEDY}")
_COVARIANCES = Limit("stores x parameters x parameters for Demand", 300_000_000, f"Pool fewer stores. {_REMEDY}")


@dataclass(frozen=True, kw_only=True)
class Demand(BuiltInLearner):
    """Fits a convex surplus function of prices, so that predicted demand is rational and never negative.

    It uses the observations' covariates, and ``twin.given`` sets them. A good that was not on sale in a round
    counts as priced out of reach there, so its buyers turn to the others. It also uses their ``instruments`` and
    ``sold_out``, allows for errors that persist, and keeps in ``twin.cautions`` what the data contradict.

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
    segments : mapping, optional
        By good, the name of its segment of close substitutes. By default segments are sought in the data. Beyond 64
        goods, each is learned by itself, and the 128 goods that ``Demand`` takes are then those of one segment.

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
    segments: Annotated[
        dict[str | int, str | int] | None,
        about("By good, its segment of close substitutes; by default they are learned."),
    ] = None

    _pools = True
    _parametric = True
    _masks = ("available", "covariates", "instruments", "sold_out")

    @property
    def _estimates_mean(self) -> bool:  # type: ignore[override]
        return self.mean

    def _learns(self, kind: Kind) -> bool:
        return kind is BUYER

    def _check_fits(self, kind: str, goods: int) -> None:
        super()._check_fits(kind, 0)
        if not self.segments:
            _GOODS.check(goods)

    def _check_group(self, seen: Observations) -> None:
        if seen.counted is not None:
            self._check_learnable(seen)
        check_sales(seen)

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> Sequence[Agent]:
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


def learn_together(learner: Demand, stores: Sequence[Observations], times: Sequence[Array]) -> Sequence[Agent]:
    """Return a twin per store. They borrow from each other, and ``times`` numbers their rounds on one calendar."""
    if (rounds := len(np.unique(np.concatenate(times)))) < LEAST_ROUNDS:
        raise LearningError(f"too few observations: Demand needs at least {LEAST_ROUNDS} here, and has {rounds}.")
    for seen in stores:
        check_sales(seen)
    refuse_constant_instruments(stores)
    if learner.season and np.ptp(np.concatenate(times)) + 1 < learner.season:
        warn(f"the rounds cover less than one season of {learner.season:g}, so the rest of its pattern is a guess.")
    goods = list(dict.fromkeys(good for seen in stores for good in seen.goods or ()))
    segments = _segments_of(learner, goods)
    twins: Sequence[Agent]
    with one_blas_thread():
        if segments and len(goods) > _MOST_GOODS_TOGETHER:
            twins, found = _by_segment(learner, stores, times, segments)
        else:
            twins, found = _jointly(learner, stores, times, segments, len(goods))
    picks = [PICKS] if are_picks(stores) else []
    for twin in twins:
        twin.cautions = (*picks, *found.cautions(set(twin.goods or ())))
    return twins


def _segments_of(learner: Demand, goods: list[str]) -> dict[str, str] | None:
    """A good that is not named is a segment by itself."""
    named = segments_of(learner.segments, goods)
    return {good: named.get(good, f"{good} alone") for good in goods} if named else None


def _jointly(
    learner: Demand,
    stores: Sequence[Observations],
    times: Sequence[Array],
    segments: dict[str, str] | None,
    tested: int,
) -> tuple[list[DemandTwin], Findings]:
    options = learner.trend, learner.season, learner.last_prices
    stores, upcoming = zip(*(with_calendar(seen, own, *options) for seen, own in zip(stores, times)))
    panel_with = partial(Panel, stores, times, learner.half_life, list(upcoming[0]), learner.season)
    fit = _first_fit(panel_with(_FIRST_LAG_BEND), stores, segments)
    if learner.last_prices:
        # What shoppers buy ahead they lack later, so the last price's curve has the shape of the price's own.
        with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # The first fit gave them.
            fit = _first_fit(panel_with(np.clip(own_curves(fit)[1], *_LAG_BENDS)), stores, segments)
    panel = fit.panel
    is_small = partial(_is_small, panel)
    fit = with_baskets(fit if segments else with_segments(fit, is_small), is_small)
    if learner.mean and not fit.for_mean and _misses_the_mean(fit):
        fit = fit.with_system(fit.system, for_mean=True)
    _warn_of_outliers(fit, stores)
    correlation = persistence(panel, fit.errors())
    bend = bend_pattern(fit)
    found = findings(fit, bend, correlation, tested)
    return twins_of(fit, stores, upcoming, correlation, bend, mean=learner.mean, half_life=learner.half_life), found


def _first_fit(panel: Panel, stores: Sequence[Observations], segments: dict[str, str] | None) -> Regression:
    _GOODS.check(panel.goods)
    if (always := panel.sold_out_shares == 1).any():
        raise InputError(f"{panel.names[always][0]} sold out in every round, so its demand was never seen.", "sold_out")
    system, instruments = panel.system, None
    if any(seen.instruments for seen in stores):
        instruments = Instruments(panel, stores)
        system = system.changed(diverts=np.r_[system.diverts, np.zeros(instruments.count, bool)])
    if segments and 1 < len(set(names := [segments[good] for good in panel.names])) < panel.goods:
        system = system.changed(segments=names)
    for limit, size in _sizes(panel, system):
        limit.check(size)
    for_mean = np.mean(panel.sales[panel.available] == 0) > MANY_ZEROS
    return Regression(panel, system, for_mean, instruments).fit()


def _by_segment(
    learner: Demand, stores: Sequence[Observations], times: Sequence[Array], segments: dict[str, str]
) -> tuple[list[SegmentedTwin], Findings]:
    """A segment that a store never sold joins the store's first other one, where it has no sales."""
    members: dict[str, dict[int, list[int]]] = {}
    for k, seen in enumerate(stores):
        names = [segments[good] for good in seen.goods or ()]
        selling = dict.fromkeys(np.compress(seen.choices.any(axis=0), names).tolist())
        for place, name in enumerate(names):
            members.setdefault(name if name in selling else next(iter(selling)), {}).setdefault(k, []).append(place)

    def learned(places: dict[int, list[int]]) -> tuple[list[DemandTwin], Findings]:
        own = [part_of(stores[k], np.array(goods)) for k, goods in places.items()]
        alike = {good: "" for seen in own for good in seen.goods or ()}
        return _jointly(learner, own, [times[k] for k in places], alike, len(segments))

    fits = (
        ByGroup(members, "segment")
        .in_batches(lambda batch: {name: learned(own) for name, own in batch.items()}, strict=True)
        .done
    )
    twins = []
    for k, seen in enumerate(stores):
        parts = {name: fits[name][0][list(places).index(k)] for name, places in members.items() if k in places}
        twins.append(twin := SegmentedTwin(list(parts), list(parts.values()), seen))
        measured = pd.DataFrame([part.diagnostics for part in parts.values()])
        twin.diagnostics = measured.mean().to_dict() | measured.filter(["instrument_strength"]).min().to_dict()
    return twins, Findings.joined(found for _, found in fits.values())


def _sizes(panel: Panel, system: DemandSystem) -> list[tuple[Limit, int]]:
    longest = max(len(store.sales) for store in panel.stores)
    segments = 0 if system.segments is None else system.segments.max() + 1
    return [
        (_PARAMETERS, system.count),
        (_DERIVATIVES, longest * system.count * (1 + len(system.baskets) + segments)),
        (_COVARIANCES, len(panel.stores) * system.count**2),
    ]


def _is_small(panel: Panel, system: DemandSystem) -> bool:
    return all(size <= limit.most for limit, size in _sizes(panel, system))


def _misses_the_mean(fit: Regression) -> bool:
    """Say whether the mean and the typical round answer prices differently, as they do if the noise is not a factor."""
    logs = fit.errors()
    ratios = [np.expm1(errors) for errors in logs]
    # Spikes make the ratios far noisier than the logs, from which the standard errors come.
    wider, narrower = (np.linalg.norm(fit.panel.centred(side), axis=0) for side in (ratios, logs))
    return bool(np.any(np.abs(PriceEffects.of(fit, ratios).scores.diagonal()) * narrower > _CLEAR_BIAS * wider))


def _warn_of_outliers(fit: Regression, stores: Sequence[Observations]) -> None:
    """A typical round ignores a slip of the keyboard, but the mean cannot."""
    totals = fit.panel.sales.sum(axis=0)
    for seen, store, errors in zip(stores, fit.panel.stores, fit.errors()):
        if (odd := (errors > np.log(_OUTLIER)) & (store.sales > totals[store.goods] / 4)).any():
            row, good = np.argwhere(odd)[0]
            warn(
                f"{np.compress(store.bought, seen.goods or ())[good]} sold {store.sales[row, good]:g} in one round, "
                f"over {_OUTLIER} times what was expected, and that sways its mean sales. Correct it if it is a slip."
            )
            return
