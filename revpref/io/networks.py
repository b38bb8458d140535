"""Road networks and demand in CSV edge lists and GraphML."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from revpref.io import gmns, tntp
from revpref.io.cells import folded
from revpref.io.link_tables import HEAD, TAIL, has, node_pairs, numbers_or_blanks
from revpref.io.tables import Table, read_table
from revpref.io.tntp import Rows
from revpref.support.errors import InputError, warn
from revpref.support.files import read_bytes
from revpref.traffic.directions import tells_direction

_ORIGIN, _DESTINATION = ("origin", "from", "o_zone_id"), ("destination", "to", "d_zone_id")
_TRIPS = ("demand", "trips", "volume")
_MATTERS = re.compile(r"^(toll|lanes)$|dir|way(?<!highway)|clos|_(ab|ba)$|^(ab|ba)_")
"""Columns that would change the traffic, were they used."""
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


@dataclass(frozen=True)
class Nodes:
    positions: Mapping[str, Any] = field(default_factory=dict)
    of_zone: Mapping[str, list[str]] = field(default_factory=dict)
    centroids: Sequence[str] = ()


def read_links(path: Path, config: Path | None = None, encoding: str | None = None) -> Rows:
    """Read links by the file's extension; any other than a table's or GraphML's means TNTP.

    ``config`` is the file in which GMNS states its units.
    """
    if path.suffix.lower() == ".graphml":
        return _graphml(path)
    if path.suffix.lower() not in _TABLES:
        return tntp.read_network(path)
    table = read_table(path, lambda names: has(names, TAIL, HEAD), encoding)
    if has(table.names, *gmns.ENDS) and not has(table.names, ("latency", "latency_0", "from")):
        return gmns.read_links(path, table, config, encoding)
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
        defaults = " b is 0.15 and power is 4 unless a column has that name." * defaulted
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
    origins, amounts = table.labels(0), np.nan_to_num(numbers_or_blanks(table, columns), posinf=np.inf)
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
    names, places = table.labels(table.require(*node)), table.strict_numbers([table.require(*axis) for axis in axes])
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
    return Rows(path, [(tail, head, defaults | own) for tail, head, _, own in edges])
