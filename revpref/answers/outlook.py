"""A twin in the rounds to come: what it would buy there, and how sure that is. Every question to a twin asks this."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy import special

from revpref.answers.bounds import Bounds, baseline_of, bounds_table
from revpref.answers.data import Data, lone_group
from revpref.answers.named import aligned, per_good, price_rows, sheet_of
from revpref.answers.ranges import Span
from revpref.core.agents.base import Agent, model_of
from revpref.core.conditions import Conditions
from revpref.core.covariates import Covariates, named
from revpref.core.functions.piecewise import PiecewiseLinear, Tangents
from revpref.core.observations import Observations, on_sale
from revpref.core.prices import Rules
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, warn
from revpref.support.options import Real, about
from revpref.support.subjects import Offers
from revpref.tables.plans import Plan
from revpref.tables.sales import Source

Confidence = Annotated[Real, about("How often an interval should hold the truth.", gt=0, lt=1)]
_OWN_COVARIATES = "Each member answers for the covariates that it was given, or else for its usual values of them."
_ONE_ROUND = "This is for one round after the last prices seen. For a lasting change, ask each member by itself."
_CHOKE = 1e6
"""A twin is asked about a good that is not on sale at this multiple of its highest observed price."""
_NO_SALES = 1e-6
_STEP = 1e-4
_MOVED = 0.01
"""Without an estimate, a price counts as having moved if its range is above this share of it."""
_STRAY = 0.05
"""A prediction may leave its bounds by this share of mean sales without a warning."""
_OUTLOOKS = Offers("outlooks")


class Outlook:
    """Any buyer can be asked, and has no intervals. A subject's subclass adds what its own twins know."""

    def __init__(self, twin: Agent, seen: Observations) -> None:
        self.twin, self.seen = twin, seen
        self.goods = seen.goods or ()
        self.origin = source if isinstance(source := getattr(twin, "source", None), Source) else Source()
        self.notes: list[str] = []
        self.values = Covariates()
        """The covariates of the cases."""
        self.rounds: Array | None = None
        """The cases' labels, if a table of prices gave any."""
        self.own_rounds = True
        """Whether the rounds ``seen`` are those that the twin keeps, and not some that the user gave."""

    @cached_property
    def span(self) -> Span:
        return Span.of(self.seen)

    @staticmethod
    def in_order(seen: Observations, goods: tuple[str, ...]) -> Observations:
        """Return the rounds with their columns in the order of the twin's ``goods``."""
        return aligned(seen, goods)

    def expect(self, covariates: Any, prices: Any = None, rows: Array | None = None, *, quietly: bool = False) -> None:
        """Take the covariates of the cases, which are the ``rows`` or else just one, and say what is assumed.

        They come from ``covariates``, or else from the table of ``prices``.
        """
        if covariates is not None:
            raise InputError("only a twin from Demand, Logit or Utility has any", "covariates")
        histories = [model_of(member).history for member in model_of(self.twin).members]
        if any(seen is not None and seen.covariates for seen in histories):
            self.notes.append(_OWN_COVARIATES)
            if not quietly:
                warn(_OWN_COVARIATES)

    def stated(
        self, conditions: Conditions, covariates: Any, prices: Any, rows: Array | None, *, quietly: bool
    ) -> tuple[Covariates, Plan | None]:
        """Return the covariates that ``expect`` was given, and the table that labels the cases, if any does."""
        values, timed = Covariates(), None
        for given in (prices, covariates):
            if sheet := sheet_of(given):
                plan = sheet.plan(self.goods, self.origin, tuple(conditions.usual))
                if plan.rounds is not None:
                    self.rounds, timed = plan.rounds, plan
                values |= _planned(plan, conditions.usual, needed=given is covariates)
        if covariates is not None and not sheet_of(covariates):
            values |= named(dict(covariates) if isinstance(covariates, pd.Series) else covariates)
        values, cases = conditions.stated(values), 1 if rows is None else len(rows)
        for name, table in values.items():
            if len(table) not in (1, cases):
                wanted = f"one, or {cases}" if cases > 1 else "1"
                raise InputError(f"has {len(table)} rounds; give {wanted}", "covariates", name)
        assumed = conditions.assumptions(values)
        if assumed and not quietly:
            warn(" ".join(assumed))
        self.notes += assumed
        return values, timed

    def values_in(self, case: int) -> dict[str, Array]:
        """Return one case's covariates."""
        return {name: table[[case % len(table)]] for name, table in self.values.items()}

    def batches(self, count: int) -> list[Array]:
        """Return the cases together if they share their covariates, and otherwise one by one."""
        varies = any(len(values) > 1 for values in self.values.values())
        return np.array_split(np.arange(count), count if varies else 1)

    def spend(self, budget: Any, *, last: bool = False) -> None:
        """Take a consumer's budget. By default it is the median one seen, or else the ``last``."""
        if budget is not None:
            raise InputError('is for consumers. Learn one with kind="consumer".', "budget")

    def sustain(self) -> None:
        """Answer from here on for prices that are kept for good, where that differs from one round at them."""
        if model_of(self.twin).remembers_prices:
            self.notes.append(_ONE_ROUND)
            warn(_ONE_ROUND)

    def buyer(self, case: int = 0, *, mean: bool = True) -> Agent:
        """Return the ordinary buyer of one case, who answers with mean sales or else as the twin does."""
        return model_of(self.twin).on_average() if mean else self.twin

    def sales(self, rows: Array) -> Array:
        """Return the first case's mean sales at each row of prices."""
        return sales(self.buyer(), rows, self.seen)

    def surplus_errors(self, before: Array, after: Array) -> Array | None:
        """Return how the change in surplus moves with the ``sales_errors``, unless that is their sum along the way."""
        return None

    def welfare(self, before: Array, after: Array, confidence: float) -> dict[str, float]:
        """Return what else a change in prices is worth, where there are several measures."""
        return {}

    def surpluses(self, case: int, rows: Array) -> Array:
        """Return a case's consumer surplus at each row of prices, up to a constant."""
        buyer, prices = self.buyer(case), choked(rows, self.seen)
        choices = sales(buyer, rows, self.seen)
        return model_of(buyer).chosen_levels(prices, choices) - row_dots(prices, choices)

    def elasticities(self, prices: Array) -> Array:
        buyer, steps = self.buyer(), _STEP * np.diag(prices)
        slopes = (buyer.respond(prices + steps) - buyer.respond(prices - steps)) / (2 * _STEP)
        with np.errstate(invalid="ignore", divide="ignore"):
            return (slopes / buyer.respond(prices)).T

    def elasticity_tables(self, prices: Array, confidence: float) -> tuple[tuple[str, ...], dict[str, Array]]:
        """Return what the elasticities are to, and tables by good and that. Each figure comes before its interval."""
        matrix = self.elasticities(prices)
        matrix[~self.span.bought] = np.nan
        tables = {"ordinary": np.array([matrix, *self.elasticity_interval(prices, matrix, confidence)])}
        tables["identified"] = self.identified()
        if (lasting := self.lasting_elasticities(prices, confidence)) is not None:
            tables["lasting"] = np.where(np.isnan(matrix), np.nan, lasting)
        return self.goods, tables

    def is_smooth(self) -> bool:
        function = self.twin.function
        if in_steps := isinstance(function, PiecewiseLinear | Tangents) and not function.curvature:
            self.notes.append("This twin's demand moves in steps, so its slopes say nothing. Use a smooth learner.")
        return not in_steps

    def identified(self) -> Array:
        """Say by good and price whether the data can tell that elasticity."""
        moved = self.span.most - self.span.least > _MOVED * self.span.most
        return np.outer(self.span.bought, moved) & self.is_smooth()

    def elasticity_interval(self, prices: Array, elasticities: Array, confidence: float) -> Array:
        return np.full((2, *elasticities.shape), np.nan)

    def lasting_elasticities(self, prices: Array, confidence: float) -> Array | None:
        """Return those of a change that is kept, with their intervals, if they differ from a single round's."""
        return np.full((3, len(prices), len(prices)), np.nan) if model_of(self.twin).remembers_prices else None

    def effects(self, prices: Array, confidence: float) -> tuple[list[str], Array]:
        """Return the covariates' steps. For each, by good: its lift and its worth, each before its interval."""
        self.notes.append("This twin knows no covariates. Learn one with Demand or Logit, and give it some.")
        return [], np.zeros((6, 0, len(self.goods)))

    def parameters(self, confidence: float) -> Mapping[str, Array]:
        """Return the parameters that describe the twin, each with the ends of its interval."""
        return {}

    def bounds(self, slack: float | None) -> Bounds | None:
        """Return what rationality alone says of new prices, if the rounds can tell."""
        return Bounds(self.seen, slack)

    def forecast_interval(self, rows: Array, confidence: float) -> Array:
        return np.full((2, *rows.shape), np.nan)

    def price_interval(self, costs: Array, rules: Rules, best: Array, confidence: float) -> Array:
        return np.full((2, len(best)), np.nan)

    def sales_errors(self, rows: Array) -> Array:
        """Return how mean sales at ``rows`` move with each of some independent standard normal errors."""
        return np.full((1, *rows.shape), np.nan)

    def ends(self, figure: Array, errors: Array, confidence: float) -> Array:
        """Return the interval of a figure that is linear in the sales, from how it moves with the ``sales_errors``."""
        reach = half_width(errors, confidence)
        return np.array([figure - reach, figure + reach])

    def sales_ends(self, sold: Array, errors: Array, confidence: float) -> Array:
        """Return the interval of the sales themselves, which stays above 0."""
        reach = np.divide(half_width(errors, confidence), sold, out=0 * errors[0], where=sold > 0)
        return sold * np.exp([-reach, reach])

    def with_interval(
        self, name: str, compute: Callable[[Array], Array], sold: Array, errors: Array, confidence: float
    ) -> dict[str, Array]:
        """Return columns for a figure that is linear in the sales: itself and its interval, by good and in total."""
        value, moves = compute(sold), compute(errors)
        columns: dict[str, Array] = {}
        for column, own, moved in ((name, value, moves), (f"total_{name}", value.sum(), moves.sum(axis=-1))):
            lower, upper = self.ends(own, moved, confidence)
            columns |= {column: own + 0.0, f"{column}_lower": lower, f"{column}_upper": upper}
        return columns

    def per_good(self, name: str, given: Any, defaults: Array | None = None) -> Array:
        return per_good(name, given, self.goods, defaults, self.origin)

    def current(self, baseline: Any) -> Array:
        """Return the ``baseline`` prices, or else each good's last; infinite if it never was on sale."""
        last = pd.DataFrame(np.where(on_sale(self.seen), self.seen.prices, np.nan)).ffill().to_numpy()[-1]
        return self.per_good("baseline", baseline, np.nan_to_num(last, nan=np.inf))

    def before(self, baseline: Any, rows: Array) -> Array:
        """Return the prices from which the change in surplus at ``rows`` is measured."""
        return baseline_of(self.seen, baseline, rows, self.origin)

    def with_rounds(self, table: pd.DataFrame) -> pd.DataFrame:
        """Label a table that has a row per case and good, if the cases have labels."""
        if self.rounds is not None and len(self.rounds) * len(self.goods) == len(table):
            table["round"] = self.rounds.repeat(len(self.goods))
        return table

    def noted(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["notes"] = self.notes
        return table

    def forecast(
        self, prices: Any, baseline: Any, budget: Any, confidence: float, *, slack: Any, available: Any, covariates: Any
    ) -> pd.DataFrame:
        """Return the table of ``predict``."""
        self.spend(budget)
        seen, prices = self.seen, sheet_of(prices) or prices
        rows = price_rows(prices, self.goods, available, self.origin)
        before = self.before(baseline, rows)
        self.expect(covariates, prices, rows)
        table = bounds_table(self.bounds(slack), self.goods, rows, before)

        sold, mean = np.empty((2, *rows.shape))
        changes = np.empty(len(rows))
        for cases in self.batches(len(rows)):
            sold[cases] = sales(self.buyer(cases[0], mean=False), rows[cases], seen)
            mean[cases] = sales(self.buyer(cases[0]), rows[cases], seen)
            surpluses = self.surpluses(cases[0], np.vstack([before, rows[cases]]))
            changes[cases] = surpluses[1:] - surpluses[0]
        table.insert(table.columns.get_loc("quantity_lower"), "quantity", sold.ravel())
        table.insert(table.columns.get_loc("surplus_change_lower"), "surplus_change", changes.repeat(rows.shape[1]))
        if not self.values:  # The bounds know nothing of covariates.
            _warn_of_strays(table, seen)
        if baseline is not None:
            self.span.extrapolated(before[None])
        table["extrapolated"] = self.span.extrapolated(rows).ravel()
        table["mean_quantity"] = mean.ravel()
        table["forecast_lower"], table["forecast_upper"] = self.forecast_interval(rows, confidence).reshape(2, -1)
        return self.noted(self.with_rounds(table))


def outlook_of(twin: Any, observations: Data | None, *, for_consumers: bool = False) -> Outlook:
    """Return a twin's outlook, beside the rounds that its answers are judged against."""
    if not isinstance(twin, Agent):
        raise InputError(f"should be a twin, or twins by group, not {twin!r:.60}", "twin")
    model = model_of(twin)
    if not model.kind.purchases or (model.kind.ordinal and not for_consumers):
        raise InputError(
            f"this question is for buyers, and the twin is a {twin.kind} agent. Use {model.kind.questions}."
        )
    seen = model.history if observations is None else lone_group(observations, "observations")
    if seen is None:
        raise InputError(
            "this agent does not keep the rounds that its answers are judged against, as a twin from revpref learn or "
            "rp.analysis.learn does. Give them with --observations (in Python, observations=)."
        )
    if not len(seen):
        raise InputError(f"should be rp.Observations with some rounds, not {seen!r:.60}", "observations")
    maker = _OUTLOOKS.get(model.outlook, Outlook)
    outlook = maker(twin, maker.in_order(seen, model.goods))
    outlook.own_rounds = observations is None
    return outlook


def _planned(plan: Plan, usual: Covariates, needed: bool) -> dict[str, Array]:
    moves = {name: plan.covariate(name, row) for name, row in usual.items()}
    if needed and all(table is None for table in moves.values()):
        raise plan.table.complaint(f"no column holds a covariate of the twin ({', '.join(usual) or 'it has none'}).")
    return {name: table for name, table in moves.items() if table is not None}


def _warn_of_strays(table: pd.DataFrame, seen: Observations) -> None:
    excess = np.maximum(table["quantity_lower"] - table["quantity"], table["quantity"] - table["quantity_upper"])
    usual = np.where(seen.choices.any(axis=0), seen.choices.mean(axis=0), np.inf)
    if strays := np.sum(excess > _STRAY * np.resize(usual, len(table))):
        warn(
            f"{strays} of {len(table)} predicted quantities lie well outside their bounds. Unless the data are few "
            "and noisy, trust the bounds."
        )


def choked(rows: Array, seen: Observations) -> Array:
    """Replace infinite prices by ones at which nobody buys."""
    highest = np.abs(seen.prices).max(axis=0)
    return np.where(np.isinf(rows), _CHOKE * np.where(highest > 0, highest, highest.max() or 1.0), rows)


def sales(buyer: Agent, rows: Array, seen: Observations) -> Array:
    """Return a buyer's demand, in which a good that is not on sale has none."""
    choices = buyer.respond(choked(rows, seen))
    if (kept := np.isinf(rows) & (np.abs(choices) > _NO_SALES * np.abs(choices).max())).any():
        good = (seen.goods or ())[kept.any(axis=0).argmax()]
        raise InputError(f"this twin buys {good} at any price, so it cannot say what happens when that is not on sale.")
    return np.where(np.isinf(rows), 0.0, choices)


def half_width(errors: Array, confidence: float) -> Array:
    """Return the reach of an interval, from how a figure moves with independent standard normal errors."""
    return special.ndtri((1 + confidence) / 2) * np.sqrt(np.sum(errors**2, axis=0))
