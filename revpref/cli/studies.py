"""The commands for scenarios and agents: new, run, report, check and schema."""

import json
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from revpref.cli.flags import Output, Overwrite, Seed, numbers_in
from revpref.cli.terminal import BAD_INPUT, FAILED, complain, progress_bar, show_table
from revpref.support.errors import InputError, RevprefError, counted, explain, suggest

if TYPE_CHECKING:
    from revpref.studies.folder import Folder
    from revpref.studies.study import Study

_NEXT = {
    "stores": "learn stores.csv --by store --good item --covariates deal,holiday --costs cost --pool",
    "commutes": "learn commutes.csv --by person --good mode --choice chosen --covariates minutes,rain --pool",
}
"""The command for each sample table whose layout needs flags."""
_MOST_NOTES = 10
_MOST_SCREENED = 20


def shipped_folder() -> Path:
    """The scenarios are inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return next(folder for folder in (package / "studies" / "shipped", package.parent / "scenarios") if folder.is_dir())


def new(
    name: Annotated[str, typer.Argument(help="Which one; leave it out for a list.", show_default=False)] = "",
) -> None:
    """Copy a shipped scenario or sample data into this folder, to edit."""
    shipped = {path.stem: path for pattern in ("*.csv", "*.yaml") for path in sorted(shipped_folder().glob(pattern))}
    if not name:
        for stem, path in shipped.items():
            lines = path.read_text(encoding="utf-8").splitlines()
            print(f"{stem:18}{next((line[7:] for line in lines if line.startswith('title: ')), lines[0])}")
        return
    if (stem := Path(name).stem) not in shipped:
        raise InputError(f'there is no shipped scenario "{name}". {suggest(stem, shipped)}')
    files = sorted(shipped_folder().glob(f"{stem}.*"))
    for path in files:
        if Path(path.name).exists():
            raise InputError(f"{path.name} already exists here. Rename it first, so that your edits are kept.")
    for path in files:
        Path(path.name).write_bytes(path.read_bytes())
    command = _NEXT.get(stem, f"{'run' if shipped[stem].suffix == '.yaml' else 'audit'} {shipped[stem].name}")
    print(f"Wrote {' and '.join(path.name for path in files)}. Next: revpref {command}")


def run(
    file: Annotated[Path, typer.Argument(help="The scenario's YAML file.")],
    output: Output,
    workers: Annotated[int, typer.Option(min=1, max=1024, help="Local processes to run on.")] = 1,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate, and say how much work lies ahead.")] = False,
) -> None:
    """Run a scenario, computing only what its results folder lacks."""
    from revpref.studies.running import execute
    from revpref.studies.study import Study

    study = Study.open(file)
    out, overwrite = output.out or Path("results") / file.stem, output.overwrite
    if dry_run:
        _say_what_lies_ahead(study, out, overwrite)
        return
    folders: list[Folder] = []

    def starting(folder: "Folder") -> None:
        folders.append(folder)
        if folder.finished:
            complain(f"Resuming: {_already(folder)}")

    with progress_bar(study.runs) as advance:
        manifest = execute(study, out, workers, scheduler, overwrite, advance, starting=starting)
    failures = manifest["failures"]
    if len(failures) < study.runs:
        _show_summary(out, manifest)
        start = "These results were already" if folders[0].complete else "Results are"
        print(f"{start} in {out}. Open {out / 'report.html'}")
    for cause, count in Counter(failure["cause"] for failure in failures).most_common(
        1 if len(failures) == study.runs else 5
    ):
        complain(cause if len(failures) == study.runs else f"{count:,} of {study.runs:,} runs failed: {cause}")
    if failures:
        raise typer.Exit(BAD_INPUT if len(failures) == study.runs and failures[0]["bad_input"] else FAILED)


def _already(folder: "Folder") -> str:
    study = folder.study
    whole = f"{study.runs - len(folder.waiting()):,} of these runs are already in {folder.path}"
    if folder.complete:
        return f"{whole}."
    missing = Counter(
        name.learner is None
        for name in {name for run in folder.waiting() for name in study.parts(run) if name.key not in folder.finished}
    )
    return f"{whole}. New are {missing[True]:,} plays by a principal and {missing[False]:,} scorings of a learner."


def _say_what_lies_ahead(study: "Study", out: Path, overwrite: bool) -> None:
    from revpref.studies.folder import Folder
    from revpref.studies.parts import PartStore
    from revpref.studies.study import doubts_about_agents

    print(
        f"{study.file.name} is valid. Ahead: {counted(study.runs, 'run')} ({counted(study.combinations, 'setting')} x "
        f"{counted(study.settings.replications, 'replication')}), {study.cells:,} rows of observations "
        f"(about {max(study.cells * 60 / 1e6, 0.1):,.1f} MB) and {counted(study.fits, 'twin')} to learn and score."
    )
    firsts = range(0, study.runs, study.settings.replications)[:_MOST_SCREENED]
    with study.inputs.importable(), warnings.catch_warnings(action="ignore"):  # Opening the study showed them.
        doubts = [doubt for run in firsts for doubt in doubts_about_agents(study.setup(run))]
    for note in list(dict.fromkeys([*study.caveats, *doubts]))[:_MOST_NOTES]:
        complain(f"Note: {note}")
    if overwrite:
        return
    try:
        with closing(PartStore(out)) as store:
            if (folder := Folder(out, study, store)).complete or folder.finished:
                print(_already(folder))
    except InputError as refusal:
        complain(f"Before you run it: {refusal}")


def _show_summary(folder: Path, manifest: dict[str, Any]) -> None:
    from revpref.studies.report import verdict
    from revpref.studies.result_files import read_rows
    from revpref.studies.summary import summary_tables

    tables = summary_tables(read_rows(folder, "scores", manifest["vary"], compact=True), list(manifest["vary"]))
    print(f"\n{manifest['title']}\n")
    for title, table in tables.items():
        show_table(table, f"{title} (means over replications)")
    print(verdict(tables, manifest))
    notes = [(note, count) for note, count in manifest["notes"].items() if note not in manifest.get("caveats", ())]
    for note, count in notes[:_MOST_NOTES]:
        complain(f"Note, in {count:,} of {manifest['runs']:,} runs: {note}")


def report(
    folder: Annotated[Path, typer.Argument(help="A study's results folder.")],
    figures: Annotated[str, typer.Option(help="Also save each plot in these formats: pdf, svg or pdf,svg.")] = "",
    overwrite: Overwrite = False,
) -> None:
    """Rebuild a study's report and plots from its stored results, without running anything."""
    from revpref.storage.folders import locked
    from revpref.studies.folder import write_report
    from revpref.studies.report import PLOTS, VECTOR_FORMATS
    from revpref.studies.result_files import opened_manifest

    formats = [name for name in figures.lower().replace(",", " ").split() if name != "png"]
    if unknown := [name for name in formats if name not in VECTOR_FORMATS]:
        raise InputError(f'--figures cannot write "{unknown[0]}". {suggest(unknown[0], VECTOR_FORMATS)}')
    if not (folder / "manifest.json").is_file():
        raise InputError(f"{folder} holds no study: it has no manifest.json. Name a folder that revpref run wrote.")
    names = [f"{plot}.{suffix}" for plot in PLOTS for suffix in formats]
    with locked(folder):
        manifest = opened_manifest(folder)
        if not overwrite and (kept := [name for name in names if (folder / name).exists()]):
            raise InputError(f"{folder} already holds {kept[0]}. Add --overwrite to replace it.")
        write_report(folder, manifest, formats)
    _show_summary(folder, manifest)
    print(f"Wrote {', '.join([str(folder / 'report.html'), *(name for name in names if (folder / name).exists())])}")


def check(
    agent: Annotated[str, typer.Argument(help="FILE.py:Class or module:Class; the class takes no arguments.")],
    low: Annotated[str, typer.Option(help="The lowest price: a number, or one per good with commas.")] = "1",
    high: Annotated[str, typer.Option(help="The highest price.")] = "3",
    examples: Annotated[int, typer.Option(min=1, help="How many lists of prices to try.")] = 25,
    seed: Seed = 0,
) -> None:
    """Property-test an agent's rationality. Exit status 1 comes with a counterexample."""
    from revpref.core.agents.base import model_of
    from revpref.studies.inputs import Inputs
    from revpref.support.options import instance_of
    from revpref.testing import check_agent

    ends = numbers_in("--low", low), numbers_in("--high", high)
    inputs = Inputs(Path(), Path.cwd())
    with inputs.importable():
        subject = instance_of(inputs.custom_class(agent), {})
        try:
            check_agent(subject, low=ends[0], high=ends[1], examples=examples, seed=seed)
        except RevprefError:
            raise
        except Exception as error:
            print(error if type(error) is AssertionError and not hasattr(error, "__notes__") else explain(error))
            raise typer.Exit(FAILED) from None
    skipped = (
        "" if model_of(subject).has_function else " It has no value or cost, so curvature and optimality went untested."
    )
    print(f"{type(subject).__name__} passed every check at prices from {low} to {high}.{skipped}")


def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a reference page instead.")] = False,
) -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from revpref.studies.schema import json_schema, reference_page

    print(reference_page().rstrip() if markdown else json.dumps(json_schema(), indent=1))
