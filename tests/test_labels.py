import numpy as np
import pandas as pd
import pytest

import revpref as rp
from revpref import Observations
from revpref.principals import Bandit, Optimizing, Probe, Random

BUYER = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], [10, 10]), goods=["coffee", "tea"])


@pytest.mark.parametrize("names", [["tea", "coffee"], ["p_Tea", "p_Coffee"]])
def test_goods_are_matched_by_name(names):
    prices = pd.DataFrame([[1.0, 2.0]], columns=names)
    assert BUYER.respond(prices).tolist() == BUYER.observe(prices).choices.tolist() == [[2, 3]]
    assert BUYER.respond(prices.iloc[0]).tolist() == [2, 3]
    assert BUYER.gradient(prices).tolist() == [[2, 2]]
    assert rp.principals.Fixed(prices=prices).interact(BUYER, 1).choices.tolist() == [[2, 3]]


def test_other_labels_go_by_position_unless_a_good_is_out_of_place():
    assert BUYER.respond(pd.DataFrame([[2, 1]])).tolist() == [[2, 3]]
    with pytest.raises(rp.RevprefError, match="out of place"):
        BUYER.respond(pd.DataFrame([[1, 2]], columns=["tea", "cofee"]))


def test_held_out_rounds_are_matched_by_name(rng):
    seen = BUYER.observe(rng.uniform(1, 3, (9, 2)))
    turned = rp.Observations(
        prices=pd.DataFrame(seen.prices, columns=["p_coffee", "p_tea"]),
        choices=pd.DataFrame(seen.choices[:, ::-1], columns=["tea", "coffee"]),
        kind="buyer",
    )
    assert rp.pac.certify(BUYER, turned, epsilon=1e-9).miss_rate == 0


def test_rows_in_different_orders_are_refused():
    x = pd.Series([1.0, 2, 3])
    for call in (
        lambda: rp.fit(x, x[::-1]),
        lambda: rp.fit(x, values=x[::-1]),
        lambda: rp.Observations(prices=x, choices=x[::-1], kind="buyer"),
    ):
        with pytest.raises(rp.RevprefError, match="different orders"):
            call()


def labelled(values, order):
    return pd.Series(values, ["coffee", "tea"])[order]


class Poster(rp.principals.Principal):
    def __init__(self, order):
        self.order = order

    def post(self, history, rng):
        return labelled([2.0, 1.0], self.order)


class Answerer(rp.Buyer):
    domain, goods = BUYER.domain, BUYER.goods

    def __init__(self, order):
        self.order = order

    def respond(self, prices):
        return labelled(np.array([6, 4]) / prices - 1, self.order)

    def random_choice(self, prices, rng):
        return labelled([1.0, 2.0], self.order)


def frame(rows, order):
    return pd.DataFrame(rows, columns=["coffee", "tea"])[order]


SEEN = BUYER.observe(np.random.default_rng(0).uniform(1, 3, (12, 2)))
FCF = rp.learners.FCF()
DOORS = {
    "value": lambda order: BUYER.value(labelled([1, 5], order)),
    "mapping": lambda order: BUYER.respond(labelled([1, 2], order).to_dict()),
    "costs": lambda order: (
        Optimizing(learner=FCF, costs=labelled([1, 0.2], order), low=1, high=4).regret(BUYER, SEEN).payoffs
    ),
    "stock": lambda order: Bandit(stock_per_round=labelled([1, 9], order), low=1, high=4).regret(BUYER, SEEN).payoffs,
    "regret": lambda order: (
        Random(low=1, high=3)
        .regret(
            BUYER,
            Observations(prices=frame(SEEN.prices, order), choices=frame(SEEN.choices, order), kind="buyer"),
            costs=1,
        )
        .payoffs
    ),
    "limits": lambda order: Random(low=labelled([1, 2], order), high=3).interact(BUYER, 3, seed=0).prices,
    "probe": lambda order: Probe(high=labelled([1, 2], order)).interact(BUYER, 3, seed=0).choices,
    "post": lambda order: Poster(order).interact(BUYER, 1).prices,
    "respond": lambda order: Answerer(order).respond([2, 1]),
    "random_choice": lambda order: Answerer(order).observe([[2, 1]]).choices,
    "drift": lambda order: rp.Drifting(BUYER, rate=labelled([0.1, 0], order)).in_round(5).respond([2, 2]),
    "score": lambda order: rp.pac.score(FCF.learn(SEEN), BUYER, frame(SEEN.prices + 0.1, order)).response_rmse,
    "only prices": lambda order: FCF.learn(
        Observations(prices=frame(SEEN.prices, order), choices=frame(SEEN.choices, order).to_numpy(), kind="buyer")
    ).value(labelled([2, 1], ["coffee", "tea"])),
    "fitted": lambda order: rp.fit(
        frame(SEEN.choices, ["coffee", "tea"]), SEEN.prices, shape="concave"
    ).function.gradient(labelled([4, 0.5], order)),
    "family": lambda order: rp.Buyer(rp.functions.Log(labelled([6, 4], ["coffee", "tea"]))).respond(
        labelled([2, 1], order)
    ),
    "box": lambda order: rp.Box(labelled([0, 0], ["coffee", "tea"]), labelled([1, 5], order)).upper,
    "contains": lambda order: rp.Box(0, labelled([1, 5], ["coffee", "tea"])).contains(labelled([1, 4], order)),
    "joined": lambda order: (
        (SEEN + Observations(prices=frame(SEEN.prices, order), choices=frame(SEEN.choices, order), kind="buyer")).prices
    ),
}


@pytest.mark.parametrize("door", DOORS)
def test_no_path_reads_labels_by_position(door):
    assert DOORS[door](["tea", "coffee"]) == pytest.approx(DOORS[door](["coffee", "tea"]))


def test_a_function_built_in_another_order_than_the_goods_is_refused():
    with pytest.raises(rp.RevprefError, match="another order"):
        rp.Buyer(rp.functions.Log(labelled([6, 4], ["tea", "coffee"])), goods=["coffee", "tea"])


def test_rounds_on_different_domains_are_not_joined():
    with pytest.raises(rp.RevprefError, match="different domains"):
        SEEN + rp.Buyer(BUYER.function, rp.Box([0, 0], [5, 5]), goods=BUYER.goods).observe([[1, 1]])


def test_labels_that_name_no_good_are_read_in_order_with_a_warning():
    shopper = rp.Buyer(rp.functions.Log([6, 4]), goods=["tea", "jam"])
    with pytest.warns(rp.RevprefWarning, match="left, right do not name the goods tea, jam"):
        assert shopper.respond(pd.DataFrame({"left": [2.0], "right": [1.0]})).tolist() == [[2, 3]]
    assert shopper.respond(pd.DataFrame({"price_jam": [1.0], "price_tea": [2.0]})).tolist() == [[2, 3]]
