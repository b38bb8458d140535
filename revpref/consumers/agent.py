"""Consumers, who spend a budget."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from revpref.consumers.families import DisappointmentAversion, StoneGeary, demand
from revpref.consumers.garp import (
    WEAK,
    budget_prices,
    checked_budgets,
    components,
    cost_ratios,
    garp_and_ccei,
    violating_rounds,
)
from revpref.consumers.tastes import TasteMix
from revpref.core.agents.base import Agent, Model, Noise, configure
from revpref.core.agents.described import Context, GoodNames
from revpref.core.agents.kind import Kind
from revpref.core.agents.subclasses import adapt, checked_answer, overrides
from revpref.core.domains import Box, Domain
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.storage.codecs import Codec
from revpref.support.arrays import Array, Seed, row_dots, show, vector
from revpref.support.errors import InputError, warn
from revpref.support.labels import labels_of, rows_of
from revpref.support.options import Numbers, about, under

Budget = Annotated[Numbers, about("What it spends in a round; or [low, high], to draw that afresh in each round.")]
_LEAST_CONCENTRATION = 0.1
_SPENT = 1e-3
"""A subclass's choice is doubted if its cost misses the budget by this share."""


class _ConsumerKind(Kind):
    name, function_name, shape, price_sign = "consumer", "utility", "concave", -1.0
    terms, default_terms = "costs", 0.0
    learners = "Utility or Afriat"
    questions = "predict, elasticities, effects, tax, budget_bounds or money_metric"
    ordinal = True

    def violation(self, seen: Observations, tolerance: float) -> tuple[list[int], float] | None:
        """Return a cycle that fails GARP by more than ``tolerance``, and the money a round that it wastes."""
        prices, choices = budget_prices(seen), seen.choices
        if garp_and_ccei(prices, choices)[1] >= 1 - tolerance and not _fails_by_a_tie(prices, choices, tolerance):
            return None
        rows = violating_rounds(prices, choices)
        return rows.tolist(), float(np.mean(row_dots(seen.prices[rows], choices[rows] - choices[np.roll(rows, -1)])))

    def twin(self, function: Function, domain: Domain) -> Agent:
        return Consumer(function, domain=domain)


def _fails_by_a_tie(prices: Array, choices: Array, tolerance: float) -> bool:
    """Say whether an arc that is strict beyond ``tolerance`` lies on a cycle. Such data can have a CCEI of 1."""
    labels = components(ratios := cost_ratios(prices, choices), WEAK)
    return bool(np.any((ratios < 1 - tolerance) & (labels[:, None] == labels)))


CONSUMER = _ConsumerKind()


class Consumer(Agent):
    """Spends a budget on the bundle with the highest utility.

    Only the order of utilities matters, so a subclass's ``utility(self, x)`` need only be quasi-concave: x[0] * x[1]
    will do. The whole budget is always spent. A price or budget that is not positive is an error.

    Parameters
    ----------
    utility
        A concave family from ``revpref.functions``, or a function of one bundle. A subclass defines it as a method.
    budget
        What is spent in a round, 1 by default. With ``[low, high]``, ``observe`` draws each round's budget
        uniformly, and ``respond`` takes the middle.
    domain
        A box of the bundles to choose from; by default, every bundle with no negative amount.
    goods
        The goods' names. If nothing else says how many there are, the first prices given do.
    noise
        How far recorded choices stray along the budget: the standard deviation of a good's quantity, as a share of
        the true one, where every good takes the same share of the budget.

    Examples
    --------
    >>> person = rp.Consumer(rp.functions.CobbDouglas([0.25, 0.75]), budget=8)
    >>> person.respond([1, 2]).tolist(), person.respond([1, 2], budget=16).tolist()
    ([2.0, 3.0], [4.0, 6.0])
    """

    kind, _kind = CONSUMER.name, CONSUMER
    budget: Any = 1.0
    observations: Observations | None = None
    """For a twin, the rounds that it was learned from."""

    def __init_subclass__(cls, **options: Any) -> None:
        adapt(cls, lambda agent: ConsumerModel(agent, CONSUMER).labels, _count_goods)
        super().__init_subclass__(**options)

    def __init__(
        self,
        utility: Function | Callable[[Array], float] | None = None,
        budget: Any = None,
        *,
        domain: Domain | None = None,
        goods: Sequence[str] | None = None,
        noise: float | None = None,
    ) -> None:
        if budget is not None:
            low, high = _budget_range(budget)
            self.budget = low if low == high else (low, high)
        if domain is None and not hasattr(self, "domain"):
            if isinstance(utility, Function):
                needs = utility.subsistence if isinstance(utility, StoneGeary) else np.zeros(utility.dimension)
                domain = Box(np.maximum(needs, 0), np.inf)
            elif (names := self.goods if goods is None else goods) is not None:
                domain = Box(np.zeros(len(names)), np.inf)
            elif callable(utility):
                self.unsized_utility, utility = utility, None
        configure(self, utility, domain, goods, noise)

    def utility(self, x: Any) -> Any:
        """Return the utility of one bundle, or of each of many.

        Parameters
        ----------
        x
            One bundle ``(d,)`` or many ``(n, d)``.

        Returns
        -------
        float or ndarray
            Utilities. Only their order has a meaning.

        Examples
        --------
        >>> float(rp.Consumer(rp.functions.Leontief([1, 2])).utility([3, 4]))
        2.0
        """
        return self._each_row("x", x, self._as_model().given_level)

    def respond(self, prices: Any, budget: Any = None) -> Array:
        """Return the best bundle that costs the budget, with no noise.

        Parameters
        ----------
        prices
            One price vector ``(d,)`` or many ``(n, d)``.
        budget
            One budget, or one for each row of prices; by default the consumer's own.

        Returns
        -------
        ndarray
            A bundle for each price vector.

        Examples
        --------
        >>> rp.Consumer(rp.functions.Leontief([1, 2])).respond([[1, 1], [1, 2]], budget=[6, 5]).tolist()
        [[2.0, 4.0], [1.0, 2.0]]
        """
        return self._each_row("prices", prices, lambda rows: self._as_model().solve(rows, budget))

    def observe(self, prices: Any, *, budget: Any = None, seed: Seed = None, values: bool = False) -> Observations:
        """Record the answers to ``prices``, with the consumer's noise.

        Parameters
        ----------
        prices
            A row of prices per round.
        budget
            One budget, or one per round; by default the consumer's own, drawn afresh if it is a range.
        seed
            Seeds the noise and the budgets.
        values
            Also record each bundle's utility.

        Returns
        -------
        Observations
            Each round's budget is what its choice cost.

        Examples
        --------
        >>> seen = rp.Consumer(rp.functions.Log([1, 2]), noise=0.1).observe([[1, 2], [2, 1]], budget=[5, 9], seed=0)
        >>> (seen.prices * seen.choices).sum(axis=1).round(6).tolist()
        [5.0, 9.0]
        """
        _count_goods(self, prices)
        model = self._as_model()
        return model.observe(rows_of("prices", prices, model.labels), seed, values, budget)

    def _as_model(self) -> ConsumerModel:
        return ConsumerModel(self, CONSUMER)

    def _each_row(self, name: str, given: Any, compute: Callable[[Array], Array]) -> Any:
        _count_goods(self, given)
        return super()._each_row(name, given, compute)


def _count_goods(consumer: Consumer, given: Any) -> None:
    """Give a consumer whose goods are still unknown as many as its first input has."""
    if not hasattr(consumer, "domain") and consumer.goods is None:
        names = tuple(given) if isinstance(given, dict) else labels_of(given)
        count = len(names) if names else np.shape(np.atleast_1d(np.array(given, object)))[-1]
        configure(consumer, vars(consumer).get("unsized_utility"), Box(np.zeros(count), np.inf), names)


def _budget_range(budget: Any) -> tuple[float, float]:
    ends = vector("budget", budget)
    if len(ends) > 2 or not 0 < ends[0] <= ends[-1]:
        raise InputError(f"should be a positive number, or [low, high], not {show(ends)}", "budget")
    return float(ends[0]), float(ends[-1])


class ConsumerModel(Model):
    agent: Consumer

    @property
    def domain(self) -> Domain:
        agent, name = self.agent, type(self.agent).__name__
        if not hasattr(agent, "domain"):
            if agent.goods is None:
                raise InputError(f'{name} does not say how many goods there are. Give it goods, such as ["a", "b"].')
            agent.domain = Box(np.zeros(len(agent.goods)), np.inf)
        if not isinstance(agent.domain, Box) or agent.domain.lower.min() < 0:
            raise InputError(f"should be a box with no negative amounts, not {agent.domain!r:.60}", "domain")
        return agent.domain

    @property
    def usual_budget(self) -> float:
        return float(np.mean(_budget_range(self.agent.budget)))

    def budgets(self, count: int, rng: np.random.Generator) -> Array:
        low, high = _budget_range(self.agent.budget)
        return np.full(count, low) if low == high else rng.uniform(low, high, count)

    def solve(self, prices: Array, budget: Any = None) -> Array:
        budgets = checked_budgets(prices, self.usual_budget if budget is None else budget)
        return demand(self.function(), self.domain.lower, self.domain.upper, prices, budgets)

    def answer(self, price: Array, budget: float) -> Any:
        """Return one choice, unchecked, by a subclass's own ``respond`` if it has one."""
        own: Any = self.own("respond")
        if own is None:
            return self.solve(price[None], budget)[0]
        if len(parameters := inspect.signature(own).parameters) > 1:
            return own(price, budget=budget) if "budget" in parameters else own(price, budget)
        # It takes no budget, but a larger budget is the same as lower prices.
        return own(price if budget == self.usual_budget else price * self.usual_budget / budget)

    def spend(self, prices: Array, budgets: Any) -> Array:
        if self.own("respond") is None:
            return self.solve(prices, budgets)
        name, choices = f"{type(self.agent).__name__}.respond", np.empty(prices.shape)
        for row, (price, budget) in enumerate(zip(prices, checked_budgets(prices, budgets).tolist())):
            choices[row] = checked_answer(name, self.answer(price.copy(), budget), price.shape, price)
            if abs(price @ choices[row] - budget) > _SPENT * budget:
                warn(f"{name} does not spend its budget, so scores mislead. `revpref check` shows where.")
        return self._vetted("respond", prices, choices)

    def respond(self, prices: Array) -> Array:
        return self.spend(prices, self.usual_budget)

    def test_choices(self, prices: Array, rng: np.random.Generator) -> Array:
        return self.draw(prices, rng)

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        return self.spend(prices, self.budgets(len(prices), rng))

    def observe(self, prices: Array, seed: Seed, values: bool, budget: Any = None) -> Observations:
        if budget is None:
            return super().observe(prices, seed, values)
        budgets, rng = checked_budgets(prices, budget), np.random.default_rng(seed)
        if not overrides(self.agent, "random_choice"):
            return self.record(prices, self.spend(prices, budgets), rng, values)
        seen = super().observe(prices * (self.usual_budget / budgets)[:, None], rng, values)
        return self.observations(seen.choices, prices=prices, values=seen.values)

    def record(self, prices: Array, choices: Array, seed: Seed, values: bool) -> Observations:
        """Noise draws the budget shares from a Dirichlet distribution, which keeps their mean and their sum."""
        if self.agent.noise and prices.shape[1] > 1:
            lower, rng = self.domain.lower, np.random.default_rng(seed)
            concentration = max((prices.shape[1] - 1) / self.agent.noise**2 - 1, _LEAST_CONCENTRATION)
            choices = choices.copy()
            for price, choice in zip(prices, choices):
                if (spare := np.maximum(choice - lower, 0) * price).any():
                    choice[:] = lower + rng.dirichlet(concentration * spare / spare.sum()) * spare.sum() / price
        return self.observations(choices, prices=prices, values=self.level(choices) if values else None)


def described(
    context: Context,
    utility: Annotated[dict[str, Any], about("A concave function. Parameters left out are drawn from the seed.")],
    goods: GoodNames = None,
    budget: Budget = 1.0,
    noise: Noise = 0.0,
) -> Agent:
    """Spends a budget on the bundle with the highest utility."""
    names = context.good_names(goods, utility)
    with under("utility"):
        function = context.function(utility, len(names), "concave")
    return Consumer(function, budget, goods=names, noise=noise)


def _restored(function: Any, budget: Any, domain: Any, observations: Any = None) -> Consumer:
    consumer = Consumer(function, budget, domain=domain)
    consumer.observations = observations
    return consumer


CODECS = (
    Codec("StoneGeary", StoneGeary, "exponents subsistence scale"),
    Codec("DisappointmentAversion", DisappointmentAversion, "probabilities risk_aversion disappointment"),
    Codec("TasteMix", TasteMix, "tastes weights subsistence typical_prices"),
    Codec("Consumer", Consumer, "function budget domain", _restored, optional="observations"),
)
