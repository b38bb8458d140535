"""The kinds that trade money against a hidden function of any goods: buyers, and contractors (Appendix G)."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np

from revpref.core.agents.base import Agent, Model, configure
from revpref.core.agents.kind import Kind
from revpref.core.domains import Box, Domain, Simplex
from revpref.core.functions.base import Function
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.options import Real, about, check, checked
from revpref.support.subjects import Offers

Outcomes = Annotated[
    Literal["mean", "sampled"], about("What a round records: the chosen probabilities, or one outcome drawn from them.")
]
Picked = Annotated[
    Literal["sampled", "mean"], about("What a round records: one pick, or the mean choice, as in a large market.")
]
Scale = Annotated[
    Real, about("The scale of Gumbel noise on each option, for logit choices. At 0 the best is taken.", ge=0)
]
Outside = Annotated[bool, about("Whether buying nothing, which is worth 0, is an option too.")]
_FROM_MENU = Offers("from_menu")


class _BuyerKind(Kind):
    name, function_name, shape, price_sign = "buyer", "value", "concave", -1.0
    terms, default_terms = "costs", 0.0

    def twin(self, function: Function, domain: Domain) -> Agent:
        return Buyer(function, domain)


BUYER = _BuyerKind()


class Buyer(Agent):
    """Buys the bundle x that maximises value(x) - prices.x over its domain.

    Pass a concave ``value``, or subclass with ``domain`` and ``value(self, x)``. A family from
    ``revpref.functions`` with no domain may buy any nonnegative bundle.

    Parameters
    ----------
    value : Function or callable, optional
        What a bundle is worth in money. It must be concave.
    domain : Box, Polytope or Simplex, optional
        The bundles to choose from.
    goods : sequence of str, optional
        The goods' names.
    noise : float, optional
        The standard deviation of each recorded quantity, as a share of the true one.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], [10, 10]), goods=["coffee", "tea"])
    >>> shopper.respond({"tea": 1, "coffee": 2})
    array([2., 3.])
    """

    kind, _kind = BUYER.name, BUYER

    def __init__(
        self,
        value: Function | Callable[[Array], float] | None = None,
        domain: Domain | None = None,
        *,
        goods: Sequence[str] | None = None,
        noise: float | None = None,
    ) -> None:
        if domain is None and not hasattr(self, "domain") and isinstance(value, Function):
            domain = Box(np.zeros(value.dimension), np.inf)
        configure(self, value, domain, goods, noise)

    def value(self, x: Any) -> Any:
        """Return what one bundle, or each of many, is worth in money.

        Parameters
        ----------
        x : array, Series or DataFrame
            One bundle, or a row per bundle.

        Returns
        -------
        float or ndarray
            A value per bundle.

        Examples
        --------
        >>> rp.Buyer(rp.functions.Power([3], 0.5)).value([[4], [9]])
        array([6., 9.])
        """
        return self._each_row("x", x, self._as_model().given_level)

    @staticmethod
    @checked
    def from_menu(
        values: Any,
        options: Any = None,
        scale: Scale = 0.0,
        outside: Outside = True,
        goods: Sequence[str] | None = None,
        *,
        outcomes: Picked = "sampled",
    ) -> "Buyer":
        """Return a buyer who picks one of a few bundles in each round: the one whose value most exceeds its price.

        ``respond`` is the mean choice, and a round records the one bundle that was picked. A tie goes to the bundle
        that costs the most, and then to the first, so a buyer who is indifferent buys.

        Parameters
        ----------
        values : array, Series or mapping
            What each option is worth in money. Without ``options``, labels name the goods.
        options : array or DataFrame, optional
            A row per bundle, with the amount of each good in it. By default there is one unit of each good alone.
        scale : float
            The scale of Gumbel noise on each option's value, which makes the choice a logit. At 0 it is exact.
        outside : bool
            Whether buying nothing, which is worth 0, is an option too.
        goods : sequence of str, optional
            The goods' names.
        outcomes : {"sampled", "mean"}
            What a round records: one pick, or the mean choice, as the shares of a large market would be.

        Returns
        -------
        Buyer
            An ordinary buyer, whose value of a mean bundle is that of the best mix of options that makes it.

        Examples
        --------
        >>> rp.Buyer.from_menu({"tea": 3, "coffee": 4}, scale=1).respond([3, 4]).round(3).tolist()
        [0.333, 0.333]
        >>> shoes = rp.Buyer.from_menu([1, 1, 9], [[1, 0], [0, 1], [1, 1]], goods=["left", "right"])
        >>> shoes.respond([[4, 4], [4, 6]]).tolist()
        [[1.0, 1.0], [0.0, 0.0]]
        """
        return _FROM_MENU[BUYER.name](values, options, float(scale), bool(outside), goods, outcomes)


def outcome_names(products: Sequence[str]) -> list[str]:
    """Name the 2^m sets of products. Outcome k holds the products whose bits are set in k."""
    limits.PRODUCTS.check(len(products), "products")
    if not products or len(set(products)) < len(products):
        raise InputError("give at least one name, and none twice", "products")
    sets = ([str(name) for bit, name in enumerate(products) if k >> bit & 1] for k in range(2 ** len(products)))
    return ["+".join(names) or "nothing" for names in sets]


class _ContractKind(Kind):
    name, function_name, shape, price_sign = "contract", "cost", "convex", 1.0
    terms = "rewards"

    def twin(self, function: Function, domain: Domain) -> Agent:
        return ContractAgent(function, domain)


CONTRACT = _ContractKind()


class ContractAgent(Agent):
    """Chooses the work w that maximises pay.w - cost(w) over its domain.

    With m ``products``, w holds the probabilities of the 2^m sets of them that may get made. Without a
    domain, w lies on the simplex. A subclass needs ``domain`` and ``cost(self, w)``.

    Parameters
    ----------
    cost : Function or callable, optional
        What a choice of work costs. It must be convex.
    domain : Simplex, Box or Polytope, optional
        The work to choose from.
    products : sequence of str, optional
        Names the outcomes. Outcome k holds the products whose bits are set in k.
    goods : sequence of str, optional
        The goods' names.
    noise : float, optional
        The standard deviation of each recorded quantity, as a share of the true one.
    outcomes : {"mean", "sampled"}, optional
        What a round records: the chosen probabilities, or one outcome drawn from them.

    Examples
    --------
    >>> worker = rp.ContractAgent(rp.functions.Quadratic([2, 2]), products=["report"])
    >>> worker.goods, worker.respond([0, 1]).round(2)
    (('nothing', 'report'), array([0.25, 0.75]))
    """

    kind, _kind = CONTRACT.name, CONTRACT
    outcomes: Outcomes = "mean"

    def __init__(
        self,
        cost: Function | Callable[[Array], float] | None = None,
        domain: Domain | None = None,
        *,
        products: Sequence[str] | None = None,
        goods: Sequence[str] | None = None,
        noise: float | None = None,
        outcomes: Outcomes | None = None,
    ) -> None:
        if products is not None:
            if goods is not None:
                raise InputError("name the products or the goods, not both", "products")
            goods = outcome_names(products)
        goods = None if goods is None else list(goods)
        if domain is None and not hasattr(self, "domain") and (goods or isinstance(cost, Function)):
            domain = Simplex(len(goods) if goods else cost.dimension)  # type: ignore[union-attr]
        configure(self, cost, domain, goods, noise)
        if outcomes is not None:
            self.outcomes = check(_options, {"outcomes": outcomes})["outcomes"]
        if _is_sampled(self) and not isinstance(self._as_model().domain, Simplex):
            raise InputError("can be sampled only if the agent chooses probabilities, on a simplex", "outcomes")

    def cost(self, w: Any) -> Any:
        """Return what one choice of work, or each of many, costs the agent.

        Parameters
        ----------
        w : array, Series or DataFrame
            One choice of work, or a row per choice.

        Returns
        -------
        float or ndarray
            A cost per choice.

        Examples
        --------
        >>> rp.ContractAgent(rp.functions.Quadratic([2, 2])).cost([[0.5, 0.5], [0, 1]])
        array([0.5, 1. ])
        """
        return self._each_row("x", w, self._as_model().given_level)

    @staticmethod
    @checked
    def from_menu(
        costs: Any, options: Any, scale: Scale = 0.0, *, goods: Sequence[str] | None = None, outcomes: Outcomes = "mean"
    ) -> "ContractAgent":
        """Return an agent who takes one of a few hidden actions: the one whose mean pay most exceeds its cost.

        A tie goes to the action with the highest mean pay, and then to the first, so an indifferent agent works.

        Parameters
        ----------
        costs : array
            What each action costs the agent. To let it do nothing, list that as an action.
        options : array or DataFrame
            A row per action, with its chance of each outcome.
        scale : float
            The scale of Gumbel noise on each action's cost, which makes the choice a logit. At 0 it is exact.
        goods : sequence of str, optional
            The outcomes' names.
        outcomes : {"mean", "sampled"}
            What a round records: the chances of the outcomes, or one outcome drawn from them.

        Returns
        -------
        ContractAgent
            An ordinary contract agent. ``rp.analysis.contract`` finds the best contract for it.

        Examples
        --------
        >>> worker = rp.ContractAgent.from_menu([0, 1], [[0.8, 0.2], [0.4, 0.6]], goods=["failure", "success"])
        >>> worker.respond([[0, 2], [0, 3]]).tolist()
        [[0.8, 0.2], [0.4, 0.6]]
        """
        return _FROM_MENU[CONTRACT.name](costs, options, float(scale), goods, outcomes)

    def _as_model(self) -> Model:
        return Sampled(self, self._kind) if _is_sampled(self) else super()._as_model()


class Sampled(Model):
    noisy = True

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        chances = np.maximum(self.respond(prices), 0)
        return rng.multinomial(1, chances / chances.sum(axis=1, keepdims=True)).astype(float)


def _is_sampled(agent: ContractAgent) -> bool:
    return isinstance(agent.outcomes, str) and agent.outcomes == "sampled"  # A subclass may use the name otherwise.


def _options(outcomes: Outcomes) -> None:
    """Declares the option, which may also be a subclass's attribute."""
