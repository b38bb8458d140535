"""Asking a large twin part by part, where no price moves the sales of another part."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from revpref.answers.data import lone_group
from revpref.answers.groups import ByGroup, joined_notes
from revpref.answers.named import aligned, assortment, is_by_name, sheet_of
from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.covariates import named
from revpref.core.observations import covariates_of, part_of
from revpref.support.arrays import Array
from revpref.support.errors import InputError
from revpref.support.labels import Matcher, folded, in_order

Divided = Callable[[Array], Any]
"""Given the places of a part's goods, it returns what an option says of them."""
_APART = (
    "The segments were learned apart. No price moves the sales of another segment, and a cap on the price index holds "
    "within each."
)


def ask_parts(answer: Callable[..., Any], twin: Agent, options: dict[str, Any]) -> dict[str, Any]:
    """Return each part's answer. The options are checked against all goods, since a part sees only its own."""
    divided = {key: _divided(key, given, twin) for key, given in options.items()}

    def ask(batch: dict[str, tuple[Array, Agent]]) -> dict[str, Any]:
        ((name, (own, part)),) = batch.items()
        return {name: answer(part, **{key: of_part(own) for key, of_part in divided.items()})}

    return dict(ByGroup(dict(model_of(twin).parts), "segment").in_batches(ask, strict=True).done)


def _divided(key: str, given: Any, twin: Agent) -> Divided:
    goods = goods_of(twin)
    if given is None or key == "endings":
        return lambda own: given
    if key == "observations":
        seen = aligned(lone_group(given, key), goods)
        return lambda own: part_of(seen, own)
    if key == "available":
        marks = assortment(given, goods)
        return lambda own: marks[:, own]
    if key in ("fixed", "owns"):
        places = Matcher(goods).places(key, [given] if isinstance(given, str) else given)
        return lambda own: [goods[place] for place in places if place in own]
    if sheet := sheet_of(given):
        sheet.goods |= set(map(folded, goods))
        return lambda own: sheet
    if key != "covariates":
        return _by_good(key, given, goods)
    history = model_of(twin).history
    each = {name for name, table in (covariates_of(history) if history else {}).items() if table.ndim == 2}
    values = named(dict(given) if isinstance(given, pd.Series) else given)
    divided = {name: _by_good(name, values[name], goods) for name in each & values.keys()}
    return lambda own: values | {name: of_part(own) for name, of_part in divided.items()}


def _by_good(key: str, given: Any, goods: tuple[str, ...]) -> Divided:
    """Divide one value for all goods, values by name, or rows with one for each."""
    if is_by_name(given):
        by_place = dict(zip(Matcher(goods).places(key, given.keys()), dict(given).values()))
        if len(by_place) < len(given):
            raise InputError("names a good twice. Keep one.", key)
        return lambda own: {goods[place]: by_place[place] for place in own if place in by_place}
    cells = np.array(in_order(key, given, goods), object)
    if cells.shape in ((), (1,)):
        return lambda own: given
    if cells.shape[-1] != len(goods):
        raise InputError(f"has {cells.shape[-1]} entries; give {len(goods)}, or one number for all", key)
    return lambda own: cells[..., own].tolist()


def side_by_side(tables: dict[str, pd.DataFrame], goods: tuple[str, ...]) -> pd.DataFrame:
    """Join the answers for a twin's parts. A total, and the surplus of a case, is the sum of theirs."""
    table = pd.concat(tables, names=["part", None])
    cases = table["case"] if "case" in table else pd.Series(0, table.index)
    sums = list(table.filter(regex="^(total_|surplus_change)" if "case" in table else "^total_"))
    each = table[sums].groupby([cases, table.index.get_level_values("part")]).first()
    whole = each.groupby(level=0).sum(min_count=1)
    for end, sign in (("_lower", -1), ("_upper", 1)):  # The parts were learned apart, so their errors add in squares.
        for name in each.filter(regex=f"^total_.*{end}$"):
            middle = name.removesuffix(end)
            squares = ((each[name] - each[middle]) ** 2).groupby(level=0).sum(min_count=1)
            whole[name] = whole[middle] + sign * np.sqrt(squares)
    table[sums] = whole.loc[cases].to_numpy()
    order = np.lexsort([pd.Index(goods).get_indexer(table["good"]), cases])
    table = table.iloc[order].reset_index(drop=True)
    notes = joined_notes({name: part.attrs["notes"] for name, part in tables.items()}, "Segment")
    table.attrs = {"notes": [*notes, _APART]}
    return table
