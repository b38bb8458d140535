"""Cities that differ from their planner's model. This uses only what every release has."""

import numba
import numpy as np
from common import city
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import revpref as rp

WORLDS = ("right trips", "15% more trips", "wrong pairs", "logit drivers")
LOGIT_SCALE = 0.1  # Of the mean trip's cost.


def rebuilt(model, capacities=1.0, trips=1.0, **options):
    """Return the same city with its capacities and its pairs' trips multiplied."""
    latencies, domain = model.function, model.domain
    times, delays = latencies.coefficients.T
    shares = np.divide(delays, times, out=np.zeros(len(times)), where=times > 0)
    links = [
        (*ends, {"free_flow_time": time, "b": b, "power": power, "capacity": capacity})
        for ends, time, b, power, capacity in zip(
            domain.links, times, shares, latencies.powers[:, 1], latencies.capacities * capacities
        )
    ]
    factors = np.broadcast_to(trips, len(domain.demand))
    demand = [(origin, end, amount * factor) for (origin, end, amount), factor in zip(domain.demand, factors)]
    return rp.RoutingAgent(links, demand, zones=domain.zones, **options)


@numba.njit
def _dial_loading(orders, efficient, origins, arrivals, tails, heads, likelihoods):
    """Dial's (1971) logit over the routes on which every link leads further from the origin."""
    flows = np.zeros(len(tails))
    for k, origin in enumerate(origins):
        links = orders[k][efficient[k][orders[k]]]
        weights = np.zeros(arrivals.shape[1])
        weights[origin] = 1
        for link in links:
            weights[heads[link]] += weights[tails[link]] * likelihoods[link]
        through = arrivals[k].copy()
        for link in links[::-1]:
            flow = through[heads[link]] * weights[tails[link]] * likelihoods[link] / weights[heads[link]]
            flows[link] += flow
            through[tails[link]] += flow
    return flows


class LogitDrivers:
    """A stochastic user equilibrium, by the method of successive averages."""

    def __init__(self, model):
        self.model, self.total_latency = model, model.total_latency
        nodes = {node: k for k, node in enumerate(dict.fromkeys(np.ravel(model.domain.links).tolist()))}
        self.tails, self.heads = np.array([[nodes[a], nodes[b]] for a, b in model.domain.links]).T
        self.barred = np.isin(self.tails, [nodes[zone] for zone in model.domain.zones])
        trips = np.zeros((len(nodes), len(nodes)))
        for origin, destination, amount in model.domain.demand:
            trips[nodes[origin], nodes[destination]] = amount
        self.origins = np.flatnonzero(trips.any(axis=1))
        self.arrivals = trips[self.origins]
        self.scale = LOGIT_SCALE * model.total_latency(model.equilibrium().flows) / trips.sum()

    def respond(self, tolls):
        return np.array([self._flows(row) for row in tolls])

    def _flows(self, tolls):
        flows = self.model.respond(tolls)
        costs, size = self.model.gradient(flows) + tolls + 1e-9, self.arrivals.shape[1]
        orders, efficient = [], []
        for origin in self.origins:
            usable = ~self.barred | (self.tails == origin)
            graph = sparse.csr_array((costs[usable], (self.tails[usable], self.heads[usable])), shape=(size, size))
            distances = dijkstra(graph, indices=origin)
            orders.append(np.argsort(distances[self.tails]))
            efficient.append(usable & (distances[self.tails] < distances[self.heads]))
        routes = np.array(orders), np.array(efficient), self.origins, self.arrivals, self.tails, self.heads
        for step in range(1000):
            likelihoods = np.exp(-(self.model.gradient(flows) + tolls) / self.scale)
            flows = flows + (_dial_loading(*routes, likelihoods) - flows) / (10 + step / 10)
        return flows


def counted_days(truth, plan, tolls, rng, share=0.4, noise=0.05):
    """Return noisy counts on a share of the links, with the plan's trips as their domain."""
    links = plan.domain.dimension
    distinct, day = np.unique(tolls, axis=0, return_inverse=True)
    counts = truth.respond(distinct)[day.ravel()] * rng.lognormal(-(noise**2) / 2, noise, tolls.shape)
    counted = rng.permutation(links) < round(share * links)
    return rp.Observations(prices=tolls, choices=counts, kind="routing", domain=plan.domain, counted=counted)


def trial(name, world, seed, highest_toll):
    """Return the truth, the plan, three days' counts, and the tolls to forecast at."""
    model, rng = city(name), np.random.default_rng([seed, 27])
    links, pairs = model.domain.dimension, len(model.domain.demand)
    plan = rebuilt(model, capacities=rng.lognormal(0, 0.25, links))
    factors = {"15% more trips": 1.15, "wrong pairs": rng.lognormal(0, 0.5, pairs)}
    truth = LogitDrivers(model) if world == "logit drivers" else rebuilt(model, trips=factors.get(world, 1.0))
    tolls = highest_toll * rng.random((4, links))
    return truth, plan, counted_days(truth, plan, tolls[:3], rng), tolls[3]
