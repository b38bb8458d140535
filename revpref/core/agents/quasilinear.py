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
from revpref.support.options import about, check

Outcomes = Annotated[
    Literal["mean", "sampled"], about("What a round records: the chosen probabilities, or one outcome drawn from them.")
]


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

    def _as_model(self) -> Model:
        return _Sampled(self, self._kind) if _is_sampled(self) else super()._as_model()


class _Sampled(Model):
    noisy = True

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        chances = np.maximum(self.respond(prices), 0)
        return rng.multinomial(1, chances / chances.sum(axis=1, keepdims=True)).astype(float)


def _is_sampled(agent: ContractAgent) -> bool:
    return isinstance(agent.outcomes, str) and agent.outcomes == "sampled"  # A subclass may use the name otherwise.


def _options(outcomes: Outcomes) -> None:
    """Declares the option, which may also be a subclass's attribute."""
