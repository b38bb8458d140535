import networkx as nx
import numpy as np
import pytest

import revpref as rp

PARALLEL = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]


def test_two_parallel_links():
    city = rp.RoutingAgent(nx.MultiDiGraph(PARALLEL), {("a", "b"): 3})
    assert city.respond([[0, 0], [5, 5], [9, 0]]) == pytest.approx(np.array([[2, 1], [2, 1], [0, 3]]))
    assert city.cost([2, 1]) == pytest.approx(6.5)
    assert rp.RoutingAgent(PARALLEL, {("a", "b"): 3}, behaviour="shipper").respond([0, 0]) == pytest.approx(
        [1.75, 1.25]
    )


def test_node_names_and_zero_times_survive():
    links = [(10, 5000000000, {"latency": 0}), (5000000000, 7, {"latency": 2}), (10, 7, {"latency": 3})]
    seen = rp.RoutingAgent(links, {(10, 7): 4}).observe([[0, 0, 0]])
    assert dict(zip(seen.goods, seen.choices[0])) == {"10->5000000000": 4, "5000000000->7": 4, "10->7": 0}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.RoutingAgent([(1, 2, {"latency": 1})], {(2, 1): 3}), "from 2 to 1"),
        (lambda: rp.RoutingAgent(PARALLEL, {("a", "b"): 3}).respond([0, -2.5]), "a->b#2 .* negative"),
        (
            lambda: rp.RoutingAgent([(1, 2, {"free_flow_time": 1, "capasity": 1})], {(1, 2): 3}),
            'Did you mean "capacity"',
        ),
        (lambda: rp.RoutingAgent(nx.path_graph(2), {(0, 1): 3}), "directed"),
        (lambda: rp.RoutingAgent([(1, 2, {"latency": [1, -1]})], {(1, 2): 3}), "link 1->2"),
    ],
)
def test_bad_networks_are_named(make, message):
    with pytest.raises(rp.RevprefError, match=message):
        make()


def test_users_latencies_and_coupled_costs():
    class Steep(rp.RoutingAgent):
        def latency(self, flows):
            return np.exp(flows) * [1, np.e]

    class Coupled(rp.RoutingAgent):
        domain = rp.Flows([("a", "b"), ("a", "b")], {("a", "b"): 3})

        def cost(self, flows):
            return flows[0] ** 2 + flows[0] * flows[1] + 2 * flows[1] ** 2

    assert Steep([("a", "b"), ("a", "b")], {("a", "b"): 3}).respond([0, 0]) == pytest.approx([2, 1])
    assert Coupled().respond([1, 0]) == pytest.approx([2, 1])
    links = [("a", "b", {"latency": lambda v: 1 + v}), PARALLEL[1]]
    assert rp.RoutingAgent(links, {("a", "b"): 3}).cost([2, 1]) == pytest.approx(6.5)
    assert rp.RoutingAgent(links, {("a", "b"): 3}, behaviour="shipper").respond([0, 0]) == pytest.approx([1.75, 1.25])


def parallel_pair(cost):
    class Pair(rp.RoutingAgent):
        domain = rp.Flows([("a", "b"), ("a", "b")], {("a", "b"): 3})

        def cost(self, flows):
            return cost(flows)

    return Pair()


@pytest.mark.parametrize("power", [1.5, 2, 2.5, 4, 8])
@pytest.mark.parametrize(("unit", "fixed"), [(1, 0), (1e-6, 1), (1e6, 1e4)])
def test_a_differenced_latency_may_start_from_zero(power, unit, fixed):
    city = parallel_pair(lambda flows: unit * (fixed + flows[0] ** power + 2 * flows[1] ** power))
    odds = 2 ** (1 / (power - 1))
    assert city.respond([0, 0]) == pytest.approx(np.array([odds, 1]) * 3 / (1 + odds))
    with pytest.raises(rp.RevprefError, match=r"a toll of .* negative"):
        city.respond([0, -0.01 * unit])


def test_a_latency_that_rises_steeply_from_zero_still_draws_its_trickle():
    assert parallel_pair(lambda flows: flows[0] ** 1.5).respond([0, 0.02])[0] == pytest.approx(
        (0.02 / 1.5) ** 2, rel=1e-3
    )


def test_a_differenced_latency_below_zero_is_refused():
    with pytest.raises(rp.RevprefError, match=r"a->b at a flow of 0 is -0\.001"):
        parallel_pair(lambda flows: flows @ flows - 0.001 * flows[0]).respond([0, 0])


def test_an_equilibrium_that_cannot_converge_is_an_error():
    links = [("a", "b", {"latency": lambda v: 1 + 5 * (v > 1)}), ("a", "b", {"latency": 2})]
    with pytest.raises(rp.SolverError, match="relative gap"):
        rp.RoutingAgent(links, {("a", "b"): 3}).respond([0, 0])


@pytest.mark.parametrize(
    ("name", "optimum", "weights"),
    [
        ("SiouxFalls", 4231335.28710744, {}),
        ("Anaheim", 1286032.171096, {}),
        ("Barcelona", 1265654.92203176, {}),
        ("ChicagoSketch", 17313018.7387477, {"toll_weight": 0.02, "distance_weight": 0.04}),
    ],
)
def test_published_optima(name, optimum, weights, data):
    city = rp.RoutingAgent.from_tntp(data / f"tntp/{name}_net.tntp", data / f"tntp/{name}_trips.tntp", **weights)
    found = city.equilibrium()
    assert found.gap <= 1e-10
    assert city.cost(found.flows) == pytest.approx(optimum, rel=1e-9)


def test_sioux_falls_totals_and_independence_of_order(data, rng):
    files = data / "tntp/SiouxFalls_net.tntp", data / "tntp/SiouxFalls_trips.tntp"
    crowd, shipper = rp.RoutingAgent.from_tntp(*files), rp.RoutingAgent.from_tntp(*files, behaviour="shipper")
    assert crowd.total_latency(crowd.equilibrium().flows) == pytest.approx(7480225, abs=0.5)
    assert shipper.cost(shipper.equilibrium().flows) == pytest.approx(7194256, abs=0.5)
    tolls = rng.uniform(0, 5, (4, 76))
    assert np.array_equal(crowd.respond(tolls), rp.RoutingAgent.from_tntp(*files).respond(tolls[::-1])[::-1])


@pytest.mark.parametrize("behaviour", ["selfish", "shipper"])
def test_travel_times_are_the_latencies_whoever_routes(behaviour):
    class Own(rp.RoutingAgent):
        def latency(self, flows):
            return flows + np.array([1, 2])

    for city in (kind(PARALLEL, {("a", "b"): 3}, behaviour=behaviour) for kind in (rp.RoutingAgent, Own)):
        assert city.travel_times([[3, 0], [1, 2]]).tolist() == [[4, 2], [2, 4]]


def test_pairs_move_together_where_slopes_differ_widely(monkeypatch, capsys):
    """Two pairs share two steep bridges. Only their swapping bridges, which leaves both loads alone, closes the gap."""
    from revpref.traffic import equilibrium

    ramps = [("a", "x", 1), ("a", "y", 1.003), ("b", "x", 1), ("b", "y", 1.001)]
    links = [(*ends, {"latency": [time, 1e-7]}) for *ends, time in ramps] + [
        (n, "z", {"latency": [0, 1e3]}) for n in "xy"
    ]
    trips = {("a", "z"): 1, ("b", "z"): 1}
    monkeypatch.setattr(equilibrium, "_SECONDS_BETWEEN_LINES", 0)
    assert rp.RoutingAgent(links, trips).respond(np.zeros(6)) == pytest.approx([1, 0, 0, 1, 1, 1], abs=1e-3)
    assert "Equilibrium: gap" in capsys.readouterr().err
    monkeypatch.setattr(equilibrium, "shift_jointly", lambda *_: False)
    with pytest.raises(rp.SolverError, match=r"stalled at a relative gap of .* such as gap="):
        rp.RoutingAgent(links, trips).respond(np.zeros(6))


def test_a_joint_shift_reaches_the_minimum_and_empties_routes_exactly(rng):
    """With linear latencies the quadratic model is the cost itself."""
    from revpref.traffic import equilibrium, paths
    from revpref.traffic.joint_shift import shift_jointly
    from revpref.traffic.network import network_of

    ramps = [(a, b, {"latency": [rng.uniform(1, 1.01), 1e-6]}) for a in range(6) for b in "xy"]
    city = rp.RoutingAgent(ramps + [(n, "z", {"latency": [0, 1e2]}) for n in "xy"], {(a, "z"): 1 for a in range(6)})
    known = equilibrium.solve(network_of(city.domain), city.function, np.zeros(14), 0.1).paths
    for toll in ([9] * 12 + [0, 1e4], [9] * 12 + [1e4, 0]):
        known = paths.with_shortest(network_of(city.domain).roads, known, np.array(toll, float))[0]
        known.flows[:] = 1 / np.repeat(np.diff(known.first_path), np.diff(known.first_path))
    flows = paths.link_flows(known, 14)
    assert shift_jointly(known, city.gradient(flows), city.function.slopes(flows), 1e-3)
    advantages = [x[2]["latency"][0] - y[2]["latency"][0] for x, y in zip(ramps[::2], ramps[1::2])]
    by_x = paths.link_flows(known, 14)[:12:2]
    assert by_x == pytest.approx(1.0 * (advantages < np.median(advantages)), abs=1e-3) and np.sum(known.flows == 0) >= 5
