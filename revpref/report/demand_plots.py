"""Pictures of learned demand: its fit over time, its elasticities, and the prices that it recommends."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from revpref.agents.demand_twin import DemandTwin
from revpref.answers.availability import offered
from revpref.answers.holdouts import Holdout
from revpref.core.observations import covariates_of
from revpref.report.drawing import COLOURS, house_style, log_axis, panels, png, shared_legend

MOST_GOODS = 24
_GREY = "#8a8a8a"
_LONGEST_NAME = 24


def _short(names: Any) -> list[str]:
    return [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..." for name in map(str, names)]


def _history(tested: Holdout, twins: Mapping[str, DemandTwin]) -> pd.DataFrame:
    """Return a row per group, round and good: what sold, the saved twin's fit, and any held-out forecast."""
    parts = []
    for group in tested.sales.groups:
        if (twin := twins.get(group.name)) is None or (estimate := twin.estimate) is None:
            continue
        seen, test = twin.observations, tested.tests.get(group.name)
        terms = estimate.columns(covariates_of(seen), len(seen))
        tables = {"sold": seen.choices, "fit": estimate.sales(estimate.theta(bool(twin.mean)), offered(seen), terms)}
        for name in ("demand", "lower", "upper"):
            tables[name] = np.full(seen.prices.shape, np.nan)
            if test is not None:
                tables[name][len(seen) - len(test.rounds) :] = test.predictions[name]
        tables["spent"] = seen.prices * seen.choices
        keys = {"time": group.times.repeat(len(group.goods)), "round": group.rounds.repeat(len(group.goods))}
        keys["good"] = np.tile(group.goods, len(seen))
        parts.append(
            pd.DataFrame(keys | {name: table.ravel() for name, table in tables.items()})[group.available.ravel()]
        )
    return pd.concat(parts)


def fit_picture(tested: Holdout, twins: Mapping[str, DemandTwin], confidence: float) -> bytes:
    history = _history(tested, twins)
    spent = history.groupby("good", sort=False)["spent"].sum()
    goods = spent.index[spent.rank(ascending=False, method="first") <= MOST_GOODS]
    labels, columns = history.groupby("time")["round"].first(), 1 if len(goods) <= 3 else 2 if len(goods) <= 12 else 3
    ticks = labels.iloc[
        np.unique(np.linspace(0, len(labels) - 1, 1 + 10 // columns // (1 + (labels.str.len().max() > 6))).astype(int))
    ]
    with house_style():
        figure, grid = panels(-(-len(goods) // columns), columns, (10 / columns, 1.8))
        for axes, good, title in zip(grid.flat, goods, _short(goods)):
            own = history[history["good"] == good].drop(columns=["good", "round"]).groupby("time").mean()
            own = own.reindex(labels.index)
            axes.plot(own["sold"], ".", markersize=3.5, color="#333333", label="sold", gid="named", zorder=3)
            axes.plot(own["fit"], color=COLOURS[0], linewidth=0.9, label="the twin, fitted to all rounds", gid="named")
            band = f", with its {confidence:.0%} interval" * (len(twins) == 1)
            axes.plot(own["demand"], color=COLOURS[1], linewidth=1.1, label=f"held-out forecast{band}", gid="named")
            if band:
                axes.fill_between(own.index, own["lower"], own["upper"], color=COLOURS[1], alpha=0.18, linewidth=0)
            if 0 < 10 * own["sold"].min() < own["sold"].max():
                axes.set_ylim(own["sold"].min() / 1.5, own["sold"].max() * 1.5)
                log_axis(axes, "y")
            axes.set_title(title, loc="left")
            axes.set_xticks(ticks.index, _short(ticks))
        for axes in grid.flat[len(goods) :]:
            axes.remove()
        shared_legend(figure)
        return png(figure)


def elasticity_picture(means: pd.DataFrame) -> bytes:
    """Draw the own elasticities with their intervals, beside the whole matrix."""
    from matplotlib.colors import TwoSlopeNorm

    goods = means["good"].unique()[:MOST_GOODS]
    found, lower, upper, known = (
        means.pivot(index="good", columns="price_of", values=name).loc[goods, goods].to_numpy(float)
        for name in ("elasticity", "lower", "upper", "identified")
    )
    places, unsure = np.arange(len(goods)), (lower <= 0) & (upper >= 0)
    with house_style():
        figure, ((own, matrix),) = panels(1, 2, (5, 1.4 + 0.3 * len(goods)))
        own.get_gridspec().set_width_ratios([1, max(1, len(goods) / 6)])
        colours = [COLOURS[0] if moved else _GREY for moved in known.diagonal() == 1]
        own.hlines(places, lower.diagonal(), upper.diagonal(), colors=colours, linewidth=2)
        own.scatter(found.diagonal(), places, c=colours, zorder=3, s=22)
        own.axvline(0, color="#999999", linewidth=0.8)
        own.set(title="Own-price elasticity", ylim=(len(goods) - 0.5, -0.5))
        reach = max(np.nan_to_num(np.abs(found)).max(), 0.1)
        matrix.imshow(found, cmap="RdBu", norm=TwoSlopeNorm(0, -1.8 * reach, reach), aspect="auto")
        for row, column in np.argwhere(np.isfinite(found)):
            text = f"{round(found[row, column], 2) + 0.0:.2f}"
            matrix.text(
                column,
                row,
                text if known[row, column] == 1 else f"({text})",
                ha="center",
                va="center",
                color=_GREY if unsure[row, column] else "black",
                fontsize=8 if len(goods) <= 12 else 5.5,
            )
        names = _short(goods)
        slant = {"rotation": 40, "ha": "right"} if len(goods) * max(map(len, names)) > 50 else {}
        matrix.set_xticks(places, names, **slant)
        matrix.set(title="% change in sales for a 1% rise in price", xlabel="price of", ylabel="sales of")
        matrix.spines[:].set_visible(False)
        for axes in (own, matrix):
            axes.set_yticks(places, names)
        return png(figure)


def price_picture(table: pd.DataFrame) -> bytes:
    """Draw each good's change of price and its uplift: with intervals for one group, and a dot each for several."""
    from matplotlib.ticker import PercentFormatter

    table = table.dropna(subset="price")
    goods = table["good"].unique()[: 2 * MOST_GOODS]
    table = table[table["good"].isin(goods)]
    places, sums = (
        pd.Index(goods).get_indexer(table["good"]),
        table.groupby("good", sort=False).sum(numeric_only=True, min_count=1),
    )
    with house_style():
        figure, ((changes, gains),) = panels(1, 2, (5, 1.2 + 0.28 * len(goods)))
        if len(table) == len(goods):
            ends = (table[f"price_{side}"] / table["current_price"] - 1 for side in ("lower", "upper"))
            changes.hlines(places, *ends, color=COLOURS[0], linewidth=2, alpha=0.5)
            changes.scatter(table["change"], places, color=COLOURS[0], s=26, zorder=3)
        else:
            offsets = np.random.default_rng(0).uniform(-0.25, 0.25, len(table))
            changes.scatter(table["change"], places + offsets, color=COLOURS[0], s=10, alpha=0.5, linewidths=0)
        changes.xaxis.set_major_formatter(PercentFormatter(1))
        changes.set(title="Proposed against current price")
        rows = np.arange(len(goods))
        gains.barh(rows, sums["uplift"], height=0.6, color=np.where(sums["uplift"] < 0, COLOURS[1], COLOURS[2]))
        gains.hlines(rows, sums["uplift_lower"], sums["uplift_upper"], color="#333333", linewidth=1)
        gains.set(title="Change in mean profit per round")
        for axes in (changes, gains):
            axes.axvline(0, color="#999999", linewidth=0.8)
            axes.set_yticks(rows, _short(goods))
            axes.set_ylim(len(goods) - 0.5, -0.5)
        return png(figure)
