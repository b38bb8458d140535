"""The simple models that a holdout sets beside the twin. Each knows one group's prices and sales, and no more."""

import warnings

import numpy as np

from revpref.answers.model_free import STEADY
from revpref.core.learners.planes import FCF
from revpref.core.observations import Observations, on_sale
from revpref.support.arrays import Array
from revpref.support.errors import RevprefWarning


def baselines(past: Observations, future: Observations) -> dict[str, Array]:
    median = np.ma.median(np.ma.array(past.choices, mask=~on_sale(past)), axis=0).filled(0.0)
    return {"loglog": _log_log(past, future), "median": np.tile(median, (len(future), 1)), "fcf": _planes(past, future)}


def _log_log(past: Observations, future: Observations) -> Array:
    """Regress each log quantity on all log prices, and on which goods were on sale.

    Logs force it to skip a good's rounds without sales.
    """
    both, split = past + future, len(past)
    available, predicted = on_sale(both), np.full(future.prices.shape, np.nan)
    if both.prices[available].min() <= 0:
        return predicted
    logs = np.ma.log(np.ma.array(both.prices, mask=~available))
    logs -= logs[:split].mean(axis=0)  # An absent good then stands at its usual price.
    old, new = np.split(np.column_stack([logs.filled(0.0), ~available]), [split])
    for good in range(past.choices.shape[1]):
        sold, predicted[:, good] = past.choices[:, good] > 0, 0.0
        if sold.any():
            used = np.ptp(old[sold], axis=0) > STEADY
            terms, centre, logged = (
                old[sold][:, used],
                old[sold][:, used].mean(axis=0),
                np.log(past.choices[sold, good]),
            )
            elasticities = np.linalg.lstsq(terms - centre, logged - logged.mean(), rcond=None)[0]
            predicted[:, good] = np.exp(np.minimum(logged.mean() + (new[:, used] - centre) @ elasticities, 700))
    return predicted


def _planes(past: Observations, future: Observations) -> Array:
    """The paper's fit knows nothing of availability, so it sees an absent good at the highest price ever asked.

    Its planes are level in a good whose price never moved, so such a good gets its mean sales.
    """
    highest = (past + future).prices.max(axis=0)
    old, new = (np.where(on_sale(side), side.prices, highest) for side in (past, future))
    moved, predicted = np.ptp(old, axis=0) > STEADY * highest, np.tile(past.choices.mean(axis=0), (len(new), 1))
    if moved.any():
        seen = Observations(prices=old[:, moved], choices=past.choices[:, moved], kind="buyer")
        with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # Its score says how poor it is.
            predicted[:, moved] = FCF().learn(seen).respond(new[:, moved])
    return predicted
