"""The one loop over groups: one bad group does not lose the others, and warnings that say the same come once."""

import functools
import inspect
import os
import re
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from revpref.answers.named import sheet_of
from revpref.core.agents.base import Agent, goods_of
from revpref.storage.folders import read_twins
from revpref.support import errors
from revpref.support.display import Status
from revpref.support.errors import InputError, RevprefError, counted, listed, warn
from revpref.support.labels import folded
from revpref.support.options import check
from revpref.tables.sales import Group, Sales

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_PARTICULARS = re.compile(r"(?<![\w.])\d[\d.,]*( rounds?)?|: .*")
_MOST_ALIKE = 2
_NOT_TABLES = ("fixed", "available", "endings", "observations")


@dataclass(frozen=True)
class ByGroup(Generic[Item]):
    """Something for each group, in order, or the error that left it with nothing. A lone group is named ""."""

    outcomes: Mapping[str, Item | RevprefError]
    by: str | None
    """The column that names the groups."""

    @staticmethod
    def of(sales: Sales) -> "ByGroup[Group]":
        groups = {group.name: InputError(group.problem) if group.problem else group for group in sales.groups}
        return ByGroup(groups, sales.source.by)

    @cached_property
    def done(self) -> dict[str, Item]:
        return {name: item for name, item in self.outcomes.items() if not isinstance(item, RevprefError)}

    @property
    def problems(self) -> dict[str, str]:
        """By group, the message that names it and says what went wrong."""
        failed = ((name, error) for name, error in self.outcomes.items() if name not in self.done)
        return {name: f"{self.by or 'group'} {name}: {error}" if name else str(error) for name, error in failed}

    def each(self, work: Callable[[Item], Outcome]) -> "ByGroup[Outcome]":
        return self.in_batches(lambda batch: {name: work(item) for name, item in batch.items()})

    def in_batches(
        self, work: Callable[[dict[str, Item]], Mapping[str, Outcome]], *, together: bool = False, strict: bool = False
    ) -> "ByGroup[Outcome]":
        """Give ``work`` each sound group alone, or all ``together``. A group that it does not return is dropped.

        An error becomes its group's problem, unless the groups are together or the loop is ``strict``.
        """
        together = together and bool(self.done)
        batches = [("", self.done)] if together else [(str(name), {name: item}) for name, item in self.done.items()]
        new: dict[str, Any] = {name: error for name, error in self.outcomes.items() if name not in self.done}
        with Status() as status, _Notices(self.by or "group") as notices:
            for number, (name, batch) in enumerate(batches, 1):
                status(f"Group {number:,} of {len(batches):,}" if name else "Working on all the data")
                try:
                    with notices.of(name):
                        new |= work(batch)
                except RevprefError as error:
                    if name and not strict:
                        new[name] = error
                    elif name and isinstance(error, InputError):
                        raise InputError(f"{self.by or 'group'} {name}: {error}") from None
                    else:
                        raise
        return ByGroup({name: new[name] for name in self.outcomes if name in new}, self.by)

    def reported(self, besides: Collection[str] = ()) -> dict[str, Item]:
        """Return the sound groups, and warn of the others. Refuse if none is sound."""
        if not self.done:
            raise InputError(next(iter(self.problems.values())))
        for name, message in self.problems.items():
            if name not in besides:
                warn(message)
        return self.done

    def table(self: "ByGroup[list[dict[str, Any]]]", columns: Sequence[str]) -> pd.DataFrame:
        """Collect each group's rows. A group that failed gets one row, with the cause under ``problem``."""
        refuse_clash(self.by, columns)
        done, rows = self.reported(), []
        for name, outcome in self.outcomes.items():
            own = done[name] if name in done else [{"problem": str(outcome)}]
            rows += [{self.by or "": name} | row for row in own]
        first = [self.by] if self.by else []
        last = ["problem"] if len(done) < len(self.outcomes) else []
        return pd.DataFrame(rows, columns=[*first, *columns, *last])

    def stacked(self: "ByGroup[pd.DataFrame]") -> pd.DataFrame:
        """Put the groups' tables below one another, with a first column that names them, and join their notes."""
        tables, by = self.reported(), self.by or "group"
        if list(tables) == [""]:
            return tables[""]
        refuse_clash(by, next(iter(tables.values())).columns)
        table = pd.concat(tables, names=[by]).reset_index(by).reset_index(drop=True)
        table.attrs["notes"] = _joined_notes({str(name): part.attrs.get("notes", ()) for name, part in tables.items()})
        return table


def _joined_notes(by_group: Mapping[str, Iterable[str]]) -> list[str]:
    """Give each note once. The commonest stands for all that differ from it only in figures, or after a colon."""
    forms: dict[str, dict[str, list[str]]] = {}
    for group, notes in by_group.items():
        for note in notes:
            subject = _PARTICULARS.sub("", note)
            forms.setdefault(subject, {}).setdefault(note, []).append(group)
    joined = {}
    for alike in forms.values():
        note, groups = max(alike.items(), key=lambda noted: len(noted[1]))
        count = len({group for others in alike.values() for group in others})
        text = note if len(groups) == len(by_group) else f"Group {listed(groups, 5)}: {note}"
        if count > len(groups):
            text += f" Likewise, with other values, for {counted(count - len(groups), 'more group')}."
        joined[text] = count
    return sorted(joined, key=lambda text: -joined[text])


def refuse_clash(by: str | None, columns: Iterable[str]) -> None:
    if by in [*columns, "problem"]:
        raise InputError(f'"{by}" is also a column of the result. Rename it in the data.', "by")


class _Notices:
    """Holds warnings back, and then gives each with the groups that it concerns."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.held: dict[tuple[str, int], dict[tuple[str, type[Warning]], list[str]]] = {}

    def __enter__(self) -> "_Notices":
        return self

    def __exit__(self, *_: object) -> None:
        for alike in self.held.values():  # Warnings from one line of code are of one kind.
            distinct = list(alike.items())
            rest = list(dict.fromkeys(group for _, groups in distinct[_MOST_ALIKE:] for group in groups if group))
            for place, ((message, category), groups) in enumerate(
                distinct[:_MOST_ALIKE] if len(rest) > 1 else distinct
            ):
                whose = f"{self.noun} {listed(groups, 5)}: " if any(groups) else ""
                text = whose + message
                if place == _MOST_ALIKE - 1 and len(rest) > 1:
                    text += f" There are more such warnings, for {counted(len(rest), 'group')}."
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


def twins_in(given: Any) -> Any:
    """Load twins if they are given by their file or folder."""
    return read_twins(Path(given), as_saved=True) if isinstance(given, str | os.PathLike) else given


def for_each_twin(answer: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
    """Let a question to one twin be put to twins by group, or to their folder. The answers gain a ``group`` column."""

    @functools.wraps(answer)
    def asked(twin: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        if not isinstance(twins := twins_in(twin), Mapping):
            return answer(twins, *arguments, **options)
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
            return {name: answer(twin, **own)}

        return ByGroup(twins, None).in_batches(ask, strict=True).stacked()

    return asked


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
