"""How wrong the plan's trips are, how much misfit is left, and which counters disagree with the rest.

Each size is raised or lowered towards its greatest marginal likelihood, by MacKay's (1992) rule.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from revpref.support.arrays import Array
from revpref.traffic.linear_model import Belief

USUAL_SIZES = {"growth_spread": 0.1, "trips_spread": 0.2, "misfit_spread": 0.015}
"""A fit starts from these. Where the counts say nothing, the intervals rest on them."""
_MOST_UPDATES, _SETTLED = 8, 0.03
_LEAST_SHARE = 0.005  # Of the usual size.
_TAIL = 5  # Student's degrees of freedom.
FEW_COUNTERS = 12
_OUTLYING_SCORE = 3.3
_FEWEST_COUNTERS, _MOST_OUTLIER_SHARE = 6, 0.1
Rule = Callable[[float, float, float, float], float]
"""Gives the next size from the estimates' squares, how many the counts fix, the present size and the usual one."""


def likeliest_spread(squares: float, freedom: float, usual: float) -> float:
    """Estimate a standard deviation under a half-normal prior, which leaves it at ``usual`` if there are no data."""
    excess = freedom - 1
    return float(usual * np.sqrt((np.sqrt(excess**2 + 4 * squares / usual**2) - excess) / 2))


def resized(belief: Belief, surprises: Array, estimated: tuple[str, ...], rule: Rule, with_outliers: bool) -> Belief:
    """Return the belief with new ``estimated`` sizes. ``surprises`` are the errors of the prior's mean counts."""
    for _ in range(_MOST_UPDATES):
        prior, shares = belief.prior, _shares(belief, surprises)
        sizes: Any = {name: rule(*shares[name], getattr(prior, name), USUAL_SIZES[name]) for name in estimated}
        outliers = _outliers(belief, surprises) if with_outliers else prior.outliers
        if outliers == prior.outliers and all(abs(sizes[name] / getattr(prior, name) - 1) < _SETTLED for name in sizes):
            break
        belief = belief.with_prior(replace(prior, outliers=outliers, **sizes))
    return belief


def needed_size(squares: float, freedom: float, size: float, usual: float) -> float:
    """The likeliest size, which is next to 0 unless the counts call for such errors. The twin is fitted with it."""
    return max(np.sqrt(squares / max(freedom, 1e-300)), _LEAST_SHARE * usual)


def clearly_needed_size(squares: float, freedom: float, size: float, usual: float) -> float:
    """The mode under a half-Cauchy prior. With few counters, the likeliest size would take up any chance surprise."""
    return needed_size(squares, freedom + 2 * size**2 / (size**2 + usual**2), size, usual)


def possible_size(squares: float, freedom: float, size: float, usual: float) -> float:
    """A size that is small only if the counts rule more out. Intervals are drawn with it.

    Its prior is half-Cauchy, which near the present size acts as a half-normal one of the scale below.
    """
    return max(likeliest_spread(squares, freedom, np.hypot(size, usual) / np.sqrt(2)), _LEAST_SHARE * usual)


def shifting_share(noise: float, errors: Array, count_units: Array, misfit_units: Array) -> float:
    """Return the misfit that changes with the tolls, over the noise. ``errors`` are of mean counts at each set.

    Noise grows with a link's flow far more than misfit does, which tells the two apart.
    """

    def surprise(logs: Array) -> float:
        variances = (np.exp(logs[0]) * count_units) ** 2 + (np.exp(logs[1]) * misfit_units) ** 2
        of_errors = np.sum(np.log(variances) + (_TAIL + 1) * np.log1p(errors**2 / variances / _TAIL)) / 2
        return float(of_errors + np.exp(logs[1] - logs[0]) ** 2)  # The last term favours noise where data are few.

    start = np.log([noise, noise / 3])
    logs = optimize.minimize(surprise, start, method="Nelder-Mead", bounds=np.c_[start - 5, start + 3], tol=0.02).x
    return float(np.exp(logs[1] - logs[0]))


def _shares(belief: Belief, surprises: Array) -> dict[str, tuple[float, float]]:
    """Return, for each sort of error, the sum of its estimates' squares, and how many of them the counts fix."""
    prior, linear, precision = belief.prior, belief.linear, belief.precision
    weights = precision @ surprises
    sound = linear.by_misfit**2 * ~np.isin(linear.counted, prior.outliers)
    forms = {"misfit_spread": (weights**2 @ sound, precision.diagonal() @ sound)}
    if prior.growth_spread:
        growth, _, pairs = linear.trip_covariances
        forms["growth_spread"] = weights @ growth @ weights, np.vdot(precision, growth)
        forms["trips_spread"] = weights @ pairs @ weights, np.vdot(precision, pairs)
    return {
        name: (getattr(prior, name) ** 4 * max(squares, 0), getattr(prior, name) ** 2 * trace)
        for name, (squares, trace) in forms.items()
    }


def _outliers(belief: Belief, surprises: Array) -> tuple[int, ...]:
    """Compare each counter with what the others predict. One at a time is added, since it puts its neighbours off."""
    prior, linear, diagonal = belief.prior, belief.linear, belief.precision.diagonal()
    if len(diagonal) < _FEWEST_COUNTERS:
        return ()
    misses = belief.precision @ surprises / diagonal
    variances = 1 / diagonal - belief.misfit_variances + (prior.misfit_spread * linear.by_misfit) ** 2
    scores = np.abs(misses) / np.sqrt(np.maximum(variances, 1e-12 / diagonal))
    far = scores > _OUTLYING_SCORE
    known = np.isin(linear.counted, prior.outliers)
    kept = far & known
    if (far & ~known).any() and kept.sum() < _MOST_OUTLIER_SHARE * len(diagonal):
        kept[np.argmax(scores * (far & ~known))] = True
    return tuple(linear.counted[kept].tolist())
