"""What each covariate does to a ``Demand`` twin's sales, and what that is worth in money."""

from collections.abc import Iterator

import numpy as np

from revpref.answers.outlook import half_width
from revpref.core.covariates import LAST_PRICE, SEASON, Covariates, is_text, varies
from revpref.core.observations import covariates_of, on_sale
from revpref.retail.twin import DemandTwin, Estimate
from revpref.support.arrays import Array
from revpref.support.labels import folded

_BASES = ("none", "no")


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
        estimate.columns(values | {name: _alone(values[name], side, goods)}, len(goods))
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


def _alone(usual: Array, value: Array, goods: Array) -> Array:
    """Return a case per good, in which that good has the ``value``. A common covariate has it in all."""
    if usual.ndim == 1:
        return value
    return np.where(np.arange(usual.shape[1]) == goods[:, None], value, usual)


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
            base = _base_of(estimate, name)
            has_base = np.any((cells == base) & available, axis=0)
            for category in distinct[distinct != base]:
                seen = has_base & np.any((cells == category) & available, axis=0)
                yield f"{name}={category}", name, np.full(usual.shape, base), np.full(usual.shape, category), seen
        elif np.isin(distinct, (0, 1)).all():
            yield name, name, np.zeros(usual.shape), np.ones(usual.shape), varies(table, available)
        else:
            yield name, name, usual, usual + 1, varies(table, available)


def _base_of(estimate: Estimate, name: str) -> str:
    """It does not depend on how common each category is, so that stores agree on it."""
    categories = [term.at for term in estimate.terms if term.name == name]
    return min(categories, key=lambda category: (folded(category) not in _BASES, category))


def bases(estimate: Estimate) -> list[str]:
    """Say what the categories of each covariate are compared with."""
    names = dict.fromkeys(term.name for term in estimate.terms if term.form == "category")
    return [f'The categories of "{name}" are compared with "{_base_of(estimate, name)}".' for name in names]
