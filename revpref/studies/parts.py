"""The parts of a run: what is asked for, what comes back, and the SQLite file that keeps the finished ones."""

import errno
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from revpref.support.errors import InputError

STORE = ".parts.sqlite"
# With these, a part is safe from a kill as soon as it is written, and the file needs no shared memory, which
# network drives lack.
_PRAGMAS = ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL")
_SLICE_BYTES = 1 << 28  # SQLite takes at most 1 GB in a cell.


class PartName(NamedTuple):
    """A principal's rounds in one run or, with a ``learner``, that learner's scores on those rounds."""

    principal: str
    learner: str | None
    key: str
    """A digest of all that the part depends on. Parts with the same key are the same."""

    @property
    def placeholder(self) -> str:
        """What stands in a part's rows for the labels of the run, which may change as a study grows."""
        return self.key[:16]


@dataclass
class Part:
    """Rows of the two tables, under their ``COLUMNS``: as CSV text for a folder, or else as ``Rows``."""

    key: str
    observations: Any = ""
    scores: Any = ""
    learner: str = ""
    notes: list[str] = field(default_factory=list)
    sketch: dict[str, Any] | None = None
    seen: dict[str, Any] | None = None
    """The principal's observations, for learners that are added later; None if they must be played again."""
    opened: list[str] = field(default_factory=list)
    """What the user's classes have opened so far. The folder keeps that once for all parts."""


@dataclass(frozen=True)
class Failure:
    cause: str
    bad_input: bool = False


@dataclass(frozen=True)
class Task:
    """A run with some parts ``missing``, and what its principals have ``seen`` in rounds that are stored."""

    run: int
    parts: list[PartName]
    missing: set[str]
    seen: dict[str, dict[str, Any]]
    as_text: bool


class PartStore:
    """The file is made only once there is a part to keep. A damaged part, or file, counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / STORE
        self._database: sqlite3.Connection | None = None
        if self.path.exists():
            with self._errors_explained():
                try:
                    whole = self._connect().execute("PRAGMA quick_check").fetchall() == [("ok",)]
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                    whole = False
            if not whole:
                self.close()

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"another revpref command is writing to {self.path.parent}.") from None
            raise OSError(errno.EIO, str(error), str(self.path)) from None

    def _connect(self) -> sqlite3.Connection:
        self._database = database = sqlite3.connect(self.path, timeout=1)
        for pragma in _PRAGMAS:
            database.execute(f"PRAGMA {pragma}")
        database.execute("CREATE TABLE IF NOT EXISTS parts (key, slice, about, body, PRIMARY KEY (key, slice))")
        return database

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._errors_explained():
            return self._database.execute(query, values).fetchall() if self._database else []

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def discard(self) -> None:
        self.close()
        for suffix in ("-wal", "-journal", ""):
            self.path.with_name(STORE + suffix).unlink(missing_ok=True)

    def keys(self) -> set[str]:
        return {key for (key,) in self._rows("SELECT key FROM parts")}

    def about(self, keys: set[str]) -> str:
        """Describe the earliest stored of some parts."""
        return next(about for key, about in self._rows("SELECT key, about FROM parts") if key in keys)

    def get(self, key: str) -> Part | None:
        slices = self._rows("SELECT body FROM parts WHERE key = ? ORDER BY slice", key)
        try:  # zlib checks its own checksum.
            return Part(**json.loads(zlib.decompress(b"".join(body for (body,) in slices))))
        except (zlib.error, TypeError):
            return None

    def put(self, part: Part, about: str) -> None:
        body = zlib.compress(json.dumps(vars(part) | {"opened": []}).encode(), level=1)
        rows = [(part.key, at, about, body[at : at + _SLICE_BYTES]) for at in range(0, len(body), _SLICE_BYTES)]
        if self._database is None:
            self.discard()
        with self._errors_explained(), self._database or self._connect() as database:
            database.execute("DELETE FROM parts WHERE key = ?", (part.key,))
            database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", rows)
