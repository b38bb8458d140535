"""The ways in which a calibration fails. Each check returns a sentence for the twin to keep, or None."""

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import listed
from revpref.traffic.count_fit import CountFit

_POOR_FIT, _POOR_FIT_IN_ALL = 0.25, 0.1
"""The first is relative to each link's count, where a few quiet links can weigh much. The second is of all counts."""
_SURPRISING_SPREADS = 2.0
_SURPRISING_GROWTH = 1.5
_SURPRISING_TRIPS_SPREAD = 1.0
_LARGE_MISFIT, _MANY_OUTLIERS = 0.07, 0.09
_CLEAR_T, _CLEAR_LOSS = 2.0, 1.2
_FEWEST_HELD_OUT = 5
_PLAUSIBLE_MODELS = 40
_LEAST_FAULT = 0.2  # Of the count, or of a typical one if that is more.


def unexplained(fit: CountFit) -> str | None:
    counts = fit.counts
    outliers, counters = len(fit.prior.outliers), int(counts.counted.any(axis=0).sum())
    missed = sum(
        np.sum(abs(counts.errors(k, one.solved.flows)) * counts.counted[counts.rounds[k]])
        for k, one in enumerate(fit.outcomes)
    )
    if fit.residual > _POOR_FIT and missed > _POOR_FIT_IN_ALL * counts.counts.sum():
        evidence = f"the twin misses the counts by {fit.residual:.0%}"
    elif (misfit := np.hypot(fit.prior.misfit_spread, fit.shifting_share * fit.noise)) > _LARGE_MISFIT:
        evidence = f"no equilibrium explains the counts, which leave {misfit:.0%} of a usual flow over"
    elif outliers > max(_MANY_OUTLIERS * counters, 3):
        evidence = f"no equilibrium was found that explains {outliers} of the {counters} counters"
    else:
        return None
    return (
        f"{evidence}, so the effects of tolls may be wrong. Check the network, and that trips and counts cover the "
        "same hours. If those are right, drivers may not take the cheapest routes."
    )


def far_from_plan(fit: CountFit) -> str | None:
    moved = np.sum(fit.prior.scores(fit.variants, fit.parameters)[: fit.variants.places.origins.stop] ** 2)
    if fit.prior.pooled or moved <= _SURPRISING_SPREADS**2 * max(fit.fitted, 3):
        return None
    return (
        "the counts move the plan much further than its spread allows, so the intervals are too narrow. "
        "Check the trips and the counts' units, or raise spread or demand_spread."
    )


def other_trips(fit: CountFit, growth: float) -> str | None:
    if not 1 / _SURPRISING_GROWTH <= growth <= _SURPRISING_GROWTH:
        return (
            f"the counts need {growth:.2g} times the plan's trips, and the twin has those. "
            "Check that trips, capacities and counts cover the same hours."
        )
    if fit.prior.trips_spread > _SURPRISING_TRIPS_SPREAD:
        return "the plan's trips bear little relation to the counts. Check that they belong to this network's zones."
    return None


def _faulty_links(fit: CountFit) -> Array:
    """Return the outliers that no plausible model comes near. The others may be routes that the fit did not open."""
    outliers = np.array(fit.prior.outliers, int)
    if not len(outliers):
        return outliers
    plausible, counts = fit.plausible_counts(_PLAUSIBLE_MODELS)[:, outliers], fit.counts.mean_counts[outliers]
    nearest = counts.clip(plausible.min(axis=0), plausible.max(axis=0))
    errors = fit.noise * counts / np.sqrt(fit.counts.counted[:, outliers].sum(axis=0))
    least = np.maximum(
        _CLEAR_T * np.hypot(errors, plausible.std(axis=0)), _LEAST_FAULT * np.hypot(counts, fit.counts.typical)
    )
    return outliers[np.abs(counts - nearest) > least]


def faulty_counters(fit: CountFit) -> str | None:
    if not len(faulty := _faulty_links(fit)):
        return None
    names, counts = fit.variants.network.names or (), fit.counts
    flows = counts.mean_of(np.array([one.solved.flows for one in fit.outcomes]))
    readings = [f"{names[link]} ({counts.mean_counts[link]:,.0f} against {flows[link]:,.0f})" for link in faulty]
    return (
        f"the counts on {listed(readings)} disagree with what the other counters imply, and are left out. "
        "Check those counters, and the network and trips near them."
    )


def other_elasticity(stated: float, shown: float) -> str:
    return (
        f"the tolled counts suggest an elasticity of about {shown:.2f}, not the stated {stated:g}, so the effects of "
        'tolls may be wrong. Set elasticity to "learn".'
    )


def worse_than_plan(twin_errors: Array, plan_errors: Array) -> str | None:
    """Compare the absolute errors on each counter that was held out."""
    losses = twin_errors - plan_errors
    if len(losses) < _FEWEST_HELD_OUT or twin_errors.sum() <= _CLEAR_LOSS * plan_errors.sum():
        return None
    if losses.mean() <= _CLEAR_T * losses.std(ddof=1) / np.sqrt(len(losses)):
        return None
    return (
        "on counters that it did not see, the calibrated model is clearly worse than the plan. "
        "Check the counts, or lower spread."
    )
