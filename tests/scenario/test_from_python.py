"""Whatever a scenario file can say, Python can, and the reverse."""

import dataclasses
import inspect
import threading

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import revpref as rp
from revpref import functions as f
from revpref.learners import FCF, Separable
from revpref.principals import UCB, Bandit, Fixed, Optimizing, Principal, QLearning, Random
from revpref.studies.components import LEARNERS, PRINCIPALS
from revpref.studies.schema import json_schema
from revpref.studies.settings import Settings, principal_wiring
from revpref.studies.study import Study
from revpref.support.options import options_model
from tests.support import ROOT

SHOPPER = rp.Buyer(f.Log([9, 6]), rp.Box([0, 0], 10), goods=["a", "b"], noise=0.1)
OWNS = {"left": ["a"], "right": ["b"]}
RIVALS = """
seed: 4
agents:
  agent: {type: buyer, goods: [a, b], value: {type: log, weights: [9, 6]}, max_quantity: 10, noise: 0.1}
principals:
  left: {type: ucb, levels: 3, owns: [a], costs: 1, low: 1.5, high: 4, sees: all}
  right: {type: optimizing, learner: mine, explore: 8, owns: [b], costs: 0.5, low: 1, high: 5}
learners:
  mine: {type: fcf}
rounds: 12
replications: 2
score: {after: [12], test_size: 10}
keep: {every: 5}
vary: {principals.left.bonus: [0.5, 1], agents.agent.noise: [0.1]}
"""
pytestmark = pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.observations, other.observations, check_exact=True)
    pd.testing.assert_frame_equal(one.scores, other.scores, check_exact=True)


class Counting(Principal):
    def __init__(self, step=0.01):
        self.step, self.posts = step, 0

    def post(self, history, rng):
        self.posts += 1
        return 2 + self.step * self.posts


def test_a_file_a_dict_and_a_call_give_the_same_tables(write):
    text = RIVALS.replace(", agents.agent.noise: [0.1]", "")
    stored = rp.run(write("study.yaml", text), "out")
    assert_same(stored, rp.run(YAML().load(text)))
    learner = FCF()
    sellers = {"left": UCB(levels=3), "right": Optimizing(learner=learner, explore=8, low=1, high=5)}
    keys = {key: value for key, value in YAML().load(text).items() if key not in ("agents", "principals", "learners")}
    terms = {"costs": {"b": 0.5, "a": 1}, "low": 1.5, "high": 4, "sees": {"left": "all"}}
    assert_same(stored, rp.play(SHOPPER, sellers, owns=OWNS, learners={"mine": learner}, **terms, **keys))


@pytest.mark.parametrize("vary", ["{agents.agent.noise: [1, 0.2]}", "{agents.agent.goods: [[a, b], [b, a]]}"])
def test_tables_in_memory_are_those_of_a_folder(vary, write):
    text = RIVALS[: RIVALS.index("vary")].replace("left", '"=NA"').replace("replications: 2", "")
    path = write("study.yaml", f"{text}vary: {vary}")
    memory, folder = rp.run(path), rp.run(path, "out")
    assert_same(memory, folder)
    assert memory.manifest == {key: value for key, value in folder.manifest.items() if key != "digest"} | {"tables": {}}
    rp.save(memory, "saved")
    assert_same(rp.load("saved"), folder)


@pytest.mark.parametrize("path", sorted((ROOT / "scenarios").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_scenario_has_the_same_parts_as_a_dict(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    file = Study.open(path.name)
    assert list(Study.open(file.file.data).part_keys()) == list(file.part_keys())


def test_the_text_of_a_dict_is_a_scenario_file(write):
    keys = {key: value for key, value in YAML().load(RIVALS).items() if key not in ("vary", "learners")}
    keys["principals"] = {"one": Bandit(low=np.ones(2), high=3), "two": {"type": QLearning, "low": 1, "high": 2}}
    given = rp.run(keys)
    assert_same(given, rp.run(write("study.yaml", given.manifest["scenario"])))


def test_every_option_is_a_key_and_every_key_an_option():
    exported = {getattr(module, name) for module in (rp.principals, rp.learners) for name in module.__all__}
    bases = {Principal, rp.principals.Regret, rp.learners.Learner}
    assert exported - bases == {*PRINCIPALS.values(), *LEARNERS.values()}
    for maker in exported - bases:
        assert {field.name for field in dataclasses.fields(maker)} == set(options_model(maker).model_fields)
    arguments = set(inspect.signature(rp.play).parameters)
    assert set(options_model(principal_wiring).model_fields) <= arguments
    assert set(json_schema()["properties"]) == {field.name for field in dataclasses.fields(Settings)}


def test_one_run_plays_the_objects_themselves_and_more_play_copies():
    seller = Counting()
    prices = rp.play(SHOPPER, {"one": seller, "two": seller}, rounds=3).observations["price"]
    assert seller.posts == 3 and prices.tolist() == np.tile(np.repeat([2.01, 2.02, 2.03], 2), 2).tolist()
    prices = rp.play(SHOPPER, seller := Counting(), rounds=3, replications=2).observations["price"]
    assert seller.posts == 0 and prices[:6].tolist() == prices[6:].tolist()


def test_objects_and_classes_may_be_varied_and_sent_to_workers():
    keys = {"agents": {"town": SHOPPER}, "principals": {"shop": {"type": Counting, "step": 1}}, "rounds": 2}
    keys["vary"] = {"principals.shop": [Fixed(prices=[[3, 3]]), {"type": Counting, "step": 1}, Counting(2)]}
    results = rp.run(keys, workers=2)
    assert results.observations["price"][::2].tolist() == [3, 3, 3, 4, 4, 6]
    assert_same(results, rp.run(keys))


def test_a_folder_grows_with_equal_objects_and_refuses_others(here):
    def play(weight, **keys):
        return rp.play(rp.Buyer(f.Log([weight])), Random(low=1, high=3), rounds=9, out="out", **keys)

    play(6)
    assert set(play(6, replications=2, learners={"new": Separable()}).scores["learner"]) == {"new"}
    with pytest.raises(ValueError, match="earlier results"):
        play(7, replications=2, learners={"new": Separable()})


def test_an_object_that_cannot_be_copied_plays_once():
    seller = Counting()
    seller.lock = threading.Lock()
    assert len(rp.play(SHOPPER, seller, rounds=2).observations) == 4
    with pytest.raises(ValueError, match="cannot be copied"):
        rp.play(SHOPPER, seller, rounds=2, replications=2)


def test_a_subclass_of_a_built_in_principal_gets_the_limits():
    class Mine(UCB):
        pass

    assert set(rp.play(SHOPPER, Mine(levels=2), low=1, high=[2, 3], rounds=9).observations["price"]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("principals", "options", "complaint"),
    [
        (Counting(0.4), {}, r"\[3.2, 3.2\] is outside the limits.*in round 3"),
        (Fixed(prices=[[2, 2], [2, 9]]), {}, r"\[2, 9\] is outside the limits.*in round 2"),
        ({"left": Counting(), "right": Counting(0.4)}, {"owns": OWNS}, "right in round 3"),
        ({"left": Counting(), "rihgt": Counting()}, {"owns": OWNS}, 'no principal "right". Did you mean "rihgt"'),
        ({"left": Counting()}, {"owns": {"left": "a"}}, 'no principal owns "b"'),
        ({"left": UCB(), "right": UCB()}, {"owns": OWNS, "costs": {"left": 1}}, '"right" has none'),
        ({"left": UCB(), "right": UCB()}, {"owns": OWNS, "costs": {"left": 1, "rigth": 1}}, 'Did you mean "right"'),
        ({"left": UCB(), "right": UCB()}, {"owns": OWNS, "sees": {"lfet": "all"}}, 'Did you mean "left"'),
        ({"left": UCB(), "right": UCB()}, {"owns": OWNS, "deviation": {"by": "left", "price": 9}}, "outside"),
        (UCB(), {"settle": 2, "stock_in_total": 9}, "cannot stop early"),
        (Counting(), {"vary": {"agents.agent.noise": [0, 1]}}, "vary whole objects"),
        (Counting, {}, "should be an instance"),
        (Counting(), {"replicatons": 2}, 'Did you mean "replications"'),
        (Counting(), {"deviation": {"by": "principal"}}, "has no rivals"),
        (rp.principals.Probe(), {"settle": 2}, "cannot stop early"),
        (Counting(), {"costs": [1, 2, 3]}, "costs: has 3 entries"),
    ],
)
def test_slips_are_named(principals, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        rp.play(SHOPPER, principals, low=1, high=3, rounds=5, **options)


def test_limits_need_not_be_strict():
    results = rp.play(SHOPPER, Counting(1), costs=1, low=1, high=3, rounds=3, strict_limits=False)
    assert results.observations["price"].max() == 5


def test_varied_principals_get_the_terms_and_are_told_apart():
    vary = {"principals.principal": [UCB(levels=2), {"type": "bandit"}, Counting(0.1), Counting(0.2)]}
    scores = rp.play(rp.Buyer(f.Log([9])), UCB(), costs=1, low=1, high=5, rounds=3, vary=vary).scores
    best = scores.query("metric == 'best_payoff'")
    assert best["value"].tolist() == pytest.approx([4] * 4) and best["principals.principal"].nunique() == 4
