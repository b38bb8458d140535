"""The manifest and tables in a study's folder, and the checks that they are whole."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from revpref.storage.codecs import DamagedError, fails_digest, file_digest, read_json, with_digest
from revpref.support.errors import InputError, warn
from revpref.support.files import write_text
from revpref.tables.cells import unguarded

COLUMNS = {
    "observations": ["replication", "principal", "round", "good", "price", "quantity"],
    "scores": ["replication", "principal", "learner", "round", "metric", "value"],
}
_NUMBERS = {"replication": "int64", "round": "int64", "price": "float64", "quantity": "float64", "value": "float64"}
_MANIFEST_KEYS = {
    "title": str, "status": str, "runs": int, "vary": dict, "failures": list, "notes": dict, "identity": dict,
    "versions": dict, "scenario": str,
}  # fmt: skip
_REPAIR = "Run the study again into the same folder to repair it."


def _damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(f"{path}: the file is damaged ({cause}). {_REPAIR}")


def label(value: Any) -> Any:
    """Return a value under ``vary`` as the tables show it."""
    return value if type(value) in (int, float, str) else json.dumps(value)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    write_text(folder / "manifest.json", json.dumps(with_digest(manifest), indent=2) + "\n")


def table_digests(folder: Path) -> dict[str, str]:
    return {f"{name}.csv": file_digest(folder / f"{name}.csv") for name in COLUMNS}


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    try:
        manifest = read_json(path)
    except DamagedError as error:
        raise DamagedError(f"{error} {_REPAIR}") from None
    added = {"digest": str, "tables": dict} if manifest.keys() & {"digest", "tables"} else {}
    if lacking := [key for key, kind in (_MANIFEST_KEYS | added).items() if not isinstance(manifest.get(key), kind)]:
        raise _damaged(path, f'it lacks "{lacking[0]}"')
    if fails_digest(manifest):
        raise _damaged(path, "its contents do not match its digest")
    if not all(isinstance(values, list) and values for values in manifest["vary"].values()):
        raise _damaged(path, '"vary" lacks a list of values')
    return manifest


def opened_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest of tables that are about to be read, and warn of any doubt about them."""
    manifest = read_manifest(folder)
    for doubt in check_tables(folder, manifest):
        warn(f"{doubt}. If it was not saved so, it is damaged; the first release kept no digest that could tell.")
    return manifest


def check_tables(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """Refuse tables that are surely damaged, and return the doubts about those that have no digest."""
    if manifest["status"] not in ("complete", "failed"):
        raise InputError(f"{folder} holds an unfinished study. Run the same command again to resume it.")
    for name in COLUMNS:
        if not (path := folder / f"{name}.csv").is_file():
            raise DamagedError(f"{path} is missing. {_REPAIR}")
        if "tables" in manifest and manifest["tables"].get(path.name) != file_digest(path):
            raise _damaged(path, "it was cut short or edited, and does not match the digest in manifest.json")
    if "tables" in manifest:
        return []
    return [f"{folder / name}.csv: {doubt}" for name in COLUMNS if (doubt := _doubt(folder, name, manifest))]


def _doubt(folder: Path, name: str, manifest: dict[str, Any]) -> str | None:
    """Say how a table differs from a study's own. It may be one that a user sorted or cut, and then saved."""
    vary, runs = manifest["vary"], manifest["runs"] - len(manifest["failures"])
    rows = _read(folder, name, vary)
    with (folder / f"{name}.csv").open("rb") as stream:
        stream.seek(-1, 2)
        if stream.read() != b"\n":
            return "its last line is cut short"
    if list(rows) != (names := [*vary, *COLUMNS[name]]) or _unlike_a_studys(rows, names):
        return f"its columns are not a study's {', '.join(names)}"
    numbers = _run_numbers(rows, vary, manifest["runs"])
    if not _in_order(rows, numbers):
        return "its rows are not in the order of the runs"
    held = len(np.unique(numbers))
    # Whether a run has any scores depends on its learners and principals.
    sure = name == "observations" or (len(rows) and not any(map(_may_change_what_is_scored, vary)))
    if sure and held != runs:
        return f"it holds {held:,} of {runs:,} runs"
    if len(rows) and _ends_early(rows, numbers, manifest):
        return "its last run is cut short"
    return None


def _may_change_what_is_scored(key: str) -> bool:
    parts = key.split(".")
    return parts[0] in ("learners", "principals") and (len(parts) < 3 or parts[2] in ("type", "watches"))


def _run_numbers(rows: pd.DataFrame, vary: dict[str, list[Any]], runs: int) -> Any:
    combination = np.zeros(len(rows))
    for key, values in vary.items():
        shown = str if isinstance(rows[key].dtype, pd.CategoricalDtype) else float
        places = {shown(label(value)): place for place, value in enumerate(values)}
        combination = combination * len(values) + rows[key].map(places).to_numpy(float)
    return combination * (runs // math.prod(map(len, vary.values()))) + rows["replication"].to_numpy() - 1


def _in_order(rows: pd.DataFrame, numbers: Any) -> bool:
    series = [numbers, *(rows[key] for key in ("principal", "learner", "good", "metric") if key in rows)]
    steps = rows["round"].groupby(series, observed=True).diff()
    return not (np.diff(numbers) < 0).any() and not (steps < 0).any()


def _ends_early(rows: pd.DataFrame, numbers: Any, manifest: dict[str, Any]) -> bool:
    """Say whether the last run stops short of where the replication before it ended."""
    if "metric" in rows and (rows["metric"] == "gradient_rmse").sum() != (rows["metric"] == "draws").sum():
        return True  # These open and close the scores that every twin has.
    if "metric" in rows and manifest["notes"]:
        return False  # A round may have gone unscored.
    ends = rows[np.diff(numbers, append=np.inf) != 0].tail(2)
    differs = ends.nunique() > 1
    return not differs[list(manifest["vary"])].any() and differs.filter(["principal", "learner", "round", "good"]).any()


def read_rows(folder: Path, name: str, vary: dict[str, list[Any]], *, compact: bool = False) -> pd.DataFrame:
    """Read a table as it was saved. A ``compact`` one is for a report: it has categories, and every column."""
    frame = _read(folder, name, vary)
    if not compact:
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
    if lacking := _unlike_a_studys(frame, [*vary, *COLUMNS[name]]):
        raise InputError(f'{folder / name}.csv lacks a study\'s column "{lacking[0]}", which a report needs.')
    return frame


def _unlike_a_studys(frame: pd.DataFrame, names: list[str]) -> list[str]:
    return [key for key in names if key not in frame or (key in _NUMBERS and frame[key].dtype != _NUMBERS[key])]


def _read(folder: Path, name: str, vary: dict[str, list[Any]]) -> pd.DataFrame:
    """Names such as NA or 007 stay text, and numbers keep every digit."""
    path = folder / f"{name}.csv"
    numeric = {key for key, values in vary.items() if all(type(value) in (int, float) for value in values)}
    texts = [key for key in (*vary, *COLUMNS[name]) if key not in _NUMBERS and key not in numeric]
    types = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string()))

    def parsed(types: dict[str, Any]) -> pd.DataFrame:
        options = csv.ReadOptions(use_threads=False), csv.ParseOptions(newlines_in_values=True)
        return csv.read_csv(path, *options, csv.ConvertOptions(column_types=types)).to_pandas()

    try:
        try:
            frame = parsed(types | _NUMBERS)
        except ValueError:  # A user may have saved means of rounds, or names in place of numbers.
            frame = parsed(types)
    except (OSError, ValueError) as error:
        raise _damaged(path, str(error)) from None
    for key in frame.columns.intersection(texts):
        frame[key] = frame[key].cat.rename_categories(unguarded)
    return frame
