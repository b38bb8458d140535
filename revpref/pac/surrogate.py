"""The lecture's split of a surrogate learner's error, for the multiclass hinge."""

from dataclasses import dataclass

import numpy as np

from revpref.core.agents.kinds import slopes_of
from revpref.core.learners.planes import Hinge, Piecewise, labelled_pieces
from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.support.errors import InputError, LearningError


@dataclass(frozen=True, kw_only=True)
class ErrorSplit:
    """A learner's error, and the three parts of its bound. ``rp.pac.error_split`` returns it.

    The three parts add up to the learned hinge risk, which bounds ``error``.

    Attributes
    ----------
    error
        The share of test rounds whose recorded piece the learner gets wrong.
    approximation
        The least such share that a search over the pieces' offsets finds.
    optimization
        The price of the surrogate: the least hinge risk, less ``approximation``.
    estimation
        The price of a finite sample: the learned hinge risk, less the least.

    Examples
    --------
    >>> value = rp.functions.PiecewiseLinear([[2], [1]], [0, 0.5], shape="concave")
    >>> seen = rp.principals.Probe(mislabel=0.2).interact(rp.Buyer(value, rp.Box([0], [1])), 500, seed=0)
    >>> split = rp.pac.error_split(rp.learners.Piecewise(pieces=2, loss="hinge"), seen[:100], seen[100:])
    >>> split.error <= split.approximation + split.optimization + split.estimation
    True
    """

    error: float
    approximation: float
    optimization: float
    estimation: float


def error_split(learner: Piecewise, training: Observations, test: Observations) -> ErrorSplit:
    """Split the error of ``Piecewise(loss="hinge")``. A large ``test`` sample stands in for the distribution.

    Parameters
    ----------
    learner
        A ``Piecewise`` learner with ``loss="hinge"``.
    training, test
        The observations to learn from, and independent ones to measure on.

    Returns
    -------
    ErrorSplit
        The test error, and the three parts of the hinge risk that bounds it.

    Examples
    --------
    A fifth of these rounds record one of the two pieces at random, so no learner gets under a tenth wrong:

    >>> value = rp.functions.PiecewiseLinear([[2], [1]], [0, 0.5], shape="concave")
    >>> seen = rp.principals.Probe(mislabel=0.2).interact(rp.Buyer(value, rp.Box([0], [1])), 500, seed=0)
    >>> split = rp.pac.error_split(rp.learners.Piecewise(pieces=2, loss="hinge"), seen[:100], seen[100:])
    >>> round(split.approximation, 1)
    0.1
    """
    if not isinstance(learner, Piecewise) or learner.loss != "hinge":
        raise InputError('the split is for Piecewise(loss="hinge")')
    pieces, labels = labelled_pieces(slopes_of(training + test), learner.pieces)
    if min(len(pieces), len(training), len(test)) < 2:
        raise LearningError("too few observations: the split needs two pieces, and two rounds in each sample.")
    trained = Hinge(training.choices, pieces, labels[: len(training)], training.choices)
    tested = Hinge(test.choices, pieces, labels[len(training) :], training.choices)
    learned, best = trained.minimize()[0], tested.minimize()[0]
    learned_risk = tested.loss(learned)[0]
    least_risk = min(tested.loss(best)[0], learned_risk)
    least_error = min(_least_error(tested.scores(weights), tested.labels) for weights in (best, learned))
    return ErrorSplit(
        error=float(np.mean(tested.scores(learned).argmax(axis=1) != tested.labels)),
        approximation=least_error,
        optimization=least_risk - least_error,
        estimation=learned_risk - least_risk,
    )


def _least_error(scores: Array, labels: Array) -> float:
    """Move one piece's offset at a time to its exact best. The joint minimum is a hard problem."""
    least = np.inf
    while (error := float(np.mean(scores.argmax(axis=1) != labels))) < least:
        least = error
        for piece in range(scores.shape[1]):
            others = np.where(np.arange(scores.shape[1]) == piece, -np.inf, scores)
            thresholds = others.max(axis=1) - scores[:, piece]
            order = np.argsort(thresholds)
            gains = np.cumsum(((labels == piece).astype(int) - (others.argmax(axis=1) == labels))[order])[:-1]
            cut = int(np.argmax(gains))
            scores[:, piece] += thresholds[order[cut : cut + 2]].mean()
    return least
