import numpy as np
import pyomo.environ as pyo
import pytest

import revpref as rp
from tests.support import convex_sample, karp_margin


@pytest.fixture(params=["highs", "cbc", "glpk", "ipopt"])
def solver(request):
    if request.param != "highs" and not pyo.SolverFactory(request.param).available(exception_flag=False):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.mark.parametrize(("rows", "d", "noise"), [(12, 2, 0), (30, 3, 0.1), (40, 1, 0)])
def test_every_solver_finds_karps_margin(solver, rows, d, noise, rng):
    x, p = convex_sample(rng, rows, d, noise)
    assert rp.fit(x, p, solver=solver).margin == pytest.approx(karp_margin(x, p), abs=1e-12)


def test_every_solver_finds_the_same_absolute_loss(solver, rng):
    x, p = convex_sample(rng, 20, 2, 0.3)
    ours, theirs = (rp.fit(x, p, loss="absolute", solver=name).gradients for name in (solver, "highs"))
    assert np.abs(ours - p).sum() == pytest.approx(np.abs(theirs - p).sum(), rel=1e-5)
    assert rp.fit(x, ours).rationalizable


@pytest.mark.parametrize("anchor", [0, 700])
def test_the_lowest_intercepts_are_the_left_riemann_sums(solver, anchor, rng):
    def lowest(model):
        model.anchor = pyo.Constraint(expr=model.intercept[0] == anchor)
        model.fits = pyo.Constraint(expr=model.margin >= 0)
        model.total = pyo.Objective(expr=sum(model.intercept[i] for i in model.rows))

    x, p = np.sort(rng.uniform(0, 9, (2, 15)))
    found = rp.fit(x, p, solver=solver, customize=lowest)
    assert (found.rationalizable, found.strict) == (True, False)
    assert found.intercepts - anchor == pytest.approx(np.r_[0, np.cumsum(p[:-1] * np.diff(x))], abs=2e-4)


def test_additions_that_fix_no_level_still_solve(solver):
    def gentle(model):
        model.step = pyo.Constraint(expr=model.intercept[1] - model.intercept[0] <= 1.2)

    found = rp.fit([0, 1, 2], [1, 2, 4], solver=solver, customize=gentle)
    assert (found.margin, found.intercepts[0]) == pytest.approx((0.2, 0), abs=1e-6)


def test_a_nonlinear_addition_is_solved_or_refused_in_our_words(solver):
    def curved(model):
        model.anchor = pyo.Constraint(expr=model.intercept[0] == 0)
        model.cap = pyo.Constraint(expr=pyo.exp(model.intercept[1]) <= np.exp(1.25))

    if solver == "ipopt":
        assert rp.fit([0, 1], [1, 2], solver=solver, customize=curved).margin == pytest.approx(0.25)
    else:
        with pytest.raises(rp.SolverError, match=r"nonlinear.*ipopt"):
            rp.fit([0, 1], [1, 2], solver=solver, customize=curved)
