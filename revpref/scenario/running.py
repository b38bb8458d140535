"""Running a study into a folder, from wherever it last stopped."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from revpref.io.folders import locked
from revpref.io.results import Results, read_results, read_rows
from revpref.support.errors import RevprefError, warn
from revpref.support.files import PathLike
from revpref.support.options import Whole, about, check
from revpref.support.progress import Status

if TYPE_CHECKING:
    from revpref.scenario.study import Study

Workers = Annotated[Whole, about("Local processes to run on.", ge=1, le=1024)]


def execute(
    study: Study,
    out: Path,
    workers: Workers,
    scheduler: str | None,
    overwrite: bool,
    advance: Callable[[int], None],
    report: bool = True,
) -> dict[str, Any]:
    """Do the runs that ``out`` lacks and return the manifest. ``advance`` hears how many are done."""
    from revpref.report.study_page import write_study_report
    from revpref.scenario.folder import Folder, unfinished
    from revpref.scenario.workers import outcomes

    with locked(out):
        folder = Folder(out, study, overwrite)
        if not folder.complete:
            waiting = unfinished(out, study)
            advance(done := study.runs - len(waiting))
            with closing(outcomes(study, waiting, workers, scheduler)) as finished:
                for run, outcome in finished:
                    folder.store(run, outcome)
                    advance(done := done + 1)
            sketches = folder.join()
            if report:
                write_study_report(out, folder.manifest, read_rows(out, "scores", study.vary, compact=True), sketches)
            folder.close()
    return folder.manifest


def run(
    scenario: PathLike,
    out: PathLike | None = None,
    workers: Workers = 1,
    *,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Results:
    """Run a scenario file. With ``out``, keep the tables, plots and report there, and resume if it was cut off."""
    from revpref.scenario.study import Study

    check(run, locals())
    study = Study.open(scenario)
    with tempfile.TemporaryDirectory(prefix="revpref-") as scratch, Status() as status:
        folder = Path(scratch if out is None else out)
        manifest = execute(
            study,
            folder,
            workers,
            scheduler,
            overwrite,
            lambda done: status(f"Run {done:,} of {study.runs:,}"),
            out is not None,
        )
        if failures := manifest["failures"]:
            if len(failures) == study.runs:
                raise RevprefError(failures[0]["cause"])
            warn(
                f"{len(failures)} of {study.runs} runs failed; see manifest['failures']. The first: "
                f"{failures[0]['cause']}"
            )
        for note in manifest["notes"]:
            warn(note)
        return read_results(folder)
