"""A study's plots and report."""

from pathlib import Path
from typing import Any

import pandas as pd

from revpref.report import study_plots
from revpref.report.drawing import house_style, png
from revpref.report.page import Section, page
from revpref.report.summary import summary_tables, verdict
from revpref.support.files import replacing, write_text

_BANDS = "Lines are means over replications; bands run from the 10th to the 90th percentile."
PLOTS = {
    "regret": ("Regret", f"What the principal lost against the best prices for the true agent. {_BANDS}"),
    "learning_curves": (
        "Learning curves",
        f"Errors on fresh draws that no learner saw. {_BANDS} A dotted line is a theorem's bound. "
        f"At most {study_plots.MOST_SERIES} lines and {study_plots.MOST_ROWS} principals are drawn.",
    ),
    "stability": ("Stability", "Solid lines are measured; dotted ones are the bounds, where their conditions hold."),
    "truth_and_twins": (
        "Truth and twins",
        "The first run's final twins. Any other good's price is held at its median.",
    ),
    "network": ("The network", "The first run's last round. Width is flow, colour is toll, and traffic keeps right."),
}


def write_study_report(
    folder: Path, manifest: dict[str, Any], scores: pd.DataFrame, sketches: list[dict[str, Any]]
) -> None:
    def sketched(picture: str) -> list[dict[str, Any]]:
        return [sketch for sketch in sketches if sketch["picture"] == picture][: study_plots.MOST_ROWS]

    vary = list(manifest["vary"])
    tables = summary_tables(scores, vary)
    sections = []
    with house_style():
        figures = {
            "regret": study_plots.curves(scores, vary, ["regret", "cumulative_regret"]),
            "learning_curves": study_plots.curves(scores, vary, ["gradient_rmse", "miss_rate", "response_rmse"]),
            "stability": study_plots.stability(scores, vary),
            "truth_and_twins": study_plots.truth_and_twins(sketched("truth_and_twins")),
            "network": study_plots.network(sketched("network")),
        }
        for name, (heading, text) in PLOTS.items():
            if figures[name] is not None:
                with replacing(folder / f"{name}.png") as stream:
                    stream.write(picture := png(figures[name]))
                sections.append(Section(heading=heading, text=text, picture=picture))
    sections += [
        Section(heading=title, text="Means over replications.", table=table) for title, table in tables.items()
    ]
    if manifest["failures"]:
        sections.append(
            Section(heading="Failed runs", items=[f"{one['run']}: {one['cause']}" for one in manifest["failures"]])
        )
    if manifest["notes"]:
        sections.append(
            Section(heading="Notes", items=[f"{note} (in {count} runs)" for note, count in manifest["notes"].items()])
        )
    sections.append(Section(heading="The scenario", listing=manifest["scenario"]))
    write_text(folder / "report.html", page(manifest["title"], verdict(tables, manifest), sections))
