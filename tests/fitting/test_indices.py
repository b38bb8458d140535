import itertools

import numpy as np
import pandas as pd
import pytest

from revpref.consumers import indices, repairs
from revpref.consumers.afriat import afriat_numbers
from tests.fitting.test_budgets import cycles, passes, small_cases


def test_counts_harp_and_the_money_pump_equal_brute_force():
    for prices, choices in small_cases(250, seed=1):
        costs = prices @ choices.T
        spending = np.diag(costs)
        weak, differ = costs <= spending[:, None], (choices[:, None] != choices).any(axis=2)
        reaches = np.linalg.matrix_power(weak, len(weak))
        assert indices.violation_counts(prices, choices) == (
            np.sum(weak & weak.T & differ) / 2,
            np.sum(reaches & reaches.T & differ) / 2,
            np.sum(reaches & (costs < spending[:, None]).T),
        )
        pumps = [
            1 - costs[tails, heads].sum() / spending[tails].sum()
            for tails, heads in cycles(len(costs))
            if weak[tails, heads].all() and spending[tails].any()
        ]
        assert indices.money_pump(prices, choices) == pytest.approx(max([0, *pumps]), abs=1e-12)
        if spending.all():
            means = [np.prod(costs[cycle] / spending[cycle[0]]) ** (1 / len(cycle[0])) for cycle in cycles(len(costs))]
            assert indices.harp_efficiency(prices, choices) == pytest.approx(min([1, *means]), abs=1e-12)


def test_homothetic_choices_pass_harp_and_subsistence_fails_it(rng):
    prices, budgets = rng.uniform(1, 3, (300, 3)), rng.uniform(10, 40, (300, 1))
    assert indices.harp_efficiency(prices, [0.2, 0.3, 0.5] * budgets / prices) == 1
    needy = [3, 0, 0] + [0.2, 0.3, 0.5] * (budgets - 3 * prices[:, :1]) / prices
    assert indices.harp_efficiency(prices, needy) < 1
    assert indices.violation_counts(prices, needy) == (0, 0, 0)


def test_repairs_equal_brute_force():
    for prices, choices in small_cases(120, seed=2):
        count, costs = len(prices), prices @ choices.T
        dropped = repairs.houtman_maks(prices, choices)
        subsets = [list(kept) for size in range(count + 1) for kept in itertools.combinations(range(count), size)]
        assert count - dropped.least == max(len(kept) for kept in subsets if passes(prices[kept], choices[kept]))
        assert dropped.exact
        assert passes(prices[dropped.changes == 0], choices[dropped.changes == 0])

        if count <= 5:
            levels = [{1.0, *(row[row < row[i]] / row[i])} if row[i] else {1.0} for i, row in enumerate(costs)]
            trials = sorted(itertools.product(*levels), key=sum, reverse=True)
            best = next(kept for kept in trials if passes(prices, choices, np.maximum(np.array(kept) - 1e-9, 0)))
            cut = repairs.varian(prices, choices)
            assert (cut.exact, cut.changes.sum()) == (True, pytest.approx(count - sum(best)))


@pytest.mark.parametrize("repair", [repairs.houtman_maks, repairs.varian])
def test_a_time_limit_leaves_true_bounds(repair, rng):
    prices = rng.uniform(1, 3, (35, 2))
    choices = rng.dirichlet([1, 1], 35) / prices
    exact, hurried = repair(prices, choices), repair(prices, choices, 0.0)
    assert (exact.exact, hurried.exact) == (True, False)
    assert hurried.least <= exact.least <= hurried.changes.sum() <= 2.5 * exact.least
    assert passes(prices, choices, np.maximum(1 - hurried.changes - 1e-9, 0))


def test_varian_on_lab_subjects(data):
    expected, rows = pd.read_csv(data / "expected/lab_varian.csv")[::12], pd.read_csv(data / "lab_choices.csv")
    for subject, index in expected.itertuples(index=False):
        own = rows[rows.subject == subject]
        prices, choices = (np.ascontiguousarray(own.filter(like=side)) for side in ("p_", "q_"))
        assert repairs.varian(prices, choices).changes.mean() == pytest.approx(index, abs=1e-10)


def test_afriats_numbers_hold_and_both_methods_agree(rng):
    cases = [case for case in small_cases(40, seed=3, lowest_price=1) if case[1].any(axis=1).all()]
    for noise in (0, 0.3):
        prices = rng.uniform(1, 3, (60, 3))
        cases.append((prices, rng.uniform(1, 2, (60, 1)) / prices**2 * rng.lognormal(0, noise, prices.shape)))
    for prices, choices in cases:
        graph, program = (afriat_numbers(prices, choices, solver) for solver in ("graph", "highs"))
        assert graph.levels == pytest.approx(program.levels, rel=1e-6, abs=1e-8)
        assert (graph.efficiency == 1) == passes(prices, choices)
        costs = prices @ choices.T
        excess = costs / np.diag(costs)[:, None] - graph.efficiency
        assert np.all((graph.levels - graph.levels[:, None]) / graph.multipliers[:, None] <= excess + 1e-9)
