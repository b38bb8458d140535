"""Reading market data, and working through its groups so that one bad group does not lose the others."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, TypeAlias

import pandas as pd

from revpref.io.market import Group, Layout, read_market
from revpref.observations import Observations
from revpref.support.errors import InputError, RevprefError, suggest, warn
from revpref.support.files import PathLike
from revpref.support.progress import Status

Data: TypeAlias = pd.DataFrame | PathLike


def groups_of(data: Data, layout: dict[str, Any]) -> list[Group]:
    known = [field.name for field in fields(Layout)]
    for key in layout.keys() - known:
        raise InputError(f'unknown option "{key}". {suggest(key, known)}')
    if layout.get("decimal") not in (None, ".", ","):
        raise InputError('should be "." or ","', "decimal")
    return read_market(data, Layout(**layout))


def read(data: Data, **layout: Any) -> dict[str, Observations]:
    """Return each group's observations in time order, by name; without ``by``, the one name is ""."""
    groups = groups_of(data, layout)
    for group in groups:
        if group.problem:
            raise InputError(group.problem)
    return {group.name: group.observations for group in groups}


def tabulate(
    groups: list[Group], by: str | None, columns: list[str], work: Callable[[Group], Iterable[dict[str, Any]]]
) -> pd.DataFrame:
    """Collect each group's rows. A group that fails gets one row, with the cause under ``problem``."""
    if by in [*columns, "problem"]:
        raise InputError(f'"{by}" is also a column of the result. Rename it in the data.', "by")
    rows: list[dict[str, Any]] = []
    problems = []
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
    return table.astype(counted) if problems else table


_WHOLE = ("observations", "quasilinear", "garp", "houtman_maks")
