"""What ``Demand`` assumes, tested on its own errors."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from scipy import special

from revpref.core.covariates import LAST_PRICE
from revpref.core.learners.cautions import CEILING, FALSE_ALARMS, FEWEST_ROUNDS, PERSISTENT, at_ceiling, clear_score
from revpref.core.observations import Observations
from revpref.retail.errors import PriceEffects
from revpref.retail.fit import Regression
from revpref.retail.patterns import Pattern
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
