"""Hypothesis strategies. They shrink towards few goods, few rounds and round numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from revpref.core.agents.base import Agent, model_of
from revpref.core.agents.kind import KINDS
from revpref.core.agents.quasilinear import Buyer, ContractAgent
from revpref.core.domains import Box, Polytope, Simplex
from revpref.core.functions.aggregators import CES, CobbDouglas, Leontief
from revpref.core.functions.base import Function, shapes_of
from revpref.core.functions.piecewise import LogSumExp, PiecewiseLinear
from revpref.core.functions.quadratic import Quadratic
from revpref.core.functions.separable import Log, Power
from revpref.core.observations import Observations
from revpref.support.arrays import Array, vector
from revpref.support.errors import InputError, suggest
from revpref.support.options import Shape
from revpref.support.subjects import Offers

_GRID = 1000
SEEDS = st.integers(0, 2**32 - 1)
FAMILIES: tuple[type[Function], ...] = (
    Quadratic, Log, Power, CES, CobbDouglas,
    Leontief, PiecewiseLinear, LogSumExp,
)  # fmt: skip
_QUASILINEAR = ("buyer", "contract", "routing")
"""The released default, which stays as it is when a kind is added."""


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
        steps = SEEDS.map(lambda seed: np.random.default_rng(seed).integers(0, _GRID + 1, goods) * (seed > 0))
    else:
        steps = st.lists(st.integers(0, _GRID), min_size=goods, max_size=goods).map(np.array)
    return steps.map(lambda step: np.minimum(lower + (upper - lower) * step / _GRID, upper))


@st.composite
def convex_functions(draw: st.DrawFn, goods: int | None = None, *, shape: Shape = "convex") -> Function:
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
    family = draw(st.sampled_from([family for family in FAMILIES if shape in shapes_of(family)]))
    return family.random(goods or draw(st.integers(1, 4)), seed=draw(SEEDS), shape=shape)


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


def agents(*, kinds: Sequence[str] = _QUASILINEAR) -> st.SearchStrategy[Agent]:
    """Agents of several kinds.

    Parameters
    ----------
    kinds
        Any of "buyer", "contract", "routing", "consumer" and "menu". By default, the first three.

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
    known = {"buyer": buyers, "contract": contract_agents, **Offers("strategies")}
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
        Any of "buyer", "contract", "routing", "consumer" and "menu". By default, the first three.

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
    if KINDS[agent.kind].ordinal:
        return agent.observe(posted, seed=draw(SEEDS))
    model, prices_posted = model_of(agent), np.array(posted).reshape(len(posted), agent.domain.dimension)
    return model.observations(model.respond(prices_posted), prices=prices_posted)  # Single picks of a logit are not.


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
        Any of "buyer", "contract", "routing", "consumer" and "menu". By default, the first three.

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
