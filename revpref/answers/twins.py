"""A twin for each group of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from revpref.answers.groups import Data, KindName, Names, sales_of
from revpref.answers.notices import Notices
from revpref.consumers.bounds import warn_of_budgets
from revpref.consumers.learning import are_consumers, learn_consumers, refuse_buyers_options
from revpref.core.agents.base import Agent
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.retail.learner import Demand, check_sales, learn_together
from revpref.retail.twin import DemandTwin
from revpref.support.display import Status
from revpref.support.errors import InputError, RevprefError, warn
from revpref.support.options import checked
from revpref.tables.sales import Group, Sales


@checked
def learn(
    data: Data | Mapping[str, Observations],
    *,
    covariates: Names = None,
    pool: bool = False,
    trend: bool = False,
    season: float | None = None,
    last_prices: bool = False,
    half_life: float | None = 0.3,
    mean: bool = False,
    costs: str | None = None,
    kind: KindName = None,
    **layout: Any,
) -> dict[str, Agent]:
    """Learn a ``Demand`` twin for each group of a table, such as each store.

    Parameters
    ----------
    data : DataFrame, path, or dict of Observations
        Prices and quantities by round. Observations have no dates, so their last rounds are taken to coincide.
    covariates : list of str, optional
        Columns that say what else moved demand; see ``read``. ``twin.given`` sets their values.
    pool : bool
        The groups share their slopes and keep their own levels, so that one with few rounds borrows from the rest.
    trend, season, last_prices, half_life
        As for ``rp.learners.Demand``.
    mean : bool
        The twins answer with mean sales. By default they answer with a typical round's, which is the better
        forecast of any one round. ``price``, ``tax`` and ``elasticities`` use the mean either way.
    costs : str, optional
        The column of unit costs; "cost" also finds cost_tea, cost_jam and so on. ``price`` then uses the last ones.
    kind : {"buyer", "consumer"}, optional
        "consumer" says that each round's spending is a budget, and learns with ``Utility``. Without a kind,
        the groups are buyers, and a warning says if their spending looks like a fixed budget.
    **layout
        How the table is laid out; see ``read``.

    Returns
    -------
    dict of str to Buyer or Consumer
        Keyed as ``read`` is. A group that cannot be learned is left out, with a warning.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sales = pd.DataFrame({"store": [1, 2] * 30, "week": np.arange(60) // 2, "p_tea": rng.uniform(2, 3, 60)})
    >>> sales["deal"] = rng.integers(2, size=60)
    >>> sales["q_tea"] = 100 * sales.store * np.exp(-sales.p_tea) * 2**sales.deal
    >>> twins = rp.analysis.learn(sales, by="store", covariates=["deal"], pool=True)
    >>> round(twins["2"].given({"deal": 1}).respond([2.5])[0])
    33
    """
    if kind == "consumer" or (kind is None and are_consumers(data)):
        refuse_buyers_options(locals())
        return learn_consumers(
            data if isinstance(data, Mapping) else sales_of(data, layout).groups, layout.get("by"), pool
        )
    learner = Demand(trend=trend, season=season, last_prices=last_prices, half_life=half_life, mean=mean)
    if isinstance(data, Mapping):
        if layout or covariates or costs:
            raise InputError("observations are already read. Give their covariates to rp.Observations.")
        sales = _as_sales(data)
    else:
        sales = sales_of(data, layout, in_time=True, covariates=covariates, costs=costs)
    if kind is None and not isinstance(data, Mapping):
        warn_of_budgets(sales.groups)
    twins, problems = learn_groups(sales, learner, pool)
    messages = [
        f"{sales.source.by or 'group'} {name}: {problem}" if name else problem for name, problem in problems.items()
    ]
    if not twins:
        raise InputError(messages[0])
    for message in messages:
        warn(message)
    return dict(twins)


def learn_groups(sales: Sales, learner: Demand, pool: bool) -> tuple[dict[str, DemandTwin], dict[str, str]]:
    """Return each group's twin, and for the groups that have none, the reason."""
    twins, problems, usable = {}, {}, []
    for group in sales.groups:
        try:
            if group.problem:
                raise InputError(group.problem)
            check_sales(group.observations)
            usable.append(group)
        except InputError as error:
            problems[group.name] = str(error)
    batches: Sequence[list[Group]] = [usable] if pool and usable else [[group] for group in usable]
    with Status() as status, Notices(sales.source.by or "group") as notices:
        for done, batch in enumerate(batches):
            status(f"Learning {len(batch):,} groups together" if pool else f"Group {done + 1:,} of {len(batches):,}")
            try:
                with notices.of("" if pool else batch[0].name):
                    found = learn_together(
                        learner, [group.observations for group in batch], [group.times for group in batch]
                    )
            except RevprefError as error:
                if pool:
                    raise
                problems[batch[0].name] = str(error)
                continue
            for group, twin in zip(batch, found):
                twin.source = replace(sales.source, group=group.name, costs=group.costs, rounds=group.rounds.tolist())
                twins[group.name] = twin
    return twins, problems


def _as_sales(stores: Mapping[str, Observations]) -> Sales:
    if not stores or not all(
        isinstance(seen, Observations) and seen.kind == "buyer" and len(seen) and seen.counted is None
        for seen in stores.values()
    ):
        raise InputError("should be a table, a file's path, or a buyer's Observations for each group", "data")
    longest, groups = max(map(len, stores.values())), []
    for name, seen in stores.items():
        times = np.arange(longest - len(seen), longest) + 1.0
        rounds = times.astype(int).astype(str).astype(object)
        prices = np.where(on_sale(seen), seen.prices, 0.0)
        groups.append(
            Group(str(name), rounds, seen.goods or (), prices, seen.choices, None, times, covariates_of(seen))
        )
    return Sales(groups, [], None)
