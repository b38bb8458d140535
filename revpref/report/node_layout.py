"""Where to draw a network's nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from revpref.support.arrays import Array

_PIVOTS = 50
_MOST_REFINED_NODES, _REFINEMENTS = 2000, 40


def node_places(links: Sequence[Sequence[Any]], positions: Mapping[Any, Sequence[float]]) -> dict[Any, Array]:
    """Return the given positions or, if most are missing, ones that keep the number of links between nodes."""
    nodes = {node: place for place, node in enumerate(dict.fromkeys(node for link in links for node in link))}
    ends = np.array([[nodes[node] for node in link] for link in links]).T
    graph = sparse.csr_array((np.ones(len(links)), tuple(ends.astype(np.int32))), shape=(len(nodes), len(nodes)))
    known = np.array([node in positions for node in nodes])
    if known.mean() < 0.9:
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
