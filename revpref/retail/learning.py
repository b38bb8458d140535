"""Learning from stores' sales: what their twins remember, and the models that they are scored beside."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from revpref.answers.learning import Learning, Lesson, Report, Split
from revpref.answers.outlook import sales
from revpref.answers.ranges import offered
from revpref.core.agents.base import Agent, model_of
from revpref.core.learners.base import LearnerView
from revpref.core.learners.planes import FCF
from revpref.core.observations import covariates_of, on_sale
from revpref.retail.baselines import simple_forecasts, tuned_regression
from revpref.retail.learner import LEAST_ROUNDS, Demand
from revpref.retail.outlook import forecast_interval
from revpref.retail.panel import with_calendar
from revpref.retail.report import SalesReport
from revpref.support.arrays import Array
from revpref.support.errors import InputError, RevprefWarning, warn
from revpref.tables.sales import Group


class SalesLearning(Learning):
    usual_learner = Demand
    baselines = {"demand": Demand, "loglog": None, "median": None, "fcf": FCF, "regression": None}
    report_files = ("holdout.png", "elasticities.csv", "report.html")
    least_rounds = LEAST_ROUNDS

    def remember(self, twin: Any, group: Group) -> None:
        if model_of(twin).history is None:
            twin.observations = group.observations
        twin.source = replace(self.sales.source, group=group.name, costs=group.costs, rounds=group.rounds.tolist())

    def forecasts(
        self, splits: list[Split], twins: Sequence[Agent], confidence: float
    ) -> Iterator[tuple[Split, dict[str, Array]]]:
        demand = self.learner.learner if self.model == "demand" else Demand()
        by_demand = self._by_demand(demand, splits, twins if self.model == "demand" else None, confidence)
        for split, twin, predictions in zip(splits, twins, by_demand):
            past, future = split.past, split.future
            if not len(future):
                continue
            if (new := ~on_sale(past).any(axis=0) & future.choices.any(axis=0)).any():
                good = (past.goods or ())[new.argmax()]
                warn(f"{good} is on sale only in the held-out rounds, so every model misses its sales.")
            predictions |= {model: sold * on_sale(future) for model, sold in simple_forecasts(past, future).items()}
            if self.model != "demand":
                predictions[self.model] = sales(twin, offered(future), past)
            yield split, predictions

    def _by_demand(
        self, demand: Demand, splits: list[Split], twins: Any, confidence: float
    ) -> Iterator[dict[str, Array]]:
        """Yield the forecasts of ``Demand`` and of the regression that shares its terms, with intervals for a twin."""
        scored = twins is not None
        if not scored:
            try:
                with warnings.catch_warnings(action="ignore", category=RevprefWarning):  # It is only a baseline here.
                    twins = self.learned(LearnerView(demand), splits)
            except InputError:  # Such as too many goods, which the other learner can take.
                for split in splits:
                    yield dict.fromkeys(["demand", "regression"], np.full(split.future.prices.shape, np.nan))
                return
        estimates, times = [twin.estimate for twin in twins], [split.times for split in splits]
        options = demand.trend, demand.season, demand.last_prices
        stores = [with_calendar(split.seen, split.times, *options)[0] for split in splits]
        regressions = tuned_regression(stores, estimates, times, splits[0].first)
        for split, seen, estimate, regression in zip(splits, stores, estimates, regressions):
            predictions = {"regression": regression}
            if len(future := seen[split.start :]):
                rows, terms = offered(future), estimate.columns(covariates_of(future), len(future))
                predictions["demand"] = estimate.sales(estimate.theta(demand.mean), rows, terms)
                if scored:
                    predictions["lower"], predictions["upper"] = forecast_interval(estimate, rows, terms, confidence)
            yield predictions

    def report(self, lesson: Lesson) -> Report:
        return SalesReport(self, lesson).whole()
