"""What prices earned, beside the best that knowing the agent would have brought, alone or among rivals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from revpref.core.agents.base import Agent, agent_in_round, goods_of, model_of
from revpref.core.agents.derived import Residual
from revpref.core.prices import Best, PriceBox
from revpref.core.principals.payoffs import Objective, best_contract, best_nearby, best_prices
from revpref.support.arrays import Array, show
from revpref.support.errors import warn

_FULL_SEARCHES = 16
_JUMP = 0.05
"""A change of this share in the best payoff from one round to the next may hide a new optimum elsewhere."""
_MOST_SWEEPS, _UNDAMPED_SWEEPS = 60, 20
_AT_REST = 1e-6
"""Prices are at rest once a sweep of best responses moves none by more than this share of its limits."""
_NO_GAIN = 1e-6
_DEVIATIONS = 2000
_LONGEST_CYCLE = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Regret:
    """What a principal earned, beside the best that it could have.

    Attributes
    ----------
    payoffs : ndarray
        Each round's payoff from the agent's mean choice.
    regrets : ndarray
        The best payoff of each round, less ``payoffs``. It can be negative in a round only if a total stock is
        sold early, or prices leave their limits.
    best_prices, best_payoff
        The best prices of the last round, and what they earn.
    proven : bool
        Whether that is known to be the global optimum. Otherwise it is the best local one found.

    Examples
    --------
    >>> shopper, seller = rp.Buyer(rp.functions.Log([9])), rp.principals.Random(low=1, high=5)
    >>> regret = seller.regret(shopper, seller.interact(shopper, 5, seed=0), costs=1)
    >>> round(regret.best_payoff, 3), regret.proven
    (4.0, False)
    """

    payoffs: Array = field(repr=False)
    regrets: Array = field(repr=False)
    best_prices: Array
    best_payoff: float
    proven: bool


def regret_of(
    agent: Agent, posted: Array, objective: Objective, box: PriceBox | None, own: Array | None = None
) -> Regret:
    """A rival sets the prices of its ``own`` goods, and is compared with its best answer to each round's others."""
    prices = posted if own is None else posted[:, own]
    changing = own is not None or model_of(agent).drifts
    contracting = objective.kind.terms == "rewards" and not changing
    box = box or (_limited_liability(prices) if contracting else surroundings(prices, objective))
    stock = objective.pace(len(prices))

    def faced() -> Iterator[Agent]:
        for number, row in enumerate(posted, 1):
            then = agent_in_round(agent, number)
            yield then if own is None else Residual(then, own, row)

    parts = [(then, row[None]) for then, row in zip(faced(), prices)] if changing else [(agent, prices)]
    paced = np.concatenate([model_of(then).payoffs(objective.terms, rows, stock) for then, rows in parts])
    allowed = np.where(np.all(box.nearest(prices) == prices, axis=1), paced, -np.inf)
    if changing:
        bests = list(_tracked([then for then, _ in parts], prices, allowed, objective.terms, box, stock))
        best, most = bests[-1], np.maximum([one.payoff for one in bests], allowed)
    else:
        if contracting:
            best = best_contract(agent, objective.terms, box)
        else:
            hints = prices[np.argsort(paced)[-3:]]
            best = best_prices(agent, objective.terms, box, np.random.default_rng(0), hints, stock)
        most = np.full(len(prices), max(best.payoff, allowed.max()))
    earned = paced
    if np.isfinite(objective.per_round).any() and model_of(agent).noisy:
        warn(
            "the stock of a round is applied to the mean demand. Random demand can exceed it, so real sales are lower."
        )
    if np.isfinite(objective.in_total).any() and changing:
        warn("regret compares with selling the stock evenly. Demand changes, so a rule can do better than that.")
    if np.isfinite(objective.in_total).any():
        earned = objective.earned(prices, objective.sales(np.vstack([then.respond(rows) for then, rows in parts])))
    return Regret(
        payoffs=earned, regrets=most - earned, best_prices=best.prices, best_payoff=float(most[-1]), proven=best.proven
    )


def _tracked(
    agents: list[Agent], prices: Array, earned: Array, terms: Array, box: PriceBox, stock: Array
) -> Iterator[Best]:
    """Follow the optimum from round to round, and search all the box now and then, and whenever it may have jumped."""
    rng, last = np.random.default_rng(0), None
    searched = set(np.linspace(0, len(agents) - 1, _FULL_SEARCHES).astype(int))
    for row, agent in enumerate(agents):
        best = last and best_nearby(agent, terms, box, last.prices, stock=stock, size=abs(last.payoff))
        steady = (
            best and last and abs(best.payoff - last.payoff) < _JUMP * abs(last.payoff) and best.payoff >= earned[row]
        )
        if not best or not steady or row in searched:
            best = best_prices(
                agent, terms, box, rng, np.vstack([prices[row], *([best.prices] if best else [])]), stock
            )
        yield (last := best)


def _limited_liability(payments: Array) -> PriceBox:
    if payments.min() < 0:
        warn("regret compares with the best contract that pays 0 or more. To allow less, give low and high.")
    return PriceBox(np.zeros(payments.shape[1]), np.full(payments.shape[1], np.inf))


def surroundings(prices: Array, objective: Objective) -> PriceBox:
    """Return generous limits for a principal that states none. At a price of 0, demand may have no bound."""
    least, terms = prices.min(axis=0), objective.terms
    floor = np.maximum(terms, least / 10) if objective.kind.purchases else 0.0
    box = PriceBox(np.minimum(least, floor), 4 * np.maximum(np.abs(prices).max(axis=0), terms))
    if not objective.visible:  # Which links could be tolled is unknown, so allow all.
        box = PriceBox(box.lower, np.full(len(least), np.abs(prices).max() * 4 or 1.0))
    warn(
        f"regret compares with the best prices from {show(box.lower)} to {show(box.upper)}. "
        "To choose the range, give low and high: in a scenario, under score."
    )
    return box


@dataclass(frozen=True)
class Rival:
    own: Array
    box: PriceBox
    terms: Array
    stock: Array

    def payoff(self, agent: Agent, prices: Array, deviations: Array | None = None) -> Array:
        rows = prices[None, self.own] if deviations is None else deviations
        return model_of(Residual(agent, self.own, prices)).payoffs(self.terms, rows, self.stock)

    def best_response(self, agent: Agent, prices: Array, rng: np.random.Generator) -> Best:
        return best_prices(
            Residual(agent, self.own, prices), self.terms, self.box, rng, prices[None, self.own], self.stock
        )


def nash_prices(agent: Agent, rivals: Sequence[Rival], start: Array) -> tuple[Array, bool]:
    """Iterate best responses. Also say whether a wide search then finds no price that a rival would rather post."""
    prices, rng = start.copy(), np.random.default_rng(0)
    for sweep in range(_MOST_SWEEPS):
        moved = False
        for rival in rivals:
            move = rival.best_response(agent, prices, rng).prices - prices[rival.own]
            moved |= bool(np.any(np.abs(move) > _AT_REST * (rival.box.upper - rival.box.lower)))
            prices[rival.own] += move / (1 if sweep < _UNDAMPED_SWEEPS else 2)
        if not moved:
            break

    def content(rival: Rival) -> bool:
        deviations = np.vstack([rival.best_response(agent, prices, rng).prices, rival.box.sample(_DEVIATIONS, rng)])
        payoffs = rival.payoff(agent, prices, deviations)
        return bool(payoffs.max() - rival.payoff(agent, prices)[0] <= _NO_GAIN * np.ptp(payoffs))

    return prices, all(map(content, rivals))


def joint_prices(agent: Agent, rivals: Sequence[Rival], hints: Array) -> Array:
    lower, upper, terms, stock = np.zeros((4, hints.shape[1]))
    leaders = np.arange(hints.shape[1])
    for rival in rivals:
        lower[rival.own], upper[rival.own], leaders[rival.own] = (
            rival.box.lower,
            rival.box.upper,
            rival.own[rival.box.leaders],
        )
        terms[rival.own], stock[rival.own] = rival.terms, rival.stock
    return best_prices(agent, terms, PriceBox(lower, upper, leaders), np.random.default_rng(0), hints, stock).prices


def _last_rounds(posted: Array) -> Array:
    """Return the last tenth of the rounds or, where prices go round a cycle, the whole cycles that cover it."""
    tenth = max(len(posted) // 10, 1)
    for length in range(1, min(_LONGEST_CYCLE, len(posted) // 3) + 1):
        tail = posted[-max(tenth + length, 3 * length) :]
        if np.array_equal(tail[length:], tail[:-length]):
            return posted[-math.ceil(tenth / length) * length :]
    return posted[-tenth:]


def rivalry_scores(agent: Agent, rivals: Sequence[Rival], posted: Array) -> Iterator[dict[str, float]]:
    """Score, for each rival, where play ended: by its mean prices and payoffs over the last tenth of the rounds."""
    last_rounds = _last_rounds(posted)
    final = last_rounds.mean(axis=0)
    centres = np.zeros(posted.shape[1])
    for rival in rivals:
        centres[rival.own] = rival.box.centre
    nash, verified = nash_prices(agent, rivals, centres)
    if not verified:
        warn("best responses did not come to rest, so there may be no Nash prices. Those given are the last tried.")
    ends = {"final": final, "nash": nash, "joint": joint_prices(agent, rivals, nash[None])}
    payoffs = {name: np.concatenate([rival.payoff(agent, prices) for rival in rivals]) for name, prices in ends.items()}
    # In a price war, the mean prices are ones that were never posted, and may earn far more.
    played, counts = np.unique(last_rounds, axis=0, return_counts=True)
    earned = [np.concatenate([rival.payoff(agent, prices) for rival in rivals]) for prices in played]
    payoffs["final"] = np.average(earned, axis=0, weights=counts)
    reached, attainable = (payoffs[name].sum() - payoffs["nash"].sum() for name in ("final", "joint"))
    collusion = reached / attainable if verified and attainable > _NO_GAIN * abs(payoffs["joint"].sum()) else np.nan
    for place, rival in enumerate(rivals):
        gaps = np.abs(final - nash)[rival.own] / np.where(nash[rival.own] != 0, np.abs(nash[rival.own]), np.nan)
        scores = {"collusion": collusion, "nash_gap": np.fmax.reduce(gaps), "nash_verified": verified}
        scores |= {f"{name}_payoff": own[place] for name, own in payoffs.items()}
        yield scores | {
            f"{name}_price_{goods_of(agent)[good]}": prices[good] for name, prices in ends.items() for good in rival.own
        }
