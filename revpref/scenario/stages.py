"""Principals as a scenario wires them: whom each faces, what it owns and earns, and who shares its rounds."""

import inspect
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from revpref.core.agents.base import Agent, goods_of
from revpref.core.agents.kinds import KINDS
from revpref.core.observations import Observations
from revpref.core.prices import PriceBox, price_box
from revpref.core.principals.payoffs import Objective
from revpref.core.principals.rounds import Design
from revpref.learners import Learner
from revpref.principals import Principal
from revpref.scenario.settings import principal_wiring
from revpref.support.arrays import Array
from revpref.support.errors import InputError, suggest, warn
from revpref.support.options import validated

_PAYOFF_KEYS = ("costs", "rewards", "stock_per_round", "stock_in_total")


@dataclass(frozen=True)
class Stage:
    """A principal, whom it faces, and who watches."""

    name: str
    principal: Principal
    faces: tuple[str, ...]
    agent: Agent
    own: Array | None
    """The goods that it prices, if rivals price the others."""
    sees_all: bool
    design: Design
    objective: Objective | None
    limits: PriceBox | None
    """Where its prices may lie, if that is known. Regret compares with the best of these."""
    adviser: str
    watchers: dict[str, Learner]
    test_box: PriceBox | None


World = tuple[Stage, ...]
"""The principals that share one agent's rounds. Most have a world to themselves."""


def taken_wiring(maker: Any, options: dict[str, Any], custom: bool) -> dict[str, Any]:
    """Return the keys that every principal has, and leave in ``options`` only those that its class takes."""
    parameters = inspect.signature(maker).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    keys = [key for key in (*_PAYOFF_KEYS, "owns", "sees", *["low", "high"] * custom) if key in options]
    taken = {*parameters, *["costs", "rewards", "low", "high"] * takes_any}
    return {key: options[key] if key in taken else options.pop(key) for key in keys}


def ownership(wiring: dict[str, Any], agent: Agent) -> tuple[Array | None, bool]:
    """Return the places of the goods that a principal owns, and whether it sees every sale."""
    given = validated(principal_wiring, {key: wiring[key] for key in ("owns", "sees") if key in wiring}, partial=True)
    if (owns := given.get("owns")) is None:
        if "sees" in given:
            raise InputError("applies only to a principal that owns some of the goods. Add owns.", "sees")
        return None, True
    names, goods = [owns] if isinstance(owns, str) else owns, goods_of(agent)
    if KINDS[agent.kind].terms is None:
        raise InputError(f"does not apply to a {agent.kind} agent. To price some links, use only.", "owns")
    if unknown := [name for name in names if name not in goods]:
        raise InputError(f'there is no good "{unknown[0]}". {suggest(unknown[0], goods)}', "owns")
    if not names or len(set(names)) < len(names):
        raise InputError("name at least one good, and none twice", "owns")
    return np.array([goods.index(name) for name in names]), given.get("sees") == "all" or len(names) == len(goods)


def aims(
    wiring: dict[str, Any], design: Design, blank: Observations, own_keys: Collection[Any]
) -> tuple[Objective | None, PriceBox | None]:
    """Return a principal's objective and price limits. Keys that its own class takes may mean something else."""
    objective, limits = design.objective, design.box if design.listed is None else None
    terms = {key: wiring[key] for key in _PAYOFF_KEYS if wiring.get(key) is not None}
    if objective is None and design.probed is None and (terms or KINDS[blank.kind].terms is None):
        try:
            objective = Objective.of(blank, **terms)
        except InputError as error:
            if not error.key or error.key[0] not in own_keys:
                raise
            warn(f"no regret is scored, because {error}")
    if terms and design.probed is not None:
        raise InputError("a probe posts no prices, so it has no payoff", next(iter(terms)))
    if limits is None and wiring.keys() & {"low", "high"}:
        try:
            limits = price_box(wiring.get("low"), wiring.get("high"), None, blank.goods or ())
        except InputError:
            if not {"low", "high"} & {*own_keys}:
                raise
    return objective, limits


def worlds_of(stages: Iterable[Stage]) -> list[World]:
    worlds: dict[Any, list[Stage]] = {}
    for stage in stages:
        worlds.setdefault(stage.name if stage.own is None else stage.faces, []).append(stage)
    for rivals in worlds.values():
        if rivals[0].own is not None:
            _check_owners(rivals)
    return [*map(tuple, worlds.values())]


def _check_owners(rivals: list[Stage]) -> None:
    goods, owners = goods_of(rivals[0].agent), dict[str, str]()
    for stage in rivals:
        for good in (goods[place] for place in cast(Array, stage.own)):
            if owners.setdefault(good, stage.name) != stage.name:
                raise InputError(f'"{good}" is already owned by {owners[good]}.', "principals", stage.name, "owns")
    if unowned := [good for good in goods if good not in owners]:
        message = f'no principal owns "{unowned[0]}". Give it to one, or add a fixed principal that owns it.'
        raise InputError(message, "principals", rivals[-1].name, "owns")
