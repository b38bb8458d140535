"""Talking to the terminal: tables, progress, and errors without tracebacks."""

import errno
import functools
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from revpref.support.errors import InputError, RevprefError, RevprefWarning

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_MOST_ROWS, _WIDEST, _MOST_LABELS = 24, 120, 3


def complain(message: object) -> None:
    print(message, file=sys.stderr)


def _escape_unprintable() -> None:
    """Write a letter that the output's encoding lacks as an escape, as Python does on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def reported(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(*arguments: Any, **options: Any) -> None:
        resume = " Finished runs are kept; the same command resumes." if command.__name__ == "run" else ""
        _escape_unprintable()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", RevprefWarning)
                once = functools.cache(complain)  # Several fits of one table can have the same to say.
                warnings.showwarning = lambda message, *_, **__: once(f"Warning: {message}")
                command(*arguments, **options)
        except RevprefError as error:
            complain(error)
            raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            complain(f"Cannot write {error.filename or 'the results'}: {error.strerror}.{resume}")
            raise typer.Exit(FAILED) from None
        except MemoryError:
            complain(f"Out of memory.{resume}")
            raise typer.Exit(FAILED) from None
        except KeyboardInterrupt:
            complain(f"Interrupted.{resume}")
            raise typer.Exit(INTERRUPTED) from None

    return guarded


def show_table(frame: Any, title: str = "") -> None:
    """Print whole cells at their natural width; a figure cut short would be a wrong figure."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from revpref.pages.page import figure_text

    rows = frame.head(_MOST_ROWS).itertuples(index=False)
    columns = list(zip(map(str, frame.columns), *([*map(figure_text, row)] for row in rows)))
    labels = max((k + 1 for k, sort in enumerate(frame.dtypes[:_MOST_LABELS]) if sort.kind != "f"), default=1)
    for part in _side_by_side(columns, labels):
        heading = Text(title) if title else None
        table = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name, *_ in part:
            table.add_column(Text(name), justify="right")
        for row in zip(*(cells for _, *cells in part)):
            table.add_row(*map(Text, row))
        Console(width=1000).print(table)
        title = ""
    if len(frame) > _MOST_ROWS:
        print(f"The first {_MOST_ROWS} of {len(frame):,} rows.\n")


def _side_by_side(columns: list[tuple[str, ...]], labels: int) -> list[list[tuple[str, ...]]]:
    """Share out the columns among tables that fit a terminal. Each repeats the first ones, which label the rows."""
    from rich.cells import cell_len

    parts = [columns[:labels]]
    for column in columns[labels:]:
        width = sum(max(map(cell_len, cells)) + 2 for cells in [*parts[-1], column])
        if width > _WIDEST and len(parts[-1]) > labels:
            parts.append(columns[:labels])
        parts[-1].append(column)
    return parts


def say(*parts: Any) -> None:
    """Print lines and tables. A table may come in a pair with its title."""
    for part in parts:
        if isinstance(part, str):
            print(part)
        else:
            show_table(*(part if isinstance(part, tuple) else [part]))


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, and a line per tenth of the work in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        yield (
            lambda done: complain(f"{done:,} of {total:,} runs done") if done and done % -(-total // 10) == 0 else None
        )
        return
    columns = "Runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task("", total=total)
        yield lambda done: progress.update(task, completed=done)
