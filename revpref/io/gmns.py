"""Links and nodes in the General Modeling Network Specification, with the delay columns that DTALite adds."""

import re
from pathlib import Path

import numpy as np

from revpref.io.cells import counted, folded
from revpref.io.link_tables import node_pairs, numbers_or_blanks
from revpref.io.tables import Table, read_table
from revpref.io.tntp import Rows
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn

ENDS = ("from_node_id",), ("to_node_id",)
_COLUMNS = {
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


def read_links(path: Path, table: Table, config: Path | None, encoding: str | None) -> Rows:
    """Read BPR links, with times in minutes. A link that cars cannot use is closed, and keeps its place."""
    found = {key: column for key, names in _COLUMNS.items() if (column := table.find(*names)) is not None}
    if "time" not in found and not {"length", "speed"} <= found.keys():
        raise table.complaint("give each link's length and free_speed, or its free-flow minutes as vdf_fftt.")
    blank = np.full(len(table), np.nan)
    cells = dict.fromkeys(_COLUMNS, blank) | dict(zip(found, numbers_or_blanks(table, list(found.values())).T))
    links, timed = Rows(path), ~np.isnan(cells["time"])
    hours, units = _hours_per_length_over_speed(config, encoding) if not timed.all() else (1.0, "")
    with np.errstate(all="ignore"):
        times = np.where(timed, cells["time"], 60 * hours * cells["length"] / cells["speed"])
    per_lane = cells["lane_capacity"] * np.nan_to_num(cells["lanes"], nan=1.0)
    capacities = np.where(np.isnan(cells["capacity"]), per_lane, cells["capacity"])
    closed = (cells["lanes"] == 0) | (np.isnan(times) & np.isnan(capacities)) | np.isinf(times) | _barred(table)
    if not timed.all() and np.median(times[~closed].tolist() or [0]) > _LONGEST_USUAL_MINUTES:
        raise table.complaint(
            "most links would take over an hour, so length is in another unit than free_speed. "
            "State long_length and speed in a config.csv beside this file."
        )
    if np.any(cells["toll"] > 0):
        warn(f"{path}: the toll column is not used. Give tolls with the counts, in minutes.")
    directed = table.labels(column) if (column := table.find("directed")) is not None else [""] * len(table)
    for row, (tail, head) in enumerate(node_pairs(table, (table.require(*ENDS[0]), table.require(*ENDS[1])))):
        formula = {"free_flow_time": np.inf if closed[row] else times[row], "capacity": capacities[row]}
        formula |= {"b": cells["b"][row], "power": cells["power"][row]}
        links.add(table.lines[row], (tail, head, formula | {"directed": "" if closed[row] else directed[row]}))
    links.ids = [] if (column := table.find("link_id")) is None else table.labels(column).tolist()
    links.notes = [f"Times are in minutes{units}, and capacity is per lane."]
    links.notes += [f"{counted(int(closed.sum()), 'link')} not for cars."] if closed.any() else []
    return links


def _barred(table: Table) -> Array:
    uses = table.labels(column) if (column := table.find("allowed_uses")) is not None else [""] * len(table)
    return np.array([bool(_NOT_FOR_CARS.fullmatch(text[:100])) for text in uses])


def _hours_per_length_over_speed(config: Path | None, encoding: str | None) -> tuple[float, str]:
    table = None if config is None else read_table(config, lambda names: "speed" in map(folded, names), encoding)
    if table is None or table.find("long_length") is None or table.find("speed") is None:
        return 1.0, ", taking free_speed to be in units of length per hour"

    def unit(name: str, sizes: dict[str, float]) -> tuple[float, str]:
        text = table.labels(table.require(name))[0]
        if (size := next((size for word, size in sizes.items() if re.fullmatch(word, folded(text))), None)) is None:
            raise InputError(f'{table.place(0)}: the unit "{text}" is unknown. Use mile or kilometer, and mph or kph.')
        return size, text

    (metres, length), (metres_per_hour, speed) = unit("long_length", _METRES), unit("speed", _METRES_PER_HOUR)
    return metres / metres_per_hour, f", from lengths in {length} and speeds in {speed}"


def zone_nodes(table: Table, nodes: Array) -> tuple[dict[str, list[str]], list[str]]:
    """Return the nodes that could stand for each zone, and the centroids, which no path passes through."""
    kinds = table.labels(column) if (column := table.find("node_type")) is not None else [""] * len(table)
    zones = table.labels(column) if (column := table.find("zone_id")) is not None else [""] * len(table)
    centroids = {node for node, kind in zip(nodes, kinds) if folded(kind) == "centroid"}
    members: dict[str, list[str]] = {}
    for node, zone in zip(nodes, zones):
        members.setdefault(zone, []).append(node)
    members.pop("", None)
    chosen = {
        zone: [node for node in own if node in centroids] or [node for node in own if node == zone] or own
        for zone, own in members.items()
    }
    return chosen, sorted(centroids)
