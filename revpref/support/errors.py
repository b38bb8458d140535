"""Everything revpref raises or warns with."""

import difflib
import inspect
import sysconfig
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Key = tuple[str | int, ...]


class RevprefError(Exception):
    """Base of every error that revpref raises on purpose.

    Errors about bad input are also instances of ``ValueError``.

    Examples
    --------
    >>> try:
    ...     rp.fit([0, 1], [1, 2], shape="round")
    ... except rp.RevprefError as error:
    ...     print(error)
    shape: should be "convex" or "concave", not 'round'
    """


class InputError(RevprefError, ValueError):
    """Bad input. ``key`` names the option at fault, so that a scenario file can point at its line."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message, *key)
        self.message = message
        self.key: Key = key

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.message}" if self.key else self.message


class UnknownKey(InputError):
    """The last part of ``key`` names no option. The message quotes it, and offers the nearest that exists."""

    @classmethod
    def among(cls, known: Iterable[object], *key: str | int) -> "UnknownKey":
        return cls(f'unknown key "{key[-1]}". {suggest(key[-1], known)}', *key)


class UnboundedError(InputError):
    """An agent would choose without limit."""


class LearningError(InputError):
    """The observations are too few for a learner, or contradict what it assumes."""


class SolverError(RevprefError):
    """A solver gave no answer, or one that failed its check.

    Examples
    --------
    A latency that jumps leaves this traffic no equilibrium:

    >>> links = [("a", "b", {"latency": lambda flow: 1 + 5 * (flow > 1)}), ("a", "b", {"latency": 2})]
    >>> try:
    ...     rp.RoutingAgent(links, {("a", "b"): 3}).respond([0, 0])
    ... except rp.SolverError:
    ...     print("no equilibrium")
    no equilibrium
    """


class RevprefWarning(UserWarning):
    """A result stands, but with a caveat.

    Examples
    --------
    Stop at the first caveat, in one block of code:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=rp.RevprefWarning):
    ...     rp.fit([0, 1], [1, 3]).rationalizable
    True
    """


def warn(message: str) -> None:
    """Point at the nearest line outside revpref, which is the one that the user can change."""
    home = str(Path(__file__).parents[1])
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    level = next((level for level, file in enumerate(files, 1) if not file.startswith(home)), 3)
    warnings.warn(message, RevprefWarning, stacklevel=level)


@contextmanager
def during(moment: str) -> Iterator[None]:
    """Note on any exception when it happened."""
    try:
        yield
    except Exception as error:
        error.add_note(moment)
        raise


def nearest(word: object, known: Iterable[object]) -> str | None:
    """Return the known word that ``word`` may be a slip for."""
    names = {str(name).lower(): str(name) for name in known}
    return next((names[close] for close in difflib.get_close_matches(str(word).lower(), names, n=1)), None)


def suggest(word: object, known: Iterable[object]) -> str:
    """Return a sentence offering the nearest known word, or else listing them."""
    names = list(dict.fromkeys(map(str, known)))
    if ":" in str(word) and str(word).split(":")[0] in names:
        return "Put a space after the colon."
    if (close := nearest(word, names)) is not None:
        return f'Did you mean "{close}"?'
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def is_library(file: str) -> bool:
    """Say whether a source file belongs to Python, an installed package or revpref, and so not to the user."""
    if file.startswith("<") or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return True
    homes = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("scripts"))
    return any(map(Path(file).is_relative_to, homes))


def explain(error: BaseException) -> str:
    """Describe an error by its message and notes, and by the frames of the user's own code, if it has any."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    moments = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    if isinstance(error, RevprefError):
        return f"{error}{moments}"
    return f"{type(error).__name__}: {error}{moments}\n{''.join(traceback.format_list(frames[-8:]))}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Any, most: int = 8) -> str:
    """Join the first few names, for a message."""
    return ", ".join(f"{name:.40}" for name in names[:most]) + (", ..." if len(names) > most else "")
