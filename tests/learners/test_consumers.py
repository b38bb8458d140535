from dataclasses import replace

import numpy as np
import pytest

import revpref as rp
from revpref import functions as f
from revpref.consumers.utility import pooled_consumers
from revpref.learners import Afriat, Utility
from tests.fitting.test_budgets import passes

both = pytest.mark.parametrize("learner", [Afriat(), Utility()])


def spending(seen):
    return np.sum(seen.prices * seen.choices, axis=1)


def observed(utility, rounds, rng, noise=0.0):
    return rp.Consumer(utility, [12, 30], noise=noise).observe(rng.uniform(1, 3, (rounds, utility.dimension)), seed=rng)


@pytest.mark.parametrize("solver", ["graph", "highs"])
@pytest.mark.parametrize(
    "utility", [f.CES([1, 2, 3], 0.8, 1), f.Leontief([1, 2]), f.Log([1, 30, 2]), f.CES([1, 1.2], 1, 1)]
)
def test_afriat_reproduces_every_rational_choice(solver, utility, rng):
    seen = observed(utility, 40, rng)
    twin = Afriat(solver=solver).learn(seen)
    assert twin.respond(seen.prices, spending(seen)) == pytest.approx(seen.choices)
    nearby = twin.respond(seen.prices * rng.lognormal(0, 1e-6, seen.prices.shape), spending(seen))
    assert twin.utility(nearby) == pytest.approx(twin.utility(seen.choices), abs=1e-3)
    joined = seen + twin.observe(rng.uniform(1, 3, (30, utility.dimension)))
    assert passes(joined.prices, joined.choices, 1 - 1e-9)


def test_afriat_wastes_no_more_than_the_ccei_says(rng):
    seen = observed(f.CobbDouglas([0.5, 0.5]), 40, rng, noise=0.6)
    with pytest.warns(rp.RevprefWarning, match="fail GARP by a wide margin"):
        twin = Afriat().learn(seen)
    ccei = twin.diagnostics["ccei"]
    assert passes(seen.prices, seen.choices, ccei - 1e-9) and not passes(seen.prices, seen.choices, ccei + 1e-9)
    assert twin.diagnostics["efficiency"] == pytest.approx(ccei, rel=2e-6)
    cheaper = twin.respond(seen.prices, (1 - 1e-5) * ccei * spending(seen))
    assert np.all(twin.utility(cheaper) <= twin.utility(seen.choices))


def test_afriat_takes_a_good_that_was_not_on_sale_as_unaffordable():
    seen = rp.Observations(
        prices=[[1, 0], [1, 1]], choices=[[1, 0], [0, 2]], available=[[1, 0], [1, 1]], kind="consumer"
    )
    assert Afriat().learn(seen).diagnostics["ccei"] == 1


@pytest.mark.parametrize(
    ("utility", "parameters"),
    [
        (f.CES([1, 2, 3], -1, 1), {"substitution": 0.5, "subsistence_share": 0}),
        (f.CES(np.arange(1, 13), 0.6, 1), {"substitution": 2.5}),
        (f.StoneGeary([0.2, 0.3, 0.5], [1, 2, 0.5]), {"substitution": 1}),
        (f.Log([1, 8, 3]), {"substitution": 1}),
        (f.DisappointmentAversion([0.5, 0.5], 0.7, 0.4), {"risk_aversion": 0.7, "disappointment_aversion": 0.4}),
        (f.DisappointmentAversion([0.2, 0.3, 0.5], 2, 0.7), {"risk_aversion": 2, "disappointment_aversion": 0.7}),
    ],
)
def test_utility_recovers_a_noiseless_consumer(utility, parameters, rng):
    twin = Utility().learn(observed(utility, 60, rng))
    assert {name: twin.diagnostics[name] for name in parameters} == pytest.approx(parameters, abs=1e-6)
    score = rp.pac.score(twin, rp.Consumer(utility, 40), rng.uniform(1, 3, (30, utility.dimension)))
    assert max(score.response_rmse, score.gradient_rmse) < 1e-6


@pytest.mark.parametrize(
    "utility", [f.CES([1, 2], 0.3, 1), f.StoneGeary([0.4, 0.6], [3, 0]), f.Power([1, 2, 3], [0.2, 0.5, 0.7])]
)
@pytest.mark.parametrize("noise", [0, 0.2])
def test_utilitys_twin_maximises_its_own_utility_even_far_from_the_data(utility, noise, rng):
    seen, goods = observed(utility, 80, rng, noise), utility.dimension
    twin = Utility().learn(seen)
    truth = rp.Consumer(utility).respond(seen.prices, spending(seen))
    error = np.abs(twin.respond(seen.prices, spending(seen)) - truth).mean()
    assert error < 0.03 + np.abs(seen.choices - truth).mean() / 3
    far = twin.observe(rng.lognormal(0.7, 1, (60, goods)), budget=rng.lognormal(2, 1.5, 60))
    assert passes(far.prices, far.choices, 1 - 1e-9)
    for _ in range(4):
        rivals = rng.dirichlet(np.ones(goods), 60) * spending(far)[:, None] / far.prices
        assert np.all(twin.utility(0.9 * far.choices + 0.1 * rivals) <= twin.utility(far.choices) + 1e-9)


@both
def test_units_order_and_repeats_change_nothing(learner, rng):
    seen, new = observed(f.StoneGeary([0.2, 0.3, 0.5], [1, 2, 0]), 30, rng, 0.1), rng.uniform(1.5, 2.5, (10, 3))
    units, goods, rounds = np.array([1e-4, 1, 1e5]), [2, 0, 1], np.r_[rng.permutation(30), np.arange(30)]
    changed = rp.Observations(
        prices=(100 * seen.prices / units)[rounds][:, goods],
        choices=(seen.choices * units)[rounds][:, goods],
        kind="consumer",
    )
    found = learner.learn(changed).respond((100 * new / units)[:, goods]) / units[goods]
    assert found == pytest.approx(learner.learn(seen).respond(new)[:, goods], abs=1e-3)


def test_a_good_never_bought_and_a_constant_price_change_little(rng):
    seen = observed(f.CES([1, 2], 0.5, 1), 20, rng, 0.1)
    wider = rp.Observations(
        prices=np.c_[seen.prices, np.full(20, 1.99)], choices=np.c_[seen.choices, np.zeros(20)], kind="consumer"
    )
    twin = Utility().learn(wider)
    assert twin.respond([1, 2, 1.99]) == pytest.approx([*Utility().learn(seen).respond([1, 2]), 0])
    assert rp.pac.score(twin, twin, wider.prices).response_rmse < 1e-9
    only = replace(seen, choices=seen.choices * [1, 0])
    assert Utility().learn(only).respond([2, 1], budget=6) == pytest.approx([3, 0])


def test_pooling_helps_subjects_with_few_rounds(rng):
    truths = {str(k): f.CES(np.array([1, 3, 2]) * rng.lognormal(0, 0.05, 3), 0.4, 1) for k in range(40)}
    groups = {name: observed(truth, 3 + int(name) % 2, rng, 0.3) for name, truth in truths.items()}
    prices = rng.uniform(1, 3, (20, 3))

    def error(twins):
        return np.mean([np.abs(twins[k].respond(prices, 1) - rp.Consumer(truths[k]).respond(prices)) for k in twins])

    assert error(pooled_consumers(groups)) < 0.6 * error(
        {name: Utility().learn(groups[name]) for name in list(groups)[:15]}
    )


@both
@pytest.mark.parametrize(
    ("prices", "choices", "cause"),
    [([1, 0], [1, 1], "free good"), ([1, 1], [0, 0], "spends nothing"), ([1, 1], [3, -1], "0 or more")],
)
def test_what_no_budget_shows_is_refused(learner, prices, choices, cause):
    with pytest.raises(rp.RevprefError, match=f"row 1.*{cause}"):
        learner.learn(rp.Observations(prices=[[1, 2], prices], choices=[[1, 1], choices], kind="consumer"))


def test_a_buyers_learner_names_the_consumers(rng):
    with pytest.raises(rp.RevprefError, match="Utility or Afriat"):
        rp.learners.Smooth().learn(observed(f.Log([1, 2]), 5, rng))
