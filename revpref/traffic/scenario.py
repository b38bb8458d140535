"""Routing agents as scenario files describe them, and their map in the report of a study."""

import functools
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Noise
from revpref.core.agents.described import Context
from revpref.core.observations import Observations, seen_cells
from revpref.pages.drawing import Picture
from revpref.support import limits
from revpref.support.arrays import vector
from revpref.support.errors import InputError, UnknownKey
from revpref.support.options import Real, Whole, about, instance_of, takes, under, validated
from revpref.traffic import gmns, network_files
from revpref.traffic.agent import ROUTING, Behaviour, Gap, RoutingAgent, Weight, traffic_of
from revpref.traffic.elastic import Elasticity
from revpref.traffic.latencies import Beckmann
from revpref.traffic.links import LATENCY_KEYS
from revpref.traffic.maps import sketched_maps
from revpref.traffic.network import Flows, network_of
from revpref.traffic.network_files import routing_agent
from revpref.traffic.rows import Rows

_DEFAULTS = {"zones": (), "behaviour": "selfish", "gap": 1e-10, "noise": 0.0, "elasticity": 0.0}


def grid(
    rows: Annotated[Whole, about("Rows of junctions.", ge=1)],
    columns: Annotated[Whole, about("Columns of junctions.", ge=2)],
    capacity: Annotated[Real, about("Capacities are drawn between 0.5 and 1.5 times this.", gt=0)] = 10.0,
    *,
    rng: np.random.Generator,
) -> tuple[list[Any], dict[str, Any]]:
    """Two-way streets between junctions r1c1, r1c2, ..., with BPR latencies and free-flow times from 1 to 3."""
    limits.LINKS.check(4 * rows * columns)
    names = {
        (row, column): f"r{row + 1}c{column + 1}" for row, column in itertools.product(range(rows), range(columns))
    }
    links = [
        (name, names[neighbour], {"free_flow_time": rng.uniform(1, 3), "capacity": capacity * rng.uniform(0.5, 1.5)})
        for (row, column), name in names.items()
        for neighbour in ((row, column + 1), (row + 1, column), (row, column - 1), (row - 1, column))
        if neighbour in names
    ]
    return links, {name: (column, -row) for (row, column), name in names.items()}


def routing(
    context: Context,
    network: Annotated[
        str | list[dict[str, Any]] | dict[str, Any],
        about("A TNTP, CSV, GMNS or GraphML file; a list of links with from, to and a latency; or {type: grid, ...}."),
    ],
    trips: Annotated[str | list[Any], about("A TNTP or CSV file, or a list of [origin, destination, trips].")],
    behaviour: Behaviour = "selfish",
    toll_weight: Weight = 0.0,
    distance_weight: Weight = 0.0,
    gap: Gap = 1e-10,
    noise: Noise = 0.0,
    positions: Annotated[
        str | dict[str, Any] | None, about("For the map: a file with node, x and y columns, or {node: [x, y]}.")
    ] = None,
    zones: Annotated[list[str] | None, about("Nodes where trips may start or end, but not pass through.")] = None,
    counted: Annotated[
        list[str] | Real | None, about("The links that have counters, or the share of links, drawn from the seed.")
    ] = None,
    length_unit: gmns.LengthUnit = None,
    speed_unit: gmns.SpeedUnit = None,
    capacity_per: gmns.CapacityPer = None,
    elasticity: Elasticity = 0.0,
    custom: tuple[type, dict[str, Any]] | None = None,
) -> RoutingAgent:
    """Routes its trips through a network, answering a toll on each link."""
    places: dict[str, Any] = {}
    with under("network"):
        if isinstance(network, str):
            links = _read_links(context, network, gmns.Units(length_unit, speed_unit, capacity_per))
        elif isinstance(network, list):
            links = Rows("", [_inline_link(link, k) for k, link in enumerate(network)])
        else:
            if network.get("type") != "grid":
                raise InputError("a generated network needs type: grid", "type")
            options = validated(grid, {key: value for key, value in network.items() if key != "type"})
            generated, places = grid(**options, rng=context.rng)
            links = Rows("", generated)
    with under("trips"):
        if isinstance(trips, str):
            demand = _read(network_files.read_demand, context, trips)
        else:
            demand = Rows("", [_inline_trip(trip, k) for k, trip in enumerate(trips)])

    with under("positions"):
        if isinstance(positions, str):
            nodes = _read(network_files.read_nodes, context, positions)
        else:
            nodes = network_files.Nodes({node: vector(node, place, 2) for node, place in (positions or places).items()})
    maker, own = custom or (RoutingAgent, {})

    def make(edges: list[Any], amounts: Any, barred: tuple[str, ...]) -> RoutingAgent:
        chosen = {"zones": barred, "behaviour": behaviour, "gap": gap, "noise": noise, "elasticity": elasticity}
        passed = {key: value for key, value in chosen.items() if value != _DEFAULTS[key]}
        return instance_of(maker, own | passed, edges, list(amounts) if custom else amounts)

    try:
        weights = {"toll_weight": toll_weight, "distance_weight": distance_weight}
        agent = routing_agent(make, links, demand, nodes, zones=zones or (), **weights)
    except InputError as error:
        renamed = {"links": "network", "demand": "trips"}
        raise type(error)(error.message, *[renamed.get(str(part), part) for part in error.key]) from None
    if counted is not None:
        traffic_of(agent).set_counters(_counters(counted, agent.domain.dimension, context.rng))
    return agent


def subclass(context: Context, maker: type, options: dict[str, Any]) -> RoutingAgent | None:
    """Give a user's class the scenario's network, if it names one."""
    if "network" not in options:
        return None
    own = {key: value for key, value in options.items() if key not in routing.__annotations__}
    shared = validated(routing, {key: value for key, value in options.items() if key not in own})
    # A subclass may have defaults of its own, so a key counts even where it gives the built-in one.
    given = {key: shared[key] for key in ("behaviour", "gap", "noise", "elasticity") if key in shared}
    taken = {key: value for key, value in given.items() if takes(maker, key)}
    agent = routing(context, **shared, custom=(maker, own | taken))
    if ignored := [key for key in given.keys() - taken.keys() if getattr(agent, key) != given[key]]:
        raise InputError(f"{maker.__name__} sets this itself. Let its constructor take it, or remove it.", min(ignored))
    return agent


def plan(
    context: Context,
    of: Annotated[str | dict[str, Any], about("The true routing agent: its name, or its description.")],
    error: Annotated[Real, about("Each capacity is off by a lognormal factor of this spread.", ge=0, le=2)] = 0.25,
) -> RoutingAgent:
    """A planner's rough model of a routing agent, to give the latency learner as its prior."""
    with under("of"):
        truth = context.member(of)
        if not isinstance(truth, RoutingAgent) or not isinstance(latencies := traffic_of(truth).form(), Beckmann):
            raise InputError("should be a routing agent whose latencies are given by numbers")
    capacities = latencies.capacities * context.rng.lognormal(0, error, latencies.dimension)
    rough = Beckmann(latencies.coefficients, latencies.powers, capacities)
    return ROUTING.twin(rough, truth.domain, truth.behaviour, truth.gap)


def _counters(counted: list[str] | float, links: int, rng: np.random.Generator) -> Any:
    if isinstance(counted, list):
        return counted
    if not 0 <= counted <= 1:
        raise InputError(f"should be a list of links, or a share from 0 to 1, not {counted:g}", "counted")
    return rng.permutation(links) < round(counted * links)


def _read_links(context: Context, name: str, units: gmns.Units) -> Rows:
    """The files that GMNS keeps beside the links count as a part of them."""
    inputs = context.inputs
    paths = {other: str(Path(name).with_name(other)) for other in gmns.BESIDE}
    beside = [
        path for other, path in paths.items() if path in inputs.named or inputs.file(name).with_name(other).is_file()
    ]
    links = _read(network_files.read_links, context, name, *beside, units=units)
    for path in beside:
        inputs.sources[name] |= inputs.sources[path]
    return links


def _read(reader: Any, context: Context, *names: str, **options: Any) -> Any:
    paths = tuple(map(context.inputs.file, names))
    return _read_once(reader, paths, tuple(map(context.inputs.digest, paths)), **options)


@functools.lru_cache(maxsize=8)
def _read_once(reader: Any, paths: tuple[Path, ...], digests: tuple[str, ...], **options: Any) -> Any:
    return reader(*paths, **options)


def _inline_link(link: dict[str, Any], position: int) -> tuple[Any, Any, dict[str, Any]]:
    known = ("from", "to", *LATENCY_KEYS)
    if unknown := [key for key in link if key not in known]:
        raise UnknownKey.among(known, position, unknown[0])
    if link.get("from") is None or link.get("to") is None:
        raise InputError("a link needs from and to", position)
    return link["from"], link["to"], {key: link[key] for key in LATENCY_KEYS if key in link}


def _inline_trip(trip: Any, position: int) -> tuple[Any, Any, float]:
    if isinstance(trip, Mapping) and len(trip) == 3:
        spellings = (("origin", "from"), ("destination", "to"), ("trips", "demand"))
        trip = [trip.get(first, trip.get(second)) for first, second in spellings]
    if not isinstance(trip, list) or len(trip) != 3 or None in trip or type(trip[2]) not in (int, float):
        raise InputError("should be [origin, destination, trips], the last a number", position)
    return trip[0], trip[1], trip[2]


def _sketch(agent: Any, seen: Observations) -> dict[str, Any]:
    flows, untolled = agent.respond([seen.prices[-1], 0 * seen.prices[-1]])
    return {
        "links": [[str(tail), str(head)] for tail, head in agent.domain.links],
        "positions": {str(node): list(place) for node, place in network_of(agent.domain).places.items()},
        "flows": flows.tolist(),
        "changes": (flows - untolled).tolist(),
        "counted": seen_cells(seen).any(axis=0).tolist(),
        "tolls": seen.prices[-1].tolist(),
    }


NETWORK = Picture(
    heading="The network",
    text="The first run's last round. Wider is more, and traffic keeps right.",
    shows=lambda agent: isinstance(agent.domain, Flows),
    sketch=_sketch,
    draw=sketched_maps,
)
