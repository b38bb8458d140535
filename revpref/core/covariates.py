"""What else was going on in each round, such as a promotion, and its columns in a regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.labels import in_order
from revpref.support.limits import CATEGORIES

TREND, SEASON, LAST_PRICE = "trend", "season", "last_price"
"""The covariates that are made on request. The first two hold the round's number."""
_HARMONICS = 3
_CONSTANT = 1e-9


class Covariates(dict[str, Array]):
    """By name, a table of rounds by goods, or an entry per round for all goods. It holds floats, or else text."""

    @classmethod
    def of(cls, names: Sequence[str], tables: Sequence[Any]) -> "Covariates":
        return cls(zip(names, map(np.array, tables), strict=True))

    @property
    def names(self) -> list[str]:
        return list(self)

    @property
    def tables(self) -> list[Any]:
        return [table.tolist() for table in self.values()]

    def in_rounds(self, rounds: Any) -> "Covariates":
        return Covariates({name: table[rounds] for name, table in self.items()})

    def of_goods(self, goods: Any) -> "Covariates":
        return Covariates({name: table[:, goods] if table.ndim == 2 else table for name, table in self.items()})


def is_text(table: Array) -> bool:
    return table.dtype.kind == "U"


def varies(table: Array, on_sale: Array) -> Array:
    """Mark the goods for which a covariate changes over the rounds in which they were on sale."""
    cells = np.broadcast_to(table.reshape(len(table), -1), on_sale.shape)
    return np.array([len(np.unique(column[rounds])) > 1 for column, rounds in zip(cells.T, on_sale.T)])


def named(given: Any, key: str = "covariates") -> dict[str, Any]:
    if not isinstance(given, Mapping) and not hasattr(given, "columns"):
        raise InputError(f'should map names to values, as in {{"deal": ...}}, not {given!r:.60}', key)
    return {str(name): values for name, values in given.items()}


def cells_of(name: str, given: Any, key: str = "covariates") -> tuple[Array, Array]:
    """Return a covariate's values as floats or as text, and which of them are missing."""
    import pandas as pd

    if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
        return cells_of(name, np.where(pd.isna(given), "", np.asarray(given.astype(str), object)))
    cells = np.asarray(given) if hasattr(given, "dtype") or hasattr(given, "iloc") else np.array(given, object)
    if cells.dtype.kind in "biuf":
        return cells.astype(float), ~np.isfinite(cells)
    if cells.dtype.kind not in "OUT" or any(np.ndim(cell) for cell in cells.flat[:1]):
        raise InputError("must hold numbers or text, in rows of equal length", key, name)
    cells = cells.astype(object)
    missing = np.asarray(pd.isna(cells))
    missing = missing | (np.where(missing, "", cells) == "")
    if any(isinstance(cell, str) for cell in cells[~missing]):
        return np.where(missing, "", cells).astype(str), missing
    try:
        return cells_of(name, np.where(missing, np.nan, cells).astype(float))
    except (TypeError, ValueError):
        raise InputError("must hold numbers or text", key, name) from None


def checked_covariates(given: Any, goods: tuple[str, ...], on_sale: Array, key: str) -> Covariates | None:
    """Check each covariate against the rounds. It may be missing only where its good was not on sale."""
    covariates = Covariates()
    rounds, count = on_sale.shape
    for name, values in named({} if given is None else given).items():
        table, missing = cells_of(name, in_order(name, values, goods) if hasattr(values, "columns") else values, key)
        if table.shape not in ((rounds,), (rounds, count)):
            wanted = f"give ({rounds}, {count}) for a value per good, or ({rounds},) for one that all share"
            raise InputError(f"has shape {table.shape}; {wanted}", key, name)
        if (needed := missing & on_sale if table.ndim == 2 else missing).any():
            row, *good = np.argwhere(needed)[0]
            where = f"row {row}" + (f", good {goods[good[0]]}" if good else "")
            remedy = 'Fill it in, with 0 or "none" where nothing applied, or leave those rounds out.'
            complaint = f"is missing in {needed.sum()} of its cells, first in {where}"
            raise InputError(f"{complaint}. {remedy}", key, name)
        covariates[name] = table if is_text(table) else np.where(missing, 0.0, table)
    return covariates or None


def joined(earlier: Covariates | None, later: Covariates | None, what: str = "covariate") -> Covariates | None:
    earlier, later = earlier or Covariates(), later or Covariates()
    for name in earlier | later:
        if name not in earlier or name not in later or not alike(earlier[name], later[name]):
            raise InputError(f'the {what} "{name}" must be in both sets of observations, and of one kind in both')
    return Covariates({name: np.concatenate([earlier[name], later[name]]) for name in earlier}) or None


def alike(one: Array, other: Array) -> bool:
    return (one.ndim, is_text(one)) == (other.ndim, is_text(other))


@dataclass(frozen=True, eq=False)
class Term:
    """A covariate's number, the mark of its category ``at``, or a wave of it with the period ``at``.

    A "fading" number counts for less as it grows, at the rate ``at``.
    """

    name: str
    form: Literal["number", "category", "sine", "cosine", "fading"]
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
        elif self.form == "fading":
            values = -np.exp(-np.asarray(self.at) * values)
        elif self.form != "number":
            values = (np.sin if self.form == "sine" else np.cos)(2 * np.pi * values / self.at)
        return (values - np.asarray(self.centre)) / np.asarray(self.scale)

    def of_goods(self, goods: Array) -> "Term":
        at, centre, scale = (
            np.take(side, goods) if np.ndim(side) else side for side in (self.at, self.centre, self.scale)
        )
        return replace(self, at=at, centre=centre, scale=scale)


def terms_of(name: str, cells: Array, season: float | None = None, key: str = "covariates") -> list[Term]:
    """Return a covariate's terms, scaled so that one prior suits all. With ``season``, its cells number the rounds."""
    if is_text(cells):
        CATEGORIES.check(len(categories := np.unique(cells)), key, name)
        return [Term(name, "category", str(category)) for category in categories]
    if season:
        periods = season / np.arange(1, min(_HARMONICS, int(season / 2)) + 1)
        cosines = [Term(name, "cosine", float(period), scale=2.0) for period in periods]
        return cosines + [Term(name, "sine", float(period), scale=2.0) for period in periods if period > 2]
    # A step from 0 to 1 and two standard deviations of a measurement have effects of like size.
    scale = np.ptp(cells) if len(np.unique(cells)) <= 2 else 2 * cells.std()
    scale = scale if np.ptp(cells) > _CONSTANT * np.abs(cells).max() else np.inf
    return [Term(name, "number", scale=float(scale), span=[float(cells.min()), float(cells.max())])]


def columns(terms: Sequence[Term], covariates: Mapping[str, Array], shape: tuple[int, ...]) -> Array:
    """Return the terms by round, good and term."""
    table = np.empty((*shape, len(terms)))
    for place, term in enumerate(terms):
        table[:, :, place] = term.column(covariates[term.name])
    return table
