"""Output folders, which are written without losing what is there.

A lone twin is twin.json in its folder, and twins by group are twins/<group>.json.
"""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

import pandas as pd
from filelock import FileLock, Timeout

from revpref.core.agents.base import Agent
from revpref.storage.codecs import from_json, read_json, to_json
from revpref.support.errors import InputError, warn
from revpref.support.files import remove_partials, replacing
from revpref.tables.cells import frame_text, unguarded

Content: TypeAlias = pd.DataFrame | str | bytes
TWINS = ("twin.json", "twins")
_LONGEST_NAME = 150


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other commands. The system drops the lock if the holder is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another revpref command is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        remove_partials(folder)
        yield


@dataclass(frozen=True)
class OutputFolder:
    """Where a command puts the files that it ``names``. It refuses when it is made, so that no work is wasted."""

    path: Path
    names: Sequence[str]
    overwrite: bool
    sources: Sequence[Path | None] = ()

    def __post_init__(self) -> None:
        self._refuse_losses()

    def _refuse_losses(self) -> None:
        out, targets = self.path, [(self.path / name).resolve() for name in self.names]
        for source in self.sources:
            if source is not None and source.resolve() in targets:
                raise InputError(f"the results would replace {source} itself. Choose another --out.")
        if "report.html" in self.names and (out / "manifest.json").exists():
            raise InputError(f"{out} holds a study, whose report would be lost. Choose another --out.")
        for name in () if self.overwrite else self.names:
            if (out / name).exists():
                raise InputError(f"{out} already holds {name}. Choose another --out, or add --overwrite to replace it.")

    def write(
        self, files: Mapping[str, Content], twins: Mapping[str, Agent] | None = None, outdated: Sequence[str] = ()
    ) -> None:
        """Twins take the place of all those that were written here before, and the ``outdated`` files go with them."""
        files = {**_twin_documents(twins or {}), **files}
        sources = {source.resolve() for source in self.sources if source}
        with locked(self.path):
            self._refuse_losses()
            remove_partials(self.path / "twins")
            for stale in [*earlier_twins(self.path), *map(self.path.joinpath, outdated)] if twins else ():
                if stale.relative_to(self.path).as_posix() not in files and stale.resolve() not in sources:
                    stale.unlink(missing_ok=True)
            for name, content in files.items():
                (self.path / name).parent.mkdir(exist_ok=True)
                text = frame_text(content) if isinstance(content, pd.DataFrame) else content
                with replacing(self.path / name) as stream:
                    stream.write(text.encode() if isinstance(text, str) else text)


def _stem(group: str) -> str:
    return quote(group, safe="").replace(".", "%2E")[:_LONGEST_NAME]


def _twin_documents(twins: Mapping[str, Agent]) -> dict[str, str]:
    """Each document states its group and its place among them, which a file's name cannot always do."""
    documents, taken = {}, set()
    for place, (group, twin) in enumerate(twins.items()):
        stem = _stem(group)
        while stem.lower() in taken:  # Some disks ignore letter case.
            stem += "_"
        taken.add(stem.lower())
        label = {"name": group, "place": place, "of": len(twins)}
        documents[f"twins/{stem}.json" if group else "twin.json"] = to_json(twin, group=label)
    return documents


def _twin_files(folder: Path) -> list[Path]:
    return [*folder.glob("twin.json"), *folder.glob("twins/*.json")]


def _is_named_for(group: str, path: Path) -> bool:
    return _stem(group).rstrip("_") == path.stem.rstrip("_")


def _was_written_here(path: Path) -> bool:
    """A user's own twin has no label, and a user's copy of one of ours has another name."""
    with suppress(InputError):
        if label := read_json(path).get("group"):
            return _is_named_for(label.get("name") or "twin", path)
    return False


def earlier_twins(folder: Path) -> list[Path]:
    """Return the twins that revpref put in a folder. Earlier releases did not label them, but wrote a holdout."""
    paths = _twin_files(folder)
    if (labelled := [*filter(_was_written_here, paths)]) or not (folder / "holdout.csv").is_file():
        return labelled
    scored = _scored_groups(folder)
    return [
        path
        for path in paths
        if (path.parent == folder) == ("model" in scored)
        and (path.parent == folder or any(_is_named_for(group, path) for group in scored | _own_group(path)))
    ]


def _scored_groups(folder: Path) -> set[str]:
    """Return the first column of a folder's holdout, with its heading."""
    if not (path := folder / "holdout.csv").is_file():
        return set()
    return {unguarded(row[0]) for row in csv.reader(io.StringIO(path.read_text("utf-8", "replace"))) if row}


def _unlabelled_name(path: Path) -> str:
    """Earlier releases added a _ to a file's name where groups differed only by letter case."""
    name = unquote(path.stem)
    groups = _own_group(path) or _scored_groups(path.parent.parent) if name.endswith("_") else {name}
    return name if name in groups else next((group for group in sorted(groups) if _is_named_for(group, path)), name)


def _own_group(path: Path) -> set[str]:
    """A store that had no score is not in the holdout, but its twin knows its name."""
    with suppress(InputError, KeyError, TypeError):
        return {read_json(path)["agent"]["source"]["group"]}
    return set()


def save_twins(twins: Mapping[Any, Any], folder: Path) -> None:
    names = [*map(str, twins)]
    if not twins or not all(isinstance(twin, Agent) for twin in twins.values()):
        raise InputError("a dict can be saved only if it holds twins by group, as rp.analysis.learn returns them.")
    if len(set(names)) < len(names) or ("" in names and len(names) > 1):
        raise InputError("each of several groups needs a name of its own.")
    others = [path for path in _twin_files(folder) if not _was_written_here(path)]
    if kept := sorted([*folder.glob("report.html"), *folder.glob("manifest.json"), *others]):
        raise InputError(
            f"{folder} already holds {kept[0].name}, which is not from these twins. Choose another folder."
        )
    OutputFolder(folder, TWINS, overwrite=True).write({}, dict(zip(names, twins.values())))


def holds_twins(folder: Path) -> bool:
    return bool(_twin_files(folder) or folder.name == "twins") and not (folder / "manifest.json").exists()


def _twin_in(stored: dict[str, Any], path: Path) -> Agent:
    if stored["contents"] != "agent":
        raise InputError(f"{path} holds {stored['contents']}, and no twin. Make one with revpref learn or calibrate.")
    return from_json(stored, path)


def _is_lone(path: Path) -> bool:
    return read_json(path).get("group", {}).get("name") == ""


def read_twins(place: Path, *, as_saved: bool = False) -> dict[str, Any]:
    """Load a twin's file, a folder of results or its twins folder. Groups go by name, or else ``as_saved``."""
    lone = place / "twin.json" if place.is_dir() else place
    # In a twins folder, twin.json is the group "twin", unless it was saved there alone.
    if not place.is_dir() or (lone.exists() and (place.name != "twins" or _is_lone(lone))):
        return {"": _twin_in(read_json(lone), lone)}
    paths = sorted((place / "twins" if (place / "twins").is_dir() else place).glob("*.json"))
    if not paths:
        raise InputError(f"{place} holds no twins. Give the --out folder of revpref learn, or a twin's file.")
    paths.sort(key=lambda path: len(path.stem) if path.stem.isdecimal() else _LONGEST_NAME)  # 9 before 10.
    twins, labels = {}, {}
    for path in paths:
        twin = _twin_in(stored := read_json(path), path)
        label = {"name": "", "place": 0, "of": 0} | stored.get("group", {})
        renamed = not _is_named_for(label["name"], path)
        name = _unlabelled_name(path) if renamed else label["name"]
        name = unquote(path.stem) if name in twins else name
        twins[name], labels[name] = twin, label
    if len(twins) < (saved := max(label["of"] for label in labels.values())):
        warn(f"{place} holds {len(twins):,} of the {saved:,} twins that were saved together.")
    return {name: twins[name] for name in sorted(twins, key=lambda name: labels[name]["place"])} if as_saved else twins
