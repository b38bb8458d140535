"""A scenario that is given in Python: the keys of a file, in which an object may stand for a component."""

import copy
import dataclasses
import enum
import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np
from ruamel.yaml import YAML

from revpref.studies.components import LEARNERS, PRINCIPALS
from revpref.support import limits
from revpref.support.errors import InputError, Key, explain

_SECTIONS = ("agents", "principals", "learners")
_TYPE_NAMES = {maker: name for name, maker in (PRINCIPALS | LEARNERS).items()}
_LONGEST_LIST = 1000
"""A larger array stays one, since a list of its numbers would be slow to copy and to show."""


class GivenScenario:
    """It stands where a file would, but has no lines."""

    name = "scenario"

    def __init__(self, keys: Mapping[Any, Any]) -> None:
        self.data: Any = _plain(keys)
        for section in _SECTIONS:
            if isinstance(components := self.data.get(section), dict):
                self.data[section] = {name: _described(given) for name, given in components.items()}
        for key, values in vary.items() if isinstance(vary := self.data.get("vary"), dict) else ():
            if key.partition(".")[0] in _SECTIONS and key.count(".") == 1 and isinstance(values, list):
                vary[key] = [*map(_described, values)]
        writer, text = YAML(typ="safe", pure=True), io.StringIO()
        writer.representer.sort_base_mapping_type_on_output = False
        writer.dump(shown(self.data), text)
        self.text = text.getvalue()

    def place(self, key: Key) -> str:
        return self.name


class NotCopiedError(InputError):
    """An object refuses to be copied."""


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def _plain(given: Any, depth: int = 0) -> Any:
    limits.YAML_DEPTH.check(depth)
    if isinstance(given, Mapping):
        return {str(key): _plain(value, depth + 1) for key, value in given.items()}
    if isinstance(given, list | tuple | range):
        return [_plain(value, depth + 1) for value in given]
    if isinstance(given, np.ndarray | np.generic) and given.size <= _LONGEST_LIST:
        return given.tolist()
    for plain in (bool, int, float, str):  # Readers of YAML and TOML hand out subclasses of these.
        if isinstance(given, plain) and not isinstance(given, enum.Enum):
            return plain(given)
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def _described(given: Any) -> Any:
    """Return a component as keys. Those of a built-in object are spelt out, so that they can be varied."""
    if _is_plain(given) or isinstance(given, list):
        return given
    keys = given if isinstance(given, dict) else {"type": given}
    if isinstance(thing := keys.get("type"), type) and thing in _TYPE_NAMES:
        return keys | {"type": _TYPE_NAMES[thing]}
    if thing is None or type(thing) not in _TYPE_NAMES:
        return keys
    options = {option.name: getattr(thing, option.name) for option in dataclasses.fields(thing)}
    stated = {key: _plain(value) for key, value in options.items() if value is not None}
    return {"type": None} | stated | keys | {"type": _TYPE_NAMES[type(thing)]}


def shown(data: Any) -> Any:
    """Return the same data with a short text in place of each object."""
    if isinstance(data, dict):
        return {key: shown(value) for key, value in data.items()}
    if isinstance(data, list):
        return [*map(shown, data)]
    if _is_plain(data):
        return data
    text = type(data).__name__ if type(data).__repr__ is object.__repr__ else getattr(data, "__name__", repr(data))
    return f"<{' '.join(text.split()):.200}>"


def shown_choices(values: Any) -> Any:
    """Return the values under a key of ``vary`` as they are shown. Objects that would look alike are numbered."""
    texts = shown(values)
    if not isinstance(values, list) or not any(True for _ in objects_in(values)):
        return texts
    return [f"{place}: {json.dumps(text)}" if texts.count(text) > 1 else text for place, text in enumerate(texts, 1)]


def objects_in(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from objects_in(value)
    elif not _is_plain(data):
        yield data


def copied(data: Any, *, with_objects: bool = True) -> Any:
    try:
        return copy.deepcopy(data, {} if with_objects else {id(thing): thing for thing in objects_in(data)})
    except Exception as error:
        raise NotCopiedError(f"an object is needed more than once, but cannot be copied: {explain(error)}") from None


def fingerprint(thing: Any) -> str:
    """Return a text that is the same only for equal objects. One that cannot be pickled equals no other."""
    try:
        return hashlib.sha256(cloudpickle.dumps(thing)).hexdigest()
    except Exception:  # Pickling runs the user's code.
        return uuid.uuid4().hex


def pickled(scenario: GivenScenario) -> bytes:
    try:
        return bytes(cloudpickle.dumps(scenario))
    except Exception as error:
        raise InputError(f"an object cannot be sent to other processes, so use one worker: {explain(error)}") from None
