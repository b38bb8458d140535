"""check_agent over 50 seeds: narrow faults caught, and false alarms on families, networks, subclasses and twins.

Name the parts to run: narrow, alarms. By default both are run.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.special import softmax

import revpref as rp
from revpref import functions, learners, principals
from revpref.core.functions.base import shapes_of

FAMILIES = [getattr(functions, name) for name in functions.__all__ if name != "Function"]


class Shopper(rp.Buyer):
    domain, weights = rp.Box([0, 0], [10, 10]), np.array([6.0, 4.0])

    def respond(self, prices):
        return np.clip(self.weights / prices - 1, 0, 10)


class Explained(Shopper):
    def value(self, x):
        return self.weights @ np.log1p(x)


class Charmed(Shopper):
    def respond(self, prices):
        return super().respond(prices) * np.where(np.round(100 * prices) % 100 >= 95, 1.1, 1)


class Rising(Shopper):
    def respond(self, prices):
        return super().respond(prices) + np.array([1.5, 0]) * np.clip(prices[0] - 2.3, 0, 0.1)


class FixedCost(rp.Buyer):
    domain = Shopper.domain

    def value(self, x):
        return Shopper.weights @ np.log1p(x) - 0.2 * (x[0] > 0)


class Noisy(Shopper):
    spread, centre = 0.7, -(0.7**2) / 2

    def random_choice(self, prices, rng):
        return self.respond(prices) * rng.lognormal(self.centre, self.spread, 2)


class Spiky(Noisy):
    spread, centre = 2.0, -2.0


class Biased(Noisy):
    centre = 0.0


class Growing(Shopper):
    def in_round(self, round):
        self.weights = Shopper.weights + round / 20
        return self


class Turning(Shopper):
    def in_round(self, round):
        return Shopper() if round < 2 else Rising()


class Worker(rp.ContractAgent):
    domain = rp.Simplex(4)

    def respond(self, pay):
        return softmax(pay)


class RiskAverse(Worker):
    def respond(self, pay):
        return softmax(np.sqrt(pay))


class Bridges(rp.RoutingAgent):
    domain = rp.Flows([("a", "b"), ("a", "b")], {("a", "b"): 3})

    def latency(self, flows):
        return 1 + np.sqrt(flows) + np.maximum(flows - 1, 0)


def is_caught(agent, seed):
    try:
        rp.testing.check_agent(agent, seed=seed)
    except AssertionError:
        return True
    return False


def subjects(seed):
    yield from (Shopper(), Explained(), Noisy(), Spiky(), Growing(), Worker(), Bridges())
    rng = np.random.default_rng(seed)
    goods = 2 + seed % 3
    domain = (
        rp.Box(np.zeros(goods), rng.uniform(1, 10, goods))
        if seed % 2
        else rp.Polytope(rng.uniform(0.2, 1, (2, goods)), 3)
    )
    for family in FAMILIES:
        yield rp.Buyer(family.random(goods, seed=rng, shape="concave"), domain)
        yield rp.Consumer(family.random(goods, seed=rng, shape="concave"), [0.2, 0.4])
        if "convex" in shapes_of(family):
            yield rp.ContractAgent(family.random(4, seed=rng, shape="convex"))
    ends = [(k, (k + 1) % 5) for k in range(5)] + [tuple(rng.choice(5, 2, replace=False)) for _ in range(7)]
    links = [(*link, {"free_flow_time": rng.uniform(1, 3), "capacity": rng.uniform(1, 3)}) for link in ends]
    yield (city := rp.RoutingAgent(links, {(0, 3): 6, (2, 1): 4}, behaviour=("selfish", "shipper")[seed % 2]))
    buyer, worker = (
        rp.Buyer(functions.Log.random(goods, seed=rng), domain),
        rp.ContractAgent(functions.Quadratic([3, 4, 5])),
    )
    yield rp.Market([buyer, rp.Buyer(functions.Log.random(goods, seed=rng), domain)])
    general = [learners.FCF(), learners.Piecewise(), learners.Separable(), learners.Smooth(), learners.Regularized()]
    for agent, suited in (
        (buyer, [*general, learners.Demand()]),
        (worker, general),
        (
            rp.Consumer(functions.Log.random(goods, seed=rng), [4, 9], noise=0.1),
            [learners.Afriat(), learners.Utility()],
        ),
        (city, [learners.FCF(), learners.Latency()]),
    ):
        seen = principals.Random(low=1, high=3).interact(agent, 15, seed=rng)
        yield from (learner.learn(seen) for learner in suited)


def false_alarms(seed):
    """Return for each agent of one seed the alarm that it raised, or None."""
    warnings.filterwarnings("ignore", "Demand knows no limit")
    alarms = []
    for agent in subjects(seed):
        try:
            alarms.append(rp.testing.check_agent(agent, seed=seed, examples=7))
        except AssertionError as alarm:
            alarms.append(f"seed {seed}, {agent}: {alarm}")
    return alarms


def narrow(pool):
    for subject in (Charmed, Rising, FixedCost, Biased, Turning, RiskAverse):
        print(f"{subject.__name__}: caught on {sum(pool.map(is_caught, [subject()] * 50, range(50)))} seeds of 50")


def alarms(pool):
    results = [result for results in pool.map(false_alarms, range(50)) for result in results]
    raised = [*filter(None, results)]
    print(*raised, f"{len(raised)} false alarms in {len(results)} checks", sep="\n")


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for part in sys.argv[1:] or ["narrow", "alarms"]:
            globals()[part](pool)
