"""Single cells as people type them, and as they are written so that a user's text stays text."""

import csv
import functools
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from revpref.support.arrays import Array

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '\u00a0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '\u00a0\u202f]\d{3})+(,\d*)?"),
}
_PLAIN = {mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?") for mark in ".,"}
# Text that already starts with apostrophes gets one more, so that reading back is exact.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_SHEET_ERROR = re.compile(r"#(REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC)!|#NAME\?|#N/A")
UNCALCULATED = "an uncalculated formula, "
"""Stands before such a formula in a workbook, in place of its value."""
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def is_broken(text: str) -> bool:
    """Say whether a spreadsheet failed to work a cell out."""
    return text.startswith(UNCALCULATED) or bool(_SHEET_ERROR.fullmatch(text))


def label(cell: Any) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    return str(cell).strip().removesuffix(" 00:00:00")


def number(cell: Any, mark: str) -> float:
    """Return a cell's value under one decimal mark, or NaN."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float | np.number) or type(cell).__name__ == "Decimal" else np.nan
    text = cell.strip().strip("$\u20ac\u00a3\u00a5").strip().replace("\u2212", "-")
    if _PLAIN[mark].fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED[mark].fullmatch(text):
        return float(re.sub(rf"[^\d+\-{mark}]", "", text).replace(",", "."))
    return np.nan


def open_points(columns: list[Array]) -> Array | None:
    """Mark the cells such as 1.470, if there are some and every point in these columns could group thousands."""
    places = []
    for k, cells in enumerate(columns):
        for row, cell in enumerate(cells if cells.dtype == object else ()):
            if isinstance(cell, str) and "." in cell:
                if np.isnan(number(cell, ",")):
                    return None
                places.append((row, k))
    if not places:
        return None
    marked = np.zeros((len(columns[0]), len(columns)), bool)
    marked[tuple(np.transpose(places))] = True
    return marked


def nearer_as_thousands(values: Array, pointed: Array) -> bool:
    """Say whether a column's numbers with a point, such as 1.470, sit nearer the others, such as 906, as thousands."""
    whole = values[~pointed & (values > 0)]
    return bool(pointed.any() and len(whole) and np.median(whole) > np.sqrt(1000) * np.median(np.abs(values[pointed])))


@functools.lru_cache(maxsize=8192)
def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return guarded(value)
    return "" if value is pd.NA or value != value else value


def csv_lines(prefix: list[Any], rows: Iterable[Iterable[Any]]) -> str:
    """Return rows that each start with ``prefix``. Floats keep every digit, and NaN is an empty cell."""
    text, start = io.StringIO(), [*map(_cell, prefix)]
    csv.writer(text, lineterminator="\n").writerows([*start, *map(_cell, row)] for row in rows)
    return text.getvalue()


def frame_text(frame: pd.DataFrame) -> str:
    return csv_lines([], [frame.columns, *frame.itertuples(index=False)])
