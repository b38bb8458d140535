import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis
from revpref.core.learners.base import estimates_mean
from revpref.learners import Demand
from revpref.retail.system import STEEPNESS, Demands, DemandSystem, Situations
from tests.support import ROOT

GOODS = ["tea", "jam"]
LONG = {"by": "store", "good": "item"}


def promoted(rng, weeks=104, size=1.0, noise=0.1):
    """Elasticities of -2.5, and deals that bring both a discount and 60% more sales."""
    deal, day = rng.random((weeks, 2)) < 0.25, rng.choice(["dry", "wet"], weeks)
    prices = 2 * rng.lognormal(0, 0.08, deal.shape) * (1 - 0.2 * deal)
    sold = size * 100 * (prices / 2) ** -2.5 * 1.6**deal * np.where(day == "wet", 0.7, 1)[:, None]
    sold *= rng.lognormal(-(noise**2) / 2, noise, deal.shape)
    return rp.Observations(
        prices=prices, choices=sold, kind="buyer", goods=GOODS, covariates={"deal": deal, "day": day}
    )


def long_table(seen, store="a", first=1):
    weeks = np.arange(first, first + len(seen)).repeat(2)
    columns = {"price": seen.prices, "quantity": seen.choices, "deal": seen.covariates["deal"]}
    table = pd.DataFrame({name: cells.ravel() for name, cells in columns.items()})
    return table.assign(store=store, week=weeks, item=GOODS * len(seen), day=seen.covariates["day"].repeat(2))


def own(table):
    return table[table.good == table.price_of]


def test_derivatives_match_differences_and_sales_match_the_surplus(rng):
    system = DemandSystem([1, 20, 0.3], [50, 2, 900], [True, False], [[True, False, True]])
    theta = rng.normal(0, 0.3, system.count)
    system.rows(theta)[:, STEEPNESS], theta[-2] = [0.2, 3, 6], 1.2
    rounds = Situations(
        system.price * rng.uniform(0.7, 1.3, (8, 3)), rng.random((8, 3)) > 0.2, rng.normal(size=(8, 3, 2))
    )
    at, weights = Demands(system, theta, rounds), rng.random((8, 3))
    steps = 1e-6 * np.eye(system.count)
    ahead, behind = (np.array([Demands(system, row, rounds).sales for row in theta + side]) for side in (steps, -steps))
    jacobian = (ahead - behind) / 2e-6
    assert at.derivatives().scores(weights) == pytest.approx(np.einsum("pti,ti->tp", jacobian, weights), abs=1e-4)
    gram = np.einsum("pti,ti,qti->pq", jacobian, weights, jacobian)
    assert at.derivatives().gram(weights) == pytest.approx(gram, rel=1e-5, abs=1e-3)
    for prices, terms, sold in zip(np.where(rounds.available, rounds.prices, 1e9), rounds.terms, at.sales):
        assert -system.surplus(theta, terms).gradient(prices) == pytest.approx(sold)


def test_promotions_are_not_read_as_price_response(rng):
    seen = promoted(rng)
    twin = Demand().learn(seen)
    assert own(analysis.elasticities(twin)).elasticity.tolist() == pytest.approx([-2.5, -2.5], abs=0.3)
    assert own(analysis.elasticities(Demand().learn(replace(seen, covariates=None)))).elasticity.max() < -3.2
    shopper = twin.given({"deal": pd.Series({"jam": 0, "tea": 1}), "day": "wet"})
    assert shopper.respond([1.6, 2]) == pytest.approx([112 * 0.8**-2.5, 70], rel=0.07)
    assert analysis.audit(
        pd.DataFrame(np.c_[seen.prices, shopper.respond(seen.prices)], columns=["p_a", "p_b", "q_a", "q_b"]), draws=0
    ).quasilinear[0]
    best = analysis.price(twin.given({"deal": 0, "day": "dry"}), 1.1).price.to_numpy()
    assert np.all((best - 1.1) * best**-2.5 > 0.98 * (1.1 / 1.5) * (1.1 / 0.6) ** -2.5)


@pytest.mark.parametrize("truth", [0, -0.3, -2])
def test_the_prior_invents_no_elasticity_and_intervals_cover(truth):
    tables = []
    for rng in map(np.random.default_rng, range(30)):
        prices = rng.lognormal(0, 0.05, (104, 3))
        seen = rp.Observations(prices=prices, choices=prices**truth * rng.lognormal(0, 0.15, (104, 3)), kind="buyer")
        tables.append(own(analysis.elasticities(Demand().learn(seen))))
    found = pd.concat(tables)
    assert found.elasticity.mean() == pytest.approx(truth, abs=0.16) and found.identified.all()
    assert not truth or 0.82 <= np.mean((found.lower <= truth) & (truth <= found.upper)) <= 0.97


@pytest.mark.parametrize("wobble", [0, 1e-6, 1e-3])
def test_a_price_that_hardly_moved_is_marked(wobble, rng):
    prices = np.c_[rng.uniform(2, 3, 80), 1.99 + wobble * rng.normal(size=80), rng.uniform(2, 3, 80)]
    sold = [100, 100, 0] / prices**2 * rng.lognormal(0, 0.1, prices.shape)
    found = analysis.elasticities(Demand().learn(rp.Observations(prices=prices, choices=sold, kind="buyer")))
    assert found.identified.tolist() == [True, False, False] * 2 + [False] * 3
    assert found.upper[4] - found.lower[4] > 5 * (found.upper[0] - found.lower[0]) and found.elasticity[6:].isna().all()


def test_elasticities_of_a_known_buyer():
    buyer = rp.Buyer(rp.functions.Quadratic([[2, 1], [1, 2]], [12, 12], shape="concave"))
    found = analysis.elasticities(buyer, baseline=[3, 6], observations=buyer.observe([[2, 5], [4, 7]]))
    assert found.elasticity.tolist() == pytest.approx([-0.5, 0.5, 1, -4])


def test_a_store_with_few_weeks_borrows_from_the_rest(rng):
    stores = {"big": promoted(rng), "other": promoted(rng, size=3), "new": promoted(rng, weeks=3, size=0.2, noise=0.03)}
    table = pd.concat([long_table(seen, name, 105 - len(seen)) for name, seen in stores.items()])
    table = table[(table.store != "other") | (table.item == "jam")]
    twins = analysis.learn(table, covariates=["deal", "day"], pool=True, **LONG)
    assert list(twins) == list(analysis.read(table, **LONG)) and twins["other"].goods == ("jam",)
    assert twins["new"].given({"deal": 0, "day": "dry"}).respond([2.2, 1.8]) == pytest.approx([15.8, 26], rel=0.1)
    assert twins["other"].given({"deal": 1, "day": "dry"}).respond([1.6]) == pytest.approx([838], rel=0.1)
    plan = analysis.price(twins, {"tea": 1.1, "jam": 1.2}, fixed=["tea"], covariates={"deal": {"tea": 0}, "day": "dry"})
    assert plan.group.tolist() == ["big", "big", "other", "new", "new"] and plan.change[plan.good == "tea"].eq(0).all()
    with pytest.warns(rp.RevprefWarning, match="store new: too few"):
        assert list(analysis.learn(table, covariates=["deal", "day"], **LONG)) == ["big", "other"]
    direct = analysis.learn(analysis.read(table, covariates=["deal", "day"], **LONG), pool=True)
    assert direct["new"].respond([2, 2]) == pytest.approx(twins["new"].respond([2, 2]))


def test_stores_that_share_each_weeks_shock_are_no_surer_than_one(rng):
    seen = replace(promoted(rng), covariates=None)
    echoes = {str(k): replace(seen, choices=seen.choices * rng.lognormal(0, 0.01, (104, 2))) for k in range(12)}
    alone, pooled = (analysis.elasticities(analysis.learn(stores, pool=True)["0"]) for stores in ({"0": seen}, echoes))
    assert own(pooled).eval("upper - lower").tolist() == pytest.approx(own(alone).eval("upper - lower"), rel=0.25)


def test_trend_season_and_last_prices_follow_the_calendar(rng):
    weeks = np.delete(np.arange(1, 101), [20, 21, 22, 60])
    prices = 3 - 0.01 * weeks + rng.uniform(-0.3, 0.3, len(weeks))

    def truth(week, price, last):
        return 500 * np.exp(0.01 * week + 0.3 * np.sin(2 * np.pi * week / 12) - 0.6 * price + 0.2 * last)

    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * np.r_[weeks, 101, 104], "D")
    sales = pd.DataFrame({"date": dates[:-2], "p_tea": prices, "q_tea": truth(weeks, prices, np.r_[2.5, prices[:-1]])})
    twin = analysis.learn(sales, trend=True, season=12, last_prices=True)[""]
    assert twin.respond([2.1]) == pytest.approx([truth(101, 2.1, prices[-1])], rel=0.02)
    found = analysis.predict(twin, pd.DataFrame({"date": dates[-2:], "p_tea": [2.3, 2.0]}))
    assert found.quantity.tolist() == pytest.approx([truth(101, 2.3, prices[-1]), truth(104, 2.0, 2.3)], rel=0.02)
    with pytest.warns(rp.RevprefWarning, match="something slow|stock up"):
        assert "something slow" in analysis.elasticities(analysis.learn(sales)[""]).attrs["notes"][0]


def test_the_mean_is_above_a_typical_round(rng):
    prices = rng.uniform(2, 3, (1500, 1))
    seen = rp.Observations(prices=prices, choices=50 / prices**2 * rng.lognormal(0, 0.7, prices.shape), kind="buyer")
    typical, mean = Demand(mean=False).learn(seen), 8 * np.exp(0.7**2 / 2)
    assert estimates_mean(Demand(mean=True)) and not estimates_mean(Demand())
    assert Demand(mean=True).learn(seen).respond([2.5]) == pytest.approx([mean], rel=0.06)
    found = analysis.predict(typical, [2.5]).iloc[0]
    assert (found.quantity, found.mean_quantity) == pytest.approx((8, mean), rel=0.06)
    assert (found.forecast_lower, found.forecast_upper) == pytest.approx(8 * np.exp([-1.15, 1.15]), rel=0.12)
    assert analysis.price(typical, 1, low=2.5, high=2.5).profit[0] == pytest.approx(1.5 * mean, rel=0.06)


def test_the_mean_is_found_where_noise_is_no_factor(rng):
    prices = rng.uniform(1, 3, (3000, 1))
    for sold in (rng.poisson(3 * np.exp(-prices)), 3 * np.exp(-prices) * rng.gamma(prices**-2 * 9, prices**2 / 9)):
        twin = Demand(mean=True).learn(rp.Observations(prices=prices, choices=sold, kind="buyer"))
        assert twin.respond([[1.2], [2.8]]).ravel() == pytest.approx(3 * np.exp([-1.2, -2.8]), rel=0.12)


def test_a_slip_of_the_keyboard_is_named(rng):
    seen = promoted(rng)
    seen.choices[7, 1] *= 1000
    with pytest.warns(rp.RevprefWarning, match="jam sold .* in one round"):
        twin = Demand(mean=False).learn(seen)
    assert twin.given({"deal": 0, "day": "dry"}).respond([2, 2]) == pytest.approx([100, 100], rel=0.07)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (lambda seen: np.full(len(seen), 7), '"odd" never changes'),
        (lambda seen: np.tile([1, 2], (len(seen), 1)), '"odd" never changes'),
        (lambda seen: 3 - 2 * seen.covariates["deal"], '"odd" is collinear with "deal"'),
        (lambda seen: seen.covariates["day"] == "wet", '"odd" is collinear with "day"'),
    ],
)
def test_a_useless_covariate_is_named_and_changes_nothing(extra, words, rng):
    seen = promoted(rng)
    with pytest.warns(rp.RevprefWarning, match=words):
        twin = Demand().learn(replace(seen, covariates={**seen.covariates, "odd": extra(seen)}))
    assert twin.respond([2, 2]) == pytest.approx(Demand().learn(seen).respond([2, 2]))


def test_a_covariate_that_is_the_price_leaves_it_unidentified(rng):
    seen = promoted(rng)
    with pytest.warns(rp.RevprefWarning, match='"discount" is collinear with a price'):
        twin = Demand().learn(replace(seen, covariates={"discount": 2.5 - seen.prices}))
    assert not analysis.elasticities(twin).identified.any()


def test_missing_and_strange_covariates_are_named(rng):
    seen = promoted(rng)
    twin = Demand().learn(seen)
    with pytest.warns(rp.RevprefWarning, match='"deal" was not given, so it is taken at its usual value: 0'):
        found = analysis.predict(twin, [2, 2], covariates={"day": "dry"})
    assert found.quantity.tolist() == pytest.approx(twin.given({"deal": 0, "day": "dry"}).respond([2, 2]))
    with pytest.warns(rp.RevprefWarning, match='"deal" is 20, far outside'):
        twin.given({"deal": 20, "day": "dry"})
    with pytest.warns(rp.RevprefWarning, match="FCF ignores covariates"):
        rp.learners.FCF().learn(seen[:5])
    wrong = {"deals": (1, 'Did you mean "deal"'), "day": ("wte", "never seen"), "deal": ([1, 0, 1], "each of 2 goods")}
    for name, (value, words) in wrong.items():
        with pytest.raises(rp.RevprefError, match=words):
            twin.given({name: value})
    for values, words in (([1, np.nan], "heat: is missing .* row 1"), (["a", None], "is missing"), ([1], "has shape")):
        with pytest.raises(rp.RevprefError, match=words):
            replace(seen[:2], covariates={"heat": values})


def test_covariates_follow_their_rounds_goods_and_units(rng):
    seen = promoted(rng)
    assert (seen[:30] + seen[30:]).covariates["day"].tolist() == seen.covariates["day"].tolist()
    with pytest.raises(rp.RevprefError, match='"deal" must be in both'):
        seen + replace(seen, covariates=None)
    swapped = pd.DataFrame(100 * seen.covariates["deal"] + 5, columns=GOODS)[GOODS[::-1]]
    other = Demand().learn(replace(seen, covariates={"day": seen.covariates["day"], "deal": swapped}))
    expected = Demand().learn(seen).given({"deal": [1, 0], "day": "wet"}).respond([2, 2])
    assert other.given({"deal": [105, 5], "day": "wet"}).respond([2, 2]) == pytest.approx(expected, rel=1e-5)


def test_twins_are_stored_and_copied_whole(rng, tmp_path):
    table = long_table(promoted(rng)).assign(cost=1.1)
    twin = analysis.learn(table, covariates=["deal", "day"], costs="cost", season=13, **LONG)["a"]
    for original in (twin, twin.given({"deal": [1, 0], "day": "wet"})):
        rp.save(original, tmp_path / "twin.json")
        options = {"covariates": {"deal": 0, "day": "dry"} if original is twin else None, "max_change": 0.02}
        expected = analysis.price(original, baseline=2, **options)
        for again in (rp.load(tmp_path / "twin.json"), pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            pd.testing.assert_frame_equal(analysis.price(again, baseline=2, **options), expected)


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_a_twin_of_format_1_answers_without_intervals():
    twin = rp.load(ROOT / "tests/format_1/demand_twin.json")
    prices = twin.observations.prices[0]
    found = analysis.predict(twin.given({}), prices[None])
    assert found.quantity.tolist() == twin.respond(prices).tolist() and found.forecast_lower.isna().all()
    assert analysis.elasticities(twin).lower.isna().all() and analysis.tax(twin, 0.1).revenue_lower.isna().all()
    assert "Learn it again" in analysis.price(twin).attrs["notes"][-1]


def test_wide_and_long_tables_give_the_same_covariates(rng, write):
    seen = promoted(rng, weeks=6)
    long = long_table(seen)
    wide = long.pivot(index=["week", "day"], columns="item", values=["price", "quantity", "deal"]).reindex(
        columns=GOODS, level=1
    )
    wide = wide.set_axis([f"{name if name == 'deal' else name[0]}_{good}" for name, good in wide], axis=1).reset_index()
    receipts = pd.concat([long, long]).assign(deal=lambda rows: rows.deal > 0)
    text = write("long.csv", long[::-1].assign(day=long.day.str.title()).to_csv(sep=";", decimal=",", index=False))
    for table, layout in ((wide, {}), (text, {"good": "item"}), (receipts, {"good": "item", "sum_lines": True})):
        found = analysis.read(table, covariates=["deal", "day"], **layout)[""]
        assert (
            pd.DataFrame(found.covariates["deal"], columns=found.goods)[GOODS].values.tolist()
            == seen.covariates["deal"].tolist()
        )
        assert np.char.lower(found.covariates["day"]).tolist() == seen.covariates["day"].tolist()
    for cell, words in (("", 'the covariate "deal" is empty'), ("n/a", 'column "deal" holds "n/a"')):
        broken = write("broken.csv", long.assign(deal=[0, 1, cell] + [0] * 9).to_csv(index=False))
        with pytest.raises(rp.RevprefError, match=f"broken.csv:4: {words}"):
            analysis.read(broken, good="item", covariates="deal")


@pytest.mark.filterwarnings("ignore:.*extrapolation")
def test_future_values_are_read_as_the_sales_were(rng):
    table = pd.concat([long_table(promoted(rng, size=size), name) for name, size in (("a", 1), ("b", 2))])
    twins = analysis.learn(table, covariates=["deal", "day"], pool=True, **LONG)
    plan = table[table.week > 102].drop(columns="quantity")[::-1]
    found = analysis.predict(twins, plan).set_index(["group", "round", "good"]).quantity
    for (store, week), rows in plan.groupby(["store", "week"]):
        rows = rows.set_index("item")
        expected = twins[store].given({"deal": rows.deal, "day": rows.day.iloc[0]}).respond(rows.price)
        assert [found[store, str(week), good] for good in GOODS] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*extrapolation")
def test_a_pooled_holdout_cuts_every_store_at_one_date(rng):
    table = pd.concat([long_table(promoted(rng, 100), "a"), long_table(promoted(rng, 30), "late", 71)])
    options = {"covariates": ["deal", "day"], "pool": True, **LONG}
    found = analysis.holdout(table, per_good=True, **options).set_index(["store", "model", "good"])
    twin, future = (
        analysis.learn(table[table.week <= 80], **options)["late"],
        table.query("store == 'late' and week > 80"),
    )
    misses = analysis.predict(twin, future).quantity.to_numpy() - future.quantity
    jam = future.item == "jam"
    expected = np.array([misses[jam].abs().sum(), misses[jam].sum()]) / future.quantity[jam].sum()
    assert found.loc["late", "demand", "jam"][["error", "bias"]].tolist() == pytest.approx(expected)
    means = found.groupby("model").mean()
    assert max(means.error["demand"], means.error["regression"]) < 0.11 < means.error["loglog"]
    assert 0.8 <= means.coverage["demand"] <= 0.98


def test_rolling_origins_catch_up_with_a_change(rng):
    table = long_table(promoted(rng, 100)).assign(quantity=lambda rows: rows.quantity * (1 + (rows.week > 60)))
    once, rolling = (analysis.holdout(table, share=0.4, origins=k, good="item").set_index("model").bias for k in (1, 8))
    assert once["demand"] == pytest.approx(-0.5, abs=0.06) and rolling["demand"] > -0.35


@pytest.mark.slow
def test_pooled_juice(data):
    layout = {"by": "store", "good": "brand", "covariates": ["deal", "feat"]}
    found = analysis.holdout(data / "orange_juice_promotions.csv", pool=True, **layout).groupby("model")
    assert found.error.mean()["demand"] <= 0.385 and 0.85 <= found.coverage.mean()["demand"] <= 0.95


def test_many_stores_give_few_warnings_but_one_of_each_kind(rng):
    twins = analysis.learn({str(k): promoted(rng, 30) for k in range(6)}, pool=True)
    with pytest.warns(rp.RevprefWarning) as caught:
        analysis.price(twins, {"tea": 9, "jam": 1}, low={"jam": 5}, high={"jam": 6})
    said = " ".join(str(warning.message) for warning in caught)
    assert len(caught) <= 6 and all(words in said for words in ('"deal"', '"day"', "loses money", "observed range"))


def test_the_regression_of_a_holdout_suits_small_counts(rng):
    prices = rng.uniform(1.5, 3, 1500)
    means = 0.3 * (prices / 2) ** -2.0
    table = pd.DataFrame({"p_jam": prices, "q_jam": rng.poisson(means)})
    found = rp.analysis.holdout(table).set_index("model").loc["regression"]
    sold = table.q_jam[1200:]
    assert found.error == pytest.approx(abs(means[1200:] - sold).sum() / sold.sum(), rel=0.06)
    assert abs(found.bias) < 0.15
