"""A study's scores in a few small tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

HEADLINE = ["gradient_rmse", "miss_rate", "miss_rate_upper", "response_rmse", "value_rmse"]
_PAYOFFS = ["payoff", "best_payoff", "untolled_payoff", "regret", "cumulative_regret", "best_payoff_proven"]
_THEORY = [
    "miss_rate_bound", "certified_miss_rate", "theorem_size", "needed_size", "needed_size_lower", "needed_size_upper",
    "stability", "stability_bound", "excess_risk", "excess_risk_bound", "risk", "oracle_bound", "piece_error",
    "approximation_error", "optimization_error", "estimation_error",
]  # fmt: skip
_RIVALRY = ["final_payoff", "nash_payoff", "joint_payoff", "nash_gap", "collusion", "nash_verified"]
_SAME_BENCHMARK = 1e-3
TWINS, LAST_ROUND = "Twins against the truth", "The principal's last round"
RIVALS, RIVALS_PRICES = "Rivals' payoffs", "Rivals' prices"


def figure_text(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return "" if value is pd.NA else str(value)
    if not np.isfinite(value):
        return "" if np.isnan(value) else "unbounded"
    return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e12 else f"{value:.4g}"


def setting_text(values: Mapping[str, Any], vary: list[str], between: str = ", ") -> str:
    """Name a setting, such as "noise = 0.1", by as little of each varied key as tells it from the others."""

    def short(key: str) -> str:
        endings = (".".join(key.split(".")[start:]) for start in reversed(range(key.count(".") + 1)))
        unique = (end for end in endings if sum(f".{other}".endswith(f".{end}") for other in vary) == 1)
        return next((end for end in unique if not end.isdecimal()), key)

    texts = {key: f"{value:.12g}" if isinstance(value, float) else str(value) for key, value in values.items()}
    return between.join(f"{short(key)} = {text:.60}" if key in vary else f"{text:.40}" for key, text in texts.items())


def final_scores(scores: pd.DataFrame, vary: list[str], metrics: list[str]) -> pd.DataFrame:
    """Return the mean over replications at each learner's last scored round."""
    keys = [*vary, "principal", "learner"]
    chosen = scores[scores["metric"].isin(metrics)]
    last = chosen[chosen["round"] == chosen.groupby(keys, observed=True)["round"].transform("max")]
    means = (
        last.groupby([*keys, "round", "metric"], observed=True, sort=False)["value"]
        .mean()
        .unstack("metric", sort=False)
    )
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
