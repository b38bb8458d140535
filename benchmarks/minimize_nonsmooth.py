"""Nonsmooth problems, on which every method sees only values and subgradients.

Each peer is tried with a grid of settings on each problem, and credited with the best. Ours keeps its defaults.
"""

import contextlib
import importlib.util
import io
import itertools

import numpy as np
from common import timed
from minimize_problems import nonsmooth_problems
from scipy import optimize

import revpref as rp

ACCURACY, MOST_CALLS = 1e-6, 3000


class Finished(BaseException):
    """Not an Exception, which a peer might catch."""


def ours(both, start):
    def gradient(x):
        gradient.value, slope = both(x)
        return slope

    rp.optimize.minimize(gradient, start, lambda x: gradient.value)


def shor(both, start, dilation, step, shrink):
    """Shor's r-algorithm: dilate space along each change of subgradient, and step on until the slope turns."""
    x, basis, slope = start.copy(), np.eye(len(start)), both(start)[1]
    while length := np.linalg.norm(turned := slope @ basis):
        direction = basis @ turned / length
        for count in itertools.count(1):
            x = x - step * direction
            if (new := both(x)[1]) @ direction <= 0:
                break
            step *= 1.1 if count % 3 == 0 else 1.0
        step *= shrink if count == 1 else 1.0
        change, slope = (new - slope) @ basis, new
        basis += (1 / dilation - 1) * np.outer(basis @ change, change) / (change @ change)


def wolfe_bfgs(both, start, scale, curvature):
    """BFGS with a weak Wolfe line search by bisection, which Lewis and Overton showed to work at kinks."""
    x, (value, slope) = start, both(start)
    inverse = scale / np.linalg.norm(slope) * np.eye(len(x))
    while (rate := slope @ (direction := -inverse @ slope)) < 0:
        low, high, step = 0.0, np.inf, 1.0
        while True:
            reached, new = both(x + step * direction)
            if reached > value + 1e-4 * step * rate:
                high = step
            elif new @ direction < curvature * rate:
                low = step
            else:
                break
            step = 2 * step if high == np.inf else (low + high) / 2
        move, change = step * direction, new - slope
        turn = np.eye(len(x)) - np.outer(move, change) / (move @ change)
        inverse = turn @ inverse @ turn.T + np.outer(move, move) / (move @ change)
        x, value, slope = x + move, reached, new


def granso(both, start, scaled, curvature):
    """PyGRANSO, the published solver of that kind. The run ends on accuracy, so its own test of optimality is off."""
    importlib.import_module("numpy.core.numeric").Inf = np.inf  # It imports this name, which numpy 2 dropped.
    import torch
    from pygranso.pygranso import pygranso
    from pygranso.pygransoStruct import pygransoStruct

    def combined(variables):
        value, slope = both(variables.x.detach().numpy()[:, 0])
        return [float(value), torch.from_numpy(slope[:, None]), None, None, None, None]

    options = pygransoStruct()
    vars(options).update(x0=torch.from_numpy(start[:, None].copy()), torch_device=torch.device("cpu"), globalAD=False)
    vars(options).update(print_level=0, maxit=MOST_CALLS, scaleH0=scaled, wolfe2=curvature, ngrad=1, opt_tol=0.0)
    with contextlib.redirect_stdout(io.StringIO()):
        pygranso(var_spec={"x": [len(start), 1]}, combined_fn=combined, user_opts=options)


def lbfgs(both, start, memory):
    optimize.minimize(both, start, jac=True, method="L-BFGS-B", options={"gtol": 0, "ftol": 0, "maxcor": memory})


METHODS = {
    "stabilized": (ours, []),
    "Shor": (shor, [(2, 3, 4, 6), (0.1, 1, 10), (0.8, 0.9, 1)]),
    "Wolfe BFGS": (wolfe_bfgs, [(0.1, 1, 10, 100), (0.1, 0.5, 0.9)]),
    "PyGRANSO": (granso, [(True, False), (0.5, 0.9)]),
    "L-BFGS-B": (lbfgs, [(10, 100)]),
}


def run(method, settings, value, gradient, start, best):
    """Return the calls that it takes to come within ``ACCURACY`` of the optimum, and the least distance seen."""
    gaps = []

    def both(x):
        if len(gaps) == MOST_CALLS or (gaps and gaps[-1] <= ACCURACY):
            raise Finished
        gaps.append((height := value(x)) - best)
        return height, gradient(x)

    with contextlib.suppress(Finished), np.errstate(all="ignore"):
        method(both, start, *settings)
    return len(gaps) if min(gaps) <= ACCURACY else np.inf, min(gaps)


def nonsmooth():
    methods = dict(METHODS)
    if not importlib.util.find_spec("pygranso"):
        print("Skipped PyGRANSO, which is not installed.")
        del methods["PyGRANSO"]
    for name, *problem in nonsmooth_problems():
        print(f"{name}: calls and seconds to within {ACCURACY:g} of the optimum")
        for label, (method, grid) in methods.items():
            settings = min(itertools.product(*grid), key=lambda settings: run(method, settings, *problem))
            seconds, (calls, gap) = timed(run, method, settings, *problem)
            print(f"  {label:11}" + (f"{calls:5}{seconds:8.3f}" if calls < np.inf else f"stops {gap:.1e} above"))
