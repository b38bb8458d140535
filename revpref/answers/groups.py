"""Reading market data, and working through its groups so that one bad group does not lose the others."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from revpref.core.observations import Observations
from revpref.support.display import Status
from revpref.support.errors import InputError, RevprefError, suggest, warn
from revpref.support.files import PathLike
from revpref.support.options import about, checked
from revpref.tables.market import read_market
from revpref.tables.sales import Group, Layout, Sales

Data: TypeAlias = pd.DataFrame | PathLike
Names: TypeAlias = str | Sequence[str] | None
KindName: TypeAlias = Annotated[Literal["buyer", "consumer"] | None, about("Whether spending is a budget.")]


def sales_of(
    data: Data, layout: dict[str, Any], *, in_time: bool = False, covariates: Names = None, costs: str | None = None
) -> Sales:
    """Read a table. ``in_time`` says that the order of the rounds matters, so that a doubt about it is a warning."""
    known = [field.name for field in fields(Layout)]
    if unknown := sorted(layout.keys() - known):
        raise InputError(f'unknown option "{unknown[0]}". {suggest(unknown[0], known)}')
    if layout.get("decimal") not in (None, ".", ","):
        raise InputError('should be "." or ","', "decimal")
    names = [covariates] if isinstance(covariates, str) else [] if covariates is None else covariates
    if isinstance(names, dict) or not np.iterable(names) or not all(isinstance(name, str) for name in names):
        raise InputError(f'should name columns, as in ["deal", "holiday"], not {covariates!r:.60}', "covariates")
    if not isinstance(costs, str | None):
        raise InputError('should name a column, such as "cost". Give numbers to rp.analysis.price.', "costs")
    sales = read_market(data, Layout(**layout), list(dict.fromkeys(names)), costs)
    if sales.order_doubt and (in_time or layout.get("deflator")):
        warn(sales.order_doubt)
    return sales


@checked
def read(data: Data, *, covariates: Names = None, kind: KindName = None, **layout: Any) -> dict[str, Observations]:
    """Read a table of prices and quantities into each group's observations, in time order.

    Parameters
    ----------
    data : DataFrame or path
        The table, or a CSV, TSV, Excel or Parquet file that holds it.
    covariates : list of str, optional
        Columns that say what else moved demand, as numbers or categories. In a table with a row per round, "deal"
        stands for that column, or else for one per good: deal_tea, deal_jam and so on.
    kind : {"buyer", "consumer"}, optional
        The observations' kind; by default "buyer". A consumer's budget is what it spent in the round.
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
    groups = sales_of(data, layout, in_time=True, covariates=covariates).groups
    if problem := next((group.problem for group in groups if group.problem), None):
        raise InputError(problem)
    if kind == "consumer":
        return {group.name: replace(group.observations, kind=kind) for group in groups}
    return {group.name: group.observations for group in groups}


def tabulate(
    sales: Sales, by: str | None, columns: list[str], work: Callable[[Group], Iterable[dict[str, Any]]]
) -> pd.DataFrame:
    """Collect each group's rows. A group that fails gets one row, with the cause under ``problem``."""
    if by in [*columns, "problem"]:
        raise InputError(f'"{by}" is also a column of the result. Rename it in the data.', "by")
    rows: list[dict[str, Any]] = []
    problems, groups = [], sales.groups
    with Status() as status:
        for done, group in enumerate(groups):
            status(f"Group {done + 1:,} of {len(groups):,}")
            try:
                if group.problem:
                    raise InputError(group.problem)
                found = list(work(group))
            except RevprefError as error:
                problems.append(f"{by} {group.name}: {error}" if by else str(error))
                found = [{"problem": str(error)}]
            rows += [{by or "": group.name} | row for row in found]
    if len(problems) == len(groups):
        raise InputError(problems[0])
    for problem in problems:
        warn(problem)
    table = pd.DataFrame(rows, columns=[by] * bool(by) + columns + ["problem"] * bool(problems))
    counted = {name: "boolean" if name in ("quasilinear", "garp") else "Int64" for name in columns if name in _WHOLE}
    table = table.astype(counted) if problems else table
    table.attrs["reading"] = sales.reading
    return table


_WHOLE = ("observations", "quasilinear", "garp", "houtman_maks")
