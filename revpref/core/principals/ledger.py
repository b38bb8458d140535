"""The record of the rounds as they are played, and what each principal is shown of it."""

from typing import Any

import numpy as np

from revpref.core.observations import Observations, by_round, seen_cells, unchecked
from revpref.support.arrays import Array

_COPIED_ROUNDS = 256
_sliced: Any = np.ndarray.__getitem__


class Ledger:
    def __init__(self, blank: Observations, rounds: int) -> None:
        self.blank, self.rounds, self.done = blank, rounds, 0
        self.columns: dict[str, Array] = {}
        self.add(by_round(blank))

    def add(self, seen: dict[str, Array]) -> None:
        start, end = self.done, self.done + len(seen["prices"])
        for name, rows in seen.items():
            if name not in self.columns:
                # A mask starts as True, which is what its absence means. Zeros take no memory until they are written.
                make = np.ones if rows.dtype == bool else np.zeros
                self.columns[name] = make((self.rounds, *rows.shape[1:]), rows.dtype)
            self.columns[name][start:end] = rows
        self.done = end

    def whole(self) -> Observations:
        return unchecked(self.blank, **{name: column[: self.done] for name, column in self.columns.items()})


def with_own_sales(seen: Observations, own: Array) -> Observations:
    """Return the rounds as a rival knows them who sees every price, and only the sales of its ``own`` goods."""
    counted = np.zeros(seen.prices.shape, bool)
    counted[:, own] = seen_cells(seen)[:, own]
    return unchecked(seen, choices=np.where(counted, seen.choices, np.nan), counted=counted, values=None)


class _Rows(np.ndarray):
    """A read-only table that hands out a single row as a copy, which a principal may well change and post."""

    def __getitem__(self, key: Any) -> Any:
        rows = self.view(np.ndarray)[key]
        return rows.copy() if isinstance(key, int | np.integer) else rows

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class Window:
    """A principal is shown copies at first. If it has not written to any by then, it gets read-only views."""

    def __init__(self, ledger: Ledger, only_sales_of: Array | None) -> None:
        self.ledger = ledger
        self._veil: Array | None = None
        if only_sales_of is not None:
            self._veil = np.full(ledger.blank.prices.shape[1], np.nan)
            self._veil[only_sales_of] = 1.0
            self._sales = np.zeros(ledger.columns["choices"].shape)
        self._veiled = self._known_columns = 0
        self._views: dict[str, Array] = {}
        self._copies: dict[str, Array] = {}
        self._written_to = False

    def shown(self) -> Observations:
        ledger, done = self.ledger, self.ledger.done
        if self._known_columns != len(ledger.columns):
            self._open_views()
        if self._veil is not None:
            new = slice(self._veiled, done)
            np.multiply(ledger.columns["choices"][new], self._veil, self._sales[new])
            self._veiled = done
        if self._copies or done <= _COPIED_ROUNDS:
            self._renew_copies(done)
        past = slice(done)
        rounds = self._copies or {name: _sliced(view, past) for name, view in self._views.items()}
        return unchecked(ledger.blank, **rounds)

    def _open_views(self) -> None:
        columns = dict(self.ledger.columns)
        self._known_columns = len(columns)
        if self._veil is not None:
            own = ~np.isnan(self._veil)
            columns["choices"] = self._sales
            columns["counted"] = np.broadcast_to(own, self._sales.shape)
        self._views = {name: np.broadcast_to(column, column.shape).view(_Rows) for name, column in columns.items()}

    def _renew_copies(self, done: int) -> None:
        self._written_to = self._written_to or any(
            copy.tobytes() != self._views[name][: len(copy)].tobytes() for name, copy in self._copies.items()
        )
        copying = self._written_to or done <= _COPIED_ROUNDS
        self._copies = {name: view[:done].copy() for name, view in self._views.items()} if copying else {}
