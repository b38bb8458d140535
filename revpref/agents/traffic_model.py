"""A routing agent on a network, as the rest of revpref sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from revpref.core.agents.base import Model
from revpref.core.agents.kind import Kind
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.domains.flows import network_of
from revpref.domains.network import Network
from revpref.numerics.convex import Convex
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores
from revpref.support.errors import InputError, warn
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.latencies import Beckmann
from revpref.traffic.links import link_mask
from revpref.traffic.user_latencies import UserLatencies

if TYPE_CHECKING:
    from revpref.agents.routing import RoutingAgent
Latencies = Beckmann | Callable[[Array], Array]
_NUMERICAL_GAP = 1e-8  # Differenced gradients cannot certify less.


@dataclass
class Links:
    """What a routing agent keeps between calls."""

    latencies: Latencies | None = None
    fixed_costs: Array | float = 0.0
    untolled: tuple[Convex, Solved] | None = None


class Traffic(Model):
    agent: RoutingAgent

    def __init__(self, agent: RoutingAgent, kind: Kind, links: Links) -> None:
        super().__init__(agent, kind)
        self.links = links

    @property
    def network(self) -> Network:
        return network_of(self.domain)

    @property
    def has_function(self) -> bool:
        return super().has_function or self.own("latency") is not None

    def given_function(self) -> Function:
        if self.own("latency") is not None:
            return self._function_of(self.agent.latency)  # type: ignore[attr-defined]
        return super().given_function()

    def set_latencies(self, latencies: Latencies) -> None:
        self.links.latencies, self.agent.function = latencies, self._function_of(latencies)

    def add_fixed_costs(self, fixed: Array) -> None:
        self.links.fixed_costs += fixed
        if self.links.latencies is not None:
            self.set_latencies(self.links.latencies)
        if self.own("cost") is not None and fixed.any():
            warn(
                f"{type(self.agent).__name__} defines its own cost, "
                "which has the weighted tolls and lengths only if it builds on super().cost."
            )

    def _function_of(self, latencies: Latencies) -> Function:
        shipper, fixed = self.agent.behaviour == "shipper", self.links.fixed_costs
        if callable(latencies):
            return UserLatencies(latencies, fixed, self.network, shipper)
        return latencies.plus(fixed).total_latency() if shipper else latencies.plus(fixed)

    def set_counters(self, counted: Any) -> None:
        self.agent.counted = tuple(np.array(self.goods)[link_mask("counted", counted, self.goods)].tolist())

    def observations(self, choices: Array, **rounds: Any) -> Observations:
        if self.agent.counted is not None and len(choices):
            rounds["counted"] = link_mask("counted", self.agent.counted, self.goods)
        return super().observations(choices, **rounds)

    @property
    def has_link_times(self) -> bool:
        return self.agent.behaviour != "shipper" or self.own("cost") is None

    def travel_times(self, flows: Array) -> Array:
        """A shipper minimises total latency, so its gradient is the marginal cost and not the time."""
        if self.agent.behaviour != "shipper":
            times = self.agent.gradient(flows)
        elif not self.has_link_times:
            raise InputError(f"{type(self.agent).__name__} defines only a total cost, so its links have no times.")
        else:
            times = self.form().average_costs(flows)  # type: ignore[attr-defined]
        return np.where(self.network.open, times, np.inf)

    def equilibrium(self, tolls: Array) -> Solved:
        """Start from the untolled equilibrium, so that no answer depends on which rounds came before."""
        cost, links = self.form(), self.links
        gap = self.agent.gap if cost.has_gradient else max(self.agent.gap, _NUMERICAL_GAP)
        if cost.from_user:
            return solve(self.network, cost, tolls, gap)
        if links.untolled is None or links.untolled[0] is not cost:
            links.untolled = cost, solve(self.network, cost, np.zeros(len(tolls)), gap)
        return solve(self.network, cost, tolls, gap, links.untolled[1].paths)

    def solve(self, prices: Array) -> Array:
        def flows_at(tolls: Array) -> Array:
            return self.equilibrium(tolls).flows

        alone = len(prices) if self.form().from_user else 1  # The first solve also finds the start for the others.
        flows = [*map(flows_at, prices[:alone]), *on_all_cores(flows_at, list(prices[alone:]))]
        return np.array(flows).reshape(prices.shape)

    def free_directions(self, prices: Array, choice: Array) -> Array:
        return self.network.tied_directions(choice, self.agent.gradient(choice) + prices)

    def subgradients(self, choice: Array) -> Array | None:
        return None  # The equilibrium solver takes smooth costs only.
