"""Stored JSON, and the digests by which a damaged file is told from a whole one."""

import hashlib
import json
from pathlib import Path
from typing import Any

from revpref.core.agents.base import Agent
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.storage.codecs import decoded, encoded
from revpref.support.errors import InputError
from revpref.support.files import read_text

FORMAT = 1
_CHUNK_BYTES = 1 << 20
_CONTENTS: dict[str, type] = {"agent": Agent, "observations": Observations, "function": Function}
_REMEDY = "Learn or save it again."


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


def to_json(thing: Any, **labels: Any) -> str:
    contents = next((name for name, kind in _CONTENTS.items() if isinstance(thing, kind)), None)
    if contents is None:
        raise InputError(
            f"{type(thing).__name__} cannot be saved. Save twins, a fit's function, observations or results."
        )
    if isinstance(thing, Observations) and not len(thing):
        raise InputError("there are no rounds to save.")
    stored = with_digest({"format": FORMAT, "contents": contents, contents: encoded(thing), **labels})
    return json.dumps(stored, allow_nan=False) + "\n"


def _check_parts(agent: dict[str, Any]) -> None:
    """The first release wrote no digest. Nor did it write a null here, which a constructor takes for a default."""
    if nulls := [key for key, part in agent.items() if part is None]:
        raise ValueError(f"{agent['class']} has no {nulls[0]}")
    for buyer in agent.get("buyers", ()):
        _check_parts(buyer)


def from_json(stored: dict[str, Any], path: Path) -> Any:
    """Build what a document holds, or say that the file at ``path`` is damaged."""
    try:
        thing = decoded(stored[stored["contents"]])
        if not isinstance(thing, _CONTENTS[stored["contents"]]):
            raise ValueError(f"it holds no {stored['contents']}")
        if isinstance(thing, Agent) and "digest" not in stored:
            _check_parts(stored["agent"])
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise DamagedError(f"{path}: the file is damaged ({type(error).__name__}: {error}). {_REMEDY}") from None
    if fails_digest(stored):
        raise DamagedError(
            f"{path}: the file is damaged (its contents do not match its digest). {_REMEDY} "
            'If you edited it on purpose, remove its "digest".'
        )
    return thing
