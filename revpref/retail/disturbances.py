"""The errors of log sales: how they persist from round to round, and what they were where stock ran out."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from revpref.retail.panel import Panel, Store
from revpref.retail.system import Derivatives
from revpref.support.arrays import Array

_LEAST_PERSISTENCE, _MOST_PERSISTENCE = 0.25, 0.98
_CLEAR = 2.5
"""Persistence counts once it is this many standard errors above 0."""
_MOST_LAGS, _CELLS_PER_LAG, _LAG_PENALTY = 4, 10, 4.0
_NO_NOISE = 0.01
_WILD = 3.0
_FIRST_SPREAD = 0.3
_HALF_OF_IT = 0.5


class Disturbances:
    """Errors follow an autoregression, so ``whitened`` ones are independent.

    Where a good sold out, ``sales`` holds the demand that is to be expected, given that it was at least what sold.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.censored = any(store.sold_out.any() for store in panel.stores)
        self.sales = [store.sales for store in panel.stores]
        self.unseen = [np.zeros(store.sales.shape) for store in panel.stores]
        """The variance of each whitened error around what was filled in."""
        self.information = [np.ones(store.sales.shape) for store in panel.stores]
        """The share of an ordinary cell's that each one holds."""
        self.spread = np.full(panel.goods, _FIRST_SPREAD)
        self._set_filters(0.0, np.zeros(0), 1.0)

    def _set_filters(self, persistence: float, weights: Array, news: float) -> None:
        """An error is ``weights`` times those before it, plus a new part with the share ``news`` of its variance.

        Where some of those rounds are missing, it has the correlation ``persistence`` with the last one alone.
        """
        self.persistence, self._filters = persistence, []
        for store in self.panel.stores:
            available, times = store.rounds.available, self.panel.dates[store.dates]
            gaps = np.maximum(np.diff(times, prepend=-np.inf), 1.0)[:, None]
            correlation = persistence**gaps * available * np.roll(available, 1, axis=0)
            whole = self._follows(store, len(weights))
            own = np.where(whole, 1.0, np.sqrt(news / (1 - correlation**2)))
            carried = weights[:, None, None] * whole
            carried[:1] += own * correlation * ~whole
            self._filters.append((own, carried))

    def _follows(self, store: Store, lags: int) -> Array:
        """Mark the cells that follow this many rounds without a gap."""
        available = store.rounds.available
        neighbours = np.diff(self.panel.dates[store.dates], prepend=-np.inf) <= 1
        step = available & np.roll(available, 1, axis=0) & neighbours[:, None]
        return np.all([available, *(np.roll(step, lag, axis=0) for lag in range(lags))], axis=0)

    def log_sales(self) -> list[Array]:
        return [np.log(sales + store.cushion) for store, sales in zip(self.panel.stores, self.sales)]

    def errors(self, store: int, predicted: Array) -> Array:
        cushion = self.panel.stores[store].cushion
        return np.log((self.sales[store] + cushion) / (predicted + cushion))

    def whiten(self, store: int, table: Array) -> Array:
        """Take out of each round what those before carry into it. The table is by round, good and more."""
        if not self.persistence:
            return table
        own = self._filters[store][0]
        return own.reshape(own.shape + (1,) * (table.ndim - 2)) * table - self._carried_into(store, table)

    def _carried_into(self, store: int, table: Array) -> Array:
        total = np.zeros(table.shape)
        for lag, carried in enumerate(self._filters[store][1], 1):
            total += carried.reshape(carried.shape + (1,) * (table.ndim - 2)) * np.roll(table, lag, axis=0)
        return total

    def whitened(self, tables: Sequence[Array]) -> Array:
        """Whiten each store's table without its level, and stack them."""
        stores = enumerate(zip(self.panel.stores, tables))
        return self.panel.centred([self.whiten(k, store.centred(table)) for k, (store, table) in stores])

    def whiten_slopes(self, store: int, derivatives: Derivatives) -> Derivatives:
        return derivatives.less_earlier(*self._filters[store]) if self.persistence else derivatives

    def measure_persistence(self, errors: Sequence[Array]) -> None:
        """Regress errors on those before. A level that wanders under noise takes more lags than one."""
        panel = self.panel
        centred = panel.centred(errors)
        sizes = np.sqrt(np.sum(centred**2, axis=0) / panel.available.sum(axis=0))
        standard = panel.unstacked(np.clip(centred / np.maximum(sizes, _NO_NOISE), -_WILD, _WILD))

        def moments(lags: int) -> tuple[Array, int]:
            rows = np.vstack([
                np.stack([np.roll(own, lag, axis=0) for lag in range(lags + 1)], axis=2)[self._follows(store, lags)]
                for store, own in zip(panel.stores, standard)
            ])  # fmt: skip
            return rows.T @ rows, len(rows)

        pairs, count = moments(1)
        correlation = 2 * pairs[0, 1] / (pairs.trace() or 1.0)
        rounds = max(count / sum(len(store.goods) for store in panel.stores), 1.0)
        independent = rounds * np.sqrt(panel.goods * len(panel.stores))  # Goods and stores share some of their shocks.
        if sizes.max() < _NO_NOISE or correlation <= max(_LEAST_PERSISTENCE, _CLEAR / np.sqrt(independent)):
            return self._set_filters(0.0, np.zeros(0), 1.0)

        def corrected(total: float) -> float:
            """A sample's persistence falls short of the truth."""
            return min(total + (1 + 3 * total) / rounds, _MOST_PERSISTENCE)

        persistence = corrected(correlation)
        weights, news = np.array([persistence]), 1 - persistence**2
        gram, count = moments(_MOST_LAGS)
        if count > _CELLS_PER_LAG * _MOST_LAGS:
            fits = [np.linalg.lstsq(gram[1:end, 1:end], gram[1:end, 0])[0] for end in range(2, _MOST_LAGS + 2)]
            left = np.array([max(1 - one @ gram[1 : 1 + len(one), 0] / gram[0, 0], _NO_NOISE**2) for one in fits])
            best = np.argmin(independent * np.log(left) + _LAG_PENALTY * np.arange(_MOST_LAGS))
            if best and (total := fits[best].sum()) > 0:
                weights, news = fits[best] * corrected(total) / total, left[best]
        self._set_filters(persistence, weights, news)

    def fill_in(self, predictions: Sequence[Array], for_mean: bool) -> None:
        """Take one step of expectation: demand where stock ran out, and then the spread of the errors."""
        panel, squares = self.panel, []
        for k, (store, predicted) in enumerate(zip(panel.stores, predictions)):
            if store.sold_out.any():
                (self._fill_in_counts if for_mean else self._fill_in_logs)(k, store, predicted)
            whitened = store.centred(self.whiten(k, self.errors(k, predicted)))
            squares.append(whitened**2 + self.unseen[k])
        variances = panel.stacked(squares).sum(axis=0) / np.maximum(panel.available.sum(axis=0) - 2, 1)
        self.spread = np.maximum(np.sqrt(variances), _NO_NOISE)

    def _fill_in_logs(self, k: int, store: Store, predicted: Array) -> None:
        """The error is normal around what earlier rounds carry over, and lies above the one observed."""
        own = self._filters[k][0]
        centre = self._carried_into(k, self.errors(k, predicted)) / own
        spread = self.spread[store.goods] / own
        least = (np.log((store.sales + store.cushion) / (predicted + store.cushion)) - centre) / spread
        mean = np.sqrt(2 / np.pi) / special.erfcx(least / np.sqrt(2))  # The inverse of Mills' ratio.
        information = np.clip(mean * (mean - least), 0, 1)
        demand = (predicted + store.cushion) * np.exp(centre + spread * mean) - store.cushion
        self.sales[k] = np.where(store.sold_out, np.maximum(demand, store.sales), store.sales)
        self.information[k] = np.where(store.sold_out, information, 1.0)
        self.unseen[k] = (1 - self.information[k]) * self.spread[store.goods] ** 2

    def _fill_in_counts(self, k: int, store: Store, predicted: Array) -> None:
        """Small counts are negative binomial, with the dispersion that the completed sales show."""
        from scipy import stats

        means = np.maximum(predicted, 1e-9)
        squares = np.sum((self.sales[k] - means) ** 2 * store.rounds.available, axis=0)
        chance = np.clip(np.sum(predicted, axis=0) / np.maximum(squares, 1e-9), 1e-3, 1 - 1e-6)
        size, least = means * chance / (1 - chance), np.ceil(store.sales)
        above = stats.nbinom.sf(least - 1, size, chance)
        demand = means * stats.nbinom.sf(least - 2, size + 1, chance) / np.where(above > 0, above, 1.0)
        self.sales[k] = np.where(store.sold_out, np.maximum(demand, store.sales), store.sales)
        self.information[k] = np.where(store.sold_out, _HALF_OF_IT * (least > 0), 1.0)

    def drawn(self, errors: Sequence[Array]) -> list[Array]:
        """Give filled-in errors back their scatter."""
        rng = np.random.default_rng(0)
        return [own + np.sqrt(unseen) * rng.standard_normal(own.shape) for own, unseen in zip(errors, self.unseen)]
