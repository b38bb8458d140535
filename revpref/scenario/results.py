"""What a run is asked to compute, and what comes back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from revpref.io.result_files import COLUMNS

__all__ = ["COLUMNS", "Failure", "Part", "PartName", "Task"]


class PartName(NamedTuple):
    """A principal's rounds in one run or, with a ``learner``, that learner's scores on those rounds."""

    principal: str
    learner: str | None
    key: str
    """A digest of all that the part depends on. Parts with the same key are the same."""

    @property
    def placeholder(self) -> str:
        """What stands in a part's rows for the labels of the run, which may change as a study grows."""
        return self.key[:16]


@dataclass
class Part:
    """Rows of the two tables, under their ``COLUMNS``, as CSV text."""

    key: str
    observations: str = ""
    scores: str = ""
    notes: list[str] = field(default_factory=list)
    sketch: dict[str, Any] | None = None
    seen: dict[str, str] | None = None
    """The principal's observations, for learners that are added later; None if they must be played again."""


@dataclass(frozen=True)
class Failure:
    cause: str
    bad_input: bool = False


@dataclass(frozen=True)
class Task:
    """A run with some parts ``missing``, and what its principals have ``seen`` in rounds that are stored."""

    run: int
    parts: list[PartName]
    missing: set[str]
    seen: dict[str, dict[str, str]]
