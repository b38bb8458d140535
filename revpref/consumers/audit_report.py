"""The report of ``revpref audit``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from revpref.consumers.afriat import Afriat
from revpref.consumers.audit import budgets_of, hard_indices, quick_indices
from revpref.consumers.garp import STRICT, WEAK, components, cost_ratios, violating_rounds
from revpref.consumers.indices import random_choices
from revpref.consumers.report import summary_of
from revpref.consumers.tastes import TasteMix
from revpref.consumers.utility import Utility
from revpref.core.functions.piecewise import Tangents
from revpref.core.learners.base import working_twin
from revpref.pages.drawing import COLOURS, house_style, panels, png
from revpref.pages.page import Section, page
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest
from revpref.tables.sales import Group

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
_TITLES = {
    "ccei": "CCEI",
    "harp_efficiency": "HARP efficiency",
    "varian": "Varian index",
    "money_pump": "Money pump",
    "houtman_maks": "Rounds that Houtman-Maks keeps",
}
_SUMMED_UP = ("garp", "warp", "sarp", "harp", "slack_share", *_TITLES, "random_ccei", "bronars_power")
_CHOOSERS, _HARD_CHOOSERS, _SECONDS_EACH = 2000, 200, 1.0
_MOST_LINES = 100
_GREY = "#BBBBBB"


def notes_on(table: pd.DataFrame) -> str:
    own = "garp_rounds is the cycle that sets the CCEI: each round's choice is revealed preferred to the next one's."
    if "worst_rounds" not in table:
        return own
    return f"worst_rounds is the cycle that breaks quasi-linearity the most. Those rounds may well pass GARP. {own}"


def _usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["problem"].isna()] if "problem" in table else table


def index_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The mean of a test that passes or fails is the share who pass."""
    return summary_of(_usable(table).filter(_SUMMED_UP))


def audit_verdict(table: pd.DataFrame) -> str:
    rows = _usable(table)
    first, chance = rows.iloc[0], rows["random_ccei"].astype(float).mean()
    ccei = f"{rows['ccei'].mean():.4f}" + (f" ({chance:.4f} for random choosers)" if pd.notna(chance) else "")
    ending = f" {count} left out for bad data; see the problem column." if (count := len(table) - len(rows)) else ""
    passing = f"{rows['garp'].sum():,} pass GARP"
    verb = "pass" if first["garp"] else "fail"
    if "slack" not in rows:
        if len(rows) > 1:
            return f"Of {len(rows):,} consumers, {passing}. The mean CCEI is {ccei}.{ending}"
        return f"The choices {verb} GARP, with a CCEI of {ccei}.{ending}"
    slack = f"{rows['slack_share'].median():.1%} of spending"
    shuffled = rows["shuffled_slack_share"].dropna()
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
    if len(rows) > 1:
        sections.append(Section(heading="Over the subjects", table=index_summary(table)))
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


def _chance(groups: Sequence[Group], names: list[str], draws: int, seed: int) -> dict[str, Array]:
    """Return the indices of random choosers on the groups' budgets, but for any that takes too long."""
    rng = np.random.default_rng(seed)
    bounded = [group for group in groups if budgets_of(group)[0].all()]
    if not (draws and bounded):
        return {}
    picked = [bounded[k] for k in np.resize(rng.permutation(len(bounded)), min(draws * len(bounded), _CHOOSERS))]
    choosers = [replace(group, quantities=random_choices(*budgets_of(group), 1, rng)[0]) for group in picked]
    indices = quick_indices(choosers, [name.removesuffix("_efficiency") for name in names])
    for name in {"varian", "houtman_maks"} & set(names):
        values: list[float] = []
        for chooser in choosers[:_HARD_CHOOSERS]:
            values.append(hard_indices(chooser, [name], _SECONDS_EACH)[name])
            if pd.isna(values[-1]):
                break
        else:
            indices[name] = np.array(values)
    return indices


def index_picture(rows: pd.DataFrame, groups: Sequence[Group], draws: int, seed: int) -> bytes:
    names = [name for name in _TITLES if name in rows and rows[name].notna().any()]
    chance, columns = _chance(groups, names, draws, seed), min(len(names), 3)
    with house_style():
        figure, grid = panels(-(-len(names) // columns), columns, (6, 3.2) if columns == 1 else (3.6, 2.9))
        for axes in grid.flat[len(names) :]:
            axes.remove()
        for axes, name in zip(grid.flat, names):
            seen = rows[name].dropna().to_numpy(float)
            random = chance.get(name, np.zeros(0))
            both = np.r_[seen, random]
            whole = name == "houtman_maks" and np.ptp(both) < 60
            bins: Any = np.arange(both.min() - 0.5, both.max() + 1) if whole else np.histogram_bin_edges(both, 25)
            if len(random):
                axes.hist(random, bins, weights=np.full(len(random), 100 / len(random)), color=_GREY, label="random")
            if len(seen) == 1:
                axes.axvline(seen[0], color=COLOURS[0], linewidth=2, label="observed")
            else:
                weights = np.full(len(seen), 100 / len(seen))
                axes.hist(seen, bins, weights=weights, color=COLOURS[0], alpha=0.65, label="observed")
            axes.set(title=_TITLES[name], ylabel="% of choosers")
        grid[0, 0].legend()
        return png(figure)


def budget_picture(group: Group) -> bytes:
    """Draw two goods' budget lines and violations, and the indifference curves that the learners recover."""
    prices, choices = budgets_of(group)
    reach = np.sum(prices * choices, axis=1, keepdims=True) / prices
    labels = components(ratios := cost_ratios(prices, choices), WEAK)
    breaches = (ratios < STRICT) & (labels[:, None] == labels)
    involved = breaches.any(axis=0) | breaches.any(axis=1)
    worst = violating_rounds(prices, choices)
    limits = 1.05 * np.maximum(np.quantile(reach, 0.9, axis=0), choices.max(axis=0))
    with house_style():
        figure, ((lines, curves),) = panels(1, 2, (4.6, 4.2))
        for row in np.union1d(np.arange(0, len(reach), 1 + len(reach) // _MOST_LINES), worst):
            colour, width = (COLOURS[1], 1.4) if row in worst else (_GREY, 0.6)
            lines.plot([reach[row, 0], 0], [0, reach[row, 1]], color=colour, linewidth=width, zorder=width)
        for marked, colour, label in ((~involved, COLOURS[0], "consistent"), (involved, COLOURS[1], "in a violation")):
            if marked.any():
                lines.scatter(*choices[marked].T, s=16, color=colour, label=label, zorder=3, clip_on=False)
        for row in worst[:8]:
            lines.annotate(group.rounds[row], choices[row], xytext=(4, 4), textcoords="offset points")
        curves.scatter(*choices.T, s=16, color="#777777", zorder=3, clip_on=False)
        _draw_indifference(curves, group, limits)
        for axes, title in ((lines, "Budgets and choices"), (curves, "Recovered indifference curves")):
            axes.set(
                title=title, xlabel=group.goods[0], ylabel=group.goods[1], xlim=(0, limits[0]), ylim=(0, limits[1])
            )
            axes.legend(loc="upper right")
        return png(figure)


def _draw_indifference(axes: Any, group: Group, limits: Array) -> None:
    """Both utilities' curves pass through the same three choices: a poor, a middling and a rich one."""
    seen = replace(group.observations, kind="consumer")
    smooth, planes = (working_twin(learner, seen).function for learner in (Utility(), Afriat()))
    assert isinstance(smooth, TasteMix) and isinstance(planes, Tangents)
    worth = smooth.value(seen.choices)
    through = np.argsort(worth)[(np.array([0.15, 0.5, 0.85]) * len(seen)).astype(int)]
    logs = np.log(smooth.typical_prices) + np.outer(np.sinh(np.linspace(-3.5, 3.5, 400)), [0.5, -0.5])
    unit = np.exp(smooth.log_cost(logs)[:, None] - logs) * smooth.shares(logs)
    for level in worth[through]:
        axes.plot(*(smooth.subsistence + max(level, 0) * unit).T, color=COLOURS[0], linewidth=1.4)
    across, slopes = np.linspace(0, limits[0], 400), planes.gradients
    bases = planes.heights - np.sum(slopes * planes.points, axis=1) + np.outer(across, slopes[:, 0])
    for level in planes.value(seen.choices[through]):
        axes.plot(across, ((level - bases) / slopes[:, 1]).max(axis=1), color=COLOURS[2], linestyle="dashed")
    axes.plot([], [], color=COLOURS[0], label="Utility")
    axes.plot([], [], color=COLOURS[2], linestyle="dashed", label="Afriat")
