"""Maps of a road network: flows, changes in flow, tolls and counters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from revpref.pages.drawing import COLOURS, house_style, panels
from revpref.support.arrays import Array

_NAMED_NODES, _LABELLED_LINKS, _ARROWED_LINKS = 40, 12, 30
_FAINT = "#C9CDD2"
_MANY_LINKS = 200
_INCHES, _LARGE_INCHES = 5.2, 8.0
_THINNEST = 0.4  # In points.
_LEAST_PLACED = 0.9  # The share of nodes that must have positions, for those to be used.
_PIVOTS = 50
_MOST_REFINED_NODES, _REFINEMENTS = 2000, 40


@dataclass(frozen=True, kw_only=True)
class RoadMap:
    links: Sequence[Sequence[Any]]
    positions: Mapping[Any, Sequence[float]]
    flows: Array
    tolls: Array
    changes: Array | None = None
    """The flows less those without tolls."""
    counted: Array | None = None
    title: str = ""


@house_style()
def draw_maps(maps: Sequence[RoadMap]) -> Any:
    """Return a figure with a row per map: flows and counters and, if there are tolls, those and their effect."""
    tolled = any(road_map.tolls.any() for road_map in maps)
    columns = 1 + tolled + (tolled and all(road_map.changes is not None for road_map in maps))
    inches = _INCHES if len(maps[0].links) <= _MANY_LINKS else _LARGE_INCHES
    figure, grid = panels(len(maps), columns, (inches, inches))
    for road_map, row in zip(maps, grid):
        streets = _Streets(road_map, inches)
        streets.draw(row[0], road_map.flows, f"{road_map.title:.30}: flow" if road_map.title else "flow", "Blues")
        if road_map.counted is not None and road_map.counted.any() and not road_map.counted.all():
            streets.mark(row[0], road_map.counted, "counter", "o", COLOURS[1])
        if columns > 1:
            streets.draw(row[1], road_map.tolls, "toll", "Purples")
        if columns > 2 and road_map.changes is not None:
            streets.draw(row[2], road_map.changes, "change in flow", "RdBu_r")
            if np.count_nonzero(road_map.tolls) <= len(road_map.tolls) / 4:
                streets.mark(row[2], road_map.tolls != 0, "toll", "D", "#000000")
    return figure


def sketched_maps(sketches: list[dict[str, Any]]) -> Any:
    """Draw a study's last rounds. Sketches from earlier versions lack the changes and the counters."""
    maps = []
    for sketch in sketches:
        layers: Any = {key: np.array(sketch[key]) for key in ("flows", "tolls", "changes", "counted") if key in sketch}
        maps.append(RoadMap(links=sketch["links"], positions=sketch["positions"], title=sketch["principal"], **layers))
    return draw_maps(maps) if maps else None


class _Streets:
    """Each link lies to the right of its direction of travel, so that both ways of a street show."""

    def __init__(self, road_map: RoadMap, inches: float) -> None:
        links = [tuple(link) for link in road_map.links]
        self.places = _node_places(links, road_map.positions)
        self.ends = np.array([[self.places[node] for node in link] for link in links], float)
        along = self.ends[:, 1] - self.ends[:, 0]
        lengths = np.linalg.norm(along, axis=1, keepdims=True)
        self.point = (np.ptp(self.ends.reshape(-1, 2), axis=0).max() or 1) / (0.8 * 72 * inches)
        self.right = along[:, ::-1] * [1, -1] / np.maximum(lengths, 1e-300)
        self.widest = float(np.clip(0.25 * np.median(lengths) / self.point, 2.5, 6))
        pairs, earlier = set(links), Counter[tuple[Any, ...]]()
        self.lanes = np.zeros(len(links))
        for place, link in enumerate(links):
            self.lanes[place] = (link[::-1] in pairs) + 3 * earlier[link]
            earlier[link] += 1

    def _shifted(self, widths: Array | float) -> Array:
        offsets = np.where(self.lanes > 1, self.lanes * self.widest / 2, self.lanes * (widths + 0.3) / 2)
        return self.ends + (self.point * offsets[:, None] * self.right)[:, None]

    def draw(self, axes: Any, values: Array, label: str, colours: str) -> None:
        """Width and colour both show the value. The largest are drawn last, over a faint copy of the network."""
        from matplotlib import colormaps
        from matplotlib.collections import LineCollection
        from matplotlib.colors import ListedColormap

        sizes, signed = np.abs(values), colours == "RdBu_r" or values.min() < 0
        # A few extreme links must not wash out the thousands of others.
        top = (np.quantile(sizes[sizes > 0], 0.99) if np.count_nonzero(sizes) > _MANY_LINKS else sizes.max()) or 1.0
        widths = _THINNEST + (self.widest - _THINNEST) * np.minimum(sizes / top, 1)
        shades = colormaps["RdBu_r"] if signed else ListedColormap(colormaps[colours](np.linspace(0.3, 1, 128)))
        order = np.argsort(sizes)[np.sum(sizes <= 0.01 * top) :]
        ends = self._shifted(widths)
        axes.add_collection(LineCollection(list(self._shifted(_THINNEST)), linewidths=_THINNEST, colors=_FAINT))
        lines = LineCollection(list(ends[order]), linewidths=widths[order], array=values[order], cmap=shades)
        lines.set_clim(-top if signed else 0, top)
        extend = "neither" if sizes.max() <= top else "both" if signed else "max"
        axes.figure.colorbar(axes.add_collection(lines), ax=axes, shrink=0.6, extend=extend)
        self._annotate(axes, ends, np.where(sizes > 1e-6 * top, values, 0))
        axes.autoscale()
        axes.margins(0.06)
        axes.set(title=label, aspect="equal")
        axes.axis("off")

    def _annotate(self, axes: Any, ends: Array, values: Array) -> None:
        bubble = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": "#555555", "linewidth": 0.6}
        plate = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        arrow = {"arrowstyle": "-|>", "facecolor": "white", "linewidth": 0.5, "mutation_scale": 12}
        if len(self.places) <= _NAMED_NODES:
            for node, place in self.places.items():
                axes.text(*place, str(node)[:12], ha="center", va="center", fontsize=7, bbox=bubble)
        if len(values) <= _LABELLED_LINKS:
            for (start, end), value in zip(ends, values):
                axes.annotate(f"{value:,.4g}", 0.65 * start + 0.35 * end, ha="center", bbox=plate)
        if len(values) <= _ARROWED_LINKS:
            for start, end in ends:
                axes.annotate("", 0.25 * start + 0.75 * end, 0.35 * start + 0.65 * end, arrowprops=arrow)

    def mark(self, axes: Any, chosen: Array, label: str, marker: str, colour: str) -> None:
        middles = self._shifted(self.widest)[chosen].mean(axis=1)
        size = 22 if len(self.ends) <= _MANY_LINKS or chosen.sum() <= 40 else 6
        outline = {"edgecolors": "white", "linewidths": 0.4}
        axes.scatter(*middles.T, s=size, marker=marker, color=colour, label=label, zorder=2.5, **outline)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0))


def _node_places(links: Sequence[Sequence[Any]], positions: Mapping[Any, Sequence[float]]) -> dict[Any, Array]:
    """Return the given positions or, if most are missing, ones that keep the number of links between nodes."""
    nodes = {node: place for place, node in enumerate(dict.fromkeys(node for link in links for node in link))}
    ends = np.array([[nodes[node] for node in link] for link in links]).T
    graph = sparse.csr_array((np.ones(len(links)), tuple(ends.astype(np.int32))), shape=(len(nodes), len(nodes)))
    known = np.array([node in positions for node in nodes])
    if known.mean() < _LEAST_PLACED:
        return dict(zip(nodes, _scaled_layout(graph)))
    points = np.array([positions.get(node, (0, 0)) for node in nodes], float)
    around = (graph + graph.T) @ sparse.diags_array(known * 1.0)
    centre = points[known].mean(axis=0)
    points[~known] = (centre + around @ (points - centre) / np.maximum(around.sum(axis=1), 1)[:, None])[~known]
    if np.all(np.abs(points) <= [180, 85]) and np.ptp(points, axis=0).max() < 2:  # Longitude and latitude.
        points[:, 0] *= np.cos(np.radians(centre[1]))
    return dict(zip(nodes, points))


def _scaled_layout(graph: Any) -> Array:
    """Pivot multidimensional scaling (Brandes and Pich 2006), refined by stress majorisation where that is quick."""
    count, rng = graph.shape[0], np.random.default_rng(0)
    pivots = np.arange(count) if count <= _MOST_REFINED_NODES else rng.choice(count, _PIVOTS, replace=False)
    hops = shortest_path(graph, directed=False, unweighted=True, indices=pivots)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    squares = hops[rng.permutation(len(hops))[:_PIVOTS]] ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
    points = np.zeros((count, 2))
    points[:, : len(axes)] = axes[:2].T * np.sqrt(sizes[:2])
    if count > _MOST_REFINED_NODES:
        return points
    points = points * hops.max() / (np.ptp(points) or 1) + rng.normal(0, 0.05, points.shape)
    weights = np.divide(1, hops**2, out=np.zeros(hops.shape), where=hops > 0)
    for _ in range(_REFINEMENTS):
        stretch = weights * hops / np.maximum(cdist(points, points), 1e-9)
        pulled = (weights - stretch) @ points + stretch.sum(axis=1, keepdims=True) * points
        points = (points + 3 * pulled / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)) / 4
    return points
