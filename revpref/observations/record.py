"""What a learner may see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.domains import Box, Domain, Flows
from revpref.support.arrays import Array, table, vector
from revpref.support.errors import InputError, suggest
from revpref.support.labels import check_same_rows, in_order

PRICE_SIGNS = {"buyer": -1.0, "routing": -1.0, "contract": 1.0}
"""Whether each kind of agent pays its prices, or is paid them."""


def checked_names(goods: Any, domain: Domain | None, count: int) -> tuple[str, ...]:
    if goods is None:
        return domain._names if isinstance(domain, Flows) else tuple(str(k + 1) for k in range(count))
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

    def __post_init__(self) -> None:
        if self.kind not in PRICE_SIGNS:
            raise InputError(f'unknown kind "{self.kind}". {suggest(self.kind, PRICE_SIGNS)}', "kind")
        check_same_rows(prices=self.prices, choices=self.choices, values=self.values)
        goods = self.goods if self.goods is not None else getattr(self.choices, "columns", None)
        choices, prices = (
            table(name, in_order(name, given, goods) if goods is not None and hasattr(given, "columns") else given)
            for name, given in (("choices", self.choices), ("prices", self.prices))
        )
        if prices.shape != choices.shape:
            raise InputError(f"prices have shape {prices.shape} and choices {choices.shape}; they must match")
        if self.domain is not None and getattr(self.domain, "dimension", None) != prices.shape[1]:
            raise InputError(f"should be a domain of {prices.shape[1]} goods, not {self.domain!r}", "domain")
        values = self.values
        if values is not None:
            values = vector("values", values, len(prices)) if len(prices) else np.zeros(0)
        names = checked_names(goods, self.domain, prices.shape[1])
        for name, value in {"prices": prices, "choices": choices, "values": values, "goods": names}.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rounds: Any) -> "Observations":
        rounds = [rounds] if isinstance(rounds, int | np.integer) else rounds
        values = None if self.values is None else self.values[rounds]
        return replace(self, prices=self.prices[rounds], choices=self.choices[rounds], values=values)

    def __add__(self, later: "Observations") -> "Observations":
        """Append later rounds of the same agent."""
        if (later.kind, later.goods) != (self.kind, self.goods):
            raise InputError("only observations of one kind, with the same goods, can be joined")
        prices, choices = np.vstack([self.prices, later.prices]), np.vstack([self.choices, later.choices])
        values = None if self.values is None or later.values is None else np.r_[self.values, later.values]
        return replace(self, prices=prices, choices=choices, values=values)

    def __repr__(self) -> str:
        return f"Observations({len(self)} rounds of a {self.kind} agent, {self.prices.shape[1]} goods)"

    def _for_goods(self, goods: tuple[str, ...]) -> "Observations":
        """Return the same rounds with their columns in an agent's order."""
        own = self.goods or ()
        if own == goods or set(own) != set(goods):
            return self
        if self.domain is not None:
            raise InputError(f"the observations' goods {own} are in another order than {goods}")
        order = [own.index(good) for good in goods]
        return replace(self, prices=self.prices[:, order], choices=self.choices[:, order], goods=goods)

    @property
    def _slopes(self) -> Array:
        return PRICE_SIGNS[self.kind] * self.prices

    @property
    def _region(self) -> Domain:
        """The stated domain; without one, goods never seen below zero are taken to stop there."""
        if self.domain is not None:
            return self.domain
        return Box(np.where(np.all(self.choices >= 0, axis=0), 0.0, -np.inf), np.inf)
