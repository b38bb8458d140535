"""Bounds on a consumer's demand and welfare that need no model of its utility."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.recoverability import Revealed
from revpref.core.observations import Observations
from revpref.io.sales import Group
from revpref.observations.budgets import budget_prices, checked_budgets, spent
from revpref.support import limits
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, warn
from revpref.support.labels import per_good, rows_of

_PAIRS = limits.Limit("bundles x rounds x rounds", 200_000_000_000, "Give fewer bundles.")
_LEAST_ROUNDS = 5
_STEADY, _STEADIER = 0.03, 0.2
"""Spending looks like a budget if its spread is below these shares of its mean, and of a fixed basket's spread."""


def budget_bounds(observations: Observations, prices: Any, *, budget: Any = None, baseline: Any = None) -> pd.DataFrame:
    """Return the demand, and the change in welfare, that any consumer who fits the data could show at new budgets.

    Choices that fail GARP are forgiven by cutting every observed budget to their CCEI, with a warning.

    Parameters
    ----------
    observations : Observations
        A consumer's rounds.
    prices : array, Series or DataFrame
        New prices, a row per case. Labels are matched to the goods by name.
    budget : number or array, optional
        One budget, or one per case; by default the last round's. It is the same at the baseline prices.
    baseline : array or mapping, optional
        The prices to measure welfare from; by default the last round's.

    Returns
    -------
    DataFrame
        A row per case and good, with lower and upper bounds on the ``quantity``, the ``compensating`` variation
        (what could be taken away after the change) and the ``equivalent`` one (what it is worth before). Both
        variations are positive for a gain.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 1]], choices=[[5, 5]], kind="consumer")
    >>> rp.analysis.budget_bounds(seen, [1.5, 0.5], budget=10).filter(like="quantity").round(2).values.tolist()
    [[0.0, 5.0], [5.0, 20.0]]
    """
    revealed, goods = _revealed(observations), observations.goods or ()
    rows = rows_of("prices", prices, goods)
    budgets = checked_budgets(rows, spent(observations)[-1] if budget is None else budget)
    if baseline is None and not revealed.complete[-1]:
        raise InputError("is needed, since some goods had no price in the last round", "baseline")
    before = observations.prices[-1] if baseline is None else per_good("baseline", baseline, goods)
    checked_budgets(before[None], 1.0)
    cases = []
    for case, (after, money) in enumerate(zip(rows, budgets), 1):
        lower, upper = revealed.demand(after, money)
        to_recover, to_match = revealed.compensation(before, money, after), revealed.compensation(after, money, before)
        welfare = np.r_[money - np.flip(to_recover), np.subtract(to_match, money)] * np.any(before != after) + 0.0
        cases += [(case, *entries, money, *ends, *welfare) for *entries, ends in zip(goods, after, zip(lower, upper))]
    bounded = [f"{name}_{side}" for name in ("quantity", "compensating", "equivalent") for side in ("lower", "upper")]
    return pd.DataFrame(cases, columns=["case", "good", "price", "budget", *bounded])


def money_metric(observations: Observations, prices: Any, bundles: Any = None) -> pd.DataFrame:
    """Bound the least that it costs, at given prices, to be as well off as with each bundle.

    The bounds hold for every consumer with convex, monotone preferences who fits the data. Choices that fail GARP
    are forgiven by cutting every observed budget to their CCEI, with a warning.

    Parameters
    ----------
    observations : Observations
        A consumer's rounds.
    prices : array, Series or mapping
        The prices at which utility is measured in money.
    bundles : array or DataFrame, optional
        A row per bundle; by default the observed choices.

    Returns
    -------
    DataFrame
        A row per bundle, with what it costs at ``prices``, and ``lower`` and ``upper`` bounds on its worth.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 1], [1, 2]], choices=[[5, 5], [8, 3]], kind="consumer")
    >>> rp.analysis.money_metric(seen, [1, 1]).round(2).to_dict("list")
    {'cost': [10.0, 11.0], 'lower': [10.0, 7.0], 'upper': [10.0, 11.0]}
    """
    revealed, goods = _revealed(observations), observations.goods or ()
    price: Array = per_good("prices", prices, goods)
    checked_budgets(price[None], 1.0)
    rows = observations.choices if bundles is None else rows_of("bundles", bundles, goods)
    if (rows < 0).any():
        raise InputError(f"row {np.argmax((rows < 0).any(axis=1))} holds a negative amount", "bundles")
    _PAIRS.check(len(rows) * len(observations) ** 2)
    found = [(price @ bundle, *revealed.money_metric(price, bundle)) for bundle in rows]
    return pd.DataFrame(found, columns=["cost", "lower", "upper"])


def _revealed(seen: Observations) -> Revealed:
    if not isinstance(seen, Observations) or seen.kind != "consumer" or not len(seen):
        raise InputError(f'should be one round or more of kind "consumer", not {seen!r:.80}', "observations")
    limits.GROUP_ROUNDS.check(len(seen))
    spent(seen)
    return Revealed(budget_prices(seen), seen.choices)


def warn_of_budgets(groups: Sequence[Group], *, scores_only: bool = False) -> None:
    """Warn where most groups spend the same in every round although their prices move, as under a fixed budget.

    Where each good's own spending is fixed, a buyer makes the same choices, and so would get the same scores.
    """
    usable = [group for group in groups if not group.problem]
    doubted = (group for group in usable if not (scores_only and _has_fixed_outlays(group)))
    if 2 * sum(map(_spends_a_budget, doubted)) > len(usable):
        warn(
            "spending is the same in every round while prices move, which looks like a fixed budget. If it is one, "
            'give --kind consumer (in Python, kind="consumer"): a buyer\'s twin does not keep to a budget. If not, '
            "--kind buyer ends this warning."
        )


def _has_fixed_outlays(group: Group) -> bool:
    outlays = group.prices * group.quantities
    return bool(np.allclose(outlays, outlays[0], atol=0))


def _spends_a_budget(group: Group) -> bool:
    if len(group.rounds) < _LEAST_ROUNDS or len(group.goods) < 2:
        return False
    spending, basket = row_dots(group.prices, group.quantities), group.prices @ group.quantities.mean(axis=0)
    return bool(spending.std() < min(_STEADY * spending.mean(), _STEADIER * basket.std()))
