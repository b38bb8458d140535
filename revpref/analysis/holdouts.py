"""Scoring the ``Demand`` learner on the last rounds, beside the usual alternatives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from revpref.analysis.availability import offered
from revpref.analysis.forecasts import sales
from revpref.analysis.groups import Data, sales_of, tabulate
from revpref.analysis.model_free import STEADY
from revpref.io.market import Group
from revpref.learners import FCF, Demand
from revpref.observations import Observations, on_sale
from revpref.support.arrays import Array
from revpref.support.errors import LearningError, warn
from revpref.support.options import Real, about, check

Share = Annotated[Real, about("The share of rounds to hold out.", gt=0, lt=1)]
COLUMNS = ["model", "error"]
_LEAST_ROUNDS = 4


@dataclass(frozen=True)
class HeldOut:
    """A group's last rounds, and what each model predicted for them from the earlier ones."""

    rounds: Array
    seen: Observations
    predictions: dict[str, Array]

    def errors(self) -> Iterator[dict[str, Any]]:
        for model, predicted in self.predictions.items():
            yield {"model": model, "error": np.abs(predicted - self.seen.choices).sum() / self.seen.choices.sum()}


def hold_out(group: Group, share: float) -> HeldOut:
    seen = group.observations
    split = math.floor((1 - share) * len(seen) + 1e-9)
    past, future = seen[:split], seen[split:]
    if split < _LEAST_ROUNDS or not future.choices.any():
        raise LearningError(
            f"too few observations: {len(seen)} rounds leave {split} to learn from and {len(future)} to test "
            f"on. It takes {_LEAST_ROUNDS} to learn, and some sales to test."
        )
    known = on_sale(past).any(axis=0)
    if (new := ~known & future.choices.any(axis=0)).any():
        warn(f"{group.goods[new.argmax()]} is on sale only in the held-out rounds, so every model misses its sales.")
    predictions = {
        "demand": sales(Demand().learn(past), offered(future), seen),
        "loglog": _log_log(past, future),
        "median": np.ma.median(np.ma.array(past.choices, mask=~on_sale(past)), axis=0).filled(0.0),
        "fcf": _planes(past, future),
    }
    return HeldOut(group.rounds[split:], future, {model: sold * on_sale(future) for model, sold in predictions.items()})


def _log_log(past: Observations, future: Observations) -> Array:
    """Regress each log quantity on all log prices, and on which goods were on sale.

    Logs force it to skip a good's rounds without sales.
    """
    both, split = past + future, len(past)
    available, predicted = on_sale(both), np.full(future.prices.shape, np.nan)
    if both.prices[available].min() <= 0:
        return predicted
    logs = np.ma.log(np.ma.array(both.prices, mask=~available))
    logs -= logs[:split].mean(axis=0)  # An absent good then stands at its usual price.
    old, new = np.split(np.column_stack([logs.filled(0.0), ~available]), [split])
    for good in range(past.choices.shape[1]):
        sold, predicted[:, good] = past.choices[:, good] > 0, 0.0
        if sold.any():
            used = np.ptp(old[sold], axis=0) > STEADY
            terms, centre, logged = (
                old[sold][:, used],
                old[sold][:, used].mean(axis=0),
                np.log(past.choices[sold, good]),
            )
            elasticities = np.linalg.lstsq(terms - centre, logged - logged.mean(), rcond=None)[0]
            predicted[:, good] = np.exp(np.minimum(logged.mean() + (new[:, used] - centre) @ elasticities, 700))
    return predicted


def _planes(past: Observations, future: Observations) -> Array:
    """The paper's fit knows nothing of availability, so it sees an absent good at the highest price ever asked."""
    highest = (past + future).prices.max(axis=0)
    old, new = (np.where(on_sale(side), side.prices, highest) for side in (past, future))
    return FCF().learn(Observations(prices=old, choices=past.choices, kind="buyer")).respond(new)


def holdout(data: Data, *, share: Share = 0.2, **layout: Any) -> pd.DataFrame:
    """Train several models on each group's first rounds, and score them on the rest.

    Parameters
    ----------
    data : DataFrame or path
        Prices and quantities by round.
    share : float
        The share of rounds, at the end, to hold out.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    DataFrame
        A row per group and ``model``. Its ``error`` is the sum of absolute errors over the sum of sales. The models
        are the ``Demand`` learner, log-log regression, each good's median, and the ``FCF`` learner.

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 5, 40)
    >>> errors = rp.analysis.holdout(pd.DataFrame({"p_tea": prices, "q_tea": 60 / prices**2}))
    >>> errors.set_index("model").error.round(1)[["demand", "loglog"]].tolist()
    [0.0, 0.0]
    """
    check(holdout, locals())
    found = sales_of(data, layout, in_time=True)
    return tabulate(found, layout.get("by"), COLUMNS, lambda group: hold_out(group, share).errors())
