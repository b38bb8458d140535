"""Demand and welfare at prices that were never posted: forecasts, elasticities, effects and taxes.

Here an infinite price means "not on sale".
"""

from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.data import Data
from revpref.answers.outlook import Confidence, choked, outlook_of
from revpref.answers.twins import for_each_twin
from revpref.core.agents.base import Agent, model_of
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import checked

_NODES = 32
_SORTS = ("ordinary", "lasting", "compensated")
_ASSUMED = "Buyers pay the whole tax, and sellers' lost margins are not part of the deadweight loss."


@for_each_twin
@checked
def predict(
    twin: Any,
    prices: Any,
    *,
    baseline: Any = None,
    slack: float | None = None,
    observations: Data | None = None,
    available: Any = None,
    covariates: Any = None,
    confidence: Confidence = 0.9,
    budget: Any = None,
) -> pd.DataFrame:
    """Return the twin's demand and change in consumer surplus at new prices, each beside its ``bounds``.

    Parameters
    ----------
    twin : Agent, dict of them, or path
        A twin, or any buyer, consumer or population of buyers. Twins by group, as from ``learn``, add a first
        column, ``group``.
    prices, baseline, slack, available
        As for ``bounds``. A good that is not on sale has no sales, and its buyers turn to the others. A table of
        prices may be laid out as the sales were, with their columns for the group, round, good and covariates.
    observations : DataFrame, path or Observations, optional
        The rounds that set the bounds and the range of prices. A twin from ``learn`` brings its own.
    covariates : mapping, DataFrame or path, optional
        The covariates' values, for all cases or for each. A warning names any that are neither here nor among the
        prices, and says what was assumed.
    confidence : float
        How often a round's sales should fall inside the forecast interval.
    budget : number or array, optional
        For a consumer's twin: one budget, or one per case; by default the last round's. The columns are then those of
        ``budget_bounds``, with the twin's own ``quantity``, ``compensating`` and ``equivalent`` variation. Their
        intervals are in columns that end in ``_interval_lower`` and ``_interval_upper``.

    Returns
    -------
    DataFrame
        The columns of ``bounds``, with ``quantity``, ``surplus_change`` and ``extrapolated``. The last marks a
        price outside its good's observed range, or else every good of a case whose combination was never seen.
        Then come ``mean_quantity``, and one round's interval, from ``forecast_lower`` to ``forecast_upper``.
        A twin of ``Logit`` has no bounds. Its quantities are chances, and the interval is that of the chance.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([12, 9]), goods=["tea", "jam"])
    >>> twin = rp.learners.Demand().learn(buyer.observe(np.random.default_rng(0).uniform(2, 5, (60, 2))))
    >>> rp.analysis.predict(twin, {"jam": 3, "tea": 4})[["good", "quantity"]].round().to_dict("records")
    [{'good': 'tea', 'quantity': 2.0}, {'good': 'jam', 'quantity': 2.0}]
    """
    outlook = outlook_of(twin, observations, for_consumers=True)
    return outlook.forecast(
        prices, baseline, budget, confidence, slack=slack, available=available, covariates=covariates
    )


@for_each_twin
@checked
def elasticities(
    twin: Any,
    *,
    confidence: Confidence = 0.9,
    baseline: Any = None,
    covariates: Any = None,
    observations: Data | None = None,
    budget: Any = None,
) -> pd.DataFrame:
    """Return the percentage change in each good's mean sales for a rise of 1% in each price.

    Prices that were set in response to demand bias the result, unless the twin was learned with instruments.

    Parameters
    ----------
    twin : Agent, dict of them, or path
        A twin, or any buyer, consumer or population of buyers. Twins by group, as from ``learn``, add a first
        column, ``group``.
    confidence : float
        How often an interval should hold the truth.
    baseline : number, array or mapping, optional
        The prices at which to measure; by default each good's median.
    covariates : mapping, DataFrame or path, optional
        Their values; by default the usual ones, which ``attrs["notes"]`` states.
    observations : DataFrame, path or Observations, optional
        The rounds that set the prices. A twin from ``learn`` brings its own.
    budget : float, optional
        For a consumer: the budget at which to measure; by default the median one seen.

    Returns
    -------
    DataFrame
        A row per ``good`` and ``price_of``, with the ``elasticity`` and its interval from ``lower`` to ``upper``.
        ``identified`` is false where the data hold too little to tell, so that the prior and the other goods are
        speaking. ``table.pivot(index="good", columns="price_of", values="elasticity")`` is the matrix.
        ``lasting`` is the elasticity of a change that is kept, which differs only if the twin learned the effect of
        last prices; its interval is from ``lasting_lower`` to ``lasting_upper``. ``compensated`` holds the buyers as
        well off as before, which makes no difference to a buyer without a budget; its interval is from
        ``compensated_lower`` to ``compensated_upper``. A consumer also has rows whose ``price_of`` is "budget".

    Examples
    --------
    >>> prices = np.random.default_rng(0).uniform(2, 3, 60)
    >>> twin = rp.analysis.learn(pd.DataFrame({"p_tea": prices, "q_tea": 60 / prices**2}))[""]
    >>> rp.analysis.elasticities(twin)[["good", "price_of", "elasticity", "identified"]].round(1).to_dict("records")
    [{'good': 'tea', 'price_of': 'tea', 'elasticity': -2.0, 'identified': True}]
    """
    outlook = outlook_of(twin, observations, for_consumers=True)
    outlook.spend(budget)
    outlook.expect(covariates, quietly=covariates is None)
    seen, goods = outlook.seen, outlook.goods
    posted = outlook.per_good("baseline", baseline, outlook.span.usual)
    if posted.min() < 0:
        raise InputError("prices must be 0 or more", "baseline")
    if baseline is not None:
        outlook.span.extrapolated(posted[None])
    causes, tables = outlook.elasticity_tables(choked(posted, seen), confidence)
    ordinary, lasting, compensated = (tables.get(name, tables["ordinary"]) + 0.0 for name in _SORTS)
    figures = dict(zip(("elasticity", "lower", "upper"), ordinary)) | {"identified": tables["identified"]}
    figures |= {"lasting": lasting[0], "compensated": compensated[0]}
    for name, (_, lower, upper) in (("lasting", lasting), ("compensated", compensated)):
        figures |= {f"{name}_lower": lower, f"{name}_upper": upper}
    columns = {"good": np.repeat(goods, len(causes)), "price_of": np.tile(causes, len(goods))}
    return outlook.noted(pd.DataFrame(columns | {name: table.ravel() for name, table in figures.items()}))


@for_each_twin
@checked
def effects(twin: Any, *, confidence: Confidence = 0.9) -> pd.DataFrame:
    """Return how much each covariate lifts each good's mean sales, and what that is worth in money.

    The step is one unit of a number, or from a base category to another. The base is "none" or "no" if there is such a
    category, and otherwise the first; the notes name it. A trend's step is one round. A covariate that each good has
    for itself moves for that good alone. All else is at its usual value, and prices at their medians.

    Parameters
    ----------
    twin : Agent, dict of them, or path
        A twin of ``Demand``, ``Logit`` or ``Utility``. Twins by group add a first column, ``group``.
    confidence : float
        How often an interval should hold the truth.

    Returns
    -------
    DataFrame
        A row per ``effect`` and ``good``. The ``estimate`` is the rise in sales as a share, so 0.5 for half as much
        again, from ``lower`` to ``upper``. ``in_money`` is the cut in the good's price that would do as much, at the
        present slope of log sales, from ``in_money_lower`` to ``in_money_upper``. For a twin of ``Logit`` it is the
        willingness to pay for the step: for minutes of travel, minus the value of time. A consumer's
        table ends with the parameters that describe it, such as ``risk_aversion``, in rows whose ``good`` is empty.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sales = pd.DataFrame({"p_tea": rng.uniform(2, 3, 80), "deal": rng.integers(2, size=80)})
    >>> sales["q_tea"] = 100 * np.exp(-sales.p_tea) * 1.5**sales.deal
    >>> found = rp.analysis.effects(rp.analysis.learn(sales, covariates=["deal"]))
    >>> found[["effect", "estimate", "in_money"]].round(1).to_dict("records")
    [{'effect': 'deal', 'estimate': 0.5, 'in_money': 0.4}]
    """
    if isinstance(twin, Agent) and twin.kind == "buyer" and model_of(twin).history is None:
        raise InputError("knows no covariates. Learn a twin with Demand or Logit, and give it some.", "twin")
    outlook = outlook_of(twin, None, for_consumers=True)
    outlook.spend(None)
    outlook.expect(None, quietly=True)
    goods = outlook.goods
    steps, figures = outlook.effects(choked(outlook.span.usual, outlook.seen), confidence)
    columns = {"effect": np.repeat(np.array(steps, str), len(goods)), "good": np.tile(goods, len(steps))}
    names = ["estimate", "lower", "upper", "in_money", "in_money_lower", "in_money_upper"]
    table = pd.DataFrame(columns | {name: figure.ravel() for name, figure in zip(names, figures)})
    if parameters := outlook.parameters(confidence):
        rows = [[name, "", *figure, np.nan, np.nan, np.nan] for name, figure in parameters.items()]
        table = pd.DataFrame([*table.to_numpy().tolist(), *rows], columns=table.columns)
    return outlook.noted(table.dropna(subset="estimate").reset_index(drop=True))


@for_each_twin
@checked
def tax(
    twin: Any,
    rates: Any,
    *,
    per_unit: bool = False,
    baseline: Any = None,
    covariates: Any = None,
    confidence: Confidence = 0.9,
    observations: Data | None = None,
    budget: Any = None,
) -> pd.DataFrame:
    """Return mean sales under a tax, its revenue, the change in consumer surplus and the deadweight loss, per round.

    Buyers pay the whole tax. The deadweight loss is the surplus that they lose beyond the revenue. If the twin
    learned the effect of last prices, the answer is for the rounds after the tax has come in.

    Parameters
    ----------
    twin : Agent, dict of them, or path
        A twin, or any buyer, consumer or population of buyers. Twins by group, as from ``learn``, add a first
        column, ``group``.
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
    observations : DataFrame, path or Observations, optional
        The rounds that set the last prices and their range. A twin from ``learn`` brings its own.
    budget : float, optional
        For a consumer: what it spends, with the tax and without; by default as in the last round.

    Returns
    -------
    DataFrame
        A row per ``good``: ``rate``, ``current_price``, ``price``, ``current_quantity``, ``quantity``, ``revenue``,
        ``surplus_change``, ``deadweight_loss`` and ``extrapolated``. The money columns add up over goods, and
        ``total_revenue``, ``total_surplus_change`` and ``total_deadweight_loss`` repeat their sums. These and the
        quantity have intervals, in columns that end in ``_lower`` and ``_upper``.
        A consumer's change in surplus is its equivalent variation. Its table repeats the ``budget``, and the
        ``compensating`` and ``equivalent`` variation of the whole tax. These have intervals too, and the model-free
        bounds in columns that end in ``_bound_lower`` and ``_bound_upper``.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Quadratic([[1]], [10], shape="concave"), goods=["tea"])
    >>> found = rp.analysis.tax(buyer, 0.5, observations=buyer.observe([[7], [4]]))
    >>> found[["quantity", "revenue", "surplus_change", "deadweight_loss"]].round(2).to_dict("records")
    [{'quantity': 4.0, 'revenue': 8.0, 'surplus_change': -10.0, 'deadweight_loss': 2.0}]
    """
    outlook = outlook_of(twin, observations, for_consumers=True)
    outlook.spend(budget, last=True)
    goods, before = outlook.goods, outlook.current(baseline)
    if rates is None:
        raise InputError("give the tax as a share of the price, such as 0.1", "rates")
    rates = outlook.per_good("rates", rates, np.zeros(len(goods)))
    listed = np.isfinite(before)
    levy = np.where(listed, rates if per_unit else rates * np.where(listed, before, 0.0), 0.0)
    if np.any(before + levy < 0):
        raise InputError(f"would make the price of {goods[np.argmin(before + levy)]} negative", "rates")
    outlook.expect(covariates)
    outlook.sustain()
    outlook.notes.append(_ASSUMED)

    # Each good's part of the lost surplus is its tax times its mean sales, as all prices rise in a straight line.
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    rows = before + np.r_[0, (nodes + 1) / 2, 1][:, None] * levy
    sold, errors = outlook.sales(rows), outlook.sales_errors(rows)

    def revenue(path: Array) -> Array:
        return levy * path[..., -1, :]

    def surplus_change(path: Array) -> Array:
        return -levy * (weights / 2 @ path[..., 1:-1, :])

    # That sum is inexact where demand has a kink, or a budget is held fixed. So it is set right.
    parts = surplus_change(sold)
    per_miss = sold[1:-1] * np.sign(parts) / (np.abs(parts).sum() or 1.0)
    sold[1:-1] += per_miss * (np.diff(outlook.surpluses(0, rows[[0, -1]]))[0] - parts.sum())
    if (surplus_errors := outlook.surplus_errors(before, rows[-1])) is not None:
        errors[:, 1:-1] += per_miss * (surplus_errors - surplus_change(errors).sum(axis=1))[:, None, None]
    columns = {"good": goods, "rate": rates, "current_price": np.where(listed, before, np.nan)}
    columns |= {"price": np.where(listed, rows[-1], np.nan), "current_quantity": sold[0], "quantity": sold[-1]}
    columns["quantity_lower"], columns["quantity_upper"] = outlook.sales_ends(sold[-1], errors[:, -1], confidence)
    columns |= outlook.with_interval("revenue", revenue, sold, errors, confidence)
    columns |= outlook.with_interval("surplus_change", surplus_change, sold, errors, confidence)
    columns |= outlook.with_interval(
        "deadweight_loss", lambda path: -surplus_change(path) - revenue(path), sold, errors, confidence
    )
    table = pd.DataFrame(columns | {"extrapolated": outlook.span.extrapolated(rows[-1:])[0]})
    table = table[sorted(table, key=lambda name: name.startswith("total_"))]
    return outlook.noted(table.assign(**outlook.welfare(before, rows[-1], confidence)))
