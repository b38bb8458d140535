"""Demand in worlds that its plain model does not contain. Each has a known elasticity, or a textbook estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import revpref as rp
from revpref import analysis
from revpref.learners import Demand
from revpref.retail.fit import Regression
from revpref.retail.stores import reach_of_mean_elasticities

cautions_allowed = pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")


def shop(seed, *, weeks=156, chasing=0.0, by_cost=0.1, persistence=0.0, elasticity=-2.0, lag=0.0):
    draws = np.random.default_rng(seed).standard_normal((3, weeks + 50))
    cost, shock, whim = signal.lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], draws)[:, 50:]
    logs = by_cost * cost + 0.05 * whim + chasing * shock
    sales = 100 * np.exp(elasticity * logs + lag * np.r_[0, logs[:-1]] + 0.2 * shock)
    return pd.DataFrame({"week": range(weeks), "p_tea": 2 * np.exp(logs), "q_tea": sales, "cost": cost})


def own_elasticities(tables, **options):
    return pd.concat([analysis.elasticities(analysis.learn(table, **options)) for table in tables], ignore_index=True)


def covered(found, truth):
    return np.mean((found.lasting_lower <= truth) & (truth <= found.lasting_upper))


@cautions_allowed
def test_instruments_agree_with_two_stage_least_squares():
    tables = [shop(seed, chasing=0.06) for seed in range(40)]
    ratios = [np.cov(t.cost, np.log(t.q_tea))[0, 1] / np.cov(t.cost, np.log(t.p_tea))[0, 1] for t in tables]
    found = own_elasticities(tables, instruments=["cost"])
    assert np.sqrt(np.mean((found.elasticity - ratios) ** 2)) < 0.12
    assert found.elasticity.mean() == pytest.approx(-2, abs=0.1) and 0.8 <= covered(found, -2) < 1
    assert covered(own_elasticities(tables[:10]), -2) <= 0.2


def test_the_strength_is_the_first_stage_f_statistic():
    table = shop(0, weeks=2000, chasing=0.06, by_cost=0.02)
    explained = np.corrcoef(table.cost, np.log(table.p_tea))[0, 1] ** 2
    twin = analysis.learn(table, instruments="cost")[""]
    assert twin.diagnostics["instrument_strength"] == pytest.approx(2000 * explained / (1 - explained), rel=0.1)


@cautions_allowed
def test_useless_instruments_are_named_and_their_intervals_still_cover():
    tables = [shop(seed, chasing=0.06, by_cost=0) for seed in range(20)]
    found = own_elasticities(tables, instruments="cost")
    assert covered(found, -2) >= 0.8 and found.identified.mean() < 0.2
    assert "weak for the price of tea" in analysis.learn(tables[0], instruments="cost")[""].cautions[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instruments": ["cost", "one"]}, '"one" never changes'),
        ({"instruments": ["cost"], "covariates": ["cost"]}, '"cost" is also a covariate'),
        ({"instruments": ["fuel"], "covariates": ["cost_tea"]}, '"fuel" is also a covariate, or a mix'),
        ({"instruments": ["fuel"]}, "the price of jam is left without one"),
        ({"instruments": ["cots"]}, 'no column "cots"'),
        ({"instruments": ["cost"], "kind": "consumer"}, "instruments: is for buyers"),
        ({"sold_out": "one"}, "tea sold out in every round"),
        ({"sold_out": "fuel"}, 'row 0: column "fuel" holds .* not yes or no'),
        ({"segments": {"milk": "dairy"}}, 'no good "milk"'),
    ],
)
def test_bad_options_are_named(options, message):
    tea, jam = shop(0), shop(1)
    table = tea.assign(p_jam=jam.p_tea, q_jam=jam.q_tea, cost_tea=tea.cost, cost_jam=jam.cost, fuel=2 * tea.cost, one=1)
    with pytest.raises(rp.RevprefError, match=message):
        analysis.learn(table.drop(columns="cost"), **options)


def test_instruments_and_empty_shelves_read_alike_from_any_layout(tmp_path):
    tea, jam = shop(0, chasing=0.06), shop(1, chasing=0.06)
    prices, demand, costs = (np.c_[tea[name], jam[name]] for name in ("p_tea", "q_tea", "cost"))
    empty, sales = demand > 125, np.minimum(demand, 125)
    seen = rp.Observations(
        prices=prices, choices=sales, kind="buyer", goods=["tea", "jam"], instruments={"cost": costs}, sold_out=empty
    )
    cells = {"price": prices, "quantity": sales, "cost": costs, "empty": np.where(empty, "Yes", "")}
    long = pd.DataFrame({"week": np.repeat(tea.week, 2), "item": ["tea", "jam"] * len(tea)})
    long = long.assign(**{name: table.ravel() for name, table in cells.items()})
    long.to_csv(tmp_path / "long.csv", index=False, sep=";", decimal=",")
    twin = analysis.learn(tmp_path / "long.csv", good="item", instruments="cost", sold_out="empty")[""]
    assert twin.respond([2, 2.2]) == pytest.approx(Demand().learn(seen).respond([2, 2.2]))
    rp.save(seen[:50] + seen[50:], tmp_path / "seen.json")
    back = rp.load(tmp_path / "seen.json")
    assert np.array_equal(back.sold_out, empty) and np.array_equal(back.instruments["cost"], costs)
    with pytest.warns(rp.RevprefWarning, match=r"FCF ignores instruments \(cost\)"), pytest.warns(match="sold out"):
        rp.learners.FCF().learn(seen[:12])


@cautions_allowed
@pytest.mark.parametrize("spread", [0, 0.7])
def test_how_much_stores_differ_is_learned(spread):
    """The best that can be done is to shrink each store's own slope by the true spread."""
    misses, best, found, means = [], [], [], []
    for seed in range(6):
        truths = -2.5 + spread * np.random.default_rng(seed).uniform(-1, 1, 12) * np.sqrt(3)
        stores = [shop([seed, k], weeks=40, elasticity=truth).assign(store=k) for k, truth in enumerate(truths)]
        slopes = np.array([np.polyfit(np.log(store.p_tea), np.log(store.q_tea), 1)[0] for store in stores])
        trust = spread**2 / (spread**2 + 0.2**2 / (40 * 0.0125))
        twins = analysis.learn(pd.concat(stores), by="store", pool=True)
        table = analysis.elasticities(twins)
        misses += [*(table.elasticity - truths)]
        best += [*(slopes.mean() + trust * (slopes - slopes.mean()) - truths)]
        found.append(covered(table, truths))
        means.append(reach_of_mean_elasticities(twins.values(), 0.9).iloc[0])
    assert np.sqrt(np.mean(np.square(misses))) < np.sqrt(np.mean(np.square(best))) + 0.08
    assert np.mean(found) > 0.8
    assert np.mean(means) == pytest.approx(1.645 * 0.2 / np.sqrt(12 * 40 * 0.0125), rel=0.3)


@cautions_allowed
def test_persistent_errors_are_whitened():
    tables = [shop(seed, persistence=0.9) for seed in range(40)]
    whitened = [np.log(t[["p_tea", "q_tea"]]).pipe(lambda logs: (logs - 0.9 * logs.shift())[1:]) for t in tables]
    best = np.array([np.polyfit(logs.p_tea, logs.q_tea, 1)[0] for logs in whitened])
    found = own_elasticities(tables)
    assert np.sqrt(np.mean((found.elasticity + 2) ** 2)) < 1.25 * np.sqrt(np.mean((best + 2) ** 2))
    assert covered(found, -2) >= 0.8


@cautions_allowed
def test_empty_shelves_hide_demand_unless_they_are_marked():
    tables = [shop(seed) for seed in range(25)]
    tables = [t.assign(q_tea=t.q_tea.clip(upper=t.q_tea.quantile(0.8))) for t in tables]
    tables = [t.assign(empty=t.q_tea == t.q_tea.max()) for t in tables]
    found = own_elasticities(tables, sold_out="empty")
    assert found.elasticity.mean() == pytest.approx(-2, abs=0.12) and covered(found, -2) >= 0.8
    assert own_elasticities(tables[:8]).elasticity.mean() > -1.75
    assert "one ceiling" in analysis.learn(tables[0])[""].cautions[0]
    assert analysis.learn(tables[0], sold_out="empty")[""].cautions == ()


def test_counts_can_sell_out_too(rng):
    prices = rng.uniform(1.5, 2.5, 3000)
    demand = rng.poisson(1.5 * np.exp(2 - prices))
    table = pd.DataFrame({"p_tea": prices, "q_tea": np.minimum(demand, 3), "empty": demand >= 3})
    twin = analysis.learn(table, sold_out="empty", mean=True)[""]
    assert twin.respond([[1.6], [2.4]]).ravel() == pytest.approx(1.5 * np.exp([0.4, -0.4]), rel=0.08)


@cautions_allowed
@pytest.mark.parametrize("noise", ["counts", "heavy tails"])
def test_empty_shelves_need_no_normal_errors(noise):
    tables = []
    for rng in map(np.random.default_rng, range(20)):
        prices = 2 * rng.lognormal(0, 0.12, 300)
        mean = 20 / prices**2
        demand = rng.poisson(mean) if noise == "counts" else mean * np.exp(0.12 * rng.standard_t(3, 300))
        stock = np.quantile(demand, 0.8, method="higher")
        tables.append(pd.DataFrame({"p_tea": prices, "q_tea": np.minimum(demand, stock), "empty": demand >= stock}))
    assert own_elasticities(tables, sold_out="empty").elasticity.mean() == pytest.approx(-2, abs=0.2)


@cautions_allowed
def test_pooled_stores_may_pass_on_costs_and_chase_demand_differently():
    habits = [(0.05, 0.06), (0.15, 0.06), (0.1, 0.0), (0.1, 0.09)]
    stores = [shop(k, weeks=1000, by_cost=a, chasing=b).assign(store=k) for k, (a, b) in enumerate(habits)]
    found = own_elasticities([pd.concat(stores)], by="store", pool=True, instruments="cost")
    assert found.elasticity.tolist() == pytest.approx([-2] * 4, abs=0.15)


@cautions_allowed
def test_a_last_price_that_chased_demand_is_no_stocking_up():
    table = shop(0, weeks=3000, chasing=0.06, persistence=0.7)
    assert not any("stock up" in caution for caution in analysis.learn(table, instruments="cost")[""].cautions)
    assert own_elasticities([table], instruments="cost", last_prices=True).lasting[0] == pytest.approx(-2, abs=0.15)


def test_an_instrument_that_is_made_from_the_price_has_a_caution():
    with pytest.warns(rp.RevprefWarning, match="explain all of the price of tea"):
        analysis.learn(shop(0).assign(cost=lambda t: np.log(0.6 * t.p_tea)), instruments="cost")


@cautions_allowed
def test_the_price_of_a_missing_week_is_not_taken_from_the_one_before(rng):
    table = shop(0, weeks=3000, elasticity=-3.5, lag=2.0)[rng.random(3000) > 0.25]
    assert own_elasticities([table], last_prices=True).lasting[0] == pytest.approx(-1.5, abs=0.2)


@cautions_allowed
@pytest.mark.parametrize("shape", [np.log, lambda prices: prices / 2])
def test_two_prices_cannot_show_a_bend(shape, rng):
    prices = np.where(rng.random(1000) < 0.25, 1.5, 2)
    table = pd.DataFrame({"p_tea": prices, "q_tea": 100 * np.exp(-2 * shape(prices)) * rng.lognormal(0, 0.05, 1000)})
    assert covered(own_elasticities([table]), -2) == 1


def test_advice_is_for_prices_that_are_kept():
    table = shop(0, weeks=3000, elasticity=-3.5, lag=2.0)
    twin = analysis.learn(table, last_prices=True)[""]
    found = analysis.elasticities(twin, baseline=2).iloc[0]
    assert (found.elasticity, found.lasting, found.compensated) == pytest.approx((-3.5, -1.5, -3.5), abs=0.15)
    plan = analysis.price(twin, 0.7, baseline=2).iloc[0]
    assert (plan.price - 0.7) * plan.price**-1.5 > 0.99 * (2.1 - 0.7) * 2.1**-1.5
    assert abs(plan.uplift) < 0.02 * plan.current_profit
    taxed = analysis.tax(twin, 0.1, baseline=2).iloc[0]
    assert taxed.quantity / taxed.current_quantity == pytest.approx(1.1**-1.5, rel=0.02)
    assert taxed.surplus_change / taxed.current_quantity == pytest.approx(4 * (1.1**-0.5 - 1), rel=0.02)
    assert analysis.price(twin.given({}), 0.7, baseline=2).price[0] == plan.price
    with pytest.warns(rp.RevprefWarning, match="for one round"), pytest.warns(match="Each member"):
        analysis.tax(rp.Population([twin]), 0.1, baseline=2, observations=twin.observations)
    with pytest.warns(rp.RevprefWarning, match="stock up"):
        analysis.learn(table[:150])


def nested_logit(prices):
    within = np.exp((-1.3 - 0.6 * (prices - 2)) / 0.3).reshape(-1, 2, 3)
    nests = within.sum(axis=2) ** 0.3
    shares = nests / (1 + nests.sum(axis=1, keepdims=True))
    return 3000 * (shares[:, :, None] * within / within.sum(axis=2, keepdims=True)).reshape(prices.shape)


@pytest.mark.parametrize("segments", [None, dict(zip("abcdef", "xxxyyy"))])
def test_nests_are_recovered_and_stay_rational(segments, rng, tmp_path):
    prices = 2 * rng.lognormal(0, 0.11, (1000, 6))
    sales = nested_logit(prices) * rng.lognormal(0, 0.2, prices.shape)
    twin = Demand(segments=segments).learn(
        rp.Observations(prices=prices, choices=sales, kind="buyer", goods=[*"abcdef"])
    )
    steps = 1e-5 * np.eye(6)
    truth = np.log(nested_logit(2 * (1 + steps)) / nested_logit(2 * (1 - steps))).T.ravel() / 2e-5
    assert analysis.elasticities(twin, baseline=2).elasticity.tolist() == pytest.approx(truth, abs=0.15)
    for at in rng.uniform(0.5, 5, (10, 6)):
        slopes = (twin.respond(at + steps) - twin.respond(at - steps)) / 2e-5
        assert (
            slopes == pytest.approx(slopes.T, abs=1e-6 * np.abs(slopes).max()) and np.linalg.eigvalsh(slopes).max() < 0
        )
    rp.save(twin, tmp_path / "twin.json")
    assert rp.load(tmp_path / "twin.json").respond(prices[:5]) == pytest.approx(twin.respond(prices[:5]), rel=1e-12)


@cautions_allowed
def test_intervals_allow_for_a_bend_that_the_curve_misses(rng):
    prices = rng.uniform(1.4, 2.6, (1000, 4))
    slopes = np.where(np.eye(4), -1.75, 0.21)
    sales = 100 * (1 + (prices / 2 - 1) @ slopes) * rng.lognormal(0, 0.15, prices.shape)
    twin = Demand().learn(rp.Observations(prices=prices, choices=sales, kind="buyer"))
    found = analysis.elasticities(twin, baseline=1.7).query("good == price_of")
    assert covered(found, -1.75 * 0.85 / (1 - 0.15 * slopes[0].sum())) == 1
    assert "curve misses" in twin.cautions[0]


@cautions_allowed
def test_identified_follows_the_information(rng):
    one_unit = shop(0, weeks=60).assign(q_tea=np.arange(60) == 7).astype(float)
    assert not own_elasticities([one_unit]).identified[0]
    logs = rng.normal(0, 0.12, (104, 128))
    seen = rp.Observations(prices=np.exp(logs), choices=np.exp(rng.normal(-2.5 * logs, 0.2)), kind="buyer")
    found = analysis.elasticities(Demand().learn(seen)).query("good == price_of")
    assert found.identified.all() and found.elasticity.std() < 0.25


@cautions_allowed
def test_effects_are_lifts_and_their_worth():
    rows = []
    for rng in map(np.random.default_rng, range(30)):
        prices, deal, weather = rng.uniform(1.5, 2.5, 120), rng.integers(2, size=120), rng.choice(["rain", "sun"], 120)
        sales = (
            500 * np.exp(-1.2 * prices) * 1.5**deal * np.where(weather == "sun", 0.8, 1) * rng.lognormal(0, 0.2, 120)
        )
        table = pd.DataFrame({"p_tea": prices, "q_tea": sales, "deal": deal, "weather": weather})
        rows.append(analysis.effects(analysis.learn(table, covariates=["deal", "weather"])[""]))
    assert 'The categories of "weather" are compared with "rain".' in rows[0].attrs["notes"]
    found = pd.concat(rows)
    lifts = found.effect.map({"deal": 0.5, "weather=sun": -0.2})
    for middle, prefix, truth in (("estimate", "", lifts), ("in_money", "in_money_", np.log1p(lifts) / 1.2)):
        assert (found[middle] - truth).groupby(found.effect).mean().abs().max() < 0.02
        assert 0.8 <= truth.between(found[f"{prefix}lower"], found[f"{prefix}upper"]).mean() < 1


@pytest.fixture(scope="module")
def category():
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.12, (60, 14, 5))
    sales = np.exp(4 - 3 * logs + logs.mean(axis=2, keepdims=True) + rng.normal(0, 0.1, logs.shape))
    week, good = np.divmod(np.arange(logs.size), 70)
    table = pd.DataFrame({"week": week, "item": 100 + good, "kind": good // 5, "price": 2 * np.exp(logs.ravel())})
    table = table.assign(quantity=sales.ravel()).sample(frac=1, random_state=0)
    return table, analysis.learn(table, good="item", segments="kind")[""]


@cautions_allowed
def test_a_large_category_answers_as_its_segments_do(category, tmp_path):
    table, twin = category
    alone = analysis.learn(table, good="item", by="kind")
    costs = {str(item): 1 + item % 3 / 10 for item in range(100, 170)}
    rp.save(twin, tmp_path / "twin.json")
    whole = analysis.price(tmp_path / "twin.json", costs, fixed=[103], max_change=0.1).set_index("good")
    parts = analysis.price(alone, costs, fixed=["103"], max_change=0.1).set_index("good").loc[whole.index]
    assert tuple(whole.index) == twin.goods and whole.at_limit["103"] == "fixed"
    assert whole.price.tolist() == pytest.approx(parts.price.tolist(), rel=1e-3)
    assert whole.total_uplift.tolist() == pytest.approx([whole.uplift.sum()] * 70)
    reaches = (parts.total_uplift_upper - parts.total_uplift).groupby(parts.group).first()
    assert whole.total_uplift_upper.iloc[0] - whole.uplift.sum() == pytest.approx(np.linalg.norm(reaches), rel=0.02)
    assert twin.respond(whole.price) == pytest.approx(whole.quantity, rel=0.05)
    assert twin.gradient(twin.respond(whole.price)) == pytest.approx(whole.price)


def test_a_large_category_checks_options_against_all_its_goods(category):
    with pytest.raises(rp.RevprefError, match="costs: has 5 entries; give 70"):
        analysis.price(category[1], [1] * 5)
    with pytest.raises(rp.RevprefError, match=r'^fixed: there is no good "99"'):
        analysis.price(category[1], 1, fixed=[99])


@cautions_allowed
def test_a_large_category_divides_covariates_and_assortments(category, rng):
    table = category[0].assign(deal=rng.integers(2, size=4200), cost=lambda t: np.log(t.price))
    table = table.assign(quantity=table.quantity * 1.5**table.deal)
    table.loc[table.kind == 0, ["price", "cost"]] = 2  # Prices that never move need no instrument.
    twin = analysis.learn(table, good="item", segments="kind", covariates="deal", instruments="cost")[""]
    plain, deals = twin.given({"deal": 0}), np.arange(70) % 2
    assert twin.given({"deal": deals}).respond([2] * 70) == pytest.approx(plain.respond([2] * 70) * 1.5**deals, rel=0.2)
    with pytest.raises(rp.RevprefError, match="deal: has 5 entries; give 70"):
        twin.given({"deal": deals[:5]})
    assert analysis.price(plain, 1, available={"110", "120"}).price.count() == 2


def test_stores_agree_on_the_steps_of_effects(rng):
    stores = []
    for store, (cuts, chances) in enumerate([([0, 20], [0.1, 0.9]), ([0, 10, 20], [0.9, 0.1])]):
        cut, promotion = rng.choice(cuts, 156), rng.choice(["none", "display"], 156, p=chances)
        table = shop(store).assign(store=store, cut=cut, promotion=promotion)
        stores.append(table.assign(q_tea=table.q_tea * 1.02**cut * np.where(promotion == "none", 1, 1.5)))
    found = analysis.effects(analysis.learn(pd.concat(stores), by="store", pool=True, covariates=["cut", "promotion"]))
    assert found.effect.tolist() == ["cut", "promotion=display"] * 2
    assert found.estimate.tolist() == pytest.approx([0.02, 0.5] * 2, rel=0.3)


def test_a_round_without_a_row_did_not_sell_out():
    table = pd.DataFrame({"week": [1, 2, 4], "item": "tea", "price": 2, "quantity": [1, 3, 2], "empty": [0, 1, 0]})
    seen = analysis.read(table, good="item", gaps="zero", sold_out="empty")[""]
    assert seen.sold_out.ravel().tolist() == [False, True, False, False]


@cautions_allowed
def test_noise_among_many_goods_is_not_searched_for_segments(rng, monkeypatch):
    tried = []
    monkeypatch.setattr(Regression, "with_system", lambda fit, system: tried.append(system.segments) or fit)
    prices = rng.uniform(1, 3, (400, 100))
    sales = 10 / prices * rng.lognormal(0, 0.1, prices.shape)
    twin = Demand().learn(rp.Observations(prices=prices, choices=sales, kind="buyer"))
    assert twin.respond([2] * 100) == pytest.approx([5] * 100, rel=0.05)
    assert all(segments is None for segments in tried)
