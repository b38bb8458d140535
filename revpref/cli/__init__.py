"""The ``revpref`` command. Commands import what they need when they run, so that --help is instant."""

import atexit
import gc
from typing import Annotated

import typer

from revpref.cli import questions, studies, tables, traffic
from revpref.cli.flags import spread
from revpref.cli.terminal import reported
from revpref.support.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    studies.new,
    studies.run,
    studies.report,
    studies.check,
    tables.audit,
    tables.learn,
    questions.predict,
    questions.elasticities,
    questions.effects,
    questions.price,
    questions.tax,
    traffic.calibrate,
    traffic.flows,
    traffic.tolls,
    studies.schema,
):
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
    """Simulate, fit and learn revealed-preference agents. Start with: revpref new pricing"""


def main() -> None:
    # The libraries make many objects and little garbage. Searching them for it takes a fifth of a small command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    app(prog_name="revpref")
