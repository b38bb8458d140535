"""Links and nodes in the General Modeling Network Specification, and as osm2gmns and Path4GMNS write it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, warn
from revpref.support.labels import folded
from revpref.support.options import about
from revpref.tables.table import EmptyTable, Table, read_table
from revpref.traffic.links import tells_direction
from revpref.traffic.rows import Rows, has, node_pairs, numbers_or_blanks, plain_id

TAIL, HEAD = "from_node_id", "to_node_id"
BESIDE = ("config.csv", "use_group.csv")
"""Files beside the links that are a part of them."""
LengthUnit = Annotated[Literal["m", "km", "mi", "ft"] | None, about("The unit of a GMNS file's lengths.")]
SpeedUnit = Annotated[Literal["kph", "mph", "m/s"] | None, about("The unit of its speeds.")]
CapacityPer = Annotated[Literal["lane", "link"] | None, about("Whether its capacity is a lane's or the whole link's.")]
_COLUMNS = {
    "time": ("free_flow_time", "vdf_fftt", "vdf_fftt1", "fftt"),
    "length": ("length",),
    "free_speed": ("free_speed",),
    "lanes": ("lanes",),
    "capacity": ("capacity",),
    "link_capacity": ("vdf_cap", "vdf_cap1"),
    "b": ("b", "vdf_alpha", "vdf_alpha1", "alpha"),
    "power": ("power", "vdf_beta", "vdf_beta1", "beta"),
    "toll": ("toll",),
}
_METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "ft": 0.3048}
_METRES_PER_HOUR = {"kph": 1000.0, "mph": 1609.344, "m/s": 3600.0}
_LENGTH_SPELLINGS = {"m": "m(et(er|re)s?)?", "km": "km|kilomet(er|re)s?", "mi": "mi(les?)?", "ft": "ft|f(oo|ee)t"}
_SPEED_SPELLINGS = {
    "kph": r"km?ph|(km|kilomet(er|re)s?)(/|_per_)?h(ou)?r?",
    "mph": r"mph|mi(les?)?(/|_per_)h(ou)?r?",
    "m/s": r"mps|m(et(er|re)s?)?(/|_per_)s(ec(ond)?)?",
}
_USUAL_SPEED_UNIT = {"m": "kph", "km": "kph", "mi": "mph", "ft": "mph"}
_CARS = re.compile(
    r"autos?|automobiles?|cars?|motor_?cars?|motor_?vehicles?|motori[sz]ed|sov|drive|passenger|all|a|c|p"
)
"""The letters are those of Path4GMNS and AequilibraE, in which p is a passenger car."""
_NOT_CARS = re.compile(
    r"walk(ing)?|foot|ped(estrian)?s?|bikes?|(bi)?cycles?|bus(es)?|transit|rail(way)?|train|tram|ferry|aeroway"
    r"|trucks?|freight|hgv|taxis?|emergency|parking|shoulder|none|w|b|t"
)
_SPECIAL = re.compile(r"non?|not|except|cable|street|rail|ferry|train|share|sharing|pool|park(ing)?|emergency")
"""Beside one of these words, a use may not be for ordinary cars."""
_LEAST_METRES = 20
"""osm2gmns writes metres. If most links are shorter than this, the file has been converted since."""
_LONGEST_USUAL_MINUTES = 15
_METRES_PER_DEGREE = 111_200
_KILOMETRES_OR_MILES = 400, 1800
"""The metres of straight line per unit of a road's length, if that unit is one of these."""
_STATE_UNITS = "Give --length-unit and --speed-unit (length_unit and speed_unit in Python or a scenario)."


@dataclass(frozen=True)
class Units:
    """What is stated of a file's units. An option comes before config.csv."""

    length_unit: LengthUnit = None
    speed_unit: SpeedUnit = None
    capacity_per: CapacityPer = None


@dataclass
class Links(Rows):
    doubted_lengths: Array | None = None
    """The lengths, if no unit is stated and they would make most links far too slow for a town."""

    def confirm_units(self, positions: Mapping[str, Any]) -> None:
        if self.doubted_lengths is None:
            return
        ends = np.array([[positions.get(node, (np.nan, np.nan)) for node in row[:2]] for row in self.rows])
        steps = ends[:, 1] - ends[:, 0]
        if not np.any(np.abs(ends) > [180, 90]):
            steps *= _METRES_PER_DEGREE
            steps[:, 0] *= np.cos(np.radians(ends[:, 0, 1]))
        with np.errstate(all="ignore"):
            metres = np.hypot(*steps.T) / self.doubted_lengths
        least, most = _KILOMETRES_OR_MILES
        if np.mean((least < metres) & (metres < most)) < 0.5:
            raise InputError(
                f"{self.path}: most links would take over {_LONGEST_USUAL_MINUTES} minutes, so length may be in "
                f"another unit than free_speed. {_STATE_UNITS} Or state long_length and speed in a config.csv."
            )


def read_links(path: Path, table: Table, beside: Mapping[str, Path], units: Units, encoding: str | None) -> Rows:
    """Read BPR links, with times in minutes. A link that cars cannot use is closed, and keeps its place."""
    columns = {key: column for key, names in _COLUMNS.items() if (column := table.find(*names)) is not None}
    if "time" not in columns and not {"length", "free_speed"} <= columns.keys():
        raise table.complaint("give each link's length and free_speed, or its free-flow minutes as vdf_fftt.")
    cells = dict.fromkeys(_COLUMNS, np.full(len(table), np.nan))
    cells |= dict(zip(columns, numbers_or_blanks(table, list(columns.values())).T))
    timed = ~np.isnan(cells["time"])
    from_osm = table.find("osm_way_id") is not None and np.mean(cells["length"] >= _LEAST_METRES) > 0.5
    if from_osm or not timed.all():
        units = _with_config(units, beside.get("config.csv"), encoding)
    if from_osm and units.length_unit in (None, "m"):
        units = replace(units, length_unit="m", capacity_per=units.capacity_per or "link")
    hours, reading = _hours_per_length_over_speed(units)
    with np.errstate(all="ignore"):
        times = np.where(timed, cells["time"], 60 * hours * cells["length"] / cells["free_speed"])
    lanes = 1.0 if units.capacity_per == "link" else np.nan_to_num(cells["lanes"], nan=1.0)
    capacities = np.where(np.isnan(cells["link_capacity"]), cells["capacity"] * lanes, cells["link_capacity"])
    closed = _closed(table, cells, times, capacities, _use_groups(beside.get("use_group.csv"), encoding))
    if np.any(cells["toll"] > 0):
        warn(f"{path}: the toll column is not used. Give tolls with the counts, in minutes.")
    directions = {name: table.labels(column) for column, name in enumerate(table.names) if tells_direction(name)}
    if not directions and "0" in map(plain_id, _labels_or_blanks(table, "dir_flag")):
        warn(f'{path}: a dir_flag of 0 may mean two-way, but links count as one-way. Add a column "directed".')
    links = Links(path)
    for row, (tail, head) in enumerate(node_pairs(table, (table.require(TAIL), table.require(HEAD)))):
        formula = {"free_flow_time": np.inf if closed[row] else times[row], "capacity": capacities[row]}
        formula |= {"b": cells["b"][row], "power": cells["power"][row]}
        marks = {} if closed[row] else {name: column[row] for name, column in directions.items()}
        links.add(table.lines[row], (tail, head, formula | marks))
    if units.length_unit is None and np.median(times[~closed & ~timed].tolist() or [0]) > _LONGEST_USUAL_MINUTES:
        links.doubted_lengths = cells["length"]
    links.ids = [] if (column := table.find("link_id")) is None else table.labels(column).tolist()
    reading = "" if timed.all() else reading
    links.notes = [f"Times are in minutes{reading}, and capacity is per {units.capacity_per or 'lane'}."]
    if closed.any():
        links.notes.append(f"{counted(int(closed.sum()), 'link')} not for cars.")
    return links


def is_gmns(table: Table) -> bool:
    return has(table.names, (TAIL,), (HEAD,)) and not has(table.names, ("latency", "latency_0", "from"))


def _labels_or_blanks(table: Table, name: str) -> Array:
    return np.full(len(table), "", object) if (column := table.find(name)) is None else table.names_in(column)


def _closed(table: Table, cells: dict[str, Array], times: Array, capacities: Array, groups: dict[str, str]) -> Array:
    """Mark the links that cars cannot use. Refuse one that they can, but whose time or capacity is missing."""
    uses = _labels_or_blanks(table, "allowed_uses")
    unknown: dict[str, None] = {}
    verdicts = {text: _allows_cars(text, groups, unknown) for text in dict.fromkeys(uses) if text}
    for_cars, stated = np.array([verdicts.get(text, True) is True for text in uses]), uses != ""
    if (doubtful := np.array([verdicts.get(text, True) is None for text in uses])).any():
        warn(
            f"{table.place(doubtful.argmax())}: {counted(int(doubtful.sum()), 'link')} closed, since these uses are "
            f'not known to be for cars: {listed(list(unknown))}. To open one, add "auto" to its allowed_uses, or to '
            "its group in use_group.csv."
        )
    shut = (cells["lanes"] == 0) | np.isinf(times)
    blank = np.isnan(times) & np.isnan(capacities) & ~stated & ~shut
    doubted = shut & for_cars & (stated | ((cells["free_speed"] == 0) & (cells["lanes"] != 0)))
    for rows, cause in ((doubted, "no lanes or no speed"), (blank, "neither a time nor a capacity")):
        if rows.any():
            warn(f"{table.place(rows.argmax())}: {counted(int(rows.sum()), 'link')} closed for having {cause}.")
    closed = ~for_cars | shut | blank
    lacking = {
        "length": np.isnan(times) & np.isnan(cells["length"]),
        "free_speed": np.isnan(times),
        "capacity": np.isnan(capacities) & (cells["b"] != 0),
    }
    for name, rows in lacking.items():
        if (rows := rows & ~closed).any():
            raise InputError(
                f"{table.place(rows.argmax())}: this link is open to cars, but has no {name}. "
                f"Fill it in{f', here and on {rows.sum() - 1:,} more' if rows.sum() > 1 else ''}."
            )
    return closed


def _allows_cars(uses: str, groups: dict[str, str], unknown: dict[str, None]) -> bool | None:
    """Say whether any of some uses is for cars. None means that only an ``unknown`` one could be."""
    verdicts = []
    strange: dict[str, None] = {}
    for use in filter(None, map(folded, re.split(r"[][,;|/+(){}'\"]", uses))):
        others = {name: members for name, members in groups.items() if name != use}  # A group may name itself.
        verdict = _allows_cars(groups[use], others, {}) if use in groups else None
        if verdict is None:
            verdict = _is_for_cars(use)
        if verdict is None:
            strange[use] = None
        verdicts.append(verdict)
    if True in verdicts:
        return True
    unknown |= strange
    return None if strange else False


def _is_for_cars(use: str) -> bool | None:
    """Judge a use by its words, as in private_car or walk-bike, or by its letters, as in cwb."""
    words = list(use) if re.fullmatch("[cwbt]+", use) else re.split("[_-]", use)
    if _NOT_CARS.fullmatch(use) or all(map(_NOT_CARS.fullmatch, words)):
        return False
    if (
        _CARS.fullmatch(use)
        or use in ("vehicle", "vehicles")
        or (any(map(_CARS.fullmatch, words)) and not any(map(_SPECIAL.fullmatch, words)))
    ):
        return True
    return None


def _use_groups(path: Path | None, encoding: str | None) -> dict[str, str]:
    if (table := _table_beside(path, ("use_group",), encoding)) is None:
        return {}
    return dict(zip(map(folded, table.labels(table.require("use_group"))), table.labels(table.require("uses"))))


def _table_beside(path: Path | None, headings: tuple[str, ...], encoding: str | None) -> Table | None:
    try:
        return None if path is None else read_table(path, lambda names: has(names, headings), encoding)
    except EmptyTable:  # The specification's templates have a header and no more.
        return None


def _with_config(units: Units, config: Path | None, encoding: str | None) -> Units:
    if (table := _table_beside(config, ("long_length", "speed"), encoding)) is None:
        return units

    def stated(name: str, spellings: dict[str, str]) -> Any:
        if not (text := _labels_or_blanks(table, name)[0]):
            return None
        for unit, spelling in spellings.items():
            if re.fullmatch(spelling, folded(text)):
                return unit
        raise InputError(f'{table.place(0)}: the unit "{text}" is unknown. Use {", ".join(spellings)}.')

    length = units.length_unit or stated("long_length", _LENGTH_SPELLINGS)
    return replace(units, length_unit=length, speed_unit=units.speed_unit or stated("speed", _SPEED_SPELLINGS))


def _hours_per_length_over_speed(units: Units) -> tuple[float, str]:
    """Return the factor, and the words that say how it was found."""
    length = units.length_unit or ("m" if units.speed_unit == "m/s" else None)
    if length is None:
        return 1.0, ", taking free_speed to be in units of length per hour"
    speed = units.speed_unit or _USUAL_SPEED_UNIT[length]
    speeds = f"speeds in {speed}" if units.speed_unit else f"speeds taken to be in {speed}"
    return _METRES[length] / _METRES_PER_HOUR[speed], f", from lengths in {length} and {speeds}"


def zone_nodes(table: Table, nodes: Array) -> tuple[dict[str, list[str]], list[str]]:
    """Return the nodes that stand for each zone, and the centroids, which no path passes through."""
    kinds, zones = _labels_or_blanks(table, "node_type"), _labels_or_blanks(table, "zone_id")
    centroids = {node for node, kind in zip(nodes, kinds) if folded(kind) == "centroid"}
    members: dict[str, list[str]] = {}
    for node, zone in zip(nodes, map(plain_id, zones)):
        members.setdefault(zone, []).append(node)
    members.pop("", None)
    chosen = {}
    for zone, inside in members.items():
        namesakes = [node for node in inside if plain_id(node) == zone]
        chosen[zone] = [node for node in inside if node in centroids] or namesakes or inside
    return chosen, sorted(centroids)
