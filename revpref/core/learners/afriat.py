"""Afriat's utility: the lowest of one plane per observation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.agents.consumer import Consumer
from revpref.core.agents.base import Agent
from revpref.core.functions.piecewise import Tangents
from revpref.core.learners.base import BuiltInLearner
from revpref.core.observations import Observations, on_sale
from revpref.fitting.afriat import afriat_numbers
from revpref.fitting.front import check_solver
from revpref.observations.budgets import budget_prices, spent
from revpref.support import limits
from revpref.support.options import about


@dataclass(frozen=True, kw_only=True)
class Afriat(BuiltInLearner):
    """Afriat's piecewise linear utility, under which every choice of data that pass GARP is a best one.

    Data that fail get the utility under which no choice wastes more of its budget than the CCEI says.

    Parameters
    ----------
    solver
        "graph", or a Pyomo solver such as "highs". Both find the same utility levels, and both are verified.

    Returns
    -------
    Afriat
        A learner of consumers. A twin's budget is the median one seen, and its ``diagnostics`` hold the ``ccei``
        and the ``efficiency`` that its utility reaches.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 2], [2, 1]], choices=[[4, 1], [1, 6]], kind="consumer")
    >>> rp.learners.Afriat().learn(seen).respond(seen.prices, budget=[6, 8]).round(6).tolist()
    [[4.0, 1.0], [1.0, 6.0]]
    """

    solver: Annotated[str, about('"graph", or a Pyomo solver such as "highs".')] = "graph"

    _kinds, _masks = ("consumer",), ("available",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_solver(self.solver)

    def _learn(self, seen: Observations) -> Agent:
        limits.GROUP_ROUNDS.check(len(seen))
        budgets, choices = spent(seen), seen.choices
        # A good that was not on sale gets a price at which no amount ever bought of it was affordable.
        least = np.min(choices, axis=0, where=choices > 0, initial=np.inf)
        costs = np.where(on_sale(seen), budget_prices(seen) / budgets[:, None], 2 / np.where(least < np.inf, least, 1))
        numbers = afriat_numbers(costs, choices, self.solver)
        heights = numbers.levels + numbers.multipliers * (1 - numbers.efficiency)
        utility = Tangents(choices, numbers.multipliers[:, None] * costs, heights, shape="concave")
        twin = Consumer(utility, float(np.median(budgets)))
        twin.observations = seen
        twin.diagnostics = {"ccei": numbers.ccei, "efficiency": numbers.efficiency}
        return twin
