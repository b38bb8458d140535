"""One run: play the rounds, learn at each checkpoint, and score."""

import threading
import warnings

from revpref.io.csv_text import csv_lines
from revpref.report.sketches import sketch
from revpref.scenario.played import Played, observation_rows
from revpref.scenario.results import Outcome
from revpref.scenario.study import Study
from revpref.support.blas import one_blas_thread
from revpref.support.errors import InputError, Key, RevprefWarning, explain

# Warning filters and BLAS limits belong to the process, and a Dask worker may have several threads.
_ONE_RUN_AT_A_TIME = threading.Lock()


class _Run:
    def __init__(self, study: Study, number: int) -> None:
        self.study, self.number = study, number
        self.outcome = Outcome()
        self.at: Key = ()

    def play(self, caught: list[warnings.WarningMessage]) -> None:
        setup, labels = self.study.setup(self.number), list(self.study.labels(self.number).values())

        def note(at: Key | None, *messages: object) -> None:
            """Keep messages and any warnings so far as notes on the current component, and go on to another."""
            for message in (*(warning.message for warning in caught), *messages):
                if (line := f"{'.'.join(map(str, self.at))}{': ' * bool(self.at)}{message}") not in self.outcome.notes:
                    self.outcome.notes.append(line)
            caught.clear()
            self.at = at or self.at

        for world in setup.worlds:
            played = Played(setup, world, note)
            for stage, seen in zip(world, played.histories):
                self.outcome.observations += csv_lines([*labels, stage.name], observation_rows(stage, seen))
                self.outcome.scores += csv_lines([*labels, stage.name], played.scores(stage, seen))
                if self.number == 0 and (drawn := sketch(stage.name, *played.last_view)):
                    self.outcome.sketches.append(drawn)


def simulate(study: Study, number: int) -> Outcome:
    run = _Run(study, number)
    with (
        _ONE_RUN_AT_A_TIME,
        one_blas_thread(),
        warnings.catch_warnings(record=True) as caught,
        study.inputs.importable(),
    ):
        warnings.simplefilter("always", RevprefWarning)
        try:
            run.play(caught)
        except (Exception, SystemExit) as error:
            key = run.at or getattr(error, "key", ())
            where = f"{study.place(key, number)}: {'.'.join(map(str, run.at))}{': ' * bool(run.at)}"
            return Outcome(failure=where + explain(error), bad_input=isinstance(error, InputError))
    return run.outcome
