"""Hypothesis strategies. They shrink towards few goods, few rounds and round numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from revpref import functions
from revpref.agents import Agent, Buyer, ContractAgent, RoutingAgent
from revpref.agents.kinds import KINDS
from revpref.domains import Box, Polytope, Simplex
from revpref.functions.base import shapes_of
from revpref.observations import Observations
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError
from revpref.support.options import Shape

_GRID = 1000
_SEEDS = st.integers(0, 2**32 - 1)
_FAMILIES: tuple[type[functions.Function], ...] = (
    functions.Quadratic, functions.Log, functions.Power, functions.CES, functions.CobbDouglas,
    functions.Leontief, functions.PiecewiseLinear, functions.LogSumExp,
)  # fmt: skip


def prices(goods: int, *, low: Any = 1.0, high: Any = 3.0) -> st.SearchStrategy[Array]:
    """Price vectors on a grid of a thousand steps from ``low`` to ``high``, shrinking towards ``low``."""
    lower, upper = vector("low", low, goods), vector("high", high, goods)
    if np.any(lower > upper):
        raise InputError("is below low. Swap them.", "high")
    # Hypothesis has no room to draw a large network link by link.
    if goods > 200:
        steps = _SEEDS.map(lambda seed: np.random.default_rng(seed).integers(0, _GRID + 1, goods) * (seed > 0))
    else:
        steps = st.lists(st.integers(0, _GRID), min_size=goods, max_size=goods).map(np.array)
    return steps.map(lambda step: np.minimum(lower + (upper - lower) * step / _GRID, upper))


@st.composite
def convex_functions(draw: st.DrawFn, goods: int | None = None, *, shape: Shape = "convex") -> functions.Function:
    """Functions of every built-in family that can have this shape."""
    family = draw(st.sampled_from([family for family in _FAMILIES if shape in shapes_of(family)]))
    return family.random(goods or draw(st.integers(1, 4)), seed=draw(_SEEDS), shape=shape)


@st.composite
def _domains(draw: st.DrawFn, goods: int) -> Box | Polytope:
    upper = np.array(draw(st.lists(st.integers(1, 10), min_size=goods, max_size=goods)), float)
    if draw(st.booleans()):
        return Polytope([1 / upper], [draw(st.integers(1, goods)) - 0.25], upper=upper)
    return Box(np.zeros(goods), upper)


@st.composite
def buyers(draw: st.DrawFn, goods: int | None = None) -> Buyer:
    """Buyers on boxes and polytopes."""
    value = draw(convex_functions(goods, shape="concave"))
    return Buyer(value, draw(_domains(value.dimension)))


@st.composite
def contract_agents(draw: st.DrawFn, goods: int | None = None) -> ContractAgent:
    """Contract agents on simplexes, boxes and polytopes."""
    cost = draw(convex_functions(goods or draw(st.integers(2, 4))))
    on_simplex = cost.dimension > 1 and not draw(st.booleans())
    return ContractAgent(cost, Simplex(cost.dimension) if on_simplex else draw(_domains(cost.dimension)))


@st.composite
def routing_agents(draw: st.DrawFn, *, max_nodes: int = 6) -> RoutingAgent:
    """Crowds and shippers on random networks: a ring with extra links, some of them parallel."""
    count = draw(st.integers(2, max_nodes))
    pairs = st.tuples(st.integers(0, count - 1), st.integers(1, count - 1)).map(
        lambda pair: (pair[0], sum(pair) % count)
    )
    ends = [(node, (node + 1) % count) for node in range(count)] + draw(st.lists(pairs, min_size=1, max_size=2 * count))
    latencies: st.SearchStrategy[dict[str, Any]] = st.one_of(
        st.fixed_dictionaries({"latency": st.tuples(st.integers(0, 5), st.integers(1, 3), st.integers(0, 1))}),
        st.fixed_dictionaries({"free_flow_time": st.integers(1, 5), "capacity": st.integers(1, 5)}),
    )
    demand = draw(st.dictionaries(pairs, st.integers(1, 6), min_size=1, max_size=4))
    behaviour: Any = draw(st.sampled_from(["selfish", "shipper"]))
    return RoutingAgent([(*link, draw(latencies)) for link in ends], demand, behaviour=behaviour)


def agents() -> st.SearchStrategy[Agent]:
    """Agents of every kind."""
    return st.one_of(buyers(), contract_agents(), routing_agents())


@st.composite
def rationalizable_observations(draw: st.DrawFn, *, min_rounds: int = 1, max_rounds: int = 12) -> Observations:
    """What some rational agent chose at prices from 1 to 3."""
    agent = draw(agents())
    return agent.observe(draw(st.lists(prices(agent.domain.dimension), min_size=min_rounds, max_size=max_rounds)))


@st.composite
def violating_observations(draw: st.DrawFn, *, max_rounds: int = 12) -> Observations:
    """Rationalizable observations with two rounds planted among them that no rational agent could show."""
    seen = draw(rationalizable_observations(max_rounds=max(max_rounds - 2, 1)))
    goods = seen.prices.shape[1]
    first, good = draw(prices(goods)), draw(st.integers(0, goods - 1))
    step = np.eye(goods)[good] * draw(st.integers(1, 10)) / 10
    # A dearer good is bought more, or better-paid work is done less.
    choices = seen.choices[0] + np.outer([1, 0] if KINDS[seen.kind].price_sign > 0 else [0, 1], step)
    planted = replace(seen, prices=np.array([first, first + step]), choices=choices)
    return replace(seen + planted, domain=None)[list(draw(st.permutations(range(len(seen) + 2))))]
