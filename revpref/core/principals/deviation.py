"""The test of collusion: force one rival to undercut once, and see whether the others punish it."""

from dataclasses import dataclass

import numpy as np

from revpref.core.principals.best_answers import Situations, Standpoint
from revpref.core.principals.grids import PriceGrid
from revpref.core.principals.rounds import Rounds
from revpref.support.arrays import Array
from revpref.support.errors import warn

LEAD = 48
"""Rounds before the test, in which play comes to rest on its policies. Their second half is the usual payoff."""
_LEAST_CUT = 0.05


@dataclass(frozen=True)
class Deviation:
    """The last round before the undercut, that round, and those after it; and the rounds of usual play before."""

    tested: Situations
    usual: Situations

    def gain(self, rival: Standpoint, discount: float) -> float:
        """Return by what share a rival's payoff changed, from the undercut on."""
        payoffs, usual = rival.payoffs(self.tested[1:]), rival.payoffs(self.usual).mean()
        mean = np.average(payoffs, weights=discount ** np.arange(len(payoffs)))
        return float((mean - usual) / abs(usual)) if usual else np.nan


def deviate(play: Rounds, rival: Standpoint, grid: PriceGrid | None, price: Array | None, rounds: int) -> Deviation:
    """Go on from the end of a run. The undercut is to ``price``, or else to what pays best in that one round."""
    play.prolong(LEAD + 1 + rounds)
    forced = play.ledger.done + LEAD + 1

    def force(prices: Array) -> None:
        prices[rival.columns] = _best_undercut(rival, grid, prices, forced) if price is None else price

    play.until(forced - 1)
    play.until(forced, force)
    play.until(forced + rounds)
    numbers = np.arange(forced - LEAD // 2, forced + rounds + 1)
    played = Situations(play.ledger.whole().prices[numbers - 1], numbers)
    return Deviation(played[LEAD // 2 - 1 :], played[: LEAD // 2])


def _best_undercut(rival: Standpoint, grid: PriceGrid | None, prices: Array, round: int) -> Array:
    """To undercut is to offer the agent better terms: a seller charges less, and a client pays more."""
    box, own, better = rival.box, prices[rival.columns], rival.model.kind.price_sign
    if grid is None:
        least = box.nearest(own + better * _LEAST_CUT * box.widths)
        best = rival.best(Situations.one(prices, round)).prices[0]
        cuts = np.where(better * (best - least) > 0, best, least)[None]
    else:
        cuts = grid.prices(np.arange(grid.size))
    cuts = cuts[np.all(better * (cuts - own) >= 0, axis=1) & np.any(cuts != own, axis=1)]
    if not len(cuts):
        warn("the deviation test found no price to undercut with, since the rival is at its limit. None was forced.")
        return own
    return cuts[np.argmax(rival.payoffs(Situations.one(prices, round)[np.zeros(len(cuts), int)], cuts))]
