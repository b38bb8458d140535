"""Agents as scenario files describe them, including those made of others."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent, Noise, model_of
from revpref.core.agents.derived import At, Drifting, Rate, Shift
from revpref.core.agents.described import Context, GoodNames, Names
from revpref.core.agents.mixtures import Population, shares
from revpref.core.agents.quasilinear import Buyer, ContractAgent, Outcomes, Outside, Picked, Scale, outcome_names
from revpref.core.domains import Box, Domain, Simplex
from revpref.studies.components import DOMAINS, FUNCTIONS, built, require, split_type
from revpref.studies.inputs import Inputs
from revpref.support import limits
from revpref.support.arrays import vector
from revpref.support.errors import InputError, suggest, warn
from revpref.support.options import Numbers, Real, Shape, Whole, about, instance_of, under, validated
from revpref.support.subjects import Offers

DomainSpec = Annotated[dict[str, Any] | None, about("A box, polytope or simplex to choose from.")]
MaxQuantity = Annotated[Numbers | None, about("The most of each good, from 0 up; shorthand for a box.")]
_PER_GOOD = ("weights", "exponents", "requirements", "matrix", "linear", "subsistence", "probabilities")
_SUBCLASS_MAKERS = Offers("subclass_makers")
Keys = dict[str, Any] | None
Levels = Numbers | dict[str, Real]
Member = str | dict[str, Any]


def buyer(
    context: Context,
    value: Annotated[Keys, about("A concave function. Parameters left out are drawn from the seed.")] = None,
    goods: GoodNames = None,
    max_quantity: MaxQuantity = None,
    domain: DomainSpec = None,
    noise: Noise = 0.0,
    menu: Annotated[Keys, about("In place of value: a few options, of which one is picked.")] = None,
) -> Agent:
    """Maximises value less spending. With no max_quantity or domain, any nonnegative bundle is allowed."""
    if menu is not None:
        _refuse_beside_menu(value=value, max_quantity=max_quantity, domain=domain, noise=noise or None)
        return _menu_buyer(context, menu, goods)
    if value is None:
        raise InputError('the key "value" is missing. Add it, a concave function, or else a "menu".')
    names = context.good_names(goods, value)
    region = _domain(context, domain, max_quantity, len(names)) or Box(np.zeros(len(names)), np.inf)
    with under("value"):
        function = context.function(value, len(names), "concave")
    return Buyer(function, region, goods=names, noise=noise)


def contract(
    context: Context,
    cost: Annotated[Keys, about("A convex function. Parameters left out are drawn from the seed.")] = None,
    products: Annotated[Names, about("m names, or m. The agent picks the chances of the 2^m sets of them.")] = None,
    goods: GoodNames = None,
    max_quantity: MaxQuantity = None,
    domain: DomainSpec = None,
    noise: Noise = 0.0,
    outcomes: Outcomes = "mean",
    menu: Annotated[Keys, about("In place of cost: a few hidden actions, of which one is taken.")] = None,
) -> Agent:
    """Maximises expected pay less cost. With no max_quantity or domain, it picks probabilities of outcomes."""
    if products is not None and goods is not None:
        raise InputError("give products or goods, not both", "goods")
    if isinstance(products, int):
        limits.PRODUCTS.check(products, "products")
    if menu is not None:
        _refuse_beside_menu(cost=cost, max_quantity=max_quantity, domain=domain, noise=noise or None)
        goods = goods if products is None else outcome_names(context.good_names(products, {}))
        return _menu_contractor(context, menu, goods, outcomes)
    if cost is None:
        raise InputError('the key "cost" is missing. Add it, a convex function, or else a "menu".')
    names = context.good_names(goods, cost) if products is None else outcome_names(context.good_names(products, cost))
    region = _domain(context, domain, max_quantity, len(names)) or Simplex(len(names))
    with under("cost"):
        function = context.function(cost, len(names), "convex")
    return ContractAgent(function, region, goods=names, noise=noise, outcomes=outcomes)


def buyer_menu(
    values: Annotated[Levels, about("What each option is worth: numbers, numbers by good, or a range to draw from.")],
    options: Annotated[Numbers | None, about("A row per bundle. By default, one unit of each good alone.")] = None,
    scale: Scale = 0.0,
    outside: Outside = True,
    outcomes: Picked = "sampled",
) -> None:
    """The buyer picks one option in each round. A tie goes to the one that costs the most, and then to the first."""


def contract_menu(
    costs: Annotated[Levels, about("What each action costs the agent: numbers, or a range to draw from.")],
    options: Annotated[Numbers, about("A row per action, with its chance of each outcome.")],
    scale: Scale = 0.0,
) -> None:
    """The agent takes one action in each round. A tie goes to the one with the most pay, and then to the first."""


def _refuse_beside_menu(**keys: Any) -> None:
    for key, given in keys.items():
        if given is not None:
            remedy = "For random picks, give the menu a scale." if key == "noise" else "Keep one."
            raise InputError(f"has no meaning beside a menu. {remedy}", key)


def _menu_buyer(context: Context, menu: dict[str, Any], goods: GoodNames) -> Agent:
    names = None if goods is None else context.good_names(goods, {})
    with under("menu"):
        keys = validated(buyer_menu, menu)
        keys["values"] = _levels(context, "values", keys["values"], keys.get("options") or names)
        return Buyer.from_menu(**keys, goods=names)


def _menu_contractor(context: Context, menu: dict[str, Any], goods: GoodNames, outcomes: Outcomes) -> Agent:
    names = None if goods is None else context.good_names(goods, {})
    with under("menu"):
        keys = validated(contract_menu, menu)
        keys["costs"] = _levels(context, "costs", keys["costs"], keys["options"])
        return ContractAgent.from_menu(**keys, goods=names, outcomes=outcomes)


def _levels(context: Context, key: str, given: Any, options: Any) -> Any:
    """Give each of the ``options`` a number, where there is a range or one number for all."""
    count = len(options) if isinstance(options, list | tuple) else None
    if isinstance(given, Mapping) and given.keys() == {"low", "high"}:
        if count is None:
            raise InputError("give goods or options, which say how many to draw", key)
        return drawn(key, given, count, context.rng)
    return [given] * (count or 1) if isinstance(given, int | float) else given


def _domain(context: Context, given: dict[str, Any] | None, max_quantity: Any, goods: int) -> Domain | None:
    if max_quantity is not None:
        if given is not None:
            raise InputError("give max_quantity or domain, not both", "domain")
        if (upper := vector("max_quantity", max_quantity, goods, infinite=True)).min() < 0:
            raise InputError("must be 0 or more", "max_quantity")
        return Box(np.zeros(goods), upper)
    if given is None:
        return None
    with under("domain"):
        maker, options, custom = split_type(given, DOMAINS, context.inputs)
        if maker is Simplex:
            options = {"dimension": goods} | options
        elif maker is Box:
            options = validated(Box, {"lower": 0.0} | options)
            options["lower"] = vector("lower", options["lower"], goods, infinite=True)
        domain = require(built(maker, options, custom), Domain, "rp.Box, rp.Polytope or rp.Simplex")
        if domain.dimension != goods:
            raise InputError(f"has {domain.dimension} goods; give {goods}")
    return domain


def drawn_range(low: Annotated[Real, about("The least to draw.")], high: Annotated[Real, about("The most.")]) -> None:
    """In place of a function's parameter: draw it uniformly, afresh in each replication."""


def drawn(key: str, given: Any, size: Any, rng: np.random.Generator) -> Any:
    with under(key):
        ends = validated(drawn_range, given)
        if ends["low"] > ends["high"]:
            raise InputError("is below low. Swap them.", "high")
    return rng.uniform(ends["low"], ends["high"], size)


def with_draws(custom: Any, options: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Draw those keys of a user's class that are given as ranges, if its constructor shows that it wants numbers."""
    parameters, options = inspect.signature(custom).parameters, dict(options)
    for key, given in options.items():
        if isinstance(given, Mapping) and given.keys() == {"low", "high"}:
            wanted = parameters.get(key)
            default = np.asarray(wanted and wanted.default, object)
            if wanted and wanted.annotation in (int, "int"):
                options[key] = round(drawn(key, given, None, rng))
            elif default.size and all(isinstance(entry, int | float) for entry in default.flat):
                options[key] = drawn(key, given, default.shape or None, rng)
            elif wanted and wanted.annotation in (float, "float", float | None, "float | None"):
                options[key] = drawn(key, given, None, rng)
            else:
                warn(
                    f"{key} is not drawn: {custom.__name__} receives the low and high as a dict. "
                    "For a draw, annotate the parameter as float, or give it numbers as its default."
                )
    return options


def piece_count(pieces: Annotated[Whole, about("How many pieces to draw, if slopes are left out.", ge=1)]) -> None:
    """The extra key of the families made of planes."""


@dataclass(frozen=True)
class Company:
    """The ``Context`` of one agent among a scenario's others."""

    inputs: Inputs
    rng: np.random.Generator
    described: dict[str, Any]
    stream: Callable[..., np.random.Generator]
    inside: tuple[str, ...]
    """The names of the agents that are being made, outermost first."""

    def member(self, given: Member, *, afresh: bool = False) -> Agent:
        if not isinstance(given, str):
            return make_agent(given, self)
        if given not in self.described:
            raise InputError(f'there is no agent "{given}". {suggest(given, self.described)}')
        if given in self.inside:
            raise InputError(f'"{given}" would be made of itself.')
        rng = self.rng if afresh else self.stream("agents", given)
        return make_agent(self.described[given], replace(self, rng=rng, inside=(*self.inside, given)))

    def good_names(self, goods: list[str] | int | None, function: dict[str, Any]) -> list[str]:
        if goods is None:
            sizes = [len(function[key]) for key in _PER_GOOD if isinstance(function.get(key), list)]
            if not sizes:
                raise InputError('the key "goods" is missing. Add their names, or how many there are.')
            goods = sizes[0]
        limits.GOODS.check(count := goods if isinstance(goods, int) else len(goods), "goods")
        if not count:
            raise InputError("name at least one", "goods")
        return [str(k + 1) for k in range(goods)] if isinstance(goods, int) else goods

    def function(self, given: dict[str, Any], goods: int, shape: Shape) -> Any:
        family, options, custom = split_type(given, FUNCTIONS, self.inputs)
        if custom:
            return instance_of(family, with_draws(family, options, self.rng))
        planar = family in (FUNCTIONS["piecewise_linear"], FUNCTIONS["log_sum_exp"])
        extra = validated(piece_count, {"pieces": options.pop("pieces")}) if planar and "pieces" in options else {}
        for key, value in options.items():
            if isinstance(value, Mapping):
                sizes = dict.fromkeys(_PER_GOOD, (goods,)) | {"slopes": (extra.get("pieces", 2 * goods + 3), goods)}
                limits.PIECES.check(extra.get("pieces", 0), "pieces")
                options[key] = drawn(key, value, sizes.get(key), self.rng)
            elif key in _PER_GOOD and isinstance(value, int | float):
                options[key] = [value] * goods
        checked = validated(family, options, partial=True, also=("pieces",) if planar else ())
        return family.random(goods, seed=self.rng, shape=shape, **checked, **extra)


def population(
    context: Context,
    of: Annotated[list[Member] | Member, about("The members: other agents' names, or their descriptions.")],
    weights: Annotated[Numbers | None, about("How often each is drawn, in proportion; by default equally.")] = None,
    members: Annotated[Whole, about("Make this many of each, with their ranges drawn afresh.", ge=1)] = 1,
) -> Agent:
    """Agents of one kind, of whom one is drawn afresh in each round."""
    listed = of if isinstance(of, list) else [of]
    limits.MEMBERS.check(len(listed) * members, "members")
    agents = []
    for place, given in enumerate(listed):
        with under("of", place) if isinstance(of, list) else under("of"):
            agents += [context.member(given, afresh=members > 1) for _ in range(members)]
    each = np.repeat(shares(weights, len(listed)), members) if listed else None
    try:
        return Population(agents, each)
    except InputError as error:
        raise InputError(error.message, "of") from None


def drifting(
    context: Context,
    of: Annotated[Member, about("The agent as it starts: its name, or its description.")],
    rate: Rate = 0.0,
    shift: Shift = 0.0,
    at: At = None,
) -> Agent:
    """An agent whose tastes or costs drift steadily, shift once, or both."""
    with under("of"):
        agent = context.member(of)
    return Drifting(agent, rate=rate, shift=shift, at=at)


AGENTS: dict[str, Any] = {
    "buyer": buyer,
    "contract": contract,
    **Offers("agent_types"),
    "population": population,
    "drifting": drifting,
}


def make_agent(given: Any, context: Company) -> Agent:
    maker, options, custom = split_type(given, AGENTS, context.inputs)
    if not custom:
        return maker(context, **validated(maker, options))
    options = with_draws(maker, options, context.rng)
    kind = getattr(maker, "kind", "")
    if kind in _SUBCLASS_MAKERS and (made := _SUBCLASS_MAKERS[kind](context, maker, options)):
        return made
    agent = require(instance_of(maker, options), Agent, "a kind of agent, such as rp.Buyer")
    model = model_of(agent)
    if not (model.goods and model.has_function) and model.own("respond") is None:
        model.given_function()
    return agent


def made_of(name: str, described: dict[str, Any]) -> set[str]:
    """Return the names of an agent and of all those that it is made of."""

    def named(given: Any) -> set[str]:
        if isinstance(given, list):
            return set().union(*map(named, given))
        if isinstance(given, str):
            return {given} | named(described[given])
        built_in = isinstance(given["type"], str) and ":" not in given["type"]
        return named(given["of"]) if built_in and "of" in given else set()

    return named(name)
