"""Columns beside prices and quantities: covariates, instruments, empty shelves, segments and unit costs."""

import re
from dataclasses import dataclass, replace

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
    """Find columns such as deal_tea or tea_deal, or those of a pattern whose * is the good."""
    patterns = [name] if "*" in name else spellings("*", name)
    return [table.find(*(pattern.replace("*", good) for pattern in patterns)) for good in goods]


def read_extra(
    table: Table, name: str, goods: tuple[str, ...], decimal: Decimal, problems: dict[int, str], *, text: bool | None
) -> Extra:
    """Read the column ``name``, or else one for each of ``goods``. With ``text`` None, most cells decide its kind."""
    own = table.find(name)
    columns: list[int | None] = [own] if own is not None else columns_per_good(table, name, goods)
    present = [column for column in columns if column is not None]
    if not present:
        each = f', nor one such as "{name}_{goods[0]}"' if goods and "*" not in name else ""
        raise table.complaint(f'there is no column "{name}"{each}. {suggest(name, filter(None, table.names))}')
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
    given = np.array([column is not None for column in columns])
    values = np.full((len(table), len(columns)), NOTHING if text else 0.0, object)
    missing = np.zeros((len(table), len(columns)), bool)
    values[:, given], missing[:, given] = cells, blank
    return Extra(
        name.replace("*", "").strip("_ "), columns, values.astype(str if text else float), missing, own is None
    )


def read_marks(table: Table, name: str, goods: tuple[str, ...], problems: dict[int, str]) -> Extra:
    """Read yes or no as 1 or 0. A blank is no."""
    extra = read_extra(table, name, goods, None, problems, text=True)
    distinct, codes = np.unique(extra.values, return_inverse=True)
    marks = np.array([_MARKS.get(re.sub(r"[.,]0+$", "", folded(cell)), np.nan) for cell in distinct])
    marks = marks[codes.reshape(extra.values.shape)]
    for row, place in np.argwhere(np.isnan(marks)):
        held = table.held(extra.columns[place] or 0, extra.values[row, place], "yes or no, true or false, 1 or 0")
        problems.setdefault(row, f"{table.place(row)}: {held}")
    return replace(extra, values=np.nan_to_num(marks))


def note_blanks(table: Table, extra: Extra, needed: Array, problems: dict[int, str]) -> None:
    """Complain of each blank cell of a covariate where it is ``needed``."""
    for row, place in np.argwhere(extra.blank & needed):
        heading, what = table.names[extra.columns[place] or 0], extra.role.removesuffix("s")
        problems.setdefault(
            row,
            f'{table.place(row)}: the {what} "{heading}" is empty. Fill it in, with 0 or "{NOTHING}" where '
            "nothing applied.",
        )
