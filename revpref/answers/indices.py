"""The columns that an audit can add for budget data: WARP, SARP, HARP, Varian's index and the money pump."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from revpref.fitting import repairs
from revpref.fitting.budget_indices import BudgetPanel
from revpref.io.sales import Group, Stack
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest

INDICES = ("warp", "sarp", "harp", "varian", "money_pump", "violations", "houtman_maks")
COUNTS = ["warp_violations", "sarp_violations", "garp_violations"]


def chosen_indices(given: str | Iterable[str] | None) -> list[str]:
    """Return the names asked for, each once. Text may list several, with commas."""
    if not isinstance(given, Iterable | None):
        raise InputError(f'should be a list of names, such as ["warp", "varian"], not {given!r:.40}', "indices")
    words = [given] if isinstance(given, str) else [] if given is None else list(given)
    names = [name.strip().lower().replace("-", "_") for word in words for name in str(word).split(",") if name.strip()]
    if unknown := [name for name in names if name not in (*INDICES, "all", "garp", "ccei")]:
        raise InputError(f'there is no index "{unknown[0]}". {suggest(unknown[0], [*INDICES, "all"])}', "indices")
    return list(INDICES) if "all" in names else [name for name in dict.fromkeys(names) if name in INDICES]


def index_columns(indices: Sequence[str]) -> list[str]:
    """Return a column per index, and then the columns that come with some of them."""
    extras = {"harp": ["harp_efficiency"], "violations": COUNTS, "houtman_maks": ["dropped_rounds"]}
    own = [name for name in indices if name != "violations"]
    return own + [column for name in indices for column in extras.get(name, [])]


def bound_columns(indices: Sequence[str]) -> list[str]:
    return [f"{name}_{side}" for name in indices if name in ("varian", "houtman_maks") for side in ("lower", "upper")]


def budgets_of(group: Group) -> tuple[Array, Array]:
    """Return the prices, infinite where a good was not on sale, and the choices."""
    return np.where(group.available, group.prices, np.inf), np.ascontiguousarray(group.quantities)


def quick_indices(groups: Sequence[Group], indices: Sequence[str]) -> dict[str, Array]:
    """Return GARP, the CCEI and each index that takes polynomial time, with an entry per group."""
    if isinstance(groups, Stack):
        prices, choices, starts = groups.prices, groups.quantities, groups.starts
    elif len({len(group.goods) for group in groups}) > 1:
        singly = [quick_indices([group], indices) for group in groups]
        return {name: np.concatenate([found[name] for found in singly]) for name in singly[0]}
    else:
        prices, choices = np.concatenate([g.prices for g in groups]), np.concatenate([g.quantities for g in groups])
        starts = np.cumsum([0] + [len(group.rounds) for group in groups])
    if not prices.all():
        prices = np.where((prices == 0) & (choices == 0), np.inf, prices)
    panel = BudgetPanel(np.ascontiguousarray(prices), np.ascontiguousarray(choices), starts)
    passes, ccei, _ = panel.measure("garp").T
    found = {"garp": passes > 0, "ccei": ccei}
    if {"warp", "sarp", "violations"} & set(indices):
        counts = panel.measure("violations").astype(int).T
        found |= {"warp": counts[0] == 0, "sarp": counts[1] == 0} | dict(zip(COUNTS, counts))
    if "harp" in indices:
        efficiency = panel.measure("harp")[:, 0]
        found |= {"harp": efficiency == 1, "harp_efficiency": efficiency}
    if "money_pump" in indices:
        found["money_pump"] = panel.measure("money_pump")[:, 0]
    return found


def hard_indices(group: Group, indices: Sequence[str], seconds: float) -> dict[str, Any]:
    """Return Varian's index and Houtman-Maks, if asked for. One that runs out of time has bounds and no value."""
    if not bound_columns(indices):
        return {}
    count, found = len(group.rounds), dict[str, Any]()
    if "varian" in indices:
        cut = repairs.varian(*budgets_of(group), seconds)
        upper = float(cut.changes.mean())
        found |= {"varian_lower": upper if cut.exact else cut.least / count, "varian_upper": upper}
        found["varian"] = upper if cut.exact else np.nan
    if "houtman_maks" in indices:
        drop = repairs.houtman_maks(*budgets_of(group), seconds)
        kept = count - int(drop.changes.sum())
        found |= {"houtman_maks_lower": kept, "houtman_maks_upper": count - int(drop.least)}
        found["houtman_maks"] = kept if drop.exact else None
        found["dropped_rounds"] = "; ".join(group.rounds[drop.changes > 0])
    return found
