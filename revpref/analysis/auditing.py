"""Are these choices rational, and if not, by how much and in which rounds?"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.analysis.availability import concave_fit, with_fees
from revpref.analysis.groups import Data, sales_of, tabulate
from revpref.fitting import budgets
from revpref.fitting.cycle_mean import reordered_margins
from revpref.io.market import Group
from revpref.support.arrays import Array
from revpref.support.options import Whole, about, check

_COLUMNS = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei"]
_CONTEXT = ["worst_rounds", "shuffled_slack", "shuffled_slack_share", "shuffle_p_value", "bronars_power"]
_SAME_SLACK = 1e-9
"""Two slacks tie when they differ by less than this share of mean spending."""


def garp(data: Data, **layout: Any) -> pd.DataFrame:
    """Return just each group's GARP verdict and critical cost efficiency index, which is quicker than ``audit``.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group, with ``garp`` and ``ccei``.

    Examples
    --------
    >>> sales = pd.DataFrame({"p_tea": [2, 1], "p_jam": [1, 2], "q_tea": [2, 1], "q_jam": [1, 2]})
    >>> rp.analysis.garp(sales).round(2).to_dict("records")
    [{'garp': False, 'ccei': 0.8}]
    """

    def verdict(group: Group) -> tuple[dict[str, Any]]:
        passes, ccei = budgets.garp_and_ccei(*_budgets(group))
        return ({"garp": passes, "ccei": ccei},)

    return tabulate(sales_of(data, layout), layout.get("by"), ["garp", "ccei"], verdict)


def audit(
    data: Data,
    *,
    houtman_maks: bool = False,
    draws: Annotated[Whole, about("Shuffles, and random choosers for Bronars' power.", ge=0, le=100_000)] = 100,
    seed: Annotated[Whole, about("Seeds the draws.", ge=0)] = 0,
    **layout: Any,
) -> pd.DataFrame:
    """Test each group for quasi-linear rationality and for GARP.

    A bundle counts as unaffordable in any round in which one of its goods was not on sale.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    houtman_maks : bool
        Also find the most rounds that pass GARP together.
    draws : int
        How many shuffles of the choices, and how many random choosers, to compare with.
    seed : int
        Seeds the draws.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group. ``slack`` is the least money per round to forgive so that one concave value function
        explains the choices, and ``worst_rounds`` is the cycle that needs it. That cycle breaks quasi-linearity,
        and may well pass GARP. ``garp`` and ``ccei`` take each round's spending as a budget.

    Examples
    --------
    >>> sales = pd.DataFrame({"week": [1, 2], "p_tea": [2, 3], "q_tea": [4, 6]})
    >>> rp.analysis.audit(sales)[["slack", "worst_rounds", "garp"]].round(2).to_dict("records")
    [{'slack': 1.0, 'worst_rounds': '1; 2', 'garp': True}]
    """
    check(audit, locals())

    def row(group: Group) -> Iterator[dict[str, Any]]:
        (prices, choices), available = _budgets(group), group.available
        found = concave_fit(group.prices, group.quantities, available)
        slack = 0.0 if found.rationalizable else -found.margin
        spending = float(np.mean(np.sum(prices * choices, axis=1))) or np.nan
        passes, ccei = budgets.garp_and_ccei(prices, choices)
        result = dict(zip(_COLUMNS, (len(prices), found.rationalizable, slack, slack / spending, passes, ccei)))
        result["worst_rounds"] = "; ".join(group.rounds[sorted(found.cycle or ())])
        if houtman_maks:
            from revpref.fitting.houtman_maks import houtman_maks as most_kept

            result["houtman_maks"] = len(prices) if passes else most_kept(prices, choices)
        if draws:
            rng = np.random.default_rng([seed, zlib.crc32(group.name.encode())])
            shuffled = np.maximum(-reordered_margins(choices, -prices, _shuffles(available, draws, rng)), 0)
            result["shuffled_slack"] = np.median(shuffled)
            result["shuffled_slack_share"] = np.median(shuffled) / spending
            result["shuffle_p_value"] = (1 + np.sum(shuffled <= slack + _SAME_SLACK * spending)) / (1 + draws)
            result["bronars_power"] = _bronars_power(group, draws, rng)
        yield result

    columns = _COLUMNS + ["houtman_maks"] * houtman_maks + _CONTEXT
    return tabulate(sales_of(data, layout), layout.get("by"), columns, row)


def _budgets(group: Group) -> tuple[Array, Array]:
    if group.prices.all():
        return group.prices, group.quantities
    return with_fees(group.prices, group.quantities, group.available)


def _shuffles(available: Array, draws: int, rng: np.random.Generator) -> Array:
    """Move choices only among rounds with the same goods on sale, since elsewhere they could not be made."""
    orders = np.tile(np.arange(len(available)), (draws, 1))
    assortments = np.unique(available, axis=0, return_inverse=True)[1].ravel()
    for assortment in range(assortments.max() + 1):
        orders[:, assortments == assortment] = rng.permuted(orders[:, assortments == assortment], axis=1)
    return orders


def _bronars_power(group: Group, draws: int, rng: np.random.Generator) -> float:
    """Return how often a chooser who spreads each budget at random over the goods on sale fails GARP."""
    prices, available = group.prices, group.available
    if available.all():
        return budgets.bronars_power(prices, group.quantities, draws, rng)
    if not prices[available].all():  # A free good leaves the budget set unbounded.
        return np.nan
    spending = np.sum(prices * group.quantities, axis=1, keepdims=True)
    failures = 0
    for _ in range(draws):
        weights = rng.exponential(size=prices.shape)  # Normalised, these are uniform over the budget shares.
        totals = np.sum(weights, axis=1, keepdims=True, where=available)
        choices = np.divide(weights * spending, totals * prices, out=np.zeros(prices.shape), where=available)
        failures += not budgets.garp_and_ccei(*with_fees(prices, choices, available))[0]
    return failures / draws
