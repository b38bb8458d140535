"""What one run adds to a study's tables."""

from dataclasses import dataclass, field
from typing import Any

from revpref.io.results import COLUMNS

__all__ = ["COLUMNS", "Outcome"]


@dataclass
class Outcome:
    """Rows of the two tables, under their ``COLUMNS``, as CSV text; or else the cause of the run's failure."""

    observations: str = ""
    scores: str = ""
    notes: list[str] = field(default_factory=list)
    sketches: list[dict[str, Any]] = field(default_factory=list)
    failure: str | None = None
    bad_input: bool = False
