"""The one loop over groups: one bad group does not lose the others, and warnings that say the same come once."""

import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import pandas as pd

from revpref.core.agents.base import repeat_cautions
from revpref.support import errors
from revpref.support.display import Status
from revpref.support.errors import InputError, RevprefError, counted, listed, warn
from revpref.tables.sales import Group, Sales

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
CAUTION = "Caution: "
_PARTICULARS = re.compile(r"(?<![\w.])\d[\d.,]*( rounds?)?|: .*")
_MOST_ALIKE = 2
_MOST_PROBLEMS = 8
_REMEDY = 50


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
        problems = {name: message for name, message in self.problems.items() if name not in besides}
        for message in list(problems.values())[:_MOST_PROBLEMS]:
            warn(message)
        if rest := list(problems)[_MOST_PROBLEMS:]:
            warn(f"{listed(rest)} fail too. Only {len(self.done):,} of {len(self.outcomes):,} groups are left.")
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
        table.attrs["notes"] = joined_notes({str(name): part.attrs.get("notes", ()) for name, part in tables.items()})
        return table


def joined_notes(by_group: Mapping[str, Iterable[str]], noun: str = "Group") -> list[str]:
    """Give each note once. The commonest stands for all that differ from it only in figures, or after a colon."""
    forms: dict[str, dict[str, list[str]]] = {}
    for group, notes in by_group.items():
        for note in notes:
            subject = note if is_caution(note) else _PARTICULARS.sub("", note)
            forms.setdefault(subject, {}).setdefault(note, []).append(group)
    joined = {}
    for alike in forms.values():
        note, groups = max(alike.items(), key=lambda noted: len(noted[1]))
        count = len({group for others in alike.values() for group in others})
        text = note if len(groups) == len(by_group) else f"{noun} {listed(groups, 5)}: {note}"
        if count > len(groups):
            text += f" Likewise, with other values, for {counted(count - len(groups), 'more ' + noun.lower())}."
        joined[text] = count
    return sorted(joined, key=lambda text: (not is_caution(text), -joined[text]))


def is_caution(note: str) -> bool:
    return CAUTION in note


def refuse_clash(by: str | None, columns: Iterable[str]) -> None:
    if by in [*columns, "problem"]:
        raise InputError(f'"{by}" is also a column of the result. Rename it in the data.', "by")


class _Notices:
    """Holds warnings back, and then gives each with the groups that it concerns."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.held: dict[tuple[str, int, str], dict[tuple[str, type[Warning]], dict[str, None]]] = {}

    def __enter__(self) -> "_Notices":
        return self

    def __exit__(self, *_: object) -> None:
        for alike in self.held.values():  # Warnings from one line of code are of one kind.
            distinct = list(alike.items())
            rest = list(dict.fromkeys(group for _, groups in distinct[_MOST_ALIKE:] for group in groups if group))
            for place, ((message, category), groups) in enumerate(
                distinct[:_MOST_ALIKE] if len(rest) > 1 else distinct
            ):
                whose = f"{self.noun} {listed(list(groups), 5)}: " if any(groups) else ""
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
            frames = traceback.walk_stack(inspect.currentframe())
            code, line = next(
                (frame.f_code, line) for frame, line in frames if frame.f_code.co_filename not in plumbing
            )
            # All cautions come from one line, and each kind ends in its own remedy.
            remedy = str(message)[-_REMEDY:] if code is repeat_cautions.__code__ else ""
            alike = self.held.setdefault((code.co_filename, line, remedy), {})
            alike.setdefault((str(message), category), {})[group] = None

        with warnings.catch_warnings(action="always"):
            warnings.showwarning = hold
            yield
