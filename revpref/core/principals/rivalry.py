"""Whether rivals collude: where their play ended beside the Nash and joint prices, and how they answer an undercut."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from revpref.core.agents.base import goods_of
from revpref.core.prices import joined_box
from revpref.core.principals.best_answers import Situations, Standpoint
from revpref.core.principals.grids import PriceGrid
from revpref.core.principals.payoffs import best_prices
from revpref.core.principals.regret import distinct_rows
from revpref.core.principals.rounds import Rounds
from revpref.support.arrays import Array
from revpref.support.errors import warn

_MOST_SWEEPS, _UNDAMPED_SWEEPS = 60, 20
_AT_REST = 1e-6
"""Prices are at rest once a sweep of best responses moves none by more than this share of its limits."""
_NO_GAIN = 1e-6
_DEVIATIONS = 2000
_LONGEST_CYCLE = 100
LEAD = 48
"""Rounds before the test, in which play comes to rest on its policies. Their second half is the usual payoff."""
_LEAST_CUT = 0.05


def nash_prices(rivals: Sequence[Standpoint], start: Array) -> tuple[Array, bool]:
    """Iterate best responses. Also say whether a wide search then finds no price that a rival would rather post."""
    prices, rng = start.copy(), np.random.default_rng(0)
    for sweep in range(_MOST_SWEEPS):
        moved = False
        for rival in rivals:
            now = Situations.one(prices)
            best = rival.best(now)
            # Where every price earns the same, as when none sells, a rival has no reason to move.
            if best.payoffs[0] > rival.payoffs(now)[0]:
                move = best.prices[0] - prices[rival.columns]
                moved |= bool(np.any(np.abs(move) > _AT_REST * (rival.box.upper - rival.box.lower)))
                prices[rival.columns] += move / (1 if sweep < _UNDAMPED_SWEEPS else 2)
        if not moved:
            break

    def content(rival: Standpoint) -> bool:
        tried = np.vstack([prices[rival.columns], rival.searched(prices, 1).prices, rival.box.sample(_DEVIATIONS, rng)])
        payoffs = rival.payoffs(Situations.one(prices)[np.zeros(len(tried), int)], tried)
        return bool(payoffs.max() - payoffs[0] <= _NO_GAIN * np.ptp(payoffs))

    return prices, all(map(content, rivals))


def joint_prices(rivals: Sequence[Standpoint], hints: Array) -> Array:
    goods = np.arange(hints.shape[1])
    terms, stock = np.zeros((2, len(goods)))
    for rival in rivals:
        terms[rival.columns], stock[rival.columns] = rival.terms, rival.stock
    box = joined_box([(goods[rival.columns], rival.box) for rival in rivals])
    return best_prices(rivals[0].agent, terms, box, np.random.default_rng(0), hints, stock).prices


def last_rounds(posted: Array, count: int) -> Array:
    """Return the last rounds or, where prices go round a cycle, the whole cycles that cover them."""
    for length in range(1, min(_LONGEST_CYCLE, len(posted) // 3) + 1):
        tail = posted[-max(count + length, 3 * length) :]
        ends = (tail[: _LONGEST_CYCLE * 3], tail[-_LONGEST_CYCLE * 3 :], tail)  # The short ones refute most lengths.
        if all(np.array_equal(part[length:], part[:-length]) for part in ends):
            return posted[-math.ceil(count / length) * length :]
    return posted[-count:]


def rivalry_scores(rivals: Sequence[Standpoint], ending: Array) -> Iterator[dict[str, float]]:
    """Score each rival by its mean prices and payoffs in the ``ending`` rounds, against an agent who does not drift."""
    rows, places = distinct_rows(ending)
    played, weights = Situations(ending[rows], np.ones(len(rows), int)), np.bincount(places)
    final = np.average(played.posted, axis=0, weights=weights)
    centres = np.zeros(len(final))
    for rival in rivals:
        centres[rival.columns] = rival.box.centre
    nash, verified = nash_prices(rivals, centres)
    if not verified:
        warn("best responses did not come to rest, so there may be no Nash prices. Those given are the last tried.")
    ends = {"final": final, "nash": nash, "joint": joint_prices(rivals, nash[None])}
    # In a price war, the mean prices are ones that were never posted, and may earn far more.
    payoffs = {"final": np.array([np.average(rival.payoffs(played), weights=weights) for rival in rivals])}
    for name in ("nash", "joint"):
        payoffs[name] = np.concatenate([rival.payoffs(Situations.one(ends[name])) for rival in rivals])
    reached, attainable = (payoffs[name].sum() - payoffs["nash"].sum() for name in ("final", "joint"))
    collusion = reached / attainable if verified and attainable > _NO_GAIN * abs(payoffs["joint"].sum()) else np.nan
    gaps = np.abs(final - nash) / np.where(nash != 0, np.abs(nash), np.nan)
    for place, rival in enumerate(rivals):
        scores = {"collusion": collusion, "nash_gap": np.fmax.reduce(gaps[rival.columns]), "nash_verified": verified}
        scores |= {f"{name}_payoff": own[place] for name, own in payoffs.items()}
        goods = np.array(goods_of(rival.agent), object)[rival.columns]
        for name, prices in ends.items():
            scores |= {f"{name}_price_{good}": price for good, price in zip(goods, prices[rival.columns])}
        yield scores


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
