"""Choices of one option a round: a table with a row per option, or with a column that names the choice."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from revpref.core.covariates import Covariates, is_text
from revpref.core.domains import one_unit
from revpref.core.observations import Observations, on_sale, unchecked, unchecked_slice
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, nearest, suggest, warn
from revpref.support.files import PathLike
from revpref.support.labels import folded
from revpref.tables.cells import number
from revpref.tables.extras import Extra, columns_per_good, mark_in, note_blanks, read_extra, read_marks, read_on_offer
from revpref.tables.market import goods_in, matching, owners_in
from revpref.tables.rounds import named_for_time, order_of_labels
from revpref.tables.sales import USUAL_KIND, Further, Group, Layout, Sales, Source
from revpref.tables.table import BLANK, Table, read_table

_CHOICE_NAMES = ("chosen", "choice", "quantity")
_WIDE_PRICES = ("p_*", "price_*", "price.*", "*_price")
_OPT_OUTS = ("none", "nothing", "neither", "no_choice", "opt_out", "opt-out", "optout")
_NOTHING = ("", "0", "na", *_OPT_OUTS)
"""What a column that names the choice may hold where no option was picked, unless an option has that name."""
_MISSING = ("NA", "NaN", "nan", "N/A", "n/a")
_RARE = 0.05
"""What happens in less than this share of the choices may be a slip."""
_FOR_SALES = ("deflator", "sum_lines", "period", "gaps", "instruments", "sold_out")
_OUTSIDE = "If choosing nothing was possible, give --outside (in Python, outside=True)."
_CELLS = limits.Limit("choices x options", 50_000_000, "If the options' names mean nothing, give unnamed.")


@dataclass
class _Choices:
    """A table's choices in their order in time, each person's together. Faults are kept by row, as ``problems``."""

    table: Table
    layout: Layout
    owners: Array
    """By row, its person."""
    problems: dict[Any, str] = field(default_factory=dict)
    used: list[int | None] = field(default_factory=list)
    reading: list[str] = field(default_factory=list)
    goods: tuple[str, ...] = ()
    rows: Array = field(default_factory=lambda: np.zeros(0))
    """By choice, its first row."""
    labels: Array = field(default_factory=lambda: np.zeros(0))
    lines: Array | None = None
    """For a table with a row per option, the row of each choice and option, or -1."""
    round_column: int | None = None
    by_place: bool = False
    """Whether the options are known only by their places in a round."""

    @property
    def headed(self) -> tuple[str, ...]:
        """The options that may have columns of their own."""
        return self.goods if self.lines is None else ()

    def laid_out(self, values: Array, absent: Any = 0) -> Array:
        """Turn values by row and column into values by choice and option."""
        if self.lines is None:
            return np.broadcast_to(values[self.rows], (len(self.rows), len(self.goods)))
        cells = values[self.lines, 0]
        cells[self.lines < 0] = absent
        return cells

    def by_row(self, marks: Array) -> Array:
        """Turn marks by choice and option into marks by row and column."""
        if self.lines is None:
            return marks[np.argsort(self.rows)]
        rows = np.zeros((len(self.table), 1), bool)
        rows[self.lines[marks & (self.lines >= 0)]] = True
        return rows

    def note(self, rows: Array, fault: Any) -> None:
        """Keep the ``fault`` of each person's first such row. It is a sentence, or gives one for a row's place."""
        for place in np.unique(self.owners[rows], return_index=True)[1]:
            sentence = fault if isinstance(fault, str) else fault(place)
            self.problems.setdefault(rows[place], f"{self.table.place(rows[place])}: {sentence}")


def read_picks(source: PathLike | pd.DataFrame, layout: Layout, further: Further) -> Sales:
    if stray := next((key for key in _FOR_SALES if (vars(layout) | vars(further))[key]), None):
        raise InputError("is for sales, and has no meaning for choices of one option. Leave it out.", stray)
    patterns = [layout.prices] if layout.prices else ["price", *_WIDE_PRICES]
    table = read_table(source, lambda names: any(matching(names, pattern) for pattern in patterns), layout.encoding)
    if not len(table):
        raise table.complaint("there are no rows.")
    table, left = _without_opt_outs(_with_blanks(table, layout, further), layout)
    layout = replace(layout, outside=layout.outside or bool(left))
    by = table.require(layout.by) if layout.by else None
    owners, names = (np.zeros(len(table), int), np.array([""], object)) if by is None else owners_in(table, by)
    choices = _Choices(table, layout, owners, used=[by], reading=left)
    times = (column for column in named_for_time(table) if column not in map(table.find, further.covariates))
    choices.round_column = table.require(layout.round) if layout.round else next(times, None)
    long = layout.good or (layout.unnamed and table.find(layout.prices or "price") is not None)
    price_columns = _lay_out_long(choices) if long else _lay_out_wide(choices)
    if by is not None and len(choices.rows) == len(names) > 1:
        raise table.complaint(f'each "{layout.by}" makes just one choice. Give that column as --round, and no --by.')

    prices, offered, decimal = _offers(choices, price_columns)
    picked = _picked(choices, offered)

    def extra(role: str, name: str) -> Extra:
        text = {"costs": False, "segments": True}.get(role)
        read = read_extra(table, name, choices.headed, decimal, choices.problems, text=text)
        choices.used += read.columns
        return replace(read, role=role)

    seen = Observations(
        prices=prices,
        choices=picked & offered,
        kind=USUAL_KIND,
        domain=one_unit(len(choices.goods), layout.outside),
        goods=choices.goods,
        available=offered,
    )
    del prices  # With millions of rows each copy counts, so the covariates are also read one at a time.
    covariates = _covariates(choices, (extra("covariates", name) for name in further.covariates), offered)
    extras = [extra(role, name) for role, name in further.roles() if role != "covariates"]
    groups = _groups(choices, names, unchecked(seen, covariates=covariates or None), extras)
    _warn_of_strange_columns(choices, [*further.covariates, *filter(None, [layout.available])])
    _warn_of_misspelt_options(choices, offered)
    when = None if choices.round_column is None else table.names[choices.round_column]
    origin = Source(by=layout.by, good=layout.good, round=when, prices=choices.layout.prices, cost=further.costs)
    origin = replace(origin, options="placed" if choices.by_place else "named", available=layout.available)
    return Sales(groups, _account(choices, groups, seen), None, origin, USUAL_KIND)


def _with_blanks(table: Table, layout: Layout, further: Further) -> Table:
    """R writes NA for the numbers of an option that was not there."""
    names = {table.find(name) for name in (layout.by, layout.good, layout.round, further.segments) if name}

    def blanked(cells: Array) -> Array:
        if cells.dtype != object or not (missing := pd.Index(cells, object).isin(_MISSING)).any():
            return cells
        first = next((cell for cell in cells[~missing] if cell != ""), 0)
        return np.where(missing, "", cells) if np.isfinite([number(first, mark) for mark in ".,"]).any() else cells

    return replace(table, columns=[cells if k in names else blanked(cells) for k, cells in enumerate(table.columns)])


def _without_opt_outs(table: Table, layout: Layout) -> tuple[Table, list[str]]:
    """A survey may give choosing nothing a row of its own. Also return a sentence on those rows, if there are any."""
    if not layout.good or not (layout.outside or layout.unnamed):
        return table, []
    codes, names = table.coded(table.require(layout.good))
    opt_outs = np.isin([*map(folded, names)], _OPT_OUTS)
    if not opt_outs.any() or opt_outs.all():
        return table, []
    kept = ~opt_outs[codes]
    rest = replace(table, columns=[cells[kept] for cells in table.columns], lines=table.lines[kept])
    return rest, [f'The option "{names[opt_outs][0]}" is read as choosing nothing.']


def _lay_out_long(choices: _Choices) -> list[int]:
    """Return the column of prices."""
    table, layout = choices.table, choices.layout
    price = table.require(layout.prices or "price")
    item = table.require(layout.good) if layout.good else None
    if choices.round_column is None:
        raise table.complaint("nothing says which rows belong to one choice. Give that column as --round.")
    codes, labels, ranks = _rounds(choices, choices.round_column)
    rounds = pd.factorize(choices.owners * len(labels) + codes)[0]
    runs = np.cumsum(np.diff(rounds, prepend=-1) != 0) - 1
    options, choices.goods = (None, ()) if item is None else goods_in(table, item, choices.problems)
    if runs[-1] > rounds.max() and _come_again(choices, rounds, runs, options):
        rounds = runs
        ranks = ranks if layout.by else np.zeros(len(labels))
    choices.by_place = options is None or (layout.unnamed and len(choices.goods) > np.bincount(rounds).max())
    if choices.by_place or options is None:
        options = pd.Series(rounds).groupby(rounds).cumcount().to_numpy()
        choices.goods = tuple(str(place + 1) for place in range(options.max() + 1))
    firsts = np.unique(rounds, return_index=True)[1]
    limits.GOODS.check(len(choices.goods))
    _CELLS.check(len(firsts) * len(choices.goods))
    order = np.lexsort((ranks[codes[firsts]], choices.owners[firsts]))
    rows = np.arange(len(table), dtype=np.int32)
    lines = np.full((len(firsts), len(choices.goods)), len(table), np.int32)
    np.minimum.at(lines.ravel(), rounds * len(choices.goods) + options, rows)
    lines[lines == len(table)] = -1
    again = np.flatnonzero(lines[rounds, options] != rows)

    def repeat(place: int) -> str:
        row = again[place]
        option, first = choices.goods[options[row]], table.place(lines[rounds[row], options[row]])
        remedy = "Keep one, or give --by and --round so that they tell the choices apart."
        return f'the option "{option}" of the round "{labels[codes[row]]}" is also at {first}. {remedy}'

    choices.note(again, repeat)
    choices.rows, choices.lines, choices.labels = firsts[order], lines[order], labels[codes[firsts[order]]]
    choices.used.append(item)
    return [price]


def _come_again(choices: _Choices, rounds: Array, runs: Array, options: Array | None) -> bool:
    """Say whether a round's label serves several choices, each in a run of rows, as where people go unnamed."""
    if options is None:
        again = np.bincount(runs).min() > 1
    else:
        in_rounds, in_runs = (pd.Index(side * (options.max() + 1) + options) for side in (rounds, runs))
        again = np.bincount(runs).min() > 1 and not in_rounds.is_unique and in_runs.is_unique
    if again:
        row = np.argmax(runs != rounds)
        label = choices.table.labels(choices.round_column or 0)[row]
        warn(
            f'{choices.table.place(row)}: the round "{label}" comes again, so each run of rows counts as a choice of '
            "its own. If they are several people's, give --by and --pool."
        )
    return bool(again)


def _lay_out_wide(choices: _Choices) -> list[int]:
    """Return the columns of prices."""
    table = choices.table
    pattern = choices.layout.prices or next((one for one in _WIDE_PRICES if matching(table.names, one)), "p_*")
    columns = matching(table.names, pattern)
    if not columns or not set(pattern) & set("*?["):
        raise table.complaint(
            f'no columns match "{pattern}" among {", ".join(table.names[:12])}, one for each option. Give --prices '
            'a pattern, such as "price_*". For a file with a row per option, give --good and --round.'
        )
    limits.GOODS.check(len(columns))
    choices.layout = replace(choices.layout, prices=pattern)
    choices.goods = tuple(name for name, _ in columns.values())
    if choices.round_column is None:
        labels, ranks = table.lines, np.zeros(len(table))
        choices.reading.append("Choices keep the order of the rows; --round names a column to sort by.")
    else:
        codes, labels, ranks = _rounds(choices, choices.round_column)
        labels, ranks = labels[codes], ranks[codes]
    choices.rows = np.lexsort((ranks, choices.owners))
    choices.labels = labels[choices.rows]
    return [table.require(table.names[column]) for _, column in columns.values()]


def _rounds(choices: _Choices, column: int) -> tuple[Array, Array, Array]:
    """Return each row's code, and each code's label and rank in time."""
    codes, rounds = order_of_labels(choices.table, choices.layout, column, choices.owners)
    heading = choices.table.names[column]
    choices.note(np.flatnonzero((rounds.labels == "")[codes]), f'column "{heading}" is empty. Fill it in.')
    choices.reading.append(rounds.account)
    choices.used += [column, rounds.year_column]
    return codes, rounds.labels, rounds.keys


def _offers(choices: _Choices, columns: list[int]) -> tuple[Array, Array, Any]:
    """Return the prices, which options were on offer, and any decimal comma. One with no price was not on offer."""
    table, layout = choices.table, choices.layout
    parsed = table.parse(columns, layout.decimal, BLANK)
    choices.problems |= parsed.problems
    if parsed.open_cell and table.separator != ",":  # Where a point groups thousands, commas do not separate fields.
        warn(f"{table.source}: {parsed.describe()}")
    offered = np.isfinite(parsed.values) & (parsed.values != BLANK)
    if layout.available:
        marks = read_on_offer(table, layout.available, choices.headed, choices.problems)
        unpriced = np.any((marks.values > 0) & (parsed.values == BLANK) & [*map(bool, marks.columns)], axis=1)
        choices.note(np.flatnonzero(unpriced), "an option is marked as available, but its price is empty. Fill it in.")
        offered &= marks.values > 0
        choices.used += marks.columns
    prices = np.where(offered, parsed.values, 0.0)
    choices.note(np.flatnonzero((prices < 0).any(axis=1)), "a price is negative. Give what the option costs.")
    choices.used += columns
    choices.reading.append(parsed.describe())
    decimal = layout.decimal or ("," if parsed.mark == "," else None)
    return choices.laid_out(prices), choices.laid_out(offered), decimal


def _picked(choices: _Choices, offered: Array) -> Array:
    """Mark each choice's option, and note each round with no pick, with two, or with one that was not on offer."""
    table, layout, goods = choices.table, choices.layout, np.array(choices.goods)
    name = layout.choice or layout.quantities
    name = name or next((name for name in _CHOICE_NAMES if table.find(name) is not None), None)
    if name is None and choices.lines is None and any(columns_per_good(table, "q", choices.goods)):
        name = "q"
    if name is None:
        raise table.complaint(
            f'no column is named "chosen" or "choice" among {", ".join(table.names[:12])}. Give --choice.'
        )
    column = table.find(name)
    if column is not None and _names_options(choices, column):
        picked = _named(choices, column)
        choices.used.append(column)
    else:
        marks = read_marks(table, name, choices.headed, choices.problems)
        picked = choices.laid_out(marks.values > 0)
        choices.used += marks.columns

    def note(faulty: Array, fault: str, options: Array) -> None:
        places = np.flatnonzero(faulty)
        rounds = ("this row" if choices.lines is None else f'the round "{label}"' for label in choices.labels[places])
        subjects = list(rounds)
        choices.note(choices.rows[places], lambda k: fault.format(subjects[k], listed(goods[options[places[k]]])))

    counts, absent = picked.sum(axis=1), picked & ~offered
    note(counts > 1, "{} has more than one pick ({}). Logit takes one a round; for amounts, use Demand.", picked)
    note(np.any(absent, axis=1), "{} picks {}, which was not available. Correct the pick, or give its price.", absent)
    if not layout.outside:
        note(counts == 0, f"{{}} has no pick. {_OUTSIDE}", picked)
    return picked


def _key(text: str) -> str:
    """A column of codes that has blanks is often saved as 1.0, 2.0 and so on."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", folded(text))


def _option_names(choices: _Choices) -> tuple[Array | None, Sequence[str]]:
    """Return the names by which a pick may be given. Where options go by place, also return each row's code."""
    if choices.by_place and choices.layout.good:
        return goods_in(choices.table, choices.table.require(choices.layout.good), {})
    return None, choices.goods


def _names_options(choices: _Choices, column: int) -> bool:
    """Say whether a column names the choice, or else marks it. Options that are numbered can look like marks."""
    codes, texts = choices.table.coded(column)
    known = set(map(_key, _option_names(choices)[1]))
    if choices.lines is None:
        return len(choices.goods) > 1 or not known.isdisjoint(map(_key, texts))
    counts = np.bincount(codes) * (texts != "")
    as_names = counts @ [_key(text) in known or _key(text) in _NOTHING for text in texts]
    as_marks = counts @ np.isfinite([*map(mark_in, texts)])
    if as_names != as_marks:
        return bool(as_names > as_marks)
    return bool(np.all((codes[choices.lines] == codes[choices.rows, None]) | (choices.lines < 0)))


def _named(choices: _Choices, column: int) -> Array:
    table, (items, names) = choices.table, _option_names(choices)
    codes, texts = table.coded(column)
    known = dict.fromkeys(_NOTHING, len(names)) | {_key(name): place for place, name in enumerate(names)}
    options = np.array([known.get(_key(text), -1) for text in texts])[codes]
    unknown = np.flatnonzero(options < 0)

    def fault(place: int) -> str:
        text = texts[codes[unknown[place]]]
        remedy = suggest(text, names)
        if _key(text).isdecimal() and not names[0].isdecimal():
            remedy = f"Put the options' names in place of their codes: {listed(names)}."
        return f'column "{table.names[column]}" holds "{text:.40}", which is no option. {remedy}'

    choices.note(unknown, fault)
    if items is not None:
        picked = choices.laid_out((options == items)[:, None], False)
        meant = choices.laid_out(((options >= 0) & (options < len(names)))[:, None], False).any(axis=1)
        choices.note(choices.rows[meant & ~picked.any(axis=1)], "the pick was not available: it has no row here.")
        return picked
    picked = np.zeros((len(choices.rows), len(names) + 1), bool)
    np.put_along_axis(picked, choices.laid_out(options[:, None], -1), True, axis=1)
    return picked[:, :-1]


def _covariates(choices: _Choices, extras: Iterable[Extra], offered: Array) -> Covariates:
    """One that never differs between the options of a round is a trait of the person, or of the occasion."""
    covariates, described, needed = Covariates(), [], choices.by_row(offered)
    for extra in extras:
        note_blanks(
            choices.table, extra, needed if extra.per_good else np.any(needed, axis=1)[:, None], choices.problems
        )
        cells = choices.laid_out(extra.values, "" if is_text(extra.values) else 0.0)
        common = cells[np.arange(len(cells)), offered.argmax(axis=1)]
        differs = np.any((cells != common[:, None]) & offered, axis=1)
        is_attribute, name = bool(differs.any()), extra.name.strip(".")
        if is_attribute and differs.mean() < _RARE and len(pd.unique(common[~differs])) > 1:
            warn(
                f'{choices.table.place(choices.rows[differs.argmax()])}: "{name}" differs between the options in only '
                f"{counted(int(differs.sum()), 'choice')}, such as this one, which makes it an attribute. If it "
                "describes the person or the occasion, correct those rows."
            )
        covariates[name] = cells if is_attribute else common
        described.append(replace(extra, name=name, per_good=is_attribute).describe())
    if described:
        choices.reading.append(f"Covariates: {'; '.join(described)}.")
    return covariates


def _warn_of_strange_columns(choices: _Choices, names: list[str]) -> None:
    """An option may well lack a column, but not if one of that name is left over."""
    table = choices.table
    unused = [heading for column, heading in enumerate(table.names) if column not in choices.used]
    for name in names:
        if not choices.headed or table.find(name) is not None:
            continue
        lacking = np.compress(
            [column is None for column in columns_per_good(table, name, choices.goods)], choices.goods
        )
        strangers = [heading for heading in unused if folded(name.strip("*_.")) in re.split(r"[_.]", folded(heading))]
        if len(lacking) and strangers:
            warn(
                f'{table.source}: the column "{strangers[0]}" names no option and is left out, while {listed(lacking)} '
                f'has no column for "{name}". If it is misspelt, rename it.'
            )


def _warn_of_misspelt_options(choices: _Choices, offered: Array) -> None:
    if choices.lines is None or choices.by_place:
        return
    shares = offered.mean(axis=0)
    common = [good for good, share in zip(choices.goods, shares) if share >= _RARE]
    for rare in np.flatnonzero((shares > 0) & (shares < _RARE)):
        name = choices.goods[rare]
        other = None if any(map(str.isdigit, name)) else nearest(name, common)
        if other and not np.any(offered[:, rare] & offered[:, choices.goods.index(other)]):
            place = choices.table.place(choices.lines[offered[:, rare].argmax(), rare])
            warn(f'{place}: "{name}" is rare, and never shares a round with "{other}". Is it misspelt?')
            return


def _groups(choices: _Choices, names: Array, seen: Observations, extras: list[Extra]) -> list[Group]:
    faults = {choices.owners[row]: choices.problems[row] for row in sorted(choices.problems, reverse=True)}
    by_role = {extra.role: extra for extra in extras}
    segments = _segments(choices, by_role["segments"]) if "segments" in by_role else {}
    people = choices.owners[choices.rows]
    costs = [None] * len(names)
    if extra := by_role.get("costs"):
        stated = pd.DataFrame(choices.laid_out(np.where(extra.blank, np.nan, extra.values), np.nan))
        costs = list(stated.groupby(people).median().reindex(range(len(names))).fillna(stated.median()).to_numpy())
    ends, offered, groups = np.cumsum(np.bincount(people, minlength=len(names))), on_sale(seen), []
    for person, (name, own) in enumerate(zip(names, map(slice, np.r_[0, ends[:-1]].tolist(), ends.tolist()))):
        part = unchecked_slice(seen, own)
        group = Group(name, choices.labels[own], choices.goods, part.prices, part.choices, faults.get(person))
        times = np.arange(1.0, len(part) + 1)
        groups.append(
            replace(group, times=times, segments=segments, costs=costs[person], seen=part, offered=offered[own])
        )
    return groups


def _segments(choices: _Choices, extra: Extra) -> dict[str, str]:
    segments = {}
    for good, cells in zip(choices.goods, choices.laid_out(extra.values, "").T):
        if len(names := pd.unique(cells[cells != ""])) > 1:
            raise InputError(f'puts {good} in both "{names[0]}" and "{names[1]}". Keep one.', "segments")
        if len(names):
            segments[good] = str(names[0])
    return segments


def _account(choices: _Choices, groups: list[Group], seen: Observations) -> list[str]:
    """Say what was understood, so that a misreading shows before its results are believed."""
    table, layout, goods, offered = choices.table, choices.layout, np.array(choices.goods), on_sale(seen)
    usable = [group for group in groups if not group.problem]
    whose = f' of {counted(len(usable), "group")} by "{layout.by}"' if layout.by else ""
    among = f"{counted(len(goods), 'option')} ({listed(goods)}){' and nothing' if layout.outside else ''}"
    count = counted(sum(len(group.rounds) for group in usable), "choice")
    lines = [f"Read {table.source}: {count}{whose}, among {among}.", *choices.reading]
    if (gaps := np.sum(~offered, axis=0)).any():
        absences = [f"{good} in {gap:,}" for good, gap in zip(goods, gaps) if gap]
        lines.append(f"Not available: {listed(absences)} of the choices.")
    if (free := offered & (seen.prices == 0)).any():
        lines.append(f"A price is 0 in {counted(int(free.sum()), 'case')}, and counts as free.")
        if not seen.choices[free].any() and usable:
            warn(
                f"{table.source}: an option with a price of 0 counts as free, but no such option is ever picked. If "
                "it was not available, leave its price empty, or give --available."
            )
    left_out = table.left_out(choices.used)
    if len(usable) < len(groups):
        left_out.append(f"{counted(len(groups) - len(usable), 'group')} with bad data")
    return [*lines, f"Left out: {'; '.join(left_out) or 'nothing'}."]
