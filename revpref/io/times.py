"""Ranking the labels of rounds: numbers, weeks or months of a year, and dates."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from revpref.support.arrays import Array

_USUAL = 0.7
"""A reading must explain more than this share of the labels. The rest are strays, such as a note."""
_MONTH_FORMATS = ("%b %Y", "%B %Y", "%b %y", "%B %y", "%m %y", "%Y %b", "%Y %B", "%b", "%B")
_FULL_DATE = re.compile(r"\d+\D+\d+\D+\d+|\d+\W*[a-z]{3,}\W*\d+|[a-z]{3,}\W*\d+\D+\d{4}", re.IGNORECASE)
_YEAR_FIRST = r"^(?P<year>\d{4})\D+(?P<part>\d{1,2})$"
_YEAR_LAST = r"^[A-Za-z]{0,4}\W?(?P<part>\d{1,2})\D+(?P<year>(?:19|20)\d\d)$"
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_MOST_WEEKS = 53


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
    return (
        years * max(parts.max() - min(parts.min(), 1) + 1, 4 if parts.max() <= 4 else 12 if parts.max() <= 12 else 52)
        + parts
    )


def _usual(keys: Array | pd.Series) -> bool:
    return bool(np.mean(pd.notna(keys)) > _USUAL)


def _distinct(found: list[Ranking]) -> list[Ranking]:
    orders: dict[bytes, Ranking] = {}
    for ranking in found:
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
            return [Ranking((months.dt.month + 12 * months.dt.year * dated).to_numpy(float), "months", dated)]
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
    return [
        Ranking(((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(float), meaning)
        for meaning, dates in usable.items()
    ]
