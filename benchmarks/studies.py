"""Two workers against one, memory against the number of runs, batch responses, and start-up time.

Name parts to run only those: memory, workers, responses, startup.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import timed
from scipy import optimize

import revpref as rp

COMMAND = str(Path(sys.executable).with_name("revpref"))
GOODS, MOST = 5, 10
STUDY = """
agents:
  shopper: {{type: buyer, goods: 3, value: {{type: {family}}}, max_quantity: 10}}
principals:
  store: {{type: random, low: 1, high: 3}}
learners:
  twin: {{type: {learner}}}
rounds: {rounds}
replications: {replications}
score: {{after: {rounds}, test_size: {rounds}}}
"""


def peak_megabytes(*words):
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def study(workers=1, **blanks):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(STUDY.format(**blanks))
        seconds, memory = timed(
            peak_megabytes, COMMAND, "run", f"{folder}/study.yaml", "--out", folder, "--workers", str(workers)
        )
        return seconds, memory, Path(folder, "scores.csv").read_bytes()


def plain_numpy(f):
    """Return a smooth family's value and gradient as a user would write them, with no checks."""

    def ces(x):
        terms = f.weights * x**f.rho
        value = f.scale * (total := terms.sum()) ** (f.degree / f.rho)
        return value, f.degree * value / total * terms / x

    def log_sum_exp(x):
        least = (heights := f.slopes @ x + f.intercepts).min()
        total = (weights := np.exp(least - heights)).sum()
        return least - np.log(total) - f.curvature / 2 * (x @ x), weights @ f.slopes / total - f.curvature * x

    return {
        "Log": lambda x: (f.weights @ np.log1p(x), f.weights / (1 + x)),
        "Power": lambda x: ((terms := f.weights * x**f.exponent).sum(), f.exponent * terms / x),
        "CES": ces,
        "CobbDouglas": lambda x: (value := f.scale * np.prod(x**f.exponents), value * f.exponents / x),
        "Quadratic": lambda x: (x @ (f.linear - (bend := f.matrix @ x) / 2), f.linear - bend),
        "LogSumExp": log_sum_exp,
    }[type(f).__name__]


def scipy_solver(f):
    """Return scipy's fitting method for one round. L-BFGS-B would stall at a kink, so kinks are modelled away."""
    if isinstance(f, rp.functions.PiecewiseLinear):
        under_planes = optimize.LinearConstraint(np.column_stack([-f.slopes, np.ones(len(f.slopes))]), ub=f.intercepts)
        box = optimize.Bounds([0] * GOODS + [-np.inf], [MOST] * GOODS + [np.inf])
        return lambda p: optimize.milp(np.append(p, -1), constraints=under_planes, bounds=box).x[:-1]
    if isinstance(f, rp.functions.Leontief):
        sets = 0, MOST / f.requirements.max()
        return lambda p: (
            f.requirements
            * optimize.minimize_scalar(
                lambda count, price: price * count - f.scale * count**f.degree, bounds=sets, args=(p @ f.requirements,)
            ).x
        )
    value_and_gradient, box, start = plain_numpy(f), optimize.Bounds(1e-9, MOST), np.ones(GOODS)

    def loss(x, p):
        value, gradient = value_and_gradient(x)
        return p @ x - value, p - gradient

    return lambda p: optimize.minimize(loss, start, args=(p,), jac=True, bounds=box, method="L-BFGS-B").x


def responses():
    prices = np.random.default_rng(0).uniform(1, 3, (100_000, GOODS))
    for name in ("Log", "Power", "CES", "CobbDouglas", "Quadratic", "Leontief", "PiecewiseLinear", "LogSumExp"):
        function = getattr(rp.functions, name).random(GOODS, seed=0, shape="concave")
        buyer, solve = rp.Buyer(function, rp.Box(np.zeros(GOODS), MOST)), scipy_solver(function)
        buyer.observe(prices[:10])
        ours, seen = timed(buyer.observe, prices, repeats=3)
        theirs, choices = timed(lambda solve=solve: np.array([*map(solve, prices[:200])]), repeats=3)
        ours, theirs, apart = ours / len(prices), theirs / len(choices), np.abs(choices - seen.choices[:200]).max()
        print(
            f"{name}: {ours * 1e6:.2f} microseconds a round; scipy {theirs * 1e6:.0f}, {theirs / ours:.0f} times; "
            f"choices differ by {apart:.0e}"
        )


def memory():
    small, large = (study(family="log", learner="separable", rounds=10, replications=count) for count in (1000, 10_000))
    print(
        f"1,000 runs {small[1]:.0f} MB; 10,000 runs {large[1]:.0f} MB in {large[0]:.0f} s, "
        f"{large[1] / small[1]:.2f} times"
    )


def workers():
    one, two = (study(count, family="ces", learner="smooth", rounds=150, replications=80) for count in (1, 2))
    assert one[2] == two[2]
    print(f"one worker {one[0]:.0f} s; two {two[0]:.0f} s, {one[0] / two[0]:.2f} times as fast")


def startup():
    ours, theirs = (
        timed(peak_megabytes, *words, repeats=7)[0]
        for words in ([COMMAND, "--help"], [sys.executable, "-c", "import pandas"])
    )
    print(f"revpref --help {ours:.2f} s; import pandas {theirs:.2f} s")


if __name__ == "__main__":
    # Memory goes first: a child's peak starts from its parent's.
    for part in (memory, workers, responses, startup):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
