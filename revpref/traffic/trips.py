"""A trip table, by the names of its nodes and by their positions."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest

Trip = tuple[Hashable, Hashable, float]


@dataclass(frozen=True)
class TripColumns:
    """Iterates as triples, but keeps columns: making a tuple per pair takes longer than solving a large network."""

    origins: list[Any]
    destinations: list[Any]
    amounts: list[float]

    @classmethod
    def of(cls, demand: Any) -> "TripColumns":
        if isinstance(demand, cls):
            return demand
        rows = [(*pair, amount) for pair, amount in demand.items()] if isinstance(demand, Mapping) else list(demand)
        return cls([row[0] for row in rows], [row[1] for row in rows], [float(amount) for _, _, amount in rows])

    def __iter__(self) -> Iterator[Trip]:
        return zip(self.origins, self.destinations, self.amounts)

    def renamed(self, name: Callable[[Any], Hashable]) -> "TripColumns":
        return TripColumns(list(map(name, self.origins)), list(map(name, self.destinations)), self.amounts)


class Pairs(NamedTuple):
    """Each pair's origin and destination by position, and its trips."""

    starts: Array
    ends: Array
    amounts: Array


def pairs_of(demand: Any, position: Mapping[Hashable, int]) -> Pairs:
    """Return the trips between different nodes, in the order of their origins."""
    try:
        table = TripColumns.of(demand)
        origins, destinations, amounts = table.origins, table.destinations, np.array(table.amounts)
        starts, ends = (np.fromiter(map(position.get, nodes, repeat(-1)), int) for nodes in (origins, destinations))
    except (TypeError, ValueError, LookupError):
        raise InputError("give {(origin, destination): trips}, or a list of such triples", "demand") from None
    if (unsound := ~((amounts >= 0) & (amounts < np.inf))).any():
        row = int(unsound.argmax())
        raise InputError(
            f"trips from {origins[row]} to {destinations[row]} are {amounts[row]}; give 0 or more", "demand", row
        )
    for row in np.flatnonzero((np.minimum(starts, ends) < 0) & (amounts > 0)).tolist():
        if origins[row] != destinations[row]:
            node = origins[row] if starts[row] < 0 else destinations[row]
            raise InputError(f"node {node!r} is on no link. {suggest(node, position)}", "demand", row)
    kept = np.flatnonzero((amounts > 0) & (starts != ends))
    if not len(kept):
        raise InputError("there are no trips between different nodes", "demand")
    firsts = np.unique(starts[kept] * len(position) + ends[kept], return_index=True)[1]
    if len(firsts) < len(kept):
        row = int(np.delete(kept, firsts)[0])
        raise InputError(
            f"trips from {origins[row]} to {destinations[row]} are given twice. Add them up.", "demand", row
        )
    order = kept[np.argsort(starts[kept], kind="stable")]
    return Pairs(starts[order], ends[order], amounts[order])
