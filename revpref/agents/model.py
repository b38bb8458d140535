"""An agent as the rest of revpref sees it, whether it is built in or a user's subclass."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from revpref.agents.kind import Kind
from revpref.agents.noise import with_noise
from revpref.agents.subclasses import checked_answer, overrides, own_method
from revpref.domains.base import Domain, labels_in, region_of
from revpref.functions.base import Function, convex_form, labels_on
from revpref.functions.custom import Custom
from revpref.numerics.convex import Convex
from revpref.numerics.polyhedra import BoxRegion, Polyhedron
from revpref.numerics.regions import Region
from revpref.observations.record import Observations, checked_names, unchecked
from revpref.support.arrays import Array, Seed, show
from revpref.support.errors import InputError, warn
from revpref.support.labels import Goods, in_order

if TYPE_CHECKING:
    from revpref.agents.base import Agent

FEASIBLE = 1e-7
"""How far outside its domain a user's own response may lie, through rounding."""
_NO_ROUNDS = Observations(prices=np.zeros((0, 1)), choices=np.zeros((0, 1)), kind="buyer")


class Model:
    """A view that keeps no state, so that it always shows the agent's attributes as they are now."""

    def __init__(self, agent: Agent, kind: Kind) -> None:
        self.agent, self.kind = agent, kind

    @property
    def domain(self) -> Domain:
        if not isinstance(domain := getattr(self.agent, "domain", None), Domain):
            raise InputError(
                f"{type(self.agent).__name__} needs a domain, such as rp.Box(lower=[0, 0], upper=[10, 10])."
            )
        return domain

    @property
    def region(self) -> Region:
        return region_of(self.domain)

    @property
    def goods(self) -> Goods:
        return checked_names(self.agent.goods, self.domain, self.domain.dimension)

    @property
    def labels(self) -> Goods:
        """What labelled input is matched to: the goods' names, or without any, the labels it was built from."""
        function = self.agent.function
        return (
            self.agent.goods is None and ((function and labels_on(function)) or labels_in(self.domain))
        ) or self.goods

    @property
    def noisy(self) -> bool:
        """Whether a recorded choice can differ from the mean one."""
        return self.agent.noise > 0 or overrides(self.agent, "random_choice")

    @property
    def drifts(self) -> bool:
        return overrides(self.agent, "in_round")

    def in_round(self, round: int) -> Agent:
        return self.agent

    @property
    def members(self) -> tuple[Agent, ...]:
        """The agents that it is made of, if any."""
        return ()

    def own(self, name: str) -> Callable[[Array], Any] | None:
        """Return a subclass's own method, for one vector and unchecked, if there is one."""
        return own_method(self.agent, name)

    @property
    def has_function(self) -> bool:
        return self.agent.function is not None or self.own(self.kind.function_name) is not None

    def given_function(self) -> Function:
        """Return the function that was passed, which a subclass's own method may build on."""
        if self.agent.function is None:
            name = self.kind.function_name
            raise InputError(f"{type(self.agent).__name__} has no {name}. Pass one, or define {name}(self, x).")
        return self.agent.function

    def function(self, *, numerical: bool = False) -> Function:
        """Return the hidden function. ``numerical`` ignores a subclass's gradient."""
        if (value := self.own(self.kind.function_name)) is not None:
            return Custom(value, None if numerical else self.own("gradient"), self.region, self.kind.shape)
        return self.given_function()

    def form(self, *, numerical: bool = False) -> Convex:
        return convex_form(self.function(numerical=numerical))

    def level(self, x: Array) -> Array:
        """Return the hidden function's value, by whichever name the kind gives it."""
        return getattr(self.agent, self.kind.function_name)(x)

    def given_level(self, x: Array) -> Array:
        return self.given_function().value(x)

    def gradient(self, x: Array) -> Array:
        return self.function(numerical=True).gradient(x)

    def solve(self, prices: Array) -> Array:
        """Return the best choices under the hidden function, whatever a subclass's ``respond`` does."""
        return self.kind.choices(self.form(), self.region, prices)

    def respond(self, prices: Array) -> Array:
        """Return the agent's mean choices, and name it if a subclass's are unsound."""
        choices = self.agent.respond(prices)
        return choices if self.own("respond") is None else self._vetted("respond", prices, choices)

    def _vetted(self, method: str, prices: Array, choices: Array) -> Array:
        name = f"{type(self.agent).__name__}.{method}"
        if not np.isfinite(choices).all():
            row = np.argmin(np.isfinite(choices).all(axis=1))
            raise InputError(f"{name} gave {show(choices[row])} at prices {show(prices[row])}.")
        region = self.region
        inside = isinstance(region, BoxRegion) and ((choices >= region.lower) & (choices <= region.upper)).all()
        if not inside and not region.contains(choices, FEASIBLE).all():
            warn(f"{name} leaves its domain, {self.domain}, so scores mislead. Widen the domain, or clip the choice.")
        return choices

    def spend(self, prices: Array, budgets: Array) -> Array:
        """Return the mean choices under given budgets."""
        raise InputError(f"a {self.kind.name} agent has no budget", "budget")

    def test_choices(self, prices: Array, rng: np.random.Generator) -> Array:
        """Return noiseless choices to score on. A consumer draws its budgets for them."""
        return self.respond(prices)

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        """Return a choice per row as the built-in agent makes it, whatever a subclass's ``random_choice`` does."""
        return self.respond(prices)

    def observe(self, prices: Array, seed: Seed, values: bool) -> Observations:
        rng = np.random.default_rng(seed)
        if not overrides(self.agent, "random_choice"):
            return self.record(prices, self.draw(prices, rng), rng, values)
        name, goods = f"{type(self.agent).__name__}.random_choice", self.labels
        answers = [in_order(name, self.agent.random_choice(row.copy(), rng), goods) for row in prices]
        choices = np.array(
            [checked_answer(name, *pair) for pair in zip(answers, [(len(goods),)] * len(prices), prices)]
        )
        return self.record(prices, self._vetted("random_choice", prices, choices.reshape(prices.shape)), rng, values)

    def payoffs(self, terms: Array, prices: Array, stock: Array | float = np.inf) -> Array:
        """Return a principal's payoff from the mean choices, of which it can serve at most ``stock``."""
        return self.kind.payoffs(self.agent, terms, prices, np.minimum(self.agent.respond(prices), stock))

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        """Return the hidden function's values at ``choices``, which are the mean answers to ``prices``."""
        return self.level(choices)

    def record(self, prices: Array, choices: Array, seed: Seed, values: bool) -> Observations:
        if self.agent.noise:
            choices = with_noise(choices, self.agent.noise, self.region, seed)
        levels = self.level(choices) if values else None
        return self.observations(choices, prices=prices, values=levels)

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        fields: dict[str, Any] = {
            "choices": choices,
            "kind": self.kind.name,
            "domain": self.domain,
            "goods": self.goods,
        } | rounds
        # Checking a single round in full would cost more than answering it.
        plain = len(choices) == 1 and sum(rows is not None for rows in rounds.values()) == 1
        return (
            unchecked(_NO_ROUNDS, **fields)
            if plain and np.isfinite(choices + rounds["prices"]).all()
            else Observations(**fields)
        )

    def blank(self) -> Observations:
        """Return the history before any round."""
        none = np.zeros((0, self.domain.dimension))
        return self.observations(none, prices=none)

    def free_goods(self, choices: Array) -> Array | None:
        """Mark the goods that are off their bounds, if those alone span the free directions."""
        return ~np.logical_or(*self.region.at_bounds(choices)) if isinstance(self.region, BoxRegion) else None

    def free_directions(self, prices: Array, choice: Array) -> Array:
        """Return orthonormal columns spanning the directions in which a choice identifies the gradient."""
        if not isinstance(region := self.region, Polyhedron):
            raise InputError(f"gradients cannot be scored on {self.domain}; score against the true agent")
        return region.free_directions(choice)

    def subgradients(self, choice: Array) -> Array | None:
        """Return the corners of the subdifferential in the kind's own terms, or None where it is smooth."""
        corners = self.form().subgradients(choice) if self.has_function else None
        return None if corners is None else self.kind.sign * corners
