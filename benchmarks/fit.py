"""The graph solver against optimal transport, one scan of all pairs, and its own growth."""

import os
import resource
import subprocess
import sys
import tempfile

import numpy as np
import ot
from common import TRIALS, geometric_mean, timed, trial
from scipy.optimize import linear_sum_assignment

import revpref as rp

CASES = [(name, d) for d in (3, 10) for name in TRIALS]
FIRST_FIT = """
import time
start = time.perf_counter()
import numpy as np, revpref as rp
x, fit = np.random.default_rng(0).uniform(size=({}, 3)), rp.fit
imported = time.perf_counter()
assert fit(x, x**2).strict
print(f"imports {{imported - start:.2f}} s, then the fit {{time.perf_counter() - imported:.2f}} s")
"""


def blas_scan(x, p, block):
    """Find the highest plane at every point, reusing one buffer that fits in the cache."""
    planes = np.vstack([p.T, np.ones(len(p))])
    points, buffer = np.column_stack([x, np.ones(len(x))]), np.empty((block, len(p)))
    for start in range(0, len(x), block):
        rows = points[start : start + block]
        np.matmul(rows, planes, out=buffer[: len(rows)]).argmax(axis=1)


def standardized_costs(x, p):
    unit = np.sqrt(x.std(axis=0) / p.std(axis=0))
    return ot.dist((p - p.mean(axis=0)) * unit, (x - x.mean(axis=0)) / unit)


def whitened_costs(x, p):
    """Change variables so that the best quadratic fit maps each point to itself."""
    x, p = x - x.mean(axis=0), p - p.mean(axis=0)
    hessian = np.linalg.lstsq(x, p)[0]
    bends, axes = np.linalg.eigh(hessian + hessian.T)
    roots = np.sqrt(np.maximum(bends, 1e-3 * bends.max()) / 2)
    return ot.dist(p @ axes / roots, x @ axes * roots)


# All have the same best pairing, but a transport solver is quicker the nearer each row's cheapest entry is to it.
COSTS = {"plain": lambda x, p: ot.dist(p, x), "standardized": standardized_costs, "whitened": whitened_costs}


def emd(costs):
    plan, log = ot.emd(np.ones(len(costs)), np.ones(len(costs)), costs, numItermax=10**9, log=True)
    assert log["warning"] is None, log["warning"]
    return plan.argmax(axis=1)


def assignment(costs):
    return linear_sum_assignment(costs)[1]


def against(peer, rows, forms):
    """The peer gets the cost matrix that was quickest on a pilot, and is not charged for choosing or building it."""
    speedups = []
    for name, d in CASES:
        x, p = trial(name, rows, d)
        form = min(forms, key=lambda form: timed(peer, COSTS[form](x[:800], p[:800]), repeats=3)[0])
        (ours, found), (theirs, pairing) = timed(rp.fit, x, p, repeats=5), timed(peer, COSTS[form](x, p))
        assert found.rationalizable == np.array_equal(pairing, np.arange(rows)), "the verdicts differ"
        speedups.append(theirs / ours)
        print(f"{name}, d = {d}: {ours:.3f} s; {peer.__name__}, {form} costs {theirs:.2f} s, {theirs / ours:.0f} times")
    print(f"T = {rows:,}, geometric mean: {geometric_mean(speedups):.0f} times as fast as {peer.__name__}")


def scans():
    ratios = []
    for name, d in CASES:
        x, p = trial(name, 5000, d)
        ours = timed(rp.fit, x, p, repeats=7)[0]
        scan = min(timed(blas_scan, x, p, block, repeats=7)[0] for block in (8, 16, 32, 64, 256))
        ratios.append(ours / scan)
        print(f"{name}, d = {d}: {ours:.3f} s; one scan {scan:.3f} s; {ours / scan:.1f} scans")
    print(f"T = 5,000, geometric mean: {geometric_mean(ratios):.1f} scans")


def print_memory():
    print(f"peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def growth():
    for name in TRIALS:
        small, large = trial(name, 10_000, 3), trial(name, 100_000, 3)
        first, second = timed(rp.fit, *small, repeats=5)[0], timed(rp.fit, *large, repeats=3)[0]
        print(f"{name}, d = 3: T = 10,000 {first:.2f} s; T = 100,000 {second:.2f} s, {second / first:.1f} times")
    print_memory()


def million():
    for name in TRIALS:
        print(f"{name}, d = 2: T = 1,000,000 {timed(rp.fit, *trial(name, 1_000_000, 2))[0]:.1f} s")
    print_memory()


def first_fit():
    """An empty cache folder stands for a fresh install."""
    with tempfile.TemporaryDirectory() as cache:
        for rows, state in ((100, "nothing compiled"), (1000, "nothing compiled"), (1000, "in a later session")):
            print(f"first fit of {rows:,} rows, {state}: ", end="", flush=True)
            command = [sys.executable, "-c", FIRST_FIT.format(rows)]
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


PARTS = {
    "first": first_fit,
    "scans": scans,
    "pot": lambda: against(emd, 5000, COSTS),
    "pot-plain": lambda: against(emd, 5000, ["plain"]),
    "assignment": lambda: against(assignment, 2000, COSTS),
    "growth": growth,
    "million": million,
}

if __name__ == "__main__":
    rp.fit(*trial("noisy", 2000, 3))
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
