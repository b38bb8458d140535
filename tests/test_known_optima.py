"""Mid-sized problems of our own, whose answers come from their construction or from a second method."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import revpref as rp
from tests.support import karp_margin

SIDE, ZONES = 12, 16


def planted_city(rng, behaviour):
    """Build a city backwards from Wardrop's conditions.

    Draw each link's cost, send every trip along its cheapest paths, and then pick the latencies that have those costs
    at those flows. Latencies rise strictly, so no other flows are in equilibrium. Whole-number costs leave many paths
    tied, and each trip is split among several. Zones have cheap connectors, and no path may cut through one.
    """
    roads = nx.convert_node_labels_to_integers(nx.grid_2d_graph(SIDE, SIDE).to_directed(), first_label=ZONES + 1)
    junctions, zones = list(roads), range(1, ZONES + 1)
    for link in roads.edges:
        roads.edges[link].update(cost=int(rng.integers(2, 5)), flow=0.0)
    for zone in zones:
        for junction in rng.choice(junctions, 2, replace=False).tolist():
            roads.add_edges_from([(zone, junction), (junction, zone)], cost=1, flow=0.0)
    demand = {pair: float(rng.integers(20, 200)) for pair in itertools.permutations(zones, 2)}
    for pair, trips in demand.items():
        paths = list(itertools.islice(nx.all_shortest_paths(roads.subgraph([*junctions, *pair]), *pair, "cost"), 4))
        for path, share in zip(paths, rng.dirichlet(np.ones(len(paths)))):
            for link in itertools.pairwise(path):
                roads.edges[link]["flow"] += share * trips
    costs, flows = np.array([(link["cost"], link["flow"]) for *_, link in roads.edges(data=True)]).T
    links = pd.DataFrame({"capacity": np.maximum(flows, 100) * rng.uniform(0.6, 1.5, len(flows)), "b": 0.15})
    links["power"] = rng.choice([1, 2, 4], len(flows))
    delay = links.b * (flows / links.capacity) ** links.power
    # A shipper weighs each link by its marginal cost.
    links["free_flow_time"] = costs / (1 + delay * (1 if behaviour == "selfish" else 1 + links.power))
    objective = links.free_flow_time * flows * (1 + delay / (1 + links.power if behaviour == "selfish" else 1))
    return list(roads.edges), links, demand, flows, objective.sum()


def assert_reaches(city, flows, objective):
    found = city.equilibrium()
    assert found.gap <= 1e-10
    assert city.cost(found.flows) == pytest.approx(objective, rel=1e-9)
    assert found.flows == pytest.approx(flows, abs=1e-4 * flows.max())


@pytest.mark.parametrize("behaviour", ["selfish", "shipper"])
def test_a_planted_equilibrium(behaviour, rng):
    ends, links, demand, flows, objective = planted_city(rng, behaviour)
    edges = [(*pair, link) for pair, link in zip(ends, links.to_dict("records"))]
    assert_reaches(rp.RoutingAgent(edges, demand, zones=range(1, ZONES + 1), behaviour=behaviour), flows, objective)
    through_zones = rp.RoutingAgent(edges, demand, behaviour=behaviour)
    assert through_zones.cost(through_zones.equilibrium().flows) < 0.99 * objective


def test_a_planted_equilibrium_from_tntp_files_with_tolls_and_lengths(rng, write):
    ends, links, demand, flows, objective = planted_city(rng, "selfish")
    # Half of each free-flow time becomes a toll and a length, and b doubles, which leaves every cost as it was.
    net = (
        f"<NUMBER OF ZONES> {ZONES}\n<FIRST THRU NODE> {ZONES + 1}\n<NUMBER OF LINKS> {len(ends)}\n<END OF METADATA>\n"
    )
    for (tail, head), link in zip(ends, links.itertuples()):
        time = link.free_flow_time
        cells = tail, head, link.capacity, 0.2 * time / 0.04, time / 2, 2 * link.b, link.power, 0, 0.3 * time / 0.02, 1
        net += "\t" + "\t".join(map(str, cells)) + "\t;\n"
    trips = f"<NUMBER OF ZONES> {ZONES}\n<END OF METADATA>\n"
    for origin, pairs in itertools.groupby(demand, key=lambda pair: pair[0]):
        trips += f"Origin {origin}\n" + "".join(f"{pair[1]} : {demand[pair]}; " for pair in pairs) + "\n"
    files = write("net.tntp", net), write("trips.tntp", trips)
    assert_reaches(rp.RoutingAgent.from_tntp(*files, toll_weight=0.02, distance_weight=0.04), flows, objective)


def breaks_garp(ratios, efficiency=1.0):
    """Warshall's closure, as in the textbook test."""
    reaches = ratios <= efficiency
    for middle in range(len(ratios)):
        reaches |= reaches[:, [middle]] & reaches[middle]
    return bool(np.any(reaches & (efficiency > ratios.T)))


def most_consistent_rounds(ratios):
    """Houtman and Maks's index by a ranking: no kept round ranks below one that it is revealed preferred to."""
    count = len(ratios)
    better, worse = (np.eye(count)[rounds] for rounds in np.nonzero((ratios < 1) & ~np.eye(count, dtype=bool)))
    ranked = optimize.LinearConstraint(np.hstack([better - worse, -count * (better + worse)]), 1 - 2 * count)
    kept = np.repeat([0, 1], count)
    bounds = optimize.Bounds(0, np.where(kept, 1, count - 1))
    return round(-optimize.milp(-kept, constraints=ranked, integrality=kept, bounds=bounds).fun)


@pytest.mark.parametrize(("subjects", "rounds", "goods"), [(12, 25, 2), (2, 240, 7)], ids=["laboratory", "stores"])
def test_an_audit_equals_the_textbook_methods(subjects, rounds, goods, rng):
    tables, expected, small = [], [], rounds < 50
    for subject, noise in enumerate(np.linspace(0, 1, subjects)):
        prices = rng.uniform(1, 4, (rounds, goods))
        shares = rng.dirichlet(np.full(goods, 5)) * rng.lognormal(0, noise, prices.shape)
        choices = 100 * shares / shares.sum(axis=1, keepdims=True) / prices
        columns = [f"{side}_good{k}" for side in "pq" for k in range(goods)]
        tables.append(pd.DataFrame(np.hstack([prices, choices]), columns=columns).assign(subject=subject))
        ratios = prices @ choices.T / 100
        np.fill_diagonal(ratios, 1)
        low, high = 0.0, 1.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (low, middle) if breaks_garp(ratios, middle) else (middle, high)
        kept = most_consistent_rounds(ratios) if small else None
        expected.append((not breaks_garp(ratios), high, max(-karp_margin(choices, -prices), 0), kept))
    found = rp.analysis.audit(pd.concat(tables, ignore_index=True), by="subject", houtman_maks=small, draws=0)
    garp, ccei, slack, kept = map(list, zip(*expected))
    assert set(garp) == {True, False}
    assert found.garp.tolist() == garp
    assert found.ccei.tolist() == pytest.approx(ccei, abs=1e-11)
    assert found.slack.tolist() == pytest.approx(slack, abs=1e-10)
    assert not small or found.houtman_maks.tolist() == kept
