"""What each covariate does to a ``Demand`` twin's sales, and what that is worth in money."""

from collections.abc import Iterator

import numpy as np

from revpref.answers.outlook import half_width
from revpref.core.conditions import base_of, for_one_good
from revpref.core.covariates import LAST_PRICE, SEASON, Covariates, is_text, varies
from revpref.core.observations import covariates_of, on_sale
from revpref.retail.twin import DemandTwin, Estimate
from revpref.support.arrays import Array


def effects_of(
    twin: DemandTwin, estimate: Estimate, values: Covariates, prices: Array, confidence: float
) -> tuple[list[str], Array]:
    """Return the steps' names, and by figure, step and good what ``Outlook.effects`` describes."""
    steps, own = list(_steps(twin, estimate, values)), estimate.bought
    figures = np.full((6, len(steps), len(prices)), np.nan)
    if not steps:
        return [], figures
    goods = np.flatnonzero(own)
    cases = [
        estimate.columns(values | {name: for_one_good(values[name], side, goods)}, len(goods))
        for _, name, *sides, _ in steps
        for side in sides
    ]
    terms, usual = np.concatenate(cases), estimate.columns(values, 1)[0]
    rows = np.tile(prices, (len(terms), 1))

    def lifts_and_worths(theta: Array) -> Array:
        sales = estimate.sales(theta, rows, terms).reshape(len(steps), 2, len(goods), -1)
        logs = np.log(sales[:, :, np.arange(len(goods)), goods])
        surplus, at = estimate.system.surplus(theta, usual), prices[None, own]
        slopes = surplus.convex_hessian(at)[0].diagonal() / -surplus.convex_gradient(at)[0]
        return (logs[:, 1] - logs[:, 0]) * np.array([np.ones(len(goods)), 1 / slopes])[:, None]

    with np.errstate(all="ignore"):
        lifts, worths = lifts_and_worths(estimate.theta(True))
        reach, worth_reach = half_width(estimate.uncertainty(lifts_and_worths)[1], confidence)
        ends = np.expm1([lifts, lifts - reach, lifts + reach])
    figures[:, :, own] = [*ends, worths, worths - worth_reach, worths + worth_reach]
    seen = np.array([moved for *_, moved in steps])
    return [label for label, *_ in steps], np.where(seen, figures, np.nan)


def _steps(twin: DemandTwin, estimate: Estimate, values: Covariates) -> Iterator[tuple[str, str, Array, Array, Array]]:
    """Yield each step's label, its covariate, the values before and after, and the goods for which it was seen."""
    available = on_sale(twin.observations)
    for name in estimate.usual:
        if name in estimate.made and name in (SEASON, LAST_PRICE):
            continue
        usual, table = values[name], covariates_of(twin.observations)[name]
        cells = np.broadcast_to(table.reshape(len(table), -1), available.shape)
        distinct = np.unique(cells[available])
        if is_text(table):
            base = base_of(estimate.terms, name)
            has_base = np.any((cells == base) & available, axis=0)
            for category in distinct[distinct != base]:
                seen = has_base & np.any((cells == category) & available, axis=0)
                yield f"{name}={category}", name, np.full(usual.shape, base), np.full(usual.shape, category), seen
        elif np.isin(distinct, (0, 1)).all():
            yield name, name, np.zeros(usual.shape), np.ones(usual.shape), varies(table, available)
        else:
            yield name, name, usual, usual + 1, varies(table, available)
