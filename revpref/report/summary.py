"""A study's scores in a small table and a sentence."""

from collections import Counter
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
_TWINS, _LAST_ROUND = "Twins against the truth", "The principal's last round"
_MOST_CLAUSES = 4
_CLEARLY_WORSE = 1 + 1e-6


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


def summary_tables(scores: pd.DataFrame, vary: list[str]) -> dict[str, pd.DataFrame]:
    sections = {_TWINS: HEADLINE, _LAST_ROUND: _PAYOFFS, "Checks of the theory": _THEORY}
    tables = {
        title: final_scores(scores, vary, metrics)
        for title, metrics in sections.items()
        if scores["metric"].isin(metrics).any()
    }
    for table in tables.values():
        if "best_payoff_proven" in table:
            table["optimum"] = np.where(table.pop("best_payoff_proven") == 1, "global", "local")
    return tables


def verdict(tables: dict[str, pd.DataFrame], manifest: dict[str, Any]) -> str:
    """Say what the study found. Settings are never averaged, since a mean over them could hide a harm."""
    vary = list(manifest["vary"])
    if _LAST_ROUND in tables:
        sentences = _on_payoffs(tables[_LAST_ROUND].to_dict("records"), vary)
    else:
        sentences = _on_twins(tables[_TWINS], vary) if _TWINS in tables else ["No twin was scored."]
    if failed := len(manifest["failures"]):
        sentences.append(f"{failed} of {manifest['runs']} runs failed and are left out.")
    return " ".join([*sentences, *manifest.get("caveats", ())])


def _where(row: Mapping[Any, Any], vary: list[str]) -> str:
    return f" with {setting_text({key: row[key] for key in vary}, vary)}" if vary else ""


def _extremes(rows: list[Any], badness: list[float], what: str) -> tuple[list[Any], list[str]]:
    """Return the rows to spell out: all if they are few, or else the best and the worst, with a word to say so."""
    if len(rows) <= _MOST_CLAUSES:
        return rows, []
    order = pd.Series(badness).sort_values(kind="stable", na_position="first").index
    return [rows[order[0]], rows[order[-1]]], [f"These are the best and the worst of {len(rows)} cases, by {what}."]


def _on_payoffs(rows: list[Any], vary: list[str]) -> list[str]:
    shown, sentences = _extremes(rows, [row.get("best_payoff", np.nan) - row["payoff"] for row in rows], "regret")
    sentences[:0] = [_on_payoff(row, vary) for row in shown]
    # Facing traffic, a payoff is minus the total travel time.
    harmed = [row for row in rows if -row["payoff"] > -_CLEARLY_WORSE * row.get("untolled_payoff", np.nan)]
    if harmed:
        cases = "; ".join(f"{row['principal']}{_where(row, vary)}" for row in harmed[:_MOST_CLAUSES])
        more = "; ..." * (len(harmed) > _MOST_CLAUSES)
        which = f" in {len(harmed)} of {len(rows)} cases ({cases}{more})" if len(rows) > 1 else ""
        sentences.append(f"The tolls made traffic worse{which}.")
    return sentences


def _on_payoff(row: Mapping[Any, Any], vary: list[str]) -> str:
    start, best = f"In its last round{_where(row, vary)}, {row['principal']}", row.get("best_payoff", np.nan)
    optimum = "best possible" if row.get("optimum") == "global" else "best found with the truth known (a local optimum)"
    if pd.notna(untolled := row.get("untolled_payoff", np.nan)):
        return (
            f"{start} left a total travel time of {figure_text(-row['payoff'])} on average, against "
            f"{figure_text(-untolled)} with no tolls and {figure_text(-best)}, the {optimum}."
        )
    against = f", against {figure_text(best)}, the {optimum}" if pd.notna(best) else ""
    return f"{start} earned {figure_text(row['payoff'])} on average{against}."


def _on_twins(twins: pd.DataFrame, vary: list[str]) -> list[str]:
    ranked = [
        group.sort_values("response_rmse", kind="stable").to_dict("records")
        for _, group in twins.groupby([*vary, "principal"], observed=True, sort=False)
    ]
    shown, closing = _extremes(ranked, [rows[0]["response_rmse"] for rows in ranked], "that error")
    sentences = []
    for best, *others in shown:
        rival = "".join(f", against {figure_text(row['response_rmse'])} for {row['learner']}" for row in others[:1])
        sentences.append(
            f"After {best['round']} rounds with {best['principal']}{_where(best, vary).replace('with', 'and', 1)}, the "
            f"choices that {best['learner']} predicts have an RMS error of {figure_text(best['response_rmse'])}{rival}."
        )
    wins = Counter(rows[0]["learner"] for rows in ranked)
    if closing and len(wins) > 1:
        closing.append(f"Who predicts best: {', '.join(f'{name} in {count}' for name, count in wins.most_common())}.")
    return sentences + closing
