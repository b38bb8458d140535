import _thread
import itertools
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import revpref as rp
from revpref.fitting import scan
from tests.support import ROOT, best_permutation_gain, convex_sample, karp_margin

every_solver = pytest.mark.parametrize("solver", ["graph", "highs"])


def use_kernels(patch):
    patch.setattr(scan, "MOST_ROWS_IN_NUMPY", 0)


@pytest.fixture(params=["numpy", "compiled"])
def either_path(request, monkeypatch):
    if request.param == "compiled":
        use_kernels(monkeypatch)


@every_solver
def test_known_small_cases(solver, either_path):
    alone = rp.fit([1], [2], solver=solver)
    assert (alone.rationalizable, alone.margin, alone.cycle) == (True, np.inf, None)
    assert alone.function.gradient([[-5], [7]]).ravel().tolist() == [2, 2]
    for order in ([0, 1], [1, 0]):
        pair = rp.fit(np.array([0, 1])[order], np.array([1, 3])[order], solver=solver)
        assert pair.margin == pytest.approx(1)
        assert np.diff(pair.intercepts[order]) == pytest.approx([2])
    for s in (1e-4, 1, 1e11):
        crossed = rp.fit([0, s], [s, 0], solver=solver)
        assert (crossed.rationalizable, sorted(crossed.cycle)) == (False, [0, 1])
        assert crossed.margin == pytest.approx(-(s**2) / 2, rel=1e-12)
    x, p = np.array([[0, 0], [1, 0], [0, 1]]), np.array([[0, 0], [0, 1], [-1, 0]])
    assert all(rp.fit(x[rows], p[rows], solver=solver).rationalizable for rows in ([0, 1], [0, 2], [1, 2]))
    assert len(rp.fit(x, p, solver=solver).cycle) == 3
    assert not rp.fit([0, 1, 2], [0, -5e-8, 1], solver=solver).rationalizable
    kinked = rp.fit([0, 0, 1], [-1, 1, 2], solver=solver, loss="squared")
    assert (kinked.rationalizable, kinked.strict, kinked.gradients.ravel().tolist()) == (True, False, [-1, 1, 2])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_number_is_named_by_row_and_column(bad):
    with pytest.raises(rp.RevprefError, match="row 1, column tea"):
        rp.fit(np.eye(2), pd.DataFrame({"coffee": [1, 2], "tea": [1, bad]}))


def test_pyomo_fits_on_two_threads_agree_and_leave_stdout_working(rng, capsys):
    x, p = convex_sample(rng, 12, 2)
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(lambda _: rp.fit(x, p, solver="highs").margin, range(40)))) == 1
    print("still here")
    assert "still here" in capsys.readouterr().out


@every_solver
@given(st.data(), st.integers(1, 6), st.integers(1, 3))
def test_the_verdict_equals_brute_force_over_permutations(solver, data, rows, d):
    cells = st.lists(st.integers(-3, 3), min_size=rows * d, max_size=rows * d)
    x, noise = (np.reshape(data.draw(cells), (rows, d)) for _ in range(2))
    p = data.draw(st.integers(0, 3)) * x + noise
    gain = best_permutation_gain(x, p)
    assert rp.fit(x, p, solver=solver).rationalizable == (gain == 0)
    assert rp.fit(x, -p, shape="concave", solver=solver).rationalizable == (gain == 0)
    matching = rp.match(x, p)
    assert (matching.rationalizable, matching.gain) == (gain == 0, pytest.approx(gain))
    assert np.sum(p * x[matching.permutation]) - np.sum(p * x) == pytest.approx(gain)


def awkward(kind, rng, noise):
    x, p = convex_sample(rng, *{"line": (60, 1), "wide": (6, 15)}.get(kind, (60, 3)), noise)
    if kind == "duplicates":
        x[40:], p[40:] = x[:20], p[:20]
    elif kind == "equal gradients":
        slopes = rng.normal(size=(5, 3))
        p = slopes[np.argmax((x - 0.55) @ slopes.T + noise * rng.normal(size=(60, 5)), axis=1)]
    elif kind == "grid":
        x = np.array(list(itertools.product(range(4), repeat=3)), float)
        p = np.maximum(x - 1, 0) + (rng.random(x.shape) < noise) * 2
    elif kind == "constant columns":
        x[:, 0], p[:, 1] = 3, 7
        p[:, 2] = x[:, 2] ** 2 + noise * rng.normal(size=60)
    return x, p


@every_solver
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("kind", ["plain", "duplicates", "equal gradients", "grid", "constant columns", "line", "wide"])
def test_the_margin_is_karps_whatever_the_order_origin_and_units(kind, noise, solver, rng, either_path):
    x, p = awkward(kind, rng, noise)
    truth, scale = karp_margin(x, p), x.std(axis=0) @ p.std(axis=0)
    found = rp.fit(x, p, solver=solver)
    assert found.margin == pytest.approx(truth, abs=1e-12 * scale)
    assert found.rationalizable == (truth > -1e-9 * scale)
    slack = found.intercepts[:, None] - found.intercepts - np.einsum("jk,ijk->ij", p, x[:, None] - x)
    assert (slack + np.diag(np.full(len(x), np.inf))).min() >= truth - 1e-11 * scale
    if found.cycle:
        rows = np.array(found.cycle)
        assert -np.mean(np.sum(p[rows] * (x[np.roll(rows, -1)] - x[rows]), axis=1)) == pytest.approx(truth)
    else:
        assert found.function.gradient(x) == pytest.approx(p)
        assert found.function.value(x) == pytest.approx(found.intercepts)

    order, units = rng.permutation(len(x)), 10.0 ** rng.integers(-9, 10, x.shape[1])
    assert np.array_equal(rp.fit(x[order], p[order], solver=solver).intercepts, found.intercepts[order])
    for moved, rounding in (
        (rp.fit(x + 1e6, p - 1e6, solver=solver), 1e-8),
        (rp.fit(x * units, p / units, solver=solver), 1e-12),
    ):
        assert (moved.rationalizable, moved.margin) == (
            found.rationalizable,
            pytest.approx(truth, abs=rounding * scale),
        )


@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([0, 0.01, 1]))
def test_random_data_keep_their_margin_under_any_units(either_path, seed, d, noise):
    rng = np.random.default_rng(seed)
    (x, p), units = convex_sample(rng, 40, d, noise), 10 ** rng.uniform(-9, 9, d)
    assert rp.fit(x[::-1] * units, p[::-1] / units).margin == pytest.approx(karp_margin(x, p), abs=1e-12)


@pytest.mark.parametrize(("d", "noise"), [(2, 0), (3, 0.05), (10, 0)])
def test_a_large_fit_is_certified_by_its_own_intercepts_and_cycle(d, noise, rng):
    x, p = convex_sample(rng, 3000, d, noise)
    found = rp.fit(x, p)
    slack = found.intercepts[:, None] - (x @ p.T + found.intercepts - np.sum(x * p, axis=1))
    np.fill_diagonal(slack, np.inf)
    assert slack.min() == pytest.approx(found.margin, abs=1e-12)
    tight = np.unique(np.argwhere(slack < found.margin + 1e-12))
    assert karp_margin(x[tight], p[tight]) == pytest.approx(found.margin, abs=1e-12)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("d", [1, 2, 8])
def test_small_and_large_fits_centre_the_intercepts_alike(d, noise, rng, monkeypatch):
    x, p = convex_sample(rng, 150, d, noise)
    small = rp.fit(x, p)
    use_kernels(monkeypatch)
    assert rp.fit(x, p).intercepts == pytest.approx(small.intercepts, abs=1e-11)


@pytest.mark.parametrize("d", [1, 3, 10, 40])
@pytest.mark.parametrize(("size", "shift"), [(1, 0), (1, 1e3), (1e-25, 0), (1e6, 0), (1e16, 1e45), (1e16, -1e45)])
def test_the_scan_misses_no_plane_that_single_precision_cannot_see(d, size, shift, rng):
    x, p = size * rng.normal(size=(2, 400, d))
    offsets, owners = (shift or size**2) * rng.uniform(1, 2, 400), np.arange(400)
    heights = x @ p.T + offsets
    np.fill_diagonal(heights, -np.inf)
    top, reached = heights.max(axis=1), rng.random(400) < 0.5
    floors = top + np.where(reached, -1e-12, 1e-12) * np.abs(heights[np.isfinite(heights)]).max()
    hits = scan.Scanner(x, owners, p, owners, scan.spatial_order(x)).highest(offsets, floors, 1)
    assert sorted(hits.points) == np.flatnonzero(reached).tolist()
    assert hits.planes.tolist() == heights.argmax(axis=1)[hits.points].tolist()


def test_small_fits_do_not_import_the_compiler():
    code = """
import sys, numpy as np, revpref as rp
buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
seen = rp.principals.Random(low=1, high=3).interact(buyer, 100, seed=0)
rp.learners.FCF().learn(seen)
assert not rp.fit(seen.choices, seen.prices[::-1], loss="squared").rationalizable
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_intercepts_on_a_line_follow_the_trapezoid_rule(rng):
    x = np.sort(rng.uniform(0, 1, 5000))
    found = rp.fit(x, x**2)
    assert found.strict
    assert found.intercepts == pytest.approx(
        np.r_[0, np.cumsum(np.diff(x) * (x[1:] ** 2 + x[:-1] ** 2) / 2)], abs=1e-10
    )


def test_strictness_ignores_repeated_rows_but_not_ties():
    repeated = rp.fit([0, 1, 1], [0, 1, 1])
    assert (repeated.margin, repeated.strict) == (0, True)
    assert not rp.fit([0, 1, 2], [0, 1, 1]).strict


def test_the_strict_function_is_strictly_convex_with_the_given_gradients(rng):
    x, p = convex_sample(rng, 15, 2)
    function = rp.fit(x, p).strict_function
    assert function.gradient(x + 1e-9) == pytest.approx(p, abs=1e-6)
    a, b = rng.uniform(-1, 2, (2, 200, 2))
    assert np.all(function.value((a + b) / 2) < (function.value(a) + function.value(b)) / 2 - 1e-12)


def test_a_long_fit_shows_progress_and_stops_on_ctrl_c(rng, capsys):
    rp.fit(*convex_sample(rng, 50, 2), progress=True)
    assert "Finding" in capsys.readouterr().err
    rp.fit(*convex_sample(rng, 1000, 12))  # Small fits load no kernels, and the interrupt is meant for the fit.
    x, p = convex_sample(rng, 200_000, 12)
    threading.Timer(1.0, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        rp.fit(x, p)
        time.sleep(2)
