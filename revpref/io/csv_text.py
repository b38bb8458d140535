"""CSV in which a user's text stays text: a spreadsheet would run a cell that starts with = + - or @."""

import csv
import functools
import io
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

# Text that already starts with apostrophes gets one more, so that reading back is exact.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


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
