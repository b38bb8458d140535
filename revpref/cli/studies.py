"""The commands for scenarios and agents: new, run, check and schema."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from revpref.cli.terminal import BAD_INPUT, FAILED, Overwrite, complain, progress_bar, show_table
from revpref.support.errors import InputError, RevprefError, explain, suggest


def shipped_folder() -> Path:
    """The scenarios are inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return next(
        folder for folder in (package / "scenario" / "shipped", package.parent / "scenarios") if folder.is_dir()
    )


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
    command = "run" if shipped[stem].suffix == ".yaml" else "audit"
    print(f"Wrote {' and '.join(path.name for path in files)}. Next: revpref {command} {shipped[stem].name}")


def run(
    file: Annotated[Path, typer.Argument(help="The scenario's YAML file.")],
    out: Annotated[Path | None, typer.Option(help="The results folder; results/FILE by default.")] = None,
    workers: Annotated[int, typer.Option(min=1, max=1024, help="Local processes to run on.")] = 1,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate, and say how much work lies ahead.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Run a scenario, or resume one that was cut off."""
    from revpref.io.results import read_rows
    from revpref.report.summary import summary_tables, verdict
    from revpref.scenario.folder import unfinished
    from revpref.scenario.running import execute
    from revpref.scenario.study import Study

    study, out = Study.open(file), out or Path("results") / file.stem
    if dry_run:
        print(
            f"{file} is valid. Ahead: {study.runs:,} runs ({study.combinations:,} combinations x "
            f"{study.settings.replications:,} replications), {study.cells:,} rows of observations "
            f"(about {study.cells * 60 / 1e6:,.1f} MB) and {study.fits:,} twins to learn and score."
        )
        try:
            if not overwrite and (done := study.runs - len(unfinished(out, study))):
                print(f"{done:,} of these runs are already in {out}.")
        except InputError as refusal:
            complain(f"Before you run it: {refusal}")
        return
    counts: list[int] = []
    with progress_bar(study.runs) as show:

        def advance(done: int) -> None:
            if done and not counts:
                complain(f"Resuming: {done:,} of {study.runs:,} runs were already done.")
            counts[:] = [done]
            show(done)

        manifest = execute(study, out, workers, scheduler, overwrite, advance)
    failures = manifest["failures"]
    if len(failures) < study.runs:
        tables = summary_tables(read_rows(out, "scores", study.vary, compact=True), list(study.vary))
        print(f"\n{study.title}\n")
        for title, table in tables.items():
            show_table(table, f"{title} (means over replications)")
        print(verdict(tables, manifest))
        for note, count in list(manifest["notes"].items())[:10]:
            complain(f"Note, in {count:,} of {study.runs:,} runs: {note}")
        report = out / "report.html"
        sequel = f"Open {report}" if report.exists() else "The report is gone; --overwrite runs the study again."
        print(f"{'Results are' if counts else 'These results were already'} in {out}. {sequel}")
    for cause, count in Counter(failure["cause"] for failure in failures).most_common(
        1 if len(failures) == study.runs else 5
    ):
        complain(cause if len(failures) == study.runs else f"{count:,} of {study.runs:,} runs failed: {cause}")
    if failures:
        raise typer.Exit(BAD_INPUT if len(failures) == study.runs and failures[0]["bad_input"] else FAILED)


def numbers_in(option: str, text: str) -> list[float] | float:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f'{option} takes a number, or one per good with commas between, not "{text}".') from None
    return values if len(values) > 1 else values[0]


def check(
    agent: Annotated[str, typer.Argument(help="FILE.py:Class or module:Class; the class takes no arguments.")],
    low: Annotated[str, typer.Option(help="The lowest price: a number, or one per good with commas.")] = "1",
    high: Annotated[str, typer.Option(help="The highest price.")] = "3",
    examples: Annotated[int, typer.Option(min=1, help="How many lists of prices to try.")] = 25,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the search.")] = 0,
) -> None:
    """Property-test an agent's rationality. Exit status 1 comes with a counterexample."""
    from revpref.agents import model_of
    from revpref.scenario.components import instance_of
    from revpref.scenario.inputs import Inputs
    from revpref.testing import check_agent

    ends = numbers_in("--low", low), numbers_in("--high", high)
    inputs = Inputs(Path(), Path.cwd())
    subject = instance_of(inputs.custom_class(agent), {})
    try:
        with inputs.importable():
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
    from revpref.scenario.schema import json_schema, reference_page

    print(reference_page().rstrip() if markdown else json.dumps(json_schema(), indent=1))
