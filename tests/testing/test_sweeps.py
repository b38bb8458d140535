import copy

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.special import softmax, xlogy

import revpref as rp
from revpref import testing
from tests.fitting.test_budgets import passes
from tests.testing.test_checker import NOISE, WEIGHTS, Honest, Unexplained, best, variant


def charmed(self, prices):
    return best(prices) * np.where(np.round(prices * 100) % 100 >= 95, 1.1, 1)


def bump(self, prices):
    return best(prices) + np.array([1.5, 0]) * np.clip(prices[0] - 2.3, 0, 0.1)


def entry_fee(self, x):
    return WEIGHTS @ np.log1p(x) - 0.05 * (x[1] > 0)


NARROW = {
    "charm prices": (variant(Unexplained, respond=charmed), "law of demand|Cyclic"),
    "charm prices, with a value": (variant(respond=charmed), "Optimality"),
    "a short rise": (variant(Unexplained, respond=bump), "law of demand|Cyclic"),
    "a fixed cost": (variant(value=entry_fee), "Curvature"),
    "a fixed cost, with a response": (variant(value=entry_fee, respond=lambda self, p: best(p)), "Curvature"),
}


@pytest.mark.parametrize("name", NARROW)
def test_narrow_faults_are_caught_on_every_seed(name):
    agent, broken_property = NARROW[name]
    for seed in range(4):
        with pytest.raises(AssertionError, match=broken_property):
            testing.check_agent(agent, seed=seed, examples=1)


def test_charm_prices_are_caught_in_a_wide_range():
    agent = variant(Unexplained, respond=lambda self, p: 8 * (1 - p / 900) * np.where(p % 1 > 0.985, 1.1, 1))
    with pytest.raises(AssertionError, match="law of demand"):
        testing.check_agent(agent, low=10, high=800, examples=1)


def test_edges_and_kinks_raise_no_alarm():
    for agent in (
        variant(value=lambda self, x: 6 * np.sqrt(x).sum(), respond=lambda self, p: 9 / p**2),
        variant(value=lambda self, x: 7 * min(x[0], x[1] / 2, 3)),
        rp.ContractAgent(lambda w: xlogy(w, w).sum(), rp.Simplex(3)),
        rp.Population([Honest(), rp.Buyer(rp.functions.Log([2, 5]))]),
    ):
        assert testing.check_agent(agent, examples=1) is None


def lognormal(spread, centred):
    return lambda self, p, rng: self.respond(p) * rng.lognormal(-centred * spread**2 / 2, spread, 2)


def shocked(self, prices, rng):
    moody = copy.copy(self)
    moody.keenness = rng.choice([0.2, 1.8])
    return moody.respond(prices)


def rising_from(start):
    return lambda self, round: variant(Unexplained, respond=lambda self, p: p if round >= start else best(p))


def root_pay(outcomes, choose):
    return variant(rp.ContractAgent, domain=rp.Simplex(outcomes), respond=lambda self, pay: choose(np.sqrt(pay)))


UNSTEADY = {
    "noise of mean 1.28": (variant(random_choice=lognormal(0.7, False)), "The mean choice"),
    "noise of mean 1.08": (variant(random_choice=lognormal(0.4, False)), "The mean choice"),
    "tastes that vary": (
        variant(Unexplained, keenness=1, respond=lambda self, p: best(p / self.keenness), random_choice=shocked),
        "The mean choice",
    ),
    "unseeded noise": (
        variant(random_choice=lambda self, p, rng: lognormal(0.1, True)(self, p, NOISE)),
        "Repeatability",
    ),
    "rising from round 2": (variant(in_round=rising_from(2)), "in round 2: The law of demand"),
    "rising from round 7": (variant(in_round=rising_from(7)), "in round 10: The law of demand"),
    "a small good beside a large": (
        variant(
            Unexplained,
            domain=rp.Box([0, 0], 1e5),
            respond=lambda self, p: [9000, 4] / p,
            random_choice=lambda self, p, rng: self.respond(p) * [1, 1.28],
        ),
        "The mean choice",
    ),
    "a drifting member": (rp.Drifting(variant(random_choice=lognormal(0.7, False)), rate=0.1), "The mean choice"),
    "root pay, 2 outcomes": (root_pay(2, softmax), "Cyclic|law of demand"),
    "root pay, 8 outcomes": (root_pay(8, softmax), "Cyclic|law of demand"),
    "root pay, quadratic cost": (root_pay(4, lambda worth: 0.25 + (worth - worth.mean()) / 6), "Cyclic|law of demand"),
}


@pytest.mark.parametrize("name", UNSTEADY)
def test_faults_of_chance_time_and_risk_are_caught(name):
    agent, broken_property = UNSTEADY[name]
    for seed in range(2):
        with pytest.raises(AssertionError, match=broken_property):
            testing.check_agent(agent, seed=seed, examples=2)


def test_honest_chance_and_drift_raise_no_alarm():
    class Tiring(rp.Buyer):
        domain = Honest.domain

        def in_round(self, round):
            return rp.Buyer(rp.functions.Log(WEIGHTS - round / 5), self.domain)  # It ends after 19 rounds.

    def rarely(self, prices, rng):
        return self.respond(prices) * 5000 * (rng.random() < 1 / 5000)

    for agent in (Tiring(), variant(random_choice=lognormal(1.5, True)), variant(random_choice=rarely)):
        assert testing.check_agent(agent, examples=2) is None


def test_a_fault_in_a_late_round_is_a_warning():
    with pytest.warns(rp.RevprefWarning, match="must stop before round 50"):
        testing.check_agent(variant(in_round=rising_from(20)), examples=2)


def test_a_latency_is_checked_without_integrating_it():
    calls = []

    def road(latency):
        domain = rp.Flows([("a", "b"), ("a", "b")], {("a", "b"): 3})
        return variant(rp.RoutingAgent, domain=domain, latency=lambda self, flows: calls.append(1) or latency(flows))

    testing.check_agent(road(lambda flows: 1 + np.maximum(flows - 1, 0) + flows / 10))
    assert len(calls) < 10_000
    with pytest.raises(AssertionError, match="Curvature"):
        testing.check_agent(road(lambda flows: 4 - flows))


class Spender(rp.Consumer):
    goods = ("rent", "food", "fun")


def shares_of(rule):
    return variant(Spender, respond=lambda self, prices, budget=None: rule(prices, budget) * budget / prices)


THIRDS = np.full(3, 1 / 3)
TURN = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
IRRATIONAL = {
    "saves": (shares_of(lambda p, m: 0.98 * THIRDS), "Budget spent"),
    "money illusion": (shares_of(lambda p, m: THIRDS + np.array([0.1, -0.1, 0]) * np.tanh(m / 2)), "Homogeneity"),
    "buys what is dear": (shares_of(lambda p, m: p**2 / np.sum(p**2)), "GARP"),
    "turns": (shares_of(lambda p, m: THIRDS + 0.02 * TURN @ np.log(p)), "GARP"),
    "likes extremes": (variant(Spender, utility=lambda self, x: x @ x), "Curvature"),
    "misjudges": (
        variant(Spender, utility=lambda self, x: x[0] * x[1] * x[2] ** 1.1, respond=lambda self, p: THIRDS / p),
        "Optimality",
    ),
}


@pytest.mark.parametrize("name", IRRATIONAL)
def test_each_irrational_consumer_is_caught_by_the_right_property(name):
    agent, broken_property = IRRATIONAL[name]
    with pytest.raises(AssertionError, match=f"{broken_property} fails"):
        testing.check_agent(agent, examples=3)


def test_rational_subclasses_of_consumer_raise_no_alarm():
    for agent in (
        variant(Spender, utility=lambda self, x: np.prod(x)),
        shares_of(lambda p, m: p**-2 / np.sum(p**-2)),
        variant(Spender, utility=lambda self, x: min(x), respond=lambda self, p: np.ones(3) / p.sum()),
    ):
        assert testing.check_agent(agent, examples=1) is None


@settings(max_examples=12)
@given(testing.consumers())
def test_drawn_consumers_raise_no_alarm(person):
    assert testing.check_agent(person, examples=1) is None


@given(testing.rationalizable_observations(kinds=["consumer"]), testing.violating_observations(kinds=["consumer"]))
def test_drawn_budget_data_pass_or_fail_garp(rational, violating):
    testing.assert_rationalizable(rational)
    assert passes(rational.prices, rational.choices, 1 - 1e-9)
    assert not passes(violating.prices, violating.choices, 0.99)
    with pytest.raises(AssertionError, match="GARP"):
        testing.assert_rationalizable(violating)
