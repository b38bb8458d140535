"""The report of ``revpref audit``."""

from collections.abc import Sequence

import pandas as pd

from revpref.io.sales import Group
from revpref.report.budget_plots import budget_picture, index_picture
from revpref.report.drawing import COLOURS, house_style, panels, png
from revpref.report.page import Section, page
from revpref.support.errors import InputError, suggest

_SLACK = (
    "Slack is the least money per round that must be forgiven for one concave value function to explain the "
    "choices. Shuffling choices across rounds shows the slack of behaviour that ignores prices."
)
_MEANINGS = {
    "ccei": "GARP and the CCEI treat each round's spending as a budget; a CCEI of 1 wastes none of it.",
    "harp": "HARP also asks that a larger budget only scale the choice up, and holds where its efficiency is 1.",
    "varian": "The Varian index is the least mean share to cut from the budgets for GARP to hold.",
    "money_pump": "The money pump is the largest share of spending that a trader could take round a cycle of choices.",
    "houtman_maks": "Houtman-Maks keeps the most rounds that pass GARP together.",
    "random_ccei": "Random choosers pick uniformly from the same budgets. An index that they match shows little.",
}


def notes_on(table: pd.DataFrame) -> str:
    own = "garp_rounds is the cycle that sets the CCEI: each round's choice is revealed preferred to the next one's."
    if "worst_rounds" not in table:
        return own
    return f"worst_rounds is the cycle that breaks quasi-linearity the most. Those rounds may well pass GARP. {own}"


def _usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["problem"].isna()] if "problem" in table else table


def audit_verdict(table: pd.DataFrame) -> str:
    rows = _usable(table)
    first, chance = rows.iloc[0], rows["random_ccei"].astype(float).mean()
    ccei = f"{rows['ccei'].mean():.4f}" + (f" ({chance:.4f} for random choosers)" if pd.notna(chance) else "")
    ending = f" {count} left out for bad data; see the problem column." if (count := len(table) - len(rows)) else ""
    passing, verb = f"{rows['garp'].sum():,} pass GARP", "pass" if first["garp"] else "fail"
    if "slack" not in rows:
        if len(rows) > 1:
            return f"Of {len(rows):,} consumers, {passing}. The mean CCEI is {ccei}.{ending}"
        return f"The choices {verb} GARP, with a CCEI of {ccei}.{ending}"
    slack, shuffled = f"{rows['slack_share'].median():.1%} of spending", rows["shuffled_slack_share"].dropna()
    slack += f" ({shuffled.median():.1%} with choices shuffled)" if len(shuffled) else ""
    if len(rows) > 1:
        counts = f"Of {len(rows):,} groups, {rows['quasilinear'].sum():,} are quasi-linear and {passing}."
        return f"{counts} The median slack is {slack}, and the mean CCEI {ccei}.{ending}"
    quasilinear = "are quasi-linear" if first["quasilinear"] else f"are not quasi-linear: the slack is {slack}"
    return f"The choices {quasilinear}. They {verb} GARP, with a CCEI of {ccei}.{ending}"


def _drawable(group: Group) -> bool:
    usable = not group.problem and len(group.goods) == 2
    return bool(usable and group.prices.all() and group.quantities.any(axis=1).all())


def named_group(groups: Sequence[Group], name: str) -> Group:
    by_name = {group.name: group for group in groups}
    if name not in by_name:
        raise InputError(f'there is no group "{name}". {suggest(name, filter(None, by_name))}', "draw_group")
    if not _drawable(by_name[name]):
        raise InputError("needs two goods, with positive prices and some spending in every round", "draw_group")
    return by_name[name]


def _slack_picture(rows: pd.DataFrame) -> bytes:
    with house_style():
        figure, ((slack,),) = panels(1, 1, (6, 3.2))
        observed, shuffled = (100 * rows[name].astype(float) for name in ("slack_share", "shuffled_slack_share"))
        if len(rows) == 1 or shuffled.isna().all():
            slack.bar(
                ["observed", "shuffled"],
                [observed.median(), shuffled.fillna(0).median()],
                color=[COLOURS[0], "#BBBBBB"],
            )
            slack.set(ylabel="slack, % of spending")
        else:
            slack.scatter(shuffled, observed, s=12, alpha=0.6, color=COLOURS[0], linewidths=0)
            slack.axline((0, 0), slope=1, color="#999999", linewidth=1)
            slack.set(xlabel="slack with choices shuffled, % of spending", ylabel="observed slack, % of spending")
        slack.set(title="Quasi-linear slack against chance")
        return png(figure)


def audit_page(
    source: str, table: pd.DataFrame, groups: Sequence[Group], shown: Group | None, draws: int, seed: int
) -> str:
    """``table`` has a row for each of ``groups``. Unless one is to be ``shown``, that of median CCEI is drawn."""
    rows = _usable(table)
    sections = [Section(heading="How the data were read", items=table.attrs["reading"])]
    if "slack" in table:
        sections.append(Section(heading="How far from quasi-linear", text=_SLACK, picture=_slack_picture(rows)))
    meanings = " ".join(text for name, text in _MEANINGS.items() if name in rows and rows[name].notna().any())
    picture = index_picture(rows, [groups[row] for row in rows.index], draws, seed)
    sections.append(Section(heading="How well budgets were spent", text=meanings, picture=picture))
    ranked = [groups[row] for row in rows.sort_values("ccei", kind="stable").index if _drawable(groups[row])]
    if shown := shown or (ranked[len(ranked) // 2] if ranked else None):
        text = (
            "Each line is a round's budget, and each dot its choice. Coloured lines, if any, are the cycle that sets "
            "the CCEI. Afriat's curves follow the choices as far as any can, and Utility's smooth over the noise."
        )
        heading = f"The budgets of {table.columns[0]} {shown.name}" if shown.name else "The budgets"
        sections.append(Section(heading=heading, text=text, picture=budget_picture(shown)))
    sections.append(Section(heading="By group", text=notes_on(table), table=table))
    return page(f"Are the choices in {source} rational?", audit_verdict(table), sections)
