"""A study's scores as means over replications, with their intervals, paired differences and rates of convergence."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest

HEADLINE = ["gradient_rmse", "miss_rate", "miss_rate_upper", "response_rmse", "value_rmse"]
_PAYOFFS = ["payoff", "best_payoff", "untolled_payoff", "regret", "cumulative_regret", "settled", "best_payoff_proven"]
_THEORY = [
    "miss_rate_bound", "certified_miss_rate", "theorem_size", "needed_size", "needed_size_lower", "needed_size_upper",
    "stability", "stability_bound", "excess_risk", "excess_risk_bound", "risk", "oracle_bound", "piece_error",
    "approximation_error", "optimization_error", "estimation_error",
]  # fmt: skip
_RIVALRY = ["final_payoff", "nash_payoff", "joint_payoff", "nash_gap", "collusion", "deviation_gain", "nash_verified"]
_SAME_BENCHMARK = 1e-3
TWINS, LAST_ROUND = "Twins against the truth", "The principal's last round"
RIVALS, RIVALS_PRICES = "Rivals' payoffs", "Rivals' prices"
TWIN_ERRORS = ["gradient_rmse", "miss_rate", "response_rmse", "value_rmse"]
PRINCIPALS_SCORES = ["payoff", "regret", "cumulative_regret"]
# Below this share of a curve's largest value, a mean is zero but for rounding, and has no useful logarithm.
NEGLIGIBLE = 1e-12
_OPENING_SHARE = 0.1


def setting_text(values: Mapping[str, Any], vary: list[str], between: str = ", ") -> str:
    """Name a setting, such as "noise = 0.1", by as little of each varied key as tells it from the others."""

    def short(key: str) -> str:
        endings = (".".join(key.split(".")[start:]) for start in reversed(range(key.count(".") + 1)))
        unique = (end for end in endings if sum(f".{other}".endswith(f".{end}") for other in vary) == 1)
        return next((end for end in unique if not end.isdecimal()), key)

    texts = {key: f"{value:.12g}" if isinstance(value, float) else str(value) for key, value in values.items()}
    return between.join(f"{short(key)} = {text:.60}" if key in vary else f"{text:.40}" for key, text in texts.items())


def at_their_ends(scores: pd.DataFrame, vary: list[str]) -> pd.DataFrame:
    """Runs that stop when they settle differ in length. Keep the last of each score, under the mean last round."""
    series = [*vary, "principal", "learner", "metric"]
    last = scores[scores["round"] == scores.groupby([*series, "replication"], observed=True)["round"].transform("max")]
    return last.assign(round=last.groupby(series, observed=True)["round"].transform("mean").round().astype("int64"))


def stops_early(scores: pd.DataFrame) -> bool:
    return bool((scores["metric"] == "settled").any())


def final_scores(scores: pd.DataFrame, vary: list[str], metrics: list[str]) -> pd.DataFrame:
    """Return the mean over replications at each learner's last scored round."""
    keys = [*vary, "principal", "learner"]
    chosen = scores[scores["metric"].isin(metrics)]
    if stops_early(scores):
        chosen = at_their_ends(chosen, vary)
        chosen["round"] = chosen.groupby(keys, observed=True)["round"].transform("max")
    last = chosen[chosen["round"] == chosen.groupby(keys, observed=True)["round"].transform("max")]
    means = last.groupby([*keys, "round", "metric"], observed=True, sort=False)["value"].mean()
    means = means.unstack("metric", sort=False)
    return means[[name for name in metrics if name in means]].reset_index().rename_axis(columns=None)


def rival_prices(scores: pd.DataFrame, vary: list[str]) -> pd.DataFrame:
    """Return the mean final, Nash and joint-profit price of each good that a rival owns."""
    ends = {f"{end}_price_": f"{end}_price" for end in ("final", "nash", "joint")}
    names = {name: start for name in scores["metric"].unique() for start in ends if name.startswith(start)}
    rows = scores[scores["metric"].isin(names)].astype({"metric": str})
    rows = rows.assign(good=[name.removeprefix(names[name]) for name in rows["metric"]])
    keys = [*vary, "principal", "good", rows["metric"].map(names).map(ends)]
    means = rows.groupby(keys, observed=True, sort=False)["value"].mean().unstack("metric", sort=False)
    return means.reset_index().rename_axis(columns=None)


def summary_tables(scores: pd.DataFrame, vary: list[str]) -> dict[str, pd.DataFrame]:
    sections = {TWINS: HEADLINE, LAST_ROUND: _PAYOFFS, RIVALS: _RIVALRY, "Checks of the theory": _THEORY}
    tables = {
        title: final_scores(scores, vary, metrics)
        for title, metrics in sections.items()
        if scores["metric"].isin(metrics).any()
    }
    if (payoffs := tables.get(LAST_ROUND)) is not None:
        if "best_payoff_proven" in payoffs:
            payoffs["optimum"] = np.where(payoffs.pop("best_payoff_proven") == 1, "global", "local")
        if "cumulative_regret" in payoffs and payoffs["principal"].nunique() > 1:
            settings = [payoffs[key] for key in vary] or np.zeros(len(payoffs))
            ranks = payoffs["cumulative_regret"].groupby(settings, observed=True).rank(method="min")
            benchmarks = payoffs.get("best_payoff", pd.Series(0.0, payoffs.index))
            best = benchmarks.groupby(settings, observed=True)
            alike = best.transform("max") - best.transform("min") <= _SAME_BENCHMARK * benchmarks.abs()
            if alike.any():  # Regrets against different best payoffs say nothing of who did better.
                payoffs["rank"] = ranks.where(alike).astype("Int64")
    if (rivals := tables.get(RIVALS)) is not None:
        rivals["nash"] = np.where(rivals.pop("nash_verified") == 1, "verified", "unverified")
        tables |= {RIVALS: rivals.drop(columns=["learner", "round"]), RIVALS_PRICES: rival_prices(scores, vary)}
    return tables


class Mean(NamedTuple):
    value: Any
    lower: Any
    upper: Any


class Rate(NamedTuple):
    """The line log(mean) = intercept + slope.value * log(round), fitted over ``rounds``."""

    slope: Mean
    intercept: float
    rounds: Array


def by_replication(rows: pd.DataFrame, column: str = "value") -> pd.DataFrame:
    """Lay out one series with a row per replication and a column per round."""
    return rows.groupby(["replication", "round"])[column].mean().unstack("round")


def _around(value: Any, error: Any, count: Any, confidence: float) -> Mean:
    half = stdtrit(np.where(count > 1, count - 1, np.nan), (1 + confidence) / 2) * error
    return Mean(value, value - half, value + half)


def mean_of(values: pd.DataFrame | pd.Series, confidence: float) -> Mean:
    """Return the mean of each column with Student's interval."""
    with np.errstate(invalid="ignore"):  # An infinite score has a mean, but no spread.
        return _around(values.mean(), values.sem(), values.count(), confidence)


def rate_of(table: pd.DataFrame, confidence: float) -> Rate | None:
    """Fit a power law to the means, if they are all positive.

    A replication's rounds are not independent of one another, so the interval comes from leaving out each
    replication in turn (the jackknife), and not from the residuals.
    """
    rounds = table.columns.to_numpy(float)
    if len(rounds) and len(rounds) == rounds[-1]:  # Scored in every round, from long before any rate has set in.
        kept = rounds >= _OPENING_SHARE * rounds[-1]
        table, rounds = table.loc[:, kept], rounds[kept]
    means = table.mean().to_numpy()
    if len(rounds) < 2 or not np.isfinite(means).all() or means.min() <= NEGLIGIBLE * np.abs(means).max():
        return None
    centred = np.log(rounds) - np.log(rounds).mean()
    weights = centred / (centred @ centred)
    slope, count = np.log(means) @ weights, len(table)
    others = ((table.sum() - table.fillna(0)) / (table.count() - table.notna())).to_numpy(float)
    error = np.sqrt((count - 1) * np.var(np.log(others) @ weights)) if (others > 0).all() else np.nan
    intercept = np.mean(np.log(means) - slope * np.log(rounds))
    return Rate(_around(slope, error, np.array(count), confidence), intercept, rounds)


def rows_of(scores: pd.DataFrame, metrics: Sequence[str], key: str) -> pd.DataFrame:
    known = list(scores["metric"].unique())
    if unknown := [metric for metric in metrics if metric not in known]:
        raise InputError(f'these results have no metric "{unknown[0]}". {suggest(unknown[0], known)}', key)
    return scores[scores["metric"].isin(metrics)]


def groups(rows: pd.DataFrame, keys: Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Split rows by the values of ``keys``, in the order of their first appearance."""
    if not keys:
        return [({}, rows)]
    return [(dict(zip(keys, values)), group) for values, group in rows.groupby(list(keys), observed=True, sort=False)]


def summarized(
    scores: pd.DataFrame,
    vary: list[str],
    metrics: str | Sequence[str] | None,
    against: str | None,
    at_round: int | None,
    confidence: float,
) -> pd.DataFrame:
    """Return the table that ``Results.summary`` describes."""
    if metrics is None:
        metrics = [name for name in (*TWIN_ERRORS, *PRINCIPALS_SCORES) if (scores["metric"] == name).any()]
    rows = rows_of(scores, [metrics] if isinstance(metrics, str) else metrics, "metrics")
    if ended := at_round is None and stops_early(scores):
        rows = at_their_ends(rows, vary)
    names = [name for name in (*rows["learner"].unique(), *rows["principal"].unique()) if name]
    if against is not None and against not in names:
        raise InputError(f'there is no learner or principal "{against}". {suggest(against, names)}', "against")
    if at_round is not None and at_round not in (scored := rows["round"].unique()):
        nearest = min(scored, key=lambda other: abs(other - at_round), default=None)
        raise InputError(f"no score is for round {at_round}. The nearest scored round is {nearest}.", "round")
    lines = []
    for setting, group in groups(rows if at_round is None else rows[rows["round"] <= at_round], [*vary, "metric"]):
        tables = {(*key.values(),): by_replication(one) for key, one in groups(group, ["principal", "learner"])}
        for (principal, learner), table in tables.items():
            if (last := at_round or table.columns[-1]) not in table:
                continue
            name, baseline = _baseline(tables, principal, learner, against, setting["metric"] in PRINCIPALS_SCORES)
            theirs = baseline.columns[-1] if ended and len(baseline) else last
            differences = table[last] - baseline.get(theirs, np.nan)
            rate = rate_of(table, confidence)
            series = [*(setting[key] for key in vary), principal, learner, last, setting["metric"], table[last].count()]
            slope = rate.slope if rate else Mean(np.nan, np.nan, np.nan)
            lines.append([*series, *mean_of(table[last], confidence), name, *mean_of(differences, confidence), *slope])
    columns = (
        "principal learner round metric replications mean lower upper against difference difference_lower "
        "difference_upper rate rate_lower rate_upper"
    )
    return pd.DataFrame(lines, columns=[*vary, *columns.split()])


def _baseline(
    tables: dict[tuple[str, ...], pd.DataFrame], principal: str, learner: str, against: str | None, of_principals: bool
) -> tuple[str, pd.DataFrame]:
    """Return the name and scores of what a series is compared with; nothing for a baseline itself."""
    # A principal's own scores carry the name of the learner that it consults, which need not match.
    learners = {key[1]: table for key, table in tables.items() if key[0] == principal and not of_principals}
    principals = {key[0]: table for key, table in tables.items() if key[1] == learner or of_principals}
    between_learners = len(learners) > 1 if against is None else against in learners
    itself, rivals = (learner, learners) if between_learners else (principal, principals)
    name = next(iter(rivals)) if against is None else against
    return (name, rivals[name]) if name in rivals and name != itself else ("", pd.DataFrame())
