"""Timing, the trial functions, and where the outside data are."""

import sys
import time
from pathlib import Path

import numpy as np

import revpref as rp
from revpref import functions

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TRIALS = ("log-sum-exp", "CES", "noisy")


def data(name):
    if not (DATA / name).exists():
        sys.exit(f"Skipped: {DATA / name} is missing. docs/benchmarks.md says where to get it.")
    return DATA / name


def city(name):
    weights = {"toll_weight": 0.02, "distance_weight": 0.04} if name == "ChicagoSketch" else {}
    return rp.RoutingAgent.from_tntp(data(f"tntp/{name}_net.tntp"), data(f"tntp/{name}_trips.tntp"), **weights)


def timed(work, *arguments, repeats=1, **options):
    """Return the median time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments, **options)
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def trial_function(name, d, rng):
    if name == "CES":
        return functions.CES(rng.uniform(0.5, 2, d), rho=0.5, degree=0.7)
    return functions.LogSumExp(rng.normal(0, 2, (2 * d + 3, d)), curvature=0.2)


def trial(name, rows, d, seed=0):
    """Return points and the gradients of a convex function there."""
    rng = np.random.default_rng(seed)
    function = trial_function(name, d, rng)
    x = rng.uniform(0.1, 1, (rows, d))
    p = function.gradient(x) * (-1 if name == "CES" else 1)
    return x, p + rng.normal(0, 0.1, p.shape) if name == "noisy" else p
