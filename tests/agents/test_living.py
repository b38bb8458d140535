"""Agents that are random, made of others, or changing."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import revpref as rp
from revpref import functions as f
from revpref.principals import Fixed, Random

BOX = rp.Box([0, 0], [10, 10])
KEEN, COOL = rp.Buyer(f.Log([8, 6]), BOX), rp.Buyer(f.Log([4, 3]), BOX)


class Logit(rp.ContractAgent):
    domain = rp.Simplex(3)

    def respond(self, prices):
        return softmax(prices)


def test_a_population_records_one_member_and_responds_with_the_mean():
    town = rp.Population([KEEN, COOL], weights=[3, 1])
    assert town.respond([2, 1]) == pytest.approx([2.5, 4.25])
    choices, counts = np.unique(town.observe([[2, 1]] * 4000, seed=0).choices, axis=0, return_counts=True)
    assert choices.tolist() == [[1, 2], [3, 5]]
    assert counts / 4000 == pytest.approx([0.25, 0.75], abs=0.02)


def test_a_populations_function_is_that_of_its_mean_choice(rng):
    town, alike = rp.Population([KEEN, COOL], weights=[3, 1]), rp.Buyer(f.Log([7, 5.25]), BOX)
    assert town.gradient([2.5, 4.25]) == pytest.approx([2, 1], rel=1e-6)
    score = rp.pac.score(alike, town, rng.uniform(1, 2.5, (20, 2)))
    assert (score.gradient_rmse, score.response_rmse, score.value_rmse) == pytest.approx((0, 0, 0), abs=1e-9)
    workers = rp.Population([rp.ContractAgent(f.Quadratic([c]), rp.Box([0], [9])) for c in (1, 3)])
    assert (*workers.gradient([2]), workers.cost([2])) == pytest.approx((3, 3), rel=1e-6)


def test_a_population_of_traffic_pays_the_mean_of_its_days():
    days = [rp.RoutingAgent([(0, 1, {"latency": [0, 1]}), (0, 1, {"latency": [c]})], {(0, 1): 4}) for c in (1, 3)]
    city = Fixed(prices=[[0, 0]])
    regret = city.regret(rp.Population(days), city.interact(rp.Population(days), 1), low=0, high=2)
    assert regret.payoffs == pytest.approx([-(4 * 1 + 4 * 3) / 2])


@pytest.mark.parametrize(
    ("agents", "weights", "message"),
    [
        ([], None, "one or more"),
        ([KEEN, Logit()], None, "one kind"),
        ([KEEN, COOL], [1], "give 2 numbers"),
        ([KEEN, COOL], [1, -1], "0 or more"),
        ([KEEN, COOL], [0, 0], "not all 0"),
    ],
)
def test_a_bad_population_is_refused(agents, weights, message):
    with pytest.raises(rp.RevprefError, match=message):
        rp.Population(agents, weights)


def test_sampled_outcomes_are_one_hot_with_the_chosen_chances():
    seen = Logit(outcomes="sampled").observe([np.log([1, 2, 5])] * 4000, seed=0)
    assert set(map(tuple, seen.choices)) == set(map(tuple, np.eye(3)))
    assert seen.choices.mean(axis=0) == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.02)
    with pytest.raises(rp.RevprefError, match="simplex"):
        rp.ContractAgent(f.Quadratic([1, 1]), BOX, outcomes="sampled")


def test_drift_adds_to_marginal_values_and_costs():
    shopper = rp.Drifting(KEEN, rate=[0.5, 0], shift=[0, -1], at=3)
    assert Fixed(prices=[[2, 1]]).interact(shopper, 3).choices == pytest.approx(np.array([[3, 5], [13 / 3, 5], [7, 2]]))
    then = shopper.in_round(3)
    assert then.gradient([7, 2]) == pytest.approx([2, 1])
    rp.testing.check_agent(then, low=2, high=3, examples=3)
    worker = rp.Drifting(rp.ContractAgent(f.Quadratic([2]), rp.Box([0], [9])), rate=1)
    assert Fixed(prices=[6]).interact(worker, 3).choices.ravel() == pytest.approx([3, 2.5, 2])


@pytest.mark.parametrize("group", [rp.Market, rp.Population])
def test_members_drift_inside_a_group(group):
    seen = Fixed(prices=[[2, 1]]).interact(group([rp.Drifting(KEEN, shift=[1, 0], at=2)]), 2)
    assert seen.choices[:, 0] == pytest.approx([3, 7])


def test_random_choices_follow_the_seed_and_leave_scores_alone(rng):
    class Moody(rp.Buyer):
        def random_choice(self, prices, rng):
            return self.respond(prices) * rng.uniform(0.5, 1.5)

    moody = Moody(f.Log([8, 6]))
    first, again, other = (Random(low=1, high=2).interact(moody, 9, seed=seed) for seed in (1, 1, 2))
    assert first.choices.tolist() == again.choices.tolist() != other.choices.tolist()
    assert np.ptp(first.choices / moody.respond(first.prices)) > 0.3
    assert rp.pac.score(KEEN, moody, first).response_rmse == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("method", ["respond", "random_choice"])
def test_an_unsound_answer_names_the_agent(method):
    def odd(answer):
        return type("Odd", (rp.Buyer,), {method: lambda self, prices, rng=None: answer})(f.Log([8, 6]), BOX)

    with pytest.raises(rp.RevprefError, match=rf"Odd.{method} gave \[nan, 1\]"):
        odd([np.nan, 1]).observe([[1, 1]])
    with pytest.warns(rp.RevprefWarning, match=f"Odd.{method} leaves its domain"):
        odd([11, 1]).observe([[1, 1]])


def test_in_round_must_return_a_like_agent():
    forgetful = type("Forgetful", (rp.Buyer,), {"in_round": lambda self, round: None})(f.Log([6]))
    with pytest.raises(rp.RevprefError, match=r"Forgetful\.in_round must return a buyer"):
        Fixed(prices=[1]).interact(forgetful, 1)


@pytest.mark.parametrize(
    "agent",
    [
        rp.Population([KEEN, rp.Drifting(COOL, rate=0.1, shift=[0.2, 0], at=2)], [2, 1]),
        rp.ContractAgent(f.Quadratic([1, 2]), outcomes="sampled"),
    ],
    ids=repr,
)
def test_they_are_stored_pickled_and_copied(agent, tmp_path):
    rp.save(agent, tmp_path / "agent.json")
    copies = rp.load(tmp_path / "agent.json"), pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)
    first, *others = (Random(low=2, high=3).interact(one, 9, seed=0).choices.tolist() for one in (agent, *copies))
    assert others == [first] * 3


def test_a_subclass_keeps_keywords_and_named_goods():
    class Shopper(rp.Buyer):
        domain = BOX

        def value(self, bundle):
            return np.sum(np.sqrt(bundle))

    assert Shopper().value(x=[1, 4]) == Shopper().value(bundle=[1, 4]) == 3
    assert rp.ContractAgent(f.Quadratic([1, 2]), goods=pd.Index(["a", "b"])).goods == ("a", "b")


class Setting(rp.Buyer):
    domain, weight = rp.Box([0], [50]), 0

    def respond(self, prices):
        return self.weight / prices - 1

    def in_round(self, round):
        self.weight = 9 * round
        return self


def test_in_round_may_set_attributes_but_not_build_on_them():
    seller = Fixed(prices=[2])
    regret = seller.regret(Setting(), seller.interact(Setting(), 3), costs=1, low=1, high=8)
    assert regret.payoffs == pytest.approx([3.5, 8, 12.5])

    class Walking(Setting):
        def in_round(self, round):
            self.weight += 9
            return self

    with pytest.raises(rp.RevprefError, match="builds on its earlier calls"):
        seller.interact(Walking(), 3)


def test_in_round_keeps_noise_and_the_order_of_goods():
    class Plain(rp.Buyer):
        def in_round(self, round):
            return rp.Buyer(f.Log([6, 4]), goods=["a", "b"])

    seller = Fixed(prices=[[2, 2]])
    assert seller.interact(Plain(f.Log([6, 4]), noise=0.3), 50, seed=0).choices[:, 0].std() == pytest.approx(
        0.6, abs=0.2
    )
    with pytest.raises(rp.RevprefError, match="another order"):
        seller.interact(Plain(f.Log([6, 4]), goods=["b", "a"]), 1)


@pytest.mark.parametrize("made_of", [rp.Drifting, lambda one: rp.Population([one]), lambda one: rp.Market([one])])
def test_labels_reach_through_agents_made_of_others(made_of):
    buyer = rp.Buyer(f.Log(pd.Series({"coffee": 6, "tea": 4})))
    assert made_of(buyer).respond(pd.Series({"tea": 1, "coffee": 2})) == pytest.approx([2, 3])


def test_a_subclass_may_use_natural_private_names():
    class Mine(rp.Buyer):
        _model, in_round, random_choice = "linear", 0, False

    class Rule(rp.principals.Principal):
        _design = (2, 1)

        def post(self, history, rng):
            return self._design

    assert Rule().interact(Mine(f.Log([6, 4])), 1).choices.tolist() == [[2, 3]]
