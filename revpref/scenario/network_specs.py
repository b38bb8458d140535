"""Routing agents as scenario files describe them."""

import functools
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from revpref.agents import RoutingAgent
from revpref.agents.noise import Noise
from revpref.agents.routing import Behaviour, Gap, Weight, traffic_of
from revpref.io import networks
from revpref.io.tntp import Rows
from revpref.scenario.components import Context, instance_of
from revpref.support import limits
from revpref.support.arrays import vector
from revpref.support.errors import InputError, UnknownKey, suggest
from revpref.support.options import Real, Whole, about, under, validated
from revpref.traffic.links import LATENCY_KEYS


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
        about("A TNTP, CSV or GraphML file; a list of links with from, to and a latency; or {type: grid, ...}."),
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
    custom: tuple[type, dict[str, Any]] | None = None,
) -> RoutingAgent:
    """Routes a fixed demand through a network, answering a toll on each link."""
    places: dict[str, Any] = {}
    with under("network"):
        if isinstance(network, str):
            links = _read(networks.read_links, context, network)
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
            demand = _read(networks.read_demand, context, trips)
        else:
            demand = Rows("", [_inline_trip(trip, k) for k, trip in enumerate(trips)])

    # Files of different formats can be mixed, so all node names become text.
    edges, amounts = ([(str(a), str(b), rest) for a, b, rest in side.rows] for side in (links, demand))
    nodes = {node for edge in edges for node in edge[:2]}
    if unknown := [zone for zone in zones or () if zone not in nodes]:
        raise InputError(f'there is no node "{unknown[0]}". {suggest(unknown[0], sorted(nodes))}', "zones")
    maker, own = custom or (RoutingAgent, {})
    chosen = {
        "zones": tuple(map(str, [*links.zones, *(zones or ())])),
        "behaviour": behaviour,
        "gap": gap,
        "noise": noise,
    }
    defaults = {"zones": (), "behaviour": "selfish", "gap": 1e-10, "noise": 0.0}
    try:
        with links.blamed("links"), demand.blamed("demand"):
            agent = instance_of(maker, own | {k: v for k, v in chosen.items() if v != defaults[k]}, edges, amounts)
    except InputError as error:
        renamed = {"links": "network", "demand": "trips"}
        raise type(error)(error.message, *[renamed.get(str(part), part) for part in error.key]) from None
    demand.warn_of_unused_factors(toll_weight=toll_weight, distance_weight=distance_weight)
    if toll_weight or distance_weight or links.factors:
        if not links.lengths:
            raise InputError("applies to TNTP networks only", "toll_weight" if toll_weight else "distance_weight")
        traffic_of(agent).add_fixed_costs(links.fixed_costs(toll_weight, distance_weight))
    with under("positions"):
        if isinstance(positions, str):
            positions = _read(networks.read_positions, context, positions)
        traffic_of(agent).network.places = {
            node: tuple(vector(node, place, 2)) for node, place in (positions or places).items()
        }
    return agent


def _read(reader: Any, context: Context, name: str) -> Any:
    path = context.inputs.file(name)
    return _read_once(reader, path, context.inputs.digest(path))


@functools.lru_cache(maxsize=8)
def _read_once(reader: Any, path: Path, digest: str) -> Any:
    return reader(path)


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
