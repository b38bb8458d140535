"""The report of ``revpref learn`` on sales, and its pictures of fit and elasticities."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from revpref.answers.forecasts import elasticities
from revpref.answers.learning import Learning, Lesson, Report
from revpref.core.observations import on_sale
from revpref.pages.drawing import COLOURS, MOST_GOODS, house_style, log_axis, panels, png, shared_legend, short_names
from revpref.pages.page import Section, page, percent
from revpref.retail.outlook import CAVEAT, PERSISTENT, SLOW, dated, sales_in
from revpref.support.errors import listed, warn
from revpref.tables.sales import Group

_MOST_POINTS = 20_000
_SHORTFALL = 0.15
"""Intervals that held this much less often than they should are a reason for doubt."""
_MODELS = (
    "Each model learned from earlier rounds and predicted later ones. demand is the rational twin. regression knows "
    "all that the twin does, with recency weights and shrinkage tuned on the training rounds. loglog regresses each "
    "log quantity on the log prices alone, median ignores prices, and fcf is the paper's maximum of planes. The saved "
    "twin was then refitted on all rounds."
)
_ANOTHER = "Here the saved twin is that of {}, and demand is only a baseline, whose terms regression shares."
_GREY = "#8a8a8a"
_TALLEST = 5
"""No bar is drawn above this multiple of the middle one, so that a wild model leaves the others readable."""


class SalesReport:
    def __init__(self, learning: Learning, lesson: Lesson) -> None:
        self.learning, self.lesson = learning, lesson
        self.model, self.errors = learning.model, lesson.errors
        self.elasticities = elasticities(lesson.twins, confidence=lesson.confidence)

    def whole(self) -> Report:
        picture = self.holdout_picture()
        for doubt in self.doubts():
            warn(doubt)
        title = "Own-price elasticities, mean of groups" if len(self.lesson.twins) > 1 else "Own-price elasticities"
        return Report(
            {"elasticities.csv": self.elasticities, "holdout.png": picture, "report.html": self.page(picture)},
            [*self.reading(), self.mean_errors(), (self.own_elasticities(), title), CAVEAT, self.verdict()],
        )

    def mean_errors(self) -> pd.DataFrame:
        return self.errors.groupby("model", sort=False)[["error", "bias", "coverage"]].mean().reset_index()

    def mean_elasticities(self) -> pd.DataFrame:
        """Average the groups. An elasticity counts as identified if it is in most of them."""
        columns = ["elasticity", "lower", "upper", "identified"]
        means = self.elasticities.groupby(["good", "price_of"], sort=False)[columns].mean().reset_index()
        return means.assign(identified=means["identified"] > 0.5)

    def own_elasticities(self) -> pd.DataFrame:
        means = self.mean_elasticities()
        return means[means["good"] == means["price_of"]].drop(columns="price_of").round(2)

    def verdict(self) -> str:
        means = self.mean_errors().set_index("model")
        errors, coverage = means["error"], means["coverage"][self.model]
        peers = {"demand": "the usual learner", "regression": "a tuned regression", "loglog": "plain log-log"}
        peers.pop(self.model, None)
        others = ", ".join(
            f"{percent(errors[peer])} for {name}" for peer, name in peers.items() if np.isfinite(errors[peer])
        )
        against = " and ".join(filter(None, [others, f"{percent(errors['median'])} for the median"]))
        verdict = f"On the held-out rounds, the {self.model} twin misses {percent(errors[self.model])} of sales, "
        verdict += f"against {against}."
        if np.isfinite(coverage):
            verdict += f" Its {self.lesson.confidence:.0%} intervals held {coverage:.0%} of them."
        if "problem" in self.errors:
            verdict += f" {self.errors['problem'].count()} left out for bad data; see the problem column."
        return verdict

    def doubts(self) -> list[str]:
        own, doubts = self.own_elasticities(), []
        if len(still := own["good"][~own["identified"] & own["elasticity"].notna()].tolist()):
            doubts.append(
                f"The price of {listed(still)} moved too little to tell its effect, so the prior is speaking."
            )
        if (
            np.mean([twin.diagnostics.get("error_autocorrelation", 0) for twin in self.lesson.twins.values()])
            > PERSISTENT
        ):
            doubts.append(SLOW)
        if self.errors["coverage"].mean() < self.lesson.confidence - _SHORTFALL:
            doubts.append(
                "The held-out rounds left their intervals too often, so forecasts that far ahead are less sure than "
                "they look. --origins scores shorter ones."
            )
        return doubts

    def reading(self) -> list[str]:
        """Return how the data were read, and which rounds were held out of the first group."""
        name, rounds = next((name, test.rounds) for name, test in self.lesson.tests.items())
        others = "from the same date in" if self.learning.pool else "likewise for"
        whose = f" of {self.errors.columns[0]} {name}, and {others} each group" if name else ""
        spans = f" The models learned anew for each of {min(self.lesson.origins, len(rounds))} spans."
        held_out = f"Held out: the last {len(rounds)} rounds, from {rounds[0]} to {rounds[-1]}{whose}."
        if self.lesson.origins > 1:
            held_out += spans
        return [*self.errors.attrs["reading"], held_out]

    def holdout_picture(self) -> bytes:
        tests = self.lesson.tests.values()
        actual = np.concatenate([test.seen.choices[on_sale(test.seen)] for test in tests])
        predicted = np.concatenate([test.predictions[self.model][on_sale(test.seen)] for test in tests])
        with house_style():
            figure, ((points, bars),) = panels(1, 2, (5, 3.2))
            shown = slice(None, None, 1 + len(actual) // _MOST_POINTS)
            alpha = 0.5 if len(actual) < 2000 else 0.15
            points.scatter(actual[shown], predicted[shown], s=9, alpha=alpha, color=COLOURS[0], linewidths=0)
            ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
            points.plot(ends, ends, color="#999999", linewidth=1)
            points.set(title="Held-out rounds, every good", xlabel="actual quantity", ylabel="predicted quantity")
            for which in "xy" if ends[0] > 0 and ends[1] > 30 * ends[0] else "":
                log_axis(points, which)
            errors = self.mean_errors().dropna(subset="error").sort_values("error")
            colours = np.where(errors["model"] == self.model, COLOURS[0], "#BBBBBB")
            heights = 100 * errors["error"].clip(upper=_TALLEST * errors["error"].median())
            bars.bar_label(bars.bar(errors["model"], heights, color=colours), [*map(percent, errors["error"])])
            bars.set(title="Holdout error", ylabel="absolute error, % of sales")
            return png(figure)

    def _by_good(self) -> pd.DataFrame:
        rows = pd.DataFrame(
            row for test in self.lesson.tests.values() for row in self.learning.rows(test, per_good=True)
        )
        twin, peer = (
            rows[rows["model"] == model].groupby("good", sort=False).mean(numeric_only=True)
            for model in (self.model, "regression")
        )
        return twin.assign(**{"error of regression": peer["error"]}).map(percent).reset_index()

    def page(self, picture: bytes) -> str:
        several, means = len(self.lesson.twins) > 1, self.mean_elasticities()
        confidence = self.lesson.confidence
        averaged = f" Figures are means over the {len(self.lesson.twins):,} groups." if several else ""
        cut = f" Only {MOST_GOODS} goods are drawn." if means["good"].nunique() > MOST_GOODS else ""
        matrix = (
            f"At each good's median price and the usual covariates, with {confidence:.0%} intervals. A grey "
            "figure's interval includes 0. Brackets, and grey lines, mark a price that moved too little to tell, so "
            f"that the prior is speaking. elasticities.csv has every interval.{averaged}{cut}"
        )
        if means["lower"].isna().all():
            matrix = f"At each good's median price. This learner gives no intervals.{averaged}{cut}"
        models = _MODELS if self.model == "demand" else f"{_MODELS} {_ANOTHER.format(self.model)}"
        by_good = "Error and bias are shares of sales, and coverage is the share of rounds inside the interval."
        if getattr(next(iter(self.lesson.twins.values())), "mean", None) is False:
            by_good += " The twin forecasts a typical round, which is below the mean where sales have spikes."
        cautions = [*self.doubts(), CAVEAT]
        fit = fit_picture(_history(self.learning.groups.done.values(), self.lesson, self.model), self.lesson)
        sections = [
            Section(heading="Before you rely on this", items=cautions),
            Section(heading="Elasticities", text=matrix, picture=elasticity_picture(means)),
            Section(heading="Sales over time", text=(averaged + cut).strip(), picture=fit),
            Section(heading="Predicted against actual", text=models, picture=picture),
            Section(heading="Held-out errors by good", text=by_good + averaged, table=self._by_good()),
            Section(heading="Held-out errors by model", table=self.errors),
            Section(heading="How the data were read", items=self.reading()),
        ]
        return page(f"How well can demand in {self.lesson.source} be predicted?", self.verdict(), sections)


def _history(groups: Iterable[Group], lesson: Lesson, model: str) -> pd.DataFrame:
    """Return a row per group, round and good: what sold, the saved twin's fit, and any held-out forecast."""
    parts = []
    for group in groups:
        if (twin := lesson.twins.get(group.name)) is None:
            continue
        seen, test = group.observations, lesson.tests.get(group.name)
        fitted = sales_in(twin, dated(twin, seen, group.times, len(seen)), seen)
        tables = {"sold": seen.choices, "fit": fitted, "spent": seen.prices * seen.choices}
        for column, name in (("forecast", model), ("lower", "lower"), ("upper", "upper")):
            tables[column] = np.full(seen.prices.shape, np.nan)
            if test is not None and name in test.predictions:
                tables[column][len(seen) - len(test.rounds) :] = test.predictions[name]
        keys = {"time": group.times.repeat(len(group.goods)), "round": group.rounds.repeat(len(group.goods))}
        keys["good"] = np.tile(group.goods, len(seen))
        cells = pd.DataFrame(keys | {name: table.ravel() for name, table in tables.items()})
        parts.append(cells[group.available.ravel()])
    return pd.concat(parts)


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
    estimates, lower, upper, known = (
        means.pivot(index="good", columns="price_of", values=name).loc[goods, goods].to_numpy(float)
        for name in ("elasticity", "lower", "upper", "identified")
    )
    places, unsure = np.arange(len(goods)), (lower <= 0) & (upper >= 0)
    with house_style():
        figure, ((own, *beside),) = panels(1, min(len(goods), 2), (5, 1.4 + 0.3 * len(goods)))
        colours = [COLOURS[0] if moved else _GREY for moved in known.diagonal() == 1]
        own.hlines(places, lower.diagonal(), upper.diagonal(), colors=colours, linewidth=2)
        own.scatter(estimates.diagonal(), places, c=colours, zorder=3, s=22)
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
