"""The posterior mix of many tastes, which predicts a consumer with few noisy choices.

The candidates are a fixed grid of tastes, and each consumer's own fit of several shapes. A mix of homothetic tastes
is itself rational, so the posterior mean of their budget shares is an exactly rational twin.
"""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from revpref.consumers.single_tastes import DRAWS, single_tastes
from revpref.consumers.taste_fits import Choices, Fits, TasteShape, fit_all, log_likelihood
from revpref.consumers.tastes import MOST_STATES, TasteMix, mixed_shares, summed_distances
from revpref.consumers.twin import TasteEstimate
from revpref.numerics.normals import opposite_normals
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores
from revpref.support.display import Status

_UNWANTED = -60.0
"""The log weight and unit of a good that nobody bought."""
_ALIKE, _NO_DIFFERENCE, _COMPARED_DRAWS = 0.75, 1e-3, 20
"""A single taste describes a twin if their shares differ by less than this part of the twin's own error."""
_SHARES_PER_PARAMETER = 3
_CLOSE_FIT, _AMPLE = 0.05, 10
"""Kinks and mixes are fitted where simpler fits have an error below the first, or where there are as many
shares per parameter as the second."""
_PRIOR_CONSUMERS = 10
"""The starting prior counts as much as this many consumers."""
_PRIOR_STEPS, _REFITS = 30, 3
_LEAST_SPREAD, _NEARLY_EXACT = 0.01, 1e-8
_OWN_FITS = 0.3
"""The starting prior's weight on the consumer's own fits. The grid has the rest."""
_NEGLIGIBLE = 1e-3
"""A taste is left out if its posterior weight is below this share of the largest."""
_CONSUMERS_A_TASK = 50
_DRAWS_WITH_NEEDS = 60


@functools.cache
def taste_grid(goods: int) -> tuple[Array, Array]:
    """Return tastes that treat goods alike or set one apart, and a prior on them. No order of goods is favoured."""
    kinks = [0.0, 0.1, 0.25, 0.5, 0.9, 1.6, 3.0] if goods <= MOST_STATES else [0.0]
    elasticities = np.exp(np.arange(-3.0, 3.6, 0.25))
    tastes = [np.r_[np.log(pair[0]), pair[1], np.zeros(2 * goods)] for pair in itertools.product(elasticities, kinks)]
    alike = len(tastes)
    if goods <= MOST_STATES:
        tilts = np.array([0.12, 0.3, 0.7, 1.6, 4.0] if goods == 2 else [0.25, 0.7, 2.0])
        apart = np.vstack([np.eye(goods), -np.eye(goods)])[: 2 if goods == 2 else None]
        for elasticity, kink, tilt, good in itertools.product(elasticities[::3], kinks[::3], tilts, apart):
            # A good is apart in its units, in its weight, or in both.
            for weight, unit in ((0, 1), (1, 0), (1, 1))[: 3 if goods == 2 else 2]:
                tastes.append(np.r_[np.log(elasticity), kink, weight * tilt * good, unit * tilt * good])
    prior = np.where(np.arange(len(tastes)) < alike, 1 / alike, 1 / max(len(tastes) - alike, 1))
    return np.array(tastes), prior / prior.sum()


def _scaled(prices: list[Array], choices: list[Array], pool: bool) -> list[Choices]:
    tables = []
    for price, choice in zip(prices, choices):
        costs = price / np.sum(price * choice, axis=1, keepdims=True)
        rows = np.hstack([np.log(costs), costs * choice])
        rows = rows[np.lexsort(rows.T)]
        rows = rows[np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])]
        tables.append((rows[:, : price.shape[1]], rows[:, price.shape[1] :]))
    typical, scaled = np.vstack([logs for logs, _ in tables]).mean(axis=0), []
    for logs, shares in tables:
        unit = typical + np.mean(logs - typical) if pool else logs.mean(axis=0)
        scaled.append(Choices(logs - unit, np.ascontiguousarray(shares), unit))
    return scaled


def _pooled_prior(shape: TasteShape, fits: Fits) -> tuple[Array, Array]:
    """Return the prior that the consumers' fits suggest. The fewer they are, the more its spread stays as it was."""
    weight = len(fits.parameters) / (len(fits.parameters) + _PRIOR_CONSUMERS)
    spread = np.maximum(
        np.sqrt(fits.parameters.var(axis=0) + np.sum(fits.roots**2, axis=2).mean(axis=0)), _LEAST_SPREAD
    )
    return fits.parameters.mean(axis=0), spread**weight * shape.prior()[1] ** (1 - weight)


def _own_fits(people: list[Choices], grid_errors: Array, pool: bool, status: Status) -> dict[TasteShape, Fits]:
    goods, everyone = people[0].logs.shape[1], np.ones(len(people), bool)
    mean_shares = np.log([person.shares.mean(axis=0) + 1e-3 / goods for person in people])
    start = np.column_stack([np.zeros((len(people), 2)), mean_shares - mean_shares.mean(axis=1, keepdims=True)])
    plain, unrivalled = TasteShape(goods), np.full(len(people), -np.inf)
    fits = {plain: fit_all(plain, people, everyone, start, plain.prior(), unrivalled)}
    for _ in range(_REFITS * pool):
        prior = _pooled_prior(plain, fits[plain])
        fits[plain] = fit_all(plain, people, everyone, fits[plain].parameters, prior, unrivalled)
    free_shares = np.array([len(person.logs) for person in people]) * (goods - 1)
    shapes = [TasteShape(goods, needs=True)]
    if goods <= MOST_STATES:
        shapes += [
            TasteShape(goods, kinked=True),
            TasteShape(goods, 2),
            TasteShape(goods, 2, needs=True),
            TasteShape(goods, 3, needs=True),
        ]
    for shape in shapes:
        status(f"Fitting tastes: shape {len(fits) + 1} of {len(shapes) + 1}")
        least = np.min([grid_errors, *(fit.errors for fit in fits.values())], axis=0)
        tried = (free_shares >= _SHARES_PER_PARAMETER * shape.freedom) & (least > _NEARLY_EXACT)
        if shape != shapes[0]:
            tried &= (least < _CLOSE_FIT) | (free_shares >= _AMPLE * shape.freedom)
        rivals = np.max([fit.evidence for fit in fits.values()], axis=0)
        fits[shape] = fit_all(shape, people, tried, shape.start(fits[plain].parameters), shape.prior(), rivals)
    return fits


def _posterior(evidence: Array, prior: Array, pool: bool) -> Array:
    """Return each consumer's posterior; with ``pool``, under a prior learned by expectation-maximisation."""
    likelihoods, learned = softmax(evidence, axis=1), prior
    for _ in range(_PRIOR_STEPS * pool):
        counts = learned * ((1 / (likelihoods @ learned)) @ likelihoods)
        learned = (counts + _PRIOR_CONSUMERS * prior) / (len(evidence) + _PRIOR_CONSUMERS)
    return likelihoods * learned / (likelihoods @ learned)[:, None]


def learn_tastes(prices: list[Array], choices: list[Array], pool: bool) -> "LearnedTastes":
    """Fit each consumer's prices and choices. There are two goods or more, and none is free."""
    people = _scaled(prices, choices, pool)
    goods = people[0].logs.shape[1]
    grid, prior = taste_grid(goods)

    rounds = np.array([len(person.logs) for person in people])[:, None]
    with Status() as status:
        status("Fitting tastes")
        batches = [people[first : first + _CONSUMERS_A_TASK] for first in range(0, len(people), _CONSUMERS_A_TASK)]
        summed = on_all_cores(lambda batch: [summed_distances(grid, one.logs, one.shares) for one in batch], batches)
        errors = np.concatenate(summed) / rounds
        fits = _own_fits(people, errors.min(axis=1), pool, status)
    evidence = np.column_stack([log_likelihood(errors, rounds, goods), *(fit.evidence for fit in fits.values())])
    posterior = _posterior(evidence, np.r_[(1 - _OWN_FITS) * prior, np.full(len(fits), _OWN_FITS / len(fits))], pool)
    unpacked = [shape.unpacked(fit.parameters) for shape, fit in fits.items()]
    with_needs, utilities = np.array([shape.needs for shape in fits]), []
    for row, (person, weights) in enumerate(zip(people, posterior)):
        own = weights[len(grid) :]
        # Only homothetic tastes can be mixed, so a fit with subsistence stands alone, where those are likelier.
        if own @ with_needs > 0.5:
            tastes, weights, needs = (part[row] for part in unpacked[np.argmax(own * with_needs)])
        else:
            tastes = np.vstack([grid, *(part[0][row] for part in unpacked)])
            needs = np.zeros(goods)
            shares = (weight * part[1][row] for weight, part in zip(own * ~with_needs, unpacked))
            weights = np.concatenate([weights[: len(grid)], *shares])
        kept = weights >= _NEGLIGIBLE * weights.max()
        tastes, typical = tastes[kept], np.exp(person.unit)
        tastes[:, 2 + goods :] -= person.unit
        utilities.append(TasteMix(tastes, weights[kept] / weights[kept].sum(), needs / typical, typical))
    return LearnedTastes(utilities, people, fits, posterior[:, len(grid) :], pool)


@dataclass(frozen=True, eq=False)
class LearnedTastes:
    utilities: list[TasteMix]
    people: list[Choices]
    fits: dict[TasteShape, Fits]
    chances: Array
    """By consumer, the posterior weight of each of the ``fits``."""
    pool: bool

    def estimates(self, rows: list[int]) -> list[TasteEstimate]:
        """Return some consumers' plausible tastes: single ones where one describes the twin, or else its best fit's."""
        if not rows:
            return []
        plain = next(iter(self.fits.values()))
        plain = Fits(*(part[rows] for part in vars(plain).values()))
        singles = single_tastes([self.people[row] for row in rows], plain, self.pool and len(rows) > 1)
        estimates = []
        for row, tastes in zip(rows, singles):
            mix, goods = self.utilities[row], self.utilities[row].dimension
            if self._describes(tastes, row):
                no_needs = np.zeros((DRAWS, goods))
                estimate = TasteEstimate(tastes[:, None], np.ones((DRAWS, 1)), no_needs, mix.typical_prices)
            else:
                estimate = self._around(self._best_shape(row), row)
            needy = TasteShape(goods, needs=True)
            if not mix.subsistence.any() and np.isfinite(self.fits[needy].evidence[row]):
                estimate = replace(estimate, with_needs=self._around(needy, row, _DRAWS_WITH_NEEDS))
            estimates.append(estimate)
        return estimates

    def _describes(self, tastes: Array, row: int) -> bool:
        mix, person = self.utilities[row], self.people[row]
        if mix.subsistence.any():
            return False
        logs, some = person.logs + person.unit, tastes[:: DRAWS // _COMPARED_DRAWS]
        shares = mix.shares(logs)
        apart = mixed_shares(some, np.full(len(some), 1 / len(some)), logs) - shares
        return bool(np.abs(apart).mean() <= max(_ALIKE * np.abs(shares - person.shares).mean(), _NO_DIFFERENCE))

    def _best_shape(self, row: int) -> TasteShape:
        mix = self.utilities[row]
        suits = [
            shape.needs == mix.subsistence.any() and np.isfinite(fit.evidence[row]) for shape, fit in self.fits.items()
        ]
        return list(self.fits)[np.argmax(np.where(suits, self.chances[row], -1))]

    def _around(self, shape: TasteShape, row: int, draws: int = DRAWS) -> TasteEstimate:
        mix, person, fit = self.utilities[row], self.people[row], self.fits[shape]
        errors = opposite_normals(draws, fit.parameters.shape[1], np.random.default_rng(0)) @ fit.roots[row].T
        tastes, weights, needs = shape.unpacked(fit.parameters[row] + errors)
        tastes[..., 2 + mix.dimension :] -= person.unit
        return TasteEstimate(tastes, weights, needs / mix.typical_prices, mix.typical_prices, describes=False)


def with_unwanted(utility: Any, bought: Array, typical: Array) -> Any:
    """Add the goods that nobody bought to a mix or an estimate, with next to no share of any budget."""
    unwanted = np.full(len(bought), _UNWANTED)
    # Their weight is lower still, so they are dearer than they are worth even to those who switch at once.
    tastes = np.tile(np.r_[0, 0, unwanted - 5, unwanted - np.log(typical)], (*utility.weights.shape, 1))
    tastes[..., np.r_[True, True, bought, bought]] = utility.tastes
    subsistence = np.zeros((*utility.subsistence.shape[:-1], len(bought)))
    subsistence[..., bought] = utility.subsistence
    if isinstance(utility, TasteMix):
        return TasteMix(tastes, utility.weights, subsistence, typical)
    others = utility.with_needs and with_unwanted(utility.with_needs, bought, typical)
    return replace(utility, tastes=tastes, subsistence=subsistence, typical_prices=typical, with_needs=others)
