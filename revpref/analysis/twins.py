"""A twin for each group of a table, and answers from several twins at once."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from revpref.agents import Agent
from revpref.analysis.groups import Data, sales_of, tabulate
from revpref.analysis.holdouts import COLUMNS, HeldOut, hold_out
from revpref.io.market import Group
from revpref.learners import Demand
from revpref.support.errors import InputError


@dataclass(frozen=True)
class Learned:
    """By group: the twin fitted to all rounds, and the test of one that was fitted to the first rounds only."""

    twins: dict[str, Agent]
    held_out: dict[str, HeldOut]
    errors: pd.DataFrame


def learn_twins(data: Data, share: float, layout: dict[str, Any]) -> Learned:
    twins, held_out = {}, {}

    def rows(group: Group) -> Iterator[dict[str, Any]]:
        twin = Demand().learn(group.observations)  # First, so that too large a group is refused at once.
        held_out[group.name], twins[group.name] = hold_out(group, share), twin
        return held_out[group.name].errors()

    return Learned(twins, held_out, tabulate(sales_of(data, layout, in_time=True), layout.get("by"), COLUMNS, rows))


def for_each(twins: Mapping[str, Agent], answer: Callable[[Agent], pd.DataFrame]) -> pd.DataFrame:
    """Stack the twins' tables under a ``group`` column, and name the group in each message. "" is a lone twin."""
    if list(twins) == [""]:
        return answer(twins[""])
    tables = {}
    for name, twin in twins.items():
        with warnings.catch_warnings(record=True) as caught:
            try:
                tables[name] = answer(twin)
            except InputError as error:
                raise InputError(f"group {name}: {error}") from None
        for warning in caught:
            warnings.warn(f"group {name}: {warning.message}", warning.category, stacklevel=2)
    return pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)
