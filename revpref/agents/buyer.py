"""Buyers with quasi-linear utility."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from revpref.agents.base import Agent, configure
from revpref.agents.kind import Kind
from revpref.domains.base import Domain
from revpref.domains.polyhedra import Box
from revpref.functions.base import Function
from revpref.support.arrays import Array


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
