"""The lecture's theorems, measured: the stability of regularised loss minimisation, and a surrogate's errors."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.core.agents.kind import slopes_of
from revpref.core.domains import region_of
from revpref.core.learners.base import check_fits
from revpref.core.learners.planes import Hinge, Piecewise, labelled_pieces
from revpref.core.learners.regularized import Problem, Regularized
from revpref.core.observations import Observations, domain_of
from revpref.pac.sizes import Draw, Trials, check_draw
from revpref.support.arrays import Array, Seed
from revpref.support.compiled import one_blas_thread
from revpref.support.errors import InputError, LearningError
from revpref.support.options import Whole, about, checked

_REPLACEMENTS = 3
_BISECTIONS = 9


@dataclass(frozen=True, kw_only=True)
class Stability:
    """The lecture's quantities beside their bounds. ``rp.pac.stability`` returns it.

    Each is a mean over trials. A bound is None where its theorem's conditions do not hold.

    Attributes
    ----------
    regularization
        The weight of the penalty; its median, if it differs between trials.
    stability, stability_error, stability_bound
        How much the loss on a training round rises when a fresh round replaces it; its standard error; its bound.
    generalization_gap, generalization_gap_error
        Risk less empirical risk, and its standard error. Its expectation is that of ``stability``, whose bound applies.
    risk, oracle_bound
        The mean loss on the test draws, and the oracle inequality's bound on it at the best weights.
    excess_risk, excess_risk_bound
        Risk less that of the best weights within the norm bound, and the theorem's bound on it.

    Examples
    --------
    >>> from functools import partial
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 6), noise=0.1)
    >>> draw = partial(rp.principals.Random(low=1, high=3).interact, buyer)
    >>> learner = rp.learners.Regularized(loss="absolute", regularization="theory", norm_bound=4, ridges=2)
    >>> found = rp.pac.stability(learner, draw, 20, trials=2, test_size=50, seed=0)
    >>> bool(found.risk < found.oracle_bound)
    True
    """

    regularization: float
    stability: float
    stability_error: float
    stability_bound: float | None
    generalization_gap: float
    generalization_gap_error: float
    risk: float
    oracle_bound: float | None
    excess_risk: float
    excess_risk_bound: float | None


@checked
def stability(
    learner: Regularized,
    draw: Draw,
    rounds: Annotated[Whole, about("The size of each training sample.", ge=4)],
    *,
    trials: Trials = 30,
    test_size: Annotated[Whole, about("Draws that stand in for the whole distribution.", ge=10)] = 2000,
    seed: Seed = None,
) -> Stability:
    """Measure replace-one stability, the generalisation gap and excess risk on ``draw(rounds, seed=...)``.

    Parameters
    ----------
    learner
        A ``Regularized`` learner.
    draw
        Called as ``draw(rounds, seed=generator)``, it returns that many independent observations.
    rounds
        The size of each training sample.
    trials
        The number of independent training samples.
    test_size
        The number of draws that stand in for the whole distribution.
    seed
        An integer or a numpy Generator, to make the result repeat.

    Returns
    -------
    Stability
        Each quantity, beside the lecture's bound on it.

    Examples
    --------
    >>> from functools import partial
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 6), noise=0.1)
    >>> draw = partial(rp.principals.Random(low=1, high=3).interact, buyer)
    >>> learner = rp.learners.Regularized(loss="absolute", regularization="theory", norm_bound=4, ridges=2)
    >>> found = rp.pac.stability(learner, draw, 20, trials=2, test_size=50, seed=0)
    >>> bool(found.stability < found.stability_bound)
    True
    """
    check_draw(draw)
    if not isinstance(learner, Regularized):
        raise InputError("the lecture's theorems are about the Regularized learner; no bound holds for others")
    rng = np.random.default_rng(seed)
    test = draw(test_size, seed=rng)
    check_fits(learner, test)
    problem = Problem(learner, test)

    def train(sample: Observations) -> tuple[Array, float]:
        penalty = problem.penalty(sample)
        return problem.weights(sample, penalty)[0], penalty

    with one_blas_thread():
        results = []
        for _ in range(trials):
            drawn = draw(rounds + _REPLACEMENTS, seed=rng)
            weights, penalty = train(drawn[:rounds])
            losses = problem.losses(weights, drawn[:rounds])
            swaps = [np.where(np.arange(rounds) == k, rounds + k, np.arange(rounds)) for k in range(_REPLACEMENTS)]
            rises = [problem.losses(train(drawn[swap])[0], drawn[k])[0] - losses[k] for k, swap in enumerate(swaps)]
            results.append((np.mean(rises), losses.mean(), problem.losses(weights, test).mean(), penalty))
        rises, empirical, risks, penalties = np.transpose(results)
        penalty = float(np.median(penalties))
        rate, oracle, excess = _bounds(problem, test, rounds, penalty, empirical.mean())
        least = _least_risk(problem, test)
    return Stability(
        regularization=penalty,
        stability=float(np.mean(rises)),
        stability_error=float(np.std(rises, ddof=1) / np.sqrt(trials)),
        stability_bound=rate,
        generalization_gap=float(np.mean(risks - empirical)),
        generalization_gap_error=float(np.std(risks - empirical, ddof=1) / np.sqrt(trials)),
        risk=float(risks.mean()),
        oracle_bound=oracle,
        excess_risk=float(risks.mean() - least),
        excess_risk_bound=excess,
    )


def _bounds(
    problem: Problem, test: Observations, rounds: int, penalty: float, empirical: float
) -> tuple[float | None, float | None, float | None]:
    """Return the bounds on stability, risk and excess risk. They need a lambda that the sample does not choose."""
    learner, bound = problem.learner, problem.learner.norm_bound
    chosen = problem.validated or (learner.regularization == "theory" and not bound)
    if chosen or learner.method != "exact" or not region_of(domain_of(test)).bounded:
        return None, None, None
    best = problem.minimize(test, penalty)[0]
    penalized = float(problem.losses(best, test).mean() + penalty * best @ best)
    if problem.loss != "squared":
        rate = float(2 * problem.rho**2 / (penalty * rounds))
        # At the theorem's lambda, this is rho B sqrt(8 / m).
        return rate, penalized + rate, None if bound is None else penalty * bound**2 + rate
    if penalty < 2 * problem.beta / rounds:
        return None, None, None
    factor, excess = 48 * problem.beta / (penalty * rounds), None
    if bound and learner.regularization == "theory" and problem.losses(0 * best, test).max() <= 1:
        excess = float(np.sqrt(150 * problem.beta * bound**2 / rounds))
    return float(factor * empirical), (1 + factor) * penalized, excess


def _least_risk(problem: Problem, test: Observations) -> float:
    """Return a lower bound, tight to first order, on the least risk with |w| <= B, by duality."""
    bound = problem.norm_bound(test)
    low, high = (-5.0 if problem.loss == "regret" else -9.0), 3.0
    least, exponent = 0.0, low
    for _ in range(_BISECTIONS):
        weights, gap = problem.minimize(test, 10**exponent)
        least = max(least, problem.losses(weights, test).mean() + 10**exponent * (weights @ weights - bound**2) - gap)
        if weights @ weights <= bound**2 and exponent == low:
            break
        low, high = (low, exponent) if weights @ weights <= bound**2 else (exponent, high)
        exponent = (low + high) / 2
    return float(least)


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
    check_fits(learner, training)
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
