"""Row generation against the model with all pairs, both through our own route and handed straight to a solver."""

import sys

import clarabel
import numpy as np
from common import TRIALS, timed, trial
from scipy import optimize, sparse

import revpref as rp
from revpref.fitting.nearest import standardized
from revpref.fitting.planes import Arcs, PlaneGraph, Units
from revpref.fitting.pyomo_margin import MarginModel
from revpref.numerics.modelled import ModelSolver


def all_pairs(count):
    return Arcs(*np.nonzero(~np.eye(count, dtype=bool)))


def margin_by_pyomo(x, p):
    units = Units.of(x, p)
    planes = PlaneGraph(units.x(x), units.p(p), np.arange(len(x)))
    model = MarginModel(planes, ModelSolver("highs"))
    model.add(Arcs(*np.nonzero(np.arange(len(x))[:, None] != planes.owners)))
    return model.solve()[1] * units.scale


def margin_by_linprog(x, p, method, presolve):
    """HiGHS with no modelling layer, on the dual of LP (8), which has few rows: the cheapest unit circulation."""
    pairs, nodes = all_pairs(len(x)), sparse.eye_array(len(x), format="csc")
    costs = np.sum(p[pairs.tails] * (x[pairs.tails] - x[pairs.rows]), axis=1)
    rows = sparse.vstack([np.ones((1, len(pairs))), (nodes[:, pairs.rows] - nodes[:, pairs.tails])[1:]])
    return optimize.linprog(costs, A_eq=rows, b_eq=np.eye(len(x))[0], method=method, options={"presolve": presolve}).fun


def gradients_by_piqp(x, p):
    problem, unit = standardized(x, p, "squared", "highs")
    return p + (problem.solve(all_pairs(len(x)), all_pairs(len(x)))[1] - problem.p) * unit


def gradients_by_clarabel(x, p):
    problem, unit = standardized(x, p, "squared", "highs")
    rows, floors = problem.constraints(all_pairs(len(x)))
    curvature = sparse.diags(np.r_[1.0, np.zeros(len(x) - 1), np.tile(problem.weights**2, len(x))], format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    matrices = curvature, np.zeros(rows.shape[1]), sparse.csc_matrix(-rows), -floors
    solution = clarabel.DefaultSolver(*matrices, [clarabel.NonnegativeConeT(len(floors))], settings).solve()
    return p + (problem.unpacked(np.array(solution.x))[1] - problem.p) * unit


def margin():
    settings = [(method, presolve) for method in ("highs-ds", "highs-ipm") for presolve in (True, False)]
    for name in TRIALS:
        x, p = trial(name, 300, 3)
        ours, found = timed(rp.fit, x, p, solver="highs", repeats=3)
        print(f"LP (8), {name}, T = 300: {ours:.2f} s; the graph solver {timed(rp.fit, x, p, repeats=3)[0]:.3f} s")
        direct = min(timed(margin_by_linprog, x, p, *setting) for setting in settings)
        for peer, (theirs, optimum) in {"in Pyomo": timed(margin_by_pyomo, x, p), "by linprog": direct}.items():
            assert abs(found.margin - optimum) < 1e-6, "the margins differ"
            print(f"  all pairs {peer}: {theirs:.2f} s, {theirs / ours:.1f} times")


def squared():
    x, p = trial("noisy", 300, 3)
    ours, found = timed(rp.fit, x, p, loss="squared", repeats=3)
    print(f"squared loss, T = 300: {ours:.2f} s")
    for peer, solve in {"PIQP": gradients_by_piqp, "Clarabel": gradients_by_clarabel}.items():
        theirs, gradients = timed(solve, x, p)
        assert np.abs(found.gradients - gradients).max() < 1e-3, "the gradients differ"
        print(f"  all pairs by {peer}: {theirs:.1f} s, {theirs / ours:.0f} times")


def large():
    for name in TRIALS:
        print(f"LP (8), {name}, T = 2,000: {timed(rp.fit, *trial(name, 2000, 3), solver='highs')[0]:.1f} s")
    print(f"squared loss, T = 2,000: {timed(rp.fit, *trial('noisy', 2000, 3), loss='squared')[0]:.1f} s")


PARTS = {"margin": margin, "squared": squared, "large": large}

if __name__ == "__main__":
    rp.fit(*trial("noisy", 300, 3), solver="highs")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
