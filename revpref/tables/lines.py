"""Turning lines of one good in one round into a row per round, and spotting the totals among them."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from revpref.support import limits
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, nearest, warn
from revpref.tables.table import Table

_CANCELLED = 1e-9
"""Returns cancel purchases when they leave less than this share of them."""
_MOST_COMPARED = 200
TOTAL = re.compile(r"(?<![^\W_])((grand|sub)?totals?|sum|all|overall)(?![^\W_])", re.IGNORECASE)
_ROUNDING = 5e-3
"""A printed total may differ by this share from the sum of its printed parts."""
_PRICE_ROUNDING = 0.01
_LEAST_ROUNDS = 3
_TOTAL_ROW_ROUNDING = 1e-4
_LEAST_SALES, _LEAST_ROWS = 10, 5


@dataclass(frozen=True)
class Lines:
    """Where each of a group's lines belongs. Any column of the table can be laid out through ``cells``."""

    table: Table
    rows: Array
    """Each line's row in the table."""
    rounds: Array
    goods: tuple[str, ...]
    cells: Array
    """Each line's position in the flattened table of rounds by goods."""

    @classmethod
    def of(cls, table: Table, rows: Array, rounds: Array, items: Array) -> "Lines":
        """Take lines in time order. Goods keep the order in which the file first names them."""
        round_codes, distinct = pd.factorize(rounds)
        goods = pd.Index(pd.unique(items[np.argsort(rows, kind="stable")]))
        limits.GOODS.check(len(goods))
        limits.GROUP_ROUNDS.check(len(distinct))
        cells = round_codes * len(goods) + goods.get_indexer(items)
        return cls(table, rows, np.asarray(distinct, object), tuple(goods), cells)

    def summed(self, values: Array) -> Array:
        """Return a table of the lines' values, added up, with 0 where there is no line."""
        return np.bincount(self.cells, values, len(self.rounds) * len(self.goods)).reshape(len(self.rounds), -1)

    def laid_out(self, values: Array, given: Array) -> Array:
        """Return a table of the ``given`` lines' mean numbers or last texts, with NaN or "" where there is none."""
        if values.dtype.kind != "U":
            with np.errstate(invalid="ignore"):
                return self.summed(values * given) / self.summed(1.0 * given)
        cells = np.zeros(len(self.rounds) * len(self.goods), values.dtype)
        cells[self.cells[given]] = values[given]
        return cells.reshape(len(self.rounds), -1)

    def place(self, good: int) -> str:
        return self.table.place(self.rows[self.cells % len(self.goods) == good].min())

    def refuse_repeats(self) -> None:
        if (repeats := pd.Index(self.cells).duplicated()).any():
            again = int(np.argmax(repeats))
            first = self.rows[np.argmax(self.cells == self.cells[again])]
            raise InputError(
                f"{self._describe(again)} is also at {self.table.place(first)}. Give --sum-lines to add up receipt "
                "lines at the mean price paid, or --by if they belong to different stores."
            )

    def sales(self, prices: Array, quantities: Array) -> tuple[Array, Array]:
        """Return the mean price paid and the quantity kept, net of returns, per round and good."""
        purchases, quoted = np.maximum(quantities, 0), prices > 0
        kept, bought = self.summed(quantities), self.summed(purchases)
        kept[np.abs(kept) <= _CANCELLED * bought] = 0.0
        if np.any(kept < 0):
            line = int(np.argmax((kept.ravel()[self.cells] < 0) & (quantities < 0)))
            raise InputError(
                f"{self._describe(line)} has more returned than bought. Date the return as its purchase, or remove it."
            )
        lowest, highest = np.full(kept.size, np.inf), np.zeros(kept.size)
        np.minimum.at(lowest, self.cells, prices)
        np.maximum.at(highest, self.cells, prices)
        lowest, highest = lowest.reshape(kept.shape), highest.reshape(kept.shape)
        with np.errstate(all="ignore"):
            mean = self.summed(prices) / self.summed(quoted.astype(float))  # The shelf price, if nothing sold.
            mean = np.where(bought > 0, self.summed(prices * purchases) / bought, mean)
            net = self.summed(prices * quantities) / kept
        # A refund at another round's price can leave a net price that nobody paid.
        mean = np.where((kept > 0) & (net >= lowest) & (net <= highest), net, mean)
        return np.where(lowest >= highest, highest, mean), kept

    @cached_property
    def listed(self) -> Array:
        """Mark the rounds and goods that have a line."""
        return self.summed(np.ones(len(self.cells))) > 0

    def warn_of_misspellings(self) -> None:
        if (listed := self.listed).mean() < 0.5:  # In so sparse a table, goods miss each other by chance.
            return
        counts = listed.sum(axis=0)
        gapped = np.argsort(counts, kind="stable")[: min(np.sum(counts < len(listed)), _MOST_COMPARED)]
        for rare, common in itertools.combinations(gapped, 2):
            name, other = self.goods[rare], self.goods[common]
            if np.any(listed[:, rare] & listed[:, common]):
                continue
            fills_gaps = counts[rare] + counts[common] == len(listed) and counts[rare] < len(listed) / 4
            if fills_gaps or (not name.isdecimal() and nearest(name, [other])):
                warn(f'{self.place(rare)}: "{name}" never shares a round with "{other}". Is it misspelt?')
                return

    def _describe(self, line: int) -> str:
        when, good = divmod(self.cells[line], len(self.goods))
        return f'{self.table.place(self.rows[line])}: round "{self.rounds[when]}" of good "{self.goods[good]}"'


def is_named_total(name: str) -> bool:
    """Say whether a name is that of a total, as "Subtotal drinks" is and "all purpose flour" is not."""
    return "total" in name.lower() and bool(TOTAL.search(name))


def note_total_rounds(table: Table, quantities: Array, owners: Array, problems: dict[Any, str]) -> None:
    """Know a wide table's total row by its numbers, whatever its label: it is half of each column's sum."""
    sums = np.column_stack([np.bincount(owners, column) for column in quantities.T])
    rows = np.flatnonzero(quantities[:, 0] >= (1 - _TOTAL_ROW_ROUNDING) / 2 * sums[:, 0][owners])
    for column, total in zip(quantities.T, sums.T):
        rows = rows[np.abs(2 * column[rows] - total[owners[rows]]) <= _TOTAL_ROW_ROUNDING * total[owners[rows]]]
    if not len(rows):
        return
    sales = np.bincount(owners, np.count_nonzero(quantities, axis=1))
    # In a small table this can happen by chance, and of two equal rows each is half of the sum.
    for row in rows[(sales[owners[rows]] >= _LEAST_SALES) & (np.bincount(owners)[owners[rows]] >= _LEAST_ROWS)]:
        problems.setdefault(row, f"{table.place(row)}: its quantities are the sum of the others'. Remove a total row.")


def total_good(goods: tuple[str, ...], prices: Array, quantities: Array) -> int | None:
    """Return a good that is the sum of the others. Its name or its price must say so too: Total is also a brand."""
    named = np.array([bool(TOTAL.search(good)) for good in goods])
    if named.any():
        totals = quantities[:, named].sum(axis=1)
        parts = quantities[:, ~named].sum(axis=1)
        # Subtotals beside a grand total count each sale twice.
        if any(_equal(totals, levels * parts) for levels in (1, 2, 3)):
            return int(named.argmax())
    if len(goods) < 3:
        return None
    good = int(quantities.sum(axis=0).argmax())
    total, others = quantities[:, good], np.arange(len(goods)) != good
    if not _equal(total, quantities.sum(axis=1) - total):
        return None
    sold = total > 0
    price = prices[sold, good]
    prices = prices[sold][:, others]
    quantities = quantities[sold][:, others]
    spending = row_dots(prices, quantities)
    summaries = spending / total[sold], spending, prices.mean(axis=1), prices.sum(axis=1), 0 * price
    summarised = any(np.allclose(price, summary, rtol=_PRICE_ROUNDING, atol=0) for summary in summaries)
    varied = len(np.unique(total[sold])) >= _LEAST_ROUNDS and quantities.any(axis=0).sum() > 1
    return good if named[good] or (summarised and varied) else None


def _equal(total: Array, parts: Array) -> bool:
    """Compare them in the rounds that have a total."""
    given = total > 0
    whole_units = np.all(total == np.round(total)) and np.any(parts != np.round(parts))
    slack = 0.5 if whole_units else 0.0
    return bool(given.any() and np.allclose(total[given], parts[given], rtol=_ROUNDING, atol=slack))
