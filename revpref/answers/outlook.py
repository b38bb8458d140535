"""A twin in the rounds to come: its covariates there, its mean sales, and how sure they are."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy import special

from revpref.answers.named import aligned, per_good, sheet_of
from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.agents.quasilinear import Buyer
from revpref.core.covariates import LAST_PRICE, Covariates, named
from revpref.core.observations import Observations, on_sale
from revpref.retail.twin import NORMAL_SCORES, DemandTwin, Estimate, assumptions, completed, stated, under
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError, warn
from revpref.support.options import Real, about
from revpref.tables.calendar import clock, rankings
from revpref.tables.plans import Plan
from revpref.tables.sales import Source

Confidence = Annotated[Real, about("How often an interval should hold the truth.", gt=0, lt=1)]
CAVEAT = (
    "If prices were set in response to demand that the data do not show, such as a rise before a busy week, all of "
    "this is biased, and no interval allows for that."
)
PERSISTENT = 0.5
"""Errors whose autocorrelation is above this suggest that something slow is missing."""
SLOW = (
    "The twin's errors run the same way for many rounds, so something slow moves demand, and may be read as price "
    "response. If you have not, learn with a trend, a season or covariates."
)
_CHOKE = 1e6
"""A twin is asked about a good that is not on sale at this multiple of its highest observed price."""
_NO_SALES = 1e-6


class Outlook:
    """Any buyer can be asked. Only a ``Demand`` twin has covariates and an ``estimate``, which intervals need."""

    def __init__(self, twin: Agent, observations: Observations | None) -> None:
        self.twin, self.seen = twin, _history(twin, observations)
        self.goods = self.seen.goods or ()
        self.estimate = twin.estimate if isinstance(twin, DemandTwin) else None
        self.origin = (twin.source if isinstance(twin, DemandTwin) else None) or Source()
        self.values = Covariates()
        self.notes = [CAVEAT] if isinstance(twin, DemandTwin) else []
        self.rounds: Array | None = None

    def expect(self, covariates: Any, prices: Any = None, rows: Array | None = None, *, quietly: bool = False) -> None:
        """Take the covariates of the cases, which are the ``rows`` or else just one, and say what is assumed.

        They come from ``covariates``, or else from the table of ``prices``.
        """
        twin, cases = self.twin, 1 if rows is None else len(rows)
        if not isinstance(twin, DemandTwin):
            if covariates is not None:
                raise InputError("only a twin from Demand or rp.analysis.learn has any", "covariates")
            return
        usual = self.estimate.usual if self.estimate else Covariates()
        values = Covariates()
        for given in (prices, covariates):
            if sheet := sheet_of(given):
                plan = sheet.plan(self.goods, self.origin, tuple(usual))
                self.rounds = plan.rounds if plan.rounds is not None else self.rounds
                values |= _planned(plan, usual, needed=given is covariates)
        if covariates is not None and not sheet_of(covariates):
            values |= named(dict(covariates) if isinstance(covariates, pd.Series) else covariates)
        values = stated(twin, values)
        for name, table in values.items():
            if len(table) not in (1, cases):
                raise InputError(f"has {len(table)} rounds; give {'one, or ' * (cases > 1)}{cases}", "covariates", name)
        assumed = assumptions(twin, values)
        if assumed and not quietly:
            warn(" ".join(assumed))
        self.notes += assumed
        self.values = completed(twin, self._continued(twin, values, rows) | values)

    def _continued(self, twin: DemandTwin, values: Mapping[str, Array], rows: Array | None) -> dict[str, Array]:
        """Carry the trend, the season and the last prices into the cases' rounds, or else into the next one."""
        estimate, found = self.estimate, {}
        if estimate is None or not (
            names := [n for n in estimate.made if n not in {*values, *(twin.covariates or ())}]
        ):
            return {}
        if self.rounds is None:
            self.notes.append(
                f"For {' and '.join(names)}, every case is taken to be the round after the last one seen."
            )
            return {}
        ahead = _rounds_ahead(self.origin.rounds, self.rounds)
        for name in names:
            if name != LAST_PRICE:
                found[name] = estimate.usual[name] + ahead - 1
            elif rows is not None and len(rows) == len(ahead):
                earlier = np.vstack([estimate.usual[name], np.where(np.isinf(rows), estimate.usual[name], rows)])
                found[name] = earlier[np.searchsorted(np.maximum.accumulate(ahead), ahead)]
        self.notes.append(
            f'For {" and ".join(names)}, the cases follow the rounds seen by their "{self.origin.round}".'
        )
        return found

    def buyer(self, case: int = 0, *, mean: bool = True) -> Agent:
        """Return the ordinary buyer of one case."""
        if not isinstance(self.twin, DemandTwin):
            return self.twin
        return under(self.twin, {name: table[[case % len(table)]] for name, table in self.values.items()}, mean)

    def per_good(self, name: str, given: Any, defaults: Array | None = None) -> Array:
        return per_good(name, given, self.goods, defaults, self.origin)

    def current(self, baseline: Any) -> Array:
        """Return the ``baseline`` prices, or else each good's last; infinite if it never was on sale."""
        last = pd.DataFrame(np.where(on_sale(self.seen), self.seen.prices, np.nan)).ffill().to_numpy()[-1]
        return self.per_good("baseline", baseline, np.nan_to_num(last, nan=np.inf))

    def sales_errors(self, rows: Array) -> Array:
        """Return how mean sales at ``rows`` move with each of some independent standard normal errors.

        They are NaN without an estimate. The last errors are those of the cross effects, measured from the first row.
        """
        if (estimate := self.estimate) is None:
            return np.full((1, *rows.shape), np.nan)
        terms = estimate.columns(self.values, len(rows))
        errors = estimate.uncertainty(lambda theta: estimate.sales(theta, rows, terms))[1]
        finite = np.where(np.isinf(rows), 0.0, rows)
        moves = np.divide(finite - finite[0], finite[0], out=np.zeros(rows.shape), where=finite[0] > 0) ** 2
        others = np.sqrt(np.maximum(moves.sum(axis=1, keepdims=True) - moves, 0.0))
        missed = estimate.misfit * others * estimate.sales(estimate.theta(True), rows, terms)
        return np.concatenate([errors, np.eye(len(self.goods))[:, None, :] * missed])

    def noted(self, table: pd.DataFrame) -> pd.DataFrame:
        if isinstance(self.twin, DemandTwin) and self.estimate is None:
            self.notes.append("This twin was stored without what intervals and mean sales need. Learn it again.")
        if self.twin.diagnostics.get("error_autocorrelation", 0.0) > PERSISTENT:
            self.notes.insert(1, SLOW)
        table.attrs["notes"] = self.notes
        return table


def _planned(plan: Plan, usual: Covariates, needed: bool) -> dict[str, Array]:
    found = {name: plan.covariate(name, row) for name, row in usual.items()}
    if needed and all(table is None for table in found.values()):
        raise plan.table.complaint(f"no column holds a covariate of the twin ({', '.join(usual) or 'it has none'}).")
    return {name: table for name, table in found.items() if table is not None}


def _rounds_ahead(known: Any, labels: Array) -> Array:
    """Count the rounds from the last known one to each label. Labels that say nothing follow one another."""
    codes, distinct = pd.factorize(np.array([*known, *labels], object))
    for ranking in rankings(np.asarray(distinct, object)) if len(known) else ():
        keys = ranking.keys[codes]
        if np.isfinite(keys).all() and np.all(np.diff(keys[: len(known)]) > 0):
            return clock(keys)[len(known) :] - clock(keys)[len(known) - 1]
    return pd.factorize(labels)[0] + 1.0


def _history(twin: Agent, observations: Observations | None) -> Observations:
    """Return the rounds that a twin's answers are judged against, with the goods in the twin's order."""
    if not isinstance(twin, Buyer):
        raise InputError(f"this needs the twin of a buyer, not {twin!r:.60}")
    if observations is None:
        if not isinstance(twin, DemandTwin):
            raise InputError(
                "only a Demand twin, as `revpref learn` saves, keeps its data. For others pass observations=."
            )
        observations = twin.observations
    if not isinstance(observations, Observations) or not len(observations):
        raise InputError(f"should be rp.Observations with some rounds, not {observations!r:.60}", "observations")
    return aligned(observations, goods_of(twin))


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


def surplus_changes(buyer: Agent, before: Array, rows: Array, seen: Observations) -> Array:
    every_row = np.vstack([before, rows])
    finite = choked(every_row, seen)
    if isinstance(buyer, DemandTwin):
        surpluses = buyer.surplus.value(finite)
    else:
        choices = sales(buyer, every_row, seen)
        surpluses = model_of(buyer).level(choices) - row_dots(finite, choices)
    return surpluses[1:] - surpluses[0]


def half_width(errors: Array, confidence: float) -> Array:
    """Return the reach of an interval, from how a figure moves with independent standard normal errors."""
    return special.ndtri((1 + confidence) / 2) * np.sqrt(np.sum(errors**2, axis=0))


def with_interval(
    name: str, compute: Callable[[Array], Array], sold: Array, errors: Array, confidence: float
) -> dict[str, Array]:
    """Return columns for a figure that is linear in the sales: itself and its interval, by good and in total."""
    value, moves = compute(sold), compute(errors)
    found: dict[str, Array] = {}
    for column, own, moved in ((name, value, moves), (f"total_{name}", value.sum(), moves.sum(axis=-1))):
        reach = half_width(moved, confidence)
        found |= {column: own + 0.0, f"{column}_lower": own - reach, f"{column}_upper": own + reach}
    return found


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
