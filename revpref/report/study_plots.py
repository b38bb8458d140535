"""The plots of a study other than its curves. Each returns None when the study has nothing for it."""

from collections import Counter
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


def network(sketches: list[dict[str, Any]]) -> Any:
    """Draw each link to the right of its direction of travel: its width is the flow, its colour the toll."""
    from matplotlib.collections import LineCollection

    if not sketches:
        return None
    figure, grid = grid_of(1, len(sketches), (min(6.5, 11 / len(sketches)), 4.6))
    for sketch, axes in zip(sketches, grid[0]):
        places, flows = _places(sketch), np.array(sketch["flows"])
        ends = np.array([[places[node] for node in link] for link in sketch["links"]], float)
        along = ends[:, 1] - ends[:, 0]
        lengths = np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300)
        pairs, earlier = set(map(tuple, sketch["links"])), Counter[tuple[str, str]]()
        lanes = np.zeros((len(flows), 1))
        for link, (tail, head) in enumerate(sketch["links"]):
            lanes[link] = ((head, tail) in pairs) + 2 * earlier[tail, head]
            earlier[tail, head] += 1
        ends += (0.045 * np.median(lengths) * lanes * along[:, ::-1] * [1, -1] / lengths)[:, None]
        widths = 0.5 + (5 if len(flows) < 200 else 2.5) * flows / (flows.max() or 1)
        lines = axes.add_collection(LineCollection(ends, linewidths=widths, array=sketch["tolls"], cmap="viridis"))
        figure.colorbar(lines, ax=axes, label="toll", shrink=0.7)
        for node, place in places.items() if len(places) <= 40 else ():
            bubble = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": "#555555"}
            axes.text(*place, node[:12], ha="center", va="center", fontsize=8, bbox=bubble)
        for (start, end), flow in zip(ends, flows) if len(flows) <= 12 else ():
            axes.annotate(
                f"{flow:.3g}",
                0.6 * start + 0.4 * end,
                ha="center",
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
            )
        for start, end in ends if len(flows) <= 80 else ():
            arrow = {"arrowstyle": "-|>", "facecolor": "white", "linewidth": 0.5, "mutation_scale": 16}
            axes.annotate("", 0.25 * start + 0.75 * end, 0.35 * start + 0.65 * end, arrowprops=arrow)
        corners = ends.reshape(-1, 2)
        border = 0.05 * np.ptp(corners, axis=0).max()
        axes.update_datalim([corners.min(axis=0) - border, corners.max(axis=0) + border])
        axes.autoscale()
        axes.set(title=f"{sketch['principal']:.30}: widest flow {flows.max():,.4g}", aspect="equal")
        axes.axis("off")
    return figure


def _places(sketch: dict[str, Any]) -> dict[str, Any]:
    import networkx as nx

    graph = nx.Graph(map(tuple, sketch["links"]))
    if all(node in sketch["positions"] for node in graph):
        return {node: sketch["positions"][node] for node in graph}
    return nx.kamada_kawai_layout(graph) if len(graph) <= 500 and nx.is_connected(graph) else nx.spectral_layout(graph)
