"""One part's rows of a study's table, as arrays. A folder keeps them as text, and a run without one joins them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd

from revpref.support.arrays import Array
from revpref.tables.cells import csv_lines

_LINES_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Rows:
    """Each has a round, the place in ``names`` of its good or metric, and a row of ``values``."""

    rounds: Array
    names: list[str]
    places: Array
    values: Array

    @classmethod
    def by_round(cls, rounds: Array, names: Sequence[str], *tables: Array) -> Self:
        """Lay out tables that have a row per round and a column per name."""
        places = np.tile(np.arange(len(names), dtype=np.int32), len(rounds))
        values = np.column_stack([np.ravel(table) for table in tables]).astype(float, copy=False)
        return cls(np.repeat(rounds, len(names)), list(names), places, values)

    @classmethod
    def of_series(cls, rounds: Array, series: Mapping[str, Array]) -> Self:
        return cls.by_round(rounds, list(series), np.column_stack(list(series.values())))

    @classmethod
    def of_round(cls, round: int, scores: Mapping[str, float]) -> Self:
        return cls.by_round(np.array([round]), list(scores), np.array(list(scores.values())))

    @classmethod
    def joined(cls, blocks: Sequence["Rows"], width: int = 1) -> Self:
        known: dict[str, int] = {}
        places = [
            np.array([known.setdefault(name, len(known)) for name in block.names], np.int32)[block.places]
            for block in blocks
        ]
        return cls(
            np.concatenate([np.zeros(0, np.int64), *(block.rounds for block in blocks)]),
            list(known),
            np.concatenate([np.zeros(0, np.int32), *places]),
            np.concatenate([np.zeros((0, width)), *(block.values for block in blocks)]),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and np.array_equal(self.values, other.values, equal_nan=True)

    def text(self, start: list[str]) -> str:
        """Return lines of CSV that each begin with ``start``. Floats keep every digit, and NaN is an empty cell."""
        prefix = csv_lines([], [start]).removesuffix("\n")
        names = np.array([csv_lines([0], [[name]])[2:-1] for name in self.names], object)
        lines = []
        for first in range(0, len(self.rounds), _LINES_AT_ONCE):
            rows = slice(first, first + _LINES_AT_ONCE)
            cells = [map(str, self.rounds[rows].tolist()), names[self.places[rows]], *map(_cells, self.values[rows].T)]
            lines.append("\n".join(map(",".join, zip(repeat(prefix), *cells))) + "\n")
        return "".join(lines)


def _cells(values: Array) -> Iterable[str]:
    return [repr(value) if value == value else "" for value in values.tolist()]


def table_of(
    columns: Sequence[str], labels: Sequence[Sequence[Any]], blocks: Sequence[Rows], width: int
) -> pd.DataFrame:
    """Return the table of some blocks. ``labels`` has a column's entry for each block, for those before the round."""
    rows = Rows.joined(blocks, width)
    owners = np.repeat(np.arange(len(blocks)), [len(block.rounds) for block in blocks])
    cells: list[Any] = [pd.Series(column).array.take(owners) for column in labels]
    cells += [rows.rounds, pd.Series(rows.names, dtype=str).array.take(rows.places), *rows.values.T]
    return pd.DataFrame(dict(zip(columns, cells)), copy=False)
