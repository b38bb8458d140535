"""Hypothesis strategies. They shrink towards few goods, few rounds and round numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from revpref import functions
from revpref.consumers.agent import Consumer
from revpref.core.agents.base import Agent
from revpref.core.agents.kinds import KINDS
from revpref.core.agents.quasilinear import Buyer, ContractAgent
from revpref.core.domains import Box, Polytope, Simplex
from revpref.core.functions.base import shapes_of
from revpref.core.observations import Observations
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, suggest
from revpref.support.options import Shape
from revpref.traffic.agent import RoutingAgent

_GRID = 1000
_SEEDS = st.integers(0, 2**32 - 1)
_FAMILIES: tuple[type[functions.Function], ...] = (
    functions.Quadratic, functions.Log, functions.Power, functions.CES, functions.CobbDouglas,
    functions.Leontief, functions.PiecewiseLinear, functions.LogSumExp,
)  # fmt: skip
_UTILITIES: tuple[type[functions.Function], ...] = (*_FAMILIES, functions.StoneGeary, functions.DisappointmentAversion)
_QUASILINEAR = ("buyer", "contract", "routing")


def prices(goods: int, *, low: Any = 1.0, high: Any = 3.0) -> st.SearchStrategy[Array]:
    """Price vectors on a grid of a thousand steps from ``low`` to ``high``, shrinking towards ``low``.

    Parameters
    ----------
    goods
        How many prices a vector has.
    low, high
        The range: one number, or one per good.

    Returns
    -------
    SearchStrategy
        It draws arrays of prices.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.prices(2), lambda prices: True).tolist()
    [1.0, 1.0]
    """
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
    """Functions of every built-in family that is defined for all bundles and can have this shape.

    Parameters
    ----------
    goods
        How many goods there are; by default, a few.
    shape
        "convex" or "concave".

    Returns
    -------
    SearchStrategy
        It draws members of ``revpref.functions``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.convex_functions(3), lambda function: True).dimension
    3
    """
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
    """Buyers on boxes and polytopes.

    Parameters
    ----------
    goods
        How many goods there are; by default, a few.

    Returns
    -------
    SearchStrategy
        It draws instances of ``Buyer``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.buyers(2), lambda buyer: True).kind
    'buyer'
    """
    value = draw(convex_functions(goods, shape="concave"))
    return Buyer(value, draw(_domains(value.dimension)))


@st.composite
def contract_agents(draw: st.DrawFn, goods: int | None = None) -> ContractAgent:
    """Contract agents on simplexes, boxes and polytopes.

    Parameters
    ----------
    goods
        How many goods there are; by default, a few.

    Returns
    -------
    SearchStrategy
        It draws instances of ``ContractAgent``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.contract_agents(2), lambda agent: True).kind
    'contract'
    """
    cost = draw(convex_functions(goods or draw(st.integers(2, 4))))
    on_simplex = cost.dimension > 1 and not draw(st.booleans())
    return ContractAgent(cost, Simplex(cost.dimension) if on_simplex else draw(_domains(cost.dimension)))


@st.composite
def routing_agents(draw: st.DrawFn, *, max_nodes: int = 6) -> RoutingAgent:
    """Crowds and shippers on random networks: a ring with extra links, some of them parallel.

    Parameters
    ----------
    max_nodes
        The most nodes that a network has.

    Returns
    -------
    SearchStrategy
        It draws instances of ``RoutingAgent``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.routing_agents(max_nodes=2), lambda agent: True).kind
    'routing'
    """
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


@st.composite
def consumers(draw: st.DrawFn, goods: int | None = None) -> Consumer:
    """Consumers of every built-in family, with a fixed budget or a range of them.

    Parameters
    ----------
    goods
        How many goods there are; by default, a few.

    Returns
    -------
    SearchStrategy
        It draws instances of ``Consumer``.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.consumers(2), lambda person: True).kind
    'consumer'
    """
    goods = goods or draw(st.integers(2, 4))
    family = draw(st.sampled_from(_UTILITIES))
    utility = family.random(goods, seed=draw(_SEEDS), shape="concave")
    least = draw(st.integers(1, 10))
    if isinstance(utility, functions.Quadratic):  # Such a consumer is sated somewhere, so keep it well short of there.
        return Consumer(utility, 0.4 * float(np.min(utility.linear / np.abs(utility.matrix).max(axis=1))))
    if isinstance(utility, functions.LogSumExp):  # Its curvature would sate it too.
        utility = functions.LogSumExp(utility.slopes, utility.intercepts, shape="concave")
    if isinstance(utility, functions.StoneGeary) and draw(st.booleans()):  # Affordable at prices up to 3.
        utility = functions.StoneGeary(utility.exponents, -utility.subsistence / (4 * goods))
    return Consumer(utility, [least, least * draw(st.integers(1, 3))])


def agents(*, kinds: Sequence[str] = _QUASILINEAR) -> st.SearchStrategy[Agent]:
    """Agents of several kinds.

    Parameters
    ----------
    kinds
        Any of "buyer", "contract", "routing" and "consumer". By default, those with no budget.

    Returns
    -------
    SearchStrategy
        It draws agents.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(rp.testing.agents(kinds=["consumer"]), lambda agent: True).kind
    'consumer'
    """
    known: dict[str, Any] = {
        "buyer": buyers,
        "contract": contract_agents,
        "routing": routing_agents,
        "consumer": consumers,
    }
    if isinstance(kinds, str) or not kinds or set(kinds) - set(known):
        raise InputError(f"should be a list of kinds, not {kinds!r}. {suggest('', known)}", "kinds")
    return st.one_of(*(known[kind]() for kind in kinds))


@st.composite
def rationalizable_observations(
    draw: st.DrawFn, *, min_rounds: int = 1, max_rounds: int = 12, kinds: Sequence[str] = _QUASILINEAR
) -> Observations:
    """What some rational agent chose at prices from 1 to 3.

    Parameters
    ----------
    min_rounds, max_rounds
        How many rounds there are.
    kinds
        Any of "buyer", "contract", "routing" and "consumer". By default, those with no budget.

    Returns
    -------
    SearchStrategy
        It draws ``Observations``.

    Examples
    --------
    >>> from hypothesis import find
    >>> len(find(rp.testing.rationalizable_observations(min_rounds=2), lambda seen: True))
    2
    """
    agent = draw(agents(kinds=kinds))
    posted = draw(st.lists(prices(agent.domain.dimension), min_size=min_rounds, max_size=max_rounds))
    return agent.observe(posted, seed=draw(_SEEDS) if isinstance(agent, Consumer) else None)


@st.composite
def violating_observations(
    draw: st.DrawFn, *, max_rounds: int = 12, kinds: Sequence[str] = _QUASILINEAR
) -> Observations:
    """Rationalizable observations with two rounds planted among them that no rational agent could show.

    Parameters
    ----------
    max_rounds
        The most rounds there are, if that is 3 or more.
    kinds
        Any of "buyer", "contract", "routing" and "consumer". By default, those with no budget.

    Returns
    -------
    SearchStrategy
        It draws ``Observations``.

    Examples
    --------
    >>> from hypothesis import find
    >>> len(find(rp.testing.violating_observations(), lambda seen: True))
    3
    """
    seen = draw(rationalizable_observations(max_rounds=max(max_rounds - 2, 1), kinds=kinds))
    goods = seen.prices.shape[1]
    first, good = draw(prices(goods)), draw(st.integers(0, goods - 1))
    step = np.eye(goods)[good] * draw(st.integers(1, 10)) / 10
    # A dearer good is bought more, or better-paid work is done less.
    choices = seen.choices[0] + np.outer([1, 0] if KINDS[seen.kind].price_sign > 0 else [0, 1], step)
    posted = np.array([first, first + step])
    if KINDS[seen.kind].ordinal:  # Each round buys only the good that is dearer in it.
        choices = np.array([step, np.roll(step, 1)])
        posted = first * (1 + 3 * (choices > 0))
    planted = replace(seen, prices=posted, choices=choices)
    return replace(seen + planted, domain=None)[list(draw(st.permutations(range(len(seen) + 2))))]
