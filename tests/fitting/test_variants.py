import clarabel
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy import optimize, sparse

import revpref as rp
from tests.support import convex_sample


def all_pairs(x):
    """Rows of c_j - c_i + g_j.(x_i - x_j) <= 0, over the variables (c, g)."""
    count, d = x.shape
    rows = np.zeros((count, count, count * (d + 1)))
    for i, j in np.ndindex(count, count):
        rows[i, j, j] += 1
        rows[i, j, i] -= 1
        rows[i, j, count + d * j : count + d * (j + 1)] = x[i] - x[j]
    return rows[~np.eye(count, dtype=bool)]


def test_two_crossed_integers_meet_halfway():
    found = rp.fit([0, 1], [1, 0], loss="squared")
    assert found.function.gradient([[0], [1]]).ravel() == pytest.approx([0.5, 0.5])
    assert not found.rationalizable


@pytest.mark.parametrize("repeats", [0, 10])
def test_nearest_gradients_match_all_pairs_on_other_solvers(repeats, rng):
    x, p = convex_sample(rng, 40, 2, noise=0.3)
    x[:repeats], p = x[20 : 20 + repeats], p * [1, 3]
    rows, size = all_pairs(x), p.size
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    curvature, cost = sparse.csc_matrix(np.diag(np.r_[np.zeros(40), np.ones(size)])), np.r_[np.zeros(40), -p.ravel()]
    cones = [clarabel.NonnegativeConeT(len(rows))]
    truth = clarabel.DefaultSolver(
        curvature, cost, sparse.csc_matrix(rows), np.zeros(len(rows)), cones, settings
    ).solve()
    squared = rp.fit(x, p, loss="squared")
    assert squared.gradients.ravel() == pytest.approx(truth.x[40:], abs=2e-3)
    assert squared.function.gradient(x[20 + repeats :]) == pytest.approx(squared.gradients[20 + repeats :])

    changes = np.hstack([rows, -rows[:, 40:]])
    bounds = [(None, None)] * 40 + [(0, None)] * 2 * size
    least = optimize.linprog(
        np.r_[np.zeros(40), np.ones(2 * size)], changes, -rows[:, 40:] @ p.ravel(), bounds=bounds
    ).fun
    absolute = rp.fit(x, -p, loss="absolute", shape="concave")
    assert np.abs(absolute.gradients + p).sum() == pytest.approx(least, rel=1e-7)
    assert rp.fit(x, squared.gradients).rationalizable
    assert rp.fit(x, absolute.gradients, shape="concave").rationalizable


def test_values_alone(rng):
    x = rng.normal(size=(40, 2))
    values = np.sum(x**2, axis=1)
    found = rp.fit(x, values=values)
    assert found.strict
    assert found.function.value(x) == pytest.approx(values)
    assert not rp.fit(x, values=values, shape="concave").rationalizable
    bump = rp.fit([0, 1, 2], values=[0, 3, 2])
    assert (bump.margin, bump.cycle) == (pytest.approx(-2), (1, 0, 2))
    level = rp.fit([0, 1, 2], values=[0, 1, 2])
    assert (level.rationalizable, level.strict) == (True, False)


def test_values_with_gradients():
    x = np.array([0.0, 1, 3])
    assert rp.fit(x, 2 * x, values=x**2).margin == pytest.approx(1)
    assert rp.fit(x, -2 * x, values=-(x**2), shape="concave").function.value([1]) == pytest.approx(-1)
    raised = rp.fit(x, 2 * x, values=x**2 + [0, 1.5, 0])
    assert (raised.margin, raised.cycle) == (pytest.approx(-0.5), (1, 0))


@pytest.mark.parametrize("sign", [1, -1])
def test_users_add_constraints_and_objectives_in_their_own_units(sign):
    x, p, shape = [0, 100], sign * np.array([1, 3]), "convex" if sign > 0 else "concave"

    def steepest(model):
        model.anchor = pyo.Constraint(expr=model.intercept[0] == 5)
        model.fits = pyo.Constraint(expr=model.margin >= 10)
        model.goal = pyo.Objective(expr=sign * model.intercept[1], sense=pyo.maximize)

    found = rp.fit(x, p, shape=shape, solver="highs", customize=steepest)
    assert (found.intercepts, found.margin) == (pytest.approx([5, 5 + sign * 290]), pytest.approx(10))

    def level(model):
        model.level = pyo.Constraint(expr=model.intercept[0] == model.intercept[1])

    assert rp.fit(x, p, shape=shape, solver="highs", customize=level).margin == pytest.approx(-100)


def test_frames_are_matched_by_column_name():
    x = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    found = rp.fit(x, x[["b", "a"]])
    for function in (found.function, found.strict_function):
        assert function.gradient(pd.Series({"b": 1, "a": 0})) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    "options", [{"solver": "hihgs"}, {"shape": "round"}, {"loss": "l2"}, {"tolerance": -1}, {"customize": print}]
)
def test_bad_options_are_named(options):
    with pytest.raises(rp.RevprefError, match=next(iter(options))):
        rp.fit([0, 1], [0, 1], **options)


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_on_a_line_only_the_order_of_the_points_matters(loss, rng):
    x, p = np.sort(rng.lognormal(0, 4, 60)), np.arange(60) / 10 + rng.normal(size=60)
    found = rp.fit(x, p, loss=loss).gradients.ravel()
    # Two equal goods at even steps pose the same problem to the general solver.
    steps = np.arange(60.0)
    general = rp.fit(np.c_[steps, steps], np.c_[p, p], loss=loss).gradients.mean(axis=1)
    order = 1 if loss == "absolute" else 2
    assert np.all(np.diff(found) >= 0)
    assert np.linalg.norm(found - p, order) == pytest.approx(np.linalg.norm(general - p, order), rel=1e-6)


def test_a_violation_hidden_by_an_outlier_is_named():
    with pytest.warns(rp.RevprefWarning, match="outliers"):
        assert rp.fit([0, 1, 2, 1e5], [2, 1, 3, 1e5], loss="squared").gradients[:2, 0].tolist() == [1.5, 1.5]
    with pytest.warns(rp.RevprefWarning, match="outliers"):
        rp.fit([0, 1, 2, 1e5], values=[0, 2, 2, 1e10])


def test_last_digits_are_no_violation(rng):
    assert rp.fit(1 + 1e-14 * rng.random((9, 2)), rng.random((9, 2))).rationalizable
    buyer = rp.Buyer(lambda x: 8 * min(x[0], x[1] / 2), rp.Box([0, 0], [10, 10]))
    seen = buyer.observe(rng.uniform(1, 2.5, (4, 2)))
    assert rp.fit(seen.choices, seen.prices, shape="concave").rationalizable
