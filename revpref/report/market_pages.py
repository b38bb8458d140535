"""The reports of ``revpref audit`` and ``revpref learn``."""

import numpy as np
import pandas as pd

from revpref.analysis.twins import Learned
from revpref.observations import on_sale
from revpref.report.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.report.page import Section, page

_MOST_POINTS = 20_000
_READING = "How the data were read"
WORST_ROUNDS = "worst_rounds is the cycle that breaks quasi-linearity the most. Those rounds may well pass GARP."


def _usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["problem"].isna()] if "problem" in table else table


def _left_out(table: pd.DataFrame) -> str:
    count = len(table) - len(_usable(table))
    return f" {count} left out for bad data; see the problem column." if count else ""


def audit_verdict(table: pd.DataFrame) -> str:
    rows = _usable(table)
    shuffled = rows["shuffled_slack_share"].median() if rows["shuffled_slack_share"].notna().any() else None
    slack = f"{rows['slack_share'].median():.1%} of spending" + (
        f" ({shuffled:.1%} with choices shuffled)" if shuffled is not None else ""
    )
    if len(rows) > 1:
        return (
            f"Of {len(rows):,} groups, {rows['quasilinear'].sum():,} are quasi-linear and "
            f"{rows['garp'].sum():,} pass GARP. "
            f"The median slack is {slack}, and the mean CCEI {rows['ccei'].mean():.4f}.{_left_out(table)}"
        )
    row = rows.iloc[0]
    quasilinear = "are quasi-linear" if row["quasilinear"] else f"are not quasi-linear: the slack is {slack}"
    return (
        f"The choices {quasilinear}. They {'pass' if row['garp'] else 'fail'} GARP, with a CCEI of "
        f"{row['ccei']:.4f}.{_left_out(table)}"
    )


def audit_page(source: str, table: pd.DataFrame) -> str:
    rows = _usable(table)
    with house_style():
        figure, ((slack, efficiency),) = panels(1, 2, (5, 3.2))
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
        efficiency.hist(
            rows["ccei"].astype(float), bins=np.linspace(min(rows["ccei"].min(), 0.8), 1, 21), color=COLOURS[0]
        )
        efficiency.yaxis.get_major_locator().set_params(integer=True)
        efficiency.set(title="Critical cost efficiency index", xlabel="CCEI", ylabel="groups")
        picture = png(figure)
    reading = (
        "Slack is the least money per round that must be forgiven for one concave value function to explain the "
        "choices. Shuffling choices across rounds shows the slack of behaviour that ignores prices. GARP and the "
        "CCEI treat each round's spending as a budget; a CCEI of 1 wastes none of it."
    )
    sections = [
        Section(heading=_READING, items=table.attrs["reading"]),
        Section(heading="How far from rational", text=reading, picture=picture),
        Section(heading="By group", text=WORST_ROUNDS, table=table),
    ]
    return page(f"Are the choices in {source} rational?", audit_verdict(table), sections)


def mean_errors(table: pd.DataFrame) -> pd.DataFrame:
    return _usable(table).groupby("model", sort=False)["error"].mean().reset_index()


def holdout_verdict(table: pd.DataFrame) -> str:
    errors = mean_errors(table).set_index("model")["error"]
    rival = f"{errors['loglog']:.1%} for log-log regression and " if np.isfinite(errors["loglog"]) else ""
    return (
        f"On the held-out rounds, the demand twin misses {errors['demand']:.1%} of sales, against {rival}"
        f"{errors['median']:.1%} for the median.{_left_out(table)}"
    )


def holdout_reading(learned: Learned) -> list[str]:
    """Return how the data were read, and which rounds were held out of the first group."""
    name, rounds = next((name, test.rounds) for name, test in learned.held_out.items())
    whose = f" of {learned.errors.columns[0]} {name}, and likewise for each group" if name else ""
    held_out = f"Held out: the last {len(rounds)} rounds, from {rounds[0]} to {rounds[-1]}{whose}."
    return [*learned.errors.attrs["reading"], held_out]


def holdout_picture(learned: Learned) -> bytes:
    tests = learned.held_out.values()
    actual = np.concatenate([test.seen.choices[on_sale(test.seen)] for test in tests])
    predicted = np.concatenate([test.predictions["demand"][on_sale(test.seen)] for test in tests])
    with house_style():
        figure, ((points, bars),) = panels(1, 2, (5, 3.6))
        shown = slice(None, None, 1 + len(actual) // _MOST_POINTS)
        points.scatter(actual[shown], predicted[shown], s=9, alpha=0.5, color=COLOURS[0], linewidths=0)
        ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
        points.plot(ends, ends, color="#999999", linewidth=1)
        points.set(title="Held-out rounds, every good", xlabel="actual quantity", ylabel="predicted quantity")
        for which in "xy" if ends[0] > 0 and ends[1] > 30 * ends[0] else "":
            log_axis(points, which)
        errors = mean_errors(learned.errors).dropna()
        colours = [COLOURS[0]] + ["#BBBBBB"] * (len(errors) - 1)
        bars.bar_label(bars.bar(errors["model"], 100 * errors["error"], color=colours), fmt="%.1f")
        bars.set(title="Holdout error", ylabel="absolute error, % of sales")
        return png(figure)


def holdout_page(source: str, learned: Learned, picture: bytes) -> str:
    table = learned.errors
    reading = (
        "Each model learned from the first rounds and predicted the last. demand is the rational twin, "
        "loglog regresses "
        "each log quantity on all log prices, median ignores prices, and fcf is the paper's maximum of planes. "
        "The saved twin was then refitted on all rounds."
    )
    sections = [
        Section(heading=_READING, items=holdout_reading(learned)),
        Section(heading="Predicted against actual", text=reading, picture=picture),
        Section(heading="Errors", table=table),
    ]
    return page(f"How well can demand in {source} be predicted?", holdout_verdict(table), sections)
