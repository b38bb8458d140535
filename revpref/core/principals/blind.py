"""Principals whose prices do not depend on what they have seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, cast

import numpy as np

from revpref.core.domains import clipped, region_of
from revpref.core.observations import Observations, domain_of
from revpref.core.prices import High, Low, Only, PriceBox, price_box
from revpref.core.principals.base import Planner, Principal
from revpref.core.principals.rounds import Design, Game
from revpref.numerics.regions import Polyhedron
from revpref.support.arrays import Array, show
from revpref.support.errors import InputError
from revpref.support.labels import per_good, rows_of
from revpref.support.options import Configured, Numbers, Real, about

Values = Annotated[bool, about("Also record the hidden function's value at each choice.")]


@dataclass(frozen=True, kw_only=True)
class Random(Configured, Planner):
    """Draws each price uniformly and independently.

    Parameters
    ----------
    low, high : float or array
        The limits of the prices: one number, or one per good.
    only : list, optional
        Price only these goods or links, and give the rest 0. Those in an inner list share one price.
    values : bool
        Also record the hidden function's value at each choice.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], [10, 10]), goods=["coffee", "tea"])
    >>> seen = rp.principals.Random(low=1, high=3, only=["tea"]).interact(shopper, 5, seed=0)
    >>> seen.prices[:, 0]
    array([0., 0., 0., 0., 0.])
    """

    low: Low
    high: High
    only: Only = None
    values: Values = False

    def _box(self, blank: Observations) -> PriceBox:
        return price_box(self.low, self.high, self.only, blank.goods or ())

    def _as_design(self, blank: Observations) -> Design:
        return Design(box=self._box(blank), values=self.values)

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        box = self._box(game.blank)
        while True:
            yield box.sample(game.left if game.batched is self else 1, rng)


@dataclass(frozen=True, kw_only=True, eq=False)
class Fixed(Configured, Planner):
    """Posts a list of prices in order, starting over at its end.

    Parameters
    ----------
    prices : array or DataFrame
        A row of prices per round.
    values : bool
        Also record the hidden function's value at each choice.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> rp.principals.Fixed(prices=[[2, 1], [3, 2]]).interact(shopper, 3).prices[:, 0]
    array([2., 3., 2.])
    """

    prices: Annotated[
        Numbers, about("A row of prices per round; in a scenario, also a CSV file with p_<good> columns.")
    ]
    values: Values = False

    def _rows(self, blank: Observations) -> Array:
        if not len(rows := rows_of("prices", self.prices, blank.goods or ())):
            raise InputError("give at least one row", "prices")
        return rows

    def _as_design(self, blank: Observations) -> Design:
        rows = self._rows(blank)
        return Design(box=PriceBox(rows.min(axis=0), rows.max(axis=0)), listed=rows, values=self.values)

    def _plan(self, game: Game, rng: np.random.Generator) -> Iterator[Array]:
        rows = self._rows(game.blank)
        while True:
            yield rows[(game.done + np.arange(game.left)) % len(rows)]


@dataclass(frozen=True, kw_only=True)
class Probe(Configured, Principal):
    """Draws the choice uniformly and reports the price that would bring it about, as Theorems 2 to 4 assume.

    Parameters
    ----------
    low, high : float or array, optional
        The least and most of each good to draw. By default the domain's.
    values : bool
        Also record the hidden function's value at each choice.
    mislabel : float
        The chance that a round reports the price of another draw.

    Examples
    --------
    >>> shopper = rp.Buyer(rp.functions.Log([6, 4]))
    >>> seen = rp.principals.Probe(high=2).interact(shopper, 5, seed=0)
    >>> np.allclose(shopper.respond(seen.prices), seen.choices)
    True
    """

    low: Annotated[Numbers | None, about("The least of each good to draw; by default the domain's.")] = None
    high: Annotated[Numbers | None, about("The most of each good to draw; by default the domain's.")] = None
    values: Values = False
    mislabel: Annotated[Real, about("The chance that a round reports the price of another draw.", ge=0, lt=1)] = 0.0

    def _as_design(self, blank: Observations) -> Design:
        region, goods = region_of(domain_of(blank)), blank.goods or ()
        if not isinstance(region, Polyhedron):
            raise InputError("a probe cannot draw flows. Use a random principal.")
        if self.low is not None or self.high is not None:
            lower = region.lower if self.low is None else np.maximum(per_good("low", self.low, goods), region.lower)
            upper = region.upper if self.high is None else np.minimum(per_good("high", self.high, goods), region.upper)
            if np.any(lower > upper):
                raise InputError(f"no choice of the agent lies between {show(lower)} and {show(upper)}", "high")
            region = region_of(clipped(domain_of(blank), lower, upper))
        if not region.bounded:
            raise InputError("the agent's domain is unbounded. Give the probe a high, or the agent a max_quantity.")
        return Design(probed=cast(Polyhedron, region), values=self.values, mislabel=self.mislabel)
