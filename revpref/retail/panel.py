"""The rounds of one or several stores, in the units and terms that the demand system takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from revpref.core.conditions import with_made_covariates
from revpref.core.covariates import LAST_PRICE, SEASON, Covariates, Term, alike, columns, terms_of
from revpref.core.observations import Observations, covariates_of, on_sale, sold_out_cells, typical
from revpref.retail.system import DemandSystem, Situations
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn

_CUSHION = 0.05
"""Added to quantities, as a share of the typical one, before logs are taken: zero sales are data."""
_LARGE_MOVE = 0.25
"""A last price that differs by this share has an effect of like size to a promotion's."""
_MOST_KEPT = 0.99
_CONSTANT = 1e-9
_COLLINEAR = 1e-6
"""A column counts as a mix of others if they leave less than this share of its variance."""
_NO_PART = 1e-4  # A column with no more weight than this is not named as part of a mix.
_TRACKING = 0.99  # The squared correlation above which a covariate is collinear with a price.


@dataclass(frozen=True, eq=False)
class Store:
    """One store's rounds, for the goods that are in the fit."""

    bought: Array
    """Which of its own goods those are."""
    goods: Array
    """Their places among the goods of all stores."""
    rounds: Situations
    sales: Array
    typical: Array
    dates: Array
    """Each round's place among the rounds of all stores."""
    sold_out: Array

    @cached_property
    def cushion(self) -> Array:
        """Where most rounds sell nothing, it grows to the size of a sale, so that zeros do not pass for precision."""
        sales = np.count_nonzero(self.sales, axis=0)
        zeros = 1 - sales / self.rounds.available.sum(axis=0)
        return _CUSHION * self.typical + zeros**2 * self.sales.sum(axis=0) / np.maximum(sales, 1) / 2

    def columns(self, terms: list[Term], covariates: Covariates) -> Array:
        return columns([term.of_goods(self.goods) for term in terms], covariates, self.sales.shape)

    def centred(self, cells: Array) -> Array:
        """Return a table by round and good less each good's mean, with 0 where it was not on sale."""
        available = self.rounds.available.reshape(self.sales.shape + (1,) * (cells.ndim - 2))
        return (cells - np.sum(cells * available, axis=0) / available.sum(axis=0)) * available


def with_calendar(
    seen: Observations, times: Array, trend: bool, season: float | None, last_prices: bool
) -> tuple[Observations, Covariates]:
    """Add the covariates that are made on request. Also return their values in the next round."""
    lagged = {}
    if last_prices:
        usual = typical(seen.prices, on_sale(seen))
        lagged[LAST_PRICE] = _last_prices(np.where(on_sale(seen), seen.prices, usual), times)
    return with_made_covariates(seen, times, trend, season, lagged)


def _last_prices(prices: Array, times: Array) -> Array:
    """Return those of each round and of the next. A missing round's are guessed from the rounds on both sides."""
    away, missing = prices - prices.mean(axis=0), np.maximum(np.diff(times, prepend=-np.inf) - 1, 0)[:, None]
    before, adjacent = np.roll(away, 1, axis=0), missing[:, 0] == 0
    kept = np.sum((away * before)[adjacent], axis=0) / np.maximum(np.sum(away[adjacent] ** 2, axis=0), _CONSTANT**2)
    kept = np.clip(kept, 0.0, _MOST_KEPT)  # The autocorrelation.
    far = kept**missing
    guess = (far * (1 - kept**2) * before + kept * (1 - far**2) * away) / (1 - (far * kept) ** 2)
    return np.vstack([prices.mean(axis=0) + guess, prices[-1]])


class Panel:
    """Goods are matched across stores by name. One that nobody ever bought stays out, so that it bends nothing."""

    def __init__(
        self,
        stores: Sequence[Observations],
        times: Sequence[Array],
        half_life: float | None,
        made: Sequence[str],
        season: float | None,
        lag_bends: Array | float,
    ) -> None:
        """``lag_bends`` says by good how fast the effect of its last price fades as that rises."""
        self.lag_bends = lag_bends
        sold = (good for seen in stores for good in np.compress(seen.choices.any(axis=0), seen.goods or ()))
        places = {good: place for place, good in enumerate(dict.fromkeys(sold))}
        self.goods, self.names = len(places), np.array(list(places), str)
        self.dates = np.unique(np.concatenate(times))
        ages = (self.dates[-1] - self.dates) / (np.ptp(self.dates) or 1.0)
        self.recency = 0.5 ** (ages / half_life) if half_life else np.ones(len(ages))
        self.stores = []
        for seen, calendar in zip(stores, times):
            bought = np.isin(seen.goods or (), list(places)) & on_sale(seen).any(axis=0)
            goods = np.array([places[good] for good in np.compress(bought, seen.goods or ())], int)
            sales = seen.choices[:, bought]
            available = on_sale(seen)[:, bought]
            dates = self.dates.searchsorted(calendar)
            rounds = Situations(seen.prices[:, bought], available, np.empty((*sales.shape, 0)))
            self.stores.append(
                Store(bought, goods, rounds, sales, typical(sales, available), dates, sold_out_cells(seen)[:, bought])
            )

        self.available = self.stacked([store.rounds.available for store in self.stores]) > 0
        quantity = typical(self.sales, self.available)
        price = typical(self.stacked([np.abs(store.rounds.prices) for store in self.stores]), self.available)
        price[price == 0] = (quantity @ price / len(price) or 1.0) / quantity[price == 0]
        self.price = price

        covariates = [covariates_of(seen).of_goods(store.bought) for seen, store in zip(stores, self.stores)]
        self.terms = self._informative(self.candidates(covariates, made, season), covariates, made)
        for place, (store, given) in enumerate(zip(self.stores, covariates)):
            terms = store.columns(self.terms, given)
            units = np.where(store.typical > 0, store.typical, quantity[store.goods])
            rounds = replace(store.rounds, terms=terms * store.rounds.available[:, :, None])
            self.stores[place] = replace(store, rounds=rounds, typical=units)
        self.system = DemandSystem(price, quantity, [covariates[0][term.name].ndim == 2 for term in self.terms], [])

    @property
    def sold_out_shares(self) -> Array:
        return self.stacked([store.sold_out for store in self.stores]).mean(axis=0, where=self.available)

    @property
    def sales(self) -> Array:
        return self.stacked([store.sales for store in self.stores])

    def adjacent(self, store: Store) -> Array:
        """Mark a store's rounds that follow the one before without a gap."""
        return np.diff(self.dates[store.dates], prepend=-np.inf) <= 1

    def lagged(self, stacked: Array) -> Array:
        """Return each round's row from the round before, or 0 where that is missing."""
        adjacent = np.concatenate([self.adjacent(store) for store in self.stores])
        return np.roll(stacked, 1, axis=0) * adjacent.reshape((-1,) + (1,) * (stacked.ndim - 1))

    def stacked(self, tables: Sequence[Array]) -> Array:
        """Put the stores' tables below one another, with 0 for the goods that a store lacks."""
        stacked = np.zeros((sum(map(len, tables)), self.goods, *tables[0].shape[2:]))
        start = 0
        for store, table in zip(self.stores, tables):
            stacked[start : start + len(table), store.goods] = table
            start += len(table)
        return stacked

    def split(self, stacked: Array) -> list[Array]:
        """Return each store's rows, with all their columns."""
        return np.split(stacked, np.cumsum([len(store.sales) for store in self.stores])[:-1])

    def unstacked(self, stacked: Array) -> list[Array]:
        return [part[:, store.goods] for store, part in zip(self.stores, self.split(stacked))]

    def centred(self, tables: Sequence[Array]) -> Array:
        """Centre each store's table, and stack them."""
        return self.stacked([store.centred(table) for store, table in zip(self.stores, tables)])

    def by_date(self, stacked: Array) -> Array:
        """Add up the stacked rounds of each date."""
        sums = np.zeros((len(self.dates), *stacked.shape[1:]))
        np.add.at(sums, np.concatenate([store.dates for store in self.stores]), stacked)
        return sums

    def moves(self) -> Array:
        """Return how far each price is from its store's mean, as a share of the reference price, stacked."""
        return self.centred([store.rounds.prices for store in self.stores]) / self.price

    def candidates(
        self,
        covariates: list[Covariates],
        made: Sequence[str] = (),
        season: float | None = None,
        key: str = "covariates",
    ) -> list[Term]:
        terms = []
        for name in dict.fromkeys(name for given in covariates for name in given):
            if not all(name in given and alike(given[name], covariates[0][name]) for given in covariates):
                raise InputError(f'"{name}" must be given for every store, and be of one kind in all', key)
            cells = np.concatenate([
                given[name][store.rounds.available] if given[name].ndim == 2 else given[name]
                for given, store in zip(covariates, self.stores)
            ])  # fmt: skip
            if name == LAST_PRICE and name in made:
                slope = self.lag_bends * np.exp(-self.lag_bends)
                terms.append(Term(name, "fading", self.lag_bends / self.price, scale=slope * _LARGE_MOVE))
            else:
                terms += terms_of(name, cells, season if name == SEASON and name in made else None, key)
        return terms

    def _informative(self, terms: list[Term], covariates: list[Covariates], made: Sequence[str]) -> list[Term]:
        """Centre the terms. Leave out each covariate that is constant, or a mix of earlier ones, and say so."""
        if not terms:
            return []
        tables = [store.columns(terms, given) for store, given in zip(self.stores, covariates)]
        centres = self.stacked(tables).mean(axis=0, where=self.available[:, :, None])
        moves = self.centred(tables)
        moves[:, :, np.abs(moves).max(axis=(0, 1)) <= _CONSTANT] = 0.0
        prices = self.moves()
        flat = moves.reshape(-1, len(terms))
        gram, kept = flat.T @ flat, np.zeros(len(terms), bool)
        for name in dict.fromkeys(term.name for term in terms):
            members = np.array([term.name == name for term in terms])
            subject = f'the covariate "{name}"'
            if not moves[:, :, members].any():
                where = " within any store" if len(self.stores) > 1 else ""
                warn(f"{subject} never changes{where}, so its effect is unknown and it is left out.")
            elif explaining := _explaining(gram, np.flatnonzero(members), np.flatnonzero(kept)):
                others = ", ".join(dict.fromkeys(f'"{terms[place].name}"' for place in explaining))
                warn(f"{subject} is collinear with {others}, which gets their joint effect. It is left out.")
            else:
                kept |= members
                if name not in made and _tracks_a_price(moves[:, :, members], prices):
                    warn(
                        f"{subject} is collinear with a price, so the data cannot tell their effects "
                        "apart. That price's elasticities come from the prior and the other goods."
                    )
        return [replace(terms[k], centre=centres[:, k] * np.asarray(terms[k].scale)) for k in np.flatnonzero(kept)]


def _explaining(gram: Array, later: Array, earlier: Array) -> list[int]:
    """Return the ``earlier`` columns that make up all of the ``later`` ones, or none if they do not."""
    if not len(earlier):
        return []
    mixes = np.linalg.lstsq(gram[np.ix_(earlier, earlier)], gram[np.ix_(earlier, later)], rcond=1e-10)[0]
    left = gram[later, later] - np.sum(mixes * gram[np.ix_(earlier, later)], axis=0)
    if left.sum() > _COLLINEAR * gram[later, later].sum():
        return []
    return earlier[np.abs(mixes).max(axis=1) > _NO_PART].tolist()


def _tracks_a_price(terms: Array, prices: Array) -> bool:
    together = np.einsum("tik,ti->ik", terms, prices) ** 2
    apart = np.sum(terms**2, axis=0) * np.sum(prices**2, axis=0)[:, None]
    return bool(np.any((together > _TRACKING * apart) & (np.abs(prices).max(axis=0) > _CONSTANT)[:, None]))
