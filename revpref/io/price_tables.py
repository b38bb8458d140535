"""Tables with a column per good, such as new prices or unit costs."""

import numpy as np
import pandas as pd

from revpref.io.cells import counted, folded, listed
from revpref.io.tables import Decimal, read_table
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.files import PathLike


def read_price_table(
    source: PathLike | pd.DataFrame,
    goods: tuple[str, ...],
    *,
    decimal: Decimal = None,
    encoding: str | None = None,
    prefix: str = "p",
    defaults: Array | None = None,
) -> tuple[Array, str]:
    """Return the rows, and a sentence on how they were read. A good with a default needs no column."""
    word = "price" if prefix == "p" else prefix
    spellings = [(f"{prefix}_{good}", f"{good}_{prefix}", f"{word}_{good}", f"{good}_{word}", good) for good in goods]
    defaults = np.full(len(goods), np.nan) if defaults is None else defaults
    needed = np.isnan(defaults)

    def is_header(names: list[str]) -> bool:
        present = set(map(folded, names))
        found = np.array([any(folded(name) in present for name in own) for own in spellings])
        return bool(found.any() and found[needed].all())

    table = read_table(source, is_header, encoding)
    given = [k for k, own in enumerate(spellings) if needed[k] or table.find(*own) is not None]
    columns = [table.require(*spellings[k]) for k in given or [0]]
    found = table.parse(columns, decimal)
    if found.problems:
        raise InputError(found.problems[min(found.problems)])
    rows = np.tile(defaults, (len(table), 1))
    rows[:, given] = found.values
    read = f"Read {table.source}: {counted(len(table), 'row')} of {listed([table.names[k] for k in columns])}."
    return rows, f"{read} {found.describe()} Left out: {'; '.join(table.left_out(columns)) or 'nothing'}."
