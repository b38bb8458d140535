import numpy as np
import pytest
from scipy.optimize import approx_fprime

import revpref as rp
from revpref import functions as f
from revpref.core.functions.base import convex_form, shapes_of

FAMILIES = [getattr(f, name) for name in f.__all__ if name != "Function"]


@pytest.mark.parametrize(("family", "shape"), [(family, shape) for family in FAMILIES for shape in shapes_of(family)])
def test_gradients_match_differences_and_curvature_holds(family, shape, rng):
    function = family.random(3, seed=1, shape=shape)
    x, y = rng.uniform(0.2, 2, (2, 30, 3))
    assert function.gradient(x) == pytest.approx(np.array([approx_fprime(row, function.value) for row in x]), abs=1e-5)
    above_chord = function.value((x + y) / 2) - (function.value(x) + function.value(y)) / 2
    assert np.all(above_chord * (1 if shape == "concave" else -1) >= -1e-12)
    assert family.random(3, seed=2, shape=shape).value(x[0]) != function.value(x[0])
    if not (form := convex_form(function)).kinked:
        differences = approx_fprime(x[0], function.gradient)
        assert form.sign * form.convex_hessian(x[:1])[0] == pytest.approx(differences, abs=1e-4)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (f.Quadratic([2, 1], [10, 0], shape="concave"), 10 - 9),
        (f.Log([2, 3]), 2 * np.log(2) + 3 * np.log(5)),
        (f.Power([2, 3], 0.5), 8),
        (f.CES([1, 2], rho=0.5, degree=0.7), 5**1.4),
        (f.CobbDouglas([0.25, 0.5], scale=3), 6),
        (f.Leontief([0.5, 1], scale=3), 6),
        (f.PiecewiseLinear([[1, 0], [0, 1]], [5, 0], shape="concave"), 4),
        (f.LogSumExp([[1, 0], [0, 1]]), np.log(np.e + np.e**4)),
    ],
)
def test_values_follow_the_documented_formulas(function, value):
    assert function.value([1, 4]) == pytest.approx(value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: f.Quadratic([[1, 2], [2, 1]]),
        lambda: f.Quadratic([[1, 0.5], [0, 1]]),
        lambda: f.Log([1, -1]),
        lambda: f.Power([1, 1], [0.5, 2]),
        lambda: f.CES([1, 1], rho=0.5, degree=1.5),
        lambda: f.CobbDouglas([0.6, 0.6]),
        lambda: f.Leontief([1, 1], degree=2),
        lambda: f.LogSumExp([[1, 0]], curvature=-1),
        lambda: f.Log.random(2, shape="convex"),
        lambda: rp.Buyer(f.Power([1, 1], 2)),
        lambda: rp.ContractAgent(f.Log([1, 1])),
    ],
)
def test_parameters_that_break_the_shape_are_refused(make):
    with pytest.raises(rp.RevprefError):
        make()
