"""A study's plots: scores against rounds, rivals' prices, stability, and twins beside the truth."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from revpref.pages import drawing
from revpref.pages.drawing import COLOURS, house_style, log_axis, shared_legend
from revpref.studies.summary import (
    NEGLIGIBLE,
    PRINCIPALS_SCORES,
    by_replication,
    groups,
    mean_of,
    rate_of,
    rows_of,
    setting_text,
)
from revpref.support.errors import InputError, suggest

MOST_LINES = 24
MOST_PANELS = 36
MOST_REPORT_ROWS = 6
MOST_GOODS = 4
MOST_SKETCHES = 4
_MOST_POINTS = 1000
_WIDEST_LOG_BAND = 50.0
_ROOM_FOR_BANDS = 3.0
_FEW_POINTS = 20  # A line with fewer has markers.
_WIDE_ROUNDS, _WIDE_MEANS = 4, 20  # Ratios of largest to least beyond which a report's axis is logarithmic.
_REPORT_INCHES, _ROW_INCHES = 10.8, 2.9
_TESTED_PRICE = "deviation_price_"
_DASHES = ["-", "--", "-."]
_MARKERS = "os^Dv<>p"
_TITLES = {
    "gradient_rmse": "Gradient error (RMSE)",
    "miss_rate": "Miss rate",
    "response_rmse": "Error of predicted choices (RMSE)",
    "value_rmse": "Error of values (RMSE)",
    "payoff": "Payoff in the round",
    "regret": "Regret in the round",
    "cumulative_regret": "Regret so far",
}


def _title(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize()[:60])


class _Lines:
    """Which columns tell lines apart, and each line's place in the order of colours."""

    def __init__(self, rows: pd.DataFrame, keys: list[str], vary: list[str]) -> None:
        self.keys, self.vary = keys, vary
        distinct = rows[keys].drop_duplicates().itertuples(index=False, name=None)
        self.places = {values: place for place, values in enumerate(distinct)}

    def draw(self, axes: Any, rows: pd.DataFrame, metric: str, confidence: float, *, log: bool, rates: bool) -> None:
        for key, series in groups(rows, self.keys):
            place = self.places.get((*key.values(),), MOST_LINES)
            scored = series[series["metric"] == metric]
            if place >= MOST_LINES or scored.empty:
                continue
            table, colour = by_replication(scored), COLOURS[place % len(COLOURS)]
            label = name = setting_text(key, self.vary)
            rate = rate_of(table, confidence) if rates else None
            if rate:
                margin = rate.slope.upper - rate.slope.value
                label += f", rate {rate.slope.value:.2f}" + (f" ± {margin:.2f}" if np.isfinite(margin) else "")
            mean, lower, upper = mean_of(_thinned(table), confidence)
            if log:  # The delta method's interval for log(mean) never reaches zero, which is off the axis.
                factor = np.exp(np.minimum((upper - mean) / mean.where(mean > 0), _WIDEST_LOG_BAND))
                lower, upper = mean / factor, mean * factor
            if metric == "miss_rate":
                upper = np.minimum(upper, 1)
            marker = _MARKERS[place % len(_MARKERS)] if len(mean) < _FEW_POINTS else ""
            style = {"color": colour, "linestyle": _DASHES[place // len(COLOURS)], "marker": marker, "markersize": 3.5}
            axes.plot(mean.index, mean, label=label, gid="named", **style)
            if len(mean) == 1:
                axes.vlines(mean.index, lower, upper, color=colour, alpha=0.5)
            elif lower.notna().any():
                axes.fill_between(mean.index, lower, upper, color=colour, alpha=0.18, linewidth=0)
            if rate:
                ends = rate.rounds[[0, -1]]
                fitted = np.exp(rate.intercept + rate.slope.value * np.log(ends))
                axes.plot(ends, fitted, color=colour, linewidth=0.7, linestyle=(0, (6, 3)), alpha=0.8, gid="rate")
            if len(bound := series[series["metric"] == f"{metric}_bound"].groupby("round")["value"].mean()):
                axes.plot(bound.index, bound, ":", color=colour, marker="_", label=f"{name}: bound", gid="named")


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a vector file small: more points than this cannot be seen, on either kind of axis.

    Where runs differ in length, a round that few of them have says little of the rest.
    """
    if (common := table.count() >= len(table) / 2).any():
        table = table.loc[:, common]
    if (count := table.shape[1]) <= 2 * _MOST_POINTS:
        return table
    spread = np.concatenate([np.geomspace(1, count, _MOST_POINTS), np.linspace(1, count, _MOST_POINTS)])
    return table.iloc[:, np.unique(spread.round().astype(int)) - 1]


def _means(rows: pd.DataFrame, metric: str) -> Any:
    """Return the height of every point that is drawn for a metric, its bound included."""
    rows = rows[rows["metric"].isin([metric, f"{metric}_bound"])]
    keys = [key for key in rows if key not in ("replication", "value")]
    values = rows.groupby(keys, observed=True)["value"].mean().to_numpy()
    return values[np.isfinite(values)]


def _positive(values: Any) -> Any:
    return values[values > NEGLIGIBLE * np.abs(values).max(initial=0)]


def _has_logarithms(values: Any) -> bool:
    return bool(len(_positive(values))) and not len(_positive(-values))


def _scale(panels: Sequence[Any], means: Any, *, log_x: bool, log_y: bool) -> None:
    """Give panels the same axes, so that they can be compared by eye."""
    bottom = min(axes.get_ylim()[0] for axes in panels)
    top = max(axes.get_ylim()[1] for axes in panels)
    for axes in panels:
        if log_y and len(positive := _positive(means)):
            axes.set_ylim(positive.min() / _ROOM_FOR_BANDS, positive.max() * _ROOM_FOR_BANDS)  # Zeros fall off.
            log_axis(axes, "y")
        else:
            axes.set_ylim(0 if (means >= 0).all() else bottom, top)
        if log_x and any(np.isfinite(np.asarray(line.get_ydata(), float)).any() for line in axes.lines):
            log_axis(axes, "x")


def _settings(rows: pd.DataFrame, vary: list[str]) -> list[str]:
    """Return the varied keys that split a plot. Runs of different lengths, each scored once, make one line."""
    if "rounds" in vary and rows.groupby("rounds")["round"].nunique().max() == 1:
        return [key for key in vary if key != "rounds" or rows["rounds"].nunique() > rows["round"].nunique()]
    return vary


def _names(rows: pd.DataFrame, metric: str) -> list[str]:
    if metric in PRINCIPALS_SCORES or not rows["learner"].astype(bool).all():
        return ["principal"]
    return [key for key in ("learner", "principal") if rows[key].nunique() > 1] or ["learner"]


def _selected(scores: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    for key, wanted in where.items():
        if key not in scores:
            raise InputError(f'the scores have no column "{key}". {suggest(key, scores)}', "where")
        values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        known = scores[key].unique()
        if absent := [value for value in values if value not in list(known)]:
            raise InputError(f"no such row has {key} = {absent[0]!r}. {suggest(absent[0], known)}", "where")
        scores = scores[scores[key].isin(values)]
    return scores


def metric_figure(
    scores: pd.DataFrame, vary: list[str], metric: str, where: Mapping[str, Any], log: bool | None, confidence: float
) -> Any:
    """Return the figure that ``Results.plot`` describes."""
    scores = _selected(scores, where)
    if metric == "deviation":
        with house_style():
            if (figure := deviation(scores, vary, confidence)) is None:
                raise InputError("these results have no deviation test. Add deviation: {by: <a rival>}.", "metric")
        return figure
    scored = rows_of(scores, [metric], "metric")
    rows = scores[scores["metric"].isin([metric, f"{metric}_bound"])]
    settings = _settings(scored, vary)
    lines = _Lines(scored, _names(scored, metric), vary)
    panels = groups(rows, settings)
    for count, most, what in ((len(panels), MOST_PANELS, "panels"), (len(lines.places), MOST_LINES, "lines")):
        if count > most:
            key = settings[0] if what == "panels" else lines.keys[0]
            raise InputError(f'{count} {what} are over the limit of {most}. Choose some with where={{"{key}": [...]}}.')
    means = _means(rows, metric)
    log = _has_logarithms(means) if log is None else log
    across = scored[settings[-1]].nunique() if settings else 1
    columns = across if across <= 4 and len(panels) <= 6 * across else math.ceil(math.sqrt(len(panels)))
    with house_style():
        figure, grid = drawing.panels(math.ceil(len(panels) / columns), columns, (3.7, 3.0 + 0.17 * len(lines.places)))
        for place, ((setting, group), axes) in enumerate(zip(panels, grid.flat)):
            lines.draw(axes, group, metric, confidence, log=log, rates=log)
            axes.set(title=setting_text(setting, vary, "\n"), xlabel="rounds")
            axes.set_ylabel(_title(metric) if place % columns == 0 else "")
            named = [line for line in axes.lines if line.get_gid() == "named"]
            # The space keeps a name that starts with an underscore in the legend.
            axes.legend(named, [f" {line.get_label()}" for line in named], loc="upper left", bbox_to_anchor=(0, -0.18))
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        _scale(figure.axes, means, log_x=log, log_y=log)
    return figure


def overview(scores: pd.DataFrame, vary: list[str], metrics: list[str], confidence: float) -> Any:
    """Return a report's figure, with a column per metric; None if the study has none of them."""
    if not (metrics := [metric for metric in metrics if scores["value"][scores["metric"] == metric].notna().any()]):
        return None
    rows = scores[scores["metric"].isin([*metrics, *(f"{metric}_bound" for metric in metrics)])]
    of_principals, settings = metrics[0] in PRINCIPALS_SCORES, _settings(rows, vary)
    names, row_keys = (["principal"], []) if of_principals else (["learner"], ["principal"])
    if rows[names[0]].nunique() == 1 and len(groups(rows, settings)) <= len(COLOURS):
        names += settings
    else:
        row_keys += settings
    lines = _Lines(rows, names, vary)
    bands = groups(rows, [key for key in row_keys if rows[key].nunique() > 1])[:MOST_REPORT_ROWS]
    figure, grid = drawing.panels(len(bands), len(metrics), (_REPORT_INCHES / len(metrics), _ROW_INCHES))
    log_x = not of_principals and rows["round"].max() > _WIDE_ROUNDS * rows["round"].min()
    for metric, column in zip(metrics, grid.T):
        means = _means(pd.concat(group for _, group in bands), metric)
        wide = _has_logarithms(means) and means.max() > _WIDE_MEANS * _positive(means).min()
        log = wide and metric != "cumulative_regret" and not (metric == "miss_rate" and (means == 0).any())
        for (setting, group), axes in zip(bands, column):
            lines.draw(axes, group, metric, confidence, log=log, rates=False)
            axes.set(title=f"{setting_text(setting, vary)}\n{_title(metric)}".strip(), xlabel="rounds")
        _scale(column, means, log_x=log_x, log_y=log)
    shared_legend(figure)
    return figure


def price_paths(observations: pd.DataFrame, marks: pd.DataFrame, vary: list[str], confidence: float) -> Any:
    """Plot each rival's prices over the rounds, beside the Nash and joint-profit prices in ``marks``."""
    settings = [group.head(MOST_GOODS) for _, group in groups(marks, vary)[:MOST_REPORT_ROWS]]
    columns = max(map(len, settings))
    figure, grid = drawing.panels(len(settings), columns, (_REPORT_INCHES / columns, _ROW_INCHES))
    for goods, row in zip(settings, grid):
        for mark, axes in zip(goods.to_dict("records"), row):
            key = {name: mark[name] for name in (*vary, "principal", "good")}
            posted = observations[np.all([observations[name] == value for name, value in key.items()], axis=0)]
            mean, lower, upper = mean_of(_thinned(by_replication(posted, "price")), confidence)
            axes.plot(mean.index, mean, color=COLOURS[0], linewidth=1, label="posted", gid="named")
            axes.axhline(mark["nash_price"], color="black", linestyle="--", linewidth=1, label="Nash", gid="named")
            axes.axhline(mark["joint_price"], color=COLOURS[1], linestyle=":", label="joint profit", gid="named")
            # The opening rounds' bands are far wider than the gaps that matter.
            axes.set(title=setting_text(key, vary), xlabel="rounds", ylabel="price", ylim=axes.get_ylim())
            axes.fill_between(mean.index, lower, upper, color=COLOURS[0], alpha=0.18, linewidth=0)
    shared_legend(figure)
    return figure


def deviation(scores: pd.DataFrame, vary: list[str], confidence: float) -> Any:
    """Plot the prices and payoffs of the deviation test, with a row per setting; None if there was no test."""
    prices = [name for name in scores["metric"].unique() if name.startswith(_TESTED_PRICE)]
    if not prices:
        return None
    settings = groups(scores[scores["metric"].isin([*prices, "deviation_payoff"])], vary)[:MOST_REPORT_ROWS]
    figure, grid = drawing.panels(len(settings), 2, (_REPORT_INCHES / 2, _ROW_INCHES))
    for (setting, rows), panels in zip(settings, grid):
        for colour, (key, own) in zip(COLOURS, groups(rows, ["principal"])):
            series = groups(own, ["metric"])
            for dashes, (metric, one) in zip(itertools.cycle(_DASHES), series[:-1][:MOST_GOODS] + series[-1:]):
                good = metric["metric"].removeprefix(_TESTED_PRICE)
                is_price = good != metric["metric"]
                label = f"{key['principal']:.40}" + (f": {good:.30}" if is_price and len(series) > 2 else "")
                mean, lower, upper = mean_of(by_replication(one), confidence)
                axes, style = panels[0 if is_price else 1], dashes if is_price else "-"
                axes.plot(mean.index, mean, linestyle=style, marker=".", color=colour, label=label, gid="named")
                axes.fill_between(mean.index, lower, upper, color=colour, alpha=0.18, linewidth=0)
        for axes, what in zip(panels, ("price", "payoff")):
            axes.set(title=setting_text(setting, vary), xlabel="round of the test", ylabel=what)
            axes.locator_params(axis="x", integer=True)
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
    figure, grid = drawing.panels(1, len(pairs), (2.7, _ROW_INCHES))
    lines = wide.dropna(subset=["stability"]).sort_values("regularization").groupby(["learner", "round"], observed=True)
    for colour, ((learner, rounds), line) in zip(COLOURS, lines):
        label, lambdas = f"{learner:.40}, {rounds} rounds", line["regularization"]
        for (measured, bound), axes in zip(pairs.values(), grid[0]):
            positive = line[measured].where(line[measured] > 0)
            axes.plot(lambdas, positive, "o-", markersize=3, color=colour, label=label, gid="named")
            if bound in line:
                axes.plot(lambdas, line[bound], ":", marker="_", color=colour, label=f"{label}: bound", gid="named")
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
    figure, grid = drawing.panels(len(sketches), max(len(sketch["panels"]) for sketch in sketches), (5.4, 3.2))
    for sketch, row in zip(sketches, grid):
        for panel, axes in zip(sketch["panels"], row):
            axes.plot(panel["prices"], panel["truth"], color="#BBBBBB", linewidth=5, label="truth", gid="named")
            for learner, choices in panel["twins"].items():
                colour = COLOURS[learners.index(learner) % len(COLOURS)]
                axes.plot(panel["prices"], choices, color=colour, linewidth=1.2, label=f"{learner:.40}", gid="named")
            axes.set(title=f"{sketch['principal']:.30}: {panel['good']:.40}", xlabel="price", ylabel="quantity chosen")
    shared_legend(figure)
    return figure
