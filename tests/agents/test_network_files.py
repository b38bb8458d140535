import pickle

import networkx as nx
import numpy as np
import pytest

import revpref as rp

STUDY = """\
agents:
  town: {{type: routing, network: {}, trips: {}}}
principals:
  city: {{type: random, low: 0, high: 0}}
rounds: 1
"""
RING = "from,to,{},latency\na,b,{},1\nb,c,{one},4\nc,a,{one},4\n"


@pytest.fixture
def flows(write):
    def flows(links, trips, name="links.csv"):
        trips = trips if trips.startswith("[") else write("trips.csv", trips)
        seen = rp.run(write("study.yaml", STUDY.format(write(name, links), trips))).observations
        return {link: flow for link, flow in zip(seen.good, seen.quantity) if flow}

    return flows


@pytest.mark.parametrize(
    ("column", "both", "one"),
    [
        ("direction", 0, 1),
        ("OneWay", "no", "yes"),
        ("one way", "FALSE", "TRUE"),
        ("two_way", 1, 0),
        ("directed", 0, ""),
    ],
)
def test_two_way_links_carry_traffic_both_ways(column, both, one, flows):
    assert flows(RING.format(column, both, one=one), "[[b, a, 6], [a, b, 2]]") == {"b->a": 6, "a->b": 2}


def test_reversed_links_and_ways_back_that_are_listed():
    ring = [("b", "c", {"latency": 4}), ("c", "a", {"latency": 4})]
    turned = rp.RoutingAgent([("a", "b", {"latency": 1, "direction": -1}), *ring], {("b", "a"): 6})
    assert turned.domain.links[0] == ("b", "a") and turned.respond([0, 0, 0]).tolist() == [6, 0, 0]
    street = nx.DiGraph([(*ends, {"latency": 1, "oneway": False}) for ends in ("ab", "ba")])
    assert rp.RoutingAgent(street, {("b", "a"): 6}).domain.links == (("a", "b"), ("b", "a"))
    with pytest.warns(rp.RevprefWarning, match='direction "NB"'):
        rp.RoutingAgent([("a", "b", {"latency": 1, "direction": "NB"})], {("a", "b"): 6})


@pytest.mark.parametrize("scope", ['for="edge"', 'for="all"'])
def test_graphml_defaults_hold_however_the_file_is_read(scope, flows):
    text = (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        f'<key id="k" {scope} attr.name="latency" attr.type="string"><default>1 1</default></key>'
        '<graph edgedefault="directed"><node id="a"/><node id="b"/><edge source="a" target="b"/>'
        '<edge source="a" target="b"><data key="k">2 1</data></edge></graph></graphml>'
    )
    assert flows(text, "[[a, b, 3]]", "links.graphml") == pytest.approx({"a->b": 2, "a->b#2": 1})
    if "edge" in scope:
        city = rp.RoutingAgent(nx.read_graphml("links.graphml"), {("a", "b"): 3})
        assert city.respond([0, 0]) == pytest.approx([2, 1])


@pytest.mark.parametrize(
    "matrix",
    [
        ",a,b\na,1,5\nb,2,9\n",
        "O/D;b;a\nb;;2\na;5;-\n",
        "destination,a,b\na,0,2\nb,5,0\n",
        "Peak trips\n\n,a,b,\na,0,5,\nb,2,0,\n",
    ],
)
def test_trips_may_be_a_matrix(matrix, flows):
    assert flows("from,to,latency\na,b,1\nb,a,1\n", matrix) == {"a->b": 5, "b->a": 2}


def test_blank_cells_take_the_defaults_and_free_links_need_no_capacity(flows):
    links = "from,to,free_flow_time,capacity,b,power\na,b,1,2,,\na,b,3.4,0,0,\n"
    assert flows(links, "[[a, b, 7]]") == pytest.approx({"a->b": 4, "a->b#2": 3})  # 1 + 0.15 (4 / 2)^4 = 3.4


def test_latencies_given_as_functions_pickle():
    city = rp.RoutingAgent([("a", "b", {"latency": np.exp}), ("a", "b", {"latency": np.e})], {("a", "b"): 3})
    assert pickle.loads(pickle.dumps(city)).respond([0, 0]) == pytest.approx([1, 2])


def test_an_infinite_time_closes_a_link(flows, here):
    links = "from,to,free_flow_time,capacity,b,power\na,b,inf,0,,\na,b,9,1,0,\n"
    assert flows(links, "[[a, b, 7]]") == {"a->b#2": 7}
    city = rp.RoutingAgent(
        [("a", "b", {"latency": np.inf}), ("a", "b", {"latency": 9})], {("a", "b"): 7}, counted=["a->b"]
    )
    rp.save(city, "city.json")
    assert rp.load("city.json").respond([0, 1e9]).tolist() == [0, 7] and rp.load("city.json").counted == ("a->b",)
    with pytest.raises(rp.RevprefError, match="no open path"):
        rp.RoutingAgent([("a", "b", {"latency": np.inf})], {("a", "b"): 7})
