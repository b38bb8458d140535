"""Matching pandas' labels, so that a table in another order is not read by position."""

import re
from collections.abc import Sequence
from typing import Any

from revpref.support.errors import InputError


def _good(label: str) -> str:
    return re.sub("^[pq]_", "", label.strip().casefold())


def in_order(name: str, given: Any, goods: Sequence[Any]) -> Any:
    """Order a DataFrame's columns, or a Series, as ``goods``. Letter case and a leading p_ or q_ do not count."""
    if not hasattr(given, "iloc"):
        return given
    labels, goods = list(given.axes[-1]), list(goods)
    if len(labels) != len(goods) or len(set(labels)) < len(labels):
        return given
    if set(labels) == set(goods):
        return given[goods]
    if not all(isinstance(label, str) for label in [*labels, *goods]):
        return given
    found, wanted = [*map(_good, labels)], [*map(_good, goods)]
    if set(found) == set(wanted) and len(set(found)) == len(found):
        return given[[labels[found.index(good)] for good in wanted]]
    for label, good, expected in zip(labels, found, wanted):
        if good != expected and good in wanted and not good.isdecimal():
            raise InputError(f'"{label}" is out of place, and other labels name no good. The goods are {goods}.', name)
    return given


def check_same_rows(**tables: Any) -> None:
    labelled = [(name, given.index) for name, given in tables.items() if hasattr(given, "iloc")]
    for name, index in labelled[1:]:
        first, rows = labelled[0]
        if not index.equals(rows) and set(index) == set(rows):
            raise InputError(f"{first} and {name} have the same row labels in different orders. Sort both alike.")
