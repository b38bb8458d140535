"""What a round is. One calendar numbers the rounds of a history, and those of every plan that follows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from revpref.support import limits
from revpref.support.arrays import Array
from revpref.tables.dates import MOST_WEEKS, Period, Ranking, first_days, ordinals

DAYS: dict[Period, float] = {"year": 365.25, "quarter": 365.25 / 4, "month": 365.25 / 12, "week": 7.0, "day": 1.0}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CYCLES = np.array([7, 14, 28, DAYS["month"], DAYS["quarter"], DAYS["year"] / 2, DAYS["year"]])
"""The days after which a pattern of sales may repeat."""
_LENGTH_TOLERANCE = 0.05
_COMMON = 0.1
"""A step between rounds, or a weekday, that is rarer than this is an exception."""
_SURELY_OPEN = 5
_WELL_FILLED = 0.6


@dataclass(frozen=True, kw_only=True)
class Calendar:
    """Turns the keys of a ``Ranking`` into the numbers of rounds. A twin keeps that of its history."""

    dated: bool = False
    unit: Period | None = None
    """The period that holds each date. Without one, the keys are taken as they are."""
    step: float = 1.0
    """How many units lie between one round and the next."""
    even: bool = True
    """If not, each gap counts as the nearest whole number of steps, and at least one."""
    weekdays: Sequence[int] = ()
    """For days: those on which the shop opens, from Monday as 0, unless it does on all."""
    skips_closed: bool = False
    """Whether only those days have numbers."""
    stated: bool = False
    """Whether the user gave the unit."""
    meaning: str = ""
    date_format: str | None = None
    label_unit: Period | None = None
    """These three say how the history's labels were read."""
    year: str | None = None
    """The one year of a history whose labels are weeks, months or quarters."""

    def positions(self, keys: Array) -> Array:
        if not (self.dated and self.unit):
            return keys
        if not (self.skips_closed and self.weekdays):
            return ordinals(keys, self.unit).astype(float)
        around = np.r_[self.weekdays[-1] - 7, self.weekdays, self.weekdays[0] + 7]
        return len(self.weekdays) * ordinals(keys, "week") + np.interp(weekday(keys), around, np.arange(len(around)))

    def numbers(self, keys: Array) -> Array:
        """Number rounds from 1, counting those that are missing between them."""
        distinct = np.unique(keys)
        gaps = np.diff(self.positions(distinct)) / self.step
        steps = gaps if self.even else np.maximum(np.round(gaps), gaps > 0)
        return np.cumsum(np.r_[1.0, steps])[np.searchsorted(distinct, keys)]

    def missing(self, keys: Array, owners: Array) -> int:
        """Count the rounds that lie between those of each group, whose rows are together and in time order."""
        gaps = np.diff(replace(self, skips_closed=True).numbers(keys))
        return int(np.sum(np.ceil(gaps[(gaps > 1) & (owners[1:] == owners[:-1])] - 1e-9) - 1))

    def between(self, keys: Array) -> Array:
        """Return the keys of the rounds that are missing between those of one group. The calendar is even."""
        weekdays = (self.dated and self.unit == "day" and _open_days(np.unique(np.floor(keys)))) or self.weekdays
        held = replace(self, skips_closed=False).positions(keys)
        limits.GROUP_ROUNDS.check(int(np.ptp(held) / self.step))
        absent = np.setdiff1d(np.arange(held[0], held[-1], self.step), held)
        absent = first_days(absent, self.unit) if self.dated and self.unit else absent
        return absent[np.isin(weekday(absent), weekdays)] if weekdays and self.step == 1 else absent

    def labels(self, keys: Array) -> Array:
        """Name each round by its first day, or by its number."""
        if self.dated and self.unit:
            days = first_days(ordinals(keys, self.unit), self.unit)
            return days.astype("datetime64[D]").astype(str).astype(object)
        return np.array([f"{key:.15g}" for key in keys], object)

    def describe(self) -> str:
        if not self.even:
            if not self.dated:
                return f"Rounds are about {self.step:.3g} apart"
            length = pd.Timedelta(days=self.step * DAYS[self.unit or "day"]).round("s")
            apart = f"{length.days} days" if length.days > 1 else f"{length / pd.Timedelta(minutes=1):,.0f} minutes"
            return f"Rounds are about {apart} apart, and --period would state their length"
        if self.unit is None:
            return f"A round is a step of {self.step:g}"
        length = f"a {self.unit}" if self.step == 1 else f"{self.step:g} {self.unit}s"
        if self.weekdays:
            names = ", ".join(_WEEKDAYS[day][:3] for day in self.weekdays)
            length += f", on {names} only" if self.skips_closed else f", with sales on {names}"
        return f"A round is {length}"


def weekday(days: Array) -> Array:
    return (np.floor(days).astype(int) + 3) % 7  # 1970 began on a Thursday.


def calendar_of(
    ranking: Ranking, owners: Array | None = None, period: Period | None = None, season: float | None = None
) -> Calendar:
    """Find the calendar of rows that have these keys and belong to these groups. A stated ``period`` is believed."""
    keys, unit = ranking.keys, period or ranking.unit
    if ranking.dated and unit is None:
        unit = _unit(keys, np.zeros(len(keys), int) if owners is None else owners)
    calendar = Calendar(
        dated=ranking.dated, unit=unit, stated=period is not None, meaning=ranking.meaning, label_unit=ranking.unit
    )
    positions = np.unique(calendar.positions(np.unique(keys)))
    gaps = np.diff(positions)
    if ranking.dated and unit == "day" and (weekdays := _open_days(positions)):
        calendar = replace(calendar, weekdays=weekdays, skips_closed=_counts_open_days(season, len(weekdays)))
        if len(positions) > _WELL_FILLED * len(weekdays) * np.ptp(positions) / 7:
            return calendar
    if not len(gaps) or (period and ranking.dated):
        return calendar
    if not (ranking.dated and unit is None) and np.all(gaps % 1 == 0) and gaps.max() < 2**53:
        step = np.gcd.reduce(gaps.astype(int))
        if np.mean(gaps == step) >= _COMMON:
            step = 1 if period else step
            return replace(calendar, step=float(step), weekdays=calendar.weekdays if step == 1 else ())
    return replace(calendar, step=float(np.median(gaps)), even=False, weekdays=())


def _unit(days: Array, owners: Array) -> Period | None:
    """Return the longest period that the dates of each group keep step with. Several times in a day have none."""
    order = np.lexsort((days, owners))
    days, follows = days[order], np.diff(owners[order]) == 0
    if not (follows := follows & (np.diff(days) > 0)).any():
        follows = np.diff(days := np.unique(days)) > 0
    gaps = np.diff(np.floor(days))[follows]
    if not len(gaps):
        return "day"
    for unit, length in DAYS.items():
        steps = np.diff(ordinals(days, unit))[follows]
        in_step = steps.all() and np.array_equal(np.round(gaps / length), steps)
        if in_step and abs(gaps.sum() / steps.sum() / length - 1) < _LENGTH_TOLERANCE:
            return unit
    return None


def _open_days(days: Array) -> tuple[int, ...]:
    """Return the weekdays that have rounds, if there are several and it is no accident that others have none."""
    counts, weeks = np.bincount(weekday(days), minlength=7), (np.ptp(days) + 1) / 7
    is_open = counts > _COMMON * counts.max()
    sure = counts[is_open].mean() >= max(2, min(_SURELY_OPEN, np.floor(weeks)))
    return tuple(np.flatnonzero(is_open).tolist()) if sure and 1 < is_open.sum() < 7 else ()


def _counts_open_days(season: float | None, open_days: int) -> bool:
    """On weekdays alone, a season of 5 is a week, and so is one of 7. Take the count that gives a usual cycle."""
    if not season:
        return False
    in_days, in_open_days = (np.abs(np.log(days / _CYCLES)).min() for days in (season, season * 7 / open_days))
    return bool(in_open_days < in_days - 1e-9)


def odd_jump(calendar: Calendar, keys: Array) -> str | None:
    """Describe a jump in plain numbers that looks like a new year's: it is long, and lands on a number like 201."""
    if calendar.dated:
        return None
    keys = np.unique(keys)
    gaps = np.diff(keys) / calendar.step
    jumps = np.flatnonzero(gaps > MOST_WEEKS / 2)
    if not len(jumps) or np.mean(gaps == 1) < 0.5 or np.any(keys[jumps + 1] % 100 > 1):
        return None
    before, after = keys[jumps[0] : jumps[0] + 2]
    return f"the rounds jump from {before:.15g} to {after:.15g}, so {gaps[jumps[0]] - 1:,.0f} count as missing"


def with_year(year: Any, part: float) -> str:
    return f"{year}-{part:02.0f}"


def first_calendar(past: Ranking) -> Calendar:
    """Twins that keep no calendar were fitted with the median gap as a round."""
    calendar = calendar_of(past)
    gaps = np.diff(np.unique(calendar.positions(past.keys)))
    return replace(calendar, step=float(np.median(gaps)) if len(gaps) else 1.0, even=False, weekdays=())
