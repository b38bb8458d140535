"""What a scenario file may say, and the one line that each mistake gets."""

import json

import jsonschema
import networkx as nx
import pytest
from ruamel.yaml import YAML

import revpref as rp
from tests.support import ROOT, SCENARIO

ROADS = (
    "agents:\n  town: {{type: routing, network: {}, trips: {}}}\nprincipals:\n  city: {{type: fixed, prices: "
    "[[0, 0, 0]]}}\nrounds: 1\n"
)
BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{','.join(['*' + a] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi")
)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("watches: store", "solvr: highs", '12: learners.paper: unknown key "solvr". Did you mean "solver"?'),
        ("rounds: 12", "rounds: 12\nseed: 8", '14: duplicate key "seed", first on line 2'),
        ("rounds: 12", "rounds: many", "13: rounds: should be a number"),
        ("rounds: 12", "", '1: the key "rounds" is missing'),
        ("[6, 4]", "[6, 4, 2]", "7: agents.shopper.value.weights: is for 3 goods"),
        ("[6, 4]", "[6, -4]", "7: agents.shopper.value.weights: must be 0 or more"),
        ("type: log,", "type: power, exponent: 2,", "7: agents.shopper.value: these parameters make Power convex"),
        ("low: 1", "low: [1, 1, 1]", "10: principals.store.low: has 3 entries"),
        (
            "agent: shopper",
            "agent: shoper",
            '10: principals.store.agent: there is no agent "shoper". Did you mean "shopper"?',
        ),
        ("watches: store", "watches: shop", "12: learners.paper.watches: there is no principal"),
        ("type: fcf", "type: latency", "12: learners.paper: Latency learns routing agents"),
        ("type: buyer", "type: mine.py:Shopper", "5: agents.shopper.type: there is no file mine.py"),
        ("[6, 12]", "[6, 13]", "14: score.after"),
        (
            "10\nprincipals:\n  store: {type: random, agent: shopper, low: 1",
            ".inf\nprincipals:\n  store: {type: random, low: 0",
            "10: principals.store: at prices [0, 0] the best response is unbounded",
        ),
        (
            "rounds: 12",
            "rounds: 12\nvary:\n  agents.shopper.max_quantity:\n  - 3\n  - -1",
            "17: agents.shopper.max_quantity",
        ),
        (
            "rounds: 12",
            "rounds: 12\nvary: {agents.shoper.noise: [0]}",
            '14: vary.agents.shoper.noise: there is no "shoper"',
        ),
        ("rounds: 12", "rounds: 12\npac: {paper: {bound: true}}", "14: pac.paper.bound: Theorems 2 to 4 need a probe"),
        ("seed: 7", "seed: !!python/object/apply:os.getpid []", "2: the tag"),
        ("seed: 7", "seed: [7", "3: not valid YAML"),
        ("format: 1", "format: 2", "1: format: this file is for a later revpref"),
        ("format: 1", BOMB, "over the limit"),
        ("seed: 7", "seed: " + "[" * 500 + "]" * 500, "over the limit of 30"),
        ("seed: 7", "#" * 2_000_001, "over the limit"),
        ("[coffee, tea]", "100000", "over the limit"),
        ("rounds: 12", "rounds: 1000000000", "over the limit"),
        ("rounds: 12", "rounds: 12\nreplications: 10000000", "over the limit"),
    ],
    ids=lambda text: text[:25],
)
def test_a_mistake_gets_one_line_and_status_2_before_any_work(old, new, message, write, revpref, here):
    result = revpref("run", write("study.yaml", SCENARIO.replace(old, new)))
    assert result.exit_code == 2
    assert result.stderr.startswith("study.yaml:") and message in result.stderr and result.stderr.count("\n") == 1
    assert not (here / "results").exists()


def test_names_stay_text_and_numbers_stay_numbers(write):
    text = SCENARIO.replace("[coffee, tea]", "[no, 007]").replace("low: 1", "low: 1e-3").replace("store", "NA")
    seen = rp.run(write("study.yaml", text)).observations
    assert (set(seen.good), set(seen.principal)) == ({"no", "007"}, {"NA"})


def test_fixed_prices_are_read_by_column_name(write):
    write("prices.csv", "week;P_Tea;P_Coffee\n1;2,0;1,5\n")
    text = SCENARIO.replace("random, agent: shopper, low: 1, high: 3", "fixed, prices: prices.csv")
    assert rp.run(write("study.yaml", text)).observations.quantity.tolist()[:2] == [3, 1]


@pytest.mark.parametrize(
    "network",
    [
        "links.csv",
        "links.graphml",
        "[{from: a, to: b, latency: [1, 1]}, {from: a, to: c, latency: [2, 1]}, {from: c, to: b, latency: 0}]",
    ],
)
def test_every_network_format_gives_the_same_flows(network, write):
    write("links.csv", "To,From,latency_1,latency_0\nb,a,1,1\nc,a,1,2\nb,c,0,0\n")
    write("trips.csv", "destination,origin,demand\nb,a,3\n")
    latencies = {("a", "b"): "1 1", ("a", "c"): "2 1", ("c", "b"): "0"}
    nx.write_graphml(nx.DiGraph([(*link, {"latency": text}) for link, text in latencies.items()]), "links.graphml")
    seen = rp.run(write("study.yaml", ROADS.format(network, "trips.csv"))).observations
    assert dict(zip(seen.good, seen.quantity)) == pytest.approx({"a->b": 2, "a->c": 1, "c->b": 1})


def test_the_schema_accepts_the_shipped_scenarios_and_rejects_typos(revpref):
    validator = jsonschema.Draft202012Validator(json.loads(revpref("schema").stdout))
    for path in (ROOT / "scenarios").glob("*.yaml"):
        validator.validate(YAML(typ="safe", pure=True).load(path))
    for old, new in (
        ("watches", "watchs"),
        ("weights", "wieghts"),
        ("type: fcf", "type: ffc"),
        ("rounds: 12", "rounds: 0"),
    ):
        assert not validator.is_valid(YAML(typ="safe", pure=True).load(SCENARIO.replace(old, new)))


def test_a_dry_run_counts_the_work_and_writes_nothing(write, revpref, here):
    result = revpref("run", write("study.yaml", SCENARIO + "replications: 2\nvary: {seed: [1, 2, 3]}"), "--dry-run")
    assert "6 runs" in result.stdout and "144 rows" in result.stdout and "12 twins" in result.stdout
    assert not (here / "results").exists()


def test_a_dry_run_says_what_the_folder_already_holds(write, revpref):
    revpref("run", write("study.yaml", SCENARIO + "replications: 2"))
    assert "2 of these runs are already in" in revpref("run", "study.yaml", "--dry-run").stdout
    result = revpref("run", write("study.yaml", SCENARIO + "replications: 1"), "--dry-run")
    assert result.exit_code == 0 and "the scenario has changed" in result.stderr


def test_graphml_links_keep_the_files_order_and_none_is_lost(write):
    edges = [("c", "b", "0"), ("a", "b", "1 1"), ("a", "b", "2 1")]
    body = "".join(f'<edge id="0" source="{a}" target="{b}"><data key="k">{cost}</data></edge>' for a, b, cost in edges)
    key = '<key id="k" for="edge" attr.name="latency" attr.type="string"/>'
    nodes = '<node id="a"/><node id="b"/><node id="c"/>'
    head = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    write("links.graphml", f'{head}{key}<graph edgedefault="directed">{nodes}{body}</graph></graphml>')
    seen = rp.run(write("study.yaml", ROADS.format("links.graphml", "[[a, b, 3]]"))).observations
    assert (seen.good.tolist(), seen.quantity.tolist()) == (["c->b", "a->b", "a->b#2"], pytest.approx([0, 2, 1]))


@pytest.mark.parametrize(
    "columns", ["latency,latency_1", "latency,power", "latency_0,latncy_1", "free_flow_time,bpr_alpha"]
)
@pytest.mark.filterwarnings("ignore:.*columns are not used")
def test_link_columns_that_would_be_ignored_are_refused(columns, write):
    write("links.csv", f"from,to,capacity,{columns}\n" + "a,b,1,1,1\n" * 3)
    with pytest.raises(rp.RevprefError, match=r"links\.csv:\d"):
        rp.run(write("study.yaml", ROADS.format("links.csv", "[[a, b, 3]]")))


def test_results_never_replace_an_input(write, revpref):
    prices = write("observations.csv", "p_1\n2\n")
    study = "agents:\n  a: {type: buyer, goods: 1, value: {type: log}}\nrounds: 1\nprincipals:\n"
    write("study.yaml", study + "  b: {type: fixed, prices: observations.csv}\n")
    result = revpref("run", "study.yaml", "--out", ".", "--overwrite")
    assert result.exit_code == 2 and "would replace" in result.stderr and prices.read_text() == "p_1\n2\n"


def test_a_file_that_a_custom_class_is_given_counts_as_an_input(write, revpref):
    code = "import revpref as rp\nclass Own(rp.principals.Principal):\n    def __init__(self, file): pass\n"
    write("own.py", code + "    def post(self, history, rng): return [2]\n")
    study = "agents:\n  a: {type: buyer, goods: 1, value: {type: log}}\nrounds: 1\nprincipals:\n"
    write("study.yaml", study + "  b: {type: own.py:Own, file: w.txt}\n")
    write("w.txt", "6")
    assert revpref("run", "study.yaml").exit_code == 0
    write("w.txt", "20")
    assert "w.txt has changed" in revpref("run", "study.yaml").stderr


def test_no_path_passes_through_a_zone(write):
    links = "[{from: a, to: c, latency: 1}, {from: c, to: b, latency: 1}, {from: a, to: b, latency: 9}]"
    seen = rp.run(write("study.yaml", ROADS.format(links, "[[a, b, 3]], zones: [c]"))).observations
    assert seen.quantity.tolist() == [0, 0, 3]


def test_unused_link_columns_are_named_when_defaults_stand_in(write):
    write("links.csv", "from,to,free_flow_time,capacity,n\na,c,1,1,2\nc,b,1,1,2\na,b,1,1,2\n")
    with pytest.warns(rp.RevprefWarning, match="not used: n"):
        rp.run(write("study.yaml", ROADS.format("links.csv", "[[a, b, 3]]")))


def test_a_dry_run_says_once_what_is_doubtful_about_an_agent(write, revpref):
    code = "import revpref as rp\nclass Own(rp.Buyer):\n    domain = rp.Box([0], [9])\n"
    write("own.py", code + "    def __init__(self, taste): pass\n    def respond(self, prices): return prices\n")
    study = "agents:\n  a: {type: own.py:Own, taste: {low: 1, high: 2}}\nprincipals:\n"
    write("study.yaml", study + "  b: {type: random, low: 1, high: 2}\nrounds: 1\nvary: {rounds: [1, 2]}")
    said = revpref("run", "study.yaml", "--dry-run").stderr
    assert said.count("taste is not drawn") == 1 and said.count("scores against Own may mislead") == 1


def test_fixed_tolls_are_compared_with_the_system_optimum_in_any_units(write):
    """Pigou's two roads: all drive for 600 minutes where the mean could be 450."""
    links = "[{from: a, to: b, latency: [0, 600]}, {from: a, to: c, latency: 600}, {from: c, to: b, latency: 0}]"
    scores = rp.run(write("study.yaml", ROADS.format(links, "[[a, b, 1]]"))).scores.set_index("metric").value
    assert scores["regret"] == pytest.approx(150, rel=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "behaviour = 'shipper'",
        "def __init__(self, graph, demand, behaviour='shipper'): super().__init__(graph, demand, behaviour=behaviour)",
    ],
)
def test_a_varied_key_overrides_a_subclass_even_with_the_built_in_default(body, write):
    write("own.py", f"import revpref as rp\nclass Own(rp.RoutingAgent):\n    {body}\n")
    links = "[{from: a, to: b, latency: [0, 1]}, {from: a, to: c, latency: 1}, {from: c, to: b, latency: 0}]"
    text = ROADS.format(links, "[[a, b, 1]]").replace("routing", "own.py:Own")
    seen = rp.run(write("study.yaml", text + "vary: {agents.town.behaviour: [selfish, shipper]}")).observations
    assert seen.quantity[seen.good == "a->b"].tolist() == pytest.approx([1, 0.5], abs=1e-4)
