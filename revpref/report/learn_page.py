"""The report of ``revpref learn``."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from revpref.agents.demand_twin import DemandTwin
from revpref.answers.holdouts import Holdout
from revpref.answers.outlook import CAVEAT, PERSISTENT, SLOW
from revpref.core.observations import on_sale
from revpref.io.cells import listed
from revpref.report.demand_plots import MOST_GOODS, elasticity_picture, fit_picture
from revpref.report.drawing import COLOURS, house_style, log_axis, panels, png
from revpref.report.page import Section, page, percent

_MOST_POINTS = 20_000
_SHORTFALL = 0.15
"""Intervals that held this much less often than they should are a reason for doubt."""
_MODELS = (
    "Each model learned from earlier rounds and predicted later ones. demand is the rational twin. regression knows "
    "all that the twin does, with recency weights and shrinkage tuned on the training rounds. loglog regresses each "
    "log quantity on the log prices alone, median ignores prices, and fcf is the paper's maximum of planes. The saved "
    "twin was then refitted on all rounds."
)


@dataclass(frozen=True)
class LearnReport:
    tested: Holdout
    errors: pd.DataFrame
    twins: Mapping[str, DemandTwin]
    elasticities: pd.DataFrame
    pooled: bool
    origins: int
    confidence: float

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
        errors, bad = means["error"], self.errors["problem"].count() if "problem" in self.errors else 0
        plain = f", {errors['loglog']:.1%} for plain log-log" if np.isfinite(errors["loglog"]) else ""
        return (
            f"On the held-out rounds, the demand twin misses {errors['demand']:.1%} of sales, against "
            f"{errors['regression']:.1%} for a tuned regression{plain} and {errors['median']:.1%} for the median. Its "
            f"{self.confidence:.0%} intervals held {means['coverage']['demand']:.0%} of them."
        ) + f" {bad} left out for bad data; see the problem column." * bool(bad)

    def doubts(self) -> list[str]:
        own, found = self.own_elasticities(), []
        if len(still := own["good"][~own["identified"] & own["elasticity"].notna()].tolist()):
            found.append(f"The price of {listed(still)} moved too little to tell its effect, so the prior is speaking.")
        if np.mean([twin.diagnostics["error_autocorrelation"] for twin in self.twins.values()]) > PERSISTENT:
            found.append(SLOW)
        if self.errors["coverage"].mean() < self.confidence - _SHORTFALL:
            found.append(
                "The held-out rounds left their intervals too often, so forecasts that far ahead are less sure than "
                "they look. --origins scores shorter ones."
            )
        return found

    def reading(self) -> list[str]:
        """Return how the data were read, and which rounds were held out of the first group."""
        name, rounds = next((name, test.rounds) for name, test in self.tested.tests.items())
        others = "from the same date in" if self.pooled else "likewise for"
        whose = f" of {self.errors.columns[0]} {name}, and {others} each group" if name else ""
        spans = f" The models learned anew for each of {min(self.origins, len(rounds))} spans." * (self.origins > 1)
        held_out = f"Held out: the last {len(rounds)} rounds, from {rounds[0]} to {rounds[-1]}{whose}.{spans}"
        return [*self.errors.attrs["reading"], held_out]

    def holdout_picture(self) -> bytes:
        tests = self.tested.tests.values()
        actual = np.concatenate([test.seen.choices[on_sale(test.seen)] for test in tests])
        predicted = np.concatenate([test.predictions["demand"][on_sale(test.seen)] for test in tests])
        with house_style():
            figure, ((points, bars),) = panels(1, 2, (5, 3.2))
            shown, alpha = slice(None, None, 1 + len(actual) // _MOST_POINTS), 0.5 if len(actual) < 2000 else 0.15
            points.scatter(actual[shown], predicted[shown], s=9, alpha=alpha, color=COLOURS[0], linewidths=0)
            ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
            points.plot(ends, ends, color="#999999", linewidth=1)
            points.set(title="Held-out rounds, every good", xlabel="actual quantity", ylabel="predicted quantity")
            for which in "xy" if ends[0] > 0 and ends[1] > 30 * ends[0] else "":
                log_axis(points, which)
            errors = self.mean_errors().dropna(subset="error").sort_values("error")
            colours = np.where(errors["model"] == "demand", COLOURS[0], "#BBBBBB")
            bars.bar_label(bars.bar(errors["model"], 100 * errors["error"], color=colours), fmt="%.1f")
            bars.set(title="Holdout error", ylabel="absolute error, % of sales")
            return png(figure)

    def _by_good(self) -> pd.DataFrame:
        rows = pd.DataFrame(row for test in self.tested.tests.values() for row in test.errors(per_good=True))
        twin, peer = (
            rows[rows["model"] == model].groupby("good", sort=False).mean(numeric_only=True)
            for model in ("demand", "regression")
        )
        return twin.assign(**{"error of regression": peer["error"]}).map(percent).reset_index()

    def page(self, source: str, picture: bytes) -> str:
        several, means = len(self.twins) > 1, self.mean_elasticities()
        averaged = f" Figures are means over the {len(self.twins):,} groups." * several
        cut = f" Only {MOST_GOODS} goods are drawn." * (means["good"].nunique() > MOST_GOODS)
        matrix = (
            f"At each good's median price and the usual covariates, with {self.confidence:.0%} intervals. A grey "
            "figure's interval includes 0. Brackets, and grey lines, mark a price that moved too little to tell, so "
            f"that the prior is speaking. elasticities.csv has every interval.{averaged}{cut}"
        )
        by_good = "Error and bias are shares of sales, and coverage is the share of rounds inside the interval."
        if not next(iter(self.twins.values())).mean:
            by_good += " The twin forecasts a typical round, which is below the mean where sales have spikes."
        cautions = [*self.doubts(), CAVEAT]
        fit = fit_picture(self.tested, self.twins, self.confidence)
        sections = [
            Section(heading="Before you rely on this", items=cautions),
            Section(heading="Elasticities", text=matrix, picture=elasticity_picture(means)),
            Section(heading="Sales over time", text=(averaged + cut).strip(), picture=fit),
            Section(heading="Predicted against actual", text=_MODELS, picture=picture),
            Section(heading="Held-out errors by good", text=by_good + averaged, table=self._by_good()),
            Section(heading="Held-out errors by model", table=self.errors),
            Section(heading="How the data were read", items=self.reading()),
        ]
        return page(f"How well can demand in {source} be predicted?", self.verdict(), sections)
