"""A user's link latencies, as the convex function that their traffic minimises."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import quad

from revpref.core.functions.base import OwnForm
from revpref.numerics.regions import Region
from revpref.support.arrays import Array


class UserLatencies(OwnForm):
    """The Beckmann potential of ``latency``, or for a ``shipper`` the sum of flow * latency.

    ``latency`` maps link flows to link latencies, each depending on its own link's flow.
    """

    least = 0.0
    separable = from_user = True

    def __init__(
        self, latency: Callable[[Array], Array], fixed_costs: Array | float, domain: Region, shipper: bool
    ) -> None:
        self.variable, self.fixed_costs, self.domain, self.shipper = latency, fixed_costs, domain, shipper
        self.shape, self.dimension = "convex", domain.dimension
        self.has_gradient = not shipper

    def __repr__(self) -> str:
        return "UserLatencies()"

    def latency(self, flows: Array) -> Array:
        return self.variable(flows) + self.fixed_costs

    def convex_value(self, x: Array) -> Array:
        if self.shipper:
            return np.array([flows @ self.latency(flows) for flows in x])
        return np.array([self._integral(flows) for flows in x])

    def average_costs(self, x: Array) -> Array:
        return np.array([self.latency(flows) for flows in x]).reshape(x.shape)

    def _integral(self, flows: Array) -> float:
        return quad(
            lambda share: flows @ self.latency(share * flows), 0, 1, epsabs=0, epsrel=1e-11, limit=500, full_output=True
        )[0]

    def _marginal(self, flows: Array) -> Array:
        if not self.shipper:
            return self.latency(flows)
        # Central differences of fourth order, in steps that are a share of the flow and so stay feasible.
        near, far = (self.latency(flows * (1 + k * 1e-3)) - self.latency(flows * (1 - k * 1e-3)) for k in (1, 2))
        return self.latency(flows) + (8 * near - far) / 12e-3

    def convex_gradient(self, x: Array) -> Array:
        return np.array([self._marginal(flows) for flows in x]).reshape(x.shape)

    def link_hessian(self, flows: Array) -> Any:
        step = 1e-6 * (flows + 1e-3 * self.domain.upper.max())
        return sparse.diags_array(np.maximum(self._marginal(flows + step) - self._marginal(flows), 0) / step)
