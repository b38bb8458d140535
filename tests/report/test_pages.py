import csv
import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import revpref as rp
from revpref.pages.page import percent
from revpref.tables.cells import guarded, unguarded
from tests.support import ROOT, SCENARIO

MARKUP = "<script>document.title='ran'</script>$x_$"
PROBE = """<iframe src="report.html" onload="
  const page = this.contentDocument, shown = [...page.images].filter(image => image.naturalWidth > 300);
  document.body.textContent = JSON.stringify([page.scripts.length, shown.length, page.body.innerText])
"></iframe>"""


def in_browser(folder):
    """Return the page's script count, its count of decoded images, and its visible text."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    probe = Path(folder).resolve() / "probe.html"
    probe.write_text(PROBE)
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync"
    )
    flags += " allow-file-access-from-files dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={probe.parent / 'profile'}",
        probe.as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    scripts, images, text = re.search(r"\[(\d+),(\d+),(.*)\]", shown).groups()
    assert not re.search(r'(src|href)="(?!data:)', (probe.parent / "report.html").read_text())
    return int(scripts), int(images), html.unescape(text)


def test_a_study_report_shows_its_plots_and_keeps_names_as_text(write):
    text = SCENARIO.replace("coffee", '"=1+1"').replace("paper:", f'"{MARKUP}":') + f'title: "{MARKUP}"'
    results = rp.run(write("study.yaml", text), "out")
    assert set(results.observations.good) == {"=1+1", "tea"}
    assert {row["good"] for row in csv.DictReader(Path("out/observations.csv").read_text().splitlines())} == {
        "'=1+1",
        "tea",
    }
    scripts, images, shown = in_browser("out")
    assert (scripts, images) == (0, 2)
    assert MARKUP in shown and "max_quantity: 10" in shown and "After 12 rounds" in shown


@pytest.mark.parametrize(("command", "sentence"), [("audit", "not quasi-linear"), ("learn", "demand twin misses")])
def test_market_reports(command, sentence, revpref):
    assert revpref(command, ROOT / "scenarios/sales.csv", "--out", "out").exit_code == 0
    scripts, images, shown = in_browser("out")
    assert scripts == 0 and images == Path("out/report.html").read_text().count("<img") > 0 and sentence in shown


@given(st.text("'=+-@ \t1a", max_size=5))
def test_guarding_is_reversible_and_leaves_no_formula(text):
    assert unguarded(guarded(text)) == text
    assert guarded(text)[:1] not in ("=", "+", "@", "\t")


def test_a_wild_error_stays_readable():
    assert [percent(share) for share in (0.1234, 12.0, 2.7e145)] == ["12.3%", "1200.0%", "over 100,000%"]


def test_a_forecasts_map_is_a_figure_like_the_others(here):
    figure = rp.analysis.flows(rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 3})).plot()
    figure.savefig("map.pdf")
    assert b"/Type3" not in Path("map.pdf").read_bytes() and figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore:.*was not given")
def test_many_stores_share_one_note(rng):
    table = pd.DataFrame({"store": np.repeat(range(12), 20), "p_tea": rng.uniform(2, 3, 240), "heat": rng.random(240)})
    table["q_tea"] = 90 * np.exp(table.heat) / table.p_tea**2
    twins = rp.analysis.learn(table, by="store", covariates="heat", pool=True)
    (note,) = (note for note in rp.analysis.price(twins, costs=1).attrs["notes"] if "heat" in note)
    assert note.endswith("for 11 more groups.")
