"""Stored JSON, and the digests by which a damaged file is told from a whole one."""

import hashlib
import json
from pathlib import Path
from typing import Any

from revpref.support.errors import InputError
from revpref.support.files import read_text

FORMAT = 1
_CHUNK_BYTES = 1 << 20


class DamagedError(InputError):
    """A stored file is not as revpref wrote it."""


def file_digest(path: Path) -> str:
    """Leave out carriage returns, which Git adds on Windows."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk.replace(b"\r", b""))
    return digest.hexdigest()


def with_digest(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the digest of all other keys. It does not depend on the layout of the file."""
    content = {key: value for key, value in stored.items() if key != "digest"}
    return content | {"digest": hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def fails_digest(stored: dict[str, Any]) -> bool:
    """Files of the first release have no digest."""
    return "digest" in stored and stored["digest"] != with_digest(stored)["digest"]


def read_json(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise DamagedError(f"{path}:{line}: not valid JSON, so it is damaged or was not saved by revpref.") from None
    if not isinstance(stored, dict) or type(stored.get("format")) is not int or "contents" not in stored:
        raise DamagedError(f'{path}: it lacks "format" or "contents", so it is damaged or was not saved by revpref.')
    if stored["format"] != FORMAT:
        raise InputError(
            f"{path}: format {stored['format']} is unknown to this revpref, which reads {FORMAT}. Upgrade."
        )
    return stored
