"""Row generation against the same model with all pairs, on the same solver."""

import numpy as np
from common import TRIALS, timed, trial

import revpref as rp
from revpref.fitting.nearest import standardized
from revpref.fitting.planes import Arcs, Planes, Units
from revpref.fitting.pyomo_margin import MarginModel
from revpref.numerics.modelled import ModelSolver


def margin_from_all_pairs(x, p):
    units = Units.of(x, p)
    planes = Planes(units.x(x), units.p(p), np.arange(len(x)))
    model = MarginModel(planes, ModelSolver("highs"))
    model.add(Arcs(*np.nonzero(np.arange(len(x))[:, None] != planes.owners)))
    return model.solve()[1] * units.scale


def gradients_from_all_pairs(x, p):
    problem, unit = standardized(x, p, "squared", "highs")
    pairs = Arcs(*np.nonzero(~np.eye(len(x), dtype=bool)))
    return p + (problem.solve(pairs, pairs)[1] - problem.p) * unit


if __name__ == "__main__":
    rp.fit(*trial("noisy", 30, 3), solver="highs")
    for name in TRIALS:
        x, p = trial(name, 300, 3)
        (ours, found), (theirs, margin) = (
            timed(rp.fit, x, p, solver="highs", repeats=3),
            timed(margin_from_all_pairs, x, p),
        )
        assert abs(found.margin - margin) < 1e-7
        large = timed(rp.fit, *trial(name, 2000, 3), solver="highs")[0]
        print(
            f"LP (8), {name}: T = 300 {ours:.2f} s; all pairs {theirs:.1f} s, {theirs / ours:.0f} times; "
            f"T = 2,000 {large:.1f} s"
        )
    x, p = trial("noisy", 500, 3)
    (ours, found), (theirs, gradients) = (
        timed(rp.fit, x, p, loss="squared", repeats=3),
        timed(gradients_from_all_pairs, x, p),
    )
    assert np.abs(found.gradients - gradients).max() < 1e-3
    large = timed(rp.fit, *trial("noisy", 2000, 3), loss="squared")[0]
    print(
        f"squared loss: T = 500 {ours:.2f} s; all pairs {theirs:.1f} s, {theirs / ours:.0f} times; T = "
        f"2,000 {large:.1f} s"
    )
