"""Link latencies that are sums of powers of flow, and the potential they are the gradient of."""

from typing import Any

import numpy as np
from scipy import sparse

from revpref.core.functions.base import OwnForm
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
