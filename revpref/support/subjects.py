"""The one place where subjects plug in. Shared code imports no subject, and looks up what they offer here."""

import functools
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

SUBJECTS = ("core", "retail", "consumers", "traffic", "menus")
"""Folders of revpref whose ``__init__.py`` defines a ``SUBJECT``."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a folder offers, each thing as "module:name" within it, so that it is imported only when needed."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    """By its name, a ``Kind``."""
    codecs: Mapping[str, str] = field(default_factory=dict)
    """By the subject's name, a ``Codec`` for each of its classes that is stored."""
    from_menu: Mapping[str, str] = field(default_factory=dict)
    """By kind, what its agents' ``from_menu`` calls."""
    learning: Mapping[str, str] = field(default_factory=dict)
    """By kind, or for "picks", the ``Learning`` that has its default learner, baselines and report."""
    outlooks: Mapping[str, str] = field(default_factory=dict)
    """By the name that a twin's model gives, the ``Outlook`` that answers questions to it."""
    trials: Mapping[str, str] = field(default_factory=dict)
    """By kind, the ``Trial`` that checks its rationality, if the plain one will not do."""
    strategies: Mapping[str, str] = field(default_factory=dict)
    """By kind, or by another name for some agents, a Hypothesis strategy for them."""
    agent_types: Mapping[str, str] = field(default_factory=dict)
    """By its ``type`` in a scenario, the function that makes an agent from a ``Context`` and its keys."""
    subclass_makers: Mapping[str, str] = field(default_factory=dict)
    """By kind, what makes a user's subclass in a scenario, if that takes more than calling it."""
    inner_keys: Mapping[str, str] = field(default_factory=dict)
    """By their heading in the manual, functions that declare scenario keys within an agent's."""
    pictures: Mapping[str, str] = field(default_factory=dict)
    """By its file's name, a ``Picture`` of the rounds for a study's report."""


class Offers(Mapping[str, Any]):
    """What all subjects offer under one field of ``Subject``."""

    def __init__(self, offer: str) -> None:
        self._offer = offer

    @functools.cached_property
    def _paths(self) -> dict[str, str]:
        return {
            name: f"revpref.{folder}.{path}"
            for folder in SUBJECTS
            for name, path in getattr(_imported(f"revpref.{folder}:SUBJECT"), self._offer).items()
        }

    def __getitem__(self, name: str) -> Any:
        return _imported(self._paths[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


_imported = functools.cache(pkgutil.resolve_name)
