"""What prices earned, beside the best that knowing the agent would have brought."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from revpref.core.agents.base import Agent, model_of
from revpref.core.prices import Best, PriceBox
from revpref.core.principals.best_answers import Answers, Situations, Standpoint
from revpref.core.principals.payoffs import Objective, best_contract, best_prices
from revpref.support.arrays import Array, in_blocks, show
from revpref.support.errors import warn

_FEW_SITUATIONS = 10_000
_FEW_VALUES = 1024
"""A hash table starts this small, since one for millions of rounds would not fit the processor's cache."""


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


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """Return where each distinct row stands, in the order of their first appearance, and which of them each row is."""
    from pandas import factorize  # It hashes, where numpy would sort.

    places, count = np.zeros(len(table), int), 1
    for column in table.T:
        codes, values = factorize(column, size_hint=_FEW_VALUES)
        if count == 1:
            places, count = codes, len(values)
        elif len(values) > 1:
            places, pairs = factorize(places * len(values) + codes, size_hint=_FEW_VALUES)
            count = len(pairs)
        if count == len(table):
            break
    rows = np.empty(count, int)
    rows[places] = np.arange(len(table))
    return rows, places


class Posted:
    """The prices of a run. Whatever is asked of them is worked out once for each distinct situation."""

    def __init__(self, agent: Agent, prices: Array) -> None:
        self.agent, self.rounds = agent, len(prices)
        if (model := model_of(agent)).drifts:
            epochs = model.epochs(np.arange(1, len(prices) + 1))
            rows, self.places = distinct_rows(np.column_stack([epochs, prices]))
            self.situations = Situations(prices[rows], epochs[rows])
        else:
            rows, self.places = distinct_rows(prices)
            self.situations = Situations(prices[rows], np.ones(len(rows), int))

    @cached_property
    def choices(self) -> Array:
        """The mean choice of all goods in each situation, which rivals share."""
        return in_blocks(model_of(self.agent).respond_in, 16, self.situations.rounds, self.situations.posted)


def standpoint_for(agent: Agent, objective: Objective, box: PriceBox, own: Array | None, rounds: int) -> Standpoint:
    changing = own is not None or model_of(agent).drifts
    if np.isfinite(objective.per_round).any() and model_of(agent).noisy:
        warn(
            "the stock of a round is applied to the mean demand. Random demand can exceed it, so real sales are lower."
        )
    if np.isfinite(objective.in_total).any() and changing:
        warn("regret compares with selling the stock evenly. Demand changes, so a rule can do better than that.")
    return Standpoint(agent, own, objective.terms, box, objective.pace(rounds))


def regret_of(
    posted: Posted, objective: Objective, box: PriceBox | None, own: Array | None = None, asked: Array | None = None
) -> Regret:
    """A rival sets the prices of its ``own`` goods, and is compared with its best answer to each round's others.

    If only some rounds are ``asked`` for, and the rest would need many more answers, their regret is NaN.
    """
    situations, places = posted.situations, posted.places
    prices = situations.posted if own is None else situations.posted[:, own]
    changing = own is not None or model_of(posted.agent).drifts
    contracting = objective.kind.terms == "rewards" and not changing
    box = box or (_limited_liability(prices) if contracting else surroundings(prices, objective))
    standpoint = standpoint_for(posted.agent, objective, box, own, posted.rounds)
    paced = standpoint.payoffs(situations) if own is None else standpoint.earned(prices, posted.choices[:, own])
    allowed = np.where(np.all(box.nearest(prices) == prices, axis=1), paced, -np.inf)
    if changing:
        best = _best_in_each(standpoint, situations, None if asked is None else np.r_[places[asked], places[-1]])
        most, best_last = np.maximum(best.payoffs, allowed), best.prices[places[-1]]
        proven = best.proven
    else:
        only = fixed_best(standpoint, prices[np.argsort(paced)[-3:]])
        most, best_last, proven = np.full(len(prices), max(only.payoff, allowed.max())), only.prices, only.proven
    if np.isfinite(objective.in_total).any():
        earned = objective.earned(prices[places], objective.sales(posted.choices[:, standpoint.columns][places]))
        regrets = most[places] - earned
    else:
        earned, regrets = paced[places], (most - paced)[places]
    return Regret(
        payoffs=earned, regrets=regrets, best_prices=best_last, best_payoff=float(most[places[-1]]), proven=proven
    )


def fixed_best(standpoint: Standpoint, hints: Array | None = None) -> Best:
    """Return the best prices against an agent who does not change, with no rivals."""
    agent, terms, box = standpoint.agent, standpoint.terms, standpoint.box
    if standpoint.model.kind.terms == "rewards":
        return best_contract(agent, terms, box)
    return best_prices(agent, terms, box, np.random.default_rng(0), hints, standpoint.stock)


def _best_in_each(standpoint: Standpoint, situations: Situations, asked: Array | None) -> Answers:
    """A principal's own prices do not move its best answer, so many situations share one."""
    rows, places = distinct_rows(np.column_stack([situations.rounds, situations.posted[:, standpoint.others]]))
    wanted = np.arange(len(rows)) if asked is None or len(rows) <= _FEW_SITUATIONS else np.unique(places[asked])
    best = standpoint.best(situations[rows[wanted]])
    prices, payoffs = np.full((len(rows), standpoint.box.dimension), np.nan), np.full(len(rows), np.nan)
    prices[wanted], payoffs[wanted] = best.prices, best.payoffs
    return Answers(prices[places], payoffs[places], best.proven)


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
