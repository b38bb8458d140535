import errno
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import revpref as rp
from revpref.storage.folders import locked
from tests.support import ROOT, SCENARIO

NOISY = SCENARIO.replace("max_quantity: 10", "max_quantity: 10\n    noise: 0.1") + "replications: 3\n"
CUSTOM = SCENARIO.replace("{type: fcf, watches: store}", "{type: mine.py:Mine}") + "replications: 4\n"
MINE = """
import os, time
import revpref as rp
import neighbour

class Mine(rp.learners.Learner):
    def __init__(self, fate="fine"):
        self.fate = fate

    def learn(self, seen):
        if self.fate == "raise":
            return 1 / 0
        if self.fate == "die":
            os._exit(3)
        if os.path.exists("slow"):
            open("started", "w").close()
            time.sleep(0.5)
        return neighbour.LEARNER.learn(seen)
"""


@pytest.fixture
def custom(write):
    write("mine.py", MINE)
    write("neighbour.py", "import revpref as rp\nLEARNER = rp.learners.FCF()\n")
    return write("study.yaml", CUSTOM)


def tables(out):
    return [(Path(out) / name).read_bytes() for name in ("observations.csv", "scores.csv")]


def test_tables_have_the_promised_columns_and_runs(write):
    results = rp.run(
        write("study.yaml", SCENARIO + "replications: 2\nvary: {agents.shopper.max_quantity: [1, 2, 3]}"), "out"
    )
    key = "agents.shopper.max_quantity"
    assert list(results.observations) == [key, "replication", "principal", "round", "good", "price", "quantity"]
    assert list(results.scores) == [key, "replication", "principal", "learner", "round", "metric", "value"]
    assert results.observations.groupby([key, "replication"]).ngroups == 6
    rows = results.observations
    assert np.array_equal(rows.quantity, np.minimum(np.where(rows.good == "tea", 4, 6) / rows.price - 1, rows[key]))
    rp.save(rp.load("out"), "copy")
    assert tables("copy") == tables("out")


def test_replications_differ_but_workers_and_added_learners_change_nothing(write):
    alone = rp.run(write("study.yaml", NOISY), "one")
    rp.run("study.yaml", "two", workers=2)
    assert tables("one") == tables("two")
    assert alone.observations.groupby("replication").quantity.sum().nunique() == 3
    more = rp.run(write("more.yaml", NOISY.replace("learners:", "learners:\n  first: {type: separable}")))
    assert more.observations.equals(alone.observations)
    assert more.scores[more.scores.learner == "paper"].reset_index(drop=True).equals(alone.scores)


def test_custom_classes_and_files_reach_a_dask_cluster(custom, tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    rp.run(custom, "here")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        elsewhere = str(tmp_path_factory.mktemp("worker"))
        client.run(os.chdir, elsewhere)
        client.run(exec, "import sys; sys.path[:] = [path for path in sys.path if 'custom_classes' not in path]")
        rp.run(custom, "there", scheduler=cluster.scheduler_address)
    assert tables("there") == tables("here")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_study_resumes_to_the_same_tables(how, custom, write, revpref):
    write("slow", "")
    process = subprocess.Popen(
        [sys.executable, "-m", "revpref", "run", custom, "--out", "cut"], stderr=subprocess.PIPE, text=True
    )
    while not Path("started").exists():
        assert process.poll() is None
        time.sleep(0.02)
    assert "another revpref command" in revpref("run", custom, "--out", "cut").stderr
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    with pytest.raises(rp.RevprefError, match="unfinished"):
        rp.load("cut")
    Path("slow").unlink()
    assert "Resuming" in revpref("run", custom, "--out", "cut").stderr
    rp.run(custom, "whole")
    assert tables("cut") == tables("whole")


def test_a_full_disk_loses_nothing(write, revpref, monkeypatch):
    study, calls, sync = write("study.yaml", NOISY), iter(range(99)), os.fsync

    def filling(descriptor):
        if next(calls) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        result = revpref("run", study, "--out", "cut")
    assert result.exit_code == 1 and "No space left" in result.stderr
    rp.run(study, "cut"), rp.run(study, "whole")
    assert tables("cut") == tables("whole")


@pytest.mark.parametrize(
    ("name", "addition"),
    [("study.yaml", "pac: {paper: {certificate: 5}}"), ("mine.py", "X = 1"), ("neighbour.py", "X = 1")],
)
def test_earlier_results_are_never_replaced_silently(name, addition, custom, write, revpref):
    rp.run(custom, "out")
    before = tables("out")
    write("study.yaml", CUSTOM + "# Comments do not count.\n")
    assert "already" in revpref("run", custom, "--out", "out").stdout
    write(name, Path(name).read_text() + addition)
    result = revpref("run", custom, "--out", "out")
    assert result.exit_code == 2 and "has changed" in result.stderr and "--overwrite" in result.stderr
    assert tables("out") == before
    assert revpref("run", custom, "--out", "out", "--overwrite").exit_code == 0


def test_a_folder_of_someone_elses_tables_is_refused(write, revpref):
    write("scores.csv", "mine")
    assert revpref("run", write("study.yaml", SCENARIO), "--out", ".").exit_code == 2
    assert Path("scores.csv").read_text() == "mine"
    with locked(Path("busy")):
        assert "another revpref command" in revpref("run", "study.yaml", "--out", "busy").stderr


@pytest.mark.parametrize(
    ("fate", "workers", "cause"), [("raise", 1, 'mine.py", line 12, in learn'), ("die", 2, "process died")]
)
def test_a_failed_run_is_recorded_and_the_others_finish(fate, workers, cause, custom, write, revpref):
    write("study.yaml", CUSTOM.replace("replications: 4", f"vary: {{learners.paper.fate: [{fate}, fine]}}"))
    result = revpref("run", custom, "--out", "out", "--workers", workers)
    assert result.exit_code == 1 and cause in result.stderr
    assert "revpref/" not in result.stderr
    results = rp.load("out")
    assert set(results.scores["learners.paper.fate"]) == {"fine"}
    assert cause in results.manifest["failures"][0]["cause"]


def test_an_exception_in_a_users_agent_shows_their_frame_and_the_round(write, revpref):
    write(
        "mine.py",
        "import revpref as rp\nclass A(rp.Buyer):\n  domain = rp.Box([0], [9])\n  def respond(self, "
        "p):\n    return {1: 5, 2: 4}[p[0]]\n",
    )
    text = "agents: {a: {type: 'mine:A'}}\nprincipals: {p: {type: fixed, prices: [1, 2, 3]}}\nrounds: 5\n"
    result = revpref("run", write("study.yaml", text))
    assert result.exit_code == 1
    assert "KeyError" in result.stderr and "in round 3" in result.stderr and "line 5, in respond" in result.stderr


LONG = ["custom", "duopoly", "hidden_actions", "race", "sampled_contracts", "tolls"]
SHIPPED = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if path.stem in LONG else [])
    for path in sorted((ROOT / "scenarios").glob("*.yaml"))
]


@pytest.mark.parametrize("name", LONG)
def test_long_scenarios_play_their_first_rounds(name, revpref, monkeypatch):
    monkeypatch.setattr("revpref.studies.simulation._POINTS", 3)  # Each point of a picture may take a search.
    assert revpref("new", name).exit_code == 0
    scenario = YAML().load(Path(f"{name}.yaml")) | {"rounds": 18, "replications": 1}
    scenario["score"] |= {"after": [18], "test_size": 5}
    YAML().dump(scenario, Path(f"{name}.yaml"))
    assert revpref("run", f"{name}.yaml", "--out", "out").exit_code == 0
    scores = rp.load("out").scores
    assert set(scores.principal) == set(scenario["principals"])
    assert scores["round"].max() == 18 and Path("out/report.html").exists()


@pytest.mark.parametrize("path", SHIPPED)
def test_shipped_scenarios_run_and_learn(path, revpref):
    assert revpref("new", path.stem).exit_code == 0
    text = Path(path.name).read_text()
    # A theorem's bound is about many replications, but Theorem 3 has 80 trials within each.
    if path.stem not in ("theorem2", "theorem4"):
        Path(path.name).write_text(re.sub(r"(?m)^replications: \d+", "replications: 1", text))
    if path.stem == "stability":
        Path(path.name).write_text(text.replace("trials: 30", "trials: 10"))
    assert revpref("run", path.name, "--out", "out").exit_code == 0
    if path.stem == "collusion":  # It has no learners.
        assert Path("out/deviation.png").exists() and rp.load("out").summary("collusion")["mean"].min() > 0.5
        return
    assert Path("out/learning_curves.png").read_bytes().startswith(b"\x89PNG")
    scores = rp.load("out").scores
    means = scores.query("learner != ''").groupby(["metric", "round"]).value.mean()
    assert (
        path.stem == "stability"
        or means["gradient_rmse"].iloc[-1] < means["gradient_rmse"].iloc[0]
        or "regret" in means
    )
    for metric in ("miss_rate", "stability", "excess_risk"):
        if f"{metric}_bound" in means:
            assert (means[metric] <= means[f"{metric}_bound"]).all()
    if "regret" in means:
        # Single choices are very noisy in the first two, and the last has its best contract at the edge of a cliff.
        share = 0.1 if path.stem in ("race", "sampled_contracts", "hidden_actions") else 0.01
        assert means["regret"].iloc[-1] < share * means["regret"].iloc[:5].mean()


def test_sioux_falls_end_to_end(data, write):
    files = f"network: {data}/tntp/SiouxFalls_net.tntp, trips: {data}/tntp/SiouxFalls_trips.tntp"
    text = f"agents:\n  city: {{type: routing, {files}}}\nprincipals:\n  tolls: {{type: random, low: 0, high: 5}}\n"
    results = rp.run(
        write(
            "study.yaml",
            text + "learners: {paper: {type: fcf}}\nrounds: 100\nscore: {after: [5, 25, 100], test_size: 60}",
        )
    )
    tolls, flows = (results.observations[name].to_numpy().reshape(100, 76) for name in ("price", "quantity"))
    assert rp.fit(flows, -tolls).rationalizable
    scores = results.scores.query("learner == 'paper'").pivot(index="round", columns="metric", values="value")
    assert scores.response_rmse.is_monotonic_decreasing
    assert scores.identified_dimension[100] == pytest.approx(24, abs=2)


def test_workers_end_with_their_parent(custom, write):
    psutil = pytest.importorskip("psutil")
    write("slow", "")
    command = [sys.executable, "-m", "revpref", "run", custom, "--out", "out", "--workers", "2"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while not Path("started").exists():
        assert process.poll() is None
        time.sleep(0.02)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    alive = psutil.wait_procs(workers, timeout=5)[1]
    assert len(workers) >= 2 and all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
