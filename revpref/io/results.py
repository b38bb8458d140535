"""A study's results, read back from its folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from revpref.io.csv_text import unguarded
from revpref.support.errors import InputError
from revpref.support.files import read_text

FORMAT = 1
COLUMNS = {
    "observations": ["replication", "principal", "round", "good", "price", "quantity"],
    "scores": ["replication", "principal", "learner", "round", "metric", "value"],
}
_NUMBERS = {"replication": "int64", "round": "int64", "price": "float64", "quantity": "float64", "value": "float64"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    observations: pd.DataFrame = field(repr=False)
    scores: pd.DataFrame = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)
    """The title, the scenario's text, versions, notes and any failures."""

    def __repr__(self) -> str:
        manifest = self.manifest
        return (
            f"Results({manifest['title']!r}: {manifest['runs']} runs, {len(manifest['failures'])} failed, "
            f"{len(self.observations)} rows of observations, {len(self.scores)} of scores)"
        )


def read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON. Was it saved by revpref, and whole?"
        ) from None
    if not isinstance(stored, dict) or type(stored.get("format")) is not int or "contents" not in stored:
        raise InputError(f"{path}: this was not saved by revpref; it has no format number.")
    if stored["format"] != FORMAT:
        raise InputError(
            f"{path}: format {stored['format']} is unknown to this revpref, which reads {FORMAT}. Upgrade."
        )
    return stored


def read_rows(folder: Path, name: str, vary: dict[str, list[Any]], *, compact: bool = False) -> pd.DataFrame:
    """Read a table so that names such as NA or 007 stay text, and numbers keep every digit."""
    path, names = folder / f"{name}.csv", [*vary, *COLUMNS[name]]
    numeric = {key for key, values in vary.items() if all(type(value) in (int, float) for value in values)}
    texts = [key for key in names if key not in _NUMBERS and key not in numeric]
    types = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string())) | _NUMBERS
    try:
        reading = csv.ReadOptions(column_names=names, skip_rows_after_names=1, use_threads=False)
        parsing, converting = csv.ParseOptions(newlines_in_values=True), csv.ConvertOptions(column_types=types)
        frame = csv.read_csv(path, reading, parsing, converting).to_pandas()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as revpref wrote it ({error}).") from None
    for key in texts:
        frame[key] = frame[key].cat.rename_categories(unguarded)
    return frame if compact else frame.astype(dict.fromkeys(texts, str))


def read_results(folder: Path) -> Results:
    manifest = read_json(folder / "manifest.json")
    if manifest.get("status") not in ("complete", "failed"):
        raise InputError(f"{folder} holds an unfinished study. Run the same command again to resume it.")
    return Results(**{name: read_rows(folder, name, manifest["vary"]) for name in COLUMNS}, manifest=manifest)
