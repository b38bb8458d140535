"""Doing one thing for many groups, without a page of warnings that say the same."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from revpref.answers.named import sheet_of
from revpref.core.agents.base import Agent, goods_of
from revpref.support import errors
from revpref.support.errors import InputError, counted, listed
from revpref.support.labels import folded

_MOST_ALIKE = 2


class Notices:
    """Holds warnings back, and then gives each with the groups that it concerns."""

    def __init__(self, noun: str = "group") -> None:
        self.noun = noun
        self.held: dict[tuple[str, int], dict[tuple[str, type[Warning]], list[str]]] = {}

    def __enter__(self) -> "Notices":
        return self

    def __exit__(self, *_: object) -> None:
        for alike in self.held.values():  # Warnings from one line of code are of one kind.
            found = list(alike.items())
            rest = list(dict.fromkeys(group for _, groups in found[_MOST_ALIKE:] for group in groups if group))
            for place, ((message, category), groups) in enumerate(found[:_MOST_ALIKE] if len(rest) > 1 else found):
                whose = f"{self.noun} {listed(groups, 5)}: " if any(groups) else ""
                more = f" There are more such warnings, for {counted(len(rest), 'group')}."
                text = whose + message + more * (place == 1 and len(rest) > 1)
                if category is errors.RevprefWarning:
                    errors.warn(text)
                else:
                    warnings.warn(text, category, stacklevel=3)

    @contextmanager
    def of(self, group: str) -> Iterator[None]:
        def hold(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
            plumbing = __file__, warnings.__file__, errors.__file__
            frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(inspect.currentframe()))
            alike = self.held.setdefault(next(place for place in frames if place[0] not in plumbing), {})
            if group not in (groups := alike.setdefault((str(message), category), [])):
                groups.append(group)

        with warnings.catch_warnings(action="always"):
            warnings.showwarning = hold
            yield


def for_each(answer: Callable[..., pd.DataFrame], arguments: Mapping[str, Any]) -> pd.DataFrame:
    """Repeat a call, whose ``arguments`` hold twins by group as ``twin``, for each of them. "" is a lone twin.

    The tables are stacked under a ``group`` column, and each message names its group.
    """
    twins = arguments["twin"]
    options = {key: given for key, given in arguments.items() if key != "twin"}
    if not twins or not all(isinstance(twin, Agent) for twin in twins.values()):
        raise InputError("should be a twin, or twins by group as rp.analysis.learn returns them", "twin")
    goods = {folded(good) for twin in twins.values() for good in goods_of(twin)}
    for key, given in options.items():
        if key not in ("fixed", "available", "endings") and (sheet := sheet_of(given)):
            options[key], sheet.goods = sheet, goods
    if list(twins) == [""]:
        return answer(twins[""], **options)
    tables = {}
    with Notices() as notices:
        for name, twin in twins.items():
            elsewhere = goods - set(map(folded, goods_of(twin)))
            try:
                with notices.of(str(name)):
                    tables[name] = answer(twin, **{key: _own(given, elsewhere) for key, given in options.items()})
            except InputError as error:
                raise InputError(f"group {name}: {error}") from None
    table = pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)
    notes: dict[str, list[str]] = {}
    for name, own in tables.items():
        for note in own.attrs["notes"]:
            notes.setdefault(note, []).append(str(name))
    table.attrs["notes"] = [
        note if len(groups) == len(tables) else f"Group {listed(groups, 5)}: {note}"
        for note, groups in sorted(notes.items(), key=lambda noted: -len(noted[1]))
    ]
    return table


def _own(given: Any, elsewhere: set[str]) -> Any:
    """Drop the names of other twins' goods. Unknown names stay, to be reported."""
    if not elsewhere:
        return given
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and given.index.inferred_type == "string"):
        return {key: _own(value, elsewhere) for key, value in given.items() if folded(key) not in elsewhere}
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return [name for name in given if folded(name) not in elsewhere]
    return given
