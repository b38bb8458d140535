"""Best responses: minimise a convex f(x) - s.x over a domain, for many slopes s."""

from revpref.numerics.response.dispatch import best_choices, refuse_unbounded

__all__ = ["best_choices", "refuse_unbounded"]
