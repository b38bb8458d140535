import numpy as np
import pytest

import revpref as rp
from revpref.traffic.network_files import read_nodes

NET = """\
<NUMBER OF ZONES> 2
<FIRST THRU NODE> 1
<NUMBER OF LINKS> 3
<END OF METADATA>

~\tinit_node\tterm_node\tcapacity\tlength\tfree_flow_time\tb\tpower\tspeed\ttoll\tlink_type\t;
\t1\t2\t1\t10\t1\t1\t1\t0\t50\t1\t;
\t1\t3\t2\t20\t2\t1\t1\t0\t0\t1\t;
\t3\t2\t1500000\t0\t0\t0.15\t4\t0\t0\t1\t;
"""
TRIPS = "<TOTAL OD FLOW> 3.0\n<END OF METADATA>\n\nOrigin 1\n  2 : 3.0;\n"


def flows(write, net=NET, trips=TRIPS, **options):
    return rp.RoutingAgent.from_tntp(write("net.tntp", net), write("trips.tntp", trips), **options).respond(np.zeros(3))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\t;", ""),
        ("\t;", ";"),
        ("\n\t", "\n"),
        ("\n", "\r\n"),
        ("\t", "  "),
        ("<FIRST THRU NODE> 1", "<MADE BY> a tool"),
        ("<END OF METADATA>", "<END OF METADATA> notes\nA line of prose"),
        ("1500000", "1.5e+006"),
        ("\t1\t3\t", "\t1.000\t3.000\t"),
        ("\tlength", ""),
        ("speed\ttoll\tlink_type", "lanes\tgreen\tcycle"),
        ("0.15\t4", "1e-71\t0"),
        ("\t3\t", "\t5000000000\t"),
        ("1500000\t0\t0\t0.15", "0\t0\t0\t0"),
        ("1500000", "inf"),
        ("\t0.15\t4", "\t\t4"),
    ],
)
def test_networks_as_they_are_found_in_the_wild(old, new, write):
    assert flows(write, NET.replace(old, new)) == pytest.approx([2, 1, 1])


@pytest.mark.parametrize(
    "trips", [TRIPS + "Origin 2\n", TRIPS.replace("2 : 3.0;", "1 : 0.2; 2:3"), "origin 1\n2.000 : 3e0"]
)
def test_trips_as_they_are_found_in_the_wild(trips, write):
    assert flows(write, trips=trips) == pytest.approx([2, 1, 1])


def test_weights_and_zones(write):
    assert flows(write, toll_weight=0.02) == pytest.approx([1.5, 1.5, 1.5])
    assert flows(write, distance_weight=0.1) == pytest.approx([2.5, 0.5, 0.5])
    assert flows(write, NET.replace("NODE> 1", "NODE> 4")) == pytest.approx([3, 0, 0])
    with pytest.raises(rp.RevprefError, match="no toll column"):
        flows(write, NET.replace("toll", "lanes"), toll_weight=1)


@pytest.mark.parametrize(
    ("net", "trips", "message"),
    [
        (NET.replace("\t20\t2\t", "\t20\tnan\t"), TRIPS, "net.tntp:8: free flow time"),
        (NET.replace("\t3\t2\t20", "\t3\t0\t20"), TRIPS, "net.tntp:8: .*capacity"),
        (NET.replace("\t20\t2\t", "\t20\t\t"), TRIPS, "net.tntp:8: free flow time is blank"),
        (NET.replace("LINKS> 3", "LINKS> 4"), TRIPS, "net.tntp:3: .*promises 4"),
        (TRIPS, TRIPS, "is a trips file"),
        (NET, NET, "a network file"),
        (NET, TRIPS.replace("2 :", "9 :"), "trips.tntp:5: node 9"),
        (NET, TRIPS.replace("2 :", "2.5 :"), "trips.tntp:5: a destination"),
        (NET, TRIPS.replace("3.0;", ";"), "trips.tntp:5"),
    ],
)
def test_bad_files_get_their_line(net, trips, message, write):
    with pytest.raises(rp.RevprefError, match=message):
        flows(write, net, trips)


@pytest.mark.parametrize("place", ["~\tinit_node", "\t1\t2\t1\t10", "\t3\t2\t15"])
@pytest.mark.parametrize("comment", ["power is 1 on a toll road", "time grows with length and a power of capacity"])
def test_a_comment_is_not_the_header(place, comment, write):
    net = NET.replace(place, f"~ {comment}\n{place}")
    assert flows(write, net, toll_weight=0.02) == pytest.approx([1.5, 1.5, 1.5])


@pytest.mark.parametrize(("tag", "option"), [("TOLL", "toll_weight"), ("DISTANCE", "distance_weight")])
def test_a_stated_factor_is_not_silently_dropped(tag, option, write):
    net = f"<{tag} FACTOR> 0.02\n{NET}"
    with pytest.warns(rp.RevprefWarning, match=f"net.tntp:1: .*{option} to 0.02"):
        flows(write, net)
    assert flows(write, net, **{option: 0.02}) == pytest.approx(flows(write, **{option: 0.02}))


@pytest.mark.parametrize(
    "text",
    [
        "Node\tX\tY\t;\n1\t\t-5.5\t\t2\t;\n20\t\t3\t\t4e1\t;\n",
        "NodeID Xcoord Ycoord\n1 -5.5 2\n20 3 40\n",
        "1   -5.5   2 ;\r\n\r\n20  3  40;\r\n",
        "~ a note\nnode y x\n1 2 -5.5\n20 40 3\n",
        "node_id,x_coord,y_coord\n1,-5.5,2\n20,3,40\n",
    ],
)
def test_node_files_as_they_are_found_in_the_wild(text, write):
    assert {node: tuple(place) for node, place in read_nodes(write("node.tntp", text)).positions.items()} == {
        "1": (-5.5, 2),
        "20": (3, 40),
    }
