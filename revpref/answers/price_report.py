"""The report of ``revpref price``."""

import numpy as np
import pandas as pd

from revpref.pages.drawing import COLOURS, MOST_GOODS, house_style, panels, png, short_names
from revpref.pages.page import Section, figure_text, page, percent

_COLUMNS = "group good cost current_price price change price_lower price_upper profit uplift at_limit extrapolated"
_OPTIMISM = "The prices were chosen to suit the twin's errors too, so expect the uplift to fall somewhat short."


def totals(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Add up the groups' totals. Their errors move together, so the ends of the intervals are added too."""
    groups = table.drop_duplicates("group") if "group" in table else table[:1]
    ends = {"total": "", "lower": "_lower", "upper": "_upper"}
    sums = {column: [groups[f"total_{name}{end}"].sum(min_count=1) for name in names] for column, end in ends.items()}
    return pd.DataFrame({"figure": names, **sums})


def price_changes(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(_COLUMNS.split()).assign(change=table["change"].map(lambda share: percent(share, "+")))


def price_verdict(table: pd.DataFrame, confidence: float) -> str:
    what = "profit" if table["cost"].any() else "revenue (no --costs were given)"
    groups = table["group"].nunique() if "group" in table else 1
    before, after = table["current_profit"].sum(), table["profit"].sum()
    uplift, lower, upper = totals(table, ["uplift"]).iloc[0, 1:]
    share = f" ({uplift / before:+.1%})" if before > 0 else ""
    interval = f", with a {confidence:.0%} interval of {figure_text(lower)} to {figure_text(upper)}"
    outside = table["extrapolated"].groupby(table.get("group", lambda _: 0)).any().sum()
    where = f"In {outside:,} of the groups, the" if groups > 1 else "The"
    summed = f" in all {groups:,} groups" if groups > 1 else ""
    verdict = (
        f"Predicted {what}: {figure_text(after)} a round{summed}, against {figure_text(before)} at the current prices. "
        f"The uplift is {figure_text(uplift)}{share}{interval if np.isfinite(lower) else ''}."
    )
    if outside:
        verdict += f" {where} proposed prices are unlike any that were seen, so try them on a small scale first."
    return verdict


def price_page(table: pd.DataFrame, confidence: float, rules: list[str]) -> str:
    drawn = (
        "Each dot is a group."
        if "group" in table
        else f"On the left, a line is the {confidence:.0%} interval of the best price."
    )
    columns = (
        "price_lower to price_upper is where the best price may lie under the same limits. at_limit marks a price that "
        "a rule or the observed range holds back, and extrapolated a price or a combination that was never seen."
    )
    sections = [
        Section(heading="Before you rely on this", items=[*table.attrs["notes"][:8], _OPTIMISM]),
        Section(
            heading="Price changes",
            text=f"{drawn} A good may give up profit so that the others gain more.",
            picture=price_picture(table),
        ),
        Section(heading="Current against proposed", text=columns, table=price_changes(table)),
        Section(heading="Rules", items=[*rules, "Unless these say otherwise, each price stays in its observed range."]),
    ]
    if "group" in table:
        sums = table.groupby("group", sort=False)[["current_profit", "profit"]].sum()
        groups = sums.join(table.drop_duplicates("group").set_index("group").filter(like="total_")).reset_index()
        sections.insert(2, Section(heading="By group", table=groups))
    return page("Which prices would earn the most?", price_verdict(table, confidence), sections)


def price_picture(table: pd.DataFrame) -> bytes:
    """Draw each good's change of price and its uplift: with intervals for one group, and a dot each for several."""
    from matplotlib.ticker import PercentFormatter

    table = table.dropna(subset="price")
    goods = table["good"].unique()[: 2 * MOST_GOODS]
    table = table[table["good"].isin(goods)]
    places = pd.Index(goods).get_indexer(table["good"])
    sums = table.groupby("good", sort=False).sum(numeric_only=True, min_count=1)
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
            axes.set_yticks(rows, short_names(goods))
            axes.set_ylim(len(goods) - 0.5, -0.5)
        return png(figure)
