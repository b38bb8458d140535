"""What the shared path adds: any learner, twins by group in a folder, labels, capped prices and drifting traffic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis, learners
from revpref import functions as f
from tests.support import ROOT

TOPS = {"south": np.array([8.0, 6.0]), "North": np.array([6.0, 5.0])}


@pytest.fixture
def sales(rng):
    """Each store buys its tops less the prices."""
    prices = rng.uniform(1, 4, (30, 2))
    columns = ["p_tea", "p_jam", "q_tea", "q_jam"]
    stores = [
        pd.DataFrame(np.c_[prices, tops - prices], columns=columns).assign(store=name) for name, tops in TOPS.items()
    ]
    return pd.concat(stores).assign(week=[*range(30)] * 2)


@pytest.fixture
def twins(sales):
    return analysis.learn(sales, by="store", learner=learners.Separable())


def test_another_learners_twins_are_saved_loaded_and_questioned(twins, here):
    rp.save(twins, "twins")
    assert list(rp.load("twins")) == list(TOPS)
    for source in (twins, rp.load("twins"), "twins"):
        assert analysis.price(source, 0.5)["price"][2:].tolist() == pytest.approx([3.25, 2.75], abs=1e-3)
    plan = pd.DataFrame({"store": ["North", "south"], "p_tea": [2, 3], "p_jam": [2, 2.5]})
    assert analysis.predict("twins", plan)["quantity"].tolist() == pytest.approx([5, 3.5, 4, 3], abs=1e-3)


def test_saved_twins_replace_only_twins_that_were_saved_together(twins, here):
    rp.save(twins, "folder")
    rp.save({"": twins["south"]}, "folder")
    assert list(rp.load("folder")) == [""] and not list(Path("folder/twins").iterdir())
    rp.save(twins["North"], "folder/twin.json")
    with pytest.raises(rp.RevprefError, match=r"already holds twin\.json"):
        rp.save(twins, "folder")
    assert rp.load("folder/twin.json").respond([2, 2]) == pytest.approx([4, 3], abs=1e-3)
    with pytest.raises(rp.RevprefError, match="only if it holds twins"):
        rp.save({"a": 1}, "other")


def test_a_missing_twin_is_noticed(twins, here):
    rp.save(twins, "folder")
    Path("folder/twins/North.json").unlink()
    with pytest.warns(rp.RevprefWarning, match="1 of the 2 twins"):
        assert list(rp.load("folder")) == ["south"]


def test_stored_twins_by_group_keep_their_names_order_and_rounds():
    stored = rp.load(ROOT / "tests/format_1_from_1.2/stores")
    assert list(stored) == ["north", "North"]
    assert analysis.elasticities(stored, baseline=2)["elasticity"].tolist() == pytest.approx([-1 / 3, -1 / 2], abs=1e-3)


def test_another_learner_is_scored_beside_the_usual_models(sales):
    usual = analysis.holdout(sales, by="store").set_index(["store", "model"])["error"]
    errors = analysis.holdout(sales, by="store", learner=learners.Separable()).set_index(["store", "model"])["error"]
    assert errors.xs("separable", level="model").max() < 0.01
    assert errors[usual.index].tolist() == usual.tolist()


def test_a_learner_named_like_a_baseline_keeps_both(sales):
    class Median(learners.Learner):
        def learn(self, observations):
            return learners.Separable().learn(observations)

    errors = analysis.holdout(sales[:30], learner=Median()).set_index("model")["error"]
    assert errors["median_twin"] < 0.01 < errors["median"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"learner": learners.Surplus(), "pool": True}, "learns each group alone"),
        ({"learner": learners.Surplus(), "trend": True}, "trend: cannot be given beside a learner"),
        ({"learner": "surplus"}, "should be a learner"),
        ({"learner": learners.Latency()}, "learns routing agents"),
        ({"kind": "contract"}, "give rp.Observations"),
        ({"season": np.array([4, 52])}, "season: should be a valid number"),
    ],
)
def test_a_misfit_is_refused_with_its_cause(options, cause, sales):
    with pytest.raises(rp.RevprefError, match=cause):
        analysis.learn(sales, by="store", **options)


def test_the_command_takes_a_learner_by_name_or_from_a_file(sales, revpref, write):
    sales.to_csv("sales.csv", index=False)
    write("mine.py", "import revpref as rp\nclass Mine:\n    learn = staticmethod(rp.learners.Separable().learn)\n")
    for given, model in (("separable", "separable"), ("mine.py:Mine", "mine")):
        result = revpref("learn", "sales.csv", "--by", "store", "--learner", given, "--out", model)
        assert result.exit_code == 0, result.output
        assert pd.read_csv(f"{model}/holdout.csv")["model"][0] == model
        assert rp.load(model)["North"].respond([2, 2]) == pytest.approx([4, 3], abs=1e-3)
    assert 'Did you mean "surplus"' in revpref("learn", "sales.csv", "--learner", "surplos").stderr
    assert "not an option of Surplus" in revpref("learn", "sales.csv", "--learner", "surplus", "--trend").stderr


@pytest.mark.parametrize("labels", [("JAM", "tea"), ("p_jam", "p_tea"), ("price_jam", "Price Tea"), ("jam_p", "tea_p")])
def test_a_heading_names_its_good_everywhere(labels, twins):
    prices = pd.DataFrame([[3.0, 2.0]], columns=labels)
    assert twins["North"].respond(prices)[0] == pytest.approx([4, 2], abs=1e-3)
    for given in (prices, prices.iloc[0].to_dict()):
        assert analysis.predict(twins["North"], given)["price"].tolist() == [2, 3]


@pytest.mark.filterwarnings("ignore:the price")
def test_a_binding_cap_on_the_index_meets_its_lagrange_condition():
    tops, current = np.array([8.0, 6.0]), np.array([2.0, 2.0])
    buyer = rp.Buyer(f.Quadratic([1, 1], tops, shape="concave"))
    best = analysis.price(buyer, 0, observations=buyer.observe([[1, 1], [5, 5], current]), max_index=1.25)["price"]
    weights = (tops - current) / ((tops - current) @ current)
    assert best.tolist() == pytest.approx(tops / 2 - weights * (weights @ tops / 2 - 1.25) / (weights @ weights))


class OwnLatency(rp.RoutingAgent):
    def latency(self, flows):
        return np.array([1, 2]) + flows


@pytest.mark.parametrize("city", [rp.RoutingAgent, OwnLatency])
def test_drifting_traffic_is_scored_on_its_slower_roads(city):
    """In round 2 the links cost 4 + v and 2 + v, so 10 trips take 80 untolled, and 79.5 at best."""
    links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
    agent = rp.Drifting(city(links, {("a", "b"): 10}, counted=["a->b"]), shift=[3, 0], at=2)
    nobody = rp.principals.Fixed(prices=[0, 0])
    seen = nobody.interact(agent, 2)
    assert seen.choices[:, 0] == pytest.approx([5.5, 4]) and seen.counted.tolist() == [[True, False]] * 2
    regret = nobody.regret(agent, seen, low=0, high=3)
    assert regret.payoffs == pytest.approx([-65, -80]) and regret.regrets == pytest.approx([0.125, 0.5], abs=1e-4)


def test_drift_cannot_make_a_link_take_negative_time():
    agent = rp.Drifting(rp.RoutingAgent([("a", "b", {"latency": [1, 1]})], {("a", "b"): 1}), rate=-0.6)
    with pytest.raises(rp.RevprefError, match="free-flow time of a->b below 0"):
        agent.in_round(3)


@pytest.mark.parametrize("crowd", [rp.Population, rp.Market])
def test_a_crowd_of_twins_is_priced_by_mean_sales_as_its_members_are(crowd, rng):
    prices = rng.uniform(2, 4, 200)
    sold = 900 / prices**3 * np.where(rng.random(200) < 0.15, 6, 1)
    twin = analysis.learn(pd.DataFrame({"p_tea": prices, "q_tea": sold}))[""]
    advice = analysis.price(crowd([twin]), 2, observations=twin.observations)
    assert advice["profit"][0] == pytest.approx(analysis.price(twin, 2)["profit"][0], rel=1e-6)
    assert advice["quantity"][0] == pytest.approx(np.mean(sold * prices**3) / advice["price"][0] ** 3, rel=0.15)


@pytest.mark.parametrize("heading", ["p_{}", "q_{}", "cost_{}", "{}_price"])
@pytest.mark.parametrize("goods", [("low_price", "high_price"), ("vitamin_p", "vitamin_q"), ("price_a", "cost_a")])
def test_goods_whose_names_look_like_headings_are_matched_by_name(goods, heading):
    buyer = rp.Buyer(f.Log([12, 4]), goods=goods)
    prices = pd.Series({heading.format(goods[1]): 1.0, heading.format(goods[0]): 2.0})
    assert buyer.respond(prices) == pytest.approx([5, 3])


@pytest.mark.parametrize("has_holdout", [False, True])
def test_saving_again_loses_no_copy_that_a_user_made(has_holdout, twins, here):
    rp.save(twins, "folder")
    Path("folder/twins/south_backup.json").write_bytes(Path("folder/twins/south.json").read_bytes())
    if has_holdout:
        Path("folder/holdout.csv").write_text("error\n0.1\n")
    with pytest.raises(rp.RevprefError, match=r"already holds south_backup\.json"):
        rp.save(twins, "folder")
    assert rp.load("folder/twins/south_backup.json").respond([2, 2]) == pytest.approx([6, 4], abs=1e-3)


def test_observations_with_neither_price_nor_sale_are_learned_as_their_table_is(sales):
    table = sales[:30].drop(columns="store")
    table.loc[5:10, ["p_jam", "q_jam"]] = 0.0
    seen = rp.Observations(prices=table[["p_tea", "p_jam"]], choices=table[["q_tea", "q_jam"]], kind="buyer")
    assert analysis.learn(seen)[""].respond([2, 2]) == pytest.approx(analysis.learn(table)[""].respond([2, 2]))


def test_twins_are_not_judged_against_another_groups_rounds(twins):
    with pytest.raises(rp.RevprefError, match="group North: observations: has no such group"):
        analysis.price(twins, observations={"south": twins["south"].observations})


@pytest.fixture
def budgets(rng):
    return rp.Consumer(f.CobbDouglas([0.25, 0.75]), goods=["tea", "jam"]).observe(rng.uniform(1, 3, (12, 2)))


def test_one_unusable_group_of_observations_does_not_lose_the_others(budgets, twins):
    for other, cause in ((budgets[:0], "no rounds"), (twins["south"].observations, "mix buyer and consumer")):
        with pytest.warns(rp.RevprefWarning, match=f"group other: .*{cause}"):
            assert list(analysis.learn({"ann": budgets, "other": other})) == ["ann"]


def test_a_layout_beside_consumers_observations_is_only_warned_of(budgets):
    with pytest.warns(rp.RevprefWarning, match="no use for round"):
        twin = analysis.learn({"ann": budgets}, by="subject", round="week")["ann"]
    assert twin.respond([1, 1], 8) == pytest.approx([2, 6], abs=0.01)


def test_a_consumers_rounds_under_other_names_are_matched_by_order(budgets):
    consumer = rp.Consumer(f.CobbDouglas([0.25, 0.75]), goods=["x", "y"])
    with pytest.warns(rp.RevprefWarning, match="matched by their order"):
        forecast = analysis.predict(consumer, [2, 2], budget=8, observations=budgets)
    assert dict(zip(forecast["good"], forecast["quantity"])) == pytest.approx({"tea": 1, "jam": 3})


@pytest.mark.parametrize("options", [{}, {"trend": True}, {"last_prices": True}])
def test_a_demand_twin_from_a_users_learner_is_scored_with_its_covariates(options, rng):
    class Mine:
        learn = staticmethod(learners.Demand(**options).learn)

    prices, deals = rng.uniform(2, 3, 50), rng.integers(2, size=50)
    sold = 900 / prices**2 * 2**deals * 1.005 ** np.arange(50) * rng.lognormal(0, 0.05, 50)
    table = pd.DataFrame({"p_tea": prices, "q_tea": sold, "deal": deals})
    usual = analysis.holdout(table, covariates=["deal"], **options).set_index("model")["error"]
    errors = analysis.holdout(table, covariates=["deal"], learner=Mine()).set_index("model")["error"]
    assert errors["mine"] == pytest.approx(usual["demand"], rel=0.02)


def test_each_group_is_bounded_at_its_own_rows_of_a_plan(sales):
    plan = pd.DataFrame({"store": ["North", "south"], "p_tea": [2, 3], "p_jam": [2, 2.5]})
    table = analysis.bounds(sales, plan, by="store")
    assert table["price"].tolist() == [3, 2.5, 2, 2]
    assert (table["quantity_lower"] <= [5, 3.5, 4, 3]).all() and (table["quantity_upper"] >= [5, 3.5, 4, 3]).all()


def test_a_step_function_has_no_identified_elasticity(sales):
    table = analysis.elasticities(analysis.learn(sales[:30], learner=learners.FCF()))
    assert not table["identified"].any() and "steps" in table.attrs["notes"][0]


def test_a_learned_population_is_saved_with_its_costs(sales, here):
    class Crowd:
        def learn(self, observations):
            return rp.Population([learners.Separable().learn(observations)])

    rp.save(analysis.learn(sales.assign(cost=0.5), by="store", costs="cost", learner=Crowd()), "out")
    assert analysis.price(rp.load("out/twins"))["price"][2:].tolist() == pytest.approx([3.25, 2.75], abs=1e-3)


def test_a_crowd_says_which_covariates_its_members_assume(sales, rng):
    twin = analysis.learn(sales[:30].assign(deal=rng.integers(2, size=30)), covariates=["deal"])[""]
    with pytest.warns(rp.RevprefWarning, match="usual values"):
        analysis.tax(rp.Population([twin]), 0.01, baseline=2.5, observations=twin.observations)


def test_a_bad_option_is_not_blamed_on_a_group(twins):
    with pytest.raises(rp.RevprefError, match=r"^confidence"):
        analysis.elasticities(twins, confidence=2)
