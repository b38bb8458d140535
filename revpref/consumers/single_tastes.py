"""The posterior of the one taste that describes a consumer best, from which its parameters and their intervals come.

A mix of tastes predicts better, but the mean of its parameters describes nobody. Here the candidates are goods that
are equally or unequally likely states of the world, each with a kink at equal payoffs or without. Each is fitted, and
its posterior is then drawn by adaptive importance sampling. Misses are measured by deviance, and may be normal or
heavy-tailed, with a scale that is unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, softmax

from revpref.consumers.taste_fits import Choices, Fits, StateShape, TasteShape, fit_all
from revpref.consumers.tastes import MOST_STATES, summed_deviances
from revpref.numerics.normals import opposite_normals
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores

DRAWS = 200
"""How many plausible utilities an interval comes from."""
_DRAWS_BY_PASS = 48, 48, 200
_TAIL, _WIDENING = 5, 1.1
_HOPELESS = 12.0
"""A shape whose log evidence is this far below the best is not drawn."""
_MOST_WEIGHED = 10
"""With more parameters than this, weights would fall on one draw, so the normal approximation stands."""
_CONSUMERS_A_TASK, _CONSUMERS_FOR_PRIOR = 100, 400
_PRIOR_CONSUMERS, _PRIOR_STEPS = 5, 15
_UNLIKE_THE_REST = 0.3
"""The odds that a consumer follows the starting prior and not the pooled one, whose form may not suit everyone."""


@dataclass(frozen=True, eq=False)
class _Sample:
    """By consumer and draw, over all shapes. The weights leave out the prior of the shape and of ``logs``."""

    tastes: Array
    log_weights: Array
    shapes: Array
    logs: Array
    """Of the elasticity and of disappointment aversion. The last is NaN for a shape without a kink."""


@dataclass(frozen=True, eq=False)
class _Prior:
    """What pooling learns: each shape's chance, and normal distributions of the two ``logs``."""

    chances: Array
    means: Array
    deviations: Array

    def log_weights(self, sample: _Sample) -> Array:
        densities = _log_normal(sample.logs, self.means, self.deviations)
        return sample.log_weights + np.log(self.chances)[sample.shapes] + np.nansum(densities, axis=2)

    def learned(self, sample: _Sample) -> "_Prior":
        """Expectation-maximisation, in which this prior counts as a few consumers."""
        prior, logs = self, np.nan_to_num(sample.logs)
        for _ in range(_PRIOR_STEPS):
            weights = softmax(prior.log_weights(sample), axis=1)
            chances = np.bincount(sample.shapes, weights.sum(axis=0)) + _PRIOR_CONSUMERS * self.chances
            weights = weights[..., None] * ~np.isnan(sample.logs)
            counts = weights.sum(axis=(0, 1)) + _PRIOR_CONSUMERS
            means = (np.sum(weights * logs, axis=(0, 1)) + _PRIOR_CONSUMERS * self.means) / counts
            squares = np.sum(weights * (logs - means) ** 2, axis=(0, 1)) + _PRIOR_CONSUMERS * self.deviations**2
            prior = _Prior(chances / chances.sum(), means, np.sqrt(squares / counts))
        return prior


def single_tastes(people: Sequence[Choices], plain: Fits, pool: bool) -> Array:
    """Return equally likely tastes by consumer and draw, in the goods' own units. ``plain`` has their plain fits."""
    goods = people[0].logs.shape[1]
    fits: dict[TasteShape, Fits] = {TasteShape(goods): plain}
    in_own_units = [replace(person, logs=person.logs + person.unit - person.unit.mean()) for person in people]
    states = [StateShape(goods), StateShape(goods, kinked=True), StateShape(goods, kinked=True, unequal=True)]
    for shape in states if goods <= MOST_STATES else ():
        everyone, rivals = np.ones(len(people), bool), np.max([fit.evidence for fit in fits.values()], axis=0)
        fits[shape] = fit_all(
            shape, in_own_units, everyone, shape.start(plain.parameters), shape.prior(), rivals - _HOPELESS
        )
    best = np.max([fit.evidence for fit in fits.values()], axis=0)

    def sampled(rows: Array) -> _Sample:
        parts = []
        for place, (shape, fit) in enumerate(fits.items()):
            hopeful = fit.evidence[rows] > best[rows] - _HOPELESS
            rounds = [(in_own_units if place else people)[row] for row in rows]
            parameters, log_weights = _draws(shape, rounds, fit.parameters[rows], fit.roots[rows], hopeful)
            tastes = shape.unpacked(parameters.reshape(-1, parameters.shape[2]))[0].reshape(*log_weights.shape, -1)
            if not place:
                tastes[..., 2 + goods :] -= np.array([person.unit for person in rounds])[:, None]
            logs = np.stack([parameters[..., 0], parameters[..., 1] if shape.kinked else np.nan * log_weights], axis=2)
            parts.append((tastes, log_weights, np.full((1, log_weights.shape[1]), place), logs))
        tastes, log_weights, shapes, logs = (np.concatenate(side, axis=1) for side in zip(*parts))
        return _Sample(tastes, log_weights, shapes[0], logs)

    means, deviations = StateShape(goods, kinked=True).prior()
    first = prior = _Prior(np.array([0.1, 0.2, 0.6, 0.1])[: len(fits)], means, deviations)
    if pool:  # Consumers are picked by their fits, so that their order makes no difference.
        order = np.argsort(plain.parameters[:, 0])
        prior = prior.learned(sampled(order[:: -(-len(order) // _CONSUMERS_FOR_PRIOR)]))

    def resampled(rows: Array) -> Array:
        sample, quantiles = sampled(rows), (np.arange(DRAWS) + 0.5) / DRAWS
        log_weights = np.logaddexp(prior.log_weights(sample), np.log(_UNLIKE_THE_REST) + first.log_weights(sample))
        sums = np.cumsum(softmax(log_weights, axis=1), axis=1)
        return np.array([tastes[np.searchsorted(row, quantiles)] for tastes, row in zip(sample.tastes, sums)])

    batches = np.array_split(np.arange(len(people)), -(-len(people) // _CONSUMERS_A_TASK))
    return np.concatenate(on_all_cores(resampled, batches))


def _draws(
    shape: TasteShape, people: list[Choices], centres: Array, roots: Array, hopeful: Array
) -> tuple[Array, Array]:
    """Return parameters by consumer and draw, and log weights whose mean is the evidence."""
    size, rng = centres.shape[1], np.random.default_rng(0)
    means, deviations = shape.prior()
    shared = np.arange(size) < 1 + shape.kinked

    def log_prior(parameters: Array, which: Array) -> Array:
        return _log_normal(parameters[..., which], means[which], deviations[which]).sum(axis=2)

    if size > _MOST_WEIGHED:
        parameters = centres[:, None] + opposite_normals(DRAWS, size, rng) @ roots.mT
        return parameters, -log_prior(parameters, shared)
    lengths = np.array([len(person.logs) for person in people])
    for count in _DRAWS_BY_PASS:
        scores = opposite_normals(count, size, rng) * np.sqrt(_TAIL / rng.chisquare(_TAIL, (count, 1)))
        parameters = centres[:, None] + _WIDENING * scores @ roots.mT
        log_proposal = gammaln((_TAIL + size) / 2) - gammaln(_TAIL / 2) - size / 2 * np.log(_TAIL * np.pi)
        log_proposal = log_proposal - (_TAIL + size) / 2 * np.log1p(np.sum(scores**2, axis=1) / _TAIL)
        log_proposal = log_proposal - np.linalg.slogdet(_WIDENING * roots)[1][:, None]
        log_weights = np.full(parameters.shape[:2], -1e300)
        for length in np.unique(lengths[hopeful]):
            rows = np.flatnonzero(hopeful & (lengths == length))
            tastes = shape.unpacked(parameters[rows].reshape(-1, size))[0].reshape(len(rows), count, -1)
            log_weights[rows] = _log_likelihoods(tastes, [people[row] for row in rows])
        log_weights += log_prior(parameters, ~shared) - log_proposal - np.log(count)
        # The next proposal has the draws' moments, as far as enough of them have weight.
        weights = softmax(log_weights + log_prior(parameters, shared), axis=1)
        trust = 1 / (1 + size * np.sum(weights**2, axis=1))[:, None, None]
        shift = weights @ (_WIDENING * scores)
        away = _WIDENING * scores - shift[:, None]
        moments = trust * ((weights[..., None] * away).mT @ away) + (1 - trust) * np.eye(size)
        centres, roots = centres + (roots @ shift[..., None])[..., 0], roots @ np.linalg.cholesky(moments)
    return parameters, log_weights


def _log_normal(x: Array, means: Array, deviations: Array) -> Array:
    return -(((x - means) / deviations) ** 2) / 2 - np.log(deviations * np.sqrt(2 * np.pi))


def _log_likelihoods(tastes: Array, people: list[Choices]) -> Array:
    """The consumers have equally many rounds, and a row of tastes each."""
    logs, shares = np.array([one.logs for one in people]), np.array([one.shares for one in people])
    rounds, free = logs.shape[1], logs.shape[2] - 1
    squares, lengths = summed_deviances(tastes, logs, shares) / (rounds * free)
    normal = -rounds * free / 2 * np.log(2 * np.pi * np.e * squares)
    ball = gammaln(free + 1) + free / 2 * np.log(np.pi) - gammaln(free / 2 + 1)
    return np.logaddexp(normal, -rounds * (free * np.log(np.e * lengths) + ball))
