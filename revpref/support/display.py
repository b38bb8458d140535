"""Showing things to the user: a status line for long computations, and a table of facts in a notebook."""

import html
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.1
_LONGEST_CELL = 200


class Status(ExitStack):
    """Rewrites one line of standard error. ``show=None`` means only on a terminal, and only if slow."""

    def __init__(self, show: bool | None = None) -> None:
        super().__init__()
        self._shown = (sys.stderr is not None and sys.stderr.isatty()) if show is None else show
        self._due = time.monotonic() + (0.0 if show else QUIET_SECONDS)
        self._line: Any = None

    def __call__(self, text: str) -> None:
        if not self._shown or time.monotonic() < self._due:
            return
        if self._line is None:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, force_jupyter=False, markup=False, highlight=False)
            self._line = self.enter_context(Live(console=console, transient=True, redirect_stdout=False))
        if self._line.console.is_interactive:
            self._line.update(text, refresh=True)
            self._due = time.monotonic() + _REDRAW_SECONDS
        else:  # A log or a notebook cannot rewrite a line, so it gets a new one now and then.
            self._line.console.print(text)
            self._due = time.monotonic() + QUIET_SECONDS


SILENT = Status(show=False)


def facts_table(title: str, facts: Mapping[str, object]) -> str:
    """Return a table with a row per fact that is not None. All text is escaped."""

    def cell(value: object) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return html.escape(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}...")

    rows = "".join(
        f'<tr><th style="text-align: left">{cell(name)}</th><td style="text-align: left">{cell(value)}</td></tr>'
        for name, value in facts.items()
        if value is not None
    )
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{cell(title)}</b><table>{rows}</table></div>'
