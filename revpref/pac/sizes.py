"""Sample sizes: what each theorem asks for, and what repeated trials show to be enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtr

from revpref.core.agents.base import Agent
from revpref.core.learners.base import Learner
from revpref.core.observations import Observations
from revpref.pac.scoring import Confidence, Epsilon, TestSet, test_set_of
from revpref.support.arrays import Seed
from revpref.support.errors import InputError, LearningError
from revpref.support.options import Real, Whole, about, checked

Draw = Callable[..., Observations]
"""Called as ``draw(rounds, seed=generator)``; returns that many independent rounds."""
Theorem = Literal["separable", "piecewise", "piecewise_values", "lipschitz", "smooth"]
MissRate = Annotated[Real, about("The miss rate to reach.", gt=0, lt=1)]
Trials = Annotated[Whole, about("Independent repetitions.", ge=2, le=100_000)]

_LAST_DIGITS, _WHOLE = 1e-14, 1e-9  # Keep a whole number from being rounded up to the next.
_FIRST_SIZE = 8
_LEAST_LOG_RATE = -60
_TAIL = 0.025  # Of a 95% interval, on each side.
_SIZE_PRECISION = 0.03

_GIVENS = {
    "separable": ("goods", "gradient_range", "epsilon", "miss_rate"),
    "piecewise": ("pieces", "miss_rate"),
    "piecewise_values": ("pieces", "miss_rate"),
    "lipschitz": ("rho", "norm_bound", "excess_risk"),
    "smooth": ("beta", "norm_bound", "excess_risk"),
}


def check_draw(draw: Any) -> None:
    if not callable(draw):
        raise InputError("should be a function, such as functools.partial(principal.interact, agent)", "draw")


def _size(theorem: str, delta: float, given: dict[str, float]) -> float:
    if theorem == "separable":
        bins = math.ceil(given["gradient_range"] * math.sqrt(given["goods"]) / given["epsilon"])
        return 2 * given["goods"] * bins / (given["miss_rate"] * delta) - 1
    if theorem in ("lipschitz", "smooth"):
        constant = 8 * given["rho"] ** 2 if theorem == "lipschitz" else 150 * given["beta"]
        return constant * (given["norm_bound"] / (given["excess_risk"] * delta)) ** 2
    k, rate = given["pieces"], given["miss_rate"]
    if theorem == "piecewise_values":
        return k / rate * math.log(k / delta)
    return 2 * k / rate * (math.log(2 * k / delta) + k**2 / rate * math.log(2 * k**2 / delta))


@checked
def sample_size(
    theorem: Annotated[Theorem, about("Which theorem.")],
    *,
    confidence: Annotated[Confidence | None, about("None for the expectation.")] = 0.95,
    **given: float,
) -> int:
    """Return the number of observations that a theorem asks for.

    "separable" (Theorem 2, with our constant) takes goods, gradient_range, epsilon and miss_rate.
    "piecewise" and "piecewise_values" (Theorems 3 and 4) take pieces and miss_rate.
    "lipschitz" and "smooth" (the lecture) take rho or beta, norm_bound and excess_risk.
    The first and the last two hold in expectation: ask for that with ``confidence=None``. With a
    confidence they go through Markov's inequality.

    Parameters
    ----------
    theorem
        One of the five names above.
    confidence
        The probability with which the promise holds, or None for a promise in expectation.
    **given
        The positive numbers that the theorem takes, as listed above.

    Returns
    -------
    int
        The least number of observations that meets the theorem's condition.

    Examples
    --------
    >>> rp.pac.sample_size("piecewise_values", pieces=4, miss_rate=0.1)
    176
    """
    if confidence is None and theorem.startswith("piecewise"):
        raise InputError("this theorem holds with a probability, not in expectation", "confidence")
    if set(given) != set(_GIVENS[theorem]):
        raise InputError(f'"{theorem}" takes exactly {", ".join(_GIVENS[theorem])}')
    for name, value in given.items():
        if not 0 < value < (1 if name == "miss_rate" else math.inf):
            raise InputError(f"must be {'between 0 and 1' if name == 'miss_rate' else 'positive'}, not {value}", name)
    size = _size(theorem, 1.0 if confidence is None else 1 - confidence, given)
    return max(1, math.floor(size) + 1 if theorem.startswith("piecewise") else math.ceil(size * (1 - _LAST_DIGITS)))


def miss_rate_bound(theorem: str, rounds: int, confidence: float, **given: float) -> float:
    """Return the miss rate that a theorem promises after ``rounds``: on average, for Theorem 2."""
    delta = 1.0 if theorem == "separable" else 1 - confidence

    def shortfall(log_rate: float) -> float:
        return _size(theorem, delta, given | {"miss_rate": math.exp(log_rate)}) - rounds

    return 1.0 if shortfall(0) >= 0 else math.exp(brentq(shortfall, _LEAST_LOG_RATE, 0))


@dataclass(frozen=True, kw_only=True)
class NeededSize:
    """How many rounds a learner needed. ``rp.pac.needed_size`` returns it.

    Sizes are infinite where ``most`` rounds, or this many trials, were too few to tell.

    Attributes
    ----------
    size
        With this many rounds, the share ``confidence`` of the trials reached the miss rate.
    lower, upper
        A 95% interval for that size, from the order statistics of the trials.
    trials
        The number of independent trials.

    Examples
    --------
    >>> from functools import partial
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    >>> draw = partial(rp.principals.Random(low=1, high=3).interact, buyer)
    >>> needed = rp.pac.needed_size(rp.learners.Separable(), buyer, draw, confidence=0.8, trials=20, seed=0)
    >>> needed.lower <= needed.size <= needed.upper, needed.trials
    (True, 20)
    """

    size: float
    lower: float
    upper: float
    trials: int


@checked
def needed_size(
    learner: Learner,
    agent: Agent,
    draw: Draw,
    *,
    epsilon: Epsilon = 0.1,
    miss_rate: MissRate = 0.1,
    confidence: Confidence = 0.95,
    trials: Trials = 100,
    most: Annotated[Whole, about("The most rounds to try.", ge=1)] = 10_000,
    test_size: Annotated[Whole, about("Test draws.", ge=1)] = 2000,
    seed: Seed = None,
) -> NeededSize:
    """Find by trials how many rounds of ``draw(rounds, seed=...)`` the learner needs to reach a miss rate.

    Parameters
    ----------
    learner
        The learner to try.
    agent
        The true agent, against which each twin is scored.
    draw
        Called as ``draw(rounds, seed=generator)``, it returns that many independent observations.
    epsilon
        A gradient this far from the truth, or farther, is a miss.
    miss_rate
        The share of test draws that a twin may miss.
    confidence
        The share of trials that must reach the miss rate.
    trials
        The number of independent trials.
    most
        The most rounds to try in one trial.
    test_size
        The number of test draws.
    seed
        An integer or a numpy Generator, to make the result repeat.

    Returns
    -------
    NeededSize
        The size, with a 95% interval.

    Examples
    --------
    >>> from functools import partial
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    >>> draw = partial(rp.principals.Random(low=1, high=3).interact, buyer)
    >>> needed = rp.pac.needed_size(rp.learners.Separable(), buyer, draw, confidence=0.8, trials=20, seed=0)
    >>> 5 < needed.size < 50
    True
    """
    check_draw(draw)
    rng = np.random.default_rng(seed)
    test_set = test_set_of(agent, draw(test_size, seed=rng))
    if not test_set.dimensions.any():
        raise InputError("no test draw identifies any gradient: every choice is a corner. Change the prices.")
    if not test_set.scored.any():
        raise InputError("the agent's gradients are unknown at every test draw, so no miss can be counted.")
    sizes = np.sort([_first_enough(learner, test_set, draw, rng, epsilon, miss_rate, most) for _ in range(trials)])
    below = bdtr(np.arange(trials), trials, confidence)
    padded = np.r_[1.0, sizes, np.inf]
    lower = padded[np.sum(below <= _TAIL)]
    upper = padded[np.sum(below < 1 - _TAIL) + 1]
    size = sizes[math.ceil(confidence * trials - _WHOLE) - 1]
    return NeededSize(size=float(size), lower=float(lower), upper=float(upper), trials=trials)


def _first_enough(
    learner: Learner, test_set: TestSet, draw: Draw, rng: Any, epsilon: float, miss_rate: float, most: int
) -> float:
    """Double one stream of rounds until it is enough, then bisect to 3%; errors are taken to fall with size."""
    seen = draw(min(_FIRST_SIZE, most), seed=rng)

    def enough(size: int) -> bool:
        try:
            return bool(np.mean(~(test_set.gradient_errors(learner.learn(seen[:size])) < epsilon)) <= miss_rate)
        except LearningError:
            if size >= most:
                raise
            return False

    low = 0
    while not enough(high := len(seen)):
        if high >= most:
            return math.inf
        low, seen = high, seen + draw(min(high, most - high), seed=rng)
    while high - low > max(1, _SIZE_PRECISION * high):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
