"""The rounds so far, which grow and are shown at a cost that does not depend on how many there are."""

from typing import Any

import numpy as np

from revpref.observations.record import Observations, by_round, unchecked
from revpref.support.arrays import Array

_COPIED_ROUNDS = 256


class _Rows(np.ndarray):
    """A read-only table that hands out a single row as a copy, which a principal may well change and post."""

    def __getitem__(self, key: Any) -> Any:
        found = self.view(np.ndarray)[key]
        return found.copy() if isinstance(key, int | np.integer) else found

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class Ledger:
    """A principal is shown copies at first. If it has not written to any by then, it gets read-only views."""

    def __init__(self, blank: Observations, rounds: int) -> None:
        self.blank, self.rounds, self.done = blank, rounds, 0
        self.columns: dict[str, Array] = {}
        self._views: dict[str, Array] = {}
        self._copies: dict[str, Array] = {}
        self._written_to = False

    def add(self, seen: Observations) -> None:
        for name, rows in by_round(seen).items():
            if name not in self.columns:  # A mask starts as True, which is what its absence means.
                self.columns[name] = column = np.ones((self.rounds, *rows.shape[1:]), rows.dtype)
                self._views[name] = np.broadcast_to(column, column.shape)
            self.columns[name][self.done : self.done + len(rows)] = rows
        self.done += len(seen)

    def shown(self) -> Observations:
        self._written_to = self._written_to or any(
            copy.tobytes() != self.columns[name][: len(copy)].tobytes() for name, copy in self._copies.items()
        )
        rounds = {name: view[: self.done] for name, view in self._views.items()}
        copying = self._written_to or self.done <= _COPIED_ROUNDS
        self._copies = {name: view.copy() for name, view in rounds.items()} if copying else {}
        return unchecked(self.blank, **(self._copies or {name: view.view(_Rows) for name, view in rounds.items()}))

    def whole(self) -> Observations:
        return unchecked(self.blank, **self.columns)
