"""Are these choices rational, and if not, by how much and in which rounds?"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from revpref.answers.data import Data, sales_of
from revpref.answers.groups import ByGroup, refuse_clash
from revpref.answers.ranges import concave_fit, with_fees
from revpref.consumers import repairs
from revpref.consumers.agent import CONSUMER
from revpref.consumers.garp import budget_prices, garp_and_ccei, violating_rounds
from revpref.consumers.indices import BudgetPanel, random_choosers
from revpref.core.agents.kind import KINDS
from revpref.fitting.cycle_mean import reordered_margins
from revpref.support import limits
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, suggest, warn
from revpref.support.options import Real, Whole, about, checked
from revpref.tables.sales import Group, Sales, Stack, is_sound_stack

TimeLimit = Annotated[Real, about("Seconds for each exact index of each group.", gt=0)]
_COLUMNS = ["observations", "quasilinear", "slack", "slack_share", "garp", "ccei"]
_CONTEXT = ["worst_rounds", "shuffled_slack", "shuffled_slack_share", "shuffle_p_value", "bronars_power"]
_BUDGET_CONTEXT = ["garp_rounds", "random_ccei", "ccei_p_value"]
_VERDICTS = ("quasilinear", "garp", "warp", "sarp", "harp")
_SAME_SLACK = 1e-9
"""Two slacks tie when they differ by less than this share of mean spending."""
INDICES = ("warp", "sarp", "harp", "varian", "money_pump", "violations", "houtman_maks")
COUNTS = ["warp_violations", "sarp_violations", "garp_violations"]


@checked
def garp(data: Data, *, indices: Any = (), time_limit: TimeLimit = 60.0, **layout: Any) -> pd.DataFrame:
    """Return just each group's GARP verdict and critical cost efficiency index, which is quicker than ``audit``.

    Parameters
    ----------
    data : DataFrame, path, Observations or dict of them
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
    sales = purchases_in(data, layout)
    by = sales.source.by
    names = chosen_indices(indices)
    columns = ["garp", "ccei", *index_columns(names)]
    if bound_columns(names) or by in columns or not is_sound_stack(sales.groups):
        return _with_indices(sales, columns, names, time_limit, lambda group: {})
    measured = quick_indices(sales.groups, names)  # With nothing to do group by group, the columns are ready.
    keys = {by: sales.groups.names.tolist()} if by else {}
    table = pd.DataFrame(keys | {column: measured[column] for column in columns})
    table.attrs["reading"] = sales.reading
    return table


@checked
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
    data : DataFrame, path, Observations or dict of them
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
    return audit_of(purchases_in(data, layout), houtman_maks, draws, seed, indices, time_limit, kind)


def purchases_in(data: Data, layout: dict[str, Any]) -> Sales:
    """Observations can hold what no table of purchases may, so they are checked as a table is."""
    sales = sales_of(data, layout)
    if sales.kind is None:
        return sales
    if not KINDS[sales.kind].purchases:
        remedy = "Use rp.testing.assert_rationalizable, or rp.fit."
        raise InputError(f"an audit is for purchases, and these are a {sales.kind} agent's choices. {remedy}")

    def vetted(group: Group) -> Group:
        limits.GROUP_ROUNDS.check(len(group.rounds))
        try:
            budget_prices(group.observations)
        except InputError as error:
            return replace(group, problem=str(error))
        return group

    return replace(sales, groups=[*map(vetted, sales.groups)])


def audit_of(
    sales: Sales, houtman_maks: bool, draws: int, seed: int, indices: Any, seconds: float, kind: Any
) -> pd.DataFrame:
    kept = ["houtman_maks"] if houtman_maks else []
    names = chosen_indices([*chosen_indices(indices), *kept])
    if sales.source.options:
        warn("a pick's price is no budget, so GARP and the CCEI say little here. Learn a logit, and read its cautions.")
    budgeted = (kind or sales.kind) == CONSUMER.name

    def row(group: Group) -> dict[str, Any]:
        rng = np.random.default_rng([seed, zlib.crc32(group.name.encode())])
        prices, choices = budgets_of(group)
        orders = _shuffles(group.available, draws, rng)
        cells = {"observations": len(prices), "garp_rounds": "; ".join(group.rounds[violating_rounds(prices, choices)])}
        if draws:
            passes, cceis, _ = random_choosers(prices, choices, draws, rng).T
            as_good = np.sum(cceis >= garp_and_ccei(prices, choices)[1]) if np.isfinite(cceis[0]) else np.nan
            cells |= {"bronars_power": 1 - passes.mean(), "random_ccei": cceis.mean()}
            cells["ccei_p_value"] = (1 + as_good) / (1 + draws)
        return cells if budgeted else cells | _quasilinearity(group, orders)

    released = _COLUMNS + kept + _CONTEXT
    if budgeted:
        released = [name for name in released if name in ("observations", "garp", "ccei", "houtman_maks", _CONTEXT[-1])]
    columns = list(dict.fromkeys(released + _BUDGET_CONTEXT + index_columns(names)))
    return _with_indices(sales, columns, names, seconds, row)


def _with_indices(
    sales: Sales, columns: list[str], indices: Sequence[str], seconds: float, more: Callable[[Group], dict[str, Any]]
) -> pd.DataFrame:
    usable = [group for group in sales.groups if not group.problem]
    quick = pd.DataFrame(quick_indices(usable, indices) if usable else {}).to_dict("records")
    by_name = dict(zip((group.name for group in usable), quick))
    bounds = bound_columns(indices)

    def rows(group: Group) -> list[dict[str, Any]]:
        return [by_name[group.name] | hard_indices(group, indices, seconds) | more(group)]

    refuse_clash(by := sales.source.by, columns + bounds)
    table = ByGroup.of(sales).each(rows).table(columns + bounds)
    table.attrs["reading"] = sales.reading
    for lower, upper in zip(bounds[::2], bounds[1::2]):
        name = lower.removesuffix("_lower")
        unsettled = int(np.sum(table[lower] < table[upper]))
        if unsettled:
            warn(
                f"{name} reached the time limit of {seconds:g} s for {unsettled:,} of {len(table):,} groups, and is "
                f"empty there. {lower} and {upper} bound it. For the exact value, raise the time limit."
            )
        else:
            del table[lower], table[upper]
    for name in table.columns.intersection([*_VERDICTS, "observations", "houtman_maks", *COUNTS]).difference([by]):
        if table[name].isna().any():
            table[name] = table[name].astype("boolean" if name in _VERDICTS else "Int64")
    return table


def _quasilinearity(group: Group, orders: Array) -> dict[str, Any]:
    fit = concave_fit(group.prices, group.quantities, group.available)
    slack = 0.0 if fit.rationalizable else -fit.margin
    spending = float(np.mean(row_dots(group.prices, group.quantities))) or np.nan
    cells: dict[str, Any] = {"quasilinear": fit.rationalizable, "slack": slack, "slack_share": slack / spending}
    cells["worst_rounds"] = "; ".join(group.rounds[sorted(fit.cycle or ())])
    if len(orders):
        prices, choices = with_fees(group.prices, group.quantities, group.available)
        shuffled = np.maximum(-reordered_margins(choices, -prices, orders), 0)
        cells |= {"shuffled_slack": np.median(shuffled), "shuffled_slack_share": np.median(shuffled) / spending}
        cells["shuffle_p_value"] = (1 + np.sum(shuffled <= slack + _SAME_SLACK * spending)) / (1 + len(orders))
    return cells


def _shuffles(available: Array, draws: int, rng: np.random.Generator) -> Array:
    """Move choices only among rounds with the same goods on sale, since elsewhere they could not be made."""
    orders = np.tile(np.arange(len(available)), (draws, 1))
    assortments = np.unique(available, axis=0, return_inverse=True)[1].ravel()
    for assortment in range(assortments.max() + 1):
        orders[:, assortments == assortment] = rng.permuted(orders[:, assortments == assortment], axis=1)
    return orders


def chosen_indices(given: str | Iterable[str] | None) -> list[str]:
    """Return the names asked for, each once. Text may list several, with commas."""
    if not isinstance(given, Iterable | None):
        raise InputError(f'should be a list of names, such as ["warp", "varian"], not {given!r:.40}', "indices")
    words = [given] if isinstance(given, str) else [] if given is None else list(given)
    names = [name.strip().lower().replace("-", "_") for word in words for name in str(word).split(",") if name.strip()]
    if unknown := [name for name in names if name not in (*INDICES, "all", "garp", "ccei")]:
        raise InputError(f'there is no index "{unknown[0]}". {suggest(unknown[0], [*INDICES, "all"])}', "indices")
    return list(INDICES) if "all" in names else [name for name in dict.fromkeys(names) if name in INDICES]


def index_columns(indices: Sequence[str]) -> list[str]:
    """Return a column per index, and then the columns that come with some of them."""
    extras = {"harp": ["harp_efficiency"], "violations": COUNTS, "houtman_maks": ["dropped_rounds"]}
    own = [name for name in indices if name != "violations"]
    return own + [column for name in indices for column in extras.get(name, [])]


def bound_columns(indices: Sequence[str]) -> list[str]:
    return [f"{name}_{side}" for name in indices if name in ("varian", "houtman_maks") for side in ("lower", "upper")]


def budgets_of(group: Group) -> tuple[Array, Array]:
    """Return the prices, infinite where a good was not on sale, and the choices."""
    return np.where(group.available, group.prices, np.inf), np.ascontiguousarray(group.quantities)


def quick_indices(groups: Sequence[Group], indices: Sequence[str]) -> dict[str, Array]:
    """Return GARP, the CCEI and each index that takes polynomial time, with an entry per group."""
    if isinstance(groups, Stack):
        prices, choices, starts = groups.prices, groups.quantities, groups.starts
    elif len({len(group.goods) for group in groups}) > 1:
        singly = [quick_indices([group], indices) for group in groups]
        return {name: np.concatenate([measured[name] for measured in singly]) for name in singly[0]}
    else:
        prices, choices = np.concatenate([g.prices for g in groups]), np.concatenate([g.quantities for g in groups])
        starts = np.cumsum([0] + [len(group.rounds) for group in groups])
    if not prices.all():
        prices = np.where((prices == 0) & (choices == 0), np.inf, prices)
    panel = BudgetPanel(np.ascontiguousarray(prices), np.ascontiguousarray(choices), starts)
    passes, ccei, _ = panel.measure("garp").T
    measured = {"garp": passes > 0, "ccei": ccei}
    if {"warp", "sarp", "violations"} & set(indices):
        counts = panel.measure("violations").astype(int).T
        measured |= {"warp": counts[0] == 0, "sarp": counts[1] == 0} | dict(zip(COUNTS, counts))
    if "harp" in indices:
        efficiency = panel.measure("harp")[:, 0]
        measured |= {"harp": efficiency == 1, "harp_efficiency": efficiency}
    if "money_pump" in indices:
        measured["money_pump"] = panel.measure("money_pump")[:, 0]
    return measured


def hard_indices(group: Group, indices: Sequence[str], seconds: float) -> dict[str, Any]:
    """Return Varian's index and Houtman-Maks, if asked for. One that runs out of time has bounds and no value."""
    if not bound_columns(indices):
        return {}
    count, cells = len(group.rounds), dict[str, Any]()
    if "varian" in indices:
        cut = repairs.varian(*budgets_of(group), seconds)
        upper = float(cut.changes.mean())
        cells |= {"varian_lower": upper if cut.exact else cut.least / count, "varian_upper": upper}
        cells["varian"] = upper if cut.exact else np.nan
    if "houtman_maks" in indices:
        drop = repairs.houtman_maks(*budgets_of(group), seconds)
        kept = count - int(drop.changes.sum())
        cells |= {"houtman_maks_lower": kept, "houtman_maks_upper": count - int(drop.least)}
        cells["houtman_maks"] = kept if drop.exact else None
        cells["dropped_rounds"] = "; ".join(group.rounds[drop.changes > 0])
    return cells
