"""The link flows that carry a demand through a network."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from revpref.core.domains import Domain, region_of
from revpref.domains.network import Network
from revpref.support import limits
from revpref.support.arrays import vector
from revpref.support.errors import InputError, suggest
from revpref.support.options import under


class Flows(Domain):
    """A road network and its trips, and nothing about costs.

    Parameters
    ----------
    links : iterable of (tail, head)
        One-way links. Their order is the order of every flow and toll vector.
    demand : mapping or iterable
        ``{(origin, destination): trips}``, or a list of such triples.
    zones : iterable, optional
        Nodes where trips may start or end, but that no path passes through.
    closed : iterable of int, optional
        The places in ``links`` of those that no one can use. Their flow is always 0.
    positions : mapping or iterable, optional
        For maps: ``{node: (x, y)}``, or a list of such triples.

    Examples
    --------
    >>> rp.Flows([("home", "work"), ("home", "work")], {("home", "work"): 3})
    Flows(2 links, 1 origin-destination pairs)
    """

    def __init__(
        self,
        links: Iterable[Sequence[Hashable]],
        demand: Any,
        *,
        zones: Iterable[Hashable] = (),
        closed: Iterable[int] | None = None,
        positions: Any = None,
    ) -> None:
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
        self.closed = _closed(closed, len(self.links))
        self._adopt(network := Network(self.links, self.demand, self.zones, position, self.closed or ()))
        self._labels = network.names
        self.positions = positions

    @property
    def positions(self) -> tuple[tuple[Hashable, float, float], ...] | None:
        """Where nodes are drawn, as (node, x, y), if that is known."""
        return tuple((node, x, y) for node, (x, y) in network_of(self).places.items()) or None

    @positions.setter
    def positions(self, given: Any) -> None:
        try:
            places = given.items() if isinstance(given, Mapping) else [(node, rest) for node, *rest in given or ()]
        except (TypeError, ValueError):
            raise InputError("give {node: (x, y)}, or a list of such triples", "positions") from None
        with under("positions"):
            network_of(self).places = {node: tuple(vector(str(node), place, 2).tolist()) for node, place in places}

    def __repr__(self) -> str:
        return f"Flows({len(self.links)} links, {len(self.demand)} origin-destination pairs)"


def network_of(domain: Domain) -> Network:
    """Return the topology behind a ``Flows`` domain."""
    assert isinstance(domain, Flows)
    return cast("Network", region_of(domain))


def _closed(given: Iterable[int] | None, count: int) -> tuple[int, ...] | None:
    places = [] if given is None else list(given)
    if not all(
        isinstance(link, int | np.integer) and not isinstance(link, bool) and 0 <= link < count for link in places
    ):
        raise InputError(f"give places in the list of links, from 0 to {count - 1}", "closed")
    return tuple(sorted(set(map(int, places)))) or None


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
