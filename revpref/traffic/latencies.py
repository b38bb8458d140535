"""Link latencies, as sums of powers of flow or as a user's function, and the potential they are the gradient of."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from revpref.core.functions.base import OwnForm
from revpref.numerics.regions import Region
from revpref.support.arrays import Array, table, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers


class Beckmann(OwnForm):
    """The integral of latencies sum_k coefficients[link, k] * (flow / capacities[link]) ** powers[link, k]."""

    least = 0.0
    separable = True

    def __init__(self, coefficients: Numbers, powers: Numbers, capacities: Numbers) -> None:
        self.coefficients = table("coefficients", coefficients)
        self.powers = table("powers", powers, self.coefficients.shape[1])
        self.shape, self.dimension = "convex", len(self.coefficients)
        self.capacities = vector("capacities", capacities, self.dimension)
        if self.powers.shape != self.coefficients.shape:
            raise InputError("give one power per coefficient", "powers")
        if min(self.coefficients.min(), self.powers.min()) < 0 or self.capacities.min() <= 0:
            raise InputError("latencies need nonnegative coefficients and powers, and positive capacities")

    def terms(self, x: Array) -> Array:
        return self.coefficients * (x / self.capacities)[..., None] ** self.powers

    def convex_value(self, x: Array) -> Array:
        return np.sum(x * self.average_costs(x), axis=-1)

    def convex_gradient(self, x: Array) -> Array:
        return self.terms(x).sum(axis=-1)

    def average_costs(self, x: Array) -> Array:
        """Return each link's part of the value, over its flow: the latency, if the value is total latency."""
        return (self.terms(x) / (self.powers + 1)).sum(axis=-1)

    def slopes(self, flows: Array) -> Array:
        flows = np.maximum(flows, 1e-12 * self.capacities)
        return (self.terms(flows) * self.powers).sum(axis=-1) / flows

    def link_hessian(self, flows: Array) -> Any:
        return sparse.diags_array(self.slopes(flows))

    @property
    def table(self) -> Array:
        """Per link and term: the coefficient, power and capacity, as the compiled solver takes them."""
        table = np.empty((*self.powers.shape, 3))
        table[..., 0], table[..., 1], table[..., 2] = self.coefficients, self.powers, self.capacities[:, None]
        return table

    def plus(self, fixed: Array | float) -> "Beckmann":
        """Add a cost per link to the first term, which is the constant one."""
        coefficients = self.coefficients.copy()
        coefficients[:, 0] += fixed
        return Beckmann(coefficients, self.powers, self.capacities)

    def total_latency(self) -> "Beckmann":
        """Return the sum of flow * latency, whose gradient is the marginal social cost."""
        return Beckmann(self.coefficients * (self.powers + 1), self.powers, self.capacities)


class UserLatencies(OwnForm):
    """The Beckmann potential of ``latency``, or for a ``shipper`` the sum of flow * latency.

    ``latency`` maps link flows to link latencies, each depending on its own link's flow.
    """

    least = 0.0
    separable = from_user = True

    def __init__(
        self, latency: Callable[[Array], Array], fixed_costs: Array | float, domain: Region, shipper: bool
    ) -> None:
        self.variable, self.fixed_costs = latency, fixed_costs
        self.domain, self.shipper = domain, shipper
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
        def slope(share: float) -> Array:
            return flows @ self.latency(share * flows)

        return scipy.integrate.quad(slope, 0, 1, epsabs=0, epsrel=1e-11, limit=500, full_output=True)[0]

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
