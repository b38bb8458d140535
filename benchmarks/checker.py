"""False alarms of check_agent over 50 seeds: every built-in family, random networks, and every twin."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import revpref as rp
from revpref import functions, learners, principals
from revpref.functions.base import shapes_of

FAMILIES = [getattr(functions, name) for name in functions.__all__ if name != "Function"]


def subjects(seed):
    rng = np.random.default_rng(seed)
    goods = 2 + seed % 3
    domain = (
        rp.Box(np.zeros(goods), rng.uniform(1, 10, goods))
        if seed % 2
        else rp.Polytope(rng.uniform(0.2, 1, (2, goods)), 3)
    )
    for family in FAMILIES:
        yield rp.Buyer(family.random(goods, seed=rng, shape="concave"), domain)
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
        (city, [learners.FCF(), learners.Latency()]),
    ):
        seen = principals.Random(low=1, high=3).interact(agent, 15, seed=rng)
        yield from (learner.learn(seen) for learner in suited)


def false_alarms(seed):
    """Return for each agent of one seed the alarm that it raised, or None."""
    alarms = []
    for agent in subjects(seed):
        try:
            alarms.append(rp.testing.check_agent(agent, seed=seed, examples=7))
        except AssertionError as alarm:
            alarms.append(f"seed {seed}, {agent}: {alarm}")
    return alarms


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = [result for results in pool.map(false_alarms, range(50)) for result in results]
    alarms = [*filter(None, results)]
    print(*alarms, f"{len(alarms)} false alarms in {len(results)} checks", sep="\n")
