import pickle

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.special import logsumexp, softmax
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import revpref as rp
from revpref import functions as f
from revpref.core.learners.index_model import Frame
from revpref.core.learners.surplus_model import SurplusParameters
from revpref.learners import FCF, Regularized, Separable, Smooth, Surplus
from revpref.principals import Random
from tests.support import rms

SHOPPER = rp.Buyer(f.Log([6, 4]), rp.Box([0, 0], [10, 10]), noise=0.3)
WORKER = rp.ContractAgent(f.Quadratic([3, 4, 5], [0, 0.5, 1]), outcomes="sampled")
AGENTS = {
    "corners": rp.Buyer(f.Log([2, 4, 0.1]), noise=0.1),
    "complements": rp.Buyer(f.CES([1, 2, 1], rho=-2, degree=0.6, scale=8), noise=0.1),
    "polytope": rp.Buyer(f.Log([6, 4, 5]), rp.Polytope([[1, 1, 1], [1, 2, 0]], [6, 5]), noise=0.05),
    "simplex": WORKER,
}


def error(twin, agent, low=1, high=3):
    test = np.random.default_rng(1).uniform(low, high, (200, agent.domain.dimension))
    truth = agent.respond(test)
    return rms(twin.respond(test) - truth) / rms(truth - truth.mean(axis=0))


def drawn(agent, rounds, low=1, high=3):
    return Random(low=low, high=high).interact(agent, rounds, seed=0)


@pytest.fixture(scope="module", params=AGENTS)
def pair(request):
    agent = AGENTS[request.param]
    return agent, Surplus().learn(drawn(agent, 1500 if agent is WORKER else 300))


def test_the_twin_is_accurate_rational_and_storable(pair, rng, tmp_path):
    agent, twin = pair
    assert type(twin) is type(agent) and error(twin, agent) < 0.2
    prices = np.vstack([size * rng.normal(size=(15, 3)) for size in (0, 1, 10, 1e6)])
    choices = twin.respond(prices)
    assert agent.domain.contains(choices).all()
    rp.testing.check_agent(twin, examples=2)
    rp.save(twin, tmp_path / "twin.json")
    for again in (rp.load(tmp_path / "twin.json"), pickle.loads(pickle.dumps(twin))):
        assert np.array_equal(again.respond(prices), choices)


def test_responses_are_best_under_the_twins_own_function(pair):
    twin, prices = pair[1], np.array([1.1, 1.3, 2.9])
    sign, level = (-1, twin.value) if twin.kind == "buyer" else (1, twin.cost)
    domain, choice = twin.domain, twin.respond(prices)
    rows = [LinearConstraint(np.ones(3), 1, 1)] if twin.kind == "contract" else []
    if isinstance(domain, rp.Polytope):
        rows = [LinearConstraint(domain.matrix, ub=domain.limits)]
    start, bounds = twin.respond([2, 2, 2]), list(zip(domain.lower, domain.upper))
    best = minimize(lambda x: sign * (level(x) - prices @ x), start, bounds=bounds, constraints=rows, tol=1e-11)
    assert choice == pytest.approx(best.x, abs=1e-3)
    assert twin.respond(twin.gradient(choice)) == pytest.approx(choice, abs=1e-7)


def test_the_error_keeps_falling_and_beats_a_cubic():
    seen = drawn(SHOPPER, 30_000)
    few, some, many = (Surplus().learn(seen[:rounds]) for rounds in (100, 2000, 30_000))
    assert error(few, SHOPPER) > 2 * error(some, SHOPPER) > 4 * error(many, SHOPPER)

    def terms(prices):
        return np.polynomial.polynomial.polyvander2d(*prices.T, [3, 3])

    test = seen.prices[-200:]
    cubic = terms(test) @ np.linalg.lstsq(terms(seen.prices[:2000]), seen.choices[:2000])[0]
    assert rms(some.respond(test) - SHOPPER.respond(test)) < 0.75 * rms(cubic - SHOPPER.respond(test))


def test_corners_are_exact_and_marginal_values_right():
    agent = rp.Buyer(f.Log([6, 4]), rp.Box([0, 0], [4, 4]))
    twin = Surplus().learn(drawn(agent, 100, 0.2, 12))
    assert twin.respond([[0.5, 9], [9, 0.5]]).tolist() == [[4, 0], [0, 4]]
    assert twin.gradient([1, 1]) == pytest.approx([3, 2], rel=1e-3)
    assert twin.value([3, 1]) - twin.value([1, 1]) == pytest.approx(6 * np.log(2), rel=1e-3)


def test_logit_outcomes_are_learned(rng):
    pay = rng.uniform(0, 3, (3000, 4))
    chances = softmax(1.5 * pay - [0, 1, 0.5, 2], axis=1)
    seen = rp.Observations(prices=pay, choices=rng.multinomial(1, chances), kind="contract", domain=rp.Simplex(4))
    twin = Surplus().learn(seen)
    assert rms(twin.respond(pay) - chances) < 0.02
    assert twin.respond(pay[:9] + 5) == pytest.approx(twin.respond(pay[:9]))


def test_without_noise_it_is_about_as_good_as_smooth():
    agent = rp.Buyer(f.LogSumExp.random(2, seed=3, shape="concave"), rp.Box([0, 0], [3, 3]))
    seen = drawn(agent, 60)
    assert error(Surplus().learn(seen), agent) < 3 * error(Smooth().learn(seen), agent)


@pytest.mark.parametrize(("rounds", "noise", "most"), [(5, 0, 0.01), (8, 0.1, 0.9), (200, 0.3, 0.3)])
def test_one_good_with_linear_demand(rounds, noise, most):
    agent = rp.Buyer(f.Quadratic([1], [6], shape="concave"), noise=noise)
    assert error(Surplus().learn(drawn(agent, rounds, 2, 5)), agent, 3, 4) < most


def test_a_logit_that_wins_by_chance_does_not_bend_a_linear_demand():
    agent = rp.Buyer(f.Quadratic([1], [8], shape="concave"), noise=0.05)
    twins = [Surplus().learn(Random(low=1, high=3).interact(agent, 40, seed=seed)) for seed in range(16)]
    assert [twin.respond([4])[0] for twin in twins] == pytest.approx([4] * 16, rel=0.12)


@pytest.mark.parametrize("family", ["ces", "logit", "complements"])
def test_derivatives_match_differences(family, rng):
    frame = Frame.of(
        np.full(3, 2.0), np.zeros(3), np.ones(3), np.array([3, 4, 2 if family == "complements" else np.nan])
    )
    model = SurplusParameters.price_index(frame, family).with_both()
    z = rng.uniform(-1, 1, (5, 3))
    ridges = model.ridges.with_coupling(1).with_axes(z, 2).with_ridges(z, 2, 0.5, rng).with_planes(z, 3, rng)
    model = SurplusParameters(frame, ridges, model.index.with_split(np.ones(3), 0.2))
    theta = model.parameters + 0.3 * rng.normal(size=len(model.parameters))
    model = model.with_parameters(theta)
    moved = [
        [model.with_parameters(theta + side * step).surplus.convex_gradient(z).T for side in (1, -1)]
        for step in 1e-6 * np.eye(len(theta))
    ]
    jacobian, differences = model.jacobian(z), -np.diff(moved, axis=1)[:, 0] / 2e-6
    assert jacobian.dense() == pytest.approx(differences, abs=1e-6)
    scales, coupling = rng.normal(size=(3, 5)), np.cov(rng.normal(size=(3, 9)))
    assert jacobian.moment(scales) == pytest.approx(np.sum(differences * scales, axis=(1, 2)), abs=1e-5)
    gram = np.einsum("pgt,gh,qht->pq", differences * scales, coupling, differences * scales)
    assert jacobian.gram(scales, coupling) == pytest.approx(gram, abs=1e-5)
    surplus, z = model.surplus, np.vstack([z, [3.002, 0, 0], [5, 6, 1]])  # The last two have prices below zero.
    for good, step in enumerate(1e-7 * np.eye(3)):
        for level, slope in (
            (surplus.convex_value, surplus.convex_gradient),
            (surplus.convex_gradient, surplus.convex_hessian),
        ):
            size = np.abs(slope(z)).reshape(len(z), -1).max(axis=1)
            misses = (level(z + step) - level(z - step)) / 2e-7 - slope(z)[:, good]
            assert np.abs(misses.T / size).max() < 1e-5
    bends = np.linalg.eigvalsh(surplus.convex_hessian(z))
    assert np.all(bends[:, 0] > -1e-14 * bends[:, -1])


@pytest.mark.parametrize("agent", [SHOPPER, WORKER], ids=["buyer", "contract"])
@pytest.mark.parametrize("learner", [Smooth(), Separable(), Regularized(ridges=5)], ids=repr)
def test_learners_that_lose_to_a_regression_name_surplus(learner, agent):
    with pytest.warns(rp.RevprefWarning, match="Surplus"):
        learner.learn(drawn(agent, 300))


def test_fcf_names_surplus_too():
    with pytest.warns(rp.RevprefWarning, match="Surplus"):
        FCF().learn(drawn(SHOPPER, 300))


def nested_logit(prices):
    nests = np.arange(prices.shape[1]) % 2
    utility = (1 - 1.2 * prices) / 0.5
    inclusive = np.column_stack([logsumexp(utility[:, nests == nest], axis=1) for nest in (0, 1)])
    shares = softmax(np.c_[0.5 * inclusive, np.zeros(len(prices))], axis=1)
    return shares[:, nests] * np.exp(utility - inclusive[:, nests])


def mixed_logit(prices):
    appeal = np.random.default_rng(3).normal(2, 1, (40, 1, prices.shape[1]))
    odds = np.exp(appeal - np.linspace(0.8, 2.5, 40)[:, None, None] * prices)
    return np.mean(odds / (1 + odds.sum(axis=2, keepdims=True)), axis=0)


@pytest.mark.parametrize(("demand", "goods"), [(nested_logit, 4), (mixed_logit, 4), (nested_logit, 14)])
def test_logits_outside_the_model_are_learned_far_better_than_by_a_quadratic(demand, goods, rng):
    prices, test = rng.uniform(1, 3, (2, 400, goods))
    choices = demand(prices) * rng.normal(1, 0.1, prices.shape)
    twin = Surplus().learn(rp.Observations(prices=prices, choices=choices, kind="buyer"))
    peer = make_pipeline(PolynomialFeatures(2), RidgeCV(np.logspace(-3, 3))).fit(prices, choices)
    assert rms(twin.respond(test) - demand(test)) < 0.4 * rms(peer.predict(test) - demand(test))


def test_many_goods_with_corners(rng):
    agent = rp.Buyer(f.Log(rng.uniform(1.5, 5, 40)), noise=0.1)
    twin = Surplus().learn(seen := drawn(agent, 150))
    assert error(twin, agent) < 0.05
    assert np.mean((twin.respond(seen.prices) == 0) == (seen.choices == 0)) > 0.98
