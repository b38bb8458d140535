"""What the tables about a road network share."""

from dataclasses import replace

import numpy as np

from revpref.io.cells import folded
from revpref.io.tables import Decimal, Table
from revpref.support.arrays import Array
from revpref.support.errors import InputError

TAIL = ("from", "tail", "source", "init_node", "from_node_id", "from_node", "a_node")
HEAD = ("to", "head", "target", "term_node", "to_node_id", "to_node", "b_node")
_BLANKS = ("", "na", "n/a", "nan", "null", "-")


def has(names: list[str], *wanted: tuple[str, ...]) -> bool:
    """Say whether each wanted column is among ``names``, in one of its spellings."""
    return all(set(spellings) & set(map(folded, names)) for spellings in wanted)


def node_pairs(table: Table, columns: tuple[int, int]) -> list[tuple[str, str]]:
    pairs = list(zip(*map(table.labels, columns)))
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
        words = [text.lower() for text in texts]
        special[:, k] = np.array(
            [np.nan if w in _BLANKS else np.inf if w in ("inf", "infinity") else 0 for w in words]
        )[codes]
        cells[column] = np.where(special[:, k] == 0, cells[column].astype(object), 0)
    return replace(table, columns=cells).strict_numbers(columns, decimal) + special
