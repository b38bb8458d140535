"""A status line for computations that turn out to be long."""

import sys
import time
from types import TracebackType

QUIET_SECONDS = 2.0


class Status:
    """Rewrites one line of standard error. ``show=None`` means only on a terminal, and only if slow."""

    def __init__(self, show: bool | None = None) -> None:
        self._shown = (sys.stderr is not None and sys.stderr.isatty()) if show is None else show
        self._due = time.monotonic() + (0.0 if show else QUIET_SECONDS)
        self._width = 0

    def __call__(self, text: str) -> None:
        if self._shown and time.monotonic() >= self._due:
            print(f"\r{text:<{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(text)
            self._due = time.monotonic() + 0.1

    def __enter__(self) -> "Status":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._width:
            print(f"\r{'':<{self._width}}\r", end="", file=sys.stderr, flush=True)


SILENT = Status(show=False)
