"""Agents with a menu, against enumeration and the logit's closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.optimize import brentq, linprog
from scipy.special import softmax, xlogy

import revpref as rp

VALUES = np.array([3.0, 4.0, 2.5])
PRICES = np.random.default_rng(0).uniform(1, 5, (30, 3))


def with_nothing(gains):
    return np.c_[gains, np.zeros(len(gains))]


def bundles_buyer(rng, scale=0.0):
    bundles = np.array(list(itertools.product((0, 1), repeat=3))[1:], float)
    values = bundles @ VALUES + rng.uniform(-1, 2, len(bundles)) * (bundles.sum(axis=1) > 1)
    return rp.Buyer.from_menu(values, bundles, scale), np.vstack([bundles, [0, 0, 0]]), np.r_[values, 0]


@pytest.mark.parametrize("outside", [True, False])
def test_unit_demand_with_noise_is_the_logit(outside):
    gains = with_nothing(VALUES - PRICES) if outside else VALUES - PRICES
    buyer = rp.Buyer.from_menu(VALUES, scale=0.7, outside=outside)
    assert buyer.respond(PRICES) == pytest.approx(softmax(gains / 0.7, axis=1)[:, :3], abs=1e-12)


def test_the_value_of_a_logit_is_its_mean_value_plus_entropy():
    buyer = rp.Buyer.from_menu(VALUES, scale=0.7)
    shares = np.random.default_rng(0).dirichlet(np.ones(4), 10)
    entropy = -xlogy(shares, shares).sum(axis=1)
    assert buyer.value(shares[:, :3]) == pytest.approx(shares[:, :3] @ VALUES + 0.7 * entropy, abs=1e-6)
    assert buyer.gradient(shares[:, :3]) == pytest.approx(
        VALUES - 0.7 * np.log(shares[:, :3] / shares[:, 3:]), abs=1e-5
    )


def test_the_best_bundle_is_taken_among_complements(rng):
    buyer, bundles, values = bundles_buyer(rng)
    assert np.array_equal(buyer.respond(PRICES), bundles[np.argmax(values - PRICES @ bundles.T, axis=1)])
    assert np.array_equal(buyer.observe(PRICES).choices, buyer.respond(PRICES))
    for mix in rng.uniform(0, 1, (5, 3)):
        best_mix = linprog(-values, A_eq=np.vstack([bundles.T, np.ones(8)]), b_eq=np.r_[mix, 1])
        assert buyer.value(mix) == pytest.approx(-best_mix.fun)


def test_a_round_records_one_option_and_their_mean_is_the_response(rng):
    buyer, bundles, _ = bundles_buyer(rng, 1.0)
    picks = buyer.observe(np.tile(VALUES, (20_000, 1)), seed=0).choices
    assert {*map(tuple, picks)} == {*map(tuple, bundles)}
    assert picks.mean(axis=0) == pytest.approx(buyer.respond(VALUES), abs=0.012)


def test_ties_go_to_the_most_money_and_then_to_the_first():
    assert rp.Buyer.from_menu([0.3]).respond([0.1 + 0.2]).tolist() == [1]
    assert rp.Buyer.from_menu([3, 5]).respond([1, 3]).tolist() == [0, 1]
    assert rp.Buyer.from_menu([3, 3]).respond([1, 1]).tolist() == [1, 0]
    assert rp.ContractAgent.from_menu([0, 1], [[1, 0], [0.5, 0.5]]).respond([0, 2]).tolist() == [0.5, 0.5]


def test_a_contractor_records_chances_or_one_outcome():
    chances = np.array([[0.8, 0.2], [0.4, 0.6]])
    mean = softmax((chances @ [0, 3] - [0, 1]) / 0.5) @ chances
    assert rp.ContractAgent.from_menu([0, 1], chances, 0.5).observe([0, 3]).choices[0] == pytest.approx(mean)
    seen = rp.ContractAgent.from_menu([0, 1], chances, 0.5, outcomes="sampled").observe([[0, 3]] * 9000, seed=0)
    assert set(seen.choices.flat) == {0, 1} and seen.choices.mean(axis=0) == pytest.approx(mean, abs=0.02)


def test_labels_name_the_goods():
    for values in ({"tea": 3, "jam": 1}, pd.Series({"tea": 3, "jam": 1})):
        assert rp.Buyer.from_menu(values).goods == ("tea", "jam")
        assert rp.Buyer.from_menu(values, goods=["jam", "tea"]).respond([2, 2]).tolist() == [0, 1]
    options = pd.DataFrame({"tea": [1, 1], "jam": [0, 1]})
    assert rp.Buyer.from_menu([3, 4], options, goods=["jam", "tea"]).respond({"tea": 1, "jam": 2}).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.Buyer.from_menu([1, 2], [[1, 0]]), "a row for each of the 2 values"),
        (lambda: rp.Buyer.from_menu([1, np.nan]), "entry 1 is nan"),
        (lambda: rp.Buyer.from_menu([1], scale=-1), "scale"),
        (lambda: rp.ContractAgent.from_menu([0, 1], [[1, 0], [0.5, 0.4]]), "row 1 adds up to 0.9"),
        (lambda: rp.ContractAgent.from_menu([0], [[1.5, -0.5]]), "negative chance"),
        (lambda: rp.ContractAgent.from_menu([0], [[1]]), "at least two outcomes"),
    ],
)
def test_a_bad_menu_is_refused(make, message):
    with pytest.raises(rp.RevprefError, match=message):
        make()


@settings(max_examples=12)
@given(rp.testing.menu_agents())
def test_any_menu_is_rational_and_scores_perfectly_against_itself(agent):
    rp.testing.check_agent(agent, examples=2)
    prices = np.random.default_rng(0).uniform(1, 3, (8, agent.domain.dimension))
    assert rp.pac.score(agent, agent, prices).response_rmse == 0


@given(rp.testing.rationalizable_observations(kinds=["menu"]))
def test_mean_choices_from_a_menu_are_rationalizable(seen):
    rp.testing.assert_rationalizable(seen, tolerance=1e-6)


@pytest.mark.parametrize("scale", [0, 0.5])
def test_menus_are_stored_alone_and_inside_others(scale, here, rng):
    buyer = bundles_buyer(rng, scale)[0]
    worker = rp.ContractAgent.from_menu([0, 1], [[1, 0, 0], [0.2, 0.3, 0.5]], scale, outcomes="sampled")
    for agent in (buyer, worker, rp.Population([buyer, rp.Buyer.from_menu(VALUES)]), rp.Drifting(buyer, shift=1, at=1)):
        rp.save(agent, "agent.json")
        assert np.array_equal(
            rp.load("agent.json").observe(PRICES, seed=0).choices, agent.observe(PRICES, seed=0).choices
        )


def test_a_monopolist_takes_all_the_surplus_of_an_exact_buyer():
    buyer, seller = rp.Buyer.from_menu(VALUES), rp.principals.Random(low=1, high=5)
    regret = seller.regret(buyer, seller.interact(buyer, 5, seed=0), costs=[1, 2.5, 0.2])
    assert regret.best_payoff == pytest.approx(2.3, abs=1e-9)


def test_a_monopolist_sets_the_best_price_for_a_population():
    values = np.array([1.3, 2.1, 2.2, 3.7, 4.9])
    town, seller = rp.Population([rp.Buyer.from_menu([value]) for value in values]), rp.principals.Random(low=1, high=5)
    best = np.max(values * np.arange(5, 0, -1) / 5)
    assert seller.regret(town, seller.interact(town, 5, seed=0)).best_payoff == pytest.approx(best, rel=1e-6)


SCENARIO = """\
agents:
  town:
    type: buyer
    goods: [a, b]
    menu: {values: 2, scale: 0.25}
principals:
  left: {type: random, agent: town, owns: [a], costs: 1, low: 1, high: 3}
  right: {type: random, agent: town, owns: [b], costs: 1, low: 1, high: 3}
rounds: 5
"""


def test_rivals_for_a_logit_buyer_have_the_known_equilibrium(write):
    def share(price):
        return softmax(np.array([2 - price, 2 - price, 0]) / 0.25)[0]

    nash = brentq(lambda price: price - 1 - 0.25 / (1 - share(price)), 1, 3)
    scores = rp.run(write("study.yaml", SCENARIO)).scores.groupby("metric")["value"].first()
    assert (scores["nash_price_a"], scores["joint_price_a"]) == pytest.approx((nash, 1.92498), abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale:", "scael:", r'study.yaml:5: .*Did you mean "scale"'),
        ("    menu:", "    noise: 0.1\n    menu:", r"study.yaml:5: .*give the menu a scale"),
        ("values: 2", "values: [1, 2, 3]", r"study.yaml:5: .*3 entries"),
        ("    menu: {values: 2, scale: 0.25}\n", "", 'the key "value" is missing'),
    ],
)
def test_a_bad_menu_in_a_scenario_names_its_line(old, new, message, write):
    with pytest.raises(rp.RevprefError, match=message):
        rp.run(write("study.yaml", SCENARIO.replace(old, new)))


@pytest.mark.parametrize("scale", [0, 0.5])
def test_a_twin_of_a_menu_is_scored_on_its_mean_choices(scale):
    buyer, wrong = rp.Buyer.from_menu(VALUES, scale=scale), rp.Buyer.from_menu(VALUES[::-1], scale=scale)
    right, missed = (rp.pac.score(twin, buyer, PRICES) for twin in (buyer, wrong))
    assert right.response_rmse == 0 and missed.response_rmse > 0.1
    if scale:
        assert right.miss_rate == 0 and missed.miss_rate > 0
    else:  # One option is taken at a whole range of prices, so no gradient is revealed.
        assert right.draws == 0 and np.isnan(right.miss_rate)


def test_actions_are_matched_by_their_labels():
    costs, rows = {"lazy": 0, "keen": 1}, {"keen": {"fail": 0.4, "ok": 0.6}, "lazy": {"ok": 0.2, "fail": 0.8}}
    for options in (rows, pd.DataFrame(rows).T, {"keen": [0.4, 0.6], "lazy": [0.8, 0.2]}):
        agent = rp.ContractAgent.from_menu(costs, options, goods=["fail", "ok"])
        assert agent.respond([[0, 0], [0, 3]]).tolist() == [[0.8, 0.2], [0.4, 0.6]]
    with pytest.raises(rp.RevprefError, match="Name them alike"):
        rp.ContractAgent.from_menu({"idle": 0, "keen": 1}, pd.DataFrame(rows).T)


def test_a_large_market_records_its_shares_and_is_stored_so(here):
    rp.save(rp.Buyer.from_menu([2, 2], scale=1, outcomes="mean"), "town.json")
    assert rp.load("town.json").observe([2, 2]).choices[0] == pytest.approx([1 / 3, 1 / 3])
