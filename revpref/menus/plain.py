"""The plain or nested logit, by maximum likelihood. A weak prior holds a coefficient that the data send to infinity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from revpref.core.observations import Observations
from revpref.menus.likelihood import Likelihood, Moments
from revpref.menus.specification import ABSENT, DISSIMILARITIES, PRICE, Specification
from revpref.support.arrays import Array
from revpref.support.errors import LearningError, SolverError, listed, warn

FLATTEST = -1e-3
"""The price's coefficient is at most this, in the units of a typical difference in price."""
_PRIOR = 2.5**-2
"""The precision of the weak prior, for a typical difference between options (Gelman and others 2008)."""
_DEPENDENT = 1e-10
"""A column is a mix of earlier ones if they leave less than this share of its variance."""
_MOST_STEPS, _MOST_HALVINGS = 200, 30
_SETTLED = 1e-9
"""The rise in log-likelihood that a further step may still promise."""
_RUNAWAY = 0.02
"""A step this long that gains nothing is on its way to infinity."""
_HUGE = 25.0
"""If a coefficient is this large and no more than its error, only rounding has stopped it."""
_FEW_SCORES = 5


class Limits(NamedTuple):
    """What is known of the coefficients before the data: their bounds, and the precision of a prior around 0."""

    lower: Array
    upper: Array
    precision: Array

    def step(self, start: Array, information: Array, scores: Array) -> Array:
        """Return the step to the top of a quadratic model of the log-likelihood, with the prior, within the bounds."""
        root = linalg.cholesky(self.firmed(information), check_finite=False)
        pull = linalg.solve_triangular(root, scores - self.precision * start, trans="T", check_finite=False)
        step = linalg.solve_triangular(root, pull, check_finite=False)
        if np.all((self.lower <= start + step) & (start + step <= self.upper)):
            return step
        return optimize.lsq_linear(root, pull, (self.lower - start, self.upper - start), "bvls", tol=1e-14).x

    def firmed(self, information: Array) -> Array:
        """Add the prior, and a trace more so that rounding leaves it positive."""
        return information + np.diag(self.precision + 1e-14 * (1 + information.trace()))

    def covariances(self, information: Array, squares: Array, count: int) -> tuple[Array, Array]:
        """Return the classical one, and White's from ``count`` scores. With few of them it leans on the first.

        Where the prior holds a coefficient, the scores are near 0 and would claim a precision that is not there.
        """
        classical = np.linalg.inv(self.firmed(information))
        if self.precision.any():
            return classical, classical
        trust = count / (count + _FEW_SCORES * len(information))
        middle = trust * squares + (1 - trust) * information
        return classical, classical @ middle @ classical


@dataclass(frozen=True)
class PlainFit:
    """The coefficients and covariances are in the likelihood's own basis."""

    likelihood: Likelihood
    limits: Limits
    coefficients: Array
    classical: Array
    robust: Array
    log_likelihood: float
    runaways: list[int]
    """The places of the coefficients that predict some picks perfectly, the constants of unpicked options apart."""


def plain_fit(specification: Specification, seen: Observations) -> PlainFit:
    likelihood, held = _identified(specification, seen)
    specification, count = likelihood.specification, likelihood.specification.count
    limits = Limits(np.full(count, -np.inf), np.full(count, np.inf), _PRIOR * held)
    limits.upper[PRICE] = FLATTEST
    limits.lower[specification.linear :], limits.upper[specification.linear :] = DISSIMILARITIES
    runaways: list[int] = []
    while True:
        coefficients, moments, squares, step = _climbed(likelihood, limits)
        classical, robust = limits.covariances(moments.information, squares, len(seen))
        running = np.abs(step) > max(_RUNAWAY, np.abs(step).max() / 10)
        running |= (np.abs(coefficients) > _HUGE) & (classical.diagonal() > coefficients**2)
        if not (places := np.flatnonzero(running[: specification.linear] & ~held[: specification.linear])).size:
            break
        # Where all picks are certain, any coefficient may drift. Those that made them certain are the large ones.
        places = places[np.abs(coefficients[places]) > np.abs(coefficients[places]).max() / 2]
        held[places], limits.precision[places] = True, _PRIOR
        runaways += places.tolist()
    return PlainFit(likelihood, limits, coefficients, classical, robust, float(moments.log_likelihood), runaways)


def _climbed(likelihood: Likelihood, limits: Limits) -> tuple[Array, Moments, Array, Array]:
    """Climb by Newton's method, or with nests by Fisher's scoring. Also return the step that was not worth taking."""

    def height(coefficients: Array, moments: Moments) -> float:
        return moments.log_likelihood - limits.precision @ coefficients**2 / 2

    coefficients = np.clip(_indifferent(likelihood.specification), limits.lower, limits.upper)
    moments, squares = likelihood.total(coefficients)
    for _ in range(_MOST_STEPS):
        step = limits.step(coefficients, moments.information, moments.scores)
        promise = step @ (moments.scores - limits.precision * coefficients)
        if promise < _SETTLED * max(1.0, -float(moments.log_likelihood) / 1000):
            return coefficients, moments, squares, step
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(coefficients + step / 2**halvings, limits.lower, limits.upper)
            reached, its_squares = likelihood.total(trial)
            if height(trial, reached) - height(coefficients, moments) > promise / 2**halvings / 4:
                coefficients, moments, squares = trial, reached, its_squares
                break
        else:
            break
    raise SolverError("Logit's likelihood did not settle at a maximum. Use fewer covariates or segments.")


def _indifferent(specification: Specification) -> Array:
    return 1.0 * (np.arange(specification.count) >= specification.linear)


def _identified(specification: Specification, seen: Observations) -> tuple[Likelihood, Array]:
    """Leave out what the data cannot tell, and say so. Also mark the constants that need the prior."""
    as_given = Likelihood(specification, seen, np.eye(specification.count))
    unnested = specification.without(range(specification.linear, specification.count))
    gram = Likelihood(unnested, seen, np.eye(unnested.count)).total(np.zeros(unnested.count))[0].information
    constants, names = specification.constants, specification.names
    dependent = _dependent(gram, [*constants, *np.setdiff1d(np.arange(len(gram)), constants)])
    if PRICE in dependent:
        remedy = " If the options' names mean nothing, give unnamed." if gram[PRICE, PRICE] else ""
        raise LearningError(
            f"the differences between the options' prices never change, so their effect is unknown.{remedy}"
        )
    if lost := [place for place in dependent if place not in constants]:
        warn(
            f"the effect of {listed([names[place] for place in lost])} is unknown, and is left out: it never tells the "
            "options apart, or only as the price, the constants or earlier covariates do."
        )
    units, idle_nests = _units(as_given)
    if idle_nests:
        warn(f"{listed([names[place] for place in idle_nests])} is left out: no round offers two goods in that segment "
             "beside an option outside it.")  # fmt: skip
    kept = np.setdiff1d(np.arange(specification.count), lost + idle_nests)
    basis = np.eye(specification.count)
    others = np.setdiff1d(np.arange(len(gram)), constants)
    # Measured from each option's usual level, a covariate has little to do with the constants.
    levels = np.linalg.lstsq(gram[np.ix_(constants, constants)], gram[np.ix_(constants, others)], rcond=None)[0]
    basis[np.ix_(constants, others)] = -levels
    held = np.isin(np.arange(specification.count), [*dependent, *_unpicked_constants(specification, seen)])
    basis = (basis / units)[np.ix_(kept, kept)]
    return Likelihood(specification.without(lost + idle_nests), seen, basis), held[kept]


def _dependent(gram: Array, order: list[int]) -> list[int]:
    """Return the columns that are mixes of those before them in this order."""
    left, dependent = gram.copy(), []
    for place in order:
        if left[place, place] <= _DEPENDENT * gram[place, place]:
            dependent.append(int(place))
        else:
            left -= np.outer(left[place], left[place] / left[place, place])
    return dependent


def _units(likelihood: Likelihood) -> tuple[Array, list[int]]:
    """Return each column's typical largest difference from the pick, where it has one, and the nests of no use."""
    specification = likelihood.specification
    squares, rounds = np.zeros((2, specification.count))
    nests = specification.nests(np.ones((specification.count, 1)))
    for block in likelihood.blocks():
        reach = np.abs(block.columns * block.available[:, :, None]).max(axis=1)
        if nests is not None:
            inside = block.available @ nests.members.T.astype(int)
            reach = np.c_[reach, (inside > 1) & (inside < block.available.sum(axis=1, keepdims=True))]
        squares += np.sum(reach**2, axis=0)
        rounds += np.count_nonzero(reach, axis=0)
    units = np.sqrt(np.divide(squares, rounds, out=np.ones(len(rounds)), where=rounds > 0))
    return units, [place for place in range(specification.linear, specification.count) if not rounds[place]]


def _unpicked_constants(specification: Specification, seen: Observations) -> list[int]:
    """Return the places of all that is particular to an option which nobody picked."""
    picked = np.any(seen.choices, axis=0)
    products = enumerate(specification.products, 1)
    if specification.outside and seen.choices.any(axis=1).all():
        return [place for place, product in products if product.attribute == ABSENT]
    return [place for place, product in products if product.option != ABSENT and not picked[product.option]]
