"""The files that a user's classes open for themselves. A study is not resumed or grown once one of them has changed."""

import fnmatch
import functools
import glob
import hashlib
import inspect
import itertools
import json
import os
import sys
import traceback
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from revpref.storage.codecs import FORMAT, file_digest, read_json
from revpref.support.errors import InputError, is_library
from revpref.support.files import write_text

OPENED = ".opened.json"
_LISTING = "the list of files "
"""Stands before a pattern whose matches were asked for. Any other name is that of a file that was read."""
_EVENTS = frozenset(
    ["open", "sqlite3.connect", "os.rename", "os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob"]
)
_WRITING = os.O_WRONLY | os.O_CREAT
_GLOBS = {"_iglob", "glob", "rglob"}
_MOST_NAMED = 2000
_DEVICES = ("/dev/", "/proc/", "/sys/")
_CACHES = (".pyc", ".nbi", ".nbc")
_watches: list["Watch"] = []


@functools.cache
def _listen() -> None:
    """Python can never remove an audit hook, so there is one, and only once a study runs a user's code."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if _watches and event in _EVENTS:
            _watches[-1].hear(event, arguments)

    sys.addaudithook(hear)


class Watch:
    """Hears of each file that is opened or listed while code from one of the ``modules`` is under way."""

    def __init__(self, modules: Container[Path], homes: list[Path]) -> None:
        self.modules, self.homes = modules, homes
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._written: set[str] = set()
        self._named: set[str] = set()
        self._expanded: set[str] = set()

    @contextmanager
    def kept(self) -> Iterator[None]:
        _listen()
        _watches.append(self)
        try:
            yield
        finally:
            _watches.remove(self)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        place = arguments[1] if event == "os.rename" else arguments[0]
        if not isinstance(place, str | os.PathLike) or is_library(path := os.path.abspath(os.fsdecode(place))):
            return
        if path.startswith(_DEVICES) or path.endswith(_CACHES) or self._is_hidden(path):
            return
        callers = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())]
        depth = next((depth for depth, code in enumerate(callers) if Path(code.co_filename) in self.modules), None)
        if depth is None:
            return
        if event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
            self._written.add(path)
        elif event in ("open", "sqlite3.connect"):
            self._read.add(path)
        elif event == "glob.glob/2":
            self._listed.add(os.path.join(glob.escape(os.path.abspath(arguments[2] or "")), os.fsdecode(place)))
        elif event == "pathlib.Path.glob":
            self._listed.add(os.path.join(glob.escape(path), arguments[1]))
        elif Path(path) in self.homes:  # Those gain files that have nothing to do with the study.
            return
        elif not any("importlib" in code.co_filename or code.co_name in _GLOBS for code in callers[:depth]):
            self._listed.add(os.path.join(glob.escape(path), "*"))

    def _is_hidden(self, path: str) -> bool:
        """Libraries keep their caches in such folders."""
        return any(part.startswith(".") and part not in self.homes[0].parts for part in Path(path).parent.parts)

    def expect(self, path: Path) -> None:
        """Note all of a folder or a pattern that a key names, since compiled code opens files unheard."""
        if path.is_dir() and not any(home.is_relative_to(path) for home in self.homes):
            self._named.add(os.path.join(glob.escape(str(path)), "**"))
        elif glob.has_magic(path.name) and path.suffix and path.parent.is_dir():
            self._named.add(os.path.join(glob.escape(str(path.parent)), path.name))

    def names(self, besides: Iterable[Path]) -> list[str]:
        """Return what was read or listed. A file that the classes also write is a log or a cache, and no input."""
        patterns = {one for one in self._listed | self._named if not fnmatch.filter(self._written, one)}
        for pattern in patterns & self._named - self._expanded:
            matches = itertools.islice(glob.iglob(pattern, recursive=True), _MOST_NAMED)
            self._read.update(path for path in matches if os.path.isfile(path) and not path.endswith(_CACHES))
            self._expanded.add(pattern)
        files = self._read - self._written - set(map(str, besides))
        return sorted([*files, *(_LISTING + pattern for pattern in patterns)])


class Record:
    """The digests of what was opened for the results in the folder ``out``, named from the scenario's ``home``."""

    def __init__(self, out: Path, home: Path) -> None:
        self.path, self.home = out / OPENED, home
        try:
            self.digests: dict[str, str] = read_json(self.path)["opened"]
        except (InputError, KeyError):
            self.digests = {}
        self._heard: set[str] = set()

    def changed(self) -> str | None:
        return next((name for name, digest in self.digests.items() if self._digest(name) != digest), None)

    def add(self, names: Iterable[str]) -> None:
        unheard = set(names) - self._heard
        self._heard |= unheard
        out = self.path.parent.resolve()
        unheard = {
            name for name in unheard if name.startswith(_LISTING) or not Path(name).resolve().is_relative_to(out)
        }
        if new := set(map(self._relative, unheard)) - self.digests.keys():
            self.digests |= {name: self._digest(name) for name in sorted(new)}
            write_text(self.path, json.dumps({"format": FORMAT, "contents": "opened", "opened": self.digests}))

    def _relative(self, name: str) -> str:
        """So that moving the whole project changes nothing."""
        path = name.removeprefix(_LISTING)
        home = self.home if path == name else Path(glob.escape(str(self.home)))
        relative = os.path.relpath(path, home) if Path(path).anchor == home.anchor else path
        return name.removesuffix(path) + Path(relative).as_posix()

    def _digest(self, name: str) -> str:
        if name.startswith(_LISTING):
            matches = glob.glob(name.removeprefix(_LISTING), root_dir=self.home, recursive=True)
            out = self.path.parent.resolve()
            inputs = (one for one in matches if not (self.home / one).resolve().is_relative_to(out))
            names = sorted(Path(one).as_posix() for one in inputs if "__pycache__" not in one)
            return hashlib.sha256(json.dumps(names).encode()).hexdigest()
        try:
            return file_digest(self.home / name) if (self.home / name).is_file() else ""
        except OSError:
            return ""
