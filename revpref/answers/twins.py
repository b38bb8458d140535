"""Putting one question to a twin, or to twins by group, and repeating their cautions."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from revpref.answers.groups import CAUTION, ByGroup
from revpref.answers.named import is_by_name, sheet_of
from revpref.answers.parts import ask_parts, side_by_side
from revpref.core.agents.base import Agent, goods_of, model_of, repeat_cautions
from revpref.storage.folders import read_twins
from revpref.support.errors import InputError, listed
from revpref.support.labels import folded
from revpref.support.options import check

_NOT_TABLES = ("fixed", "owns", "available", "endings", "observations")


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
