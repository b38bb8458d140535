"""Where ``revpref learn`` keeps its twins: twin.json, or with groups, twins/<group>.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from revpref.io.storage import load, to_json
from revpref.support.errors import InputError
from revpref.support.files import write_text

_LONGEST_NAME = 150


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
