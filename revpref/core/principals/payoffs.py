"""What a principal is paid for, and the prices that pay best against a given agent."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self

import numpy as np

from revpref.core.agents.base import Agent, Model, model_of
from revpref.core.agents.kind import KINDS, Kind
from revpref.core.domains import Hull
from revpref.core.observations import Observations
from revpref.core.prices import Best, Options, PriceBox, climb, with_differences
from revpref.core.principals.incentives import Incentives, Solver, directly
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.labels import per_good
from revpref.support.options import Numbers, about

Costs = Annotated[Numbers | None, about("For a buyer: each good's unit cost; 0 if absent.")]
Rewards = Annotated[Numbers | None, about("For a contract agent: what each outcome is worth.")]
StockPerRound = Annotated[Numbers | None, about("The most of each good that can be sold in one round.")]
StockInTotal = Annotated[Numbers | None, about("The most of each good that can be sold in the whole run.")]
_CANDIDATES, _STARTS, _LEVELS = 256, 4, 33
_MOST_GOODS_SWEPT = 64
_MOST_PROGRAMS, _MOST_MENUS = 64, 6
_MOST_WIDENINGS, _WIDENING = 4, 8
_SAME_DIGITS = 9
_GAIN = 1e-7
"""A gain that counts, as a share of the payoffs' range."""
_MOST_GROWTH = 10
"""How many times its first sales a good with no stock may come to sell in one climb."""


@dataclass(frozen=True)
class Objective:
    """Profit over unit costs, reward less pay, or minus total travel time. Orders beyond the stock earn nothing."""

    kind: Kind
    terms: Array
    per_round: Array
    in_total: Array

    @classmethod
    def of(
        cls,
        blank: Observations,
        costs: Any = None,
        rewards: Any = None,
        stock_per_round: Any = None,
        stock_in_total: Any = None,
    ) -> Self:
        kind, goods = KINDS[blank.kind], blank.goods or ()
        given = {name: terms for name, terms in (("costs", costs), ("rewards", rewards)) if terms is not None}
        if stray := given.keys() - {kind.terms}:
            remedy = f"Give {kind.terms}." if kind.terms else "Remove it."
            raise InputError(f"does not apply to a {kind.name} agent. {remedy}", min(stray))
        if kind.terms and not given and kind.default_terms is None:
            raise InputError(f"give {kind.terms}: what each outcome ({', '.join(goods[:8])}) is worth to the principal")
        stocks = []
        for name, stock in (("stock_per_round", stock_per_round), ("stock_in_total", stock_in_total)):
            if stock is not None and not kind.purchases:
                raise InputError(f"is for sellers, and does not apply to a {kind.name} agent. Remove it.", name)
            stocks.append(per_good(name, np.inf if stock is None else stock, goods, infinite=True))
            if stocks[-1].min() < 0:
                raise InputError("must be 0 or more", name)
        return cls(kind, per_good(kind.terms or "", given.get(kind.terms or "", 0.0), goods), *stocks)

    @property
    def visible(self) -> bool:
        """Whether prices and choices show the payoff. Traffic counts do not."""
        return self.kind.terms is not None

    def earned(self, prices: Array, choices: Array, stock: Array | float = np.inf) -> Array:
        earned = self.kind.earned(self.terms, prices, np.minimum(choices, stock))
        assert earned is not None
        return earned

    def pace(self, rounds: float, ordered: Array | None = None) -> Array:
        """Return the stock for each of the remaining ``rounds``, after the orders of earlier ones."""
        if np.isinf(self.in_total).all():
            return self.per_round
        sold = 0.0 if ordered is None else np.minimum(ordered, self.per_round).sum(axis=0)
        return np.minimum(self.per_round, np.maximum(self.in_total - sold, 0) / rounds)

    def sales(self, ordered: Array) -> Array:
        """Return what is sold in each round of a whole run."""
        wanted = np.minimum(ordered, self.per_round)
        left = self.in_total - (np.cumsum(wanted, axis=0) - wanted)
        return np.minimum(wanted, np.maximum(left, 0))


def best_prices(
    agent: Agent,
    terms: Array,
    box: PriceBox,
    rng: np.random.Generator,
    hints: Array | None = None,
    stock: Array | float = np.inf,
) -> Best:
    """Search the box from its most promising points, among them the ``hints``."""
    model = model_of(agent)
    if known := _known(model, terms, box, hints, stock):
        return known
    payoff = partial(model.payoffs, terms, stock=stock)
    candidates = box.sample(_CANDIDATES, rng)
    candidates[:2] = box.centre, box.nearest(terms)
    # A noisy buyer's payoff is easy to climb. One that jumps is not, nor one where few contracts induce work.
    menus = [menu for menu in model.menus() if menu.sharp or not model.kind.purchases][:_MOST_PROGRAMS]
    for menu in menus:
        inducing = Incentives(model, menu, terms, box, stock).hints(_MOST_PROGRAMS // len(menus))
        candidates = np.vstack([candidates, *inducing])
    if hints is not None:
        candidates = np.vstack([candidates, box.nearest(hints)])
    payoffs = payoff(candidates)
    best = Best(candidates[np.argmax(payoffs)], float(payoffs.max()), proven=False)
    if model.kind.terms is None and isinstance(agent.domain, Hull):  # Planes have no derivative to follow.
        return best
    ascent = partial(best_nearby, agent, terms, box, stock=stock, size=float(np.ptp(payoffs)))
    best = max([best, *map(ascent, candidates[np.argsort(-payoffs)[:_STARTS]])], key=lambda one: one.payoff)
    # A good that is priced out has no slope to climb, so also try each price alone across its range.
    alone = np.eye(box.dimension, dtype=bool)
    levels = np.linspace(box.lower, box.upper, _LEVELS)
    for _ in range(box.dimension if box.dimension <= _MOST_GOODS_SWEPT else 0):
        trials = box.nearest(np.where(alone, levels[:, None, :], best.prices).reshape(-1, box.dimension))
        if (gains := payoff(trials) - best.payoff).max() <= _GAIN * np.ptp(payoffs):
            break
        best = ascent(trials[np.argmax(gains)])
    return best


def _known(
    model: Model, terms: Array, box: PriceBox, hints: Array | None, stock: Array | float, solver: Solver = directly
) -> Best | None:
    """Return the best prices, if the agent's structure gives a surer way to them than a search."""
    if (menus := model.menus()) and menus[0].whole:
        return Incentives(model, menus[0], terms, box, stock, solver).best()
    return model.best_prices(box, hints)


def best_contract(agent: Agent, rewards: Array, box: PriceBox, solver: Solver = directly) -> Best:
    """Find the best payments from the agent alone, with no hint from a history. The box may be open above."""
    model, rng = model_of(agent), np.random.default_rng(0)
    if known := _known(model, rewards, box, None, np.inf, solver):
        return known
    reach = 2 * (np.abs(rewards - box.lower).max() or 1.0)
    best = Best(box.lower, -np.inf, proven=False)
    for _ in range(_MOST_WIDENINGS):
        near = PriceBox(box.lower, np.where(np.isinf(box.upper), box.lower + reach, box.upper), box.leaders)
        best = best_prices(
            agent, rewards, near, rng, np.vstack([best.prices, *_tried_actions(model, rewards, near, rng)])
        )
        # A rare outcome that tells of effort may be worth a payment far above any reward.
        if not np.any((near.upper < box.upper) & (best.prices > near.centre)):
            break
        reach *= _WIDENING
    return best


def _tried_actions(model: Model, rewards: Array, box: PriceBox, rng: np.random.Generator) -> Array:
    """Take the agent's answers so far as its whole menu, and try the best payments for that, until none is new.

    This finds the corners of a cost that is made of planes, where a payoff has no slope to climb.
    """
    if model.menus() or model.members or not model.has_function:
        return box.lower[None]
    payments = box.nearest(box.lower + (box.sample(_CANDIDATES, rng) - box.lower) * rng.random((_CANDIDATES, 1)) ** 2)
    choices = model.respond(payments)
    costs = model.chosen_levels(payments, choices)
    for _ in range(_MOST_MENUS):
        known = np.unique(choices.round(_SAME_DIGITS), axis=0, return_index=True)[1]
        menu = Options(choices[known], costs[known], sharp=True, whole=False)
        new = np.array([box.lower, *Incentives(model, menu, rewards, box, np.inf).hints(_MOST_PROGRAMS)])
        answers = model.respond(new)
        payments, choices = np.vstack([payments, new]), np.vstack([choices, answers])
        costs = np.r_[costs, model.chosen_levels(new, answers)]
        if len(np.unique(choices.round(_SAME_DIGITS), axis=0)) == len(known):
            break
    return payments


def best_nearby(agent: Agent, terms: Array, box: PriceBox, start: Array, *, stock: Array | float, size: float) -> Best:
    """Climb from ``start`` to a local optimum. ``size`` is a typical difference in payoff."""
    model = model_of(agent)
    if known := _known(model, terms, box, start[None], stock):
        return known
    payoff = partial(model.payoffs, terms, stock=stock)
    best = climb(partial(with_differences, payoff, box), start, box, size)
    if np.isinf(stock).all():
        return best
    prices = _selling_out(agent, terms, box, best.prices, np.broadcast_to(stock, terms.shape), size or 1.0)
    return max(best, Best(prices, float(payoff(prices[None])[0]), proven=False), key=lambda one: one.payoff)


def _selling_out(agent: Agent, terms: Array, box: PriceBox, start: Array, stock: Array, size: float) -> Array:
    """Profit has a kink where demand meets the stock. With sales as variables below both, it is smooth."""
    goods, sales = box.dimension, np.minimum(agent.respond(start), stock)
    unit = np.where(sales > 0, sales, sales.max() or 1.0)
    most = np.minimum(stock, _MOST_GROWTH * unit)
    both = PriceBox(np.r_[box.lower, np.zeros(goods)], np.r_[box.upper, most], np.r_[box.leaders, goods : 2 * goods])

    def profit(point: Array) -> tuple[float, Array]:
        prices, sold = np.split(point, 2)
        return (prices - terms) @ sold, np.r_[sold, prices - terms]

    def unsold(point: Array) -> tuple[Array, Array]:
        prices, sold = np.split(point, 2)
        demand, slopes = with_differences(agent.respond, box, prices)
        return (demand - sold) / unit, np.vstack([slopes, -np.eye(goods)]) / unit

    return climb(profit, np.r_[start, sales], both, size, unsold).prices[:goods]
