"""Saving and loading: twins, functions and observations as JSON, and twins by group or results as a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from revpref.storage.codecs import from_json, read_json, to_json
from revpref.storage.folders import holds_twins, read_twins, save_twins
from revpref.studies.result_files import COLUMNS, table_digests, write_manifest
from revpref.studies.results import Results, read_results
from revpref.support.errors import InputError, RevprefError
from revpref.support.files import PathLike, write_text
from revpref.tables.cells import frame_text


def save(thing: Any, path: PathLike) -> None:
    """Write a twin, built-in agent, function or observations to a JSON file, or twins or results to a folder.

    What is written holds numbers and names, never code, and a digest by which ``load`` detects damage.

    Parameters
    ----------
    thing : Agent, Function, Observations, Results, or dict of Agent
        What to store; a dict is what ``rp.analysis.learn`` returns. What your own code defines cannot be stored.
    path : str or Path
        The file, which is replaced if it exists. For twins by group, a folder, in which they replace those saved
        before. For ``Results``, a folder that holds no results yet.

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
        if isinstance(thing, Results):
            _save_results(thing, Path(path))
        elif isinstance(thing, Mapping):
            save_twins(thing, Path(path))
        else:
            write_text(path, to_json(thing))
    except OSError as error:
        raise RevprefError(f"{path}: cannot be written ({error.strerror}).") from None


def _save_results(results: Results, folder: Path) -> None:
    if any((folder / name).exists() for name in ("manifest.json", "observations.csv", "scores.csv")):
        raise InputError(f"{folder} already holds results. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in COLUMNS:
        write_text(folder / f"{name}.csv", frame_text(getattr(results, name)))
    write_manifest(folder, results.manifest | {"tables": table_digests(folder)})


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote, or a command's folder of twins or results. Damage is refused, and no code is run.

    Parameters
    ----------
    path : str or Path
        A JSON file, or a folder of twins or of results.

    Returns
    -------
    Agent, Function, Observations, Results, or dict of Agent
        Whichever was stored.

    Examples
    --------
    >>> rp.save(rp.Observations(prices=[[1, 2]], choices=[[5, 1]], kind="buyer"), "seen.json")
    >>> rp.load("seen.json").choices.tolist()
    [[5.0, 1.0]]
    """
    path = Path(path)
    if path.is_dir():
        return read_twins(path, as_saved=True) if holds_twins(path) else read_results(path)
    stored = read_json(path)
    return read_results(path.parent) if stored["contents"] == "results" else from_json(stored, path)
