"""Columns beside prices and quantities: covariates, instruments, empty shelves, segments and unit costs."""

import re
from dataclasses import dataclass

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import listed, suggest
from revpref.support.labels import folded, spellings
from revpref.tables.cells import is_broken, number
from revpref.tables.table import Decimal, Table

NOTHING = "none"
"""The category of a good that has no column."""
_MARKS = dict.fromkeys(("1", "true", "yes", "y", "x"), 1.0) | dict.fromkeys(("0", "false", "no", "n", "", NOTHING), 0.0)


@dataclass(frozen=True)
class Extra:
    """A row per row of the table. ``columns`` has one entry, or one per good, which is None if the good has none."""

    name: str
    columns: list[int | None]
    values: Array
    blank: Array
    per_good: bool
    role: str = "covariates"
    """The field of ``Further`` that names it."""

    def describe(self) -> str:
        kind = "numbers"
        if self.values.dtype.kind == "U":
            kind = f"the categories {listed(np.unique(self.values[~self.blank]), 5)}"
        absent = "; nothing for goods without a column" if None in self.columns else ""
        return f"{self.name} ({kind}, {'per good' if self.per_good else 'for all goods'}{absent})"


def columns_per_good(table: Table, name: str, goods: tuple[str, ...]) -> list[int | None]:
    """Find columns such as deal_tea, tea_deal, deal.tea or deal1, or those of a pattern whose * is the good."""
    patterns = [name] if "*" in name else [*spellings("*", name), f"{name}.*", f"{name}*"]
    return [table.find(*(pattern.replace("*", good) for pattern in patterns)) for good in goods]


def _columns_of(table: Table, name: str, goods: tuple[str, ...]) -> tuple[list[int | None], bool]:
    """Find the column ``name``, or else one for each of ``goods``, and say whether it is the latter."""
    if (own := table.find(name)) is not None:
        return [own], False
    columns = columns_per_good(table, name, goods)
    if all(column is None for column in columns):
        each = f', nor one such as "{name}_{goods[0]}"' if goods and "*" not in name else ""
        raise table.complaint(f'there is no column "{name}"{each}. {suggest(name, filter(None, table.names))}')
    return columns, True


def read_extra(
    table: Table, name: str, goods: tuple[str, ...], decimal: Decimal, problems: dict[int, str], *, text: bool | None
) -> Extra:
    """Read the column ``name``, or else one for each of ``goods``. With ``text`` None, most cells decide its kind."""
    columns, per_good = _columns_of(table, name, goods)
    present = [column for column in columns if column is not None]
    if not text and all(table.columns[column].dtype.kind in "biuf" for column in present):
        cells = np.column_stack([table.columns[column] for column in present]).astype(float, copy=False)
        if not np.isinf(cells).any():  # Numbers need not be spelt out and read again.
            return _extra(name, columns, np.nan_to_num(cells), np.isnan(cells), per_good=per_good)
    labels = np.column_stack([table.labels(column) for column in present])
    distinct, codes = np.unique(labels.astype(str), return_inverse=True)
    codes, blank = codes.reshape(labels.shape), labels == ""
    truths = np.array([{"true": 1.0, "false": 0.0}.get(folded(cell), np.nan) for cell in distinct])[codes]
    if text is None:
        numeric = np.array([np.isfinite([number(cell, mark) for mark in ".,"]).any() for cell in distinct])[codes]
        text = not (numeric | np.isfinite(truths))[~blank].sum() >= (~blank).sum() / 2
    if text:
        first: dict[str, str] = {}
        cells = np.array([first.setdefault(folded(cell), cell) for cell in distinct])[codes]
        for row, k in np.argwhere(np.array([*map(is_broken, distinct)])[codes]):
            problems.setdefault(row, f"{table.place(row)}: {table.held(present[k], labels[row, k], 'a category')}")
    elif np.isfinite(truths[~blank]).all():
        cells = np.nan_to_num(truths)
    else:
        parsed = table.parse(present, decimal, blank=0.0)
        cells = np.nan_to_num(parsed.values)
        for row, problem in parsed.problems.items():
            problems.setdefault(row, problem)
    return _extra(name, columns, cells, blank, per_good=per_good)


def _extra(name: str, columns: list[int | None], cells: Array, blank: Array, *, per_good: bool) -> Extra:
    """Take the cells of the columns that there are."""
    if absent := [place - count for count, place in enumerate(k for k, own in enumerate(columns) if own is None)]:
        text = cells.dtype.kind == "U"
        cells = np.insert(cells.astype(object), absent, NOTHING if text else 0.0, axis=1).astype(str if text else float)
        blank = np.insert(blank, absent, False, axis=1)
    return Extra(name.replace("*", "").strip("_ "), columns, cells, blank, per_good)


def mark_in(cell: str) -> float:
    """Return 1 for yes, 0 for no or a blank, and otherwise NaN."""
    return _MARKS.get(re.sub(r"[.,]0+$", "", folded(cell)), np.nan)


def read_marks(table: Table, name: str, goods: tuple[str, ...], problems: dict[int, str]) -> Extra:
    """Read yes or no as 1 or 0."""
    columns, per_good = _columns_of(table, name, goods)
    marks = np.zeros((len(table), len(columns)))
    for place, column in enumerate(columns):
        if column is None:
            continue
        codes, cells = table.coded(column)
        marks[:, place] = np.array([*map(mark_in, cells)])[codes]
        for row in np.flatnonzero(np.isnan(marks[:, place])).tolist():
            held = table.held(column, cells[codes[row]], "yes or no, true or false, 1 or 0")
            problems.setdefault(row, f"{table.place(row)}: {held}")
    return Extra(name, columns, np.nan_to_num(marks, copy=False), np.zeros(marks.shape, bool), per_good)


def read_on_offer(table: Table, name: str, goods: tuple[str, ...], problems: dict[int, str]) -> Extra:
    """Read which options were available. One that has no such column always was."""
    marks = read_marks(table, name, goods, problems)
    marks.values[:, [column is None for column in marks.columns]] = 1.0
    return marks


def note_blanks(table: Table, extra: Extra, needed: Array, problems: dict[int, str]) -> None:
    """Complain of each blank cell of a covariate where it is ``needed``."""
    for row, place in np.argwhere(extra.blank & needed):
        heading, what = table.names[extra.columns[place] or 0], extra.role.removesuffix("s")
        problems.setdefault(
            row,
            f'{table.place(row)}: the {what} "{heading}" is empty. Fill it in, with 0 or "{NOTHING}" where '
            "nothing applied.",
        )
