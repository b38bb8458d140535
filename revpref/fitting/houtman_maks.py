"""The Houtman-Maks index: the most rounds that pass GARP together, by a MILP with cycles added as needed."""

import numpy as np
import pyomo.environ as pyo
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from revpref.fitting.budgets import TIE, cost_ratios
from revpref.numerics.modelled import ModelSolver, linear_sum
from revpref.support.arrays import Array
from revpref.support.errors import SolverError


def _violations(ratios: Array, kept: Array) -> set[frozenset[int]]:
    """Return, for each strict preference on a cycle of kept rounds, the shortest such cycle."""
    among = ratios[np.ix_(kept, kept)]
    weak = sparse.csr_array(among <= 1 + TIE)
    parts = connected_components(weak, connection="strong")[1]
    strict = np.argwhere((among < 1 - TIE) & (parts[:, None] == parts))
    if not len(strict):
        return set()
    hops, previous = shortest_path(weak, unweighted=True, return_predecessors=True)
    lengths = hops[strict[:, 1], strict[:, 0]]
    cycles = set()
    for end, start in strict[lengths <= lengths.min() + (len(kept) <= 50)]:
        cycle = [end]
        while cycle[-1] != start:
            cycle.append(previous[start, cycle[-1]])
        cycles.add(frozenset(kept[cycle].tolist()))
    return cycles


def houtman_maks(prices: Array, choices: Array) -> int:
    ratios, kept = cost_ratios(prices, choices), np.arange(len(prices))
    solver, model = ModelSolver("highs"), pyo.ConcreteModel()
    model.dropped = pyo.Var(range(len(prices)), domain=pyo.Binary, initialize=0)
    model.fewest = pyo.Objective(expr=pyo.quicksum(model.dropped.values()))
    model.cycle_broken = pyo.ConstraintList()
    known: set[frozenset[int]] = set()
    while cycles := _violations(ratios, kept):
        if cycles & known:
            raise SolverError("the solver kept a cycle of rounds that it was told to break.")
        known |= cycles
        for cycle in sorted(map(sorted, cycles)):
            model.cycle_broken.add((1, linear_sum([1] * len(cycle), [model.dropped[k] for k in cycle]), None))
        solver.solve(model)
        kept = np.flatnonzero([dropped.value < 0.5 for dropped in model.dropped.values()])
    return len(kept)
