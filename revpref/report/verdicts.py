"""What a study found, in a few sentences. Settings are never averaged, since a mean could hide a harm."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.report.estimates import groups
from revpref.report.summary import LAST_ROUND, RIVALS, TWINS, figure_text, setting_text

_MOST_CLAUSES = 4
_MOST_RANKED = 8
_CLEARLY_WORSE = 1 + 1e-6


def verdict(tables: dict[str, pd.DataFrame], manifest: dict[str, Any]) -> str:
    vary, sentences = list(manifest["vary"]), list[str]()
    payoffs = tables.get(LAST_ROUND, pd.DataFrame({"principal": []}))
    if RIVALS in tables:
        sentences += _on_rivals(tables[RIVALS], vary)
        payoffs = payoffs[~payoffs["principal"].isin(tables[RIVALS]["principal"])]
    # Random and fixed tolls are scored too, but a study that has no others is about its learners.
    blind = payoffs["principal"].isin(manifest.get("blind_principals", ()))
    if len(payoffs) and not (blind.all() and "untolled_payoff" in payoffs and TWINS in tables):
        racing = payoffs["principal"].nunique() > 1 and "cumulative_regret" in payoffs
        sentences += _on_race(payoffs, vary) if racing else _on_payoffs(payoffs.to_dict("records"), vary)
        sentences += _on_harms((payoffs if blind.all() else payoffs[~blind]).to_dict("records"), vary)
    if not sentences:
        sentences = _on_twins(tables[TWINS], vary) if TWINS in tables else ["No twin was scored."]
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


def _on_rivals(rivals: pd.DataFrame, vary: list[str]) -> list[str]:
    # Those that share a world share its index of collusion.
    worlds = groups(rivals.assign(world=rivals["collusion"].map(repr)), [*vary, "world"])
    shown, closing = _extremes(worlds, [world["nash_gap"].max() for _, world in worlds], "that distance")
    sentences = []
    for setting, world in shown:
        gap, collusion = world["nash_gap"].max(), world["collusion"].iloc[0]
        distance = f"within {gap:.1%} of" if pd.notna(gap) else "at an unknown distance from"
        index = f", with a collusion index of {collusion:.2f}" if pd.notna(collusion) else ""
        sentences.append(
            f"On average{_where(setting, vary)}, {' and '.join(world['principal'])} ended {distance} the Nash "
            f"prices{index}."
        )
    if rivals["collusion"].notna().any():
        closing.append(
            "The index is 0 at the Nash payoffs and 1 at those of the joint-profit prices, which are the best local "
            "ones found."
        )
    if (rivals["nash"] != "verified").any():
        closing.append("In some runs best responses did not come to rest, so their Nash prices are unverified.")
    return sentences + closing


def _on_race(payoffs: pd.DataFrame, vary: list[str]) -> list[str]:
    if "rank" not in payoffs or payoffs["rank"].isna().any():
        caveat = "The principals' agents, costs or limits differ, so their regrets cannot be ranked."
        return [*_on_payoffs(payoffs.to_dict("records"), vary), caveat]
    races = [
        (setting, group.sort_values("cumulative_regret", kind="stable").to_dict("records"))
        for setting, group in groups(payoffs, vary)
    ]
    shown, closing = _extremes(races, [rows[0]["cumulative_regret"] for _, rows in races], "the least regret")
    sentences = []
    for setting, rows in shown:
        ranking = ", ".join(
            f"{row['principal']} {figure_text(row['cumulative_regret'])}" for row in rows[:_MOST_RANKED]
        )
        more = ", ..." * (len(rows) > _MOST_RANKED)
        sentences.append(
            f"After {rows[0]['round']} rounds{_where(setting, vary)}, mean cumulative regret, least first: "
            f"{ranking}{more}."
        )
    if closing:
        closing.append(f"Who has the least: {_tally(rows[0]['principal'] for _, rows in races)}.")
    if "optimum" in payoffs and (payoffs["optimum"] != "global").any():
        closing.append("Regret is against the best prices found with the truth known (a local optimum).")
    return sentences + closing


def _tally(winners: Iterable[str]) -> str:
    return ", ".join(f"{name} in {count}" for name, count in Counter(winners).most_common())


def _on_payoffs(rows: list[Any], vary: list[str]) -> list[str]:
    shown, closing = _extremes(rows, [row.get("best_payoff", np.nan) - row["payoff"] for row in rows], "regret")
    return [_on_payoff(row, vary) for row in shown] + closing


def _on_harms(rows: list[Any], vary: list[str]) -> list[str]:
    # Facing traffic, a payoff is minus the total travel time.
    harmed = [row for row in rows if -row["payoff"] > -_CLEARLY_WORSE * row.get("untolled_payoff", np.nan)]
    cases = "; ".join(f"{row['principal']}{_where(row, vary)}" for row in harmed[:_MOST_CLAUSES])
    more = "; ..." * (len(harmed) > _MOST_CLAUSES)
    which = f" in {len(harmed)} of {len(rows)} cases ({cases}{more})" if len(rows) > 1 else ""
    return [f"The tolls made traffic worse{which}."] if harmed else []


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
        for _, group in groups(twins, [*vary, "principal"])
    ]
    shown, closing = _extremes(ranked, [rows[0]["response_rmse"] for rows in ranked], "that error")
    sentences = []
    for best, *others in shown:
        rival = "".join(f", against {figure_text(row['response_rmse'])} for {row['learner']}" for row in others[:1])
        sentences.append(
            f"After {best['round']} rounds with {best['principal']}{_where(best, vary).replace('with', 'and', 1)}, the "
            f"choices that {best['learner']} predicts have an RMS error of {figure_text(best['response_rmse'])}{rival}."
        )
    if closing and twins["learner"].nunique() > 1:
        closing.append(f"Who predicts best: {_tally(rows[0]['learner'] for rows in ranked)}.")
    return sentences + closing
