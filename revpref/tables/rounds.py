"""Which column labels a table's rounds, and the order in time that it gives them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.support.labels import folded
from revpref.tables.calendar import DAYS, Calendar, calendar_of, odd_jump, with_year
from revpref.tables.cells import label
from revpref.tables.dates import MOST_WEEKS, Period, Ranking, rankings
from revpref.tables.sales import Layout
from revpref.tables.table import Table

_NAMES = ("round", "week", "date", "period")
_COARSE_NAMES = ("time", "day", "month", "quarter", "year")
"""These may repeat without a fault, as the year of quarterly data does."""
_TIME_WORD = re.compile(r"week|date|month|ds|datetime|timestamp")
_SALE_WORD = re.compile(
    r"sales?|order|transaction|invoice|purchase|receipt|business|trading|calendar|fiscal|iso|report(ing)?|year"
    r"|obs(ervation)?|start(ing)?|end(ing)?|begin(ning)?|commencing|of|the|no|nr|num(ber)?|id|index|time|period"
)
"""Beside these, a word for time still means the round's own: "week ending", but not "launch date"."""
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average)\b.*", re.IGNORECASE)
_DATE_SHAPE = re.compile(r"\d{1,4}[./ -](\d{1,2}|[A-Za-z]{3,9})[./ -]\d{2,4}|\d{4}(-|Q|-?W)\d|[A-Za-z]{3,9}[ -]\d.*\d")
_UNIT_WORDS: dict[Period, str] = {"week": "week|wk|kw", "month": "month|mo", "quarter": "quarter|qtr"}
_SHORTEST_SLOT = 15 / (24 * 60)
"""In days. Times that keep to no grid as coarse as this are those of single receipts."""
_RARELY = 0.1
_SAME_START = 45
"""In days: how far the dates of one week or month may disagree on when their year began."""
_LONGEST_COUNT = 10_000
"""Plain numbers above this are moments, such as seconds or a spreadsheet's days, and no count of rounds."""
_FAR = 5
_STATE_FORMAT = 'Give --date-format, such as "%d/%m/%Y", or write 2024-12-31.'


@dataclass(frozen=True)
class Rounds:
    """Each row's label and a key that sorts it in time, with the account of where they came from."""

    labels: Array
    keys: Array
    account: str
    column: int | None = None
    year_column: int | None = None
    doubt: str | None = None
    """Why the order may not be the order in time."""
    shared: bool = False
    """Whether ``keys`` mean the same in every group, as dates do and line numbers do not."""
    calendar: Calendar | None = None
    """None if the labels do not say when the rounds were."""

    @property
    def times(self) -> Array:
        return (self.calendar or Calendar()).numbers(self.keys)


@dataclass(frozen=True)
class _Rows:
    """A table whose rows are to be put in rounds. Bad labels join the ``problems``."""

    table: Table
    layout: Layout
    owners: Array
    season: float | None
    problems: dict[Any, str] = field(default_factory=dict)

    @property
    def long(self) -> bool:
        """Whether several rows may share a round."""
        return bool(self.layout.good or self.layout.sum_lines or self.layout.period)

    def readings(self, column: int, labels: Array) -> list[Ranking]:
        return rankings(labels, self.layout.date_format, unit_named(self.table.names[column]) or self.layout.period)


def read_rounds(table: Table, layout: Layout, owners: Array, problems: dict[Any, str], season: float | None) -> Rounds:
    """Label and order the rows. A ``season`` that is to be fitted says whether closed days count as rounds."""
    rows = _Rows(table, layout, owners, season, problems)
    if layout.round:
        return _from_column(rows, table.require(layout.round))
    if layout.period or layout.date_format:
        others = range(len(table.names)) if layout.date_format else _holding_dates(table)
        for column in (*named_for_time(table), *others):
            if any(one.dated and one.unit is None for one in rankings(table.coded(column)[1], layout.date_format)):
                return _from_column(rows, column)
    doubt, repeated = None, None
    for column in named_for_time(table):
        if rows.long or not (repeats := _repeats(with_years(table, column)[0], table, column, owners)).any():
            return _from_dates_beside(rows, column) or _from_column(rows, column)
        heading = table.names[column]
        if folded(heading) not in _COARSE_NAMES:
            repeated = repeated or (column, np.argmax(repeats))
        elif folded(heading) == "year":
            codes, distinct = table.coded(column)
            if (readings := rankings(distinct)) and _direction(readings[0].keys[codes], owners) < 1:
                doubt = f'"{heading}" does not rise, and repeats, so rounds keep the order of the rows. Give --round.'
    if repeated:
        _warn_of_repeat(table, *repeated)
        return _by_line(table)
    for column in _holding_dates(table):
        if (trusted := _other_dates_order_rounds(table, column, rows.long, owners)) is None:
            continue
        if trusted:
            return _from_column(rows, column)
        doubt = f'rounds keep the order of the rows, unlike "{table.names[column]}". If it dates them, give --round.'
    if rows.long or layout.date_format:
        names = ", ".join(table.names[:12])
        raise table.complaint(f"no column is named round, week or date among {names}. Give --round.")
    return replace(_by_line(table), doubt=doubt)


def order_of_labels(table: Table, layout: Layout, column: int, owners: Array) -> tuple[Array, Rounds]:
    """Return each row's code, and rounds with a label and a key per code. Only their order matters, and no calendar."""
    codes, labels, year_column = with_years(table, column)
    heading, cells, keys = table.names[column], table.columns[column], np.zeros(len(labels))
    if cells.dtype.kind in "iuf" and year_column is None and layout.date_format is None:
        keys[codes] = cells
        ranking, aside = Ranking(keys, "numbers", dated=False), ""
    else:
        rows = _Rows(table, layout, owners, None)
        ranking, aside = _settled(rows, heading, rows.readings(column, labels), codes)  # type: ignore[assignment]
    if ranking is None or np.isnan(ranking.keys).any():
        account = f'Rounds are labelled by "{heading}", and keep the order of the rows.'
        return codes, Rounds(labels, np.zeros(len(labels)), account, column, year_column)
    account = f'Rounds are ordered by "{heading}", read as {ranking.meaning}.{aside}'
    return codes, Rounds(labels, ranking.keys, account, column, year_column)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def unit_named(heading: str) -> Period | None:
    words = _words(heading)
    return next((unit for unit, word in _UNIT_WORDS.items() if any(re.fullmatch(word, one) for one in words)), None)


def named_for_time(table: Table) -> Iterator[int]:
    for name in (*_NAMES, *_COARSE_NAMES):
        if (column := table.find(name)) is not None:
            yield column
    for column, name in enumerate(table.names):
        others = [word for word in _words(name) if not _TIME_WORD.fullmatch(word)]
        plain = folded(name) in (*_NAMES, *_COARSE_NAMES)
        if not plain and len(others) < len(_words(name)) and all(map(_SALE_WORD.fullmatch, others)):
            yield column


def _holding_dates(table: Table) -> Iterator[int]:
    for column, (name, cells) in enumerate(zip(table.names, table.columns)):
        words = _words(name)
        named = any(map(_TIME_WORD.fullmatch, words)) and not {"p", "q"} & set(words)
        if named or _DATE_SHAPE.match(label(cells[0])):
            yield column


def _other_dates_order_rounds(table: Table, column: int, long: bool, owners: Array) -> bool | None:
    """Judge dates under an unfamiliar name; None if they cannot label rounds at all.

    They may be a product's launch, so they never shuffle a wide table's rows.
    """
    codes, distinct = table.coded(column)
    heading = table.names[column]
    if len(distinct) < 2 or (not long and _repeats(codes, table, column, owners).any()):
        return None
    directions = {_direction(ranking.keys[codes], owners) for ranking in rankings(distinct)}
    if not directions:
        return None
    if long and len(_words(heading)) > 1:
        warn(f'{table.source}: "{heading}" is taken to label the rounds. Give --round to confirm or change that.')
    return long or 1 in directions or (-1 in directions and len(_words(heading)) <= 1)


def _from_dates_beside(rows: _Rows, column: int) -> Rounds | None:
    """Let dates say in which year each week or month lies, as where 30 December is in week 1 of the old year."""
    table, unit = rows.table, unit_named(rows.table.names[column])
    codes, labels = table.coded(column)
    readings = rankings(labels) if unit else []
    if unit is None or not readings or readings[0].dated or not readings[0].keys.max() <= MOST_WEEKS:
        return None
    parts = readings[0].keys[codes]
    codes, labels, _ = with_years(table, column)
    for other in (other for other in named_for_time(table) if other != column):
        days, dates = table.coded(other)
        for reading in (one for one in rankings(dates) if one.dated and one.unit is None):
            if (years := _years_of(parts * DAYS[unit], _whole(reading).keys[days])) is None:
                continue
            repaired = pd.factorize(100 * years + parts, sort=True)[0]
            if np.array_equal(repaired, pd.factorize(rankings(labels, None, unit)[0].keys[codes], sort=True)[0]):
                return None
            if pd.Series(days).groupby([rows.owners, repaired]).nunique().max() == 1:
                return _from_column(rows, other)
            codes, labels = pd.factorize(np.array([*map(with_year, years, parts)], object))
            return _from_column(rows, column, (codes, np.asarray(labels, object), other))
    return None


def _years_of(days_into_year: Array, days: Array) -> Array | None:
    """Return each row's year, or None if the dates do not go with the parts of the year. It may be a fiscal one."""
    starts = days - days_into_year
    usual = np.quantile(starts, 0.5, method="lower")
    cycles = np.round((starts - usual) / DAYS["year"])
    fits = np.abs(starts - usual - cycles * DAYS["year"]) < _SAME_START
    if fits.mean() < 1 - _RARELY:
        return None
    first = 1970 + round(usual / DAYS["year"])
    return first + pd.Series(cycles).where(fits).ffill().bfill().to_numpy(int)


def _from_column(rows: _Rows, column: int, coded: tuple[Array, Array, int | None] | None = None) -> Rounds:
    table, layout, owners = rows.table, rows.layout, rows.owners
    codes, distinct, year_column = coded or with_years(table, column)
    labels, heading = distinct[codes], table.names[column]
    if not rows.long and (repeats := _repeats(codes, table, column, owners)).any():
        _warn_of_repeat(table, column, np.argmax(repeats))
    ranking, aside = _settled(rows, heading, rows.readings(column, distinct), codes)
    if ranking is None and (layout.date_format or layout.period):
        spelling = f'do not fit the --date-format "{layout.date_format}".' if layout.date_format else None
        fault = spelling or f"do not say when the rounds were. {_STATE_FORMAT}"
        raise table.complaint(f'labels such as "{labels[0]:.40}" in "{heading}" {fault}')
    odd = np.array([not text or bool(_SUMMARY.fullmatch(text)) for text in distinct])
    for row in np.flatnonzero((odd | np.isnan(ranking.keys) if ranking else odd)[codes]):
        fault = f'is "{labels[row]:.40}", unlike the other rounds' if labels[row] else "is empty"
        rows.problems[row] = f'{table.place(row)}: column "{heading}" {fault}. Correct it, or remove a total or a note.'
    account = f'Rounds are labelled by "{heading}", and keep the order of the rows.'
    keys = codes if rows.long else np.arange(len(table))
    unsorted = Rounds(labels, keys, account, column, year_column, shared=rows.long)
    if ranking is None and odd.any():  # The stray label is the fault to report.
        return unsorted
    if ranking is None:
        doubt = f'labels such as "{labels[0]:.40}" in "{heading}" do not say which round is later, so the order in time'
        remedy = "Put the oldest first, give --round a column of dates, or give their --date-format."
        return replace(unsorted, doubt=f"{doubt} is unknown. {remedy}")
    keys = ranking.keys[codes]
    if not (layout.round or rows.long or ranking.dated or _direction(keys, owners)):  # Such as weeks 51, 52, 1, 2.
        warn(f'{table.source}: "{heading}" rises and falls, so rounds keep their order. To sort by it, give --round.')
        return unsorted
    if not ranking.dated and wraps(keys[owners == owners[0]]):
        warn(f'{table.source}: "{heading}" starts again from a lower number, and is sorted. If so, add a year column.')
    if year_column is not None:
        _warn_of_split_years(table, codes, distinct)
    ranking = _whole(ranking)
    calendar = _calendar(rows, column, replace(ranking, keys=ranking.keys[codes]))
    if rows.long:
        labels = _one_label_a_round(rows, calendar, ranking.keys, distinct)[codes]
    and_year = "" if year_column is None else f' and "{table.names[year_column]}"'
    account = f'Rounds are ordered by "{heading}"{and_year}, read as {ranking.meaning}.{aside}'
    return Rounds(labels, ranking.keys[codes], account, column, year_column, shared=True, calendar=calendar)


def _whole(ranking: Ranking) -> Ranking:
    """Put strays, whose groups are refused, where they do not bend the calendar of the others."""
    return replace(ranking, keys=np.nan_to_num(ranking.keys, nan=np.nanmin(ranking.keys)))


def _settled(rows: _Rows, heading: str, readings: list[Ranking], codes: Array) -> tuple[Ranking | None, str]:
    """Take the reading by which the file is sorted, and of several the one that leaves out the fewest rounds.

    Also return a sentence on any other that was plausible.
    """
    if len(readings) < 2:
        return next(iter(readings), None), ""
    in_step = [one for one in readings if _direction(one.keys[codes], rows.owners)] or readings
    if len({pd.Series(one.keys).rank().fillna(0).to_numpy().tobytes() for one in in_step}) > 1:
        meanings = " or ".join(one.meaning.removeprefix("dates, ").replace(" first", "-first") for one in readings)
        raise rows.table.complaint(f'the dates in "{heading}" could be {meanings}. {_STATE_FORMAT}')

    def rounds_spanned(ranking: Ranking) -> float:
        return calendar_of(_whole(ranking)).numbers(_whole(ranking).keys).max()

    best, *others = sorted(in_step, key=rounds_spanned)
    others = [one for one in others if one.dated and not np.array_equal(one.keys, best.keys, equal_nan=True)]
    return best, f" If they are {others[0].meaning}, give --date-format." if others and best.dated else ""


def _calendar(rows: _Rows, column: int, ranking: Ranking) -> Calendar:
    table, period = rows.table, rows.layout.period
    heading = table.names[column]
    unit = (
        ranking.unit if ranking.dated else unit_named(heading) or next((u for u in DAYS if u == folded(heading)), None)
    )
    are_moments = not ranking.dated and ranking.keys.max() > _LONGEST_COUNT and unit is None
    if period and unit and (DAYS[period] < DAYS[unit] if ranking.dated else period != unit):
        raise InputError(
            f'cannot be "{period}", since "{heading}" has {unit}s. Give --round a column of dates.', "period"
        )
    if period and are_moments:
        raise table.complaint(f'"{heading}" holds plain numbers, which do not say what {period} it is. {_STATE_FORMAT}')
    calendar = calendar_of(ranking, rows.owners, period, rows.season)
    if jump := odd_jump(calendar, ranking.keys):
        warn(f'{table.source}: in "{heading}", {jump}. If a new year starts there, give their --date-format.')
    if ranking.dated:
        _warn_of_far_date(table, column, ranking.keys)
    receipts = rows.long and calendar.dated and calendar.unit is None and _are_receipts(rows, ranking.keys, calendar)
    if receipts or (are_moments and rows.layout.sum_lines and not calendar.even):
        warn(
            f'{table.source}: every time of day in "{heading}" counts as a round of its own. If these are receipts, '
            'give --period day or --period week (in Python, period="day") with --sum-lines.'
        )
    calendar = replace(calendar, date_format=rows.layout.date_format, label_unit=ranking.unit or unit_named(heading))
    if calendar.label_unit and not ranking.dated and (year := table.find("year")) is not None:
        years = table.coded(year)[1]
        if len(years) == 1 and re.fullmatch(r"\d{4}", years[0]) and ranking.keys.max() <= MOST_WEEKS:
            return replace(calendar, year=years[0])
    return calendar


def _warn_of_far_date(table: Table, column: int, days: Array) -> None:
    """A slip in the year puts one date far before or after all the others."""
    distinct = np.unique(days)
    for stray, others in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        if len(others) > _FAR and np.abs(others - stray).min() > max(_FAR * np.ptp(others), DAYS["year"] / 2):
            row = np.argmax(days == stray)
            warn(f'{table.place(row)}: "{table.labels(column)[row]:.40}" is far from all other dates. Is it a slip?')


def _are_receipts(rows: _Rows, days: Array, calendar: Calendar) -> bool:
    visits = pd.DataFrame({"owner": rows.owners, "day": np.floor(days), "time": days}).drop_duplicates()
    on_grid = (
        np.mean(np.isclose(np.diff(np.unique(days)), calendar.step)) > 0.5 and calendar.step > _SHORTEST_SLOT - 1e-9
    )
    return bool(visits.duplicated(["owner", "day"]).mean() > _RARELY and not on_grid)


def _one_label_a_round(rows: _Rows, calendar: Calendar, keys: Array, labels: Array) -> Array:
    """One round may be spelt in two ways, as 7 and 07. A stated period that joins dates is named by its first day."""
    if calendar.stated and calendar.dated:
        days = np.unique(np.floor(keys))
        _, lengths = np.unique(calendar.positions(days), return_counts=True)
        if len(lengths) > 3 and min(lengths[0], lengths[-1]) < lengths[1:-1].min():
            end = "first" if lengths[0] < lengths[1:-1].min() else "last"
            warn(
                f"{rows.table.source}: the {end} {calendar.unit} has fewer dates than the others, so its sales are "
                "low. Remove its rows if it is not whole."
            )
        if len(lengths) < len(np.unique(keys)):
            return calendar.labels(keys)
    return pd.Series(labels).groupby(keys).transform("first").to_numpy(object)


def _warn_of_split_years(table: Table, codes: Array, labels: Array) -> None:
    """Spot the ISO week 1 that starts in December, or the week 52 that ends in January, beside a calendar year."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    fields = pd.Series(labels[codes[starts]]).str.extract(r"^(\d{4})-(\d\d)$").astype(float)
    year, week = fields[0], fields[1]
    turns = (year.diff() == 0) & (week.shift() >= MOST_WEEKS - 1) & (week == 1)
    goes_on = (year.diff(-1) == -1) & (week.shift(-1) <= 2)
    came_from = (year.diff().shift() == 1) & (week.shift(2) >= MOST_WEEKS - 2)
    if (split := turns & (goes_on | came_from | year.shift(-1).isna())).any():
        warn(
            f"{table.place(starts[split.argmax()])}: week 1 follows week 52 within one year, so these rows are out of "
            "order. Give ISO weeks their ISO year, or give --round a column of dates."
        )


def _direction(times: Array, owners: Array) -> int:
    """Return 1 if no group's times ever fall down the rows, -1 if they never rise, and otherwise 0."""
    if np.any(owners[1:] < owners[:-1]):
        order = np.argsort(owners, kind="stable")
        times, owners = times[order], owners[order]
    within = owners[1:] == owners[:-1]
    if not np.any(within & (times[1:] < times[:-1])):
        return 1
    return 0 if np.any(within & (times[1:] > times[:-1])) else -1


def _repeats(codes: Array, table: Table, column: int, owners: Array) -> Array:
    pairs = owners * (codes.max() + 1) + codes
    repeats = np.zeros(len(pairs), bool) if np.all(pairs[1:] > pairs[:-1]) else pd.Index(pairs).duplicated()
    return repeats & (table.labels(column) != "") if repeats.any() else repeats


def _warn_of_repeat(table: Table, column: int, row: Any) -> None:
    warn(
        f'{table.place(row)}: {table.names[column]} "{table.labels(column)[row]}" comes again. Every row counts as a '
        "round of its own; give --by for several stores, --good for a row per good, or --sum-lines to add them up."
    )


def with_years(table: Table, column: int) -> tuple[Array, Array, int | None]:
    """Code a column. Weeks, months or quarters of the year are joined with a year column, as in 2024-09."""
    codes, labels = table.coded(column)
    year_column = table.find("year")
    if year_column is None or folded(table.names[column]) in ("year", "day", "time"):
        return codes, labels, None
    years, readings = table.labels(year_column), rankings(labels)
    if not readings or readings[0].dated or np.nanmax(readings[0].keys) > MOST_WEEKS or len(set(years) - {""}) < 2:
        return codes, labels, None
    joined = [
        with_year(year, number) if number == number and re.fullmatch(r"\d{4}", year) else text
        for year, number, text in zip(years, readings[0].keys[codes], labels[codes])
    ]
    codes, distinct = pd.factorize(np.array(joined, object))
    return codes, np.asarray(distinct, object), year_column


def wraps(keys: Array) -> bool:
    """Say whether numbers rise, drop once below the first, and rise again, as weeks 51, 52, 1, 2 do."""
    keys = pd.unique(keys)
    return len(keys) > 3 and np.sum(np.diff(keys) < 0) == 1 and keys[-1] < keys[0] and np.max(keys) <= MOST_WEEKS


def _by_line(table: Table) -> Rounds:
    word = "line" if table.header_line else "row"
    labels = np.array([f"{word} {line}" for line in table.lines], object)
    account = "Rounds keep the order of the rows; --round names a column to sort by."
    return Rounds(labels, np.arange(len(table)), account)
