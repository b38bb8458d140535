"""Tests of a learner's assumptions that serve several learners. Each returns a sentence if the data fail it.

A test wrongly fails about one fit in a hundred, and passes a fault that is too small to matter.
"""

import numpy as np
from scipy import special

from revpref.core.agents.base import Agent
from revpref.core.agents.kind import slopes_of
from revpref.core.observations import Observations
from revpref.support.arrays import Array, levelled, row_dots, spread
from revpref.support.errors import SolverError

FALSE_ALARMS = 0.01
PERSISTENT = 0.5
"""Errors whose autocorrelation is above this suggest that something slow is missing."""
FEWEST_ROUNDS = 20
MOST_ROUNDS = 500
"""Of a long history, a test that asks the twin for its choices looks at this many."""
CEILING = (
    "the sales of {goods} often stop at one ceiling, as if stock ran out, which makes demand look flatter than it is. "
    "Mark those rounds with sold_out, for Demand."
)
_LEAST_EXPLAINED = 0.01
_FEWEST_COMPARED = 30
_ROUNDS_PER_TERM = 4
_CLEAR_T, _PERVERSE_T = 2.0, 5.0
_CLEAR_SHARE = 0.1
"""The twin's extra squared error must exceed this share of what the regression explains."""
_FEWEST_AT_CEILING, _CEILING_SHARES, _PILE = 5, (0.04, 0.8), 3.0


def add_cautions(twin: Agent, *cautions: str | None) -> None:
    twin.cautions = (*twin.cautions, *filter(None, cautions))


def clear_score(tests: int) -> float:
    """Return the normal score that the largest of several tests passes only by a false alarm."""
    return float(-special.ndtri(FALSE_ALARMS / 2 / max(tests, 1)))


def perverse(seen: Observations) -> str | None:
    """A rational agent's choices and slopes have a covariance of 0 or more; a t test looks for less."""
    together = row_dots(seen.choices - seen.choices.mean(axis=0), slopes_of(seen) - slopes_of(seen).mean(axis=0))
    rounding = 1e-7 * row_dots(np.abs(seen.choices), np.abs(seen.prices)).mean()
    if len(seen) < 10 or together.mean() >= -_PERVERSE_T * together.std() / np.sqrt(len(seen)) - rounding:
        return None
    return (
        f"the choices move towards what became less attractive, which no rational {seen.kind} agent's do. "
        "Check the kind and the prices' sign, and whether prices followed demand."
    )


def persistent(errors: Array, least_size: float, learner: str = "Demand") -> str | None:
    """Test errors, a row per round in order. Those whose root mean square is below ``least_size`` are no fault."""
    errors = errors - errors.mean(axis=0)
    if len(errors) < FEWEST_ROUNDS or np.sqrt(np.mean(errors**2)) < least_size:
        return None
    correlation = np.sum(errors[1:] * errors[:-1]) / np.sum(errors**2)
    if correlation < max(PERSISTENT, clear_score(1) / np.sqrt(len(errors))):
        return None
    return (
        "the twin's errors run the same way for many rounds, so the agent may be changing, or something else moves "
        f"its choices. Learn from the later rounds alone, or use {learner} with a trend or covariates."
    )


def at_ceiling(sales: Array) -> bool:
    """Say whether far more rounds stop at the greatest amount than at the next."""
    counts = np.unique(sales, return_counts=True)[1]
    if len(counts) < _FEWEST_AT_CEILING or counts[-1] < max(_FEWEST_AT_CEILING, _PILE * counts[-3:-1].max()):
        return False
    return bool(_CEILING_SHARES[0] <= counts[-1] / len(sales) <= _CEILING_SHARES[1])


def regression_wins(learner: object, twin: Agent, seen: Observations) -> str | None:
    """Compare errors on the observed choices: the twin's, and a polynomial's with each round left out in turn."""
    every = -(-len(seen) // MOST_ROUNDS)
    prices, choices = seen.prices[::every], seen.choices[::every]
    if len(prices) < max(_FEWEST_COMPARED, _ROUNDS_PER_TERM * prices.shape[1]):
        return None
    if np.sum(slopes_of(seen)[::every] * (choices - choices.mean(axis=0))) < 0:
        return None  # No rational twin follows such choices, and they have a caution of their own.
    unit = spread(choices)
    try:
        errors = (twin.respond(prices) - choices) / unit
    except SolverError:  # The check is advice, and must not cost the user a twin.
        return None
    if not polynomial_wins(prices, (choices - choices.mean(axis=0)) / unit, errors):
        return None
    return (
        f"{type(learner).__name__}'s twin predicts the observed choices worse than a simple regression on prices "
        "does. If the choices are noisy, more rounds will not help: use Surplus."
    )


def polynomial_wins(prices: Array, targets: Array, errors: Array) -> bool:
    """Say whether a polynomial in prices clearly predicts centred ``targets`` better than a twin with these errors."""
    theirs = min((_left_out_errors(terms, targets) for terms in _polynomials(prices)), key=np.sum)
    extra = row_dots(errors, errors) - theirs
    explained = max(row_dots(targets, targets).mean() - theirs.mean(), _LEAST_EXPLAINED)
    return bool(extra.mean() > max(_CLEAR_SHARE * explained, _CLEAR_T * extra.std() / np.sqrt(len(extra))))


def _polynomials(prices: Array) -> list[Array]:
    z = levelled(prices)
    z = np.c_[np.ones(len(z)), (z - z.mean(axis=0)) / spread(z)]
    first, second = np.triu_indices(z.shape[1])
    return [z, z[:, first] * z[:, second]] if _ROUNDS_PER_TERM * len(first) <= len(z) else [z]


def _left_out_errors(terms: Array, targets: Array) -> Array:
    solved = np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(terms.shape[1]), terms.T)
    errors = (targets - terms @ (solved @ targets)) / (1 - row_dots(terms, solved.T))[:, None]
    return row_dots(errors, errors)
