"""Prices that follow demand. The part of a price that its instruments do not explain stands for unseen demand.

That part enters the fit as a control, and is 0 in every answer, since those are for prices set from outside.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from revpref.core.covariates import Covariates
from revpref.core.observations import Observations, covariates_of, on_sale
from revpref.retail.disturbances import Disturbances
from revpref.retail.panel import Panel
from revpref.support.arrays import Array
from revpref.support.errors import InputError

_NOTHING_LEFT = 1e-6
_LOWEST_PRICE = 0.01
"""As a share of the usual one, since logs are taken."""
_ROWS_PER_COLUMN = 15


@dataclass(frozen=True)
class FirstStage:
    """Each good's log price regressed on its covariates and instruments, after both were whitened."""

    controls: list[Array]
    """By store, round and good: the price's own unexplained part, and with several goods the others' mean one."""
    mixes: Array
    """By control, good and other good: how much of the other's unexplained part is in it."""
    influences: list[tuple[Array, Array]]
    """By good: an orthonormal basis of its regressors, and its whitened residuals."""
    strengths: Array
    """By good, the F statistic of its instruments; infinite if its price never moved."""


def refuse_constant_instruments(stores: Sequence[Observations]) -> None:
    def changes(seen: Observations, name: str) -> bool:
        table, available = (seen.instruments or {}).get(name, np.zeros(len(seen))), on_sale(seen)
        cells = np.broadcast_to(table.reshape(len(table), -1), available.shape)
        return any(len(np.unique(column[rounds])) > 1 for column, rounds in zip(cells.T, available.T))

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
        self.count = min(panel.goods, 2)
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
        tables = self.logs, self.excluded, [store.rounds.terms for store in panel.stores]
        plain, white = [*map(panel.centred, tables)], [*map(disturbances.whitened, tables)]
        unexplained, influences = np.zeros(plain[0].shape), []
        explained, strengths = np.zeros(plain[0].shape), np.full(panel.goods, np.inf)
        for good in range(panel.goods):
            own, others = self._regressors(good, *white[1:])
            logs, regressors = white[0][:, good], np.c_[own, others]
            slopes = np.linalg.lstsq(regressors, logs, rcond=_NOTHING_LEFT)[0]
            unexplained[:, good] = plain[0][:, good] - np.column_stack(self._regressors(good, *plain[1:])) @ slopes
            residuals = logs - regressors @ slopes
            influences.append((_basis(regressors), residuals))
            if np.abs(logs).max() > _NOTHING_LEFT:
                directions = _basis(_left(others, own))
                explained[:, good] = directions @ (directions.T @ logs)
                strengths[good] = self._strength(directions, logs, residuals)
        mixes = np.array([np.eye(panel.goods), (1 - np.eye(panel.goods)) / max(panel.goods - 1, 1)])[: self.count]
        # Each control is scaled as a covariate is.
        controls = np.einsum("cij,tj->tic", mixes, unexplained) * panel.available[:, :, None]
        scales = 2 * np.maximum(np.sqrt(np.mean(controls[panel.available] ** 2, axis=0)), _NOTHING_LEFT)
        apart = _shares_apart(explained) if not self.per_good.any() else 1.0
        return FirstStage(
            panel.unstacked(controls / scales), mixes / scales[:, None, None], influences, strengths * apart
        )

    def _regressors(self, good: int, excluded: Array, included: Array) -> tuple[Array, Array]:
        """Return a good's own instruments, and beside them its covariates and what moves its rivals' prices."""
        rivals = np.delete(np.concatenate([excluded[:, :, self.per_good], included], axis=2), good, axis=1)
        if rivals.shape[1] > 1 and _ROWS_PER_COLUMN * rivals[0].size > len(rivals):
            rivals = rivals.mean(axis=1)
        others = np.c_[included[:, good], rivals.reshape(len(rivals), -1)]
        return excluded[:, good], others * self.panel.available[:, [good]]

    def _strength(self, directions: Array, logs: Array, residuals: Array) -> float:
        """Olea and Pflueger's effective F statistic, with dates as clusters."""
        noise = np.sum(self.panel.by_date(directions * residuals[:, None]) ** 2)
        return float(np.sum((directions.T @ logs) ** 2) / max(noise, _NOTHING_LEFT**2))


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
