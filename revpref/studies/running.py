"""Running a study: in memory, or into a folder, for which it computes only what the folder lacks."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from revpref.storage.folders import locked
from revpref.studies.folder import Folder, clear, refuse_to_replace_inputs, write_report
from revpref.studies.parts import PartStore
from revpref.studies.progress import InMemory, Progress, versions
from revpref.studies.results import Results, read_results
from revpref.studies.study import Study
from revpref.studies.workers import outcomes
from revpref.support.display import Status
from revpref.support.errors import InputError, RevprefError, warn
from revpref.support.files import PathLike
from revpref.support.options import Whole, about, checked

Workers = Annotated[Whole, about("Local processes to run on.", ge=1, le=1024)]


def execute(
    study: Study,
    out: Path,
    workers: Workers,
    scheduler: str | None,
    overwrite: bool,
    advance: Callable[[int], None],
    *,
    starting: Callable[[Folder], None] = lambda folder: None,
) -> dict[str, Any]:
    """Compute the parts that ``out`` lacks and return the manifest. ``advance`` hears how many runs are done."""
    refuse_to_replace_inputs(out, study)
    with locked(out), closing(PartStore(out)) as store:
        if overwrite:
            clear(out, store)
        folder = Folder(out, study, store)
        _warn_of_doubtful_reuse(folder)
        starting(folder)
        if folder.complete and folder.earlier:
            manifest = folder.earlier
        else:
            folder.begin()
            _compute(folder, workers, scheduler, advance)
            manifest = folder.join()
        if (folder.complete or manifest["tables"]) and not (out / "report.html").exists():
            write_report(out, manifest)
    return manifest


def _compute(progress: Progress, workers: int, scheduler: str | None, advance: Callable[[int], None]) -> None:
    study, waiting = progress.study, progress.waiting()
    done = study.runs - len(waiting)
    with closing(outcomes(study, map(progress.task, waiting), min(workers, len(waiting)), scheduler)) as events:
        for run, outcome in events:
            if outcome is None:
                done += 1
                advance(done)
            else:
                progress.keep(run, outcome)


def _warn_of_doubtful_reuse(folder: Folder) -> None:
    if (folder.complete or folder.finished) and (classes := folder.study.inputs.without_file):
        warn(f"{min(classes)} has no file, so a change to it goes unnoticed. If it changed, use overwrite=True.")
    if folder.finished and folder.earlier:
        old = folder.earlier["versions"]
        changes = [f"{name} {old.get(name)}, now {new}" for name, new in versions().items() if old.get(name) != new]
        if changes:
            warn(f"the stored results came from {'; '.join(changes)}. A fresh run may differ in its last digits.")


@checked
def run(
    scenario: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    workers: Workers = 1,
    *,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Results:
    """Run a scenario.

    Parameters
    ----------
    scenario : str, Path or dict
        The YAML file, or its keys. In a dict, an agent, principal or learner may be an object, alone or as the
        ``type`` beside other keys, and a ``type`` may be a class. Paths are relative to the working folder.
    out : str or Path, optional
        The folder that keeps the tables, plots and report. What it already holds is not computed again, so a study
        that was cut off resumes, and one with more learners, principals, replications or ``vary`` values grows.
        A folder with results that the scenario would no longer give is refused.
    workers : int
        How many local processes to run on. The tables are the same for any number.
    scheduler : str, optional
        The address of a Dask scheduler to run on instead.
    overwrite : bool
        Whether to discard all that ``out`` holds of an earlier study, and start afresh.

    Returns
    -------
    Results
        The observations and scores. Runs that failed are left out, with a warning.

    Examples
    --------
    >>> _ = open("study.yaml", "w").write('''
    ... agents: {shopper: {type: buyer, goods: [tea], value: {type: log, weights: [6]}}}
    ... principals: {store: {type: fixed, prices: [1, 2, 3]}}
    ... rounds: 3
    ... ''')
    >>> rp.run("study.yaml").observations["quantity"].round(3).tolist()
    [5.0, 2.0, 1.0]
    >>> shopper, store = rp.Buyer(rp.functions.Log([6])), {"type": "fixed", "prices": [1, 2, 3]}
    >>> rp.run({"agents": {"shopper": shopper}, "principals": {"store": store}, "rounds": 3})
    Results('scenario': 1 runs, 0 failed, 3 rows of observations, 0 of scores)
    """
    study = Study.open(scenario)

    def advance(done: int) -> None:
        status(f"Run {done:,} of {study.runs:,}")

    with Status() as status:
        if out is not None:
            _repeat_problems(execute(study, Path(out), workers, scheduler, overwrite, advance))
            return read_results(Path(out))
        _compute(memory := InMemory(study), workers, scheduler, advance)
    results = memory.results()
    _repeat_problems(results.manifest)
    return results


def _repeat_problems(manifest: dict[str, Any]) -> None:
    if failures := manifest["failures"]:
        cause = failures[0]["cause"]
        if len(failures) == manifest["runs"]:
            raise InputError(cause) if failures[0]["bad_input"] else RevprefError(cause)
        warn(f"{len(failures)} of {manifest['runs']} runs failed; see manifest['failures']. The first: {cause}")
    for note in manifest["notes"]:
        warn(note)
