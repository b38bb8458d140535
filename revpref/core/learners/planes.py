"""The paper's learners, whose twins are a maximum of planes: one per observation, or few (Theorems 3 and 4)."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import KINDS, Kind, slopes_of
from revpref.core.domains import Domain, Hull, region_of
from revpref.core.fit import check_solver, fit
from revpref.core.functions.piecewise import PiecewiseLinear
from revpref.core.learners.base import BuiltInLearner, shape_of, twin_of
from revpref.core.learners.cautions import add_cautions, regression_wins
from revpref.core.learners.losses import minimize_with_cuts
from revpref.core.observations import Observations
from revpref.numerics.regions import Polyhedron
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import LearningError
from revpref.support.options import Whole, about

_SAME_GRADIENT = 1e-7


def planar_domain(seen: Observations) -> Domain:
    """Planes have no best response on an open domain, and on flows they reward circling: use the hull there."""
    region = seen.domain and region_of(seen.domain)
    return seen.domain if seen.domain and isinstance(region, Polyhedron) and region.bounded else Hull(seen.choices)


@dataclass(frozen=True, kw_only=True)
class FCF(BuiltInLearner):
    """First-order convex fitting (Algorithm 1). Data that fail the test get the fit of least slack.

    Parameters
    ----------
    solver : str
        "graph", or a Pyomo solver such as "highs".

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1], [2], [3]], choices=[[5], [3], [2]], kind="buyer")
    >>> twin = rp.learners.FCF().learn(seen)
    >>> twin.respond([2]), twin.diagnostics
    (array([3.]), {'slack': 0.0})
    """

    solver: Annotated[str, about('"graph", or a Pyomo solver such as "highs".')] = "graph"

    def _learns(self, kind: Kind) -> bool:
        return not kind.ordinal

    def __post_init__(self) -> None:
        super().__post_init__()
        check_solver(self.solver)

    def _learn(self, seen: Observations) -> Agent:
        gradients = KINDS[seen.kind].revealed_gradients(seen.prices)
        fitted = fit(seen.choices, gradients, shape=shape_of(seen), solver=self.solver, values=seen.values)
        slack = 0.0 if fitted.rationalizable else -fitted.margin
        twin = twin_of(seen.kind, fitted.function, planar_domain(seen), slack=slack)
        if slack and KINDS[seen.kind].polyhedral:
            add_cautions(twin, regression_wins(self, twin, seen))
        return twin


def labelled_pieces(slopes: Array, most: int) -> tuple[Array, Array]:
    """Return the distinct gradients in sorted order, and which one each round shows."""
    tolerance = _SAME_GRADIENT * np.ptp(slopes, axis=0) + 1e-12 * np.abs(slopes).max(axis=0)
    labels = np.full(len(slopes), -1)
    pieces: list[Array] = []
    while len(open_rows := np.flatnonzero(labels < 0)):
        if len(pieces) == most:
            raise LearningError(
                f"the data show more than {most} pieces. Raise pieces, or use Smooth or FCF. Random prices "
                "land on kinks and all differ; a probe principal draws choices inside the pieces."
            )
        pieces.append(slopes[open_rows[0]])
        labels[open_rows[np.all(np.abs(slopes[open_rows] - pieces[-1]) <= tolerance, axis=1)]] = len(pieces) - 1
    order = np.lexsort(np.transpose(pieces))
    return np.array(pieces)[order], np.argsort(order)[labels]


class Hinge:
    """The multiclass hinge loss of the scores w[0] * piece.x + w[1 + piece], in standard units."""

    def __init__(self, x: Array, pieces: Array, labels: Array, reference: Array) -> None:
        self.labels, self.origin = labels, reference.mean(axis=0)
        self.unit = float(reference.std(axis=0) @ pieces.std(axis=0)) or 1.0
        self.rises = (x - self.origin) @ (pieces - pieces.mean(axis=0)).T / self.unit

    def scores(self, weights: Array) -> Array:
        return weights[0] * self.rises + weights[1:]

    def loss(self, weights: Array) -> tuple[float, Array]:
        rows, count = np.arange(len(self.labels)), self.rises.shape[1]
        scores = self.scores(weights) + (np.arange(count) != self.labels[:, None])
        rivals = scores.argmax(axis=1)
        tilt = np.sum(self.rises[rows, rivals] - self.rises[rows, self.labels])
        shifts = np.bincount(rivals, minlength=count) - np.bincount(self.labels, minlength=count)
        return float(np.mean(scores[rows, rivals] - scores[rows, self.labels])), np.r_[tilt, shifts] / len(rows)

    def minimize(self) -> tuple[Array, float]:
        """A slight penalty makes the minimiser unique, and the widest margin where the labels are clean."""
        return minimize_with_cuts(self.loss, 1e-7, np.r_[0.0, np.full(self.rises.shape[1], -np.inf)], 1e-5)


@dataclass(frozen=True, kw_only=True)
class Piecewise(BuiltInLearner):
    """Reads the pieces off the observed gradients, then places them; from values, where they are observed.

    Parameters
    ----------
    pieces : int
        The most linear pieces that the function may have.
    loss : {"exact", "hinge"}
        The multiclass hinge tolerates mislabelled pieces.

    Examples
    --------
    >>> truth = rp.functions.PiecewiseLinear([[3], [1]], [0, 1], shape="concave")
    >>> seen = rp.principals.Probe(values=True).interact(rp.Buyer(truth, rp.Box([0], [1])), 20, seed=0)
    >>> rp.learners.Piecewise(pieces=2).learn(seen).respond([2]).round(3)
    array([0.5])
    """

    pieces: Annotated[Whole, about("k, the most pieces that the function may have.", ge=1, le=1000)] = 20
    loss: Annotated[Literal["exact", "hinge"], about("The multiclass hinge tolerates mislabelled pieces.")] = "exact"

    def _learn(self, seen: Observations) -> Agent:
        kind, x = KINDS[seen.kind], seen.choices
        pieces, labels = labelled_pieces(slopes_of(seen), self.pieces)
        measured = {"pieces": float(len(pieces))}
        if len(pieces) == 1 and seen.values is None:
            offsets = np.zeros(1)
        elif self.loss == "hinge" and len(pieces) > 1:
            hinge = Hinge(x, pieces, labels, x)
            weights, measured["optimality_gap"] = hinge.minimize()
            if weights[0] < 1e-6:
                raise LearningError(
                    "the pieces' labels bear no convex relation to the choices. Check the kind of agent."
                )
            offsets = hinge.unit * weights[1:] / weights[0] - pieces @ hinge.origin
            measured["hinge_risk"] = hinge.loss(weights)[0]
        elif seen.values is not None:
            offsets = _offsets_from_values(x, kind.sign * seen.values, pieces, labels)
        else:
            offsets = _widest_margin(x, pieces, labels)
        function = PiecewiseLinear(kind.sign * pieces, kind.sign * offsets, shape=kind.shape)
        return twin_of(seen.kind, function, planar_domain(seen), **measured)


def _offsets_from_values(x: Array, values: Array, pieces: Array, labels: Array) -> Array:
    implied = values - row_dots(pieces[labels], x)
    offsets = np.bincount(labels, implied) / np.bincount(labels)
    errors = np.abs((x @ pieces.T + offsets).max(axis=1) - values)
    if errors.max() > 1e-6 * (np.ptp(values) + np.ptp(implied)) + 1e-12 * np.abs(values).max():
        raise LearningError(
            f"the value in row {errors.argmax()} contradicts the other rows' pieces. Leave values out, or use FCF."
        )
    return offsets


def _widest_margin(x: Array, pieces: Array, labels: Array) -> Array:
    """Only the row of each piece that lies nearest each other piece can bind, so fit those k^2 rows."""
    binding = []
    for label, own in enumerate(pieces):
        rows = np.flatnonzero(labels == label)
        binding.append(rows[(x[rows] @ (pieces - own).T).argmax(axis=0)])
    rows = np.unique(binding)
    fitted = fit(x[rows], pieces[labels[rows]])
    if fitted.cycle is not None:
        raise LearningError(
            f"no convex function has these pieces at these choices (see rows {rows[list(fitted.cycle)].tolist()}). "
            'If some are mislabelled, use loss="hinge".'
        )
    offsets = np.empty(len(pieces))
    offsets[labels[rows]] = fitted.intercepts - row_dots(fitted.gradients, x[rows])
    return offsets
