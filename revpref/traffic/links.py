"""From a graph or an edge list to one-way links and their latencies."""

import difflib
import functools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, suggest, warn
from revpref.support.labels import in_order
from revpref.traffic.latencies import Beckmann

Edge = tuple[Hashable, Hashable, Mapping[str, Any]]
Terms = tuple[list[float], list[float], float]
"""A link's coefficients, their powers, and its capacity."""
LATENCY_KEYS = ("latency", "free_flow_time", "capacity", "b", "power")
_OTHER_SPELLINGS = {"alpha": "b", "beta": "power"}
_FORWARD, _BOTH, _BACKWARD = 1, 0, -1
_AS_WRITTEN = "Such links count as one-way, as written. For a two-way road, list both directions."
_YES, _NO = ("1", "true", "yes", "y", "t"), ("0", "false", "no", "n", "f")
_WORDS = {
    **dict.fromkeys(("oneway", "forward", "ab", "ft"), _FORWARD),
    **dict.fromkeys(("twoway", "both", "bidirectional", "b"), _BOTH),
    **dict.fromkeys(("-1", "reverse", "backward", "ba", "tf"), _BACKWARD),
}
_ONE_WAY = _WORDS | dict.fromkeys(_YES, _FORWARD) | dict.fromkeys(_NO, _BOTH)
_TWO_WAY = _WORDS | dict.fromkeys(_YES, _BOTH) | dict.fromkeys(_NO, _FORWARD)
_MEANINGS = {
    **dict.fromkeys(("direction", "dir"), _WORDS | {"1": _FORWARD, "0": _BOTH}),
    **dict.fromkeys(("oneway", "isoneway", "directed"), _ONE_WAY),
    **dict.fromkeys(("twoway", "istwoway", "bidirectional", "undirected", "bothways"), _TWO_WAY),
}


def edges_of(graph: Any) -> list[Edge]:
    """Return the one-way links of a networkx graph or a list, with attribute names in lower case."""
    defaults: Mapping[Hashable, Any] = {}
    if hasattr(graph, "is_directed"):
        if not graph.is_directed():
            raise InputError("the graph must be directed. For two-way roads, pass graph.to_directed().")
        # Where networkx keeps the defaults of a GraphML or GEXF file.
        graph, defaults = graph.edges(data=True), graph.graph.get("edge_default", {})
    try:
        usual = _lower_keys(defaults)
        edges: list[Edge] = [
            (edge[0], edge[1], usual | _lower_keys(edge[2] if len(edge) > 2 else {})) for edge in graph
        ]
    except (TypeError, ValueError, IndexError, KeyError):
        raise InputError("give a networkx DiGraph, or a list of (tail, head, attributes) links") from None
    return one_way_links(edges)


def positions_of(graph: Any) -> dict[Hashable, Any] | None:
    """Return where a networkx graph draws its nodes, if each has ``x`` and ``y``, or ``pos``."""
    nodes = dict(graph.nodes(data=True)) if hasattr(graph, "is_directed") else {}
    try:
        return {node: vector("pos", data.get("pos", [data.get("x"), data.get("y")]), 2) for node, data in nodes.items()}
    except InputError:
        return None


def _lower_keys(attributes: Any) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in dict(attributes).items()}


def link_mask(name: str, given: Any, links: Sequence[str]) -> Array:
    """Mark some links, which are given by name, as (tail, head), or as True and False per link."""
    if hasattr(given, "iloc") and given.dtype == bool:
        given = in_order(name, given, links)
    entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        mask = vector(name, entries, len(links)) > 0
    else:
        wanted = ["->".join(map(str, entry)) if isinstance(entry, tuple | list) else str(entry) for entry in entries]
        if unknown := sorted(set(wanted).difference(links)):
            raise InputError(f'there is no link "{unknown[0]}". {suggest(unknown[0], links)}', name)
        mask = np.isin(links, wanted)
    if not mask.any():
        raise InputError("no link has a counter, so nothing would be seen. Name at least one.", name)
    return mask


def closed_links(edges: list[Edge]) -> list[int]:
    """Return the positions of the links whose time is infinite, which no one can use."""
    return [link for link, edge in enumerate(edges) if _is_closed(edge[2])]


def _is_closed(attributes: Mapping[str, Any]) -> bool:
    time = attributes.get("latency", attributes.get("free_flow_time"))
    if isinstance(time, list | tuple | np.ndarray) and np.size(time):
        time = np.ravel(np.array(time, object))[0]
    return time == math.inf if isinstance(time, float) else str(time).strip().lower() in ("inf", "infinity")


@dataclass(frozen=True)
class _MixedLatencies:
    """Sums of powers, except on the links that have a function of their own."""

    powers: Beckmann
    callables: dict[int, Callable[[float], float]]

    def __call__(self, flows: Array) -> Array:
        latencies = self.powers.convex_gradient(flows)
        for link, latency in self.callables.items():
            latencies[link] = latency(float(flows[link]))
        return latencies


def latencies_of(edges: list[Edge]) -> Beckmann | Callable[[Array], Array]:
    """Return the links' latencies: as sums of powers, or as one function if any link's is a callable."""
    terms: list[Terms] = []
    callables: dict[int, Callable[[float], float]] = {}
    for link, (tail, head, attributes) in enumerate(edges):
        if callable(attributes.get("latency")):
            callables[link] = attributes["latency"]
        try:
            terms.append(([0.0], [0.0], 1.0) if link in callables or _is_closed(attributes) else _terms(attributes))
        except InputError as error:
            raise InputError(f"link {tail}->{head}: {error}", "links", link) from None
    width = max(len(powers) for _, powers, _ in terms)
    coefficients = [row + [0.0] * (width - len(row)) for row, _, _ in terms]
    powers = [row + [0.0] * (width - len(row)) for _, row, _ in terms]
    function = Beckmann(coefficients, powers, [capacity for _, _, capacity in terms])
    return _MixedLatencies(function, callables) if callables else function


def _is_blank(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def _terms(attributes: Mapping[str, Any]) -> Terms:
    given = {key: attributes[key] for key in LATENCY_KEYS if not _is_blank(attributes.get(key))}
    if "latency" in given:
        return _polynomial_terms(given)
    if slip := _misspelling(frozenset(attributes)):
        raise InputError(f'unknown attribute "{slip[0]}". Did you mean "{slip[1]}"?')
    return _bpr_terms(given)


def _polynomial_terms(given: dict[str, Any]) -> Terms:
    if clashing := sorted(given.keys() & {"free_flow_time", "b", "power"}):
        raise InputError(f"{clashing[0]} belongs to the BPR formula, which latency replaces. Remove one.")
    latency = given["latency"]
    if isinstance(latency, str):  # GraphML has no lists. A comma without a space may be a decimal mark.
        latency = re.split(r",?\s+", latency.strip("[] "))
    coefficients = vector("latency", latency)
    if coefficients.min() < 0:
        raise InputError("coefficients must be 0 or more, so that latency rises with flow", "latency")
    return coefficients.tolist(), np.arange(len(coefficients), dtype=float).tolist(), 1.0


def _bpr_terms(given: dict[str, Any]) -> Terms:
    def number(key: str, default: float) -> float:
        value = given.get(key, default)
        if not (isinstance(value, float) and math.isfinite(value)):  # A file's numbers need no more checks.
            value = float(vector(key, value, 1, infinite=key == "capacity")[0])
        if value < 0:
            raise InputError(f"is {value:g}; give 0 or more", key)
        return value

    if "free_flow_time" not in given:
        raise InputError(
            "no latency. Give free_flow_time and capacity, or latency [a, b] for a + b v (in a CSV, "
            "latency_0 and latency_1)."
        )
    time = number("free_flow_time", default=0)
    b, power = number("b", default=0.15), number("power", default=4)
    capacity = number("capacity", default=1)
    if b and "capacity" not in given:
        raise InputError("free_flow_time needs a capacity. For a constant time, give latency instead.")
    if 0 < capacity < math.inf:
        return [time, time * b], [0.0, power], capacity
    if capacity == 0 and time * b * power > 0:
        raise InputError("is 0; give a positive number, or close the link by a free_flow_time of inf", "capacity")
    return [time, time * b if power == 0 else 0.0], [0.0, power], 1.0


@functools.lru_cache(maxsize=256)
def _misspelling(keys: frozenset[str]) -> tuple[str, str] | None:
    """Return an attribute that looks like a slip for one that is missing, and that one."""
    missing = [key for key in LATENCY_KEYS if key not in keys]
    if missing == ["latency"]:
        return None
    for key in sorted(keys.difference(LATENCY_KEYS)):
        synonyms = [meant for word, meant in _OTHER_SPELLINGS.items() if word in key and meant in missing]
        if close := synonyms or difflib.get_close_matches(key, missing, n=1, cutoff=0.8):
            return key, close[0]
    return None


def _plain(text: object) -> str:
    word = str(text).strip().lower().removesuffix(".0")
    return word if word == "-1" else word.replace("_", "").replace("-", "").replace(" ", "")


def tells_direction(name: str) -> bool:
    """Say whether a column or attribute of this name says which way a link runs."""
    return _plain(name) in _MEANINGS


def one_way_links(edges: list[Edge]) -> list[Edge]:
    """Turn reversed links round, and add the way back of two-way links after all the others."""
    keys = [key for key in dict.fromkeys(key for edge in edges for key in edge[2]) if tells_direction(key)]
    if not keys:
        return edges
    doubts: dict[str, str] = {}
    ways = [_way(edge, keys, doubts) for edge in edges]
    listed = {edge[:2]: (edge, way) for edge, way in zip(edges, ways) if not _is_closed(edge[2])}
    links: list[Edge] = []
    ways_back: list[Edge] = []
    for edge, way in zip(edges, ways):
        tail, head, attributes = edge
        rest = {key: value for key, value in attributes.items() if key not in keys}
        other, opposite = listed.get((head, tail), (None, None))
        if other is not None and way != _FORWARD and tail != head:
            if way == _BOTH and _is_another_road(edge, other, keys, doubts):
                opposite = None
            elif way != opposite:
                doubt = f"{tail}->{head} is marked as two-way or reversed, but {head}->{tail} is listed"
                doubts.setdefault("listed", f"{doubt}. {_AS_WRITTEN}")
        turned = way == _BACKWARD and opposite in (None, _BACKWARD)
        links.append((head, tail, rest) if turned else (tail, head, rest))
        if way == _BOTH and opposite is None:
            ways_back.append((head, tail, rest))
    for doubt in doubts.values():
        warn(doubt)
    return links + ways_back


def _is_another_road(edge: Edge, opposite: Edge, keys: list[str], doubts: dict[str, str]) -> bool:
    """Tell a second road between the ends of a two-way link from that link's own way back.

    Exports from OpenStreetMap mark a street as two-way and also list both ways. In GMNS each row is a road.
    """
    alike = all(str(edge[2].get(key)) == str(opposite[2].get(key)) for key in LATENCY_KEYS)
    both = f"{edge[0]}->{edge[1]} is marked as two-way, and {edge[1]}->{edge[0]} is listed too"
    if any(_plain(key) in ("directed", "undirected") for key in keys):
        if alike:
            doubts.setdefault("alike", f"{both}. They count as two roads. If they are one, mark both as one-way.")
        return True
    if any(_plain(key) in ("oneway", "isoneway") for key in keys):
        if not alike:
            doubts.setdefault("listed", f"{both}, with another latency. {_AS_WRITTEN}")
        return False
    return not alike


def _way(edge: Edge, keys: list[str], doubts: dict[str, str]) -> int:
    tail, head, attributes = edge
    marks = {key: attributes[key] for key in keys if _plain(attributes.get(key)) not in ("", "none", "nan")}
    ways = {_MEANINGS[_plain(key)].get(_plain(mark)) for key, mark in marks.items()}
    if len(known := ways - {None}) == 1:
        return known.pop() or _BOTH
    if marks:
        shown = " and ".join(f'{key} "{mark}"' for key, mark in marks.items())
        doubts.setdefault(
            "unknown", f"link {tail}->{head} has {shown}, which does not say whether it is two-way. {_AS_WRITTEN}"
        )
    return _FORWARD
