"""How sure a mean over stores is. Their errors move together only as far as they share dates and a prior."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from revpref.answers.outlook import choked, half_width
from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.observations import on_sale, typical
from revpref.retail.outlook import price_elasticities
from revpref.retail.twin import DemandTwin, Estimate, completed
from revpref.support.arrays import Array


def reach_of_mean_elasticities(twins: Iterable[Agent], confidence: float) -> pd.Series | None:
    """Return half the width of each interval, by good and price. None unless all twins are fresh from ``Demand``."""
    by_date, others = [], []
    for twin in _whole_or_parts(twins):
        if not isinstance(twin, DemandTwin) or (estimate := twin.estimate) is None or estimate.joint is None:
            return None
        goods = np.compress(estimate.bought, goods_of(twin))
        pairs = pd.MultiIndex.from_product([goods, goods], names=["good", "price_of"])
        seen = twin.observations
        prices = choked(typical(seen.prices, on_sale(seen)), seen)
        slopes = _slopes(twin, estimate, prices[estimate.bought])
        by_date.append(pd.DataFrame(slopes @ estimate.joint.by_date, pairs, estimate.joint.dates))
        variances = np.sum((slopes @ estimate.joint.from_prior) ** 2, axis=1)
        variances += estimate.misfits(prices)[np.ix_(estimate.bought, estimate.bought)].ravel() ** 2
        others.append(pd.Series(np.sqrt(variances), pairs))
    stores = pd.concat(by_date).fillna(0.0).groupby(["good", "price_of"], sort=False).mean()
    errors = np.vstack([stores.to_numpy().T, pd.concat(others).groupby(["good", "price_of"], sort=False).mean()])
    return pd.Series(half_width(errors, confidence), stores.index)


def _whole_or_parts(twins: Iterable[Agent]) -> Iterator[Agent]:
    for twin in twins:
        yield from [part for _, part in model_of(twin).parts.values()] or [twin]


def _slopes(twin: DemandTwin, estimate: Estimate, prices: Array) -> Array:
    """Return a row per elasticity, and a column per parameter."""
    terms = estimate.columns(completed(twin, {}), 1)[0]
    return estimate.slopes(lambda theta: price_elasticities(estimate.system.surplus(theta, terms), prices).ravel()).T
