"""Observations read as budgets: each round's budget is what its choice cost."""

from typing import Any

import numpy as np

from revpref.core.observations import Observations, on_sale
from revpref.support.arrays import Array, row_dots, show, vector
from revpref.support.errors import InputError


def budget_prices(seen: Observations) -> Array:
    """Return the prices, infinite where a good was not on sale. Refuse what no budget could show."""
    if seen.counted is not None:
        raise InputError("a budget cannot be known while some choices were not seen", "counted")
    for name, table in (("prices", seen.prices), ("choices", seen.choices)):
        if (table < 0).any():
            row, column = np.argwhere(table < 0)[0]
            raise InputError(f"row {row}, column {column} is {table[row, column]:g}; a consumer's are 0 or more", name)
    return np.where(on_sale(seen), seen.prices, np.inf)


def spent(seen: Observations) -> Array:
    """Return each round's budget. Refuse free goods and empty budgets, which no demand can answer."""
    if (free := budget_prices(seen) == 0).any():
        row, column = np.argwhere(free)[0]
        raise InputError(
            f"row {row}, column {column} is 0, and a consumer would take a free good without limit. Leave the round "
            "out, or mark the good as not on sale.",
            "prices",
        )
    budgets = row_dots(seen.prices, seen.choices)
    if not budgets.all():
        raise InputError(f"row {np.argmin(budgets)} spends nothing, so it has no budget. Leave it out.", "choices")
    return budgets


def checked_budgets(prices: Array, budget: Any) -> Array:
    """Return a positive budget for each row of positive prices."""
    if (prices <= 0).any():
        row = np.argmax((prices <= 0).any(axis=1))
        raise InputError(f"must be positive, or a budget buys without limit; got {show(prices[row])}", "prices")
    budgets = vector("budget", budget, len(prices)) if len(prices) else np.zeros(0)
    if (budgets <= 0).any():
        raise InputError(f"must be positive, not {budgets.min():g}", "budget")
    return budgets
