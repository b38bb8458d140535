"""The loop, regret for any principal, stock, baselines and rivals, against closed forms."""

import numpy as np
import pytest

import revpref as rp
from revpref import functions as f
from revpref.core.prices import PriceBox
from revpref.core.principals.best_answers import Standpoint
from revpref.core.principals.drift import FIRST_ALARM, drift_in
from revpref.core.principals.rivalry import rivalry_scores
from revpref.core.principals.rounds import Seat, play_together
from revpref.learners import FCF, Surplus
from revpref.principals import Bandit, ExploreThenCommit, Fixed, Informative, Optimizing, Principal, Random, TwoLevel

SHOPPER = rp.Buyer(f.Log([9, 4]), rp.Box([0, 0], [20, 20]), goods=["coffee", "tea"])
SLOPES, INTERCEPTS = np.array([[1.5, -0.5], [-0.5, 1.5]]), np.array([7.0, 6.0])
LINEAR = f.Quadratic(np.linalg.inv(SLOPES), np.linalg.solve(SLOPES, INTERCEPTS), shape="concave")
NASH = np.linalg.solve(SLOPES + 1.5 * np.eye(2), INTERCEPTS + 1.5)
JOINT = (np.linalg.solve(SLOPES, INTERCEPTS) + 1) / 2


@pytest.mark.parametrize("wait", [1, 300])
def test_a_principal_that_writes_to_its_history_changes_nothing(wait):
    class Stepper(Principal):
        def post(self, history, rng):
            if len(history) < wait:
                return [1, 1]
            prices = history.prices[-1]
            prices += 0.01
            return prices

    assert Stepper().interact(SHOPPER, 400).prices[:, 0] == pytest.approx(
        1 + np.maximum(np.arange(400) - wait + 1, 0) / 100
    )


def test_a_long_history_is_shown_without_copying():
    kept = []

    class Watcher(Principal):
        def post(self, history, rng):
            kept.append(history)
            return [1 + len(history) / 1000, 1]

    seen = Watcher().interact(SHOPPER, 400)
    assert [len(history) for history in kept] == list(range(400))
    assert np.shares_memory(kept[-1].prices, kept[-2].prices)
    assert kept[-1].choices.tolist() == seen.choices[:-1].tolist()


@pytest.mark.parametrize(
    ("base", "options"), [(Random, {"values": True}), (Optimizing, {"learner": FCF(), "explore": 4}), (Bandit, {})]
)
def test_a_subclass_may_wrap_post(base, options):
    class Whole(base):
        def post(self, history, rng):
            return np.round(super().post(history, rng))

    seen = Whole(low=1, high=5, **options).interact(SHOPPER, 8, seed=0)
    assert seen.prices.tolist() == seen.prices.round().tolist()
    assert "values" not in options or seen.values == pytest.approx(SHOPPER.value(seen.choices))


def test_goods_may_share_a_price():
    seller = Optimizing(learner=Surplus(), costs=1, low=1, high=5, only=[["coffee", "tea"]])
    seen = seller.interact(SHOPPER, 25, seed=0)
    assert seen.prices[:, 0].tolist() == seen.prices[:, 1].tolist()
    assert seller.regret(SHOPPER, seen).best_prices == pytest.approx([np.sqrt(6.5)] * 2, rel=1e-4)


def test_regret_follows_drift():
    class Keener(rp.Buyer):
        def in_round(self, round):
            return rp.Buyer(f.Log([4 + round]))

    seller, shopper, weights = Fixed(prices=[2]), Keener(f.Log([5])), 4 + np.arange(1, 41)
    regret = seller.regret(shopper, seller.interact(shopper, 40), costs=1, low=1, high=9)
    assert regret.payoffs == pytest.approx(weights / 2 - 1)
    assert regret.regrets == pytest.approx((np.sqrt(weights) - 1) ** 2 - (weights / 2 - 1), abs=1e-6)


def test_without_limits_regret_says_which_it_took():
    seller = Fixed(prices=[[2, 2]])
    with pytest.warns(rp.RevprefWarning, match=r"from \[1, 1\] to \[8, 8\]"):
        assert seller.regret(SHOPPER, seller.interact(SHOPPER, 1), costs=1).best_payoff == pytest.approx(5)


@pytest.mark.parametrize("stock", [{"stock_per_round": [1, np.inf]}, {"stock_in_total": [60, np.inf]}])
def test_scarce_stock_is_sold_at_the_price_that_clears_it(stock):
    seller = Optimizing(learner=Surplus(), costs=1, low=1, high=6, explore=6, **stock)
    seen = seller.interact(rp.Buyer(SHOPPER.function, SHOPPER.domain, noise=0.02), 60, seed=0)
    regret = seller.regret(SHOPPER, seen)
    assert regret.best_prices == pytest.approx([4.5, 2], rel=1e-4)
    assert regret.best_payoff == pytest.approx(3.5 + 1)
    assert 0 < regret.regrets.sum() < 0.15 * 60 * 4.5


def test_nothing_is_earned_once_the_stock_is_gone():
    seller = Bandit(costs=1, low=1, high=6, stock_in_total=[5, 0])
    assert seller.regret(SHOPPER, SHOPPER.observe([[3, 2]] * 4), costs=1).payoffs == pytest.approx([4, 4, 2, 0])


@pytest.mark.parametrize(
    ("rule", "options"),
    [(Bandit, {}), (TwoLevel, {}), (ExploreThenCommit, {}), (ExploreThenCommit, {"learner": Surplus()})],
)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_baselines_approach_the_best_payoff(rule, options, noise):
    cases = [
        (rp.Buyer(SHOPPER.function, SHOPPER.domain, noise=noise), {"costs": 1}, 5),
        (rp.ContractAgent(f.Quadratic([2, 4]), SHOPPER.domain, noise=noise), {"rewards": [6, 8]}, 9 / 2 + 16 / 4),
    ]
    for agent, terms, best in cases:
        principal = rule(low=1, high=7, **terms, **options)
        assert principal.regret(agent, principal.interact(agent, 1000, seed=0)).payoffs[-100:].mean() > 0.93 * best


def test_a_rule_that_needs_its_payoff_refuses_traffic():
    with pytest.raises(rp.RevprefError, match="counts do not show"):
        Bandit(low=0, high=1).interact(rp.RoutingAgent([(0, 1, {"latency": [1, 1]})], {(0, 1): 1}), 2)


def test_a_short_memory_follows_a_shift():
    shopper = rp.Drifting(rp.Buyer(f.Quadratic([1], [7], shape="concave"), noise=0.03), shift=2, at=60)
    seller = Optimizing(learner=Surplus(), costs=1, low=1, high=7, memory=30)
    assert seller.interact(shopper, 130, seed=0).prices[-1] == pytest.approx([5], rel=0.05)


@pytest.mark.parametrize("learner", [Surplus(), rp.learners.Smooth()], ids=repr)
@pytest.mark.parametrize(("change", "best"), [({"shift": 3, "at": 50}, 5.5), ({"rate": -0.02}, 2.9)])
def test_a_seller_notices_change_by_itself(change, best, learner):
    noise = 0.03 if isinstance(learner, Surplus) else 0
    shopper = rp.Drifting(rp.Buyer(f.Quadratic([1], [7], shape="concave"), noise=noise), **change)
    prices = Optimizing(learner=learner, costs=1, low=1, high=7).interact(shopper, 120, seed=0).prices
    assert prices[-10:].mean() == pytest.approx(best, rel=0.08)


def test_a_curved_but_steady_demand_is_not_taken_for_drift():
    rng = np.random.default_rng(7)
    shopper = rp.Buyer(f.CES.random(5, seed=rng), rp.Box(np.zeros(5), 50))
    seller = Optimizing(learner=rp.learners.Smooth(), costs=rng.uniform(0.5, 1.5, 5), low=1, high=6)
    regret = seller.regret(shopper, seller.interact(shopper, 100, seed=7))
    assert regret.regrets[-1] < 1e-3 * regret.best_payoff


def test_changes_are_found_where_they_are_and_seldom_elsewhere(rng):
    alarms = 0
    for _ in range(100):
        prices = np.linspace(2, 3, 200)[:, None] + rng.choice([-0.3, 0.3], (200, 1))
        choices = 9 / prices * rng.lognormal(0, 0.3, prices.shape)
        alarms += drift_in(prices, choices, np.array([0]), FIRST_ALARM, trend=False).changes
    path = drift_in(
        prices, choices + 4 * (np.arange(200) >= 150)[:, None], np.array([0]), FIRST_ALARM, trend=False
    ).path
    assert alarms <= 2 and path[:149] == pytest.approx(-4, abs=0.7) and not path[151:].any()


def test_informative_prices_go_where_the_noise_is():
    noisy = rp.Buyer(f.Log([30]), noise=0.1)
    prices = Informative(learner=Surplus(), low=1, high=5).interact(noisy, 60, seed=0).prices
    assert np.mean(prices < 2) > 0.4 and prices.max() == 5


@pytest.mark.parametrize("sees_all", [False, True])
def test_two_learning_sellers_end_at_the_nash_prices(sees_all, rng):
    seller = Optimizing(learner=Surplus(), costs=1, low=1, high=6)
    seats = [Seat(seller, stream, np.array([good]), sees_all) for good, stream in enumerate(rng.spawn(2))]
    left, right = play_together(seats, rp.Buyer(LINEAR, noise=0.03), 200, rng)
    assert left.prices[-1] == pytest.approx(NASH, rel=0.03)
    assert left.prices.tolist() == right.prices.tolist()
    assert np.isnan(left.choices).all(axis=0).tolist() == [False, not sees_all]


@pytest.mark.parametrize(("final", "collusion"), [(NASH, 0), (JOINT, 1)])
def test_play_is_scored_between_nash_and_joint_profit(final, collusion):
    box = PriceBox(np.ones(1), np.full(1, 6.0))
    rivals = [Standpoint(rp.Buyer(LINEAR), np.array([good]), np.ones(1), box, np.full(1, np.inf)) for good in (0, 1)]
    left, right = rivalry_scores(rivals, final[None])
    assert [left["nash_price_1"], right["nash_price_2"]] == pytest.approx(NASH, rel=1e-4)
    assert [left["joint_price_1"], right["joint_price_2"]] == pytest.approx(JOINT, rel=1e-4)
    assert (left["collusion"], left["nash_verified"]) == (pytest.approx(collusion, abs=1e-3), True)
