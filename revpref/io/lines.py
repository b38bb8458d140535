"""Turning lines, each of one good in one round, into tables with a row per round and a column per good."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from revpref.io.tables import Table
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, nearest, warn

_CANCELLED = 1e-9
"""Returns cancel purchases when they leave less than this share of them."""
_MOST_COMPARED = 200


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
        return cls(
            table, rows, np.asarray(distinct, object), tuple(goods), round_codes * len(goods) + goods.get_indexer(items)
        )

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

    def warn_of_gaps(self) -> None:
        """Missing lines mean "not on sale". Warn where they look more like a misspelling, or sales of 0."""
        listed = self.summed(np.ones(len(self.cells))) > 0
        if listed.mean() < 0.5:
            warn(
                f"{self.table.source}: most goods have no row in most rounds, and count as not on sale there. If they "
                "were offered, add rows with their price and quantity 0, or give --round a longer period."
            )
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
