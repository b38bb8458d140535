"""Consumers' elasticities, welfare, covariates, Engel curves and standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import revpref as rp
from revpref import analysis
from revpref import functions as f
from revpref.consumers.layer_fits import LayerEstimate, Layout
from revpref.consumers.layers import Layers
from revpref.core.covariates import Term

ALPHA, BETA, BEND = np.array([[0.5, 0.3, 0.2], [-0.12, 0.02, 0.1], [0.02, -0.05, 0.03]])
BY_CHILD = np.array([0.06, -0.02, -0.04])
ONES = np.ones(3)


def true_shares(prices, budgets, child=0):
    """A quadratic almost ideal system, in which fuel is a luxury for the poor and a necessity for the rich."""
    logs, alpha = np.log(prices), ALPHA + np.multiply.outer(child, BY_CHILD)
    real = np.log(budgets / 100) - np.sum(alpha * logs, axis=-1)
    return alpha + np.multiply.outer(real, BETA) + np.multiply.outer(real**2 / np.exp(logs @ BETA), BEND)


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    prices = rng.lognormal(0, 0.15, (20, 3))[rng.integers(20, size=1600)]
    budgets, child = 100 * np.exp(rng.uniform(-0.9, 0.9, 1600)), rng.integers(2, size=1600)
    outlays = true_shares(prices, budgets, child) * rng.gamma(40, size=prices.shape)
    outlays[::50, 2] = 0
    quantities = outlays / outlays.sum(axis=1, keepdims=True) * budgets[:, None] / prices
    columns = [f"{side}_{good}" for side in "pq" for good in ("food", "fuel", "fun")]
    return pd.DataFrame(np.c_[prices, quantities], columns=columns).assign(child=np.where(child, "yes", "no"))


@pytest.fixture(scope="module")
def twin(survey):
    return analysis.learn(survey, kind="consumer", covariates=["child"])[""]


def layers(rng):
    return Layers(rng.normal(size=(3, 3)), np.array([0.6, 0, -2]), np.array([-0.3, 0.4]), 4.0, ONES)


def test_layers_are_rational_and_their_utility_is_what_they_maximise(rng):
    person = rp.Consumer(layers(rng), [0.2, 5])
    seen = person.observe(rng.lognormal(0, 1, (150, 3)), seed=0)
    assert analysis.garp(seen)["garp"].item()
    prices, best = seen.prices[0], seen.choices[0]
    others = rng.dirichlet(5 * ONES, 20) * (prices @ best) / prices
    assert person.utility(others).max() < person.utility(best)
    assert person.gradient(best) / prices == pytest.approx(np.full(3, person.gradient(best)[0] / prices[0]), rel=1e-5)
    assert person.utility(person.respond(ONES, 1.7)) == pytest.approx(1.7)


def test_the_slopes_of_layers_agree_with_differences(rng):
    layout = Layout(np.array([-0.3, 0.4]), 4.0, ONES, [Term("a", "number"), Term("b", "number")])
    point, costs, terms = (
        rng.normal(0, 0.5, sum(layout.sizes)),
        rng.lognormal(0, 0.5, (5, 3)),
        rng.normal(size=(5, 3, 2)),
    )
    ahead, behind = (
        [layout.shares(point + step, costs, terms) for step in size * np.eye(len(point))] for size in (1e-6, -1e-6)
    )
    assert layout.slopes(point, costs, terms) == pytest.approx(
        np.moveaxis(np.subtract(ahead, behind), 0, 2) / 2e-6, abs=1e-6
    )


def test_a_twin_given_its_covariates_chooses_as_the_fit_did(rng):
    layout = Layout(np.array([-0.3, 0.4]), 4.0, rng.uniform(1, 2, 3), [Term("a", "number")])
    point, prices = rng.normal(0, 0.5, sum(layout.sizes)), rng.lognormal(0, 0.5, (5, 3))
    utility = LayerEstimate(layout, point, np.eye(len(point)), {}).utility({"a": np.array([1.5])})
    fitted = layout.shares(point, prices / 2, np.full((5, 3, 1), 1.5))
    assert utility.demand(prices, np.full(5, 2.0)) * prices / 2 == pytest.approx(fitted)


def test_engel_curves_bend_and_elasticities_obey_the_theory(twin):
    fuel = []
    for budget in (55, 100, 200):
        table = analysis.elasticities(twin, baseline=ONES, budget=budget, covariates={"child": "no"})
        ordinary, compensated = (table[name].to_numpy().reshape(3, 4) for name in ("elasticity", "compensated"))
        true = 1 + (BETA + 2 * BEND * np.log(budget / 100)) / true_shares(ONES, budget)
        assert ordinary[:, -1] == pytest.approx(true, abs=0.1) and table["price_of"][3] == "budget"
        shares = twin.given({"child": "no"}).respond(ONES, budget) / budget
        slutsky = shares[:, None] * compensated[:, :-1]
        assert shares @ ordinary == pytest.approx(np.r_[-shares, 1], abs=1e-7)
        assert ordinary.sum(axis=1) == pytest.approx(0, abs=1e-7) and slutsky == pytest.approx(slutsky.T, abs=1e-7)
        assert (table["lower"] < table["elasticity"]).all() and (table["upper"] - table["lower"]).max() < 0.4
        fuel.append(ordinary[1, -1])
    assert fuel[0] > 1.2 and fuel[-1] < 0.9
    assert np.isnan(twin.diagnostics["disappointment_aversion"]) and not twin.cautions


def test_a_survey_without_covariates_gets_curves_that_bend(survey):
    twin = rp.learners.Utility().learn(analysis.read(survey[survey["child"] == "no"], kind="consumer")[""])
    assert twin.respond(ONES, 220) / 220 == pytest.approx(true_shares(ONES, 220), abs=0.015)


def test_effects_are_near_the_truth_and_survive_storage(twin, here):
    rp.save({"": twin}, "twins")
    table = analysis.effects(twin, confidence=0.99)
    pd.testing.assert_frame_equal(analysis.effects(rp.load("twins")[""], confidence=0.99), table)
    rows, prices = table[table["effect"] == "child=yes"], np.median(twin.observations.prices, axis=0)
    true = true_shares(prices, twin.budget, 1) / true_shares(prices, twin.budget, 0) - 1
    assert rows["estimate"].tolist() == pytest.approx(true, abs=0.04) and (rows["lower"] * rows["upper"] > 0).all()


def test_a_tax_matches_the_income_that_follows_demand(twin):
    """Along a path of prices, the budget that keeps utility rises by demand times the move (Vartia 1983)."""
    person, levy = twin.given({"child": "yes"}), np.array([0.2, 0, 0])

    def followed(start, end):
        rise = solve_ivp(lambda t, m: [person.respond(ONES + t * levy, m[0]) @ levy], (start, end), [90], rtol=1e-9)
        return rise.y[0, -1] - 90

    row = analysis.tax(person, {"food": 0.2}, baseline=ONES, budget=90).iloc[0]
    assert [row.compensating, row.equivalent] == pytest.approx([-followed(0, 1), followed(1, 0)], rel=1e-6)
    assert row.total_revenue == pytest.approx(0.2 * person.respond(ONES + levy, 90)[0])
    assert row.total_deadweight_loss == pytest.approx(-row.equivalent - row.total_revenue)
    assert 0 < row.total_deadweight_loss_lower < row.total_deadweight_loss < row.total_deadweight_loss_upper < 1
    forecast = analysis.predict(person, ONES + levy, baseline=ONES, budget=90).iloc[0]
    assert forecast.equivalent_interval_lower == pytest.approx(row.equivalent_lower) and np.isnan(
        forecast.equivalent_lower
    )


def test_a_tax_on_a_known_consumer_lies_within_its_bounds(rng):
    person = rp.Consumer(f.StoneGeary([0.25, 0.75], [2, 0]), [12, 30])
    seen = person.observe(rng.uniform(1, 3, (40, 2)), seed=0)
    row = analysis.tax(person, [0.25, 0], baseline=[2, 2], budget=20, observations=seen).iloc[0]
    assert row.compensating == pytest.approx(20 - 5 - 16 * 1.25**0.25) and np.isnan(row.compensating_lower)
    assert row.compensating_bound_lower <= row.compensating <= row.compensating_bound_upper < 0


@pytest.mark.parametrize("pool", [False, True])
def test_subjects_parameters_are_near_the_truth_and_inside_their_intervals(pool, rng):
    truths = np.c_[rng.uniform(0.5, 2, 40), rng.uniform(0.05, 0.5, 40)]
    people = (rp.Consumer(f.DisappointmentAversion([0.5, 0.5], *row), 100, noise=0.15) for row in truths)
    lab = {f"{k:02}": person.observe(rng.uniform(1, 5, (50, 2)), seed=rng) for k, person in enumerate(people)}
    table = analysis.effects(twins := analysis.learn(lab, kind="consumer", pool=pool))
    for name, true, bound in zip(("risk_aversion", "disappointment_aversion"), truths.T, (0.28, 0.13)):
        rows = table[table["effect"] == name]
        assert np.abs(rows["estimate"] - true).mean() < bound
        assert np.mean((rows["lower"] <= true) & (true <= rows["upper"])) >= 0.75
        assert rows["estimate"].tolist() == [twin.diagnostics[name] for twin in twins.values()]


def test_a_parameter_that_does_not_describe_the_twin_is_left_out(rng):
    person = rp.Consumer(f.Power([1, 1, 1], [0.1, 0.5, 0.85]), [2, 60], noise=0.02)
    twin = rp.learners.Utility().learn(person.observe(rng.uniform(1, 3, (100, 3)), seed=0))
    assert np.isnan([twin.diagnostics[name] for name in ("substitution", "subsistence_share")]).all()
    assert analysis.effects(twin).empty


def test_prices_that_never_move_identify_only_the_budgets_effect():
    seen = rp.Consumer(f.StoneGeary([0.5, 0.5], [3, 0]), [12, 30], noise=0.05).observe(np.ones((40, 2)), seed=0)
    twin = rp.learners.Utility().learn(seen)
    assert analysis.elasticities(twin)["identified"].tolist() == [False, False, True] * 2
    assert np.isnan(twin.diagnostics["substitution"])


def test_a_trend_and_a_season_carry_into_the_rounds_to_come(rng):
    def odds(quarters):
        return np.exp(0.01 * quarters + 0.5 * (quarters % 4 == 0))

    quarters, prices = np.arange(1, 41), rng.uniform(1, 2, (40, 2))
    quantities = np.c_[odds(quarters), np.ones(40)] / (1 + odds(quarters))[:, None] * 10 / prices
    table = pd.DataFrame(np.c_[prices, quantities], columns=["p_a", "p_b", "q_a", "q_b"]).assign(round=quarters)
    options = {"kind": "consumer", "trend": True, "season": 4}
    plan = pd.DataFrame({"round": [43, 44], "p_a": 1.5, "p_b": 1.5})
    sold = analysis.predict(analysis.learn(table, **options), plan)["quantity"].to_numpy().reshape(2, 2)
    assert sold[:, 0] / sold[:, 1] == pytest.approx(odds(plan["round"].to_numpy()), rel=1e-3)
    assert analysis.holdout(table, **options)["error"][0] < 1e-3


def test_pooled_subjects_share_what_they_know_of_a_treatment(rng):
    def subject():
        prices, treated = rng.uniform(1, 2, (8, 2)), np.arange(8) % 2
        first = 1 / (1 + np.exp(rng.normal(0, 0.3, 8) - 0.4 * treated))
        return rp.Observations(
            prices=prices, choices=np.c_[first, 1 - first] / prices, kind="consumer", covariates={"treated": treated}
        )

    lab = {str(k): subject() for k in range(25)}
    lifts = [
        [
            twin.given({"treated": 1}).respond([1, 1])[0] - twin.given({"treated": 0}).respond([1, 1])[0]
            for twin in twins.values()
        ]
        for twins in (analysis.learn(lab, kind="consumer", pool=pool) for pool in (False, True))
    ]
    alone, pooled = np.abs(np.subtract(lifts, 0.0987)).mean(axis=1)
    assert pooled < 0.8 * alone


def test_the_commands_give_a_papers_tables_within_120_columns(survey, revpref, here):
    survey[:400].to_csv("survey.csv", index=False)
    learned = revpref("learn", "survey.csv", "--kind", "consumer", "--covariates", "child", "--out", "fit")
    taxed = revpref("tax", "fit", "--rates", "food=0.05", "--covariates", "child=yes", "--budget", 80)
    listed = revpref("elasticities", "fit", "--budget", 80)
    assert "child=yes" in learned.stdout and "compensating_upper" in taxed.stdout and "budget" in listed.stdout
    rules = [line for done in (learned, taxed, listed) for line in done.stdout.splitlines() if "──" in line]
    assert 100 < max(map(len, rules)) <= 120
    assert len(pd.read_csv("fit/elasticities.csv")) == 12 and (here / "fit/engel.png").exists()


def test_covariates_that_say_nothing_are_named(survey):
    with pytest.warns(rp.RevprefWarning, match='"again" follows from the others|year never changes') as warned:
        analysis.learn(
            survey[:60].assign(again=survey["child"], year=2020), kind="consumer", covariates=["child", "again", "year"]
        )
    assert len(warned) == 2
    with pytest.warns(rp.RevprefWarning, match="For a survey, leave out by"):
        analysis.learn(survey[:30].reset_index(), by="index", kind="consumer")


def test_a_learner_that_returns_a_population_gets_its_report(survey, revpref, here):
    survey[:20].drop(columns="child").to_csv("survey.csv", index=False)
    (here / "pair.py").write_text(
        "import revpref as rp\n"
        "class Pair(rp.learners.Learner):\n"
        "    def learn(self, seen):\n"
        "        tastes = map(rp.functions.CobbDouglas, ([0.6, 0.2, 0.2], [0.2, 0.4, 0.4]))\n"
        "        return rp.Population([rp.Consumer(one, 100, goods=seen.goods) for one in tastes])\n"
    )
    assert (
        revpref("learn", "survey.csv", "--kind", "consumer", "--learner", "pair.py:Pair", "--out", "fit").exit_code == 0
    )
    assert pd.read_csv("fit/elasticities.csv")["share"].tolist() == pytest.approx([0.4, 0.3, 0.3])


def test_an_income_effect_that_noise_hides_stays_inside_the_interval(rng, tmp_path):
    """Stone-Geary subjects who need 4 of x, and spend 0.4 of the rest on it."""
    prices, budgets = rng.uniform(1, 5, (12, 25, 2)), rng.uniform(60, 140, (12, 25))
    shares = 0.4 + 0.6 * 4 * prices[..., 0] / budgets + rng.normal(0, 0.08, budgets.shape)
    choices = np.stack([shares, 1 - shares], axis=2) * budgets[..., None] / prices
    lab = {str(k): rp.Observations(prices=prices[k], choices=choices[k], kind="consumer") for k in range(12)}
    rp.save(rp.analysis.learn(lab, pool=True), tmp_path / "lab")
    twins = rp.load(tmp_path / "lab")
    rows = rp.analysis.elasticities(twins, baseline=[3, 3], budget=100).query("price_of == 'budget'")[::2]
    truth = 40 / (40 + 0.6 * 12)
    assert np.mean((rows.lower < truth) & (truth < rows.upper)) >= 0.75
    goods = twins["0"].goods
    plan = pd.DataFrame({f"p_{good}": [2, 3] for good in goods} | {"budget": [70, 90]})
    forecast = rp.analysis.predict(twins["0"], plan)
    assert (forecast.price * forecast.quantity).groupby(forecast.case).sum().tolist() == pytest.approx([70, 90])


def test_a_plan_gives_budgets_in_either_layout_unless_that_is_a_goods_name(rng):
    def twin(goods):
        person = rp.Consumer(rp.functions.CobbDouglas([0.3, 0.7]), budget=10, goods=goods)
        return rp.learners.Utility().learn(person.observe(rng.uniform(1, 3, (12, 2))))

    long = pd.DataFrame({"round": [1, 1, 2, 2], "good": list("abab"), "price": 2, "budget": [10, 10, 20, 20]})
    assert rp.analysis.predict(twin(["a", "b"]), long).quantity.tolist() == pytest.approx([1.5, 3.5, 3, 7])
    with pytest.raises(rp.RevprefError, match="row 3: the budget differs"):
        rp.analysis.predict(twin(["a", "b"]), long.assign(budget=[10, 10, 20, 30]))
    brands = rp.analysis.predict(twin(["budget", "premium"]), pd.DataFrame({"budget": [2], "premium": [2]}))
    assert brands.quantity.tolist() == pytest.approx([1.5, 3.5])
