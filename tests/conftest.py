import gc
import itertools
import os
import signal
from pathlib import Path

# Tests run side by side, and BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from matplotlib.ticker import MaxNLocator

from revpref.pages.figures import PaperFigure

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[phase for phase in Phase if phase != Phase.explain],
)
settings.load_profile("quick")

# With so many libraries loaded, collecting garbage at the usual rate takes a twentieth of the time.
gc.set_threshold(50_000)

# A job started in the background inherits an ignored Ctrl-C, and the tests of interruption would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def rough_pictures(request, monkeypatch):
    """Laying out a figure and its ticks takes longer than drawing its data, so only the tests of reports do it."""
    if request.path.parent.name == "report":
        return
    save = PaperFigure.savefig

    def save_roughly(figure, *arguments, **options):
        figure.set_layout_engine(None)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(ticks := axis.get_major_locator(), MaxNLocator):
                ticks.set_params(nbins=1)
        save(figure, *arguments, **options | {"dpi": 40})

    monkeypatch.setattr(PaperFigure, "savefig", save_roughly)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Where a test or an example gives no seed, it gets the next of a fixed series."""
    seeds, generator = itertools.count(1000), np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: generator(next(seeds) if seed is None else seed))
    np.random.seed(0)  # noqa: NPY002  Some users' classes draw from it.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("other people's data are not in ../shared/data; docs/benchmarks.md says where to get them")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(here):
    def write(name, text):
        (here / name).write_bytes(text.encode())
        return Path(name)

    return write


@pytest.fixture
def revpref(here):
    """Run the command in this process."""
    from typer.testing import CliRunner

    from revpref.cli import app

    return lambda *words: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
