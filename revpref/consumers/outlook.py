"""A consumer at new prices and budgets. Each interval holds the answers of the utilities that are plausible."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from revpref.answers.data import as_kind
from revpref.answers.named import aligned, price_rows, sheet_of
from revpref.answers.outlook import Outlook
from revpref.consumers.agent import CONSUMER, Consumer
from revpref.consumers.bounds import bounds_at
from revpref.consumers.garp import budget_shares, checked_budgets, spent
from revpref.consumers.layers import Layers
from revpref.consumers.parameters import elasticities_at, moved_prices, parameter_intervals
from revpref.consumers.tastes import TasteMix
from revpref.consumers.twin import (
    UtilityTwin,
    conditions_of,
    income_effects_hidden,
    needy_utilities,
    under,
    with_interval,
)
from revpref.core.agents.base import Agent, model_of
from revpref.core.conditions import bases, for_one_good
from revpref.core.covariates import SEASON
from revpref.core.observations import Observations
from revpref.support import limits
from revpref.support.arrays import Array, row_dots, vector
from revpref.support.errors import InputError, warn
from revpref.support.labels import numbered, positions

_ROUNDING = 1e-9
_PATH_STEPS = 8
_MOVED = 0.01
_VARIATIONS = ("compensating", "equivalent")
_CAVEAT = (
    "The budget is held fixed, and prices and budgets are taken to be unrelated to tastes that the data do not show."
)
_NO_BOUNDS = "There are no model-free bounds, since they need one set of tastes in at most {:,} rounds."
_PARAMETERS = "A row with no good is a parameter of the twin. Those that do not describe it are left out."


class BudgetOutlook(Outlook):
    """Any consumer can be asked. Only a twin from ``Utility`` has covariates and intervals."""

    twin: Consumer

    def __init__(self, twin: Agent, seen: Observations) -> None:
        super().__init__(twin, as_kind(seen, CONSUMER.name))
        if not isinstance(twin, Consumer):
            raise InputError("a population of consumers has no utility of its own. Ask its members.")
        self.budgets = spent(self.seen)
        self.budget = float(np.median(self.budgets))
        self.notes.append(_CAVEAT)

    @staticmethod
    def in_order(seen: Observations, goods: tuple[str, ...]) -> Observations:
        own, unnamed = seen.goods or (), numbered(len(goods))
        if len(own) == len(goods) and unnamed not in (own, goods) and positions("observations", own, goods) is None:
            warn("the observations name other goods than the twin does, so they are matched by their order.")
            goods = unnamed
        return aligned(seen, goods)

    def spend(self, budget: Any, *, last: bool = False) -> None:
        if budget is None:
            self.budget = float(self.budgets[-1]) if last else self.budget
            self.notes.append(
                f"The budget is taken to be the {'last' if last else 'median'} one seen, {self.budget:.6g}."
            )
            return
        self.budget = float(checked_budgets(np.ones((1, 1)), vector("budget", budget, 1))[0])
        least, most = self.budgets.min(), self.budgets.max()
        if not (1 - _MOVED) * least <= self.budget <= (1 + _MOVED) * most:
            warn(f"the budget {self.budget:g} is outside the observed range, {least:g} to {most:g}.")

    def expect(self, covariates: Any, prices: Any = None, rows: Array | None = None, *, quietly: bool = False) -> None:
        if not isinstance(self.twin, UtilityTwin):
            return super().expect(covariates, prices, rows, quietly=quietly)
        conditions = conditions_of(self.twin)
        values, plan = self.stated(conditions, covariates, prices, rows, quietly=quietly)
        if names := [name for name in conditions.made if name not in {*values, *(conditions.held or ())}]:
            ahead = None if plan is None else plan.ahead()
            if ahead is None:
                self.notes.append(
                    f"For {' and '.join(names)}, every case is taken to be the round after the last one seen."
                )
            else:
                values |= {name: conditions.usual[name] + ahead - 1 for name in names}
        self.values = conditions.completed(values)

    def _under(self, values: Mapping[str, Array]) -> Consumer:
        return under(self.twin, values) if isinstance(self.twin, UtilityTwin) else self.twin

    def _plausible(self, values: Mapping[str, Array]) -> list[Any]:
        return self.twin.estimate.plausible(values) if isinstance(self.twin, UtilityTwin) else []

    def buyer(self, case: int = 0, *, mean: bool = True) -> Consumer:
        return self._under(self.values_in(case))

    def sales(self, rows: Array) -> Array:
        if np.isinf(rows).any():
            raise InputError("a consumer needs a price for every good. Give a baseline.")
        return model_of(self.buyer()).spend(rows, np.full(len(rows), self.budget))

    def surpluses(self, case: int, rows: Array) -> Array:
        """Return the budgets that do as well at the first prices, whose differences are equivalent variations."""
        return _as_good(self.buyer(case), rows, np.full(len(rows), self.budget), np.tile(rows[0], (len(rows), 1)))

    def _errors(self, own: Array, figure: Callable[[Any], Array]) -> Array:
        drawn = [figure(utility) - own for utility in self._plausible(self.values_in(0))] or [np.nan * own]
        return np.array(drawn) / np.sqrt(len(drawn))

    def sales_errors(self, rows: Array) -> Array:
        return self._errors(self.sales(rows), lambda utility: utility.demand(rows, np.full(len(rows), self.budget)))

    def surplus_errors(self, before: Array, after: Array) -> Array:
        case = after[None], np.array([self.budget]), before[None]
        return self._errors(_as_good(self.buyer(), *case)[0], lambda utility: _as_good(utility, *case)[0])

    def ends(self, figure: Array, errors: Array, confidence: float) -> Array:
        """The errors are equally likely truths."""
        return with_interval(self.twin, figure, figure + errors * np.sqrt(len(errors)), confidence)[1:]

    def sales_ends(self, sold: Array, errors: Array, confidence: float) -> Array:
        return self.ends(sold, errors, confidence)

    def elasticity_tables(self, prices: Array, confidence: float) -> tuple[tuple[str, ...], dict[str, Array]]:
        own = elasticities_at(model_of(self.buyer()).spend, prices, self.budget)
        drawn = [elasticities_at(utility.demand, prices, self.budget) for utility in self._plausible(self.values_in(0))]
        figures = with_interval(self.twin, np.array(own), drawn, confidence)
        real_budgets = np.log(self.budgets) - np.log(self.seen.prices) @ budget_shares(self.seen).mean(axis=0)
        moved = np.r_[moved_prices(self.seen), np.ptp(real_budgets) > _MOVED]
        if income_effects_hidden(self.twin):
            drawn = [elasticities_at(one.demand, prices, self.budget) for one in needy_utilities(self.twin)]
            moved[-1] &= bool(drawn)
            figures[1:, ..., -1] = with_interval(self.twin, np.array(own), drawn, confidence)[1:, ..., -1]
        identified = np.outer(self.span.bought, moved) & self.is_smooth()
        return (*self.goods, "budget"), {
            "ordinary": figures[:, 0],
            "compensated": figures[:, 1],
            "identified": identified,
        }

    def parameters(self, confidence: float) -> Mapping[str, Array]:
        if not isinstance(self.twin, UtilityTwin):
            return {}
        self.notes.append(_PARAMETERS)
        return parameter_intervals(self.twin, confidence)

    def effects(self, prices: Array, confidence: float) -> tuple[list[str], Array]:
        if not isinstance(self.twin, UtilityTwin):
            raise InputError("has no covariates or parameters. Learn a twin with Utility.", "twin")
        if not (steps := list(self._steps(self.twin))):
            return [], np.zeros((6, 0, len(prices)))
        self.notes += bases(conditions_of(self.twin).terms)
        usual, goods = self.values_in(0), np.arange(len(prices))

        def utilities(values: Mapping[str, Array]) -> list[Any]:
            return [self._under(values).function, *self._plausible(values)]

        def log_sales(name: str, value: Array) -> Array:
            """By utility, the twin's own first: each good's, where the covariate has this value for it."""
            cases = for_one_good(usual[name], value, goods)
            each = (utilities(usual | {name: case}) for case in np.split(cases, len(cases)))
            sold = np.array([[one.demand(prices[None], np.array([self.budget]))[0] for one in row] for row in each])
            return np.log(sold[goods % len(cases), :, goods].T)

        slopes = np.array([elasticities_at(one.demand, prices, self.budget)[0].diagonal() for one in utilities(usual)])
        figures = []
        for _, name, before, after in steps:
            lifts = log_sales(name, after) - log_sales(name, before)
            both = np.expm1(lifts), lifts * prices / -slopes
            figures.append(np.vstack([with_interval(self.twin, figure[0], figure[1:], confidence) for figure in both]))
        return [label for label, *_ in steps], np.where(self.span.bought, np.swapaxes(figures, 0, 1), np.nan)

    def _steps(self, twin: UtilityTwin) -> Iterator[tuple[str, str, Array, Array]]:
        conditions, values = conditions_of(twin), self.values_in(0)
        if SEASON in conditions.made:
            del values[SEASON]
            period = round(max(term.at for term in conditions.terms if term.name == SEASON))
            self.notes.append(
                "season=k is the kth round of each cycle, counted from the first round, against the first."
            )
            first = self.seen.covariates[SEASON][:1] if self.own_rounds and self.seen.covariates else np.ones(1)
            yield from ((f"{SEASON}={k + 1}", SEASON, first, first + k) for k in range(1, period))
        yield from conditions.steps(values)

    def _bounds(self, rows: Array, budgets: Array, before: Array) -> pd.DataFrame:
        """Return the table of ``budget_bounds``, with none filled in where the rounds cannot give them."""
        if not self.values and len(self.seen) <= limits.GROUP_ROUNDS.most:
            return bounds_at(self.seen, rows, budgets, before)
        self.notes.append(_NO_BOUNDS.format(limits.GROUP_ROUNDS.most))
        cases = np.arange(len(rows)).repeat(len(self.goods))
        table = {
            "case": cases + 1,
            "good": np.tile(self.goods, len(rows)),
            "price": rows.ravel(),
            "budget": budgets[cases],
        }
        names = [f"{name}_{side}" for name in ("quantity", *_VARIATIONS) for side in ("lower", "upper")]
        return pd.DataFrame(table | dict.fromkeys(names, np.nan))

    def _figures(self, case: int, rows: Array, budgets: Array, before: Array, confidence: float) -> Array:
        """Return, with the ends of their intervals and by row: the quantities, then the two variations."""
        befores = np.tile(before, (len(rows), 1))

        def figures(consumer: Any) -> Array:
            demand = model_of(consumer).spend if isinstance(consumer, Consumer) else consumer.demand
            to_recover, to_match = (
                _as_good(consumer, befores, budgets, rows),
                _as_good(consumer, rows, budgets, befores),
            )
            return np.column_stack([demand(rows, budgets), budgets - to_recover, to_match - budgets])

        return with_interval(
            self.twin, figures(self.buyer(case)), [*map(figures, self._plausible(self.values_in(case)))], confidence
        )

    def welfare(self, before: Array, after: Array, confidence: float) -> dict[str, float]:
        budgets = np.array([self.budget])
        figures, bounds = (
            self._figures(0, after[None], budgets, before, confidence),
            self._bounds(after[None], budgets, before),
        )
        columns: dict[str, float] = {}
        for name, (own, lower, upper) in zip(_VARIATIONS, figures[:, 0, -2:].T):
            columns |= {name: own, f"{name}_lower": lower, f"{name}_upper": upper}
            columns |= {f"{name}_bound_{side}": bounds[f"{name}_{side}"][0] for side in ("lower", "upper")}
        return {"budget": self.budget} | columns

    def forecast(
        self, prices: Any, baseline: Any, budget: Any, confidence: float, *, slack: Any, available: Any, covariates: Any
    ) -> pd.DataFrame:
        for name, given in {"slack": slack, "available": available}.items():
            if given is not None:
                raise InputError("is for buyers, and has no meaning for a consumer. Leave it out.", name)
        seen, prices = self.seen, sheet_of(prices) or prices
        rows, before = (
            price_rows(prices, self.goods, None, self.origin),
            self.per_good("baseline", baseline, seen.prices[-1]),
        )
        if budget is None and (sheet := sheet_of(prices)):
            budget = sheet.plan(self.goods, self.origin).budgets()
        if budget is None:
            self.spend(None, last=True)
        budgets = checked_budgets(rows, self.budget if budget is None else budget)
        checked_budgets(before[None], 1.0)
        self.expect(covariates, prices, rows)
        table = self._bounds(rows, budgets, before)
        cases = self.batches(len(rows))
        figures = np.hstack([self._figures(own[0], rows[own], budgets[own], before, confidence) for own in cases])
        by_name = {"quantity": figures[..., :-2].reshape(3, -1)}
        by_name |= zip(_VARIATIONS, np.moveaxis(figures[..., -2:], 2, 0).repeat(len(self.goods), axis=2))
        for name, (own, _, _) in by_name.items():
            table.insert(table.columns.get_loc(f"{name}_lower"), name, own)
        costs, known = rows / budgets[:, None], seen.prices / self.budgets[:, None]
        outside = (costs < (1 - _ROUNDING) * known.min(axis=0)) | (costs > (1 + _ROUNDING) * known.max(axis=0))
        table["extrapolated"] = outside.ravel()
        for name, (_, lower, upper) in by_name.items():
            table[f"{name}_interval_lower"], table[f"{name}_interval_upper"] = lower, upper
        return self.noted(self.with_rounds(table))


def _as_good(consumer: Any, prices: Array, budgets: Array, others: Array) -> Array:
    """Return the budgets at the prices ``others`` that do as well as ``budgets`` at ``prices``: row by row."""
    utility = (
        consumer.function if isinstance(consumer, Consumer) and model_of(consumer).own("utility") is None else consumer
    )
    if isinstance(utility, Layers):
        return utility.as_good(prices, budgets, others)
    as_good = utility.as_good(prices, budgets, others) if isinstance(utility, TasteMix) else np.nan * budgets
    rows = np.flatnonzero(np.isnan(as_good))
    if isinstance(consumer, Consumer):
        as_good[rows] = [_search(consumer, prices[row], budgets[row], others[row]) for row in rows]
    elif len(rows):
        as_good[rows] = _follow(consumer, prices[rows], budgets[rows], others[rows])
    return as_good


def _follow(utility: Any, prices: Array, budgets: Array, others: Array) -> Array:
    """Raise the budgets by the cost of each small move in prices (Vartia 1983). For many draws a search is too slow."""
    move = (others - prices) / _PATH_STEPS
    for step in range(_PATH_STEPS):
        halfway = budgets + row_dots(utility.demand(prices + step * move, budgets), move) / 2
        budgets = budgets + row_dots(utility.demand(prices + (step + 0.5) * move, halfway), move)
    return budgets


def _search(consumer: Consumer, prices: Array, budget: float, others: Array) -> float:
    chosen = consumer.respond(prices, budget)
    level = consumer.utility(chosen)

    def lead(money: float) -> float:
        return float(consumer.utility(consumer.respond(others, money)) - level)

    # The first buys nothing that the budget could not, and the second buys its choice again.
    least = max(budget * float(np.min(others / prices)), float(others @ consumer.domain.lower))
    enough = float(others @ chosen)
    if lead(least) >= 0 or lead(enough) <= 0:
        return float(least if lead(least) >= 0 else enough)
    return float(brentq(lead, least, enough, xtol=1e-12 * budget))
