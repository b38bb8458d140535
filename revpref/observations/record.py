"""What a learner may see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.domains import Box, Domain, Flows, network_of
from revpref.domains.base import labels_in, same_domain
from revpref.support.arrays import Array, table, vector
from revpref.support.errors import InputError, suggest
from revpref.support.labels import check_same_order, check_same_rows, in_order, labels_of, numbered, positions

KIND_NAMES = ("buyer", "routing", "contract")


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

    def __post_init__(self) -> None:
        if self.kind not in KIND_NAMES:
            raise InputError(f'unknown kind "{self.kind}". {suggest(self.kind, KIND_NAMES)}', "kind")
        check_same_rows(prices=self.prices, choices=self.choices, values=self.values, available=self.available)
        goods = self.goods if self.goods is not None else getattr(self.choices, "columns", None)
        if goods is None:
            goods = network_of(self.domain).names if isinstance(self.domain, Flows) else _columns(self.prices)
        available = None if self.available is None else _on_sale(_ordered("available", self.available, goods))
        choices, prices = (
            _where_available(name, _ordered(name, given, goods), available)
            for name, given in (("choices", self.choices), ("prices", self.prices))
        )
        if prices.shape != choices.shape:
            raise InputError(f"prices have shape {prices.shape} and choices {choices.shape}; they must match")
        if available is not None and np.any(choices[~available]):
            row, column = np.argwhere(~available & (choices != 0))[0]
            raise InputError(f"row {row}, column {column} is not on sale, yet some of it was chosen", "available")
        if self.domain is not None and getattr(self.domain, "dimension", None) != prices.shape[1]:
            raise InputError(f"should be a domain of {prices.shape[1]} goods, not {self.domain!r}", "domain")
        values = self.values
        if values is not None:
            values = vector("values", values, len(prices)) if len(prices) else np.zeros(0)
        names = checked_names(goods, self.domain, prices.shape[1])
        check_same_order("domain", labels_in(self.domain) if self.domain else None, names)
        available = None if available is None or available.all() else available
        checked = {"prices": prices, "choices": choices, "values": values, "goods": names, "available": available}
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rounds: Any) -> "Observations":
        rounds = [rounds] if isinstance(rounds, int | np.integer) else rounds
        by_round = {name: getattr(self, name) for name in ("prices", "choices", "values", "available")}
        return replace(self, **{name: rows[rounds] for name, rows in by_round.items() if rows is not None})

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
        available = np.vstack([on_sale(self), on_sale(later)])
        return replace(
            self,
            prices=prices,
            choices=choices,
            values=values,
            available=available,
            domain=self.domain or later.domain,
            goods=named.pop() if named else unnamed,
        )

    def __repr__(self) -> str:
        return f"Observations({len(self)} rounds of a {self.kind} agent, {self.prices.shape[1]} goods)"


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
    prices, choices, available = (part[:, order] for part in (seen.prices, seen.choices, on_sale(seen)))
    return replace(seen, prices=prices, choices=choices, available=available, domain=domain, goods=goods)


def domain_of(seen: Observations) -> Domain:
    """Return the stated domain; without one, goods never seen below zero are taken to stop there."""
    return seen.domain or Box(np.where(np.all(seen.choices >= 0, axis=0), 0.0, -np.inf), np.inf)


def on_sale(seen: Observations) -> Array:
    """Return ``available`` as a table, even where every good always was."""
    return np.ones(seen.prices.shape, bool) if seen.available is None else seen.available


def _ordered(name: str, given: Any, goods: Any) -> Any:
    return in_order(name, given, goods) if goods is not None and hasattr(given, "columns") else given


def _on_sale(given: Any) -> Array:
    marks = table("available", given)
    if not np.isin(marks, (0, 1)).all():
        raise InputError("must hold True or False only", "available")
    return marks.astype(bool)


def _where_available(name: str, given: Any, available: Array | None) -> Array:
    """Read a table whose cells may be blank where a good was not on sale. Those become 0."""
    if available is None:
        return table(name, given)
    if np.shape(given) != available.shape:
        raise InputError(f"has shape {available.shape}, and {name} {np.shape(given)}; they must match", "available")
    blank = ~available & (True if name == "prices" else np.asarray(given) != np.asarray(given))
    return table(name, np.where(blank, 0.0, given))


def _columns(given: Any) -> tuple[str, ...] | None:
    return labels_of(given) if hasattr(given, "columns") else None
