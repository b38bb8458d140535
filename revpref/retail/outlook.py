"""A ``Demand`` twin in the rounds to come: its covariates there, their effects, and its answers' intervals."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from revpref.answers.outlook import Outlook, choked, half_width, sales
from revpref.answers.ranges import offered
from revpref.core.agents.base import Agent, Model, model_of
from revpref.core.agents.quasilinear import Buyer
from revpref.core.conditions import base_of, bases, for_one_good
from revpref.core.covariates import LAST_PRICE, SEASON, TREND, Covariates, is_text, varies
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.core.prices import Rules, climb_together
from revpref.retail.panel import with_calendar
from revpref.retail.system import LogitSurplus
from revpref.retail.twin import NORMAL_SCORES, DemandTwin, Estimate, completed, conditions_of, under
from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.tables.plans import Plan

CAVEAT = (
    "If prices were set in response to demand that the data do not show, such as a rise before a busy week, all of "
    "this is biased, and no interval allows for that. Instruments, such as costs, can remove that bias."
)
INSTRUMENTED = (
    "The twin answers prices that are set from outside. That holds only if the instruments moved prices, and did not "
    "move demand in any other way. Their F statistic is {:,.1f} for the price that they explain least."
)
_LASTING = "This is for prices that are kept. In the first round, shoppers still answer the prices before."
_STEP = 1e-5
_NODES = 32
_OFF_SALE = 1000
"""A price above this multiple of the highest seen stands for "not on sale"."""
_PAIRS_OF_DRAWS = 100


class DemandOutlook(Outlook):
    """A twin of the first release has no ``estimate``, and so no intervals."""

    twin: DemandTwin

    def __init__(self, twin: DemandTwin, seen: Observations) -> None:
        super().__init__(twin, seen)
        self.estimate = twin.estimate
        self.notes.append(caveat_of(twin))
        self.lags = False
        """Whether the last prices matter, and were not given."""
        self.lasting = False

    def expect(self, covariates: Any, prices: Any = None, rows: Array | None = None, *, quietly: bool = False) -> None:
        twin = self.twin
        values, timed = self.stated(conditions_of(twin), covariates, prices, rows, quietly=quietly)
        self.lags = model_of(twin).remembers_prices and LAST_PRICE not in values
        self.values = completed(twin, self._continued(twin, values, rows, timed) | values)

    def _continued(
        self, twin: DemandTwin, values: Mapping[str, Array], rows: Array | None, plan: Plan | None
    ) -> dict[str, Array]:
        """Carry the trend, the season and the last prices into the cases' rounds, or else into the next one."""
        estimate, continued = self.estimate, {}
        given = {*values, *(twin.covariates or ())}
        if estimate is None or not (names := [name for name in estimate.made if name not in given]):
            return {}
        if plan is None or plan.rounds is None:
            self.notes.append(
                f"For {' and '.join(names)}, every case is taken to be the round after the last one seen."
            )
            return {}
        subject = f"For {' and '.join(names)}"
        if (ahead := plan.ahead()) is None:
            ahead = pd.factorize(plan.rounds)[0] + 1.0
            note = f"{subject}, the cases are taken to follow the last round seen, one after another."
            if self.origin.calendar is not None and any(map(str.isdigit, "".join(plan.rounds))):
                warn(f'{note} Their labels do not all go with "{self.origin.rounds[-1]}". Spell them alike.')
        else:
            note = f'{subject}, "{plan.rounds[0]}" lies {_rounds_away(ahead[0])} the last one seen.'
        self.notes.append(note)
        for name in names:
            if name != LAST_PRICE:
                continued[name] = estimate.usual[name] + ahead - 1
            elif rows is not None and len(rows) == len(ahead):
                earlier = np.vstack([estimate.usual[name], np.where(np.isinf(rows), estimate.usual[name], rows)])
                continued[name] = earlier[np.searchsorted(np.maximum.accumulate(ahead), ahead)]
        return continued

    def sustain(self) -> None:
        if self.lags:
            self.lasting = True
            self.notes = [*(note for note in self.notes if not note.startswith(f"For {LAST_PRICE},")), _LASTING]

    def _twin_in(self, case: int = 0, *, mean: bool = True) -> DemandTwin:
        return under(self.twin, self.values_in(case), mean or bool(self.twin.mean))

    def buyer(self, case: int = 0, *, mean: bool = True) -> Agent:
        twin = self._twin_in(case, mean=mean)
        return _Settled(twin) if self.lasting else twin

    def surpluses(self, case: int, rows: Array) -> Array:
        if not self.lasting:
            return self._twin_in(case).surplus.value(choked(rows, self.seen))
        # Settled demand has no surplus function, so it is added up along straight lines from the first prices.
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        prices, buyer = choked(rows, self.seen), self.buyer(case)
        paths = (buyer.respond(prices[0] + np.outer((nodes + 1) / 2, move)) @ move for move in prices - prices[0])
        return -np.array([weights @ path / 2 for path in paths])

    def elasticities(self, prices: Array) -> Array:
        return price_elasticities(self._twin_in().surplus, prices)

    def identified(self) -> Array:
        if (estimate := self.estimate) is None:
            return super().identified()
        identified = np.zeros((len(self.goods), len(self.goods)), bool)
        identified[np.ix_(estimate.bought, estimate.bought)] = estimate.identified
        return identified

    def elasticity_interval(self, prices: Array, elasticities: Array, confidence: float) -> Array:
        ends = super().elasticity_interval(prices, elasticities, confidence)
        if (estimate := self.estimate) is None:
            return ends
        bought, terms = np.ix_(estimate.bought, estimate.bought), estimate.columns(self.values, 1)[0]
        misfits = estimate.misfits(prices)[bought]
        prices, fitted = prices[estimate.bought], elasticities[bought]
        own = np.eye(len(prices), dtype=bool)
        shift, errors = estimate.uncertainty(
            lambda theta: price_elasticities(estimate.system.surplus(theta, terms), prices)
        )
        shift = np.where(estimate.identified, shift, 0.0)
        reach = half_width(np.concatenate([errors, [misfits]]), confidence)
        # However clearly the data call for an upward slope, the interval of one that cannot rise keeps some width.
        ends[0][bought] = np.minimum(fitted + shift - reach, fitted - reach / 3)
        upper = np.maximum(fitted + shift + reach, fitted + reach / 3)
        ends[1][bought] = np.where(own, np.minimum(upper, 0.0), upper)
        return ends

    def lasting_elasticities(self, prices: Array, confidence: float) -> Array | None:
        if (estimate := self.estimate) is None or not self.lags:
            return None
        bought = np.ix_(estimate.bought, estimate.bought)

        def lasting(theta: Array) -> Array:
            return _settled_elasticities(self._twin_in(), theta, prices)[bought]

        fitted, (shift, errors) = lasting(estimate.theta(True)), estimate.uncertainty(lasting)
        reach = half_width(np.concatenate([errors, [estimate.misfits(prices)[bought]]]), confidence)
        figures = np.full((3, len(prices), len(prices)), np.nan)
        centre = fitted + np.where(estimate.identified, shift, 0.0)
        figures[:, bought[0], bought[1]] = (
            fitted,
            np.minimum(centre - reach, fitted),
            np.maximum(centre + reach, fitted),
        )
        return figures

    def effects(self, prices: Array, confidence: float) -> tuple[list[str], Array]:
        if self.estimate is None or not self.estimate.terms:
            return super().effects(prices, confidence)
        self.notes += bases(self.estimate.terms)
        return effects_of(self.twin, self.estimate, self.values, prices, confidence)

    def forecast_interval(self, rows: Array, confidence: float) -> Array:
        if (estimate := self.estimate) is None:
            return super().forecast_interval(rows, confidence)
        return forecast_interval(estimate, rows, estimate.columns(self.values, len(rows)), confidence)

    def price_interval(self, costs: Array, rules: Rules, best: Array, confidence: float) -> Array:
        if (estimate := self.estimate) is None:
            return super().price_interval(costs, rules, best, confidence)
        if not rules.box.widths.any():
            return np.array([best, best])
        twin = self._twin_in()
        if self.lasting:
            twin = under(twin, _after(twin, best[None]), mean=True)
        return _price_interval(twin, estimate, self.lasting, costs, rules, best, confidence)

    def sales_errors(self, rows: Array) -> Array:
        """The last errors are those of the curve's form, measured from the first row."""
        if (estimate := self.estimate) is None:
            return super().sales_errors(rows)
        terms = estimate.columns(_after(self._twin_in(), rows) if self.lasting else self.values, len(rows))
        errors = estimate.uncertainty(lambda theta: estimate.sales(theta, rows, terms))[1]
        finite = np.where(np.isinf(rows), 0.0, rows)
        moves = np.divide(finite - finite[0], finite[0], out=np.zeros(rows.shape), where=finite[0] > 0) ** 2
        logs = [np.sqrt(estimate.misfits((finite[0] + row) / 2) ** 2 @ move) for row, move in zip(finite, moves)]
        missed = logs * estimate.sales(estimate.theta(True), rows, terms)
        return np.concatenate([errors, np.eye(len(self.goods))[:, None, :] * missed])

    def noted(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.estimate is None:
            self.notes.append("This twin was stored without what intervals and mean sales need. Learn it again.")
        return super().noted(table)


def caveat_of(twin: Agent) -> str:
    strength = twin.diagnostics.get("instrument_strength")
    return CAVEAT if strength is None else INSTRUMENTED.format(strength)


class _Settled(Buyer):
    """A twin whose every price was also the one in the round before."""

    def __init__(self, twin: DemandTwin) -> None:
        self.twin, self.domain, self.goods = twin, twin.domain, twin.goods

    def _as_model(self) -> Model:
        return _SettledModel(self, self._kind)


class _SettledModel(Model):
    agent: _Settled

    def solve(self, prices: Array) -> Array:
        twin = self.agent.twin
        assert twin.estimate is not None
        return _settled_sales(twin, twin.estimate.theta(bool(twin.mean)), prices)


def _after(twin: DemandTwin, rows: Array) -> Covariates:
    """Return a twin's covariates in rounds that follow one at the same prices."""
    values, highest = completed(twin, {}), np.abs(twin.observations.prices).max(axis=0)
    return Covariates(values | {LAST_PRICE: np.where(rows < _OFF_SALE * highest, rows, values[LAST_PRICE])})


def _settled_sales(twin: DemandTwin, theta: Array, rows: Array) -> Array:
    assert twin.estimate is not None
    return twin.estimate.sales(theta, rows, twin.estimate.columns(_after(twin, rows), len(rows)))


def _settled_elasticities(twin: DemandTwin, theta: Array, prices: Array) -> Array:
    steps = _STEP * np.diag(prices)
    with np.errstate(all="ignore"):
        ahead, behind = np.split(np.log(_settled_sales(twin, theta, np.vstack([prices + steps, prices - steps]))), 2)
        return np.nan_to_num((ahead - behind).T / (2 * _STEP))


def _rounds_away(count: float) -> str:
    return f"{abs(count):g} {'round' if abs(count) == 1 else 'rounds'} {'before' if count < 0 else 'after'}"


def dated(twin: Agent, seen: Observations, times: Array, known: int) -> Observations:
    """Add the covariates that a twin made for itself, on its own clock. It learned from the first ``known`` rounds."""
    if not isinstance(twin, DemandTwin) or (estimate := twin.estimate) is None:
        return seen
    made = estimate.made
    if clocks := [estimate.usual[name] for name in made if name != LAST_PRICE]:
        times = times + (clocks[0].item() - 1 - times[known - 1])
    return with_calendar(seen, times, TREND in made, SEASON in made, LAST_PRICE in made)[0]


def sales_in(twin: Agent, rounds: Observations, past: Observations) -> Array:
    """Return a twin's sales in some ``dated`` rounds, under their covariates if it knows any."""
    if not isinstance(twin, DemandTwin) or (estimate := twin.estimate) is None:
        return sales(twin, offered(rounds), past)
    terms = estimate.columns(completed(twin, covariates_of(rounds)), len(rounds))
    return estimate.sales(estimate.theta(bool(twin.mean)), offered(rounds), terms)


def forecast_interval(estimate: Estimate, rows: Array, terms: Array, confidence: float) -> Array:
    """Return the lower and upper ends for one round's sales: their scatter, widened by the parameters' errors."""

    def logs(theta: Array) -> Array:
        return np.log(estimate.sales(theta, rows, terms)[:, estimate.bought] + estimate.cushion)

    score = special.ndtri((1 + confidence) / 2)
    low, middle, high = np.transpose([np.interp([-score, 0, score], NORMAL_SCORES, own) for own in estimate.scatter])
    reach = half_width(estimate.uncertainty(logs, mean=False)[1], confidence)
    centre = logs(estimate.parameters) + middle
    ends = np.zeros((2, *rows.shape))
    logged = np.array([centre - np.hypot(middle - low, reach), centre + np.hypot(high - middle, reach)])
    with np.errstate(over="ignore"):
        ends[:, :, estimate.bought] = np.maximum(np.exp(logged) - estimate.cushion, 0.0)
    return np.where(np.isinf(rows), 0.0, ends)


def price_elasticities(surplus: LogitSurplus, prices: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return surplus.convex_hessian(prices[None])[0] * prices / surplus.convex_gradient(prices[None]).T


def _price_interval(
    twin: DemandTwin, estimate: Estimate, lasting: bool, costs: Array, rules: Rules, best: Array, confidence: float
) -> Array:
    """Draw errors in the log sales and the elasticities at the ``best`` prices, and climb anew under each draw."""
    terms, surplus = estimate.columns(completed(twin, {}), 1)[0], twin.surplus
    goods, own, rng = len(best), estimate.bought, np.random.default_rng(0)
    unit = np.where(best > 0, best, np.where(rules.box.upper > 0, rules.box.upper, 1.0))

    def local(theta: Array) -> Array:
        fitted = estimate.system.surplus(theta, terms)
        moves = np.zeros((goods, goods + 1))
        with np.errstate(divide="ignore"):
            logs = np.log(-fitted.convex_gradient(unit[None, own]))
        moves[np.ix_(own, np.r_[own, True])] = np.c_[price_elasticities(fitted, unit[own]), logs.T]
        if lasting:
            moves[:, :-1] = _settled_elasticities(twin, theta, unit)
        return np.nan_to_num(moves, neginf=0.0)  # A good that is priced out has no sales to be wrong about.

    errors = estimate.uncertainty(local)[1]
    draws = np.tensordot(rng.standard_normal((_PAIRS_OF_DRAWS, len(errors))), errors, 1)
    draws[:, :, :-1] += estimate.misfits(unit) * rng.standard_normal((len(draws), goods, goods))
    draws = np.concatenate([draws, -draws])
    if lasting:  # The surplus is that of one round.
        draws[:, :, :-1] += local(estimate.theta(True))[:, :-1] - np.nan_to_num(price_elasticities(surplus, unit))
    slopes, levels = draws[:, :, :-1] / unit, draws[:, :, -1]

    def profit_and_slope(prices: Array) -> tuple[Array, Array]:
        factors = np.exp(np.clip(levels + np.einsum("nij,nj->ni", slopes, prices - best), -30, 30))
        sold, margins = -surplus.convex_gradient(prices) * factors, prices - costs
        by_shape = np.einsum("ni,nij->nj", margins * factors, surplus.convex_hessian(prices))
        return np.sum(margins * sold, axis=1), sold - by_shape + np.einsum("ni,nij->nj", margins * sold, slopes)

    sold = -surplus.convex_gradient(best[None])[0]
    metric = np.maximum(surplus.convex_hessian(best[None])[0].diagonal(), np.maximum(sold, 1e-12 * sold.max()) / unit)
    prices = climb_together(profit_and_slope, np.tile(best, (len(draws), 1)), rules, metric)
    return np.quantile(prices, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)


def effects_of(
    twin: DemandTwin, estimate: Estimate, values: Covariates, prices: Array, confidence: float
) -> tuple[list[str], Array]:
    """Return the steps' names, and by figure, step and good what ``Outlook.effects`` describes."""
    steps, own = list(_steps(twin, estimate, values)), estimate.bought
    figures = np.full((6, len(steps), len(prices)), np.nan)
    if not steps:
        return [], figures
    goods = np.flatnonzero(own)
    cases = [
        estimate.columns(values | {name: for_one_good(values[name], side, goods)}, len(goods))
        for _, name, *sides, _ in steps
        for side in sides
    ]
    terms, usual = np.concatenate(cases), estimate.columns(values, 1)[0]
    rows = np.tile(prices, (len(terms), 1))

    def lifts_and_worths(theta: Array) -> Array:
        sales = estimate.sales(theta, rows, terms).reshape(len(steps), 2, len(goods), -1)
        logs = np.log(sales[:, :, np.arange(len(goods)), goods])
        surplus, at = estimate.system.surplus(theta, usual), prices[None, own]
        slopes = surplus.convex_hessian(at)[0].diagonal() / -surplus.convex_gradient(at)[0]
        return (logs[:, 1] - logs[:, 0]) * np.array([np.ones(len(goods)), 1 / slopes])[:, None]

    with np.errstate(all="ignore"):
        lifts, worths = lifts_and_worths(estimate.theta(True))
        reach, worth_reach = half_width(estimate.uncertainty(lifts_and_worths)[1], confidence)
        ends = np.expm1([lifts, lifts - reach, lifts + reach])
    figures[:, :, own] = [*ends, worths, worths - worth_reach, worths + worth_reach]
    seen = np.array([moved for *_, moved in steps])
    return [label for label, *_ in steps], np.where(seen, figures, np.nan)


def _steps(twin: DemandTwin, estimate: Estimate, values: Covariates) -> Iterator[tuple[str, str, Array, Array, Array]]:
    """Yield each step's label, its covariate, the values before and after, and the goods for which it was seen."""
    available = on_sale(twin.observations)
    for name in estimate.usual:
        if name in estimate.made and name in (SEASON, LAST_PRICE):
            continue
        usual, table = values[name], covariates_of(twin.observations)[name]
        cells = np.broadcast_to(table.reshape(len(table), -1), available.shape)
        distinct = np.unique(cells[available])
        if is_text(table):
            base = base_of(estimate.terms, name)
            has_base = np.any((cells == base) & available, axis=0)
            for category in distinct[distinct != base]:
                seen = has_base & np.any((cells == category) & available, axis=0)
                yield f"{name}={category}", name, np.full(usual.shape, base), np.full(usual.shape, category), seen
        elif np.isin(distinct, (0, 1)).all():
            yield name, name, np.zeros(usual.shape), np.ones(usual.shape), varies(table, available)
        else:
            yield name, name, usual, usual + 1, varies(table, available)
