"""Counts as road authorities export them, and costs that are not time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis
from revpref.traffic.counts import read_counts

LINKS = "from,to,free_flow_time,capacity\na,b,7,{}\na,c,4,900\nc,b,4,900\n"


@pytest.fixture
def plan(write):
    return analysis.read_network(write("links.csv", LINKS.format(900)), write("trips.csv", "from,to,trips\na,b,1800\n"))


@pytest.fixture
def counts(plan, write):
    return lambda text, **options: read_counts(write("counts.csv", text), plan.domain, None, None, **options)[0].choices


def test_a_column_of_travel_times_makes_no_rounds(counts):
    assert counts("link,count,time\na->b,1100,9.4\na->c,700,4.2\nc->b,700,4.3\n").tolist() == [[1100, 700, 700]]
    assert len(counts("link,count,time\na->b,1100,07:00\na->c,700,07:00\na->b,1000,08:00\n")) == 2
    assert len(counts("link,count,time\na->b,9,7\na->b,9,8\na->c,9,8\na->c,9,9\n", sum_lines=True)) == 3
    assert len(counts("link,count,toll,time\na->b,9,0,8\na->c,9,5,9\n")) == 2


@pytest.mark.parametrize("parts", [("lane", 1, 2), ("class", "car", "van")])
def test_lanes_and_classes_are_added_up_on_request(parts, counts):
    text = "link,{0},count\na->b,{1},640\na->b,{2},460\na->c,{1},700\n".format(*parts)
    with pytest.raises(rp.RevprefError, match=r"counts.csv:3: .*--sum-lines"):
        counts(text)
    assert counts(text, sum_lines=True)[0, :2].tolist() == [1100, 700]


def test_a_sum_never_takes_in_a_total_or_lacks_a_lane(counts):
    with pytest.raises(rp.RevprefError, match=r"counts.csv:4: .Total. would be counted twice"):
        counts("link,class,count\na->b,car,6\na->b,van,4\na->b,Total,10\n", sum_lines=True)
    with pytest.warns(rp.RevprefWarning, match="counts.csv:6: this link has fewer lines"):
        summed = counts("day,link,count\n1,a->b,6\n1,a->b,4\n2,a->b,7\n2,a->b,4\n3,a->b,6\n", sum_lines=True)
    assert np.array_equal(summed[:, 0], [10, 11, np.nan], equal_nan=True)


def test_a_dead_counter_is_named_and_left_out(plan, write, rng):
    flows = analysis.read_network(write("truth.csv", LINKS.format(1300)), "trips.csv").respond([0, 0, 0])
    table = pd.DataFrame({"day": np.repeat(range(8), 3), "link": ["a->b", "a->c", "c->b"] * 8})
    table["count"] = np.tile(flows, 8) * rng.normal(1, 0.02, 24)
    table.loc[(table.link == "c->b") & (table.day > 1), "count"] = 0
    with pytest.warns(rp.RevprefWarning, match="counter on c->b reads 0"):
        twin = analysis.calibrate(plan, table, holdout=0).twin
    assert twin.respond([0, 0, 0]) == pytest.approx(flows, rel=0.03)


def test_a_link_that_a_toll_empties_is_not_dead(plan):
    tolls = np.array([[0, 0, 0], [0, 0, 0], [0, 90, 0], [0, 95, 0]])
    assert analysis.calibrate(plan, plan.observe(tolls), holdout=0).twin.respond(tolls[-1])[1] == 0


def test_daily_counts_are_told_that_geh_is_hourly():
    road = rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 40_000})
    fitted = analysis.calibrate(road, pd.DataFrame({"link": ["a->b"], "count": [42_000]}))
    assert "GEH is for hourly flows" in fitted.reading[-1]


def test_weighted_tolls_steer_choice_but_are_not_time(write):
    """Times 2 + v and 4 + v, the first with a toll worth 1: flows 3 and 2, and at best 3 and 2 as well."""
    net = "<NUMBER OF NODES> 2\n<END OF METADATA>\n1 2 1 0 2 0.5 1 0 10 1;\n1 2 1 0 4 0.25 1 0 0 1;\n"
    trips = write("trips.tntp", "<END OF METADATA>\nOrigin 1\n2 : 5;\n")
    rp.save(rp.RoutingAgent.from_tntp(write("net.tntp", net), trips, toll_weight=0.1), "city.json")
    for city in (analysis.read_network("net.tntp", trips, toll_weight=0.1), rp.load("city.json")):
        assert city.respond([0, 0]) == pytest.approx([3, 2])
        assert city.travel_times([3, 2]) == pytest.approx([5, 6])
        assert city.total_latency([3, 2]) == pytest.approx(27)
        assert analysis.tolls(city, high=5).links.flow.tolist() == pytest.approx([3, 2], abs=1e-3)


def test_a_counter_that_stops_under_new_tolls_is_doubted(plan):
    seen = plan.observe(np.outer(range(5), [0.2, 0, 0]))
    seen = replace(seen, choices=np.where(np.outer(np.arange(5) > 1, [0, 0, 1]), 0, seen.choices))
    with pytest.warns(rp.RevprefWarning) as warned:
        analysis.calibrate(plan, seen, holdout=0)
    assert "counter on c->b reads 0" in str(warned[0].message)
