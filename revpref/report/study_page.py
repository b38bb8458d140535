"""A study's plots and report, and its short form for a notebook."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from revpref.io.result_files import read_rows
from revpref.report import curves, study_plots
from revpref.report.drawing import house_style, png
from revpref.report.estimates import TWIN_ERRORS, summarized
from revpref.report.page import Section, page
from revpref.report.summary import RIVALS_PRICES, figure_text, summary_tables
from revpref.report.verdicts import verdict
from revpref.support.files import replacing, write_text
from revpref.traffic.maps import sketched_maps

_CONFIDENCE = 0.95
_BANDS = (
    f"Lines are means over replications, and bands are {_CONFIDENCE:.0%} confidence intervals for those means. "
    f"At most {curves.MOST_LINES} lines and {curves.MOST_REPORT_ROWS} rows of panels are drawn."
)
PLOTS = {
    "regret": ("Regret", f"What each principal lost against the best prices for the true agent. {_BANDS}"),
    "rivals": (
        "Rivals' prices",
        "Dashed lines are the Nash prices, at which no rival gains by changing its own. Dotted lines are the prices "
        "that a single owner would post, as far as a local search finds them. Both are for the last round, and all "
        f"are means over replications, with a confidence band. At most {curves.MOST_REPORT_ROWS} settings and "
        f"{curves.MOST_GOODS} goods are drawn.",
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
    "network": ("The network", "The first run's last round. Wider is more, and traffic keeps right."),
}
VECTOR_FORMATS = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Each with the metadata that makes it the same file every time."""
_COMPARISON = (
    f"Each mean has a {_CONFIDENCE:.0%} confidence interval, from lower to upper. A difference is taken from the "
    "learner or principal under against, replication by replication; if its interval leaves out 0, chance is an "
    "unlikely cause. The rate is the slope of log mean against log rounds."
)
_MOST_COMPARED = 200
_MOST_NOTEBOOK_ROWS = 20


def _figures(scores: pd.DataFrame, vary: list[str], sketches: list[dict[str, Any]]) -> dict[str, Any]:
    def sketched(picture: str) -> list[dict[str, Any]]:
        return [sketch for sketch in sketches if sketch["picture"] == picture][: study_plots.MOST_SKETCHES]

    return {
        "regret": curves.overview(scores, vary, ["regret", "cumulative_regret"], _CONFIDENCE),
        "learning_curves": curves.overview(scores, vary, TWIN_ERRORS, _CONFIDENCE),
        "stability": study_plots.stability(scores, vary),
        "truth_and_twins": study_plots.truth_and_twins(sketched("truth_and_twins")),
        "network": sketched_maps(sketched("network")),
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
    rows = scores[scores["metric"].isin(["response_rmse", "cumulative_regret"])]
    if rows["replication"].nunique() < 2:
        return []
    if vary:  # The page shows only the first rows of a table.
        rows = rows[rows.groupby(vary, observed=True, sort=False).ngroup() < _MOST_COMPARED]
    table = summarized(rows, vary, None, None, None, _CONFIDENCE).replace({"against": {"": pd.NA}})
    shown = table.drop(columns=["replications", "rate_lower", "rate_upper"]).dropna(axis=1, how="all")
    return [Section(heading="How sure are the means?", text=_COMPARISON, table=shown)]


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
            figures["rivals"] = curves.price_paths(observations, tables[RIVALS_PRICES], vary, _CONFIDENCE)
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
