"""Goods that have no row in a round. They were not on sale there, or else on sale and unsold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from revpref.core.covariates import Covariates
from revpref.support.arrays import Array
from revpref.support.errors import InputError, warn
from revpref.tables.calendar import Calendar
from revpref.tables.sales import Group, Layout

_REMEDY = (
    'If they were on sale and unsold, give --gaps zero (in Python, gaps="zero"). If not, --gaps unavailable ends this '
    "warning."
)
_FEW_UNITS = 2
"""A good that often sells no more than this must sometimes sell nothing."""
_OFTEN = 0.1
_LEAST_GAPS, _LEAST_ROUNDS = 3, 10
_STICKY = 0.5
"""A price that differs between more of a good's lines than this share may have changed several times unseen."""
_STEEPEST = 15.0
_MOST_LOOKED_AT = 200


def with_zeros(group: Group, listed: Array, keys: Array, calendar: Calendar | None) -> Group:
    """Offer each good at its last price wherever it is not ``listed``, and before its first line at its first price.

    Rounds that are missing whole are added. ``keys`` are those of the group's rounds on the calendar.
    """
    if calendar is not None and not calendar.even:
        raise InputError("the rounds are unevenly spaced, so it is unknown which are missing. Give --period.", "gaps")
    absent = np.zeros(0) if calendar is None else calendar.between(keys)
    order = np.argsort(np.r_[keys, absent], kind="stable")
    added, rounds, times = order >= len(keys), group.rounds, group.times
    if calendar is not None and added.any():
        rounds = np.r_[rounds, calendar.labels(absent)][order]
        times = calendar.numbers(np.r_[keys, absent][order]) + times[0] - 1
    own_rows = np.cumsum(~added) - 1
    listed = listed[own_rows] & ~added[:, None]
    price_rows = pd.DataFrame(np.where(listed, own_rows[:, None], np.nan)).ffill().bfill().to_numpy(int, copy=True)
    moved = []
    for good, lines in enumerate(map(np.flatnonzero, listed.T)):
        rows = own_rows[lines]
        if (early := _rounds_at_the_next_price(lines, group.prices[rows, good], group.quantities[rows, good])).any():
            for line, count in zip(lines[early > 0], early[early > 0]):
                price_rows[line - count : line, good] = own_rows[line]
            moved.append(group.goods[good])

    def carried(cells: Array) -> Array:
        return cells[own_rows] if cells.ndim == 1 else np.take_along_axis(cells, price_rows, axis=0)

    return replace(
        group,
        rounds=rounds,
        times=times,
        prices=carried(group.prices),
        quantities=carried(group.quantities) * listed,
        covariates=Covariates({name: carried(cells) for name, cells in group.covariates.items()}),
        instruments=Covariates({name: carried(cells) for name, cells in group.instruments.items()}),
        sold_out=None if group.sold_out is None else carried(group.sold_out) & listed,
        added=added,
        repriced=tuple(moved),
    )


def _rounds_at_the_next_price(rounds: Array, prices: Array, sales: Array) -> Array:
    """Count, for each of a good's lines, the unsold rounds before it in which its price already held.

    A slow seller's price mostly changes on a day without a sale. Keeping the last price then blames the quiet after
    a rise on the low price, and can halve the elasticity. So where that is common, each change is put on its
    expected day, under Poisson sales of constant elasticity.
    """
    from scipy import optimize, special

    early, runs = np.zeros(len(rounds), int), np.diff(rounds, prepend=rounds[0] - 1) - 1
    changed = np.diff(prices, prepend=prices[0]) != 0
    hidden = np.flatnonzero(changed & (runs > 0))
    common = runs[hidden].sum() > max(_LEAST_ROUNDS, _OFTEN * np.ptp(rounds))
    if not common or changed.mean() > _STICKY or prices.min() <= 0 or np.mean(sales <= _FEW_UNITS) < _OFTEN:
        return early
    logs = np.log(prices) - np.log(prices).mean()
    surely_held = 1 + runs * ~changed
    at_next = np.arange(runs[hidden].max() + 1)
    at_last = runs[hidden, None] - at_next

    def log_chances(line: Array) -> Array:
        """For each hidden change and each day that it could fall on, that of selling nothing meanwhile."""
        rates = np.exp(line[0] + line[1] * logs)
        return np.where(at_last < 0, -np.inf, -at_last * rates[hidden - 1, None] - at_next * rates[hidden, None])

    def misfit(line: Array) -> float:
        log_rates = line[0] + line[1] * logs
        known = sales @ log_rates - surely_held @ np.exp(log_rates)
        return -known - special.logsumexp(log_chances(line), axis=1).sum()

    fit = optimize.minimize(misfit, [0.0, 0.0], bounds=[(-_STEEPEST, _STEEPEST)] * 2)
    if fit.success:
        early[hidden] = np.round(special.softmax(log_chances(fit.x), axis=1) @ at_next)
    return early


def warn_of_gaps(source: str, groups: Sequence[Group], layout: Layout, calendar: Calendar | None) -> None:
    """Warn once, where gaps look like sales of 0, or where filling them had to make up prices or covariates."""
    usable = (group for group in groups[:_MOST_LOOKED_AT] if not group.problem)
    for group in usable:
        if layout.gaps is None:
            doubt = _unlisted_zeros(group, layout, calendar)
        elif group.repriced:
            doubt = (
                f'the price of "{group.repriced[0]}" often changed in a round with no row, so the days of those '
                "changes are estimated. To state one, add a row with the new price and quantity 0."
            )
        elif group.covariates and group.added is not None and group.added.any():
            doubt = (
                f'rounds with no row, such as "{group.rounds[group.added][0]}", take their covariates from the round '
                "before. If those changed, add rows with quantity 0."
            )
        else:
            continue
        if doubt:
            warn(f"{source}: {doubt}")
            return


def _unlisted_zeros(group: Group, layout: Layout, calendar: Calendar | None) -> str | None:
    available = group.available
    if layout.good and available.mean() < 0.5:
        return f"most goods have no row in most rounds, and count as not on sale there. {_REMEDY}"
    if not layout.sum_lines and not group.quantities[available].all():  # This table does list sales of 0.
        return None
    days_open = len(calendar.weekdays) / 7 if calendar and calendar.weekdays and not calendar.skips_closed else 1
    for good, name in enumerate(group.goods):
        sold, rounds = group.quantities[available[:, good], good], np.flatnonzero(available[:, good])
        if len(sold) < _LEAST_ROUNDS or np.mean(sold == 0) > _OFTEN or not (layout.sum_lines or np.all(sold % 1 == 0)):
            continue
        spanned = np.ptp(group.times[rounds]) * days_open if calendar and calendar.even else np.ptp(rounds)
        gaps = spanned + 1 - len(sold)
        if gaps >= max(_LEAST_GAPS, _OFTEN * spanned / 2) and np.mean(sold <= _FEW_UNITS) >= _OFTEN:
            return (
                f'"{name}" sells little but never 0, and has no sale in about {gaps:,.0f} rounds, which count as '
                f"rounds without it on sale. {_REMEDY.replace('they were', 'it was')}"
            )
    return None
