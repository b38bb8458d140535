"""Demand, welfare and profit at prices that were never posted."""

from typing import Any

import numpy as np
import pandas as pd

from revpref.agents import Agent, Buyer, goods_of, model_of
from revpref.agents.demand_twin import DemandTwin
from revpref.analysis.model_free import Bounds
from revpref.io.market import read_prices
from revpref.observations import Observations
from revpref.principals.best_prices import best_prices
from revpref.principals.limits import price_box
from revpref.support.arrays import Array, row_dots, table, vector
from revpref.support.errors import InputError, suggest, warn
from revpref.support.labels import in_order


def _price_rows(prices: Any, goods: tuple[str, ...]) -> Array:
    if isinstance(prices, pd.DataFrame | str) or hasattr(prices, "__fspath__"):
        return read_prices(prices, goods)
    return table("prices", in_order("prices", prices, goods), len(goods))


def _per_good(name: str, given: Any, goods: tuple[str, ...]) -> Array:
    if not hasattr(given, "keys"):
        return vector(name, given, len(goods))
    named = {str(good): value for good, value in dict(given).items()}
    for good in [*named, *goods]:
        if good not in goods or good not in named:
            problem = (
                f'there is no good "{good}". {suggest(good, goods)}' if good in named else f'add the good "{good}"'
            )
            raise InputError(problem, name)
    return vector(name, [named[good] for good in goods])


def bounds(
    observations: Observations, prices: Any, *, baseline: Any = None, slack: float | None = None
) -> pd.DataFrame:
    """Return the demand, and change in surplus from ``baseline``, that any rational buyer could show.

    There is a row per row of ``prices`` and good; a bound is infinite where the data set none. ``baseline``
    defaults to the last observed prices, and ``slack``, in money, to the least that the data need.
    """
    goods = observations.goods or ()
    rows, limits = _price_rows(prices, goods), Bounds(observations, slack)
    before = observations.prices[-1] if baseline is None else _per_good("baseline", baseline, goods)
    found = _long_table(rows, goods)
    quantities = np.array([limits.demand(row) for row in rows]).reshape(len(rows), 2, len(goods))
    surpluses = np.array([limits.surplus_change(before, row) for row in rows]).reshape(len(rows), 2)
    for side, name in enumerate(("lower", "upper")):
        found[f"quantity_{name}"] = quantities[:, side].ravel()
    for side, name in enumerate(("lower", "upper")):
        found[f"surplus_change_{name}"] = np.repeat(surpluses[:, side], len(goods))
    return found


def _long_table(rows: Array, goods: tuple[str, ...]) -> pd.DataFrame:
    cases = np.repeat(np.arange(1, len(rows) + 1), len(goods))
    return pd.DataFrame({"case": cases, "good": list(goods) * len(rows), "price": rows.ravel()})


def _history(twin: Agent, observations: Observations | None) -> Observations:
    if not isinstance(twin, Buyer):
        raise InputError(f"this needs the twin of a buyer, not {twin!r:.60}")
    if observations is not None:
        return observations
    if not isinstance(twin, DemandTwin):
        raise InputError("only a Demand twin, as `revpref learn` saves, keeps its data. For others pass observations=.")
    return twin.observations


def _outside(rows: Array, seen: Observations) -> Array:
    least, most = seen.prices.min(axis=0), seen.prices.max(axis=0)
    outside = (rows < least) | (rows > most)
    for row, good in np.argwhere(outside)[:1]:
        others = f", as are {outside.sum() - 1} more" if outside.sum() > 1 else ""
        warn(
            f"the price {rows[row, good]:g} of {(seen.goods or ())[good]} is outside the observed range, "
            f"{least[good]:g} to {most[good]:g}{others}. Predictions there are extrapolation."
        )
    return outside


def predict(
    twin: Agent,
    prices: Any,
    *,
    baseline: Any = None,
    slack: float | None = None,
    observations: Observations | None = None,
) -> pd.DataFrame:
    """Return the twin's demand and change in consumer surplus at new prices, each beside its ``bounds``."""
    seen = _history(twin, observations)
    rows = _price_rows(prices, goods_of(twin))
    before = seen.prices[-1] if baseline is None else _per_good("baseline", baseline, goods_of(twin))
    found = bounds(seen, rows, baseline=before, slack=slack)
    all_prices = np.vstack([before, rows])
    choices = twin.respond(all_prices)
    if isinstance(twin, DemandTwin):
        surpluses = twin.surplus.value(all_prices)
    else:
        surpluses = model_of(twin).level(choices) - row_dots(all_prices, choices)
    found.insert(3, "quantity", choices[1:].ravel())
    found.insert(6, "surplus_change", np.repeat(surpluses[1:] - surpluses[0], rows.shape[1]))
    excess = np.maximum(found["quantity_lower"] - found["quantity"], found["quantity"] - found["quantity_upper"])
    if strays := np.sum(excess > 0.05 * np.tile(np.abs(seen.choices).mean(axis=0), len(rows))):
        warn(
            f"{strays} of {len(found)} predicted quantities lie well outside their bounds. Unless the data are few "
            "and noisy, trust the bounds."
        )
    if baseline is not None:
        _outside(before[None], seen)
    found["extrapolated"] = _outside(rows, seen).ravel()
    return found


def price(
    twin: Agent, costs: Any = 0.0, *, low: Any = None, high: Any = None, observations: Observations | None = None
) -> pd.DataFrame:
    """Return the most profitable prices found for unit ``costs``, by default within the observed range."""
    seen, goods = _history(twin, observations), goods_of(twin)
    stakes = _per_good("costs", costs, goods)
    lower = seen.prices.min(axis=0) if low is None else _per_good("low", low, goods)
    upper = seen.prices.max(axis=0) if high is None else _per_good("high", high, goods)
    for good in np.flatnonzero((lower > upper) | (stakes > upper)):
        if lower[good] > upper[good]:
            raise InputError(
                f"{goods[good]} would lie from {lower[good]:g} to {upper[good]:g}. Give both low and high."
            )
        warn(
            f"{goods[good]} costs more than its highest allowed price, {upper[good]:g}, so it loses money. Raise high."
        )
    best = best_prices(twin, stakes, price_box(lower, upper, None, goods), np.random.default_rng(0), seen.prices).prices
    _outside(best[None], seen)
    sold, near = twin.respond(best), 1e-9 * (upper - lower)
    limit = np.where(best >= upper - near, "high", np.where(best <= lower + near, "low", ""))
    limit = np.where(lower == upper, "fixed", limit)
    columns = {"good": goods, "cost": stakes, "price": best, "quantity": sold, "profit": (best - stakes) * sold}
    return pd.DataFrame(columns | {"at_limit": limit})
