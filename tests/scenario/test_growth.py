"""A study that grows in its folder computes only what is new, and ends with the tables of a fresh run."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

import revpref as rp
from tests.support import ROOT

# Each class writes a line when it works, so that the tests count work without trusting revpref's own account.
CODE = """
import revpref as rp

def log(line):
    with open("work.log", "a") as stream:
        stream.write(line + "\\n")

class Seller(rp.principals.Principal):
    def __init__(self, tag):
        self.tag = tag

    def post(self, history, rng):
        if not len(history):
            log(self.tag)
        return rng.uniform(1, 3, 2)

class Student(rp.learners.Learner):
    def __init__(self, tag, fails=False):
        self.tag, self.fails = tag, fails

    def learn(self, seen):
        log(self.tag)
        assert not self.fails
        return rp.learners.Separable().learn(seen)

class Tiring(rp.Buyer):
    domain = rp.Box([0, 0], [10, 10])
    visits = 0

    def respond(self, prices):
        self.visits += 1
        return (3 + 10 / (5 + self.visits)) / prices
"""
STUDY = """\
agents:
  shopper: {type: buyer, goods: ["=tea", "a\\nb"], value: {type: log}, max_quantity: 10, noise: 0.1}
principals:
  left: {type: own.py:Seller, tag: left}
learners:
  one: {type: own.py:Student, tag: one}
rounds: 8
replications: 2
score: {after: 8, test_size: 10, low: 1, high: 3}
vary: {agents.shopper.max_quantity: [2, 10]}
"""
SECOND_LEARNER = "learners:\n  two: {type: own.py:Student, tag: two}"


def work():
    log = Path("work.log")
    lines = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return dict(Counter(lines))


def contents(folder, names=("observations.csv", "scores.csv", "manifest.json")):
    return [(Path(folder) / name).read_bytes() for name in names]


@pytest.fixture
def pageless(monkeypatch):
    """Drawing takes longer than all else here."""
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)


@pytest.fixture
def first(write, pageless):
    write("own.py", CODE)
    rp.run(write("study.yaml", STUDY), "out")
    assert work() == {"left": 4, "one": 4}
    return contents("out")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("learners:", SECOND_LEARNER, {"two": 4}),
        ("principals:", "principals:\n  right: {type: own.py:Seller, tag: right}", {"right": 4, "one": 4}),
        ("replications: 2", "replications: 3", {"left": 2, "one": 2}),
        ("[2, 10]", "[5, 10, 2]", {"left": 2, "one": 2}),
        ("vary: {", "vary: {agents.shopper.noise: [0, 0.1], ", {"left": 4, "one": 4}),
        ("vary: {", "vary: {learners.one.tag: [one, other], ", {"other": 4}),
        ("rounds: 8", "rounds: 8\ntitle: Another\nseed: 0", {}),
    ],
)
def test_only_what_is_new_is_computed(old, new, expected, first, write):
    rp.run(write("study.yaml", STUDY.replace(old, new)), "out")
    assert work() == expected
    rp.run("study.yaml", "fresh")
    assert contents("out") == contents("fresh")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("noise: 0.1", "noise: 0.2"),
        ("tag: left", "tag: right"),
        ("tag: one", "tag: two"),
        ("  one:", "  uno:"),
        ("rounds: 8", "rounds: 9"),
        ("rounds: 8", "rounds: 8\nseed: 1"),
        ("test_size: 10", "test_size: 11"),
        ("replications: 2", "replications: 1"),
        ("[2, 10]", "[2, 11]"),
    ],
)
@pytest.mark.parametrize("store", ["kept", "lost"])
def test_a_change_or_a_removal_is_refused(old, new, store, first, write):
    if store == "lost":
        Path("out/.parts.sqlite").unlink()
    with pytest.raises(rp.RevprefError, match=r"has changed since.*--overwrite"):
        rp.run(write("study.yaml", STUDY.replace(old, new)), "out")
    assert work() == {} and contents("out") == first


def test_an_adviser_counts_for_its_principal_and_a_bystander_does_not(write, pageless):
    text = STUDY.replace("own.py:Seller, tag: left", "optimizing, learner: one, low: 1, high: 3, explore: 6")
    text = text.replace("tag: one", "tag: one, watches: blind").replace("vary:", "#").replace("replications:", "#")
    text = text.replace("principals:", "principals:\n  blind: {type: random, low: 1, high: 3, values: true}")
    write("own.py", CODE)
    rp.run(write("study.yaml", text), "out")
    work()
    rp.run(write("study.yaml", text.replace("learners:", SECOND_LEARNER)), "out")
    assert work() == {"two": 2}
    rp.run("study.yaml", "fresh")
    assert contents("out") == contents("fresh")
    with pytest.raises(rp.RevprefError, match=r'scores of "one" watching "blind".* and 2 more'):
        rp.run(write("study.yaml", Path("study.yaml").read_text().replace("tag: one", "tag: uno")), "out")


@pytest.mark.filterwarnings("ignore:.*scores against Tiring may mislead")
def test_an_agent_that_remembers_is_played_again(write, pageless):
    write("own.py", CODE)
    text = "agents:\n  shopper: {type: own.py:Tiring}\n" + STUDY[STUDY.index("principals") : STUDY.index("vary")]
    rp.run(write("study.yaml", text), "out")
    work()
    rp.run(write("study.yaml", text.replace("learners:", SECOND_LEARNER)), "out")
    assert work() == {"left": 2, "two": 2}
    rp.run("study.yaml", "fresh")
    assert contents("out") == contents("fresh")


def test_a_learner_that_fails_costs_nothing_and_may_be_mended(first, write):
    write("new.py", CODE.replace("assert not self.fails", "assert False"))
    with pytest.raises(rp.RevprefError, match="AssertionError"):
        rp.run(write("study.yaml", STUDY.replace("learners:", SECOND_LEARNER.replace("own", "new"))), "out")
    assert contents("out") == first and work() == {"two": 4}
    write("new.py", CODE)
    assert set(rp.run("study.yaml", "out").scores.learner) == {"one", "two"} and work() == {"two": 4}


@pytest.mark.parametrize("moment", range(4))
def test_a_stop_between_any_two_files_loses_no_work(moment, first, write, monkeypatch):
    write("study.yaml", STUDY.replace("learners:", SECOND_LEARNER))
    calls, replace = iter(range(99)), os.replace

    def stopping(*paths):
        if next(calls) == moment:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        rp.run("study.yaml", "out")
    rp.run("study.yaml", "out")
    assert work() == {"two": 4}
    rp.run("study.yaml", "fresh")
    assert contents("out") == contents("fresh")


@pytest.mark.parametrize("harm", [lambda data: b"", lambda data: data[:9000], lambda data: data[::-1]])
def test_a_damaged_store_is_computed_again(harm, first, write):
    store = Path("out/.parts.sqlite")
    store.write_bytes(harm(store.read_bytes()))
    rp.run(write("study.yaml", STUDY.replace("replications: 2", "replications: 3")), "out")
    assert work() == {"left": 6, "one": 6}
    rp.run("study.yaml", "fresh")
    assert contents("out") == contents("fresh")


def test_workers_and_the_pictures_grow_too(write, revpref):
    write("own.py", CODE)
    rp.run(write("study.yaml", STUDY), "out")
    write("study.yaml", STUDY.replace("learners:", SECOND_LEARNER).replace("[2, 10]", "[10, 2]"))
    assert "0 plays by a principal and 4 scorings" in revpref("run", "study.yaml", "--out", "out", "--dry-run").stdout
    work()
    rp.run("study.yaml", "out", workers=2)
    assert work() == {"two": 4}
    rp.run("study.yaml", "fresh")
    names = "observations.csv", "scores.csv", "report.html"
    assert contents("out", names) == contents("fresh", names)


def test_a_folder_of_the_first_release_is_kept_as_it_is(write, revpref, monkeypatch):
    before = contents(shutil.copytree(ROOT / "tests/format_1/results", "old"))
    manifest = json.loads(before[2])
    monkeypatch.setattr("revpref.studies.study.__version__", manifest["identity"]["revpref"])
    assert "already" in revpref("run", write("study.yaml", manifest["scenario"]), "--out", "old").stdout
    result = revpref("run", write("study.yaml", manifest["scenario"] + "replications: 2"), "--out", "old")
    assert result.exit_code == 2 and "earlier revpref" in result.stderr
    assert contents("old") == before and Path("old/report.html").exists()
