"""The rounds so far, which grow and are shown at a cost that does not depend on how many there are."""

import numpy as np

from revpref.observations import Observations, unchecked
from revpref.support.arrays import Array

_COPIED_ROUNDS = 256


class Ledger:
    """A principal is shown copies at first. If it has not written to any by then, it gets read-only views."""

    def __init__(self, blank: Observations, rounds: int, values: bool) -> None:
        self.blank, self.done = blank, 0
        shape = rounds, blank.prices.shape[1]
        self.columns = {"prices": np.empty(shape), "choices": np.empty(shape)} | (
            {"values": np.empty(rounds)} if values else {}
        )
        self._views = {name: np.broadcast_to(column, column.shape) for name, column in self.columns.items()}
        self._copies: dict[str, Array] = {}
        self._written_to = False

    def add(self, seen: Observations) -> None:
        for name, column in self.columns.items():
            column[self.done : self.done + len(seen)] = getattr(seen, name)
        self.done += len(seen)

    def shown(self) -> Observations:
        self._written_to = self._written_to or any(
            copy.tobytes() != self.columns[name][: len(copy)].tobytes() for name, copy in self._copies.items()
        )
        rounds = {name: view[: self.done] for name, view in self._views.items()}
        copying = self._written_to or self.done <= _COPIED_ROUNDS
        self._copies = {name: view.copy() for name, view in rounds.items()} if copying else {}
        return unchecked(self.blank, **(self._copies or rounds))

    def whole(self) -> Observations:
        return unchecked(self.blank, **self.columns)
