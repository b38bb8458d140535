"""Traffic that answers tolls (Appendix G)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np

from revpref.agents.base import Agent
from revpref.domains import Domain, Flows
from revpref.functions import Function
from revpref.numerics.response import BlackBox
from revpref.support.arrays import Array, row_dots, vector
from revpref.support.errors import InputError
from revpref.support.files import PathLike
from revpref.support.options import Real, about, check
from revpref.traffic.latencies import Beckmann
from revpref.traffic.links import edges_of, latencies_of
from revpref.traffic.user_latencies import UserLatencies

if TYPE_CHECKING:
    from revpref.traffic.equilibrium import Solved

Behaviour = Annotated[
    Literal["selfish", "shipper"], about("A crowd in user equilibrium, or one shipper minimising total latency.")
]
Gap = Annotated[Real, about("The relative gap that every equilibrium must reach.", ge=1e-14, le=0.1)]
Weight = Annotated[Real, about("What a unit of the TNTP file's toll or length column adds to a link's cost.", ge=0)]

_NUMERICAL_GAP = 1e-8  # Differenced gradients cannot certify less.


@dataclass(frozen=True, eq=False)
class Equilibrium:
    flows: Array
    gap: float
    """The share of total cost, tolls included, that switching to shortest paths would save."""
    iterations: int


class RoutingAgent(Agent):
    """Routes a fixed demand so as to minimise cost(flows) + tolls.flows.

    ``graph`` is a networkx DiGraph or MultiDiGraph, or a list of (tail, head, attributes). A link has either
    ``latency`` (coefficients [a, b, ...] of a + b v + ..., or a function of its flow v) or ``free_flow_time``
    and ``capacity``, with ``b`` = 0.15 and ``power`` = 4 unless given. Vectors follow ``domain.links``.
    A subclass may instead define ``latency(self, flows)``, or one convex ``cost(self, flows)``.
    """

    kind = "routing"
    behaviour: Behaviour = "selfish"
    gap: float = 1e-10
    _latencies: Beckmann | Callable[[Array], Array] | None = None
    _untolled: Solved | None = None
    _positions: dict[Hashable, tuple[float, float]] | None = None

    def __init__(
        self,
        graph: Any = None,
        demand: Any = None,
        *,
        zones: Iterable[Hashable] = (),
        behaviour: Behaviour | None = None,
        gap: Gap | None = None,
        noise: float | None = None,
    ) -> None:
        self._set_options(behaviour or self.behaviour, self.gap if gap is None else gap)
        if graph is not None:
            edges = edges_of(graph)
            self.domain = Flows([edge[:2] for edge in edges], demand, zones=zones)
            if not (self._users("cost") or self._users("latency")) or any(edge[2] for edge in edges):
                self._set_latencies(latencies_of(edges))
        self._configure(None, None, None, noise)

    @classmethod
    def from_tntp(
        cls, net: PathLike, trips: PathLike, *, toll_weight: Weight = 0.0, distance_weight: Weight = 0.0, **options: Any
    ) -> Self:
        """Read TNTP network and trips files. Links keep the file's order; ``options`` go to the constructor."""
        from revpref.io import tntp

        check(cls.from_tntp, locals())
        network, demand = tntp.read_network(net), tntp.read_trips(trips)
        with network.blamed("links"), demand.blamed("demand"):
            agent = cls(network.rows, demand.rows, zones=network.zones, **options)
        agent._add_fixed_costs(network.fixed_costs(toll_weight, distance_weight))
        return agent

    def cost(self, flows: Any) -> Any:
        """Return the Beckmann potential of a crowd, or a shipper's total latency; tolls excluded."""
        return self._given_function().value(self._ordered(flows))

    def equilibrium(self, tolls: Any = 0.0) -> Equilibrium:
        """Return the flows at one toll vector, with the gap that they reach."""
        solved = self._solve(vector("tolls", self._ordered(tolls), self._domain.dimension))
        return Equilibrium(solved.flows.copy(), solved.gap, solved.iterations)

    def total_latency(self, flows: Any) -> Any:
        """Return the sum over links of flow * latency, tolls excluded."""
        flows = self._ordered(flows)
        return self.cost(flows) if self.behaviour == "shipper" else row_dots(np.asarray(flows), self.gradient(flows))

    @classmethod
    def _of(cls, domain: Domain, function: Function, behaviour: Behaviour = "selfish") -> RoutingAgent:
        """Return the agent that minimises ``function`` itself, as a twin does."""
        agent = RoutingAgent()
        agent._set_options(behaviour, agent.gap)
        agent._configure(function, domain, None, None)
        return agent

    def _set_options(self, behaviour: Behaviour, gap: Gap) -> None:
        vars(self).update(check(RoutingAgent._set_options, locals()))

    def _set_latencies(self, latencies: Beckmann | Callable[[Array], Array]) -> None:
        self._latencies = latencies
        self.function = self._function_of(latencies)

    def _function_of(self, latencies: Beckmann | Callable[[Array], Array]) -> Function:
        shipper = self.behaviour == "shipper"
        if isinstance(latencies, Beckmann):
            return latencies._total_latency() if shipper else latencies
        return UserLatencies(latencies, self._network, shipper)

    def _add_fixed_costs(self, fixed: Array) -> None:
        if isinstance(old := self._latencies, Beckmann):
            coefficients = old.coefficients.copy()
            coefficients[:, 0] += fixed
            self._set_latencies(Beckmann(coefficients, old.powers, old.capacities))

    @property
    def _network(self) -> Flows:
        if not isinstance(domain := getattr(self, "domain", None), Flows):
            raise InputError(
                f"{type(self).__name__} has no network. Pass a graph and a demand, or set domain = rp.Flows(...)."
            )
        return domain

    @property
    def _has_function(self) -> bool:
        return super()._has_function or self._users("latency") is not None

    def _given_function(self) -> Function:
        if self._users("latency") is not None:
            return self._function_of(self.latency)  # type: ignore[attr-defined]
        return super()._given_function()

    def _solve(self, tolls: Array) -> Solved:
        """Start from the untolled equilibrium, so that no answer depends on which rounds came before."""
        from revpref.traffic.equilibrium import solve

        function = self._hidden()
        exact = function.has_gradient if isinstance(function, BlackBox) else not getattr(function, "shipper", False)
        gap = self.gap if exact else max(self.gap, _NUMERICAL_GAP)
        if not isinstance(function, Beckmann):  # A user's attributes may change between calls.
            return solve(self._network, function, tolls, gap)
        if self._untolled is None:
            self._untolled = solve(self._network, function, np.zeros(len(tolls)), gap)
        return solve(self._network, function, tolls, gap, self._untolled.paths)

    def _respond(self, prices: Array) -> Array:
        if not isinstance(self.domain, Flows):
            return super()._respond(prices)
        from revpref.support.compiled import on_all_cores

        def flows_at(tolls: Array) -> Array:
            return self._solve(tolls).flows

        if isinstance(self._hidden(), Beckmann):
            flows = [*map(flows_at, prices[:1]), *on_all_cores(flows_at, list(prices[1:]))]
        else:
            flows = [*map(flows_at, prices)]
        return np.array(flows).reshape(prices.shape)

    def _free_directions(self, prices: Array, choice: Array) -> Array:
        if not isinstance(self.domain, Flows):
            return super()._free_directions(prices, choice)
        return self.domain._free_directions(choice, self.gradient(choice) + prices)

    def _subgradients(self, choice: Array) -> Array | None:
        return None  # The equilibrium solver takes smooth costs only.
