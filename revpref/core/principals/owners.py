"""Which rival prices which goods."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest
from revpref.support.labels import Goods, Matcher, per_good


def owned_goods(owns: Any, agent: Agent) -> Array:
    """Return the places of the goods that are named."""
    if model_of(agent).kind.terms is None:
        raise InputError(f"does not apply to a {agent.kind} agent. To price some links, use only.", "owns")
    names = list(owns) if isinstance(owns, Collection) and not isinstance(owns, str) else [owns]
    places = Matcher(goods_of(agent)).places("owns", names)
    if not places or len(set(places)) < len(places):
        raise InputError("name at least one good, and none twice", "owns")
    return np.array(places)


def check_owners(owners: Mapping[str, Array], goods: Goods) -> None:
    """Every good needs exactly one owner."""
    taken: dict[str, str] = {}
    for name, own in owners.items():
        for good in (goods[place] for place in own):
            if taken.setdefault(good, name) != name:
                raise InputError(f'"{good}" is already owned by {taken[good]}.', name, "owns")
    if unowned := [good for good in goods if good not in taken]:
        message = f'no principal owns "{unowned[0]}". Give it to one, or add a fixed principal that owns it.'
        raise InputError(message, list(owners)[-1], "owns")


def share_of(key: str, given: Any, owner: str, owners: Collection[str], own: Array | None, agent: Agent) -> Any:
    """Return one principal's part of an option that is one number, has an entry per good, or is given by owner."""
    if isinstance(given, Mapping) and _is_by_owner(key, given, owners, agent):
        if owner not in given and key in ("costs", "rewards"):
            raise InputError(f'"{owner}" has none. Give them for every principal.', key)
        given = given.get(owner)
        if not isinstance(given, Mapping):
            return given
        labels = model_of(agent).labels
        return per_good(key, given, labels if own is None else [labels[good] for good in own], infinite=True)
    if given is None or isinstance(given, int | float):
        return given
    entries = per_good(key, given, model_of(agent).labels, infinite=True)
    return entries if own is None else entries[own]


def _is_by_owner(key: str, given: Mapping[Any, Any], owners: Collection[str], agent: Agent) -> bool:
    if given and given.keys() <= set(owners):
        return True
    if given.keys() & set(owners) and not given.keys() & set(goods_of(agent)):
        refuse_strangers(key, given, owners)
    return False


def refuse_strangers(key: str, names: Iterable[str], owners: Collection[str]) -> None:
    if strangers := [name for name in names if name not in owners]:
        raise InputError(f'there is no principal "{strangers[0]}". {suggest(strangers[0], owners)}', key)
