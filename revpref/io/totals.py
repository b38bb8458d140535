"""Totals that a spreadsheet has put among the sales. Read as data, they would count everything twice."""

import re
from typing import Any

import numpy as np

from revpref.io.tables import Table
from revpref.support.arrays import Array, row_dots

TOTAL = re.compile(r"(?<![^\W_])((grand|sub)?totals?|sum|all|overall)(?![^\W_])", re.IGNORECASE)
_ROUNDING = 5e-3
"""A printed total may differ by this share from the sum of its printed parts."""
_PRICE_ROUNDING = 0.01
_LEAST_ROUNDS = 3


def is_named_total(name: str) -> bool:
    """Say whether a name is that of a total, as "Subtotal drinks" is and "all purpose flour" is not."""
    return "total" in name.lower() and bool(TOTAL.search(name))


def note_total_rounds(table: Table, quantities: Array, owners: Array, problems: dict[Any, str]) -> None:
    """Know a wide table's total row by its numbers, whatever its label: it is half of each column's sum."""
    sums = np.column_stack([np.bincount(owners, column) for column in quantities.T])
    rows = np.arange(len(owners))
    for column, total in zip(quantities.T, sums.T):
        rows = rows[np.abs(2 * column[rows] - total[owners[rows]]) <= 1e-4 * total[owners[rows]]]
    if not len(rows):
        return
    sales = np.bincount(owners, np.count_nonzero(quantities, axis=1))
    # In a small table this can happen by chance, and of two equal rows each is half of the sum.
    for row in rows[(sales[owners[rows]] >= 10) & (np.bincount(owners)[owners[rows]] >= 5)]:
        problems.setdefault(row, f"{table.place(row)}: its quantities are the sum of the others'. Remove a total row.")


def total_good(goods: tuple[str, ...], prices: Array, quantities: Array) -> int | None:
    """Return a good that is the sum of the others. Its name or its price must say so too: Total is also a brand."""
    named = np.array([bool(TOTAL.search(good)) for good in goods])
    if named.any():
        totals, parts = quantities[:, named].sum(axis=1), quantities[:, ~named].sum(axis=1)
        # Subtotals beside a grand total count each sale twice.
        if any(_equal(totals, levels * parts) for levels in (1, 2, 3)):
            return int(named.argmax())
    if len(goods) < 3:
        return None
    good = int(quantities.sum(axis=0).argmax())
    own, others = quantities[:, good], np.arange(len(goods)) != good
    if not _equal(own, quantities.sum(axis=1) - own):
        return None
    sold = own > 0
    price, prices, quantities = prices[sold, good], prices[sold][:, others], quantities[sold][:, others]
    spending = row_dots(prices, quantities)
    summaries = spending / own[sold], spending, prices.mean(axis=1), prices.sum(axis=1), 0 * price
    summarised = any(np.allclose(price, summary, rtol=_PRICE_ROUNDING, atol=0) for summary in summaries)
    varied = len(np.unique(own[sold])) >= _LEAST_ROUNDS and quantities.any(axis=0).sum() > 1
    return good if named[good] or (summarised and varied) else None


def _equal(total: Array, parts: Array) -> bool:
    """Compare them in the rounds that have a total."""
    given = total > 0
    whole_units = np.all(total == np.round(total)) and np.any(parts != np.round(parts))
    return bool(given.any() and np.allclose(total[given], parts[given], rtol=_ROUNDING, atol=0.5 * whole_units))
