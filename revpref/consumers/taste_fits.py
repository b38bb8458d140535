"""Tastes fitted to one consumer's budget shares, for many consumers at once, with the evidence for each fit.

Prices are scaled so that typical ones are 1 and the budget is 1. A round's error is the distance between the budget
shares predicted and seen. Errors are Laplace with an unknown scale, so that n free shares have the likelihood
(sum of errors) ** -n.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import softmax

from revpref.consumers.spending import above_subsistence
from revpref.consumers.tastes import paired_shares
from revpref.support.arrays import Array, row_dots

EXACT = 1e-10
"""An error per round that counts as none."""
_SMOOTHING = 0.5
"""Errors below this share of the mean one are squared, which makes the loss smooth."""
_DIFFERENCE, _SETTLED, _MOST_STEPS = 1e-7, 1e-2, 80
_FIRST_STEPS, _FORESEEN_STEPS, _PRICE_OF_FREEDOM = 2, 10, 1.0
"""After the first steps, a search is expected to gain at most so many times its last gain, less this per parameter."""
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-12
_DAMPING_FALL, _DAMPING_RISE = 5, 8
_LOG_ELASTICITIES, _MOST_LOG_AVERSION = (-20.0, 6.0), 10.0
_ELASTICITY_GAP = 1.2  # Between the log elasticities at which several tastes start.
_ELASTICITY_PRIOR, _WEIGHT_PRIOR, _SHARE_PRIOR = (0.0, 1.3), (0.0, 1.0), (0.0, 1.5)
_AVERSION_PRIOR, _KINK_PRICE_PRIOR = (-1.0, 1.0), (0.0, 0.3)
_STATES_PRIOR = 0.15, 0.75
"""Of the log elasticity between states. It puts risk aversion from 0.25 to 3 nine times in ten."""
_NEEDS_DEVIATION = 0.5
_NUMBERS_AT_ONCE, _CONSUMERS_AT_ONCE = 4_000_000, 2000


@dataclass(frozen=True)
class Choices:
    """One consumer's distinct rounds, with prices scaled so that typical ones are 1, as the budget is."""

    logs: Array
    shares: Array
    unit: Array
    """The log prices, per unit of budget, that were scaled to 1."""


@dataclass(frozen=True)
class TasteShape:
    """What a fit is made of. Its parameters are, in order:

    per taste, a log elasticity, a log weight in the mix and a log budget share per good; with ``kinked``, the log of
    disappointment aversion and the log prices at the middle of the kink; with ``needs``, subsistence per good.
    """

    goods: int
    tastes: int = 1
    kinked: bool = False
    needs: bool = False

    @property
    def freedom(self) -> int:
        """How many of its parameters choices can identify."""
        extras = (self.goods if self.kinked else 0) + (self.goods if self.needs else 0)
        return self.tastes * (self.goods + 1) - 1 + extras

    def prior(self) -> tuple[Array, Array]:
        """Return each parameter's mean and standard deviation, before any consumer is seen."""
        priors = ([_ELASTICITY_PRIOR, _WEIGHT_PRIOR] + [_SHARE_PRIOR] * self.goods) * self.tastes
        if self.kinked:
            priors += [_AVERSION_PRIOR] + [_KINK_PRICE_PRIOR] * self.goods
        if self.needs:
            priors += [(0.0, _NEEDS_DEVIATION / self.goods)] * self.goods
        means, deviations = np.transpose(priors)
        return means, deviations

    def start(self, simplest: Array) -> Array:
        """Return parameters near those of a fit of one plain taste, with several tastes spread in elasticity."""
        start, width = np.tile(self.prior()[0], (len(simplest), 1)), self.goods + 2
        start[:, : self.tastes * width] = np.tile(simplest, self.tastes)
        start[:, : self.tastes * width : width] += _ELASTICITY_GAP * (np.arange(self.tastes) - (self.tastes - 1) / 2)
        return start

    def unpacked(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return each consumer's tastes, their weights, and its subsistence."""
        plain = parameters[:, : self.tastes * (self.goods + 2)].reshape(len(parameters), self.tastes, -1)
        rest = parameters[:, plain[0].size :]
        tastes = np.concatenate([plain, plain[:, :, 2:]], axis=2)
        tastes[:, :, 0] = np.clip(plain[:, :, 0], *_LOG_ELASTICITIES)
        tastes[:, :, 1] = 0.0
        if self.kinked:
            tastes[:, :, 1] = np.exp(np.minimum(rest[:, :1], _MOST_LOG_AVERSION))
            tastes[:, :, 2 : 2 + self.goods] += rest[:, None, 1 : 1 + self.goods]
        needs = rest[:, -self.goods :] if self.needs else np.zeros((len(parameters), self.goods))
        return tastes, softmax(plain[:, :, 1], axis=1) if self.tastes > 1 else np.ones((len(plain), 1)), needs

    def shares(self, parameters: Array, logs: Array, prices: Array) -> Array:
        tastes, weights, needs = self.unpacked(parameters)
        shares = sum(weights[:, k, None, None] * paired_shares(tastes[:, k], logs) for k in range(self.tastes))
        if not self.needs:
            return np.asarray(shares)
        needed = prices * np.maximum(needs[:, None], 0)
        cost = needed.sum(axis=2, keepdims=True)
        above = prices * above_subsistence(needs[:, None], np.asarray(shares), prices, np.ones(prices.shape[:2]))
        return np.where(cost < 1, above, needed / np.maximum(cost, 1))


@dataclass(frozen=True)
class StateShape(TasteShape):
    """One taste over payoffs in states of the world, which are all in one unit. Its parameters are, in order:

    a log elasticity; with ``kinked``, the log of disappointment aversion; if states are ``unequal``, their log weights.
    """

    unequal: bool = False

    @property
    def freedom(self) -> int:
        return 1 + self.kinked + (self.goods - 1 if self.unequal else 0)

    def prior(self) -> tuple[Array, Array]:
        weights = [_WEIGHT_PRIOR] * self.goods if self.unequal else []
        means, deviations = np.transpose([_STATES_PRIOR, *([_AVERSION_PRIOR] if self.kinked else []), *weights])
        return means, deviations

    def start(self, simplest: Array) -> Array:
        return np.column_stack([simplest[:, 0], np.tile(self.prior()[0][1:], (len(simplest), 1))])

    def unpacked(self, parameters: Array) -> tuple[Array, Array, Array]:
        tastes = np.zeros((len(parameters), 1, 2 + 2 * self.goods))
        tastes[:, 0, 0] = np.clip(parameters[:, 0], *_LOG_ELASTICITIES)
        if self.kinked:
            tastes[:, 0, 1] = np.exp(np.minimum(parameters[:, 1], _MOST_LOG_AVERSION))
        if self.unequal:
            tastes[:, 0, 2 : 2 + self.goods] = parameters[:, -self.goods :]
        return tastes, np.ones((len(parameters), 1)), np.zeros((len(parameters), self.goods))


@dataclass(frozen=True)
class Fits:
    """A row per consumer."""

    parameters: Array
    roots: Array
    """Of the parameters' covariance."""
    errors: Array
    """The mean error per round."""
    evidence: Array
    """The log of the likelihood averaged over the prior, by Laplace's approximation."""


def log_likelihood(errors: Array, rounds: int | Array, goods: int) -> Array:
    return -rounds * (goods - 1) * np.log(errors + EXACT)


def fit_all(
    shape: TasteShape, people: Sequence[Choices], tried: Array, start: Array, prior: tuple[Array, Array], rivals: Array
) -> Fits:
    """Fit the consumers marked ``tried``, those with equally many rounds together. Others get no evidence."""
    roots, untried = np.tile(np.diag(prior[1]), (len(people), 1, 1)), np.full(len(people), np.inf)
    fits = Fits(start.copy(), roots, untried, -untried)
    lengths = np.array([len(person.logs) for person in people])
    for length in np.unique(lengths[tried]):
        alike = np.flatnonzero(tried & (lengths == length))
        for rows in np.array_split(alike, 1 + len(alike) * shape.goods // (2 * _CONSUMERS_AT_ONCE)):
            logs, shares = (np.array([getattr(people[row], part) for row in rows]) for part in ("logs", "shares"))
            fitted = fit_tastes(shape, logs, shares, start[rows], prior, rivals[rows])
            for field in fields(Fits):
                getattr(fits, field.name)[rows] = getattr(fitted, field.name)
    return fits


def fit_tastes(
    shape: TasteShape, logs: Array, seen: Array, start: Array, prior: tuple[Array, Array], rivals: Array
) -> Fits:
    """Maximise each consumer's posterior by Levenberg-Marquardt. ``logs`` and ``seen`` are (consumer, round, good).

    A search ends early once it shows no sign of reaching the evidence of the consumer's best fit so far, ``rivals``.
    """
    means, deviations = prior
    count, rounds, goods = logs.shape
    prices, parameters = np.exp(logs), start.copy()
    damping = np.full(count, _FIRST_DAMPING)
    misses = shape.shares(parameters, logs, prices) - seen
    bends = np.empty((count, len(means), len(means)))
    active, identity = np.arange(count), np.eye(len(means))
    for step in range(_MOST_STEPS):
        here, squares = parameters[active], row_dots(misses[active], misses[active])
        floor = (_SMOOTHING * np.sqrt(squares).mean(axis=1, keepdims=True) + EXACT) ** 2

        def loss(trial: Array, squares: Array, floor: Array = floor) -> Array:
            errors = np.sqrt(squares + floor).mean(axis=1)
            return np.sum(((trial - means) / deviations) ** 2, axis=1) / 2 - log_likelihood(errors, rounds, goods)

        lengths = np.sqrt(squares + floor)
        weights = (goods - 1) / (lengths * lengths.mean(axis=1, keepdims=True))
        data = logs[active], prices[active], misses[active] + seen[active], misses[active], weights
        bend, pull = _normal_equations(shape, here, *data)
        bends[active] = bend = bend * deviations * deviations[:, None] + identity
        pull = pull * deviations + (here - means) / deviations
        stiffness = damping[active] * np.trace(bend, axis1=1, axis2=2) / len(means)
        steps = np.linalg.solve(bend + stiffness[:, None, None] * identity, -pull[:, :, None])[:, :, 0]
        trial = here + deviations * steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
        new = shape.shares(trial, logs[active], prices[active]) - seen[active]
        gains = loss(here, squares) - loss(trial, row_dots(new, new))
        better = gains > 0
        parameters[active[better]], misses[active[better]] = trial[better], new[better]
        eased = np.maximum(damping[active] / _DAMPING_FALL, _LEAST_DAMPING)
        damping[active] = np.where(better, eased, damping[active] * _DAMPING_RISE)
        progress = np.where(better, gains, -row_dots(steps, pull))
        errors = np.linalg.norm(misses[active], axis=2).mean(axis=1)
        reach = log_likelihood(errors, rounds, goods) + _FORESEEN_STEPS * progress - shape.freedom * _PRICE_OF_FREEDOM
        active = active[(progress > _SETTLED) & ((reach > rivals[active]) | (step < _FIRST_STEPS))]
        if not len(active):
            break
    curvatures, axes = np.linalg.eigh(bends)
    # Beside the huge curvature of an exact fit, that of the prior alone is lost in rounding.
    curvatures = np.where(curvatures > 1e-13 * curvatures[:, -1:], np.maximum(curvatures, 1), 1.0)
    errors = np.linalg.norm(misses, axis=2).mean(axis=1)
    complexity = np.sum(((parameters - means) / deviations) ** 2 + np.log(curvatures), axis=1) / 2
    roots = deviations[:, None] * axes / np.sqrt(curvatures[:, None])
    return Fits(parameters, roots, errors, log_likelihood(errors, rounds, goods) - complexity)


def _normal_equations(
    shape: TasteShape, parameters: Array, logs: Array, prices: Array, shares: Array, misses: Array, weights: Array
) -> tuple[Array, Array]:
    """Return J'WJ and J'W(misses), with the Jacobian J by differences, a block of rounds at a time."""
    count, size = parameters.shape
    bend, pull = np.zeros((count, size, size)), np.zeros((count, size))
    step = max(1, _NUMBERS_AT_ONCE // (parameters.size * logs.shape[2]))
    for first in range(0, logs.shape[1], step):
        rounds = np.s_[:, first : first + step]
        block = np.ascontiguousarray(logs[rounds])
        roots = np.sqrt(weights[rounds])[:, :, None]
        moved = [shape.shares(parameters + move, block, prices[rounds]) for move in _DIFFERENCE * np.eye(size)]
        slopes = ((moved - shares[rounds]) * (roots / _DIFFERENCE)).reshape(size, count, -1).transpose(1, 0, 2)
        bend += slopes @ slopes.transpose(0, 2, 1)
        pull += row_dots(slopes, (roots * misses[rounds]).reshape(count, 1, -1))
    return bend, pull
