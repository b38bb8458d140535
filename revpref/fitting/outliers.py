"""The best pairing of gradients with points, and the violations it shows that are small only beside some huge entry.

The tolerance is a share of the spread of all the data, so one huge entry can excuse any violation among the other
rows. Data that pass are therefore looked at again, with each violation judged by its own rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from revpref.fitting.first_order import Verdict
from revpref.support.arrays import Array, row_dots
from revpref.support.compiled import kernel_taking
from revpref.support.errors import warn

DEFAULT_TOLERANCE = 1e-9
_OWN_DIGITS = 1e-8
"""A violation below this share of its own rows' entries may be their rounding."""
_PLAIN = 1e-5
"""Entries 1, 2 and 1e10 are 1e-10, 2e-10 and 1 in other units, which is a solver's noise around 0. Only the size in
units of x times p tells them apart: above this it is a violation, and below it at most a doubt."""
_NOTICEABLE = 1e-5
"""A doubt is worth a warning above this share of the typical rows' scale."""
_LAST_DIGITS = 1e-14
"""Below this share of the whole scale, the search for a worst cycle sees only rounding."""
_FAR = 1e4
"""An entry is an outlier at this many typical deviations from its column's median."""
_MOST_ROWS_MATCHED = 1000


@kernel_taking(lambda x, p: len(x) * x.size)
def _losses(x: Array, p: Array) -> Array:
    """Return p_i.(x_i - x_j). Subtracting first keeps a huge entry out of the pairs that it has no part in."""
    columns, losses = np.ascontiguousarray(x.T), np.zeros((len(x), len(x)))
    for k in range(x.shape[1]):
        for i in range(len(x)):
            slope, amount = p[i, k], x[i, k]
            for j in range(len(x)):
                losses[i, j] += slope * (amount - columns[k, j])
    return losses


def _from_smallest(columns: Array) -> Array:
    """Shift each column by its entry nearest 0: a shift changes no gain, and this one costs no entry its digits."""
    return columns - columns[np.abs(columns).argmin(axis=0), np.arange(columns.shape[1])]


def best_pairing(x: Array, p: Array) -> Array:
    """Return the permutation that maximises the sum of p_i.x_sigma(i)."""
    return np.asarray(linear_sum_assignment(_losses(x, _from_smallest(p)))[1])


def cycles_of(permutation: Array) -> list[Array]:
    """Return the cycles that move rows, each in its own order."""
    cycles, pending = [], permutation != np.arange(len(permutation))
    for start in np.flatnonzero(pending):
        rows, row = [], start
        while pending[row]:
            rows.append(row)
            pending[row], row = False, permutation[row]
        if rows:
            cycles.append(np.array(rows))
    return cycles


@dataclass(frozen=True)
class Breach:
    rows: Array
    size: float
    """Per row, in units of x times p."""
    entries: float
    """The size of the terms that it is made of."""

    @classmethod
    def on_cycle(cls, x: Array, p: Array, rows: Array) -> "Breach":
        x, p = x[rows], p[rows]
        steps, turns = np.roll(x, -1, axis=0) - x, p - np.roll(p, 1, axis=0)
        terms = np.abs(p * steps) + np.abs(x * turns)
        moving = (steps != 0).any(axis=0) & (turns != 0).any(axis=0)
        return cls(rows, float(np.mean(row_dots(_from_smallest(p), steps))), float(terms[:, moving].sum()) / len(rows))

    @property
    def is_real(self) -> bool:
        return self.size > _OWN_DIGITS * self.entries

    @property
    def is_plain(self) -> bool:
        return self.is_real and self.size > _PLAIN


def reviewed(
    verdict: Verdict, judge: Callable[[Array], Verdict], x: Array, p: Array | None, values: Array | None
) -> tuple[Verdict, bool]:
    """Fail data that passed with a plain violation. Also say whether a doubtful one remains, after warning of it."""
    if verdict.strict_margin > 0 and p is not None:
        return verdict, False
    real = [breach for breach in _breaches(verdict, judge, x, p, values) if breach.is_real]
    if not real:
        return verdict, False
    worst = max(real, key=lambda breach: breach.size)
    if not worst.is_plain:
        return verdict, warn_if_doubtful(worst, x, p, values)
    warn(f"{_described(worst)}. Beside the outliers that is so little that the fitted function may not show it.")
    return replace(verdict, rationalizable=False, margin=-worst.size, cycle=worst.rows), False


def warn_if_doubtful(breach: Breach, x: Array, p: Array | None, values: Array | None) -> bool:
    if p is None or values is not None:
        assert values is not None
        typical, whole = float(_deviations(values[:, None])[1][0]), float(values.std())
    else:
        moving = (np.ptp(x[breach.rows], axis=0) > 0) & (np.ptp(p[breach.rows], axis=0) > 0)
        typical = _deviations(x)[1][moving] @ _deviations(p)[1][moving]
        whole = x.std(axis=0) @ p.std(axis=0)
    doubtful = breach.is_real and breach.size > max(_NOTICEABLE * typical, _LAST_DIGITS * whole)
    if doubtful:
        warn(
            f"{_described(breach)}, and pass only because outliers widen the tolerance. Check the largest rows, or "
            "lower the tolerance."
        )
    return bool(doubtful)


def _described(breach: Breach) -> str:
    return f"rows {', '.join(map(str, breach.rows[:10]))} (from 0) break the fit by {breach.size:.3g}"


def _breaches(
    verdict: Verdict, judge: Callable[[Array], Verdict], x: Array, p: Array | None, values: Array | None
) -> Iterator[Breach]:
    """Yield the worst violation of all rows, then of those left each time the outliers are set aside."""
    subsets = ordinary_rows(np.column_stack([side for side in (x, p, values) if side is not None]))
    for worst in [verdict.cycle, *(rows[judge(rows).cycle] for rows in subsets)]:
        if len(worst) and values is not None:  # Outliers cost the margin its digits, so take it from these rows alone.
            yield Breach(worst, -judge(worst).margin, _value_entries(x, p, values, worst))
        elif len(worst) and p is not None:
            yield Breach.on_cycle(x, p, worst)
    # Where most entries are huge, none is an outlier. The matching keeps the digits of the others.
    blind = p is not None and _LAST_DIGITS * x.std(axis=0) @ p.std(axis=0) > _PLAIN
    if p is not None and values is None and blind and len(x) <= _MOST_ROWS_MATCHED:
        yield from (Breach.on_cycle(x, p, cycle) for cycle in cycles_of(best_pairing(x, p)))


def ordinary_rows(columns: Array) -> Iterator[Array]:
    """Yield the rows that are left once the outliers are set aside, and again until there are no outliers."""
    rows = np.arange(len(columns))
    while True:
        deviations, typical = _deviations(columns[rows])
        ordinary = (deviations <= _FAR * typical).all(axis=1)
        if ordinary.all() or ordinary.sum() < 2:
            return
        rows = rows[ordinary]
        yield rows


def _value_entries(x: Array, p: Array | None, values: Array, rows: Array) -> float:
    rise = 0.0 if p is None else row_dots(np.abs(x[rows]), np.abs(p[rows])).max()
    return float(np.abs(values[rows]).max() + rise)


def _deviations(columns: Array) -> tuple[Array, Array]:
    """Return each entry's distance from its column's median, and each column's median of those that are not 0."""
    deviations = np.abs(columns - np.quantile(columns, 0.5, axis=0, method="lower"))
    zeros = np.sum(deviations == 0, axis=0)
    middle = (zeros + len(columns) - 1) // 2
    return deviations, np.sort(deviations, axis=0)[middle, np.arange(columns.shape[1])]
