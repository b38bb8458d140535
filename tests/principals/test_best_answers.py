"""Best answers in batches, against closed forms and brute force."""

import numpy as np
import pytest
from scipy.special import lambertw

import revpref as rp
from revpref import functions as f
from revpref.core.prices import PriceBox
from revpref.core.principals import best_answers
from revpref.core.principals.best_answers import Situations, Standpoint
from revpref.principals import Random

OWNS = {"owns": {"left": ["1"], "right": ["2"]}, "costs": 1, "low": 1, "high": 6}
TOWN = rp.Buyer.from_menu([4, 4], scale=0.5)
NICHES = rp.Population([rp.Buyer.from_menu(values, scale=0.1) for values in ([2.5, 3], [5.5, 4])], [3, 1])


def best(agent, posted, own=(0,), stock=np.inf):
    ones = np.ones(len(own))
    standpoint = Standpoint(agent, np.array(own), ones, PriceBox(ones, 6 * ones), stock * ones)
    return standpoint.best(Situations(posted, np.ones(len(posted), int)))


@pytest.fixture
def only_in_batches(monkeypatch):
    monkeypatch.setattr(Standpoint, "_in_turn", None)


def linear(slopes, intercepts):
    return rp.Buyer(f.Quadratic(np.linalg.inv(slopes), np.linalg.solve(slopes, intercepts), shape="concave"))


@pytest.mark.parametrize(("own", "count"), [((0,), 3), ((0,), 100_000), ((0, 2), 500)])
def test_linear_demand_has_its_closed_form(own, count, rng, only_in_batches):
    slopes, intercepts = 2.4 * np.eye(3) - 0.4, np.array([12.0, 13, 14])
    posted = rng.uniform(1, 6, (count, 3))
    posted[:, 2] = 3
    mine, others = list(own), [good for good in range(3) if good not in own]
    block, left = slopes[np.ix_(mine, mine)], intercepts[mine] - posted[:, others] @ slopes[np.ix_(others, mine)]
    prices = (np.linalg.solve(block, left.T).T + 1) / 2
    answers = best(linear(slopes, intercepts), posted, own)
    assert answers.payoffs == pytest.approx(np.sum((prices - 1) * (left - prices @ block), axis=1), rel=1e-8)


@pytest.mark.parametrize(
    ("agent", "stock"),
    [
        (NICHES, np.inf),
        (rp.Buyer(f.Quadratic([[1, 0.5], [0.5, 1]], [7, 7], shape="concave"), rp.Box([0, 0], 2.5)), np.inf),
        (rp.Buyer.from_menu([4, 4], scale=0.5), 0.4),
        (rp.Buyer.from_menu([9, 3], scale=0.5), np.inf),
    ],
    ids=["two hills", "a kink", "a stock", "at a limit"],
)
def test_no_price_on_a_fine_grid_pays_more(agent, stock, rng, only_in_batches):
    posted, grid = rng.uniform(1, 6, (3000, 2)), np.linspace(1, 6, 1001)
    answers = best(agent, posted, stock=stock)
    sold = np.minimum(agent.respond(np.c_[answers.prices, posted[:, 1]])[:, 0], stock)
    assert answers.payoffs == pytest.approx((answers.prices[:, 0] - 1) * sold)
    for other, payoff in zip(posted[::30, 1], answers.payoffs[::30]):
        assert (
            np.max((grid - 1) * np.minimum(agent.respond(np.c_[grid, 0 * grid + other])[:, 0], stock)) < payoff + 1e-7
        )


def test_an_exact_menu_is_answered_at_the_edge_of_its_cliff(rng, only_in_batches):
    posted = rng.uniform(1, 6, (2000, 2))
    assert best(rp.Buyer.from_menu([5, 5]), posted).payoffs == pytest.approx(np.minimum(posted[:, 1], 5) - 1, abs=1e-6)


def test_answers_that_fail_their_check_are_found_one_by_one(rng, monkeypatch):
    posted, agent = rng.uniform(1, 6, (20, 2)), rp.Buyer.from_menu([4, 4], scale=0.5)
    right = best(agent, posted).payoffs
    monkeypatch.setattr(best_answers, "climb_each", lambda _, points, heights, *rest: (points, heights, heights > 9))
    assert best(agent, posted).payoffs == pytest.approx(right, rel=1e-8)


def test_regret_under_drift_has_its_closed_form():
    town = rp.Population([rp.Drifting(linear([[1.0]], [top]), rate=0.002, shift=-1, at=700) for top in (6, 8)])
    seller, rounds = Random(low=1, high=4.5), np.arange(1000)
    seen = seller.interact(town, 1000, seed=0)
    tops = 7 + 0.002 * rounds - (rounds >= 699)
    prices, best_prices = seen.prices[:, 0], np.minimum((tops + 1) / 2, 4.5)
    lost = (best_prices - 1) * (tops - best_prices) - (prices - 1) * (tops - prices)
    assert seller.regret(town, seen, costs=1).regrets == pytest.approx(lost, abs=1e-8)


def test_kept_rounds_have_the_scores_of_a_whole_run():
    sellers = dict.fromkeys(("left", "right"), Random(low=1, high=6))
    whole, some = (rp.play(TOWN, sellers, **OWNS, rounds=300, keep=keep).scores for keep in (None, {"every": 70}))
    assert some["value"].tolist() == whole.query("round in (70, 140, 210, 280, 300)")["value"].tolist()


def test_with_many_distinct_prices_only_kept_rounds_are_searched():
    sellers = dict.fromkeys(("left", "right"), Random(low=1, high=6))
    with pytest.warns(rp.RevprefWarning, match="no cumulative_regret"):
        some = rp.play(TOWN, sellers, **OWNS, rounds=12_000, keep={"every": 5000}).scores
    whole = rp.play(TOWN, sellers, **OWNS, rounds=12_000).scores
    whole = whole.query("round in (5000, 10_000, 12_000) and metric != 'cumulative_regret'")
    assert some["value"].tolist() == pytest.approx(whole["value"].tolist(), abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("high", [100, 1000])
def test_two_hills_in_a_corner_of_wide_limits_are_told_apart(high):
    town = rp.Population([rp.Buyer.from_menu([value], scale=0.1) for value in (3, 6)], [2, 1])
    town, seller, grid = rp.Drifting(town, rate=-0.01), Random(low=1, high=high), np.linspace(1, 7, 3001)[:, None]
    regret = seller.regret(town, seller.interact(town, 100, seed=0), costs=1)
    truth = [np.max((grid - 1) * town.in_round(round).respond(grid)) for round in range(1, 101)]
    assert regret.payoffs + regret.regrets == pytest.approx(truth, rel=1e-5)


def test_interpolated_answers_are_tops_too(rng, only_in_batches):
    """A logit seller's best margin m solves m (1 - share) = scale, where its payoff is m less the scale."""
    posted = rng.uniform(1, 6, (50_000, 2))
    rest = 1 + np.exp((4 - posted[:, 1]) / 0.5)
    assert best(TOWN, posted).payoffs == pytest.approx(0.5 * lambertw(np.exp(5) / rest).real, abs=1e-8)
