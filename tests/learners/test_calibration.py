import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import revpref as rp
from revpref.learners import Latency
from revpref.traffic.linear_model import linear_model
from revpref.traffic.network import network_of
from revpref.traffic.variants import Variants
from tests.support import rms

TIMES = {"wn": 10, "ne": 11, "ws": 12, "se": 10, "wc": 4, "ce": 4, "nc": 3, "cs": 3}
CAPACITIES = np.array([30, 30, 35, 25, 14, 12, 10, 10])
TRIPS = {("w", "e"): 60, ("n", "s"): 12, ("n", "e"): 15}
ERRORS = np.array([1.3, 0.8, 1, 0.8, 1.3, 1.2, 0.9, 1.1])
TOLLS = np.random.default_rng(0).uniform(0, 4, (30, 8))
CORDON = [["w->c", "n->c"]]


def town(factors=1, trips=TRIPS, **options):
    rows = zip(TIMES.items(), CAPACITIES * factors)
    return rp.RoutingAgent([(*ends, {"free_flow_time": t, "capacity": c}) for (ends, t), c in rows], trips, **options)


def error(model, truth=None):
    flows = (truth or town()).respond(TOLLS[20:])
    return rms(model.respond(TOLLS[20:]) - flows) / rms(flows)


@pytest.fixture(scope="module")
def twin():
    seen = town(noise=0.03, counted=["w->c", "c->e", "w->n", "c->s"]).observe(TOLLS[:12], seed=0)
    assert np.isnan(seen.choices).sum() == 4 * 12
    return Latency(prior=town(ERRORS), trips_spread=0).learn(seen)


@pytest.mark.parametrize("symmetric", [False, True])
def test_derivatives_agree_with_differences(symmetric, rng):
    """Where two forks are alike, the solver needs only two of the four routes, yet each fork can shift alone."""
    forks = rp.RoutingAgent([(*ends, {"latency": [1, 1]}) for ends in ("ab", "ab", "bc", "bc")], {("a", "c"): 4})
    city, tolls = (forks, np.zeros(4)) if symmetric else (town(), TOLLS[0])
    variants = Variants(network_of(city.domain), city.function)
    moving = np.arange(variants.size) < variants.places.trips.stop
    moving[variants.places.elasticity] = False
    point = rng.normal(0, 0.1 * (not symmetric), variants.size) * moving
    outcome = variants.solve(point, tolls, 1e-14)
    slopes = variants.slopes(point, outcome.solved), outcome.flows
    linear = linear_model(variants, np.ones((1, len(tolls))), lambda _: slopes, False)
    steps = np.eye(variants.size)[moving]
    ahead, behind = (
        np.array([variants.solve(point + step, tolls, 1e-14).flows for step in size * steps]) for size in (1e-5, -1e-5)
    )
    assert linear.moved(steps) == pytest.approx((ahead - behind) / 2e-5, abs=1e-3)


def test_a_few_noisy_counters_mend_the_plan(twin):
    assert error(twin) < 0.025 < 0.1 < error(town(ERRORS))
    assert twin.diagnostics["count_noise"] == pytest.approx(0.03, rel=0.35)


def test_intervals_hold_the_truth_and_survive_storage(twin, here):
    forecast, flows = rp.analysis.flows(twin, TOLLS[25], confidence=0.98), town().respond(TOLLS[25])
    assert np.all((forecast.links["lower"] <= flows + 1e-6)[:7]) and np.all(flows - 1e-6 <= forecast.links["upper"])
    assert forecast.links["lower"][7] < 1.02 * flows[7]  # By chance, this link's counts average 2% too high.
    assert (forecast.links["upper"] - forecast.links["lower"])[0] < 0.25 * flows[0]
    _, lower, upper = forecast.totals.loc["travel_time"]
    assert lower < town().total_latency(flows) < upper
    rp.save(twin, "twin.json")
    for copy in (rp.load("twin.json"), pickle.loads(pickle.dumps(twin))):
        pd.testing.assert_frame_equal(rp.analysis.flows(copy, TOLLS[25], confidence=0.98).links, forecast.links)


def test_an_interval_matches_the_closed_form_where_the_counts_decide():
    """Four counts with errors of 2% fix a flow of 50 to 0.5, if the plan says little."""
    roads = rp.RoutingAgent(
        [("a", "b", {"free_flow_time": 1, "capacity": 30})] * 2, {("a", "b"): 100}, counted=["a->b"]
    )
    twin = Latency(prior=roads, spread=0.08, noise=0.02, trips_spread=0).learn(roads.observe(np.zeros((4, 2))))
    links = rp.analysis.flows(twin, draws=1000).links
    assert (links["upper"] - links["lower"])[0] == pytest.approx(2 * 1.645 * 0.5, rel=0.25)


@pytest.mark.parametrize("large", [False, True])
def test_exact_counts_give_exact_flows(large, monkeypatch):
    if large:
        monkeypatch.setattr("revpref.traffic.learner.SMALL_LINKS", 0)
        monkeypatch.setattr("revpref.traffic.count_fit.SMALL_LINKS", 0)
    opening = np.eye(8)[[2]] * 6  # Only such a toll sends anyone from w to e by both c and s.
    seen = town().observe(np.vstack([TOLLS[:11], opening, 1.5 * opening]))
    assert error(Latency(prior=town(ERRORS)).learn(seen)) < (2e-3 if large else 1e-4)


def test_a_route_that_was_never_used_stays_in_doubt():
    links = rp.analysis.flows(Latency(prior=town(ERRORS)).learn(town().observe(TOLLS[:12])), TOLLS[25]).links
    assert links["lower"][7] - 1e-6 <= town().respond(TOLLS[25])[7] == pytest.approx(12) and links["upper"][7] > 13


def test_without_a_plan_noisy_counts_on_some_links_will_do():
    seen = town(noise=0.02, counted=["w->c", "c->e", "w->n", "c->s"]).observe(TOLLS[:20], seed=0)
    assert error(Latency(powers=[4]).learn(seen)) < 0.03


def test_untolled_counts_scale_the_demand_and_a_broken_counter_does_little_harm():
    grown = town(trips={pair: trips * (1.25 if pair[0] == "w" else 0.9) for pair, trips in TRIPS.items()}, noise=0.01)
    counts = grown.observe(np.zeros((10, 8)), seed=0).choices
    counts[3, 4] = 0
    seen = rp.Observations(prices=0 * counts, choices=counts, kind="routing", domain=town().domain)
    twin = Latency(prior=town(), demand_spread=0.2).learn(seen)
    assert [trip[2] for trip in twin.domain.demand] == pytest.approx(
        [trip[2] for trip in grown.domain.demand], rel=0.02
    )


def test_a_plan_may_list_its_links_in_another_order_or_as_code(twin):
    seen = town(noise=0.03, counted=["w->c", "c->e", "w->n", "c->s"]).observe(TOLLS[:12], seed=0)
    links = [
        (*ends, {"latency": lambda v, t=time, c=capacity: t * (1 + 0.15 * (v / c) ** 4)})
        for (ends, time), capacity in zip(TIMES.items(), CAPACITIES * ERRORS)
    ]
    assert error(Latency(prior=rp.RoutingAgent(links[::-1], TRIPS), trips_spread=0).learn(seen), twin) < 0.01


def test_the_next_counter_goes_where_nothing_is_known():
    links = [(*ends, {"free_flow_time": 1, "capacity": 10}) for ends in ("ab", "ab", "bc", "bc", "cd")]
    plan = rp.RoutingAgent(links, {("a", "d"): 30}, counted=["a->b"])
    twin = Latency(prior=plan, noise=0.01, trips_spread=0).learn(
        plan.observe([[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, 1, 0, 0, 0]])
    )
    advice = rp.analysis.counters(twin, count=1, draws=40)
    assert advice["link"][0].startswith("b->c") and advice["removed"][0] > 0.9
    assert rp.analysis.flows(twin, draws=20).links["identified"].tolist() == [True, True, False, False, False]


def test_a_cordon_toll_gains_nearly_all_that_it_can(twin):
    def time(toll):
        return town().total_latency(town().respond(toll * np.isin(list(TIMES), ["wc", "nc"])))

    best = min(map(time, np.linspace(0, 15, 31)))
    tolls = rp.analysis.tolls(twin, high=15, only=CORDON, draws=30).links.set_index("link")["toll"]
    assert tolls["w->c"] == tolls["n->c"] > 0 == tolls.drop(CORDON[0]).max()
    assert time(0) - time(tolls["w->c"]) > 0.9 * (time(0) - best)


def test_a_principal_that_cannot_show_a_gain_ends_on_no_tolls():
    """Two roads are alike, so any toll on one is a loss. The plan thinks otherwise, and the counter is no help."""

    def roads(time, **options):
        links = [("a", "b", {"free_flow_time": t, "capacity": 10}) for t in (time, 10)]
        return rp.RoutingAgent([*links, ("b", "c", {"latency": 1})], {("a", "c"): 25}, **options)

    principal = rp.principals.Optimizing(learner=Latency(prior=roads(9.8)), low=0, high=3, only=["a->b"], explore=3)
    with pytest.warns(rp.RevprefWarning, match="ends on no tolls: .*also allow a loss"):
        seen = principal.interact(roads(10, noise=0.05, counted=["b->c"]), 4, seed=0)
    assert not seen.prices[-1].any()


def test_a_principal_opens_a_route_that_no_one_has_used():
    """The bypass draws traffic only at a toll above 2.6."""
    from revpref.core.prices import price_box
    from revpref.traffic.twin import most_telling

    links = [("a", "b", {"free_flow_time": 1, "capacity": 10}), ("a", "b", {"latency": 6})]
    city = rp.RoutingAgent(links, {("a", "b"): 20})
    twin = Latency(prior=city, noise=0.02).learn(city.observe([[0, 0]] * 3))
    tolls = most_telling(twin, price_box(0, 5, ["a->b"], twin.goods), np.zeros(2), np.random.default_rng(0))
    assert tolls[0] > brentq(lambda toll: 1 + 0.15 * 2**4 + toll - 6, 0, 5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: town(counted=["w->x"]), 'no link "w->x"'),
        (lambda: town(counted=[]), "no link has a counter"),
        (lambda: Latency(prior="plan.csv"), "routing agent"),
        (lambda: Latency().learn(town().observe(np.zeros((3, 8)))), "give a prior"),
        (
            lambda: Latency(prior=rp.RoutingAgent([(1, 2, {"latency": 1})], {(1, 2): 1})).learn(
                town().observe(TOLLS[:2])
            ),
            "another network",
        ),
        (
            lambda: Latency(prior=rp.RoutingAgent([(1, 2, {"latency": 1})] * 8, {(1, 2): 1})).learn(
                town().observe(TOLLS[:2])
            ),
            "has no link",
        ),
        (lambda: rp.analysis.counters(town()), "only a twin"),
    ],
)
def test_errors_name_their_cause(make, message):
    with pytest.raises(rp.RevprefError, match=message):
        make()
