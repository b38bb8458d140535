"""How far the best prices would move, were demand as different from the twin's as its errors allow."""

import numpy as np

from revpref.answers.elasticity import matrix
from revpref.answers.price_rules import Rules
from revpref.retail.system import LogitSurplus
from revpref.retail.twin import Estimate
from revpref.support.arrays import Array

_PAIRS_OF_DRAWS, _STEPS = 100, 30


def price_interval(
    estimate: Estimate, terms: Array, surplus: LogitSurplus, costs: Array, rules: Rules, best: Array, confidence: float
) -> Array:
    """Draw errors in the log sales and the elasticities at the ``best`` prices, and climb anew under each draw."""
    goods, own, rng = len(best), estimate.bought, np.random.default_rng(0)
    unit = np.where(best > 0, best, np.where(rules.upper > 0, rules.upper, 1.0))

    def local(theta: Array) -> Array:
        fitted = estimate.system.surplus(theta, terms)
        found = np.zeros((goods, goods + 1))
        with np.errstate(divide="ignore"):
            logs = np.log(-fitted.convex_gradient(unit[None, own]))
        found[np.ix_(own, np.r_[own, True])] = np.c_[matrix(fitted, unit[own]), logs.T]
        return np.nan_to_num(found, neginf=0.0)  # A good that is priced out has no sales to be wrong about.

    errors = estimate.uncertainty(local)[1]
    draws = np.tensordot(rng.standard_normal((_PAIRS_OF_DRAWS, len(errors))), errors, 1)
    draws[:, :, :-1] += estimate.misfit * (1 - np.eye(goods)) * rng.standard_normal((len(draws), goods, goods))
    draws = np.concatenate([draws, -draws])
    slopes, levels = draws[:, :, :-1] / unit, draws[:, :, -1]

    def profit_and_slope(prices: Array) -> tuple[Array, Array]:
        factors = np.exp(np.clip(levels + np.einsum("nij,nj->ni", slopes, prices - best), -30, 30))
        sold, margins = -surplus.convex_gradient(prices) * factors, prices - costs
        by_shape = np.einsum("ni,nij->nj", margins * factors, surplus.convex_hessian(prices))
        return np.sum(margins * sold, axis=1), sold - by_shape + np.einsum("ni,nij->nj", margins * sold, slopes)

    sold = -surplus.convex_gradient(best[None])[0]
    metric = np.maximum(surplus.convex_hessian(best[None])[0].diagonal(), np.maximum(sold, 1e-12 * sold.max()) / unit)
    prices, steps = np.tile(best, (len(draws), 1)), np.ones((len(draws), 1))
    profits, slope = profit_and_slope(prices)
    for _ in range(_STEPS):
        trials = rules.nearest(prices + steps * slope / metric, metric)
        found, onward = profit_and_slope(trials)
        better = found > profits
        prices[better], profits[better], slope[better] = trials[better], found[better], onward[better]
        steps *= np.where(better, 1.5, 0.3)[:, None]
    return np.quantile(prices, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
