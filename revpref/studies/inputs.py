"""The files and classes that a scenario refers to: finding them, importing them afresh and fingerprinting them."""

import ast
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from revpref.studies.opened import Watch
from revpref.support.errors import InputError, explain, is_library, nearest, suggest, warn
from revpref.support.files import read_bytes

Reader = Callable[[str, Path], bytes]
"""Returns the source of a module, given its name and file."""


_library_modules: dict[str, ModuleType] = {}
"""Those already found not to be the user's. There are thousands, and every run would ask again."""


@functools.cache
def is_users(file: object) -> bool:
    return isinstance(file, str) and not is_library(file)


class _SourceLoader(SourceFileLoader):
    """Skips cached bytecode, which misses an edit that keeps a file's size within one second."""

    def __init__(self, name: str, path: str, read: Reader) -> None:
        super().__init__(name, path)
        self.read = read

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.read(fullname, Path(self.path)), self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, read: Reader) -> None:
        self.read = read

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        others = (one for one in sys.meta_path if not isinstance(one, _Finder) and hasattr(one, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_users(spec.origin):
            spec.loader = _SourceLoader(name, spec.origin, self.read)
        return spec


def _withdraw_users_modules() -> dict[str, ModuleType]:
    """Take out of ``sys.modules`` the user's modules that can be imported a second time, and return them."""
    packages: dict[str, list[str]] = {}
    fixed = {"__main__", *sys.stdlib_module_names}
    for name, module in [*sys.modules.items()]:
        if _library_modules.get(name) is module:
            continue
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        if spec is None:
            continue
        package = name.partition(".")[0]
        # A folder without __init__.py has no origin, but it too holds on to the modules inside it.
        if is_users(spec.origin) if spec.has_location else spec.origin is None and _is_users_folder(spec):
            packages.setdefault(package, []).append(name)
            # Compiled code loads only once, and a module that runs a study while it loads would do so for ever.
            if (spec.origin or "").endswith(tuple(EXTENSION_SUFFIXES)) or getattr(spec, "_initializing", False):
                fixed.add(package)
        elif spec.origin:
            _library_modules[name] = module
    return {name: sys.modules.pop(name) for package in packages.keys() - fixed for name in packages[package]}


def _is_users_folder(spec: ModuleSpec) -> bool:
    folders = list(spec.submodule_search_locations or ())
    return bool(folders) and all(map(is_users, folders))


@contextmanager
def fresh_imports(folders: list[Path], read: Reader) -> Iterator[dict[str, ModuleType]]:
    """Import from ``folders`` first, through ``read``. Yield the earlier imports, which come back at the end."""
    earlier, finder = _withdraw_users_modules(), _Finder(read)
    sys.path[:0] = map(str, folders)
    sys.meta_path.insert(0, finder)
    try:
        yield earlier
    finally:
        sys.meta_path.remove(finder)
        _withdraw_users_modules()
        for folder in folders:
            with suppress(ValueError):
                sys.path.remove(str(folder))
        sys.modules.update(earlier)


def deferred_imports(source: bytes, package: str, *, loaded: bool) -> Iterator[tuple[str, Path]]:
    """Yield the user's modules that ``source`` may yet import: once it is ``loaded``, those named in functions."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Importing it will say so, if that ever happens.
        return
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    for node in (node for scope in (functions if loaded else [tree]) for node in ast.walk(scope)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_along(alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level <= (len(package.split(".")) if package else 0):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield from _files_along(f"{base}.{alias.name}")


def _files_along(dotted: str) -> Iterator[tuple[str, Path]]:
    """Find a, a.b and a.b.c without running any of them."""
    parts, folders = dotted.split("."), sys.path
    for depth, part in enumerate(parts, 1):
        if (spec := PathFinder.find_spec(part, folders)) is None or (spec.origin and not is_users(spec.origin)):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())


def constants(module: ModuleType) -> dict[str, Any]:
    """Return the plain numbers and texts that a module and its own classes hold, by name."""
    classes = {
        f"{name}.": value
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    return {
        prefix + name: value
        for prefix, holder in ({"": module} | classes).items()
        for name, value in vars(holder).items()
        if type(value) in (bool, int, float, str) and not name.startswith("_")
    }


def file_changed(path: Path | str) -> InputError:
    return InputError(f"{path} changed while the study was running. Restore it and run again to resume.")


class Inputs:
    """Names are relative to ``folder``; modules are also sought in ``working``."""

    def __init__(self, folder: Path, working: Path) -> None:
        self.folder, self.working = folder, working
        self.digests: dict[Path, str] = {}
        self.sources: dict[str, set[Path]] = {}
        """The files behind each text in the scenario that names a file or a class."""
        self.named: dict[str, Path] = {}
        """Where revpref found each file that it opens itself."""
        self.arguments: dict[str, Path] = {}
        """The file that a user's class gets by opening one of its keys."""
        self.module_digests: dict[str, set[str]] = {}
        self.without_file: set[str] = set()
        """Classes of a notebook or a prompt, which have no file to fingerprint."""
        self.replacements: dict[str, str] = {}
        """On another machine, the names that must give way to those of the shipped copies."""
        self.expected: dict[str, set[str]] = {}
        """On a worker, the ``module_digests`` of the command that it works for."""
        self.watch = Watch(self.digests, [self.absolute(folder), working])
        self._running: ExitStack | None = None
        self._modules: dict[str, tuple[ModuleType, set[Path]]] = {}
        self._imported: dict[str, ModuleType] = {}
        self._checked: set[tuple[Path, int, int]] = set()

    def absolute(self, path: Path) -> Path:
        return Path(os.path.normpath(self.working / path))

    def file(self, name: str) -> Path:
        path = self.folder / os.path.expanduser(name)
        resolved = self.named.get(name) or self.absolute(path)
        if not resolved.is_file():
            close = nearest(path.name, sorted(os.listdir(resolved.parent))) if resolved.parent.is_dir() else None
            hint = f'Did you mean "{close}"?' if close else "Paths are relative to the scenario file."
            raise InputError(f"there is no file {path}. {hint}")
        if (state := (resolved, resolved.stat().st_mtime_ns, resolved.stat().st_size)) not in self._checked:
            self._read(resolved)
            self._checked.add(state)
        self.named[name], self.sources[name] = resolved, {resolved}
        return path if Path(os.path.abspath(path)) == resolved else resolved

    def with_files_noted(self, given: Any) -> Any:
        """Fingerprint whatever names a file among the keys of a user's class, which will open it for itself."""
        if isinstance(given, Mapping):
            return {key: self.with_files_noted(value) for key, value in given.items()}
        if isinstance(given, list):
            return [*map(self.with_files_noted, given)]
        if not isinstance(given, str):
            return given
        for home in (self.folder, self.working):
            if os.path.isfile(path := self.absolute(home / os.path.expanduser(given))):
                if path not in self.digests:
                    self._read(path)
                self.sources.setdefault(given, set()).add(path)
                if home is self.working:
                    self.arguments[given] = path
            elif given:
                with suppress(OSError, ValueError):  # Most texts are no paths at all.
                    self.watch.expect(path)
        return self.replacements.get(given, given)

    def opened(self) -> list[str]:
        """Return what the user's classes have opened, besides the files that count for their parts anyway."""
        return self.watch.names(besides=set().union(*self.sources.values()))

    def digest(self, path: Path) -> str:
        return self.digests[self.absolute(path)]

    def _read(self, path: Path) -> bytes:
        content = read_bytes(path)
        digest = hashlib.sha256(content).hexdigest()
        if self.digests.setdefault(path, digest) != digest:
            raise file_changed(path)
        return content

    def _read_module(self, name: str, path: Path) -> bytes:
        content = self._read(self.absolute(path))
        digest = self.digest(path)
        if digest not in self.expected.get(name, {digest}):
            raise InputError(f"the worker's module {name}, at {path}, differs from yours. Install the same code there.")
        self.module_digests.setdefault(name, set()).add(digest)
        return content

    def named_digests(self) -> dict[str, str]:
        """Name files relative to the scenario, so that moving the whole project changes nothing."""
        home = self.absolute(self.folder)
        names = {path: os.path.relpath(path, home) if path.anchor == home.anchor else path for path in self.digests}
        return {Path(names[path]).as_posix(): digest for path, digest in sorted(self.digests.items())}

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let the user's classes import their neighbours as they run, also those that are loaded meanwhile."""
        self._running = ExitStack()
        try:
            self._admit_neighbours()
            yield
        finally:
            self._running.close()
            self._running = None

    def _admit_neighbours(self) -> None:
        if self._running is None or not self._modules:
            return
        scripts = [self.named[source].parent for source in self._modules if source in self.named]
        folders = [self.absolute(self.folder), self.working, *scripts]
        self._running.enter_context(fresh_imports(folders, self._read_module))
        self._running.enter_context(self.watch.kept())
        sys.modules.update(self._imported)  # Pickling, for one, looks a class up by its module's name.

    def custom_class(self, reference: str) -> Any:
        """Import ``file.py:Class`` or ``module:Class``. This is the only way that a scenario runs code."""
        source, _, name = reference.rpartition(":")
        if not source or not name.isidentifier():
            raise InputError(f'"{reference}" should be file.py:Class or module:Class.')
        if source not in self._modules:
            if self._running is not None:
                self._running.close()
            self._modules[source] = self._load(source)
            self._admit_neighbours()
        module, self.sources[reference] = self._modules[source]
        if not isinstance(cls := getattr(module, name, None), type):
            classes = [key for key, value in vars(module).items() if isinstance(value, type)]
            raise InputError(f'{source} has no class "{name}". {suggest(name, classes)}')
        if not os.path.isfile(getattr(module, "__file__", None) or ""):
            self.without_file.add(reference)
        return cls

    def _load(self, source: str) -> tuple[ModuleType, set[Path]]:
        """Return the module, and the file of every user's module that it has imported or may import later."""
        script = self.absolute(self.file(source)) if source.endswith(".py") else None
        loaded: dict[Path, str] = {}

        def read(name: str, path: Path) -> bytes:
            loaded[self.absolute(path)] = name
            return self._read_module(name, path)

        importlib.invalidate_caches()
        folders = [*([script.parent] if script else []), self.absolute(self.folder), self.working]
        with fresh_imports(folders, read) as earlier, self.watch.kept():
            try:
                module = importlib.import_module(source) if script is None else self._execute(script)
            except (Exception, SystemExit) as error:
                raise InputError(f"importing {source} failed with {explain(error)}") from None
            packages = {name.partition(".")[0] for name in loaded.values()}
            fresh = {name: one for name, one in list(sys.modules.items()) if name.partition(".")[0] in packages}
            starts = [(name, path) for path, name in loaded.items()]
            if is_users(origin := getattr(module, "__file__", None) or "") and os.path.isfile(origin):
                starts.append((module.__name__, Path(origin)))
            files = self._with_deferred_imports(starts, {*loaded, script})
        self._imported |= fresh
        for name in sorted(fresh.keys() & earlier.keys()):
            _warn_of_other_constants(earlier[name], fresh[name])
        return module, files

    def _with_deferred_imports(self, waiting: list[tuple[str, Path]], loaded: set[Path | None]) -> set[Path]:
        files = set()
        while waiting:
            name, path = waiting.pop()
            if (path := self.absolute(path)) not in files:
                files.add(path)
                package = name if path.stem == "__init__" else name.rpartition(".")[0]
                waiting += deferred_imports(self._read_module(name, path), package, loaded=path in loaded)
        return files

    def _execute(self, path: Path) -> ModuleType:
        module = ModuleType(f"_revpref_user_{self.digests[path][:16]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        exec(compile(self._read(path), str(path), "exec"), vars(module))
        return module


def _warn_of_other_constants(imported: ModuleType, fresh: ModuleType) -> None:
    """Someone who sets ``module.SLOPE = 3`` before a study expects it to count."""
    old, new = constants(imported), constants(fresh)
    others = [name for name in new if name in old and repr(old[name]) != repr(new[name])]
    if others and imported.__file__ == fresh.__file__:
        warn(
            f"{fresh.__name__}.{others[0]} is {old[others[0]]!r:.40} as imported here, but {new[others[0]]!r:.40} in "
            "its file. A study always runs the file; to set a value from outside, make it a key of the class."
        )
