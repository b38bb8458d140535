"""What a demand fit's errors say: how sure its parameters are, what it misses, and how far a round may stray."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from revpref.numerics.normals import covariance_root
from revpref.retail.fit import PRIOR_NOISE, Regression
from revpref.retail.panel import Panel
from revpref.retail.system import Derivatives
from revpref.retail.twin import NORMAL_SCORES
from revpref.support.arrays import Array

IDENTIFIED = 0.75
"""A price moved enough if regression, with no prior, would give its elasticity a standard error below this."""
_RIDGE = 1e-10
_ROUNDS_PER_PRICE, _ALL_CROSS_EFFECTS = 3, 1.5
"""With fewer rounds for each price, a good's cross elasticities are taken to have this length together."""
_MODEL_ROUNDS = 4
"""The model's own variances count as this many rounds beside those that the errors show."""
_POOLED_ROUNDS, _NORMAL_CELLS = 10, 50
"""Likewise for a good's scatter in all stores beside that in one, and for the normal shape beside the observed."""
_MOST_CORRELATION = 0.95
_HORIZON = 0.1
"""Forecast intervals allow for as much drift as there was in this share of the rounds."""


@dataclass(frozen=True)
class PriceEffects:
    """Each good's errors regressed on all prices and on its own covariates: slopes, and their standard errors."""

    slopes: Array
    errors: Array

    @classmethod
    def of(cls, fit: Regression, residuals: list[Array]) -> "PriceEffects":
        panel, whitened = fit.panel, fit.disturbances.whitened
        goods, cells = panel.goods, panel.available.sum(axis=0)
        moves = fit.disturbances.moves()
        left, terms = whitened(residuals), whitened([rounds.terms for rounds in fit.rounds])
        freedom = np.maximum(cells - 2 - terms.shape[2], 1)
        squares = np.sum(whitened(fit.disturbances.drawn(fit.errors())) ** 2, axis=0)
        noise = np.maximum(squares / freedom, (PRIOR_NOISE / cells) ** 2)
        # However well a curve passes through a few sales, the next one could have fallen on any round.
        sales = np.count_nonzero(panel.sales, axis=0)
        noise = fit.redundancy * np.maximum(noise, (cells - sales) / np.maximum(sales, 1))
        many_goods = _ROUNDS_PER_PRICE * goods > len(moves)
        gram = moves.T @ moves
        pulls = left.T @ moves
        slopes, variances = np.empty((goods, goods)), np.empty((goods, goods))
        for good, covariates in enumerate(terms.transpose(1, 2, 0)):
            cross = covariates @ moves
            normal = np.block([[gram, cross.T], [cross, covariates @ covariates.T]])
            ridge = np.full(len(normal), _RIDGE * len(moves))
            if many_goods:
                ridge[np.delete(np.arange(goods), good)] += noise[good] * goods / _ALL_CROSS_EFFECTS**2
            inverse = np.linalg.inv(normal + np.diag(ridge))
            slopes[good] = inverse[:goods] @ np.r_[pulls[good], covariates @ left[:, good]]
            variances[good] = inverse.diagonal()[:goods]
        # A price that moves with its own good's covariate says as little about the other goods.
        return cls(slopes, np.sqrt(noise[:, None] * np.maximum(variances, variances.diagonal())))

    @property
    def scores(self) -> Array:
        return self.slopes / self.errors

    @property
    def misfit(self) -> float:
        """Return the spread of the cross effects that are left, beyond what noise explains."""
        cross = (self.errors < IDENTIFIED) & ~np.eye(len(self.slopes), dtype=bool)
        if not cross.any():
            return 0.0
        excess = np.average((self.slopes**2 - self.errors**2)[cross], weights=self.errors[cross] ** -2.0)
        return float(np.sqrt(max(excess, 0.0)))


def persistence(panel: Panel, errors: list[Array]) -> float:
    """Return the correlation of each round's errors with the next round's."""
    series = panel.by_date(panel.centred(errors))
    return float(np.mean(np.sum(series[1:] * series[:-1], axis=0) / np.maximum(np.sum(series**2, axis=0), _RIDGE)))


@dataclass(frozen=True)
class Uncertainty:
    """That of one store's parameters. Each table has a row per parameter."""

    root: Array
    """A square root of their covariance."""
    overshoot: Array
    """The step that they would take without bounds."""
    by_date: Array
    from_prior: Array
    """Two parts of a root, whose columns line up among stores: one for each date, and those that the prior leaves."""

    def of(self, places: Array) -> "Uncertainty":
        root = self.root[places]
        root = root if places.all() else covariance_root(root @ root.T)
        return Uncertainty(root, self.overshoot[places], self.by_date[places], self.from_prior[places])


def _first_stage_scores(fit: Regression, store: int, derivatives: Derivatives, curvatures: Array) -> Array:
    """Return by date how the errors of the first stage move a store's scores."""
    panel, stage, data = fit.panel, fit.first_stage, fit.panel.stores[store]
    assert stage is not None
    system = fit.systems[store]
    effects = system.rows(fit.theta(store))[:, system.effects][:, len(panel.terms) :]
    start = sum(len(earlier.sales) for earlier in panel.stores[:store])
    adjacent = panel.adjacent(data)[:, None]
    scores = np.zeros((len(panel.dates), system.count))
    for good, (basis, pulls) in enumerate(zip(stage.bases, stage.pulls)):
        rows = basis[start : start + len(data.sales)]
        for mixes, regressors in zip(stage.mixes, (rows, np.roll(rows, 1, axis=0) * adjacent)):
            passed_on = np.sum(effects * mixes[:, data.goods, good].T, axis=1)
            scores -= pulls @ (regressors.T @ derivatives.scores(curvatures * passed_on))
    return scores


def uncertainties(fit: Regression) -> Iterator[Uncertainty]:
    """Yield that of each store.

    It is a sandwich whose clusters are dates, so that a shock to all goods or all stores counts once. Bartlett's
    window, as wide as Andrews' rule makes it, joins neighbouring dates. The prior adds what the data leave open.
    """
    panel, prior = fit.panel, fit.redundancy * fit.precision
    curvature, gradient, blocks = fit.equations(expected=True)
    inverses = [np.linalg.inv(block.curvature) for block in blocks]
    follows = [inverse @ block.cross for inverse, block in zip(inverses, blocks)]
    dates, priors = len(panel.dates), prior.copy()
    scores, offset_scores = np.zeros((dates, len(prior))), []
    for k, (store, block) in enumerate(zip(panel.stores, blocks)):
        curvature -= block.cross.T @ follows[k]
        priors += fit.dispersion * follows[k].T @ fit.store_precision(k) @ follows[k]
        derivatives, pulls, curvatures = fit.linearised(k, expected=True)
        rows = np.zeros((dates, len(fit.places[k])))
        np.add.at(rows, store.dates, derivatives.scores(pulls))
        if fit.first_stage is not None:
            rows += _first_stage_scores(fit, k, derivatives, curvatures)
        rows *= fit.chain(k)
        offset_scores.append(rows[:, fit.offset[k]])
        scores -= offset_scores[k] @ follows[k]
        scores[:, fit.places[k]] += rows
    posterior = np.linalg.inv(curvature)
    unbounded = -posterior @ np.where(fit.point.shared <= fit.least + _RIDGE, np.maximum(gradient, 0.0), 0.0)
    influence, open_to_prior = scores @ posterior, posterior @ priors @ posterior
    from_prior = posterior @ np.linalg.cholesky(prior)

    fitted = (len(prior) - np.sum(posterior * priors)) / panel.goods + 1
    effective = fit.recency.sum() ** 2 / np.sum(fit.recency**2)
    inflation = effective / max(effective - fitted, 1.0)
    trust = effective / (effective + _MODEL_ROUNDS)
    of_first_stage = fit.first_stage.persistence if fit.first_stage else 0.0
    correlation = min(max(persistence(panel, fit.whitened_errors()), of_first_stage), _MOST_CORRELATION)
    window = int(min(1 + 1.15 * (4 * correlation**2 / (1 - correlation**2) ** 2 * dates) ** (1 / 3), 1 + dates / 8))
    inflation /= 1 - (window - 1) / max(effective, 2 * window)  # A wide window loses variance to the fitted mean.
    for k in range(len(panel.stores)):
        places, offset, precision = fit.places[k], fit.offset[k], fit.dispersion * fit.store_precision(k)
        moved = np.eye(len(prior))[places]  # How the store's parameters follow the shared ones.
        moved[offset] -= follows[k]
        rows = influence @ moved.T
        rows[:, offset] += offset_scores[k] @ inverses[k]
        rows = _window_sums(rows, window) / np.sqrt(window) if window > 1 else rows
        rows *= np.sqrt(trust * inflation)
        covariance = rows.T @ rows
        covariance += moved @ (trust * open_to_prior + (1 - trust) * posterior) @ moved.T
        shared = -trust * moved @ (posterior @ (follows[k].T @ precision @ inverses[k]))
        covariance[:, offset] += shared
        covariance[offset] += shared.T
        covariance[np.ix_(offset, offset)] += trust * inverses[k] @ precision @ inverses[k] + (1 - trust) * inverses[k]
        chain = fit.chain(k)[:, None]
        yield Uncertainty(
            chain * covariance_root(covariance),
            chain[:, 0] * (moved @ unbounded),
            chain * rows.T,
            chain * (moved @ from_prior),
        )


def _window_sums(rows: Array, window: int) -> Array:
    """Sum every window that holds a row. scipy.signal would do this and the next, but takes a second to import."""
    sums = np.cumsum(np.pad(rows, [(window, window - 1), (0, 0)]), axis=0)
    return sums[window:] - sums[:-window]


def _decayed_sums(rows: Array, decay: float) -> Array:
    """Return each row plus ``decay`` times the sum before it."""
    return linalg.solve_banded((1, 0), np.tile([[1.0], [-decay]], len(rows)), rows.astype(float))


def scatters(panel: Panel, errors: list[Array], half_life: float | None) -> list[Array]:
    """Return, by store and good, quantiles of a future round's error.

    An error is taken against the level that was known some rounds before it, so that drift counts too.
    """
    dates, recency = len(panel.dates), panel.recency
    decay = 0.5 ** (1 / (half_life * dates)) if half_life else 1.0
    ahead = max(int(_HORIZON * dates), 1)
    surprises = []
    for store, error in zip(panel.stores, errors):
        sums = _decayed_sums(error, decay)
        rounds = _decayed_sums(store.rounds.available, decay)
        known = np.zeros(error.shape)
        known[ahead:] = (sums / (rounds + 1))[:-ahead]
        surprises.append(store.centred(error - known))
    weights = [recency[store.dates] / recency.mean() for store in panel.stores]
    squares = [weight @ surprise**2 for weight, surprise in zip(weights, surprises)]
    counts = [weight @ store.rounds.available for weight, store in zip(weights, panel.stores)]
    total, cells = (panel.stacked([row[None] for row in side]).sum(axis=0) for side in (squares, counts))
    overall = (total + (PRIOR_NOISE / np.maximum(cells, 1)) ** 2) / np.maximum(cells - 2 - len(panel.terms), 1)
    sizes = [
        np.sqrt((square + _POOLED_ROUNDS * overall[store.goods]) / (count + _POOLED_ROUNDS))
        for store, square, count in zip(panel.stores, squares, counts)
    ]
    standard = panel.stacked([surprise / size for surprise, size in zip(surprises, sizes)])[panel.available]
    standard /= np.sqrt(np.mean(standard**2)) or 1.0
    observed = np.quantile(standard, special.ndtr(NORMAL_SCORES)) - np.median(standard)
    shape = (len(standard) * observed + _NORMAL_CELLS * NORMAL_SCORES) / (len(standard) + _NORMAL_CELLS)
    unseen = special.ndtr(-np.abs(NORMAL_SCORES)) * len(standard) < 2  # The data do not reach these tails.
    shape = np.sort(np.where(unseen, np.sign(NORMAL_SCORES) * np.maximum(np.abs(shape), np.abs(NORMAL_SCORES)), shape))
    return [size[:, None] * shape for size in sizes]
