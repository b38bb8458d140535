"""Tables about rounds to come: prices, costs or covariates, laid out by column or as the sales were."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, suggest
from revpref.support.files import PathLike
from revpref.support.labels import PRICE, Matcher, folded, spellings
from revpref.tables.ahead import rounds_ahead
from revpref.tables.calendar import Calendar
from revpref.tables.dates import rankings
from revpref.tables.extras import columns_per_good, note_blanks, read_extra, read_on_offer
from revpref.tables.rounds import named_for_time, unit_named, with_years, wraps
from revpref.tables.sales import Source
from revpref.tables.table import BLANK, Decimal, Table, read_table


@dataclass
class Sheet:
    """A table that is read once, and then asked for each twin's part."""

    source: PathLike | pd.DataFrame
    decimal: Decimal = None
    encoding: str | None = None
    goods: set[str] = field(default_factory=set)
    """The folded names of all the twins' goods. One store may lack a good that the table names for another."""
    reading: dict[str, None] = field(default_factory=dict)
    """Sentences on how it was understood."""
    _table: Table | None = None

    def plan(self, goods: tuple[str, ...], origin: Source, names: tuple[str, ...] = ()) -> "Plan":
        """Return the rows for one twin. ``names`` are the other headings that may be wanted."""
        if self._table is None:
            known = [origin.good or "good", "good", *names, *(f"{name}_{good}" for name in names for good in goods)]
            known += [name for prefix in ("p", "cost") for own in price_spellings(goods, prefix) for name in own]
            known += [own[-1] for own in price_spellings(goods, "p", origin.prices)]
            headings = set(map(folded, known))
            self._table = read_table(
                self.source, lambda header: any(folded(name) in headings for name in header), self.encoding
            )
        table = self._table
        if origin.group and (by := table.find(origin.by or "group", "group")) is not None:
            if not (own := table.labels(by) == origin.group).any():
                raise table.complaint(f'no row has "{origin.group}" in the column "{table.names[by]}". Add its rows.')
            table = replace(table, columns=[cells[own] for cells in table.columns], lines=table.lines[own])
        return Plan(self, table, goods, origin)


class Plan:
    """One twin's cases. A long table has a row per case and good, and a wide one a row per case."""

    def __init__(self, sheet: Sheet, table: Table, goods: tuple[str, ...], origin: Source) -> None:
        self.sheet, self.table, self.goods, self.origin = sheet, table, goods, origin
        item = table.find(origin.good or "good", "good")
        when = table.find(origin.round or "round", "round")
        if when is None and origin.calendar is not None and table.find("case") is None:
            when = next(filter(self._holds_moments, named_for_time(table)), None)
        self._unit = None if when is None else unit_named(table.names[when])
        self.rounds: Array | None = None
        self._years: Array | None = None
        if when is not None:
            codes, distinct, joined = with_years(table, when)
            self.rounds = distinct[codes]
            if joined is None and (year := table.find("year")) not in (None, when):
                self._years = table.labels(year)
        self.lines: Array | None = None
        """For a long table, the row of each case and good, or -1."""
        if item is not None or (origin.options == "placed" and table.find(origin.prices or "price") is not None):
            case = table.find("case")
            labels = np.zeros(len(table), str) if case is None else table.labels(case)
            labels = labels if self.rounds is None else self.rounds
            labels = self._told_apart(labels) if origin.options else labels
            if item is None or origin.options == "placed":
                self._lay_out((pd.Series(labels).groupby(labels).cumcount() + 1).astype(str).to_numpy(), labels)
            else:
                self._lay_out(table.labels(item), labels)

    def _told_apart(self, labels: Array) -> Array:
        """Where several people's choices share the rounds' labels, each run of rows is a case of its own."""
        runs = np.cumsum(np.r_[True, labels[1:] != labels[:-1]])
        if runs[-1] == len(pd.unique(labels)) or np.bincount(runs)[1:].min() < 2:
            return labels
        self.rounds = self._years = None
        return runs

    def _holds_moments(self, column: int) -> bool:
        readings = rankings(self.table.coded(column)[1])
        beside_a_year = self.table.find("year") not in (None, column)
        named = unit_named(self.table.names[column]) is not None and (self.origin.calendar or Calendar()).dated
        return any(ranking.dated or beside_a_year or named for ranking in readings)

    def ahead(self) -> Array | None:
        """Count the rounds from the last one that the twin saw to each case, if the cases' labels say."""
        if self.rounds is None:
            return None
        return rounds_ahead(self.origin, self.rounds, self._years, self._unit)

    def _lay_out(self, items: Array, labels: Array) -> None:
        cases, distinct = pd.factorize(labels)
        date_format = (self.origin.calendar or Calendar()).date_format
        readings = rankings(np.asarray(distinct, object), date_format) if self.rounds is not None else []
        orders = {
            tuple(np.argsort(ranking.keys, kind="stable"))
            for ranking in readings
            if ranking.dated or not wraps(ranking.keys)
        }
        order = np.array(orders.pop()) if len(orders) == 1 else np.arange(len(distinct))
        matcher = Matcher(self.goods, headings=False)
        lines = np.full((len(order), len(self.goods)), -1)
        for row, (case, item) in enumerate(zip(cases, items)):
            if (good := matcher.find(item)) is None:
                if folded(item) in self.sheet.goods:
                    continue
                raise InputError(f'{self.table.place(row)}: there is no good "{item}". {suggest(item, self.goods)}')
            if lines[case, good] >= 0:
                first = self.table.place(lines[case, good])
                raise InputError(
                    f'{self.table.place(row)}: "{item}" is also at {first}. Keep one, or label the rounds.'
                )
            lines[case, good] = row
        self.lines = lines[order]
        self._years = None if self._years is None else self._years[self.lines.max(axis=1)]
        self.rounds = None if self.rounds is None else np.asarray(distinct, object)[order]

    def numbers(self, prefix: str, defaults: Array) -> Array:
        """Return prices, or costs, by case and good. In a wide table, a good whose default is NaN needs a column."""
        table, decimal = self.table, self.sheet.decimal
        blank = BLANK if prefix == "p" and self.origin.options else np.nan
        if self.lines is None:
            rows, reading = prices_in(table, self.goods, decimal, prefix, defaults, blank, self.origin.prices)
        else:
            names = {"p": (self.origin.prices or "price", "price"), "cost": (self.origin.cost or "cost", "cost")}
            column = table.require(*names.get(prefix, (prefix,)))
            rows = np.where(self.lines < 0, defaults, table.strict_numbers([column], decimal, blank)[self.lines, 0])
            reading = f'Read {table.source}: "{table.names[column]}" in {counted(len(rows), "case")}, by good.'
        self.sheet.reading[reading] = None
        return rows if np.isnan(blank) else np.where(self._by_case(self._on_offer()), rows, np.inf)

    def _on_offer(self) -> Array:
        """Mark by row and column the options that can be picked: those that are available, and have a price."""
        table, origin, goods = self.table, self.origin, self.goods if self.lines is None else ()
        offered = np.ones((len(table), len(goods) or 1), bool)
        if not origin.options:
            return offered
        headings = price_spellings(goods, "p", origin.prices) if goods else [[origin.prices or "price", "price"]]
        for place, own in enumerate(headings):
            if (column := table.find(*own)) is not None:
                offered[:, place] = table.labels(column) != ""
        if origin.available and self._has(origin.available, goods):
            problems: dict[int, str] = {}
            offered &= read_on_offer(table, origin.available, goods, problems).values > 0
            if problems:
                raise InputError(problems[min(problems)])
        return offered

    def _by_case(self, marks: Array) -> Array:
        return marks if self.lines is None else marks[self.lines, 0] | (self.lines < 0)

    def _has(self, name: str, goods: tuple[str, ...]) -> bool:
        return any(column is not None for column in [self.table.find(name), *columns_per_good(self.table, name, goods)])

    def budgets(self) -> Array | None:
        """Return each case's budget, if a column states it. One that is named after a good holds its prices."""
        table = self.table
        column = table.find("budget")
        if column is None or (self.lines is None and "budget" in map(folded, self.goods)):
            return None
        budgets = table.strict_numbers([column], self.sheet.decimal)[:, 0]
        self.sheet.reading[f'Budgets are read from the column "{table.names[column]}".'] = None
        if self.lines is None:
            return budgets
        lines = np.where(self.lines >= 0, self.lines, self.lines.max(axis=1, keepdims=True))
        if (differs := budgets[lines] != budgets[lines[:, :1]]).any():
            raise InputError(f"{table.place(lines[differs][0])}: the budget differs between the goods of one round.")
        return budgets[lines[:, 0]]

    def covariate(self, name: str, usual: Array) -> Array | None:
        """Return a covariate in the form of its ``usual`` row, by case, or None if the table lacks it."""
        table, goods, problems = self.table, self.goods if self.lines is None and usual.ndim == 2 else (), {}  # type: ignore[var-annotated]
        if not self._has(name, goods):
            return None
        extra = read_extra(table, name, goods, self.sheet.decimal, problems, text=usual.dtype.kind == "U")
        needed = self._on_offer()
        note_blanks(table, extra, needed if extra.per_good else np.any(needed, axis=1)[:, None], problems)
        if problems:
            raise InputError(problems[min(problems)])
        headings = [table.names[column] for column in extra.columns if column is not None]
        self.sheet.reading[f'The covariate "{name}" is read from {listed(headings)}.'] = None
        if self.lines is None:
            return extra.values[:, 0] if usual.ndim == 1 else np.where(needed, extra.values, usual)
        cells, stated = extra.values[self.lines, 0], (self.lines >= 0) & self._by_case(needed)
        if usual.ndim == 2:
            return np.where(stated, cells, usual)
        common = cells[np.arange(len(cells)), stated.argmax(axis=1)]
        if (differs := (cells != common[:, None]) & stated).any():
            place = table.place(self.lines[differs][0])
            raise InputError(f'{place}: "{name}" differs between goods, but was learned as one value for all of them.')
        return common


def price_spellings(goods: tuple[str, ...], prefix: str, pattern: str | None = None) -> list[list[str]]:
    """Return each good's headings. Prices may also follow the ``pattern`` of the table that a twin learned from."""
    words = PRICE if prefix in PRICE else (prefix,)
    patterns = [pattern] if prefix in PRICE and pattern and "*" in pattern else []
    return [[*spellings(good, *words), good, *(one.replace("*", good) for one in patterns)] for good in goods]


def read_prices(
    source: PathLike | pd.DataFrame, goods: tuple[str, ...], decimal: Decimal = None, prefix: str = "p"
) -> Array:
    """Read a row of prices per round, from columns named p_<good>, <good>_p or <good>."""

    def is_header(names: list[str]) -> bool:
        present = set(map(folded, names))
        return all(any(folded(name) in present for name in own) for own in price_spellings(goods, prefix))

    return prices_in(read_table(source, is_header), goods, decimal, prefix, np.full(len(goods), np.nan))[0]


def prices_in(
    table: Table,
    goods: tuple[str, ...],
    decimal: Decimal,
    prefix: str,
    defaults: Array,
    blank: float = np.nan,
    pattern: str | None = None,
) -> tuple[Array, str]:
    """Return the rows, and a sentence on how they were read. A good with a default other than NaN needs no column."""
    headings = price_spellings(goods, prefix, pattern)
    given = [k for k, own in enumerate(headings) if np.isnan(defaults[k]) or table.find(*own) is not None]
    columns = [table.require(*headings[k]) for k in given or [0]]
    parsed = table.parse(columns, decimal, blank)
    if parsed.problems:
        raise InputError(parsed.problems[min(parsed.problems)])
    rows = np.tile(defaults, (len(table), 1))
    rows[:, given] = parsed.values
    read = f"Read {table.source}: {counted(len(table), 'row')} of {listed([table.names[k] for k in columns])}."
    return rows, f"{read} {parsed.describe()} Also there: {'; '.join(table.left_out(columns)) or 'nothing'}."
