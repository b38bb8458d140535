"""How a table of sales is laid out, and what is read from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeGuard

import numpy as np

from revpref.core.covariates import Covariates
from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.tables.calendar import Calendar
from revpref.tables.dates import Period

USUAL_KIND = "buyer"
"""Whose choices a table is taken to hold, unless the user says otherwise."""


@dataclass(frozen=True, eq=False)
class Source:
    """The columns of the table that a twin was learned from, and its own group, rounds and last costs there."""

    group: str = ""
    by: str | None = None
    good: str | None = None
    round: str | None = None
    prices: str | None = None
    cost: str | None = None
    costs: Any = None
    rounds: Any = ()
    calendar: Calendar | None = None
    options: Literal["named", "placed"] | None = None
    """For a table of picks, whether it names its options, or has them only in their places within a round."""
    available: str | None = None

    def of(self, group: "Group") -> "Source":
        labels = group.rounds if group.added is None else group.rounds[~group.added]
        return replace(self, group=group.name, costs=group.costs, rounds=labels.tolist())


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a table keeps what. With ``good`` it is long, a row per round and good; otherwise wide.

    ``rp.analysis.read`` describes the fields.
    """

    by: str | None = None
    prices: str | None = None
    quantities: str | None = None
    good: str | None = None
    round: str | None = None
    deflator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sum_lines: bool = False
    period: Period | None = None
    date_format: str | None = None
    gaps: Literal["unavailable", "zero"] | None = None
    choice: str | None = None
    available: str | None = None
    outside: bool = False
    unnamed: bool = False


def has_picks(layout: Mapping[str, Any]) -> bool:
    """Say whether a layout is one for choices of one option a round."""
    return any(layout.get(key) for key in ("choice", "available", "outside", "unnamed"))


@dataclass(frozen=True)
class Further:
    """The columns that are read beside prices and quantities. ``rp.analysis.learn`` describes them."""

    covariates: Sequence[str] = ()
    instruments: Sequence[str] = ()
    sold_out: str | None = None
    segments: str | None = None
    costs: str | None = None

    def roles(self) -> list[tuple[str, str]]:
        """Return each column's name after that of its field."""
        named = ((role, [names] if isinstance(names, str) else names or ()) for role, names in vars(self).items())
        return [(role, name) for role, names in named for name in names]


@dataclass(frozen=True)
class Group:
    """One consumer's or store's rounds in time order, or the ``problem`` that makes them unusable."""

    name: str
    rounds: Array
    goods: tuple[str, ...]
    prices: Array
    quantities: Array
    problem: str | None = None
    times: Array = field(default_factory=lambda: np.zeros(0))
    """The rounds' numbers, on one calendar for all groups."""
    covariates: Covariates = field(default_factory=Covariates)
    instruments: Covariates = field(default_factory=Covariates)
    sold_out: Array | None = None
    segments: dict[str, str] = field(default_factory=dict)
    """By good, its last stated segment."""
    costs: Array | None = None
    """Each good's last stated unit cost, or NaN."""
    seen: Observations | None = None
    """The rounds as observations, if they came so or have been given a kind."""
    added: Array | None = None
    """Which rounds have no row in the table, if any were added."""
    repriced: tuple[str, ...] = ()
    """The goods for which the days of price changes had to be estimated."""
    offered: Array | None = None
    """Which goods were on sale, if the table itself says."""

    @property
    def available(self) -> Array:
        """A good with neither a price nor a sale was not on sale."""
        return (self.prices != 0) | (self.quantities != 0) if self.offered is None else self.offered

    @property
    def observations(self) -> Observations:
        if self.seen is not None:
            return self.seen
        return Observations(
            prices=self.prices,
            choices=self.quantities,
            kind=USUAL_KIND,
            goods=self.goods,
            available=self.available,
            covariates=self.covariates,
            instruments=self.instruments,
            sold_out=self.sold_out,
        )


@dataclass(frozen=True)
class Stack(Sequence[Group]):
    """Groups of the same goods, whose rows follow one another. Group g has the rows ``starts[g]:starts[g + 1]``.

    The groups themselves are made on first use, since for a large panel that costs more than testing GARP.
    """

    names: Array
    starts: Array
    rounds: Array
    goods: tuple[str, ...]
    prices: Array
    quantities: Array
    times: Array
    problems: dict[int, str]

    @cached_property
    def _groups(self) -> list[Group]:
        parts = enumerate(zip(self.names, map(slice, self.starts[:-1].tolist(), self.starts[1:].tolist())))
        return [
            Group(
                name,
                self.rounds[own],
                self.goods,
                self.prices[own],
                self.quantities[own],
                self.problems.get(g),
                self.times[own],
            )
            for g, (name, own) in parts
        ]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, which: Any) -> Any:
        return self._groups[which]


def is_sound_stack(groups: Sequence[Group]) -> TypeGuard[Stack]:
    return isinstance(groups, Stack) and not groups.problems


def usable_rounds(groups: Sequence[Group]) -> list[int]:
    """Count the rounds of each group that has no problem."""
    if is_sound_stack(groups):
        return list(np.diff(groups.starts).tolist())
    return [len(group.rounds) for group in groups if not group.problem]


@dataclass(frozen=True)
class Sales:
    """A table's groups, and the sentences that say how it was understood."""

    groups: Sequence[Group]
    reading: list[str]
    order_doubt: str | None
    """Why the rounds may not be in time order, for those to whom it matters."""
    source: Source = field(default_factory=Source)
    kind: str | None = None
    """The kind of agent, if the data came as observations, which state it."""
