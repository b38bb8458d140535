import itertools

import numpy as np
import pytest

import revpref as rp

every_size = pytest.mark.parametrize("huge", [1e10, 1e13, 1e18, 1e40])


@every_size
@pytest.mark.parametrize("forbidden", [0.2, 0.7])
def test_forbidden_pairs_hide_no_gain(huge, forbidden, rng):
    for _ in range(10):
        costs = np.where((rng.random((6, 6)) < forbidden) & ~np.eye(6, dtype=bool), huge, rng.integers(1, 20, (6, 6)))
        gain = np.trace(costs) - costs[np.arange(6), list(itertools.permutations(range(6)))].sum(axis=1).min()
        best = rp.match(np.eye(6), costs, shape="concave")
        assert (best.rationalizable, best.gain) == (gain == 0, pytest.approx(gain))
        assert np.trace(costs) - costs[np.arange(6), best.permutation].sum() == gain
        if gain and huge > 1e10:
            with pytest.warns(rp.RevprefWarning, match="outliers"):
                assert not rp.fit(np.eye(6), costs, shape="concave").rationalizable
        elif not gain:
            assert rp.fit(np.eye(6), costs, shape="concave").rationalizable


@every_size
def test_one_far_row_hides_no_violation(huge):
    x, p = np.array([0, 1, 2, 3, huge]), np.array([1, 4, 2, 5, huge])
    values = np.array([0, 1, 7, 9, huge**2])
    assert rp.match(x, p).gain == 2
    for options, margin, rows in (
        ({"p": p}, -1, [1, 2]),
        ({"values": values}, -2, [1, 2, 3]),
        ({"p": 2 * x, "values": x**2 + [0, 0, 0, -3, 0]}, -2, [2, 3]),
    ):
        with pytest.warns(rp.RevprefWarning, match="outliers"):
            found = rp.fit(x, **options)
        assert (found.rationalizable, found.margin, sorted(found.cycle)) == (False, pytest.approx(margin), rows)
    assert rp.fit(x, 2 * x).rationalizable
    assert rp.fit(x, 2 * x, values=x**2).rationalizable


def test_noise_around_zero_is_forgiven_and_a_doubt_is_named():
    x, p = [3e-13, 1e-13, 1, 2, 3], [1, 2, 3, 4, 5]
    assert rp.fit(x, p).rationalizable
    assert rp.match(x, p).rationalizable
    for test in (rp.fit, rp.match):
        with pytest.warns(rp.RevprefWarning, match="pass only because"):
            assert test([0, 1e-3, 2e-3, 1e2], [2e-3, 1e-3, 3e-3, 1e2]).rationalizable
