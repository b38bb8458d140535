"""Buyers with quasi-linear utility."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from revpref.agents.base import Agent
from revpref.domains import Box, Domain
from revpref.functions import Function
from revpref.support.arrays import Array


class Buyer(Agent):
    """Buys the bundle x that maximises value(x) - prices.x over its domain.

    Pass a concave ``value``, or subclass with ``domain`` and ``value(self, x)``. A family from
    ``revpref.functions`` with no domain may buy any nonnegative bundle.
    """

    kind = "buyer"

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
        self._configure(value, domain, goods, noise)

    def value(self, x: Any) -> Any:
        """Return what one bundle, or each of many, is worth in money."""
        return self._given_function().value(self._ordered(x))
