"""A study's folder: its finished parts, and the tables, manifest and report that are made from them."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from revpref.storage.codecs import FORMAT, DamagedError, fails_digest, read_json, with_digest
from revpref.studies.inputs import Inputs
from revpref.studies.opened import OPENED, Record
from revpref.studies.parts import Failure, Part, PartStore
from revpref.studies.progress import Progress
from revpref.studies.report import PLOTS, write_study_report
from revpref.studies.result_files import COLUMNS, check_tables, read_manifest, read_rows, table_digests, write_manifest
from revpref.studies.study import Study
from revpref.studies.yaml_file import YamlFile
from revpref.support.errors import InputError
from revpref.support.files import replacing, write_text
from revpref.tables.cells import csv_lines

SKETCHES = ".sketches.json"
FIRST_RELEASE_RUNS = ".runs"
OUR_FILES = (
    "manifest.json", "observations.csv", "scores.csv", "report.html", *(f"{name}.png" for name in PLOTS),
    SKETCHES, OPENED,
)  # fmt: skip
_REMEDY = "Choose another --out, or add --overwrite to discard them."


class Folder(Progress):
    """Making one only reads. Earlier tables stay as they are, and can be opened, until ``join`` replaces them."""

    as_text = True

    def __init__(self, path: Path, study: Study, store: PartStore) -> None:
        super().__init__(study, store)
        self.path = path
        self.earlier = earlier = whole_manifest(path)
        self.complete = bool(earlier and earlier["status"] == "complete" and not change_since(earlier, study))
        if not self.complete:
            refuse_loss(path, study, store)
        self.finished = set() if self.complete else set(filter(store.get, store.keys()))
        self.opened = Record(path, study.inputs.absolute(study.inputs.folder))
        if changed := self.opened.changed():
            raise InputError(f"{path} holds earlier results, and {changed} has changed since. {_REMEDY}")

    def waiting(self) -> list[int]:
        return [] if self.complete else super().waiting()

    def begin(self) -> None:
        if not (self.path / "manifest.json").exists():
            write_manifest(self.path, self.manifest(ended=False))

    def keep(self, run: int, outcome: Part | Failure) -> None:
        if isinstance(outcome, Part):
            self.opened.add(outcome.opened)
        super().keep(run, outcome)

    def join(self) -> dict[str, Any]:
        """Write the tables in the order of the runs, one part in memory at a time. Return the manifest."""
        study = self.study
        sketches: list[dict[str, Any]] = []
        if self.earlier and self.finished and len(self.failures) == study.runs:
            return self.manifest(ended=True)  # Empty tables must not replace the earlier ones.
        with replacing(self.path / "observations.csv") as observations, replacing(self.path / "scores.csv") as scores:
            for table, stream in (("observations", observations), ("scores", scores)):
                stream.write(csv_lines([], [[*study.vary, *COLUMNS[table]]]).encode())
            for run, name, part in self.in_order():
                labels = csv_lines([], [study.labels(run).values()]).removesuffix("\n")
                observations.write(part.observations.replace(name.placeholder, labels).encode())
                scores.write(part.scores.replace(name.placeholder, labels).encode())
                if run == 0 and part.sketch:
                    _add_sketch(sketches, part.sketch)
            (self.path / "report.html").unlink(missing_ok=True)
        manifest = self.manifest(ended=True) | {"tables": table_digests(self.path)}
        stored = {"format": FORMAT, "contents": "sketches", "tables": manifest["tables"], "sketches": sketches}
        write_text(self.path / SKETCHES, json.dumps(with_digest(stored)))
        write_manifest(self.path, manifest)
        shutil.rmtree(self.path / FIRST_RELEASE_RUNS, ignore_errors=True)
        return manifest


def _add_sketch(sketches: list[dict[str, Any]], sketch: dict[str, Any]) -> None:
    """Each learner's part draws its own twin; those of one principal share a picture."""
    if not sketches or sketches[-1]["principal"] != sketch["principal"]:
        sketches.append(sketch)
        return
    for panel, more in zip(sketches[-1]["panels"], sketch["panels"]):
        if panel["prices"] == more["prices"]:
            panel["twins"] |= more["twins"]


def clear(path: Path, store: PartStore) -> None:
    """Discard what a study wrote. The manifest goes last, so that a kill leaves a folder known to be a study's."""
    shutil.rmtree(path / FIRST_RELEASE_RUNS, ignore_errors=True)
    store.discard()
    for name in reversed(OUR_FILES):
        (path / name).unlink(missing_ok=True)


def refuse_to_replace_inputs(path: Path, study: Study) -> None:
    sources = {source.resolve() for source in study.inputs.digests}
    if clashes := [name for name in OUR_FILES if (path / name).resolve() in sources]:
        raise InputError(f"the results would replace the scenario's input {clashes[0]}. Choose another --out.")


def write_report(path: Path, manifest: dict[str, Any], formats: Sequence[str] = ()) -> None:
    """Make the page and its plots from what the folder holds."""
    try:
        stored = read_json(path / SKETCHES)
    except InputError:  # The first release kept only the pictures.
        stored = {}
    current = stored and not fails_digest(stored) and stored.get("tables") == manifest.get("tables")
    scores = read_rows(path, "scores", manifest["vary"], compact=True)
    write_study_report(path, manifest, scores, stored["sketches"] if current else None, formats)


def whole_manifest(path: Path) -> dict[str, Any] | None:
    """Return the manifest of a folder whose tables are as a study wrote them."""
    try:
        doubts = check_tables(path, manifest := read_manifest(path))
    except InputError:
        return None
    return None if doubts else manifest


def change_since(manifest: dict[str, Any], study: Study) -> str | None:
    """Name something that has changed since a manifest was written, if anything has."""
    old, new = manifest.get("identity"), study.identity
    if not isinstance(old, dict):
        return None if manifest.get("scenario") == study.file.text and not new["files"] else "the scenario"
    if old.get("revpref") != new["revpref"]:
        return "revpref itself"
    files = old.get("files") or {}
    edited = [name for name, digest in files.items() if new["files"].get(name, digest) != digest]
    if edited or old.get("scenario") != new["scenario"]:
        return edited[0] if edited else "the scenario"
    # The first release fingerprinted fewer modules.
    others = [name for name in files.keys() ^ new["files"].keys() if "parts" in manifest or not name.endswith(".py")]
    return min(others, default=None)


def refuse_loss(path: Path, study: Study, store: PartStore) -> None:
    """Refuse a folder that holds results which ``study`` would not give again."""
    stored = store.keys()
    try:
        manifest = read_json(path / "manifest.json") if (path / "manifest.json").exists() else {}
    except DamagedError:
        manifest = {}
    if not manifest and not stored:
        if foreign := [name for name in (*OUR_FILES, FIRST_RELEASE_RUNS) if (path / name).exists()]:
            raise InputError(f"{path} already holds {foreign[0]}, from something else. {_REMEDY}")
        return
    change = change_since(manifest, study)
    refusal = f"{path} holds earlier results, and {change or 'the scenario'} has changed since."
    if lost := stored.difference(study.part_keys()):
        what = store.about(lost) + (f", and {len(lost) - 1:,} more" if len(lost) > 1 else "")
        raise InputError(f"{refusal} A study can only grow, and this one would lose or alter {what}. {_REMEDY}")
    if change is None or (stored and len(stored) >= manifest.get("parts", 0)) or manifest.get("parts") == 0:
        return
    if "parts" not in manifest:
        raise InputError(f"{refusal} They are from an earlier revpref, whose folders open but do not grow. {_REMEDY}")
    if not _extends(study, manifest):
        raise InputError(f"{refusal} {_REMEDY}")


def _extends(study: Study, manifest: dict[str, Any]) -> bool:
    """With the store gone, as in a copy, only the earlier scenario can say what the tables hold."""
    try:
        inputs = Inputs(study.inputs.folder, study.inputs.working)
        earlier = Study(YamlFile(study.file.name, manifest["scenario"]), inputs)
        earlier.check()
    except (InputError, KeyError):
        return False
    return change_since(manifest, earlier) is None and not set(earlier.part_keys()).difference(study.part_keys())
