"""A scenario as a list of runs: each combination under ``vary``, times each replication.

Each part of a run is known by a digest of all that it depends on, so that a study can resume and grow.
"""

import hashlib
import itertools
import json
import math
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from revpref.principals import Fixed, Random
from revpref.studies.agents import made_of
from revpref.studies.given import GivenScenario, copied, fingerprint, objects_in, shown_choices
from revpref.studies.inputs import Inputs
from revpref.studies.parts import PartName
from revpref.studies.result_files import label
from revpref.studies.screening import SCREENED_PRICES, custom_parts, doubts
from revpref.studies.settings import Settings
from revpref.studies.setup import Setup, Stage
from revpref.studies.yaml_file import YamlFile
from revpref.support import limits
from revpref.support.errors import InputError, Key, RevprefWarning, UnknownKey, suggest
from revpref.support.files import PathLike, read_text
from revpref.support.options import validated
from revpref.support.version import __version__

_UNVARIED = ("format", "title", "vary", "replications")
_WHOLE_OBJECT = "lies inside an object. Vary the whole object, by giving a list of them under its own key."
_MOST_COMBINATIONS_REHEARSED = 2000
# Every other top-level key counts for every part.
_NOT_SHARED = ("format", "title", "replications", "vary", "agents", "principals", "learners", "score", "pac")


class Study:
    def __init__(self, file: YamlFile | GivenScenario, inputs: Inputs) -> None:
        self.file, self.inputs = file, inputs
        self.paths: dict[str, Key] = {}
        with self.located():
            data = self.file.data
            if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > 1:
                raise InputError("this file is for a later revpref, which reads more than format 1. Upgrade.", "format")
            self.settings = Settings(**validated(Settings, data))
            self.vary = self.settings.vary or {}
            self.shown_vary = {key: shown_choices(values) for key, values in self.vary.items()}
            self.paths = {key: self._path(key) for key in self.vary}
            for (outer, start), (inner, path) in itertools.permutations(self.paths.items(), 2):
                if path[: len(start)] == start:
                    raise InputError(f"lies inside {outer}, which is varied too. Vary just one of them.", "vary", inner)
            self.combinations = math.prod(map(len, self.vary.values()))
            self.runs = self.combinations * self.settings.replications
            limits.RUNS.check(self.runs, "vary" if self.combinations > self.settings.replications else "replications")
        self.cells = self.fits = 0
        self.caveats: Counter[str] = Counter()
        """What a reader of the results must know, with the number of runs that it concerns."""
        self.blind_principals: set[str] = set()
        """Those whose prices take no account of the answers."""
        self.identity: dict[str, Any] = {}
        """Digests of all that the tables depend on. Comments and layout may change."""
        self._parts: list[list[PartName]] = []

    @classmethod
    def open(cls, scenario: PathLike | Mapping[str, Any]) -> "Study":
        if isinstance(scenario, Mapping):
            study = cls(GivenScenario(scenario), Inputs(Path(), Path.cwd()))
        elif isinstance(scenario, str | os.PathLike):
            file = YamlFile(str(scenario), read_text(scenario, limits.SCENARIO_BYTES))
            study = cls(file, Inputs(Path(scenario).parent, Path.cwd()))
        else:
            raise InputError(f"should be the path of a YAML file, or a dict, not {scenario!r:.60}", "scenario")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RevprefWarning)
            study.check()
        for warning in {str(one.message): one.message for one in caught}.values():  # Each combination repeats them.
            warnings.warn(warning, stacklevel=3)
        return study

    def check(self) -> None:
        """Check all that can be checked without running, and work out the parts of each run."""
        with self.inputs.importable():
            self._check_combinations()
        content = hashlib.sha256(json.dumps(self.file.data, default=fingerprint).encode()).hexdigest()
        self.identity = {"scenario": content, "revpref": __version__, "files": self.inputs.named_digests()}

    def _check_combinations(self) -> None:
        replications = self.settings.replications
        for combination in range(self.combinations):
            run = combination * replications
            with self.located(run):
                setup = self.setup(run)
                if combination < _MOST_COMBINATIONS_REHEARSED:
                    setup.rehearse()
                self.cells += setup.cells * replications
                self.fits += sum(len(stage.watchers) for stage in setup.stages) * len(setup.checkpoints) * replications
                foreseen = 0 if "rounds" in self.vary else setup.cells * self.runs
                limits.STUDY_CELLS.check(max(self.cells, foreseen), "rounds")
                self.caveats.update(dict.fromkeys(other_distributions(setup), replications))
                blind = (stage.name for stage in setup.stages if type(stage.principal) in (Random, Fixed))
                self.blind_principals.update(blind)
                self._parts.append(parts_of(setup))

    @property
    def title(self) -> str:
        return self.settings.title or Path(self.file.name).stem

    def parts(self, run: int) -> list[PartName]:
        """Return the parts of a run, in the order of the tables."""
        combination, replication = divmod(run, self.settings.replications)
        return [name._replace(key=digest_of(name.key, replication)) for name in self._parts[combination]]

    def part_keys(self) -> Iterator[str]:
        return (name.key for run in range(self.runs) for name in self.parts(run))

    def described(self, run: int, key: str) -> str:
        name = next(name for name in self.parts(run) if name.key == key)
        what = "the rounds of" if name.learner is None else f'the scores of "{name.learner}" watching'
        return f'{what} "{name.principal}" ({", ".join(f"{k} = {v}" for k, v in self.labels(run).items())})'

    def choices(self, run: int) -> dict[str, int]:
        """Return which of its values each ``vary`` key takes in a run. The last key changes fastest."""
        combination, chosen = run // self.settings.replications, {}
        for key in reversed(self.vary):
            combination, chosen[key] = divmod(combination, len(self.vary[key]))
        return dict(reversed(chosen.items()))

    def labels(self, run: int) -> dict[str, Any]:
        """Return the first columns of a run's rows."""
        values = {key: label(self.shown_vary[key][choice]) for key, choice in self.choices(run).items()}
        return values | {"replication": run % self.settings.replications + 1}

    def setup(self, run: int) -> Setup:
        fresh = partial(copied, with_objects=self.runs > 1)
        data = fresh({key: value for key, value in self.file.data.items() if key != "vary"})
        for key, choice in self.choices(run).items():
            *parents, last = self.paths[key]
            holder = data
            for part in parents:
                holder = holder.setdefault(part, {}) if isinstance(holder, dict) else holder[part]
            holder[last] = fresh(self.vary[key][choice])
        return Setup(data, self.inputs, run % self.settings.replications + 1)

    def place(self, key: Key, run: int | None = None) -> str:
        """Return file:line of a key; for a varied one, the line of its value under ``vary``."""
        for name, path in self.paths.items():
            if run is not None and key[: len(path)] == path:
                return self.file.place(("vary", name, self.choices(run)[name]))
        return self.file.place(key)

    @contextmanager
    def located(self, run: int | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            named = error.key[:-1] if isinstance(error, UnknownKey) else error.key
            raise InputError(f"{self.place(error.key, run)}: {InputError(error.message, *named)}") from None

    def _path(self, dotted: str) -> Key:
        values = [*map(json.dumps, self.shown_vary[dotted])] if isinstance(self.vary[dotted], list) else []
        if not values or len(set(values)) < len(values):
            raise InputError("give a list of values, such as [3, 10], with none twice", "vary", dotted)
        path: list[str | int] = []
        holder, parts = self.file.data, dotted.split(".")
        if parts[0] in _UNVARIED:
            raise InputError(f"{parts[0]} cannot be varied", "vary", dotted)
        for depth, part in enumerate(parts, 1):
            if isinstance(holder, list) and part.isdecimal() and int(part) < len(holder):
                path.append(int(part))
                holder = holder[int(part)]
            elif isinstance(holder, dict) and (part in holder or depth == len(parts) or (depth, part) == (1, "score")):
                path.append(part)
                holder = holder.get(part, {})
            else:
                if next(objects_in(holder), None) is holder:
                    raise InputError(_WHOLE_OBJECT, "vary", dotted)
                known = holder if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ()
                raise InputError(f'there is no "{part}" to vary. {suggest(part, known)}', "vary", dotted)
        return tuple(path)


def digest_of(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients, default=fingerprint).encode()).hexdigest()


def parts_of(setup: Setup) -> list[PartName]:
    """Return the parts of a run in the order of the tables, with keys that leave out only the replication."""
    settings, parts = setup.settings, []
    shared = {key: value for key, value in vars(settings).items() if key not in _NOT_SHARED}
    scoring = asdict(setup.scoring) | {"after": setup.checkpoints}
    for world in setup.worlds:
        agents = [_component(setup, name, settings.agents[name]) for name in sorted(setup.agents_in(world))]
        played = digest_of(__version__, shared, agents, [_principal(setup, stage) for stage in world])
        for stage in world:
            rounds = digest_of(played, stage.name)
            parts.append(PartName(stage.name, None, rounds))
            for name in stage.watchers:
                checks = asdict(setup.checks[name]) if name in setup.checks else None
                parts.append(PartName(stage.name, name, digest_of(rounds, _learner(setup, name), scoring, checks)))
    return parts


def _principal(setup: Setup, stage: Stage) -> list[Any]:
    keys = setup.settings.principals[stage.name] | {"agent": stage.faces}  # It may be left out while there is one.
    # Regret compares with the best prices within limits, and these may come from score.low and score.high.
    bounds = stage.objective and stage.limits and [stage.limits.lower.tolist(), stage.limits.upper.tolist()]
    return [_component(setup, stage.name, keys), stage.adviser and _learner(setup, stage.adviser), bounds]


def _learner(setup: Setup, name: str) -> list[Any]:
    keys = (setup.settings.learners or {})[name]
    learner = _component(setup, name, {key: value for key, value in keys.items() if key != "watches"})
    agents, prior = setup.settings.agents, str(keys.get("prior"))
    plans = sorted(made_of(prior, agents)) if prior in agents else []
    return learner + [_component(setup, agent, agents[agent]) for agent in plans]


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


def other_distributions(setup: Setup) -> Iterator[str]:
    """A bound holds for the distribution that the rounds came from, and ``score.low`` and ``high`` set another."""
    for stage in setup.stages:
        scored = stage.test_box
        posted = None if stage.design.probed is not None else stage.design.box
        if scored is None or (posted and np.array_equal([scored.lower, scored.upper], [posted.lower, posted.upper])):
            continue
        for name in stage.watchers:
            checks = setup.checks.get(name)
            if checks and (checks.bound or checks.certificate or checks.needed_size):
                yield (
                    f'The pac bounds, certificates and sample sizes of "{name}" hold for the distribution that '
                    f'"{stage.name}" draws from. score.low and score.high measure the miss rate on a different '
                    "distribution, where it may exceed them."
                )


def doubts_about_agents(setup: Setup) -> Iterator[str]:
    """Screen users' agents at prices within the principals' limits, as a run does at those that were posted."""
    for world in setup.worlds:
        boxes = [box for stage in world if (box := stage.design.box or stage.limits)]
        if len(boxes) == len(world) and custom_parts(world[0].agent):
            prices = np.zeros((SCREENED_PRICES, world[0].agent.domain.dimension))
            rng = setup.stream("screening")
            for stage, box in zip(world, boxes):
                prices[:, slice(None) if stage.own is None else stage.own] = box.sample(SCREENED_PRICES, rng)
            yield from (f"agents.{world[0].faces[0]}: {doubt}" for doubt in doubts(world[0].agent, prices))
