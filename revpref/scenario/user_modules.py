"""Importing a user's modules from their source as it is now, whatever this process imported earlier."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from revpref.support.errors import is_library

Reader = Callable[[str, Path], bytes]
"""Returns the source of a module, given its name and file."""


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
    for name, module in list(sys.modules.items()):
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
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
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
