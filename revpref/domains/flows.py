"""The link flows that carry a demand through a network."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from revpref.domains.base import Domain, region_of
from revpref.support import limits
from revpref.support.errors import InputError, suggest

if TYPE_CHECKING:
    from revpref.domains.network import Network


class Flows(Domain):
    """Topology and demand, and nothing about costs.

    ``links`` are (tail, head) pairs, and their order is the order of every flow and toll vector.
    ``demand`` maps (origin, destination) to trips, or lists such triples. No path passes through ``zones``.
    """

    def __init__(self, links: Iterable[Sequence[Hashable]], demand: Any, *, zones: Iterable[Hashable] = ()) -> None:
        from revpref.domains.network import Network  # numba is slow to import.

        try:
            self.links = tuple((tail, head) for tail, head in links)
        except (TypeError, ValueError):
            raise InputError("each link must be a (tail, head) pair", "links") from None
        if not self.links:
            raise InputError("the network has no links", "links")
        limits.LINKS.check(len(self.links), "links")
        nodes = list(dict.fromkeys(node for link in self.links for node in link))
        position = {node: k for k, node in enumerate(nodes)}
        self.zones = tuple(zone for zone in zones if zone in position)
        self.demand = _trips(demand, position)

        self._adopt(network := Network(self.links, self.demand, self.zones, position))
        self._labels = network.names

    def __repr__(self) -> str:
        return f"Flows({len(self.links)} links, {len(self.demand)} origin-destination pairs)"


def network_of(domain: Domain) -> Network:
    """Return the topology behind a ``Flows`` domain."""
    assert isinstance(domain, Flows)
    return cast("Network", region_of(domain))


def _trips(demand: Any, position: dict[Hashable, int]) -> tuple[tuple[Hashable, Hashable, float], ...]:
    trips: dict[tuple[Hashable, Hashable], float] = {}
    try:
        rows = [(*pair, amount) for pair, amount in demand.items()] if isinstance(demand, Mapping) else demand
        rows = [(origin, destination, float(amount)) for origin, destination, amount in rows]
    except (TypeError, ValueError):
        raise InputError("give {(origin, destination): trips}, or a list of such triples", "demand") from None
    for row, (origin, destination, amount) in enumerate(rows):
        if not 0 <= amount < np.inf:
            raise InputError(f"trips from {origin} to {destination} are {amount}; give 0 or more", "demand", row)
        if amount == 0 or origin == destination:
            continue
        for node in (origin, destination):
            if node not in position:
                raise InputError(f"node {node!r} is on no link. {suggest(node, position)}", "demand", row)
        if (origin, destination) in trips:
            raise InputError(f"trips from {origin} to {destination} are given twice. Add them up.", "demand", row)
        trips[origin, destination] = amount
    if not trips:
        raise InputError("there are no trips between different nodes", "demand")
    return tuple((*pair, trips[pair]) for pair in sorted(trips, key=lambda pair: position[pair[0]]))
