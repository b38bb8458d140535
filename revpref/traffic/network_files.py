"""Links, trips and nodes in tables and GraphML, and the routing agent that any mix of formats makes."""

import difflib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from revpref.support.errors import InputError, suggest, warn
from revpref.support.files import read_bytes
from revpref.support.labels import folded
from revpref.tables.table import Table, read_table
from revpref.traffic import gmns, tntp
from revpref.traffic.agent import RoutingAgent, traffic_of
from revpref.traffic.links import tells_direction
from revpref.traffic.network import Flows, network_of
from revpref.traffic.rows import Nodes, Rows, has, node_pairs, numbers_or_blanks, plain_id
from revpref.traffic.trips import TripColumns

TAIL = ("from", "tail", "source", "init_node", "from_node_id", "from_node", "a_node")
HEAD = ("to", "head", "target", "term_node", "to_node_id", "to_node", "b_node")
CENTROID = "zone "
"""Before its id, the name of the node that joins a zone's several nodes."""
_ORIGIN = ("origin", "from", "o_zone_id")
_DESTINATION = ("destination", "to", "d_zone_id")
_TRIPS = ("demand", "trips", "volume")
_MATTERS = re.compile(r"^(toll|lanes)$|dir|way(?<!highway)|clos|_(ab|ba)$|^(ab|ba)_")
"""Columns that would change the traffic, were they used."""
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


def read_links(path: Path, *beside: Path, units: gmns.Units, encoding: str | None = None) -> Rows:
    """Read links by the file's extension; any other than a table's or GraphML's means TNTP.

    ``beside`` are the files in which GMNS states its units and its groups of uses.
    """
    suffix = path.suffix.lower()
    table = read_table(path, lambda names: has(names, TAIL, HEAD), encoding) if suffix in _TABLES else None
    if table is not None and gmns.is_gmns(table):
        return gmns.read_links(path, table, {other.name: other for other in beside}, units, encoding)
    if stated := [name for name, unit in asdict(units).items() if unit]:
        raise InputError("applies to GMNS networks only", stated[0])
    if table is None:
        return _graphml(path) if suffix == ".graphml" else tntp.read_network(path)
    return _table_links(path, table)


def _table_links(path: Path, table: Table) -> Rows:
    if table.find(*_ORIGIN) is not None and table.find(*_TRIPS[:2]) is not None:
        raise table.complaint("this is a trips file, not a network.")
    ends = table.require(*TAIL), table.require(*HEAD)
    numeric = {
        column: folded(name)
        for column, name in enumerate(table.names)
        if re.fullmatch(r"latency(_?\d)?|free_flow_time|capacity|b|power", folded(name)) and table.find(name) == column
    }
    for name in map(folded, table.names):
        if name not in numeric.values() and difflib.get_close_matches(name, ["latency_0"], cutoff=0.75):
            raise table.complaint(f'the column "{name}" is unknown. Coefficients are latency_0, latency_1 and so on.')
    if "latency" in numeric.values() and any(name[-1].isdigit() for name in numeric.values()):
        raise table.complaint('beside other coefficients, the constant is "latency_0". Rename "latency".')
    values = numbers_or_blanks(table, list(numeric))
    directions = {name: table.labels(column) for column, name in enumerate(table.names) if tells_direction(name)}
    others = {
        folded(name): None
        for column, name in enumerate(table.names)
        if column not in (*numeric, *ends) and name not in directions
    }
    defaulted = "free_flow_time" in numeric.values() and not {"b", "power"} <= set(numeric.values())
    if unused := [name for name in others if name and (defaulted or _MATTERS.search(name))]:
        defaults = " b is 0.15 and power is 4 unless a column has that name." if defaulted else ""
        warn(f"{path}: these columns are not used: {', '.join(unused[:12])}.{defaults}")
    links = Rows(path)
    for row, (tail, head) in enumerate(node_pairs(table, ends)):
        attributes: dict[str, Any] = dict(zip(numeric.values(), values[row]))
        terms = {int(key[-1]): attributes.pop(key) for key in list(attributes) if key[-1].isdigit()}
        if terms := {power: term for power, term in terms.items() if not np.isnan(term)}:
            attributes["latency"] = [terms.get(power, 0.0) for power in range(max(terms) + 1)]
        marks = {name: cells[row] for name, cells in directions.items()}
        links.add(table.lines[row], (tail, head, (attributes | others if numeric else {}) | marks))
    return links


def read_demand(path: Path, encoding: str | None = None) -> Rows:
    """Read trips: a TNTP file, a table with a row per pair, or a matrix with a row per origin."""
    if path.suffix.lower() not in _TABLES:
        return tntp.read_trips(path)
    table = read_table(path, lambda names: has(names, _ORIGIN, _DESTINATION, _TRIPS), encoding)
    if _is_matrix(table):
        return _matrix_trips(path, table)
    pairs = node_pairs(table, (table.require(*_ORIGIN), table.require(*_DESTINATION)))
    amounts = table.strict_numbers([table.require(*_TRIPS)])[:, 0]
    trips = [(*pair, amount) for pair, amount in zip(pairs, amounts)]
    return Rows(path, trips, table.lines.tolist(), between_zones=table.find(*_ORIGIN[:2]) is None)


def _is_matrix(table: Table) -> bool:
    if any(has(table.names[1:], spellings) for spellings in (_ORIGIN, _DESTINATION, _TRIPS)):
        return False
    corner = folded(table.names[0])
    return not corner or corner in _ORIGIN + _DESTINATION or bool(set(table.labels(0)) & set(table.names[1:]))


def _matrix_trips(path: Path, table: Table) -> Rows:
    columns = [column for column in range(1, len(table.names)) if table.names[column] or any(table.labels(column))]
    origins = table.names_in(0)
    amounts = np.nan_to_num(numbers_or_blanks(table, columns), posinf=np.inf)
    transposed = re.match(r"(destination|to)s?(?![a-z])", folded(table.names[0]))
    trips = Rows(path)
    for row, k in np.argwhere(amounts):
        pair = origins[row], table.names[columns[k]]
        trips.add(table.lines[row], (*(pair[::-1] if transposed else pair), amounts[row, k]))
    return trips


def read_nodes(path: Path, encoding: str | None = None) -> Nodes:
    """Read a TNTP node file, or a table with node, x and y columns such as GMNS's."""
    if path.suffix.lower() not in _TABLES and (positions := tntp.read_nodes(path)):
        return Nodes(positions)
    node, *axes = tntp.NODE_COLUMNS
    table = read_table(path, lambda names: has(names, node, *axes), encoding)
    names = table.names_in(table.require(*node))
    places = table.strict_numbers([table.require(*axis) for axis in axes])
    return Nodes(dict(zip(names, places)), *gmns.zone_nodes(table, names))


def _graphml(path: Path) -> Rows:
    import networkx as nx

    content = read_bytes(path)
    try:
        root = ElementTree.fromstring(content)
        # Numbered, because networkx would reorder the links and merge those with equal ids.
        for position, edge in enumerate(root.iterfind(".//{*}edge")):
            edge.set("id", str(position))
        for key in root.iterfind("{*}key"):
            if key.get("for", "all") == "all":  # networkx would drop such a key's default.
                key.set("for", "edge")
        graph = nx.parse_graphml(ElementTree.tostring(root, encoding="unicode"), force_multigraph=True)
    except (SyntaxError, ValueError, KeyError, nx.NetworkXError) as error:
        raise InputError(f"{path}: not readable GraphML ({error}).") from None
    if not graph.is_directed():
        raise InputError(f'{path}: the graph is undirected. Set edgedefault="directed" and list both directions.')
    defaults = graph.graph.get("edge_default", {})
    edges = sorted(graph.edges(keys=True, data=True), key=lambda edge: edge[2])
    return Rows(path, [(tail, head, defaults | attributes) for tail, head, _, attributes in edges])


def routing_agent(
    make: Callable[[list[Any], Any, tuple[str, ...]], RoutingAgent],
    links: Rows,
    demand: Rows,
    nodes: Nodes,
    *,
    zones: Iterable[Any] = (),
    toll_weight: float = 0.0,
    distance_weight: float = 0.0,
) -> RoutingAgent:
    """Call ``make`` with the links, trips and zones. All node names become text, so that formats can be mixed."""
    spellings: dict[str, str] = {}
    for node in (str(node) for row in links.rows for node in row[:2]):
        spellings.setdefault(plain_id(node), node)

    @functools.cache
    def named(node: Any) -> str:
        return spellings.get(plain_id(str(node)), str(node))

    edges = [(named(tail), named(head), attributes) for tail, head, attributes in links.rows]
    trips: Any = TripColumns.of(demand.rows).renamed(named)
    positions = {named(node): place for node, place in nodes.positions.items()}
    replace(links, rows=edges).confirm_units(positions)
    known = set(spellings.values())
    barred = [*map(named, zones)]
    if unknown := [zone for zone in barred if zone not in known]:
        raise InputError(f'there is no node "{unknown[0]}". {suggest(unknown[0], sorted(known))}', "zones")
    barred = [*map(named, [*links.zones, *nodes.centroids]), *barred]
    with links.blamed("links"), demand.blamed("demand"):
        joined: dict[str, list[str]] = {}
        if demand.between_zones and not nodes.of_zone:
            warn(f"{demand.path}: no node file gives each zone's node, so zone ids are taken as node ids.")
        elif demand.between_zones:
            members = {zone: [*map(named, inside)] for zone, inside in nodes.of_zone.items()}
            trips, joined = _between_nodes(trips, members, known, set(barred))
        connectors = [
            (*ends, {"latency": 0.0})
            for centroid, inside in joined.items()
            for node in inside
            for ends in ((centroid, node), (node, centroid))
        ]
        agent = make(edges + connectors, trips, (*barred, *joined))
    demand.warn_of_unused_factors(toll_weight=toll_weight, distance_weight=distance_weight)
    if toll_weight or distance_weight or links.factors:
        if not links.lengths:
            raise InputError("applies to TNTP networks only", "toll_weight" if toll_weight else "distance_weight")
        traffic_of(agent).add_fixed_costs(np.pad(links.fixed_costs(toll_weight, distance_weight), (0, len(connectors))))
    if isinstance(agent.domain, Flows):
        centres = {
            centroid: np.mean([positions[node] for node in inside], axis=0) for centroid, inside in joined.items()
        }
        agent.domain.positions = positions | centres or agent.domain.positions
        network_of(agent.domain).ids = links.ids
    return agent


def _between_nodes(
    trips: TripColumns, members: dict[str, list[str]], known: set[str], barred: set[str]
) -> tuple[list[Any], dict[str, list[str]]]:
    """Return the trips between nodes. A zone of several nodes gets a centroid, which is returned with them."""
    joined: dict[str, list[str]] = {}

    def node(zone: Any, row: int) -> str:
        if (zone := plain_id(zone)) not in members:
            raise InputError(f'zone "{zone}" is no node\'s zone_id.', "demand", row)
        inside = [node for node in members[zone] if node in known] or members[zone][:1]
        if len(inside) == 1:
            return inside[0]
        if barred.intersection(inside):
            raise InputError(f'zone "{zone}" has {len(inside)} centroids. Keep one.', "demand", row)
        joined[centroid := f"{CENTROID}{zone}"] = inside
        return centroid

    between = [
        (node(a, row), node(b, row), amount) if amount else (a, b, 0) for row, (a, b, amount) in enumerate(trips)
    ]
    return between, joined
