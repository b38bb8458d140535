"""The paper's experiment on loss (9), and three nonsmooth problems. Part "paper" writes convergence.png here."""

import argparse
import contextlib
import time

import numpy as np
from common import geometric_mean, timed
from matplotlib.figure import Figure
from minimize_baselines import BASELINES
from minimize_nonsmooth import nonsmooth
from minimize_problems import Logistic, data_sets
from scipy import optimize

import revpref as rp

TOL, MOST_PASSES = 1e-6, 400
SCIPY = {
    "L-BFGS-B": ("L-BFGS-B", {"ftol": 0}),
    "L-BFGS-B, memory 100": ("L-BFGS-B", {"ftol": 0, "maxcor": 100}),
    "BFGS": ("BFGS", {}),
}


class OutOfTime(Exception):
    pass


def run_ours(problem, method, seconds):
    """Return the points visited. The paper's methods stop at the same time limit as its baselines."""
    points, end = [], time.perf_counter() + seconds

    def gradient(x):
        if method != "stabilized" and time.perf_counter() > end:
            raise OutOfTime
        points.append(x)
        if method != "smcf0":
            return problem.gradient(x)
        gradient.value, slope = problem.both(x)
        return slope

    with contextlib.suppress(OutOfTime):
        value = (lambda x: gradient.value) if method == "smcf0" else None
        rp.optimize.minimize(gradient, problem.start, value, method=method, tol=TOL)
    return points


def run_scipy(problem, label, _):
    points, (method, options) = [], SCIPY[label]

    def both(x):
        points.append(x.copy())
        return problem.both(x)

    optimize.minimize(both, problem.start, jac=True, method=method, options=options | {"gtol": TOL})
    return points


def run_baseline(problem, method, seconds):
    points, end = [], time.perf_counter() + seconds
    for x in BASELINES[method](problem):
        points.append(x.copy())
        if len(points) == MOST_PASSES or time.perf_counter() > end:
            return points


RUNNERS = (
    dict.fromkeys(["stabilized", "smcf", "smcf0"], run_ours)
    | {"L-BFGS-B": run_scipy}
    | dict.fromkeys(BASELINES, run_baseline)
)


def quasi_newton(sets):
    """Calls and time to one gradient tolerance, against scipy's default and against its best setting for each case."""
    ratios = []
    for name, features, labels in sets:
        for penalty in (0.1, 0.01, 0.001):
            problem, costs = Logistic(features, labels, penalty), {}
            for method, runner in ({"stabilized": run_ours} | dict.fromkeys(SCIPY, run_scipy)).items():
                seconds, points = timed(runner, problem, method, 0, repeats=1 if len(labels) > 100_000 else 5)
                assert np.abs(problem.gradient(points[-1])).max() <= TOL, f"{method} stopped short"
                costs[method] = np.array([len(points), seconds])
            print(f"{name}, lambda = {penalty}:", "; ".join(f"{k} {n:.0f} in {s:.3f} s" for k, (n, s) in costs.items()))
            ours = costs.pop("stabilized")
            ratios.append(np.r_[ours / costs["L-BFGS-B"], ours / np.min(list(costs.values()), axis=0)])
    titles = [f"{cost} over {peer}" for peer in ("L-BFGS-B's", "scipy's best") for cost in ("calls", "time")]
    for title, column in zip(titles, np.transpose(ratios)):
        print(f"{title}: {geometric_mean(column):.2f} (geometric mean); {column.min():.2f} to {column.max():.2f}")


def paper(sets, penalty, seconds):
    figure = Figure(figsize=(3.3 * len(sets) + 1.5, 3.4), layout="constrained")
    for method, runner in RUNNERS.items():  # Compile first.
        runner(Logistic(sets[0][1][:50], sets[0][2][:50], 0.1), method, 0.3)
    for (name, features, labels), axes in zip(sets, figure.subplots(1, len(sets), squeeze=False)[0]):
        problem = Logistic(features, labels, penalty)
        best = problem.optimum()
        print(f"\n{name}, lambda = {penalty}: calls or passes, seconds, least distance to the optimal value")
        for method, runner in RUNNERS.items():
            spent, points = timed(runner, problem, method, seconds)
            gaps = np.minimum.accumulate([problem.both(x)[0] - best for x in points])
            print(f"  {method:11}{len(points):5}{spent:8.2f}{gaps[-1]:10.1e}")
            width = 2.5 if method == "stabilized" else 1
            axes.loglog(np.arange(len(gaps)) + 1, np.maximum(gaps, 1e-13), label=method, linewidth=width)
        axes.set(title=f"{name}, lambda = {penalty}", xlabel="gradient calls or passes")
    figure.axes[0].set(ylabel="distance to the optimal value")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig("convergence.png", dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["smooth", "paper", "nonsmooth"], help="run this part alone")
    parser.add_argument("--libsvm", help="a LIBSVM file to use in place of the four data sets")
    parser.add_argument("--penalty", type=float, default=0.01, help='lambda, in the part "paper"')
    parser.add_argument("--seconds", type=float, default=1.5, help="the time limit of each slow method")
    arguments = parser.parse_args()
    if arguments.part in (None, "smooth"):
        quasi_newton(data_sets(arguments.libsvm))
    if arguments.part in (None, "paper"):
        paper(list(data_sets(arguments.libsvm)), arguments.penalty, arguments.seconds)
    if arguments.part in (None, "nonsmooth"):
        nonsmooth()
