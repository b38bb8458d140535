"""What each part of a run depends on. A stored part is reused only while all of that is unchanged."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from revpref.scenario.results import PartName
from revpref.scenario.setup import Setup
from revpref.support.version import __version__

# Every other top-level key counts for every part.
_NOT_SHARED = ("format", "title", "replications", "vary", "agents", "principals", "learners", "score", "pac")


def digest_of(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients).encode()).hexdigest()


def parts_of(setup: Setup) -> list[PartName]:
    """Return the parts of a run in the order of the tables, with keys that leave out only the replication."""
    settings, parts = setup.settings, []
    shared = {key: value for key, value in vars(settings).items() if key not in _NOT_SHARED}
    scoring = asdict(setup.scoring) | {"after": setup.checkpoints}
    for stage in setup.stages:
        world = [_principal(setup, name) for name in world_of(setup, stage.name)]
        rounds = digest_of(__version__, shared, world, stage.name)
        parts.append(PartName(stage.name, None, rounds))
        for name in stage.watchers:
            checks = asdict(setup.checks[name]) if name in setup.checks else None
            parts.append(PartName(stage.name, name, digest_of(rounds, _learner(setup, name), scoring, checks)))
    return parts


def world_of(setup: Setup, name: str) -> list[str]:
    """Return the principals that share the rounds of one, itself included: those that own goods of its agent."""
    own, principals = _wired(setup, name), setup.settings.principals
    if own.get("owns") is None:
        return [name]
    owners = [other for other in principals if principals[other].get("owns") is not None]
    return [other for other in owners if set(_texts(_wired(setup, other)["agent"])) & set(_texts(own["agent"]))]


def _wired(setup: Setup, name: str) -> dict[str, Any]:
    """A principal may leave out its agent while there is only one."""
    return {"agent": next(iter(setup.settings.agents))} | setup.settings.principals[name]


def _principal(setup: Setup, name: str) -> list[Any]:
    settings, keys = setup.settings, _wired(setup, name)
    adviser = str(keys.get("learner"))
    return [
        _component(setup, name, keys),
        _agents(setup, keys["agent"]),
        _learner(setup, adviser) if adviser in (settings.learners or {}) else None,
    ]


def _agents(setup: Setup, named: Any) -> list[Any]:
    """Describe the agents that are named, and any that these name in turn, as a population does its members."""
    agents, found, waiting = setup.settings.agents, {}, [*_texts(named)]
    while waiting:
        if (name := waiting.pop()) in agents and name not in found:
            found[name] = _component(setup, name, agents[name])
            waiting += _texts([value for key, value in agents[name].items() if key not in ("type", "goods", "value")])
    return list(found.values())


def _learner(setup: Setup, name: str) -> list[Any]:
    keys = (setup.settings.learners or {})[name]
    return _component(setup, name, {key: value for key, value in keys.items() if key != "watches"})


def _component(setup: Setup, name: str, keys: Mapping[str, Any]) -> list[Any]:
    """The name seeds a component's draws. Inner keys keep their order, since parameters are drawn in it."""
    inputs = setup.inputs
    files = {text: sorted(inputs.digests[path] for path in inputs.sources.get(text, ())) for text in _texts(keys)}
    return [name, sorted(keys.items()), sorted(item for item in files.items() if item[1])]


def _texts(given: Any) -> Iterator[str]:
    """Yield every value at any depth as text, since a name such as 1 may be written as a number."""
    if isinstance(given, Mapping | list):
        for value in given.values() if isinstance(given, Mapping) else given:
            yield from _texts(value)
    else:
        yield str(given)
