"""The family that ``Demand`` fits: consumer surplus as a convex function of prices, for every value of the covariates.

With r the price over its reference less 1, a good with steepness E sells

    base * (E * exp(appeal - E * r) / D + m * exp(-E * ratio * r)) / (E + m)

to switchers and to loyal buyers. D is the logit's denominator, which is 1 at the reference prices, and m sets the
loyal share. A good with E near 0 ignores its price, and leaves the others' substitution as it is.

With segments the logit is nested. Switchers then also have the factor N ** (openness - 1), where N is their segment's
mean of exp(appeal - E * r). At an openness near 0, those who leave a good go to the others of its segment.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from revpref.core.functions.base import OwnForm, diagonals, outers, positive
from revpref.support.arrays import Array, numbers, vector
from revpref.support.errors import InputError
from revpref.support.options import Numbers

LEVEL, STEEPNESS, LOYALTY, RATIO, PLAIN = range(5)
"""Each good's first parameters, and their number. Effects of covariates follow, and then contents of baskets."""
_LOYALTY, _RATIO = 1.2, 0.375
"""The values of m and of the ratio when their parameters, which are logs, are 0."""
_LOG_HUGE, _LOG_NIL = 20, 40
_NO_PULL = 1e-300


class LogitSurplus(OwnForm):
    """size * log(1 + sum exp(appeal - sensitivity * p)) + sum exp(loyalty - decay * p) / decay
    + sum_k exp(baskets[k].(-p, 1)).

    The terms are shoppers who choose among the goods or buy none, those loyal to one good, and those who buy
    several together. Only the last make goods complements. With ``segments``, the first sum is over those, of each
    one's own sum to the power ``openness``.
    """

    def __init__(
        self,
        size: float,
        appeal: Numbers,
        sensitivity: Numbers,
        loyalty: Numbers,
        decay: Numbers,
        baskets: Numbers = (),
        segments: Any = None,
        openness: float | None = None,
    ) -> None:
        self.appeal = vector("appeal", appeal)
        self.shape = "convex"
        self.dimension = len(self.appeal)
        self.size = float(positive("size", size)[0])
        self.sensitivity = positive("sensitivity", sensitivity, self.dimension)
        self.loyalty = vector("loyalty", loyalty, self.dimension)
        self.decay = positive("decay", decay, self.dimension)
        self.baskets = numbers("baskets", baskets).reshape(-1, self.dimension + 1)
        self._contents = self.baskets[:, :-1]
        if np.any(self._contents < 0):
            raise InputError("must hold 0 or more of each good", "baskets")
        self.segments = None if segments is None else vector("segments", segments, self.dimension).astype(int)
        self.openness = None if segments is None else float(positive("openness", openness)[0])

    def _together(self, prices: Array) -> Array:
        return np.exp(self.baskets[:, -1] - prices @ self._contents.T)

    def _parts(self, prices: Array) -> tuple[Array, Array, Array]:
        """Return the log of the logit's denominator, each good's pull on it, and the loyal buyers."""
        utilities, loyal = self.appeal - self.sensitivity * prices, np.exp(self.loyalty - self.decay * prices)
        if self.segments is None or self.openness is None:
            inclusive = np.logaddexp.reduce(utilities, axis=1, initial=0.0)
            return inclusive, np.exp(utilities - inclusive[:, None]), loyal
        sums, within = self._within(utilities)
        inclusive = np.logaddexp.reduce(self.openness * sums, axis=1, initial=0.0)
        chosen = np.exp(self.openness * sums - inclusive[:, None])
        return inclusive, self.openness * chosen[:, self.segments] * within, loyal

    def _within(self, utilities: Array) -> tuple[Array, Array]:
        """Return each segment's log sum, and each good's share of its segment."""
        assert self.segments is not None
        members = self.segments == np.arange(self.segments.max() + 1)[:, None]
        sums = np.column_stack([np.logaddexp.reduce(utilities[:, own], axis=1, initial=-np.inf) for own in members])
        return sums, np.exp(utilities - sums[:, self.segments])

    def convex_value(self, x: Array) -> Array:
        inclusive, _, loyal = self._parts(x)
        return self.size * inclusive + loyal @ (1 / self.decay) + self._together(x).sum(axis=1)

    def convex_gradient(self, x: Array) -> Array:
        _, shares, loyal = self._parts(x)
        return -self.size * self.sensitivity * shares - loyal - self._together(x) @ self._contents

    def convex_hessian(self, x: Array) -> Array:
        _, shares, loyal = self._parts(x)
        rates = self.sensitivity * shares
        apart = diagonals(self.size * self.sensitivity * rates + self.decay * loyal) - self.size * outers(rates)
        if self.segments is not None and self.openness is not None:
            within = self.sensitivity * self._within(self.appeal - self.sensitivity * x)[1]
            together = self.segments[:, None] == self.segments
            apart -= self.size * (1 - self.openness) * together * rates[:, :, None] * within[:, None, :]
        return apart + (self._together(x)[:, None, :] * self._contents.T) @ self._contents

    def price_range(self) -> tuple[Array, Array]:
        """Return prices beyond which demand is astronomically large, or nil."""
        nil = np.maximum((self.appeal + _LOG_NIL / (self.openness or 1.0)) / self.sensitivity, _LOG_NIL / self.decay)
        return -_LOG_HUGE / self.decay, np.maximum(nil, (self.loyalty + _LOG_NIL) / self.decay)


@dataclass(frozen=True)
class Situations:
    """Rounds as the model sees them. ``terms`` holds the standardised covariates, by round, good and term."""

    prices: Array
    available: Array
    terms: Array


@dataclass(frozen=True)
class Derivatives:
    """The Jacobian of sales: a block per good, plus a term of low rank per round, through which goods interact.

    Good i's sales in round t have the slopes ``own[t, i]`` by its own parameters, plus ``loadings[t, i] @ links[t]``
    by all of them.
    """

    own: Array
    loadings: Array
    links: Array

    def scaled(self, factors: Array) -> "Derivatives":
        """Return the Jacobian of the sales times ``factors``, by round and good."""
        return Derivatives(self.own * factors[:, :, None], self.loadings * factors[:, :, None], self.links)

    def less_earlier(self, own: Array, carried: Array) -> "Derivatives":
        """Return the Jacobian of ``own`` times each round's sales, less ``carried``, by lag, times earlier ones."""
        parts = [self.scaled(own)]
        for lag, factors in enumerate(carried, 1):
            earlier = Derivatives(*(np.roll(part, lag, axis=0) for part in (self.own, self.loadings, self.links)))
            parts.append(earlier.scaled(-factors))
        loadings = np.concatenate([part.loadings for part in parts], axis=2)
        links = np.concatenate([part.links for part in parts], axis=1)
        return Derivatives(np.sum([part.own for part in parts], axis=0), loadings, links)

    def scores(self, pulls: Array) -> Array:
        """Return, for each round, ``pulls`` times its Jacobian."""
        scores = np.einsum("tc,tcp->tp", np.einsum("ti,tic->tc", pulls, self.loadings), self.links)
        scores[:, : self.own[0].size] += (pulls[:, :, None] * self.own).reshape(len(pulls), -1)
        return scores

    def gram(self, weights: Array) -> Array:
        """Return the weighted product of the Jacobian with itself, without forming it."""
        (rounds, goods, width), count = self.own.shape, self.links.shape[-1]
        weighted = weights[:, :, None] * self.loadings
        half = np.einsum("tce,tep->tcp", weighted.transpose(0, 2, 1) @ self.loadings / 2, self.links)
        half[:, :, : goods * width] += np.einsum("tic,tik->tcik", weighted, self.own).reshape(rounds, -1, goods * width)
        gram = half.reshape(-1, count).T @ self.links.reshape(-1, count)
        gram += gram.T
        places = np.arange(goods * width).reshape(goods, width)
        blocks = (weights[:, :, None] * self.own).transpose(1, 2, 0) @ self.own.transpose(1, 0, 2)
        gram[places[:, :, None], places[:, None, :]] += blocks
        return gram


class DemandSystem:
    """Parameters are a row per good, then minus the log of the share of switchers who buy nothing, then basket sizes.

    With ``segments``, which number each good's, the last parameter is minus the log of their openness.
    Every term moves a good's base. One that ``diverts`` also moves its appeal, which takes sales from the others.
    ``baskets`` marks the goods of each group of complements.
    """

    def __init__(self, price: Any, quantity: Any, diverts: Any, baskets: Any, segments: Any = None) -> None:
        self.price, self.quantity = np.array(price, float), np.array(quantity, float)
        self.diverts = np.array(diverts, bool)
        self.baskets = np.array(baskets, bool).reshape(-1, len(self.price))
        self.goods = len(self.price)
        self.effects = slice(PLAIN, PLAIN + len(self.diverts))
        self.appeals = slice(self.effects.stop, self.effects.stop + int(self.diverts.sum()))
        self.contents = slice(self.appeals.stop, self.appeals.stop + len(self.baskets))
        self.width = self.contents.stop
        self.segments = None if segments is None else np.unique(segments, return_inverse=True)[1]
        self.count = self.goods * self.width + 1 + len(self.baskets) + (segments is not None)

    def changed(self, **parts: Any) -> "DemandSystem":
        own = {name: getattr(self, name) for name in ("price", "quantity", "diverts", "baskets", "segments")}
        return DemandSystem(**own | parts)

    def part(self, goods: Array) -> tuple["DemandSystem", Array]:
        """Return the system of a store that has only some goods, and the places of its parameters among these."""
        whole = self.baskets[:, goods].sum(axis=1) == self.baskets.sum(axis=1)
        baskets = self.baskets[:, goods] & whole[:, None]
        places = (goods[:, None] * self.width + np.arange(self.width)).ravel()
        segments = None if self.segments is None else self.segments[goods]
        system = DemandSystem(self.price[goods], self.quantity[goods], self.diverts, baskets, segments)
        return system, np.r_[places, self.goods * self.width : self.count]

    def rows(self, theta: Array) -> Array:
        """Return a view of the goods' own parameters."""
        return theta[: self.goods * self.width].reshape(self.goods, self.width)

    def surplus(self, theta: Array, terms: Array) -> LogitSurplus:
        """Return the surplus under one round's ``terms``."""
        at = Demands(self, theta, Situations(self.price[None], np.ones((1, self.goods), bool), terms[None]))
        inside, decay = -np.expm1(-at.reach), at.steepness * at.ratio
        weights = at.mix[0] if self.segments is None else at.segment_mix[0, self.segments]
        appeal = (np.log(inside * weights) + at.reach) / at.openness + np.log(at.mix[0] / weights)
        appeal += at.appeal[0] + at.steepness
        baskets = np.c_[at.contents / self.price, np.log(at.basket_values[0]) + at.contents.sum(axis=1)]
        return LogitSurplus(
            at.shoppers.sum() / inside / at.openness,
            appeal,
            at.steepness / self.price,
            np.log(at.loyal[0]) + decay,
            decay / self.price,
            baskets[self.baskets.any(axis=1)],
            self.segments,
            at.openness,
        )


class Demands:
    """The ``sales`` of a system in some rounds, with the parts that their derivatives need."""

    def __init__(self, system: DemandSystem, theta: Array, rounds: Situations) -> None:
        self.system, self.rounds = system, rounds
        rows = system.rows(theta)
        self.reach, sizes = theta[rows.size], theta[rows.size + 1 :][: len(system.baskets)]
        self.openness = 1.0 if system.segments is None else float(np.exp(-theta[-1]))
        self.steepness, self.ratio = rows[:, STEEPNESS], _RATIO * np.exp(rows[:, RATIO])
        self.loyalty = _LOYALTY * np.exp(rows[:, LOYALTY])
        self.rise = np.where(rounds.available, rounds.prices / system.price - 1, 0.0)
        # Not einsum, which can read unset memory when there are no terms.
        level = rows[:, LEVEL] + np.sum(rounds.terms * rows[:, system.effects], axis=2)
        self.appeal = np.sum(rounds.terms[:, :, system.diverts] * rows[:, system.appeals], axis=2)

        base = system.quantity * np.exp(level) / (self.steepness + self.loyalty)
        self.shoppers = base * system.price
        self.mix = self.shoppers / self.shoppers.sum(axis=1, keepdims=True)
        draw = np.exp(self.appeal - self.steepness * self.rise) * rounds.available
        if system.segments is not None:
            self.members_of_segments = 1.0 * (system.segments[:, None] == np.arange(system.segments.max() + 1))
            self.segment_mix = self.mix @ self.members_of_segments
            self.usual_within = self.mix / self.segment_mix[:, system.segments]
            pulls = np.maximum((self.usual_within * draw) @ self.members_of_segments, _NO_PULL)[:, system.segments]
            self.within, self.log_pulls = self.usual_within * draw / pulls, np.log(pulls)
            draw = draw / pulls * pulls**self.openness
        idle = np.exp(-self.reach)
        self.drawn = np.sum(self.mix * draw, axis=1, keepdims=True)
        self.denominator = idle + (1 - idle) * self.drawn
        self.shares = (1 - idle) * self.mix * draw / self.denominator
        self.switching = base * self.steepness * draw / self.denominator
        self.loyal = base * self.loyalty * np.exp(-self.steepness * self.ratio * self.rise) * rounds.available

        self.contents = np.exp(rows[:, system.contents].T) * system.baskets
        self.members = system.baskets / np.maximum(system.baskets.sum(axis=1, keepdims=True), 1)
        logs = sizes + (level + np.log(system.quantity * system.price)) @ self.members.T - self.rise @ self.contents.T
        self.basket_values = np.exp(logs) * ~(~rounds.available @ system.baskets.T)
        self.sales = self.switching + self.loyal + self.basket_values @ (self.contents / system.price)

    def derivatives(self) -> Derivatives:
        system, rise, terms = self.system, self.rise, self.rounds.terms
        switching, loyal = self.switching, self.loyal
        both = switching + loyal
        total = self.steepness + self.loyalty
        together = self.basket_values[:, None, :] * (self.contents / system.price).T
        own = np.empty((*rise.shape, system.width))
        own[:, :, LEVEL] = both
        own[:, :, STEEPNESS] = switching / self.steepness - both / total - (switching + loyal * self.ratio) * rise
        own[:, :, LOYALTY] = loyal - both * self.loyalty / total
        own[:, :, RATIO] = -loyal * self.steepness * self.ratio * rise
        own[:, :, system.effects] = both[:, :, None] * terms
        own[:, :, system.appeals] = switching[:, :, None] * terms[:, :, system.diverts]
        own[:, :, system.contents] = together

        # The links are the logs of the logit's denominator, of the baskets' values, and of the segments' factors.
        baskets = slice(1, 1 + len(system.baskets))
        segments = 0 if system.segments is None else self.members_of_segments.shape[1]
        links = np.zeros((len(rise), baskets.stop + segments, system.count))
        by_good = links[:, :, : own[0].size].reshape(*links.shape[:2], *own.shape[1:])
        loadings = [-switching[:, :, None], together]

        def fill(link: int | slice, by_shoppers: Array, by_draw: Array) -> None:
            """Take a link's slopes by the log of each good's shoppers, and by the log of its draw."""
            each = (slice(None), None) if isinstance(link, slice) else slice(None)
            by_good[:, link, :, LEVEL] = by_shoppers
            by_good[:, link, :, STEEPNESS] = -by_shoppers / total - by_draw * rise[each]
            by_good[:, link, :, LOYALTY] = -by_shoppers * self.loyalty / total
            by_good[:, link, :, system.appeals] = by_draw[..., None] * terms[:, :, system.diverts][each]

        crowding = self.openness * self.shares - self.mix * self.shares.sum(axis=1, keepdims=True)
        if system.segments is not None:
            members, closed = self.members_of_segments.T, 1 - self.openness
            crowding += closed * self.usual_within * (self.shares @ members.T)[:, system.segments]
            drawn = -closed * self.within[:, None] * members
            fill(slice(baskets.stop, None), drawn + closed * self.usual_within[:, None] * members, drawn)
            links[:, 0, -1] = -self.openness * np.sum(self.shares * self.log_pulls, axis=1)
            links[:, baskets.stop :, -1] = -self.openness * self.log_pulls[:, members.argmax(axis=1)]
            loadings.append(switching[:, :, None] * members.T)
        fill(0, crowding, self.openness * self.shares)
        by_good[:, baskets, :, LEVEL] = self.members
        by_good[..., system.effects] = by_good[..., LEVEL, None] * terms[:, None]
        links[:, 0, own[0].size] = (np.exp(-self.reach) * (self.drawn - 1) / self.denominator)[:, 0]
        for basket, contents in enumerate(self.contents):
            by_good[:, 1 + basket, :, system.contents.start + basket] = -rise * contents
            links[:, 1 + basket, own[0].size + 1 + basket] = 1.0
        return Derivatives(own, np.concatenate(loadings, axis=2), links)
