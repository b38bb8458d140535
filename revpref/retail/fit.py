"""Fitting the demand system: parameters that all stores share, and each store's offsets to a few of each good's.

The offsets are a store's own numbers of switchers and of loyal buyers, how steeply they answer prices, and with
instruments how far its prices follow demand. They are eliminated store by store, so the cost grows in proportion to
the number of stores.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from revpref.numerics.least_squares import Damping, TrialStep, bounded_step
from revpref.retail.disturbances import Disturbances
from revpref.retail.instruments import FirstStage, Instruments
from revpref.retail.panel import Panel
from revpref.retail.system import LEVEL, LOYALTY, STEEPNESS, Demands, DemandSystem, Derivatives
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
_SEGMENTS_PRIOR = 0.7, 1.5
_FIRST_SPREAD = 1.5
"""The spread of each good is learned from the data, and starts this much wider."""
_STORE_SPREADS = {LEVEL: (1.5, 0.3), LOYALTY: (0.3, 0.15), STEEPNESS: (0.8, 0.4)}
"""Where the spreads among stores start: of the mean over a store's goods, and of each good around that."""
_CHASING_SPREADS = 0.1, 0.05
"""Likewise for how far prices follow demand."""
_SPREAD_WEIGHT = 0.1
"""Those spreads count as this many stores beside the real ones."""
_SPREAD_UPDATES = 15
_SOFT_FLOOR = 0.4
"""Below this, a pooled store's steepness bends away from 0."""
_TAILS, _KNEES = (1.27, 1.33), (3.0, 0.5)
"""Errors count by their square up to a knee, in mean errors, and by their size beyond. The knee falls as the tails
grow heavier, which shows in the root mean square over the mean size: 1.25 for normal errors."""
_TAILS_BY_CHANCE = 0.25
_VOLUME_WEIGHT = 0.4
"""Unless the errors are normal, rounds with large predicted sales count for more, by this power."""
_LEAST_STEEPNESS, _LEAST_REACH = 0.005, 1e-4
PRIOR_NOISE, _FIRST_NOISE = 0.2, 0.3
_STEADY = 1e-4
_PASSES, _MOST_STEPS = 4, 25
_LEAST_WHITENED = {False: 0.25, True: 0.5}
"""The least persistence that is taken out, without instruments and with them. Whitening weakens instruments."""
_LEVEL_STEPS = 4
_FORGETTING, _HORIZON = (0, 1, 3, 9), 0.1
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
    offsets: Array
    """Those at which it was made."""


class Regression:
    """A robust regression of log sales, or ``for_mean`` a quasi-likelihood one, with the noise found on the way."""

    def __init__(self, panel: Panel, system: DemandSystem, for_mean: bool, instruments: Instruments | None) -> None:
        """With ``instruments``, the last terms of the ``system`` are their controls."""
        self.panel, self.system, self.for_mean, self.instruments = panel, system, for_mean, instruments
        self.systems, self.places = zip(*(system.part(store.goods) for store in panel.stores))
        self.pooled = len(panel.stores) > 1
        own = {column: spreads for column, spreads in _STORE_SPREADS.items() if self.pooled or column != STEEPNESS}
        if self.pooled and instruments:
            own[system.effects.start + len(panel.terms)] = _CHASING_SPREADS
        self.offset = [np.add.outer(list(own), np.arange(part.goods) * part.width).ravel() for part in self.systems]
        self.centre, self.precision = _prior(system, _FIRST_SPREAD * _priors(system)[:, 2])
        self.least = np.full(system.count, -np.inf)
        system.rows(self.least)[:, STEEPNESS] = _LEAST_STEEPNESS
        self.least[system.goods * system.width] = _LEAST_REACH
        if system.segments is not None:
            self.least[-1] = _LEAST_REACH
        self.noise = np.full(system.goods, _FIRST_NOISE)
        self.spreads = self.first_spreads = np.array(list(own.values()))
        self.redundancy = (1 + len(panel.stores)) / 2  # Until it is measured, stores share half of their noise.
        self.dispersion = 1.0
        """The variance of the loss's slope over its curvature, which is 1 for a true log likelihood."""
        self.knee, self.drifts = _KNEES[-1], False
        self.disturbances = Disturbances(panel)
        self.rounds = [store.rounds for store in panel.stores]
        self.first_stage = self._controlled()
        self.weights = self._normalised([1.0 * store.rounds.available for store in panel.stores])
        offsets = [np.zeros(len(offset)) for offset in self.offset]
        for first, store, part in zip(offsets, panel.stores, self.systems):
            first[: part.goods] = np.log(store.typical / part.quantity)
        self.point = Point(self.centre, offsets)

    def with_system(self, system: DemandSystem, *, for_mean: bool | None = None) -> "Regression":
        return Regression(self.panel, system, self.for_mean if for_mean is None else for_mean, self.instruments).fit()

    def _controlled(self) -> FirstStage | None:
        if self.instruments is None:
            return None
        stage = self.instruments.first_stage(self.disturbances)
        self.rounds = [
            replace(store.rounds, terms=np.concatenate([store.rounds.terms, controls], axis=2))
            for store, controls in zip(self.panel.stores, stage.controls)
        ]
        return stage

    @property
    def recency(self) -> Array:
        """Each date's weight. Old rounds are discounted only where the errors show that demand has moved."""
        return self.panel.recency if self.drifts else np.ones(len(self.panel.dates))

    def _sum(self, store: int, point: Point) -> Array:
        theta = point.shared[self.places[store]]
        theta[self.offset[store]] += point.offsets[store]
        return theta

    def theta(self, store: int, point: Point | None = None) -> Array:
        theta = self._sum(store, point or self.point)
        if self.pooled:
            steepness = self.systems[store].rows(theta)[:, STEEPNESS]
            steepness[:] = np.maximum(steepness, _SOFT_FLOOR) * _floor_slope(steepness)
        return theta

    def chain(self, store: int) -> Array:
        """Return the slope of each of a store's parameters by its shared part, or by its offset."""
        slopes, rows = np.ones(len(self.places[store])), self.systems[store].rows
        if self.pooled:
            rows(slopes)[:, STEEPNESS] = _floor_slope(rows(self._sum(store, self.point))[:, STEEPNESS])
        return slopes

    def demands(self, store: int, point: Point | None = None) -> Demands:
        return Demands(self.systems[store], self.theta(store, point), self.rounds[store])

    def predictions(self) -> list[Array]:
        return [self.demands(store).sales for store in range(len(self.systems))]

    def errors(self) -> list[Array]:
        """Return each store's log sales less the model's, both cushioned."""
        return [self.disturbances.errors(store, sales) for store, sales in enumerate(self.predictions())]

    def whitened_errors(self) -> list[Array]:
        return [self.disturbances.whiten(store, errors) for store, errors in enumerate(self.errors())]

    def unseen_demand(self) -> list[Array]:
        """Return what the controls add to each store's log sales."""
        known, added = len(self.panel.terms), []
        for store, (system, rounds) in enumerate(zip(self.systems, self.rounds)):
            effects = system.rows(self.theta(store))[:, system.effects]
            added.append(np.sum(rounds.terms[:, :, known:] * effects[:, known:], axis=2))
        return added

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
                    if self.disturbances.censored:
                        self.disturbances.fill_in(self.predictions(), None if self.for_mean else self.knee * self.noise)
                        loss = self._loss(self.point)
                    if trial.gain < max(_SMALL_GAIN * self.redundancy, share * loss):
                        break
                if not np.isfinite(loss):
                    raise SolverError("Demand's fit overflowed. Look for a price or a covariate far from the others.")
                if left > 1:
                    self._learn_priors(*equations)
                    self._reweigh()
        return self

    def slopes(self, store: int, predicted: Array, expected: bool = False) -> tuple[float, Array, Array]:
        """Return a store's loss, its slope by each whitened log prediction, and a safe or ``expected`` curvature."""
        data, disturbances = self.panel.stores[store], self.disturbances
        noise = self.noise[data.goods]
        weights = self.weights[store] / noise**2
        known = disturbances.information[store] if expected else 1.0
        errors = disturbances.whiten(store, disturbances.errors(store, predicted))
        if self.for_mean:
            return np.sum(weights * (np.expm1(errors) - errors)), -weights * np.expm1(errors), weights * known
        bend = np.sqrt(1 + (errors / (self.knee * noise)) ** 2)  # The pseudo-Huber loss.
        curvature = np.mean(bend**-3, axis=0, where=data.rounds.available) if expected else 1 / bend
        loss = np.sum(weights * (self.knee * noise) ** 2 * (bend - 1))
        return loss, -weights * errors / bend, weights * curvature * known

    def linearised(self, store: int, expected: bool = False) -> tuple[Derivatives, Array, Array]:
        """Return the Jacobian of a store's whitened log predictions, and the loss's slopes and curvatures by those."""
        demands = self.demands(store)
        of_logs = demands.derivatives().scaled(1 / (demands.sales + self.panel.stores[store].cushion))
        return self.disturbances.whiten_slopes(store, of_logs), *self.slopes(store, demands.sales, expected)[1:]

    def store_precision(self, store: int) -> Array:
        goods = self.systems[store].goods
        precision = np.zeros((len(self.offset[store]),) * 2)  # scipy's block_diag is too slow for the inner loop.
        for place, (of_mean, around_mean) in enumerate(self.spreads):
            own = slice(place * goods, (place + 1) * goods)
            precision[own, own] = (np.eye(goods) - 1 / goods) / around_mean**2 + 1 / (goods * of_mean) ** 2
        return self.dispersion * precision

    def equations(self, expected: bool = False) -> tuple[Array, Array, list[Block]]:
        """Return the curvature and the gradient in the shared parameters, and each store's block."""
        curvature = self.redundancy * self.precision
        gradient, blocks = curvature @ (self.point.shared - self.centre), []
        for store, (places, offset) in enumerate(zip(self.places, self.offset)):
            derivatives, pulls, weights = self.linearised(store, expected)
            precision, chain = self.store_precision(store), self.chain(store)
            gram = chain[:, None] * derivatives.gram(weights) * chain
            score = chain * derivatives.scores(pulls).sum(axis=0)
            curvature[np.ix_(places, places)] += gram
            gradient[places] += score
            cross = np.zeros((len(offset), len(gradient)))
            cross[:, places] = gram[offset]
            pull = score[offset] + precision @ self.point.offsets[store]
            blocks.append(Block(gram[np.ix_(offset, offset)] + precision, cross, pull, self.point.offsets[store]))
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
        """Measure the noise, its persistence, its tails and its drift, and how much the stores repeat one another."""
        panel, disturbances = self.panel, self.disturbances
        if not self.for_mean:
            whole = [own + unseen for own, unseen in zip(self.errors(), self.unseen_demand())]
            disturbances.measure_persistence(whole, _LEAST_WHITENED[self.instruments is not None])
            self.first_stage = self._controlled()
        errors = panel.stacked(disturbances.drawn(self.whitened_errors()))
        sizes = (np.abs(errors).sum(axis=0) + PRIOR_NOISE) / panel.available.sum(axis=0)
        standard = (errors - errors.mean(axis=0, where=panel.available)) * panel.available / sizes
        cells = standard[panel.available]
        tails = np.sqrt(np.mean(cells**2)) / (np.abs(cells).mean() or 1.0) - _TAILS_BY_CHANCE / np.sqrt(len(cells))
        self.knee = float(np.interp(tails, _TAILS, _KNEES))
        power = _VOLUME_WEIGHT * (1.0 if self.for_mean else np.interp(tails, _TAILS, (0, 1)))
        by_date = panel.by_date(standard)
        moves = disturbances.moves()
        # Whitening takes a wandering level out of the slopes, so old rounds then keep their weight.
        drifts = _wanders(panel.by_date(standard * moves)) or (not disturbances.persistence and _wanders(by_date))
        self.drifts = drifts or (self.drifts and not disturbances.persistence)
        if self.for_mean:
            sizes = np.sqrt((np.sum(np.expm1(errors) ** 2, axis=0) + PRIOR_NOISE**2) / panel.available.sum(axis=0))
        self.noise = np.sqrt(sizes * sizes.mean())
        predictions = self.predictions()
        self.weights = self._normalised([
            self.recency[store.dates, None] * store.rounds.available
            * ((sales + store.cushion) / store.typical) ** power
            for store, sales in zip(panel.stores, predictions)
        ])  # fmt: skip
        if self.pooled:
            # Stores that share a week's shocks are worth fewer independent ones, so the prior counts for more.
            self.redundancy = max(float(np.sum(by_date**2) / (np.sum(standard**2) or 1.0)), 1.0)
            _, pulls, curvatures = zip(*(self.slopes(k, sales, expected=True) for k, sales in enumerate(predictions)))
            self.dispersion = max(sum(np.sum(pull**2) for pull in pulls) / sum(map(np.sum, curvatures)), _STEADY)

    def follow_levels(self) -> Array:
        """Move each level to where the errors have lately been, and return each date's weight in that.

        A whitened fit says little of the level, since it looks at changes.
        """
        panel = self.panel
        if not self.disturbances.persistence:
            return self.recency
        recency = panel.recency ** _best_forgetting(panel.by_date(panel.centred(self.errors())), panel.recency)
        for _ in range(_LEVEL_STEPS):
            errors = self.errors()
            knees = self.knee * np.abs(panel.stacked(errors)).sum(axis=0) / panel.available.sum(axis=0) + _STEADY
            for store, offsets, own in zip(panel.stores, self.point.offsets, errors):
                weights = recency[store.dates, None] * store.rounds.available / np.hypot(1, own / knees[store.goods])
                offsets[: len(store.goods)] += np.sum(weights * own, axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        return recency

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
        if self.pooled:
            self._learn_store_spreads(blocks)

    def _learn_store_spreads(self, blocks: list[Block]) -> None:
        """Each store's loss is taken to be quadratic in its offsets, so that the rule can be applied many times."""
        curvatures = [block.curvature - self.store_precision(store) for store, block in enumerate(blocks)]
        pulls = [block.curvature @ block.offsets - block.gradient for block in blocks]
        for _ in range(_SPREAD_UPDATES):
            squares, determined = (_SPREAD_WEIGHT * self.first_spreads**2, np.zeros(self.spreads.shape))
            for store, (curvature, pull) in enumerate(zip(curvatures, pulls)):
                goods = self.systems[store].goods
                solved = np.linalg.solve(curvature + self.store_precision(store), np.c_[pull, curvature])
                offsets = solved[:, 0].reshape(-1, goods)
                known = np.einsum("kikj->kij", solved[:, 1:].reshape((len(offsets), goods) * 2))
                common = known.sum(axis=(1, 2)) / goods
                squares += np.c_[offsets.mean(axis=1) ** 2, goods * offsets.var(axis=1)]
                determined += np.c_[common, np.einsum("kii->k", known) - common]
            # The shared parameters take up one store's worth.
            self.spreads = np.sqrt(squares / (_SPREAD_WEIGHT + determined * (1 - 1 / len(blocks))))

    def _normalised(self, weights: list[Array]) -> list[Array]:
        mean = sum(table.sum() for table in weights) / self.panel.available.sum()
        return [table / mean for table in weights]


def _best_forgetting(series: Array, recency: Array) -> float:
    """Return the power of the dates' weights under which a mean of earlier errors best foretells later ones."""
    ahead = max(int(_HORIZON * len(series)), 1)

    def missed(power: float) -> float:
        weights = recency[:, None] ** power
        known = np.cumsum(weights * series, axis=0) / np.maximum(np.cumsum(weights, axis=0), 1e-300)
        return float(np.abs(series[ahead:] - known[:-ahead])[len(series) // 4 :].sum())

    return min(_FORGETTING, key=missed)


def _floor_slope(steepness: Array) -> Array:
    return np.exp(np.clip(steepness / _SOFT_FLOOR - 1, np.log(_LEAST_STEEPNESS), 0))


def _wanders(series: Array) -> bool:
    """Say whether some columns' means move over time, by the KPSS statistic of any one, or of all together."""
    series = series[:, np.abs(series).max(axis=0) > _STEADY]
    series = series - series.mean(axis=0)
    kpss = np.mean(np.cumsum(series, axis=0) ** 2, axis=0) / np.sum(series**2, axis=0)
    if not len(kpss):
        return False
    # Without drift its mean is 1/6 and its variance 1/45, and its tail falls off as exp(-5 x). A false alarm wastes
    # half of the data, so there is about one in 200.
    return bool(kpss.mean() > 1 / 6 + 4.5 / np.sqrt(45 * len(kpss)) or kpss.max() > 0.85 + np.log(len(kpss)) / 5)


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
    segments = [] if system.segments is None else [_SEGMENTS_PRIOR]
    centre[last], sizes = np.transpose([_REACH_PRIOR, *[_BASKET_PRIOR] * len(system.baskets), *segments])
    precision[last, last] = sizes**-2.0
    return centre, precision


def _eliminated(curvature: Array, gradient: Array, blocks: list[Block], inverses: list[Array]) -> tuple[Array, Array]:
    """Return the normal equations of the shared parameters, when each store's offsets follow them."""
    for block, inverse in zip(blocks, inverses):
        follows = inverse @ block.cross
        curvature = curvature - block.cross.T @ follows
        gradient = gradient - block.gradient @ follows
    return curvature, gradient
