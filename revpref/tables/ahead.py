"""Placing the rounds of a plan on the calendar of the history that it follows."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.tables.calendar import Calendar, calendar_of, first_calendar, odd_jump, weekday, with_year
from revpref.tables.dates import DATES, MOST_WEEKS, Period, Ranking, rankings
from revpref.tables.sales import Source

_SOME_YEAR = "2000"


def rounds_ahead(origin: Source, labels: Array, years: Array | None, unit: Period | None) -> Array | None:
    """Count the rounds from the last one of a twin's ``origin`` to each label. None if the labels do not say.

    Labels that are weeks, months or quarters may have ``years``, and a heading that names their ``unit``. Twins of
    earlier releases have no calendar.
    """
    if not len(origin.rounds):
        return None
    stored, answers = origin.calendar or Calendar(), []
    for past, planned in _readings(stored, *_with_years(stored, list(origin.rounds), labels, years, unit), unit):
        if np.any(np.diff(past.keys) < 0):
            continue
        same = past.dated == stored.dated and (stored.stated or stored.meaning in (DATES, past.meaning))
        calendar = stored if same else calendar_of(past) if origin.calendar else first_calendar(past)
        keys = np.r_[past.keys, planned.keys]
        if calendar.dated and calendar.unit == "week" and planned.unit is None:
            keys = keys + _days_to_align_weeks(past.keys, planned.keys, origin.round or "")
        numbers = calendar.numbers(keys)
        ahead = numbers[len(past.keys) :] - numbers[len(past.keys) - 1]
        answers.append((not same, ahead, None if calendar.dated else odd_jump(calendar, keys)))
    if not answers:
        return None
    rank, ahead, jump = min(answers, key=lambda answer: (answer[0], np.abs(answer[1] - 1).max()))
    if any(other[0] == rank and not np.array_equal(other[1], ahead) for other in answers):
        warn(f'the plan\'s "{labels[0]:.40}" can be read in two ways, and the nearer is taken. Write 2024-12-31.')
    if jump:
        warn(f"with the plan, {jump}. If a new year starts there, label the rounds by dates.")
    return ahead


def _days_to_align_weeks(past: Array, planned: Array, heading: str) -> int:
    """Return the shift after which the history's weeks run from Monday to Sunday. Its dates start or end them."""
    day, later = int(weekday(past[-1:])[0]), np.floor(planned[planned >= past[-1] + 1]) - np.floor(past[-1])
    if re.search("end", heading, re.IGNORECASE):
        starts = False
    elif re.search("start|begin|commenc", heading, re.IGNORECASE) or day == 0 or not len(later):
        starts = True
    elif later.min() < 14:  # A plan starts with the next week, and not with one that was seen.
        starts = later.min() >= 7
    else:  # It names its weeks by their other end.
        starts = later.min() % 7 > 3
    return -day if starts else 6 - day


def _with_years(
    calendar: Calendar, known: list[str], labels: Array, years: Array | None, unit: Period | None
) -> tuple[list[str], list[str]]:
    """Give years to whichever side lacks them. A plan's bare week is the next one of that number."""
    year = calendar.year or (_SOME_YEAR if calendar.meaning == "months" and years is None else None)
    dated, planned = known, list(labels)
    if year and (past := _bare_parts(known)) is not None:
        dated = [with_year(year, part) for part in past]
    if not (readings := [one for one in _complete(dated, calendar.date_format, calendar.label_unit) if one.dated]):
        return known, planned
    if (parts := _bare_parts(labels)) is not None:
        if years is None and (last := _year_and_part(dated[-1], readings[0], unit or calendar.label_unit)):
            years = last[0] + (parts <= last[1])
        planned = planned if years is None else [*map(with_year, years, parts)]
    is_dated = any(one.dated for one in _complete(planned))
    return (
        (dated, planned)
        if is_dated and (calendar.year or parts is not None or dated is known)
        else (known, list(labels))
    )


def _year_and_part(label: str, reading: Ranking, unit: Period | None) -> tuple[int, int] | None:
    """Return those of a history's last round."""
    if spelt := re.fullmatch(r"(\d{4})\D+(\d\d?)", label):
        return int(spelt[1]), int(spelt[2])
    day = pd.Period(ordinal=int(reading.keys[-1]), freq="D")
    if unit == "week":
        return day.start_time.isocalendar()[:2]
    return None if unit is None else (day.year, getattr(day, unit))


def _bare_parts(labels: Sequence[str] | Array) -> Array | None:
    """Return the numbers of labels that could be weeks, months or quarters of some year."""
    return next((one.keys for one in _complete(labels) if not one.dated and one.keys.max() <= MOST_WEEKS), None)


def _complete(
    labels: Sequence[str] | Array, date_format: str | None = None, unit: Period | None = None
) -> list[Ranking]:
    """Return the readings that leave no label out, with a key for each."""
    codes, distinct = pd.factorize(np.array(labels, object))
    readings = rankings(np.asarray(distinct, object), date_format, unit)
    return [replace(one, keys=one.keys[codes]) for one in readings if np.isfinite(one.keys).all()]


def _readings(
    calendar: Calendar, known: list[str], planned: list[str], named: Period | None
) -> list[tuple[Ranking, Ranking]]:
    """Read a history and a plan as one column or else, if both are dated, each in its own spelling."""
    form = calendar.date_format
    together = _complete(known + planned, form, calendar.label_unit or named)
    if any(one.dated for one in together) or (together and not calendar.dated):
        return [
            (replace(one, keys=one.keys[: len(known)]), replace(one, keys=one.keys[len(known) :])) for one in together
        ]
    pairs = []
    for past in _complete(known, form, calendar.label_unit):
        unit = named or calendar.label_unit or calendar_of(past).unit
        futures = (form and _complete(planned, form)) or _complete(planned, None, unit)
        pairs += [(past, future) for future in futures if past.dated and future.dated]
    return pairs
