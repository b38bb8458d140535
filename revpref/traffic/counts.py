"""Tolls and traffic counts, in tables with a row per link and round."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from revpref.core.observations import Observations
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.errors import InputError, counted, suggest, warn
from revpref.support.files import PathLike
from revpref.support.labels import folded
from revpref.tables.table import Decimal, Table, read_table
from revpref.traffic.network import Flows, network_of
from revpref.traffic.network_files import HEAD, TAIL, has, node_pairs, numbers_or_blanks

LinkTable: TypeAlias = PathLike | pd.DataFrame
_LINK, _ID = ("link", "good"), ("link_id",)
_COUNT = "count", "counts", "volume", "flow", "obs_volume", "quantity"
_TOLL = "toll", "tolls", "price"
_ROUND = ("round", "date", "day", "week", "month", "year", "period", "hour", "time", "scenario")


def read_counts(source: LinkTable, domain: Flows, decimal: Decimal, encoding: str | None) -> tuple[Observations, str]:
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
    keys = np.column_stack([np.zeros(len(table), int), *(table.coded(column)[0] for column in times)])
    rounds = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    limits.RUN_CELLS.check((rounds.max() + 1) * domain.dimension)
    _refuse_repeats(table, rounds * domain.dimension + links, "Give each row's round in a column named round.")
    tolls, counts = (np.full((rounds.max() + 1, domain.dimension), blank) for blank in (0.0, np.nan))
    counts[rounds, links] = values[:, 0]
    tolls[rounds, links] = 0.0 if toll is None else np.nan_to_num(values[:, 1])
    seen = Observations(prices=tolls, choices=counts, kind="routing", domain=domain, counted=~np.isnan(counts))
    by = f" (by {', '.join(table.names[column] for column in times)})" if times else ""
    return seen, (
        f"Read {table.source}: {counted(len(seen), 'round')}{by}, with counts on "
        f"{counted(int(np.any(counts >= 0, axis=0).sum()), 'link')} and tolls on {int(tolls.any(axis=0).sum()):,}. "
        f"The mean count is {np.nanmean(counts):,.1f}. "
        f"Left out: {'; '.join(table.left_out([*used, *numeric, *times])) or 'nothing'}."
    )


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
    if by_ends:
        columns = [table.require(*TAIL), table.require(*HEAD)]
        names = [f"{tail}->{head}" for tail, head in node_pairs(table, (columns[0], columns[1]))]
    else:
        columns = [table.require(*_LINK, *_ID)]
        names = ["->".join(part.strip() for part in name.split("->")) for name in table.labels(columns[0])]
        places = {name: place for place, name in enumerate(network.ids)} | places
    for name in dict.fromkeys(names):
        if name not in places:
            hint = suggest(name, network.names) if "->" in name else 'Name links as "tail->head", or by from and to.'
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
