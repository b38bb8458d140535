"""Best responses: minimise a convex f(x) - s.x over a domain, for many slopes s."""

from revpref.numerics.black_box import BlackBox
from revpref.numerics.response.dispatch import best_choices

__all__ = ["BlackBox", "best_choices"]
