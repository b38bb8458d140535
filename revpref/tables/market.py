"""Prices and quantities by round, in wide or long layout, split by consumer or store."""

import fnmatch
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from revpref.core.covariates import Covariates, is_text
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, warn
from revpref.support.files import PathLike
from revpref.support.labels import folded
from revpref.tables.cells import is_broken
from revpref.tables.extras import Extra, note_blanks, read_extra, read_marks
from revpref.tables.gaps import warn_of_gaps, with_zeros
from revpref.tables.lines import TOTAL, Lines, is_named_total, note_total_rounds, total_good
from revpref.tables.rounds import Rounds, read_rounds
from revpref.tables.sales import Further, Group, Layout, Sales, Source, Stack, is_sound_stack, usable_rounds
from revpref.tables.table import BLANK, Numbers, Table, read_table

_MOST_ABSENCES = 5
_NEEDED = ("covariates", "instruments")
"""The further columns that need a value wherever a good is on sale."""


def matching(names: list[str], pattern: str) -> dict[str, tuple[str, int]]:
    """Map each good's folded name to its name and column. The good is what the wildcards match."""
    fixed = [k for k, letter in enumerate(pattern) if letter in "*?[]"]
    before, after = (fixed[0], len(pattern) - fixed[-1] - 1) if fixed else (0, 0)
    matches = {}
    for column, name in enumerate(names):
        if fnmatch.fnmatchcase(folded(name), folded(pattern)):
            good = name[before : len(name) - after] if fixed else "good"
            matches[folded(good)] = good, column
    return matches


def read_market(
    source: PathLike | pd.DataFrame,
    layout: Layout,
    further: Further,
    season: float | None,
    most_rounds: limits.Limit = limits.GROUP_ROUNDS,
) -> Sales:
    patterns = [
        layout.prices or ("price" if layout.good else "p_*"),
        layout.quantities or ("quantity" if layout.good else "q_*"),
    ]
    table = read_table(source, lambda names: all(matching(names, pattern) for pattern in patterns), layout.encoding)
    if not len(table):
        raise table.complaint("there are no rows.")
    if not matching(table.names, patterns[1]) and (column := table.find("chosen", "choice")) is not None:
        raise table.complaint(
            f'no column matches "{patterns[1]}". For one pick a round, give --choice {table.names[column]} (in Python, '
            "choice=). For amounts, give --quantities."
        )
    goods, columns = (
        ((), [table.require(name) for name in patterns]) if layout.good else _wide_columns(table, *patterns)
    )
    by, good, deflator = (table.require(name) if name else None for name in (layout.by, layout.good, layout.deflator))
    numbers = _numbers(table, columns, deflator, layout)
    problems = numbers.problems
    prices, quantities = (numbers.values.take(half, axis=1) for half in np.split(np.arange(len(columns)), 2))
    owners, names = (np.zeros(len(table), int), np.array([""], object)) if by is None else owners_in(table, by)
    rounds = read_rounds(table, layout, owners, problems, season)
    items = None
    if good is not None:
        codes, named = goods_in(table, good, problems)
        items = np.array(named, object)[codes]
    same = owners[1:] == owners[:-1]
    in_order = np.all((owners[1:] > owners[:-1]) | (same & (rounds.keys[1:] >= rounds.keys[:-1])))
    order = np.arange(len(owners)) if in_order else np.lexsort((rounds.keys, owners))
    ends = np.cumsum(np.bincount(owners))
    decimal = layout.decimal or ("," if numbers.mark == "," else None)
    extras = []
    for role, name in further.roles():
        if role == "sold_out":
            extra = read_marks(table, name, goods, problems)
        else:
            extra = read_extra(table, name, goods, decimal, problems, text={"costs": False, "segments": True}.get(role))
        extra = replace(extra, role=role)
        if role in _NEEDED:
            offered = (prices != 0) | (quantities != 0)
            note_blanks(table, extra, offered if extra.per_good or items is not None else np.array(True), problems)
        if role in _NEEDED and items is not None:  # It is per good if it ever differs within a round.
            lines = pd.DataFrame({"owner": owners, "round": rounds.labels, "value": extra.values[:, 0]})
            varies = lines[~extra.blank[:, 0]].drop_duplicates().duplicated(["owner", "round"]).any()
            extra = replace(extra, per_good=bool(varies))
        extras.append(extra)
    if deflator is not None:  # Groups may have indices with different bases, so each uses its own last one.
        with np.errstate(all="ignore"):
            prices = prices / numbers.values[:, -1:] * numbers.values[order[ends - 1], -1][owners, None]
    if items is None:
        note_total_rounds(table, quantities, owners, problems)
        sound = np.delete(np.arange(len(table)), list(problems)) if problems else slice(None)
        if (total := total_good(goods, prices[sound], quantities[sound])) is not None:
            raise table.complaint(f"\"{goods[total]}\" adds up the other goods' quantities. Remove a total's columns.")
    faults = {owners[row]: problems[row] for row in sorted(problems, reverse=True)}
    sorted_rows = slice(None) if in_order else order  # A sorted table, the usual one, is spared the copies.
    labels, times = rounds.labels[sorted_rows], rounds.times[sorted_rows]
    prices, quantities = prices[sorted_rows], quantities[sorted_rows]
    from_lines = items is not None or layout.sum_lines or layout.period is not None
    missing = 0 if rounds.calendar is None else rounds.calendar.missing(rounds.keys[sorted_rows], owners[sorted_rows])
    longest = np.diff(ends, prepend=0).max()
    if not rounds.shared and not from_lines:  # The groups are taken to end together.
        times = np.arange(1.0, len(order) + 1) - ends[owners[order]] + longest

    def completed(group: Group, rows: Array) -> Group:
        keys, listed = rounds.keys[rows], np.ones(group.prices.shape, bool)
        if from_lines:
            keys = keys[~pd.Index(group.rounds).duplicated()]
            group, listed = _from_lines(group, table, rows, items, layout, extras)
            if not rounds.shared:
                group = replace(group, times=np.arange(1.0 - len(group.rounds), 1.0) + longest)
        else:
            group = _with_extras(group, partial(_cells, rows, len(goods)), extras)
        if layout.gaps == "zero" and not group.problem:
            return with_zeros(group, listed, keys, rounds.calendar)
        return group

    groups: Sequence[Group] = Stack(names, np.r_[0, ends], labels, goods, prices, quantities, times, faults)
    if from_lines or extras or layout.gaps == "zero":
        groups = [own if own.problem else completed(own, rows) for own, rows in zip(groups, np.split(order, ends[:-1]))]
    if from_lines or missing:
        warn_of_gaps(table.source, groups, layout, rounds.calendar)
    most_rounds.check(max(usable_rounds(groups), default=0))
    used = [column for extra in extras for column in extra.columns]
    left_out = table.left_out([*columns, *used, by, good, deflator, rounds.column, rounds.year_column])
    absences = items is not None or not prices.all()
    reading = account(table, layout, groups, rounds, missing, numbers, left_out, absences, extras)
    when = None if rounds.column is None else table.names[rounds.column]
    origin = Source(
        by=layout.by, good=layout.good, round=when, prices=layout.prices, cost=further.costs, calendar=rounds.calendar
    )
    return Sales(groups, reading, rounds.doubt and f"{table.source}: {rounds.doubt}", origin)


def _numbers(table: Table, columns: list[int], deflator: int | None, layout: Layout) -> Numbers:
    """Read prices, then quantities, then any deflator. A blank is 0 where it can only mean "not on sale"."""
    count = len(columns) // 2
    columns = columns + ([] if deflator is None else [deflator])
    parsed = table.parse(columns, layout.decimal, BLANK)
    values = parsed.values
    prices = parsed.values[:, :count]
    quantities = parsed.values[:, count : 2 * count]
    if (blank := values == BLANK).any():
        unsold = blank[:, :count] & ((quantities == 0) | (quantities == BLANK))
        # A wide row with no number at all is a note, or a round that is still to come.
        unsold &= bool(layout.good) | ~blank[:, : 2 * count].all(axis=1, keepdims=True)
        prices[unsold], quantities[unsold] = 0.0, 0.0
    wrong = values < 0
    wrong[:, 2 * count :] |= values[:, 2 * count :] == 0
    if layout.sum_lines:
        wrong[:, count : 2 * count] = quantities == BLANK
    for row, k in np.argwhere(wrong) if wrong.any() else ():
        fault = f"is {values[row, k]:g}; it must be {'0 or more' if k < 2 * count else 'positive'}."
        if values[row, k] == BLANK:
            fault = "is empty. Correct it, or remove the row."
        elif count <= k < 2 * count:
            fault += " To net returns against purchases, give --sum-lines."
        parsed.problems.setdefault(row, f'{table.place(row)}: column "{table.names[columns[k]]}" {fault}')
    values[values == BLANK] = np.nan
    if parsed.open_cell and table.separator != ",":  # Where a point groups thousands, commas do not separate fields.
        warn(f"{table.source}: {parsed.describe()}")
    return parsed


def owners_in(table: Table, column: int) -> tuple[Array, Array]:
    owners, names = table.coded(column)
    table.refuse_broken(column, owners, names)
    if "" in names:  # Such a row could belong to any group, so no group's result can be trusted.
        row = np.argmax(names[owners] == "")
        raise InputError(f'{table.place(row)}: column "{table.names[column]}" is empty. Fill it in.')
    words = [name for name in names if not name.isdecimal()]
    table.warn_of_lookalikes(words)
    if total := next(filter(TOTAL.fullmatch, words), None):
        warn(f'{table.source}: "{total}" counts as a group of its own. If it adds up the others, remove its rows.')
    return owners, names


def goods_in(table: Table, column: int, problems: dict[Any, str]) -> tuple[Array, tuple[str, ...]]:
    """Return each row's code, and the goods as they are first spelt: letter case matters no more than in a header."""
    codes, distinct = table.coded(column)
    for row in np.flatnonzero((distinct == "")[codes]):
        problems.setdefault(row, f'{table.place(row)}: column "{table.names[column]}" is empty. Fill it in.')
    for row in np.flatnonzero(np.array([*map(is_broken, distinct)])[codes]):
        problems.setdefault(row, f"{table.place(row)}: {table.held(column, distinct[codes[row]], 'a name')}")
    merged = pd.factorize(np.array([*map(folded, distinct)], object))[0]
    return merged[codes], tuple(distinct[np.unique(merged, return_index=True)[1]])


def _wide_columns(table: Table, price_pattern: str, quantity_pattern: str) -> tuple[tuple[str, ...], list[int]]:
    prices, quantities = matching(table.names, price_pattern), matching(table.names, quantity_pattern)
    for pattern, matches, others in ((price_pattern, prices, quantities), (quantity_pattern, quantities, prices)):
        if not matches:
            raise table.complaint(
                f'no column matches "{pattern}" among {", ".join(table.names[:12])}. Give --prices and '
                "--quantities, and for a file with a row per good also --good and --round."
            )
        for good, (name, column) in others.items():
            table.find(table.names[column])
            if good not in matches:
                raise table.complaint(
                    f'column "{table.names[column]}" has no partner "{pattern.replace("*", name)}". Add or rename it.'
                )
    limits.GOODS.check(len(prices))
    columns = [column for _, column in prices.values()] + [quantities[good][1] for good in prices]
    if len(set(columns)) < len(columns):
        raise table.complaint(f'"{price_pattern}" and "{quantity_pattern}" match the same column. Narrow them.')
    return tuple(name for name, _ in prices.values()), columns


def _from_lines(
    group: Group, table: Table, rows: Array, items: Array | None, layout: Layout, extras: list[Extra]
) -> tuple[Group, Array]:
    """Turn a group's lines into a row per round, and mark the cells that have a line.

    Without ``items``, each row holds a line for every good.
    """
    if items is None:
        each = len(group.goods)
        every_good = np.tile(np.array(group.goods, object), len(rows))
        lines = Lines.of(table, rows.repeat(each), group.rounds.repeat(each), every_good)
    else:
        lines = Lines.of(table, rows, group.rounds, items[rows])
    try:
        if not layout.sum_lines:
            lines.refuse_repeats()
        prices, quantities = lines.sales(group.prices.ravel(), group.quantities.ravel())
    except InputError as error:
        return replace(group, problem=str(error)), lines.listed
    if (total := total_good(lines.goods, prices, quantities)) is not None:
        problem = f'{lines.place(total)}: "{lines.goods[total]}" adds up the other goods\' quantities.'
        return replace(group, problem=f"{problem} Remove its rows, or every sale counts twice."), lines.listed
    lines.warn_of_misspellings()
    times = group.times[~pd.Index(group.rounds).duplicated()]

    def laid_out(extra: Extra) -> Array:
        shape = len(rows), 1 if items is not None else len(group.goods)
        return lines.laid_out(*(np.broadcast_to(side[rows], shape).ravel() for side in (extra.values, ~extra.blank)))

    group = Group(group.name, lines.rounds, lines.goods, prices, quantities, times=times)
    return _with_extras(group, laid_out, extras), lines.listed


def _cells(rows: Array, goods: int, extra: Extra) -> Array:
    values = extra.values[rows] if is_text(extra.values) else np.where(extra.blank[rows], np.nan, extra.values[rows])
    return np.broadcast_to(values, (len(rows), goods))


def _with_extras(group: Group, laid_out: Callable[[Extra], Array], extras: list[Extra]) -> Group:
    """Add the further columns, from tables by round and good in which NaN or "" is a blank."""
    parts: dict[str, Any] = {role: Covariates() for role in _NEEDED}
    for extra in extras:
        cells = laid_out(extra)
        stated = cells != "" if is_text(cells) else ~np.isnan(cells)
        if extra.role in _NEEDED:
            common = cells[np.arange(len(cells)), stated.argmax(axis=1)]
            parts[extra.role][extra.name] = cells if extra.per_good else common
        elif extra.role == "sold_out":
            parts["sold_out"] = np.nan_to_num(cells) > 0
        else:
            last = cells[len(cells) - 1 - stated[::-1].argmax(axis=0), np.arange(cells.shape[1])]
            named = {good: str(name) for good, name in zip(group.goods, last) if name}
            if extra.role == "segments" and (moved := np.any(stated & (cells != last), axis=0)).any():
                warn(f"{listed(np.compress(moved, group.goods).tolist())} changed segment. The last one is taken.")
            parts[extra.role] = last if extra.role == "costs" else named
    return replace(group, **parts)


def account(
    table: Table,
    layout: Layout,
    groups: Sequence[Group],
    rounds: Rounds,
    missing: int,
    numbers: Numbers,
    left_out: list[str],
    has_absences: bool,
    extras: list[Extra],
) -> list[str]:
    """Say what was understood, so that a misreading shows before its results are believed."""
    usable = groups if is_sound_stack(groups) else [group for group in groups if not group.problem]
    assortments = [groups.goods] if is_sound_stack(groups) else dict.fromkeys(group.goods for group in usable)
    goods = list(dict.fromkeys(good for names in assortments for good in names))
    if total := next(filter(is_named_total, goods), None):
        warn(f'{table.source}: "{total}" counts as a good. If it adds up other goods, remove it.')
    if not usable:
        return []
    fewest, most = (extreme(usable_rounds(usable)) for extreme in (min, max))
    span = counted(most, "round") if fewest == most else f"{fewest:,} to {most:,} rounds"
    first, last = rounds.labels[[rounds.keys.argmin(), len(table) - 1 - rounds.keys[::-1].argmax()]]
    whose = f' for each of {counted(len(usable), "group")} by "{layout.by}"' if layout.by else ""
    what = f"{counted(len(goods), 'good')} ({listed(goods)})"
    lines = [
        f"Read {table.source}: {what} in {span}{whose}, from {first} to {last}.",
        rounds.account + (f" But {rounds.doubt}" if rounds.doubt else ""),
        numbers.describe(),
    ]
    if rounds.calendar is not None:
        count = {0: "No round is", 1: "1 round is"}.get(missing, f"{missing:,} rounds are")
        where = " within the groups" if layout.by else ""
        lines.append(f"{rounds.calendar.describe()}. {count} missing{where}.")
    if layout.gaps == "zero":
        lines.append("A good with no row, in a missing round too, is on sale at its last price and unsold.")
    if layout.sum_lines:
        lines.append(f"{counted(len(table), 'line')} are added up by round and good, at the mean price paid.")
    for role in _NEEDED:
        if described := [extra.describe() for extra in extras if extra.role == role]:
            lines.append(f"{role.capitalize()}: {'; '.join(described)}.")
    if any(extra.role == "sold_out" for extra in extras):
        marked = sum(int(np.sum(group.sold_out & group.available)) for group in usable if group.sold_out is not None)
        lines.append(f"A good sold out {counted(marked, 'time')}, so that its demand was at least its sales.")
    if any(extra.role == "segments" for extra in extras):
        segments = list(dict.fromkeys(name for group in usable for name in group.segments.values()))
        lines.append(f"The goods fall into {counted(len(segments), 'segment')} ({listed(segments)}).")
    if layout.deflator:
        lines.append(f'Prices are deflated by "{layout.deflator}" to the money of the last round.')
    if has_absences and (absences := _absences(usable, layout.by)):
        if len(absences) > _MOST_ABSENCES:
            absences[_MOST_ABSENCES:] = [f"and {len(absences) - _MOST_ABSENCES:,} more"]
        lines.append(f"Not on sale: {'; '.join(absences)}.")
    if len(usable) < len(groups):
        left_out = [*left_out, f"{counted(len(groups) - len(usable), 'group')} with bad data"]
    return [*lines, f"Left out: {'; '.join(left_out) or 'nothing'}."]


def _absences(groups: Sequence[Group], by: str | None) -> list[str]:
    absences = []
    for group in groups:
        absent = ~group.available
        for good in np.flatnonzero(absent.any(axis=0)):
            rounds = group.rounds[absent[:, good]]
            where = f" at {by} {group.name}" if by else ""
            absences.append(f"{group.goods[good]}{where} in {counted(len(rounds), 'round')} ({listed(rounds, 6)})")
    return absences
