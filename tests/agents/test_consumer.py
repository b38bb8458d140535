import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import revpref as rp
from revpref import functions as f

FAMILIES = [getattr(f, name) for name in f.__all__ if name not in ("Function", "Quadratic")]


@pytest.mark.parametrize("family", FAMILIES)
def test_no_bundle_on_the_budget_beats_the_demand(family, rng):
    person = rp.Consumer(family.random(3, seed=1, shape="concave"))
    prices, budgets = rng.lognormal(0, 0.8, (8, 3)), rng.uniform(0.1, 2, 8)
    choices = person.respond(prices, budgets)
    assert np.sum(prices * choices, axis=1) == pytest.approx(budgets, rel=1e-12)
    for price, budget, choice in zip(prices, budgets, choices):
        rivals = rng.dirichlet(np.full(3, 0.4), 300) * budget / price
        rivals = np.vstack([rivals, choice + 1e-3 * (rivals - choice)])
        assert person.utility(rivals).max() <= person.utility(choice) + 1e-12


@pytest.mark.parametrize(
    ("utility", "same"),
    [
        (lambda x: x[0] ** 2 * x[1] * x[2], f.CobbDouglas([0.5, 0.25, 0.25])),
        (lambda x: math.exp(x[0] ** 0.5 + 2 * x[1] ** 0.5), f.CES([1, 2], 0.5, 1)),
        (lambda x: min(x[0], x[1] / 2) ** 3, f.Leontief([1, 2])),
        (lambda x: x @ [1, 2, 1.5], f.CES([1, 2, 1.5], 1, 1)),
        (lambda x: x[0] + 8 * x[1] ** 0.5, f.Power([1, 8], [1, 0.5])),
        (lambda x: math.log(x[0] - 2) + 3 * math.log(x[1] + 9), f.StoneGeary([0.25, 0.75], [2, -9])),
        (lambda x: max(x[0] - 4, 0) * x[1], f.StoneGeary([0.5, 0.5], [4, 0])),
        (lambda x: 0.6 * min(x) ** 0.5 + 0.4 * max(x) ** 0.5, f.DisappointmentAversion([0.5, 0.5], 0.5, 0.5)),
    ],
)
def test_a_users_utility_in_any_monotone_form_gives_its_familys_demand(utility, same, rng):
    prices = rng.uniform(0.5, 4, (5, same.dimension))
    found, truth = (rp.Consumer(one, budget=20).respond(prices) for one in (utility, same))
    assert found == pytest.approx(truth, abs=1e-6)
    assert np.array_equal(found == 0, truth == 0)


@pytest.mark.parametrize("risk_aversion", [0.4, 1, 3])
def test_disappointment_aversion_solves_guls_equation(risk_aversion, rng):
    chances, x = np.array([0.2, 0.3, 0.5]), rng.uniform(1, 9, 3)

    def regret(level):
        gains = (
            np.log(x / level) if risk_aversion == 1 else ((x / level) ** (1 - risk_aversion) - 1) / (1 - risk_aversion)
        )
        return chances @ (gains * np.where(gains < 0, 1.8, 1))

    assert f.DisappointmentAversion(chances, risk_aversion, 0.8).value(x) == pytest.approx(
        optimize.brentq(regret, 1, 9)
    )


def test_a_subclass_needs_only_a_utility():
    class Plain(rp.Consumer):
        def utility(self, x):
            return x[0] * x[1] ** 3

    assert Plain().utility([2, 1]) == 2
    assert Plain(budget=8).respond([1, 2]) == pytest.approx([2, 3])
    named = Plain(goods=["tea", "jam"])
    assert named.respond(pd.Series({"jam": 2, "tea": 1}), budget=16) == pytest.approx([4, 6])
    assert Plain(budget=8, domain=rp.Box([0, 0], [9, 1])).respond([1, 2]) == pytest.approx([6, 1])


def test_a_subclass_with_its_own_response_gets_each_budget():
    class Halves(rp.Consumer):
        goods, budget = ("a", "b"), (2, 6)

        def respond(self, prices, budget):
            return budget / 2 / prices

    assert Halves().respond(np.ones((2, 2)), budget=[2, 4]).tolist() == [[1, 1], [2, 2]]
    spending = Halves().observe(np.ones((50, 2)), seed=0).choices.sum(axis=1)
    assert 2 <= spending.min() < 3 < 5 < spending.max() <= 6


def test_noise_keeps_the_budget_and_the_mean():
    person = rp.Consumer(f.CobbDouglas([0.5, 0.5]), budget=4, noise=0.2)
    choices = person.observe(np.tile([1, 2], (4000, 1)), seed=0).choices
    assert choices @ [1, 2] == pytest.approx(4)
    assert (choices.mean(axis=0), choices[:, 0].std()) == (
        pytest.approx([2, 1], rel=0.01),
        pytest.approx(0.4, rel=0.05),
    )


@pytest.mark.parametrize(
    ("prices", "budget", "cause"),
    [([0, 1], 9, "prices"), ([-1, 1], 9, "prices"), ([1, 1], 0, "budget"), ([1, 1], 1, "subsistence")],
)
def test_what_has_no_answer_is_refused(prices, budget, cause):
    with pytest.raises(rp.RevprefError, match=cause):
        rp.Consumer(f.StoneGeary([0.5, 0.5], [2, 0])).respond(prices, budget)


def test_a_sated_consumer_is_doubted():
    with pytest.warns(rp.RevprefWarning, match="spend less"):
        rp.Consumer(f.Quadratic([1, 1], [1, 1], shape="concave"), budget=9).respond([1, 1])


def test_gradients_are_scored_by_direction(rng):
    prices, truth = rng.uniform(1, 3, (20, 2)), rp.Consumer(f.CobbDouglas([0.25, 0.75]), budget=7)
    same = rp.pac.score(rp.Consumer(lambda x: x[0] * x[1] ** 3, goods=["1", "2"]), truth, prices)
    assert (same.gradient_rmse, same.response_rmse, same.identified_dimension) == pytest.approx((0, 0, 1), abs=1e-7)
    # At prices (1, 1) the choice is (1.75, 5.25), where equal exponents have a gradient along (3, 1).
    other = rp.pac.score(rp.Consumer(f.CobbDouglas([0.5, 0.5])), truth, [[1, 1]])
    assert other.gradient_rmse == pytest.approx(2 * math.sin((math.pi / 4 - math.atan(1 / 3)) / 2))
    assert other.response_rmse == pytest.approx(1.75 * math.sqrt(2))
    assert rp.pac.score(truth, rp.Consumer(f.Leontief([1, 1])), prices).gradient_rmse == pytest.approx(0, abs=1e-12)


def test_a_population_of_consumers(rng):
    people = [rp.Consumer(f.CobbDouglas([share, 1 - share]), budget) for share, budget in ((0.2, 5), (0.6, 10))]
    town, prices = rp.Population(people), rng.uniform(1, 3, (60, 2))
    assert town.respond([1, 1]) == pytest.approx([3.5, 4])
    assert town.respond([1, 1], budget=10) == pytest.approx([4, 6])
    seen = town.observe(prices, seed=0)
    assert (seen.kind, set(np.sum(seen.prices * seen.choices, axis=1).round(9))) == ("consumer", {5, 10})
    assert rp.pac.score(rp.Consumer(f.CobbDouglas([7 / 15, 8 / 15])), town, prices).response_rmse < 1e-12


@pytest.mark.parametrize("utility", [f.StoneGeary([0.3, 0.7], [0.5, -1]), f.DisappointmentAversion([0.4, 0.6], 2, 1)])
def test_consumers_and_their_twins_save_and_load(utility, here, rng):
    person, prices = rp.Consumer(utility, [4, 9], goods=["a", "b"], noise=0.1), rng.uniform(1, 3, (12, 2))
    seen = person.observe(prices, seed=0)
    for agent in (person, rp.learners.Utility().learn(seen), rp.learners.Afriat().learn(seen)):
        rp.save(agent, "agent.json")
        again = rp.load("agent.json")
        assert np.array_equal(again.observe(prices + 0.1, seed=1).choices, agent.observe(prices + 0.1, seed=1).choices)
        assert (again.goods, again.diagnostics) == (("a", "b"), agent.diagnostics)
