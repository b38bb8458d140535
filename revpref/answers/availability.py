"""Goods that were not on sale. A bundle that holds one could not be had in that round, at any cost."""

from dataclasses import replace

import numpy as np

from revpref.core.observations import Observations, on_sale
from revpref.fitting import fit
from revpref.fitting.results import Fit
from revpref.support.arrays import Array

_TOLERANCE = 1e-9
"""That of ``fit``, which is relative to the data's spread."""


def offered(seen: Observations) -> Array:
    """Return the prices, infinite where a good was not on sale."""
    return np.where(on_sale(seen), seen.prices, np.inf)


def price_range(seen: Observations) -> tuple[Array, Array]:
    """Return each good's lowest and highest price while on sale; both are NaN if it never was."""
    prices = np.where(on_sale(seen), seen.prices, np.nan)
    return np.fmin.reduce(prices), np.fmax.reduce(prices)


def with_fees(prices: Array, choices: Array, available: Array) -> tuple[Array, Array]:
    """Return finite prices and choices with the same revealed preferences as where some goods are out of reach.

    A high price would have to grow as the smallest purchase shrinks. Instead, each such good gets a second
    column, which charges a flat fee for buying any of it in a round when it was not on sale. No round pays
    a fee for its own choice. The fee is above any round's spending, and above all that the other steps of a
    cycle could save, so no violation of GARP or of quasi-linearity includes it.
    """
    if available.all():
        return prices, choices
    usual = np.sum(prices * available, axis=0) / np.maximum(available.sum(axis=0), 1)
    prices, gapped = np.where(available, prices, usual), ~available.all(axis=0)
    fee = 2 * np.sum(np.abs(prices) @ choices.max(axis=0)) or 1.0
    return np.hstack([prices, fee * ~available[:, gapped]]), np.hstack([choices, choices[:, gapped] > 0])


def concave_fit(prices: Array, choices: Array, available: Array) -> Fit:
    """Fit a quasi-linear buyer. The fees widen neither the tolerance nor the margin's rounding error."""
    if available.all():
        return fit(choices, prices, shape="concave", progress=False)
    goods = prices.shape[1]
    prices, choices = with_fees(prices, choices, available)
    scales = prices.std(axis=0) * choices.std(axis=0)
    tolerance = _TOLERANCE * scales[:goods].sum() / (scales.sum() or 1.0)
    found = fit(choices, prices, shape="concave", tolerance=float(tolerance), progress=False)
    if found.cycle is None:
        return found
    cycle = np.array(found.cycle)
    steps = (np.roll(choices[cycle], turn, axis=0) - choices[cycle] for turn in (1, -1))
    return replace(found, margin=min(float(np.sum(prices[cycle] * step)) for step in steps) / len(cycle))
