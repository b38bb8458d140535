"""Traffic that answers tolls (Appendix G)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np

from revpref.core.agents.base import Agent, Model, configure, model_of
from revpref.core.agents.kind import Kind
from revpref.core.agents.subclasses import is_built_in
from revpref.core.domains import Domain
from revpref.core.functions.base import Function
from revpref.core.observations import Observations
from revpref.core.prices import Best, PriceBox
from revpref.numerics.convex import Convex
from revpref.numerics.regions import Region
from revpref.support.arrays import Array, row_dots
from revpref.support.compiled import on_all_cores
from revpref.support.errors import InputError, warn
from revpref.support.files import PathLike
from revpref.support.labels import per_good
from revpref.support.options import Real, about, check, checked
from revpref.traffic import tntp
from revpref.traffic.elastic import Elasticity, forgone_worth
from revpref.traffic.equilibrium import Solved, solve
from revpref.traffic.latencies import Beckmann, UserLatencies
from revpref.traffic.links import closed_links, edges_of, latencies_of, link_mask, positions_of
from revpref.traffic.network import Flows, Network, network_of
from revpref.traffic.paths import Curves, pair_distances, pair_trips
from revpref.traffic.tolls import best_tolls

Behaviour = Annotated[
    Literal["selfish", "shipper"], about("A crowd in user equilibrium, or one shipper minimising total latency.")
]
Gap = Annotated[Real, about("The relative gap that every equilibrium must reach.", ge=1e-14, le=0.1)]
Weight = Annotated[Real, about("What a unit of the TNTP file's toll or length column adds to a link's cost.", ge=0)]
Latencies = Beckmann | Callable[[Array], Array]
_NUMERICAL_GAP = 1e-8  # Differenced gradients cannot certify less.


class _RoutingKind(Kind):
    name, function_name, shape, price_sign = "routing", "cost", "convex", -1.0
    polyhedral = False
    learners = "Latency or FCF"
    questions = "flows, tolls or counters"

    def earned(self, terms: Array, prices: Array, choices: Array) -> None:
        """Counts do not show travel times."""

    def payoffs(self, agent: Any, terms: Array, prices: Array, choices: Array) -> Array:
        model = model_of(agent)
        return -(model.social_costs(prices, choices) if isinstance(model, Traffic) else agent.total_latency(choices))

    def twin(
        self,
        function: Function,
        domain: Domain,
        behaviour: Behaviour | None = None,
        gap: float | None = None,
        counted: Any = None,
        elasticity: float | None = None,
    ) -> RoutingAgent:
        twin = RoutingAgent(behaviour=behaviour, gap=gap, elasticity=elasticity)
        configure(twin, function, domain)
        if counted is not None:
            traffic_of(twin).set_counters(counted)
        return twin


ROUTING = _RoutingKind()


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The flows at one toll vector.

    Attributes
    ----------
    flows : ndarray
        A flow per link.
    gap : float
        The share of total cost, tolls included, that switching to shortest paths would save. With elastic trips it
        also counts the cost of those that are too many or too few.
    iterations : int
        How many times shortest paths were added.
    trips : ndarray
        The trips that are made, per pair in ``domain.demand``.

    Examples
    --------
    >>> rp.RoutingAgent([("a", "b", {"latency": 1})], {("a", "b"): 3}).equilibrium().gap
    0.0
    """

    flows: Array
    gap: float
    iterations: int
    trips: Array = field(default_factory=lambda: np.zeros(0), repr=False)


class RoutingAgent(Agent):
    """Routes its trips so as to minimise cost(flows) + tolls.flows.

    A subclass may define ``latency(self, flows)``, or one convex ``cost(self, flows)``. Vectors follow
    ``domain.links``.

    Parameters
    ----------
    graph : networkx.DiGraph, networkx.MultiDiGraph or list of (tail, head, attributes)
        A link has either ``latency`` (coefficients [a, b, ...] of a + b v + ..., or a function of its flow v) or
        ``free_flow_time`` and ``capacity``, with ``b`` = 0.15 and ``power`` = 4 unless given.
    demand : mapping or iterable
        ``{(origin, destination): trips}``, or a list of such triples.
    zones : iterable, optional
        Nodes where trips may start or end, but that no path passes through.
    behaviour : {"selfish", "shipper"}, optional
        A crowd in user equilibrium, the default, or one shipper who minimises total latency.
    gap : float, optional
        The relative gap that every equilibrium must reach; 1e-10 by default.
    noise : float, optional
        The relative error of each recorded count.
    counted : iterable, optional
        The links that have counters, by name or as True and False per link. ``observe`` records no others.
    elasticity : float, optional
        From -5 to 0, the default. ``demand`` holds the trips without tolls, and tolls multiply each pair's by
        (cost / untolled cost) ** elasticity. ``cost`` and ``gradient`` remain those of the links alone.

    Examples
    --------
    >>> links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
    >>> city = rp.RoutingAgent(links, {("a", "b"): 3})
    >>> city.respond([0, 0]).round(6)
    array([2., 1.])
    """

    kind, _kind = ROUTING.name, ROUTING
    behaviour: Behaviour = "selfish"
    gap: float = 1e-10
    counted: Any = None
    elasticity: float = 0.0

    def __init__(
        self,
        graph: Any = None,
        demand: Any = None,
        *,
        zones: Iterable[Hashable] = (),
        behaviour: Behaviour | None = None,
        gap: Gap | None = None,
        noise: float | None = None,
        counted: Any = None,
        elasticity: Elasticity | None = None,
    ) -> None:
        given = {"behaviour": behaviour or self.behaviour, "gap": self.gap if gap is None else gap}
        given["elasticity"] = self.elasticity if elasticity is None else elasticity
        vars(self).update(check(_options, given))
        if graph is not None:
            edges = edges_of(graph)
            self.domain = Flows(
                [edge[:2] for edge in edges],
                demand,
                zones=zones,
                closed=closed_links(edges),
                positions=positions_of(graph),
            )
            traffic = traffic_of(self)
            if not (traffic.own("cost") or traffic.own("latency")) or any(edge[2] for edge in edges):
                traffic.set_latencies(latencies_of(edges))
        configure(self, noise=noise)
        if counted is not None:
            traffic_of(self).set_counters(counted)

    @classmethod
    @checked
    def from_tntp(
        cls, net: PathLike, trips: PathLike, *, toll_weight: Weight = 0.0, distance_weight: Weight = 0.0, **options: Any
    ) -> Self:
        """Read TNTP network and trips files. Links keep the file's order.

        Parameters
        ----------
        net, trips : path
            The two files.
        toll_weight, distance_weight : float
            What a unit of the toll column, and of the length column, adds to a link's cost.
        **options
            Passed to the constructor.

        Returns
        -------
        RoutingAgent

        Examples
        --------
        >>> from pathlib import Path
        >>> _ = Path("net.tntp").write_text("1 2 10 1 5 0.15 4 ;")
        >>> _ = Path("trips.tntp").write_text("Origin 1\\n2 : 3;")
        >>> rp.RoutingAgent.from_tntp("net.tntp", "trips.tntp").equilibrium().flows
        array([3.])
        """
        network, demand = tntp.read_network(net), tntp.read_trips(trips)
        with network.blamed("links"), demand.blamed("demand"):
            triples = demand.rows if is_built_in(cls) else list(demand.rows)
            agent = cls(network.rows, triples, zones=network.zones, **options)
        demand.warn_of_unused_factors(toll_weight=toll_weight, distance_weight=distance_weight)
        traffic_of(agent).add_fixed_costs(network.fixed_costs(toll_weight, distance_weight))
        return agent

    def cost(self, flows: Any) -> Any:
        """Return a crowd's Beckmann potential, or a shipper's total latency.

        Parameters
        ----------
        flows : array_like
            A flow per link, or many rows of them.

        Returns
        -------
        float or ndarray
            What the traffic minimises, tolls excluded.

        Examples
        --------
        >>> links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
        >>> city = rp.RoutingAgent(links, {("a", "b"): 3})
        >>> float(city.cost([2, 1]))
        6.5
        """
        return self._each_row("x", flows, self._as_model().given_level)

    def equilibrium(self, tolls: Any = 0.0) -> Equilibrium:
        """Return the flows at one toll vector, with the gap that they reach.

        Parameters
        ----------
        tolls : array_like
            A toll per link, or one for all.

        Returns
        -------
        Equilibrium

        Examples
        --------
        >>> links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
        >>> city = rp.RoutingAgent(links, {("a", "b"): 3})
        >>> city.equilibrium([1, 0]).flows.round(6)
        array([1.5, 1.5])
        """
        solved = traffic_of(self).equilibrium(per_good("tolls", tolls, self._as_model().labels))
        return Equilibrium(solved.flows.copy(), solved.gap, solved.iterations, pair_trips(solved.paths))

    def total_latency(self, flows: Any) -> Any:
        """Return the total travel time: the sum over links of flow * latency, without tolls or fixed costs.

        Parameters
        ----------
        flows : array_like
            A flow per link, or many rows of them.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
        >>> city = rp.RoutingAgent(links, {("a", "b"): 3})
        >>> float(city.total_latency([2, 1]))
        9.0
        """
        domain = self._as_model().domain
        fixed = network_of(domain).fixed_costs if isinstance(domain, Flows) else np.zeros(domain.dimension)
        if self.behaviour == "shipper":
            return self._each_row("x", flows, lambda rows: self.cost(rows) - rows @ fixed)
        return self._each_row("x", flows, lambda rows: row_dots(rows, self.gradient(rows) - fixed))

    def travel_times(self, flows: Any) -> Array:
        """Return the time that it takes to cross each link, without tolls or fixed costs.

        Parameters
        ----------
        flows : array_like
            A flow per link, or many rows of them.

        Returns
        -------
        ndarray
            Shaped like ``flows``. A closed link takes for ever.

        Examples
        --------
        >>> links = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
        >>> city = rp.RoutingAgent(links, {("a", "b"): 3})
        >>> city.travel_times([3, 0])
        array([4., 2.])
        """
        return self._each_row("flows", flows, traffic_of(self).travel_times)

    @cached_property
    def _links(self) -> Links:
        return Links()

    def _as_model(self) -> Model:
        """A twin made of planes has a hull in place of a network, and answers as any other agent does."""
        routed = isinstance(getattr(self, "domain", None), Flows)
        return Traffic(self, self._kind, self._links) if routed else super()._as_model()


def traffic_of(agent: Agent) -> Traffic:
    if not isinstance(model := model_of(agent), Traffic):
        raise InputError(
            f"{type(agent).__name__} has no network. Pass a graph and a demand, or set domain = rp.Flows(...)."
        )
    return model


def _options(behaviour: Behaviour, gap: Gap, elasticity: Elasticity) -> None:
    """Declares the options, which may also be a subclass's attributes."""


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
    def region(self) -> Region:
        return self.network.with_any_trips() if self.agent.elasticity else self.network

    @property
    def has_function(self) -> bool:
        return super().has_function or self.own("latency") is not None

    def given_function(self) -> Function:
        if self.own("latency") is not None:
            return self._function_of(self.agent.latency)  # type: ignore[attr-defined]
        return super().given_function()

    def set_latencies(self, latencies: Latencies) -> None:
        self.links.latencies = latencies
        self.agent.function = self._function_of(latencies)

    def add_fixed_costs(self, fixed: Array) -> None:
        if not fixed.any():
            return
        own_cost, flows = self.own("cost"), np.ones(len(fixed))
        before = own_cost and own_cost(flows)
        self.links.fixed_costs += fixed
        if self.links.latencies is not None:
            self.set_latencies(self.links.latencies)
        if own_cost is not None and own_cost(flows) == before:
            warn(
                f"{type(self.agent).__name__} defines its own cost, "
                "which has the weighted tolls and lengths only if it builds on super().cost."
            )
        else:
            self.network.fixed_costs = self.network.fixed_costs + fixed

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
        return np.where(self.network.open, times - self.network.fixed_costs, np.inf)

    def _gap_for(self, cost: Convex) -> float:
        return self.agent.gap if cost.has_gradient else max(self.agent.gap, _NUMERICAL_GAP)

    def _untolled(self, cost: Convex) -> Solved:
        """A user's cost may have changed since the last call, so its equilibrium is not kept."""
        links = self.links
        if links.untolled is not None and links.untolled[0] is cost:
            return links.untolled[1]
        solved = solve(self.network, cost, np.zeros(self.network.dimension), self._gap_for(cost))
        if not cost.from_user:
            links.untolled = cost, solved
        return solved

    @property
    def curves(self) -> Curves | None:
        """How the trips answer their costs, unless they are fixed."""
        return self._untolled(self.form()).curves_at(self.agent.elasticity) if self.agent.elasticity else None

    def equilibrium(self, tolls: Array) -> Solved:
        """Start from the untolled equilibrium, so that no answer depends on which rounds came before."""
        cost, elasticity = self.form(), self.agent.elasticity
        if cost.from_user and not elasticity:
            return solve(self.network, cost, tolls, self._gap_for(cost))
        untolled = self._untolled(cost)
        return solve(self.network, cost, tolls, self._gap_for(cost), untolled.paths, untolled.curves_at(elasticity))

    def social_costs(self, tolls: Array, flows: Array) -> Array:
        """Return total travel time per row. Elastic trips add their fixed costs, and the worth of those not made."""
        times = self.agent.total_latency(flows)
        if (curves := self.curves) is None:
            return times
        link_costs = self.agent.gradient(flows) + tolls
        forgone = [forgone_worth(curves, pair_distances(self.network.roads, costs)) for costs in link_costs]
        return times + flows @ self.network.fixed_costs + forgone

    def solve(self, prices: Array) -> Array:
        def flows_at(tolls: Array) -> Array:
            return self.equilibrium(tolls).flows

        alone = len(prices) if self.form().from_user else 1  # The first solve also finds the start for the others.
        flows = [*map(flows_at, prices[:alone]), *on_all_cores(flows_at, list(prices[alone:]))]
        return np.array(flows).reshape(prices.shape)

    def best_prices(self, box: PriceBox, hints: Array | None) -> Best:
        return best_tolls(self.agent, self.network, self.equilibrium(np.zeros(box.dimension)), box, hints)

    def tilted(self, tilt: Array) -> Agent | None:
        agent = self.agent
        if not is_built_in(type(agent)) or not isinstance(agent.function, Beckmann):
            return None
        if (negative := agent.function.coefficients[:, 0] + tilt < 0).any():
            raise InputError(f"the drift takes the free-flow time of {self.goods[negative.argmax()]} below 0.")
        tilted = ROUTING.twin(
            agent.function.plus(tilt), agent.domain, agent.behaviour, agent.gap, agent.counted, agent.elasticity
        )
        tilted.noise = agent.noise
        return tilted

    def free_directions(self, prices: Array, choice: Array) -> Array:
        return self.network.tied_directions(choice, self.agent.gradient(choice) + prices)

    def subgradients(self, choice: Array) -> Array | None:
        return None  # The equilibrium solver takes smooth costs only.
