"""One run: play the rounds, learn at each checkpoint, and score. Only the parts that are missing are computed."""

import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.observations import Observations, by_round
from revpref.pages.drawing import PICTURES
from revpref.studies.parts import Failure, Part, PartName, Task
from revpref.studies.played import Played, packed, unpacked
from revpref.studies.rows import Rows
from revpref.studies.setup import Setup, Stage, World
from revpref.studies.study import Study
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, Key, RevprefError, RevprefWarning, explain

# Warning filters and BLAS limits belong to the process, and a Dask worker may have several threads.
_ONE_RUN_AT_A_TIME = threading.RLock()
_POINTS = 60


class _Run:
    def __init__(self, study: Study, task: Task, caught: list[warnings.WarningMessage]) -> None:
        self.study, self.task, self.caught = study, task, caught
        self.at: Key = ()
        self.notes: list[str] = []

    @property
    def prefix(self) -> str:
        return f"{'.'.join(map(str, self.at))}: " if self.at else ""

    def move_to(self, at: Key) -> None:
        """Keep the warnings so far as notes on the component that was at work, and go on to another."""
        self.notes += [f"{self.prefix}{one.message}" for one in self.caught]
        self.caught.clear()
        self.at = at

    def taken_notes(self) -> list[str]:
        self.move_to(self.at)
        notes, self.notes = list(dict.fromkeys(self.notes)), []
        return notes

    def parts(self) -> Iterator[Part]:
        setup = self.study.setup(self.task.run)
        on_building = self.taken_notes()
        for world in setup.worlds:
            for part in self._world(setup, world):
                part.notes[:0] = on_building
                part.opened = self.study.inputs.opened()
                yield part

    def _world(self, setup: Setup, world: World) -> Iterator[Part]:
        names = {stage.name: [name for name in self.task.parts if name.principal == stage.name] for stage in world}
        if not any(name.key in self.task.missing for own in names.values() for name in own):
            return
        blank, stored = model_of(world[0].agent).blank(), self.task.seen
        if stored.keys() >= names.keys():
            played = Played(setup, world, self.move_to, [unpacked(stored[name], blank) for name in names])
        else:
            played = Played(setup, world, self.move_to)
            parts = [self._rounds(played, stage, names[stage.name][0]) for stage in world]
            for stage, part in zip(world, parts):
                if played.can_be_restored:
                    seen = by_round(played.histories[stage.name])
                    part.seen = packed(seen) if self.task.as_text else seen
            yield from parts
        for stage in world:
            if scorings := [name for name in names[stage.name][1:] if name.key in self.task.missing]:
                yield from self._scorings(played, stage, scorings)

    def _rounds(self, played: Played, stage: Stage, name: PartName) -> Part:
        seen = played.histories[stage.name]
        drawn = played.setup.replication == 1
        return Part(
            key=name.key,
            observations=self._written(played.observations(stage), name),
            scores=self._written(played.payoffs(stage), name, stage.adviser),
            learner=stage.adviser,
            sketch=_rounds_sketch(stage.name, played.agent, seen) if drawn else None,
            notes=self.taken_notes(),
        )

    def _written(self, rows: Rows, name: PartName, *learner: str) -> Rows | str:
        return rows.text([name.placeholder, name.principal, *learner]) if self.task.as_text else rows

    def _scorings(self, played: Played, stage: Stage, names: list[PartName]) -> Iterator[Part]:
        views, on_test_draws = played.views(stage), self.taken_notes()
        # Any run may become the first as a study grows, so each setting's first replication is drawn.
        drawn = played.setup.replication == 1
        for name in names:
            learner = str(name.learner)
            rows, twin, (known, test_set) = played.scores(stage, learner, views)
            shown = played.histories[stage.name] if stage.own is None else known
            yield Part(
                key=name.key,
                scores=self._written(rows, name, learner),
                learner=learner,
                sketch=_twins_sketch(stage.name, test_set.agent, {learner: twin}, shown) if drawn else None,
                notes=on_test_draws + self.taken_notes(),
            )


def simulate(study: Study, task: Task) -> Generator[Part | Failure, None, None]:
    """Yield each missing part as it is finished, and stop at the first failure."""
    with (
        _ONE_RUN_AT_A_TIME,
        one_blas_thread(),
        warnings.catch_warnings(record=True) as caught,
        study.inputs.importable(),
    ):
        warnings.simplefilter("always", RevprefWarning)
        run = _Run(study, task, caught)
        try:
            yield from run.parts()
        except (Exception, SystemExit) as error:
            key = run.at or getattr(error, "key", ())
            where = f"{study.place(key, task.run)}: {run.prefix}"
            yield Failure(where + explain(error), bad_input=isinstance(error, InputError))


def _rounds_sketch(principal: str, agent: Agent, seen: Observations) -> dict[str, Any] | None:
    """Return the numbers behind a subject's own picture of the rounds, if it has one."""
    for name, picture in PICTURES.items():
        if picture.shows(agent):
            return {"picture": name, "principal": principal} | picture.sketch(agent, seen)
    return None


def _twins_sketch(principal: str, agent: Agent, twins: dict[str, Agent], seen: Observations) -> dict[str, Any] | None:
    if agent.domain.dimension > 2 or any(picture.shows(agent) for picture in PICTURES.values()):
        return None
    panels = []
    for good, name in enumerate(goods_of(agent)):
        prices = np.tile(np.median(seen.prices, axis=0), (_POINTS, 1))
        low, high = np.quantile(seen.prices[:, good], [0.01, 0.99])
        prices[:, good] = np.linspace(low, high, _POINTS)
        curves = {}
        for learner, twin in twins.items():
            with suppress(RevprefError):  # Its scores say why it has no answers.
                curves[learner] = twin.respond(prices)[:, good].tolist()
        truth = agent.respond(prices)[:, good].tolist()
        panels.append({"good": name, "prices": prices[:, good].tolist(), "truth": truth, "twins": curves})
    return {"picture": "truth_and_twins", "principal": principal, "panels": panels}
