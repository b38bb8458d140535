"""A scenario file as a list of runs: each combination under ``vary``, times each replication."""

import copy
import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from revpref.scenario.inputs import Inputs
from revpref.scenario.settings import Settings
from revpref.scenario.setup import Setup
from revpref.scenario.yaml_file import YamlFile
from revpref.support import limits
from revpref.support.errors import InputError, Key, UnknownKey, suggest
from revpref.support.files import PathLike, read_text
from revpref.support.options import validated
from revpref.support.version import __version__

_UNVARIED = ("format", "title", "vary", "replications")
_MOST_COMBINATIONS_REHEARSED = 2000


class Study:
    def __init__(self, name: str, text: str, inputs: Inputs) -> None:
        self.file, self.inputs = YamlFile(name, text), inputs
        self.paths: dict[str, Key] = {}
        with self.located():
            data = self.file.data
            if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > 1:
                raise InputError("this file is for a later revpref, which reads more than format 1. Upgrade.", "format")
            self.settings = Settings(**validated(Settings, data))
            self.vary = self.settings.vary or {}
            self.paths = {key: self._path(key) for key in self.vary}
            for (outer, start), (inner, path) in itertools.permutations(self.paths.items(), 2):
                if path[: len(start)] == start:
                    raise InputError(f"lies inside {outer}, which is varied too. Vary just one of them.", "vary", inner)
            self.combinations = math.prod(map(len, self.vary.values()))
            self.runs = self.combinations * self.settings.replications
            limits.RUNS.check(self.runs, "vary" if self.combinations > self.settings.replications else "replications")
        self.cells = self.fits = 0

    @classmethod
    def open(cls, path: PathLike) -> "Study":
        """Read a scenario and check all that can be checked without running it."""
        study = cls(str(path), read_text(path, limits.SCENARIO_BYTES), Inputs(Path(path).parent, Path.cwd()))
        for combination in range(study.combinations):
            run = combination * study.settings.replications
            with study.located(run):
                setup = study.setup(run)
                if combination < _MOST_COMBINATIONS_REHEARSED:
                    setup.rehearse()
                study.cells += setup.cells * study.settings.replications
                study.fits += (
                    sum(len(stage.watchers) for stage in setup.stages)
                    * len(setup.checkpoints)
                    * study.settings.replications
                )
                limits.STUDY_CELLS.check(
                    max(study.cells, setup.cells * study.runs if "rounds" not in study.vary else 0), "rounds"
                )
        return study

    @property
    def title(self) -> str:
        return self.settings.title or Path(self.file.name).stem

    @property
    def identity(self) -> dict[str, Any]:
        """What must be unchanged for stored runs to count. Comments and layout may change."""
        content = hashlib.sha256(json.dumps(self.file.data).encode()).hexdigest()
        return {"scenario": content, "revpref": __version__, "files": self.inputs.named_digests()}

    def choices(self, run: int) -> dict[str, int]:
        """Return which of its values each ``vary`` key takes in a run. The last key changes fastest."""
        combination, chosen = run // self.settings.replications, {}
        for key in reversed(self.vary):
            combination, chosen[key] = divmod(combination, len(self.vary[key]))
        return dict(reversed(chosen.items()))

    def labels(self, run: int) -> dict[str, Any]:
        """Return the first columns of a run's rows."""
        values = {key: self.vary[key][choice] for key, choice in self.choices(run).items()}
        plain = {key: value if type(value) in (int, float, str) else json.dumps(value) for key, value in values.items()}
        return plain | {"replication": run % self.settings.replications + 1}

    def setup(self, run: int) -> Setup:
        data = copy.deepcopy({key: value for key, value in self.file.data.items() if key != "vary"})
        for key, choice in self.choices(run).items():
            *parents, last = self.paths[key]
            holder = data
            for part in parents:
                holder = holder.setdefault(part, {}) if isinstance(holder, dict) else holder[part]
            holder[last] = copy.deepcopy(self.vary[key][choice])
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
            shown = error.key[:-1] if isinstance(error, UnknownKey) else error.key
            raise InputError(f"{self.place(error.key, run)}: {InputError(error.message, *shown)}") from None

    def _path(self, dotted: str) -> Key:
        values = [json.dumps(value) for value in self.vary[dotted]] if isinstance(self.vary[dotted], list) else []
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
                known = holder if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ()
                raise InputError(f'there is no "{part}" to vary. {suggest(part, known)}', "vary", dotted)
        return tuple(path)
