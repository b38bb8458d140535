"""What each part of a run depends on. A stored part is reused only while all of that is unchanged."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from revpref.scenario.agents import made_of
from revpref.scenario.results import PartName
from revpref.scenario.setup import Setup
from revpref.scenario.stages import Stage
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
    for world in setup.worlds:
        agents = [_component(setup, name, settings.agents[name]) for name in sorted(setup.agents_in(world))]
        played = digest_of(__version__, shared, agents, [_principal(setup, stage) for stage in world])
        for stage in world:
            parts.append(PartName(stage.name, None, rounds := digest_of(played, stage.name)))
            for name in stage.watchers:
                checks = asdict(setup.checks[name]) if name in setup.checks else None
                parts.append(PartName(stage.name, name, digest_of(rounds, _learner(setup, name), scoring, checks)))
    return parts


def _principal(setup: Setup, stage: Stage) -> list[Any]:
    keys = setup.settings.principals[stage.name] | {"agent": stage.faces}  # It may be left out while there is one.
    # Regret compares with the best prices within limits, and these may come from score.low and score.high.
    limits = stage.objective and stage.limits and [stage.limits.lower.tolist(), stage.limits.upper.tolist()]
    return [_component(setup, stage.name, keys), stage.adviser and _learner(setup, stage.adviser), limits]


def _learner(setup: Setup, name: str) -> list[Any]:
    keys = (setup.settings.learners or {})[name]
    own = _component(setup, name, {key: value for key, value in keys.items() if key != "watches"})
    agents, prior = setup.settings.agents, str(keys.get("prior"))
    plans = sorted(made_of(prior, agents)) if prior in agents else []
    return own + [_component(setup, agent, agents[agent]) for agent in plans]


def _component(setup: Setup, name: str, keys: Mapping[str, Any]) -> list[Any]:
    """The name seeds a component's draws. Inner keys keep their order, since parameters are drawn in it."""
    inputs = setup.inputs
    files = {text: sorted(inputs.digests[path] for path in inputs.sources.get(text, ())) for text in _texts(keys)}
    return [name, sorted(keys.items()), sorted(item for item in files.items() if item[1])]


def _texts(given: Any) -> Iterator[str]:
    if isinstance(given, Mapping | list):
        for value in given.values() if isinstance(given, Mapping) else given:
            yield from _texts(value)
    elif isinstance(given, str):
        yield given
