"""The files and classes that a scenario refers to: finding them, fingerprinting them, and shipping them."""

import hashlib
import importlib
import itertools
import os
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from revpref.support.errors import InputError, explain, is_library, nearest, suggest
from revpref.support.files import read_bytes


def mirrored(path: Path, mirror: Path | None) -> Path:
    """Return where a worker keeps its copy of a file: at the same place, under ``mirror``."""
    return path if mirror is None else mirror.joinpath(*path.parts[1:])


class Inputs:
    """Names are relative to ``folder``; modules are also sought in ``working``."""

    def __init__(self, folder: Path, working: Path, mirror: Path | None = None) -> None:
        self.folder, self.working, self.mirror = folder, working, mirror
        self.digests: dict[Path, str] = {}
        self._modules: dict[str, types.ModuleType] = {}

    def _absolute(self, path: Path) -> Path:
        return Path(os.path.normpath(self.working / path))

    def file(self, name: str) -> Path:
        path = self.folder / os.path.expanduser(name)
        found = mirrored(self._absolute(path), self.mirror)
        if not found.is_file():
            close = nearest(path.name, sorted(os.listdir(found.parent))) if found.parent.is_dir() else None
            hint = f'Did you mean "{close}"?' if close else "Paths are relative to the scenario file."
            raise InputError(f"there is no file {path}. {hint}")
        self._remember(found)
        return path if self.mirror is None and self.working == Path.cwd() else found

    def note_files(self, names: Iterable[str]) -> None:
        """Fingerprint the arguments of a user's class that name files, which it will open for itself."""
        for name, home in itertools.product(names, (self.folder, Path())):
            if os.path.isfile(path := mirrored(self._absolute(home / name), self.mirror)):
                self._remember(path)

    def digest(self, path: Path) -> str:
        return self.digests[self._absolute(path)]

    def _remember(self, path: Path) -> None:
        if path not in self.digests:
            self.digests[path] = hashlib.sha256(read_bytes(path)).hexdigest()

    def named_digests(self) -> dict[str, str]:
        """Name files relative to the scenario, so that moving the whole project changes nothing."""
        home = mirrored(self._absolute(self.folder), self.mirror)
        return {Path(os.path.relpath(path, home)).as_posix(): digest for path, digest in sorted(self.digests.items())}

    @contextmanager
    def importable(self, *more: Path) -> Iterator[None]:
        """Let a user's code import its neighbours, and note which it does."""
        homes = (self._absolute(self.folder), self.working)
        folders = [str(folder) for folder in (*more, *(mirrored(home, self.mirror) for home in homes))]
        before, sys.path = set(sys.modules), folders + sys.path
        try:
            yield
        finally:
            sys.path = sys.path[len(folders) :]
            for name in set(sys.modules) - before:
                origin = getattr(sys.modules[name], "__file__", None) or ""
                if origin.endswith(".py") and origin.startswith(tuple(folders)) and not is_library(origin):
                    self._remember(Path(origin))
                    del sys.modules[name]  # So that another scenario, or an edited file, is read afresh.

    def custom_class(self, reference: str) -> Any:
        """Import ``file.py:Class`` or ``module:Class``. This is the only way that a scenario runs code."""
        source, _, name = reference.rpartition(":")
        if not source or not name.isidentifier():
            raise InputError(f'"{reference}" should be file.py:Class or module:Class.')
        if source not in self._modules:
            path = self._absolute(self.file(source)) if source.endswith(".py") else None
            try:
                self._modules[source] = self._import(source) if path is None else self._execute(path)
            except (Exception, SystemExit) as error:
                raise InputError(f"importing {source} failed with {explain(error)}") from None
        module = self._modules[source]
        if not isinstance(found := getattr(module, name, None), type):
            classes = [key for key, value in vars(module).items() if isinstance(value, type)]
            raise InputError(f'{source} has no class "{name}". {suggest(name, classes)}')
        return found

    def _import(self, name: str) -> types.ModuleType:
        importlib.invalidate_caches()
        with self.importable():
            module = importlib.import_module(name)
        if (origin := getattr(module, "__file__", None)) and not is_library(origin):
            self._remember(Path(origin))
        return module

    def _execute(self, path: Path) -> types.ModuleType:
        module = types.ModuleType(f"_revpref_user_{self.digests[path][:16]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        with self.importable(path.parent):
            exec(compile(read_bytes(path), str(path), "exec"), vars(module))
        return module
