"""From a graph or an edge list to links and their latencies."""

import difflib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError
from revpref.traffic.latencies import Beckmann

Edge = tuple[Hashable, Hashable, Mapping[str, Any]]
Terms = tuple[list[float], list[float], float]

LATENCY_KEYS = ("latency", "free_flow_time", "capacity", "b", "power")
_OTHER_SPELLINGS = {"alpha": "b", "beta": "power"}


def edges_of(graph: Any) -> list[Edge]:
    if hasattr(graph, "is_directed"):
        if not graph.is_directed():
            raise InputError("the graph must be directed. For two-way roads, pass graph.to_directed().")
        return list(graph.edges(data=True))
    try:
        return [(edge[0], edge[1], dict(edge[2]) if len(edge) > 2 else {}) for edge in graph]
    except (TypeError, ValueError, IndexError, KeyError):
        raise InputError("give a networkx DiGraph, or a list of (tail, head, attributes) links") from None


def latencies_of(edges: list[Edge]) -> Beckmann | Callable[[Array], Array]:
    """Return the links' latencies: as sums of powers, or as one function if any link's is a callable."""
    terms: list[Terms] = []
    custom: dict[int, Callable[[float], float]] = {}
    for link, (tail, head, attributes) in enumerate(edges):
        named = {str(key).lower(): value for key, value in attributes.items()}
        if callable(named.get("latency")):
            custom[link], named = named["latency"], {"latency": 0.0}
        try:
            terms.append(_terms(named))
        except InputError as error:
            raise InputError(f"link {tail}->{head}: {error}", "links", link) from None
    width = max(len(powers) for _, powers, _ in terms)
    coefficients = [row + [0.0] * (width - len(row)) for row, _, _ in terms]
    powers = [row + [0.0] * (width - len(row)) for _, row, _ in terms]
    function = Beckmann(coefficients, powers, [capacity for _, _, capacity in terms])

    def latency(flows: Array) -> Array:
        latencies = function.convex_gradient(flows)
        for link, own in custom.items():
            latencies[link] = own(float(flows[link]))
        return latencies

    return latency if custom else function


def _terms(attributes: dict[str, Any]) -> Terms:
    def number(key: str, default: float) -> float:
        value = float(vector(key, attributes.get(key, default), 1)[0])
        if value < 0:
            raise InputError(f"is {value:g}; give 0 or more", key)
        return value

    if "latency" in attributes:
        for key in sorted(attributes.keys() & {"free_flow_time", "b", "power"}):
            raise InputError(f"{key} belongs to the BPR formula, which latency replaces. Remove one.")
        coefficients = vector("latency", attributes["latency"])
        if coefficients.min() < 0:
            raise InputError("coefficients must be 0 or more, so that latency rises with flow", "latency")
        return coefficients.tolist(), np.arange(len(coefficients), dtype=float).tolist(), 1.0
    missing = [key for key in LATENCY_KEYS if key not in attributes]
    for key in sorted(attributes.keys() - LATENCY_KEYS) if missing != ["latency"] else ():
        for meant in [
            *(_OTHER_SPELLINGS[word] for word in _OTHER_SPELLINGS if word in key),
            *difflib.get_close_matches(key, missing, n=1, cutoff=0.8),
        ]:
            if meant in missing:
                raise InputError(f'unknown attribute "{key}". Did you mean "{meant}"?')
    if "free_flow_time" not in attributes:
        raise InputError(
            "no latency. Give free_flow_time and capacity, or latency [a, b] for a + b v (in a CSV, "
            "latency_0 and latency_1)."
        )
    time, b = number("free_flow_time", 0), number("b", 0.15)
    if b and "capacity" not in attributes:
        raise InputError("free_flow_time needs a capacity. For a constant time, give latency instead.")
    capacity = number("capacity", 1)
    if capacity == 0:
        raise InputError("is 0; give a positive number, or remove the link", "capacity")
    return [time, time * b], [0.0, number("power", 4)], capacity
