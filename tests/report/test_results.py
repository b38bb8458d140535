"""Summaries and plots of a study, against scores whose statistics are known."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import revpref as rp
from revpref.studies.report import verdict
from revpref.studies.summary import summary_tables
from tests.support import ROOT, SCENARIO

NOISE, ROUNDS = "agents.shopper.noise", [10, 40, 160]
COLUMNS = [NOISE, "replication", "principal", "learner", "round", "metric", "value"]


def results_of(rows):
    scores = pd.DataFrame(rows, columns=COLUMNS)
    vary = {NOISE: scores[NOISE].unique().tolist()}
    manifest = {"title": "<b>", "vary": vary, "failures": [], "notes": {}, "runs": 1}
    return rp.Results(observations=pd.DataFrame(), scores=scores, manifest=manifest)


def errors(rng, replications=8, settings=(0.0, 0.1)):
    """One learner's error falls as 1 / sqrt(n), the other's as 1 / n, and both share each replication's luck."""
    luck = rng.lognormal(0, 0.3, replications)
    cases = itertools.product(settings, range(replications), {"slow": -0.5, "_fast": -1}.items(), ROUNDS)
    return results_of(
        (noise, k + 1, "store", name, n, "response_rmse", (1 + noise) * luck[k] * n**rate * rng.lognormal(0, 0.05))
        for noise, k, (name, rate), n in cases
    )


def values(results, noise, learner, rounds):
    scores = results.scores
    return scores[(scores[NOISE] == noise) & (scores.learner == learner) & (scores["round"] == rounds)].value.to_numpy()


def test_the_summary_agrees_with_scipy(rng):
    results = errors(rng)
    shuffled = rp.Results(**vars(results) | {"scores": results.scores.sample(frac=1, random_state=0)})
    table = shuffled.summary(against="slow", round=40, confidence=0.9).set_index([NOISE, "learner"])
    row, (fast, slow) = table.loc[0.1, "_fast"], (values(results, 0.1, name, 40) for name in ("_fast", "slow"))
    assert (row["mean"], row.difference) == pytest.approx((fast.mean(), fast.mean() - slow.mean()))
    assert (row.lower, row.upper) == pytest.approx(stats.ttest_1samp(fast, 0).confidence_interval(0.9))
    paired = stats.ttest_rel(fast, slow).confidence_interval(0.9)
    assert (row.difference_lower, row.difference_upper) == pytest.approx(paired)
    assert np.isnan(table.loc[(0.1, "slow"), "difference"])


def test_a_rates_interval_covers_the_true_rate(rng):
    table = errors(rng, settings=np.arange(50.0)).summary(confidence=0.8)
    truth = table.learner.map({"slow": -0.5, "_fast": -1})
    assert 0.68 < ((table.rate_lower < truth) & (truth < table.rate_upper)).mean() < 0.92


def test_a_plot_has_a_panel_per_setting_with_bands_and_rates(rng, here):
    results = errors(rng)
    figure = results.plot("response_rmse")
    assert [axes.get_title() for axes in figure.axes] == ["noise = 0", "noise = 0.1"]
    axes = figure.axes[1]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    means = [values(results, 0.1, "_fast", n).mean() for n in ROUNDS]
    assert f"_fast, rate {np.polyfit(np.log(ROUNDS), np.log(means), 1)[0]:.2f}" in axes.get_legend().texts[1].get_text()
    interval = stats.ttest_1samp(values(results, 0.1, "slow", 40), 0).confidence_interval()
    for drawn, tolerance in ((results.plot("response_rmse", log=False).axes[1], 1e-9), (axes, 0.03)):
        band = drawn.collections[0].get_paths()[0].vertices
        assert sorted(set(band[band[:, 0] == 40, 1])) == pytest.approx(interval, rel=tolerance)
    figure.savefig("errors.pdf")
    assert b"/Type3" not in Path("errors.pdf").read_bytes() and figure._repr_png_().startswith(b"\x89PNG")
    assert len(results.plot("response_rmse", where={NOISE: 0.1}).axes) == 1
    with pytest.raises(rp.RevprefError, match='Did you mean "response_rmse"'):
        results.plot("response_rms")


def test_all_principals_share_a_plot_and_are_compared_whatever_they_consult():
    principals = {"bandit": ("", 3), "greedy": ("smooth", 1), "lucky": ("paper", -1)}
    cases = itertools.product((1, 2), principals.items(), range(1, 31))
    results = results_of((0, k, name, own, n, "regret", level / n + k) for k, (name, (own, level)), n in cases)
    (axes,) = results.plot("regret").axes
    assert [text.get_text().split(",")[0].strip() for text in axes.get_legend().texts] == list(principals)
    assert results.summary().difference.tolist()[1:] == pytest.approx([-2 / 30, -4 / 30])
    results.scores["value"] -= 2
    assert results.plot("regret").axes[0].get_yscale() == "linear"


@pytest.mark.parametrize("settings", [2, 9])
def test_the_closing_sentence_names_a_harm_that_the_mean_hides(settings):
    times = {noise: {"payoff": 60, "best_payoff": 50, "untolled_payoff": 100} for noise in range(settings)}
    times[1]["payoff"] = 110
    results = results_of(
        (noise, 1, "city", "", 5, name, -time) for noise, own in times.items() for name, time in own.items()
    )
    sentence = verdict(summary_tables(results.scores, [NOISE]), results.manifest)
    assert f"made traffic worse in 1 of {settings} cases (city with noise = 1)" in sentence
    assert "time of 110" in sentence and "time of 60" in sentence


def test_a_notebook_shows_names_as_text(rng):
    shown = errors(rng)._repr_html_()
    assert "&lt;b&gt;" in shown and "<b>" not in shown and "<td>_fast</td>" in shown


@pytest.mark.parametrize(("low", "noted"), [(1, False), (0.2, True)])
def test_a_certificate_for_other_prices_than_the_scored_ones_is_noted(low, noted, write, revpref):
    text = SCENARIO.replace("test_size: 20", f"test_size: 20, low: {low}, high: 3") + "pac: {paper: {certificate: 9}}"
    shown = revpref("run", write("study.yaml", text), "--out", "out").stdout, Path("out/report.html").read_text()
    assert ["different distribution" in text for text in shown] == [noted] * 2


def test_the_report_is_rebuilt_from_the_folder_alone(write, revpref):
    rp.run(write("study.yaml", SCENARIO + "replications: 2"), "out")
    page = Path("out/report.html").read_bytes()
    for path in (Path("study.yaml"), Path("out/report.html"), *Path("out").glob("*.png")):
        path.unlink()
    assert revpref("report", "out", "--figures", "pdf,svg").exit_code == 0
    assert Path("out/report.html").read_bytes() == page
    assert Path("out/truth_and_twins.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in Path("out/learning_curves.svg").read_text()
    assert "--overwrite" in revpref("report", "out", "--figures", "svg").stderr
    assert revpref("report", "nowhere").exit_code == 2 and not Path("nowhere").exists()
    assert revpref("report", shutil.copytree(ROOT / "tests/format_1/results", "old")).exit_code == 0
    assert "Learning curves" in Path("old/report.html").read_text()


def test_principals_are_ranked_in_each_setting_but_blind_tolls_leave_the_word_to_the_learners():
    regrets = {(0, "first"): 5, (0, "second"): 2, (1, "first"): 3, (1, "second"): 4}
    scores = {"payoff": -9, "untolled_payoff": -10, "response_rmse": 0.5}
    results = results_of(
        (noise, 1, name, "", 7, *score)
        for (noise, name), regret in regrets.items()
        for score in (scores | {"cumulative_regret": regret}).items()
    )
    tables = summary_tables(results.scores, [NOISE])
    assert tables["The principal's last round"]["rank"].tolist() == [2, 1, 1, 2]
    sentences = verdict(tables, results.manifest)
    assert "noise = 0, mean cumulative regret, least first: second 2, first 5." in sentences
    assert "noise = 1, mean cumulative regret, least first: first 3, second 4." in sentences
    assert "RMS error of 0.5" in verdict(tables, results.manifest | {"blind_principals": ["first", "second"]})
