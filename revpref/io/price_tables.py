"""Tables with a column per good, such as new prices or unit costs."""

import numpy as np
import pandas as pd

from revpref.io.cells import counted, folded, listed
from revpref.io.tables import Decimal, Table, read_table
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.files import PathLike


def price_spellings(goods: tuple[str, ...], prefix: str) -> list[tuple[str, ...]]:
    word = "price" if prefix == "p" else prefix
    return [(f"{prefix}_{good}", f"{good}_{prefix}", f"{word}_{good}", f"{good}_{word}", good) for good in goods]


def read_prices(
    source: PathLike | pd.DataFrame, goods: tuple[str, ...], decimal: Decimal = None, prefix: str = "p"
) -> Array:
    """Read a row of prices per round, from columns named p_<good>, <good>_p or <good>."""

    def is_header(names: list[str]) -> bool:
        present = set(map(folded, names))
        return all(any(folded(name) in present for name in own) for own in price_spellings(goods, prefix))

    return prices_in(read_table(source, is_header), goods, decimal, prefix, np.full(len(goods), np.nan))[0]


def prices_in(
    table: Table, goods: tuple[str, ...], decimal: Decimal, prefix: str, defaults: Array
) -> tuple[Array, str]:
    """Return the rows, and a sentence on how they were read. A good with a default other than NaN needs no column."""
    spellings = price_spellings(goods, prefix)
    given = [k for k, own in enumerate(spellings) if np.isnan(defaults[k]) or table.find(*own) is not None]
    columns = [table.require(*spellings[k]) for k in given or [0]]
    found = table.parse(columns, decimal)
    if found.problems:
        raise InputError(found.problems[min(found.problems)])
    rows = np.tile(defaults, (len(table), 1))
    rows[:, given] = found.values
    read = f"Read {table.source}: {counted(len(table), 'row')} of {listed([table.names[k] for k in columns])}."
    return rows, f"{read} {found.describe()} Also there: {'; '.join(table.left_out(columns)) or 'nothing'}."
