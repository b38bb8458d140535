"""What a study found, in a few sentences, and its report and short form for a notebook."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from revpref.pages.drawing import PICTURES, house_style, png
from revpref.pages.page import Section, figure_text, page
from revpref.studies import plots
from revpref.studies.result_files import read_rows
from revpref.studies.summary import (
    LAST_ROUND,
    RIVALS,
    RIVALS_PRICES,
    TWIN_ERRORS,
    TWINS,
    groups,
    setting_text,
    summarized,
    summary_tables,
)
from revpref.support.files import replacing, write_text

_CONFIDENCE = 0.95
_BANDS = (
    f"Lines are means over replications, and bands are {_CONFIDENCE:.0%} confidence intervals for those means. "
    f"At most {plots.MOST_LINES} lines and {plots.MOST_REPORT_ROWS} rows of panels are drawn."
)
_AT_NASH, _OFF_NASH = 0.005, 0.1
PLOTS = {
    "regret": ("Regret", f"What each principal lost against the best prices for the true agent. {_BANDS}"),
    "rivals": (
        "Rivals' prices",
        "Dashed lines are the Nash prices, at which no rival gains by changing its own. Dotted lines are the prices "
        "that a single owner would post, as far as a local search finds them. Both are for the last round, and all "
        f"are means over replications, with a confidence band. At most {plots.MOST_REPORT_ROWS} settings and "
        f"{plots.MOST_GOODS} goods are drawn.",
    ),
    "deviation": (
        "After one undercut",
        "When play had ended, one rival was forced to undercut in round 2 of these. If the others cut their prices "
        f"too, and all then return, they punish it, as cartels do. {_BANDS}",
    ),
    "learning_curves": (
        "Learning curves",
        f"Errors on fresh draws that no learner saw. {_BANDS} A dotted line is a theorem's bound.",
    ),
    "stability": ("Stability", "Solid lines are measured; dotted ones are the bounds, where their conditions hold."),
    "truth_and_twins": (
        "Truth and twins",
        "The first run's final twins. Any other good's price is held at its median.",
    ),
    **{name: (picture.heading, picture.text) for name, picture in PICTURES.items()},
}
VECTOR_FORMATS = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Each with the metadata that makes it the same file every time."""
_MEANS = (
    f"Each mean has a {_CONFIDENCE:.0%} confidence interval, from lower to upper. The rate is the slope of log mean "
    "against log rounds."
)
_DIFFERENCES = (
    "A difference is taken from the learner or principal under against, replication by replication. If its interval "
    "leaves out 0, chance is an unlikely cause."
)
_MOST_COMPARED = 200
_MOST_NOTEBOOK_ROWS = 20
_MOST_CLAUSES = 4
_MOST_RANKED = 8
_CLEARLY_WORSE = 1 + 1e-6


def _figures(scores: pd.DataFrame, vary: list[str], sketches: list[dict[str, Any]]) -> dict[str, Any]:
    def sketched(picture: str) -> list[dict[str, Any]]:
        return [sketch for sketch in sketches if sketch["picture"] == picture][: plots.MOST_SKETCHES]

    return {
        "regret": plots.overview(scores, vary, ["regret", "cumulative_regret"], _CONFIDENCE),
        "deviation": plots.deviation(scores, vary, _CONFIDENCE),
        "learning_curves": plots.overview(scores, vary, TWIN_ERRORS, _CONFIDENCE),
        "stability": plots.stability(scores, vary),
        "truth_and_twins": plots.truth_and_twins(sketched("truth_and_twins")),
        **{name: picture.draw(sketched(name)) for name, picture in PICTURES.items()},
    }


def _plot_sections(folder: Path, figures: dict[str, Any], formats: Sequence[str], keep_pictures: bool) -> list[Section]:
    sections = []
    for name, (heading, text) in PLOTS.items():
        path, figure = folder / f"{name}.png", figures.get(name)
        if figure is not None:
            with replacing(path) as stream:
                stream.write(png(figure))
            for suffix in formats:
                with replacing(path.with_suffix(f".{suffix}")) as stream:
                    figure.savefig(stream, format=suffix, metadata=VECTOR_FORMATS[suffix])
        if figure is not None or (keep_pictures and path.is_file()):
            sections.append(Section(heading=heading, text=text, picture=path.read_bytes()))
    return sections


def _comparison(scores: pd.DataFrame, vary: list[str]) -> list[Section]:
    compared = [
        name for name in ("response_rmse", "cumulative_regret", "collusion") if (scores["metric"] == name).any()
    ]
    rows = scores[scores["metric"].isin([*compared, "settled"])]
    if not compared or rows["replication"].nunique() < 2:
        return []
    if vary:  # The page shows only the first rows of a table.
        rows = rows[rows.groupby(vary, observed=True, sort=False).ngroup() < _MOST_COMPARED]
    table = summarized(rows, vary, compared, None, None, _CONFIDENCE).replace({"against": {"": pd.NA}})
    shown = table.drop(columns=["replications", "rate_lower", "rate_upper"]).dropna(axis=1, how="all")
    differences = ["against", "difference", "difference_lower", "difference_upper"]
    sections = [
        Section(heading="How sure are the means?", text=_MEANS, table=shown.drop(columns=differences, errors="ignore"))
    ]
    if "difference" in shown:
        paired = shown.dropna(subset="difference").drop(columns=["mean", "lower", "upper", "rate"], errors="ignore")
        paired = paired.rename(columns={"difference_lower": "lower", "difference_upper": "upper"})
        sections.append(Section(heading="Are the differences real?", text=_DIFFERENCES, table=paired))
    return sections


def write_study_report(
    folder: Path,
    manifest: dict[str, Any],
    scores: pd.DataFrame,
    sketches: list[dict[str, Any]] | None,
    formats: Sequence[str] = (),
) -> None:
    """Write the page and its plots, also in ``formats``. With no ``sketches``, their earlier pictures are shown."""
    vary = list(manifest["vary"])
    tables = summary_tables(scores, vary)
    with house_style():
        figures = _figures(scores, vary, sketches or [])
        if RIVALS_PRICES in tables:
            observations = read_rows(folder, "observations", manifest["vary"], compact=True)
            figures["rivals"] = plots.price_paths(observations, tables[RIVALS_PRICES], vary, _CONFIDENCE)
        sections = _plot_sections(folder, figures, formats, sketches is None)
    sections += [
        Section(heading=title, text="Means over replications.", table=table) for title, table in tables.items()
    ]
    sections += _comparison(scores, vary)
    if manifest["failures"]:
        sections.append(
            Section(heading="Failed runs", items=[f"{one['run']}: {one['cause']}" for one in manifest["failures"]])
        )
    if manifest["notes"]:
        sections.append(Section(heading="Notes", items=_notes(manifest)))
    sections.append(Section(heading="The scenario", listing=manifest["scenario"]))
    write_text(folder / "report.html", page(manifest["title"], verdict(tables, manifest), sections))


def _notes(manifest: dict[str, Any]) -> list[str]:
    return [f"{note} (in {count} runs)" for note, count in manifest["notes"].items()]


def _paragraph(text: str, tag: str = "p") -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def notebook_view(manifest: dict[str, Any], scores: pd.DataFrame) -> str:
    tables = summary_tables(scores, list(manifest["vary"]))
    parts = [_paragraph(manifest["title"], "h3"), _paragraph(verdict(tables, manifest))]
    for title, table in tables.items():
        parts.append(_paragraph(f"{title} (means over replications)", "h4"))
        parts.append(table.astype(object).map(figure_text).to_html(index=False, max_rows=_MOST_NOTEBOOK_ROWS, border=0))
    parts += [_paragraph(f"Note: {note}") for note in _notes(manifest)[:_MOST_NOTEBOOK_ROWS]]
    parts.append(_paragraph("More: .summary(), .plot(metric), .scores, .observations and .manifest.", "small"))
    # These classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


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
        if gap < _AT_NASH and abs(collusion) > _OFF_NASH:
            sentences.append("So only their mean prices are there: the prices still swing, which moves the payoffs.")
        if "deviation_gain" in world and world["deviation_gain"].notna().all():
            gains = (f"{name}'s by {gain:+.1%}" for name, gain in zip(world["principal"], world["deviation_gain"]))
            sentences.append(f"One forced undercut changed the payoffs that followed: {' and '.join(gains)}.")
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
        more = ", ..." if len(rows) > _MOST_RANKED else ""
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
    more = "; ..." if len(harmed) > _MOST_CLAUSES else ""
    which = f" in {len(harmed)} of {len(rows)} cases ({cases}{more})" if len(rows) > 1 else ""
    return [f"The tolls made traffic worse{which}."] if harmed else []


def _on_payoff(row: Mapping[Any, Any], vary: list[str]) -> str:
    start = f"In its last round{_where(row, vary)}, {row['principal']}"
    best = row.get("best_payoff", np.nan)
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
