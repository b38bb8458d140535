"""Writing into a results folder without losing what is there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock, Timeout

from revpref.saving import load
from revpref.storage.documents import to_json
from revpref.support.errors import InputError
from revpref.support.files import write_text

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
        yield


def refuse_overwrite(out: Path, names: list[str], overwrite: bool, source: Path | None = None) -> None:
    if source is not None and source.resolve() in [(out / name).resolve() for name in names]:
        raise InputError(f"the results would replace {source} itself. Choose another --out.")
    if "report.html" in names and (out / "manifest.json").exists():
        raise InputError(f"{out} holds a study, whose report would be lost. Choose another --out.")
    for name in () if overwrite else names:
        if (out / name).exists():
            raise InputError(f"{out} already holds {name}. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def writing(out: Path, names: list[str], overwrite: bool) -> Iterator[None]:
    with locked(out):
        refuse_overwrite(out, names, overwrite)
        yield


def write_twins(folder: Path, twins: Mapping[str, Any], *, replacing: bool) -> None:
    """Save the twins; "" is a lone one. ``replacing`` also removes an earlier run's twins."""
    texts: dict[Path, str] = {}
    taken = set()
    for group, twin in twins.items():
        name = quote(group, safe="").replace(".", "%2E")[:_LONGEST_NAME]
        while name.lower() in taken:  # Some disks ignore letter case.
            name += "_"
        taken.add(name.lower())
        texts[folder / "twins" / f"{name}.json" if group else folder / "twin.json"] = to_json(twin)
    earlier = {folder / "twin.json", *(folder / "twins").glob("*.json")} if replacing else set()
    for stale in earlier - set(texts):
        stale.unlink(missing_ok=True)
    for path, text in texts.items():
        path.parent.mkdir(exist_ok=True)
        write_text(path, text)


def read_twins(place: Path) -> dict[str, Any]:
    """Load a twin's file, a results folder or its twins folder, by group; "" is a lone twin."""
    if not place.is_dir():
        return {"": load(place)}
    if (place / "twin.json").exists() and place.name != "twins":
        return {"": load(place / "twin.json")}
    paths = sorted((place / "twins" if (place / "twins").is_dir() else place).glob("*.json"))
    if not paths:
        raise InputError(f"{place} holds no twins. Give the --out folder of revpref learn, or a twin's file.")
    paths.sort(key=lambda path: len(path.stem) if path.stem.isdecimal() else _LONGEST_NAME)  # 9 before 10.
    return {unquote(path.stem): load(path) for path in paths}
