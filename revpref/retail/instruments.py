"""Prices that follow demand. The part of a price that its instruments do not explain stands for unseen demand.

That part enters the fit as a control, and is 0 in every answer, since those are for prices set from outside.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from revpref.core.covariates import Covariates, varies
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.retail.disturbances import Disturbances
from revpref.retail.panel import Panel
from revpref.support.arrays import Array
from revpref.support.errors import InputError

_NOTHING_LEFT = 1e-6
_LOWEST_PRICE = 0.01
"""As a share of the usual one, since logs are taken."""
_ROWS_PER_COLUMN, _ROWS_PER_SLOPE = 15, 5
_BY_CHANCE = 0.05
_CLEAR, _MOST_PERSISTENCE = 2.0, 0.9


@dataclass(frozen=True)
class FirstStage:
    """Each good's log price regressed on its covariates and instruments, after both were whitened."""

    controls: list[Array]
    """By store, round and good: the price's own unexplained part, that of the round before, and the others' mean."""
    mixes: Array
    """By lag of 0 or 1, control, good and other good: how much of the other's unexplained part is in it."""
    bases: list[Array]
    """By good, an orthonormal basis of its regressors."""
    pulls: list[Array]
    """By good and date, its whitened residuals along that basis."""
    strengths: Array
    """By good, the F statistic of its instruments; infinite if its price never moved."""
    left: Array
    """By good, the share of its price's variance that is unexplained."""

    @property
    def persistence(self) -> float:
        return _persistence(np.hstack(self.pulls))


def refuse_constant_instruments(stores: Sequence[Observations]) -> None:
    def changes(seen: Observations, name: str) -> bool:
        return name in (seen.instruments or ()) and bool(varies(seen.instruments[name], on_sale(seen)).any())

    for name in dict.fromkeys(name for seen in stores for name in seen.instruments or ()):
        if not any(changes(seen, name) for seen in stores):
            where = " within any store" if len(stores) > 1 else ""
            raise InputError(f'"{name}" never changes{where}, so it cannot have moved a price.', "instruments")


class Instruments:
    def __init__(self, panel: Panel, stores: Sequence[Observations]) -> None:
        self.panel = panel
        given = [(seen.instruments or Covariates()).of_goods(store.bought) for seen, store in zip(stores, panel.stores)]
        terms = panel.candidates(given, key="instruments")
        self.excluded = [store.columns(terms, own) for store, own in zip(panel.stores, given)]
        self.per_good = np.array([given[0][term.name].ndim == 2 for term in terms])
        self.logs = [
            np.log(np.maximum(store.rounds.prices / panel.price[store.goods], _LOWEST_PRICE)) for store in panel.stores
        ]
        self.count = 2 if panel.goods == 1 else 3
        """That of the controls."""
        self._refuse_useless(np.array([term.name for term in terms]), covariates_of(stores[0]))

    def _refuse_useless(self, names: Array, covariates: Covariates) -> None:
        panel = self.panel
        excluded, included = panel.centred(self.excluded), panel.centred([one.rounds.terms for one in panel.stores])
        fresh = np.stack([_left(included[:, good], excluded[:, good]) for good in range(panel.goods)], axis=1)
        for name in dict.fromkeys(names.tolist()):
            moved, new = (np.abs(side[:, :, names == name]).max() > _NOTHING_LEFT for side in (excluded, fresh))
            if name in covariates or (moved and not new):
                raise InputError(
                    f'"{name}" is also a covariate, or a mix of them. An instrument must not move demand itself.',
                    "instruments",
                )
        moves = np.abs(fresh).max(axis=0) > _NOTHING_LEFT
        moving = np.abs(panel.centred(self.logs)).max(axis=0) > _NOTHING_LEFT
        lacking = np.flatnonzero(moving & ~moves[:, self.per_good].any(axis=1))
        common = max((_basis(fresh[:, good, ~self.per_good]).shape[1] for good in lacking), default=0)
        if len(lacking) > common:
            raise InputError(
                f"the price of {panel.names[lacking[common]]} is left without one. Each good needs its own, or there "
                "must be as many common ones as goods.",
                "instruments",
            )

    def first_stage(self, disturbances: Disturbances) -> FirstStage:
        panel = self.panel
        tables = self.logs, self.excluded, self._included()
        plain, white = [*map(panel.centred, tables)], [*map(disturbances.whitened, tables)]
        unexplained, explained = np.zeros((2, *plain[0].shape))
        strengths, left, bases, pulls = np.full(panel.goods, np.inf), np.ones(panel.goods), [], []
        for good in range(panel.goods):
            logs, (own, others) = white[0][:, good], self._regressors(good, *white[1:])
            plain_own, plain_others = self._regressors(good, *plain[1:])
            if self._stores_differ(logs, own, others):
                own, plain_own = self._by_store(own), self._by_store(plain_own)
            regressors = np.c_[own, others]
            slopes = np.linalg.lstsq(regressors, logs, rcond=_NOTHING_LEFT)[0]
            unexplained[:, good] = plain[0][:, good] - np.c_[plain_own, plain_others] @ slopes
            residuals = logs - regressors @ slopes
            bases.append(_basis(regressors))
            pulls.append(panel.by_date(bases[-1] * residuals[:, None]))
            if np.abs(logs).max() > _NOTHING_LEFT:
                directions = _basis(_left(others, own))
                explained[:, good] = directions @ (directions.T @ logs)
                strengths[good] = self._strength(directions, logs, residuals)
                left[good] = np.sum(residuals**2) / np.sum(_left(others, logs) ** 2 + _NOTHING_LEFT**2)
        own, none = np.eye(panel.goods), np.zeros((panel.goods,) * 2)
        mixes = np.array([[own, none, (1 - own) / max(panel.goods - 1, 1)], [none, own, none]])[:, : self.count]
        controls = np.einsum("lcij,ltj->tic", mixes, [unexplained, panel.lagged(unexplained)], optimize=True)
        controls *= panel.available[:, :, None]
        # Each control is scaled as a covariate is.
        scales = 2 * np.maximum(np.sqrt(np.mean(controls[panel.available] ** 2, axis=0)), _NOTHING_LEFT)
        if not self.per_good.any():
            strengths *= _shares_apart(explained)
        return FirstStage(
            panel.unstacked(controls / scales), mixes / scales[:, None, None], bases, pulls, strengths, left
        )

    def _included(self) -> list[Array]:
        """Return the covariates. The last price followed demand too, so its instruments stand in for it."""
        panel = self.panel
        outside = [term.form != "fading" for term in panel.terms]
        terms = panel.stacked([store.rounds.terms[:, :, outside] for store in panel.stores])
        if not all(outside):
            terms = np.dstack([terms, panel.lagged(panel.centred(self.excluded))])
        return panel.unstacked(terms)

    def _regressors(self, good: int, excluded: Array, included: Array) -> tuple[Array, Array]:
        """Return a good's own instruments, and beside them its covariates and what moves its rivals' prices."""
        rivals = np.delete(np.concatenate([excluded[:, :, self.per_good], included], axis=2), good, axis=1)
        if rivals.shape[1] > 1 and _ROWS_PER_COLUMN * rivals[0].size > len(rivals):
            rivals = rivals.mean(axis=1)
        others = np.c_[included[:, good], rivals.reshape(len(rivals), -1)]
        return excluded[:, good], others * self.panel.available[:, [good]]

    def _by_store(self, columns: Array) -> Array:
        return linalg.block_diag(*self.panel.split(columns))

    def _stores_differ(self, logs: Array, own: Array, others: Array) -> bool:
        """Say by an F test whether stores pass on their instruments differently."""
        residuals = _left(np.c_[own, others], logs)
        bases = [_basis(columns) for columns in self.panel.split(own)]
        more = sum(basis.shape[1] for basis in bases) - _basis(own).shape[1]
        freedom = np.count_nonzero(residuals) - more - own.shape[1] - others.shape[1] - len(bases)
        if more <= 0 or freedom < _ROWS_PER_SLOPE * more:
            return False
        gain = sum(np.sum((basis.T @ part) ** 2) for basis, part in zip(bases, self.panel.split(residuals)))
        ratio = gain / more / max((np.sum(residuals**2) - gain) / freedom, _NOTHING_LEFT**2)
        return bool(special.fdtrc(more, freedom, ratio) < _BY_CHANCE)

    def _strength(self, directions: Array, logs: Array, residuals: Array) -> float:
        """Olea and Pflueger's effective F statistic, with dates as clusters, and neighbouring ones joined."""
        pulls = self.panel.by_date(directions * residuals[:, None])
        kept = _persistence(pulls)
        noise = np.sum(pulls**2) * (1 + kept) / (1 - kept)
        return float(np.sum((directions.T @ logs) ** 2) / max(noise, _NOTHING_LEFT**2))


def _persistence(pulls: Array) -> float:
    """Return the correlation of neighbouring dates' pulls, or 0 unless it is clear."""
    correlation = np.sum(pulls[1:] * pulls[:-1]) / (np.sum(pulls**2) or 1.0)
    return float(min(correlation, _MOST_PERSISTENCE)) if correlation > _CLEAR / np.sqrt(len(pulls)) else 0.0


def _basis(columns: Array) -> Array:
    if not columns.size or np.abs(columns).max() <= _NOTHING_LEFT:
        return np.zeros((len(columns), 0))
    vectors, sizes, _ = linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > _NOTHING_LEFT * sizes[0]]


def _left(explaining: Array, columns: Array) -> Array:
    basis = _basis(explaining)
    return columns - basis @ (basis.T @ columns)


def _shares_apart(explained: Array) -> Array:
    """Common instruments may move all prices alike. Return the share of each one's moves that is its own."""
    shares = np.ones(explained.shape[1])
    for good in np.flatnonzero(explained.any(axis=0)):
        own = explained[:, good]
        shares[good] = max(np.sum(_left(np.delete(explained, good, axis=1), own) ** 2) / np.sum(own**2), _NOTHING_LEFT)
    return shares
