"""The mixed logit, against the tastes that made the data and against posteriors found by brute force."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import revpref as rp
from revpref import analysis
from tests.menus.picks import LAYOUT, TASTE, by_round, logit, picks
from tests.support import ROOT

SPREAD = np.array([0.4, 0.6, 1.2, 1.2])
TABLE = picks(250, 12, SPREAD)
POOLED = LAYOUT | {"by": "person", "pool": True, "covariates": ["deal"]}
NAMES = ["price", "deal", "constant: jam", "constant: oat"]
NEW = np.array([2.0, 2.2, 1.8])


@pytest.fixture(scope="module")
def people():
    return analysis.learn(TABLE, learner=rp.learners.Logit(recency=False), **POOLED)


@pytest.fixture(scope="module")
def tastes():
    return np.random.default_rng(1).normal(TASTE, SPREAD, (40_000, 4))


def log_chances(tastes, prices, deals):
    constants = np.c_[np.zeros(len(tastes)), tastes[:, 2:]]
    return logit(tastes[:, 0, None, None] * prices + tastes[:, 1, None, None] * deals + constants[:, None])


def mean_log_loss(table, **options):
    errors = analysis.holdout(table, **options).query("model == 'logit'")
    return np.average(errors.error, weights=errors.choices)


def test_the_population_is_recovered(people, tastes):
    market = people["0"].population
    found = market.coefficients.loc[NAMES]
    assert np.all(np.abs(found.estimate - TASTE) < 3 * found.standard_error)
    assert found.spread.tolist() == pytest.approx(SPREAD, abs=0.25) and not market.cautions
    truth = np.exp(log_chances(tastes, NEW, 0)).mean(axis=0)[0]
    assert market.given({"deal": 0}).respond(NEW) == pytest.approx(truth, abs=0.04)


def test_a_twin_is_that_person_s_posterior(people, tastes):
    misses, at_new = [], np.exp(log_chances(tastes, NEW, 0))[:, 0]
    for person, rows in TABLE[TABLE.person < 12].groupby("person"):
        logs = log_chances(tastes, by_round(rows, "price"), by_round(rows, "deal"))
        posterior = special.softmax(np.sum(logs * by_round(rows, "chosen"), axis=(1, 2)))
        misses.append(people[str(person)].given({"deal": 0}).respond(NEW) - posterior @ at_new)
    assert np.abs(misses).mean() < 0.015


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_nobody_s_demand_rises_with_price():
    people = analysis.learn(picks(60, 12, [2, 0, 0, 0]), **POOLED)
    assert any("seem not to mind prices" in caution for caution in people["0"].cautions)
    assert all(twin.respond(NEW + np.eye(3)[0])[0] < twin.respond(NEW)[0] for twin in people.values())
    careless = max(people.values(), key=lambda twin: twin.coefficients.estimate["price"])
    rp.testing.check_agent(careless, examples=2)


def test_recent_choices_weigh_more_only_where_tastes_drift():
    steps = np.random.default_rng(0).normal(0, [0, 0, 0.6, 0.6], (60, 30, 4))
    drifting = picks(60, 30, tastes=(TASTE + steps.cumsum(axis=1)).reshape(-1, 4))
    gains = [
        mean_log_loss(table, learner=rp.learners.Logit(recency=False), **POOLED) - mean_log_loss(table, **POOLED)
        for table in (drifting, picks(60, 30, SPREAD))
    ]
    assert gains[0] > 0.02 and gains[1] > -0.015


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_held_out_purchases_of_crackers(data):
    layout = {"by": "household", "good": "brand", "round": "purchase", "choice": "chosen"}
    assert mean_log_loss(data / "crackers.csv", pool=True, covariates=["display", "feature"], **layout) < 0.42


def test_people_with_one_choice_or_other_options_are_pooled():
    table = picks(40, 8, SPREAD).query("person > 3 or trip % 8 == 0")
    never_offered = table.trip.isin(table.query("brand == 'oat' and chosen == 1").trip) | (table.brand == "oat")
    people = analysis.learn(table[~(never_offered & (table.person == 5))], **POOLED)
    assert len(people) == 40 and people["5"].goods == people["0"].goods
    errors = [people[name].coefficients.standard_error["constant: jam"] for name in ("0", "9")]
    assert errors[0] > errors[1]


def test_single_choices_cannot_be_pooled():
    with pytest.raises(rp.RevprefError, match="makes just one choice"):
        analysis.learn(picks(50, 1), **POOLED)


def test_the_command_saves_people_and_their_market(revpref):
    picks(30, 10, SPREAD).assign(brand=lambda rows: rows.brand.replace("oat", "=<b>oat")).to_csv(
        "picks.csv", index=False
    )
    command = "learn picks.csv --by person --good brand --round trip --choice chosen --covariates deal --out out"
    words = command.split()
    assert revpref(*words, "--pool").exit_code == 0
    own, stored = analysis.learn("picks.csv", **POOLED)["7"], rp.load("out/twins")["7"]
    assert stored.respond(NEW) == pytest.approx(own.respond(NEW))
    pd.testing.assert_frame_equal(rp.load("out/population.json").coefficients, own.population.coefficients)
    assert "learned from 300 rounds" in revpref("effects", "out/population.json").stdout
    with open("out/report.html") as page:
        assert "<b>oat" not in page.read()
    assert revpref(*words[:2], *words[4:], "--overwrite").exit_code == 0
    with pytest.raises(rp.RevprefError):
        rp.load("out/population.json")


def test_a_stored_person_keeps_its_population_and_intervals():
    person = rp.load(ROOT / "tests/format_1_from_1.2/logit_person.json")
    row = analysis.effects(person.population).iloc[0]
    assert row.in_money_lower < -TASTE[1] / TASTE[0] < row.in_money_upper


def test_no_one_person_sets_the_market_s_prices_or_costs():
    table = picks(20, 10, SPREAD).assign(cost=lambda rows: np.where(rows.person == 19, 2.5, 1))
    layout = LAYOUT | {"costs": "cost"}
    with warnings.catch_warnings(action="ignore"):
        twins = (
            analysis.learn(table, **layout)[""],
            analysis.learn(table, by="person", pool=True, **layout)["0"].population,
        )
    for twin in twins:
        with warnings.catch_warnings(action="ignore"):
            advice = analysis.price(twin, owns=["tea"])
        assert advice.cost[0] == 1
        assert advice.current_price.tolist() == pytest.approx(np.median(by_round(table, "price"), axis=0))
