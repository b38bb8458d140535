"""Stored things that are not whole are refused, and a rerun repairs a study's."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import revpref as rp
from tests.support import ROOT, SCENARIO

STORED = ROOT / "tests/format_1"


def lines(change):
    return lambda text: "".join(change(text.splitlines(keepends=True)))


def without(key):
    return lambda text: json.dumps({name: value for name, value in json.loads(text).items() if name != key})


def last_columns_swapped(line):
    *start, first, second = line.rstrip("\n").split(",")
    return ",".join([*start, second, first]) + "\n"


VISIBLE_WITHOUT_DIGESTS = [
    ("scores.csv", lambda text: text[:-2]),
    ("scores.csv", lines(lambda rows: rows[:-3])),
    ("scores.csv", lines(lambda rows: rows[: len(rows) // 2 + 1])),
    ("scores.csv", lines(lambda rows: rows[:1] + rows[:0:-1])),
    ("observations.csv", lines(lambda rows: [*map(last_columns_swapped, rows)])),
    ("observations.csv", lambda text: ""),
    *(("manifest.json", without(key)) for key in ("vary", "status", "title", "runs", "failures", "identity")),
]
ANY_DAMAGE = [
    *VISIBLE_WITHOUT_DIGESTS,
    ("scores.csv", lines(lambda rows: [rows[0], rows[2], rows[1], *rows[3:]])),
    ("observations.csv", lambda text: text.replace("7", "8", 1)),
    ("manifest.json", lambda text: text[:200]),
    ("manifest.json", lambda text: text.replace('"runs": 2', '"runs": 3')),
    *(("manifest.json", without(key)) for key in ("tables", "digest", "format")),
]


def test_damaged_results_are_refused_and_a_rerun_repairs_them(write, monkeypatch):
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    rp.run(study := write("study.yaml", SCENARIO + "replications: 2"), "out")
    monkeypatch.setattr("revpref.studies.workers.simulate", None)  # The repair needs no run.
    for name, harm in ANY_DAMAGE:
        whole = Path("out", name).read_text()
        write(f"out/{name}", harm(whole))
        with pytest.raises(rp.RevprefError, match=rf"{name}.*damaged.*Run the study again"):
            rp.load("out")
        rp.run(study, "out")
        assert Path("out", name).read_text() == whole


@pytest.mark.parametrize(("name", "harm"), VISIBLE_WITHOUT_DIGESTS)
def test_damage_shows_in_a_folder_of_the_first_release_too(name, harm, write, monkeypatch):
    manifest = rp.load(shutil.copytree(STORED / "results", "old")).manifest
    write(f"old/{name}", harm(Path("old", name).read_text()))
    sure = name == "manifest.json" or not Path("old", name).read_text()
    with pytest.raises(rp.RevprefError, match="damaged") if sure else pytest.warns(rp.RevprefWarning, match="damaged"):
        rp.load("old")
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    monkeypatch.setattr("revpref.studies.study.__version__", manifest["identity"]["revpref"])
    assert len(rp.run(write("study.yaml", manifest["scenario"]), "old").observations) == 12


@pytest.mark.filterwarnings("ignore:.*the first release kept no digest")
@pytest.mark.parametrize("first_release", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sort_values(table.columns[-1]),
        lambda table: table[table.replication == 1],
        lambda table: table[:0],
        lambda table: table.assign(half=table["round"] / 4),
        lambda table: table.assign(round=table["round"] / 4),
        lambda table: table.drop(columns="principal"),
    ],
)
def test_results_that_a_user_changed_and_saved_open_whole(change, first_release, here):
    stored = rp.load(STORED / "results")
    saved = replace(stored, observations=change(stored.observations), scores=change(stored.scores))
    rp.save(saved, "mine")
    if first_release:
        shutil.copy(STORED / "results/manifest.json", "mine")
    opened = rp.load("mine")
    for name in ("observations", "scores"):
        pd.testing.assert_frame_equal(
            getattr(opened, name), getattr(saved, name).reset_index(drop=True), check_dtype=False
        )


def test_a_summary_does_not_depend_on_the_order_of_the_rows(write):
    results = rp.run(write("study.yaml", SCENARIO + "replications: 3"))
    summaries = [
        replace(results, scores=rows).summary() for rows in (results.scores, results.scores.sort_values("value"))
    ]
    pd.testing.assert_frame_equal(*(table.sort_values("metric", ignore_index=True) for table in summaries))


def test_line_ends_and_layout_are_no_damage(write):
    rp.save(results := rp.run(write("study.yaml", SCENARIO)), "out")
    for name in ("scores.csv", "observations.csv"):
        write(f"out/{name}", Path("out", name).read_text().replace("\n", "\r\n"))
    write("out/manifest.json", json.dumps(json.loads(Path("out/manifest.json").read_text()), indent=7))
    assert rp.load("out").scores.equals(results.scores)


@pytest.mark.parametrize("name", ["fcf_twin", "demand_twin", "latency_twin", "market", "strict_function"])
def test_a_null_in_place_of_any_part_is_refused(name, write):
    stored = json.loads((STORED / f"{name}.json").read_text())
    contents = stored["contents"]
    parts = [key for key, value in stored[contents].items() if isinstance(value, dict | list)]
    for damaged in (None, [], 3, *(stored[contents] | {key: None} for key in parts)):
        with pytest.raises(rp.RevprefError, match="damaged"):
            rp.load(write("twin.json", json.dumps(stored | {contents: damaged})))


def test_a_changed_digit_in_a_twin_is_refused(write):
    rp.save(rp.Buyer(rp.functions.Log([6.5, 4]), rp.Box([0, 0], [9, 9])), "twin.json")
    with pytest.raises(rp.RevprefError, match=r"damaged.*digest"):
        rp.load(write("twin.json", Path("twin.json").read_text().replace("6.5", "6.6")))
