"""Making a scenario's agents, including those made of others."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from revpref.core.agents.base import Agent, model_of
from revpref.core.agents.derived import At, Drifting, Rate, Shift
from revpref.core.agents.mixtures import Population, shares
from revpref.scenario.agent_specs import buyer, consumer, contract, with_draws
from revpref.scenario.components import Context, instance_of, require, split_type
from revpref.support import limits
from revpref.support.errors import InputError, suggest
from revpref.support.options import Numbers, Whole, about, under, validated
from revpref.traffic.agent import RoutingAgent
from revpref.traffic.scenario import plan, routing

Member = str | dict[str, Any]


@dataclass(frozen=True)
class Company(Context):
    """A context that also knows the other agents' descriptions."""

    described: dict[str, Any]
    stream: Callable[..., np.random.Generator]
    inside: tuple[str, ...]
    """The names of the agents that are being made, outermost first."""

    def member(self, given: Member, *, afresh: bool = False) -> Agent:
        """Make an agent as its own entry describes it, or ``afresh``, with new draws."""
        if not isinstance(given, str):
            return make_agent(given, self)
        if given not in self.described:
            raise InputError(f'there is no agent "{given}". {suggest(given, self.described)}')
        if given in self.inside:
            raise InputError(f'"{given}" would be made of itself.')
        rng = self.rng if afresh else self.stream("agents", given)
        return make_agent(self.described[given], replace(self, rng=rng, inside=(*self.inside, given)))


def population(
    context: Company,
    of: Annotated[list[Member] | Member, about("The members: other agents' names, or their descriptions.")],
    weights: Annotated[Numbers | None, about("How often each is drawn, in proportion; by default equally.")] = None,
    members: Annotated[Whole, about("Make this many of each, with their ranges drawn afresh.", ge=1)] = 1,
) -> Agent:
    """Agents of one kind, of whom one is drawn afresh in each round."""
    listed = of if isinstance(of, list) else [of]
    limits.MEMBERS.check(len(listed) * members, "members")
    agents = []
    for place, given in enumerate(listed):
        with under("of", *[place] * isinstance(of, list)):
            agents += [context.member(given, afresh=members > 1) for _ in range(members)]
    each = np.repeat(shares(weights, len(listed)), members) if listed else None
    try:
        return Population(agents, each)
    except InputError as error:
        raise InputError(error.message, "of") from None


def drifting(
    context: Company,
    of: Annotated[Member, about("The buyer or contract agent as it starts: its name, or its description.")],
    rate: Rate = 0.0,
    shift: Shift = 0.0,
    at: At = None,
) -> Agent:
    """An agent whose tastes drift steadily, shift once, or both."""
    with under("of"):
        agent = context.member(of)
    return Drifting(agent, rate=rate, shift=shift, at=at)


AGENTS: dict[str, Any] = {
    "buyer": buyer,
    "routing": routing,
    "plan": plan,
    "contract": contract,
    "consumer": consumer,
    "population": population,
    "drifting": drifting,
}


def make_agent(given: Any, context: Company) -> Agent:
    maker, options, custom = split_type(given, AGENTS, context.inputs)
    if not custom:
        return maker(context, **validated(maker, options))
    options = with_draws(maker, options, context.rng)
    if issubclass(maker, RoutingAgent) and "network" in options:
        return _own_routing_agent(maker, options, context)
    agent = require(instance_of(maker, options), Agent, "rp.Buyer, rp.Consumer, rp.ContractAgent or rp.RoutingAgent")
    model = model_of(agent)
    if not (model.goods and model.has_function) and model.own("respond") is None:
        model.given_function()
    return agent


def _own_routing_agent(maker: type, options: dict[str, Any], context: Company) -> Agent:
    own = {key: options.pop(key) for key in list(options) if key not in routing.__annotations__}
    checked, parameters = validated(routing, options), inspect.signature(maker).parameters
    # A subclass may have defaults of its own, so a key counts even where it gives the built-in one.
    given = {key: checked[key] for key in ("behaviour", "gap", "noise") if key in checked}
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    taken = {key: value for key, value in given.items() if takes_any or key in parameters}
    agent = routing(context, **checked, custom=(maker, own | taken))
    if ignored := [key for key in given.keys() - taken.keys() if getattr(agent, key) != given[key]]:
        raise InputError(f"{maker.__name__} sets this itself. Let its constructor take it, or remove it.", min(ignored))
    return agent


def made_of(name: str, described: dict[str, Any]) -> set[str]:
    """Return the names of an agent and of all those that it is made of."""

    def named(given: Any) -> set[str]:
        if isinstance(given, list):
            return set().union(*map(named, given))
        if isinstance(given, str):
            return {given} | named(described[given])
        return named(given["of"]) if str(given["type"]).lower() in ("population", "drifting", "plan") else set()

    return named(name)
