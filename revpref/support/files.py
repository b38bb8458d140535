"""Reading a user's file, and writing ours so that a crash leaves the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from revpref.support import limits
from revpref.support.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
ENCODING_REMEDY = (
    "Save it again as UTF-8, or give --encoding (encoding= in Python): often cp1252 for a CSV from Windows, and "
    "utf-16 for Excel's Unicode text."
)


def read_bytes(path: PathLike, limit: limits.Limit = limits.DATA_BYTES) -> bytes:
    try:
        limit.check(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: PathLike, limit: limits.Limit = limits.DATA_BYTES, *, encoding: str | None = None) -> str:
    """Decode a file. ``encoding`` is None for a format that is always UTF-8, and has no option to suggest."""
    content = read_bytes(path, limit)
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f'"{encoding}" is unknown. Try utf-8, cp1252 or utf-16.', "encoding") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        remedy = ENCODING_REMEDY if encoding else "Save it again as UTF-8."
        raise InputError(f"{path}:{line}: the file is not {(encoding or 'utf-8').upper()} text. {remedy}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of ``path`` only once it is whole and on disk."""
    target = Path(path)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Remove what ``replacing`` left when it was killed. Nothing else may be writing to the folder."""
    for path in folder.glob(".*.partial"):
        if path.suffixes[-2:-1] and path.suffixes[-2][1:].isdecimal():
            path.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
