"""Which column labels a table's rounds, and their order in time: numbers, weeks or months of a year, and dates."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.support.labels import folded
from revpref.tables.cells import label
from revpref.tables.table import Table

_USUAL = 0.7
"""A reading must explain more than this share of the labels. The rest are strays, such as a note."""
_MONTH_FORMATS = ("%b %Y", "%B %Y", "%b %y", "%B %y", "%m %y", "%Y %b", "%Y %B", "%b", "%B")
_FULL_DATE = re.compile(r"\d+\D+\d+\D+\d+|\d+\W*[a-z]{3,}\W*\d+|[a-z]{3,}\W*\d+\D+\d{4}", re.IGNORECASE)
_YEAR_FIRST = r"^(?P<year>\d{4})\D+(?P<part>\d{1,2})$"
_YEAR_LAST = r"^[A-Za-z]{0,4}\W?(?P<part>\d{1,2})\D+(?P<year>(?:19|20)\d\d)$"
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_MOST_WEEKS = 53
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


@dataclass(frozen=True)
class Ranking:
    """One way to put labels in order: a key per label, which is NaN for a stray."""

    keys: Array
    meaning: str
    dated: bool = True
    """Whether the labels name a year, so that they cannot start again."""


def rankings(labels: Array) -> list[Ranking]:
    """Return the plausible ways to rank distinct labels: none, one, or several that disagree."""
    if all(label.isdecimal() for label in labels):
        return [Ranking(labels.astype(float), "numbers", dated=False)]
    texts = pd.Series(labels, dtype=object)
    numbers, periods = _numbers(texts), _periods(texts)
    if numbers and periods and np.isnan(periods[0].keys).sum() > np.isnan(numbers[0].keys).sum():
        return numbers  # As 2022, 2022.25, 2022.5.
    if periods:
        return _distinct(periods + (numbers if texts.str.match(r"\d{4}\.").any() else []))
    if numbers and not texts.str.fullmatch(r"0\d\.\d\d").any():  # No number is written 01.24.
        return numbers
    return _months(texts) or numbers or _distinct(_dates(texts))


def clock(keys: Array) -> Array:
    """Number rounds from 1 by their keys, counting the rounds that are missing between them."""
    codes, distinct = pd.factorize(keys, sort=True)
    years, parts = np.divmod(distinct, 100)
    if years.min() >= 1900 and years.max() < 2100 and parts.max() <= _MOST_WEEKS:  # As 202452, 202501.
        distinct = _running(years, parts)
    elif years.min() >= 190_000 and years.max() < 210_000:  # As 20241231.
        days = pd.to_datetime(distinct.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        distinct = distinct if days.hasnans else (days - days[0]).days.to_numpy()
    gaps = np.diff(distinct)
    steps = np.maximum(np.round(gaps / np.median(gaps)), 1) if len(gaps) else gaps
    return np.cumsum(np.r_[1.0, steps])[codes]


def _running(years: Any, parts: Any) -> Any:
    """Count quarters, months or weeks on from one year to the next."""
    usual = 4 if parts.max() <= 4 else 12 if parts.max() <= 12 else 52
    return years * max(parts.max() - min(parts.min(), 1) + 1, usual) + parts


def _usual(keys: Array | pd.Series) -> bool:
    return bool(np.mean(pd.notna(keys)) > _USUAL)


def _distinct(readings: list[Ranking]) -> list[Ranking]:
    orders: dict[bytes, Ranking] = {}
    for ranking in readings:
        orders.setdefault(pd.Series(ranking.keys).rank().fillna(0).to_numpy().tobytes(), ranking)
    return list(orders.values())


def _numbers(texts: pd.Series) -> list[Ranking]:
    """As 7, 1,007 or w7."""
    numbers = pd.to_numeric(texts.str.replace(r"^[A-Za-z]+[ _]?(?=\d+$)|,(?=\d{3}\b)", "", regex=True), errors="coerce")
    if _usual(numbers) and texts[numbers.notna()].str.lower().str.extract(r"^([a-z]*)")[0].nunique() == 1:
        return [Ranking(numbers.to_numpy(float), "numbers", dated=False)]
    return []


def _periods(texts: pd.Series) -> list[Ranking]:
    """As 2024-03, 2024Q1, 2024-W09, 03.2024 or Q1 2024."""
    whole = texts.str.replace(r"^(\d{1,2}\.(?:199|20\d))$", r"\g<1>0", regex=True)  # As a float, 3.2020 is 3.202.
    named_month = texts.str.contains(_MONTH_NAME)  # Then the number is a day.
    for pattern in (_YEAR_FIRST, _YEAR_LAST):
        parts = whole.str.extract(pattern).astype(float)
        part = parts["part"].where((parts["part"] <= _MOST_WEEKS) & ~named_month)
        keys = _running(parts["year"], part)
        if _usual(keys):
            return [Ranking(keys.to_numpy(), "parts of a year")]
    return []


def _months(texts: pd.Series) -> list[Ranking]:
    spaced = texts.str.replace(r"[\W_]+", " ", regex=True).str.strip()
    readings = {form: pd.to_datetime(spaced, format=form, errors="coerce") for form in _MONTH_FORMATS}
    for form, months in sorted(readings.items(), key=lambda reading: -reading[1].count()):
        if _usual(months) and not ("%y" in form and _like_days(months)):
            dated = "y" in form.lower()
            keys = months.dt.month + 12 * months.dt.year if dated else months.dt.month
            return [Ranking(keys.to_numpy(float), "months", dated)]
    return []


def _like_days(months: pd.Series) -> bool:
    """Tell "Dec 24" as a day from a year: monthly data leave few months out between their first and last."""
    years = months.dropna().dt.year
    span = 12 * (years.max() - years.min() - 1)
    return bool(years.between(2001, 2031).all() and span > min(2 * len(years), 300))


def _dates(texts: pd.Series) -> list[Ranking]:
    """Let pandas read each label by itself: one format for all would be guessed from the first cell alone."""
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)  # A weekly Period.
    texts = texts.where([bool(_FULL_DATE.search(text)) for text in texts])
    if not _usual(texts):
        return []
    fields = texts.str.extract(r"^(?:[^\W\d]+\W+)?(\d{1,2})[./ -]+\d{1,2}[./ -]+(\d+)")
    leading = fields[0].astype(float)
    either_way = leading.notna()

    def parsed(which: pd.Series, **order: bool) -> pd.Series:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pandas warns when a cell cannot have the order that was asked for.
            return pd.to_datetime(texts.where(which), format="mixed", errors="coerce", utc=True, **order)

    plain = parsed(~either_way)
    readings = {"dates": plain}
    if either_way.any():
        by_day, by_month = parsed(either_way, dayfirst=True), parsed(either_way)
        readings = {
            "dates, day first": by_day.where(by_day.dt.day == leading, plain),
            "dates, month first": by_month.where(by_month.dt.month == leading, plain),
        }
        if (fields[1].dropna().str.len() <= 2).all():
            by_year = parsed(either_way, yearfirst=True)
            by_year = by_year.where(by_year.dt.year % 100 == leading, plain)
            # A day read as a year scatters the dates over decades, so the reading is plausible only if it does not.
            if _usual(by_year) and by_year.max() - by_year.min() < by_day.max() - by_day.min():
                readings["dates, year first"] = by_year
    most = max(dates.count() for dates in readings.values())
    usable = {meaning: dates for meaning, dates in readings.items() if dates.count() == most and _usual(dates)}
    day = pd.Timedelta(days=1)
    return [Ranking(((dates - dates.min()) / day).to_numpy(float), meaning) for meaning, dates in usable.items()]


@dataclass(frozen=True)
class Rounds:
    """Each row's label and a number that sorts it in time, with the account of where they came from."""

    labels: Array
    times: Array
    account: str
    column: int | None = None
    year_column: int | None = None
    doubt: str | None = None
    """Why the order may not be the order in time."""
    shared: bool = False
    """Whether ``times`` mean the same in every group, as dates do and line numbers do not."""


def read_rounds(table: Table, name: str | None, long: bool, owners: Array, problems: dict[Any, str]) -> Rounds:
    """Label and order the rows. In a ``long`` table several share a round. Bad labels join ``problems``."""
    if name:
        return _from_column(table, table.require(name), long, owners, problems, asked=True)
    doubt, repeated = None, None
    for column in _named_for_time(table):
        if long or not (repeats := _repeats(_with_years(table, column)[0], table, column, owners)).any():
            return _from_column(table, column, long, owners, problems)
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
        if (trusted := _other_dates_order_rounds(table, column, long, owners)) is None:
            continue
        if trusted:
            return _from_column(table, column, long, owners, problems)
        doubt = f'rounds keep the order of the rows, unlike "{table.names[column]}". If it dates them, give --round.'
    if long:
        names = ", ".join(table.names[:12])
        raise table.complaint(f"no column is named round, week or date among {names}. Give --round.")
    return replace(_by_line(table), doubt=doubt)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _named_for_time(table: Table) -> Iterator[int]:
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


def _from_column(
    table: Table, column: int, long: bool, owners: Array, problems: dict[Any, str], *, asked: bool = False
) -> Rounds:
    codes, distinct, year_column = _with_years(table, column)
    labels, heading = distinct[codes], table.names[column]
    if not long and (repeats := _repeats(codes, table, column, owners)).any():
        _warn_of_repeat(table, column, np.argmax(repeats))
    ranking = _settled(table, heading, rankings(distinct), codes, owners)
    odd = np.array([not text or bool(_SUMMARY.fullmatch(text)) for text in distinct])
    for row in np.flatnonzero((odd | np.isnan(ranking.keys) if ranking else odd)[codes]):
        fault = f'is "{labels[row]:.40}", unlike the other rounds' if labels[row] else "is empty"
        problems[row] = f'{table.place(row)}: column "{heading}" {fault}. Correct it, or remove a total or a note.'
    account = f'Rounds are labelled by "{heading}", and keep the order of the rows.'
    unsorted = Rounds(labels, codes if long else np.arange(len(table)), account, column, year_column, shared=long)
    if ranking is None and odd.any():  # The stray label is the fault to report.
        return unsorted
    if ranking is None:
        doubt = f'labels such as "{labels[0]:.40}" in "{heading}" do not say which round is later, so the order in time'
        return replace(unsorted, doubt=f"{doubt} is unknown. Put the oldest first, or give --round a column of dates.")
    times = ranking.keys[codes]
    if not (asked or long or ranking.dated or _direction(times, owners)):  # Such as weeks 51, 52, 1, 2.
        warn(f'{table.source}: "{heading}" rises and falls, so rounds keep their order. To sort by it, give --round.')
        return unsorted
    if not ranking.dated and _wraps(times[owners == owners[0]]):
        warn(f'{table.source}: "{heading}" starts again from a lower number, and is sorted. If so, add a year column.')
    if long:  # One round may be spelt in two ways, as 7 and 07.
        labels = pd.Series(distinct).groupby(ranking.keys, dropna=False).transform("first").to_numpy(object)[codes]
    with_year = "" if year_column is None else f' and "{table.names[year_column]}"'
    account = f'Rounds are ordered by "{heading}"{with_year}, read as {ranking.meaning}.'
    return Rounds(labels, np.nan_to_num(times), account, column, year_column, shared=True)


def _settled(table: Table, heading: str, readings: list[Ranking], codes: Array, owners: Array) -> Ranking | None:
    """Of readings that disagree, take the one by which the file is sorted."""
    in_step = readings if len(readings) < 2 else [one for one in readings if _direction(one.keys[codes], owners)]
    if len(in_step) != min(len(readings), 1):
        meanings = " or ".join(one.meaning.removeprefix("dates, ").replace(" first", "-first") for one in readings)
        raise table.complaint(f'the dates in "{heading}" could be {meanings}. Write 2024-12-31.')
    return in_step[0] if in_step else None


def _direction(times: Array, owners: Array) -> int:
    """Return 1 if no group's times ever fall down the rows, -1 if they never rise, and otherwise 0."""
    order = np.argsort(owners, kind="stable")
    steps = np.diff(times[order])[np.diff(owners[order]) == 0]
    return 1 if not np.any(steps < 0) else 0 if np.any(steps > 0) else -1


def _repeats(codes: Array, table: Table, column: int, owners: Array) -> Array:
    repeats = pd.Index(owners * (codes.max() + 1) + codes).duplicated()
    return repeats & (table.labels(column) != "") if repeats.any() else repeats


def _warn_of_repeat(table: Table, column: int, row: Any) -> None:
    warn(
        f'{table.place(row)}: {table.names[column]} "{table.labels(column)[row]}" comes again. Every row counts as a '
        "round of its own; give --by for several stores, --good for a row per good, or --sum-lines to add them up."
    )


def _with_years(table: Table, column: int) -> tuple[Array, Array, int | None]:
    """Code a column. Weeks, months or quarters of the year are joined with a year column, as in 2024-09."""
    codes, labels = table.coded(column)
    year_column = table.find("year")
    if year_column is None or folded(table.names[column]) in ("year", "day", "time"):
        return codes, labels, None
    years, readings = table.labels(year_column), rankings(labels)
    if not readings or readings[0].dated or np.nanmax(readings[0].keys) > _MOST_WEEKS or len(set(years) - {""}) < 2:
        return codes, labels, None
    joined = [
        f"{year}-{number:02.0f}" if number == number and re.fullmatch(r"\d{4}", year) else text
        for year, number, text in zip(years, readings[0].keys[codes], labels[codes])
    ]
    codes, distinct = pd.factorize(np.array(joined, object))
    return codes, np.asarray(distinct, object), year_column


def _wraps(keys: Array) -> bool:
    """Say whether numbers rise, drop once below the first, and rise again, as weeks 51, 52, 1, 2 do."""
    keys = pd.unique(keys)
    return len(keys) > 3 and np.sum(np.diff(keys) < 0) == 1 and keys[-1] < keys[0] and np.max(keys) <= _MOST_WEEKS


def _by_line(table: Table) -> Rounds:
    word = "line" if table.header_line else "row"
    labels = np.array([f"{word} {line}" for line in table.lines], object)
    account = "Rounds keep the order of the rows; --round names a column to sort by."
    return Rounds(labels, np.arange(len(table)), account)
