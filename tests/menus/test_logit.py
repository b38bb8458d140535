"""The plain and nested logit and their answers, against a second optimiser and the closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import revpref as rp
from revpref import analysis
from tests.menus.picks import GOODS, LAYOUT, TASTE, by_round, logit, maximum_likelihood, picks, utilities

TABLE = picks()
NEW = np.array([2.0, 2.2, 1.8])
NO_DEAL = {"deal": 0}


def learned(table, **options):
    return analysis.learn(table, **LAYOUT | options)[""]


@pytest.fixture(scope="module")
def shopper():
    return learned(picks(outside=True), outside=True, covariates=["deal"])


def appeal(twin, prices):
    """The utilities without a deal, and last that of buying nothing."""
    price, *constants, _ = twin.coefficients.estimate
    return np.r_[constants + price * prices, 0]


def test_estimates_and_errors_are_those_of_maximum_likelihood():
    table = TABLE.assign(offered=~((TABLE.brand == "oat") & (TABLE.trip % 3 == 0) & (TABLE.chosen == 0)))
    absent = np.where(by_round(table, "offered"), 0, -1e9)
    best, height, errors = maximum_likelihood(lambda taste: logit(utilities(table, taste) + absent), table, TASTE)
    twin = learned(table, covariates=["deal"], available="offered")
    found = twin.coefficients.loc[["price", "deal", "constant: jam", "constant: oat"]]
    assert found.estimate.tolist() == pytest.approx(best, abs=1e-5)
    assert found.standard_error.tolist() == pytest.approx(errors, rel=1e-4)
    assert twin.diagnostics["log_likelihood"] == pytest.approx(height)


def test_a_trait_shifts_the_constants_and_text_makes_categories():
    rng = np.random.default_rng(0)
    table = TABLE.assign(income=np.repeat(rng.normal(size=600), 3), deal=TABLE.deal.map({0: "none", 1: "coupon"}))

    def chances(taste):
        return logit(utilities(TABLE, taste) + by_round(table, "income") * np.r_[0, taste[4:]])

    best = maximum_likelihood(chances, table, np.r_[TASTE, 0, 0])[0]
    found = learned(table, covariates=["deal", "income"]).coefficients.estimate
    assert found[["deal=coupon", "income: jam", "income: oat"]].tolist() == pytest.approx(best[[1, 4, 5]], abs=1e-5)


def nested(utilities, dissimilarity):
    """The first two options share a nest."""
    inclusive = dissimilarity * special.logsumexp(utilities[:, :2] / dissimilarity, axis=1)
    upper = logit(np.c_[inclusive, utilities[:, 2]])
    return np.c_[upper[:, :1] + logit(utilities[:, :2] / dissimilarity), upper[:, 1]]


def test_segments_are_nests(rng):
    table = picks(rounds=1500).assign(shelf=lambda rows: np.where(rows.brand == "oat", "low", "top"))
    table["chosen"] = rng.multinomial(1, np.exp(nested(utilities(table, TASTE), 0.4))).ravel()
    best, height, errors = maximum_likelihood(
        lambda taste: nested(utilities(table, taste), taste[4]), table, np.r_[TASTE, 0.4]
    )
    twin = learned(table, covariates=["deal"], segments="shelf")
    row = twin.coefficients.loc["dissimilarity: top"]
    assert row.estimate == pytest.approx(best[4], abs=1e-4) and row.standard_error == pytest.approx(errors[4], rel=0.1)
    assert twin.diagnostics["log_likelihood"] == pytest.approx(height) and not twin.cautions
    truth = np.exp(nested((best[0] * NEW + np.r_[0, best[2:4]])[None], best[4]))[0]
    assert twin.given(NO_DEAL).respond(NEW) == pytest.approx(truth, abs=1e-4)
    with pytest.warns(rp.RevprefWarning, match="one logit does not fit"):
        learned(table, covariates=["deal"])


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_published_estimates(data):
    times = ["in_vehicle", "out_of_vehicle", "departures"]
    options = {"good": "mode", "round": "traveller", "prices": "cost", "choice": "chosen", "covariates": times}
    twin = analysis.learn(data / "travel_modes.csv", **options)[""]
    found = twin.coefficients.loc[["price", *times]]
    assert found.estimate.tolist() == pytest.approx([-0.05081, -0.00885, -0.03541, 0.08506], abs=1e-5)
    assert found.standard_error["price"] == pytest.approx(0.00279, abs=5e-6)
    assert twin.diagnostics["log_likelihood"] == pytest.approx(-2784.600, abs=1e-3)
    assert -60 * analysis.effects(twin).in_money[0] == pytest.approx(10.45, abs=0.005)
    terms = ["years", "local", "well_known", "time_of_day", "seasonal"]
    twin = analysis.learn(data / "electricity.csv", good="offer", round="question", unnamed=True, covariates=terms)[""]
    stated = [-0.62523, -0.10830, 1.44224, 0.99550, -5.46276, -5.84003]
    assert twin.coefficients.estimate.tolist() == pytest.approx(stated, abs=1e-5)


def test_forecasts_and_surplus_are_the_logit_s(shopper):
    table = analysis.predict(shopper, NEW, baseline=2.5, covariates=NO_DEAL)
    assert table.quantity.tolist() == pytest.approx(special.softmax(appeal(shopper, NEW))[:3])
    assert np.all((table.forecast_lower < table.quantity) & (table.quantity < table.forecast_upper))
    rise = special.logsumexp(appeal(shopper, NEW)) - special.logsumexp(appeal(shopper, 2.5 + 0 * NEW))
    assert table.surplus_change[0] == pytest.approx(rise / -shopper.coefficients.estimate["price"])


def test_a_plan_may_leave_an_option_out(shopper):
    plan = pd.DataFrame({"trip": 1, "brand": ["oat", "tea"], "price": NEW[[2, 0]], "deal": 0})
    left = special.softmax(appeal(shopper, NEW)[[0, 2, 3]])
    with pytest.warns(rp.RevprefWarning, match="jam was always on sale"):
        table = analysis.predict(shopper, plan)
    assert table.quantity.tolist() == pytest.approx([left[0], 0, left[1]])


def test_elasticities_are_the_logit_s(shopper):
    chances = special.softmax(appeal(shopper, NEW))[:3]
    truth = shopper.coefficients.estimate["price"] * NEW * (np.eye(3) - chances)
    assert analysis.elasticities(shopper, baseline=NEW, covariates=NO_DEAL).elasticity.tolist() == pytest.approx(
        truth.ravel()
    )


def test_the_best_prices_share_one_markup(shopper):
    sensitivity = -shopper.coefficients.estimate["price"]
    markup = (1 + special.lambertw(np.exp(appeal(shopper, np.ones(3))[:3] - 1).sum()).real) / sensitivity
    table = analysis.price(shopper, 1, covariates=NO_DEAL)
    assert table.price.tolist() == pytest.approx([1 + markup] * 3, abs=1e-4)
    assert np.all((table.price_lower < table.price) & (table.price < table.price_upper))


def test_a_seller_of_one_option_answers_its_rivals(shopper):
    def loss(price):
        return (1 - price) * special.softmax(appeal(shopper, np.r_[price, NEW[1:]]))[0]

    best = optimize.minimize_scalar(loss, bounds=(1, 3), options={"xatol": 1e-8})
    table = analysis.price(shopper, 1, owns=["tea"], baseline=NEW, covariates=NO_DEAL)
    assert table.price.tolist() == pytest.approx([best.x, *NEW[1:]], abs=1e-4)
    assert table.profit.sum() == pytest.approx(-best.fun) and list(table.at_limit) == ["", "rival", "rival"]


def test_a_seller_of_all_options_is_told_that_the_buyer_cannot_leave():
    with pytest.warns(rp.RevprefWarning, match="always takes one of the goods"):
        analysis.price(learned(TABLE), 1)


def test_a_tax_takes_the_logit_s_surplus(shopper):
    table = analysis.tax(shopper, {"tea": 0.4}, per_unit=True, baseline=NEW, covariates=NO_DEAL)
    before, after = appeal(shopper, NEW), appeal(shopper, NEW + 0.4 * np.eye(3)[0])
    lost = (special.logsumexp(before) - special.logsumexp(after)) / -shopper.coefficients.estimate["price"]
    assert table.total_revenue[0] == pytest.approx(0.4 * special.softmax(after)[0])
    assert table.total_deadweight_loss[0] == pytest.approx(lost - table.total_revenue[0])
    assert 0 < table.revenue_lower[0] < table.revenue[0] < table.revenue_upper[0]


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_intervals_for_willingness_to_pay_hold_the_truth_and_cautions_are_rare():
    twins = [learned(picks(rounds=300, seed=seed), covariates=["deal"]) for seed in range(150)]
    rows = pd.DataFrame([analysis.effects(twin).iloc[0] for twin in twins])
    assert 0.85 <= np.mean((rows.in_money_lower < 0.6) & (rows.in_money_upper > 0.6)) <= 0.95
    assert np.mean([bool(twin.cautions) for twin in twins]) < 0.05


def test_the_held_out_error_is_the_log_loss():
    past, future = TABLE[TABLE.trip < 480], TABLE[TABLE.trip >= 480]
    best = maximum_likelihood(lambda taste: logit(utilities(past, taste)), past, TASTE)[0]
    errors = analysis.holdout(TABLE, covariates=["deal"], **LAYOUT).set_index("model")
    truth = -logit(utilities(future, best))[by_round(future, "chosen") == 1].mean()
    assert errors.error["logit"] == pytest.approx(truth, abs=1e-6) and errors.choices["logit"] == 120
    other = analysis.holdout(TABLE, learner=rp.learners.Demand(), covariates=["deal"], **LAYOUT).set_index("model")
    assert other.error["plain"] == pytest.approx(truth, abs=1e-6) and other.error["demand"] > truth


def test_a_twin_is_rational_and_is_stored_whole(shopper, here):
    rp.testing.check_agent(shopper.given({"deal": [1, 0, 0]}), examples=3)
    rp.save(shopper, "twin.json")
    pd.testing.assert_frame_equal(rp.load("twin.json").coefficients, shopper.coefficients)
    stored, own = (analysis.tax(twin, 0.1, covariates=NO_DEAL) for twin in ("twin.json", shopper))
    pd.testing.assert_frame_equal(stored, own)


def test_what_read_returns_is_learned_as_the_table_is(shopper):
    read = analysis.read(picks(outside=True), outside=True, covariates=["deal"], **LAYOUT)
    pd.testing.assert_frame_equal(analysis.learn(read)[""].coefficients, shopper.coefficients)


@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_units_and_the_order_of_options_do_not_matter(unit, shopper):
    table = picks(outside=True).assign(price=lambda rows: rows.price * unit, deal=lambda rows: rows.deal / unit)
    twin = learned(table.sort_values(["trip", "brand"]), outside=True, covariates=["deal"])
    found = twin.given(NO_DEAL).respond(dict(zip(GOODS, NEW * unit)))
    assert found[::-1][[0, 2, 1]] == pytest.approx(shopper.given(NO_DEAL).respond(NEW), rel=1e-5)


def without_picks_of(good):
    return TABLE[~TABLE.trip.isin(TABLE.trip[(TABLE.brand == good) & (TABLE.chosen == 1)])]


def always(extreme):
    return TABLE.assign(chosen=TABLE.index.isin(TABLE.groupby("trip").price.agg(extreme)))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (without_picks_of("oat"), {}, r"never chosen \(oat\)"),
        (without_picks_of("tea"), {}, r"never chosen \(tea\)"),
        (TABLE, {"outside": True}, "bought in every round"),
        (TABLE.assign(bag=TABLE.chosen), {"covariates": "bag"}, 'perfectly by "bag"'),
        (TABLE.assign(bag=TABLE.chosen * (TABLE.trip < 9)), {"covariates": "bag"}, 'perfectly by "bag"'),
        (always("idxmin"), {}, 'perfectly by "price"'),
        (always("idxmax"), {}, "no less when they cost more"),
        (picks(40, 15, spread=[0.3, 0, 2, 2]), {}, "learn with by and pool"),
    ],
)
def test_a_caution_names_the_cause_and_no_coefficient_is_huge(table, options, message):
    with warnings.catch_warnings(action="ignore"):
        twin = learned(table, **options)
    assert twin.coefficients.estimate.abs().max() < 20 and twin.coefficients.estimate["price"] < 0
    with pytest.warns(rp.RevprefWarning) as said:
        analysis.elasticities(twin)
    assert pd.Series([str(one.message) for one in said]).str.contains(message).any()


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_where_prices_may_not_matter_willingness_to_pay_has_no_limit():
    twin = learned(picks(rounds=100, tastes=np.tile([0, 2, 0, 0], (100, 1))), covariates=["deal"])
    assert analysis.effects(twin).in_money_upper[0] == np.inf


def test_what_the_data_cannot_tell_is_named():
    with pytest.warns(rp.RevprefWarning, match="effect of twice is unknown"):
        twin = learned(TABLE.assign(twice=2 * TABLE.deal), covariates=["deal", "twice"])
    pd.testing.assert_frame_equal(twin.coefficients, learned(TABLE, covariates=["deal"]).coefficients)
    with pytest.raises(rp.RevprefError, match="prices never change"):
        learned(TABLE.assign(price=2))


def test_demand_names_logit_for_picks():
    with pytest.warns(rp.RevprefWarning, match="Use Logit"):
        analysis.learn(TABLE, good="brand", round="trip", quantities="chosen")
    with pytest.raises(rp.RevprefError, match="give --choice chosen"):
        analysis.learn(TABLE, good="brand", round="trip")


@pytest.mark.parametrize(("row", "message"), [([0, 0], "no pick"), ([1, 1], "more than one"), ([0.5, 0.5], "amounts")])
def test_observations_must_hold_single_picks(row, message):
    seen = rp.Observations(prices=[[1, 2], [2, 1]], choices=[[1, 0], row], kind="buyer")
    with pytest.raises(rp.RevprefError, match=f"row 1 .*{message}"):
        rp.learners.Logit().learn(seen)


def test_logit_learns_a_menu_in_a_scenario(write):
    text = (
        "agents: {shopper: {type: buyer, menu: {values: [2, 2.5], scale: 0.5}}}\n"
        "principals: {store: {type: random, low: 1, high: 3}}\n"
        "learners: {picks: {type: logit}}\nrounds: 2000\nscore: {after: [2000], test_size: 20}\n"
    )
    assert rp.run(write("study.yaml", text)).scores.query("metric == 'response_rmse'").value.item() < 0.04
