"""The one door for input that has an entry per good. Labels are matched by name, never read by position."""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from revpref.support import arrays
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest

Goods = tuple[str, ...]


def per_good(name: str, given: Any, goods: Sequence[str], *, infinite: bool = False) -> Array:
    """Return a vector in the order of ``goods``. A single number stands for all of them."""
    return arrays.vector(name, in_order(name, given, goods), len(goods), infinite=infinite)


def rows_of(name: str, given: Any, goods: Sequence[str]) -> Array:
    """Return a table with its columns in the order of ``goods``."""
    return arrays.table(name, in_order(name, given, goods), len(goods))


def each_row(name: str, given: Any, goods: Sequence[str], compute: Callable[[Array], Array]) -> Any:
    """Apply a function of many rows to one vector or to many, in the order of ``goods``."""
    return arrays.rowwise(name, in_order(name, given, goods), len(goods), compute)


@functools.cache
def numbered(count: int) -> Goods:
    """Return the names of goods that were given none."""
    return tuple(str(k + 1) for k in range(count))


def labels_of(*given: Any) -> Goods | None:
    """Return the first labels that could name goods. Numbers are taken for pandas' own positions."""
    axes = (part.axes[-1] for part in given if hasattr(part, "iloc"))
    return next((tuple(axis) for axis in axes if axis.is_unique and all(isinstance(name, str) for name in axis)), None)


def _good(label: Any) -> str:
    return re.sub("^[pq]_", "", str(label).strip().casefold())


def positions(name: str, labels: Sequence[Any], goods: Sequence[Any]) -> list[int] | None:
    """Return where each good stands among ``labels``, or None if they are not the goods' names.

    Letter case and a leading p_ or q_ do not count.
    """
    for spelling in (str, _good):
        found = {spelling(label): place for place, label in enumerate(labels)}
        wanted = [*map(spelling, goods)]
        if len(found) == len(labels) == len(goods) and found.keys() == set(wanted):
            return [found[good] for good in wanted]
    for label, good, expected in zip(labels, map(_good, labels), wanted) if len(labels) == len(goods) else ():
        if good != expected and good in wanted and not good.isdecimal():
            message = f'"{label}" is out of place, and other labels name no good. The goods are {list(goods)}.'
            raise InputError(message, name)
    return None


def in_order(name: str, given: Any, goods: Sequence[Any]) -> Any:
    """Order a DataFrame's columns, a Series or a mapping as ``goods``. Anything else is returned as it is."""
    if hasattr(given, "iloc"):
        order = positions(name, list(given.axes[-1]), goods)
        return given if order is None else given.take(order, axis=given.ndim - 1)
    if isinstance(given, Mapping):
        if (order := positions(name, list(given), goods)) is None:
            raise InputError(f"should name each good once, not {list(given)}. {suggest('', goods)}", name)
        entries = list(given.values())
        return [entries[place] for place in order]
    return given


def check_same_order(name: str, labels: Sequence[str] | None, goods: Sequence[str]) -> None:
    """Refuse something that is already built for the same goods in another order."""
    if labels and (order := positions(name, labels, goods)) and order != sorted(order):
        raise InputError(f"its goods {tuple(labels)} are in another order than {tuple(goods)}. Order both alike.", name)


def check_same_rows(**tables: Any) -> None:
    labelled = [(name, given.index) for name, given in tables.items() if hasattr(given, "iloc")]
    for name, index in labelled[1:]:
        first, rows = labelled[0]
        if not index.equals(rows) and set(index) == set(rows):
            raise InputError(f"{first} and {name} have the same row labels in different orders. Sort both alike.")


def folded(name: object) -> str:
    """Return a name with letter case, spacing and the Unicode form taken out."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", str(name)).strip().casefold())
