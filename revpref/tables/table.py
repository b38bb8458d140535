"""Tables as people save them: CSV with any common separator, Excel or Parquet."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, suggest, warn
from revpref.support.files import ENCODING_REMEDY, PathLike, read_bytes, read_text
from revpref.support.labels import folded
from revpref.tables.cells import UNCALCULATED, is_broken, label, nearer_as_thousands, number, open_points, unguarded

Decimal = Literal[".", ","] | None
Recognizer = Callable[[list[str]], bool]
BLANK = -np.finfo(float).max
"""Stands for an empty cell, until it is known whether the good was on sale."""
_MOST_TITLE_ROWS = 50


class EmptyTable(InputError):
    """A file holds no rows."""


@dataclass(frozen=True)
class Numbers:
    """Some columns as floats, and how they were read."""

    values: Array
    problems: dict[Any, str]
    """A complaint about each row that has a cell that is not a number."""
    mark: str
    open_cell: str | None
    """A cell such as 1.470, where nothing rules out that its point groups thousands."""

    def describe(self) -> str:
        if self.open_cell is None:
            return f'The decimal mark is "{self.mark}".'
        return f'The decimal mark is taken to be ".". If {self.open_cell} has a thousands point, give --decimal ",".'


@dataclass(frozen=True)
class Table:
    """Columns of untouched cells, with the line or row label that each row came from."""

    source: str
    names: list[str]
    columns: list[Array]
    lines: Array
    header_line: int | None = None
    separator: str | None = None
    title_rows: int = 0
    """How many rows with text stand above the header."""
    _coded: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def continental(self) -> bool:
        """Whether semicolons separate the fields, as where a point groups thousands."""
        return self.separator == ";"

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: Any) -> str:
        return f"{self.source}:{self.lines[row]}" if self.header_line else f"{self.source}, row {self.lines[row]}"

    def complaint(self, message: str) -> InputError:
        place = f"{self.source}:{self.header_line}" if self.header_line else self.source
        return InputError(f"{place}: {message}")

    def find(self, *names: str) -> int | None:
        """Return the position of the first of these columns that exists."""
        for name in names:
            matches = [k for k, heading in enumerate(self.names) if folded(heading) == folded(name)]
            if len(matches) > 1:
                raise self.complaint(f'two columns are named "{name}". Rename one.')
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> int:
        if (column := self.find(*names)) is None:
            raise self.complaint(f'there is no column "{names[0]}". {suggest(names[0], filter(None, self.names))}')
        return column

    def left_out(self, used: Iterable[int | None]) -> list[str]:
        """Describe the rows and columns that a reader of the ``used`` columns passes over."""
        read = set(used)
        others = [name for column, name in enumerate(self.names) if name and column not in read]
        parts = [f"{counted(self.title_rows, 'row')} above the header"] if self.title_rows else []
        return parts + ([f"{counted(len(others), 'column')} ({listed(others)})"] if others else [])

    def coded(self, column: int) -> tuple[Array, Array]:
        """Return a column as codes into its distinct texts, so that ids such as 007 and NA survive."""
        if column not in self._coded:
            self._coded[column] = self._code(column)
        return self._coded[column]

    def _code(self, column: int) -> tuple[Array, Array]:
        codes, values = pd.factorize(self.columns[column], use_na_sentinel=False)
        if values.dtype.kind in "iu" and isinstance(values.dtype, np.dtype):  # Different integers have different texts.
            return codes, np.array([*map(str, values.tolist())], object)
        merged, distinct = pd.factorize(np.array([*map(label, values)], object))
        return merged[codes], np.asarray(distinct, object)

    def labels(self, column: int) -> Array:
        codes, distinct = self.coded(column)
        return distinct[codes]

    def names_in(self, column: int) -> Array:
        """Return labels that name something, which a spreadsheet's error does not."""
        codes, distinct = self.coded(column)
        self.refuse_broken(column, codes, distinct)
        return distinct[codes]

    def refuse_broken(self, column: int, codes: Array, distinct: Array) -> None:
        if self.columns[column].dtype.kind in "iuf":
            return
        if (broken := np.array([*map(is_broken, distinct)], bool)).any():
            row = np.argmax(broken[codes])
            raise InputError(f"{self.place(row)}: {self.held(column, distinct[codes[row]], 'a name')}")

    def held(self, column: int, text: str, wanted: str) -> str:
        """Complain of a cell that is not what is ``wanted``."""
        heading = f'column "{self.names[column]}"'
        if text.startswith(UNCALCULATED):
            return f"{heading} holds {text:.70}. Open the file in a spreadsheet, and save it."
        fault = f'holds "{text:.40}", which is not {wanted}' if text else "is empty"
        return f"{heading} {fault}. Correct it, or remove the row."

    def warn_of_lookalikes(self, names: Iterable[str]) -> None:
        """Ids may differ by letter case alone, so they are kept apart; but it is usually a slip."""
        spellings: dict[str, str] = {}
        for name in names:
            if (other := spellings.setdefault(folded(name), name)) != name:
                warn(f'{self.source}: "{other}" and "{name}" count as different. If they are one, spell them alike.')
                return

    def parse(self, columns: Sequence[int], decimal: Decimal = None, blank: float = np.nan) -> Numbers:
        """Read columns of numbers under one decimal mark. An empty cell stands for ``blank``."""
        values = np.empty((len(self), len(columns)))
        mark: str = decimal or "."
        for k, column in enumerate(columns):
            try:
                cells = self.columns[column]
                values[:, k] = np.nan if cells.dtype.kind in "bmM" else cells.astype(float, copy=False)
            except (TypeError, ValueError):
                values[:, k] = np.nan
        if decimal == "," or self.continental or not np.isfinite(values).all():
            values, mark = self._spelled_numbers(columns, decimal)
        open_cell = self._open_cell(columns, values) if decimal is None and mark == "." else None
        problems: dict[Any, str] = {}
        for row, k in () if np.isfinite(values).all() else np.argwhere(~np.isfinite(values)):
            text = label(self.columns[columns[k]][row])
            if not text and np.isfinite(blank):
                values[row, k] = blank
                continue
            under = f' with the decimal mark "{decimal}"' if decimal else ""
            problems.setdefault(row, f"{self.place(row)}: {self.held(columns[k], text, f'a number{under}')}")
        return Numbers(values, problems, mark, open_cell)

    def strict_numbers(self, columns: Sequence[int], decimal: Decimal = None, blank: float = np.nan) -> Array:
        """Return the cells as floats, and refuse the first row that has one that is not a number."""
        parsed = self.parse(columns, decimal, blank)
        if parsed.problems:
            raise InputError(parsed.problems[min(parsed.problems)])
        return parsed.values

    def _open_cell(self, columns: Sequence[int], values: Array) -> str | None:
        """Return a cell whose point may group thousands. Refuse it where its neighbours suggest that it does."""
        pointed = open_points([self.columns[column] for column in columns])
        if pointed is None:
            return None
        for k, column in enumerate(columns):
            if nearer_as_thousands(values[:, k], pointed[:, k]):
                row = np.argmax(pointed[:, k])
                raise self._two_values(row, self.columns[column][row])
        row, k = np.argwhere(pointed)[0]
        return label(self.columns[columns[k]][row])

    def _two_values(self, row: Any, text: str) -> InputError:
        return InputError(
            f'{self.place(row)}: "{text}" could be {number(text, "."):g} or {number(text, ","):g}. Remove thousands '
            'separators, or for market data give the decimal mark: --decimal "." or --decimal ",".'
        )

    def _spelled_numbers(self, columns: Sequence[int], decimal: Decimal) -> tuple[Array, str]:
        """Settle on one decimal mark for the file, from the cells that only one mark can explain."""
        cells = np.column_stack([self.columns[column].astype(object) for column in columns])
        codes, distinct = pd.factorize(cells.ravel())
        readings = {mark: np.array([*(number(cell, mark) for cell in distinct), np.nan])[codes] for mark in ".,"}
        if decimal is None:
            point, comma = np.isfinite(readings["."]), np.isfinite(readings[","])
            votes = np.sum(comma & ~point) - np.sum(point & ~comma)
            if not votes:
                for cell in np.flatnonzero(point & comma & (readings["."] != readings[","])):
                    if "," in (text := cells.flat[cell]) or np.any(comma & ~point) or self.continental:
                        raise self._two_values(cell // len(columns), text)
            decimal = "," if votes > 0 else "."
        return readings[decimal].reshape(cells.shape), decimal


def read_table(source: PathLike | pd.DataFrame, is_header: Recognizer, encoding: str | None = None) -> Table:
    """Read a table whose header is the first row that ``is_header`` accepts, or else the likeliest one."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the data")
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(f"give a DataFrame or a file's path, not {type(source).__name__}")
    suffix = Path(source).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".dta", ".sav", ".rds", ".gz", ".zip"):
        raise InputError(f"{source}: {suffix} files cannot be read. Save it as .xlsx or CSV.")
    if suffix not in (".xlsx", ".xlsm", ".parquet", ".pq"):
        return _from_text(str(source), read_text(source, encoding=encoding or "utf-8"), is_header)
    stream = io.BytesIO(read_bytes(source))
    try:
        if suffix in (".parquet", ".pq"):
            return _from_frame(_parquet(stream), str(source))
        sheets = _sheets(stream)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(f"{source}: not a readable {suffix} file ({error}). Save it again.") from None
    fitting = [name for name, rows in sheets.items() if _header_position(rows, is_header) is not None]
    if len(fitting) > 1:
        raise InputError(f"{source}: the sheets {', '.join(fitting)} all hold such data. Keep one to a file.")
    return _from_rows(str(source), sheets[(fitting or list(sheets))[0]], is_header)


def _parquet(stream: io.BytesIO) -> pd.DataFrame:
    """pandas's own reader would keep three times the table's size in memory."""
    import pyarrow.parquet

    frame = pyarrow.parquet.read_table(stream).to_pandas(split_blocks=True, self_destruct=True)
    pyarrow.default_memory_pool().release_unused()
    return frame


def _sheets(stream: io.BytesIO) -> dict[str, list[tuple[int, Any]]]:
    """pandas would read an error, or a formula that was never calculated, as an empty cell."""
    import openpyxl

    archive = zipfile.ZipFile(stream)
    limits.DATA_BYTES.check(sum(part.file_size for part in archive.infolist()))
    parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    has_formulas = any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts)
    # A program that cannot calculate asks the spreadsheet to, and may put 0 in the meantime.
    placeholders = (None, 0) if any(b'fullCalcOnLoad="1"' in part for part in parts) else (None,)

    def cells(data_only: bool) -> dict[str, list[Any]]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles that it cannot keep.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
            return {sheet.title: list(sheet.rows) for sheet in book.worksheets}

    def value(cell: Any, written: Any) -> Any:
        if written.data_type == "f" and cell.data_type == "n" and cell.value in placeholders:
            return f"{UNCALCULATED}{getattr(written.value, 'text', written.value)}"
        return "" if cell.value is None else cell.value

    values = cells(data_only=True)
    formulas = cells(data_only=False) if has_formulas else values
    sheets = {}
    for name in values:
        rows = [[*map(value, *pair)] for pair in zip(values[name], formulas[name])]
        width = max((k + 1 for row in rows for k, cell in enumerate(row) if cell != ""), default=0)
        sheets[name] = [(line, row[:width] + [""] * (width - len(row))) for line, row in enumerate(rows, 1)]
    return sheets


def _from_frame(frame: pd.DataFrame, source: str) -> Table:
    lines = frame.index.to_numpy()
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name is None:
        frame = frame.rename_axis("index date")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [column.to_numpy() for _, column in frame.items()]
    return Table(source, [str(name).strip() for name in frame.columns], columns, lines)


def _from_text(source: str, text: str, is_header: Recognizer) -> Table:
    def rows(separator: str, most: int | None = None) -> list[tuple[int, Any]]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            return [(reader.line_num, cells) for cells in itertools.islice(reader, most)]
        except csv.Error as error:
            raise InputError(f"{source}:{reader.line_num}: {error}. Look for an unclosed quote.") from None

    if "\0" in text:
        raise InputError(f"{source}: this is not text in the expected encoding. {ENCODING_REMEDY}")
    tops = {separator: rows(separator, 2 * _MOST_TITLE_ROWS) for separator in ";\t,| "}

    def merit(separator: str) -> tuple[bool, int]:
        top = tops[separator]
        header = _header_position(top, is_header)
        width = max((len(cells) for _, cells in top), default=0) if header is None else len(top[header][1])
        return header is not None, 0 if separator == " " else width

    separator = max(tops, key=merit)
    split = rows(separator)
    if "'" in text:  # Our own CSV files put an apostrophe before text that looks like a formula.
        split = [(line, [*map(unguarded, cells)]) for line, cells in split]
    table = _from_rows(source, split, is_header)
    return replace(table, separator=separator if len(table.names) > 1 else None)


def _filled(cells: Any) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _header_position(rows: list[tuple[int, Any]], is_header: Recognizer) -> int | None:
    tops = enumerate(rows[:_MOST_TITLE_ROWS])
    return next((k for k, (_, cells) in tops if is_header([label(cell) for cell in cells])), None)


def _from_rows(source: str, rows: list[tuple[int, Any]], is_header: Recognizer) -> Table:
    rows = [row for row in rows if any(str(cell).strip() for cell in row[1])]
    if not rows:
        raise EmptyTable(f"{source}: the file is empty.")
    position = _header_position(rows, is_header)
    if position is None:
        least = max(2, _filled(rows[-1][1]) - 1)
        position = int(np.argmax([_filled(cells) >= least for _, cells in rows[:_MOST_TITLE_ROWS]]))
    header_line, header = rows[position]
    body = rows[position + 1 :]
    names = [label(cell) for cell in header]
    if not body:
        raise EmptyTable(f"{source}:{header_line}: there are no rows under the header.")
    cells = np.full((len(body), len(names)), "", object)
    for row, (line, given) in enumerate(body):
        if len(given) > len(names) and _filled(given[len(names) :]):
            raise InputError(
                f"{source}:{line}: this row has {len(given)} fields and the header {len(names)}. "
                "Name every column, and quote values that hold the separator."
            )
        cells[row, : len(given)] = given[: len(names)]
    return Table(source, names, list(cells.T), np.array([line for line, _ in body]), header_line, title_rows=position)
