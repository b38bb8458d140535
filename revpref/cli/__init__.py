"""The ``revpref`` command. Commands import what they need when they run, so that --help is instant."""

import gc
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from revpref.cli import questions, studies, tables, traffic
from revpref.cli.flags import spread
from revpref.cli.terminal import reported
from revpref.support.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

_COMMANDS: dict[str, dict[Callable[..., None], str]] = {
    "Simulation studies": {
        studies.new: "Copy a shipped scenario or sample table here.",
        studies.run: "Run a scenario, or what it still lacks.",
        studies.report: "Rebuild a study's report and plots.",
        studies.check: "Property-test an agent of your own.",
        studies.schema: "Print the keys of scenario files.",
    },
    "Sales, picks and budgets": {
        tables.audit: "Test a table of choices for rationality.",
        tables.learn: "Learn twins from a table, and score them.",
    },
    "Questions to learned twins": {
        questions.predict: "Predict choices and welfare at new prices.",
        questions.elasticities: "Show how sales answer each price.",
        questions.effects: "Show what each covariate does and is worth.",
        questions.price: "Find the most profitable prices.",
        questions.tax: "Find a tax's revenue and deadweight loss.",
    },
    "Road networks": {
        traffic.calibrate: "Fit a planner's model to traffic counts.",
        traffic.flows: "Forecast traffic at new tolls.",
        traffic.tolls: "Find the best tolls.",
    },
}


class _BySubject(TyperGroup):
    def format_commands(self, context: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for subject, summaries in _COMMANDS.items():
            with formatter.section(subject):
                formatter.write_dl([(command.__name__.ljust(width), text) for command, text in summaries.items()])


app = typer.Typer(
    cls=_BySubject, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for commands in _COMMANDS.values():
    for command in commands:
        app.command()(reported(spread(command)))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"revpref {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Simulate, fit and learn revealed-preference agents.

    Start with: revpref new pricing
    """


def main() -> None:
    # The libraries make many objects and little garbage. Searching them for it slows a small command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    app(prog_name="revpref")
