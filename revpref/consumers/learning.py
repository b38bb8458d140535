"""Learning, scoring and questioning twins of consumers, for the functions that take ``kind="consumer"``."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from revpref.answers.groups import tabulate
from revpref.consumers.afriat import Afriat
from revpref.consumers.agent import Consumer
from revpref.consumers.bounds import budget_bounds
from revpref.consumers.garp import spent
from revpref.consumers.tastes import TasteMix
from revpref.consumers.utility import Utility, pooled_consumers
from revpref.core.agents.base import Agent, goods_of
from revpref.core.learners.base import check_learnable
from revpref.core.observations import Observations, for_goods
from revpref.pages.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.pages.page import Section, page
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError, warn
from revpref.tables.sales import Group, Sales

_BUYERS_OPTIONS = dict.fromkeys(["covariates", "costs", "season", "slack", "available"]) | {
    "trend": False, "last_prices": False, "mean": False, "per_good": False, "half_life": 0.3, "origins": 1,
}  # fmt: skip
_MODELS = (
    "Each model learned from a consumer's first rounds, and predicted the last from their prices and budgets. utility "
    "is the smooth twin, afriat follows every choice, and mean_share ignores prices. The saved twins were then learned "
    "from all rounds."
)
_PARAMETERS = (
    "substitution is the elasticity of substitution: near 0, goods are bought in fixed proportions, and above 1 "
    "spending moves to what is cheap. Where goods are payoffs in states of the world, its inverse is risk_aversion, "
    "and disappointment_aversion is the extra weight on the worse states. subsistence_share is what the needs that "
    "come first cost, as a share of a typical budget; it is 0 where the data show no income effects."
)


def _as_consumer(group: Group) -> Observations:
    """Return a group's rounds as a consumer's, or say in its own labels why ``Utility`` cannot learn from them."""
    if group.problem:
        raise InputError(group.problem)
    if not group.prices.all():
        row, good = np.argwhere(group.prices == 0)[0]
        fault = "is free, so a budget buys any amount" if group.available[row, good] else "is not on sale"
        raise InputError(f'in the round "{group.rounds[row]}", {group.goods[good]} {fault}. Leave that round out.')
    if not (bought := group.quantities.any(axis=1)).all():
        raise InputError(f'the round "{group.rounds[bought.argmin()]}" spends nothing: no budget. Leave it out.')
    return Observations(prices=group.prices, choices=group.quantities, kind="consumer", goods=group.goods)


def are_consumers(data: Any) -> bool:
    return isinstance(data, Mapping) and any(getattr(seen, "kind", None) == "consumer" for seen in data.values())


def refuse_buyers_options(given: Mapping[str, Any]) -> None:
    for name, default in _BUYERS_OPTIONS.items():
        if name in given and given[name] is not default and (default is None or given[name] != default):
            raise InputError("is for buyers, and has no meaning for a consumer. Leave it out.", name)


def _usable(groups: Sequence[Group] | Mapping[str, Any]) -> tuple[dict[str, Observations], dict[str, str]]:
    usable, problems = {}, {}
    for name, group in groups.items() if isinstance(groups, Mapping) else ((group.name, group) for group in groups):
        try:
            seen = _as_consumer(group) if isinstance(group, Group) else group
            check_learnable(Utility(), seen)
            spent(seen)
            usable[str(name)] = seen
        except InputError as error:
            problems[str(name)] = str(error)
    return usable, problems


def learn_consumers(groups: Sequence[Group] | Mapping[str, Any], by: str | None, pool: bool) -> dict[str, Agent]:
    """Return a twin of each group. One that cannot be learned is left out, with a warning."""
    if not groups:
        raise InputError("holds no observations", "data")
    usable, problems = _usable(groups)
    messages = [f"{by or 'group'} {name}: {problem}" if name else problem for name, problem in problems.items()]
    if not usable:
        raise InputError(messages[0])
    for message in messages:
        warn(message)
    return pooled_consumers(usable, pool=pool)


def hold_out_consumers(sales: Sales, by: str | None, pool: bool, share: float) -> pd.DataFrame:
    """Return each model's mean absolute error of the budget shares in each group's last rounds."""
    usable, problems = _usable(sales.groups)
    splits = {name: math.floor((1 - share) * len(seen) + 1e-9) for name, seen in usable.items()}
    pasts = {name: seen[: splits[name]] for name, seen in usable.items() if 0 < splits[name] < len(seen)}
    twins = pooled_consumers(pasts, pool=pool)

    def errors(group: Group) -> Iterator[dict[str, Any]]:
        if group.name not in pasts:
            raise LearningError(f"too few observations: {len(group.rounds)} cannot be split to learn and test on.")
        past, future = pasts[group.name], usable[group.name][splits[group.name] :]
        budgets = spent(future)
        costs = future.prices / budgets[:, None]
        usual = past.prices * past.choices / spent(past)[:, None]
        for model, shares in (
            ("utility", costs * twins[group.name].respond(future.prices, budgets)),  # type: ignore[call-arg]
            ("afriat", costs * Afriat().learn(past).respond(future.prices, budgets)),  # type: ignore[call-arg]
            ("mean_share", usual.mean(axis=0)),
        ):
            yield {"model": model, "error": np.abs(shares - costs * future.choices).mean()}

    groups = [
        replace(group, problem=problems[group.name]) if group.name in problems else group for group in sales.groups
    ]
    return tabulate(replace(sales, groups=groups), by, ["model", "error"], errors)


def parameters_of(twins: Mapping[str, Agent], by: str | None) -> pd.DataFrame:
    table = pd.DataFrame([twin.diagnostics for twin in twins.values()])
    if by:
        table.insert(0, by, list(twins), allow_duplicates=True)
    return table


def history_of(twin: Consumer, given: Observations | None) -> Observations:
    if not isinstance(seen := twin.observations if given is None else given, Observations) or not len(seen):
        raise InputError("are needed for the bounds. Give the rounds that this consumer was seen in.", "observations")
    return for_goods(replace(seen, kind="consumer"), goods_of(twin))


def predict_consumer(twin: Consumer, seen: Observations, rows: Array, budget: Any, before: Array) -> pd.DataFrame:
    """Return the columns of ``budget_bounds``, with the twin's own quantity and variations before their bounds."""
    table = budget_bounds(seen, rows, budget=budget, baseline=before)
    budgets = table["budget"].to_numpy()[:: rows.shape[1]]
    own: dict[str, Any] = {
        "quantity": twin.respond(rows, budgets).ravel(),
        "compensating": [money - _as_good(twin, before, money, after) for after, money in zip(rows, budgets)],
        "equivalent": [_as_good(twin, after, money, before) - money for after, money in zip(rows, budgets)],
    }
    for name, values in own.items():
        table.insert(table.columns.get_loc(f"{name}_lower"), name, np.repeat(values, len(table) // len(values)))
    costs, known = rows / budgets[:, None], seen.prices / spent(seen)[:, None]
    table["extrapolated"] = (
        (costs < (1 - 1e-9) * known.min(axis=0)) | (costs > (1 + 1e-9) * known.max(axis=0))
    ).ravel()
    table.attrs["notes"] = []
    return table


def _as_good(twin: Consumer, prices: Array, budget: float, others: Array) -> float:
    """Return the budget at the prices ``others`` that leaves the twin as well off as ``budget`` at ``prices``."""
    if isinstance(mix := twin.function, TasteMix) and not mix.subsistence.any():
        return float(budget * np.exp(np.diff(mix.log_cost(np.log([prices, others])))[0]))
    chosen = twin.respond(prices, budget)
    level = twin.utility(chosen)

    def lead(money: float) -> float:
        return float(twin.utility(twin.respond(others, money)) - level)

    # The first buys nothing that the budget could not, and the second buys its choice again.
    least = max(budget * float(np.min(others / prices)), float(others @ twin.domain.lower))
    enough = float(others @ chosen)
    if lead(least) >= 0 or lead(enough) <= 0:
        return float(least if lead(least) >= 0 else enough)
    return float(brentq(lead, least, enough, xtol=1e-12 * budget))


def mean_errors(errors: pd.DataFrame) -> pd.DataFrame:
    return errors.groupby("model", sort=False)["error"].mean().reset_index()


def consumer_verdict(errors: pd.DataFrame) -> str:
    means = mean_errors(errors).set_index("model")["error"]
    left_out = f" {errors['problem'].count()} left out; see the problem column." if "problem" in errors else ""
    return (
        f"On the held-out rounds, the twin misses a good's budget share by {means['utility']:.3f} on average, against "
        f"{means['afriat']:.3f} for Afriat's utility and {means['mean_share']:.3f} for the mean share.{left_out}"
    )


def consumer_picture(errors: pd.DataFrame, parameters: pd.DataFrame) -> bytes:
    means = mean_errors(errors)
    elasticities = np.clip(parameters["substitution"].to_numpy(float), 0.01, 100)
    with house_style():
        figure, ((bars, spread),) = panels(1, 2, (5, 3.4))
        bars.bar_label(bars.bar(means["model"], means["error"], color=[COLOURS[0], "#BBBBBB", "#BBBBBB"]), fmt="%.3f")
        bars.set(title="Holdout error", ylabel="mean absolute error of budget shares")
        spread.hist(elasticities, np.geomspace(0.0099, 101, 33), color=COLOURS[0])
        spread.yaxis.get_major_locator().set_params(integer=True)
        spread.set(title="Elasticity of substitution", xlabel="from 0.01 or less to 100 or more", ylabel="consumers")
        log_axis(spread, "x")
        return png(figure)


def consumer_page(source: str, errors: pd.DataFrame, parameters: pd.DataFrame, picture: bytes) -> str:
    sections = [
        Section(heading="How the data were read", items=errors.attrs["reading"]),
        Section(heading="Predicting the last rounds", text=_MODELS, picture=picture),
        Section(heading="Preferences", text=_PARAMETERS, table=parameters),
        Section(heading="Errors", table=errors),
    ]
    return page(f"How well can the choices in {source} be predicted?", consumer_verdict(errors), sections)
