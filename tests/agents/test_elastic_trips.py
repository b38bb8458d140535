"""Trips that fall with their cost."""

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.optimize import brentq, minimize

import revpref as rp
from revpref.core.agents.base import model_of
from revpref.traffic.tolls import saving_per_toll

TWO_ROADS = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
AS_CODE = [("a", "b", {"latency": lambda v: 1 + v}), ("a", "b", {"latency": lambda v: 2 + v})]
TIMES = {"wn": 10, "ne": 11, "ws": 12, "se": 10, "wc": 4, "ce": 4, "nc": 3, "cs": 3}
TRIPS = {("w", "e"): 60, ("n", "s"): 12, ("n", "e"): 15, ("w", "s"): 9}


def town(elasticity=-0.6, **options):
    links = [(*ends, {"free_flow_time": time, "capacity": 3 * time}) for ends, time in TIMES.items()]
    return rp.RoutingAgent(links, TRIPS, elasticity=elasticity, **options)


@pytest.mark.parametrize("links", [TWO_ROADS, AS_CODE])
def test_two_roads_match_the_closed_form(links):
    """Untolled, 3 trips cost 3. With tolls 2 and 1.5 they make 2 c - 6.5 = 9 / c trips, so c solves a quadratic."""
    cost = (6.5 + np.sqrt(6.5**2 + 72)) / 4
    city = rp.RoutingAgent(links, {("a", "b"): 3}, elasticity=-1)
    solved = city.equilibrium([2, 1.5])
    assert solved.flows == pytest.approx([cost - 3, cost - 3.5], rel=1e-8)
    assert solved.trips == pytest.approx([9 / cost], rel=1e-8) and solved.gap <= 1e-10
    assert city.respond([0, 0]) == pytest.approx([2, 1])


@pytest.mark.parametrize("elasticity", [-0.01, -0.3, -5])
@pytest.mark.parametrize("toll", [-0.5, 0.2, 1000])
def test_one_road_matches_a_root_finder(elasticity, toll):
    road = rp.RoutingAgent([("a", "b", {"latency": [1, 0, 0, 0, 2]})], {("a", "b"): 1}, elasticity=elasticity)
    log_trips = brentq(lambda x: x - elasticity * np.log((1 + 2 * np.exp(4 * x) + toll) / 3), -60, 5, xtol=1e-14)
    assert road.respond([toll]) == pytest.approx([np.exp(log_trips)], rel=1e-7)


def test_every_pair_is_on_its_curve_at_its_cheapest_route(rng):
    import networkx as nx

    def cheapest(tolls):
        costs = city.travel_times(city.respond(tolls)) + tolls
        graph = nx.DiGraph([(*ends, {"weight": cost}) for ends, cost in zip(TIMES, costs)])
        return np.array([nx.dijkstra_path_length(graph, *trip[:2]) for trip in city.domain.demand]), costs

    city, tolls = town(), rng.uniform(0, 9, 8)
    (after, costs), before = cheapest(tolls), cheapest(0 * tolls)[0]
    solved = city.equilibrium(tolls)
    assert solved.trips == pytest.approx([trip[2] for trip in city.domain.demand] * (after / before) ** -0.6, rel=1e-7)
    assert solved.flows @ costs == pytest.approx(solved.trips @ after, rel=1e-9)
    rp.testing.check_agent(city, low=0, high=5)


@pytest.mark.parametrize("elasticity", [-0.4, -1])
def test_surplus_is_the_area_beside_demand_and_welfare_adds_revenue(elasticity, rng):
    city, tolls = town(elasticity), rng.uniform(0, 9, 8)
    forecast = rp.analysis.flows(city, tolls)
    totals, pairs = forecast.totals["estimate"], forecast.trips
    way = [rp.analysis.flows(city, share * tolls).trips for share in np.linspace(0, 1, 30)]
    lost = trapezoid([step["trips"] for step in way], [step["cost"] for step in way], axis=0).sum()
    assert totals["surplus"] == pytest.approx(-lost, rel=1e-3)
    assert totals["surplus"] == pytest.approx(pairs["surplus"].sum())
    assert totals["welfare"] == pytest.approx(totals["surplus"] + city.respond(tolls) @ tolls)
    assert totals["stay_home"] == pytest.approx(96 - city.equilibrium(tolls).trips.sum()) == pairs["stay_home"].sum()


@pytest.mark.parametrize("behaviour", ["selfish", "shipper"])
def test_the_slope_of_welfare_agrees_with_differences(behaviour, rng):
    city, tolls = town(behaviour=behaviour), rng.uniform(0, 3, 8)
    model = model_of(city)
    slope = saving_per_toll(model.network, city.function, model.equilibrium(tolls), tolls, behaviour == "shipper")
    ahead, behind = (model.payoffs(0 * tolls, tolls + step * np.eye(8)) for step in (1e-3, -1e-3))
    assert slope == pytest.approx((ahead - behind) / 2e-3, abs=1e-3)


def test_the_best_toll_is_pigous_and_does_not_empty_the_road():
    """Time 1 + v and trips 12 / c: the last trip is worth its marginal cost where 12 / v = 1 + 2 v."""
    road = rp.RoutingAgent([("a", "b", {"latency": [1, 1]})], {("a", "b"): 3}, elasticity=-1)
    best = (np.sqrt(97) - 1) / 4
    assert rp.analysis.tolls(road, high=100).links[["toll", "flow"]].to_numpy()[0] == pytest.approx([best, best])


def test_the_best_tolls_on_some_links_match_a_search():
    def loss(two):
        return -rp.analysis.flows(town(), dict(zip(only, two))).totals.loc["welfare", "estimate"]

    only = ["w->c", "c->e"]
    searched = minimize(loss, [5, 5], method="Nelder-Mead", bounds=[(0, 30)] * 2, tol=1e-2)
    assert rp.analysis.tolls(town(), high=30, only=only).totals.loc["welfare", "estimate"] >= -searched.fun - 1e-2 > 0


def test_a_scenario_states_the_elasticity_and_its_payoff_is_welfare():
    network = [{"from": "a", "to": "b", "latency": [1, 1]}]
    city = {"type": "routing", "network": network, "trips": [["a", "b", 3]], "elasticity": -1}
    principal = {"type": "fixed", "agent": "city", "prices": [4]}
    results = rp.run({"agents": {"city": city}, "principals": {"mayor": principal}, "rounds": 1})
    trips = (np.sqrt(73) - 5) / 2
    payoff = results.scores.query("metric == 'payoff'")["value"].item()
    assert results.observations["quantity"].item() == pytest.approx(trips)
    assert payoff == pytest.approx(-trips * (1 + trips) - 12 * np.log(3 / trips))


def test_the_elasticity_is_stored_and_a_free_trip_stays_fixed(here):
    links = [*TWO_ROADS, ("c", "d", {"latency": 0})]
    rp.save(rp.RoutingAgent(links, {("a", "b"): 3, ("c", "d"): 5}, elasticity=-1), "city.json")
    assert rp.load("city.json").respond([2.5, 9, 1]) == pytest.approx([(np.sqrt(48.25) - 3.5) / 2, 0, 5])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: town(0.3), "elasticity"),
        (lambda: rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 1}, elasticity=-1).respond([-1]), "free"),
    ],
)
def test_errors_name_their_cause(make, message):
    with pytest.raises(rp.RevprefError, match=message):
        make()
