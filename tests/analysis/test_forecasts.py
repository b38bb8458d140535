from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import revpref as rp
from revpref import analysis, testing
from revpref.answers.bounds import Bounds
from revpref.retail.system import LogitSurplus

TWO_ROUNDS = rp.Observations(prices=[4, 6], choices=[6, 4], kind="buyer")


def test_known_bounds():
    found = analysis.bounds(TWO_ROUNDS, [5, 6, 3], baseline=4)
    assert (found.quantity_lower[0], found.quantity_upper[0]) == pytest.approx((4, 6))
    assert (found.surplus_change_lower[1], found.surplus_change_upper[1]) == pytest.approx((-12, -8))
    assert (found.quantity_lower[2], found.quantity_upper[2]) == (pytest.approx(6), np.inf)
    assert analysis.bounds(TWO_ROUNDS, [5], slack=0.5).quantity_upper[0] == pytest.approx(7)


@given(st.data(), testing.buyers())
def test_bounds_contain_the_truth(data, buyer):
    prices = np.array(data.draw(st.lists(testing.prices(buyer.domain.dimension), min_size=3, max_size=12)))
    choices = buyer.respond(prices)
    found = analysis.bounds(buyer.observe(prices[2:]), prices[:1], baseline=prices[1])
    surplus = buyer.value(choices) - np.sum(prices * choices, axis=1)
    assert np.all((found.quantity_lower - 1e-6 <= choices[0]) & (choices[0] <= found.quantity_upper + 1e-6))
    assert found.surplus_change_lower[0] - 1e-6 <= surplus[0] - surplus[1] <= found.surplus_change_upper[0] + 1e-6


@pytest.mark.parametrize("absent", [0, 0.25])
@pytest.mark.parametrize("new", [[[2, 2], [2.2, 1.9]], [[2, np.inf], [2.2, np.inf]], [[2, np.inf], [1.8, 2]]])
def test_bounds_are_as_tight_as_the_full_linear_program(absent, new, rng):
    seen = rp.Buyer(rp.functions.Log([6, 4]), noise=0.3).observe(rng.uniform(1, 3, (15, 2)), seed=0)
    available = np.vstack([rng.random((15, 2)) >= [0, absent], np.isfinite(new)])
    prices, sold = np.where(available, np.vstack([seen.prices, new]), 0), seen.choices * available[:15]
    seen = rp.Observations(prices=prices[:15], choices=sold, available=available[:15], kind="buyer")
    slack = analysis.audit(table(seen), draws=0).slack[0]
    rows, limits = [], []
    for i, j in np.argwhere(~np.eye(17, dtype=bool)):  # Variables: 17 surpluses, then two unknown bundles.
        row, step = np.eye(21)[j] - np.eye(21)[i], prices[i] - prices[j]
        if j >= 15:
            row[2 * j - 13 : 2 * j - 11] = -step
        if available[i, available[j] if j >= 15 else sold[j] > 0].all():
            rows.append(row)
            limits.append((slack + 1e-10) * (min(i, j) < 15) + (sold[j] @ step if j < 15 else 0))
    bounds = [(None, None)] * 17 + [(0, None if on_sale else 0) for on_sale in available[15:].ravel()]
    change = np.eye(21)[16] - np.eye(21)[15]
    answers = {sign: linprog(sign * change, rows, limits, bounds=bounds) for sign in (1, -1)}
    truth = [sign * (answer.fun if answer.success else -np.inf) for sign, answer in answers.items()]
    found = Bounds(seen, None).surplus_change(*np.array(new))
    assert found == pytest.approx(truth, abs=1e-6)
    with pytest.raises(rp.RevprefError, match="at least"):
        analysis.bounds(seen, prices[16:], slack=slack / 2)


def table(seen):
    return pd.DataFrame(np.hstack([seen.prices, seen.choices]), columns=["p_a", "p_b", "q_a", "q_b"])


def linear_buyer(prices, noise=0.0, goods=("tea", "jam")):
    sold = ([200, 220] - prices @ [[40, -10], [-10, 40]]) * np.random.default_rng(1).lognormal(0, noise, prices.shape)
    return rp.Observations(prices=prices, choices=sold, kind="buyer", goods=goods)


@pytest.mark.parametrize("rise", [1e-9, 1e-6, 1e-3])
def test_a_small_rise_never_gains_and_loses_little(rise, rng):
    seen = linear_buyer(rng.uniform(2, 4, (40, 2)), noise=0.3)
    found = analysis.bounds(seen, [[3, 3], [3 + rise, 3]], baseline=3)
    assert -rise * found.quantity_upper[0] * 1.001 - 1e-8 <= found.surplus_change_lower[2] <= 0
    assert found.surplus_change_lower[2] <= found.surplus_change_upper[2] <= 0


@pytest.mark.parametrize("rounding", [4e-16, 3e-6])
def test_rounding_in_a_constant_price_does_not_move_the_bounds(rounding, rng):
    exact = linear_buyer(np.c_[rng.uniform(2, 4, 40), np.full(40, 1.99)], noise=0.03)
    rounded = replace(exact, prices=exact.prices + [0, rounding] * rng.uniform(-1, 1, (40, 1)))
    found, truth = (analysis.bounds(seen, [[3, 1.99], [3, 2.5]]).iloc[:, 3:] for seen in (rounded, exact))
    assert found.to_numpy() == pytest.approx(truth.to_numpy(), rel=2e-3)


def test_units_and_idle_goods_change_nothing(rng):
    plain = linear_buyer(rng.uniform(2, 4, (30, 2)), noise=0.05)
    prices = np.c_[plain.prices, np.full(30, 1.99), np.zeros(30), rng.uniform(1, 2, 30)]
    sold, new = np.c_[plain.choices, rng.uniform(5, 6, (30, 2)), np.zeros(30)], prices[:3].mean(axis=0)
    answers = []
    for units in (np.ones(5), np.array([1e3, 1e-3, 1e6, 1e4, 1e-5])):
        seen = rp.Observations(prices=prices / units, choices=sold * units, kind="buyer")
        found = analysis.predict(rp.learners.Demand().learn(seen), new / units)
        answers.append(np.c_[found.filter(like="quantity").T.div(units).T, found.filter(like="surplus")])
    assert answers[0] == pytest.approx(answers[1], rel=1e-4, abs=1e-6)
    idle = rp.Observations(prices=prices[:, [0, 4, 1]], choices=sold[:, [0, 4, 1]], kind="buyer")
    tea, jam = rp.learners.Demand().learn(plain).respond([3, 3])
    twin = rp.learners.Demand().learn(idle)
    assert twin.respond([3, 1.5, 3]) == pytest.approx([tea, 0, jam], abs=1e-12)
    assert twin.gradient(twin.respond([3, 1.5, 3]))[::2] == pytest.approx([3, 3], rel=1e-4)


def test_prices_never_seen_together_are_flagged(rng):
    tea = rng.uniform(2, 4, 30)
    twin = rp.learners.Demand().learn(linear_buyer(np.c_[tea, tea + 1]))
    with pytest.warns(rp.RevprefWarning) as caught:
        found = analysis.predict(twin, [[3, 4], [2.2, 4.8]])
    assert found.extrapolated.tolist() == [False, False, True, True]
    assert "joint range" in str(caught[-1].message)
    with pytest.warns(rp.RevprefWarning, match="joint range"):
        assert analysis.price(twin, high={"tea": 2.3}, low={"jam": 4.6}).extrapolated.all()


def test_labels_are_matched_by_name(rng):
    buyer = rp.Buyer(rp.functions.Log([12, 9]), goods=["coffee", "tea"])
    seen = buyer.observe(rng.uniform(2, 5, (60, 2)))
    swapped = rp.Observations(
        prices=seen.prices[:, ::-1], choices=seen.choices[:, ::-1], kind="buyer", goods=["Tea", "coffee"]
    )
    truth, named = analysis.predict(buyer, [4, 3], observations=seen), pd.Series({"tea": 3, "coffee": 4})
    for prices in (named, named.to_frame().T, dict(named), named.add_prefix("p_")):
        pd.testing.assert_frame_equal(analysis.predict(buyer, prices, observations=swapped), truth)
    for costs in (named / 3, (named / 3).to_frame().T):
        assert analysis.price(buyer, costs, observations=swapped).price.tolist() == pytest.approx([4, 3], rel=1e-4)
    with pytest.raises(rp.RevprefError, match='no good "cofee"'):
        analysis.predict(buyer, named.rename({"coffee": "cofee"}), observations=seen)


def test_demand_fits_around_a_good_that_is_off_sale(rng):
    truth = LogitSurplus(60, [5, 4.5], [1.4, 1.2], [3, 3], [0.5, 0.5])
    prices, available = rng.uniform(2, 4, (60, 2)), np.c_[np.ones(60, bool), np.arange(60) % 3 != 2]
    sold = -truth.gradient(np.where(available, prices, 1e6))
    seen = rp.Observations(prices=prices, choices=sold, available=available, kind="buyer", goods=["a", "b"])
    twin = rp.learners.Demand().learn(seen)
    found = analysis.predict(twin, [[3, 3], [3, 3]], available=[[True, True], [True, False]], baseline=[3, 3])
    assert found.quantity.tolist() == pytest.approx(-truth.gradient([[3, 3], [3, 1e6]]).ravel(), rel=0.03)
    assert found.surplus_change[2] == pytest.approx(truth.value([3, 1e6]) - truth.value([3, 3]), rel=0.1)
    assert (found.quantity[3], found.quantity_upper[3], found.extrapolated.any()) == (0, 0, False)
    alone = analysis.price(twin, {"a": 1}, available=["a"])
    assert (alone.quantity[1], alone.profit[1], alone.at_limit[1]) == (0, 0, "not on sale")
    assert analysis.price(twin, 1, high={"b": 3}).price[1] >= prices[available[:, 1], 1].min()
    errors = analysis.holdout(table(seen)).set_index("model").error
    assert errors["demand"] < 0.02 and errors["loglog"] < 0.25


@pytest.mark.filterwarnings("ignore:.* was not on sale in the last round")
@pytest.mark.parametrize("seed", range(10))
def test_bounds_contain_the_truth_when_goods_come_and_go(seed):
    rng, effects = np.random.default_rng(seed), [[2, 1, 0.5], [1, 2, -0.5], [0.5, -0.5, 2]]
    buyer = rp.Buyer(rp.functions.Quadratic(effects, [10, 10, 10], shape="concave"), rp.Box([0] * 3, [20] * 3))
    prices, available = rng.uniform(2, 9, (25, 3)), rng.random((25, 3)) > 0.25
    sold = buyer.respond(np.where(available, prices, 100)) * available
    surplus = buyer.value(sold) - np.sum(prices * sold, axis=1)
    seen = rp.Observations(prices=prices[1:], choices=sold[1:], available=available[1:], kind="buyer")
    found = analysis.bounds(seen, prices[:1], available=available[0])
    assert np.all((found.quantity_lower - 1e-6 <= sold[0]) & (sold[0] <= found.quantity_upper + 1e-6))
    assert found.surplus_change_lower[0] - 1e-6 <= surplus[0] - surplus[-1] <= found.surplus_change_upper[0] + 1e-6


def test_demand_refuses_at_once_what_would_not_fit_in_memory():
    many = np.ones((40, 128))
    with pytest.raises(rp.RevprefError, match="over the limit"):
        rp.learners.Demand().learn(
            rp.Observations(prices=many, choices=many, kind="buyer", covariates={"shelf": np.arange(40).astype(str)})
        )


def test_predictions_and_prices_for_a_known_buyer(rng):
    buyer = rp.Buyer(rp.functions.Log([12, 9]))
    twin = rp.learners.Demand().learn(buyer.observe(rng.uniform(2, 5, (80, 2))))
    found = analysis.predict(twin, [[4, 3]], baseline=[3, 3])
    assert found.quantity.tolist() == pytest.approx([2, 2], rel=0.05)
    assert found.surplus_change[0] == pytest.approx(1 - 12 * np.log(4 / 3), rel=0.05)
    assert analysis.price(twin, {"2": 1, "1": 1}).price.tolist() == pytest.approx(np.sqrt([12, 9]), rel=0.1)
    with pytest.warns(rp.RevprefWarning, match="outside the observed range"):
        assert analysis.predict(twin, [[9, 3]]).extrapolated.tolist() == [True, False]


@pytest.mark.parametrize("noise", [0, 0.05])
def test_complements_are_learned_and_priced(noise, rng, tmp_path):
    effects = np.array([[10, 7], [7, 10]])
    prices = rng.uniform(2, 4.5, (80, 2))
    sold = (100 - prices @ effects) * rng.lognormal(0, noise, prices.shape)
    rp.save(rp.learners.Demand().learn(rp.Observations(prices=prices, choices=sold, kind="buyer")), tmp_path / "t.json")
    twin = rp.load(tmp_path / "t.json")
    assert twin.respond([3, 4])[0] - twin.respond([3, 2.5])[0] == pytest.approx(-10.5, rel=0.25)
    best = analysis.price(twin, 1).price.to_numpy()
    assert (best - 1) @ (100 - effects @ best) > 0.93 * 2 * 83**2 / 68
    testing.check_agent(twin, low=2, high=4.5, examples=5)
