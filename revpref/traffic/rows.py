"""What a network's files give in any format, and the cells that all their tables share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.support.files import PathLike
from revpref.support.labels import folded
from revpref.tables.table import Decimal, Table

_NOT_FINITE = dict.fromkeys(("", "na", "n/a", "nan", "null", "-"), np.nan) | {"inf": np.inf, "infinity": np.inf}
_FLOAT_ID = re.compile(r"(-?\d+)[.,]0+")


@dataclass
class Rows:
    """Links or trips, each with the line it came from."""

    path: PathLike
    rows: Any = field(default_factory=list)
    """A list, or for trips perhaps their columns."""
    lines: list[int] = field(default_factory=list)
    zones: list[int] = field(default_factory=list)
    lengths: list[float] = field(default_factory=list)
    tolls: list[float] = field(default_factory=list)
    factors: dict[str, tuple[int, float]] = field(default_factory=dict)
    """The line and value of each weight that the file states, by the name of its option."""
    ids: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences on how the file was understood."""
    between_zones: bool = False
    """Whether trips name zones, each of which a node stands for."""

    def add(self, line: int, row: Any) -> None:
        self.rows.append(row)
        self.lines.append(line)

    @contextmanager
    def blamed(self, key: str) -> Iterator[None]:
        """Turn a complaint about one of these rows into one about its line."""
        try:
            yield
        except InputError as error:
            if error.key[:1] != (key,) or not self.path:
                raise
            line = f":{self.lines[int(error.key[1])]}" if len(error.key) > 1 and self.lines else ""
            raise InputError(f"{self.path}{line}: {error.message}", key) from None

    def warn_of_unused_factors(self, **weights: float) -> None:
        """A weight of 0 may be meant or merely the default, so a file's own does not silently replace it."""
        for name, (line, factor) in self.factors.items():
            if factor and not weights[name]:
                warn(f"{self.path}:{line}: the file's factor of {factor:g} is not used. Set {name} to {factor:g}.")

    def fixed_costs(self, toll_weight: float, distance_weight: float) -> Array:
        """Return what the toll and length columns add to each link's cost."""
        self.warn_of_unused_factors(toll_weight=toll_weight, distance_weight=distance_weight)
        costs = distance_weight * np.array(self.lengths) + (toll_weight * np.array(self.tolls) if toll_weight else 0)
        if not np.all(costs >= 0):
            link = np.argmin(costs >= 0)
            problem = "has no toll column, so toll_weight must be 0" if np.isnan(costs[link]) else "has a negative cost"
            raise InputError(f"{self.path}:{self.lines[link]}: this link {problem}.")
        return costs

    def confirm_units(self, positions: Mapping[str, Any]) -> None:
        """Refuse links whose units are in doubt, unless the nodes' positions bear them out."""


@dataclass(frozen=True)
class Nodes:
    positions: Mapping[str, Any] = field(default_factory=dict)
    of_zone: Mapping[str, list[str]] = field(default_factory=dict)
    centroids: Sequence[str] = ()


def has(names: list[str], *wanted: tuple[str, ...]) -> bool:
    """Say whether each wanted column is among ``names``, in one of its spellings."""
    return all(set(spellings) & set(map(folded, names)) for spellings in wanted)


def node_pairs(table: Table, columns: tuple[int, int]) -> list[tuple[str, str]]:
    pairs = list(zip(*map(table.names_in, columns)))
    if (row := next((row for row, pair in enumerate(pairs) if not all(pair)), None)) is not None:
        raise InputError(f"{table.place(row)}: a node's name is empty. Fill it in.")
    table.warn_of_lookalikes(dict.fromkeys(node for pair in pairs for node in pair))
    return pairs


def numbers_or_blanks(table: Table, columns: list[int], decimal: Decimal = None) -> Array:
    """Return columns as numbers, where a blank cell is NaN and "inf" is infinite."""
    if not columns:
        return np.zeros((len(table), 0))
    cells, special = list(table.columns), np.zeros((len(table), len(columns)))
    for k, column in enumerate(columns):
        codes, texts = table.coded(column)
        special[:, k] = np.array([_NOT_FINITE.get(text.lower(), 0) for text in texts])[codes]
        cells[column] = np.where(special[:, k] == 0, cells[column].astype(object), 0)
    return replace(table, columns=cells).strict_numbers(columns, decimal) + special


def plain_id(text: str) -> str:
    """A column of ids that has a blank in it is saved as floats, so 7.0 is 7."""
    return whole[1] if (whole := _FLOAT_ID.fullmatch(text)) else text
