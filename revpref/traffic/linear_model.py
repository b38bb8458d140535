"""What counts say about a variant's parameters, where flows are taken to be linear in them.

Counts are used in two steps. How a link's count differs from one set of tolls to another informs the parameters of
behaviour. Then each link's mean count informs all parameters, by a Kalman update. That step's size is counters by
counters, however many pairs there are, and it gives the marginal likelihood of the sizes of the errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from revpref.support.arrays import Array
from revpref.traffic.variants import Slopes, Variants

_ROUNDING = 1e-12
_OUTLIER_SPREAD = 3.0
_WIDEST_TRIP_DRAW = 0.9


@dataclass(frozen=True, eq=False)
class Prior:
    """The standard deviations of independent normal errors in the parameters. At 0 a parameter is held."""

    spreads: Array
    """Of the logarithm of each term of each link's latency."""
    demand_spread: float = 0.0
    pooled: bool = False
    """Whether each term also has an error of that size in common to all links, as it has when nothing is known."""
    growth_spread: float = 0.0
    trips_spread: float = 0.0
    misfit_spread: float = 0.0
    capacity_spread: float = 0.0
    elasticity_spread: float = 0.0
    outliers: tuple[int, ...] = ()
    """The links whose misfit may be of any size, so that their counts say nothing of the rest."""

    def deviations(self, variants: Variants) -> Array:
        of_trips = self.growth_spread, self.demand_spread, self.trips_spread
        sizes = self.capacity_spread, self.elasticity_spread, *of_trips, self.misfit_spread
        deviations = np.zeros(variants.size)
        deviations[variants.places.terms] = self.spreads.T.ravel()
        for place, size in zip(variants.places[1:], sizes):
            deviations[place] = size
        deviations[variants.places.misfits][list(self.outliers)] = _OUTLIER_SPREAD
        return deviations

    def scores(self, variants: Variants, parameters: Array) -> Array:
        deviations = self.deviations(variants)
        return np.divide(parameters, deviations, out=np.zeros(len(parameters)), where=deviations > 0)

    def pull(self, scores: Array) -> Array:
        """Return the gradient of minus the log density, by the scores."""
        links, terms = self.spreads.shape
        pull = scores.copy()
        if self.pooled:
            common = scores[: links * terms].reshape(terms, -1).sum(axis=1) / (links + 1)
            pull[: links * terms] -= np.repeat(common, links)
        return pull


@dataclass(frozen=True, eq=False)
class Linear:
    """The counts' dependence on the parameters, at a noise of 1. Rows are the counted links, as means over rounds."""

    variants: Variants
    counted: Array
    precisions: Array
    by_behaviour: Array
    by_load: Array
    """What a trip more on each link leaves on the counted ones, after others have made way."""
    loads: Any
    """The link flows of each pair."""
    by_misfit: Array
    information: Array | None
    """What differences between the sets of tolls hold about behaviour, if there are several."""

    @cached_property
    def factor_loads(self) -> Any:
        return self.variants.pairs_of_factor @ self.loads

    def covariance_from(self, place: slice) -> Array:
        """Return the mean counts' covariance, if these factors on trips had errors of size 1."""
        first = self.variants.places.trips.start
        loads = self.factor_loads[place.start - first : place.stop - first]
        if loads.shape[0] < loads.shape[1]:
            return (rows := loads @ self.by_load.T).T @ rows
        return self.by_load @ ((loads.T @ loads) @ self.by_load.T)

    @cached_property
    def trip_covariances(self) -> list[Array]:
        places = self.variants.places
        return [self.covariance_from(place) for place in (places.growth, places.origins, places.pairs)]

    def moved(self, changes: Array) -> Array:
        """Return how changes of the parameters, a vector or rows, move the mean counts."""
        places = self.variants.places
        moved = changes[..., places.behaviour] @ self.by_behaviour.T
        moved += changes[..., places.trips] @ self.factor_loads @ self.by_load.T
        return moved + changes[..., places.misfits][..., self.counted] * self.by_misfit


def linear_model(
    variants: Variants, precisions: Array, slopes_at: Callable[[int], tuple[Slopes, Array]], pooled: bool
) -> Linear:
    """``precisions`` has a row per set of tolls, for each of which ``slopes_at`` gives the slopes and the flows."""
    counted, size = np.flatnonzero(precisions.any(axis=0)), variants.places.behaviour.stop
    totals = precisions[:, counted].sum(axis=0)
    shares = precisions[:, counted] / totals
    information = np.zeros((size, size)) if len(precisions) > 1 or pooled else None

    def part(group: int) -> tuple[Array, Slopes, Any, Array]:
        slopes, flows = slopes_at(group)
        rows = None if information is None else _weighted_rows(slopes, precisions[group])
        units = variants.misfit_units(flows)[counted]
        return slopes.spans[counted] * shares[group, :, None], slopes, rows, units * shares[group]

    by_behaviour, by_misfit = np.zeros((len(counted), size)), np.zeros(len(counted))
    by_load = np.zeros((len(counted), precisions.shape[1]))
    by_load[np.arange(len(counted)), counted] = 1
    loads: Any = 0
    for batch in variants.each(part, len(precisions)):
        for spans, slopes, _, units in batch:
            by_behaviour += spans @ slopes.mix
            by_load += spans @ slopes.diversion
            loads = loads + slopes.loads / len(precisions)
            by_misfit += units
        if information is not None:
            _add_squares(information, np.vstack([rows for _, _, rows, _ in batch]), 1)
    if information is not None:
        information.flat[:: size + 1] *= 1 + _ROUNDING
        _add_squares(information, np.sqrt(totals)[:, None] * by_behaviour, -1)
    return Linear(variants, counted, totals, by_behaviour, by_load, sparse.csr_array(loads), by_misfit, information)


def mean_model(models: Sequence[Linear]) -> Linear:
    names = "precisions", "by_behaviour", "by_load", "loads", "by_misfit", "information"
    parts = {name: [getattr(model, name) for model in models] for name in names}
    means = {name: sum(each[1:], each[0]) / len(models) for name, each in parts.items() if each[0] is not None}
    return replace(models[0], **means) if len(models) > 1 else models[0]


def _weighted_rows(slopes: Slopes, precisions: Array) -> Array:
    """Return few rows J with J'J the information that counts of these precisions hold about behaviour."""
    counted = precisions > 0
    spans = slopes.spans[counted] * np.sqrt(precisions[counted, None])
    return (np.linalg.qr(spans, mode="r") if len(spans) > spans.shape[1] > 0 else spans[: spans.size]) @ slopes.mix


def _add_squares(information: Array, rows: Array, sign: int) -> None:
    """On a large network most parameters move no flow, so their columns are skipped."""
    moving = np.flatnonzero(rows.any(axis=0))
    rows = rows[:, moving]
    squares = rows.T @ rows
    squares *= sign
    information[np.ix_(moving, moving)] += squares


class FirstStep:
    """The scores of behaviour after the differences between tolls. Their covariance is T T'."""

    def __init__(self, linear: Linear, prior: Prior, noise: float, damping: float) -> None:
        self.deviations = prior.deviations(linear.variants)[linear.variants.places.behaviour]
        self.shrink = 1 / (1 + damping)
        self.factor = None
        if linear.information is not None:
            precision = linear.information * (self.deviations / noise)[:, None]
            precision *= self.deviations / noise
            precision.flat[:: len(precision) + 1] += 1 + damping
            links, terms = prior.spreads.shape
            for first in range(0, links * terms, links) if prior.pooled else ():
                precision[first : first + links, first : first + links] -= 1 / (links + 1)
            self.factor = linalg.cholesky(precision.T, overwrite_a=True, check_finite=False)
        self.seen = self.times_root(linear.by_behaviour * self.deviations)
        """The counted links' slopes, times T."""
        self.covariance = self.seen @ self.seen.T + np.diag(noise**2 / linear.precisions)
        """Of the mean counts, from behaviour and from noise."""

    def times_root(self, rows: Array, transposed: bool = False) -> Array:
        """Return ``rows`` times T, or times T'."""
        if self.factor is None:
            return rows * np.sqrt(self.shrink)
        return linalg.solve_triangular(self.factor, rows.T, trans=int(not transposed), check_finite=False).T

    @cached_property
    def root(self) -> Array:
        assert self.factor is not None
        return linalg.lapack.dtrtri(self.factor)[0]


class Belief:
    """The normal distribution of the parameters after both steps. ``damping`` shortens the way to its centre."""

    def __init__(
        self, linear: Linear, prior: Prior, noise: float, damping: float = 0.0, first: FirstStep | None = None
    ) -> None:
        self.linear, self.prior, self.noise = linear, prior, noise
        self.variants, self.places = linear.variants, linear.variants.places
        self.first = first or FirstStep(linear, prior, noise, damping)
        self.deviations = prior.deviations(self.variants)
        self.misfit_variances = (self.deviations[self.places.misfits][linear.counted] * linear.by_misfit) ** 2
        covariance = np.diag(self.misfit_variances)
        for index, size in enumerate((prior.growth_spread, prior.demand_spread, prior.trips_spread)):
            if size:
                covariance += size**2 * linear.trip_covariances[index]
        covariance = self.first.covariance + self.first.shrink * covariance
        covariance.flat[:: len(covariance) + 1] *= 1 + _ROUNDING
        self.factor = linalg.cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)

    def with_prior(self, prior: Prior) -> "Belief":
        """Return the belief under other sizes of the errors in trips and of misfit."""
        return Belief(self.linear, prior, self.noise, first=self.first)

    @cached_property
    def precision(self) -> Array:
        """Of the mean counts, before they are seen."""
        half = np.tril(linalg.lapack.dpotri(self.factor, lower=True)[0])
        return half + np.tril(half, -1).T

    def first_step(self, parameters: Array, gradient: Array) -> Array:
        """Return the step that heeds all but the mean counts. ``gradient`` is of the other errors, at a noise of 1."""
        behaviour, first = self.places.behaviour, self.first
        pull = self.prior.pull(self.prior.scores(self.variants, parameters))
        slope = pull[behaviour] + first.deviations * gradient / self.noise**2
        step = -first.shrink * parameters
        step[behaviour] = -first.deviations * first.times_root(first.times_root(slope), transposed=True)
        return step

    def step(self, parameters: Array, gradient: Array, errors: Array) -> Array:
        """Return the way to the centre, from where the modelled mean counts are too high by ``errors``."""
        step = self.first_step(parameters, gradient)
        return step - self._explanation(errors + self.linear.moved(step))

    def _explanation(self, surprises: Array) -> Array:
        """Return the likeliest changes of the parameters to have moved the mean counts so: a vector, or rows."""
        linear, places, first = self.linear, self.places, self.first
        weights = linalg.cho_solve((self.factor, True), surprises.T, check_finite=False).T
        changes = np.zeros((*surprises.shape[:-1], self.variants.size))
        changes[..., places.trips] = weights @ linear.by_load @ linear.factor_loads.T
        changes[..., places.misfits.start + linear.counted] = weights * linear.by_misfit
        changes *= first.shrink * self.deviations**2
        changes[..., places.behaviour] = first.deviations * first.times_root(weights @ first.seen, transposed=True)
        return changes

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return draws with mean 0, in opposite pairs: each from the prior, less what its own counts would show."""
        half, behaviour = (count + 1) // 2, self.places.behaviour
        draws = rng.normal(size=(half, self.variants.size))
        draws[:, behaviour] = self.first.times_root(draws[:, behaviour], transposed=True)
        draws *= self.deviations
        errors = rng.normal(size=(half, len(self.factor))) * self.noise / np.sqrt(self.linear.precisions)
        draws -= self._explanation(self.linear.moved(draws) + errors)
        # No pair can lose all its trips, and a cut on that side alone would raise the mean.
        draws[:, self.places.pairs] = draws[:, self.places.pairs].clip(-_WIDEST_TRIP_DRAW, _WIDEST_TRIP_DRAW)
        return np.stack([draws, -draws], axis=1).reshape(-1, self.variants.size)[:count]

    def variances(self, combine: Callable[[Array], Array] = lambda rows: rows) -> Array:
        """Return the variances of the scores of behaviour, or of the sums that ``combine`` makes of rows of them."""
        first = self.first
        learned = linalg.solve_triangular(self.factor, first.seen, lower=True, check_finite=False)
        learned = combine(first.times_root(learned, transposed=True).T)
        before = combine(sparse.eye_array(len(first.deviations), format="csr") if first.factor is None else first.root)
        return np.maximum((before * before).sum(axis=1) - np.einsum("jk,jk->j", learned, learned), 0)
