"""How well the Latency learner predicts flows at new tolls, and how good the tolls are that rest on it.

Name the parts to run: counters, exact, intervals, placement, tolls, anaheim, chicago. By default all but the last.
Plans have capacities that are off by lognormal factors of 0.25, and tolls are uniform on [0, 5]. To time another
version beside this one, set REVPREF_RELEASE to the folder that holds its package.
"""

import os
import resource
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
from common import city, timed

import revpref as rp

SEEDS = int(os.environ.get("SEEDS", "0"))
RANDOM = rp.principals.Random(low=0, high=5)


def seeds(count):
    return range(SEEDS or count)


def planned(truth, rng):
    from revpref.traffic.agent import ROUTING
    from revpref.traffic.latencies import Beckmann

    true = truth.function
    capacities = true.capacities * rng.lognormal(0, 0.25, len(true.capacities))
    return ROUTING.twin(Beckmann(true.coefficients, true.powers, capacities), truth.domain)


def trial(name, seed, share=1.0, noise=0.0, tests=50):
    """Return the city, a plan of it, and exact flows at tolls that no learner sees."""
    truth, rng = city(name), np.random.default_rng([seed, 1])
    plan, test = planned(truth, rng), RANDOM.interact(truth, tests, seed=rng)
    truth.noise, truth.counted = noise, rng.permutation(truth.domain.dimension) < round(share * truth.domain.dimension)
    return truth, plan, test


def of_flows(model, test):
    return np.linalg.norm(model.respond(test.prices) - test.choices) / np.linalg.norm(test.choices)


def of_spread(model, test):
    spread = np.linalg.norm(test.choices - test.choices.mean(axis=0))
    return np.linalg.norm(model.respond(test.prices) - test.choices) / spread


def summary(figures, digits=2):
    return f"{np.median(figures):.{digits}%} ({min(figures):.{digits}%} to {max(figures):.{digits}%})"


def counters():
    for share in (1 / 2, 1 / 3):
        rows = []
        for seed in seeds(15):
            truth, plan, test = trial("SiouxFalls", seed, share, 0.05)
            seconds, twin = timed(rp.learners.Latency(prior=plan).learn, RANDOM.interact(truth, 20, seed=seed))
            absolute = np.abs(twin.respond(test.prices) - test.choices).sum() / test.choices.sum()
            rows.append((of_flows(plan, test), of_flows(twin, test), absolute, seconds))
        plans, twins, absolutes, times = zip(*rows)
        print(
            f"{share:.0%} counted, 5% noise, 20 rounds: root mean square error of the plan {summary(plans)} of flows, "
            f"of the twin {summary(twins)}; absolute error {summary(absolutes)}; {np.median(times):.1f} s"
        )


def exact():
    with_plan, without = [], []
    for seed in seeds(15):
        truth, plan, test = trial("SiouxFalls", seed, tests=200)
        with_plan.append(of_spread(rp.learners.Latency(prior=plan).learn(RANDOM.interact(truth, 20, seed=seed)), test))
    print(f"Exact counts, with a plan, 20 rounds: {summary(with_plan, 3)} of the flows' spread")
    for seed in seeds(9):
        seen = RANDOM.interact(city("SiouxFalls"), 250, seed=seed)
        without.append(of_spread(rp.learners.Latency().learn(seen[:50]), seen[50:]))
    print(f"Without a plan, 50 rounds: {summary(without)}")


def intervals():
    links, totals = [], []
    for seed in seeds(20):
        truth, plan, test = trial("SiouxFalls", seed, 1 / 2, 0.05, tests=3)
        twin = rp.learners.Latency(prior=plan).learn(RANDOM.interact(truth, 20, seed=seed))
        for tolls, flows in zip(test.prices, test.choices):
            forecast = rp.analysis.flows(twin, tolls)
            links.append(np.mean((forecast.links["lower"] <= flows + 0.5) & (flows - 0.5 <= forecast.links["upper"])))
            _, lower, upper = forecast.totals.loc["travel_time"]
            totals.append(lower <= truth.total_latency(flows) <= upper)
    print(f"90% intervals hold {np.mean(links):.0%} of the flows and {np.mean(totals):.0%} of the total travel times")


def placement():
    rows = []
    for seed in seeds(12):
        truth, plan, test = trial("SiouxFalls", seed, 1.0, 0.05)
        seen, learner = RANDOM.interact(truth, 20, seed=seed), rp.learners.Latency(prior=plan)
        order = np.random.default_rng(seed).permutation(76)
        first = learner.learn(replace(seen, counted=order < 15))
        advised = np.isin(seen.goods, rp.analysis.counters(first, count=10)["link"])
        twins = [learner.learn(replace(seen, counted=mask)) for mask in ((order < 15) | advised, order < 25)]
        rows.append([of_flows(twin, test) for twin in (first, *twins)])
    print("15 counters: {}. 10 more as suggested: {}. 10 more at random: {}".format(*map(summary, zip(*rows))))


def tolls():
    warnings.simplefilter("ignore", rp.RevprefWarning)
    for label, share, with_plan, count in (
        ("half counted, a plan", 0.5, True, 20),
        ("all counted, no plan", 1, False, 20),
    ):
        gains = []
        for seed in seeds(count):
            truth, plan, _ = trial("SiouxFalls", seed, share, 0.05, tests=1)
            learner = rp.learners.Latency(prior=plan if with_plan else None)
            last = rp.principals.Optimizing(learner=learner, low=0, high=5).interact(truth, 50, seed=seed).prices[-1]
            gains.append(rp.analysis.flows(truth, last).totals.loc["saving", "estimate"])
        # With limits the optimum is not proven, so take the best that was found by any means.
        attainable = max(rp.analysis.tolls(truth, high=5).totals.loc["saving", "estimate"], *gains)
        shares = np.array(gains) / attainable
        print(f"Tolls, {label}: {summary(shares, 0)} of {attainable:.2%} attainable; least gain {min(gains):.2%}")


def anaheim_without_plan():
    """Uses only what every version has."""
    seen = RANDOM.interact(city("Anaheim"), 250, seed=0)
    seconds, twin = timed(rp.learners.Latency().learn, seen[:50])
    return seconds, of_spread(twin, seen[50:])


def anaheim():
    truth, plan, test = trial("Anaheim", 0, tests=200)
    seconds, twin = timed(rp.learners.Latency(prior=plan).learn, RANDOM.interact(truth, 50, seed=0))
    print(f"Anaheim, a plan off by {of_spread(plan, test):.1%}: {of_spread(twin, test):.2%} in {seconds:.0f} s")
    seconds, error = anaheim_without_plan()
    print(f"Without a plan: {error:.2%} of the flows' spread in {seconds:.0f} s")
    if release := os.environ.get("REVPREF_RELEASE"):
        code = "import latency; print(*latency.anaheim_without_plan())"
        paths = {"PYTHONPATH": os.pathsep.join([release, os.path.dirname(os.path.abspath(__file__))])}
        printed = subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | paths)
        theirs, error = map(float, printed.split())
        print(f"The other version: {error:.2%} in {theirs:.0f} s, {theirs / seconds:.0f} times as long")


def chicago():
    truth, plan, test = trial("ChicagoSketch", 0, 1 / 3, 0.05, tests=3)
    seconds, twin = timed(rp.learners.Latency(prior=plan).learn, RANDOM.interact(truth, 10, seed=0))
    print(
        f"Chicago Sketch, a third counted, 5% noise, 10 rounds: "
        f"from {of_flows(plan, test):.2%} to {of_flows(twin, test):.2%} in {seconds:.0f} s",
        flush=True,
    )
    seconds = timed(rp.analysis.flows, twin)[0]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Intervals take {seconds:.0f} s more; {memory:.1f} GB in all")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (counters, exact, intervals, placement, tolls, anaheim, chicago)}
    for name in sys.argv[1:] or list(parts)[:-1]:
        parts[name]()
