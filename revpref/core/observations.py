"""What a learner may see: prices and choices by round, with their labels and the cells that hold no number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.core.covariates import Covariates, checked_covariates, joined, named
from revpref.core.domains import Box, Domain, labels_in, region_of, same_domain
from revpref.support.arrays import Array, numbers, table, vector
from revpref.support.errors import InputError, suggest
from revpref.support.labels import check_same_order, check_same_rows, in_order, labels_of, numbered, positions
from revpref.support.subjects import Offers

_KINDS = Offers("kinds")
_NAMED = ("covariates", "instruments")
_MARKS = ("counted", "sold_out")


def _names_in(domain: Any) -> tuple[str, ...] | None:
    return region_of(domain).names if isinstance(domain, Domain) else None


def checked_names(goods: Any, domain: Domain | None, count: int) -> tuple[str, ...]:
    if goods is None:
        return _names_in(domain) or numbered(count)
    names = tuple(map(str, goods))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"give {count} different names, not {list(names)}", "goods")
    return names


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """Posted prices and the choices made at them, a row per round. Slicing selects rounds, and ``+`` joins them.

    Parameters
    ----------
    prices, choices : array or DataFrame
        A row per round and a column per good. Labelled columns are matched by name.
    kind : {"buyer", "consumer", "contract", "routing"}
        The kind of agent that chose.
    domain : Domain, optional
        The choices that were possible.
    values : array, optional
        The hidden function's value at each choice, where that is observed.
    goods : list of str, optional
        The goods' names; by default the columns' labels.
    available : array of bool, optional
        Per round and good, whether it was on sale. Where it was not, the price is ignored and the choice is 0.
    counted : array of bool, optional
        Per good or link, or per round as well, whether the choice was seen. Where it was not, it may be NaN.
    covariates : mapping, optional
        By name, what else moved demand, as numbers or as categories in text: ``(T, d)`` for a value per good, or
        ``(T,)`` for one that all goods share. The ``Demand`` learner uses them.
    instruments : mapping, optional
        In the same form, what moved prices but not demand, such as costs. ``Demand`` then learns how sales answer
        prices that are set from outside, even if the observed ones followed demand.
    sold_out : array of bool, optional
        Per round and good, whether stock ran out, so that demand was at least the choice.

    Examples
    --------
    >>> seen = rp.Observations(prices=[4, 6, 5], choices=[6, 4, 9], kind="buyer", covariates={"deal": [0, 0, 1]})
    >>> seen[1:]
    Observations(2 rounds of a buyer agent, 1 goods)
    >>> seen[1:].covariates["deal"].tolist()
    [0.0, 1.0]
    """

    prices: Array
    choices: Array
    kind: str
    domain: Domain | None = None
    values: Array | None = None
    goods: tuple[str, ...] | None = None
    available: Array | None = None
    counted: Array | None = None
    covariates: Any = None
    instruments: Any = None
    sold_out: Array | None = None

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise InputError(f'unknown kind "{self.kind}". {suggest(self.kind, _KINDS)}', "kind")
        given = {key: named(columns, key) for key in _NAMED if (columns := getattr(self, key)) is not None}
        check_same_rows(
            **{name: rows for name, rows in by_round(self).items() if name not in _MARKS or np.ndim(rows) == 2},
            **{f'the {key[:-1]} "{name}"': rows for key in given for name, rows in given[key].items()},
        )
        goods = self.goods if self.goods is not None else getattr(self.choices, "columns", None)
        if goods is None:
            goods = _names_in(self.domain) or _columns(self.prices)
        tables = {name: _ordered(name, getattr(self, name), goods) for name in ("prices", "choices", "available")}
        checked = masked(**tables, counted=in_order("counted", self.counted, () if goods is None else goods))
        prices = checked["prices"]
        if self.domain is not None and getattr(self.domain, "dimension", None) != prices.shape[1]:
            raise InputError(f"should be a domain of {prices.shape[1]} goods, not {self.domain!r}", "domain")
        values = self.values
        if values is not None:
            values = vector("values", values, len(prices)) if len(prices) else np.zeros(0)
        names = checked_names(goods, self.domain, prices.shape[1])
        check_same_order("domain", labels_in(self.domain) if self.domain else None, names)
        for name, value in (checked | {"values": values, "goods": names}).items():
            object.__setattr__(self, name, value)
        for key in given:
            object.__setattr__(self, key, checked_covariates(given[key], names, on_sale(self), key))
        if self.sold_out is not None:
            object.__setattr__(self, "sold_out", _sold_out(in_order("sold_out", self.sold_out, names), on_sale(self)))

    def __len__(self) -> int:
        return len(self.prices)

    def __getitem__(self, rounds: Any) -> "Observations":
        rounds = [rounds] if isinstance(rounds, int | np.integer) else rounds
        columns = {key: getattr(self, key).in_rounds(rounds) for key in _NAMED if getattr(self, key)}
        return replace(self, **columns, **{name: rows[rounds] for name, rows in by_round(self).items()})

    def __add__(self, later: "Observations") -> "Observations":
        """Append later rounds of the same agent."""
        later = for_goods(later, self.goods or ())
        unnamed = numbered(self.prices.shape[1])
        given = {self.goods, later.goods} - {unnamed}
        if later.kind != self.kind or len(given) > 1 or later.prices.shape[1] != len(unnamed):
            raise InputError("only observations of one kind, with the same goods, can be joined")
        if self.domain and later.domain and not same_domain(self.domain, later.domain):
            raise InputError(f"observations with different domains cannot be joined: {self.domain} and {later.domain}")
        prices, choices = np.vstack([self.prices, later.prices]), np.vstack([self.choices, later.choices])
        values = None if self.values is None or later.values is None else np.r_[self.values, later.values]
        return replace(
            self,
            prices=prices,
            choices=choices,
            values=values,
            available=np.vstack([on_sale(self), on_sale(later)]),
            counted=np.vstack([seen_cells(self), seen_cells(later)]),
            covariates=joined(self.covariates, later.covariates),
            instruments=joined(self.instruments, later.instruments, "instrument"),
            sold_out=np.vstack([sold_out_cells(self), sold_out_cells(later)]),
            domain=self.domain or later.domain,
            goods=given.pop() if given else unnamed,
        )

    def __repr__(self) -> str:
        return f"Observations({len(self)} rounds of a {self.kind} agent, {self.prices.shape[1]} goods)"


def by_round(seen: Observations) -> dict[str, Array]:
    """Return those of the fields with a row per round that are given, the covariates and instruments apart."""
    fields = {name: getattr(seen, name) for name in ("prices", "choices", "values", "available", *_MARKS)}
    return {name: rows for name, rows in fields.items() if rows is not None}


def unchecked(like: Observations, **rounds: Any) -> Observations:
    """Return other rounds of the same agent from arrays that are known to be sound, at a cost that is constant."""
    seen = object.__new__(Observations)
    vars(seen).update(vars(like), **rounds)
    return seen


def unchecked_slice(seen: Observations, rounds: slice) -> Observations:
    """Return some rounds as a view, where each of many people needs theirs. They may hide nothing but ``available``."""
    tables: dict[str, Any] = {name: rows[rounds] for name, rows in by_round(seen).items()}
    if "available" in tables and tables["available"].all():
        tables["available"] = None
    return unchecked(seen, **tables, covariates=covariates_of(seen).in_rounds(rounds) or None)


def for_goods(seen: Observations, goods: tuple[str, ...]) -> Observations:
    """Return the same rounds with their columns in the order of ``goods``, if those are their names."""
    order = positions("observations", seen.goods or (), goods)
    if order is None or order == sorted(order):
        return seen
    if seen.domain is not None and not isinstance(seen.domain, Box):
        raise InputError(f"the observations' goods {seen.goods} are in another order than {goods}")
    domain = seen.domain and Box(seen.domain.lower[order], seen.domain.upper[order])
    tables: dict[str, Any] = {name: rows[:, order] for name, rows in by_round(seen).items() if rows.ndim == 2}
    return replace(seen, **tables, domain=domain, goods=goods, **_named_for(seen, order))


def part_of(seen: Observations, own: Array | None) -> Observations:
    """Return the rounds of some goods only, or with None, of all."""
    if own is None:
        return seen
    tables: dict[str, Any] = {name: rows[:, own] for name, rows in by_round(seen).items() if rows.ndim == 2}
    domain = seen.domain and Box(seen.domain.lower[own], seen.domain.upper[own])
    tables |= _named_for(seen, own)
    return replace(seen, **tables, values=None, domain=domain, goods=tuple(np.take(seen.goods or (), own)))


def _named_for(seen: Observations, goods: Any) -> dict[str, Any]:
    return {key: getattr(seen, key).of_goods(goods) for key in _NAMED if getattr(seen, key)}


def domain_of(seen: Observations) -> Domain:
    """Return the stated domain; without one, goods never seen below zero are taken to stop there."""
    return seen.domain or Box(np.where(np.any(seen.choices < 0, axis=0), -np.inf, 0.0), np.inf)


def on_sale(seen: Observations) -> Array:
    """Return ``available`` as a table, even where every good always was."""
    return np.ones(seen.prices.shape, bool) if seen.available is None else seen.available


def covariates_of(seen: Observations) -> Covariates:
    """Return the covariates, even where there are none."""
    return seen.covariates or Covariates()


def seen_cells(seen: Observations) -> Array:
    """Return ``counted`` as a table, even where every choice was seen."""
    return np.ones(seen.prices.shape, bool) if seen.counted is None else seen.counted


def sold_out_cells(seen: Observations) -> Array:
    """Return ``sold_out`` as a table, even where nothing ever did."""
    return np.zeros(seen.prices.shape, bool) if seen.sold_out is None else seen.sold_out


def _sold_out(given: Any, available: Array) -> Array | None:
    if available.shape[1] == 1 and np.ndim(given) == 1:
        given = np.reshape(np.asarray(given), (-1, 1))
    marks = _mask("sold_out", given, available.shape) & available
    return marks if marks.any() else None


def _ordered(name: str, given: Any, goods: Any) -> Any:
    return in_order(name, given, goods) if goods is not None and hasattr(given, "columns") else given


def _columns(given: Any) -> tuple[str, ...] | None:
    return labels_of(given) if hasattr(given, "columns") else None


def masked(prices: Any, choices: Any, available: Any, counted: Any) -> dict[str, Any]:
    """Check the four tables against each other. A mask that hides nothing becomes None."""
    if available is None and counted is None:
        choices, prices = table("choices", choices), table("prices", prices)
    else:
        shape = _cells("choices", choices).shape
        available, counted = _mask("available", available, shape), _mask("counted", counted, shape)
        if counted.size and not counted.any():
            raise InputError("nothing is counted, so nothing is seen. Mark at least one link or good.", "counted")
        blank = ~available & np.isnan(_cells("choices", choices))
        choices = _filled("choices", choices, blank | ~counted)
        prices = _filled("prices", prices, ~available)
        if np.any(chosen := ~available & (choices != 0)):
            row, column = np.argwhere(chosen)[0]
            raise InputError(f"row {row}, column {column} is not on sale, yet some of it was chosen", "available")
        choices[~counted] = np.nan
        available, counted = (None if mask.all() else mask for mask in (available, counted))
    if prices.shape != choices.shape:
        raise InputError(f"prices have shape {prices.shape} and choices {choices.shape}; they must match")
    return {"prices": prices, "choices": choices, "available": available, "counted": counted}


def _cells(name: str, given: Any) -> Array:
    try:
        cells = given.to_numpy(float, na_value=np.nan) if hasattr(given, "iloc") else np.array(given, float)
    except (TypeError, ValueError):
        return table(name, given)  # It says what is wrong.
    return cells if cells.ndim == 2 else cells.reshape(-1, 1)


def _mask(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    """Return a table of marks from one, or from a single row that holds in every round."""
    marks = numbers(name, True if given is None else given)
    if not np.isin(marks, (0, 1)).all():
        raise InputError("must hold True or False only", name)
    if marks.shape not in ((), shape, shape[1:]):
        raise InputError(f"has shape {marks.shape}; give {shape[1:]} or {shape}, like the choices", name)
    return np.broadcast_to(marks, shape).astype(bool)


def _filled(name: str, given: Any, ignored: Array) -> Array:
    if (cells := _cells(name, given)).shape != ignored.shape:
        raise InputError(f"{name} have shape {cells.shape} and choices {ignored.shape}; they must match")
    return table(name, np.where(ignored, 0.0, cells))


def typical(columns: Array, available: Array) -> Array:
    """Return each column's median while on sale, or its mean where that is 0."""
    cells = np.ma.array(columns, mask=~available)
    medians = np.ma.median(cells, axis=0).filled(0.0)
    return np.where(medians > 0, medians, cells.mean(axis=0).filled(0.0))
