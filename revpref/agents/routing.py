"""Traffic that answers tolls (Appendix G)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from revpref.agents.base import Agent, configure, model_of
from revpref.agents.kind import Kind
from revpref.agents.model import Model
from revpref.agents.traffic_model import Links, Traffic
from revpref.domains import Domain, Flows
from revpref.functions import Function
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import InputError
from revpref.support.files import PathLike
from revpref.support.labels import per_good
from revpref.support.options import Real, about, check
from revpref.traffic.links import edges_of, latencies_of

Behaviour = Annotated[
    Literal["selfish", "shipper"], about("A crowd in user equilibrium, or one shipper minimising total latency.")
]
Gap = Annotated[Real, about("The relative gap that every equilibrium must reach.", ge=1e-14, le=0.1)]
Weight = Annotated[Real, about("What a unit of the TNTP file's toll or length column adds to a link's cost.", ge=0)]


class _RoutingKind(Kind):
    name, function_name, shape, price_sign = "routing", "cost", "convex", -1.0
    learners = "Latency or FCF"

    def earned(self, terms: Array, prices: Array, choices: Array) -> None:
        """Counts do not show travel times."""

    def payoffs(self, agent: Any, terms: Array, prices: Array, choices: Array) -> Array:
        return -agent.total_latency(choices)

    def twin(
        self, function: Function, domain: Domain, behaviour: Behaviour | None = None, gap: float | None = None
    ) -> RoutingAgent:
        twin = RoutingAgent(behaviour=behaviour, gap=gap)
        configure(twin, function, domain)
        return twin


ROUTING = _RoutingKind()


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

    kind, _kind = ROUTING.name, ROUTING
    behaviour: Behaviour = "selfish"
    gap: float = 1e-10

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
        given = {"behaviour": behaviour or self.behaviour, "gap": self.gap if gap is None else gap}
        vars(self).update(check(_options, given))
        if graph is not None:
            edges = edges_of(graph)
            self.domain = Flows([edge[:2] for edge in edges], demand, zones=zones)
            traffic = traffic_of(self)
            if not (traffic.own("cost") or traffic.own("latency")) or any(edge[2] for edge in edges):
                traffic.set_latencies(latencies_of(edges))
        configure(self, noise=noise)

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
        traffic_of(agent).add_fixed_costs(network.fixed_costs(toll_weight, distance_weight))
        return agent

    def cost(self, flows: Any) -> Any:
        """Return the Beckmann potential of a crowd, or a shipper's total latency; tolls excluded."""
        return self._each_row("x", flows, self._model().given_level)

    def equilibrium(self, tolls: Any = 0.0) -> Equilibrium:
        """Return the flows at one toll vector, with the gap that they reach."""
        solved = traffic_of(self).equilibrium(per_good("tolls", tolls, self._model().labels))
        return Equilibrium(solved.flows.copy(), solved.gap, solved.iterations)

    def total_latency(self, flows: Any) -> Any:
        """Return the sum over links of flow * latency, tolls excluded."""
        if self.behaviour == "shipper":
            return self.cost(flows)
        return self._each_row("x", flows, lambda rows: row_dots(rows, self.gradient(rows)))

    @cached_property
    def _links(self) -> Links:
        return Links()

    def _model(self) -> Model:
        """A twin made of planes has a hull in place of a network, and answers as any other agent does."""
        routed = isinstance(getattr(self, "domain", None), Flows)
        return Traffic(self, self._kind, self._links) if routed else super()._model()


def traffic_of(agent: Agent) -> Traffic:
    if not isinstance(model := model_of(agent), Traffic):
        raise InputError(
            f"{type(agent).__name__} has no network. Pass a graph and a demand, or set domain = rp.Flows(...)."
        )
    return model


def _options(behaviour: Behaviour, gap: Gap) -> None:
    """Declares the options, which may also be a subclass's attributes."""
