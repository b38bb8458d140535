"""The covariates under which a twin is asked: checking those that are stated, and filling in the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from revpref.core.covariates import SEASON, TREND, Covariates, Term, cells_of, is_text, named
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest, warn
from revpref.support.labels import folded, in_order

_BASES = ("none", "no")
_MOST_SHOWN = 12


@dataclass(frozen=True)
class Conditions:
    """What a twin knows of its covariates. It learned from the rounds ``seen``, and fitted the ``terms``."""

    seen: Observations
    terms: Sequence[Term]
    usual: Covariates
    """One round of those that were fitted, which stands in for any that are not given."""
    held: Covariates | None
    """Those that the twin was given for good."""
    made: Sequence[str] = ()
    """Those whose values in the next round are known."""

    def completed(self, values: Mapping[str, Array]) -> Covariates:
        return Covariates({**self.usual, **(self.held or {}), **values})

    def assumptions(self, values: Mapping[str, Array]) -> list[str]:
        """Say what stands in for each covariate that was not given."""
        sentences = []
        for name, usual in self.usual.items():
            if name not in values and name not in (self.held or ()) and name not in self.made:
                cells = [cell if is_text(usual) else f"{cell:.4g}" for cell in np.ravel(usual)]
                each = [f"{good}={cell}" for good, cell in zip(self.seen.goods or (), cells)]
                each[_MOST_SHOWN:] = ["..."] if len(each) > _MOST_SHOWN else []
                shown = cells[0] if len(set(cells)) == 1 else ", ".join(each)
                sentences.append(f'The covariate "{name}" was not given, so it is taken at its usual value: {shown}.')
        return sentences

    def steps(self, values: Mapping[str, Array]) -> Iterator[tuple[str, str, Array, Array]]:
        """Yield each step from one round's ``values``: its label, its covariate, and the values before and after."""
        for name, usual in values.items():
            terms = [term for term in self.terms if term.name == name]
            if is_text(usual):
                base = base_of(terms, name)
                for category in (term.at for term in terms if term.at != base):
                    yield f"{name}={category}", name, np.full(usual.shape, base), np.full(usual.shape, category)
            elif list(terms[0].span) == [0, 1]:
                yield name, name, np.zeros(usual.shape), np.ones(usual.shape)
            else:
                yield name, name, usual, usual + 1

    def one_round(self, given: Any) -> Covariates:
        """Check what a twin's ``given`` received, and warn of what it leaves out."""
        values = self.stated(given)
        if any(len(table) > 1 for table in values.values()):
            raise InputError("hold several rounds. Give one, or pass them all to rp.analysis.predict.", "covariates")
        for sentence in self.assumptions(values):
            warn(sentence)
        return values

    def stated(self, given: Any) -> Covariates:
        """Check covariates against those that the twin learned from. Each gets one row, or a row per case."""
        known, goods = covariates_of(self.seen), self.seen.goods or ()
        tables = Covariates()
        for name, values in named(given).items():
            if name not in known:
                raise InputError(f'the twin has no covariate "{name}". {suggest(name, known)}', "covariates")
            if name not in self.usual:
                continue  # It was left out of the fit, with a warning.
            usual = self.usual[name]
            if usual.ndim == 2:
                if isinstance(values, Mapping) and set(map(str, values)) < set(goods):
                    values = dict(zip(goods, self.completed({})[name][0])) | {str(key): values[key] for key in values}
                values = in_order(name, values, goods)
            table, missing = cells_of(name, values)
            if missing.any():
                raise InputError("has a missing value. Fill it in, or leave the covariate out.", "covariates", name)
            if usual.ndim == 2 and table.ndim < 2:
                table = np.full(len(goods), table) if table.ndim == 0 else table
                table = table[:, None] if len(goods) == 1 else table[None]
            table = np.atleast_1d(table)
            if table.shape[1:] != usual.shape[1:] or not len(table):
                wanted = f"one for each of {len(goods)} goods" if usual.ndim == 2 else "one per case"
                raise InputError(f"has shape {np.shape(values)}; give one value, or {wanted}", "covariates", name)
            tables[name] = self._like_those_seen(name, table)
        return tables

    def _like_those_seen(self, name: str, table: Array) -> Array:
        seen, terms = covariates_of(self.seen)[name], [term for term in self.terms if term.name == name]
        if is_text(seen):
            table = table if is_text(table) else np.char.mod("%.15g", table)
            known = [term.at for term in terms]
            if unknown := sorted(set(table.flat) - {*known, *seen.flat}):
                raise InputError(f'"{unknown[0]}" was never seen. {suggest(unknown[0], known)}', "covariates", name)
            return table
        if is_text(table):
            raise InputError(f'should be a number, not "{table.flat[0]}"', "covariates", name)
        if (span := terms[0].span) is not None and (far := np.abs(table - np.mean(span)) > np.ptp(span)).any():
            warn(
                f'the covariate "{name}" is {table[far][0]:g}, far outside its observed range, {span[0]:g} to '
                f"{span[1]:g}. Predictions there are extrapolation."
            )
        return table


def with_made_covariates(
    seen: Observations, times: Array, trend: bool, season: float | None, others: Mapping[str, Array]
) -> tuple[Observations, Covariates]:
    """Add the covariates that are made on request. Also return their values in the next round, which end ``others``."""
    made = Covariates({name: np.r_[times, times[-1] + 1.0] for name, on in ((TREND, trend), (SEASON, season)) if on})
    made.update(others)
    if taken := sorted(made.keys() & covariates_of(seen).keys()):
        raise InputError(f'"{taken[0]}" is also the name of a covariate that was asked for. Rename it.', "covariates")
    if made:
        seen = replace(seen, covariates=covariates_of(seen) | made.in_rounds(slice(-1)))
    return seen, made.in_rounds(slice(-1, None))


def usual_values(seen: Observations, names: Sequence[str]) -> Covariates:
    """Return each covariate's middle value or commonest category, good by good if it has a value per good."""

    def usual(cells: Array) -> float | str:
        if not is_text(cells):
            return np.sort(cells)[(len(cells) - 1) // 2]
        categories, counts = np.unique(cells, return_counts=True)
        return categories[counts.argmax()]

    values = Covariates()
    available = on_sale(seen) | ~on_sale(seen).any(axis=0)
    for name in names:
        table = covariates_of(seen)[name]
        each = usual(table) if table.ndim == 1 else [usual(cells[on]) for cells, on in zip(table.T, available.T)]
        values[name] = np.array([each])
    return values


def base_of(terms: Sequence[Term], name: str) -> str:
    """Return the category that others are compared with. It does not depend on their counts, so stores agree on it."""
    categories = [term.at for term in terms if term.name == name]
    return min(categories, key=lambda category: (folded(category) not in _BASES, category))


def bases(terms: Sequence[Term]) -> list[str]:
    """Say what the categories of each covariate are compared with."""
    names = dict.fromkeys(term.name for term in terms if term.form == "category")
    return [f'The categories of "{name}" are compared with "{base_of(terms, name)}".' for name in names]


def for_one_good(usual: Array, value: Array, goods: Array) -> Array:
    """Return a case for each of ``goods``, in which that good has the ``value``. A common covariate has it in all."""
    if usual.ndim == 1:
        return value
    return np.where(np.arange(usual.shape[1]) == goods[:, None], value, usual)
