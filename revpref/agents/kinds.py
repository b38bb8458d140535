"""The three kinds of agent, and the one place where their signs are turned.

Every kind minimises a convex f(x) - s.x. ``Kind`` says how its own function and prices become f and s.
"""

from dataclasses import dataclass

from revpref.functions.base import SIGNS
from revpref.support.arrays import Array
from revpref.support.options import Shape


@dataclass(frozen=True)
class Kind:
    function_name: str
    shape: Shape
    price_sign: float

    @property
    def sign(self) -> float:
        """The factor between the kind's own function and f."""
        return SIGNS[self.shape]

    def slopes(self, prices: Array) -> Array:
        return self.price_sign * prices

    def revealed_gradients(self, prices: Array) -> Array:
        """Return the marginal values or costs that prices reveal. The map is its own inverse."""
        return self.sign * self.price_sign * prices


KINDS = {
    "buyer": Kind("value", "concave", -1.0),
    "routing": Kind("cost", "convex", -1.0),
    "contract": Kind("cost", "convex", 1.0),
}
