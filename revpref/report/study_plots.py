"""The plots of a study other than its curves. Each returns None when the study has nothing for it."""

from typing import Any

import numpy as np
import pandas as pd

from revpref.report.drawing import COLOURS, log_axis, shared_legend
from revpref.report.figures import grid_of

MOST_SKETCHES = 4


def stability(scores: pd.DataFrame, vary: list[str]) -> Any:
    """Plot each measurement of the lecture, and its bound, against lambda."""
    pairs = {
        "Replace-one stability": ("stability", "stability_bound"),
        "Generalisation gap": ("generalization_gap", "stability_bound"),
        "Risk and the oracle inequality": ("risk", "oracle_bound"),
        "Excess risk": ("excess_risk", "excess_risk_bound"),
    }
    if not (scores["metric"] == "stability").any():
        return None
    rows = scores[scores["metric"].isin({"regularization"}.union(*pairs.values()))]
    wide = rows.groupby([*vary, "learner", "round", "metric"], observed=True)["value"].mean().unstack("metric")
    figure, grid = grid_of(1, len(pairs), (2.7, 2.9))
    lines = wide.dropna(subset=["stability"]).sort_values("regularization").groupby(["learner", "round"], observed=True)
    for colour, ((learner, rounds), line) in zip(COLOURS, lines):
        for (measured, bound), axes in zip(pairs.values(), grid[0]):
            label = f"{learner:.40}, {rounds} rounds"
            axes.plot(
                line["regularization"],
                line[measured].where(line[measured] > 0),
                "o-",
                markersize=3,
                color=colour,
                label=label,
                gid="named",
            )
            if bound in line:
                axes.plot(
                    line["regularization"],
                    line[bound],
                    ":",
                    marker="_",
                    color=colour,
                    label=f"{label}: bound",
                    gid="named",
                )
    for title, axes in zip(pairs, grid[0]):
        axes.set(title=title, xlabel="lambda")
        log_axis(axes, "x")
        if any((np.asarray(line.get_ydata(), float) > 0).any() for line in axes.lines):
            log_axis(axes, "y")
    shared_legend(figure)
    return figure


def truth_and_twins(sketches: list[dict[str, Any]]) -> Any:
    if not sketches:
        return None
    learners = list(dict.fromkeys(name for sketch in sketches for name in sketch["panels"][0]["twins"]))
    figure, grid = grid_of(len(sketches), max(len(sketch["panels"]) for sketch in sketches), (5.4, 3.2))
    for sketch, row in zip(sketches, grid):
        for panel, axes in zip(sketch["panels"], row):
            axes.plot(panel["prices"], panel["truth"], color="#BBBBBB", linewidth=5, label="truth", gid="named")
            for learner, choices in panel["twins"].items():
                colour = COLOURS[learners.index(learner) % len(COLOURS)]
                axes.plot(panel["prices"], choices, color=colour, linewidth=1.2, label=f"{learner:.40}", gid="named")
            axes.set(title=f"{sketch['principal']:.30}: {panel['good']:.40}", xlabel="price", ylabel="quantity chosen")
    shared_legend(figure)
    return figure
