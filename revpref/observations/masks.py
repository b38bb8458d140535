"""Cells that hold no number: goods that were not on sale, and choices that were not seen."""

from typing import Any

import numpy as np

from revpref.support.arrays import Array, numbers, table
from revpref.support.errors import InputError


def masked(prices: Any, choices: Any, available: Any, counted: Any) -> dict[str, Any]:
    """Check the four tables against each other. A mask that hides nothing becomes None."""
    if available is None and counted is None:
        choices, prices = table("choices", choices), table("prices", prices)
    else:
        shape = _cells("choices", choices).shape
        available, counted = _mask("available", available, shape), _mask("counted", counted, shape)
        if counted.size and not counted.any():
            raise InputError("nothing is counted, so nothing is seen. Mark at least one link or good.", "counted")
        blank = ~available & np.isnan(_cells("choices", choices))
        choices, prices = _filled("choices", choices, blank | ~counted), _filled("prices", prices, ~available)
        if np.any(chosen := ~available & (choices != 0)):
            row, column = np.argwhere(chosen)[0]
            raise InputError(f"row {row}, column {column} is not on sale, yet some of it was chosen", "available")
        choices[~counted] = np.nan
        available, counted = (None if mask.all() else mask for mask in (available, counted))
    if prices.shape != choices.shape:
        raise InputError(f"prices have shape {prices.shape} and choices {choices.shape}; they must match")
    return {"prices": prices, "choices": choices, "available": available, "counted": counted}


def _cells(name: str, given: Any) -> Array:
    try:
        cells = given.to_numpy(float, na_value=np.nan) if hasattr(given, "iloc") else np.array(given, float)
    except (TypeError, ValueError):
        return table(name, given)  # It says what is wrong.
    return cells if cells.ndim == 2 else cells.reshape(-1, 1)


def _mask(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    """Return a table of marks from one, or from a single row that holds in every round."""
    marks = numbers(name, True if given is None else given)
    if not np.isin(marks, (0, 1)).all():
        raise InputError("must hold True or False only", name)
    if marks.shape not in ((), shape, shape[1:]):
        raise InputError(f"has shape {marks.shape}; give {shape[1:]} or {shape}, like the choices", name)
    return np.broadcast_to(marks, shape).astype(bool)


def _filled(name: str, given: Any, ignored: Array) -> Array:
    if (cells := _cells(name, given)).shape != ignored.shape:
        raise InputError(f"{name} have shape {cells.shape} and choices {ignored.shape}; they must match")
    return table(name, np.where(ignored, 0.0, cells))
