"""The lecture's theorems on regularised loss minimisation, measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from revpref.core.domains import region_of
from revpref.core.learners.base import check_fits
from revpref.core.learners.regularized import Problem, Regularized
from revpref.core.observations import Observations, domain_of
from revpref.pac.sizes import Draw, Trials, check_draw
from revpref.support.arrays import Array, Seed
from revpref.support.blas import one_blas_thread
from revpref.support.errors import InputError
from revpref.support.options import Whole, about, check

_REPLACEMENTS = 3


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
        Risk less empirical risk, and its standard error. The bound on ``stability`` applies to it too.
    risk, oracle_bound
        The mean loss on the test draws, and the oracle inequality's bound on it.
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
    """How much the loss on a training round rises when that round is replaced by a fresh one."""
    stability_error: float
    """The standard error of ``stability``."""
    stability_bound: float | None
    generalization_gap: float
    """Risk less empirical risk. Its expectation equals that of ``stability``, so the same bound applies."""
    generalization_gap_error: float
    risk: float
    oracle_bound: float | None
    """The oracle inequality's bound on ``risk``, at the best w."""
    excess_risk: float
    """Risk less that of the best w with |w| at most B."""
    excess_risk_bound: float | None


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
    check(stability, locals())
    check_draw(draw)
    if not isinstance(learner, Regularized):
        raise InputError("the lecture's theorems are about the Regularized learner; no bound holds for others")
    rng = np.random.default_rng(seed)
    test = draw(test_size, seed=rng)
    check_fits(learner, test)
    problem = Problem(learner, test)
    bound = problem.norm_bound(test)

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
        fixed = not isinstance(learner.regularization, str) or (
            learner.regularization == "theory" and learner.norm_bound
        )
        applies = fixed and learner.method == "exact" and region_of(domain_of(test)).bounded
        rate, oracle, excess = (
            _bounds(learner, problem, test, rounds, penalty, empirical.mean()) if applies else (None,) * 3
        )
        least = _least_risk(problem, test, bound)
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
    learner: Regularized, problem: Problem, test: Observations, rounds: int, penalty: float, empirical: float
) -> tuple[float | None, float | None, float | None]:
    best = problem.minimize(test, penalty)[0]
    penalized = float(problem.losses(best, test).mean() + penalty * best @ best)
    bound = learner.norm_bound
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


def _least_risk(problem: Problem, test: Observations, bound: float) -> float:
    """Return a lower bound, tight to first order, on the least risk with |w| <= B, by duality."""
    low, high = (-5.0 if problem.loss == "regret" else -9.0), 3.0
    least, exponent = 0.0, low
    for _ in range(9):
        weights, gap = problem.minimize(test, 10**exponent)
        least = max(least, problem.losses(weights, test).mean() + 10**exponent * (weights @ weights - bound**2) - gap)
        if weights @ weights <= bound**2 and exponent == low:
            break
        low, high = (low, exponent) if weights @ weights <= bound**2 else (exponent, high)
        exponent = (low + high) / 2
    return float(least)
