"""A fault in numba's cache costs a recompile and nothing else."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

import pytest
from numba.core import caching

SOURCE = "from revpref.support.compiled import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def fresh(write, monkeypatch):
    """Return a kernel as a new process would find it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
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
