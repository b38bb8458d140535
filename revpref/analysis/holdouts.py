"""Scoring the ``Demand`` learner on the last rounds, beside the usual alternatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.analysis.groups import Data, groups_of, tabulate
from revpref.io.market import Group
from revpref.learners import FCF, Demand
from revpref.support.arrays import Array
from revpref.support.errors import LearningError
from revpref.support.options import Real, about, check

Share = Annotated[Real, about("The share of rounds to hold out.", gt=0, lt=1)]


def _log_log(prices: Array, choices: Array, new_prices: Array) -> Array:
    """Regress each log quantity on all log prices. Logs force it to skip a good's rounds without sales."""
    predicted = np.full(new_prices.shape, np.nan)
    if min(prices.min(), new_prices.min()) > 0:
        old, new = (np.column_stack([np.log(side), np.ones(len(side))]) for side in (prices, new_prices))
        for good, sold in enumerate(choices.T):
            elasticities = np.linalg.lstsq(old[sold > 0], np.log(sold[sold > 0]), rcond=None)[0]
            predicted[:, good] = np.exp(np.minimum(new @ elasticities, 700)) * sold.any()
    return predicted


def held_out_errors(
    groups: list[Group], by: str | None, share: Share, keep: Callable[[Group, Array, Array], None] | None = None
) -> pd.DataFrame:
    """Return each model's error; ``keep`` receives each group's actual and ``Demand``'s predicted sales."""
    check(held_out_errors, locals())

    def rows(group: Group) -> Iterator[dict[str, Any]]:
        seen = group.observations
        split = math.floor((1 - share) * len(seen) + 1e-9)
        past, future = seen[:split], seen[split:]
        if split < 4 or not future.choices.any():
            raise LearningError(
                f"too few observations: {len(seen)} rounds leave {split} to learn from and {len(future)} to test "
                "on. It takes 4 to learn, and some sales to test."
            )
        predictions = {
            "demand": Demand().learn(past).respond(future.prices),
            "loglog": _log_log(past.prices, past.choices, future.prices),
            "median": np.median(past.choices, axis=0),
            "fcf": FCF().learn(past).respond(future.prices),
        }
        if keep is not None:
            keep(group, future.choices, predictions["demand"])
        for model, predicted in predictions.items():
            yield {"model": model, "error": np.abs(predicted - future.choices).sum() / future.choices.sum()}

    return tabulate(groups, by, ["model", "error"], rows)


def holdout(data: Data, *, share: Share = 0.2, **layout: Any) -> pd.DataFrame:
    """Train on each group's first rounds; return each model's absolute error on the rest, over their sales."""
    return held_out_errors(groups_of(data, layout), layout.get("by"), share)
