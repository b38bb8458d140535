"""What a learner may see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.domains import Box, Domain, Flows, network_of
from revpref.domains.base import labels_in, same_domain
from revpref.observations.masks import masked
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, suggest
from revpref.support.labels import check_same_order, check_same_rows, in_order, labels_of, numbered, positions

KIND_NAMES = ("buyer", "routing", "contract", "consumer")


def checked_names(goods: Any, domain: Domain | None, count: int) -> tuple[str, ...]:
    if goods is None:
        return network_of(domain).names if isinstance(domain, Flows) else numbered(count)
    names = tuple(map(str, goods))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"give {count} different names, not {list(names)}", "goods")
    return names


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """Posted prices and the choices made at them, a row per round. Slicing selects rounds."""

    prices: Array
    choices: Array
    kind: str
    domain: Domain | None = None
    values: Array | None = None
    """The hidden function's value at each choice, where that is observed."""
    goods: tuple[str, ...] | None = None
    available: Array | None = None
    """Per round and good, whether it was on sale. Where it was not, the price is ignored and the choice is 0."""
    counted: Array | None = None
    """Per round and good or link, whether the choice was seen. Where it was not, it is NaN."""

    def __post_init__(self) -> None:
        if self.kind not in KIND_NAMES:
            raise InputError(f'unknown kind "{self.kind}". {suggest(self.kind, KIND_NAMES)}', "kind")
        check_same_rows(
            **{name: rows for name, rows in by_round(self).items() if name != "counted" or np.ndim(rows) == 2}
        )
        goods = self.goods if self.goods is not None else getattr(self.choices, "columns", None)
        if goods is None:
            goods = network_of(self.domain).names if isinstance(self.domain, Flows) else _columns(self.prices)
        tables = {name: _ordered(name, getattr(self, name), goods) for name in ("prices", "choices", "available")}
        checked = masked(**tables, counted=in_order("counted", self.counted, () if goods is None else goods))
        prices = checked["prices"]
        if self.domain is not None and getattr(self.domain, "dimension", None) != prices.shape[1]:
            raise InputError(f"should be a domain of {prices.shape[1]} goods, not {self.domain!r}", "domain")
        values = self.values
        if values is not None:
            values = vector("values", values, len(prices)) if len(prices) else np.zeros(0)
        names = checked_names(goods, self.domain, prices.shape[1])
        check_same_order("domain", labels_in(self.domain) if self.domain else None, names)
        for name, value in (checked | {"values": values, "goods": names}).items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rounds: Any) -> "Observations":
        rounds = [rounds] if isinstance(rounds, int | np.integer) else rounds
        return replace(self, **{name: rows[rounds] for name, rows in by_round(self).items()})

    def __add__(self, later: "Observations") -> "Observations":
        """Append later rounds of the same agent."""
        later, unnamed = for_goods(later, self.goods or ()), numbered(self.prices.shape[1])
        named = {self.goods, later.goods} - {unnamed}
        if later.kind != self.kind or len(named) > 1 or later.prices.shape[1] != len(unnamed):
            raise InputError("only observations of one kind, with the same goods, can be joined")
        if self.domain and later.domain and not same_domain(self.domain, later.domain):
            raise InputError(f"observations with different domains cannot be joined: {self.domain} and {later.domain}")
        prices, choices = np.vstack([self.prices, later.prices]), np.vstack([self.choices, later.choices])
        values = None if self.values is None or later.values is None else np.r_[self.values, later.values]
        return replace(
            self,
            prices=prices,
            choices=choices,
            values=values,
            available=np.vstack([on_sale(self), on_sale(later)]),
            counted=np.vstack([seen_cells(self), seen_cells(later)]),
            domain=self.domain or later.domain,
            goods=named.pop() if named else unnamed,
        )

    def __repr__(self) -> str:
        return f"Observations({len(self)} rounds of a {self.kind} agent, {self.prices.shape[1]} goods)"


def by_round(seen: Observations) -> dict[str, Array]:
    """Return those of the fields with a row per round that are given."""
    fields = {name: getattr(seen, name) for name in ("prices", "choices", "values", "available", "counted")}
    return {name: rows for name, rows in fields.items() if rows is not None}


def unchecked(like: Observations, **rounds: Array | None) -> Observations:
    """Return other rounds of the same agent from arrays that are known to be sound, at a cost that is constant."""
    seen = object.__new__(Observations)
    vars(seen).update(vars(like), **rounds)
    return seen


def for_goods(seen: Observations, goods: tuple[str, ...]) -> Observations:
    """Return the same rounds with their columns in the order of ``goods``, if those are their names."""
    order = positions("observations", seen.goods or (), goods)
    if order is None or order == sorted(order):
        return seen
    if seen.domain is not None and not isinstance(seen.domain, Box):
        raise InputError(f"the observations' goods {seen.goods} are in another order than {goods}")
    domain = seen.domain and Box(seen.domain.lower[order], seen.domain.upper[order])
    tables: dict[str, Any] = {name: rows[:, order] for name, rows in by_round(seen).items() if rows.ndim == 2}
    return replace(seen, **tables, domain=domain, goods=goods)


def part_of(seen: Observations, own: Array | None) -> Observations:
    """Return the rounds of some goods only, or with None, of all."""
    if own is None:
        return seen
    tables: dict[str, Any] = {name: rows[:, own] for name, rows in by_round(seen).items() if rows.ndim == 2}
    domain = seen.domain and Box(seen.domain.lower[own], seen.domain.upper[own])
    return replace(seen, **tables, values=None, domain=domain, goods=tuple(np.take(seen.goods or (), own)))


def domain_of(seen: Observations) -> Domain:
    """Return the stated domain; without one, goods never seen below zero are taken to stop there."""
    return seen.domain or Box(np.where(np.any(seen.choices < 0, axis=0), -np.inf, 0.0), np.inf)


def on_sale(seen: Observations) -> Array:
    """Return ``available`` as a table, even where every good always was."""
    return np.ones(seen.prices.shape, bool) if seen.available is None else seen.available


def seen_cells(seen: Observations) -> Array:
    """Return ``counted`` as a table, even where every choice was seen."""
    return np.ones(seen.prices.shape, bool) if seen.counted is None else seen.counted


def _ordered(name: str, given: Any, goods: Any) -> Any:
    return in_order(name, given, goods) if goods is not None and hasattr(given, "columns") else given


def _columns(given: Any) -> tuple[str, ...] | None:
    return labels_of(given) if hasattr(given, "columns") else None
