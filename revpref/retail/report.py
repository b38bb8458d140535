"""The report of ``revpref learn`` on sales."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from revpref.answers.forecasts import effects, elasticities
from revpref.answers.groups import is_caution
from revpref.answers.learning import Learning, Lesson, Report
from revpref.core.agents.base import model_of
from revpref.core.observations import on_sale, part_of
from revpref.pages.drawing import COLOURS, MOST_GOODS, house_style, log_axis, panels, png
from revpref.pages.page import Section, page, percent
from revpref.retail.outlook import CAVEAT, caveat_of, dated, sales_in
from revpref.retail.pictures import effects_picture, elasticity_picture, fit_picture, spread_picture
from revpref.retail.stores import reach_of_mean_elasticities
from revpref.support.errors import RevprefWarning, listed, warn
from revpref.tables.sales import Group

_MOST_POINTS = 20_000
_SHORTFALL = 0.15
"""Intervals that held this much less often than they should are a reason for doubt."""
_MODELS = (
    "Each model learned from earlier rounds and predicted later ones. demand is the rational twin. regression knows "
    "all that the twin does, with recency weights and shrinkage tuned on the training rounds. loglog regresses each "
    "log quantity on the log prices alone, median ignores prices, and fcf is a fit by tangent planes alone. The saved "
    "twin was then refitted on all rounds."
)
_ANOTHER = "Here the saved twin is that of {}, and demand is only a baseline, whose terms regression shares."
_SPREAD = "Each dot is a group's own-price elasticity. Pooled groups are drawn together as far as the data call for."
_EFFECTS = (
    "The rise in mean sales for one step of each covariate, with its interval, and the cut in the good's price that "
    "would do as much. revpref effects gives the table."
)
_TALLEST = 5
"""No bar is drawn above this multiple of the middle one, so that a wild model leaves the others readable."""


class SalesReport:
    def __init__(self, learning: Learning, lesson: Lesson) -> None:
        self.learning, self.lesson = learning, lesson
        self.model, self.errors = learning.model, lesson.errors
        with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # Learning gave the cautions.
            self.elasticities = elasticities(lesson.twins, confidence=lesson.confidence)
            self.effects = effects(lesson.twins, confidence=lesson.confidence)
        self.means = self._mean_elasticities()
        self.caveat = caveat_of(
            min(lesson.twins.values(), key=lambda twin: twin.diagnostics.get("instrument_strength", 0))
        )

    def whole(self) -> Report:
        picture = self.holdout_picture()
        for doubt in self.doubts():
            warn(doubt)
        title = "Own-price elasticities, mean of groups" if len(self.lesson.twins) > 1 else "Own-price elasticities"
        return Report(
            {"elasticities.csv": self.elasticities, "holdout.png": picture, "report.html": self.page(picture)},
            [*self.reading(), self.mean_errors(), (self.own_elasticities(), title), self.caveat, self.verdict()],
        )

    def mean_errors(self) -> pd.DataFrame:
        return self.errors.groupby("model", sort=False)[["error", "bias", "coverage"]].mean().reset_index()

    def _mean_elasticities(self) -> pd.DataFrame:
        """Average the groups. An elasticity counts as identified if it is in most of them."""
        columns = ["elasticity", "lower", "upper", "identified", "lasting"]
        means = self.elasticities.groupby(["good", "price_of"], sort=False)[columns].mean()
        twins, confidence = self.lesson.twins.values(), self.lesson.confidence
        if len(twins) > 1 and (reach := reach_of_mean_elasticities(twins, confidence)) is not None:
            means["lower"] = np.maximum(means["elasticity"] - reach.reindex(means.index), means["lower"])
            means["upper"] = np.minimum(means["elasticity"] + reach.reindex(means.index), means["upper"])
        return means.assign(identified=means["identified"] > 0.5).reset_index()

    def own_elasticities(self) -> pd.DataFrame:
        own = self.means[self.means["good"] == self.means["price_of"]].drop(columns="price_of")
        return (own.drop(columns="lasting") if own["lasting"].equals(own["elasticity"]) else own).round(2)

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
        if self.caveat != CAVEAT:
            verdict += " It leaves out the demand that these prices followed, which the other models can use."
        if np.isfinite(coverage):
            verdict += f" Its {self.lesson.confidence:.0%} intervals held {coverage:.0%} of them."
        if "problem" in self.errors:
            verdict += f" {self.errors['problem'].count()} left out for bad data; see the problem column."
        return verdict

    def doubts(self) -> list[str]:
        own, doubts = self.own_elasticities(), []
        if len(still := own["good"][~own["identified"] & own["elasticity"].notna()].tolist()):
            doubts.append(f"The data say too little about the price of {listed(still)}, so the prior is speaking.")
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
        several, means = len(self.lesson.twins) > 1, self.means
        confidence = self.lesson.confidence
        averaged = f" Figures are means over the {len(self.lesson.twins):,} groups." if several else ""
        cut = f" Only {MOST_GOODS} goods are drawn." if means["good"].nunique() > MOST_GOODS else ""
        matrix = (
            f"At each good's median price and the usual covariates, with {confidence:.0%} intervals. A grey "
            "figure's interval includes 0. Brackets, and grey lines, mark where the data say too little, so "
            f"that the prior is speaking. elasticities.csv has every interval.{averaged}{cut}"
        )
        if means["lower"].isna().all():
            matrix = f"At each good's median price. This learner gives no intervals.{averaged}{cut}"
        models = _MODELS if self.model == "demand" else f"{_MODELS} {_ANOTHER.format(self.model)}"
        by_good = "Error and bias are shares of sales, and coverage is the share of rounds inside the interval."
        if getattr(next(iter(self.lesson.twins.values())), "mean", None) is False:
            by_good += " The twin forecasts a typical round, which is below the mean where sales have spikes."
        cautions = [*filter(is_caution, self.elasticities.attrs["notes"]), *self.doubts(), self.caveat]
        fit = fit_picture(_history(self.learning.groups.done.values(), self.lesson, self.model), self.lesson)
        sections = [
            Section(heading="Before you rely on this", items=cautions),
            Section(heading="Elasticities", text=matrix, picture=elasticity_picture(means)),
        ]
        if several:
            sections.append(
                Section(heading="How the groups differ", text=_SPREAD, picture=spread_picture(self.elasticities))
            )
        if len(self.effects):
            lifts = effects_picture(self.effects)
            compared = (note for note in self.effects.attrs["notes"] if "are compared with" in note)
            text = " ".join([_EFFECTS + averaged, *compared])
            sections.append(Section(heading="What else moves sales", text=text, picture=lifts))
        sections += [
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
        fitted = np.zeros(seen.prices.shape)
        for own, part in model_of(twin).parts.values() or [(None, twin)]:
            rounds = part_of(seen, own)
            sales = sales_in(part, dated(part, rounds, group.times, len(seen)), rounds)
            fitted[:, slice(None) if own is None else own] = sales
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
