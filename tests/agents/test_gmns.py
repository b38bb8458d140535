"""GMNS networks: which links cars may use, in what units, which way, and how zones find their nodes."""

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis

HEADER = "link_id,from_node_id,to_node_id,length,free_speed,lanes,capacity,allowed_uses"
NODES = "node_id,x_coord,y_coord,zone_id\n1,0,0,1\n2,2,0,2\n3,1,1,\n"


@pytest.fixture
def network(write):
    def network(links, nodes=NODES, demand="1,2,900", **options):
        write("node.csv", nodes)
        trips = write("demand.csv", f"o_zone_id,d_zone_id,volume\n{demand}\n")
        return analysis.read_network(write("link.csv", links), trips, **options)

    return network


def shortcut(uses):
    """A quick way from 1 to 2 for some ``uses``, beside a slow one for cars."""
    return f'{HEADER}\nA,1,2,1,60,1,9000,"{uses}"\nB,1,3,6,60,1,9000,auto\nC,3,2,6,60,1,9000,auto\n'


def untolled(plan):
    return plan.respond(np.zeros(plan.domain.dimension)).round(6).tolist()


def free_times(plan):
    return plan.travel_times(np.zeros(plan.domain.dimension))


@pytest.mark.parametrize("uses", ["truck", "parking", "BICYCLE", "w;b", "bus, truck", "walk_bike", "['bike']"])
def test_links_for_other_uses_are_closed(uses, network):
    assert untolled(network(shortcut(uses))) == [0, 900, 900]


@pytest.mark.parametrize(
    "uses",
    ["", "auto", "bike;Auto", "all", "w;b;a", "sov, hov2", "auto+truck", "private_car", "cwb", '[""auto"", ""bike""]'],
)
def test_links_for_cars_are_open(uses, network):
    assert untolled(network(shortcut(uses))) == [900, 0, 0]


def test_an_unknown_use_is_closed_and_named(network):
    with pytest.warns(rp.RevprefWarning, match="link.csv:2: 1 link closed.*: sledge"):
        assert untolled(network(shortcut("bike, sledge"))) == [0, 900, 900]


@pytest.mark.parametrize(("group", "flow"), [("slow", 0), ("motor", 900), ("everyone", 900)])
def test_groups_of_uses_are_looked_up(group, flow, network, write):
    write("use_group.csv", 'use_group,uses\nslow,"walk, bike"\nmotor,"car, bus"\neveryone,"slow, motor"\n')
    assert untolled(network(shortcut(group)))[0] == flow


@pytest.mark.parametrize(
    ("cells", "lacking"), [("1,,1,9000", "free_speed"), ("1,60,1,", "capacity"), ("1,,1,", "free")]
)
def test_a_car_link_with_a_blank_is_refused(cells, lacking, network):
    with pytest.raises(rp.RevprefError, match=f"link.csv:2: .*has no {lacking}"):
        network(shortcut("auto").replace("1,60,1,9000", cells))


def road(length, speed=50, extra="", cell=""):
    return f"{HEADER}{extra}\nA,1,2,{length},{speed},2,1000,auto{cell}\n"


def test_metres_are_refused_until_they_are_stated(network):
    with pytest.raises(rp.RevprefError, match="--length-unit"):
        network(road(25))
    assert free_times(network(road(25), length_unit="m")) == pytest.approx([0.03])
    assert free_times(network(road(1, 60), length_unit="mi", speed_unit="kph")) == pytest.approx([1.609344])


def test_long_roads_are_believed_if_the_map_agrees(network):
    nodes = "node_id,x_coord,y_coord,zone_id\n1,10,50,1\n2,10,50.8,2\n"  # 89 km apart.
    assert free_times(network(road(100), nodes)) == pytest.approx([120])


@pytest.mark.parametrize(
    ("config", "length", "minutes"),
    [
        ("long_length\nmeter\n", 500, 0.6),
        ("dataset_name,long_length,speed\ntown,,\n", 5, 6),
        ("long_length,speed\n", 5, 6),
        ("long_length,speed\nkilometer,kph\n", 150, 180),
    ],
)
def test_stated_units_are_believed(config, length, minutes, network, write):
    write("config.csv", config)
    assert free_times(network(road(length))) == pytest.approx([minutes])


def test_a_file_from_osm2gmns_has_metres_and_the_whole_capacity(network):
    links = road(500, extra=",osm_way_id", cell=",77")
    assert network(links).travel_times([1000]) == pytest.approx([0.6 * 1.15])
    assert network(links, capacity_per="lane").travel_times([2000]) == pytest.approx([0.6 * 1.15])


def test_a_config_overrules_what_osm2gmns_would_mean(network, write):
    write("config.csv", "long_length,speed\nkm,kph\n")
    assert network(road(50, extra=",osm_way_id,vdf_fftt", cell=",77,60")).travel_times([2000]) == pytest.approx([69])


def test_a_speed_of_zero_never_closes_a_link_silently(network):
    with pytest.warns(rp.RevprefWarning, match="link.csv:2: 1 link closed"):
        network(shortcut("").replace("1,60,1,9000", "1,0,1,9000"))


def test_a_scenario_states_units_too(write):
    write("link.csv", road(25))
    agent = "{type: routing, network: link.csv, trips: [[1, 2, 10]], length_unit: m}"
    study = f"agents: {{town: {agent}}}\nprincipals: {{city: {{type: random, low: 0, high: 0}}}}\nrounds: 1\n"
    assert rp.run(write("study.yaml", study)).observations.quantity.tolist() == [10]
    with pytest.raises(rp.RevprefError, match="length_unit"):
        rp.run(write("study.yaml", study.replace(", length_unit: m", "")))


def test_ids_saved_as_floats_are_whole(network):
    nodes = "node_id,x_coord,y_coord,zone_id\n1,0,0,41.0\n2.0,2,0,42.0\n3,1,1,\n"
    assert untolled(network(shortcut("auto"), nodes, "41,42.0,900")) == [900, 0, 0]


def test_a_centroid_joins_a_zones_nodes_and_is_no_short_cut(network):
    nodes = "node_id,x_coord,y_coord,zone_id\n1,0,0,7\n2,2,0,8\n3,1,1,7\n4,0,1,9\n"
    links = f"{HEADER}\nA,1,2,9,60,1,9000,\nB,3,2,2,60,1,9000,\nC,4,1,1,60,1,9000,\n"
    assert untolled(network(links, nodes, "7,8,900\n9,8,50"))[:3] == [50, 900, 50]


@pytest.mark.parametrize(("column", "mark"), [("direction", 0), ("oneway", "no"), ("directed", "false")])
def test_any_column_of_directions_is_read(column, mark, network):
    assert untolled(network(road(5, extra=f",{column}", cell=f",{mark}"), demand="2,1,900")) == [0, 900]


def test_two_undirected_roads_between_the_same_nodes_are_both_two_way(network):
    links = f"{HEADER},directed\nA,2,1,2,60,1,9000,,0\nB,1,2,9,60,1,9000,,0\n"
    plan = network(links, demand="1,2,900\n2,1,70")
    assert plan.domain.links == (("2", "1"), ("1", "2"), ("1", "2"), ("2", "1"))
    assert untolled(plan) == [70, 0, 900, 0]


def test_a_saved_twin_knows_its_link_ids(network, write, revpref):
    network(shortcut("auto"))
    write("counts.csv", "link_id,count\nA,900\n")
    assert revpref("calibrate", "link.csv", "demand.csv", "counts.csv", "--out", "fit", "--draws", 20).exit_code == 0
    assert (
        revpref("flows", "fit", write("new.csv", "link_id,toll\nA,99\n"), "--out", "new", "--draws", 20).exit_code == 0
    )
    assert pd.read_csv("new/flows.csv").flow.round().tolist() == [0, 900, 900]
    assert pd.read_csv("new/totals.csv").set_index("total").unit["saving"].startswith("share")
