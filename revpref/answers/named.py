"""Prices, costs and assortments as users give them. Whatever has labels is matched to the goods by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.core.observations import Observations, on_sale
from revpref.support.arrays import Array, table, vector
from revpref.support.errors import InputError
from revpref.support.labels import Matcher, in_order, numbered
from revpref.tables.cells import number
from revpref.tables.plans import Sheet
from revpref.tables.sales import Source


def sheet_of(given: Any) -> Sheet | None:
    """Return a DataFrame or a file as a sheet, and None for anything else."""
    if isinstance(given, pd.DataFrame | str) or hasattr(given, "__fspath__"):
        return Sheet(given)
    return given if isinstance(given, Sheet) else None


def is_by_name(given: Any) -> bool:
    """Say whether values come under their goods' names, and not in order."""
    return isinstance(given, Mapping) or (isinstance(given, pd.Series) and given.index.inferred_type == "string")


def per_good(
    name: str, given: Any, goods: tuple[str, ...], defaults: Array | None = None, origin: Source | None = None
) -> Array:
    """Return a number per good. Labelled input may leave out a good whose default is not NaN."""
    defaults = np.full(len(goods), np.nan) if defaults is None else defaults
    if given is None:
        return defaults
    if (sheet := sheet_of(given)) and not (isinstance(given, str) and np.isfinite(number(given, "."))):
        prefix = {"costs": "cost", "rates": "rate"}.get(name, "p")
        if len(rows := sheet.plan(goods, origin or Source(), (prefix,)).numbers(prefix, defaults)) != 1:
            raise InputError(f"has {len(rows)} rows or rounds, but takes one. Keep the one you mean.", name)
        return _complete(name, rows[0], goods)
    if not hasattr(given, "keys"):
        return vector(name, given, len(goods))
    places = Matcher(goods).places(name, given.keys())
    values = defaults.copy()
    if len(set(places)) < len(places):
        raise InputError("names a good twice. Keep one.", name)
    if places:
        values[places] = vector(name, [value for _, value in given.items()])
    return _complete(name, values, goods)


def _complete(name: str, values: Array, goods: tuple[str, ...]) -> Array:
    if np.isnan(values).any():
        raise InputError(f'add the good "{goods[np.isnan(values).argmax()]}"', name)
    return values


def assortment(available: Any, goods: tuple[str, ...]) -> Array:
    """Return which goods are on sale, from their names or from marks: one row, or a row per case."""
    if available is None:
        return np.ones((1, len(goods)), bool)
    names = [available] if isinstance(available, str) else available
    if isinstance(names, list | tuple | set | pd.Index) and all(isinstance(name, str) for name in names):
        return np.isin(np.arange(len(goods)), Matcher(goods).places("available", names))[None]
    if hasattr(available, "keys") and not isinstance(available, pd.DataFrame):
        available = [per_good("available", available, goods, np.ones(len(goods)))]
    marks = table("available", in_order("available", available, goods), len(goods))
    if not np.isin(marks, (0, 1)).all():
        raise InputError("must hold the names of goods, or True or False for each", "available")
    return marks.astype(bool)


def price_rows(prices: Any, goods: tuple[str, ...], available: Any = None, origin: Source | None = None) -> Array:
    """Return a row per case, with an infinite price for each good that is not on sale."""
    on_offer = assortment(available, goods)
    defaults = np.where(on_offer.any(axis=0), np.nan, 0.0)
    if sheet := sheet_of(prices):
        rows = sheet.plan(goods, origin or Source()).numbers("p", defaults)
        rows[np.isnan(rows)] = np.inf  # As in the sales, a good with no row is not on sale.
    elif isinstance(prices, dict) or (isinstance(prices, pd.Series) and prices.index.inferred_type == "string"):
        rows = per_good("prices", prices, goods, defaults)[None]
    else:
        rows = table("prices", in_order("prices", prices, goods), len(goods))
    if len(on_offer) not in (1, len(rows)):
        raise InputError(f"has {len(on_offer)} rows, and prices {len(rows)}; give one, or as many", "available")
    return np.where(on_offer, rows, np.inf)


def aligned(seen: Observations, goods: tuple[str, ...]) -> Observations:
    """Return the observations with their columns in a twin's order. Goods that were only numbered take names."""
    own, unnamed = seen.goods or (), numbered(len(goods))
    if len(own) != len(goods):
        raise InputError(f"has {len(own)} goods, and the twin {len(goods)}", "observations")
    if set(own) != set(goods) and unnamed in (own, goods):
        order, goods = list(range(len(goods))), own if goods == unnamed else goods
    else:
        order = Matcher(own).places("observations", goods)
    prices, choices, available = (part[:, order] for part in (seen.prices, seen.choices, on_sale(seen)))
    return Observations(prices=prices, choices=choices, available=available, kind=seen.kind, goods=goods)
