"""The errors of log sales: how they persist from round to round, and what they were where stock ran out."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from revpref.retail.panel import Panel, Store
from revpref.retail.system import Derivatives
from revpref.support.arrays import Array

_MOST_PERSISTENCE = 0.98
_CLEAR = 2.5
"""Persistence counts once it is this many standard errors above 0."""
_MOST_LAGS, _CELLS_PER_LAG, _LAG_PENALTY = 4, 10, 4.0
_NO_NOISE = 0.01
_WILD = 3.0
_HALF_A_UNIT, _BEYOND = 0.5, 0.3
_NORMAL_CELLS = 20
"""Normal errors count as this many cells beside those that were seen."""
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
        self.whole_units = np.all(panel.sales % 1 == 0, axis=0)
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
        step = available & np.roll(available, 1, axis=0) & self.panel.adjacent(store)[:, None]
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

    def moves(self) -> Array:
        """Return the panel's moves of prices, whitened."""
        return self.whitened([store.rounds.prices for store in self.panel.stores]) / self.panel.price

    def whiten_slopes(self, store: int, derivatives: Derivatives) -> Derivatives:
        return derivatives.less_earlier(*self._filters[store]) if self.persistence else derivatives

    def measure_persistence(self, errors: Sequence[Array], least: float) -> None:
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
        if sizes.max() < _NO_NOISE or correlation <= max(least, _CLEAR / np.sqrt(independent)):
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

    def fill_in(self, predictions: Sequence[Array], knees: Array | None) -> None:
        """Take one step of expectation. ``knees`` are a robust loss's, by good. Without them, sales are counts."""
        if knees is not None:
            return self._fill_in_logs(predictions, knees)
        for k, (store, predicted) in enumerate(zip(self.panel.stores, predictions)):
            if store.sold_out.any():
                self._fill_in_counts(k, store, predicted)

    def _fill_in_logs(self, predictions: Sequence[Array], knees: Array) -> None:
        """Buckley and James's rule: a hidden error is like the larger ones that were seen, in their pull on the fit."""
        panel, parts = self.panel, []
        for k, (store, predicted) in enumerate(zip(panel.stores, predictions)):
            least = np.maximum(store.sales - _HALF_A_UNIT * (store.sold_out & self.whole_units[store.goods]), 0)
            carried = self._carried_into(k, errors := self.errors(k, predicted))
            seen = self._filters[k][0] * np.log((least + store.cushion) / (predicted + store.cushion)) - carried
            squares = store.centred(self.whiten(k, errors)) ** 2 + self.unseen[k]
            parts.append((seen, squares, 1 / (predicted + store.cushion), carried))
        seen, squares, smallness, carried = map(panel.stacked, zip(*parts))
        spreads = self._spreads(squares, smallness)
        hidden, scores = panel.stacked([store.sold_out for store in panel.stores]) > 0, seen / spreads
        tails = _Tails(scores[panel.available], hidden[panel.available], float(np.median((knees / spreads)[hidden])))
        filled, known, variances = np.array([seen, np.ones(seen.shape), np.zeros(seen.shape)])
        filled[hidden], known[hidden], variances[hidden] = tails.above(scores[hidden])
        self.information, self.unseen = panel.unstacked(known), panel.unstacked(variances * spreads**2)
        for k, (store, errors) in enumerate(zip(panel.stores, panel.unstacked(filled * spreads + carried))):
            errors = np.where(store.sold_out, errors / self._filters[k][0], 0.0)
            demand = (predictions[k] + store.cushion) * np.exp(errors) - store.cushion
            self.sales[k] = np.where(store.sold_out, np.maximum(demand, store.sales), store.sales)

    def _spreads(self, squares: Array, smallness: Array) -> Array:
        """Return each whitened error's spread. In logs, a count of whole units is noisier where it is small."""
        cells = self.panel.available
        variances = squares.sum(axis=0) / np.maximum(cells.sum(axis=0) - 2, 1)
        usual = smallness.sum(axis=0) / cells.sum(axis=0)
        by_chance = np.minimum(variances / usual, 1.0) * self.whole_units
        return np.sqrt(np.maximum(variances + by_chance * (smallness - usual), _NO_NOISE**2))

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


class _Tails:
    """Kaplan and Meier's distribution of standard errors, of which the ``hidden`` ones are only known to be larger."""

    def __init__(self, scores: Array, hidden: Array, knee: float) -> None:
        normal = special.ndtri((np.arange(_NORMAL_CELLS) + 0.5) / _NORMAL_CELLS)
        scores = np.r_[scores, normal, max(scores.max(), normal[-1]) + _BEYOND]
        order = np.argsort(scores)
        hazards = ~np.r_[hidden, np.zeros(_NORMAL_CELLS + 1, bool)][order] / np.arange(len(scores), 0, -1)
        masses = hazards * np.r_[1, np.cumprod(1 - hazards)[:-1]]
        self.scores, self.knee = scores[order], knee
        pulls = self.scores / np.hypot(1, self.scores / knee)
        sums = np.cumsum((masses * [pulls**0, pulls, pulls**2])[:, ::-1], axis=1)[:, ::-1]
        self.means = sums[1] / sums[0]
        self.variances = np.maximum(sums[2] / sums[0] - self.means**2, 0.0)

    def above(self, least: Array) -> tuple[Array, Array, Array]:
        """Return the error whose pull is the mean of those above, the share of information left, and the variance."""
        places = self.scores.searchsorted(least)
        pulls, variances = self.means[places], self.variances[places]
        known = np.clip(1 - variances / self.variances[0], 0, 1)
        return pulls / np.sqrt(1 - (pulls / self.knee) ** 2), known, variances
