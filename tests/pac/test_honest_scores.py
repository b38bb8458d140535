"""A score that cannot be computed honestly is left out with its reason."""

from dataclasses import replace

import numpy as np
import pytest

import revpref as rp
from tests.support import SCENARIO

BOX = rp.Box([0, 0], [10, 10])
SMOOTH = rp.Buyer(rp.functions.Log([6, 4]), BOX)
PLANES = rp.functions.PiecewiseLinear([[4, 4], [0.5, 3.5], [3.5, 0.5], [0.2, 0.2]], [0, 8, 8, 18], shape="concave")
KINKED = rp.Buyer(PLANES, BOX)
PLAYERS = """
import revpref as rp

class Echo(rp.Buyer):
    domain = rp.Box([0, 0], [10, 10])

    def respond(self, prices):
        return [6 / prices[0] - 1, 4 / prices[1] - 1]

class Mute(Echo):
    def respond(self, prices):
        raise rp.SolverError("it has no answer")

class Guess(rp.learners.Learner):
    def __init__(self, mute=False):
        self.mute = mute

    def learn(self, observations):
        return Mute() if self.mute else Echo()
"""


def only(method, agent, base=rp.Buyer, **attributes):
    methods = {method: lambda self, *given: getattr(agent, method)(*given)}
    return type("Own", (base,), {"domain": agent.domain} | methods | attributes)()


@pytest.fixture
def prices(rng):
    return rng.uniform(1, 3, (30, 2))


def test_a_smooth_truth_that_only_responds_is_scored_in_full(prices):
    twin = rp.Buyer(rp.functions.Log([6.5, 4]), BOX)
    expected = rp.pac.score(twin, SMOOTH, prices)
    for truth in (only("respond", SMOOTH), only("value", SMOOTH)):
        found = rp.pac.score(twin, truth, prices)
        assert (found.gradient_rmse, found.draws) == pytest.approx((expected.gradient_rmse, 30), rel=1e-5)


def test_an_exact_twin_is_not_blamed_for_kinks_that_the_truth_does_not_name(prices):
    assert rp.pac.score(KINKED, only("value", KINKED), prices[:2]).gradient_rmse < 1e-4
    with pytest.warns(rp.RevprefWarning, match="gradients are not scored .* kinks"):
        found = rp.pac.score(KINKED, only("respond", KINKED), prices[:5])
    assert found.draws == 0 and np.isnan(found.miss_rate) and found.response_rmse < 1e-5


def test_the_same_holds_for_consumers_and_markets(prices):
    person = rp.Consumer(rp.functions.Leontief([1, 2]), budget=9)
    market = rp.Market([KINKED, KINKED])
    for twin, truth in ((person, only("respond", person, rp.Consumer, budget=9)), (market, market)):
        with pytest.warns(rp.RevprefWarning, match="kinks"):
            assert not rp.pac.score(twin, truth, prices[:5]).gradient_rmse > 1e-6


def test_a_twin_that_only_responds_is_scored_on_its_choices(prices):
    twin = only("respond", rp.Buyer(rp.functions.Log([7, 4]), BOX))
    with pytest.warns(rp.RevprefWarning, match="gradients are not scored: Own only responds"):
        found = [rp.pac.score(twin, SMOOTH, prices), rp.pac.certify(twin, SMOOTH.observe(prices))]
    for one in found:
        assert one.response_rmse == pytest.approx(np.sqrt(np.mean(prices[:, 0] ** -2)))
        assert one.draws == 0 and np.isnan(one.gradient_rmse)


def test_no_twin_ends_a_study(write):
    write("players.py", PLAYERS)
    learners = '  echo: {type: "players.py:Guess"}\n  mute: {type: "players.py:Guess", mute: true}\n'
    study = SCENARIO.replace("rounds: 12", f"{learners}rounds: 12") + "pac: {echo: {certificate: 5, needed_size: true}}"
    with pytest.warns(rp.RevprefWarning) as warned:
        scores = rp.run(write("study.yaml", study), "out").scores.query("round == 12").set_index(["learner", "metric"])
    assert scores.value["echo", "response_rmse"] < 1e-9 < scores.value["paper", "gradient_rmse"]
    assert np.isnan([scores.value["echo", "gradient_rmse"], scores.value["mute", "response_rmse"]]).all()
    assert any("choices are not scored: it has no answer" in str(one.message) for one in warned)


def test_gradients_that_are_right_only_thanks_to_kinks_get_a_note(rng):
    truth = rp.Buyer(rp.functions.PiecewiseLinear.random(2, seed=3, shape="concave"), BOX)
    low, high = truth.function.slopes.min(axis=0), truth.function.slopes.max(axis=0)
    twin = rp.learners.FCF().learn(truth.observe(rng.uniform(low, high, (20, 2))))
    with pytest.warns(rp.RevprefWarning, match="gradient scores say little"):
        found = rp.pac.score(twin, truth, rng.uniform(low, high, (200, 2)))
    assert found.gradient_rmse < 0.1 * found.response_rmse


def roads(slope, **options):
    latencies = [[1, slope], [2, 1], [1.5, 1]]
    return rp.RoutingAgent([("a", "b", {"latency": latency}) for latency in latencies], {("a", "b"): 9}, **options)


def test_uncounted_links_are_left_out(rng):
    truth, twin = roads(1, counted=["a->b", "a->b#2"]), roads(1.2)
    seen = truth.observe(rng.uniform(0, 1, (20, 3)))
    missed = np.linalg.norm((twin.respond(seen.prices) - truth.respond(seen.prices))[:, :2], axis=1)
    certificate = rp.pac.certify(twin, seen)
    for found in (rp.pac.score(twin, truth, seen), certificate):
        assert found.response_rmse == pytest.approx(np.sqrt(np.mean(missed**2)))
    assert certificate.gradient_rmse == pytest.approx(0.2 * np.sqrt(np.mean(seen.choices[:, 0] ** 2) / 2))
    assert rp.pac.certify(truth, seen).miss_rate == 0
    with pytest.warns(rp.RevprefWarning, match="no round has enough counts"):
        assert np.isnan(rp.pac.certify(twin, roads(1, counted=["a->b"]).observe(seen.prices)).miss_rate_upper)


def test_rounds_with_a_good_off_sale_are_left_out(prices):
    available = np.arange(60).reshape(30, 2) > 0
    seen = SMOOTH.observe(prices)
    seen = replace(seen, prices=prices * available, choices=seen.choices * available, available=available)
    with pytest.warns(rp.RevprefWarning, match="1 round not scored"):
        assert rp.pac.certify(SMOOTH, seen).response_rmse < 1e-9
