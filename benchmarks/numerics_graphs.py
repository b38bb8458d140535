"""Each hand-written search of a graph beside the library routine that could replace it, reported as in numerics.py."""

from functools import partial

import networkx as nx
import numpy as np
from common import city, trial
from numerics import distance_from, race, run
from scipy import optimize, sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist, squareform

import revpref as rp
from revpref.answers.bounds import _shorten
from revpref.consumers.afriat import afriat_numbers
from revpref.consumers.bounds import _reached
from revpref.consumers.garp import WEAK, components, cost_ratios, shortest_walk
from revpref.fitting.nearest import _rising
from revpref.traffic.maps import _scaled_layout
from revpref.traffic.network import network_of
from revpref.traffic.paths import pair_distances


def budgets(rng, rounds, noise):
    """Return the prices and choices of a consumer with CES tastes and a budget of 1."""
    prices = rng.uniform(1, 3, (rounds, 3))
    choices = prices**-2 * rng.lognormal(0, noise, prices.shape)
    return prices, choices / np.sum(prices * choices, axis=1, keepdims=True)


def policy_iteration(rng):
    print("Against HiGHS with row generation, through Pyomo. The error is the distance from its answer:")

    def compare(name, solve):
        race(name, distance_from(solve("highs")), partial(solve, "graph"), {"HiGHS": partial(solve, "highs")})

    for rows in (100, 400):
        x, p = trial("noisy", rows, 3)
        compare(f"Howard's, {rows} rows", lambda solver, x=x, p=p: rp.fit(x, p, solver=solver).margin)
    seen = budgets(rng, 200, 0.0)
    compare("Afriat's numbers, 200 rounds", lambda solver: afriat_numbers(*seen, solver).levels)


def isotonic(rng, count=2000):
    print("Isotonic regression of 2,000 slopes under absolute loss. The error is the excess loss:")
    slopes = np.linspace(0, 1, count) + rng.normal(0, 0.1, count)
    steps = sparse.eye_array(count - 1, count) - sparse.eye_array(count - 1, count, k=1)

    def theirs():
        changes = optimize.linprog(np.ones(2 * count), sparse.hstack([steps, -steps]), -steps @ slopes).x
        return slopes + changes[:count] - changes[count:]

    least = np.abs(theirs() - slopes).sum()
    ours = partial(_rising, slopes, "absolute")
    race("a heap", lambda fitted: abs(np.abs(fitted - slopes).sum() - least), ours, {"HiGHS": theirs})


def preference_graphs(rng):
    print("Revealed-preference graphs, against csgraph on a sparse copy. The error is the difference in a count:")

    def compare(rounds):
        ratios = cost_ratios(*budgets(rng, rounds, 0.3))
        arcs = ratios < WEAK

        def graph():  # Several times as fast as csr_array(arcs).
            heads = np.flatnonzero(arcs) % rounds
            return sparse.csr_array((np.ones(len(heads)), heads, np.r_[0, arcs.sum(axis=1).cumsum()]), arcs.shape)

        def strong():
            return csgraph.connected_components(graph(), connection="strong")[0]

        def breadth_first():
            return csgraph.breadth_first_order(graph(), start)

        def walk():
            nodes, previous = [end], breadth_first()[1]
            while nodes[-1] != start:
                nodes.append(previous[nodes[-1]])
            return len(nodes)

        start = int(np.argsort(arcs.sum(axis=1))[rounds // 2])
        starts, end = np.arange(rounds) == start, breadth_first()[0][-1]
        for name, ours, theirs in (
            ("strong components", lambda: components(ratios, WEAK).max() + 1, strong),
            ("shortest walk", lambda: len(shortest_walk(arcs, start, end)), walk),
            ("rounds reached", lambda: _reached(arcs, starts).sum(), lambda: len(breadth_first()[0])),
        ):
            race(f"{name}, {rounds} rounds", distance_from(theirs()), ours, {"csgraph": theirs})

    compare(25)
    compare(1000)


def surplus_ceilings(rng, count=2000):
    print("Dijkstra's method on all pairs of 2,000 rounds. The error is the distance from csgraph's answer:")
    p = rng.uniform(1, 3, (count, 3))
    x, surpluses = 1 / p, -np.log(p).sum(axis=1)
    ceilings, bought, available = np.sum(x * (2 - p), axis=1), np.ascontiguousarray(x.T), np.ones(p.shape, bool)
    # The peer's table is built once and is not charged. Its last row holds the arcs from the new prices.
    reduced = np.zeros((count + 1, count + 1))
    reduced[:-1, :-1] = np.maximum(p @ x.T - np.sum(p * x, axis=1) + surpluses[:, None] - surpluses, 0)
    reduced[-1, :-1] = 1.0
    graph = sparse.csr_array(reduced)

    def theirs():
        least = np.min(ceilings - surpluses)
        graph.data[-count:] = ceilings - surpluses - least
        return csgraph.dijkstra(graph, indices=count)[:count] + least + surpluses

    def ours():
        lowered = ceilings.copy()
        _shorten(lowered, bought, p, available, 0.0, surpluses)
        return lowered

    race("no table", distance_from(theirs()), ours, {f"csgraph on {graph.data.nbytes / 1e6:.0f} MB of weights": theirs})


def roads(rng):
    print("Distances of all trips, where the error is the distance from csgraph's; and a map, where it is the stress:")

    def compare(name):
        roads = network_of(city(name).domain).roads
        count, costs = len(roads.passable), rng.uniform(1, 2, len(roads.tails))
        graph = sparse.csr_array(
            (costs[roads.out_links], roads.heads[roads.out_links], roads.first_out), (count, count)
        )
        pairs = np.repeat(np.arange(len(roads.origins)), np.diff(roads.first_pair)), roads.destinations

        def theirs():
            return csgraph.dijkstra(graph, indices=roads.origins, return_predecessors=True)[0][pairs]

        race(f"{name}, Dijkstra", distance_from(theirs()), partial(pair_distances, roads, costs), {"csgraph": theirs})
        hops = csgraph.shortest_path(graph, directed=False, unweighted=True)

        def stress(points):
            stretch = pdist(points) / squareform(hops)
            return 1 - stretch.mean() ** 2 / np.mean(stretch**2)

        def kamada_kawai():
            links = nx.from_scipy_sparse_array(graph)
            return np.array(list(nx.kamada_kawai_layout(links, pos=nx.spectral_layout(links), weight=None).values()))

        race(f"{name}, layout", stress, partial(_scaled_layout, graph), {"kamada_kawai_layout": kamada_kawai})

    compare("SiouxFalls")
    compare("ChicagoSketch")


if __name__ == "__main__":
    run(policy_iteration, isotonic, preference_graphs, surplus_ceilings, roads)
