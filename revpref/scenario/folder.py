"""A study's folder. Each finished run is a file of its own until all are joined into the tables."""

import json
import platform
import shutil
from collections import Counter
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from revpref.io.csv_text import csv_lines
from revpref.io.results import FORMAT, read_json
from revpref.report.study_page import PLOTS
from revpref.scenario.results import COLUMNS, Outcome
from revpref.scenario.study import Study
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text

_OURS = ("manifest.json", "observations.csv", "scores.csv", "report.html", *(f"{name}.png" for name in PLOTS))
_PARTS = ".runs"
_REMEDY = "Choose another --out, or add --overwrite to discard them."
_LIBRARIES = ("numpy", "scipy", "numba", "highspy", "piqp", "pyomo")
_MOST_NOTES = 200


def _finished_manifest(path: Path, study: Study) -> dict[str, Any] | None:
    """Return the manifest if ``path`` holds the whole study, and refuse a folder that holds anything else."""
    if not (path / "manifest.json").exists():
        if found := [name for name in (*_OURS, _PARTS) if (path / name).exists()]:
            raise InputError(f"{path} already holds {found[0]}, from something else. {_REMEDY}")
        return None
    stored = read_json(path / "manifest.json")
    old, new = stored.get("identity", {}), study.identity
    changed = [name for name, digest in new["files"].items() if old.get("files", {}).get(name) != digest]
    if old.get("revpref") != new["revpref"]:
        changed = ["revpref itself"]
    if old.get("scenario") != new["scenario"]:
        changed = ["the scenario"]
    if changed:
        raise InputError(f"{path} holds earlier results, and {changed[0]} has changed since. {_REMEDY}")
    whole = stored["status"] == "complete" and all((path / f"{name}.csv").exists() for name in COLUMNS)
    return stored if whole else None


def _outcome(path: Path, run: int) -> Outcome | None:
    try:
        return Outcome(**json.loads((path / _PARTS / f"{run}.json").read_bytes()))
    except (FileNotFoundError, ValueError):  # A damaged run is simply done again.
        return None


def unfinished(path: Path, study: Study) -> list[int]:
    """Return the runs that ``path`` still lacks, without writing to it."""
    if _finished_manifest(path, study):
        return []
    return [run for run in range(study.runs) if (done := _outcome(path, run)) is None or done.failure]


class Folder:
    def __init__(self, path: Path, study: Study, overwrite: bool) -> None:
        self.path, self.study, self.parts = path, study, path / _PARTS
        self.manifest: dict[str, Any] = {
            "format": FORMAT,
            "contents": "results",
            "title": study.title,
            "status": "running",
            "runs": study.runs,
            "vary": study.vary,
            "failures": [],
            "notes": {},
            "identity": study.identity,
            "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES},
            "scenario": study.file.text,
        }
        for name in _OURS:
            if (path / name).resolve() in {source.resolve() for source in study.inputs.digests}:
                raise InputError(f"the results would replace the scenario's input {name}. Choose another --out.")
        if overwrite:
            shutil.rmtree(self.parts, ignore_errors=True)
            for name in reversed(_OURS):
                (path / name).unlink(missing_ok=True)
        for leftover in [*path.glob(".*.partial"), *self.parts.glob(".*.partial")]:
            leftover.unlink()
        if stored := _finished_manifest(path, study):
            self.manifest = stored
            return
        self.write_manifest()
        self.parts.mkdir(exist_ok=True)

    @property
    def complete(self) -> bool:
        return self.manifest["status"] == "complete"

    def write_manifest(self) -> None:
        write_text(self.path / "manifest.json", json.dumps(self.manifest, indent=2) + "\n")

    def store(self, run: int, outcome: Outcome) -> None:
        write_text(self.parts / f"{run}.json", json.dumps(asdict(outcome)))

    def join(self) -> list[dict[str, Any]]:
        """Write the tables in the order of the runs, one run in memory at a time. Return the sketches."""
        notes: Counter[str] = Counter()
        sketches = []
        with replacing(self.path / "observations.csv") as observations, replacing(self.path / "scores.csv") as scores:
            for name, stream in (("observations", observations), ("scores", scores)):
                stream.write(csv_lines([], [[*self.study.vary, *COLUMNS[name]]]).encode())
            for run in range(self.study.runs):
                outcome = _outcome(self.path, run) or Outcome(failure="its stored result went missing. Run again.")
                observations.write(outcome.observations.encode())
                scores.write(outcome.scores.encode())
                notes.update(note for note in outcome.notes if note in notes or len(notes) < _MOST_NOTES)
                sketches += outcome.sketches
                if outcome.failure:
                    failure = {"run": self.study.labels(run), "cause": outcome.failure, "bad_input": outcome.bad_input}
                    self.manifest["failures"].append(failure)
        self.manifest |= {"notes": dict(notes), "status": "failed" if self.manifest["failures"] else "complete"}
        return sketches

    def close(self) -> None:
        """The manifest goes last: until it says so, the folder does not count as complete."""
        self.write_manifest()
        if self.complete:
            shutil.rmtree(self.parts, ignore_errors=True)
