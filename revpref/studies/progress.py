"""Which parts of a study are finished, and their order in its tables. A study with no folder keeps them in memory."""

import functools
import platform
from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from typing import Any, Protocol

import pandas as pd

from revpref.storage.codecs import FORMAT
from revpref.studies.parts import Failure, Part, PartName, Task
from revpref.studies.result_files import COLUMNS
from revpref.studies.results import Results
from revpref.studies.rows import Rows, table_of
from revpref.studies.study import Study
from revpref.support.errors import InputError

LIBRARIES = ("numpy", "scipy", "numba", "highspy", "piqp", "pyomo")
_MOST_NOTES = 200
_UNREPEATABLE = (
    "the same rounds gave other results when they were played again, so the tables may mix two plays. Let your "
    "classes draw only from the generator that they are given, and keep their memory in their own attributes."
)


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}


class Store(Protocol):
    def get(self, key: str, /) -> Part | None: ...

    def put(self, part: Part, about: str) -> None: ...


class Progress:
    as_text: bool

    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store = study, store
        self.finished: set[str] = set()
        self.failures: dict[int, Failure] = {}
        self.unrepeatable: set[int] = set()
        self.notes: Counter[str] = Counter()

    def waiting(self) -> list[int]:
        """Return the runs that lack a part."""
        runs = range(self.study.runs)
        return [run for run in runs if any(name.key not in self.finished for name in self.study.parts(run))]

    def task(self, run: int) -> Task:
        parts = self.study.parts(run)
        missing = {name.key for name in parts} - self.finished
        rounds = [(name, self.store.get(name.key)) for name in parts if not name.learner and name.key not in missing]
        seen = {name.principal: part.seen for name, part in rounds if part and part.seen}
        return Task(run, parts, missing, seen, self.as_text)

    def keep(self, run: int, outcome: Part | Failure) -> None:
        if isinstance(outcome, Failure):
            self.failures[run] = outcome
        elif outcome.key not in self.finished:
            self.store.put(outcome, self.study.described(run, outcome.key))
            self.finished.add(outcome.key)
        elif (first := self.store.get(outcome.key)) and first.observations != outcome.observations:
            self.unrepeatable.add(run)

    def in_order(self) -> Iterator[tuple[int, PartName, Part]]:
        """Yield the parts of the runs that did not fail, and count their ``notes``."""
        self.notes = notes = Counter(self.study.caveats) + Counter({_UNREPEATABLE: len(self.unrepeatable)})
        for run in range(self.study.runs):
            if run in self.failures:
                continue
            run_notes: dict[str, None] = {}
            for name in self.study.parts(run):
                if (part := self.store.get(name.key)) is None:
                    raise InputError("the stored parts were damaged while the study was running. Run it again.")
                yield run, name, part
                run_notes |= dict.fromkeys(part.notes)
            notes.update(note for note in run_notes if note in notes or len(notes) < _MOST_NOTES)

    def manifest(self, *, ended: bool) -> dict[str, Any]:
        study = self.study
        return {
            "format": FORMAT,
            "contents": "results",
            "title": study.title,
            "status": ("failed" if self.failures else "complete") if ended else "running",
            "runs": study.runs,
            "vary": study.shown_vary,
            "failures": [
                {"run": study.labels(run), "cause": failure.cause, "bad_input": failure.bad_input}
                for run, failure in sorted(self.failures.items())
            ],
            "notes": dict(self.notes),
            "identity": study.identity,
            "versions": versions(),
            "scenario": study.file.text,
            "caveats": list(study.caveats),
            "blind_principals": sorted(study.blind_principals),
            "parts": len(self.finished),
            "tables": {},
        }


class _Parts(dict[str, Part]):
    def put(self, part: Part, about: str) -> None:
        self[part.key] = part


class InMemory(Progress):
    as_text = False

    def __init__(self, study: Study) -> None:
        super().__init__(study, _Parts())

    def results(self) -> Results:
        parts = list(self.in_order())
        tables = {table: self._table(table, parts) for table in COLUMNS}
        return Results(**tables, manifest=self.manifest(ended=True))

    def _table(self, table: str, parts: list[tuple[int, PartName, Part]]) -> pd.DataFrame:
        vary, columns = self.study.shown_vary, [*self.study.vary, *COLUMNS[table]]
        leading = columns[: columns.index("round")]
        blocks, labels = [], []
        for run, name, part in parts:
            if isinstance(rows := getattr(part, table), Rows):
                blocks.append(rows)
                labels.append(self.study.labels(run) | {"principal": name.principal, "learner": part.learner})
        numeric = {key for key, values in vary.items() if all(type(value) in (int, float) for value in values)}
        entries = pd.DataFrame(labels, columns=leading, dtype=object)
        types = dict.fromkeys(set(leading) - numeric, str) | {"replication": "int64"}
        entries = entries.astype(types).infer_objects()
        return table_of(columns, [entries[key] for key in leading], blocks, len(columns) - len(leading) - 2)
