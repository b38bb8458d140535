"""Whether a study may go into a folder: only if it still gives every result that the folder holds."""

from pathlib import Path
from typing import Any

from revpref.io.digests import DamagedError, read_json
from revpref.io.result_files import check_tables, read_manifest
from revpref.report.study_page import PLOTS
from revpref.scenario.inputs import Inputs
from revpref.scenario.store import PartStore
from revpref.scenario.study import Study
from revpref.support.errors import InputError

SKETCHES = ".sketches.json"
FIRST_RELEASE_RUNS = ".runs"
OUR_FILES = (
    "manifest.json", "observations.csv", "scores.csv", "report.html", *(f"{name}.png" for name in PLOTS), SKETCHES
)  # fmt: skip
_REMEDY = "Choose another --out, or add --overwrite to discard them."


def whole_manifest(path: Path) -> dict[str, Any] | None:
    """Return the manifest of a folder whose tables can be opened."""
    try:
        check_tables(path, manifest := read_manifest(path))
    except InputError:
        return None
    return manifest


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
        if found := [name for name in (*OUR_FILES, FIRST_RELEASE_RUNS) if (path / name).exists()]:
            raise InputError(f"{path} already holds {found[0]}, from something else. {_REMEDY}")
        return
    change = change_since(manifest, study)
    refusal = f"{path} holds earlier results, and {change or 'the scenario'} has changed since."
    if lost := stored.difference(study.part_keys()):
        raise InputError(
            f"{refusal} A study can only grow, and this one would lose or alter {store.about(lost)}"
            f"{f', and {len(lost) - 1:,} more' * (len(lost) > 1)}. {_REMEDY}"
        )
    if change is None or (stored and len(stored) >= manifest.get("parts", 0)) or manifest.get("parts") == 0:
        return
    if "parts" not in manifest:
        raise InputError(f"{refusal} They are from an earlier revpref, whose folders open but do not grow. {_REMEDY}")
    if not _extends(study, manifest):
        raise InputError(f"{refusal} {_REMEDY}")


def _extends(study: Study, manifest: dict[str, Any]) -> bool:
    """With the store gone, as in a copy, only the earlier scenario can say what the tables hold."""
    try:
        earlier = Study(study.file.name, manifest["scenario"], Inputs(study.inputs.folder, study.inputs.working))
        earlier.check()
    except (InputError, KeyError):
        return False
    return change_since(manifest, earlier) is None and not set(earlier.part_keys()).difference(study.part_keys())
