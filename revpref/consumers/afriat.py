"""Afriat's numbers, and the learner whose utility is the lowest of one plane per observation.

With a_ij the cost ratio of bundle j in round i less the efficiency, they satisfy U_j <= U_i + L_i a_ij for j != i.
Among the solutions with L >= 1 and U at least the log of an index of real income, one has every level lowest, and
both methods here find it. That floor makes the planes nearly tangent to a smooth utility. The textbook construction,
round by round, can give numbers that grow exponentially.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from revpref.consumers.agent import CONSUMER, Consumer
from revpref.consumers.garp import TIE, budget_prices, cost_ratios, garp_and_ccei, spent
from revpref.core.agents.base import Agent
from revpref.core.agents.kind import Kind
from revpref.core.fit import check_solver
from revpref.core.functions.piecewise import Tangents
from revpref.core.learners.base import BuiltInLearner
from revpref.core.learners.cautions import add_cautions
from revpref.core.observations import Observations, on_sale
from revpref.support import limits
from revpref.support.arrays import Array
from revpref.support.compiled import entries, kernel, kernel_taking
from revpref.support.errors import SolverError
from revpref.support.options import about

_SHORTFALLS = (1e-6, 1e-4, 1e-2, 1e-1)
"""Data fail GARP at their CCEI itself, and multipliers grow without limit towards it. So the efficiency is lower by
the first of these shares that keeps them below ``_MOST_MULTIPLIER``."""
_MOST_MULTIPLIER = 1e8
_NEARLY_TIED = 1e-9
_GAIN = 1e-12
_VERIFIED = 1e-8
"""An inequality may miss by this share of a round's budget."""
_MOST_SWEEPS = 1000
_LOW_EFFICIENCY = 0.8


@dataclass(frozen=True, kw_only=True)
class Afriat(BuiltInLearner):
    """Afriat's piecewise linear utility, under which every choice of data that pass GARP is a best one.

    Data that fail get the utility under which no choice wastes more of its budget than the CCEI says.

    A twin's budget is the median one seen, and its ``diagnostics`` hold the ``ccei`` and the ``efficiency`` that its
    utility reaches.

    Parameters
    ----------
    solver
        "graph", or a Pyomo solver such as "highs". Both find the same utility levels, and both are verified.

    Examples
    --------
    >>> seen = rp.Observations(prices=[[1, 2], [2, 1]], choices=[[4, 1], [1, 6]], kind="consumer")
    >>> rp.learners.Afriat().learn(seen).respond(seen.prices, budget=[6, 8]).round(6).tolist()
    [[4.0, 1.0], [1.0, 6.0]]
    """

    solver: Annotated[str, about('"graph", or a Pyomo solver such as "highs".')] = "graph"

    _masks = ("available",)

    def _learns(self, kind: Kind) -> bool:
        return kind is CONSUMER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_solver(self.solver)

    def _learn(self, seen: Observations) -> Agent:
        limits.GROUP_ROUNDS.check(len(seen))
        budgets, choices = spent(seen), seen.choices
        # A good that was not on sale gets a price at which no amount ever bought of it was affordable.
        least = np.min(choices, axis=0, where=choices > 0, initial=np.inf)
        costs = np.where(on_sale(seen), budget_prices(seen) / budgets[:, None], 2 / np.where(least < np.inf, least, 1))
        numbers = afriat_numbers(costs, choices, self.solver)
        heights = numbers.levels + numbers.multipliers * (1 - numbers.efficiency)
        utility = Tangents(choices, numbers.multipliers[:, None] * costs, heights, shape="concave")
        twin = Consumer(utility, float(np.median(budgets)))
        twin.observations = seen
        twin.diagnostics = {"ccei": numbers.ccei, "efficiency": numbers.efficiency}
        if numbers.ccei < _LOW_EFFICIENCY:
            add_cautions(
                twin, "the choices fail GARP by a wide margin, so no utility fits them. Utility allows for noise."
            )
        return twin


@dataclass(frozen=True)
class AfriatNumbers:
    levels: Array
    multipliers: Array
    ccei: float
    efficiency: float


def afriat_numbers(prices: Array, choices: Array, solver: str = "graph") -> AfriatNumbers:
    """Solve and verify Afriat's inequalities, just below the CCEI where GARP fails. Prices and budgets are positive."""
    passes, ccei = garp_and_ccei(prices, choices)
    for shortfall in () if passes else _SHORTFALLS[:-1]:
        with suppress(SolverError):
            numbers = _solve(prices, choices, ccei, ccei * (1 - shortfall), solver)
            if numbers.multipliers.max() <= _MOST_MULTIPLIER:
                return numbers
    return _solve(prices, choices, ccei, 1.0 if passes else ccei * (1 - _SHORTFALLS[-1]), solver)


def _solve(prices: Array, choices: Array, ccei: float, efficiency: float, solver: str) -> AfriatNumbers:
    excess = cost_ratios(prices, choices)
    excess -= efficiency
    excess[np.abs(excess) <= TIE] = 0.0
    np.fill_diagonal(excess, 0.0)
    floors = _log_real_incomes(prices, choices)
    levels, multipliers = (
        _by_policy_iteration(excess, floors) if solver == "graph" else _by_pyomo(excess, floors, solver)
    )
    if not _worst_breaches(excess, levels, multipliers)[1].max() <= _VERIFIED:
        other = "highs" if solver == "graph" else "graph"
        raise SolverError(f'the numbers from "{solver}" break Afriat\'s inequalities. Try solver="{other}".')
    return AfriatNumbers(levels, multipliers, ccei, efficiency)


def _log_real_incomes(prices: Array, choices: Array) -> Array:
    """Return the multilateral Tornqvist index of each round's budget, with the poorest round at 0."""
    costs = prices / np.sum(prices * choices, axis=1, keepdims=True)
    shares, logs = costs * choices, np.log(costs)
    incomes = np.sum((shares + shares.mean(axis=0)) / 2 * (logs.mean(axis=0) - logs), axis=1)
    return incomes - incomes.min()


@kernel_taking(entries)
def _worst_breaches(excess: Array, levels: Array, multipliers: Array) -> tuple[Array, Array]:
    """For each round, return the round whose level stands highest over its plane, and by what share of its budget."""
    rounds = np.zeros(len(levels), np.int64)
    breaches = np.full(len(levels), -np.inf)
    for i in range(len(levels)):
        for j in range(len(levels)):
            breach = (levels[j] - levels[i] - 1e-13 * abs(levels[j])) / multipliers[i] - excess[i, j]
            if not breach <= breaches[i]:
                rounds[i], breaches[i] = j, breach
    return rounds, breaches


@kernel
def _lowest_level(excess: Array, levels: Array, i: int) -> tuple[float, int, int]:
    """Minimise over L >= 1 the highest of the lines U_j - L a_ij. Return that level, and the lines that set it.

    They are a falling line (or -1) and a rising one, which meet there. Each pass finds a line above their meeting.
    """
    level, multiplier, falling, rising = -np.inf, 1.0, -1, -1
    while True:
        top, highest = -1, level + _GAIN * abs(level) if rising >= 0 else -np.inf
        for j in range(len(levels)):
            if levels[j] - multiplier * excess[i, j] > highest and j != i and (rising >= 0 or excess[i, j] <= 0):
                top, highest = j, levels[j] - multiplier * excess[i, j]
        if top < 0 or top in (falling, rising):
            return level, falling, rising
        falling, rising = (top, rising) if excess[i, top] > 0 else (falling, top)
        multiplier = 1.0
        if falling >= 0:
            multiplier = max((levels[falling] - levels[rising]) / (excess[i, falling] - excess[i, rising]), 1.0)
        level = levels[rising] - multiplier * excess[i, rising]
        falling = falling if multiplier > 1 else -1


@kernel_taking(lambda excess, *_: 4 * excess.size)
def _improve(excess: Array, levels: Array, falling: Array, rising: Array) -> bool:
    switched = False
    for i in np.argsort(levels):
        level, dearer, cheaper = _lowest_level(excess, levels, i)
        if level > levels[i] + _GAIN * (1 + levels[i]):
            switched |= (dearer, cheaper) != (falling[i], rising[i])
            levels[i], falling[i], rising[i] = level, dearer, cheaper
    return switched


@kernel_taking(entries)
def _least_multipliers(excess: Array, levels: Array) -> Array:
    multipliers = np.ones(len(levels))
    for i in range(len(levels)):
        for j in range(len(levels)):
            if excess[i, j] > 0:
                gap = levels[j] - levels[i] - 2 * _GAIN * (1 + levels[j]) * (excess[i, j] < _NEARLY_TIED)
                multipliers[i] = max(multipliers[i], gap / excess[i, j])
    return multipliers


def _by_policy_iteration(excess: Array, floors: Array) -> tuple[Array, Array]:
    """Each level rests on at most two others, so a choice of those is a sparse linear system for all levels."""
    count = len(excess)
    levels, falling, rising = floors.copy(), np.full(count, -1), np.full(count, -1)
    for _ in range(_MOST_SWEEPS):
        if not _improve(excess, levels, falling, rising):
            break
        rounds = np.flatnonzero(rising >= 0)
        mixed = falling[rounds] >= 0
        saving = -excess[rounds, rising[rounds]]
        dearer = np.where(mixed, falling[rounds], rounds)
        share = np.divide(saving, saving + excess[rounds, dearer], out=np.zeros(len(rounds)), where=mixed)
        places = np.r_[rounds, rounds], np.r_[dearer, rising[rounds]]
        resting = sparse.csc_array((np.r_[share, 1 - share], places), (count, count))
        steps = floors.copy()
        steps[rounds] = np.where(mixed, 0.0, saving)
        try:
            levels = splu(sparse.eye_array(count, format="csc") - resting).solve(steps)
        except RuntimeError:  # Rounding closed a cycle of ties. The sweep's own levels stand.
            continue
    return levels, _least_multipliers(excess, levels)


def _by_pyomo(excess: Array, floors: Array, name: str) -> tuple[Array, Array]:
    """Solve the linear program, adding each round's worst broken inequality until none is left."""
    import pyomo.environ as pyo

    from revpref.numerics.modelled import ModelSolver, linear_sum

    count, solver, model = len(excess), ModelSolver(name), pyo.ConcreteModel()
    model.level = pyo.Var(range(count), bounds=lambda _, i: (float(floors[i]), None))
    model.multiplier = pyo.Var(range(count), bounds=(1, None), initialize=1.0)
    model.lowest = pyo.Objective(expr=pyo.quicksum(model.level.values()))
    model.plane_above_bundle = pyo.ConstraintList()
    known: set[tuple[int, int]] = set()
    levels, multipliers = floors, np.ones(count)
    nearest = np.argsort(np.abs(excess) + np.abs(excess.T), axis=1)[:, :5]
    new = {(i, j) for i, row in enumerate(nearest.tolist()) for j in row if i != j}
    while new:
        for i, j in sorted(new):
            variables = model.level[i], model.multiplier[i], model.level[j]
            model.plane_above_bundle.add((0, linear_sum((1, float(excess[i, j]), -1), variables), None))
        known |= new
        solver.solve(model)
        levels, multipliers = (np.array([v.value for v in part.values()]) for part in (model.level, model.multiplier))
        rounds, breaches = _worst_breaches(excess, levels, multipliers)
        new = {(int(i), int(rounds[i])) for i in np.flatnonzero(breaches > _VERIFIED / 10)} - known
    return levels, multipliers
