"""The TNTP format of the Transportation Networks for Research collection."""

import functools
import math
import re

import numpy as np

from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.support.files import PathLike, read_text
from revpref.traffic.rows import Rows
from revpref.traffic.trips import TripColumns

_COLUMNS = ("init node", "term node", "capacity", "length", "free flow time", "B", "power")
_USUAL_TOLL_COLUMN = 8  # After the speed limit.
_TAG = re.compile(r"<([^>]*)>(.*)")
_ORIGIN = re.compile(r"\n[^\S\n]*+origin\b[^\S\n]*+(\S*)", re.IGNORECASE)
_TRIP = re.compile(r"(?<![^\s:;])([^\s:;]++)\s*+:\s*+([^\s:;]+)")
_HEADER_WORDS = re.compile(
    r"init|term|tail|head|from|to|nodes?|cap(acity)?|len(gth)?|free|flow|time|fftt?|b|alpha|power|speed|limit|toll|link|type"
)
_NODE_ROW = re.compile(r"\s*+\d[\d.]*+(\s++[-+]?[\d.][\d.eE+-]*+){2,}+[\s;]*+")
NODE_COLUMNS = (
    ("node", "node_id", "nodeid"),
    ("x", "x_coord", "xcoord", "lon", "longitude"),
    ("y", "y_coord", "ycoord", "lat", "latitude"),
)
_HOW_TO_WRITE = 'write "Origin 1", then "destination : trips;".'
_FACTORS = {"TOLL FACTOR": "toll_weight", "DISTANCE FACTOR": "distance_weight"}


def _sections(path: PathLike) -> tuple[dict[str, tuple[int, str]], str]:
    """Return the line and first word of each tag in the metadata, and the text with the metadata's lines emptied."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n").replace("\x1a", " ") + "\n"
    end_of_tags = text.index("\n", text.rfind("<") + 1)
    lines = text[:end_of_tags].split("\n")
    tags: dict[str, tuple[int, str]] = {}
    for index, line in enumerate(lines):
        if tag := _TAG.match(line.strip()):
            name = " ".join(tag[1].upper().split())
            tags[name] = index + 1, (tag[2].split() or [""])[0]
            first = 0 if name == "END OF METADATA" else index  # Anything above that was a title.
            lines[first : index + 1] = [""] * (index + 1 - first)
    return tags, "\n".join(lines) + text[end_of_tags:]


def _numbered(text: str, first: int = 1) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(text.split("\n"), first) if line.strip(" \t;")]


def _factors(path: PathLike, tags: dict[str, tuple[int, str]]) -> dict[str, tuple[int, float]]:
    stated = [(tag, line, text) for tag, (line, text) in tags.items() if tag in _FACTORS and text]
    return {_FACTORS[tag]: (line, _number(path, line, tag, text)) for tag, line, text in stated}


def _number(path: PathLike, line: int, what: str, text: str, *, infinite: bool = False) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) or (infinite and value > 0)):
        shown = f'"{text}"' if text else "blank"
        raise InputError(f"{path}:{line}: {what} is {shown}; give a finite number, with a decimal point if any.")
    return value


def _whole(path: PathLike, line: int, what: str, text: str) -> int:
    if text.isdecimal():
        return int(text)
    value = _number(path, line, what, text)
    if not value.is_integer():
        raise InputError(f"{path}:{line}: {what} is {text}; give a whole number.")
    return int(value)


def _is_header(text: str) -> bool:
    """Tell the line that names the columns from a comment that merely mentions some."""
    words = re.findall(r"[a-z]+", re.sub(r"\([^()]*\)", "", text.lower()))
    if "power" not in words:
        return False
    leading = words[: words.index("power")]
    known = sum(bool(_HEADER_WORDS.fullmatch(word)) for word in leading)
    return len(text.strip("~ \t;").split("\t")) >= len(_COLUMNS) - 1 or known >= max(3, 0.6 * len(leading))


@functools.lru_cache(maxsize=16)
def _toll_column(header: str, width: int) -> int | None:
    """Find the toll among the columns after the standard seven. A header may omit an earlier name."""
    names = header.lower().strip("~ \t;")
    if "power" not in names:
        return _USUAL_TOLL_COLUMN if width > _USUAL_TOLL_COLUMN else None
    later = names.split("power", 1)[1].replace("speed limit", "speed")
    extras = filter(str.strip, later.split("\t" if "\t" in later else None))
    return next((k for k, name in enumerate(extras, len(_COLUMNS)) if "toll" in name and k < width), None)


def read_network(path: PathLike) -> Rows:
    tags, body = _sections(path)
    rows = _numbered(body)
    has_origins = any(_ORIGIN.match("\n" + text) for _, text in rows[:50])
    if has_origins or ("TOTAL OD FLOW" in tags and "NUMBER OF LINKS" not in tags):
        raise InputError(f"{path}: this is a trips file, not a network. Give the network file first.")
    network = Rows(path, factors=_factors(path, tags))
    header, width = "", 0
    for line, text in rows:
        text = text.strip().rstrip(";").rstrip()
        if text.startswith("~") or (not network.rows and not re.match(r"[\d.+]+\s+[\d.+]+\s", text)):
            if not network.rows and _is_header(text):
                header = text
                if re.search(r"time.*length|length.*capacity", header[:500], re.IGNORECASE):
                    raise InputError(f"{path}:{line}: the columns must come in the order {', '.join(_COLUMNS)}.")
            continue
        cells = text.split("~")[0].replace(";", " ").split()
        tabbed = [cell.strip() for cell in text.split("\t")]
        width = width or len(cells)
        needed = max(len(_COLUMNS), width)
        # Tabs may also pad columns, so an empty cell is a blank field only where a value is missing.
        if "" in tabbed and (len(cells) < needed or len(tabbed) == len(header.strip("~ \t").split("\t"))):
            cells = tabbed
        if len(cells) < needed:
            raise InputError(
                f"{path}:{line}: a link needs {needed} fields ({', '.join(_COLUMNS)}, ...), but this has {len(cells)}."
            )
        if len(cells) > width and "" not in cells:
            raise InputError(
                f"{path}:{line}: this link has {len(cells)} fields, but the one on line {network.lines[0]} has "
                f"{width}. One of them has a blank or an extra field."
            )
        tail, head = (_whole(path, line, what, cell) for what, cell in zip(_COLUMNS[:2], cells))
        capacity, time = (_number(path, line, _COLUMNS[k], cells[k], infinite=True) for k in (2, 4))
        length = _number(path, line, "length", cells[3], infinite=time == math.inf)
        b, power = (_number(path, line, _COLUMNS[k], cells[k]) if cells[k] else None for k in (5, 6))
        network.add(line, (tail, head, {"free_flow_time": time, "capacity": capacity, "b": b, "power": power}))
        network.lengths.append(length if time < math.inf else 0.0)
        toll = _toll_column(header, len(cells))
        network.tolls.append(math.nan if toll is None else _number(path, line, "toll", cells[toll]))
    stated = {
        name: _whole(path, line, name, text)
        for name, (line, text) in tags.items()
        if name in ("NUMBER OF LINKS", "FIRST THRU NODE")
    }
    if len(network.rows) < stated.get("NUMBER OF LINKS", 0):
        raise InputError(
            f"{path}:{tags['NUMBER OF LINKS'][0]}: the file promises {stated['NUMBER OF LINKS']} links but holds "
            f"{len(network.rows)}. If it was not cut short, correct this line."
        )
    nodes = {node for tail, head, _ in network.rows for node in (tail, head)}
    network.zones = sorted(node for node in nodes if node < stated.get("FIRST THRU NODE", 0))
    return network


def _plain_trips(text: str) -> tuple[Array, Array] | None:
    """Read all of an origin's trips at once, unless something in them needs a closer look."""
    entries = text.replace("\n", " ").strip("; \t").split(";")
    if not entries[0]:
        return None
    try:
        destinations, amounts = np.loadtxt(entries, "f8,f8", comments=None, delimiter=":", ndmin=1, unpack=True)
    except ValueError:
        return None
    with np.errstate(invalid="ignore"):
        nodes = destinations.astype(np.int32)  # Asked for integers, older versions of numpy would read 2.5 as 2.
    return (nodes, amounts) if np.isfinite(amounts).all() and np.array_equal(nodes, destinations) else None


def _checked_trips(path: PathLike, first_line: int, trips: str) -> tuple[Array, Array]:
    destinations, amounts = [], []
    for line, text in _numbered(trips, first_line):
        if leftover := _TRIP.sub("", text).strip("; \t"):
            raise InputError(f'{path}:{line}: found "{leftover:.30}"; {_HOW_TO_WRITE}')
        for destination, amount in _TRIP.findall(text):
            destinations.append(_whole(path, line, "a destination", destination))
            amounts.append(_number(path, line, "a number of trips", amount))
    return np.array(destinations, object), np.array(amounts)


def _line_of_each_trip(first_line: int, trips: str) -> Array:
    characters = np.frombuffer(trips.encode(), np.uint8)
    return first_line + np.searchsorted(np.flatnonzero(characters == ord("\n")), np.flatnonzero(characters == ord(":")))


def read_trips(path: PathLike) -> Rows:
    tags, body = _sections(path)
    columns = TripColumns([], [], [])
    trips = Rows(path, columns, factors=_factors(path, tags))
    preamble, *parts = _ORIGIN.split("\n" + re.sub("~.*", "", body))
    for line, text in _numbered(preamble, 0):
        if _TRIP.match(text.strip()):
            raise InputError(f"{path}:{line}: found trips before any Origin line; {_HOW_TO_WRITE}")
    if not parts:
        if "NUMBER OF LINKS" in tags:
            raise InputError(f"{path}: this is a network file, not a trips file.")
        raise InputError(f'{path}: this is not a trips file: no line starts with "Origin".')
    line = preamble.count("\n") + 1
    for name, text in zip(parts[::2], parts[1::2]):
        origin = _whole(path, line, "the origin", name.rstrip(":;"))
        destinations, amounts = _plain_trips(text) or _checked_trips(path, line, text)
        made = amounts != 0
        columns.origins.extend([origin] * int(made.sum()))
        columns.destinations.extend(destinations[made].tolist())
        columns.amounts.extend(amounts[made].tolist())
        trips.lines += _line_of_each_trip(line, text)[made].tolist()
        line += text.count("\n") + 1
    if "TOTAL OD FLOW" in tags:
        line, text = tags["TOTAL OD FLOW"]
        stated = _number(path, line, "the total", text)
        total = sum(columns.amounts)
        if abs(stated - total) > 0.01 * stated + 0.5:
            warn(f"{path}:{line}: the file promises {stated:g} trips but holds {total:g}. Was it cut short?")
    return trips


def read_nodes(path: PathLike) -> dict[str, tuple[float, float]] | None:
    """Return the positions in a node file, whose header is optional; or None if its rows are not in that format."""
    body = [(line, text.split("~")[0]) for line, text in _numbered(_sections(path)[1])]
    rows = [(line, text) for line, text in body if text.strip()]
    first = next((k for k, (_, text) in enumerate(rows) if _NODE_ROW.fullmatch(text)), None)
    if first is None:
        return None
    names = rows[first - 1][1].lower().split() if first else []
    named = [names.index(name) for spellings in NODE_COLUMNS for name in spellings if name in names]
    node, x, y = named if len(named) == 3 else (0, 1, 2)
    positions = {}
    for line, text in rows[first:]:
        cells = [*text.replace(";", " ").split(), *[""] * max(node, x, y)]
        place = _number(path, line, "x", cells[x]), _number(path, line, "y", cells[y])
        positions[str(_whole(path, line, "the node", cells[node]))] = place
    return positions
