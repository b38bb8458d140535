"""Saving and loading: twins, functions and observations as JSON, and results as a folder."""

from pathlib import Path
from typing import Any

from revpref.core.agents.base import Agent
from revpref.storage.codecs import decoded
from revpref.storage.documents import _CONTENTS, _REMEDY, DamagedError, _check_parts, fails_digest, read_json, to_json
from revpref.studies.result_files import COLUMNS, table_digests, write_manifest
from revpref.studies.results import Results, read_results
from revpref.support.errors import InputError, RevprefError
from revpref.support.files import PathLike, write_text
from revpref.tables.cells import frame_text


def save(thing: Any, path: PathLike) -> None:
    """Write a twin, built-in agent, function or observations to a JSON file, or ``Results`` to a new folder.

    What is written holds numbers and names, never code, and a digest by which ``load`` detects damage.

    Parameters
    ----------
    thing : Agent, Function, Observations or Results
        What to store. An agent or function that is defined by your own code cannot be stored.
    path : str or Path
        The file, which is replaced if it exists. For ``Results``, a folder that holds no results yet.

    Raises
    ------
    RevprefError
        If the thing cannot be stored, or the path cannot be written.

    Examples
    --------
    >>> rp.save(rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], [10, 10])), "shopper.json")
    >>> rp.load("shopper.json").respond([2, 1]).round(3).tolist()
    [2.0, 3.0]
    """
    try:
        if not isinstance(thing, Results):
            write_text(path, to_json(thing))
            return
        if any((Path(path) / name).exists() for name in ("manifest.json", "observations.csv", "scores.csv")):
            raise InputError(f"{path} already holds results. Choose another folder.")
        Path(path).mkdir(parents=True, exist_ok=True)
        for name in COLUMNS:
            write_text(Path(path) / f"{name}.csv", frame_text(getattr(thing, name)))
        write_manifest(Path(path), thing.manifest | {"tables": table_digests(Path(path))})
    except OSError as error:
        raise RevprefError(f"{path}: cannot be written ({error.strerror}).") from None


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote, or a study's results folder. A damaged one is refused, and no code is run.

    Parameters
    ----------
    path : str or Path
        A JSON file, or a folder of results.

    Returns
    -------
    Agent, Function, Observations or Results
        Whichever was stored.

    Examples
    --------
    >>> rp.save(rp.Observations(prices=[[1, 2]], choices=[[5, 1]], kind="buyer"), "seen.json")
    >>> rp.load("seen.json").choices.tolist()
    [[5.0, 1.0]]
    """
    path = Path(path)
    if path.is_dir():
        return read_results(path)
    stored = read_json(path)
    if stored["contents"] == "results":
        return read_results(path.parent)
    try:
        thing = decoded(stored[stored["contents"]])
        if not isinstance(thing, _CONTENTS[stored["contents"]]):
            raise ValueError(f"it holds no {stored['contents']}")
        if isinstance(thing, Agent) and "digest" not in stored:
            _check_parts(stored["agent"])
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise DamagedError(f"{path}: the file is damaged ({type(error).__name__}: {error}). {_REMEDY}") from None
    if fails_digest(stored):
        raise DamagedError(
            f"{path}: the file is damaged (its contents do not match its digest). {_REMEDY} "
            'If you edited it on purpose, remove its "digest".'
        )
    return thing
