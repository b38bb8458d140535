"""Saving and loading: twins, functions and observations as JSON, and results as a folder."""

import json
from pathlib import Path
from typing import Any

from revpref import functions
from revpref.agents import Agent
from revpref.io.codecs import decoded, encoded
from revpref.io.csv_text import frame_text
from revpref.io.results import COLUMNS, FORMAT, Results, read_json, read_results
from revpref.observations import Observations
from revpref.support.errors import InputError, RevprefError
from revpref.support.files import PathLike, write_text


def to_json(thing: Any) -> str:
    if not isinstance(thing, Agent | functions.Function | Observations):
        raise InputError(
            f"{type(thing).__name__} cannot be saved. Save a twin, a fit's function, observations or results."
        )
    if isinstance(thing, Observations) and not len(thing):
        raise InputError("there are no rounds to save.")
    contents = (
        "agent" if isinstance(thing, Agent) else "observations" if isinstance(thing, Observations) else "function"
    )
    return json.dumps({"format": FORMAT, "contents": contents, contents: encoded(thing)}, allow_nan=False) + "\n"


def save(thing: Any, path: PathLike) -> None:
    """Write a twin, built-in agent, function or observations to a JSON file, or ``Results`` to a new folder."""
    try:
        if not isinstance(thing, Results):
            write_text(path, to_json(thing))
            return
        if any((Path(path) / name).exists() for name in ("manifest.json", "observations.csv", "scores.csv")):
            raise InputError(f"{path} already holds results. Choose another folder.")
        Path(path).mkdir(parents=True, exist_ok=True)
        for name in COLUMNS:
            write_text(Path(path) / f"{name}.csv", frame_text(getattr(thing, name)))
        write_text(Path(path) / "manifest.json", json.dumps(thing.manifest, indent=2) + "\n")
    except OSError as error:
        raise RevprefError(f"{path}: cannot be written ({error.strerror}).") from None


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote, or a study's results folder."""
    path = Path(path)
    if path.is_dir():
        return read_results(path)
    stored = read_json(path)
    if stored["contents"] == "results":
        return read_results(path.parent)
    try:
        return decoded(stored[stored["contents"]])
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(f"{path}: the file is damaged ({type(error).__name__}: {error}).") from None
