import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.optimize import Bounds, minimize

import revpref as rp
from revpref import functions as f
from revpref.core.learners.regularized import Problem
from revpref.learners import FCF, Demand, Latency, Piecewise, Regularized, Separable, Smooth
from revpref.principals import Probe, Random
from tests.support import convex_sample, rms

SHOPPER = rp.Buyer(f.Log([6, 4]), rp.Box([0, 0], [4, 4]))
WORKER = rp.ContractAgent(f.Quadratic([3, 4, 5], [0, 0.5, 1]))
PIECES = rp.Buyer(f.PiecewiseLinear.random(2, seed=3, shape="concave", pieces=4), rp.Box([0, 0], [1, 1]))


@pytest.mark.parametrize("agent", [SHOPPER, WORKER], ids=["buyer", "contract"])
@pytest.mark.parametrize(
    ("learner", "most"),
    [
        (FCF(), 0.6),
        (Separable(), 0.02),
        (Smooth(), 0.005),
        (Regularized(), 0.1),
        (Regularized(loss="absolute"), 0.1),
        (Regularized(loss="regret", regularization=1e-4, ridges=0), 0.2),
        (Regularized(method="sgd", regularization=1e-6), 0.15),
    ],
    ids=repr,
)
def test_twins_are_accurate_rational_and_storable(learner, most, agent, rng, tmp_path):
    twin = learner.learn(Random(low=0.5, high=5).interact(agent, 150, seed=1))
    test = rng.uniform(1, 4, (100, agent.domain.dimension))
    assert type(twin) is type(agent)
    assert rp.pac.score(twin, agent, test).response_rmse < most
    rp.testing.check_agent(twin, examples=4)
    rp.save(twin, tmp_path / "twin.json")
    again = rp.load(tmp_path / "twin.json")
    assert np.array_equal(again.respond(test), twin.respond(test))
    assert (again.goods, again.diagnostics) == (twin.goods, twin.diagnostics)


def test_fcf_always_has_a_response_and_reports_slack():
    seen = rp.Observations(prices=[[1], [2], [3]], choices=[[5], [2], [3]], kind="buyer")
    twin = FCF().learn(seen)
    assert twin.respond([[-100], [100]]).ravel() == pytest.approx([5, 2])
    assert twin.diagnostics["slack"] == pytest.approx(0.5)


def test_fcf_repeats_the_choices_it_saw():
    seen = Random(low=1, high=3).interact(SHOPPER, 8, seed=0)
    assert FCF().learn(seen).respond(seen.prices) == pytest.approx(seen.choices)


@pytest.mark.parametrize(("noise", "share"), [(0, 0.5), (0.1, 0.6)])
def test_smooth_beats_an_interpolator_and_repeats_itself(noise, share, rng):
    x, p = convex_sample(rng, 700, 4)
    noisy = p[:150] + noise * rng.normal(size=(150, 4))
    seen = rp.Observations(prices=noisy, choices=x[:150], kind="contract")
    predicted = Smooth().learn(seen).gradient(x[150:])
    assert rms(predicted - p[150:]) < share * rms(RBFInterpolator(x[:150], noisy, kernel="cubic")(x[150:]) - p[150:])
    assert np.array_equal(Smooth().learn(seen).gradient(x[150:]), predicted)


def test_smooth_treats_corners_as_inequalities():
    seen = Random(low=0.2, high=12).interact(SHOPPER, 150, seed=0)
    assert np.mean((seen.choices == 0) | (seen.choices == 4)) > 0.6
    assert Smooth().learn(seen).gradient([0.2, 0.2]) == pytest.approx([5, 4 / 1.2], rel=0.01)


def test_separable_smooths_noise_and_notices_substitutes():
    noisy = rp.Buyer(SHOPPER.function, SHOPPER.domain, noise=0.1)
    twin = Separable().learn(Random(low=1.5, high=3).interact(noisy, 2000, seed=0))
    assert twin.respond([2, 2]) == pytest.approx([2, 1], rel=0.06)
    seen = Random(low=1, high=3).interact(rp.Buyer(f.CobbDouglas([0.3, 0.4], 8)), 100, seed=0)
    with pytest.warns(rp.RevprefWarning, match="not separable"):
        Separable().learn(seen)


def test_piecewise_with_values_is_exact_and_without_them_close(rng):
    x = rng.uniform(0, 1, (2000, 2))
    assert Piecewise(pieces=4).learn(Probe(values=True).interact(PIECES, 200, seed=0)).value(x) == pytest.approx(
        PIECES.value(x)
    )
    twin = Piecewise(pieces=4).learn(Probe().interact(PIECES, 2000, seed=0))
    assert np.mean(np.any(twin.gradient(x) != PIECES.gradient(x), axis=1)) < 0.01
    rp.testing.check_agent(twin, examples=4)


def test_the_hinge_survives_mislabelled_pieces(rng):
    seen, x = Probe(mislabel=0.1).interact(PIECES, 1500, seed=0), rng.uniform(0, 1, (2000, 2))
    with pytest.raises(rp.RevprefError, match="hinge"):
        Piecewise(pieces=4).learn(seen)
    twin = Piecewise(pieces=4, loss="hinge").learn(seen)
    assert np.mean(np.any(twin.gradient(x) != PIECES.gradient(x), axis=1)) < 0.1


@pytest.mark.parametrize(
    ("learner", "rounds", "message"),
    [
        (Piecewise(pieces=3), 9, "more than 3 pieces"),
        (Smooth(), 2, "too few"),
        (Demand(), 3, "too few"),
        (Latency(), 9, "routing agents"),
    ],
)
def test_data_that_a_learner_cannot_use_get_a_message(learner, rounds, message):
    with pytest.raises(rp.RevprefError, match=message):
        learner.learn(Random(low=1, high=3).interact(SHOPPER, rounds, seed=0))


@pytest.mark.parametrize("loss", ["squared", "absolute", "regret"])
def test_regularized_finds_the_minimum_and_its_constants_hold(loss, rng):
    seen = Random(low=0.5, high=7).interact(SHOPPER, 25, seed=0)
    problem = Problem(Regularized(loss=loss, ridges=2, regularization=0.01), seen)
    weights, _ = problem.minimize(seen, 0.01)

    def objective(w):
        return problem.losses(w, seen).mean() + 0.01 * w @ w

    options = {"maxfun": 100}
    rival = minimize(
        objective, weights + 0.001, method="L-BFGS-B", bounds=Bounds(problem.features.lower), options=options
    )
    assert objective(weights) <= rival.fun + 1e-5
    for _ in range(10):
        one, other = np.abs(rng.normal(size=(2, len(weights))))
        rises, distance = problem.losses(one, seen) - problem.losses(other, seen), np.linalg.norm(one - other)
        if loss == "squared":
            bend = problem.losses(one, seen) + problem.losses(other, seen) - 2 * problem.losses((one + other) / 2, seen)
            assert bend.max() <= problem.beta * distance**2 / 4
        else:
            assert np.abs(rises).max() <= problem.rho * distance


def test_demand_is_rational_and_learns_from_zero_sales(rng, tmp_path):
    buyer = rp.Buyer(f.Log([6, 2.5]), noise=0.05)
    seen = Random(low=1, high=3).interact(buyer, 200, seed=0)
    with pytest.warns(rp.RevprefWarning, match="curve misses the sales of 2"):  # They end in a corner.
        twin = Demand().learn(seen)
    assert (seen.choices == 0).any()
    test = rng.uniform(1, 3, (100, 2))
    assert rms(twin.respond(test) - buyer.respond(test)) < 0.2
    assert twin.respond([[50, 50], [0.01, 9]]).min() >= 0
    assert twin.gradient(twin.respond([2, 1.5])) == pytest.approx([2, 1.5])
    rp.testing.check_agent(twin, examples=2)
    rp.save(twin, tmp_path / "twin.json")
    assert np.array_equal(rp.load(tmp_path / "twin.json").respond(test), twin.respond(test))


@pytest.mark.parametrize(("noise", "most"), [(0, 0.01), (0.03, 0.25)])
def test_latency_predicts_flows_from_tolls_and_counts(noise, most, rng, tmp_path):
    ends = [((0, 0), 1), ((0, 0), 2), (1, 3), (2, 3), (1, 2), (2, 1)]
    links = [(*link, {"latency": [time, 0, 0.05]}) for link, time in zip(ends, [1, 2, 2, 1, 0.2, 0.2])]
    city = rp.RoutingAgent(links, {((0, 0), 3): 10, (1, 3): 4}, noise=noise)
    seen = Random(low=0, high=2).interact(city, 60, seed=0)
    assert not hasattr(seen.domain, "function")
    test = rng.uniform(0, 2, (50, 6))
    truth = city.respond(test)
    for learner, bound in ((Latency(), most), (FCF(), 1.0)):
        rp.save(learner.learn(seen), tmp_path / "twin.json")
        twin = rp.load(tmp_path / "twin.json")
        assert isinstance(twin, rp.RoutingAgent)
        assert rms(twin.respond(test) - truth) < bound * rms(truth - truth.mean(axis=0))
        rp.testing.check_agent(twin, low=0, high=2, examples=3)


def test_contradicted_assumptions_get_a_warning(rng):
    x = rng.uniform(-1, 1, (500, 2))
    quartic = rp.Observations(choices=x, prices=np.sum(x**2, axis=1, keepdims=True) * x, kind="contract")
    with pytest.warns(rp.RevprefWarning, match="not separable"):
        rp.learners.Separable().learn(quartic)
    with pytest.warns(rp.RevprefWarning, match="less attractive"):
        FCF().learn(rp.Observations(choices=x + 2, prices=x + 2, kind="buyer"))


def test_a_validated_lambda_ignores_the_unit_of_money(rng):
    x = rng.uniform(1, 5, (40, 2))
    dollars, millions = (
        rp.learners.Regularized().learn(rp.Observations(prices=unit * 6 / (1 + x), choices=x, kind="buyer"))
        for unit in (1, 1e-6)
    )
    assert millions.gradient(x) * 1e6 == pytest.approx(dollars.gradient(x), rel=1e-4)


def test_smooth_learns_a_round_bowl_that_ridges_fit_badly(rng):
    def gradient(x):
        return x / np.sqrt(0.1 + np.sum(x**2, axis=1, keepdims=True))

    x, test = rng.uniform(-0.5, 0.5, (200, 2)), rng.uniform(-0.45, 0.45, (200, 2))
    twin = rp.learners.Smooth().learn(rp.Observations(prices=gradient(x), choices=x, kind="contract"))
    assert rms(twin.gradient(test) - gradient(test)) < 3e-4
