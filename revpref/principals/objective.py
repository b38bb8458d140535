"""What a principal is paid for, and how much it has to sell."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from revpref.agents.kind import Kind
from revpref.agents.kinds import KINDS
from revpref.observations.record import Observations
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.labels import per_good
from revpref.support.options import Numbers, about

Costs = Annotated[Numbers | None, about("For a buyer: each good's unit cost; 0 if absent.")]
Rewards = Annotated[Numbers | None, about("For a contract agent: what each outcome is worth.")]
StockPerRound = Annotated[Numbers | None, about("The most of each good that can be sold in one round.")]
StockInTotal = Annotated[Numbers | None, about("The most of each good that can be sold in the whole run.")]


@dataclass(frozen=True)
class Objective:
    """Profit over unit costs, reward less pay, or minus total travel time. Orders beyond the stock earn nothing."""

    kind: Kind
    terms: Array
    per_round: Array
    in_total: Array

    @classmethod
    def of(
        cls,
        blank: Observations,
        costs: Any = None,
        rewards: Any = None,
        stock_per_round: Any = None,
        stock_in_total: Any = None,
    ) -> Self:
        kind, goods = KINDS[blank.kind], blank.goods or ()
        given = {name: terms for name, terms in (("costs", costs), ("rewards", rewards)) if terms is not None}
        if stray := given.keys() - {kind.terms}:
            remedy = f"Give {kind.terms}." if kind.terms else "Remove it."
            raise InputError(f"does not apply to a {kind.name} agent. {remedy}", min(stray))
        if kind.terms and not given and kind.default_terms is None:
            raise InputError(f"give {kind.terms}: what each outcome ({', '.join(goods[:8])}) is worth to the principal")
        stocks = []
        for name, stock in (("stock_per_round", stock_per_round), ("stock_in_total", stock_in_total)):
            if stock is not None and kind.terms != "costs":
                raise InputError(f"is for sellers, and does not apply to a {kind.name} agent. Remove it.", name)
            stocks.append(per_good(name, np.inf if stock is None else stock, goods, infinite=True))
            if stocks[-1].min() < 0:
                raise InputError("must be 0 or more", name)
        return cls(kind, per_good(kind.terms or "", given.get(kind.terms or "", 0.0), goods), *stocks)

    @property
    def visible(self) -> bool:
        """Whether prices and choices show the payoff. Traffic counts do not."""
        return self.kind.terms is not None

    def earned(self, prices: Array, choices: Array, stock: Array | float = np.inf) -> Array:
        earned = self.kind.earned(self.terms, prices, np.minimum(choices, stock))
        assert earned is not None
        return earned

    def pace(self, rounds: float, ordered: Array | None = None) -> Array:
        """Return the stock for each of the remaining ``rounds``, after the orders of earlier ones."""
        if np.isinf(self.in_total).all():
            return self.per_round
        sold = 0.0 if ordered is None else np.minimum(ordered, self.per_round).sum(axis=0)
        return np.minimum(self.per_round, np.maximum(self.in_total - sold, 0) / rounds)

    def sales(self, ordered: Array) -> Array:
        """Return what is sold in each round of a whole run."""
        wanted = np.minimum(ordered, self.per_round)
        left = self.in_total - (np.cumsum(wanted, axis=0) - wanted)
        return np.minimum(wanted, np.maximum(left, 0))
