"""Putting one question to a twin, or to twins by group, and repeating their cautions.

A large twin is asked part by part, where no price moves the sales of another part.
"""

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
from revpref.answers.named import aligned, assortment, is_by_name, sheet_of
from revpref.core.agents.base import Agent, goods_of, model_of, repeat_cautions
from revpref.core.covariates import named
from revpref.core.observations import covariates_of, part_of
from revpref.storage.folders import read_twins
from revpref.support.arrays import Array
from revpref.support.errors import InputError, listed
from revpref.support.labels import Matcher, folded, in_order
from revpref.support.options import check

_NOT_TABLES = ("fixed", "owns", "available", "endings", "observations")
Divided = Callable[[Array], Any]
"""Given the places of a part's goods, it returns what an option says of them."""
_APART = (
    "The segments were learned apart. No price moves the sales of another segment, and a cap on the price index holds "
    "within each."
)


def ask_parts(answer: Callable[..., Any], twin: Agent, options: dict[str, Any]) -> dict[str, Any]:
    """Return each part's answer. The options are checked against all goods, since a part sees only its own."""
    divided = {key: _divided(key, given, twin) for key, given in options.items()}

    def ask(batch: dict[str, tuple[Array, Agent]]) -> dict[str, Any]:
        ((name, (own, part)),) = batch.items()
        return {name: answer(part, **{key: of_part(own) for key, of_part in divided.items()})}

    return dict(ByGroup(dict(model_of(twin).parts), "segment").in_batches(ask, strict=True).done)


def _divided(key: str, given: Any, twin: Agent) -> Divided:
    goods = goods_of(twin)
    if given is None or key == "endings":
        return lambda own: given
    if key == "observations":
        seen = aligned(lone_group(given, key), goods)
        return lambda own: part_of(seen, own)
    if key == "available":
        marks = assortment(given, goods)
        return lambda own: marks[:, own]
    if key in ("fixed", "owns"):
        places = Matcher(goods).places(key, [given] if isinstance(given, str) else given)
        return lambda own: [goods[place] for place in places if place in own]
    if sheet := sheet_of(given):
        sheet.goods |= set(map(folded, goods))
        return lambda own: sheet
    if key != "covariates":
        return _by_good(key, given, goods)
    history = model_of(twin).history
    each = {name for name, table in (covariates_of(history) if history else {}).items() if table.ndim == 2}
    values = named(dict(given) if isinstance(given, pd.Series) else given)
    divided = {name: _by_good(name, values[name], goods) for name in each & values.keys()}
    return lambda own: values | {name: of_part(own) for name, of_part in divided.items()}


def _by_good(key: str, given: Any, goods: tuple[str, ...]) -> Divided:
    """Divide one value for all goods, values by name, or rows with one for each."""
    if is_by_name(given):
        by_place = dict(zip(Matcher(goods).places(key, given.keys()), dict(given).values()))
        if len(by_place) < len(given):
            raise InputError("names a good twice. Keep one.", key)
        return lambda own: {goods[place]: by_place[place] for place in own if place in by_place}
    cells = np.array(in_order(key, given, goods), object)
    if cells.shape in ((), (1,)):
        return lambda own: given
    if cells.shape[-1] != len(goods):
        raise InputError(f"has {cells.shape[-1]} entries; give {len(goods)}, or one number for all", key)
    return lambda own: cells[..., own].tolist()


def side_by_side(tables: dict[str, pd.DataFrame], goods: tuple[str, ...]) -> pd.DataFrame:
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


def twins_in(given: Any) -> Any:
    """Load twins if they are given by their file or folder."""
    return read_twins(Path(given), as_saved=True) if isinstance(given, str | os.PathLike) else given


def for_each_twin(answer: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """Let a question to one twin be put to twins by group, or to their folder. The answers gain a ``group`` column."""

    @functools.wraps(answer)
    def asked(twin: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        options = dict(inspect.signature(answer).bind(twin, *arguments, **options).arguments)
        if not isinstance(twins := twins_in(options.pop("twin")), Mapping):
            return _with_cautions(answer, twins, options)
        if not twins or not all(isinstance(twin, Agent) for twin in twins.values()):
            raise InputError("should be a twin, or twins by group as rp.analysis.learn returns them", "twin")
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
    if model_of(twin).parts:
        check(answer, options)
        table = side_by_side(ask_parts(answer, twin, options), goods_of(twin))
    else:
        table = answer(twin, **options)
    table.attrs["notes"] = [*cautions, *table.attrs.get("notes", ())]
    return table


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
    if is_by_name(given):
        return {key: _own(value, elsewhere) for key, value in given.items() if folded(key) not in elsewhere}
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return [name for name in given if folded(name) not in elsewhere]
    return given
