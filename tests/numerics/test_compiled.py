"""Small work compiles nothing and gets the same bits, and a fault in numba's cache only costs a recompile."""

import gc
import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from numba.core import caching

import revpref as rp
from revpref.support import compiled
from tests.support import ROOT, convex_sample

SOURCE = "from revpref.support.compiled import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


def run_kernels(patch, uncompiled):
    patch.setattr(compiled, "_seconds_spent", defaultdict(lambda: -np.inf if uncompiled else np.inf))
    patch.setattr(compiled, "_SMALL_STEPS", np.inf)


@pytest.fixture
def fresh(write, monkeypatch):
    """Return a kernel as a new process would find it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    run_kernels(monkeypatch, uncompiled=False)
    path = write("doubling.py", SOURCE).resolve()

    def fresh():
        spec = importlib.util.spec_from_file_location("doubling", path)
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.double

    return fresh


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "harm", [lambda _: b"", lambda data: data[:40], lambda data: data[:150] + bytes(900) + data[1050:]]
)
def test_a_damaged_cache_is_made_again(suffix, harm, fresh):
    assert fresh()(2) == 4
    (path,) = Path("__pycache__").glob(f"*.{suffix}")
    path.write_bytes(harm(path.read_bytes()))
    assert fresh()(3) == 6
    assert (double := fresh())(4) == 8 and double._dispatcher.stats.cache_hits


def test_a_full_disk_leaves_a_kernel_uncached(fresh, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    assert fresh()(2) == 4


def test_an_interrupt_waits_for_the_kernel_and_is_not_lost(fresh, monkeypatch):
    def interrupted(*_):
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(caching.Cache, "_load_overload", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (double := fresh())(2)
    assert double._dispatcher.signatures and double(2) == 4
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_compiling_is_announced_and_loading_is_not(fresh, caplog):
    for announced in (["Compiling"], []):
        caplog.clear()
        compiled._announce.cache_clear()
        assert fresh()(2) == 4
        assert [message.split()[0] for message in caplog.messages] == announced


def test_a_kernel_is_compiled_for_a_large_input_or_after_many_small_ones(fresh, monkeypatch):
    monkeypatch.setattr(compiled, "_SMALL_STEPS", 100)
    monkeypatch.setattr(compiled, "_SECONDS_TO_LOAD", 0.01)
    for sizes in ([1000], [3] * 100_000):
        monkeypatch.setattr(compiled, "_seconds_spent", defaultdict(float))
        double = fresh()
        assert double(np.ones(3)).tolist() == [2, 2, 2] and "_dispatcher" not in vars(double)
        assert any(double(np.ones(size))[0] == 2 and "_dispatcher" in vars(double) for size in sizes)


def fits(rng):
    x, p = convex_sample(rng, 40, 3)
    found = [rp.fit(x, slopes) for slopes in (p, p + rng.normal(size=p.shape))]
    buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    seen = buyer.observe(rng.uniform(1, 3, (30, 2)))
    twin = rp.learners.FCF().learn(seen)
    return [fit.margin for fit in found], found[0].function.value(x), twin.respond(seen.prices + 0.1)


def budgets(rng):
    taste = rp.functions.DisappointmentAversion([0.2, 0.3, 0.5], 0.8, 0.3)
    prices = rng.uniform(1, 3, (12, 3))
    exact, noisy = (rp.Consumer(taste, budget=10, noise=noise).observe(prices, seed=rng) for noise in (0, 0.9))
    audit = rp.analysis.audit(noisy, indices="all", draws=5).select_dtypes("number")
    return exact.choices, audit, rp.learners.Afriat().learn(exact).respond(prices[::-1] + 0.1)


def roads(rng):
    links = pd.DataFrame({"from": list("aabbc"), "to": list("bccdd"), "free_flow_time": [4, 9, 3, 9, 4]})
    links.assign(capacity=rng.uniform(10, 20, 5), power=[4, 2.5, 1, 4, 3.3]).to_csv("links.csv", index=False)
    Path("trips.csv").write_text("origin,destination,trips\na,d,40\nb,d,12\n")
    town = rp.analysis.read_network("links.csv", "trips.csv", elasticity=-0.3)
    tolls = rp.analysis.tolls(town, high=5)
    return town.respond(rng.uniform(0, 3, (4, 5))), tolls.links.select_dtypes("number")


def q_learning(rng):
    buyer, seller = rp.Buyer(rp.functions.Log([9])), rp.principals.QLearning(decay=0.01)
    return [rp.play(buyer, seller, costs=1, low=1, high=5, rounds=300).observations.select_dtypes("number")]


@pytest.mark.parametrize("work", [fits, budgets, roads, q_learning])
def test_uncompiled_kernels_give_the_same_bits(work, monkeypatch, here):
    answers = []
    for uncompiled in (True, False):
        run_kernels(monkeypatch, uncompiled)
        answers.append(work(np.random.default_rng(0)))
    for plain, machine in zip(*answers):
        np.testing.assert_array_equal(plain, machine)


def test_threads_keep_the_order_of_results_and_of_errors(monkeypatch):
    def work(item):
        time.sleep(0.05 * (item == 3))
        return 1 / (item - 3) if item < 4 else [][item]

    monkeypatch.setattr(compiled, "cores", lambda: 3)
    assert compiled.on_all_cores(abs, range(0, -50, -1)) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        compiled.on_all_cores(work, range(9))


def test_a_small_audit_never_imports_the_compiler():
    script = "rp.analysis.audit(sys.argv[1], draws=10); assert 'numba' not in sys.modules"
    command = [sys.executable, "-c", f"import sys, revpref as rp; {script}", ROOT / "scenarios/sales.csv"]
    subprocess.run(command, check=True)


def test_no_kernel_returns_a_named_tuple():
    assert rp.analysis and rp.learners and rp.principals  # Together they import every kernel.
    kernels = [one for one in gc.get_objects() if type(one) is compiled._Kernel and "revpref" in one.__module__]
    returned = [one.py_func.__annotations__["return"] for one in kernels]
    assert returned and not [one for whole in returned for one in (whole, *get_args(whole)) if hasattr(one, "_fields")]
