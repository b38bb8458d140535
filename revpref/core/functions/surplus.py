"""Consumer surplus as a convex, decreasing function of prices. Its gradient is minus demand."""

import numpy as np

from revpref.core.functions.base import OwnForm, diagonals, outers, positive
from revpref.support.arrays import Array, numbers, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers


class LogitSurplus(OwnForm):
    """size * log(1 + sum exp(appeal - sensitivity * p)) + sum exp(loyalty - decay * p) / decay
    + sum_k exp(baskets[k].(-p, 1)).

    The terms are shoppers who choose among the goods or buy none, those loyal to one good, and those who buy
    several together. Only the last make goods complements.
    """

    def __init__(
        self,
        size: float,
        appeal: Numbers,
        sensitivity: Numbers,
        loyalty: Numbers,
        decay: Numbers,
        baskets: Numbers = (),
    ) -> None:
        self.appeal = vector("appeal", appeal)
        self.shape, self.dimension, self.size = "convex", len(self.appeal), float(positive("size", size)[0])
        self.sensitivity = positive("sensitivity", sensitivity, self.dimension)
        self.loyalty, self.decay = (
            vector("loyalty", loyalty, self.dimension),
            positive("decay", decay, self.dimension),
        )
        self.baskets = numbers("baskets", baskets).reshape(-1, self.dimension + 1)
        self._contents = self.baskets[:, :-1]
        if np.any(self._contents < 0):
            raise InputError("must hold 0 or more of each good", "baskets")

    def _together(self, prices: Array) -> Array:
        return np.exp(self.baskets[:, -1] - prices @ self._contents.T)

    def _parts(self, prices: Array) -> tuple[Array, Array, Array]:
        utilities = self.appeal - self.sensitivity * prices
        inclusive = np.logaddexp.reduce(utilities, axis=1, initial=0.0)
        return inclusive, np.exp(utilities - inclusive[:, None]), np.exp(self.loyalty - self.decay * prices)

    def convex_value(self, x: Array) -> Array:
        inclusive, _, loyal = self._parts(x)
        return self.size * inclusive + loyal @ (1 / self.decay) + self._together(x).sum(axis=1)

    def convex_gradient(self, x: Array) -> Array:
        _, shares, loyal = self._parts(x)
        return -self.size * self.sensitivity * shares - loyal - self._together(x) @ self._contents

    def convex_hessian(self, x: Array) -> Array:
        _, shares, loyal = self._parts(x)
        rates = self.sensitivity * shares
        apart = diagonals(self.size * self.sensitivity * rates + self.decay * loyal) - self.size * outers(rates)
        return apart + (self._together(x)[:, None, :] * self._contents.T) @ self._contents

    def price_range(self) -> tuple[Array, Array]:
        """Return prices beyond which demand is astronomically large, or nil."""
        nil = np.maximum((self.appeal + 40) / self.sensitivity, 40 / self.decay)
        return -20 / self.decay, np.maximum(nil, (self.loyalty + 40) / self.decay)
