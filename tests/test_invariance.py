"""No answer depends on how the data were written down. Every public learner, principal and analysis is tried.

Learners and principals join by being exported. An analysis function needs a line in ``ANALYSES``.
"""

import copy
import functools
import inspect
import pickle
import tempfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import revpref as rp
from revpref import analysis
from revpref import functions as f
from revpref.core.learners.base import learns
from tests.support import rms

pytestmark = pytest.mark.filterwarnings("ignore::revpref.RevprefWarning")
ROUNDS, WEIGHTS, COSTS = 24, np.array([9.0, 6, 7]), np.array([1.0, 0.8, 0.9])


@dataclass(frozen=True)
class Writing:
    """One way to write the same data: a unit per good, the order of goods and rounds, and names."""

    units: tuple = (1, 1, 1)
    order: tuple = (0, 1, 2)
    shuffled: bool = False
    repeated: bool = False
    names: tuple = ("a", "b", "c")
    rounding: float = 0.0

    @property
    def goods(self):
        return [self.names[good] for good in self.order]

    def quantities(self, x):
        return (x * np.array(self.units))[..., self.order]

    def prices(self, p):
        return (p / np.array(self.units))[..., self.order]

    def plain_quantities(self, x):
        return np.reshape(x, (-1, 3))[:, np.argsort(self.order)] / self.units

    def plain_prices(self, p):
        return np.reshape(p, (-1, 3))[:, np.argsort(self.order)] * self.units

    def labelled(self, prices):
        return pd.Series(prices / np.array(self.units), self.names)

    def seen(self, oddity, kind="buyer", in_time=False):
        prices, choices = rounds_of(oddity, kind)
        prices = prices * (1 + self.rounding * np.sin(np.arange(ROUNDS))[:, None])
        rows = np.tile(np.arange(ROUNDS), 1 + (self.repeated and not in_time))
        rows = np.random.default_rng(0).permutation(rows) if self.shuffled and not in_time else rows
        return rp.Observations(
            prices=self.prices(prices[rows]), choices=self.quantities(choices[rows]), kind=kind, goods=self.goods
        )

    def table(self, oddity, kind="buyer", in_time=False):
        seen = self.seen(oddity, kind, in_time)
        columns = [f"{prefix}_{good}" for prefix in "pq" for good in self.goods]
        table = pd.DataFrame(np.hstack([seen.prices, seen.choices]), columns=columns).assign(week=range(len(seen)))
        return table.sample(frac=1, random_state=0) if self.shuffled else table

    def twin(self, oddity):
        return rp.learners.Demand().learn(self.seen(oddity, in_time=True))


def rounds_of(oddity, kind="buyer"):
    """The last good may have a constant price, or never be bought."""
    rng = np.random.default_rng(1)
    prices = rng.uniform(1.5, 3.5, (ROUNDS, 3))
    prices[:, 2] = {"constant": 1.99, "never bought": prices[:, 2] + 60}.get(oddity, prices[:, 2])
    agent = rp.Consumer(f.Log(WEIGHTS), budget=14) if kind == "consumer" else rp.Buyer(f.Log(WEIGHTS))
    return prices, agent.respond(prices) * rng.lognormal(0, 0.04 * (kind == "buyer"), prices.shape)


def new_prices(oddity):
    prices = rounds_of(oddity)[0]
    return (prices[:6] + prices[6:12] + prices[12:18]) / 3


PLAIN = Writing()
EVERYTHING = Writing((1e3, 0.01, 1e4), (2, 0, 1), True, True, ("NA", "007", "Crème"), 4e-16)
ODDITIES = st.sampled_from([None, "constant", "never bought"])
WRITINGS = st.builds(
    Writing,
    units=st.tuples(*[st.sampled_from([1, 1e-3, 2.2, 1e3])] * 3),
    order=st.permutations(range(3)).map(tuple),
    shuffled=st.booleans(),
    repeated=st.booleans(),
    names=st.sampled_from([PLAIN.names, ("3", "1", "2"), ("tea", "Jam", "=1+1")]),
    rounding=st.sampled_from([0, 4e-16]),
)


def over_writings(test):
    for oddity in ("constant", "never bought"):
        test = example(writing=EVERYTHING, oddity=oddity)(test)
    return settings(max_examples=3)(given(writing=WRITINGS, oddity=ODDITIES)(test))


def exported(module, base):
    things = [getattr(module, name) for name in module.__all__]
    return [thing for thing in things if issubclass(thing, base) and thing is not base]


# At its default tolerance, scikit-learn's own fit drops a price whose unit is a millionth of another's.
OPTIONS = {"Piecewise": {"pieces": ROUNDS}, "Regression": {"estimator": LinearRegression(tol=1e-12)}}
LEARNERS = [
    kind(**OPTIONS.get(kind.__name__, {}))
    for kind in exported(rp.learners, rp.learners.Learner)
    if kind is not rp.learners.Logit  # A pick has no unit of quantity; tests/menus varies how picks are written.
]


@pytest.mark.parametrize(
    "learner", [one for one in LEARNERS if learns(one, "buyer") or learns(one, "consumer")], ids=repr
)
@over_writings
def test_learners(learner, writing, oddity):
    kind, asked = "buyer" if learns(learner, "buyer") else "consumer", new_prices(oddity)
    in_time = hasattr(learner, "half_life")  # Recent rounds count for more, so their order is data.
    twins = [learner.learn(one.seen(oddity, kind, in_time)) for one in (PLAIN, writing)]
    plain = twins[0].respond(asked)
    labelled = pd.DataFrame(asked / writing.units, columns=writing.names)
    for twin in (twins[1], pickle.loads(pickle.dumps(twins[1])), copy.deepcopy(twins[1])):
        found = writing.plain_quantities(twin.respond(labelled))
        # Random starts and splits follow the order, which may move a fit by less than the noise.
        reordered = writing.shuffled or writing.order != PLAIN.order
        tied = oddity == "constant" and isinstance(learner, rp.learners.FCF)  # Its planes are level in that good.
        assert rms(found - plain) < (0.04 if reordered or tied else 0.002) * rms(plain)
        assert oddity != "never bought" or found[:, 2].max() < 0.02


@pytest.mark.parametrize("learner", [one for one in LEARNERS if learns(one, "routing")], ids=repr)
@settings(max_examples=2)
@given(writing=WRITINGS)
def test_learners_of_traffic(learner, writing):
    """Links share one unit of flow and one of time."""

    def predicted(one):
        (flow, time, _), tolls = one.units, np.random.default_rng(0).uniform(0, 1, (ROUNDS + 4, 3))[:, one.order]
        links = [(*one.names[:2], {"latency": [time * (1 + k / 2), time / flow * (3 - k)]}) for k in one.order]
        city, rows = rp.RoutingAgent(links, {one.names[:2]: 6 * flow}), np.tile(np.arange(ROUNDS), 1 + one.repeated)
        twin = learner.learn(city.observe(time * tolls[rows[:: 1 - 2 * one.shuffled]]))
        return pickle.loads(pickle.dumps(twin)).respond(time * tolls[ROUNDS:])[:, np.argsort(one.order)] / flow

    assert predicted(writing) == pytest.approx(predicted(PLAIN), rel=0.005)


@pytest.mark.parametrize("kind", exported(rp.principals, rp.principals.Principal), ids=lambda kind: kind.__name__)
@over_writings
def test_principals(kind, writing, oddity):
    low, high = np.array([1.5, 1.5, {"constant": 1.99, "never bought": 60}.get(oddity, 1.5)]), np.array([4, 4, 4.0])
    high[2] = {"constant": 1.99, "never bought": 70}.get(oddity, 4)

    def played(one):
        value = f.Quadratic(
            one.prices(one.prices(np.ones(3))[np.argsort(one.order)]), one.prices(WEIGHTS), shape="concave"
        )
        buyer = rp.Buyer(value, rp.Box(0, one.quantities(np.full(3, 20.0))), goods=one.goods)
        options = {"low": one.labelled(low), "high": one.labelled(high), "costs": one.labelled(COSTS), "explore": 6}
        options |= {"learner": rp.learners.Separable(), "prices": pd.DataFrame([one.labelled(low)])}
        taken = {} if kind is rp.principals.Probe else options.keys() & inspect.signature(kind).parameters
        principal = kind(**{key: options[key] for key in taken})
        seen = principal.interact(buyer, 12, seed=0)
        regret = principal.regret(buyer, seen, **{key: options[key] for key in ("costs", "low", "high")})
        return regret.best_payoff, one.plain_prices(seen.prices)

    # Random draws go to the goods in order, so only the best payoff can be compared across orders.
    in_order = Writing(writing.units, names=writing.names)
    (best, posted), (_, rescaled), (reordered, _) = map(played, (PLAIN, in_order, writing))
    assert rescaled == pytest.approx(posted, rel=0.01)
    assert reordered == pytest.approx(best, rel=1e-6)


def by_good(one, table, prices=(), quantities=(), money=()):
    """Return a long table's figures in plain units, in the plain order of goods."""
    assert list(table["good"][:3]) == one.goods
    parts = [one.plain_prices(table[name]) for name in prices] + [
        one.plain_quantities(table[name]) for name in quantities
    ]
    return np.hstack(parts + [np.reshape(table[name], (-1, 3))[:, np.argsort(one.order)] for name in money])


def asked(one, oddity):
    return pd.DataFrame(new_prices(oddity)[:2] / one.units, columns=one.names)


def roads(one):
    """Three parallel roads in the writing's order, which share one unit of flow and one of time."""
    flow, time, _ = one.units
    links = [(*one.names[:2], {"latency": [time * (1 + k / 2), time / flow * (3 - k)]}) for k in one.order]
    return rp.RoutingAgent(links, {one.names[:2]: 6 * flow})


def by_road(one, values, unit):
    return np.asarray(values)[np.argsort(one.order)] / one.units[unit]


@functools.cache
def calibrated(one, counted=(True, True, True)):
    counts, mask = np.array([[1.2, 1.7, 3.1], [1.22, 1.66, 3.1]])[:, one.order], np.array(counted)[list(one.order)]
    seen = rp.Observations(
        prices=0 * counts, choices=counts * one.units[0], kind="routing", domain=roads(one).domain, counted=mask
    )
    return analysis.calibrate(roads(one), seen, holdout=0, noise=0.02).twin


def network_from_files(one):
    with tempfile.TemporaryDirectory() as folder:
        ends, (flow, time, _) = {"from": one.names[0], "to": one.names[1]}, one.units
        terms = {"latency_0": time * np.array(one.order), "latency_1": time / flow}
        pd.DataFrame(ends | terms).to_csv(f"{folder}/links.csv", index=False)
        pd.DataFrame([ends | {"trips": 6 * flow}]).to_csv(f"{folder}/trips.csv", index=False)
        return analysis.read_network(f"{folder}/links.csv", f"{folder}/trips.csv")


def contracted(one):
    """The outcomes share one unit of money."""
    chances = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.3, 0.6]])[:, one.order]
    worker = rp.ContractAgent.from_menu(np.array([0, 0.3, 1]) * one.units[0], chances, goods=one.goods)
    best = analysis.contract(worker, pd.Series([0, 4, 10], one.names) * one.units[0])
    return by_road(one, best.payments, 0)


RANGE = ["quantity_lower", "quantity_upper"]
ANALYSES = {
    "contract": lambda one, odd: contracted(one),
    "read_network": lambda one, odd: by_road(one, network_from_files(one).respond(np.zeros(3)), 0),
    "calibrate": lambda one, odd: by_road(one, calibrated(one).respond(np.zeros(3)), 0),
    "flows": lambda one, odd: by_road(
        one, analysis.flows(roads(one), np.multiply(one.order, one.units[1])).links["flow"], 0
    ),
    "tolls": lambda one, odd: by_road(one, analysis.tolls(roads(one), high=9 * one.units[1]).links["change"], 0),
    "counters": lambda one, odd: (
        analysis.counters(calibrated(one, (True, True, False)), draws=20)["flow"] / one.units[0]
    ),
    "read": lambda one, odd: one.plain_prices(analysis.read(one.table(odd, in_time=True), round="week")[""].prices),
    "audit": lambda one, odd: analysis.audit(one.table(odd))[["slack", "slack_share", "ccei"]],
    "garp": lambda one, odd: analysis.garp(one.table(odd))[["garp", "ccei"]],
    "holdout": lambda one, odd: analysis.holdout(
        Writing(order=one.order, shuffled=one.shuffled, names=one.names).table(odd, in_time=True), round="week"
    )["error"],
    "bounds": lambda one, odd: by_good(one, analysis.bounds(one.seen(odd), asked(one, odd)), quantities=RANGE),
    "predict": lambda one, odd: by_good(
        one, analysis.predict(one.twin(odd), asked(one, odd)), quantities=["quantity"], money=["extrapolated"]
    ),
    "price": lambda one, odd: by_good(one, analysis.price(one.twin(odd), one.labelled(COSTS)), money=["profit"]),
    "learn": lambda one, odd: one.plain_quantities(
        analysis.learn(one.table(odd, in_time=True), round="week", last_prices=True)[""].respond(asked(one, odd))
    ),
    "elasticities": lambda one, odd: (
        analysis.elasticities(one.twin(odd))
        .set_index(["good", "price_of"])
        .loc[[(good, other) for good in one.names for other in one.names]]
    ),
    "effects": lambda one, odd: (
        analysis.effects(analysis.learn(one.table(odd, in_time=True), round="week", trend=True))
        .set_index("good")
        .reindex(one.names)[["estimate", "lower", "upper"]]
    ),
    "tax": lambda one, odd: by_good(
        one, analysis.tax(one.twin(odd), 0.1), quantities=RANGE, money=["revenue", "deadweight_loss_upper"]
    ),
    "budget_bounds": lambda one, odd: by_good(
        one, analysis.budget_bounds(one.seen(odd, "consumer"), asked(one, odd), budget=14), quantities=RANGE
    ),
    "money_metric": lambda one, odd: np.unique(
        analysis.money_metric(one.seen(odd, "consumer"), asked(one, odd).iloc[0])[["lower", "upper"]].round(5), axis=0
    ),
}


@functools.cache
def analysed(name, one, oddity):
    return np.asarray(ANALYSES[name](one, oddity), float)


@pytest.mark.parametrize("name", analysis.__all__)
@over_writings
def test_analyses(name, writing, oddity):
    found, plain = (analysed(name, one, oddity) for one in (writing, PLAIN))
    assert found == pytest.approx(plain, rel=2e-3, abs=1e-3, nan_ok=True)
