"""From links, trips and nodes, in any mix of formats, to a routing agent."""

from collections.abc import Callable, Iterable
from typing import Any

from revpref.agents.routing import RoutingAgent, traffic_of
from revpref.domains.flows import Flows, network_of
from revpref.io.networks import Nodes
from revpref.io.tntp import Rows
from revpref.support.errors import InputError, suggest, warn


def routing_agent(
    make: Callable[[list[Any], list[Any], tuple[str, ...]], RoutingAgent],
    links: Rows,
    demand: Rows,
    nodes: Nodes,
    *,
    zones: Iterable[Any] = (),
    toll_weight: float = 0.0,
    distance_weight: float = 0.0,
) -> RoutingAgent:
    """Call ``make`` with the links, trips and zones. All node names become text, so that formats can be mixed."""
    edges, trips = ([(str(a), str(b), rest) for a, b, rest in side.rows] for side in (links, demand))
    known, zones = {node for edge in edges for node in edge[:2]}, list(map(str, zones))
    if unknown := [zone for zone in zones if zone not in known]:
        raise InputError(f'there is no node "{unknown[0]}". {suggest(unknown[0], sorted(known))}', "zones")
    with links.blamed("links"), demand.blamed("demand"):
        trips = _between_nodes(trips, nodes, demand) if demand.between_zones else trips
        agent = make(edges, trips, (*map(str, links.zones), *nodes.centroids, *zones))
    demand.warn_of_unused_factors(toll_weight=toll_weight, distance_weight=distance_weight)
    if toll_weight or distance_weight or links.factors:
        if not links.lengths:
            raise InputError("applies to TNTP networks only", "toll_weight" if toll_weight else "distance_weight")
        traffic_of(agent).add_fixed_costs(links.fixed_costs(toll_weight, distance_weight))
    if isinstance(agent.domain, Flows):
        agent.domain.positions = nodes.positions or agent.domain.positions
        network_of(agent.domain).ids = links.ids
    return agent


def _between_nodes(trips: list[Any], nodes: Nodes, demand: Rows) -> list[Any]:
    if not nodes.of_zone:
        warn(f"{demand.path}: no node file gives each zone's node, so zone ids are taken as node ids.")
        return trips

    def node(zone: str, row: int) -> str:
        if len(own := nodes.of_zone.get(zone, [])) != 1:
            problem = f"has {len(own)} nodes. Give one the node_type centroid" if own else "is no node's zone_id"
            raise InputError(f'zone "{zone}" {problem}.', "demand", row)
        return own[0]

    return [(node(a, row), node(b, row), amount) if amount else (a, b, 0) for row, (a, b, amount) in enumerate(trips)]
