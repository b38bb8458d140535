"""The mixed logit, in which tastes are normal among people. Each person's posterior is a normal, by variational Bayes.

A person's likelihood is replaced by a *site*: the quadratic that matches its mean slope and curvature over that
person's posterior. Given the sites, the population's likelihood has a closed form, and is climbed. The two alternate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from revpref.menus.likelihood import Block, Likelihood, Moments
from revpref.menus.menu import Nests, log_sum_exp
from revpref.menus.plain import FLATTEST, Limits, PlainFit
from revpref.menus.specification import ABSENT, PRICE
from revpref.menus.tastes import Beliefs, normal_draws, root_of
from revpref.support.arrays import Array, row_dots
from revpref.support.errors import SolverError
from revpref.support.limits import Limit

DECAYS = np.array([1.0, 0.95, 0.87, 0.7])
"""What a choice's weight may be multiplied by, for each later choice of that person."""
_MOST_BOOST = 3.0
"""Weights that decay are scaled to keep their sum, but none is raised above this."""
_VALIDATION = 0.2
_DECAY_PRIOR = 2.0
"""Each decay counts as having predicted this many choices best, beside those that are held out."""
_LEAST_WEIGHT = 0.05
_DRAWS, _SETS = 32, 16
_DAMPING = 0.7
_LONGEST_MOVE = 1.0
_MOST_TURNS, _BOLD_TURNS, _CLIMBING_STEPS = 200, 25, 10
_SETTLED = 0.003
"""The share by which the population's means and spreads may still move."""
_NEAR = 0.015
"""How far the mean person's posterior may still move, in its deviations."""
_UNSETTLED = "the tastes of the pooled logit did not settle. Use fewer covariates, or leave out pool."
_CORRELATION_PRIOR = 1.0
"""The power of the correlation matrix's determinant in the prior, which is LKJ's with a shape of 2."""
_SPREAD_PRIOR, _WIDEST = 0.5, 10.0
"""The power of the covariance's determinant, which keeps it from 0, and the deviation beyond which that prior falls."""
_FLOOR = 0.05
"""Nobody is taken to mind prices less than this share of what the mean person does."""
_VARYING = Limit("coefficients that vary between people", 60, "Use fewer covariates, or give unnamed or no pool.")
_SITES = Limit("people x coefficients x coefficients for Logit", 30_000_000, "Pool fewer people, or use fewer traits.")


class Sites(NamedTuple):
    """By person, a log-likelihood of pulls.b - b.precisions.b / 2 in the coefficients b."""

    precisions: Array
    pulls: Array


class Population(NamedTuple):
    """Tastes are ``mean + root @ z`` for a standard normal z. A coefficient that all share has a row of zeros."""

    mean: Array
    root: Array

    def covariances(self, sites: Sites) -> tuple[Array, Array]:
        """Return each person's posterior covariance, and the precision of z that it comes from."""
        precisions = self.root.T @ sites.precisions @ self.root + np.eye(self.root.shape[1])
        return self.root @ np.linalg.inv(precisions) @ self.root.T, precisions

    def posteriors(self, sites: Sites) -> tuple[Array, Array]:
        covariances = self.covariances(sites)[0]
        return self.mean + _times(covariances, sites.pulls - sites.precisions @ self.mean), covariances


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nkl,nl->nk", matrices, vectors)


def _sets_of_draws(dimension: int) -> Array:
    return np.array([normal_draws(dimension, _DRAWS, skip) for skip in range(_SETS)])


@dataclass(frozen=True)
class Panel:
    """The rounds of several people, each person's together and in order. ``people`` numbers each round's from 0."""

    likelihood: Likelihood
    people: Array

    @cached_property
    def lengths(self) -> Array:
        return np.bincount(self.people)

    @cached_property
    def places(self) -> Array:
        """By round, how many of that person's rounds come before it."""
        return np.arange(len(self.people)) - (np.cumsum(self.lengths) - self.lengths)[self.people]

    def _with_tastes(self, means: Array, covariances: Array) -> Iterator[tuple[Block, Array, Nests | None]]:
        """Yield each block with its rounds' tastes. A person's rounds get other draws, so that their errors cancel."""
        roots, draws = root_of(covariances), _sets_of_draws(means.shape[1])
        for block in self.likelihood.blocks():
            people = self.people[block.rows]
            tastes = roots[people] @ draws[self.places[block.rows] % _SETS]
            tastes += means[people, :, None]
            yield block, tastes, self.likelihood.specification.nests(tastes)

    def moments(self, means: Array, covariances: Array, weights: Array) -> Moments:
        """Return each person's, over tastes that are normal, with these weights on the rounds."""
        sums = Moments(np.zeros(len(means)), np.zeros(means.shape), np.zeros(covariances.shape))
        for block, tastes, nests in self._with_tastes(means, covariances):
            people = self.people[block.rows]
            starts = np.flatnonzero(np.diff(people, prepend=-1))
            for total, part in zip(sums, block.moments(tastes, nests)):
                total[people[starts]] += np.add.reduceat((part.T * weights[block.rows]).T, starts)
        return sums

    def log_chances(self, means: Array, covariances: Array) -> Array:
        """Return the log of the mean chance of each round's pick."""
        logs = (block.log_chances(tastes, nests) for block, tastes, nests in self._with_tastes(means, covariances))
        return np.concatenate([log_sum_exp(part)[:, 0] - np.log(part.shape[1]) for part in logs])

    def refined(self, population: Population, sites: Sites, weights: Array, turn: int) -> tuple[Sites, float]:
        """Move the sites towards those of the present posteriors, and say how far those moved, in their deviations.

        The steps are short, since far from its top a logit is nothing like a quadratic. Late ones are shorter still.
        """
        means, covariances = population.posteriors(sites)
        _, scores, information = self.moments(means, covariances, weights)
        fresh = Sites(information, scores + _times(information, means))
        moves = np.abs(population.posteriors(fresh)[0] - means)
        damping = _DAMPING if turn < _BOLD_TURNS else _DAMPING / 2
        shares = damping * _LONGEST_MOVE / np.maximum(moves.max(axis=1), _LONGEST_MOVE)
        deviations = np.sqrt(np.einsum("nkk->nk", covariances))
        distances = np.divide(moves, deviations, out=np.zeros(moves.shape), where=deviations > 0).max(axis=1)
        return Sites(*(old + ((new - old).T * shares).T for old, new in zip(sites, fresh))), float(distances.mean())

    def weights(self, decay: float, known: Array) -> Array:
        """Weigh each person's first ``known`` rounds, the last of them most."""
        ages = known[self.people] - 1 - self.places
        weights = np.where(ages < 0, 0.0, decay ** np.abs(ages))
        return weights * np.minimum(known / np.bincount(self.people, weights), _MOST_BOOST)[self.people]

    def settled(self, population: Population, sites: Sites, weights: Array) -> Sites:
        for turn in range(_MOST_TURNS):
            sites, distance = self.refined(population, sites, weights, turn)
            if distance < _NEAR:
                return sites
        raise SolverError(_UNSETTLED)


@dataclass(frozen=True)
class PooledFit:
    """The population is in the likelihood's own basis, and so is the covariance of its mean."""

    panel: Panel
    population: Population
    covariance: Array
    sites: list[Sites]
    decays: Array
    weights: Array
    """The share of each of the ``decays``, and of its ``sites``, in every person's posterior."""

    @property
    def flattest(self) -> float:
        return min(FLATTEST, _FLOOR * self.population.mean[PRICE]) * self.panel.likelihood.basis[PRICE, PRICE]

    def people(self) -> list[Beliefs]:
        """Return each person's posterior, in the specification's units. It allows for the error of the mean."""
        basis, means, roots = self.panel.likelihood.basis, [], []
        for sites in self.sites:
            centres, covariances = self.population.posteriors(sites)
            leaning = np.eye(len(basis)) - covariances @ sites.precisions
            means.append(centres @ basis.T)
            roots.append(root_of(basis @ (covariances + leaning @ self.covariance @ leaning.mT) @ basis.T))
        return [Beliefs(*own, self.weights, self.flattest) for own in zip(np.stack(means, 1), np.stack(roots, 1))]


def pooled_fit(plain: PlainFit, people: Array, recency: bool) -> PooledFit:
    """Start from the plain fit. The price's coefficient, the constants and those of the attributes vary."""
    specification = plain.likelihood.specification
    products = enumerate(specification.products, 1)
    varying = np.array([PRICE, *(place for place, product in products if product.trait == ABSENT)])
    _VARYING.check(len(varying))
    _SITES.check((people[-1] + 1) * specification.count**2)
    draws = normal_draws(specification.count, _DRAWS).shape[1]
    panel = Panel(replace(plain.likelihood, tastes=draws), people)
    alike = np.ones(len(people))

    population = Population(plain.coefficients, np.eye(specification.count)[:, varying])
    start = np.tile(plain.coefficients, (len(panel.lengths), 1))
    spread = np.tile(population.root @ population.root.T, (len(start), 1, 1))
    _, scores, information = panel.moments(start, spread, alike)
    sites = Sites(information, scores + _times(information, start))
    for turn in range(_MOST_TURNS):
        sites, _ = panel.refined(population, sites, alike, turn)
        before, population = population, _best_population(sites, population, varying, plain.limits)
        if _has_settled(before, population):
            break
    else:
        raise SolverError(_UNSETTLED)

    information, scores = _about_the_mean(sites, population.covariances(sites)[0])
    scores -= information @ population.mean
    covariance = plain.limits.covariances(information.sum(axis=0), scores.T @ scores, len(scores))[1]
    weights = _decay_weights(panel, population, sites) if recency else 1.0 * (DECAYS == 1)
    decays = DECAYS[weights > 0]
    by_decay = [panel.settled(population, sites, panel.weights(decay, panel.lengths)) for decay in decays]
    return PooledFit(panel, population, covariance, by_decay, decays, weights[weights > 0])


def _has_settled(before: Population, after: Population) -> bool:
    deviations = [np.linalg.norm(population.root, axis=1) for population in (before, after)]
    moves = np.abs(after.mean - before.mean) + np.abs(deviations[1] - deviations[0])
    return bool(np.all(moves < _SETTLED * np.maximum(np.abs(after.mean) + deviations[1], 1.0)))


def _about_the_mean(sites: Sites, covariances: Array) -> Sites:
    """Return what each person's site says of the population's mean, once that person's own taste is integrated out."""
    lost = sites.precisions @ covariances
    return Sites(sites.precisions - lost @ sites.precisions, sites.pulls - _times(lost, sites.pulls))


def _best_population(sites: Sites, start: Population, varying: Array, limits: Limits) -> Population:
    """Climb the sites' marginal likelihood in Cholesky's factor. For each factor, the best mean has a closed form."""
    rows, columns = np.tril_indices(len(varying))
    on_diagonal, count = rows == columns, len(sites.pulls)

    def population_at(entries: Array) -> tuple[Population, float, Array]:
        root = np.zeros(start.root.shape)
        root[varying[rows], columns] = np.where(on_diagonal, np.exp(entries), entries)
        covariances, precisions = Population(start.mean, root).covariances(sites)
        marginal = _about_the_mean(sites, covariances)
        information, pull = marginal.precisions.sum(axis=0), marginal.pulls.sum(axis=0)
        mean = start.mean + limits.step(start.mean, information, pull - information @ start.mean)
        scores = marginal.pulls - marginal.precisions @ mean
        height = pull @ mean - mean @ (information @ mean + limits.precision * mean) / 2
        height += np.sum(row_dots(sites.pulls, _times(covariances, sites.pulls)) - np.linalg.slogdet(precisions)[1]) / 2
        return Population(mean, root), height, (scores.T @ scores - information) @ root

    def loss(entries: Array) -> tuple[float, Array]:
        population, height, slopes = population_at(entries)
        prior, prior_slopes = _log_prior(root := population.root[varying])
        slopes = (slopes[varying] + prior_slopes)[rows, columns] * np.where(on_diagonal, root[rows, columns], 1.0)
        return -(height + prior) / count, -slopes / count

    entries = start.root[varying[rows], columns]
    entries[on_diagonal] = np.log(entries[on_diagonal])
    bounds = optimize.Bounds(entries - _LONGEST_MOVE, entries + _LONGEST_MOVE)
    options = {"maxiter": _CLIMBING_STEPS, "ftol": 1e-12, "gtol": 1e-7}
    return population_at(optimize.minimize(loss, entries, jac=True, bounds=bounds, options=options).x)[0]


def _log_prior(root: Array) -> tuple[float, Array]:
    """Return the log prior of a covariance, and its slopes by the entries of its factor."""
    variances, power = np.sum(root**2, axis=1), _CORRELATION_PRIOR + _SPREAD_PRIOR
    height = 2 * power * np.log(root.diagonal()).sum() - _CORRELATION_PRIOR * np.log(variances).sum()
    slopes = np.diag(2 * power / root.diagonal()) - 2 * _CORRELATION_PRIOR * root / variances[:, None]
    return height - variances.sum() / _WIDEST**2 / 2, slopes - root / _WIDEST**2


def _decay_weights(panel: Panel, population: Population, sites: Sites) -> Array:
    """Return the mix of decays that best predicts each person's last choices from that person's earlier ones."""
    known = np.maximum(np.floor((1 - _VALIDATION) * panel.lengths).astype(int), 1)
    tested, chances = panel.weights(1.0, known) == 0, []
    for decay in DECAYS:
        sites = panel.settled(population, sites, panel.weights(decay, known))
        chances.append(panel.log_chances(*population.posteriors(sites))[tested])
    relative = special.softmax(chances, axis=0)

    def loss(logits: Array) -> float:
        weights = special.softmax(logits)
        return -np.log(weights @ relative).sum() - _DECAY_PRIOR * np.log(weights).sum()

    weights = special.softmax(optimize.minimize(loss, np.zeros(len(DECAYS))).x)
    weights[weights < _LEAST_WEIGHT] = 0.0
    return weights / weights.sum()
