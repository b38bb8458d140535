"""Files written by a release must open, whole, in every later one."""

import json

import numpy as np
import pytest

import revpref as rp
from revpref.storage.codecs import _codecs
from tests.support import ROOT

STORED = ROOT / "tests/format_1"
ADDED = ROOT / "tests/format_1_from_1.1"
ANSWERS = {
    folder / f"{name}.json": answer
    for folder in sorted(ROOT.glob("tests/format_*"))
    for name, answer in json.loads((folder / "answers.json").read_text()).items()
}


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: path.stem)
def test_stored_twins_and_functions_answer_as_they_did(path):
    thing, answer = rp.load(path), ANSWERS[path]
    found = thing.respond(answer["at"]) if isinstance(thing, rp.Agent) else thing.value(answer["at"])
    assert found == pytest.approx(np.array(answer["gives"]), rel=1e-6, abs=1e-8)
    known = {name: figure for name, figure in getattr(thing, "diagnostics", {}).items() if not np.isnan(figure)}
    assert known == answer["diagnostics"]


def test_every_stored_class_and_key_has_a_file_that_pins_it():
    pinned = set()

    def note(stored):
        pinned.update((stored.get("class"), key) for key in stored)
        return stored

    for path in ROOT.glob("tests/format_*/**/*.json"):
        json.loads(path.read_text(), object_hook=note)
    wanted = {(one.name, key) for one in _codecs().values() for key in f"{one.keys} {one.optional}".split()}
    assert sorted(wanted - pinned) == []


def test_stored_observations():
    seen = rp.load(STORED / "observations.json")
    assert (seen.kind, seen.goods, seen.domain.upper.tolist()) == ("buyer", ("coffee", "tea"), [4, np.inf])
    assert (seen.choices.tolist(), seen.values.tolist()) == ([[2, 3]], [pytest.approx(6 * np.log(3) + 4 * np.log(4))])


def test_stored_masks_covariates_and_intervals():
    seen = rp.load(ADDED / "observations.json")
    assert (seen.available.tolist(), seen.counted.tolist()) == (
        [[True, False], [True, True]],
        [[True, True], [False, True]],
    )
    assert np.isnan(seen.choices[1, 0]) and list(seen.covariates["day"]) == ["wet", "dry"]
    found = rp.analysis.elasticities(rp.load(ADDED / "promoted_twin.json")).query("good == price_of")
    assert (found.lower < -2).all() and (found.upper > -2).all()
    assert rp.analysis.flows(rp.load(ADDED / "calibrated_twin.json"), [1, 0]).links.notna().all(axis=None)


def test_stored_results_of_rivals():
    results = rp.load(ADDED / "results")
    assert len(results.observations) == 2 * 4
    assert results.scores.query("metric == 'nash_price_tea'").value.item() == pytest.approx(4, rel=1e-4)


def test_stored_results_and_their_scenario(write):
    results = rp.load(STORED / "results")
    assert set(results.observations.good) == {"=coffee", "007"}
    assert (len(results.observations), len(results.scores)) == (2 * 3 * 2, 2 * 7)
    again = rp.run(write("study.yaml", results.manifest["scenario"]))
    assert again.observations.quantity.tolist() == pytest.approx(results.observations.quantity.tolist())
    assert set(results.scores.metric) <= set(again.scores.metric)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "contents": "agent"}', "Upgrade"),
        ('{"format": 1, "contents": "agent", "agent": {"class": "os.system"}}', "damaged"),
        ('{"format": 1,\n', "twin.json:2: not valid JSON"),
        ("[]", "not saved by revpref"),
    ],
)
def test_other_files_are_refused(text, message, write):
    with pytest.raises(rp.RevprefError, match=message):
        rp.load(write("twin.json", text))
