import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from revpref.consumers import garp


def small_cases(count, seed=0, lowest_price=0):
    """Small whole numbers, so that ties, repeats, free goods and empty bundles are common."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = rng.integers(1, 7), rng.integers(2, 4)
        prices, choices = rng.integers(lowest_price, 4, shape), rng.integers(0, 4, shape)
        if not lowest_price:
            prices[rng.random(len(prices)) < 0.15] = 0
        yield prices.astype(float), choices.astype(float)


def cycles(count):
    for size in range(2, count + 1):
        for cycle in itertools.permutations(range(count), size):
            if cycle[0] == min(cycle):
                yield np.array(cycle), np.roll(cycle, -1)


def passes(prices, choices, efficiency=1.0):
    """GARP from its definition, by transitive closure."""
    costs = prices @ choices.T
    budget = (efficiency * np.diag(costs))[:, None]
    reaches = costs <= budget
    for k in range(len(costs)):
        reaches |= reaches[:, [k]] & reaches[k]
    return not (reaches & (costs < budget).T).any()


def test_garp_ccei_and_the_violating_rounds_follow_the_definition():
    for prices, choices in small_cases(600):
        verdict, ccei = garp.garp_and_ccei(prices, choices)
        assert verdict == passes(prices, choices)
        assert passes(prices, choices, max(ccei - 1e-9, 0))
        assert ccei == 1 or not passes(prices, choices, ccei + 1e-9)
        rounds = garp.violating_rounds(prices, choices)
        assert passes(prices[rounds], choices[rounds]) == verdict == (len(rounds) == 0)
        assert verdict or garp.garp_and_ccei(prices[rounds], choices[rounds])[1] == ccei


def test_a_free_round_reveals_its_choice_at_every_efficiency():
    prices, choices = np.array([[0.0, 0], [1, 1]]), np.array([[1.0, 0], [2, 2]])
    assert garp.garp_and_ccei(prices, choices) == (False, 0.25)


def test_a_bundle_with_a_good_not_on_sale_is_unaffordable():
    prices, choices = np.array([[1, np.inf], [1, 1]]), np.array([[1.0, 0], [0, 2]])
    assert garp.garp_and_ccei(prices, choices) == (True, 1)


@pytest.mark.parametrize("density", [0.02, 0.04, 0.2])
def test_components_equal_scipys(density, rng):
    ratios = rng.random((60, 60))
    ours, theirs = garp.components(ratios, density), connected_components(ratios < density, connection="strong")[1]
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    assert not ((ratios < density) & (ours[:, None] < ours)).any()
