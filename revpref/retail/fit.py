"""Fitting the demand system: parameters that all stores share, and each store's offsets to two of each good's.

The offsets are a store's own numbers of switchers and of loyal buyers. They are eliminated store by store, so
the cost grows in proportion to the number of stores.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.retail.panel import Panel
from revpref.retail.system import LEVEL, LOYALTY, STEEPNESS, Demands, DemandSystem
from revpref.support.arrays import Array
from revpref.support.errors import SolverError

# These settings were chosen on simulations, and by validation inside the training rounds of the tuna and juice data.
# A prior is a mean, the spread of what all goods have in common, and the spread of each good around that.
_PLAIN_PRIORS = [(0.0, 0.0, 3.0), (4.0, 6.0, 2.0), (0.0, 1.0, 0.5), (0.0, 0.7, 0.4)]
_OWN_EFFECT_PRIOR = 0.0, 1.0, 0.15
_COMMON_EFFECT_PRIOR = 0.0, 1.0, 0.4
_APPEAL_PRIOR = 0.0, 1.0, 0.3
_CONTENTS_PRIOR = -0.7, 2.0, 2.0
_BASKET_PRIOR = 0.0, 3.0
_REACH_PRIOR = 1.0, 1.5
_FIRST_SPREAD = 1.5
"""The spread of each good is learned from the data, and starts this much wider."""
_STORE_SPREADS = (1.5, 0.3, 0.3, 0.15)
"""Where the spreads among stores start: of the level, for all goods and for each, and likewise of loyalty."""
_TAILS, _KNEES = (1.27, 1.33), (3.0, 0.5)
"""Errors count by their square up to a knee, in mean errors, and by their size beyond. The knee falls as the tails
grow heavier, which shows in the root mean square over the mean size: 1.25 for normal errors."""
_VOLUME_WEIGHT = 0.4
"""Rounds with large predicted sales count for more, by this power."""
_LEAST_STEEPNESS, _LEAST_REACH = 0.005, 1e-4
PRIOR_NOISE, _FIRST_NOISE = 0.2, 0.3
_STEADY = 1e-4
_PASSES, _MOST_STEPS = 4, 25
_SMALL_GAIN, _SMALL_SHARE, _ROUGH_SHARE = 0.01, 2e-5, 2e-4


@dataclass(frozen=True)
class Point:
    shared: Array
    offsets: list[Array]


@dataclass(frozen=True)
class Block:
    """One store's part of the normal equations: its offsets by themselves, and by the shared parameters."""

    curvature: Array
    cross: Array
    gradient: Array


class Regression:
    """A robust regression of log sales, or ``for_mean`` a quasi-likelihood one, with the noise found on the way."""

    def __init__(self, panel: Panel, system: DemandSystem, for_mean: bool) -> None:
        self.panel, self.system, self.for_mean = panel, system, for_mean
        self.systems, self.places = zip(*(system.part(store.goods) for store in panel.stores))
        firsts = [np.arange(part.goods) * part.width for part in self.systems]
        self.offset = [np.r_[first + LEVEL, first + LOYALTY] for first in firsts]
        self.centre, self.precision = _prior(system, _FIRST_SPREAD * _priors(system)[:, 2])
        self.least = np.full(system.count, -np.inf)
        system.rows(self.least)[:, STEEPNESS] = _LEAST_STEEPNESS
        self.least[system.goods * system.width] = _LEAST_REACH
        self.noise = np.full(system.goods, _FIRST_NOISE)
        self.spreads = np.array(_STORE_SPREADS)
        self.redundancy = (1 + len(panel.stores)) / 2  # Until it is measured, stores share half of their noise.
        self.knee, self.drifts = _KNEES[-1], False
        self.weights = self._normalised([1.0 * store.rounds.available for store in panel.stores])
        levels = [np.log(store.typical / part.quantity) for store, part in zip(panel.stores, self.systems)]
        self.point = Point(self.centre, [np.r_[level, 0 * level] for level in levels])

    @property
    def recency(self) -> Array:
        """Each date's weight. Old rounds are discounted only where the errors show that demand has moved."""
        return self.panel.recency if self.drifts else np.ones(len(self.panel.dates))

    def theta(self, store: int, point: Point | None = None) -> Array:
        point = point or self.point
        theta = point.shared[self.places[store]]
        theta[self.offset[store]] += point.offsets[store]
        return theta

    def demands(self, store: int, point: Point | None = None) -> Demands:
        return Demands(self.systems[store], self.theta(store, point), self.panel.stores[store].rounds)

    def predictions(self) -> list[Array]:
        return [self.demands(store).sales for store in range(len(self.systems))]

    def errors(self) -> list[Array]:
        """Return each store's log sales less the model's, both cushioned."""
        pairs = zip(self.panel.stores, self.predictions())
        return [np.log((store.sales + store.cushion) / (sales + store.cushion)) for store, sales in pairs]

    def fit(self) -> "Regression":
        with np.errstate(all="ignore"):
            for left in range(_PASSES, 0, -1):
                damping, loss = Damping(float(len(self.systems))), self._loss(self.point)
                share = _ROUGH_SHARE if left > 1 else _SMALL_SHARE
                for _ in range(_MOST_STEPS):
                    equations = self.equations()
                    if (trial := damping.step(partial(self._attempt, *equations, loss))) is None:
                        break
                    self.point, loss = trial.point, loss - trial.gain
                    if trial.gain < max(_SMALL_GAIN * self.redundancy, share * loss):
                        break
                if not np.isfinite(loss):
                    raise SolverError("Demand's fit overflowed. Look for a price or a covariate far from the others.")
                if left > 1:
                    self._learn_priors(*equations)
                    self._reweigh()
        return self

    def slopes(self, store: int, predicted: Array, expected: bool = False) -> tuple[float, Array, Array]:
        """Return a store's loss, its slope by each prediction, and a curvature: a safe one, or the ``expected``."""
        data = self.panel.stores[store]
        cushioned = predicted + data.cushion
        noise = self.noise[data.goods]
        weights = self.weights[store] / noise**2
        ratio = (data.sales + data.cushion) / cushioned
        if self.for_mean:
            loss = np.sum(weights * (ratio - 1 - np.log(ratio)))
            return loss, weights * (1 - ratio) / cushioned, weights / cushioned**2
        errors = np.log(ratio)
        bend = np.sqrt(1 + (errors / (self.knee * noise)) ** 2)  # The pseudo-Huber loss.
        curvature = np.mean(bend**-3, axis=0, where=data.rounds.available) if expected else 1 / bend
        loss = np.sum(weights * (self.knee * noise) ** 2 * (bend - 1))
        return loss, -weights * errors / bend / cushioned, weights * curvature / cushioned**2

    def store_precision(self, store: int) -> Array:
        goods = self.systems[store].goods
        precision = np.zeros((2 * goods, 2 * goods))  # scipy's block_diag is too slow for the inner loop.
        precision[:goods, :goods] = _exchangeable(goods, *self.spreads[:2])
        precision[goods:, goods:] = _exchangeable(goods, *self.spreads[2:])
        return precision

    def equations(self, expected: bool = False) -> tuple[Array, Array, list[Block]]:
        """Return the curvature and the gradient in the shared parameters, and each store's block."""
        curvature = self.redundancy * self.precision
        gradient, blocks = curvature @ (self.point.shared - self.centre), []
        for store, (places, offset) in enumerate(zip(self.places, self.offset)):
            demands, precision = self.demands(store), self.store_precision(store)
            derivatives = demands.derivatives()
            _, pulls, weights = self.slopes(store, demands.sales, expected)
            gram, score = derivatives.gram(weights), derivatives.scores(pulls).sum(axis=0)
            curvature[np.ix_(places, places)] += gram
            gradient[places] += score
            cross = np.zeros((len(offset), len(gradient)))
            cross[:, places] = gram[offset]
            pull = score[offset] + precision @ self.point.offsets[store]
            blocks.append(Block(curvature=gram[np.ix_(offset, offset)] + precision, cross=cross, gradient=pull))
        return curvature, gradient, blocks

    def _loss(self, point: Point) -> float:
        away = point.shared - self.centre
        loss = self.redundancy * away @ self.precision @ away / 2
        for store, offsets in enumerate(point.offsets):
            loss += self.slopes(store, self.demands(store, point).sales)[0]
            loss += offsets @ self.store_precision(store) @ offsets / 2
        return float(loss)

    def _attempt(
        self, curvature: Array, gradient: Array, blocks: list[Block], loss: float, damping: float
    ) -> TrialStep[Point]:
        inverses = [np.linalg.inv(block.curvature + damping * np.eye(len(block.curvature))) for block in blocks]
        curvature, gradient = _eliminated(curvature, gradient, blocks, inverses)
        rows = np.linalg.cholesky(curvature).T
        if not np.isfinite(rows).all():
            raise linalg.LinAlgError
        step = bounded_step(gradient, rows, damping, self.point.shared - self.least)
        offsets = [
            offsets - inverse @ (block.gradient + block.cross @ step)
            for offsets, block, inverse in zip(self.point.offsets, blocks, inverses)
        ]
        point = Point(self.point.shared + step, offsets)
        return TrialStep(point, loss - self._loss(point))

    def _reweigh(self) -> None:
        """Measure the noise, its tails and its drift, and how much the stores repeat one another."""
        panel = self.panel
        errors = panel.stacked(self.errors())
        sizes = (np.abs(errors).sum(axis=0) + PRIOR_NOISE) / panel.available.sum(axis=0)
        standard = (errors - errors.mean(axis=0, where=panel.available)) * panel.available / sizes
        cells = standard[panel.available]
        self.knee = float(np.interp(np.sqrt(np.mean(cells**2)) / (np.abs(cells).mean() or 1.0), _TAILS, _KNEES))
        by_date = panel.by_date(standard)
        self.drifts = self.drifts or _wanders(by_date) or _wanders(panel.by_date(standard * panel.moves()))
        if self.for_mean:
            sizes = np.sqrt((np.sum(np.expm1(errors) ** 2, axis=0) + PRIOR_NOISE**2) / panel.available.sum(axis=0))
        self.noise = np.sqrt(sizes * sizes.mean())
        self.weights = self._normalised([
            self.recency[store.dates, None] * store.rounds.available
            * ((sales + store.cushion) / store.typical) ** _VOLUME_WEIGHT
            for store, sales in zip(panel.stores, self.predictions())
        ])  # fmt: skip
        if len(panel.stores) > 1:
            # Stores that share a week's shocks are worth fewer independent ones, so the prior counts for more.
            self.redundancy = max(float(np.sum(by_date**2) / (np.sum(standard**2) or 1.0)), 1.0)

    def _learn_priors(self, curvature: Array, gradient: Array, blocks: list[Block]) -> None:
        """Measure how much goods and stores differ, by MacKay's rule: the squares, over the number determined."""
        system, inverses = self.system, [np.linalg.inv(block.curvature) for block in blocks]
        curvature = _eliminated(curvature, gradient, blocks, inverses)[0]
        known = np.eye(system.count) - np.linalg.solve(curvature, self.redundancy * self.precision)
        size = system.goods * system.width
        known = np.einsum("ikjk->kij", known[:size, :size].reshape((system.goods, system.width) * 2))
        determined = np.einsum("kii->k", known) - known.sum(axis=(1, 2)) / system.goods
        squares = system.goods * system.rows(self.point.shared).var(axis=0)
        self.centre, self.precision = _prior(system, np.sqrt((squares + _priors(system)[:, 2] ** 2) / (determined + 1)))
        if len(blocks) > 1:
            self.spreads = self._store_spreads(blocks)

    def _store_spreads(self, blocks: list[Block]) -> Array:
        squares, determined = np.square(_STORE_SPREADS), np.ones(4)
        for store, (offsets, block) in enumerate(zip(self.point.offsets, blocks)):
            goods = len(offsets) // 2
            known = np.eye(2 * goods) - np.linalg.solve(block.curvature, self.store_precision(store))
            for half, part in enumerate((slice(goods), slice(goods, None))):
                common = known[part, part].sum() / goods
                squares[2 * half : 2 * half + 2] += offsets[part].mean() ** 2, goods * offsets[part].var()
                determined[2 * half : 2 * half + 2] += common, np.trace(known[part, part]) - common
        return np.sqrt(squares / determined)

    def _normalised(self, weights: list[Array]) -> list[Array]:
        mean = sum(table.sum() for table in weights) / self.panel.available.sum()
        return [table / mean for table in weights]


def _wanders(series: Array) -> bool:
    """Say whether some columns' means move over time, by the KPSS statistic of any one, or of all together."""
    series = series[:, np.abs(series).max(axis=0) > _STEADY]
    series = series - series.mean(axis=0)
    kpss = np.mean(np.cumsum(series, axis=0) ** 2, axis=0) / np.sum(series**2, axis=0)
    if not len(kpss):
        return False
    # Without drift its mean is 1/6 and its variance 1/45, and its tail falls off as exp(-5 x).
    return bool(kpss.mean() > 1 / 6 + 2 / np.sqrt(45 * len(kpss)) or kpss.max() > 0.6 + np.log(len(kpss)) / 5)


def _exchangeable(count: int, common: float, each: float) -> Array:
    """Return the precision of variables that are one common term plus one each."""
    return (np.eye(count) - common**2 / (each**2 + count * common**2)) / each**2


def _priors(system: DemandSystem) -> Array:
    """Return a prior for each of a good's parameters."""
    priors = _PLAIN_PRIORS + [_OWN_EFFECT_PRIOR if diverts else _COMMON_EFFECT_PRIOR for diverts in system.diverts]
    return np.array(priors + [_APPEAL_PRIOR] * int(system.diverts.sum()) + [_CONTENTS_PRIOR] * len(system.baskets))


def _prior(system: DemandSystem, spreads: Array) -> tuple[Array, Array]:
    """Return the shared parameters' prior mean and precision, given how much the goods differ in each."""
    centre, precision = np.zeros(system.count), np.zeros((system.count,) * 2)
    for column, ((mean, common, _), each) in enumerate(zip(_priors(system), spreads)):
        places = np.arange(system.goods) * system.width + column
        centre[places] = mean
        precision[np.ix_(places, places)] = _exchangeable(system.goods, common, each)
    last = np.arange(system.goods * system.width, system.count)
    centre[last], sizes = np.transpose([_REACH_PRIOR] + [_BASKET_PRIOR] * len(system.baskets))
    precision[last, last] = sizes**-2.0
    return centre, precision


def _eliminated(curvature: Array, gradient: Array, blocks: list[Block], inverses: list[Array]) -> tuple[Array, Array]:
    """Return the normal equations of the shared parameters, when each store's offsets follow them."""
    for block, inverse in zip(blocks, inverses):
        follows = inverse @ block.cross
        curvature = curvature - block.cross.T @ follows
        gradient = gradient - block.gradient @ follows
    return curvature, gradient
