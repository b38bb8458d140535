"""Tolls and traffic counts, in tables with a row per link and round."""

import re
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from revpref.core.agents.base import Agent
from revpref.core.observations import Observations, seen_cells
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, listed, suggest, warn
from revpref.support.files import PathLike
from revpref.support.labels import folded
from revpref.tables.cells import number
from revpref.tables.lines import TOTAL
from revpref.tables.table import Decimal, Table, read_table
from revpref.traffic.network import Flows, network_of
from revpref.traffic.network_files import HEAD, TAIL
from revpref.traffic.rows import has, node_pairs, numbers_or_blanks, plain_id

LinkTable: TypeAlias = PathLike | pd.DataFrame
_LINK, _ID = ("link", "good"), ("link_id",)
_COUNT = "count", "counts", "volume", "flow", "obs_volume", "quantity"
_TOLL = "toll", "tolls", "price"
_ROUND = ("round", "date", "day", "week", "month", "year", "period", "hour", "time", "scenario")
_DAY = re.compile(r"(^|_)(date|day)(_|$)")
_REPEATED_COUNT = (
    "To add up lanes or classes of vehicle, give --sum-lines. If the rows are different rounds, give each row's in a "
    "column named round."
)
_SURELY_SEEN = 20
"""A working counter does not read 0 where it should read this much."""


def read_counts(
    source: LinkTable, domain: Flows, decimal: Decimal, encoding: str | None, sum_lines: bool = False
) -> tuple[Observations, str]:
    """Return the rounds, and a sentence on how they were read. A link with no row has no toll and no count."""
    table = read_table(source, lambda names: _names_links(names) and has(names, _COUNT), encoding)
    links, used = _links(table, domain)
    numeric = [table.require(*_COUNT), *([] if (toll := table.find(*_TOLL)) is None else [toll])]
    if toll is None and (alike := [name for name in table.names if "toll" in folded(name) or "charge" in folded(name)]):
        raise table.complaint(f'if "{alike[0]}" holds the tolls, name it "toll". If not, remove it.')
    values = _finite(table, numeric, decimal)
    if np.any(values[:, 0] < 0):
        raise InputError(f"{table.place(np.argmax(values[:, 0] < 0))}: a count is below 0. Leave a missing one blank.")
    if np.isnan(values[:, 0]).all():
        raise table.complaint("no link has a count, so there is nothing to calibrate to.")
    times = [column for name in _ROUND if (column := table.find(name)) is not None]
    if (time := table.find("time")) is not None and _is_travel_time(
        table, time, times, links, bool(np.any(values[:, 1:] > 0))
    ):
        times.remove(time)
    if sum_lines:  # Days are never added up, whatever their column is called.
        times += [k for k, name in enumerate(table.names) if k not in times and _DAY.search(folded(name))]
    rounds = _rounds(table, times)
    limits.RUN_CELLS.check((rounds.max() + 1) * domain.dimension)
    cells = rounds * domain.dimension + links
    if sum_lines:
        values = _summed(table, values, cells, links, [*used, *numeric, *times])
    else:
        _refuse_repeats(table, cells, _REPEATED_COUNT)
    tolls, counts = (np.full((rounds.max() + 1, domain.dimension), blank) for blank in (0.0, np.nan))
    counts[rounds, links] = values[:, 0]
    tolls[rounds, links] = 0.0 if toll is None else np.nan_to_num(values[:, 1])
    seen = Observations(prices=tolls, choices=counts, kind="routing", domain=domain, counted=~np.isnan(counts))
    by = f" (by {', '.join(table.names[column] for column in times)})" if times else ""
    return seen, (
        f"Read {table.source}: {counted(len(seen), 'round')}{by}, with counts on "
        f"{counted(int(np.any(counts >= 0, axis=0).sum()), 'link')} and tolls on {int(tolls.any(axis=0).sum()):,}. "
        f"{'The lines of a link in a round are added up. ' if sum_lines else ''}"
        f"The mean count is {np.nanmean(counts):,.1f}. "
        f"Left out: {'; '.join(table.left_out([*used, *numeric, *times])) or 'nothing'}."
    )


def _rounds(table: Table, columns: list[int]) -> Array:
    keys = np.column_stack(
        [np.zeros(len(table), int), *(pd.factorize(table.names_in(column))[0] for column in columns)]
    )
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def _is_travel_time(table: Table, time: int, times: list[int], links: Array, tolled: bool) -> bool:
    """Times of day are shared by the links, or keep to a clock's quarters. Travel times are each link's own."""
    codes, distinct = table.coded(time)
    minutes = np.array([np.fmax(number(text, "."), number(text, ",")) for text in distinct if text])
    if not np.isfinite(minutes).all() or len(distinct) <= pd.Series(codes).groupby(links).nunique().max():
        return False
    if np.any(minutes % 0.25):
        return True
    # Without tolls, rows of different links mean the same whether or not they share a round.
    others = _rounds(table, [column for column in times if column != time])
    return not (tolled and minutes.max() <= 24) and not pd.MultiIndex.from_arrays([others, links]).has_duplicates


def _summed(table: Table, values: Array, cells: Array, links: Array, used: list[int]) -> Array:
    """Give each line the sum of its link's counts in its round. With a line blank or missing, the sum is unknown."""
    lines = np.bincount(cells)[cells]
    for column in sorted(set(range(len(table.names))) - set(used)):
        labels = pd.Series(table.labels(column))
        totals = labels.str.match(TOTAL) & (labels.groupby(cells).transform("nunique") > 1)
        if totals.any():
            raise InputError(
                f'{table.place(totals.argmax())}: "{labels[totals.argmax()]}" would be counted twice. Remove it.'
            )
    summed = values.copy()
    summed[:, 0] = np.bincount(cells, values[:, 0])[cells]
    if (short := lines < pd.Series(lines).groupby(links).transform("median").to_numpy()).any():
        warn(
            f"{table.place(short.argmax())}: this link has fewer lines here than in most rounds, so the round's count "
            "is left out. Where nothing passed, add a line with 0."
        )
        summed[short, 0] = np.nan
    if values.shape[1] > 1:
        tolls = pd.Series(values[:, 1]).groupby(cells)
        if (differs := tolls.transform("nunique") > 1).any():
            raise InputError(f"{table.place(differs.argmax())}: the lines of this link have different tolls. Give one.")
        summed[:, 1] = tolls.transform("first")
    return summed


def without_dead_counters(seen: Observations, plan: Agent) -> Observations:
    """Leave out a 0 where the same counter, at the same tolls, otherwise sees much traffic. Name what is doubtful."""
    watched = seen_cells(seen)
    zeros = watched & (seen.choices == 0)
    if not zeros.any():
        return seen
    live = pd.DataFrame(np.where(watched & ~zeros, seen.choices, np.nan))
    usual = live.groupby(np.unique(seen.prices, axis=0, return_inverse=True)[1].ravel()).transform("median")
    # In a quiet round, such as one at night, every counter sees less.
    busyness = (live / usual).median(axis=1).fillna(1.0).to_numpy()[:, None]
    dead = zeros & (usual.to_numpy() * busyness >= _SURELY_SEEN)
    # At other tolls the link may truly be empty, so the zeros of a counter that never comes back are only doubted.
    since = np.logical_and.accumulate((zeros | ~watched)[::-1])[::-1] & zeros
    stopped = (since.sum(axis=0) > watched.sum(axis=0) / 3) & (live.count() > 1) & (live.min() >= _SURELY_SEEN)
    stopped |= (live.count() == 0) & (since.sum(axis=0) > 1) & (live.min().max() >= _SURELY_SEEN)
    if (stopped := stopped.to_numpy() & ~dead.any(axis=0)).any():
        rounds = since[:, stopped].any(axis=1)
        stopped &= np.all((plan.respond(seen.prices[rounds]) >= _SURELY_SEEN) | ~since[rounds], axis=0)
    names = np.array(seen.goods)
    if stopped.any():
        warn(f"the counter on {listed(names[stopped])} reads 0 from some round on. If it is dead, leave those blank.")
    if not dead.any():
        return seen
    warn(
        f"the counter on {listed(names[dead.any(axis=0)])} reads 0 in some rounds, though at the same tolls it "
        f"otherwise sees much traffic. It is taken to be dead there, which leaves out {int(dead.sum()):,} of the "
        "counts."
    )
    return replace(seen, choices=np.where(dead, np.nan, seen.choices), counted=watched & ~dead)


def read_tolls(source: LinkTable, domain: Flows, decimal: Decimal, encoding: str | None) -> tuple[Array, str]:
    """Return one toll per link, 0 where there is no row, and a sentence on how they were read."""
    table = read_table(source, lambda names: _names_links(names) and has(names, _TOLL), encoding)
    links, used = _links(table, domain)
    column = table.require(*_TOLL)
    tolls = np.zeros(domain.dimension)
    _refuse_repeats(table, links, "Keep one toll per link.")
    tolls[links] = np.nan_to_num(_finite(table, [column], decimal)[:, 0])
    return tolls, (
        f"Read {table.source}: tolls on {counted(int(np.count_nonzero(tolls)), 'link')}, up to {tolls.max():g}. "
        f"Left out: {'; '.join(table.left_out([*used, column])) or 'nothing'}."
    )


def _names_links(names: list[str]) -> bool:
    return has(names, _LINK + _ID) or has(names, TAIL, HEAD)


def _finite(table: Table, columns: list[int], decimal: Decimal) -> Array:
    if np.isinf(values := numbers_or_blanks(table, columns, decimal)).any():
        raise InputError(f"{table.place(np.argwhere(np.isinf(values))[0, 0])}: give a finite number, or none.")
    return values


def _refuse_repeats(table: Table, cells: Array, remedy: str) -> None:
    if (repeated := pd.Index(cells).duplicated()).any():
        row = np.argmax(repeated)
        first = table.lines[np.argmax(cells == cells[row])]
        raise InputError(f"{table.place(row)}: this link was already given in row {first}. {remedy}")


def _links(table: Table, domain: Flows) -> tuple[Array, list[int]]:
    """Return each row's link by its place, and the columns that said so."""
    network = network_of(domain)
    places = {name: place for place, name in enumerate(network.names)}
    by_ends = table.find(*_LINK) is None and has(table.names, TAIL, HEAD)
    spelt = {"->".join(map(plain_id, name.split("->"))): name for name in (*network.ids, *network.names)}
    if by_ends:
        columns = [table.require(*TAIL), table.require(*HEAD)]
        names = [f"{tail}->{head}" for tail, head in node_pairs(table, (columns[0], columns[1]))]
    else:
        columns = [table.require(*_LINK, *_ID)]
        names = ["->".join(part.strip() for part in name.split("->")) for name in table.names_in(columns[0])]
        places = {name: place for place, name in enumerate(network.ids)} | places
    names = [name if name in places else spelt.get("->".join(map(plain_id, name.split("->"))), name) for name in names]
    for name in dict.fromkeys(names):
        if name not in places:
            hint = suggest(name, network.names) if "->" in name else 'Name links as "tail->head", or by from and to.'
            if (reverse := "->".join(name.split("->")[::-1])) in places:
                hint = f'It has "{reverse}", which runs the other way.'
            raise InputError(f'{table.place(names.index(name))}: the network has no link "{name}". {hint}')
        if by_ends and f"{name}#2" in places:
            raise InputError(
                f"{table.place(names.index(name))}: several links run {name}. "
                f'Name them in a column "link", as "{name}" and "{name}#2".'
            )
    links = np.array([places[name] for name in names])
    two_way = set(domain.links[len(network.ids) :]) if network.ids else set()
    if any("->" not in name and domain.links[places[name]][::-1] in two_way for name in dict.fromkeys(names)):
        warn(f"{table.source}: the id of a two-way link stands for its first direction only. Give from and to instead.")
    return links, columns
