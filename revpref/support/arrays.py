"""Turning what users pass into checked float arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from revpref.support.errors import InputError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Seed: TypeAlias = int | np.random.Generator | None

EPS = float(np.finfo(float).eps)
ROUNDING = 1e-13
"""Numbers that differ by this share of their size differ in their last three digits alone."""


def numbers(name: str, given: Any, *, infinite: bool = False) -> Array:
    """Return a float copy of ``given``, or say which entry is not a finite number."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("complex numbers")
        array = np.array(given, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"must hold numbers only, in rows of equal length ({error})", name) from None
    bad = np.isnan(array) if infinite else ~np.isfinite(array)
    if np.count_nonzero(bad):
        place = tuple(int(k) for k in np.argwhere(bad)[0])
        where = f"entry {place[0]} is" if place else "is"
        if len(place) == 2:
            column = given.columns[place[1]] if hasattr(given, "columns") else place[1]
            where = f"row {place[0]}, column {column} is"
        raise InputError(f"{where} {array[place]}; give a finite number", name)
    return array


def vector(name: str, given: Any, length: int | None = None, *, infinite: bool = False) -> Array:
    """Return a vector; where ``length`` is known, a single number stands for all its entries."""
    array = numbers(name, given, infinite=infinite)
    if array.ndim == 0:
        return np.full(1 if length is None else length, array)
    if array.ndim != 1 or not array.size:
        raise InputError(f"must be a list of numbers, not an array of shape {array.shape}", name)
    if length is not None and len(array) != length:
        raise InputError(f"has {len(array)} entries; give {length}, or one number for all", name)
    return array


def table(name: str, given: Any, columns: int | None = None) -> Array:
    """Return a matrix with a row per observation. A flat list is one column."""
    array = numbers(name, given)
    if array.ndim == 1:
        array = array[None, :] if columns not in (None, 1) else array[:, None]
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(f"must be a table of numbers, not an array of shape {array.shape}", name)
    if columns is not None and array.shape[1] != columns:
        raise InputError(f"has {array.shape[1]} entries in a row; give {columns}", name)
    return array


def rowwise(name: str, given: Any, dimension: int, compute: Callable[[Array], Array]) -> Any:
    """Apply a function of many rows to one vector ``(d,)`` or to many ``(n, d)``."""
    array = np.atleast_1d(numbers(name, given))
    if array.ndim > 2 or array.shape[-1] != dimension:
        raise InputError(f"has shape {array.shape}; give ({dimension},) or (n, {dimension})", name)
    result = compute(np.atleast_2d(array))
    return result if array.ndim == 2 else result[0]


def in_blocks(compute: Callable[..., Array], width: int, *arrays: Array) -> Array:
    """Apply ``compute`` to blocks of rows, so that ``width`` numbers per row stay within 8 MB."""
    step = max(1, 1_000_000 // max(width, 1))
    if len(arrays[0]) <= step:
        return compute(*arrays)
    starts = range(0, len(arrays[0]), step)
    return np.concatenate([compute(*(array[k : k + step] for array in arrays)) for k in starts])


def row_dots(left: Array, right: Array) -> Array:
    return np.einsum("...k,...k->...", left, right)


def levelled(columns: Array, share: float = ROUNDING) -> Array:
    """Make exactly constant each column whose range is at most ``share`` of its size."""
    level = np.ptp(columns, axis=0) <= share * np.abs(columns).max(axis=0)
    return np.where(level, np.median(columns, axis=0), columns) if level.any() else columns


def spread(columns: Array) -> Array:
    """Return a unit per column: its standard deviation, or its size if only rounding moves it, or 1 for zeros."""
    sizes = np.abs(columns).max(axis=0)
    return np.where(np.ptp(columns, axis=0) > ROUNDING * sizes, columns.std(axis=0), np.where(sizes > 0, sizes, 1.0))


def show(values: Any) -> str:
    """Return numbers as they would be typed, for messages."""
    entries = [f"{value:.6g}" for value in np.ravel(values)]
    return f"[{', '.join(entries[:12])}{', ...' if len(entries) > 12 else ''}]"
