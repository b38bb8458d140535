"""Putting one question to a twin, to twins by group, or to each of the parts that a large twin falls into."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.data import lone_group
from revpref.answers.groups import CAUTION, ByGroup, joined_notes
from revpref.answers.named import aligned, sheet_of
from revpref.core.agents.base import Agent, goods_of, model_of, repeat_cautions
from revpref.core.observations import Observations, part_of
from revpref.storage.folders import read_twins
from revpref.support.arrays import Array
from revpref.support.errors import InputError, listed
from revpref.support.labels import Matcher, folded
from revpref.support.options import check

_NOT_TABLES = ("fixed", "available", "endings", "observations")
_APART = (
    "The segments were learned apart. No price moves the sales of another segment, and a cap on the price index holds "
    "within each."
)


def twins_in(given: Any) -> Any:
    """Load twins if they are given by their file or folder."""
    return read_twins(Path(given), as_saved=True) if isinstance(given, str | os.PathLike) else given


def for_each_twin(answer: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """Let a question to one twin be put to twins by group, or to their folder. The answers gain a ``group`` column."""

    @functools.wraps(answer)
    def asked(twin: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        if not isinstance(twins := twins_in(twin), Mapping):
            options = dict(inspect.signature(answer).bind(twins, *arguments, **options).arguments)
            return _with_cautions(answer, options.pop("twin"), options)
        if not twins or not all(isinstance(twin, Agent) for twin in twins.values()):
            raise InputError("should be a twin, or twins by group as rp.analysis.learn returns them", "twin")
        options = dict(list(inspect.signature(answer).bind(twins, *arguments, **options).arguments.items())[1:])
        check(answer, options)  # A bad option is no one group's fault.
        goods = {folded(good) for twin in twins.values() for good in goods_of(twin)}
        for key, given in options.items():
            if key not in _NOT_TABLES and (sheet := sheet_of(given)):
                options[key], sheet.goods = sheet, goods

        def ask(batch: dict[str, Agent]) -> dict[str, pd.DataFrame]:
            ((name, twin),) = batch.items()
            elsewhere = goods - set(map(folded, goods_of(twin)))
            own = {key: _own(given, elsewhere) for key, given in options.items()}
            if isinstance(seen := options.get("observations"), Mapping):
                own["observations"] = _rounds_of(name, seen)
            return {name: _with_cautions(answer, twin, own)}

        return ByGroup(twins, None).in_batches(ask, strict=True).stacked()

    return asked


def _with_cautions(answer: Callable[..., pd.DataFrame], twin: Any, options: dict[str, Any]) -> pd.DataFrame:
    if not isinstance(twin, Agent):
        return answer(twin, **options)
    cautions = [CAUTION + caution for caution in repeat_cautions(twin)]
    table = _by_parts(answer, twin, options) if model_of(twin).parts else answer(twin, **options)
    table.attrs["notes"] = [*cautions, *table.attrs.get("notes", ())]
    return table


def _by_parts(answer: Callable[..., pd.DataFrame], twin: Agent, options: dict[str, Any]) -> pd.DataFrame:
    """Ask each of the parts of a twin, which do not answer each other's prices, and add up their totals."""
    check(answer, options)
    goods = goods_of(twin)
    options = {key: _for_parts(key, given, goods) for key, given in options.items()}

    def ask(batch: dict[str, tuple[Array, Agent]]) -> dict[str, pd.DataFrame]:
        ((name, (own, part)),) = batch.items()
        return {name: answer(part, **{key: for_some_goods(given, goods, own) for key, given in options.items()})}

    return _side_by_side(ByGroup(dict(model_of(twin).parts), "segment").in_batches(ask, strict=True).done, goods)


def _for_parts(key: str, given: Any, goods: tuple[str, ...]) -> Any:
    """Check an option against all goods, since a part sees only its own."""
    if given is None or key == "endings":
        return given
    if key == "observations":
        return aligned(lone_group(given, key), goods)
    if key in _NOT_TABLES:
        labels = np.atleast_1d(given)
        if labels.dtype != bool and labels.ndim == 1:
            return [goods[place] for place in Matcher(goods).places(key, labels.tolist())]
    elif sheet := sheet_of(given):
        sheet.goods |= set(map(folded, goods))
        return sheet
    if key == "covariates":
        return given
    if _names_goods(given):
        Matcher(goods).places(key, list(given.keys() if hasattr(given, "keys") else given))
    elif (shape := np.shape(given)) and shape[-1] != len(goods) and shape != (1,):
        raise InputError(f"has {shape[-1]} entries; give {len(goods)}, or one number for all", key)
    return given


def _side_by_side(tables: dict[str, pd.DataFrame], goods: tuple[str, ...]) -> pd.DataFrame:
    """Join the answers for a twin's parts. A total, and the surplus of a case, is the sum of theirs."""
    table = pd.concat(tables, names=["part", None])
    cases = table["case"] if "case" in table else pd.Series(0, table.index)
    sums = list(table.filter(regex="^(total_|surplus_change)" if "case" in table else "^total_"))
    each = table[sums].groupby([cases, table.index.get_level_values("part")]).first()
    whole = each.groupby(level=0).sum(min_count=1)
    for end, sign in (("_lower", -1), ("_upper", 1)):  # The parts were learned apart, so their errors add in squares.
        for name in each.filter(regex=f"^total_.*{end}$"):
            middle = name.removesuffix(end)
            squares = ((each[name] - each[middle]) ** 2).groupby(level=0).sum(min_count=1)
            whole[name] = whole[middle] + sign * np.sqrt(squares)
    table[sums] = whole.loc[cases].to_numpy()
    order = np.lexsort([pd.Index(goods).get_indexer(table["good"]), cases])
    table = table.iloc[order].reset_index(drop=True)
    notes = joined_notes({name: part.attrs["notes"] for name, part in tables.items()}, "Segment")
    table.attrs = {"notes": [*notes, _APART]}
    return table


def for_some_goods(given: Any, goods: tuple[str, ...], own: Array) -> Any:
    """Return what an option says of the goods at the places ``own``."""
    if isinstance(given, Observations):
        return part_of(given, own)
    if isinstance(given, pd.DataFrame) and set(given) == set(goods):
        return given[[goods[place] for place in own]]
    given = _own(given, set(map(folded, np.delete(goods, own))) if _names_goods(given) else set())
    if isinstance(given, Mapping):
        return {key: for_some_goods(value, goods, own) for key, value in given.items()}
    numbered = isinstance(given, list | tuple | np.ndarray | pd.Series) and np.shape(given)[-1:] == (len(goods),)
    return np.asarray(given)[..., own] if numbered else given


def _names_goods(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(isinstance(name, str) for name in given)
    return isinstance(given, Mapping) or (isinstance(given, pd.Series) and given.index.inferred_type == "string")


def _rounds_of(group: str, observations: Mapping[str, Any]) -> Any:
    """Rounds that belong to no group serve every twin, and a lone twin takes any."""
    if group == "" or list(observations) == [""]:
        return observations
    by_name = {str(name): seen for name, seen in observations.items()}
    if str(group) not in by_name:
        raise InputError(f"has no such group, only {listed(list(by_name))}", "observations")
    return by_name[str(group)]


def _own(given: Any, elsewhere: set[str]) -> Any:
    """Drop the names of other twins' goods. Unknown names stay, to be reported."""
    if not elsewhere:
        return given
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and given.index.inferred_type == "string"):
        return {key: _own(value, elsewhere) for key, value in given.items() if folded(key) not in elsewhere}
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return [name for name in given if folded(name) not in elsewhere]
    return given
