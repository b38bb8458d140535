"""Rivals in a study: their wiring, their report, and how their shared rounds grow."""

import json
from pathlib import Path

import pytest

import revpref as rp

# Demand is 20/3 - (4 p_own - 2 p_other) / 3, so at cost 1 the Nash price is 4 and the joint-profit price 5.5.
DUOPOLY = """\
agents:
  town: {type: buyer, goods: [coffee, tea], value: {type: quadratic, matrix: [[1, 0.5], [0.5, 1]], linear: 10}}
principals:
  left: {type: random, owns: [coffee], costs: 1, low: 3.9, high: 6}
  right: {type: random, owns: [tea], costs: 1, low: 3.9, high: 6}
rounds: 10
score: {after: 10, test_size: 10}
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[tea], costs", "[coffee], costs", '5: principals.right.owns: "coffee" is already owned by left'),
        ("  right:", "  # right:", '4: principals.left.owns: no principal owns "tea"'),
        ("[tea], costs", "[tee], costs", '5: principals.right.owns: there is no good "tee". Did you mean "tea"?'),
    ],
)
def test_a_good_needs_exactly_one_owner(old, new, message, write, revpref):
    result = revpref("run", write("study.yaml", DUOPOLY.replace(old, new)))
    assert result.exit_code == 2 and result.stderr.startswith(f"study.yaml:{message}")


def test_the_summary_and_report_set_play_beside_the_nash_prices(write, revpref):
    shown = revpref("run", write("study.yaml", DUOPOLY), "--out", "out").stdout
    rows = [line.split() for line in shown.splitlines() if "coffee" in line or "tea" in line]
    assert [row[-2:] for row in rows] == [["4", "5.5"]] * 2
    gap = rp.load("out").observations.query("round == 10").price.sub(4).abs().max() / 4
    assert f"left and right ended within {gap:.1%} of the Nash prices" in shown and "best local" in shown
    assert Path("out/rivals.png").exists()


def test_a_world_grows_by_learners_but_changes_with_any_rival(write, monkeypatch):
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    rp.run(write("study.yaml", DUOPOLY), "out")
    with pytest.raises(rp.RevprefError, match='the rounds of "left"'):
        rp.run(write("study.yaml", DUOPOLY.replace("[tea], costs: 1", "[tea], costs: 2")), "out")
    fresh = rp.run(write("study.yaml", DUOPOLY + "learners: {paper: {type: fcf}}"))
    monkeypatch.setattr("revpref.studies.played.Rounds", None)
    assert rp.run("study.yaml", "out").scores.equals(fresh.scores)


@pytest.mark.parametrize(
    "agent", ["{type: drifting, of: base, rate: 0.01}", "{type: population, of: [base], members: 2}"]
)
def test_an_agent_made_of_others_is_not_played_again_and_changes_with_them(agent, write, monkeypatch):
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    text = f"""\
agents:
  base: {{type: buyer, goods: 2, value: {{type: log}}, max_quantity: 9}}
  town: {agent}
principals: {{store: {{type: random, agent: town, low: 1, high: 3}}}}
rounds: 6
score: {{after: 6, test_size: 10}}
"""
    rp.run(write("study.yaml", text), "out")
    with pytest.raises(rp.RevprefError, match="has changed"):
        rp.run(write("study.yaml", text.replace("max_quantity: 9", "max_quantity: 8")), "out")
    fresh = rp.run(write("study.yaml", text + "learners: {paper: {type: fcf}}"))
    monkeypatch.setattr("revpref.studies.played.Played._play", None)
    assert rp.run("study.yaml", "out").scores.equals(fresh.scores)


def test_regrets_against_different_benchmarks_are_not_ranked(write, revpref):
    study = """
agents:
  shopper: {type: buyer, value: {type: log, weights: [25]}}
principals:
  narrow: {type: random, costs: 1, low: 1.9, high: 2}
  wide: {type: bandit, costs: 1, low: 1, high: 8}
rounds: 10
"""
    output = " ".join(revpref("run", write("study.yaml", study), "--workers", 1).output.split())
    assert "cannot be ranked" in output and " rank " not in output


def test_an_agent_with_no_function_gets_a_report_and_its_faults_noted(write):
    write(
        "odd.py",
        """
import numpy as np
import revpref as rp

class Odd(rp.Buyer):
    domain = rp.Box([0], [50])

    def respond(self, prices):
        return 9 / prices - 1

    def random_choice(self, prices, rng):
        return self.respond(prices) * np.random.uniform(0.5, 1.5)
""",
    )
    study = """
agents: {odd: {type: odd.py:Odd}}
principals: {store: {type: random, low: 1, high: 3}}
learners: {paper: {type: fcf}}
rounds: 40
score: {after: [5, 40], test_size: 10}
"""
    with pytest.warns(rp.RevprefWarning) as notes:
        results = rp.run(write("study.yaml", study), out="out")
    assert results.scores.query("metric == 'value_rmse'")["value"].isna().all()
    assert any("Draw all its randomness from rng" in str(note.message) for note in notes)


def test_a_price_war_is_no_collusion(write):
    """Sales are 10 - 2 own + other, at a cost of 1. The Nash price is 4 and earns 18; the joint one 5.5 and 20.25."""
    value = {"type": "quadratic", "matrix": [[2 / 3, 1 / 3], [1 / 3, 2 / 3]], "linear": [10, 10]}
    sellers = {
        good: {"type": "fixed", "agent": "town", "owns": [good], "costs": 1, "prices": prices}
        for good, prices in (("a", [4.5, 6.5]), ("b", [6.5, 4.5]))
    }
    study = {"agents": {"town": {"type": "buyer", "goods": ["a", "b"], "value": value}}, "principals": sellers}
    scores = rp.run(write("study.yaml", json.dumps(study | {"rounds": 30, "score": {"low": 1, "high": 8}}))).scores
    found = scores.query("principal == 'a'").groupby("metric").value.last()
    assert found["final_payoff"] == pytest.approx((3.5 * 7.5 + 5.5 * 1.5) / 2)
    assert found["collusion"] == pytest.approx((17.25 - 18) / (20.25 - 18), rel=1e-3)
