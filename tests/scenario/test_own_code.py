"""A study runs a user's code as its files now have it, here or on a cluster, and fingerprints all of it."""

import importlib
import os
import sys
import threading
import warnings
from pathlib import Path, PureWindowsPath

import pytest

import revpref as rp
from revpref.studies.study import Study
from revpref.studies.workers import job_for, portable

STUDY = """\
agents: {{a: {{type: buyer, goods: 1, value: {{type: log}}}}}}
principals: {{p: {{type: "{}"{}}}}}
rounds: 1
"""
SELLER = """
import revpref as rp
{top}
class Seller(rp.principals.Principal):
    def __init__(self, files=()):
        self.files = files

    def post(self, history, rng):
        {inside}
        return [{price}]
"""
READER = SELLER.format(top="", inside="", price="sum(float(open(name).read()) for name in self.files)")


@pytest.fixture(autouse=True)
def session(here, monkeypatch):
    monkeypatch.setattr("revpref.studies.folder.write_study_report", lambda *arguments: None)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(here)
    yield
    for name in [name for name in sys.modules if name.startswith(("my_", "shop"))]:
        del sys.modules[name]


def price(results):
    return results.observations.price.item()


def edit(name, old, new):
    """Keep the file's size and time, as a quick edit can, so that Python's cached bytecode looks current."""
    before = os.stat(name)
    Path(name).write_text(Path(name).read_text().replace(old, new))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("reference", ["my_seller:Seller", "my_seller.py:Seller"])
@pytest.mark.parametrize(
    ("top", "inside", "helper"),
    [
        ("from my_helper import level", "", "my_helper.py"),
        ("", "from my_helper import level", "my_helper.py"),
        ("from shop.rules import level", "", "shop/rules.py"),
        ("", "from shop import rules; level = rules.level", "shop/rules.py"),
        ("from my_library import level", "", "elsewhere/my_library.py"),
    ],
)
def test_a_module_edited_after_its_import_is_read_afresh(reference, top, inside, helper, write, here, monkeypatch):
    Path(helper).parent.mkdir(exist_ok=True)
    monkeypatch.syspath_prepend(here / "elsewhere")
    write(helper, "def level(): return 2\n")
    write("my_seller.py", SELLER.format(top=top, inside=inside, price="level()"))
    imported = importlib.import_module("my_seller")
    assert imported.Seller().post(None, None) == [2]
    assert price(rp.run(write("study.yaml", STUDY.format(reference, "")), "out")) == 2
    edit(helper, "2", "5")
    with pytest.raises(rp.RevprefError, match=f"{helper} has changed"):
        rp.run("study.yaml", "out")
    assert price(rp.run("study.yaml")) == 5
    assert sys.modules["my_seller"] is imported and imported.Seller().post(None, None) == [2]


@pytest.mark.parametrize(
    ("top", "inside", "keys", "changed"),
    [
        ("", "level = float(open(self.files + '/a.txt').read())", ", files: data", "data/a.txt"),
        ("import glob", "level = float(open(glob.glob(self.files)[0]).read())", ", files: 'data/*.txt'", "data/a.txt"),
        (
            "import pyarrow",
            "level = float(pyarrow.OSFile(self.files + '/a.txt').read())",
            ", files: data",
            "data/a.txt",
        ),
        ("", "level = float(open('data/a.txt', 'r+').read())", "", "data/a.txt"),
        ("import numpy; level = float(numpy.loadtxt('data/a.txt'))", "", "", "data/a.txt"),
        ("import importlib", "level = importlib.import_module('my_' + 'level').LEVEL", "", "my_level.py"),
    ],
)
def test_a_file_that_a_class_finds_for_itself_counts(top, inside, keys, changed, write):
    Path("data").mkdir()
    write("data/a.txt", "2")
    write("my_level.py", "LEVEL = 2")
    write("my_seller.py", SELLER.format(top=top, inside=inside, price="level"))
    study = STUDY.format("my_seller.py:Seller", keys)
    assert price(rp.run(write("study.yaml", study), "out")) == 2
    write("notes.txt", "This has nothing to do with it.")
    assert len(rp.run(write("study.yaml", study + "replications: 2"), "out").observations) == 2
    edit(changed, "2", "5")
    with pytest.raises(rp.RevprefError, match=f"{changed} has changed"):
        rp.run(write("study.yaml", study + "replications: 3"), "out")
    assert rp.run("study.yaml", "out", overwrite=True).observations.price.tolist() == [5, 5, 5]


@pytest.mark.parametrize("files", ["glob.glob('*.txt')", "os.listdir('data')", "[*pathlib.Path('data').glob('*.txt')]"])
def test_a_new_file_in_a_folder_that_was_listed_counts(files, write):
    Path("data").mkdir()
    write("my_seller.py", SELLER.format(top="import glob, os, pathlib", inside="", price=f"1 + len({files})"))
    for _ in range(2):
        assert price(rp.run(write("study.yaml", STUDY.format("my_seller.py:Seller", "")), "out")) == 1
        if "txt" in files:
            write("data/README.md", "No pattern matches this.")
    write("a.txt", "")
    write("data/a.txt", "")
    with pytest.raises(rp.RevprefError, match=r"the list of files .*\* ?.*has changed"):
        rp.run("study.yaml", "out")


def test_a_class_may_keep_a_log(write):
    inside = "print(1, file=open('log.txt', 'a'), flush=True); open('log.txt').read()"
    write("my_seller.py", SELLER.format(top="", inside=inside, price=2))
    for count in (2, 3):
        study = write("study.yaml", STUDY.format("my_seller.py:Seller", "") + f"replications: {count}")
        assert len(rp.run(study, "out").observations) == count


@pytest.mark.parametrize("workers", [1, 2])
def test_a_neighbour_can_be_imported_as_a_class_is_made(workers, write, revpref):
    Path("code").mkdir()
    write("code/my_level.py", "LEVEL = 2")
    seller = SELLER.format(top="", inside="", price="self.level")
    write("code/my_seller.py", seller.replace("self.files = files", "import my_level; self.level = my_level.LEVEL"))
    study = write("study.yaml", STUDY.format("code/my_seller.py:Seller", "") + "replications: 2")
    assert rp.run(study, workers=workers).observations.price.tolist() == [2, 2]
    buyer = "class Shopper(rp.Buyer):\n    def __init__(self):\n        from my_level import LEVEL\n"
    write("code/my_buyer.py", f"import revpref as rp\n{buyer}        super().__init__(rp.functions.Log([LEVEL]))\n")
    assert revpref("check", "code/my_buyer.py:Shopper", "--examples", 2).exit_code == 0


def test_a_constant_set_from_outside_is_not_ignored_silently(write):
    write("my_seller.py", SELLER.format(top="LEVEL = 2", inside="", price="LEVEL"))
    importlib.import_module("my_seller").LEVEL = 7
    with pytest.warns(rp.RevprefWarning, match="LEVEL is 7 as imported here, but 2 in its file"):
        assert price(rp.run(write("study.yaml", STUDY.format("my_seller:Seller", "")))) == 2


def test_a_class_finds_its_own_module_while_it_runs(write):
    write("my_seller.py", SELLER.format(top="import pickle", inside="pickle.dumps(self)", price=2))
    assert price(rp.run(write("study.yaml", STUDY.format("my_seller:Seller", "")))) == 2


def test_a_class_with_no_file_runs_and_its_reuse_is_warned_of(write):
    sys.modules["my_notebook"] = notebook = type(sys)("my_notebook")
    exec(SELLER.format(top="", inside="", price=3), vars(notebook))
    assert price(rp.run(write("study.yaml", STUDY.format("my_notebook:Seller", "")), "out")) == 3
    with pytest.warns(rp.RevprefWarning, match="has no file"):
        rp.run("study.yaml", "out")


def test_a_job_holds_no_path_objects(write):
    write("my_seller.py", READER)
    write("w.txt", "2")
    job = job_for(Study.open(write("study.yaml", STUDY.format("my_seller:Seller", ", files: [w.txt]"))), shipped=True)
    assert "Path(" not in repr(job) and len(job.contents) == 2
    assert portable(PureWindowsPath(r"C:\My work\w.txt")) == "_C/My work/w.txt"


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield cluster, client


def test_a_cluster_gets_the_files_and_its_faults_get_messages(cluster, write, here, tmp_path_factory):
    cluster, client = cluster
    address, elsewhere = cluster.scheduler_address, tmp_path_factory.mktemp("worker")
    write("my_helper.py", "def total(files): return sum(float(open(name).read()) for name in files)")
    write("my_seller.py", SELLER.format(top="", inside="import my_helper", price="my_helper.total(self.files)"))
    write("w.txt", "2")
    (elsewhere / "w.txt").write_text("9")
    study = write("study.yaml", STUDY.format("my_seller:Seller", ", files: [w.txt]"))

    heard = []
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: (heard.append(str(message)), cluster.scale(1))
        assert price(rp.run(study, scheduler=address)) == 2
    assert any("has no workers" in message for message in heard)

    client.run(os.chdir, str(elsewhere))
    client.run(exec, f"import sys; sys.path[:] = [path for path in sys.path if path != {str(here)!r}]")
    assert price(rp.run(write("study.yaml", study.read_text() + "seed: 1"), scheduler=address)) == 2

    client.run(exec, "import revpref; revpref.__version__ = '0.9'")
    with pytest.raises(rp.RevprefError, match=r"worker has revpref 0\.9"):
        rp.run(study, scheduler=address)

    cluster.scale(0)
    client.retire_workers()
    client.close()
    with warnings.catch_warnings(), pytest.raises(rp.RevprefError, match="lost the Dask scheduler"):
        warnings.simplefilter("always")
        closing = threading.Timer(0.2, cluster.close)
        warnings.showwarning = lambda message, *_: "no workers" in str(message) and closing.start()
        rp.run(study, scheduler=address)
