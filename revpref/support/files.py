"""Reading a user's file, and writing ours so that a crash leaves the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from revpref.support import limits
from revpref.support.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def read_bytes(path: PathLike, limit: limits.Limit = limits.DATA_BYTES) -> bytes:
    try:
        limit.check(Path(path).stat().st_size)
        return Path(path).read_bytes()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_text(path: PathLike, limit: limits.Limit = limits.DATA_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the file is not UTF-8 text. Save it again as UTF-8.") from None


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


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
