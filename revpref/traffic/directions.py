"""Links that are marked as two-way or reversed, in the manner of OpenStreetMap, GMNS and AequilibraE."""

from collections.abc import Hashable, Mapping
from typing import Any

from revpref.support.errors import warn

Edge = tuple[Hashable, Hashable, Mapping[str, Any]]

_FORWARD, _BOTH, _BACKWARD = 1, 0, -1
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


def _plain(text: object) -> str:
    word = str(text).strip().lower().removesuffix(".0")
    return word if word == "-1" else word.replace("_", "").replace("-", "").replace(" ", "")


def tells_direction(name: str) -> bool:
    """Say whether a column or attribute of this name says which way a link runs."""
    return _plain(name) in _MEANINGS


def one_way_links(edges: list[Edge]) -> list[Edge]:
    """Turn reversed links round, and add the way back of two-way links after all the others.

    Exports from OpenStreetMap mark a street as two-way and also list both ways, so a listed way back is never added.
    """
    keys = [key for key in dict.fromkeys(key for edge in edges for key in edge[2]) if tells_direction(key)]
    if not keys:
        return edges
    doubts: dict[str, str] = {}
    ways = [_way(edge, keys, doubts) for edge in edges]
    listed = {edge[:2]: way for edge, way in zip(edges, ways)}
    links: list[Edge] = []
    ways_back: list[Edge] = []
    for (tail, head, attributes), way in zip(edges, ways):
        rest = {key: value for key, value in attributes.items() if key not in keys}
        opposite = listed.get((head, tail))
        if opposite is not None and way not in (_FORWARD, opposite):
            doubts.setdefault(
                "listed", f"{tail}->{head} is marked as two-way or reversed, but {head}->{tail} is listed"
            )
        turned = way == _BACKWARD and opposite in (None, _BACKWARD)
        links.append((head, tail, rest) if turned else (tail, head, rest))
        if way == _BOTH and opposite is None:
            ways_back.append((head, tail, rest))
    for doubt in doubts.values():
        warn(f"{doubt}. Such links count as one-way, as written. For a two-way road, list both directions.")
    return links + ways_back


def _way(edge: Edge, keys: list[str], doubts: dict[str, str]) -> int:
    tail, head, attributes = edge
    marks = {key: attributes[key] for key in keys if _plain(attributes.get(key)) not in ("", "none", "nan")}
    ways = {_MEANINGS[_plain(key)].get(_plain(mark)) for key, mark in marks.items()}
    if len(known := ways - {None}) == 1:
        return known.pop() or _BOTH
    if marks:
        shown = " and ".join(f'{key} "{mark}"' for key, mark in marks.items())
        doubts.setdefault("unknown", f"link {tail}->{head} has {shown}, which does not say whether it is two-way")
    return _FORWARD
