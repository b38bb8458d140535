"""Pictures of learned demand: its fit over time, its elasticities, and the prices that it recommends."""

from typing import Any

import numpy as np
import pandas as pd

from revpref.report.drawing import COLOURS, house_style, panels, png

MOST_GOODS = 24
_LONGEST_NAME = 24


def _short(names: Any) -> list[str]:
    return [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..." for name in map(str, names)]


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
