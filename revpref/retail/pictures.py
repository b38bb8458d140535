"""The pictures of a twin that was learned from sales: its fit, its elasticities and its effects."""

import numpy as np
import pandas as pd

from revpref.answers.learning import Lesson
from revpref.pages.drawing import COLOURS, MOST_GOODS, house_style, log_axis, panels, png, shared_legend, short_names

_MOST_EFFECTS = 6
_GREY = "#8a8a8a"


def fit_picture(history: pd.DataFrame, lesson: Lesson) -> bytes:
    banded = len(lesson.twins) == 1 and history["lower"].notna().any()
    band = f", with its {lesson.confidence:.0%} interval" if banded else ""
    spent = history.groupby("good", sort=False)["spent"].sum()
    goods = spent.index[spent.rank(ascending=False, method="first") <= MOST_GOODS]
    labels = history.groupby("time")["round"].first()
    columns = 1 if len(goods) <= 3 else 2 if len(goods) <= 12 else 3
    gaps = (5 if labels.str.len().max() > 6 else 10) // columns
    ticks = labels.iloc[np.unique(np.linspace(0, len(labels) - 1, 1 + gaps).astype(int))]
    with house_style():
        figure, grid = panels(-(-len(goods) // columns), columns, (10 / columns, 1.8))
        for axes, good, title in zip(grid.flat, goods, short_names(goods)):
            own = history[history["good"] == good].drop(columns=["good", "round"]).groupby("time").mean()
            own = own.reindex(labels.index)
            axes.plot(own["sold"], ".", markersize=3.5, color="#333333", label="sold", gid="named", zorder=3)
            axes.plot(own["fit"], color=COLOURS[0], linewidth=0.9, label="the twin, fitted to all rounds", gid="named")
            axes.plot(own["forecast"], color=COLOURS[1], linewidth=1.1, label=f"held-out forecast{band}", gid="named")
            if band:
                axes.fill_between(own.index, own["lower"], own["upper"], color=COLOURS[1], alpha=0.18, linewidth=0)
            if 0 < 10 * own["sold"].min() < own["sold"].max():
                axes.set_ylim(own["sold"].min() / 1.5, own["sold"].max() * 1.5)
                log_axis(axes, "y")
            axes.set_title(title, loc="left")
            axes.set_xticks(ticks.index, short_names(ticks))
        for axes in grid.flat[len(goods) :]:
            axes.remove()
        shared_legend(figure)
        return png(figure)


def elasticity_picture(means: pd.DataFrame) -> bytes:
    """Draw the own elasticities with their intervals, beside the whole matrix if there are several goods."""
    from matplotlib.colors import TwoSlopeNorm

    goods = means["good"].unique()[:MOST_GOODS]
    estimates, lower, upper, known, lasting = (
        means.pivot(index="good", columns="price_of", values=name).loc[goods, goods].to_numpy(float)
        for name in ("elasticity", "lower", "upper", "identified", "lasting")
    )
    places, unsure = np.arange(len(goods)), (lower <= 0) & (upper >= 0)
    with house_style():
        figure, ((own, *beside),) = panels(1, min(len(goods), 2), (5, 1.4 + 0.3 * len(goods)))
        colours = [COLOURS[0] if moved else _GREY for moved in known.diagonal() == 1]
        own.hlines(places, lower.diagonal(), upper.diagonal(), colors=colours, linewidth=2)
        own.scatter(estimates.diagonal(), places, c=colours, zorder=3, s=22)
        if not np.array_equal(lasting, estimates, equal_nan=True):
            own.scatter(lasting.diagonal(), places, color=COLOURS[1], marker="D", s=18, label="if the change lasts")
            own.legend(loc="best", frameon=True)
        own.axvline(0, color="#999999", linewidth=0.8)
        own.set(title="Own-price elasticity", ylim=(len(goods) - 0.5, -0.5))
        own.set_yticks(places, names := short_names(goods))
        if not beside:
            return png(figure)
        matrix = beside[0]
        own.get_gridspec().set_width_ratios([1, max(1, len(goods) / 6)])
        reach = max(np.nan_to_num(np.abs(estimates)).max(), 0.1)
        matrix.imshow(estimates, cmap="RdBu", norm=TwoSlopeNorm(0, -1.8 * reach, reach), aspect="auto")
        for row, column in np.argwhere(np.isfinite(estimates)):
            text = f"{round(estimates[row, column], 2) + 0.0:.2f}"
            matrix.text(
                column,
                row,
                text if known[row, column] == 1 else f"({text})",
                ha="center",
                va="center",
                color=_GREY if unsure[row, column] else "black",
                fontsize=8 if len(goods) <= 12 else 5.5,
            )
        slant = {"rotation": 40, "ha": "right"} if len(goods) * max(map(len, names)) > 50 else {}
        matrix.set_xticks(places, names, **slant)
        matrix.set(title="% change in sales for a 1% rise in price", xlabel="price of", ylabel="sales of")
        matrix.spines[:].set_visible(False)
        matrix.set_yticks(places, names)
        return png(figure)


def spread_picture(table: pd.DataFrame) -> bytes:
    """Draw every group's own elasticities."""
    goods = table["good"].unique()[:MOST_GOODS]
    own = table[(table["good"] == table["price_of"]) & table["good"].isin(goods)]
    places = pd.Index(goods).get_indexer(own["good"]) + np.random.default_rng(0).uniform(-0.2, 0.2, len(own))
    with house_style():
        figure, ((axes,),) = panels(1, 1, (7, 1.2 + 0.3 * len(goods)))
        axes.scatter(own["elasticity"], places, color=COLOURS[0], s=14, alpha=0.6, linewidths=0)
        axes.axvline(0, color="#999999", linewidth=0.8)
        axes.set(title="Own-price elasticity, by group", ylim=(len(goods) - 0.5, -0.5))
        axes.set_yticks(range(len(goods)), short_names(goods))
        return png(figure)


def effects_picture(table: pd.DataFrame) -> bytes:
    """Draw a row of two panels for each effect: its lift, and its worth in money."""
    from matplotlib.ticker import PercentFormatter

    names, goods = table["effect"].unique()[:_MOST_EFFECTS], table["good"].unique()[:MOST_GOODS]
    means = table.drop(columns="group", errors="ignore").groupby(["effect", "good"]).mean()
    places = np.arange(len(goods))
    with house_style():
        figure, grid = panels(len(names), 2, (5, 0.9 + 0.24 * len(goods)))
        for (lifts, worths), name, title in zip(grid, names, short_names(names)):
            own = means.loc[name].reindex(goods)
            for axes, middle, prefix in ((lifts, "estimate", ""), (worths, "in_money", "in_money_")):
                axes.hlines(places, own[f"{prefix}lower"], own[f"{prefix}upper"], color=COLOURS[0], linewidth=2)
                axes.scatter(own[middle], places, color=COLOURS[0], s=22, zorder=3)
                axes.axvline(0, color="#999999", linewidth=0.8)
                axes.set_yticks(places, short_names(goods))
                axes.set_ylim(len(goods) - 0.5, -0.5)
            lifts.xaxis.set_major_formatter(PercentFormatter(1))
            lifts.set_title(f"{title}: rise in sales", loc="left")
            worths.set_title(f"{title}: as good as a price cut of", loc="left")
        return png(figure)
