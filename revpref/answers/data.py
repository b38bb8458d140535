"""A user's data as groups of rounds, whether it is a table, a file, observations or what ``read`` returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from revpref.answers.groups import ByGroup
from revpref.core.agents.kind import KINDS
from revpref.core.domains import one_unit, same_domain
from revpref.core.observations import Observations, on_sale
from revpref.support import limits
from revpref.support.arrays import row_dots
from revpref.support.errors import InputError, listed, suggest, warn
from revpref.support.files import PathLike
from revpref.tables.dates import Period
from revpref.tables.market import read_market
from revpref.tables.picks import read_picks
from revpref.tables.sales import USUAL_KIND, Further, Group, Layout, Sales, Source, has_picks

Data: TypeAlias = pd.DataFrame | PathLike | Observations | Mapping[str, Observations]
Names: TypeAlias = str | Sequence[str] | None
_FORMS = "should be a table, a file's path, Observations, or a dict of them as rp.analysis.read returns"
_CHOICES = {"decimal": (".", ","), "period": get_args(Period), "gaps": ("unavailable", "zero")}
_EXAMPLES = {
    "covariates": '["deal", "holiday"]',
    "instruments": '["cost"]',
    "sold_out": '"empty_shelf"',
    "segments": '"category"',
    "costs": '"cost". Give numbers to rp.analysis.price.',
}
_NO_FURTHER = Further()
_LEAST_ROUNDS = 5
_STEADY, _STEADIER = 0.03, 0.2
"""Spending looks like a budget if its spread is below these shares of its mean, and of a fixed basket's spread."""


def further_columns(**given: Any) -> Further:
    """Check the options that name further columns."""
    lists: dict[str, Any] = {}
    for key in ("covariates", "instruments"):
        names = given.pop(key, None)
        names = [names] if isinstance(names, str) else [] if names is None else names
        if isinstance(names, dict) or not np.iterable(names) or not all(isinstance(name, str) for name in names):
            raise InputError(f"should name columns, as in {_EXAMPLES[key]}, not {names!r:.60}", key)
        lists[key] = list(dict.fromkeys(names))
    for key, name in given.items():
        if not isinstance(name, str | None):
            raise InputError(f"should name a column, such as {_EXAMPLES[key]}", key)
    return Further(**lists, **given)


def sales_of(
    data: Data,
    layout: dict[str, Any],
    further: Further = _NO_FURTHER,
    *,
    in_time: bool = False,
    season: float | None = None,
    picks: bool = False,
    survey: bool = False,
) -> Sales:
    """Read a table. ``in_time`` says that the order of the rounds matters, so that a doubt about it is a warning.

    With ``picks`` it holds choices of one option a round, even if the layout does not say so. A ``survey`` may have
    far more rounds in a group, since no two of them will be compared.
    """
    known = [field.name for field in fields(Layout)]
    if unknown := sorted(layout.keys() - known):
        raise InputError(f'unknown option "{unknown[0]}". {suggest(unknown[0], known)}')
    if isinstance(data, Observations | Mapping):
        sales = _already_read({"": data} if isinstance(data, Observations) else data, layout.get("by"), in_time)
        unused = sorted(layout.keys() - {"by"})
        if further.segments:
            raise InputError("observations have no columns. Give a mapping from each good to its segment.", "segments")
        if further.roles() or (unused and sales.kind == USUAL_KIND):
            what = next((role for role, _ in further.roles() if role != "costs"), "covariates")
            raise InputError(f"observations are already read. Give their {what} to rp.Observations.")
        if unused:
            warn(f"observations are already read, so there is no use for {listed(unused)}.")
        return sales
    if not isinstance(data, pd.DataFrame | str | os.PathLike):
        raise InputError(f"{_FORMS}, not {data!r:.60}", "data")
    for name, choices in _CHOICES.items():
        if layout.get(name) not in (None, *choices):
            raise InputError("should be " + " or ".join(f'"{choice}"' for choice in choices), name)
    if layout.get("date_format") is not None and "%" not in str(layout["date_format"]):
        raise InputError('should be a format such as "%d%m%Y"', "date_format")
    if not isinstance(layout.get("available"), str | None) or not isinstance(layout.get("choice"), str | None):
        raise InputError('choice and available should name columns, such as "chosen" and "in_stock".')
    if picks or has_picks(layout):
        return read_picks(data, Layout(**layout), further)
    sales = read_market(
        data, Layout(**layout), further, season, limits.SURVEY_ROUNDS if survey else limits.GROUP_ROUNDS
    )
    if sales.order_doubt and (in_time or layout.get("deflator")):
        warn(sales.order_doubt)
    return sales


def holds_picks(data: Data) -> bool:
    """Say whether these are observations of single picks, whose domain says that nothing else was possible."""
    groups = list(data.values()) if isinstance(data, Mapping) else [data]
    return bool(groups) and all(
        isinstance(seen, Observations)
        and seen.kind == USUAL_KIND
        and seen.domain is not None
        and seen.domain.dimension > 1
        and np.all((seen.choices == 0) | (seen.choices == 1))
        and any(same_domain(seen.domain, one_unit(seen.domain.dimension, outside)) for outside in (False, True))
        for seen in groups
    )


def _already_read(given: Mapping[str, Observations], by: str | None, in_time: bool) -> Sales:
    """Observations have no dates, so the groups' last rounds are taken to coincide."""
    if not all(isinstance(seen, Observations) for seen in given.values()) or not any(map(len, given.values())):
        raise InputError(f"{_FORMS}, with some rounds in each group", "data")
    if len({*map(str, given)}) < len(given):
        raise InputError("each of several groups needs a name of its own.", "data")
    kinds = [seen.kind for seen in given.values()]
    kind = next((other for other in kinds if other != USUAL_KIND), USUAL_KIND)  # Another was given on purpose.
    longest, groups = max(map(len, given.values())), []
    for name, seen in given.items():
        times = np.arange(longest - len(seen), longest) + 1
        rounds = (times if in_time else np.arange(len(seen)) + 1).astype(str).astype(object)
        prices = np.where(on_sale(seen), seen.prices, 0.0)
        problem = _problem_of(seen, kind)
        groups.append(Group(str(name), rounds, seen.goods or (), prices, seen.choices, problem, times * 1.0, seen=seen))
    source = Source(by=None if list(given) == [""] else by or "group")
    return Sales(groups, [], None, source, kind)


def _problem_of(seen: Observations, kind: str) -> str | None:
    if seen.kind != kind:
        return f"the data mix {seen.kind} and {kind} agents. Give one kind at a time."
    return None if len(seen) else "there are no rounds."


def kind_of(sales: Sales, stated: str | None) -> str:
    """Return the kind that the user or the observations state. Only purchases can be taken as another kind's."""
    kind = stated or sales.kind or USUAL_KIND
    if kind != sales.kind:
        purchasers = [name for name in KINDS if KINDS[name].purchases]
        if sales.kind not in (None, *purchasers):
            raise InputError(f"is {kind!r}, but these are the choices of a {sales.kind} agent. Leave it out.", "kind")
        if kind not in purchasers:
            remedy = "For another kind, give rp.Observations with their domain."
            raise InputError(f"should be {' or '.join(map(repr, purchasers))}, not {kind!r}. {remedy}", "kind")
    return kind


def as_kind(seen: Observations, kind: str) -> Observations:
    return seen if seen.kind == kind else replace(seen, kind=kind)


def read(
    data: Data,
    *,
    covariates: Names = None,
    kind: str | None = None,
    instruments: Names = None,
    sold_out: str | None = None,
    **layout: Any,
) -> dict[str, Observations]:
    """Read a table of prices and quantities into each group's observations, in time order.

    Parameters
    ----------
    data : DataFrame, path, Observations or dict of them
        The table, or a CSV, TSV, Excel or Parquet file that holds it. Observations are returned by group.
    covariates : list of str, optional
        Columns that say what else moved demand, as numbers or categories. In a table with a row per round, "deal"
        stands for that column, or else for one per good: deal_tea, deal_jam and so on.
    kind : {"buyer", "consumer"}, optional
        The observations' kind; by default "buyer". A consumer's budget is what it spent in the round.
    instruments : list of str, optional
        Columns that say what moved prices but not demand, such as costs. They are found as covariates are.
    sold_out : str, optional
        The column, or one per good, that is true where stock ran out, so that demand was at least the sales.
    **layout
        Any of the keywords below.
    by : str, optional
        The column that names the consumer or store.
    prices, quantities : str, optional
        Patterns whose ``*`` is the good, "p_*" and "q_*" by default. With ``good``, a column each, "price" and
        "quantity" by default.
    good : str, optional
        For a table with a row per round and good, the column that names the good.
    round : str, optional
        The column that labels and orders the rounds.
    deflator : str, optional
        A price index. Prices are put in the money of each group's last round.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it open.
    encoding : str, optional
        How a text file is encoded, if not in UTF-8; for example "cp1252".
    sum_lines : bool
        Add up the lines of one good in one round, net of returns, at the mean price paid.
    period : {"day", "week", "month", "quarter", "year"}, optional
        What a round is. By default it is the longest of these that the dates keep step with. With ``sum_lines``, the
        lines of one period are added up. A week runs from Monday to Sunday.
    date_format : str, optional
        How the dates are spelt, as pandas takes it: "%d%m%Y" for 31122024. A twin's plans may use it too.
    gaps : {"unavailable", "zero"}, optional
        What it means that a good has no row in a round. By default it was not on sale. With "zero" it was on sale at
        its last price, and unsold.
    choice : str, optional
        For one pick a round: the column that marks the picked row, or that names the picked option. With this or any
        keyword below, an option with no row or an empty price was not available, and a price of 0 is free.
    available : str, optional
        The column, or one per option, that says whether it could be picked.
    outside : bool
        Choosing nothing was possible, so a round may have no pick.
    unnamed : bool
        The options' names mean nothing. A table with a row per option then needs no ``good``.

    Returns
    -------
    dict of str to Observations
        Keyed by the group's name; without ``by``, the one name is "". A good with no row in a round, or with
        neither a price nor a sale, is marked in ``available`` as not on sale.

    Examples
    --------
    >>> sales = pd.DataFrame({"week": [1, 2, 2], "item": ["tea", "tea", "jam"], "price": [3, 2, 4], "quantity": 5})
    >>> seen = rp.analysis.read(sales, good="item")[""]
    >>> seen.goods, seen.available.tolist()
    (('tea', 'jam'), [[True, False], [True, True]])
    """
    further = further_columns(covariates=covariates, instruments=instruments, sold_out=sold_out)
    sales = sales_of(data, layout, further, in_time=True, survey=kind in KINDS and KINDS[str(kind)].ordinal)
    kind = kind_of(sales, kind)
    if problem := next((group.problem for group in sales.groups if group.problem), None):
        raise InputError(problem)
    return {group.name: as_kind(group.observations, kind) for group in sales.groups}


def lone_group(data: Data, name: str) -> Observations:
    """Return the rounds of data that are to hold one group."""
    if isinstance(data, Observations):
        return data
    if len(groups := read(data)) > 1:
        raise InputError(f"has {len(groups)} groups ({listed(list(groups))}). Give the one that you mean.", name)
    return next(iter(groups.values()))


def for_each_group(
    answer: Callable[[Observations, Source], pd.DataFrame], data: Data, layout: dict[str, Any], kind: str
) -> pd.DataFrame:
    """Answer for each group as an agent of ``kind``, unless its observations were given another on purpose.

    ``answer`` is also told where the rounds came from, so that it can find their group's rows in a plan.
    """
    if isinstance(data, Observations) and not layout:
        return answer(data, Source())
    sales = sales_of(data, layout, in_time=True)
    kind = kind if sales.kind in (None, USUAL_KIND) else str(sales.kind)

    def answered(group: Group) -> pd.DataFrame:
        return answer(as_kind(group.observations, kind), sales.source.of(group))

    table = ByGroup.of(sales).each(answered).stacked()
    table.attrs["reading"] = sales.reading
    return table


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
    spending = row_dots(group.prices, group.quantities)
    basket = group.prices @ group.quantities.mean(axis=0)
    return bool(spending.std() < min(_STEADY * spending.mean(), _STEADIER * basket.std()))
