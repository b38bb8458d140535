"""Are these choices rational, and if not, by how much and in which rounds?"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from revpref.answers.availability import concave_fit, with_fees
from revpref.answers.groups import Data, sales_of, tabulate
from revpref.answers.indices import (
    COUNTS,
    bound_columns,
    budgets_of,
    chosen_indices,
    hard_indices,
    index_columns,
    quick_indices,
)
from revpref.fitting.budget_indices import random_choosers
from revpref.fitting.budgets import garp_and_ccei, violating_rounds
from revpref.fitting.cycle_mean import reordered_margins
from revpref.io.sales import Group, Sales, is_sound_stack
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import warn
from revpref.support.options import Real, Whole, about, check

TimeLimit = Annotated[Real, about("Seconds for each exact index of each group.", gt=0)]
_COLUMNS = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei"]
_CONTEXT = ["worst_rounds", "shuffled_slack", "shuffled_slack_share", "shuffle_p_value", "bronars_power"]
_BUDGET_CONTEXT = ["garp_rounds", "random_ccei", "ccei_p_value"]
_SAME_SLACK = 1e-9
"""Two slacks tie when they differ by less than this share of mean spending."""


def garp(data: Data, *, indices: Any = (), time_limit: TimeLimit = 60.0, **layout: Any) -> pd.DataFrame:
    """Return just each group's GARP verdict and critical cost efficiency index, which is quicker than ``audit``.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    indices, time_limit
        More indices of budget data to add, as in ``audit``.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group, with ``garp``, ``ccei`` and the indices asked for.

    Examples
    --------
    >>> sales = pd.DataFrame({"p_tea": [2, 1], "p_jam": [1, 2], "q_tea": [2, 1], "q_jam": [1, 2]})
    >>> rp.analysis.garp(sales).round(2).to_dict("records")
    [{'garp': False, 'ccei': 0.8}]
    """
    check(garp, locals())
    sales, by, names = sales_of(data, layout), layout.get("by"), chosen_indices(indices)
    columns = ["garp", "ccei", *index_columns(names)]
    if bound_columns(names) or by in columns or not is_sound_stack(sales.groups):
        return _with_indices(sales, by, columns, names, time_limit, lambda group: {})
    found = quick_indices(sales.groups, names)  # With nothing to do group by group, the columns are ready.
    keys = {by: sales.groups.names.tolist()} if by else {}
    table = pd.DataFrame(keys | {column: found[column] for column in columns})
    table.attrs["reading"] = sales.reading
    return table


def audit(
    data: Data,
    *,
    houtman_maks: bool = False,
    draws: Annotated[Whole, about("Shuffles, and random choosers for Bronars' power.", ge=0, le=100_000)] = 100,
    seed: Annotated[Whole, about("Seeds the draws.", ge=0)] = 0,
    indices: Any = (),
    time_limit: TimeLimit = 60.0,
    kind: Annotated[Literal["buyer", "consumer"] | None, about("Whether spending is a budget.")] = None,
    **layout: Any,
) -> pd.DataFrame:
    """Test each group for quasi-linear rationality and for GARP.

    A bundle counts as unaffordable in any round in which one of its goods was not on sale.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    houtman_maks : bool
        Also find the most rounds that pass GARP together, and as ``dropped_rounds`` one way to drop the others.
    draws : int
        How many shuffles of the choices, and how many random choosers, to compare with.
    seed : int
        Seeds the draws.
    indices : list of str
        More indices of budget data, each a column: "warp", "sarp", "harp" (with ``harp_efficiency``), "varian",
        "money_pump" and "houtman_maks". "violations" counts those of each axiom, and "all" asks for everything.
    time_limit : float
        Seconds for each group's Varian or Houtman-Maks index. One that is cut short is left empty, with a warning,
        and columns ending in ``_lower`` and ``_upper`` bound it.
    kind : {"buyer", "consumer"}, optional
        "consumer" says that spending is a budget, and leaves out the columns on quasi-linearity.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group. ``slack`` is the least money per round to forgive so that one concave value function
        explains the choices, and ``worst_rounds`` is the cycle that needs it. That cycle breaks quasi-linearity,
        and may well pass GARP. ``garp`` and ``ccei`` take each round's spending as a budget, and ``garp_rounds`` is
        the cycle that sets the CCEI. ``random_ccei`` is the mean CCEI of choosers who spend the same budgets at
        random, and ``ccei_p_value`` how often they do as well.

    Examples
    --------
    >>> sales = pd.DataFrame({"week": [1, 2], "p_tea": [2, 3], "q_tea": [4, 6]})
    >>> rp.analysis.audit(sales)[["slack", "worst_rounds", "garp"]].round(2).to_dict("records")
    [{'slack': 1.0, 'worst_rounds': '1; 2', 'garp': True}]
    """
    check(audit, locals())
    return audit_of(sales_of(data, layout), layout.get("by"), houtman_maks, draws, seed, indices, time_limit, kind)


def audit_of(
    sales: Sales, by: str | None, houtman_maks: bool, draws: int, seed: int, indices: Any, seconds: float, kind: Any
) -> pd.DataFrame:
    names = chosen_indices([*chosen_indices(indices), *["houtman_maks"] * houtman_maks])

    def row(group: Group) -> dict[str, Any]:
        rng, (prices, choices) = np.random.default_rng([seed, zlib.crc32(group.name.encode())]), budgets_of(group)
        orders = _shuffles(group.available, draws, rng)
        found = {"observations": len(prices), "garp_rounds": "; ".join(group.rounds[violating_rounds(prices, choices)])}
        if draws:
            passes, cceis, _ = random_choosers(prices, choices, draws, rng).T
            as_good = np.sum(cceis >= garp_and_ccei(prices, choices)[1]) if np.isfinite(cceis[0]) else np.nan
            found |= {"bronars_power": 1 - passes.mean(), "random_ccei": cceis.mean()}
            found["ccei_p_value"] = (1 + as_good) / (1 + draws)
        return found if kind == "consumer" else found | _quasilinearity(group, orders)

    released = _COLUMNS + ["houtman_maks"] * houtman_maks + _CONTEXT
    if kind == "consumer":
        released = [name for name in released if name in ("observations", "garp", "ccei", "houtman_maks", _CONTEXT[-1])]
    columns = list(dict.fromkeys(released + _BUDGET_CONTEXT + index_columns(names)))
    return _with_indices(sales, by, columns, names, seconds, row)


def _with_indices(
    sales: Sales,
    by: str | None,
    columns: list[str],
    indices: Sequence[str],
    seconds: float,
    more: Callable[[Group], dict[str, Any]],
) -> pd.DataFrame:
    usable = [group for group in sales.groups if not group.problem]
    quick = pd.DataFrame(quick_indices(usable, indices) if usable else {}).to_dict("records")
    by_name, bounds = dict(zip((group.name for group in usable), quick)), bound_columns(indices)

    def row(group: Group) -> Iterator[dict[str, Any]]:
        yield by_name[group.name] | hard_indices(group, indices, seconds) | more(group)

    table = tabulate(sales, by, columns + bounds, row)
    for lower, upper in zip(bounds[::2], bounds[1::2]):
        name, unsettled = lower.removesuffix("_lower"), int(np.sum(table[lower] < table[upper]))
        if unsettled:
            warn(
                f"{name} reached the time limit of {seconds:g} s for {unsettled:,} of {len(table):,} groups, and is "
                f"empty there. {lower} and {upper} bound it. For the exact value, raise the time limit."
            )
        else:
            del table[lower], table[upper]
    for name in table.columns.intersection(["warp", "sarp", "harp", "houtman_maks", *COUNTS]).difference([by]):
        if table[name].isna().any():
            table[name] = table[name].astype("boolean" if name in ("warp", "sarp", "harp") else "Int64")
    return table


def _quasilinearity(group: Group, orders: Array) -> dict[str, Any]:
    fit = concave_fit(group.prices, group.quantities, group.available)
    slack = 0.0 if fit.rationalizable else -fit.margin
    spending = float(np.mean(row_dots(group.prices, group.quantities))) or np.nan
    found: dict[str, Any] = {"quasilinear": fit.rationalizable, "slack": slack, "slack_share": slack / spending}
    found["worst_rounds"] = "; ".join(group.rounds[sorted(fit.cycle or ())])
    if len(orders):
        prices, choices = with_fees(group.prices, group.quantities, group.available)
        shuffled = np.maximum(-reordered_margins(choices, -prices, orders), 0)
        found |= {"shuffled_slack": np.median(shuffled), "shuffled_slack_share": np.median(shuffled) / spending}
        found["shuffle_p_value"] = (1 + np.sum(shuffled <= slack + _SAME_SLACK * spending)) / (1 + len(orders))
    return found


def _shuffles(available: Array, draws: int, rng: np.random.Generator) -> Array:
    """Move choices only among rounds with the same goods on sale, since elsewhere they could not be made."""
    orders = np.tile(np.arange(len(available)), (draws, 1))
    assortments = np.unique(available, axis=0, return_inverse=True)[1].ravel()
    for assortment in range(assortments.max() + 1):
        orders[:, assortments == assortment] = rng.permuted(orders[:, assortments == assortment], axis=1)
    return orders
