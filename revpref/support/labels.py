"""The one door for input that has an entry per good. Labels are matched by name, never read by position."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from revpref.support import arrays
from revpref.support.arrays import Array
from revpref.support.errors import InputError, listed, suggest, warn

Goods = tuple[str, ...]
PRICE = ("p", "price")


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


def folded(name: object) -> str:
    """Return a name with letter case, spacing and the Unicode form taken out."""
    return _folded(str(name))


@functools.lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


def spellings(good: str, *words: str) -> list[str]:
    """Return the headings of a column that holds one of ``words`` for a good, such as p_tea or tea_price."""
    return [heading for word in words for heading in (f"{word}_{good}", f"{good}_{word}")]


_WORDS = "|".join([*PRICE, "q", "quantity", "cost"])
_PREFIX = re.compile(f"^({_WORDS})_(?=.)")
_SUFFIX = re.compile(f"(?<=.)_({_WORDS})$")


def _after_prefix(label: object) -> str:
    return _PREFIX.sub("", str(label))


def _unprefixed(label: object) -> str:
    return _after_prefix(folded(label))


def _unsuffixed(label: object) -> str:
    return _SUFFIX.sub("", folded(label))


# Each end is cut by itself, because a good's own name may look like a heading, as low_price does in q_low_price.
_READINGS = (folded, _unprefixed, _unsuffixed)
_BY_NAME = [(str, str), (folded, folded)]
_BY_HEADING = [(_after_prefix, str), *((of_label, of_good) for of_good in _READINGS for of_label in _READINGS)]


class Matcher:
    """Finds goods by their labels: as they are spelt, then in any letter case, then in headings such as p_tea."""

    def __init__(self, goods: Sequence[Any], *, headings: bool = True) -> None:
        self.goods = goods
        self._ways: list[Any] = [*_BY_NAME, *_BY_HEADING] if headings else _BY_NAME
        self._known: dict[Any, dict[str, int | None]] = {}

    def _places_by(self, spelt: Callable[[Any], str]) -> dict[str, int | None]:
        """A spelling that two goods share names neither."""
        if spelt not in self._known:
            places = self._known[spelt] = {}
            for place, name in enumerate(map(spelt, self.goods)):
                places[name] = None if name in places else place
        return self._known[spelt]

    def find(self, label: Any) -> int | None:
        places = (self._places_by(of_good).get(of_label(label)) for of_label, of_good in self._ways)
        return next((place for place in places if place is not None), None)

    def places(self, name: str, labels: Iterable[Any], what: str = "good") -> list[int]:
        """Return where each label's good stands. Refuse a label that names none."""
        places = []
        for label in labels:
            if (place := self.find(label)) is None:
                raise InputError(f'there is no {what} "{label}". {suggest(label, self.goods)}', name)
            places.append(place)
        return places


def positions(name: str, labels: Sequence[Any], goods: Sequence[Any]) -> list[int] | None:
    """Return where each good stands among ``labels``, or None if they are not the goods' names."""
    if len(labels) != len(goods):
        return None
    if list(labels) == list(goods):
        return list(range(len(goods)))
    places = [*map(Matcher(goods).find, labels)]
    if None not in places and len(set(places)) == len(goods):
        return sorted(range(len(goods)), key=lambda column: places[column] or 0)
    for column, (label, place) in enumerate(zip(labels, places)):
        if place not in (None, column) and not any(read(label).isdecimal() for read in _READINGS):
            message = f'"{label}" is out of place, and other labels name no good. The goods are {list(goods)}.'
            raise InputError(message, name)
    return None


def in_order(name: str, given: Any, goods: Sequence[Any]) -> Any:
    """Order a DataFrame's columns, a Series or a mapping as ``goods``. Anything else is returned as it is."""
    if hasattr(given, "iloc"):
        order = positions(name, list(given.axes[-1]), goods)
        if order is None and (labels := labels_of(given)) and len(labels) == len(goods):
            _warn_of_strangers(name, labels, goods)
        return given if order is None else given.take(order, axis=given.ndim - 1)
    if isinstance(given, Mapping):
        if (order := positions(name, list(given), goods)) is None:
            raise InputError(f"should name each good once, not {list(given)}. {suggest('', goods)}", name)
        entries = list(given.values())
        return [entries[place] for place in order]
    return given


def _are_positions(names: Sequence[Any]) -> bool:
    """Say whether names merely count from 0 or 1, as p_1 and p_2 do."""
    counts = [*map(str, range(len(names) + 1))]
    return any([*map(read, names)] in (counts[1:], counts[:-1]) for read in _READINGS)


def _warn_of_strangers(name: str, labels: Goods, goods: Sequence[Any]) -> None:
    if not _are_positions(labels) and not _are_positions(goods):
        warn(
            f"{name}: the labels {listed(labels)} do not name the goods {listed([*map(str, goods)])}, so they are "
            "read in order."
        )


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


def segments_of(given: Mapping[Any, Any] | None, goods: Sequence[str]) -> dict[str, str]:
    """Return the segments of those goods that a learner's option names."""
    if not given:
        return {}
    matcher = Matcher(goods, headings=False)
    named = {goods[k]: str(name) for good, name in given.items() if (k := matcher.find(good)) is not None}
    if not named:
        first = next(iter(given))
        raise InputError(f'there is no good "{first}". {suggest(first, goods)}', "segments")
    unnamed = [good for good in goods if good not in named]
    if unnamed and (unknown := [str(good) for good in given if matcher.find(good) is None]):
        warn(f"segments names {listed(unknown)}, which is not among the goods, and leaves out {listed(unnamed)}.")
    return named
