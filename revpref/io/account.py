"""Saying how a table of sales was understood."""

from collections.abc import Sequence

import numpy as np

from revpref.io import totals
from revpref.io.cells import counted, listed
from revpref.io.extras import Extra
from revpref.io.rounds import Rounds
from revpref.io.sales import Group, Layout, is_sound_stack, usable_rounds
from revpref.io.tables import Numbers, Table
from revpref.support.errors import warn


def account(
    table: Table,
    layout: Layout,
    groups: Sequence[Group],
    rounds: Rounds,
    numbers: Numbers,
    left_out: list[str],
    gaps: bool,
    covariates: list[Extra],
) -> list[str]:
    """Say what was understood, so that a misreading shows before its results are believed."""
    usable = groups if is_sound_stack(groups) else [group for group in groups if not group.problem]
    assortments = [groups.goods] if is_sound_stack(groups) else dict.fromkeys(group.goods for group in usable)
    goods = list(dict.fromkeys(good for names in assortments for good in names))
    if total := next(filter(totals.is_named_total, goods), None):
        warn(f'{table.source}: "{total}" counts as a good. If it adds up other goods, remove it.')
    if not usable:
        return []
    fewest, most = (extreme(usable_rounds(usable)) for extreme in (min, max))
    span = counted(most, "round") if fewest == most else f"{fewest:,} to {most:,} rounds"
    first, last = rounds.labels[[rounds.times.argmin(), len(table) - 1 - rounds.times[::-1].argmax()]]
    whose = f' for each of {counted(len(usable), "group")} by "{layout.by}"' if layout.by else ""
    what = f"{counted(len(goods), 'good')} ({listed(goods)})"
    lines = [
        f"Read {table.source}: {what} in {span}{whose}, from {first} to {last}.",
        rounds.account + (f" But {rounds.doubt}" if rounds.doubt else ""),
        numbers.describe(),
    ]
    if layout.sum_lines:
        lines.append(f"{counted(len(table), 'line')} are added up by round and good, at the mean price paid.")
    if covariates:
        lines.append(f"Covariates: {'; '.join(extra.describe() for extra in covariates)}.")
    if layout.deflator:
        lines.append(f'Prices are deflated by "{layout.deflator}" to the money of the last round.')
    if gaps and (absences := _absences(usable, layout.by)):
        lines.append(
            f"Not on sale: {'; '.join(absences[:5])}{f'; and {len(absences) - 5:,} more' * (len(absences) > 5)}."
        )
    if len(usable) < len(groups):
        left_out = [*left_out, f"{counted(len(groups) - len(usable), 'group')} with bad data"]
    return [*lines, f"Left out: {'; '.join(left_out) or 'nothing'}."]


def _absences(groups: Sequence[Group], by: str | None) -> list[str]:
    found = []
    for group in groups:
        absent = ~group.available
        for good in np.flatnonzero(absent.any(axis=0)):
            rounds, where = group.rounds[absent[:, good]], f" at {by} {group.name}" if by else ""
            found.append(f"{group.goods[good]}{where} in {counted(len(rounds), 'round')} ({listed(rounds, 6)})")
    return found
