import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref.traffic.counts import read_counts

LINKS = "from,to,free_flow_time,capacity\na,b,4,800\na,c,3,1000\nc,b,2,1000\n"
TRIPS = "origin,destination,trips\na,b,3000\n"
GMNS = {
    "link.csv": (
        "link_id,from_node_id,to_node_id,directed,length,free_speed,capacity,lanes,allowed_uses\n"
        'L1,1,2,false,2000,60,500,2,auto\nL2,2,3,true,1000,30,900,,\nL3,1,3,true,10,5,0,0,"walk, bike"\n'
    ),
    "node.csv": "node_id,x_coord,y_coord,zone_id,node_type\n1,0,0,70,centroid\n2,1,1,70,\n3,2,0,80,\n",
    "config.csv": "dataset_name,long_length,speed\ntown,meter,kph\n",
    "demand.csv": "o_zone_id,d_zone_id,volume\n70,80,1000\n",
}


@pytest.fixture
def plan(write):
    return rp.analysis.read_network(write("links.csv", LINKS), write("trips.csv", TRIPS))


def test_from_files_to_a_twin_flows_and_tolls(plan, write, revpref, here, rng):
    truth = rp.analysis.read_network(write("truth.csv", LINKS.replace("800", "1100")), "trips.csv")
    tolls = np.outer(np.linspace(0, 3, 6), [1, 0, 0])
    rows = {"day": np.repeat(range(6), 3), "link": ["a->b", "a->c", "c->b"] * 6, "toll": tolls.ravel()}
    pd.DataFrame(rows | {"count": (truth.respond(tolls).ravel() * rng.normal(1, 0.005, 18)).round()}).to_csv(
        "counts.csv"
    )
    done = revpref("calibrate", "links.csv", "trips.csv", "counts.csv", "--out", "fit", "--draws", 20)
    assert "6 rounds (by day)" in done.stdout and "On 1 held-out counter" in done.stdout
    fit = pd.read_csv("fit/fit.csv").set_index(["counters", "model"]).loc["held out"]
    assert fit["relative_error"]["twin"] < 0.015 < 0.1 < fit["relative_error"]["plan"]
    assert (
        revpref("flows", "fit", write("new.csv", "From;To;Toll\na;c;1,5\n"), "--out", "new", "--draws", 20).exit_code
        == 0
    )
    assert pd.read_csv("new/flows.csv")["flow"].tolist() == pytest.approx(truth.respond([0, 1.5, 0]), rel=0.02)
    assert "holds a twin" in revpref("flows", "fit", "--out", "fit", "--overwrite").stderr
    assert (
        revpref("tolls", "fit/twin.json", "--high", 3, "--only", "a->b", "--out", "best", "--draws", 20).exit_code == 0
    )
    best = rp.analysis.tolls(truth, high=3, only=["a->b"]).links["toll"]
    assert pd.read_csv("best/flows.csv")["toll"].tolist() == pytest.approx(best, abs=0.3)
    assert (here / "best/map.png").read_bytes().startswith(b"\x89PNG")


def test_the_fit_is_reported_as_modellers_do():
    road = rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 1000})
    fit = rp.analysis.calibrate(road, pd.DataFrame({"round": [1, 2], "link": "a->b", "count": [800, 1000]})).fit.iloc[0]
    assert [fit["mean_geh"], fit["geh_below_5"], fit["relative_error"]] == pytest.approx([10 / 3, 0.5, 1 / 9])


@pytest.mark.parametrize(
    "text",
    [
        "round,link,toll,count\n1,a->b,,1200\n2,a->b,,1300\n2,a->c,1.5,\n",
        "Counts, spring\n\nDate;From;To;Volume;Toll\n1.3.24;a;b;1200;0\n2.3.24;a;c;NA;1,5\n2.3.24;a;b;1300;\n",
        "day,hour,link,count,toll\n1,7,a -> b,1200,0\n1,8,a->b,1300,0\n1,8,a->c,-,1.5\n",
    ],
)
def test_counts_as_people_save_them(text, plan, write):
    seen, _ = read_counts(write("counts.csv", text), plan.domain, None, None)
    assert seen.prices.tolist() == [[0, 0, 0], [0, 1.5, 0]] and seen.choices[seen.counted].tolist() == [1200, 1300]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("link,count\na->b,5\nb->a,5\n", 'counts.csv:3: the network has no link "b->a"'),
        ("link,count,toll\na->b,,1\n", "no link has a count"),
        ("link,count\na->b,5\na->b,6\n", "counts.csv:3: .*column named round"),
        ("link,count\na->b,-1\n", "counts.csv:2: a count is below 0"),
        ("link,count,toll_minutes\na->b,5,1\n", 'name it "toll"'),
    ],
)
def test_bad_counts_get_their_cause_and_line(text, message, plan, write):
    with pytest.raises(rp.RevprefError, match=message):
        rp.analysis.calibrate(plan, write("counts.csv", text))


def test_gmns_units_lanes_zones_and_ids(write):
    for name, text in GMNS.items():
        write(name, text)
    plan = rp.analysis.read_network("link.csv", "demand.csv")
    links = rp.analysis.flows(plan).links
    assert links["link"].tolist() == ["1->2", "2->3", "1->3", "2->1"] and links["flow"].tolist() == [1000, 1000, 0, 0]
    assert links["time"].tolist() == pytest.approx([2 * 1.15, 2 * (1 + 0.15 / 0.9**4), np.inf, 2])
    assert read_counts(write("counts.csv", "link_id,count\nL2,990\n"), plan.domain, None, None)[0].choices[0, 1] == 990
    agents = "agents: {a: {type: routing, network: link.csv, trips: demand.csv, positions: node.csv}}\nrounds: 1\n"
    study = write("study.yaml", agents + "principals: {b: {type: random, low: 0, high: 0}}\n")
    assert rp.run(study).scores.set_index("metric").value["payoff"] == pytest.approx(-1000 * links["time"][:2].sum())
    write("config.csv", "dataset_name\ntown\n")
    with pytest.raises(rp.RevprefError, match="another unit"):
        rp.analysis.read_network("link.csv", "demand.csv")


def test_a_map_shows_every_layer_without_positions():
    ring = [(k, (k + step) % 60, {"latency": [1, 1]}) for k in range(60) for step in (1, -1)]
    city = rp.RoutingAgent(ring, {(0, 30): 4}, counted=[(0, 1), (5, 6)])
    flows, _, changes = rp.analysis.flows(city, {(0, 1): 30}).plot().axes[:3]
    assert len(flows.collections[-1].get_offsets()) == 2
    assert sorted(set(changes.collections[1].get_array().round(6))) == [-0.5, 0.5]
    lengths = np.linalg.norm(np.diff(flows.collections[0].get_segments(), axis=1), axis=2)
    assert lengths.max() < 1.3 * lengths.min()


def test_a_changed_plan_is_never_served_from_stored_results(write, revpref):
    study = (
        "agents:\n  town: {type: routing, network: links.csv, trips: trips.csv, counted: ['a->c']}\n"
        "  model: {type: plan, of: town, error: 0.1}\n"
        "principals: {city: {type: random, agent: town, low: 0, high: 1}}\n"
        "learners: {fit: {type: latency, prior: model}}\nrounds: 2\nscore: {test_size: 3}\n"
    )
    write("links.csv", LINKS), write("trips.csv", TRIPS)

    def scores(text, *flags):
        revpref("run", write("study.yaml", text), "--out", "out", *flags)
        return pd.read_csv("out/scores.csv").query("learner == 'fit'")["value"].fillna(0).tolist()

    assert scores(study) != scores(study.replace("0.1}", "0.4}"), "--overwrite")
