"""The plots of a study. Each returns None when the study has nothing for it."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from revpref.report.drawing import COLOURS, log_axis, panels, shared_legend

MOST_SERIES = 12
MOST_ROWS = 4
_DASHES = ["-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))]
_TITLES = {
    "gradient_rmse": "Gradient error (RMSE)",
    "miss_rate": "Miss rate",
    "response_rmse": "Error of predicted choices (RMSE)",
    "regret": "Regret in the round",
    "cumulative_regret": "Regret so far",
}


def _series(rows: pd.DataFrame, vary: list[str], learners: list[str]) -> list[tuple[str, dict[str, Any], pd.DataFrame]]:
    """Split rows into lines: a colour per learner and a dash per combination, or a colour for each."""
    varied = [key for key in vary if key != "rounds"]
    groups = rows.groupby(["learner", *varied], observed=True, sort=False)
    combinations: dict[tuple, int] = {}
    lines = []
    for _, ((learner, *values), group) in zip(range(MOST_SERIES), groups):
        turn = combinations.setdefault(tuple(values), len(combinations))
        colour, dash = (learners.index(learner), turn) if len(learners) > 1 else (turn, turn // len(COLOURS))
        settings = "".join(f", {key.rsplit('.', 1)[-1]} = {value!s:.30}" for key, value in zip(varied, values))
        style = {"color": COLOURS[colour % len(COLOURS)], "linestyle": _DASHES[dash % len(_DASHES)]}
        lines.append((f"{learner:.40}{settings}", style, group))
    return lines


def curves(scores: pd.DataFrame, vary: list[str], metrics: list[str]) -> Any:
    """Plot means over replications against rounds, with a band from the 10th to the 90th percentile."""
    chosen = scores[scores["metric"].isin([*metrics, *(f"{metric}_bound" for metric in metrics)])]
    principals, learners = list(chosen["principal"].unique())[:MOST_ROWS], list(chosen["learner"].unique())
    if not principals:
        return None
    figure, grid = panels(len(principals), len(metrics), (10.8 / len(metrics), 2.9))
    for principal, row in zip(principals, grid):
        for label, style, group in _series(chosen[chosen["principal"] == principal], vary, learners):
            for metric, axes in zip(metrics, row):
                by_round = group[group["metric"] == metric].groupby("round")["value"]
                mean = by_round.mean()
                axes.plot(
                    mean.index,
                    mean,
                    marker="o" if len(mean) < 20 else "",
                    markersize=3,
                    label=label,
                    gid="named",
                    **style,
                )
                axes.fill_between(
                    mean.index,
                    by_round.quantile(0.1),
                    by_round.quantile(0.9),
                    color=style["color"],
                    alpha=0.15,
                    linewidth=0,
                )
                if len(bound := group[group["metric"] == f"{metric}_bound"].groupby("round")["value"].mean()):
                    axes.plot(
                        bound.index, bound, ":", color=style["color"], marker="_", label=f"{label}: bound", gid="named"
                    )
        for metric, axes in zip(metrics, row):
            axes.set(
                title=f"{principal:.30}: {_TITLES[metric]}" if len(principals) > 1 else _TITLES[metric], xlabel="rounds"
            )
            values = np.concatenate([line.get_ydata() for line in axes.lines]).astype(float)
            positive = values[values > 1e-12 * np.nanmax(values, initial=0)]
            zeros = metric == "miss_rate" and (values == 0).any()
            if metric != "cumulative_regret" and not zeros and len(positive) and positive.max() > 20 * positive.min():
                axes.set_ylim(positive.min() / 2, positive.max() * 2)  # Exact zeros fall off the bottom.
                log_axis(axes, "y")
            else:
                axes.set_ylim(bottom=0)
            if "regret" not in metric and chosen["round"].max() > 4 * chosen["round"].min():
                log_axis(axes, "x")
    shared_legend(figure)
    return figure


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
    figure, grid = panels(1, len(pairs), (2.7, 2.9))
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
    figure, grid = panels(len(sketches), max(len(sketch["panels"]) for sketch in sketches), (5.4, 3.2))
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
    figure, grid = panels(1, len(sketches), (min(6.5, 11 / len(sketches)), 4.6))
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
