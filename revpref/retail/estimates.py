"""Turning a finished demand fit into a twin for each store, with all that its intervals need."""

from collections.abc import Sequence

import numpy as np

from revpref.core.conditions import usual_values
from revpref.core.covariates import Covariates
from revpref.core.observations import Observations
from revpref.retail.cautions import WEAK
from revpref.retail.errors import IDENTIFIED, PriceEffects, scatters, uncertainties
from revpref.retail.fit import Regression
from revpref.retail.patterns import Pattern, bends, own_curves
from revpref.retail.system import LEVEL, Demands
from revpref.retail.twin import DemandTwin, Estimate, Joint
from revpref.support.arrays import Array

_CALIBRATIONS = 4
_MOST_WIDENING = 3.0


def twins_of(
    fit: Regression,
    stores: Sequence[Observations],
    upcoming: Sequence[Covariates],
    correlation: float,
    bend: Pattern,
    *,
    mean: bool,
    half_life: float | None,
) -> list[DemandTwin]:
    """``upcoming`` holds the next round's made covariates, and ``correlation`` is that of neighbouring errors."""
    missed = bends(bend, own_curves(fit)[0])
    panel, twins = fit.panel, []
    effects, spreads = PriceEffects.of(fit, fit.errors()), list(uncertainties(fit))
    lift = _lift(fit, fit.follow_levels())
    # At prices set from outside, the demand that the controls stand for is noise like any other.
    unseen = fit.unseen_demand()
    lift += np.log(np.exp(panel.stacked(unseen)).mean(axis=0, where=panel.available))
    errors = [own + more for own, more in zip(fit.disturbances.drawn(fit.errors()), unseen)]
    names = list(dict.fromkeys(term.name for term in panel.terms))
    middles = np.ma.median(np.ma.array(panel.stacked(errors), mask=~panel.available), axis=0).data * fit.for_mean
    strengths = np.full(panel.goods, np.inf) if fit.first_stage is None else fit.first_stage.strengths
    weakness = np.sqrt(WEAK / np.clip(strengths, WEAK / _MOST_WIDENING**2, WEAK))
    identified = effects.errors * weakness < IDENTIFIED
    for k, (seen, store, scatter) in enumerate(zip(stores, panel.stores, scatters(panel, errors, half_life))):
        made = {name: upcoming[k][name] for name in names if name in upcoming[k]}
        system, kept = fit.systems[k], np.ones(fit.systems[k].count, bool)
        system.rows(kept)[:, system.effects][:, len(panel.terms) :] = False  # The controls.
        spread, widening = spreads[k].of(kept), np.full(system.count, weakness.mean())
        system.rows(widening)[:] = weakness[store.goods, None]
        widening = widening[kept, None]
        estimate = Estimate(
            system=system.changed(diverts=panel.system.diverts),
            terms=[term.of_goods(store.goods) for term in panel.terms],
            bought=store.bought,
            parameters=fit.theta(k)[kept],
            lift=lift[store.goods],
            root=widening * spread.root,
            overshoot=spread.overshoot,
            usual=Covariates(usual_values(seen, names) | made),
            made=list(made),
            scatter=scatter + middles[store.goods, None],
            cushion=store.cushion,
            identified=identified[np.ix_(store.goods, store.goods)],
            misfit=effects.misfit,
            bends=missed[store.goods],
        )
        dates = np.r_[panel.dates, panel.dates[-1] + 1 + np.arange(spread.by_date.shape[1] - len(panel.dates))]
        estimate.joint = Joint(dates, widening * spread.by_date, spread.from_prior)
        terms = estimate.columns(estimate.usual, 1)[0]
        highest = np.abs(seen.prices).max(axis=0)
        twin = DemandTwin(estimate.surplus(estimate.theta(mean), terms, highest), seen, estimate, mean)
        twin.goods = seen.goods
        size = float(np.mean(np.abs(errors[k]), axis=0, where=store.rounds.available).mean())
        twin.diagnostics = {"mean_log_error": size, "error_autocorrelation": correlation}
        if np.isfinite(strengths).any():
            twin.diagnostics["instrument_strength"] = float(strengths.min())
        twins.append(twin)
    return twins


def _lift(fit: Regression, recency: Array) -> Array:
    """Return what each good's level must gain for predicted sales to add up to the real demand."""
    panel, lift, disturbances = fit.panel, np.zeros(fit.panel.goods), fit.disturbances
    weights = np.concatenate([recency[store.dates] for store in panel.stores])
    sold = weights @ panel.stacked(
        [sales * np.exp(unseen / 2) for sales, unseen in zip(disturbances.sales, disturbances.unseen)]
    )
    for _ in range(_CALIBRATIONS):
        predicted = []
        for k, (store, system) in enumerate(zip(panel.stores, fit.systems)):
            system.rows(theta := fit.theta(k))[:, LEVEL] += lift[store.goods]
            predicted.append(Demands(system, theta, fit.rounds[k]).sales)
        with np.errstate(all="ignore"):
            lift += np.clip(np.nan_to_num(np.log(sold / (weights @ panel.stacked(predicted)))), -1, 1)
    return lift
