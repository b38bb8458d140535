"""The ways in which labels can be read as moments: dates, weeks, months or quarters of a year, and plain numbers."""

import re
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.support.errors import InputError

Period = Literal["day", "week", "month", "quarter", "year"]
MOST_WEEKS = 53
FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
DATES = "dates"
_PARTS: dict[Period, int] = {"quarter": 4, "month": 12, "week": MOST_WEEKS + 1}
"""How many of each a year can have. Some calendars have a week 0."""
_FOUR_WEEK_PERIODS = 13
_USUAL = 0.7
"""A reading must explain more than this share of the labels. The rest are strays, such as a note."""
_MONTH_FORMATS = ("%b %Y", "%B %Y", "%b %y", "%B %y", "%m %y", "%Y %b", "%Y %B", "%b", "%B")
_DIGITS_WITH_A_CENTURY = ("%d%m%Y", "%m%d%Y", "%m%Y")
_SIX_DIGITS = ("%y%m%d", "%d%m%y", "%m%d%y")
_FULL_DATE = re.compile(r"\d+\D+\d+\D+\d+|\d+\W*[a-z]{3,}\W*\d+|[a-z]{3,}\W*\d+\D+\d{4}", re.IGNORECASE)
_YEAR_FIRST = r"^(?P<year>\d{4})(?P<letters>\D+)(?P<part>\d{1,2})$"
_YEAR_LAST = r"^(?P<letters>[A-Za-z]{0,4})\W?(?P<part>\d{1,2})\D+(?P<year>(?:19|20)\d\d)$"
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d:?\d\d)$"


@dataclass(frozen=True)
class Ranking:
    """One way to read labels: a key per label, which is NaN for a stray."""

    keys: Array
    meaning: str
    dated: bool = True
    """Whether the keys are days since 1970. Other numbers may start again, as the weeks of a year do."""
    unit: Period | None = None
    """The part of a year that each label names, if any."""


def ordinals(days: Array, unit: str) -> Array:
    """Number the periods in which some days lie."""
    return pd.PeriodIndex.from_ordinals(np.floor(days).astype(int), freq="D").asfreq(FREQUENCIES[unit]).asi8


def first_days(periods: Array, unit: str) -> Array:
    return pd.PeriodIndex.from_ordinals(periods.astype(int), freq=FREQUENCIES[unit]).asfreq("D", "start").asi8


def rankings(labels: Any, date_format: str | None = None, unit: Period | None = None) -> list[Ranking]:
    """Return the plausible readings of distinct labels. ``unit`` settles whether 2024-03 is a month or a week."""
    if date_format is None and all(label.isdecimal() for label in labels):
        return _digits(np.asarray(labels, object), unit)
    texts = pd.Series(labels, dtype=object)
    if date_format is not None:
        typed = pd.to_datetime(
            texts.where(texts.str.match(r"\d{4}-\d\d-\d\d")), format="ISO8601", errors="coerce", utc=True
        )
        days = _by_format(texts, date_format)
        days = np.where(np.isnan(days), _days(typed), days)  # A spreadsheet's own dates have no spelling.
        return [Ranking(days, DATES)] if _usual(days) else []
    numbers, periods = _numbers(texts), _periods(texts, unit)
    if numbers and periods and np.isnan(periods[0].keys).sum() > np.isnan(numbers[0].keys).sum():
        return numbers  # As 2022, 2022.25, 2022.5.
    if periods:
        return periods + (numbers if texts.str.match(r"\d{4}\.").any() else [])
    if numbers and not texts.str.fullmatch(r"0\d\.\d\d").any():  # No number is written 01.24.
        return numbers
    return _months(texts) or numbers or _dates(texts)


def _usual(keys: Array | pd.Series) -> bool:
    return bool(np.mean(pd.notna(keys)) > _USUAL)


def _days(dates: pd.Series) -> Array:
    moments = dates.dt.tz_localize(None).to_numpy("datetime64[us]")  # Nanoseconds reach only from 1677 to 2262.
    return (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def _by_format(texts: pd.Series, date_format: str) -> Array:
    try:
        width = len(pd.Timestamp("2000-12-31").strftime(date_format))
        texts = texts.where(~texts.str.isdecimal(), texts.str.zfill(width))  # As a number, 01022024 loses its 0.
        if re.search("%[UVW]", date_format) and not re.search("%[aAuw]", date_format):
            texts += " 1"  # Without a weekday, the week would be ignored.
            date_format += " %u" if "%V" in date_format else " %w"
        if date_format.endswith("%z") and (local := _local(texts)) is not texts:
            texts, date_format = local, date_format.removesuffix("%z").rstrip()
        return _days(pd.to_datetime(texts, format=date_format, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise InputError(f'should be a format such as "%d%m%Y" ({error})', "date_format") from None


def _local(texts: pd.Series) -> pd.Series:
    """A shop's day goes by its own clock. Only the hour that a change of clocks repeats needs the zone."""
    local = texts.str.replace(_ZONE, r"\1", regex=True)
    return local if local.is_unique and not local.equals(texts) else texts


def _digits(labels: Array, unit: Period | None) -> list[Ranking]:
    numbers = labels.astype(float)
    plain = [Ranking(numbers, "numbers", dated=False)]
    if numbers.min() < 1000 or numbers.max() >= 1e8:
        return plain

    def dates(*forms: str) -> list[Ranking]:
        texts = pd.Series(labels, dtype=object)
        readings = {form: _by_format(texts, form) for form in forms if np.isfinite(_by_format(texts[:99], form)).all()}
        return [Ranking(days, f"dates, {form}") for form, days in readings.items() if np.isfinite(days).all()]

    if _are_years(numbers // 10_000) and (readings := dates("%Y%m%d")):
        return readings
    if readings := _year_codes(numbers, unit):
        return readings
    days, years = np.divmod(numbers, 10_000)
    if _are_years(years) and len(set(days)) > len(set(years)) and (readings := dates(*_DIGITS_WITH_A_CENTURY)):
        return readings
    return plain + (dates(*_SIX_DIGITS) if numbers.min() > 1e4 and 1e5 < numbers.max() < 1e6 else [])


def _are_years(numbers: Array) -> bool:
    return bool(numbers.min() >= 1900 and numbers.max() < 2100)


def _year_codes(numbers: Array, unit: Period | None) -> list[Ranking]:
    """As 202452. Codes such as 20244, 2452 or 12452 are known by their jump from a year's end to the next year."""
    years, parts = np.divmod(numbers, 100)
    if _are_years(years) and parts.max() <= MOST_WEEKS:
        return [_parts_of_years(years, parts, unit)]
    for base, lengths in ((100, (12, 13, 52, 53)), (10, (4,))):
        years, parts = np.divmod(numbers, base)
        ended = parts[years < years.max()]
        if len(ended) and parts.min() > 0 and ended.max() in lengths and parts.max() <= max(ended.max(), lengths[-1]):
            if base == 10 and _are_years(years):
                return [_parts_of_years(years, parts, "quarter")]
            if base == 100 and np.ptp(years) < len(set(years)):
                return [_parts_of_years(years - years.min() + 2000 + years.min() % 100, parts, unit)]
    return []


def _parts_of_years(years: Array, parts: Array, unit: Period | None) -> Ranking:
    keys, known = np.full(len(years), np.nan), np.isfinite(years + parts)
    years, parts = years[known].astype(int), parts[known].astype(int)
    count = parts.max() - min(parts.min(), 1) + 1
    if unit is None and count == _FOUR_WEEK_PERIODS and np.ptp(years):
        keys[known] = _mondays(years, 4 * parts - 3)
        return Ranking(keys, "four-week periods of a year")
    if unit is None and count == 2 and np.ptp(years):
        keys[known] = first_days((years - 1970) * _PARTS["quarter"] + 2 * (parts - 1), "quarter")
        return Ranking(keys, "halves of a year")
    if unit not in _PARTS or count > _PARTS[unit]:
        unit = next(name for name, most in _PARTS.items() if count <= most)
    keys[known] = (
        _mondays(years, parts) if unit == "week" else first_days((years - 1970) * _PARTS[unit] + parts - 1, unit)
    )
    return Ranking(keys, f"{unit}s of a year", unit=unit)


def _mondays(years: Array, weeks: Array) -> Array:
    """Count back from the last label, as an ISO week. A year has a week 0 or 53 only where the labels show one."""
    places = years - years.min()
    first, last = np.ones(places.max() + 1, int), np.full(places.max() + 1, MOST_WEEKS - 1)
    np.minimum.at(first, places, weeks)
    np.maximum.at(last, places, weeks)
    running = np.cumsum(last - first + 1)[places] - last[places] + weeks
    fourth_of_january = first_days(np.array([years.max() - 1970]), "year") + 3  # It is always in week 1.
    latest = ordinals(fourth_of_january, "week") + weeks[running.argmax()] - 1
    return first_days(latest + running - running.max(), "week")


def _numbers(texts: pd.Series) -> list[Ranking]:
    """As 7, 1,007 or w7."""
    numbers = pd.to_numeric(texts.str.replace(r"^[A-Za-z]+[ _]?(?=\d+$)|,(?=\d{3}\b)", "", regex=True), errors="coerce")
    if _usual(numbers) and texts[numbers.notna()].str.lower().str.extract(r"^([a-z]*)")[0].nunique() == 1:
        return [Ranking(numbers.to_numpy(float), "numbers", dated=False)]
    return []


def _periods(texts: pd.Series, unit: Period | None) -> list[Ranking]:
    """As 2024-03, 2024Q1, 2024-W09, 03.2024 or Q1 2024."""
    whole = texts.str.replace(r"^(\d{1,2}\.(?:199|20\d))$", r"\g<1>0", regex=True)  # As a float, 3.2020 is 3.202.
    named_month = texts.str.contains(_MONTH_NAME)  # Then the number is a day.
    for pattern in (_YEAR_FIRST, _YEAR_LAST):
        fields = whole.str.extract(pattern)
        parts = fields["part"].astype(float)
        if _usual(parts := parts.where((parts <= MOST_WEEKS) & ~named_month)):
            letters = "".join(fields["letters"].dropna()).lower()
            unit = next((name for name in _PARTS if name[0] in letters), unit)
            return [_parts_of_years(fields["year"].astype(float).to_numpy(), parts.to_numpy(), unit)]
    return []


def _months(texts: pd.Series) -> list[Ranking]:
    spaced = texts.str.replace(r"[\W_]+", " ", regex=True).str.strip()
    readings = {form: pd.to_datetime(spaced, format=form, errors="coerce", utc=True) for form in _MONTH_FORMATS}
    for form, months in sorted(readings.items(), key=lambda reading: -reading[1].count()):
        if _usual(months) and not ("%y" in form and _like_days(months)):
            dated = "y" in form.lower()
            return [Ranking(_days(months) if dated else months.dt.month.to_numpy(float), "months", dated, "month")]
    return []


def _like_days(months: pd.Series) -> bool:
    """Tell "Dec 24" as a day from a year: monthly data leave few months out between their first and last."""
    years = months.dropna().dt.year
    span = 12 * (years.max() - years.min() - 1)
    return bool(years.between(2001, 2031).all() and span > min(2 * len(years), 300))


def _dates(texts: pd.Series) -> list[Ranking]:
    """Let pandas read each label by itself: one format for all would be guessed from the first cell alone."""
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)  # A weekly Period.
    texts = _local(texts)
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
    readings = {DATES: plain}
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
    return [
        Ranking(_days(dates), meaning) for meaning, dates in readings.items() if dates.count() == most and _usual(dates)
    ]
