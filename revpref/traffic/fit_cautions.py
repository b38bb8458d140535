"""The ways in which a calibration fails. Each check returns a sentence for the twin to keep, or None."""

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import listed
from revpref.traffic.count_fit import CountFit

_POOR_FIT = 0.25
_SURPRISING_SPREADS = 2.0
_SURPRISING_GROWTH = 1.5
_SURPRISING_TRIPS_SPREAD = 1.0
_LARGE_MISFIT = 0.1
_CLEAR_T, _CLEAR_LOSS = 2.0, 1.2
_FEWEST_HELD_OUT = 5


def missed_counts(residual: float) -> str | None:
    if residual <= _POOR_FIT:
        return None
    return f"the twin misses the counts by {residual:.0%}. Check that trips and counts cover the same hours."


def large_misfit(fit: CountFit) -> str | None:
    if fit.prior.misfit_spread <= _LARGE_MISFIT:
        return None
    return (
        f"no equilibrium explains the counts: about {fit.prior.misfit_spread:.0%} of each flow is left over. The "
        "intervals of flows allow for that, but the effects of tolls may be wrong. Drivers may not take the cheapest "
        "routes, or the network or the trips may be wrong."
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


def faulty_counters(fit: CountFit) -> str | None:
    if not fit.prior.faulty:
        return None
    names, counts = fit.variants.network.names or (), fit.counts
    flows = np.array([one.solved.flows for one in fit.outcomes])
    readings = [
        f"{names[link]} ({counts.mean_counts[link]:,.4g} against {counts.mean_of(flows)[link]:,.4g})"
        for link in fit.prior.faulty
    ]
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
