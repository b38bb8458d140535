"""Prices and quantities by round, in wide or long layout, split by consumer or store."""

import fnmatch
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from revpref.io.rounds import read_rounds
from revpref.io.tables import Table, folded, read_table
from revpref.observations import Observations
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.files import PathLike


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a table keeps what. With ``good`` it is long, a row per round and good; otherwise wide."""

    by: str | None = None
    """The column that names the consumer or store."""
    prices: str | None = None
    """Wide: a pattern whose * is the good, "p_*" by default. Long: a column, "price" by default."""
    quantities: str | None = None
    """Likewise: "q_*", or "quantity"."""
    good: str | None = None
    round: str | None = None
    """The column that labels and orders the rounds."""
    deflator: str | None = None
    """A price index. Prices are put in the money of the group's last round."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, needed only where the file leaves it open."""


@dataclass(frozen=True)
class Group:
    """One consumer's or store's rounds in time order, or the ``problem`` that makes them unusable."""

    name: str
    rounds: Array
    goods: tuple[str, ...]
    prices: Array
    quantities: Array
    problem: str | None = None

    @property
    def observations(self) -> Observations:
        return Observations(prices=self.prices, choices=self.quantities, kind="buyer", goods=self.goods)


def _matching(names: list[str], pattern: str) -> dict[str, tuple[str, int]]:
    """Map each good's folded name to its name and column. The good is what the wildcards match."""
    fixed = [k for k, letter in enumerate(pattern) if letter in "*?[]"]
    before, after = (fixed[0], len(pattern) - fixed[-1] - 1) if fixed else (0, 0)
    found = {}
    for column, name in enumerate(names):
        if fnmatch.fnmatchcase(folded(name), folded(pattern)):
            good = name[before : len(name) - after] if fixed else "good"
            found[folded(good)] = good, column
    return found


def read_market(source: PathLike | pd.DataFrame, layout: Layout) -> list[Group]:
    patterns = [
        layout.prices or ("price" if layout.good else "p_*"),
        layout.quantities or ("quantity" if layout.good else "q_*"),
    ]
    table = read_table(source, lambda names: all(_matching(names, pattern) for pattern in patterns))
    if not len(table):
        raise table.complaint("there are no rows.")
    goods, columns = (
        ((), [table.require(name) for name in patterns]) if layout.good else _wide_columns(table, *patterns)
    )
    deflator = [table.require(layout.deflator)] if layout.deflator else []
    values, problems = table.numbers(columns + deflator, layout.decimal)
    for row, k in np.argwhere(values <= np.r_[np.full(len(columns), -5e-324), np.zeros(len(deflator))]):
        name, least = table.names[(columns + deflator)[k]], "0 or more" if k < len(columns) else "positive"
        problems.setdefault(row, f'{table.place(row)}: column "{name}" is {values[row, k]:g}; it must be {least}.')
    prices, quantities = np.split(values[:, : len(columns)], 2, axis=1)

    owners, names = table.coded(table.require(layout.by)) if layout.by else (np.zeros(len(table), int), [""])
    if layout.by and "" in names:  # Such a row could belong to any group, so no group's result can be trusted.
        raise InputError(f'{table.place(np.argmax(names[owners] == ""))}: column "{layout.by}" is empty. Fill it in.')
    table.warn_of_lookalikes(name for name in names if not name.isdecimal())
    rounds, times = read_rounds(table, layout.round, bool(layout.good), owners, problems)
    items = _goods(table, table.require(layout.good), problems) if layout.good else None
    order = np.lexsort((times, owners))
    ends = np.cumsum(np.bincount(owners))
    if deflator:  # Groups may have indices with different bases, so each uses its own last one.
        with np.errstate(all="ignore"):
            prices = prices / values[:, -1:] * values[order[ends - 1], -1][owners, None]
    if items is None:
        _note_totals(table, quantities, owners, problems)
    faults = {owners[row]: problems[row] for row in sorted(problems, reverse=True)}
    rounds, prices, quantities = rounds[order], prices[order], quantities[order]
    groups = []
    for owner, (name, start, end) in enumerate(zip(names, [0, *ends.tolist()], ends.tolist())):
        group = Group(name, rounds[start:end], goods, prices[start:end], quantities[start:end], faults.get(owner))
        if items is not None and not group.problem:
            group = _widened(group, items, table, order[start:end])
        limits.GROUP_ROUNDS.check(len(group.rounds) if not group.problem else 0)
        groups.append(group)
    return groups


def _note_totals(table: Table, quantities: Array, owners: Array, problems: dict[Any, str]) -> None:
    """Know a total by its numbers, whatever its label: it is half of each column's sum."""
    sums = np.column_stack([np.bincount(owners, column) for column in quantities.T])
    rows = np.arange(len(owners))
    for column, total in zip(quantities.T, sums.T):
        rows = rows[np.abs(2 * column[rows] - total[owners[rows]]) <= 1e-4 * total[owners[rows]]]
    sales = np.bincount(owners, np.count_nonzero(quantities, axis=1))
    # In a small table this can happen by chance, and of two equal rows each is half of the sum.
    for row in rows[(sales[owners[rows]] >= 10) & (np.bincount(owners)[owners[rows]] >= 5)]:
        problems.setdefault(row, f"{table.place(row)}: its quantities are the sum of the others'. Remove a total row.")


def _goods(table: Table, column: int, problems: dict[Any, str]) -> Array:
    """Return each row's good, spelt as it first is: letter case matters no more than in a header."""
    codes, distinct = table.coded(column)
    first: dict[str, str] = {}
    goods = np.array([first.setdefault(folded(name), name) for name in distinct], object)[codes]
    for row in np.flatnonzero(goods == ""):
        problems.setdefault(row, f'{table.place(row)}: column "{table.names[column]}" is empty. Fill it in.')
    return goods


def _wide_columns(table: Table, price_pattern: str, quantity_pattern: str) -> tuple[tuple[str, ...], list[int]]:
    prices, quantities = _matching(table.names, price_pattern), _matching(table.names, quantity_pattern)
    for pattern, found, others in ((price_pattern, prices, quantities), (quantity_pattern, quantities, prices)):
        if not found:
            raise table.complaint(
                f'no column matches "{pattern}" among {", ".join(table.names[:12])}. Give --prices and '
                "--quantities, and for a file with a row per good also --good and --round."
            )
        for good, (name, column) in others.items():
            table.find(table.names[column])
            if good not in found:
                raise table.complaint(
                    f'column "{table.names[column]}" has no partner "{pattern.replace("*", name)}". Add or rename it.'
                )
    limits.GOODS.check(len(prices))
    columns = [column for _, column in prices.values()] + [quantities[good][1] for good in prices]
    if len(set(columns)) < len(columns):
        raise table.complaint(f'"{price_pattern}" and "{quantity_pattern}" match the same column. Narrow them.')
    return tuple(name for name, _ in prices.values()), columns


def _widened(group: Group, items: Array, table: Table, rows: Array) -> Group:
    """Turn a row per round and good into a row per round."""
    round_codes, rounds = pd.factorize(group.rounds)
    goods, items = list(pd.unique(items[np.sort(rows)])), items[rows]
    limits.GOODS.check(len(goods))
    cells = round_codes * len(goods) + pd.Index(goods).get_indexer(items)
    order, problem = np.argsort(cells, kind="stable"), None
    if len(repeats := np.flatnonzero(np.diff(cells[order]) == 0)):
        first, again = order[repeats[0] : repeats[0] + 2]
        problem = (
            f'{table.place(rows[again])}: round "{group.rounds[again]}" of good "{items[again]}" is also at '
            f"{table.place(rows[first])}. Remove one, or give --by if they belong to different stores."
        )
    elif len(cells) < len(rounds) * len(goods):
        missing = int(np.argmin(np.r_[cells[order], -1] == np.arange(len(cells) + 1)))
        when, good = divmod(missing, len(goods))
        problem = (
            f'{table.place(rows[np.argmax(round_codes == when)])}: round "{rounds[when]}" has no row for good '
            f'"{goods[good]}". Add one, with quantity 0 if none was sold, or remove the round.'
        )
        if (counts := np.bincount(cells % len(goods))).min() < len(rounds) / 4:
            rare = np.argmax(cells % len(goods) == np.argmin(counts))
            problem = (
                f'{table.place(rows[rare])}: good "{items[rare]}" is in only {counts.min()} of {len(rounds)} rounds. '
                "Is it misspelt? Every round needs a row for every good."
            )
    shape = (-1, 1 if problem else len(goods))
    return Group(
        group.name,
        rounds,
        tuple(goods),
        group.prices[order].reshape(shape),
        group.quantities[order].reshape(shape),
        problem,
    )


def read_prices(
    source: PathLike | pd.DataFrame, goods: tuple[str, ...], decimal: Literal[".", ","] | None = None, prefix: str = "p"
) -> Array:
    """Read a row of prices per round, from columns named p_<good>, <good>_p or <good>."""
    word = "price" if prefix == "p" else prefix
    spellings = [(f"{prefix}_{good}", f"{good}_{prefix}", f"{word}_{good}", f"{good}_{word}", good) for good in goods]

    def is_header(names: list[str]) -> bool:
        present = set(map(folded, names))
        return all(any(folded(name) in present for name in options) for options in spellings)

    table = read_table(source, is_header)
    return table.strict_numbers([table.require(*options) for options in spellings], decimal)
