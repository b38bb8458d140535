"""A road network and its trips: the link flows that carry them, and the cycles along which flow can shift."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse
from scipy.linalg import null_space, orth

from revpref.core.domains import Domain, region_of
from revpref.numerics.regions import Region
from revpref.support import limits
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError
from revpref.support.options import under
from revpref.traffic.paths import Roads, pair_distances, tied_cycles
from revpref.traffic.trips import Pairs, Trip, pairs_of

TIE_TOLERANCE = 1e-6
"""Two paths are equally short when their costs differ by at most this share."""


class Network(Region):
    names: tuple[str, ...]

    def __init__(
        self,
        links: Sequence[tuple[Hashable, Hashable]],
        pairs: Pairs,
        zones: Sequence[Hashable],
        position: Mapping[Hashable, int],
        closed: Sequence[int],
    ) -> None:
        self.names = _names(links)
        self.nodes = np.fromiter(position, object)
        self.places: dict[Hashable, tuple[float, ...]] = {}
        """Where nodes are drawn, if that is known."""
        self.ids: Sequence[str] = ()
        """The first links' ids in the file that they came from, if it had any."""
        self.fixed_costs = np.zeros(len(links))
        """The part of each link's cost that steers choice but is no time, such as a weighted length."""
        tails, heads = (np.array([position[link[end]] for link in links]) for end in (0, 1))
        starts, ends, amounts = pairs
        origins, first_pair = np.unique(starts, return_index=True)
        passable = np.ones(len(position), bool)
        passable[[position[zone] for zone in zones]] = False
        self.open = ~np.isin(np.arange(len(tails)), closed)
        usable = np.flatnonzero(self.open)
        first_out = np.r_[0, np.cumsum(np.bincount(tails[usable], minlength=len(position)))]
        out_links = usable[np.argsort(tails[usable], kind="stable")]
        first_pair = np.r_[first_pair, len(starts)]
        self.roads = Roads(tails, heads, first_out, out_links, passable, origins, first_pair, ends, amounts)
        self.lower, self.upper = np.zeros(len(tails)), amounts.sum() * self.open

        entries = np.repeat([1.0, -1.0], len(tails)), (np.r_[heads, tails], np.tile(np.arange(len(tails)), 2))
        self.incidence = sparse.csr_array(entries, shape=(len(position), len(tails)))
        self.arrivals = np.bincount(ends, amounts, len(position)) - np.bincount(starts, amounts, len(position))
        self.balanced = np.ones(len(position), bool)
        """The nodes whose arrivals are known."""
        if (cut_off := np.isinf(pair_distances(self.roads, np.ones(len(tails))))).any():
            origin, destination = (self.nodes[side[cut_off.argmax()]] for side in (starts, ends))
            raise InputError(
                f"no {'open ' if closed else ''}path leads from {origin} to {destination}. "
                "Add links (each is one-way) or drop the pair.",
                "demand",
            )

    @property
    def pair_names(self) -> tuple[list[Hashable], list[Hashable]]:
        """Each pair's origin, and each pair's destination."""
        starts = np.repeat(self.roads.origins, np.diff(self.roads.first_pair))
        return self.nodes[starts].tolist(), self.nodes[self.roads.destinations].tolist()

    def contains(self, x: Array, tolerance: float) -> Array:
        # Conservation at each node is necessary. Whether totals split by origin is not tested.
        imbalance = np.abs(x @ self.incidence.T - self.arrivals)[:, self.balanced].max(axis=1, initial=0)
        return self._within_bounds(x, tolerance) & (imbalance <= tolerance * self.roads.amounts.sum())

    def nearest(self, x: Array) -> Array:
        return x  # Counting errors do not conserve flow.

    def with_demand(self, factors: Array) -> Network:
        """Return the same roads with each pair's trips scaled, for solving only."""
        scaled = copy.copy(self)
        scaled.roads = self.roads._replace(amounts=self.roads.amounts * factors)
        return scaled

    def with_any_trips(self) -> Network:
        """Return the flows that the same pairs could make, with any number of trips each."""
        loose = copy.copy(self)
        loose.upper = np.where(self.open, np.inf, 0.0)
        loose.balanced = ~np.isin(np.arange(len(self.nodes)), np.r_[self.roads.origins, self.roads.destinations])
        return loose

    def free_directions(self, x: Array) -> Array:
        """Return orthonormal columns spanning every circulation on the used links."""
        return _on_links(used := x > 0, null_space(self.incidence[:, used].toarray()))

    def tied_directions(self, flows: Array, costs: Array) -> Array:
        """Return orthonormal columns spanning the shifts of flow between equally short paths."""
        cycles = {
            np.flatnonzero(cycle).tobytes(): cycle.copy()
            for k in range(len(self.roads.origins))
            for cycle in tied_cycles(self.roads, costs, flows, k, TIE_TOLERANCE)
        }
        if not cycles:
            return np.zeros((self.dimension, 0))
        stacked = np.array(list(cycles.values())).T
        return _on_links(used := stacked.any(axis=1), orth(stacked[used].astype(float), rcond=1e-9))


def _on_links(used: Any, columns: Array) -> Array:
    whole = np.zeros((len(used), columns.shape[1]))
    whole[used] = columns
    return whole


def _names(links: Sequence[tuple[Hashable, Hashable]]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    names = []
    for tail, head in links:
        seen[name := f"{tail}->{head}"] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return tuple(names)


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
        pairs = pairs_of(demand, position)
        self.closed = _closed(closed, len(self.links))
        self._adopt(network := Network(self.links, pairs, self.zones, position, self.closed or ()))
        self._labels = network.names
        self.positions = positions

    @cached_property
    def demand(self) -> tuple[Trip, ...]:
        """The trips between different nodes, as (origin, destination, trips)."""
        network = network_of(self)
        return tuple(zip(*network.pair_names, network.roads.amounts.tolist()))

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


def part_of_flows(domain: Flows, name: str) -> Any:
    """Return what ``flows_with`` takes under this name, or None if the domain has none."""
    if name == "ids":
        return tuple(network_of(domain).ids) or None
    if name == "fixed_costs":
        costs = network_of(domain).fixed_costs
        return tuple(costs.tolist()) if costs.any() else None
    return getattr(domain, name)


def flows_with(links: Any, demand: Any, *, ids: Any = None, fixed_costs: Any = None, **options: Any) -> Flows:
    """Make a domain, with what only a file can give it."""
    network = network_of(domain := Flows(links, demand, **options))
    network.ids = ids or ()
    if fixed_costs is not None:
        network.fixed_costs = vector("fixed_costs", fixed_costs, domain.dimension)
    return domain


def _closed(given: Iterable[int] | None, count: int) -> tuple[int, ...] | None:
    places = [] if given is None else list(given)
    if not all(
        isinstance(link, int | np.integer) and not isinstance(link, bool) and 0 <= link < count for link in places
    ):
        raise InputError(f"give places in the list of links, from 0 to {count - 1}", "closed")
    return tuple(sorted(set(map(int, places)))) or None
