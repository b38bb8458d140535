"""Every kind of agent against every public function: an answer that matches a closed form, or a named refusal."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.linear_model import LinearRegression

import revpref as rp
from revpref import analysis, learners, pac, principals
from revpref import functions as f
from revpref.core.agents.kind import KINDS

PRICES = np.random.default_rng(0).uniform(1, 3, (40, 2))
NEW = np.array([1.8, 2.2])
BUDGET, SHARES = 8.0, np.array([0.25, 0.75])
TOPS = np.array([6.0, 5.0])


def linear_buyer(tops, steepness=1.0):
    return rp.Buyer(f.Quadratic([steepness] * 2, tops, shape="concave"), rp.Box([0, 0], 10), goods=["a", "b"])


def consumer(share):
    return rp.Consumer(f.CobbDouglas([share, 1 - share]), BUDGET, goods=["a", "b"])


def roads(first, second):
    return rp.RoutingAgent(
        [("s", "t", {"latency": [first, 1]}), ("s", "t", {"latency": [second, 1]})], {("s", "t"): 10}
    )


def split(total, first):
    return np.stack([first, total - first], axis=-1)


TRUTHS = {
    "buyer": lambda p: TOPS - p,
    "consumer": lambda p: BUDGET * SHARES / p,
    "contract": lambda p: split(1, 0.5 + (p[..., 0] - p[..., 1]) / 16),
    "routing": lambda p: split(10, (11 + p[..., 1] - p[..., 0]) / 2),
}
SPECS = {
    "buyer": {"value": {"type": "quadratic", "matrix": [1, 1], "linear": [6, 5]}, "max_quantity": 10},
    "consumer": {"utility": {"type": "cobb_douglas", "exponents": [0.25, 0.75], "scale": 1}, "budget": BUDGET},
    "contract": {"cost": {"type": "quadratic", "matrix": [8, 8], "linear": [0, 0]}},
    "routing": {"network": [{"from": "s", "to": "t", "latency": [t, 1]} for t in (1, 2)], "trips": [["s", "t", 10]]},
}
USUAL_LEARNERS = {
    "buyer": learners.Surplus(),
    "consumer": learners.Utility(),
    "contract": learners.Surplus(),
    "routing": learners.Latency(powers=[0, 1]),
}


@dataclass
class World:
    """An agent whose mean choice is its kind's truth, however it is put together."""

    agent: rp.Agent

    @property
    def kind(self):
        return self.agent.kind

    def truth(self, prices):
        return TRUTHS[self.kind](np.asarray(prices, float))

    @cached_property
    def seen(self):
        return rp.Observations(
            prices=PRICES, choices=self.truth(PRICES), kind=self.kind, domain=self.agent.domain, goods=self.agent.goods
        )

    @cached_property
    def twin(self):
        return USUAL_LEARNERS[self.kind].learn(self.seen)

    def draw(self, rounds, seed):
        return principals.Random(low=1, high=3).interact(self.agent, rounds, seed=seed)

    def assert_imitates(self, twin, tolerance=0.02):
        assert twin.kind == self.kind
        assert twin.respond(NEW) == pytest.approx(self.truth(NEW), rel=tolerance)


PLAIN = {
    "buyer": World(linear_buyer(TOPS)),
    "consumer": World(consumer(0.25)),
    "contract": World(rp.ContractAgent(f.Quadratic([8, 8]), goods=["a", "b"])),
    "routing": World(roads(1, 2)),
}
WORLDS = PLAIN | {
    "market": World(rp.Market([linear_buyer(TOPS, 2)] * 2)),
    "buyers": World(rp.Population([linear_buyer(TOPS + 1), linear_buyer(TOPS - 1)])),
    "consumers": World(rp.Population([consumer(0.125), consumer(0.375)])),
    "drifting buyer": World(rp.Drifting(linear_buyer(TOPS - 1), shift=1, at=1)),
    "drifting routing": World(rp.Drifting(roads(0.5, 1), shift=[0.5, 1], at=1)),
}


@dataclass
class Crossing:
    check: Callable
    refusals: dict
    """By world or by kind, what the message must say."""
    worlds: dict


CROSSINGS = {}


def crossing(name, worlds=WORLDS, **refusals):
    """Functions that see only observations need not meet the composite agents, whose observations are the same."""

    def register(check):
        CROSSINGS[name] = Crossing(check, {key.replace("_", " "): text for key, text in refusals.items()}, worlds)
        return check

    return register


def refusing(text, *, besides):
    return {kind: text for kind in PLAIN if kind not in besides}


FOR_BUYERS = refusing("for buyers", besides=["buyer"])
FOR_SHOPPERS = refusing("for buyers", besides=["buyer", "consumer"]) | {"consumers": "no utility of its own"}
FOR_PURCHASES = refusing("for purchases", besides=["buyer", "consumer"])
FOR_CONSUMERS = refusing('of kind "consumer"', besides=["consumer"])
FOR_NETWORKS = refusing("routing agent on a network", besides=["routing"])
FOR_QUASILINEAR = refusing("learns buyer and contract agents", besides=["buyer", "contract"])


@crossing("save")
@crossing("load")
def saving(world):
    rp.save(world.agent, "agent.json")
    world.assert_imitates(rp.load("agent.json"), 1e-6)
    rp.save({"North": world.agent, "north": world.agent}, "groups")
    twins = rp.load("groups")
    assert list(twins) == ["North", "north"]
    world.assert_imitates(twins["north"], 1e-6)


@crossing("Observations")
def observing(world):
    seen = world.agent.observe(np.tile(NEW, (400 if isinstance(world.agent, rp.Population) else 1, 1)), seed=0)
    assert seen.kind == world.kind and seen.choices.mean(axis=0) == pytest.approx(world.truth(NEW), rel=0.1)


@crossing("Population")
def mixing(world):
    world.assert_imitates(rp.Population([world.agent, PLAIN[world.kind].agent], [1, 3]), 1e-6)


@crossing("Market", **refusing("made of one or more buyers", besides=["buyer"]))
def adding(world):
    assert rp.Market([world.agent] * 2).respond(NEW) == pytest.approx(2 * world.truth(NEW))


@crossing("Drifting", consumer="utility has no unit")
def drifting(world):
    """A higher marginal value acts as a lower price, and a higher cost as a higher toll or as lower pay."""
    agent = rp.Drifting(world.agent, rate=[0.1, 0])
    felt = NEW + np.array([0.2 if world.kind == "routing" else -0.2, 0])
    assert agent.in_round(3).respond(NEW) == pytest.approx(world.truth(felt))


@crossing("run", PLAIN)
def running(world, monkeypatch):
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    scenario = {
        "agents": {"agent": {"type": world.kind} | SPECS[world.kind]},
        "principals": {"seller": {"type": "fixed", "prices": [NEW.tolist()]}},
        "rounds": 1,
        "score": {"low": 1, "high": 3},
    }
    Path("study.yaml").write_text(json.dumps(scenario))
    assert rp.run("study.yaml").observations["quantity"].tolist() == pytest.approx(world.truth(NEW))


@crossing("analysis.read", PLAIN)
def reading(world):
    assert analysis.read(world.seen)[""].choices == pytest.approx(world.truth(PRICES))


@crossing("analysis.garp", PLAIN, **FOR_PURCHASES)
def garp(world):
    assert analysis.garp(world.seen).to_dict("records") == [{"garp": True, "ccei": 1}]


@crossing("analysis.audit", PLAIN, **FOR_PURCHASES)
def auditing(world):
    row = analysis.audit(world.seen, draws=5).iloc[0]
    assert row["garp"] and row.get("slack", 0) == 0 and ("slack" in row) == (world.kind == "buyer")


@crossing("analysis.learn", PLAIN)
def learning(world):
    world.assert_imitates(analysis.learn(world.seen)[""], 0.05)


@crossing("analysis.holdout", PLAIN)
def holding_out(world):
    class Oracle(learners.Learner):
        def learn(self, observations):
            assert len(observations) == 32
            return world.agent

    errors = analysis.holdout(world.seen, learner=Oracle()).set_index("model")["error"]
    assert errors.index[0] == "oracle" and errors["oracle"] < 1e-6
    if "median" in errors:
        future = world.truth(PRICES[32:])
        assert errors["median"] == pytest.approx(
            abs(np.median(world.truth(PRICES[:32]), 0) - future).sum() / future.sum()
        )


def assert_between(table, name, truth):
    assert np.all((table[f"{name}_lower"] - 1e-6 <= truth) & (truth <= table[f"{name}_upper"] + 1e-6))


def surplus_gain(before, after):
    return np.sum((TOPS - after) ** 2 - (TOPS - before) ** 2) / 2


def price_index(before, after):
    return np.prod((after / before) ** SHARES)


@crossing("analysis.bounds", PLAIN, **FOR_BUYERS)
def bounding(world):
    table = analysis.bounds(world.seen, NEW, baseline=2)
    assert_between(table, "quantity", world.truth(NEW))
    assert_between(table, "surplus_change", surplus_gain(2, NEW))
    assert np.all(table["quantity_upper"] - table["quantity_lower"] < 1)


@crossing("analysis.budget_bounds", PLAIN, **FOR_CONSUMERS)
def bounding_budgets(world):
    table = analysis.budget_bounds(world.seen, NEW, baseline=[2, 2])
    assert_between(table, "quantity", world.truth(NEW))
    assert_between(table, "compensating", BUDGET * (1 - price_index(2, NEW)))


@crossing("analysis.money_metric", PLAIN, **FOR_CONSUMERS)
def measuring_money(world):
    table = analysis.money_metric(world.seen, NEW)
    worth = np.array([BUDGET * price_index(prices, NEW) for prices in PRICES])
    assert np.all((table["lower"] - 1e-6 <= worth) & (worth <= table["upper"] + 1e-6))


@crossing("analysis.predict", contract="for buyers", routing="for buyers", consumers="no utility of its own")
def predicting(world):
    table = analysis.predict(world.agent, NEW, baseline=[2, 2], observations=world.seen)
    assert table["quantity"].tolist() == pytest.approx(world.truth(NEW))
    if world.kind == "buyer":
        assert table["surplus_change"][0] == pytest.approx(surplus_gain(2, NEW))
    else:
        assert table["compensating"][0] == pytest.approx(BUDGET * (1 - price_index(2, NEW)))


@crossing("analysis.elasticities", **FOR_SHOPPERS)
def elasticities(world):
    table = analysis.elasticities(world.agent, baseline=NEW, observations=world.seen)
    true = np.c_[-np.eye(2), [1, 1]] if world.kind == "consumer" else np.diag(-NEW / (TOPS - NEW))
    assert table["elasticity"].tolist() == pytest.approx(true.ravel(), abs=1e-6)


@crossing("analysis.effects", **FOR_SHOPPERS | {"consumers": "does not keep the rounds"})
def effects(world):
    if world is WORLDS["consumer"]:
        table = analysis.effects(learners.Utility().learn(world.seen)).set_index("effect")
        assert table["estimate"]["substitution"] == pytest.approx(1)
        return
    if world.seen.kind != "buyer":
        analysis.effects(world.agent)
    deal = np.arange(len(world.seen)) % 2
    promoted = replace(world.seen, choices=world.seen.choices * 1.5 ** deal[:, None], covariates={"deal": deal})
    assert analysis.effects(rp.learners.Demand().learn(promoted))["estimate"].tolist() == pytest.approx(
        [0.5] * 2, abs=0.1
    )


@crossing("analysis.price", **FOR_BUYERS)
def pricing(world):
    costs = np.array([-1, -1.0])  # So that the best prices, halfway from cost to the top, lie among those seen.
    table = analysis.price(world.agent, costs, observations=world.seen)
    assert table["price"].tolist() == pytest.approx((TOPS + costs) / 2, abs=1e-4)


@crossing("analysis.tax", **FOR_SHOPPERS)
def taxing(world):
    table = analysis.tax(world.agent, 0.4, per_unit=True, baseline=NEW, observations=world.seen)
    assert table["revenue"].tolist() == pytest.approx(0.4 * world.truth(NEW + 0.4))
    if world.kind == "consumer":
        lost = BUDGET * (1 - np.prod((NEW / (NEW + 0.4)) ** SHARES))
        assert table["deadweight_loss"].sum() == pytest.approx(lost - table["revenue"].sum())
    else:
        assert table["deadweight_loss"].tolist() == pytest.approx([0.4**2 / 2] * 2)


@crossing("analysis.calibrate", drifting_routing="routing agent on a network", **FOR_NETWORKS)
def calibrating(world):
    world.assert_imitates(analysis.calibrate(world.agent, {"": world.seen[:5]}).twin)


@crossing("analysis.flows", drifting_routing="routing agent on a network", **FOR_NETWORKS)
def forecasting_flows(world):
    assert analysis.flows(world.agent, NEW).links["flow"].tolist() == pytest.approx(world.truth(NEW))


@crossing("analysis.tolls", drifting_routing="routing agent on a network", **FOR_NETWORKS)
def tolling(world):
    """Marginal social costs of 1 + 2v and 2 + 2v are equal at these flows."""
    assert analysis.tolls(world.agent, high=3).links["flow"].tolist() == pytest.approx([5.25, 4.75], abs=1e-4)


@crossing("analysis.counters", PLAIN, **FOR_NETWORKS)
def placing_counters(world):
    twin = world.agent
    if world.kind == "routing":
        twin = learners.Latency(prior=twin, noise=0.1).learn(replace(world.seen[:2], counted=[True, False]))
    row = analysis.counters(twin, draws=20).iloc[0]
    assert row["link"] == "s->t#2" and row["flow"] == pytest.approx(world.truth(PRICES[:2]).mean(axis=0)[1], rel=0.15)


@crossing("analysis.contract", **refusing("a contract is for contract agents", besides=["contract"]))
def contracting(world):
    """The margin on the first outcome, 12 - w, times its chance, 1/2 + w/16, is greatest at a pay of 2."""
    best = analysis.contract(world.agent, [12, 0])
    assert best.payments == pytest.approx([2, 0], abs=1e-4) and best.payoff == pytest.approx(6.25)


@crossing("learners.Logit", PLAIN, buyer="for amounts or shares", **refusing("learns buyer agents", besides=["buyer"]))
def picking(world):
    """None of these agents picks one option. tests/menus has those that do."""
    analysis.learn(world.seen, learner=learners.Logit())


@crossing("pac.score")
def scoring(world):
    score = pac.score(PLAIN[world.kind].agent, world.agent, PRICES)
    assert (score.miss_rate, score.draws) == (0, len(PRICES)) and max(score.gradient_rmse, score.response_rmse) < 1e-6


@crossing("pac.certify")
def certifying(world):
    if world is WORLDS["consumers"]:
        with pytest.warns(rp.RevprefWarning, match="gradients are not scored: .* no utility of its own"):
            assert pac.certify(world.agent, world.seen[:5]).draws == 0
        return
    certificate = pac.certify(world.agent, world.seen[:5])
    assert certificate.miss_rate == 0 and certificate.response_rmse < 1e-6
    assert certificate.miss_rate_upper == pytest.approx(1 - 0.05 ** (1 / 5))
    assert pac.certify(world.agent, replace(world.seen[:5], prices=PRICES[:5] * [1, 3])).miss_rate == 1


@crossing("pac.needed_size", PLAIN)
def sizing(world):
    class ExactFromFive(learners.Learner):
        def learn(self, observations):
            wrong = {"buyer": linear_buyer(TOPS + 1), "consumer": consumer(0.9), "routing": roads(5, 1)}
            return (
                world.agent if len(observations) >= 5 else wrong.get(world.kind, rp.ContractAgent(f.Quadratic([1, 9])))
            )

    assert pac.needed_size(ExactFromFive(), world.agent, world.draw, trials=2, test_size=20, seed=0).size == 5


@crossing("pac.stability", PLAIN, **FOR_QUASILINEAR)
def stabilising(world):
    learner = learners.Regularized(loss="absolute", regularization=0.5, norm_bound=4, ridges=1)
    measured = pac.stability(learner, world.draw, 10, trials=2, test_size=20, seed=0)
    assert measured.stability <= measured.stability_bound and measured.risk <= measured.oracle_bound


@crossing("pac.error_split", PLAIN, **FOR_QUASILINEAR)
def splitting_errors(world):
    """With two prices there are two pieces, which a line tells apart without error."""
    prices = np.tile([[1, 3], [3, 1.0]], (10, 1))
    seen = replace(world.seen[:20], prices=prices, choices=world.truth(prices))
    assert pac.error_split(learners.Piecewise(pieces=2, loss="hinge"), seen, seen).error == 0


@crossing("testing.check_agent")
def checking(world):
    assert rp.testing.check_agent(world.agent, examples=2) is None


@crossing("testing.assert_rationalizable", PLAIN)
def rationalizing(world):
    rp.testing.assert_rationalizable(world.seen)
    with pytest.raises(AssertionError, match="fails"):
        rp.testing.assert_rationalizable(replace(world.seen, choices=world.truth(PRICES[:, ::-1])))


@crossing("testing.agents", PLAIN)
@crossing("testing.rationalizable_observations", PLAIN)
@crossing("testing.violating_observations", PLAIN)
def drawing(world):
    kinds = [world.kind]

    @settings(max_examples=2)
    @given(*(getattr(rp.testing, name)(kinds=kinds) for name in ("agents", "rationalizable_observations")))
    def rational(agent, seen):
        assert agent.kind == seen.kind == world.kind
        rp.testing.assert_rationalizable(seen, tolerance=1e-6)

    @settings(max_examples=2)
    @given(rp.testing.violating_observations(kinds=kinds))
    def violating(seen):
        with pytest.raises(AssertionError):
            rp.testing.assert_rationalizable(seen)

    rational()
    violating()


def learning_with(learner, tolerance, world):
    world.assert_imitates(analysis.learn(world.seen, learner=learner)[""], tolerance)


for learner, tolerance, kinds in [
    (learners.FCF(), 0.15, ["buyer", "contract", "routing"]),
    (learners.Separable(), 0.05, ["buyer", "contract"]),
    (learners.Smooth(), 0.01, ["buyer", "contract"]),
    (learners.Surplus(), 0.01, ["buyer", "contract"]),
    (learners.Regularized(ridges=2), 0.05, ["buyer", "contract"]),
    (learners.Piecewise(pieces=len(PRICES)), 0.15, ["buyer", "contract"]),
    (learners.Demand(), 0.05, ["buyer"]),
    (learners.Utility(), 0.01, ["consumer"]),
    (learners.Afriat(), 0.3, ["consumer"]),
    (learners.Latency(), 0.01, ["routing"]),
    (learners.Regression(LinearRegression()), 1e-6, list(PLAIN)),
]:
    refusals = refusing(f"learns {' and '.join(kinds)} agents", besides=kinds)
    crossing(f"learners.{type(learner).__name__}", PLAIN, **refusals)(partial(learning_with, learner, tolerance))

TERMS = {"buyer": {"costs": -1}, "consumer": {"costs": 1}, "contract": {"rewards": [9, 3]}, "routing": {}}


def payoffs(world, prices):
    choices = world.truth(prices)
    if world.kind == "routing":
        return -np.sum(choices * (choices + np.array([1, 2])), axis=-1)
    (terms,) = TERMS[world.kind].values()
    return np.sum((prices - terms) * choices, axis=-1) * (-1 if world.kind == "contract" else 1)


def playing(make, world):
    """Whatever the rule, the agent answers truly, and regret is measured from the best point of a fine grid."""
    principal = make(world, TERMS[world.kind] | {"low": 1, "high": 3})
    seen = principal.interact(world.agent, 2 if "Drifting" in repr(world.agent) else 12, seed=0)
    if not isinstance(world.agent, rp.Population):
        assert seen.choices == pytest.approx(world.truth(seen.prices))
    regret = principal.regret(world.agent, seen, low=1, high=3, **TERMS[world.kind])
    grid = np.stack(np.meshgrid(*[np.linspace(1, 3, 81)] * 2), axis=-1)
    assert regret.payoffs == pytest.approx(payoffs(world, seen.prices))
    assert regret.best_payoff == pytest.approx(payoffs(world, grid).max(), rel=1e-4)


def advised(world):
    return {"learner": learners.FCF() if world.kind != "consumer" else learners.Utility(), "explore": 10}


BLIND = {"routing": "traffic counts do not show"}
for name, worlds, refusals, make in [
    ("Random", WORLDS, {}, lambda world, aims: principals.Random(low=1, high=3)),
    ("Fixed", PLAIN, {}, lambda world, aims: principals.Fixed(prices=PRICES)),
    ("Bandit", PLAIN, BLIND, lambda world, aims: principals.Bandit(**aims)),
    ("QLearning", PLAIN, BLIND, lambda world, aims: principals.QLearning(levels=2, decay=0.2, **aims)),
    ("UCB", PLAIN, BLIND, lambda world, aims: principals.UCB(levels=2, **aims)),
    ("TwoLevel", PLAIN, BLIND, lambda world, aims: principals.TwoLevel(**aims)),
    ("ExploreThenCommit", PLAIN, {}, lambda world, aims: principals.ExploreThenCommit(**aims, **advised(world))),
    ("Optimizing", PLAIN, {}, lambda world, aims: principals.Optimizing(**aims, **advised(world))),
    ("Informative", PLAIN, {}, lambda world, aims: principals.Informative(low=1, high=3, **advised(world))),
]:
    crossing(f"principals.{name}", worlds, **refusals)(partial(playing, make))


@crossing("play", PLAIN)
def playing_from_python(world):
    results = rp.play(world.agent, principals.Fixed(prices=[NEW]), low=1, high=3, rounds=1, **TERMS[world.kind])
    assert results.observations["quantity"].tolist() == pytest.approx(world.truth(NEW))
    assert results.scores["value"][0] == pytest.approx(payoffs(world, NEW))


@crossing("envs.single", PLAIN)
def stepping(world):
    env = rp.envs.single(world.agent, low=1, high=3, **TERMS[world.kind])
    env.reset()
    observation, reward, *_, info = env.step(NEW)
    grid = np.stack(np.meshgrid(*[np.linspace(1, 3, 81)] * 2), axis=-1)
    assert observation == pytest.approx([*NEW, *world.truth(NEW)]) and reward == pytest.approx(payoffs(world, NEW))
    assert reward + info["regret"] == pytest.approx(payoffs(world, grid).max(), rel=1e-4)


@crossing("envs.rivals", PLAIN, routing="does not apply to a routing agent")
def stepping_as_rivals(world):
    env = rp.envs.rivals(world.agent, owns={"x": "a", "y": "b"}, low=1, high=3, **TERMS[world.kind])
    env.reset()
    assert sum(env.step(dict(zip("xy", NEW)))[1].values()) == pytest.approx(payoffs(world, NEW))


@crossing("principals.Probe", PLAIN, routing="cannot draw flows")
def probing(world):
    seen = principals.Probe(low=0.1, high=4).interact(world.agent, 5, seed=0)
    spent = np.sum(seen.prices * seen.choices, axis=1, keepdims=True)
    assert world.truth(seen.prices * (BUDGET / spent if world.kind == "consumer" else 1)) == pytest.approx(seen.choices)


PAIRS = {}
for name, one in CROSSINGS.items():
    for world in one.worlds:
        PAIRS.setdefault((one.check, world), (name, world))


@pytest.mark.parametrize(("name", "world"), PAIRS.values())
def test_an_answer_is_true_or_its_refusal_names_the_cause(name, world, here, monkeypatch):
    one = CROSSINGS[name]
    check = partial(one.check, monkeypatch=monkeypatch) if one.check is running else one.check
    if refusal := one.refusals.get(world, one.refusals.get(WORLDS[world].kind)):
        with pytest.raises(rp.RevprefError, match=refusal):
            check(WORLDS[world])
    else:
        check(WORLDS[world])


def test_no_kind_and_no_function_is_left_out():
    results = {"Fit", "Matching", "Results", "Regret", "Certificate", "ErrorSplit", "NeededSize", "Score", "Stability"}
    bases = {"Agent", "Learner", "Principal", "RevprefError", "RevprefWarning", "SolverError"}
    makers = {
        "Buyer",
        "Consumer",
        "ContractAgent",
        "RoutingAgent",
        "Box",
        "Flows",
        "Polytope",
        "Simplex",
        "read_network",
    }
    strategies = {
        "buyers",
        "consumers",
        "contract_agents",
        "routing_agents",
        "menu_agents",
        "convex_functions",
        "prices",
    }
    on_numbers = {"fit", "match", "sample_size"}
    public = {
        f"{module.__name__}.{name}".removeprefix("revpref.")
        for module in (rp, analysis, learners, pac, principals, rp.testing, rp.envs)
        for name in set(module.__all__) - results - bases - makers - strategies - on_numbers
        if callable(getattr(module, name))
    }
    assert public == set(CROSSINGS) and set(KINDS) == set(PLAIN)


def as_table(world, **columns):
    return pd.DataFrame(np.hstack([PRICES, world.truth(PRICES)]), columns=["p_a", "p_b", "q_a", "q_b"]).assign(
        **columns
    )


def learned_choices(data, **layout):
    twins = analysis.learn(data, learner=learners.Separable(), kind="buyer", **layout)
    return pd.DataFrame([twin.respond(NEW) for twin in twins.values()])


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("buyer", analysis.garp),
        ("buyer", partial(analysis.audit, draws=3)),
        ("buyer", learned_choices),
        ("buyer", partial(analysis.holdout, learner=learners.Separable())),
        ("buyer", partial(analysis.bounds, prices=NEW)),
        ("consumer", partial(analysis.holdout, kind="consumer")),
        ("consumer", partial(analysis.budget_bounds, prices=NEW)),
        ("consumer", partial(analysis.money_metric, prices=NEW, bundles=[[1, 3]])),
    ],
)
def test_data_give_one_answer_in_every_form(kind, answer, here):
    table = as_table(PLAIN[kind])
    table.to_csv("data.csv", index=False)
    for data in ("data.csv", Path("data.csv"), analysis.read(table), analysis.read(table, kind=kind)[""]):
        pd.testing.assert_frame_equal(answer(data), answer(table))
    both = pd.concat([as_table(PLAIN[kind], who="x"), as_table(PLAIN[kind], who="y")[:30]])
    pd.testing.assert_frame_equal(answer(analysis.read(both, by="who"), by="who"), answer(both, by="who"))
