"""Links, trips and nodes in CSV, GMNS and GraphML, and the routing agent that any mix of formats makes."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, suggest, warn
from revpref.support.files import read_bytes
from revpref.support.labels import folded
from revpref.tables.table import Decimal, Table, read_table
from revpref.traffic import tntp
from revpref.traffic.agent import RoutingAgent, traffic_of
from revpref.traffic.links import tells_direction
from revpref.traffic.network import Flows, network_of
from revpref.traffic.tntp import Rows

TAIL = ("from", "tail", "source", "init_node", "from_node_id", "from_node", "a_node")
HEAD = ("to", "head", "target", "term_node", "to_node_id", "to_node", "b_node")
_NOT_FINITE = dict.fromkeys(("", "na", "n/a", "nan", "null", "-"), np.nan) | {"inf": np.inf, "infinity": np.inf}
_GMNS_TAIL, _GMNS_HEAD = "from_node_id", "to_node_id"
_GMNS_COLUMNS = {
    "time": ("free_flow_time", "vdf_fftt", "vdf_fftt1", "fftt"),
    "length": ("length",),
    "speed": ("free_speed",),
    "lanes": ("lanes",),
    "lane_capacity": ("capacity",),
    "capacity": ("vdf_cap", "vdf_cap1"),
    "b": ("b", "vdf_alpha", "vdf_alpha1", "alpha"),
    "power": ("power", "vdf_beta", "vdf_beta1", "beta"),
    "toll": ("toll",),
}
_METRES = {"m(et(er|re)s?)?": 1.0, "km|kilomet(er|re)s?": 1000.0, "mi(les?)?": 1609.344, "ft|f(oo|ee)t": 0.3048}
_METRES_PER_HOUR = {
    r"mph|mi(les?)?(/|_per_)h(ou)?r?": 1609.344,
    r"km?ph|(km|kilomet(er|re)s?)(/|_per_)?h(ou)?r?": 1000.0,
    "m/s": 3600.0,
}
_NOT_FOR_CARS = re.compile(r"((walk|bike|bus|rail|ped(estrian)?|transit)\W*)+", re.IGNORECASE)
_LONGEST_USUAL_MINUTES = 60
_ORIGIN = ("origin", "from", "o_zone_id")
_DESTINATION = ("destination", "to", "d_zone_id")
_TRIPS = ("demand", "trips", "volume")
_MATTERS = re.compile(r"^(toll|lanes)$|dir|way(?<!highway)|clos|_(ab|ba)$|^(ab|ba)_")
"""Columns that would change the traffic, were they used."""
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


@dataclass(frozen=True)
class Nodes:
    positions: Mapping[str, Any] = field(default_factory=dict)
    of_zone: Mapping[str, list[str]] = field(default_factory=dict)
    centroids: Sequence[str] = ()


def has(names: list[str], *wanted: tuple[str, ...]) -> bool:
    """Say whether each wanted column is among ``names``, in one of its spellings."""
    return all(set(spellings) & set(map(folded, names)) for spellings in wanted)


def node_pairs(table: Table, columns: tuple[int, int]) -> list[tuple[str, str]]:
    pairs = list(zip(*map(table.labels, columns)))
    if (row := next((row for row, pair in enumerate(pairs) if not all(pair)), None)) is not None:
        raise InputError(f"{table.place(row)}: a node's name is empty. Fill it in.")
    table.warn_of_lookalikes(dict.fromkeys(node for pair in pairs for node in pair))
    return pairs


def numbers_or_blanks(table: Table, columns: list[int], decimal: Decimal = None) -> Array:
    """Return columns as numbers, where a blank cell is NaN and "inf" is infinite."""
    if not columns:
        return np.zeros((len(table), 0))
    cells, special = list(table.columns), np.zeros((len(table), len(columns)))
    for k, column in enumerate(columns):
        codes, texts = table.coded(column)
        special[:, k] = np.array([_NOT_FINITE.get(text.lower(), 0) for text in texts])[codes]
        cells[column] = np.where(special[:, k] == 0, cells[column].astype(object), 0)
    return replace(table, columns=cells).strict_numbers(columns, decimal) + special


def _gmns_links(path: Path, table: Table, config: Path | None, encoding: str | None) -> Rows:
    """Read BPR links, with times in minutes. A link that cars cannot use is closed, and keeps its place."""
    columns = {key: column for key, names in _GMNS_COLUMNS.items() if (column := table.find(*names)) is not None}
    if "time" not in columns and not {"length", "speed"} <= columns.keys():
        raise table.complaint("give each link's length and free_speed, or its free-flow minutes as vdf_fftt.")
    blank = np.full(len(table), np.nan)
    cells = dict.fromkeys(_GMNS_COLUMNS, blank) | dict(zip(columns, numbers_or_blanks(table, list(columns.values())).T))
    timed = ~np.isnan(cells["time"])
    hours, units = _hours_per_length_over_speed(config, encoding) if not timed.all() else (1.0, "")
    with np.errstate(all="ignore"):
        times = np.where(timed, cells["time"], 60 * hours * cells["length"] / cells["speed"])
    per_lane = cells["lane_capacity"] * np.nan_to_num(cells["lanes"], nan=1.0)
    capacities = np.where(np.isnan(cells["capacity"]), per_lane, cells["capacity"])
    closed = (cells["lanes"] == 0) | (np.isnan(times) & np.isnan(capacities)) | np.isinf(times)
    closed |= [bool(_NOT_FOR_CARS.fullmatch(uses[:100])) for uses in _labels_or_blanks(table, "allowed_uses")]
    if not timed.all() and np.median(times[~closed].tolist() or [0]) > _LONGEST_USUAL_MINUTES:
        raise table.complaint(
            "most links would take over an hour, so length is in another unit than free_speed. "
            "State long_length and speed in a config.csv beside this file."
        )
    if np.any(cells["toll"] > 0):
        warn(f"{path}: the toll column is not used. Give tolls with the counts, in minutes.")
    directed = _labels_or_blanks(table, "directed")
    links = Rows(path)
    for row, (tail, head) in enumerate(node_pairs(table, (table.require(_GMNS_TAIL), table.require(_GMNS_HEAD)))):
        formula = {"free_flow_time": np.inf if closed[row] else times[row], "capacity": capacities[row]}
        formula |= {"b": cells["b"][row], "power": cells["power"][row]}
        links.add(table.lines[row], (tail, head, formula | {"directed": "" if closed[row] else directed[row]}))
    links.ids = [] if (column := table.find("link_id")) is None else table.labels(column).tolist()
    links.notes = [f"Times are in minutes{units}, and capacity is per lane."]
    if closed.any():
        links.notes.append(f"{counted(int(closed.sum()), 'link')} not for cars.")
    return links


def _labels_or_blanks(table: Table, name: str) -> Array | list[str]:
    return [""] * len(table) if (column := table.find(name)) is None else table.labels(column)


def _hours_per_length_over_speed(config: Path | None, encoding: str | None) -> tuple[float, str]:
    table = None if config is None else read_table(config, lambda names: "speed" in map(folded, names), encoding)
    if table is None or table.find("long_length") is None or table.find("speed") is None:
        return 1.0, ", taking free_speed to be in units of length per hour"

    def unit(name: str, sizes: dict[str, float]) -> tuple[float, str]:
        text = table.labels(table.require(name))[0]
        for spellings, size in sizes.items():
            if re.fullmatch(spellings, folded(text)):
                return size, text
        raise InputError(f'{table.place(0)}: the unit "{text}" is unknown. Use mile or kilometer, and mph or kph.')

    metres, length = unit("long_length", _METRES)
    metres_per_hour, speed = unit("speed", _METRES_PER_HOUR)
    return metres / metres_per_hour, f", from lengths in {length} and speeds in {speed}"


def _zone_nodes(table: Table, nodes: Array) -> tuple[dict[str, list[str]], list[str]]:
    """Return the nodes that could stand for each zone, and the centroids, which no path passes through."""
    kinds, zones = _labels_or_blanks(table, "node_type"), _labels_or_blanks(table, "zone_id")
    centroids = {node for node, kind in zip(nodes, kinds) if folded(kind) == "centroid"}
    members: dict[str, list[str]] = {}
    for node, zone in zip(nodes, zones):
        members.setdefault(zone, []).append(node)
    members.pop("", None)
    chosen = {
        zone: [node for node in inside if node in centroids] or [node for node in inside if node == zone] or inside
        for zone, inside in members.items()
    }
    return chosen, sorted(centroids)


def read_links(path: Path, config: Path | None = None, encoding: str | None = None) -> Rows:
    """Read links by the file's extension; any other than a table's or GraphML's means TNTP.

    ``config`` is the file in which GMNS states its units.
    """
    if path.suffix.lower() == ".graphml":
        return _graphml(path)
    if path.suffix.lower() not in _TABLES:
        return tntp.read_network(path)
    table = read_table(path, lambda names: has(names, TAIL, HEAD), encoding)
    if has(table.names, (_GMNS_TAIL,), (_GMNS_HEAD,)) and not has(table.names, ("latency", "latency_0", "from")):
        return _gmns_links(path, table, config, encoding)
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
    origins = table.labels(0)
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
    names = table.labels(table.require(*node))
    places = table.strict_numbers([table.require(*axis) for axis in axes])
    return Nodes(dict(zip(names, places)), *_zone_nodes(table, names))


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
    known = {node for edge in edges for node in edge[:2]}
    zones = list(map(str, zones))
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
        if len(members := nodes.of_zone.get(zone, [])) != 1:
            problem = (
                f"has {len(members)} nodes. Give one the node_type centroid" if members else "is no node's zone_id"
            )
            raise InputError(f'zone "{zone}" {problem}.', "demand", row)
        return members[0]

    return [(node(a, row), node(b, row), amount) if amount else (a, b, 0) for row, (a, b, amount) in enumerate(trips)]
