"""The labels of a table's rounds, and their order in time."""

import itertools
import re
import warnings
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from revpref.io.tables import Table, folded
from revpref.support.arrays import Array
from revpref.support.errors import warn

_NAMES = ("round", "week", "date", "period")
_COARSE_NAMES = ("time", "day", "month", "quarter", "year")
"""These may repeat without a fault, as the year of quarterly data does."""
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average)\b.*", re.IGNORECASE)
_MONTH_FORMATS = ("%b %Y", "%B %Y", "%m %Y", "%b %y", "%Y %b", "%Y %B", "%b", "%B")
_FULL_DATE = re.compile(r"\d+\D+\d+\D+\d+|\d+\W*[a-z]{3,}\W*\d+|[a-z]{3,}\W*\d+\D+\d{4}", re.IGNORECASE)


def read_rounds(
    table: Table, name: str | None, long: bool, owners: Array, problems: dict[Any, str]
) -> tuple[Array, Array]:
    """Return each row's label and a number that sorts it in time. Rows with a bad label join ``problems``."""
    column = table.require(name) if name else table.find(*_NAMES, *_COARSE_NAMES)
    if column is None:
        column = _likeliest_column(table)
    if column is None and long:
        column = table.require("round")
    if column is None:
        return _by_line(table)
    codes, distinct = table.coded(column)
    codes, distinct = _with_years(table, column, codes, distinct)
    labels, heading = distinct[codes], table.names[column]
    if not long and (repeats := pd.Index(owners * len(distinct) + codes).duplicated() & (distinct != "")[codes]).any():
        if name or folded(heading) not in _COARSE_NAMES:
            row = np.argmax(repeats)
            warn(
                f'{table.place(row)}: {heading} "{labels[row]}" comes again. Every row counts as a round of its '
                "own; give --by for several stores, or --good for a row per good."
            )
        if not name:
            return _by_line(table)

    def in_step(keys: Array) -> bool:
        order = np.argsort(owners, kind="stable")
        steps = np.diff(keys[codes[order]])[np.diff(owners[order]) == 0]
        return not (np.any(steps > 0) and np.any(steps < 0))

    readings, dated = _readings(distinct)
    if len(readings) == 2 and not np.array_equal(readings[0], readings[1], equal_nan=True):
        readings = [keys for keys in readings if in_step(keys)]
        if len(readings) != 1:
            raise table.complaint(f'the dates in "{heading}" could be day-first or month-first. Write 2024-12-31.')
    odd = np.array([not text or bool(_SUMMARY.fullmatch(text)) for text in distinct])
    for row in np.flatnonzero((odd | np.isnan(readings[0]) if readings else odd)[codes]):
        found = f'is "{labels[row]:.40}", unlike the other rounds' if labels[row] else "is empty"
        problems[row] = f'{table.place(row)}: column "{heading}" {found}. Correct it, or remove a total or a note.'
    if readings and not (name or long or dated or in_step(readings[0])):  # Such as weeks 51, 52, 1, 2.
        warn(f'{table.source}: "{heading}" rises and falls, so rounds keep their order. To sort by it, give --round.')
        readings = []
    elif readings and not dated and _wraps(readings[0][codes[owners == owners[0]]]):
        warn(f'{table.source}: "{heading}" starts again from a lower number, and is sorted. If so, add a year column.')
    return labels, (np.nan_to_num(readings[0])[codes] if readings else codes if long else np.arange(len(table)))


def _likeliest_column(table: Table) -> int | None:
    words = [set(folded(name).split("_")) for name in table.names]
    named = (k for k, own in enumerate(words) if own & {"week", "date", "month"} and not own & {"p", "q"})
    typed = (k for k, cells in enumerate(table.columns) if isinstance(cells[0], date | np.datetime64))
    return next(itertools.chain(named, typed), None)


def _with_years(table: Table, column: int, codes: Array, labels: Array) -> tuple[Array, Array]:
    """Join weeks, months or quarters of the year with a year column, into labels such as 2024-09."""
    year = table.find("year")
    if year is None or folded(table.names[column]) in ("year", "day", "time"):
        return codes, labels
    years, (readings, dated) = table.labels(year), _readings(labels)
    if not readings or dated or np.nanmax(readings[0]) > 53 or len(set(years) - {""}) < 2:
        return codes, labels
    within = readings[0][codes]
    joined = [
        f"{own}-{number:02.0f}" if number == number and re.fullmatch(r"\d{4}", own) else label
        for own, number, label in zip(years, within, labels[codes])
    ]
    codes, distinct = pd.factorize(np.array(joined, object))
    return codes, np.asarray(distinct, object)


def _wraps(keys: Array) -> bool:
    """Say whether numbers rise, drop once below the first, and rise again, as weeks 51, 52, 1, 2 do."""
    keys = pd.unique(keys)
    return len(keys) > 3 and np.sum(np.diff(keys) < 0) == 1 and keys[-1] < keys[0] and np.max(keys) <= 53


def _by_line(table: Table) -> tuple[Array, Array]:
    word = "line" if table.header_line else "row"
    return np.array([f"{word} {line}" for line in table.lines], object), np.arange(len(table))


def _readings(labels: Array) -> tuple[list[Array], bool]:
    """Return the ways to rank the labels, with NaN for strays, and whether they are dates. May be none."""

    def usual(keys: Any) -> bool:
        return bool(pd.notna(keys).mean() > 0.7)

    if all(label.isdecimal() for label in labels):
        return [labels.astype(float)], False
    texts = pd.Series(labels, dtype=object)
    numbers = pd.to_numeric(texts.str.replace(r"^[A-Za-z]+[ _]?(?=\d+$)|,(?=\d{3}\b)", "", regex=True), errors="coerce")
    if usual(numbers) and texts[numbers.notna()].str.extract(r"^([A-Za-z]*)")[0].nunique() == 1:
        return [numbers.to_numpy(float)], False
    periods = texts.str.extract(r"^(\d{4})\D+(\d{1,2})$").astype(float)  # As 2024-03, 2024Q1 or 2024-W09.
    if usual(periods[0]):
        return [(100 * periods[0] + periods[1]).to_numpy()], True
    spaced = texts.str.replace(r"[\W_]+", " ", regex=True).str.strip()
    for form in _MONTH_FORMATS:
        months = pd.to_datetime(spaced, format=form, errors="coerce")
        if usual(months) and not ("%y" in form and _like_days(months)):
            dated = "y" in form.lower()
            return [(months.dt.month + 100 * months.dt.year * dated).to_numpy(float)], dated
    if np.mean([bool(_FULL_DATE.search(text)) for text in texts]) <= 0.7:
        return [], False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns whenever it has to guess a format.
        orders = (False,) if texts.str.match(r"\d{4}").any() else (False, True)
        dates = [pd.to_datetime(texts, dayfirst=day_first, errors="coerce", utc=True) for day_first in orders]
    most = max(reading.count() for reading in dates)
    return [reading.rank().to_numpy() for reading in dates if reading.count() == most and usual(reading)], True


def _like_days(months: pd.Series) -> bool:
    """Tell "Dec 24" as a day from a year: monthly data leave few months out between their first and last."""
    years = months.dropna().dt.year
    span = 12 * (years.max() - years.min() - 1)
    return bool(years.between(2001, 2031).all() and span > min(2 * len(years), 300))
