"""Covariates as the columns of a regression: centred, scaled, and one to a category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from revpref.support.arrays import Array

TREND, SEASON, LAST_PRICE = "trend", "season", "last_price"
"""The covariates that are made on request. The first two hold the round's number."""


@dataclass(frozen=True, eq=False)
class Term:
    """A covariate's number, the mark of its category ``at``, or a wave of it with the period ``at``."""

    name: str
    form: Literal["number", "category", "sine", "cosine"]
    at: Any = None
    centre: Any = 0.0
    scale: Any = 1.0
    """Like the centre, one number or one per good."""
    span: Any = None
    """A number's least and greatest observed values."""

    def column(self, values: Array) -> Array:
        """Return a row per round, with an entry per good or one for all."""
        values = values[:, None] if values.ndim == 1 else values
        if self.form == "category":
            values = (values == self.at).astype(float)
        elif self.form != "number":
            values = (np.sin if self.form == "sine" else np.cos)(2 * np.pi * values / self.at)
        return (values - np.asarray(self.centre)) / np.asarray(self.scale)

    def of_goods(self, goods: Array) -> "Term":
        centre, scale = (np.take(side, goods) if np.ndim(side) else side for side in (self.centre, self.scale))
        return replace(self, centre=centre, scale=scale)


def columns(terms: Sequence[Term], covariates: Mapping[str, Array], shape: tuple[int, ...]) -> Array:
    """Return the terms by round, good and term."""
    found = np.empty((*shape, len(terms)))
    for place, term in enumerate(terms):
        found[:, :, place] = term.column(covariates[term.name])
    return found
