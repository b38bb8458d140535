"""A ``Logit`` twin in the rounds to come. Each interval holds the answers under the tastes that are plausible."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from revpref.answers.outlook import Outlook
from revpref.answers.ranges import Span
from revpref.core.agents.base import Agent
from revpref.core.conditions import bases, for_one_good
from revpref.core.observations import Observations
from revpref.core.prices import Rules, climb_together
from revpref.menus.menu import log_chances
from revpref.menus.specification import PRICE
from revpref.menus.twin import LogitTwin, conditions_of, under
from revpref.support.arrays import Array, in_blocks

CAVEAT = (
    "If prices followed a quality that the data do not show, all of this is biased, and no interval allows for that. "
    "Give such qualities as covariates."
)
_CHANCES = "Quantities are the chances of one choice, and money is per choice."
_SPREAD = "The intervals allow for the error of the mean taste, but not for that of its spread between people."
_USUAL = "The current prices are taken to be the usual ones: each option's median. Give a baseline for others."
_ONLY_PRICES = (
    "surplus_change is what the change in prices and in the options on offer is worth under that case's covariates. "
    "For the worth of an attribute, see effects."
)
_TRAITS = "A trait's worth is what it adds to each good over {}."
_STEP = 1e-5
_CLEAR = 2.0
"""In standard errors."""
_TRUTHS, _PRICED_TRUTHS, _WORTH_DRAWS = 2048, 256, 4096
_MOST_ELASTICITIES = 10_000_000
"""With many goods there are fewer truths, so that all their elasticities stay within this."""


class LogitOutlook(Outlook):
    twin: LogitTwin

    def __init__(self, twin: LogitTwin, seen: Observations) -> None:
        super().__init__(twin, seen)
        self.estimate, self.specification = twin.estimate, twin.estimate.specification
        self.notes += [_CHANCES, CAVEAT]
        if self.estimate.about == "population":
            self.notes.append(_SPREAD)

    @cached_property
    def span(self) -> Span:
        return self.estimate.span if self.own_rounds else Span.of(self.seen)

    @cached_property
    def _plausible(self) -> Array:
        return self.estimate.plausible(min(_TRUTHS, max(_PRICED_TRUTHS, _MOST_ELASTICITIES // len(self.goods) ** 2)))

    def expect(self, covariates: Any, prices: Any = None, rows: Array | None = None, *, quietly: bool = False) -> None:
        conditions = conditions_of(self.twin)
        self.values = conditions.completed(self.stated(conditions, covariates, prices, rows, quietly=quietly)[0])

    def current(self, baseline: Any) -> Array:
        """The last round's prices may be just one person's, so answers start from the usual ones."""
        if baseline is None and _USUAL not in self.notes:
            self.notes.append(_USUAL)
        return self.per_good("baseline", baseline, self.span.usual)

    def before(self, baseline: Any, rows: Array) -> Array:
        if self.estimate.usual:
            self.notes.append(_ONLY_PRICES)
        return self.current(baseline)

    def buyer(self, case: int = 0, *, mean: bool = True) -> Agent:
        return under(self.twin, self.values_in(case))

    def bounds(self, slack: float | None) -> None:
        """Single picks are draws, and no rational buyer's mean choices."""

    def _log_chances(self, truths: Array, rows: Array, values: Mapping[str, Array] | None = None) -> Array:
        """Return each good's, by truth and case."""
        return self.specification.log_chances(truths, rows, self.values if values is None else values)

    def _with_interval(self, figure: Callable[[Array], Array], confidence: float) -> Array:
        """Return the twin's own figure, and the ends of its interval. ``figure`` gives one for each truth."""
        own = figure(self.estimate.tastes()[None])[0]
        lower, upper = _ends(figure(self._plausible), confidence)
        return np.array([own, np.minimum(lower, own), np.maximum(upper, own)])

    def _elasticities(self, truths: Array, prices: Array) -> Array:
        steps = _STEP * np.diag(prices)
        ahead, behind = np.split(self._log_chances(truths, np.vstack([prices + steps, prices - steps])), 2, axis=1)
        return (ahead - behind).mT / (2 * _STEP)

    def elasticities(self, prices: Array) -> Array:
        return self._elasticities(self.estimate.tastes()[None], prices)[0]

    def elasticity_interval(self, prices: Array, elasticities: Array, confidence: float) -> Array:
        ends = self._with_interval(lambda truths: self._elasticities(truths, prices), confidence)[1:]
        return np.where(np.isnan(elasticities), np.nan, ends)

    def identified(self) -> Array:
        beliefs = (self.twin.population or self.twin).estimate.beliefs
        clear = beliefs.centre[PRICE] < -_CLEAR * beliefs.deviations[PRICE]
        return np.outer(self.span.bought, self.span.bought) & clear

    def forecast_interval(self, rows: Array, confidence: float) -> Array:
        def of_cases(cases: Array) -> Array:
            values = {name: table[cases % len(table)] for name, table in self.values.items()}
            ends = self._with_interval(lambda truths: self._log_chances(truths, rows[cases], values), confidence)
            return np.exp(ends[1:]).swapaxes(0, 1)

        return in_blocks(of_cases, len(self._plausible) * rows.shape[1], np.arange(len(rows))).swapaxes(0, 1)

    def sales_errors(self, rows: Array) -> Array:
        chances = np.exp(self._log_chances(self._plausible, rows))
        own = np.exp(self._log_chances(self.estimate.tastes()[None], rows))
        return (chances - own) / np.sqrt(len(chances))

    def ends(self, figure: Array, errors: Array, confidence: float) -> Array:
        """The errors are equally likely truths, whose quantiles suit chances that are far from normal."""
        lower, upper = _ends(errors * np.sqrt(len(errors)), confidence)
        return figure + np.array([np.minimum(lower, 0), np.maximum(upper, 0)])

    def sales_ends(self, sold: Array, errors: Array, confidence: float) -> Array:
        return np.clip(self.ends(sold, errors, confidence), 0, 1)

    def effects(self, prices: Array, confidence: float) -> tuple[list[str], Array]:
        if not (steps := list(conditions_of(self.twin).steps(self.values))):
            return super().effects(prices, confidence)
        specification, goods = self.specification, np.arange(len(self.goods))
        self.notes += bases([term for term in specification.terms if term.name in self.values])
        if any(table.ndim == 1 for table in self.values.values()) and specification.base is not None:
            self.notes.append(_TRAITS.format(specification.base))
        rows, figures = np.tile(prices, (len(goods), 1)), []
        for _, name, *sides in steps:
            before, after = (self.values | {name: for_one_good(self.values[name], side, goods)} for side in sides)

            lifts = partial(self._lifts, rows=rows, before=before, after=after)
            moves = (specification.columns(rows, after) - specification.columns(rows, before))[goods, goods]
            with np.errstate(over="ignore"):
                figures.append([*self._with_interval(lifts, confidence), *self._worths(moves, confidence)])
        ever_offered = np.isfinite(self.span.usual)
        return [label for label, *_ in steps], np.where(ever_offered, np.swapaxes(figures, 0, 1), np.nan)

    def _lifts(self, truths: Array, rows: Array, before: Mapping[str, Array], after: Mapping[str, Array]) -> Array:
        """Return the rise in each good's chance, in the case in which its own covariate moves."""
        rises = self._log_chances(truths, rows, after) - self._log_chances(truths, rows, before)
        return np.expm1(np.diagonal(rises, axis1=1, axis2=2))

    def _worths(self, moves: Array, confidence: float) -> Array:
        """Return the willingness to pay for moves in the columns. If the price may not matter, it has no limit."""
        beliefs = self.estimate.beliefs
        tastes = np.c_[beliefs.centre, beliefs.draws(_WORTH_DRAWS)]
        gains = moves @ tastes[: self.specification.linear]
        careless = np.isclose(tastes[PRICE], beliefs.flattest, rtol=1e-6, atol=0)
        worths = np.where(careless & (gains != 0), np.copysign(np.inf, gains), gains / -tastes[PRICE]).T
        own = np.where(np.isinf(worths[0]), np.nan, worths[0])
        lower, upper = _ends(worths[1:], confidence)
        return np.array([own, np.fmin(lower, own), np.fmax(upper, own)]) + 0.0

    def price_interval(self, costs: Array, rules: Rules, best: Array, confidence: float) -> Array:
        """Climb anew under each plausible truth."""
        if not rules.box.widths.any():
            return np.array([best, best])
        specification, truths = self.specification, self.estimate.plausible(_PRICED_TRUTHS)
        columns = specification.columns(np.zeros((1, len(best))), self.values)[0]
        appeal, sensitivity = columns @ truths[:, : specification.linear], truths[:, PRICE, None]
        nests, outside = specification.nests(truths), ((0, 0), (0, specification.options - len(best)))

        def chances(prices: Array) -> Array:
            utilities = appeal + sensitivity * np.pad(prices, outside)[:, :, None]
            return np.exp(log_chances(utilities, nests).overall[:, : len(best)]).mean(axis=2)

        def profit_and_slope(prices: Array) -> tuple[Array, Array]:
            # The chances' slopes are symmetric, so one difference along the margins gives their part in the slope.
            sold = chances(prices)
            margins = np.where(sold > 0, prices - costs, 0.0)
            lost = (chances(prices + _STEP * margins) - chances(prices - _STEP * margins)) / (2 * _STEP)
            return np.sum(margins * sold, axis=1), sold + lost

        starts = np.tile(best, (len(truths), 1))
        sold = chances(starts).mean(axis=0)
        metric = -sensitivity.mean() * np.maximum(sold, _STEP * sold.max())
        return _ends(climb_together(profit_and_slope, starts, rules, metric), confidence)


def _ends(figures: Array, confidence: float) -> Array:
    return np.quantile(figures, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0, method="closest_observation")
