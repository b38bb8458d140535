"""A check of a twin against plain regression, for learners that take the choices to be exact."""

import numpy as np

from revpref.agents.base import Agent
from revpref.agents.kinds import slopes_of
from revpref.observations.record import Observations
from revpref.support.arrays import Array, levelled, row_dots, spread
from revpref.support.errors import SolverError, warn

CLOSE_FIT = 0.25
"""A fit of the prices with a smaller relative residual is not flattened much, wherever the noise is."""
_LEAST_EXPLAINED = 0.01
_FEWEST_ROUNDS, _MOST_ROUNDS = 30, 500
_ROUNDS_PER_TERM = 4
_CLEAR_T = 2.0
_CLEAR_SHARE = 0.1
"""The twin's extra squared error must exceed this share of what the regression explains."""


def warn_if_regression_wins(learner: object, twin: Agent, seen: Observations) -> None:
    """Compare errors on the observed choices: the twin's, and a polynomial's with each round left out in turn."""
    every = -(-len(seen) // _MOST_ROUNDS)
    prices, choices = seen.prices[::every], seen.choices[::every]
    if len(prices) < max(_FEWEST_ROUNDS, _ROUNDS_PER_TERM * prices.shape[1]):
        return
    if np.sum(slopes_of(seen)[::every] * (choices - choices.mean(axis=0))) < 0:
        return  # No rational twin follows such choices, and they have a warning of their own.
    unit = spread(choices)
    try:
        ours = np.sum(((twin.respond(prices) - choices) / unit) ** 2, axis=1)
    except SolverError:  # The check is advice, and must not cost the user a twin.
        return
    standard = (choices - choices.mean(axis=0)) / unit
    theirs = min((_left_out_errors(terms, standard) for terms in _polynomials(prices)), key=np.sum)
    extra, explained = ours - theirs, max(row_dots(standard, standard).mean() - theirs.mean(), _LEAST_EXPLAINED)
    if extra.mean() > max(_CLEAR_SHARE * explained, _CLEAR_T * extra.std() / np.sqrt(len(extra))):
        warn(
            f"{type(learner).__name__}'s twin predicts the observed choices worse than a simple regression on prices "
            "does. If the choices are noisy, more rounds will not help: use Surplus."
        )


def _polynomials(prices: Array) -> list[Array]:
    z = levelled(prices)
    z = np.c_[np.ones(len(z)), (z - z.mean(axis=0)) / spread(z)]
    first, second = np.triu_indices(z.shape[1])
    return [z, z[:, first] * z[:, second]] if _ROUNDS_PER_TERM * len(first) <= len(z) else [z]


def _left_out_errors(terms: Array, targets: Array) -> Array:
    solved = np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(terms.shape[1]), terms.T)
    errors = (targets - terms @ (solved @ targets)) / (1 - row_dots(terms, solved.T))[:, None]
    return row_dots(errors, errors)
