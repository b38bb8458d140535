"""What a kind of agent brings: its signs, response, payoff, rationality test and twin.

Unless a kind says otherwise, it minimises a convex f(x) - s.x, and this is the one place where its own function and
prices become f and s.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from revpref.core.domains import Domain
from revpref.core.fit import fit
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.numerics.convex import SIGNS, Convex
from revpref.numerics.regions import Region
from revpref.numerics.responses import best_choices, refuse_unbounded
from revpref.support.arrays import Array, row_dots
from revpref.support.options import Shape
from revpref.support.subjects import Offers

KINDS: Mapping[str, "Kind"] = Offers("kinds")
"""Every kind of agent, by the name that agents and observations carry."""


class Kind(ABC):
    name: str
    function_name: str
    shape: Shape
    price_sign: float
    """-1 if the agent pays the prices, and 1 if it is paid them."""
    terms: str | None = None
    """The principal's option that says what each good is worth to it, if its payoff depends on one."""
    default_terms: float | None = None
    ordinal = False
    """Whether choices reveal only the order of the hidden function's values, as under a budget."""
    polyhedral = True
    """Whether its choices fill a box, simplex or polytope, as most learners need."""
    learners = "Smooth or FCF"
    """What to suggest in place of a learner that does not fit."""
    questions = "its respond, or a principal's regret"
    """What to suggest in place of a question that it cannot answer."""

    @property
    def purchases(self) -> bool:
        """Whether its choices are goods that it pays a seller for."""
        return self.terms == "costs"

    @property
    def sign(self) -> float:
        """The factor between the kind's own function and f."""
        return SIGNS[self.shape]

    def slopes(self, prices: Array) -> Array:
        return self.price_sign * prices

    def revealed_gradients(self, prices: Array) -> Array:
        """Return the marginal values or costs that prices reveal. The map is its own inverse."""
        return self.sign * self.price_sign * prices

    def choices(self, function: Convex, region: Region, prices: Array) -> Array:
        choices = best_choices(function, region, self.slopes(prices))
        refuse_unbounded(choices, prices)
        return choices

    def earned(self, terms: Array, prices: Array, choices: Array) -> Array | None:
        """Return the principal's payoff in each round, or None if observations alone do not show it."""
        return self.price_sign * row_dots(terms - prices, choices)

    def payoffs(self, agent: Any, terms: Array, prices: Array, choices: Array) -> Array:
        earned = self.earned(terms, prices, choices)
        assert earned is not None
        return earned

    def violation(self, seen: Observations, tolerance: float) -> tuple[list[int], float] | None:
        """Return rounds that no rational agent could show, and the gain a round from passing their choices round."""
        gradients = self.revealed_gradients(seen.prices)
        fitted = fit(seen.choices, gradients, shape=self.shape, tolerance=tolerance, progress=False)
        return None if fitted.cycle is None else (list(fitted.cycle), -fitted.margin)

    @abstractmethod
    def twin(self, function: Function, domain: Domain) -> Any:
        """Return the agent of this kind whose hidden function is ``function``."""


def slopes_of(seen: Observations) -> Array:
    """Return the slopes s at which each choice minimised f(x) - s.x."""
    return KINDS[seen.kind].slopes(seen.prices)
