"""The geometry of a network's flows: shortest paths, conservation and the cycles along which flow can shift."""

import copy
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import null_space, orth

from revpref.domains.shortest_paths import Roads, pair_distances, tied_cycles
from revpref.numerics.regions import Region
from revpref.support.arrays import Array
from revpref.support.errors import InputError

TIE_TOLERANCE = 1e-6
"""Two paths are equally short when their costs differ by at most this share."""


class Network(Region):
    def __init__(
        self,
        links: Sequence[tuple[Hashable, Hashable]],
        demand: Sequence[tuple[Hashable, Hashable, float]],
        zones: Sequence[Hashable],
        position: Mapping[Hashable, int],
        closed: Sequence[int],
    ) -> None:
        self.names = _names(links)
        self.places: dict[Hashable, tuple[float, ...]] = {}
        """Where nodes are drawn, if that is known."""
        self.ids: Sequence[str] = ()
        """The first links' ids in the file that they came from, if it had any."""
        tails, heads = (np.array([position[link[end]] for link in links]) for end in (0, 1))
        starts, ends = (np.array([position[trip[end]] for trip in demand]) for end in (0, 1))
        amounts = np.array([trip[2] for trip in demand])
        origins, first_pair = np.unique(starts, return_index=True)
        passable = np.ones(len(position), bool)
        passable[[position[zone] for zone in zones]] = False
        self.open = ~np.isin(np.arange(len(tails)), closed)
        usable = np.flatnonzero(self.open)
        first_out = np.r_[0, np.cumsum(np.bincount(tails[usable], minlength=len(position)))]
        out_links, first_pair = usable[np.argsort(tails[usable], kind="stable")], np.r_[first_pair, len(starts)]
        self.roads = Roads(tails, heads, first_out, out_links, passable, origins, first_pair, ends, amounts)
        self.lower, self.upper = np.zeros(len(tails)), amounts.sum() * self.open

        entries = np.repeat([1.0, -1.0], len(tails)), (np.r_[heads, tails], np.tile(np.arange(len(tails)), 2))
        self.incidence = sparse.csr_array(entries, shape=(len(position), len(tails)))
        self.arrivals = np.bincount(ends, amounts, len(position)) - np.bincount(starts, amounts, len(position))
        if (cut_off := np.isinf(pair_distances(self.roads, np.ones(len(tails))))).any():
            origin, destination, _ = demand[int(np.argmax(cut_off))]
            raise InputError(
                f"no {'open ' * bool(closed)}path leads from {origin} to {destination}. "
                "Add links (each is one-way) or drop the pair.",
                "demand",
            )

    def contains(self, x: Array, tolerance: float) -> Array:
        # Conservation at each node is necessary. Whether totals split by origin is not tested.
        imbalance = np.abs(x @ self.incidence.T - self.arrivals).max(axis=1)
        return self._within_bounds(x, tolerance) & (imbalance <= tolerance * self.upper.max())

    def nearest(self, x: Array) -> Array:
        return x  # Counting errors do not conserve flow.

    def with_demand(self, factors: Array) -> "Network":
        """Return the same roads with each origin's trips scaled, for solving only."""
        scaled = copy.copy(self)
        scaled.roads = self.roads._replace(
            amounts=self.roads.amounts * np.repeat(factors, np.diff(self.roads.first_pair))
        )
        return scaled

    def relative_gap(self, flows: Array, costs: Array) -> float:
        """Return the share of total cost that travellers would save on shortest paths."""
        total = flows @ costs
        return float(1 - pair_distances(self.roads, costs) @ self.roads.amounts / total) if total else 0.0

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
