"""What ``Demand`` assumes, tested on its own errors. Patterns there are found by score tests with dates as clusters."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from scipy import special

from revpref.core.covariates import LAST_PRICE
from revpref.core.learners.cautions import CEILING, FALSE_ALARMS, FEWEST_ROUNDS, PERSISTENT, at_ceiling, clear_score
from revpref.core.observations import Observations
from revpref.retail.errors import PriceEffects
from revpref.retail.fit import Regression
from revpref.support.arrays import Array
from revpref.support.errors import listed

WEAK = 10.0
"""Below this F statistic, instruments are weak."""
_SENTENCES = {
    "rising": "the sales of {goods} rise with their price, which no rational buyer's do. Prices may have followed "
    "demand: give instruments, or the cause as a covariate.",
    "capped": CEILING,
    "scarce": "{goods} sold out in most rounds, so the twin rests on few sales that show its demand.",
    "persistent": "the twin's errors run the same way for many rounds, so something slow moves demand. The fit allows "
    "for that, but forecasts may drift. If you have not, learn with a trend, a season or covariates.",
    "bent": "the twin's curve misses the sales of {goods} at some prices, so elasticities there are off, and their "
    "intervals are widened. Learn from a narrower range of prices, or try Surplus.",
    "stocked": "the sales of {goods} also answer the round before's price, as when shoppers stock up, so a lasting "
    "change has another effect. Learn with last_prices.",
    "derived": "the instruments explain all of the price of {goods}, so they correct nothing. That is wrong if they "
    "were worked out from the price, as a cost from a margin is.",
    "weak": f"the instruments are weak for the price of {{goods}}, with an F statistic below {WEAK:g}. Those "
    "elasticities lean towards the ones without instruments, and their intervals are widened.",
}
PICKS = (
    "every round has at most one unit of one good, as in a choice from a menu, and Demand's quantities are no chances. "
    "Use Logit: --learner logit (in Python, learner=rp.learners.Logit())."
)
_EXPECTED_PAIRS = 1.0
_MOST = 0.5
_ROUNDING = 0.005
_LEAST_MISS = 0.03
"""A pattern in the errors matters if it moves log sales by this much, in root mean square."""
_SLIGHT_MISS, _LEAST_TILT = 0.01, 0.2
"""A slighter one matters if it is this large beside the moves of the price."""
_NOTHING = 1e-9
_STEP = 0.1
_USUAL_BEND = 0.6
"""How far curves are apt to bend otherwise than the twin's, as a share of a constant elasticity's bend."""
_WORTH_ALLOWING_FOR = 0.1
"""Intervals allow for a bend that chance gives less often than this."""


@dataclass(frozen=True)
class Pattern:
    """How each good's errors follow some columns, beyond what its covariates and its own price explain."""

    pulls: Array
    """By date, good and column."""
    grams: Array
    noise: Array
    on_price: Array
    """By good, each column's slope by the price, which was taken out of it."""

    @classmethod
    def of(cls, fit: Regression, columns: list[Array]) -> "Pattern":
        """``columns`` holds a table for each store, by round, good and column."""
        panel, whitened = fit.panel, fit.disturbances.whitened
        errors = whitened([np.expm1(own) if fit.for_mean else own for own in fit.errors()])
        known = np.dstack([whitened(rises(fit)), whitened([rounds.terms for rounds in fit.rounds])])
        fresh = np.dstack([errors, whitened(columns)])
        on_price = np.empty(fresh.shape[1:])
        for good in range(panel.goods):
            slopes = np.linalg.lstsq(known[:, good], fresh[:, good], rcond=_NOTHING)[0]
            fresh[:, good] -= known[:, good] @ slopes
            on_price[good] = slopes[0]
        errors, fresh = fresh[:, :, :1], fresh[:, :, 1:]
        noise = np.sum(errors[:, :, 0] ** 2, axis=0) / panel.available.sum(axis=0)
        return cls(panel.by_date(fresh * errors), np.einsum("tik,til->ikl", fresh, fresh), noise, on_price[:, 1:])

    def joined(self) -> "Pattern":
        """Return the pattern that all goods have in common, as if they were one."""
        tables = self.pulls.sum(axis=1, keepdims=True), self.grams.sum(axis=0, keepdims=True)
        return Pattern(*tables, self.noise.mean(keepdims=True), self.on_price.mean(axis=0, keepdims=True))

    def _solved(self, matrices: Array) -> Array:
        inverses = np.linalg.pinv(matrices + _NOTHING**2 * np.eye(matrices.shape[-1]), hermitian=True, rcond=_NOTHING)
        return np.einsum("ikl,il->ik", inverses, self.pulls.sum(axis=0))

    @property
    def slopes(self) -> Array:
        return self._solved(self.grams)

    @property
    def squares(self) -> Array:
        """By good, the sum of squared errors that the columns explain."""
        return np.sum(self.slopes * self.pulls.sum(axis=0), axis=1)

    @property
    def chances(self) -> Array:
        """By good, how often chance gives so clear a pattern."""
        clustered = self._solved(np.einsum("tik,til->ikl", self.pulls, self.pulls))
        # A few extreme prices carry most of a pattern. Their own errors alone would understate the noise.
        scores = np.minimum(
            np.sum(clustered * self.pulls.sum(axis=0), axis=1), self.squares / (self.noise + _NOTHING**2)
        )
        return special.chdtrc(self.pulls.shape[2], np.maximum(scores, 0.0))


def rises(fit: Regression) -> list[Array]:
    """Return each store's prices over the reference ones, less 1."""
    return [store.rounds.prices / fit.panel.price[store.goods] - 1 for store in fit.panel.stores]


def bend_pattern(fit: Regression) -> Pattern:
    return Pattern.of(fit, [np.dstack([rise**2, rise**3]) for rise in rises(fit)])


def bends(pattern: Pattern, elasticities: Array) -> Array:
    """Return by good two curves of log sales, as factors of the rise in price, its square and its cube.

    One is what the twin clearly misses. The other is a standard error's worth of a bend that the prices cannot show.
    """
    common = pattern.joined()
    shared = common.slopes if common.chances[0] < _WORTH_ALLOWING_FOR else np.zeros(common.slopes.shape)
    own = pattern.chances < _WORTH_ALLOWING_FOR / len(pattern.noise)
    doubts = _USUAL_BEND * np.abs(elasticities) / 2
    doubts /= 1 + doubts**2 * pattern.grams[:, 0, 0] / (pattern.noise + _NOTHING)
    powers = np.stack([np.where(own[:, None], pattern.slopes, shared), np.c_[doubts, 0 * doubts]], axis=1)
    return np.dstack([-np.sum(powers * pattern.on_price[:, None], axis=2), powers])


def own_curves(fit: Regression) -> Array:
    """Return each good's elasticity, and how fast its slope fades as its price rises, over the stores that sell it."""
    sums, stores = np.zeros((2, fit.panel.goods)), np.zeros(fit.panel.goods)
    for k, (system, store) in enumerate(zip(fit.systems, fit.panel.stores)):
        surplus, steps = system.surplus(fit.theta(k), 0 * fit.rounds[k].terms[0]), _STEP * np.eye(system.goods)
        below, at, above = (
            np.log(-surplus.gradient(system.price * (1 + side * steps)).diagonal()) for side in (-1, 0, 1)
        )
        falls = np.maximum(below - above, _NOTHING) / (2 * _STEP)
        sums[:, store.goods] += [-falls, (above - 2 * at + below) / _STEP**2 / falls]
        stores[store.goods] += 1
    return sums / stores


@dataclass
class Findings:
    """The goods for which each assumption fails."""

    rising: list[str] = field(default_factory=list)
    capped: list[str] = field(default_factory=list)
    scarce: list[str] = field(default_factory=list)
    persistent: list[str] = field(default_factory=list)
    bent: list[str] = field(default_factory=list)
    stocked: list[str] = field(default_factory=list)
    derived: list[str] = field(default_factory=list)
    weak: list[str] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Iterable["Findings"]) -> "Findings":
        whole = cls()
        for part in parts:
            for one in fields(cls):
                getattr(whole, one.name).extend(getattr(part, one.name))
        return whole

    def cautions(self, sold: Collection[str]) -> tuple[str, ...]:
        """Return those that concern a store's goods."""
        own = {name: [good for good in goods if good in sold] for name, goods in vars(self).items()}
        return tuple(_SENTENCES[name].format(goods=listed(goods)) for name, goods in own.items() if goods)


def are_picks(stores: Sequence[Observations]) -> bool:
    """Rare sales look like picks too, unless some rounds should have had two of them by chance."""
    if not all(np.isin(seen.choices, (0, 1)).all() and seen.choices.sum(axis=1).max() <= 1 for seen in stores):
        return False
    pairs = (len(seen) * special.pdtrc(1, seen.choices.sum() / len(seen)) for seen in stores)
    return sum(pairs) > _EXPECTED_PAIRS


def findings(fit: Regression, bend: Pattern, correlation: float, tested: int) -> Findings:
    """``correlation`` is that of neighbouring errors, and ``tested`` the number of goods in all such fits."""
    panel, names, clear = fit.panel, fit.panel.names, clear_score(tested)
    found = Findings(scarce=names[panel.sold_out_shares > _MOST].tolist())
    if fit.first_stage is not None:
        found.weak = names[fit.first_stage.strengths < WEAK].tolist()
        found.derived = names[fit.first_stage.left < _ROUNDING].tolist()
    if len(panel.dates) < FEWEST_ROUNDS:
        return found
    found.rising = names[PriceEffects.of(fit, fit.disturbances.log_sales()).scores.diagonal() > clear].tolist()
    found.capped = names[_capped(fit)].tolist()
    errors = panel.centred(fit.errors())[panel.available]
    if correlation > max(PERSISTENT, clear_score(1) / np.sqrt(len(panel.dates))) and errors.std() > _LEAST_MISS:
        found.persistent = names.tolist()
    cells, rare = panel.available.sum(axis=0), FALSE_ALARMS / tested
    misses, moves = np.sqrt(bend.squares / cells), np.sqrt(np.sum(panel.moves() ** 2, axis=0) / cells)
    matters = misses > np.clip(_LEAST_TILT * moves, _SLIGHT_MISS, _LEAST_MISS)
    found.bent = names[(bend.chances < rare) & matters].tolist()
    if all(term.name != LAST_PRICE for term in panel.terms):
        lag = Pattern.of(fit, panel.unstacked(panel.lagged(panel.moves())[:, :, None]))
        found.stocked = names[(lag.chances < rare) & (lag.squares / cells > _SLIGHT_MISS**2)].tolist()
    return found


def _capped(fit: Regression) -> Array:
    """Mark the goods that pile up at one amount in a good share of the stores, without being marked as sold out."""
    piles, stores = np.zeros((2, fit.panel.goods))
    for store in fit.panel.stores:
        unmarked = store.rounds.available & ~store.sold_out
        piles[store.goods] += [at_ceiling(sales[rounds]) for sales, rounds in zip(store.sales.T, unmarked.T)]
        stores[store.goods] += 1
    return piles > stores / 5
