"""A twin keeps what its data contradict, and every answer repeats it."""

import warnings

import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import analysis, learners
from revpref import functions as f


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        answer = call()
    return answer, [str(warning.message) for warning in caught]


def market(rng, shape):
    prices = rng.uniform(1.5, 2.5, (120, 1))
    return rp.Observations(prices=prices, choices=shape(prices, rng.lognormal(0, 0.05, prices.shape)), kind="buyer")


FAULTS = {
    "rising": lambda prices, noise: 10 * prices * noise,
    "capped": lambda prices, noise: np.minimum(100 / prices**2 * noise, 33),
    "drifting": lambda prices, noise: 100 / prices**2 * noise * np.linspace(1, 1.6, 120)[:, None],
    "stepped": lambda prices, noise: np.where(prices < 2, 30, 15) * noise,
}


@pytest.mark.parametrize(
    ("learner", "fault", "words"),
    [
        ("Demand", "rising", "rise with their price"),
        ("Demand", "capped", "one ceiling"),
        ("Demand", "drifting", "same way for many rounds"),
        ("Demand", "stepped", "curve misses"),
        ("Surplus", "capped", "one ceiling"),
        ("Surplus", "drifting", "same way for many rounds"),
        *[(name, "rising", "less attractive") for name in ("Surplus", "Smooth", "Separable", "Regularized", "FCF")],
    ],
)
def test_a_failed_assumption_is_said_once_and_stored(learner, fault, words, rng, tmp_path):
    twin, sentences = said(lambda: getattr(learners, learner)().learn(market(rng, FAULTS[fault])))
    assert sum(words in caution for caution in twin.cautions) == sum(words in sentence for sentence in sentences) == 1
    rp.save(twin, tmp_path / "twin.json")
    assert rp.load(tmp_path / "twin.json").cautions == twin.cautions


def test_utility_notices_tastes_that_change(rng):
    prices, share = rng.uniform(1, 3, (60, 2)), np.linspace(0.2, 0.8, 60)
    seen = rp.Observations(prices=prices, choices=10 * np.c_[share, 1 - share] / prices, kind="consumer")
    with pytest.warns(rp.RevprefWarning, match="same way for many rounds"):
        assert len(learners.Utility().learn(seen).cautions) == 1


@pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
def test_data_that_fit_seldom_have_a_caution():
    shapes = [lambda prices, noise: 100 / prices**2 * noise**4, lambda prices, noise: 100 * np.exp(-prices) * noise]
    twins = [learners.Demand().learn(market(np.random.default_rng(seed), shapes[seed % 2])) for seed in range(50)]
    assert sum(bool(twin.cautions) for twin in twins) < 5


@pytest.mark.parametrize(
    "ask",
    [
        analysis.elasticities,
        analysis.effects,
        lambda twins: analysis.predict(twins, [2]),
        lambda twins: analysis.price(twins, 1),
        lambda twins: analysis.tax(twins, 0.01, baseline=2),
    ],
)
@pytest.mark.parametrize("pool", [False, True])
def test_every_answer_repeats_a_caution_once(ask, pool, rng):
    stores = [market(rng, FAULTS["capped"]) for _ in range(4)]
    tables = [pd.DataFrame({"p_a": seen.prices[:, 0], "q_a": seen.choices[:, 0]}) for seen in stores]
    table = pd.concat(tables, keys=range(4), names=["store", "week"]).reset_index()
    twins, when_learned = said(lambda: analysis.learn(table, by="store", pool=pool))
    for asked in (twins, twins["0"]):
        answer, sentences = said(lambda asked=asked: ask(asked))
        for texts in (when_learned, sentences, answer.attrs["notes"]):
            assert sum("one ceiling" in text for text in texts) == 1


def test_a_population_of_twins_keeps_their_cautions(rng):
    twin, _ = said(lambda: learners.Demand().learn(market(rng, FAULTS["rising"])))
    crowd = rp.Population([twin, rp.Buyer(f.Log([9]))])
    with pytest.warns(rp.RevprefWarning, match="rise with their price"):
        analysis.elasticities(crowd, observations=twin.observations)


def test_a_network_twin_repeats_that_it_misses_the_counts():
    roads = [("a", "b", {"latency": [1, 1]}), ("a", "b", {"latency": [2, 1]})]
    plan = rp.RoutingAgent(roads, {("a", "b"): 10})
    counts = rp.RoutingAgent(roads, {("a", "b"): 30}).observe(np.zeros((3, 2)))
    twin, sentences = said(
        lambda: learners.Latency(prior=plan, trips_spread=0).learn(
            rp.Observations(prices=counts.prices, choices=counts.choices, kind="routing", domain=plan.domain)
        )
    )
    assert any("misses the counts" in caution for caution in twin.cautions) and set(twin.cautions) <= set(sentences)
    for ask in (analysis.flows, analysis.counters, lambda twin: analysis.tolls(twin, high=2, draws=20)):
        assert sum("misses the counts" in sentence for sentence in said(lambda ask=ask: ask(twin))[1]) == 1


@pytest.mark.parametrize("wrapping", [False, True])
def test_a_users_learner_has_its_cautions_said_once(wrapping, rng):
    class Own(learners.Learner):
        def learn(self, seen):
            twin = learners.Demand().learn(seen) if wrapping else rp.Buyer(f.Log([9]))
            twin.cautions = twin.cautions or ("one ceiling",)
            return twin

    sentences = said(lambda: analysis.learn(market(rng, FAULTS["capped"]), learner=Own()))[1]
    assert sum("one ceiling" in sentence for sentence in sentences) == 1


def test_many_groups_hide_no_kind_of_caution(rng):
    kinds = ["rising", "capped", "drifting", "stepped"] * 2
    groups = {str(place): market(rng, FAULTS[fault]) for place, fault in enumerate(kinds)}
    text = " ".join(said(lambda: analysis.learn(groups))[1])
    assert all(words in text for words in ("rise with", "one ceiling", "same way", "curve misses"))
