import numpy as np
import pytest
from hypothesis import given, settings

import revpref as rp
from revpref import testing
from revpref.core.agents.kind import slopes_of
from revpref.core.functions.base import shapes_of
from tests.support import karp_margin

WEIGHTS = np.array([6.0, 4.0])


class Honest(rp.Buyer):
    domain = rp.Box([0, 0], [10, 10])

    def value(self, x):
        return WEIGHTS @ np.log1p(x)


class Unexplained(rp.Buyer):
    domain = rp.Box([0, 0], [10, 10])


def variant(base=Honest, **methods):
    return type("Broken", (base,), methods)()


def best(prices):
    return np.clip(WEIGHTS / prices - 1, 0, 10)


def scribbling(self, prices):
    prices /= WEIGHTS
    return 1 / prices - 1


NOISE = np.random.default_rng(0)
BROKEN = {
    "wrong length": (variant(respond=lambda self, p: best(p)[:1]), "Shape"),
    "no sum": (variant(value=lambda self, x: np.log1p(x)), "Shape"),
    "out of bounds": (variant(respond=lambda self, p: 20 / p), "Feasibility"),
    "random": (variant(respond=lambda self, p: best(p) * NOISE.uniform(0.9, 1)), "Repeatability"),
    "in place": (variant(respond=scribbling), "Inputs left unchanged"),
    "convex value": (variant(value=lambda self, x: x @ x), "Curvature"),
    "wrong gradient": (variant(gradient=lambda self, x: WEIGHTS / (1.01 + x)), "Gradient"),
    "2% too little": (variant(respond=lambda self, p: 0.98 * best(p)), "Optimality"),
    "upward demand": (variant(Unexplained, respond=lambda self, p: p), "The law of demand"),
    "income effects": (
        variant(Unexplained, respond=lambda self, p: np.array([2, 0]) + (10 - 2 * p[0]) / (2 * p)),
        "Cyclic monotonicity",
    ),
    "rotation": (
        variant(Unexplained, respond=lambda self, p: 6 - np.array([[1, 0.2], [-0.2, 1]]) @ p),
        "Cyclic monotonicity",
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_each_broken_agent_is_caught_by_the_right_property(name):
    agent, broken_property = BROKEN[name]
    with pytest.raises(AssertionError, match=rf"(?s){broken_property} fails.*\d.*Likely cause") as caught:
        testing.check_agent(agent)
    assert "array(" not in str(caught.value) or broken_property == "Shape"


def test_the_counterexample_is_shrunk():
    with pytest.raises(AssertionError, match=r"At prices \[1, 1\] the choice is \[4.9, 2.94\]"):
        testing.check_agent(BROKEN["2% too little"][0])


def test_traffic_off_its_shortest_paths_is_caught():
    class Stubborn(rp.RoutingAgent):
        def respond(self, tolls):
            return [1.5, 1.5]

    with pytest.raises(AssertionError, match="Optimality"):
        testing.check_agent(Stubborn([(0, 1, {"latency": [1, 1]})] * 2, {(0, 1): 3}))


@pytest.mark.parametrize("seed", range(3))
def test_honest_subclasses_raise_no_alarm(seed):
    agent = [Honest(), variant(respond=lambda self, p: best(p)), variant(gradient=lambda self, x: WEIGHTS / (1 + x))][
        seed
    ]
    assert testing.check_agent(agent, seed=seed, examples=8) is None


@pytest.mark.parametrize("seed", range(14))
def test_built_in_agents_raise_no_alarm(seed):
    families = [getattr(rp.functions, name) for name in rp.functions.__all__ if name != "Function"]
    convex = [family for family in families if "convex" in shapes_of(family)]
    if seed < len(families):
        agent = rp.Buyer(families[seed].random(3, seed=seed, shape="concave"), rp.Box([0] * 3, 3))
    else:
        agent = rp.ContractAgent(convex[seed - len(families)].random(4, seed=seed, shape="convex"))
    assert testing.check_agent(agent, seed=seed, examples=8) is None


@settings(max_examples=60)
@given(testing.rationalizable_observations())
def test_drawn_observations_are_rationalizable(seen):
    testing.assert_rationalizable(seen)
    assert len(seen) == 1 or karp_margin(seen.choices, slopes_of(seen)) > -1e-7


@given(testing.violating_observations())
def test_planted_violations_are_real(seen):
    assert karp_margin(seen.choices, slopes_of(seen)) < -1e-3
    with pytest.raises(AssertionError, match="Cyclic monotonicity"):
        testing.assert_rationalizable(seen)


@pytest.mark.parametrize("goods", [2, 10])
def test_a_slight_rotation_in_two_goods_is_caught(goods):
    effects = np.eye(goods)
    effects[0, 1], effects[1, 0] = 0.03, -0.03

    class Turning(rp.Buyer):
        domain = rp.Box([0] * goods, 20)

        def respond(self, prices):
            return 10 - effects @ prices

    with pytest.raises(AssertionError, match="Cyclic monotonicity"):
        rp.testing.check_agent(Turning())
    effects[1, 0] = 0.03
    rp.testing.check_agent(Turning())


def test_a_fault_in_a_small_good_is_caught():
    class Short(rp.Buyer):
        domain = rp.Box([0, 0], [1e7, 10])

        def value(self, x):
            return 1e6 * np.log(x[0]) + np.log(x[1])

        def respond(self, prices):
            return np.array([1e6, 0.7]) / prices

    with pytest.raises(AssertionError, match="Optimality"):
        rp.testing.check_agent(Short())
    rising = rp.Observations(prices=[[1000, 1], [1000, 2]], choices=[[1e6, 1], [1e6, 2]], kind="buyer")
    with pytest.raises(AssertionError):
        rp.testing.assert_rationalizable(rising)
