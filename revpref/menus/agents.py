"""Buyers and contract agents who pick from a menu. Their mean choices are those of any other agent of their kind."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from revpref.core.agents.base import Model
from revpref.core.agents.quasilinear import Buyer, ContractAgent, Outcomes, Sampled
from revpref.core.domains import Box, Simplex, one_unit
from revpref.core.prices import Options
from revpref.menus.menu import Menu
from revpref.storage.codecs import Codec
from revpref.support import limits
from revpref.support.arrays import Array, numbers, row_dots, table, vector
from revpref.support.errors import InputError, listed
from revpref.support.labels import folded, in_order, labels_of

OPTIONS = limits.Limit("options in a menu", 100_000, "Leave out those that are never best.")
_WHOLE = 1e-6


class MenuModel(Model):
    @property
    def menu(self) -> Menu:
        menu = self.given_function()
        assert isinstance(menu, Menu)
        return menu

    def solve(self, prices: Array) -> Array:
        return self.menu.chances(self.kind.slopes(prices)) @ self.menu.options

    def chosen_levels(self, prices: Array, choices: Array) -> Array:
        slopes = self.kind.slopes(prices)
        return self.kind.sign * (row_dots(slopes, choices) - self.menu.surplus(slopes))

    def menus(self) -> list[Options]:
        menu = self.menu
        return [Options(menu.options, menu.burdens[0], menu.kinked, menu.kinked)] if len(menu.scales) == 1 else []

    @property
    def inner_choice(self) -> Array:
        return self.menu.options.mean(axis=0)

    def free_goods(self, choices: Array) -> None:
        """An option may lie inside the domain, and still be chosen at many prices."""

    def free_directions(self, prices: Array, choice: Array) -> Array:
        return self.menu.free_directions(self.kind.slopes(prices))


class Picks(MenuModel):
    """A round records the one option that was drawn."""

    @property
    def noisy(self) -> bool:
        return super().noisy or not self.menu.kinked

    def draw(self, prices: Array, rng: np.random.Generator) -> Array:
        below = np.cumsum(self.menu.chances(self.kind.slopes(prices)), axis=1)
        return self.menu.options[np.sum(below <= rng.random((len(prices), 1)) * below[:, -1:], axis=1)]


class _SampledOutcomes(MenuModel, Sampled):
    pass


class MenuBuyer(Buyer):
    outcomes: str | None = None
    """It is "mean" if a round records the mean choice, and not one pick."""

    def _as_model(self) -> Model:
        return (MenuModel if self.outcomes == "mean" else Picks)(self, self._kind)


def _stored_buyer(function: Menu, domain: Any, outcomes: str | None = None) -> MenuBuyer:
    agent = MenuBuyer(function, domain)
    agent.outcomes = outcomes
    return agent


class MenuContractor(ContractAgent):
    def _as_model(self) -> Model:
        return (_SampledOutcomes if self.outcomes == "sampled" else MenuModel)(self, self._kind)


def _levels(name: str, given: Any) -> tuple[Array, Sequence[str] | None]:
    labels = [*map(str, given)] if isinstance(given, Mapping) else labels_of(given)
    levels = vector(name, list(given.values()) if isinstance(given, Mapping) else given)
    OPTIONS.check(len(levels), name)
    return levels, labels


def _rows_in_order(given: Any, labels: Sequence[str] | None, name: str) -> Any:
    """Where the levels and the rows of options are both labelled, match them by name."""
    if labels is None:
        return given
    known = set(map(folded, labels))
    if isinstance(given, Mapping) and set(map(folded, given)) == known:
        rows = in_order("options", given, labels)
        return pd.DataFrame(rows) if labels_of(*rows) or isinstance(rows[0], Mapping) else rows
    if not hasattr(given, "columns") or (own := labels_of(given.T)) is None:
        return given
    if set(map(folded, own)) != known:
        raise InputError(f"has the rows {listed(own)}, but {name} names {listed(labels)}. Name them alike.", "options")
    return in_order("options", given.T, labels).T


def _options(given: Any, count: int, name: str, goods: Sequence[str] | None) -> tuple[Array, Sequence[str] | None]:
    goods = labels_of(given) if goods is None and hasattr(given, "columns") else goods
    if np.ndim(rows := numbers("options", in_order("options", given, goods or ()))) != 2 or len(rows) != count:
        raise InputError(f"give a row for each of the {count} {name}, with an entry per good or outcome", "options")
    limits.GOODS.check(rows.shape[1], "options")
    return table("options", rows), goods


def buyer(values: Any, options: Any, scale: float, outside: bool, goods: Sequence[str] | None, outcomes: str) -> Buyer:
    goods = None if goods is None else list(goods)
    if options is None:
        levels, labels = _levels("values", in_order("values", values, goods) if goods else values)
        limits.GOODS.check(len(levels), "values")
        if goods and len(goods) != len(levels):
            raise InputError(f"has {len(levels)} entries; give one for each of the {len(goods)} goods", "values")
        bundles, goods = np.eye(len(levels)), goods or labels
    else:
        levels, labels = _levels("values", values)
        bundles, goods = _options(_rows_in_order(options, labels, "values"), len(levels), "values", goods)
    units = np.isin(bundles, (0, 1)).all() and np.all(bundles.sum(axis=1) <= 1) and bundles.any(axis=0).all()
    if outside and bundles.any(axis=1).all():  # An empty bundle that is listed is the outside option already.
        bundles, levels = np.vstack([bundles, 0 * bundles[0]]), np.r_[levels, 0.0]
    if units:
        domain = one_unit(bundles.shape[1], outside=not bundles.any(axis=1).all())
    else:
        domain = Box(bundles.min(axis=0), bundles.max(axis=0))
    agent = MenuBuyer(Menu(bundles, levels, scale, "concave"), domain, goods=goods)
    agent.outcomes = outcomes if outcomes == "mean" else None
    return agent


def contractor(
    costs: Any, options: Any, scale: float, goods: Sequence[str] | None, outcomes: Outcomes
) -> ContractAgent:
    levels, labels = _levels("costs", costs)
    options = _rows_in_order(options, labels, "costs")
    chances, goods = _options(options, len(levels), "costs", None if goods is None else list(goods))
    totals = chances.sum(axis=1)
    if (wrong := (np.abs(totals - 1) > _WHOLE) | (chances.min(axis=1) < 0)).any():
        row = int(np.argmax(wrong))
        fault = "has a negative chance" if chances[row].min() < 0 else f"adds up to {totals[row]:.7g}"
        raise InputError(
            f"row {row} {fault}. Give each action's chances of the outcomes, which add up to 1.", "options"
        )
    if chances.shape[1] < 2:
        raise InputError("give at least two outcomes, such as failure and success", "options")
    menu = Menu(chances / totals[:, None], levels, scale, "convex")
    return MenuContractor(menu, Simplex(menu.dimension), goods=goods, outcomes=outcomes)


CODECS = (
    Codec("Menu", Menu, "options levels scales shape"),
    Codec("MenuBuyer", MenuBuyer, "function domain", _stored_buyer, optional="outcomes"),
    Codec(
        "MenuContractor",
        MenuContractor,
        "function domain outcomes",
        lambda function, domain, outcomes: MenuContractor(function, domain, outcomes=outcomes),
    ),
)
