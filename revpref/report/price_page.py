"""The report of ``revpref price``."""

import numpy as np
import pandas as pd

from revpref.report.demand_plots import price_picture
from revpref.report.page import Section, page, percent
from revpref.report.summary import figure_text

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
    interval = f", with a {confidence:.0%} interval of {figure_text(lower)} to {figure_text(upper)}" * bool(
        np.isfinite(lower)
    )
    outside = table["extrapolated"].groupby(table.get("group", lambda _: 0)).any().sum()
    where = f"In {outside:,} of the groups, the" if groups > 1 else "The"
    return (
        f"Predicted {what}: {figure_text(after)} a round{f' in all {groups:,} groups' * (groups > 1)}, against "
        f"{figure_text(before)} at the current prices. The uplift is {figure_text(uplift)}{share}{interval}."
    ) + f" {where} proposed prices are unlike any that were seen, so try them on a small scale first." * bool(outside)


def price_page(table: pd.DataFrame, confidence: float, rules: list[str]) -> str:
    drawn = (
        "Each dot is a group."
        if "group" in table
        else f"On the left, a line is the {confidence:.0%} interval of the best price."
    )
    columns = (
        "price_lower to price_upper is where the best price may lie under the same rules. at_limit marks a price that "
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
