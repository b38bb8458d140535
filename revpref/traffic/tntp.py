"""The TNTP format of the Transportation Networks for Research collection."""

import math
import re

from revpref.support.errors import InputError, warn
from revpref.support.files import PathLike, read_text
from revpref.traffic.rows import Rows

_COLUMNS = ("init node", "term node", "capacity", "length", "free flow time", "B", "power")
_USUAL_TOLL_COLUMN = 8  # After the speed limit.
_TAG = re.compile(r"<([^>]*)>(.*)")
_ORIGIN = re.compile(r"origin\b\s*(\S*)(.*)", re.IGNORECASE)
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
_FACTORS = {"TOLL FACTOR": "toll_weight", "DISTANCE FACTOR": "distance_weight"}


def _sections(path: PathLike) -> tuple[dict[str, tuple[int, str]], list[tuple[int, str]]]:
    """Return the line and first word of each tag in the metadata, and the numbered lines that follow it."""
    tags: dict[str, tuple[int, str]] = {}
    body: list[tuple[int, str]] = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if tag := _TAG.match(text.strip()):
            name = " ".join(tag[1].upper().split())
            tags[name] = line, (tag[2].split() or [""])[0]
            if name == "END OF METADATA":
                body.clear()  # Anything above was a title.
        elif text.strip(" \t;\x1a"):
            body.append((line, text))
    return tags, body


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
    has_origins = any(_ORIGIN.match(text.strip()) for _, text in body[:50])
    if has_origins or ("TOTAL OD FLOW" in tags and "NUMBER OF LINKS" not in tags):
        raise InputError(f"{path}: this is a trips file, not a network. Give the network file first.")
    network = Rows(path, factors=_factors(path, tags))
    header, width = "", 0
    for line, text in body:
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


def read_trips(path: PathLike) -> Rows:
    tags, body = _sections(path)
    trips, origin = Rows(path, factors=_factors(path, tags)), None
    for line, text in body:
        text = text.split("~")[0].strip()
        if start := _ORIGIN.match(text):
            origin, text = _whole(path, line, "the origin", start[1].rstrip(":;")), start[2]
        if origin is None and not _TRIP.match(text):
            continue
        if origin is None or (leftover := _TRIP.sub("", text).strip("; \t")):
            fault = "trips before any Origin line" if origin is None else f'"{leftover:.30}"'
            raise InputError(f'{path}:{line}: found {fault}; write "Origin 1", then "destination : trips;".')
        for destination, amount in _TRIP.findall(text):
            node = _whole(path, line, "a destination", destination)
            trips.add(line, (origin, node, _number(path, line, "a number of trips", amount)))
    if origin is None:
        if "NUMBER OF LINKS" in tags:
            raise InputError(f"{path}: this is a network file, not a trips file.")
        raise InputError(f'{path}: this is not a trips file: no line starts with "Origin".')
    if "TOTAL OD FLOW" in tags:
        line, text = tags["TOTAL OD FLOW"]
        stated = _number(path, line, "the total", text)
        total = sum(amount for _, _, amount in trips.rows)
        if abs(stated - total) > 0.01 * stated + 0.5:
            warn(f"{path}:{line}: the file promises {stated:g} trips but holds {total:g}. Was it cut short?")
    return trips


def read_nodes(path: PathLike) -> dict[str, tuple[float, float]] | None:
    """Return the positions in a node file, whose header is optional; or None if its rows are not in that format."""
    body = [(line, text.split("~")[0]) for line, text in _sections(path)[1]]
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
