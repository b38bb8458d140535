"""The link flows that carry a demand through a network."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space, orth

from revpref.domains.base import Domain
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest

TIE_TOLERANCE = 1e-6
"""Two paths are equally short when their costs differ by at most this share."""


class Flows(Domain):
    """Topology and demand, and nothing about costs.

    ``links`` are (tail, head) pairs, and their order is the order of every flow and toll vector.
    ``demand`` maps (origin, destination) to trips, or lists such triples. No path passes through ``zones``.
    """

    def __init__(self, links: Iterable[Sequence[Hashable]], demand: Any, *, zones: Iterable[Hashable] = ()) -> None:
        from revpref.domains.shortest_paths import Roads, pair_distances  # numba is slow to import.

        try:
            self.links = tuple((tail, head) for tail, head in links)
        except (TypeError, ValueError):
            raise InputError("each link must be a (tail, head) pair", "links") from None
        if not self.links:
            raise InputError("the network has no links", "links")
        limits.LINKS.check(len(self.links), "links")
        self._nodes = list(dict.fromkeys(node for link in self.links for node in link))
        position = {node: k for k, node in enumerate(self._nodes)}
        self.zones = tuple(zone for zone in zones if zone in position)
        self.demand = _trips(demand, position)

        tails, heads = (np.array([position[link[end]] for link in self.links]) for end in (0, 1))
        starts, ends = (np.array([position[trip[end]] for trip in self.demand]) for end in (0, 1))
        amounts = np.array([trip[2] for trip in self.demand])
        origins, first_pair = np.unique(starts, return_index=True)
        passable = np.ones(len(position), bool)
        passable[[position[zone] for zone in self.zones]] = False
        first_out = np.r_[0, np.cumsum(np.bincount(tails, minlength=len(position)))]
        out_links, first_pair = np.argsort(tails, kind="stable"), np.r_[first_pair, len(starts)]
        self._roads = Roads(tails, heads, first_out, out_links, passable, origins, first_pair, ends, amounts)
        self.lower, self.upper = np.zeros(len(tails)), np.full(len(tails), amounts.sum())

        entries = np.repeat([1.0, -1.0], len(tails)), (np.r_[heads, tails], np.tile(np.arange(len(tails)), 2))
        self._incidence = sparse.csr_array(entries, shape=(len(position), len(tails)))
        self._arrivals = np.bincount(ends, amounts, len(position)) - np.bincount(starts, amounts, len(position))
        for pair in np.flatnonzero(np.isinf(pair_distances(self._roads, np.ones(len(tails))))):
            origin, destination, _ = self.demand[pair]
            raise InputError(
                f"no path leads from {origin} to {destination}. Add links (each is one-way) or drop the pair.", "demand"
            )

    def __repr__(self) -> str:
        return f"Flows({len(self.links)} links, {len(self.demand)} origin-destination pairs)"

    @property
    def _names(self) -> tuple[str, ...]:
        seen: Counter[str] = Counter()
        names = []
        for tail, head in self.links:
            seen[name := f"{tail}->{head}"] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return tuple(names)

    def _contains(self, x: Array, tolerance: float) -> Array:
        # Conservation at each node is necessary. Whether totals split by origin is not tested.
        imbalance = np.abs(x @ self._incidence.T - self._arrivals).max(axis=1)
        return self._within_bounds(x, tolerance) & (imbalance <= tolerance * self.upper[0])

    def _nearest(self, x: Array) -> Array:
        return x  # Counting errors do not conserve flow.

    def _relative_gap(self, flows: Array, costs: Array) -> float:
        """Return the share of total cost that travellers would save on shortest paths."""
        from revpref.domains.shortest_paths import pair_distances

        total = flows @ costs
        return float(1 - pair_distances(self._roads, costs) @ self._roads.amounts / total) if total else 0.0

    def _cycle_directions(self, flows: Array) -> Array:
        """Return orthonormal columns spanning every circulation on the used links."""
        used = flows > 0
        return np.eye(self.dimension)[:, used] @ null_space(self._incidence[:, used].toarray())

    def _free_directions(self, flows: Array, costs: Array) -> Array:
        """Return orthonormal columns spanning the shifts of flow between equally short paths."""
        from revpref.domains.shortest_paths import tied_cycles

        cycles = {
            cycle.tobytes(): cycle
            for k in range(len(self._roads.origins))
            for cycle in tied_cycles(self._roads, costs, flows, k, TIE_TOLERANCE)
        }
        if not cycles:
            return np.zeros((self.dimension, 0))
        return orth(np.array(list(cycles.values()), float).T, rcond=1e-9)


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
