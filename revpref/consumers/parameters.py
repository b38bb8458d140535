"""A twin's elasticities, and the parameters that describe it. One that does not describe it is NaN."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from revpref.consumers.garp import spent
from revpref.consumers.tastes import TasteMix
from revpref.consumers.twin import (
    EXACT,
    TasteEstimate,
    UtilityTwin,
    conditions_of,
    income_effects_hidden,
    needy_utilities,
    with_interval,
)
from revpref.core.observations import Observations
from revpref.support.arrays import Array

NAMES = ("substitution", "risk_aversion", "disappointment_aversion", "subsistence_share")
Demand = Callable[[Array, Array], Array]
_STEP = 1e-5
_CHECKED_ROUNDS = 20
_STEADY = 1.5
"""An elasticity of substitution describes a twin if that varies by less than this factor, over goods and budgets."""
_SMALL_SHARE = 0.02
_MOVED = 0.01


def elasticities_at(demand: Demand, prices: Array, budget: float) -> tuple[Array, Array]:
    """Return the ordinary and the compensated elasticities. Rows are goods, and columns the prices, then the budget."""
    factors = np.exp(_STEP * np.vstack([np.eye(len(prices) + 1), -np.eye(len(prices) + 1), np.zeros(len(prices) + 1)]))
    choices = demand(prices * factors[:, :-1], budget * factors[:, -1])
    ahead, behind = np.split(choices[:-1], 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        ordinary = np.where(choices[-1] > 0, (ahead - behind) / (2 * _STEP * choices[-1]), np.nan).T
    return ordinary, ordinary + ordinary[:, -1:] * np.r_[prices * choices[-1] / budget, np.nan]


def moved_prices(seen: Observations) -> Array:
    """Mark the prices that moved against that of the other goods that were bought."""
    logs, bought = np.log(seen.prices), np.asarray(seen.choices.any(axis=0))
    others = bought & (np.eye(len(bought)) == 0)
    against = logs - logs @ others.T / np.maximum(others.sum(axis=1), 1)
    return (np.ptp(against, axis=0) > _MOVED) & others.any(axis=1)


def _substitutions(demand: Demand, prices: Array, budget: float) -> Array:
    """Return the elasticity of substitution that each good's response to its own price implies, if it is bought."""
    shares = prices * demand(prices[None], np.array([budget]))[0] / budget
    telling = np.minimum(shares, 1 - shares) > _SMALL_SHARE / len(prices)
    return -elasticities_at(demand, prices, budget)[1].diagonal()[telling] / (1 - shares[telling])


def _is_steady(twin: UtilityTwin, utility: Any) -> bool:
    seen = twin.observations[:: -(-len(twin.observations) // _CHECKED_ROUNDS)]
    implied = np.concatenate([_substitutions(utility.demand, *case) for case in zip(seen.prices, spent(seen))])
    return bool(len(implied) and 0 < np.quantile(implied, 0.9) < _STEADY * np.quantile(implied, 0.1))


def _of_mix(twin: UtilityTwin, utility: Any, exact: bool, steady: bool) -> list[float]:
    """Return the parameters of a utility that is no single homothetic taste."""
    substitution = subsistence = np.nan
    if isinstance(utility, TasteMix) and exact and len(utility.tastes) == 1:
        substitution = np.exp(utility.tastes[0, 0])
    elif steady:
        implied = _substitutions(utility.demand, np.median(twin.observations.prices, axis=0), twin.budget)
        substitution = float(np.median(implied)) if len(implied) else np.nan
    if isinstance(utility, TasteMix):
        subsistence = float(utility.typical_prices @ utility.subsistence)
    return [substitution, 1 / substitution, np.nan, subsistence]


def _single_taste(twin: UtilityTwin) -> Array | None:
    """Return the parameters of each plausible taste, if one homothetic taste describes the twin."""
    estimate = twin.estimate
    if not isinstance(estimate, TasteEstimate) or not estimate.describes:
        return None
    logs, aversions = estimate.tastes[:, 0, :2].T
    return np.column_stack([np.exp(logs), np.exp(-logs), aversions, 0 * logs])


def parameters_of(twin: UtilityTwin, share_error: float) -> dict[str, float]:
    utility = twin.function
    if (draws := _single_taste(twin)) is not None:
        middle = np.median(draws, axis=0)
        figures = [middle[0], 1 / middle[0], *middle[2:]]
    else:
        figures = _of_mix(twin, utility, share_error < EXACT, _is_steady(twin, utility))
    if not moved_prices(twin.observations)[twin.observations.choices.any(axis=0)].any():  # Only the prior would speak.
        figures[:-1] = [np.nan] * (len(figures) - 1)
    # An amount below 0 is no need, but only the model's way to make a luxury.
    if isinstance(utility, TasteMix) and np.min(utility.typical_prices * utility.subsistence) < -_SMALL_SHARE:
        figures[-1] = np.nan
    figures[-1] = max(figures[-1], 0)
    return {name: np.nan if np.isnan(figure) else float(figure) for name, figure in zip(NAMES, figures)}


def parameter_intervals(twin: UtilityTwin, confidence: float) -> Mapping[str, Array]:
    """Return each parameter that describes the twin, with the ends of its interval."""
    known = {name: twin.diagnostics.get(name, np.nan) for name in NAMES}
    if np.isnan(list(known.values())).all():
        return {}
    if (draws := _single_taste(twin)) is None:
        exact = twin.diagnostics["share_error"] < EXACT
        plausible = twin.estimate.plausible(conditions_of(twin).completed({}))
        draws = np.array([_of_mix(twin, one, exact, not np.isnan(known["substitution"])) for one in plausible])
    figures = with_interval(twin, np.array(list(known.values())), draws, confidence)
    if income_effects_hidden(twin):
        shares = [max(one.typical_prices @ one.subsistence, 0) for one in needy_utilities(twin)]
        figures[:, -1] = with_interval(twin, figures[0, -1], shares, confidence)
    return {name: figure for name, figure in zip(NAMES, figures.T) if not np.isnan(figure[0])}
