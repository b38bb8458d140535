"""A smooth, exactly rational consumer that predicts noisy choices.

The candidates are a fixed grid of tastes, and each consumer's own fit of several shapes. A mix of homothetic tastes
is itself rational, so the posterior mean of their budget shares is an exactly rational twin.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import softmax

from revpref.consumers.agent import CONSUMER, Consumer
from revpref.consumers.garp import spent
from revpref.consumers.taste_fits import Fits, TasteShape, fit_tastes, log_likelihood
from revpref.consumers.tastes import TasteMix, summed_distances
from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.learners.base import BuiltInLearner, check_learnable
from revpref.core.learners.cautions import FEWEST_ROUNDS, add_cautions, persistent, polynomial_wins
from revpref.core.observations import Observations
from revpref.support.arrays import Array
from revpref.support.compiled import on_all_cores, one_blas_thread
from revpref.support.display import Status

_SLIGHT_MISS = 0.02
_ROUNDS_PER_GOOD = 8
_UNWANTED = -60.0
"""The log weight and unit of a good that nobody bought."""
_MOST_STATES = 6
"""With more goods than this, they are not taken for states of the world, and no taste has a kink."""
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
_CONSUMERS_AT_ONCE, _CONSUMERS_A_TASK = 2000, 50


@dataclass(frozen=True, kw_only=True)
class Utility(BuiltInLearner):
    """A smooth utility that predicts a noisy consumer: the posterior mean over many tastes, which is itself rational.

    The tastes have a constant elasticity of substitution, with or without disappointment aversion. Subsistence
    amounts, which give income effects, are added where the data show them.

    A twin's budget is the median one seen. Its ``diagnostics`` hold the elasticity of ``substitution``;
    ``risk_aversion`` and ``disappointment_aversion``, which apply where goods are payoffs in states of the world;
    ``subsistence_share``, what the subsistence amounts cost as a share of a typical budget; and ``share_error``, the
    mean absolute error of the budget shares that it learned from.

    Examples
    --------
    >>> person = rp.Consumer(rp.functions.CES([1, 2], rho=0.5, degree=1), budget=10)
    >>> seen = person.observe(np.random.default_rng(0).uniform(1, 3, (20, 2)))
    >>> round(rp.learners.Utility().learn(seen).diagnostics["substitution"], 4)
    2.0
    """

    _parametric = True
    _pools = True

    def _learns(self, kind: Kind) -> bool:
        return kind is CONSUMER

    def _check_group(self, seen: Observations) -> None:
        self._check_learnable(seen)
        spent(seen)

    def _learn_groups(self, groups: Sequence[Observations], times: Sequence[Array], pool: bool) -> list[Agent]:
        return list(pooled_consumers(dict(enumerate(groups)), pool=pool).values())

    def _learn(self, seen: Observations) -> Agent:
        return _twins([seen], pool=False)[0]


def pooled_consumers(groups: Mapping[Any, Observations], *, pool: bool = True) -> dict[Any, Agent]:
    """Learn a twin of each consumer as ``Utility`` does, with a prior learned from all who have the same goods.

    Without ``pool``, each twin is the one that ``Utility`` would learn alone, only sooner.
    """
    alike: dict[object, list[str]] = {}
    for name, seen in groups.items():
        check_learnable(Utility(), seen)
        alike.setdefault((seen.goods, pool or seen.choices.any(axis=0).tobytes()), []).append(name)
    twins: dict[str, Agent] = {}
    with one_blas_thread():
        for names in alike.values():
            twins |= zip(names, _twins([groups[name] for name in names], pool and len(names) > 1))
    return {name: twins[name] for name in groups}


def _twins(groups: list[Observations], pool: bool) -> list[Agent]:
    budgets = [spent(seen) for seen in groups]
    bought = np.any([seen.choices.any(axis=0) for seen in groups], axis=0)
    if bought.sum() > 1:
        prices, choices = ([getattr(seen, part)[:, bought] for seen in groups] for part in ("prices", "choices"))
        mixes = learn_tastes(prices, choices, pool)
    else:
        mixes = [TasteMix(np.zeros((1, 4)), [1.0], [0.0], [1.0])] * len(groups)
    twins: list[Agent] = []
    for seen, budget, mix in zip(groups, budgets, mixes):
        typical = np.exp(np.mean(np.log(seen.prices / budget[:, None]), axis=0))
        utility = mix if bought.all() else _with_unwanted(mix, bought, typical)
        twin = Consumer(utility, float(np.median(budget)), goods=seen.goods)
        misses = (utility.demand(seen.prices, budget) - seen.choices) * seen.prices / budget[:, None]
        elasticity = float(np.exp(mix.weights @ mix.tastes[:, 0]))
        twin.diagnostics = {
            "substitution": elasticity,
            "risk_aversion": 1 / elasticity,
            "disappointment_aversion": float(np.expm1(mix.weights @ np.log1p(mix.tastes[:, 1]))),
            "subsistence_share": float(typical @ utility.subsistence),
            "share_error": float(np.abs(misses).mean()),
        }
        twin.observations = seen
        add_cautions(twin, persistent(misses, _SLIGHT_MISS), _misfit(seen, budget, misses))
        twins.append(twin)
    return twins


def _misfit(seen: Observations, budgets: Array, misses: Array) -> str | None:
    if len(seen) < max(FEWEST_ROUNDS, _ROUNDS_PER_GOOD * seen.prices.shape[1]) or np.abs(misses).mean() < _SLIGHT_MISS:
        return None
    shares = seen.choices * seen.prices / budgets[:, None]
    if not polynomial_wins(np.log(seen.prices / budgets[:, None]), shares - shares.mean(axis=0), misses):
        return None
    return (
        "a simple regression on prices and the budget predicts the budget shares better than the twin does, so these "
        "tastes lie outside Utility's families. Afriat assumes no family."
    )


def _with_unwanted(mix: TasteMix, bought: Array, typical: Array) -> TasteMix:
    """Add the goods that nobody bought, with next to no share of any budget."""
    unwanted = np.full(len(bought), _UNWANTED)
    tastes = np.tile(np.r_[0, 0, unwanted, unwanted - np.log(typical)], (len(mix.tastes), 1))
    tastes[:, np.r_[True, True, bought, bought]] = mix.tastes
    tastes[:, 2 : 2 + len(bought)][:, ~bought] -= 5  # Dearer than it is worth, even to those who switch at once.
    subsistence = np.zeros(len(bought))
    subsistence[bought] = mix.subsistence
    return TasteMix(tastes, mix.weights, subsistence, typical)


@dataclass(frozen=True)
class _Choices:
    """One consumer's distinct rounds, with prices scaled so that typical ones are 1, as the budget is."""

    logs: Array
    shares: Array
    unit: Array
    """The log prices, per unit of budget, that were scaled to 1."""


@functools.cache
def taste_grid(goods: int) -> tuple[Array, Array]:
    """Return tastes that treat goods alike or set one apart, and a prior on them. No order of goods is favoured."""
    kinks = [0.0, 0.1, 0.25, 0.5, 0.9, 1.6, 3.0] if goods <= _MOST_STATES else [0.0]
    elasticities = np.exp(np.arange(-3.0, 3.6, 0.25))
    tastes = [np.r_[np.log(pair[0]), pair[1], np.zeros(2 * goods)] for pair in itertools.product(elasticities, kinks)]
    alike = len(tastes)
    if goods <= _MOST_STATES:
        tilts = np.array([0.12, 0.3, 0.7, 1.6, 4.0] if goods == 2 else [0.25, 0.7, 2.0])
        apart = np.vstack([np.eye(goods), -np.eye(goods)])[: 2 if goods == 2 else None]
        for elasticity, kink, tilt, good in itertools.product(elasticities[::3], kinks[::3], tilts, apart):
            # A good is apart in its units, in its weight, or in both.
            for weight, unit in ((0, 1), (1, 0), (1, 1))[: 3 if goods == 2 else 2]:
                tastes.append(np.r_[np.log(elasticity), kink, weight * tilt * good, unit * tilt * good])
    prior = np.where(np.arange(len(tastes)) < alike, 1 / alike, 1 / max(len(tastes) - alike, 1))
    return np.array(tastes), prior / prior.sum()


def _scaled(prices: list[Array], choices: list[Array], pool: bool) -> list[_Choices]:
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
        scaled.append(_Choices(logs - unit, np.ascontiguousarray(shares), unit))
    return scaled


def _fit_all(
    shape: TasteShape, people: list[_Choices], tried: Array, start: Array, prior: tuple[Array, Array], rivals: Array
) -> Fits:
    """Fit the consumers marked ``tried``, those with equally many rounds together. Others get no evidence."""
    fits = Fits(start.copy(), np.zeros(start.shape), np.full(len(people), np.inf), np.full(len(people), -np.inf))
    lengths = np.array([len(person.logs) for person in people])
    for length in np.unique(lengths[tried]):
        alike = np.flatnonzero(tried & (lengths == length))
        for rows in np.array_split(alike, 1 + len(alike) * shape.goods // (2 * _CONSUMERS_AT_ONCE)):
            logs, shares = (np.array([getattr(people[row], part) for row in rows]) for part in ("logs", "shares"))
            fitted = fit_tastes(shape, logs, shares, start[rows], prior, rivals[rows])
            for field in fields(Fits):
                getattr(fits, field.name)[rows] = getattr(fitted, field.name)
    return fits


def _pooled_prior(shape: TasteShape, fits: Fits) -> tuple[Array, Array]:
    """Return the prior that the consumers' fits suggest. The fewer they are, the more its spread stays as it was."""
    weight = len(fits.parameters) / (len(fits.parameters) + _PRIOR_CONSUMERS)
    spread = np.maximum(np.sqrt(fits.parameters.var(axis=0) + fits.variances.mean(axis=0)), _LEAST_SPREAD)
    return fits.parameters.mean(axis=0), spread**weight * shape.prior()[1] ** (1 - weight)


def _own_fits(people: list[_Choices], grid_errors: Array, pool: bool, status: Status) -> dict[TasteShape, Fits]:
    goods, everyone = people[0].logs.shape[1], np.ones(len(people), bool)
    mean_shares = np.log([person.shares.mean(axis=0) + 1e-3 / goods for person in people])
    start = np.column_stack([np.zeros((len(people), 2)), mean_shares - mean_shares.mean(axis=1, keepdims=True)])
    plain, unrivalled = TasteShape(goods), np.full(len(people), -np.inf)
    fits = {plain: _fit_all(plain, people, everyone, start, plain.prior(), unrivalled)}
    for _ in range(_REFITS * pool):
        prior = _pooled_prior(plain, fits[plain])
        fits[plain] = _fit_all(plain, people, everyone, fits[plain].parameters, prior, unrivalled)
    free_shares = np.array([len(person.logs) for person in people]) * (goods - 1)
    shapes = [TasteShape(goods, needs=True)]
    if goods <= _MOST_STATES:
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
        fits[shape] = _fit_all(shape, people, tried, shape.start(fits[plain].parameters), shape.prior(), rivals)
    return fits


def _posterior(evidence: Array, prior: Array, pool: bool) -> Array:
    """Return each consumer's posterior; with ``pool``, under a prior learned by expectation-maximisation."""
    likelihoods, learned = softmax(evidence, axis=1), prior
    for _ in range(_PRIOR_STEPS * pool):
        counts = learned * ((1 / (likelihoods @ learned)) @ likelihoods)
        learned = (counts + _PRIOR_CONSUMERS * prior) / (len(evidence) + _PRIOR_CONSUMERS)
    return likelihoods * learned / (likelihoods @ learned)[:, None]


def learn_tastes(prices: list[Array], choices: list[Array], pool: bool) -> list[TasteMix]:
    """Return a utility for each consumer's prices and choices. There are two goods or more, and none is free."""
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
    return utilities
