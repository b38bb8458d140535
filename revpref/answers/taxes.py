"""What a tax raises, and what it costs buyers beyond that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.notices import for_each
from revpref.answers.outlook import Confidence, Outlook, half_width, sales, surplus_changes, with_interval
from revpref.answers.ranges import extrapolated
from revpref.core.agents.base import Agent
from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import checked

_NODES = 32
_ASSUMED = "Buyers pay the whole tax, and sellers' lost margins are not part of the deadweight loss."


@checked
def tax(
    twin: Agent | Mapping[str, Agent],
    rates: Any,
    *,
    per_unit: bool = False,
    baseline: Any = None,
    covariates: Any = None,
    confidence: Confidence = 0.9,
    observations: Observations | None = None,
) -> pd.DataFrame:
    """Return mean sales under a tax, its revenue, the change in consumer surplus and the deadweight loss, per round.

    Buyers pay the whole tax. The deadweight loss is the surplus that they lose beyond the revenue.

    Parameters
    ----------
    twin : Buyer, or dict of them
        What a learner returned. Twins by group, as from ``learn``, add a first column, ``group``.
    rates : number, array or mapping
        The tax as a share of the price, so that 0.1 is 10%. A negative one is a subsidy. Goods that a mapping leaves
        out are not taxed.
    per_unit : bool
        The rates are money per unit instead.
    baseline : number, array or mapping, optional
        The prices before tax; by default each good's last.
    covariates : mapping, DataFrame or path, optional
        Their values. A warning names any that are left out, and says what was assumed.
    confidence : float
        How often an interval should hold the truth.
    observations : Observations, optional
        The rounds that set the last prices and their range. A ``Demand`` twin brings its own.

    Returns
    -------
    DataFrame
        A row per ``good``: ``rate``, ``current_price``, ``price``, ``current_quantity``, ``quantity``, ``revenue``,
        ``surplus_change``, ``deadweight_loss`` and ``extrapolated``. The money columns add up over goods, and
        ``total_revenue``, ``total_surplus_change`` and ``total_deadweight_loss`` repeat their sums. These and the
        quantity have intervals, in columns that end in ``_lower`` and ``_upper``.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Quadratic([[1]], [10], shape="concave"), goods=["tea"])
    >>> found = rp.analysis.tax(buyer, 0.5, observations=buyer.observe([[7], [4]]))
    >>> found[["quantity", "revenue", "surplus_change", "deadweight_loss"]].round(2).to_dict("records")
    [{'quantity': 4.0, 'revenue': 8.0, 'surplus_change': -10.0, 'deadweight_loss': 2.0}]
    """
    if isinstance(twin, Mapping):
        return for_each(tax, locals())
    outlook = Outlook(twin, observations)
    seen, goods, before = outlook.seen, outlook.goods, outlook.current(baseline)
    if rates is None:
        raise InputError("give the tax as a share of the price, such as 0.1", "rates")
    rates = outlook.per_good("rates", rates, np.zeros(len(goods)))
    listed = np.isfinite(before)
    levy = np.where(listed, rates if per_unit else rates * np.where(listed, before, 0.0), 0.0)
    if np.any(before + levy < 0):
        raise InputError(f"would make the price of {goods[np.argmin(before + levy)]} negative", "rates")
    outlook.expect(covariates)
    outlook.notes.append(_ASSUMED)

    # Each good's part of the lost surplus is its tax times its mean sales, as all prices rise in a straight line.
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    rows = before + np.r_[0, (nodes + 1) / 2, 1][:, None] * levy
    buyer = outlook.buyer()
    sold, errors = sales(buyer, rows, seen), outlook.sales_errors(rows)

    def revenue(path: Array) -> Array:
        return levy * path[..., -1, :]

    def surplus_change(path: Array) -> Array:
        return -levy * (weights / 2 @ path[..., 1:-1, :])

    parts = surplus_change(sold)  # Quadrature is inexact where demand has a kink, so the sum is set right.
    missed = surplus_changes(buyer, before, rows[-1:], seen)[0] - parts.sum()
    sold[1:-1] *= 1 + missed * np.sign(parts) / (np.abs(parts).sum() or 1.0)
    reach = np.divide(half_width(errors[:, -1], confidence), sold[-1], out=0 * errors[0, -1], where=sold[-1] > 0)
    columns = {"good": goods, "rate": rates, "current_price": np.where(listed, before, np.nan)}
    columns |= {"price": np.where(listed, rows[-1], np.nan), "current_quantity": sold[0], "quantity": sold[-1]}
    columns |= {"quantity_lower": sold[-1] * np.exp(-reach), "quantity_upper": sold[-1] * np.exp(reach)}
    columns |= with_interval("revenue", revenue, sold, errors, confidence)
    columns |= with_interval("surplus_change", surplus_change, sold, errors, confidence)
    columns |= with_interval(
        "deadweight_loss", lambda path: -surplus_change(path) - revenue(path), sold, errors, confidence
    )
    table = pd.DataFrame(columns | {"extrapolated": extrapolated(rows[-1:], seen)[0]})
    return outlook.noted(table[sorted(table, key=lambda name: name.startswith("total_"))])
