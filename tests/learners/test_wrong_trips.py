"""Calibration where the plan's trips are wrong, a counter is faulty, or tolls keep people at home."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref.learners import Latency
from revpref.traffic.fit_cautions import worse_than_plan
from revpref.traffic.linear_model import Belief, Prior, linear_model
from revpref.traffic.network import network_of
from revpref.traffic.variants import Variants
from tests.support import rms

NODES = list(itertools.product(range(3), range(4)))
LINKS = [(a, b) for a in NODES for b in NODES if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1]
PAIRS = list(itertools.permutations(range(12), 2))
TIMES = np.random.default_rng(0).uniform(1, 3, len(LINKS))
NO_TOLLS = np.zeros((3, len(LINKS)))


def grid(capacities=1, trips=1, **options):
    rows = zip(LINKS, TIMES, 90 * capacities * np.ones(len(LINKS)))
    links = [(NODES.index(a), NODES.index(b), {"free_flow_time": t, "capacity": c}) for (a, b), t, c in rows]
    return rp.RoutingAgent(links, dict(zip(PAIRS, 10 * trips * np.ones(len(PAIRS)))), **options)


PLAN = grid(np.random.default_rng(1).lognormal(0, 0.2, len(LINKS)))


def counts_of(truth, tolls=NO_TOLLS, every=1):
    counts = truth.respond(tolls) * np.random.default_rng(2).normal(1, 0.03, tolls.shape)
    counted = np.arange(len(LINKS)) % every == 0
    return rp.Observations(prices=tolls, choices=counts, kind="routing", domain=PLAN.domain, counted=counted)


def coverage(twin, truth):
    links, flows = rp.analysis.flows(twin, draws=60).links, truth.equilibrium().flows
    return np.mean((links["lower"] <= flows) & (flows <= links["upper"]))


def test_the_two_steps_give_the_posterior_of_the_whole_linear_model(rng):
    """Against one dense regression, in which errors in trips and misfit act alike at both sets of tolls."""
    variants = Variants(network_of(PLAN.domain), PLAN.function)
    centre, places = np.zeros(variants.size), variants.places
    outcomes = [variants.solve(centre, tolls, 1e-12) for tolls in rng.uniform(0, 1, (2, len(LINKS)))]
    slopes = [variants.slopes(centre, one.solved) for one in outcomes]
    precisions = rng.uniform(0.05, 0.2, (2, len(LINKS)))
    linear = linear_model(variants, precisions, lambda k: (slopes[k], outcomes[k].flows), False)
    sizes = {"growth_spread": 0.1, "trips_spread": 0.1, "misfit_spread": 0.02, "capacity_spread": 0.1}
    prior = Prior(np.tile([0.05, 0.5], (len(LINKS), 1)), 0.05, **sizes)
    rows = np.tile(linear.moved(np.eye(variants.size)).T, (2, 1, 1))
    rows[:, :, places.behaviour] = [one.spans @ one.mix for one in slopes]
    errors = rng.normal(0, 5, precisions.shape)
    design = np.vstack(rows * np.sqrt(precisions)[..., None]) * prior.deviations(variants)
    covariance = np.linalg.inv(np.eye(variants.size) + design.T @ design)
    expected = -prior.deviations(variants) * (covariance @ design.T @ (errors * np.sqrt(precisions)).ravel())

    means = np.average(errors, axis=0, weights=precisions)
    gradient = np.einsum("kl,klp->p", precisions * (errors - means), rows[:, :, places.behaviour])
    belief = Belief(linear, prior, 1.0)
    assert belief.step(centre, gradient, means) == pytest.approx(expected, abs=1e-8)
    assert belief.variances() == pytest.approx(covariance.diagonal()[places.behaviour], abs=1e-8)
    spreads = prior.deviations(variants) * np.sqrt(covariance.diagonal())
    assert belief.draws(8000, rng).std(axis=0) == pytest.approx(spreads, rel=0.06)


def test_a_growth_is_found_and_the_adjusted_trips_are_returned():
    truth = grid(trips=1.2)
    fitted = rp.analysis.calibrate(PLAN, counts_of(truth, every=2), holdout=0)
    assert fitted.trips["trips"].sum() == pytest.approx(1.2 * fitted.trips["plan"].sum(), rel=0.025)
    assert fitted.trips["trips"].tolist() == [trip[2] for trip in fitted.twin.domain.demand]
    assert coverage(fitted.twin, truth) > 0.8 and not fitted.twin.cautions


def test_wrong_pairs_are_sized_and_stay_inside_the_intervals(here):
    truth = grid(trips=np.random.default_rng(4).lognormal(0, 0.5, len(PAIRS)))
    twin = Latency(prior=PLAN).learn(seen := counts_of(truth))
    with pytest.warns(rp.RevprefWarning):
        held = Latency(prior=PLAN, trips_spread=0).learn(seen)
    flows = truth.equilibrium().flows
    assert rms(twin.equilibrium().flows - flows) < 0.8 * rms(held.equilibrium().flows - flows)
    assert 0.25 < twin.diagnostics["trips_spread"] < 0.8 and coverage(twin, truth) > 0.8
    assert held.domain.demand == PLAN.domain.demand
    rp.save(twin, "twin.json")
    pd.testing.assert_frame_equal(*(rp.analysis.flows(one, draws=20).links for one in (twin, rp.load("twin.json"))))


def test_exact_counts_that_balance_do_not_hide_a_growth():
    """Every trip has its way back, so more of all still balance at each node."""
    seen = replace(grid(trips=1.2).observe(NO_TOLLS), domain=PLAN.domain)
    assert Latency(prior=PLAN).learn(seen).diagnostics["trips_growth"] == pytest.approx(0.2, abs=0.02)


def test_a_counter_that_disagrees_is_named_and_does_not_bend_the_twin():
    seen = counts_of(grid())
    with pytest.warns(rp.RevprefWarning, match=f"counts on {seen.goods[12]} .* disagree"):
        twin = Latency(prior=PLAN).learn(replace(seen, choices=seen.choices * np.where(np.arange(34) == 12, 0.4, 1)))
    assert len(twin.cautions) == 1 and twin.cautions[0].count("->") == 1
    assert twin.equilibrium().flows[12] == pytest.approx(grid().equilibrium().flows[12], rel=0.1)


def test_counts_of_other_hours_are_a_caution_that_tolls_repeat():
    roads = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
    counts = pd.DataFrame({"link": ["a->b", "a->b#2"], "count": [16, 14]})
    with pytest.warns(rp.RevprefWarning, match="need 3 times the plan's trips"):
        twin = rp.analysis.calibrate(rp.RoutingAgent(roads, {("a", "b"): 10}), counts, holdout=0, noise=0.02).twin
    with pytest.warns(rp.RevprefWarning, match="same hours|no tolls"):
        assert rp.analysis.tolls(twin, high=2, draws=20).cautions == twin.cautions


def test_only_a_clear_loss_to_the_plan_is_a_caution(rng):
    plan = rng.uniform(5, 15, 12)
    assert "worse than the plan" in worse_than_plan(2 * plan, plan)
    assert not worse_than_plan(np.r_[100, plan[1:]], plan) and not worse_than_plan(1.1 * plan, plan)


@pytest.fixture(scope="module")
def tolls():
    return np.linspace(0, 2, 4)[:, None] * np.random.default_rng(4).random((4, len(LINKS)))


def test_an_elasticity_is_learned_from_tolled_counts_and_tolls_raise_welfare(tolls, here):
    truth = grid(elasticity=-0.5)
    rp.save(Latency(prior=PLAN).learn(counts_of(truth, tolls)), "twin.json")
    twin = rp.load("twin.json")
    assert twin.elasticity == pytest.approx(-0.5, abs=3 * twin.diagnostics["elasticity_error"])
    assert twin.diagnostics["elasticity_error"] < 0.05
    chosen = rp.analysis.tolls(twin, high=4, only=[list(twin.goods[:20])], draws=20)
    gained = rp.analysis.flows(truth, chosen.links["toll"].to_numpy()).totals["estimate"]
    assert (
        gained["welfare"] > 0.8 * rp.analysis.tolls(truth, high=4, only=[twin.goods[:20]]).totals["estimate"]["welfare"]
    )
    assert chosen.totals["lower"]["stay_home"] < gained["stay_home"] < chosen.totals["upper"]["stay_home"]


def test_fixed_trips_stay_fixed_and_a_wrong_stated_elasticity_is_a_caution(tolls):
    seen = counts_of(grid(), tolls)
    assert Latency(prior=PLAN).learn(seen).elasticity == 0
    with pytest.warns(rp.RevprefWarning, match="not the stated|much further"):
        twin = Latency(prior=PLAN, elasticity=-0.5).learn(seen)
    assert twin.elasticity == -0.5 and "not the stated -0.5" in twin.cautions[-1]
    with pytest.raises(rp.RevprefError, match="no round has a toll"):
        Latency(prior=PLAN, elasticity="learn").learn(counts_of(grid()))


@pytest.mark.parametrize("trips_spread", [None, 0])
def test_one_counter_that_the_roads_can_explain_blames_nothing_else(trips_spread, rng):
    def roads(first, second, **options):
        links = [("a", "b", {"latency": [1, first]}), ("a", "b", {"latency": [2, second]})]
        return rp.RoutingAgent(links, {("a", "b"): 3}, **options)

    seen = roads(1, 1, noise=0.02, counted=["a->b"]).observe(rng.random((20, 2)), seed=0)
    twin = Latency(prior=roads(1.4, 0.8), trips_spread=trips_spread).learn(seen)
    assert twin.respond([0, 0])[0] == pytest.approx(2, abs=0.05) and not twin.cautions


@pytest.mark.parametrize("factor", [3, 10])
def test_a_few_counters_show_that_the_trips_are_for_other_hours(factor, write):
    links = write("links.csv", "from,to,free_flow_time,capacity\na,b,4,900\nb,c,4,900\nd,c,4,900\n")
    plan = rp.analysis.read_network(links, write("trips.csv", "origin,destination,trips\na,c,400\nd,c,200\n"))
    counts = pd.DataFrame({"link": ["a->b", "b->c", "d->c"], "count": factor * np.array([410, 395, 200])})
    with pytest.warns(rp.RevprefWarning, match="times the plan's trips"):
        twin = rp.analysis.calibrate(plan, counts, holdout=0).twin
    assert twin.diagnostics["trips_growth"] == pytest.approx(factor - 1, rel=0.05)


def test_counters_on_one_route_do_not_pass_its_loss_off_as_fewer_trips():
    def town(time):
        roads = [("a", "b", time), ("b", "c", time), ("a", "d", 5.0), ("d", "c", 5.0), ("e", "f", 5.0)]
        links = [(tail, head, {"free_flow_time": minutes, "capacity": 1000}) for tail, head, minutes in roads]
        return rp.RoutingAgent(links, {("a", "c"): 1500, ("e", "f"): 500})

    truth = town(5.9).respond(np.zeros(5))
    counts = pd.DataFrame({"link": ["a->b", "b->c"], "count": truth[:2]})
    twin = rp.analysis.calibrate(town(5.0), counts, holdout=0).twin
    assert twin.respond(np.zeros(5)) == pytest.approx(truth, rel=0.02)
