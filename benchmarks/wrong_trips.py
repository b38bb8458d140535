"""Calibration where the plan's trips are wrong, and tolls where trips fall with cost.

Name the parts to run: worlds, tolled_worlds, counters, elastic, welfare, unplanned. By default all are run. To put
another version's figures beside the worlds', set REVPREF_RELEASE to the folder that holds its package. NETWORKS and
SEEDS change the trials.
"""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
from cities import WORLDS, counted_days, rebuilt, trial
from common import city, timed

import revpref as rp

NETWORKS = os.environ.get("NETWORKS", "SiouxFalls Anaheim").split()
SEEDS = range(int(os.environ.get("SEEDS", "10")))
warnings.simplefilter("ignore", rp.RevprefWarning)


def usual_toll(name):
    """Return the time of a usual link, which random tolls go up to."""
    model = city(name)
    return float(np.mean(model.gradient(np.zeros(model.domain.dimension))))


def inside(links, flows):
    """Say of each used link whether it lies in its interval."""
    rounding = 1e-6 * flows.mean()
    held = (links["lower"] <= flows + rounding) & (flows - rounding <= links["upper"])
    return held.to_numpy()[flows > 1e-3 * flows.mean()]


def world_figures(name, world, tolled):
    rows = []
    for seed in SEEDS:
        truth, plan, seen, tolls = trial(name, world, seed, tolled * usual_toll(name))
        seconds, twin = timed(rp.learners.Latency(prior=plan).learn, seen)
        forecast, flows = rp.analysis.flows(twin, tolls), truth.respond(tolls[None])[0]
        _, lower, upper = forecast.totals.loc["travel_time"]
        error = np.linalg.norm(forecast.links["flow"] - flows) / np.linalg.norm(flows)
        holds_time, cautioned = lower <= truth.total_latency(flows) <= upper, bool(getattr(twin, "cautions", ()))
        rows.append((inside(forecast.links, flows).mean(), holds_time, error, cautioned, seconds))
    return np.mean(rows, axis=0).tolist()


def in_release(*arguments):
    code = f"import json, wrong_trips; print(json.dumps(wrong_trips.world_figures{arguments}))"
    paths = {"PYTHONPATH": os.pathsep.join([os.environ["REVPREF_RELEASE"], os.path.dirname(os.path.abspath(__file__))])}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | paths))


def worlds(tolled=False):
    for name in NETWORKS:
        for world in WORLDS:
            links, times, error, cautioned, seconds = world_figures(name, world, tolled)
            line = (
                f"{name}, {world}: links inside {links:.1%}, total time inside {times:.0%}, error {error:.1%}, "
                f"cautioned {cautioned:.0%}, {seconds:.1f} s"
            )
            if "REVPREF_RELEASE" in os.environ:
                links, times, theirs, _, seconds = in_release(name, world, tolled)
                line += f". Other version: {links:.1%}, {times:.0%}, {theirs:.1%}, {seconds:.1f} s"
                line += f". Our error is {error / theirs:.2f} of that"
            print(line, flush=True)


def tolled_worlds():
    worlds(tolled=True)


def counters():
    """One of the busier half of the counters reads half, or double, what passes."""
    for name in NETWORKS:
        rows = []
        for seed in SEEDS:
            _, plan, seen, _ = trial(name, "right trips", seed, 0.0)
            counts = np.nan_to_num(seen.choices[0])
            link = np.random.default_rng(seed).choice(np.flatnonzero(counts > np.median(counts[counts > 0])))
            factors = np.where(np.arange(len(counts)) == link, (0.5, 2)[seed % 2], 1)
            twin = rp.learners.Latency(prior=plan).learn(replace(seen, choices=seen.choices * factors))
            named = [good for good in seen.goods if f" {good} (" in " ".join(twin.cautions)]
            rows.append((seen.goods[link] in named, len(set(named) - {seen.goods[link]})))
        found, others = np.sum(rows, axis=0)
        print(f"{name}: the faulty counter is named in {found} of {len(rows)} runs, and {others} sound ones in all")


def elastic():
    """Each solve is from cold, so the elastic one includes the untolled equilibrium that its curves pass through."""
    model = city("Barcelona")
    for highest in (0.2, 1, 5):
        tolls = np.random.default_rng(0).uniform(0, highest * usual_toll("Barcelona"), model.domain.dimension)
        for elasticity in (-0.3, -1.0):
            cold, warm = [], []
            for each in (0.0, elasticity):
                agents = [rebuilt(model, elasticity=each) for _ in range(5)]
                cold.append(np.median([timed(agent.equilibrium, tolls)[0] for agent in agents]))
                seconds, solved = timed(agents[0].equilibrium, tolls, repeats=5)
                warm.append(seconds)
            print(
                f"Barcelona, tolls to {highest} links' time, elasticity {elasticity}: gap {solved.gap:.0e} in "
                f"{cold[1]:.2f} s, {cold[1] / cold[0]:.1f} times fixed trips; later tolls {warm[1] / warm[0]:.1f} times"
            )


def welfare_twin(model, truth, stated, seed, usual):
    """With a stated elasticity there are three untolled days. To learn one there are ten, with ever higher tolls."""
    links, rng = model.domain.dimension, np.random.default_rng([seed, 28])
    plan = rebuilt(model, capacities=rng.lognormal(0, 0.25, links))
    tolls = np.zeros((3, links)) if stated else np.linspace(0, 2 * usual, 10)[:, None] * rng.random((10, links))
    return rp.learners.Latency(prior=plan, elasticity=stated).learn(counted_days(truth, plan, tolls, rng))


def welfare():
    """The truth has 15% more trips than the plan, and an elasticity of -0.3."""
    for name in NETWORKS:
        model, usual = city(name), usual_toll(name)
        truth = rebuilt(model, trips=1.15, elasticity=-0.3)
        untolled = rp.analysis.flows(truth)
        delays = untolled.links["flow"] * (
            untolled.links["time"] - truth.travel_times(0 * untolled.links["flow"].values)
        )
        worst, time = untolled.links["link"][delays.nlargest(10).index].tolist(), untolled.totals["estimate"].iloc[0]
        for stated in (-0.3, None):
            twins = [welfare_twin(model, truth, stated, seed, usual) for seed in SEEDS]
            learned = [twin.elasticity for twin in twins]
            print(f"{name}, elasticity {'stated' if stated else 'learned'}: {min(learned):.2f} to {max(learned):.2f}")
            for label, only in (("all links", None), ("the ten most delayed", worst)):
                chosen = [rp.analysis.tolls(one, high=5 * usual, only=only).links["toll"] for one in (truth, *twins)]
                best, *gains = (
                    rp.analysis.flows(truth, tolls.values).totals["estimate"]["welfare"] for tolls in chosen
                )
                print(
                    f"  {label}: {np.mean(gains) / best:.0%} of the attainable {best / time:.1%}, and at least "
                    f"{min(gains) / best:.0%}",
                    flush=True,
                )


def unplanned():
    """Exact counts on every link, 50 rounds and no plan."""
    errors, residuals, wrong_tolls, held, widths = [], [], [], [], []
    for seed in range(2 * len(SEEDS)):
        seen = rp.principals.Random(low=0, high=5).interact(city("SiouxFalls"), 250, seed=seed)
        twin, test = rp.learners.Latency().learn(seen[:50]), seen[50:]
        misses = twin.respond(test.prices) - test.choices
        errors.append(np.linalg.norm(misses) / np.linalg.norm(test.choices - test.choices.mean(axis=0)))
        residuals.append(np.abs(twin.respond(seen.prices[:50]) / seen.choices[:50] - 1).max())
        wrong = np.abs(misses) > 0.01 * test.choices
        wrong_tolls.append(wrong.any(axis=1).mean())
        for row in np.flatnonzero(wrong.any(axis=1))[:8]:
            held += [*inside(rp.analysis.flows(twin, test.prices[row]).links, test.choices[row])[wrong[row]]]
        links = rp.analysis.flows(twin, test.prices[0]).links
        widths.append(np.median((links["upper"] - links["lower"]) / links["flow"]))
    print(
        f"No plan: median error {np.median(errors):.2%} of the flows' spread ({min(errors):.2%} to {max(errors):.2%}), "
        f"though no twin misses a count by over {max(residuals):.0e}. Some link is over 1% off at "
        f"{np.mean(wrong_tolls):.0%} of new tolls, and intervals hold {np.mean(held):.0%} of those links. "
        f"A usual interval is {np.median(widths):.1%} of the flow wide."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (worlds, tolled_worlds, counters, elastic, welfare, unplanned)}
    for part in sys.argv[1:] or parts:
        parts[part]()
