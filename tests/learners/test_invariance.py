"""A twin does not depend on how the data were written down."""

import tracemalloc

import numpy as np
import pytest

import revpref as rp
from revpref import functions as f
from revpref.learners import FCF, Piecewise, Regularized, Separable, Smooth, Surplus
from revpref.support.arrays import levelled, spread
from tests.support import rms

SHOPPER = rp.Buyer(f.Log([6, 4, 5]), noise=0.03)
LEARNERS = [FCF(), Piecewise(pieces=40), Separable(), Regularized(ridges=5), Smooth(), Surplus()]


def bought(prices, choices, **more):
    return rp.Observations(prices=prices, choices=choices, kind="buyer", **more)


def test_a_constant_column_has_its_size_as_unit():
    columns = np.array([[1.99, 0, 1], [np.nextafter(1.99, 2), 0, 3]])
    assert spread(columns) == pytest.approx([1.99, 1, 1])
    assert np.ptp(levelled(columns), axis=0).tolist() == [0, 0, 2]


@pytest.mark.parametrize("decimals", [None, 2, -1])
@pytest.mark.parametrize("learner", [Separable(), Smooth(), Surplus()], ids=repr)
def test_rounding_in_a_steady_price_is_no_signal(learner, decimals, rng):
    prices = rng.uniform(1, 3, (50, 3))
    prices[:, 1] = 1.99
    choices = 1000 * SHOPPER.observe(prices, seed=0).choices
    revenue = prices * choices
    paid = (revenue if decimals is None else revenue.round(decimals)) / choices
    assert np.ptp(paid[:, 1]) > 0
    twin = learner.learn(bought(paid, choices))
    for asked in (prices, paid):
        assert rms(twin.respond(asked)[:, 1] / 1000 - (4 / 1.99 - 1)) < 0.02


@pytest.mark.parametrize("learner", [Separable(), Smooth(), Surplus()], ids=repr)
def test_a_quantity_that_never_moves_is_predicted(learner, rng):
    prices = rng.uniform(1, 3, (30, 2))
    twin = learner.learn(bought(prices, np.c_[9 - 2 * prices[:, 0], np.full(30, 2.0)]))
    assert twin.respond(prices)[:, 1] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_units_copies_and_order_change_nothing_even_with_a_good_never_bought(learner, rng):
    if isinstance(learner, Piecewise):
        prices = rng.uniform(1, 3, (30, 3))
        choices = SHOPPER.respond(prices)
    else:
        choices = SHOPPER.observe(prices := rng.uniform(1, 3, (40, 3)), seed=0).choices
    prices, choices = np.c_[prices, rng.uniform(8, 9, len(prices))], np.c_[choices, np.zeros(len(prices))]
    test, unit = rng.uniform([1.3, 1.3, 1.3, 8], [2.7, 2.7, 2.7, 9], (30, 4)), np.array([1e3, 1, 0.01, 1e4])
    plain = learner.learn(bought(prices, choices)).respond(test)
    error = rms(plain[:, :3] - SHOPPER.respond(test[:, :3]))
    assert error < 0.5 and not plain[:, 3].any()
    rescaled = learner.learn(bought(prices / unit, choices * unit)).respond(test / unit) / unit
    assert rescaled == pytest.approx(plain, abs=1e-4)
    copied = np.r_[: len(prices), : len(prices), :7]
    assert learner.learn(bought(prices[copied], choices[copied])).respond(test) == pytest.approx(plain, abs=1e-6)
    # Random starts and splits follow the order, which may move a fit by less than its own error.
    assert (
        rms(learner.learn(bought(prices[::-1, ::-1], choices[::-1, ::-1])).respond(test[:, ::-1])[:, ::-1] - plain)
        < error
    )


@pytest.mark.parametrize("learner", [Separable(), Regularized(ridges=5), Surplus()], ids=repr)
def test_units_change_nothing_on_a_polytope(learner, rng):
    def predicted(unit):
        domain = rp.Polytope([1 / unit], [5], upper=5 * unit)
        return learner.learn(bought(seen.prices / unit, seen.choices * unit, domain=domain)).respond(test / unit) / unit

    agent = rp.Buyer(SHOPPER.function, rp.Polytope([[1, 1, 1]], [5], upper=5))
    seen, test = agent.observe(rng.uniform(1, 3, (80, 3))), rng.uniform(1.3, 2.7, (20, 3))
    assert predicted(np.array([100, 1, 0.1])) == pytest.approx(predicted(np.ones(3)), abs=1e-3)
    assert rms(predicted(np.ones(3)) - agent.respond(test)) < 0.05


@pytest.mark.parametrize("link", ["all", "one", "curved"])
def test_separable_finds_a_dependence_among_many_goods(link, rng):
    x = rng.uniform(1, 2, (400, 60))
    prices = 30 - x + 0.02 * rng.normal(size=x.shape)
    Separable().learn(bought(prices, x))
    if link == "all":
        prices -= 0.1 * x.sum(axis=1, keepdims=True)
    else:
        prices[:, 17] -= x[:, 40] / 2 if link == "one" else 4 * (x[:, 40] - 1.5) ** 2
    with pytest.warns(rp.RevprefWarning, match="not separable"):
        Separable().learn(bought(prices, x))


def test_regularized_on_many_goods_stays_small_or_is_refused(rng):
    x = rng.uniform(1, 2, (5000, 128))
    seen = bought(9 - x, x)
    tracemalloc.start()
    twin = Regularized(regularization=1e-8).learn(seen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6
    assert rms(twin.gradient(x[:50]) - (9 - x[:50])) < 0.01
    with pytest.raises(rp.RevprefError, match=r"over the limit.*sgd"):
        Regularized(loss="absolute").learn(seen)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_goods_that_were_not_on_sale_are_refused_naming_demand(learner, rng):
    available = rng.uniform(size=(20, 3)) < 0.9
    prices = rng.uniform(1, 3, (20, 3))
    with pytest.raises(rp.RevprefError, match=r"not on sale\. Use Demand"):
        learner.learn(bought(prices, SHOPPER.respond(prices) * available, available=available))
