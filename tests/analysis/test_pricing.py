import itertools

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolation")
EFFECTS = np.array([[2, 1, 0.5], [1, 2, 0.5], [0.5, 0.5, 2]])
BUYER = rp.Buyer(rp.functions.Quadratic(EFFECTS, [12, 11, 10], shape="concave"), goods=["a", "b", "c"])
CURRENT, COSTS = np.array([5.0, 5, 6.5]), np.array([2.0, 3, 1])
SEEN = BUYER.observe([[3, 3, 3], [9, 9, 9], CURRENT])


def profit(prices):
    return np.sum((prices - COSTS) * np.linalg.solve(EFFECTS, ([12, 11, 10] - prices).T).T, axis=-1)


def priced(**rules):
    return analysis.price(BUYER, COSTS, observations=SEEN, **rules)


def index(prices):
    return prices @ BUYER.respond(CURRENT) / (CURRENT @ BUYER.respond(CURRENT))


def test_current_against_proposed():
    found = priced()
    assert found.price.tolist() == pytest.approx([7, 7, 5.5], rel=1e-4)
    assert found.change.tolist() == pytest.approx([0.4, 0.4, 5.5 / 6.5 - 1], abs=1e-3)
    assert (found.uplift.sum(), found.total_uplift[0]) == pytest.approx(
        [profit(found.price.values) - profit(CURRENT)] * 2
    )


def test_each_rule_binds():
    assert priced(max_change=0.1).price.tolist()[:2] == pytest.approx([5.5, 5.5])
    assert priced(min_margin={"b": 0.6}).price[1] == pytest.approx(7.5)
    assert priced(fixed="C", baseline={"c": 6}).loc[2, ["price", "at_limit"]].tolist() == [6, "fixed"]
    with pytest.warns(rp.RevprefWarning, match="min_margin cannot be met for b"):
        assert priced(min_margin=0.5, max_change=0.1).price[1] == pytest.approx(5.5)
    with pytest.warns(rp.RevprefWarning, match="max_index cannot be met"):
        assert priced(max_index=0.8, max_change=0.1).price.tolist() == pytest.approx(0.9 * CURRENT)
    with pytest.warns(rp.RevprefWarning, match="has one of the endings"):
        assert priced(endings=0.29, max_change=0.01).price.tolist() == pytest.approx(priced(max_change=0.01).price)
    for rules in ({"max_index": 0.02}, {"min_margin": 20}, {"max_change": -1}, {"fixed": ["d"]}, {"confidence": 90}):
        with pytest.raises(rp.RevprefError, match=next(iter(rules))):
            priced(**rules)


def test_the_cap_on_the_index_gives_lagranges_prices():
    weights, free = index(np.eye(3)), np.array([7, 7, 5.5])
    expected = free - EFFECTS @ weights * (index(free) - 1.02) / (weights @ EFFECTS @ weights)
    assert priced(max_index=1.02).price.tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("cap", [1.0, 1.07, 2])
def test_endings_match_brute_force(cap):
    ladder = np.add.outer(np.arange(3, 9), [0.49, 0.99]).ravel()
    grid = np.array(list(itertools.product(ladder, repeat=3)))
    allowed = grid[(index(grid) <= cap) & (BUYER.respond(grid).min(axis=1) > 0)]
    assert priced(endings=[0.49, 0.99], max_index=cap).price.tolist() == pytest.approx(
        allowed[profit(allowed).argmax()]
    )


def test_costs_come_from_the_file_unless_others_are_given(rng):
    prices = rng.uniform(2, 4, 30)
    sales = pd.DataFrame({"p_tea": prices, "q_tea": 99 * np.exp(-prices), "cost_tea": [1] * 28 + [1.5, None]})
    twin = analysis.learn(sales, costs="cost")[""]
    assert analysis.price(twin).price[0] == pytest.approx(2.5, rel=0.02)
    assert analysis.price(twin, 0.0).cost[0] == analysis.price(analysis.learn(sales)[""]).cost[0] == 0


def test_a_rise_that_only_the_range_stops_is_noted():
    assert "Set a largest move" in analysis.price(BUYER, 8, observations=SEEN).attrs["notes"][0]


def test_a_tax_on_linear_demand_loses_harbergers_triangle():
    levy = np.array([1, 0, -0.5])
    found, fall = analysis.tax(BUYER, levy, per_unit=True, observations=SEEN), np.linalg.solve(EFFECTS, levy)
    assert found.quantity.tolist() == pytest.approx(BUYER.respond(CURRENT) - fall)
    assert (found.deadweight_loss.sum(), found.total_deadweight_loss[0]) == pytest.approx([levy @ fall / 2] * 2)
    assert analysis.tax(BUYER, {"a": 0.2}, observations=SEEN).revenue.tolist() == pytest.approx(
        [BUYER.respond([6, 5, 6.5])[0], 0, 0]
    )
    alone = rp.Buyer(rp.functions.Quadratic([[1]], [10], shape="concave"))
    assert analysis.tax(alone, 2, observations=alone.observe([[4]])).surplus_change[0] == pytest.approx(-18)


@pytest.mark.filterwarnings("ignore:the twin's curve misses")  # One fit in a hundred has a false alarm.
def test_intervals_of_prices_uplift_and_taxes_cover():
    def demand(prices):
        return 100 * np.exp(2 - prices)

    hits = []
    for rng in map(np.random.default_rng, range(100)):
        prices = rng.uniform(1.6, 2.4, (104, 2))
        shocks = rng.lognormal(-0.02, 0.2, (104, 1)) * rng.lognormal(-0.005, 0.1, (104, 2))
        twin = rp.learners.Demand().learn(rp.Observations(prices=prices, choices=demand(prices) * shocks, kind="buyer"))
        plan, taxed = analysis.price(twin, 1, baseline=1.7), analysis.tax(twin, 0.2, baseline=1.8)
        uplift = np.sum((plan.price - 1) * demand(plan.price) - 0.7 * demand(1.7))
        lost = 2 * (demand(1.8) - demand(2.16) - 0.36 * demand(2.16))
        truths = [(plan, "price", 2), (plan, "total_uplift", uplift), (taxed, "total_deadweight_loss", lost)]
        truths += [(taxed, "revenue", 0.36 * demand(2.16))]
        hits.append(
            [
                ((table[f"{name}_lower"] <= truth) & (truth <= table[f"{name}_upper"])).mean()
                for table, name, truth in truths
            ]
        )
    assert np.mean(hits, axis=0).min() >= 0.75 and 0.84 <= np.mean(hits) <= 0.96
