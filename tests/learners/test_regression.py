"""Any regressor as a learner."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

import revpref as rp
from revpref import functions as f
from revpref.learners import Regression

SEEN = rp.principals.Random(low=1, high=3).interact(rp.Buyer(f.Log([9, 6]), noise=0.1), 60, seed=0)
STUDY = """
agents: {shopper: {type: buyer, value: {type: quadratic, matrix: [1, 1], linear: [6, 5]}}}
principals: {store: {type: random, low: 1, high: 3}}
learners: {line: {type: regression, estimator: %s}}
rounds: 20
score: {after: [2, 20], test_size: 20}
"""


def test_the_twin_predicts_as_the_regressor_does_and_leaves_it_unfitted():
    twin = Regression(estimator := SVR(C=3)).learn(SEEN)
    assert twin.respond(SEEN.prices)[:, 1] == pytest.approx(
        SVR(C=3).fit(SEEN.prices, SEEN.choices[:, 1]).predict(SEEN.prices)
    )
    assert not hasattr(estimator, "support_")


def test_a_random_regressor_repeats():
    one, other = (Regression(RandomForestRegressor(3)).learn(SEEN).respond([2, 2]) for _ in range(2))
    assert one.tolist() == other.tolist()


def test_a_scenario_names_a_regressor(write):
    scores = rp.run(write("study.yaml", STUDY % '"sklearn.linear_model:LinearRegression"')).scores
    assert scores.query("metric == 'response_rmse'")["value"].iloc[-1] < 1e-9
    with pytest.warns(rp.RevprefWarning, match="no score after round 2: KNeighborsRegressor failed"):
        rp.run(write("study.yaml", STUDY % '{type: "sklearn.neighbors:KNeighborsRegressor", n_neighbors: 3}'))
    with pytest.raises(ValueError, match=r"study.yaml:4: .*should name a class"):
        rp.run(write("study.yaml", STUDY % "ridge"))


def test_a_seller_may_consult_it():
    shopper = rp.Buyer(f.Quadratic([1], [7], shape="concave"), noise=0.02)
    seller = rp.principals.Optimizing(learner=Regression(LinearRegression()), costs=1, low=1, high=6)
    assert seller.interact(shopper, 30, seed=0).prices[-1] == pytest.approx([4], rel=0.03)


def test_what_it_cannot_do_is_named(here, revpref):
    twin = Regression(LinearRegression()).learn(SEEN)
    with pytest.raises(ValueError, match="only responds"):
        twin.gradient([1, 1])
    with pytest.raises(ValueError, match="cannot be s"):
        rp.save(twin, "twin.json")
    with pytest.raises(ValueError, match="object with fit and predict"):
        Regression(LinearRegression)
    np.savetxt("sales.csv", np.c_[SEEN.prices, SEEN.choices], delimiter=",", header="p_a,p_b,q_a,q_b", comments="")
    result = revpref("learn", "sales.csv", "--learner", "regression")
    assert result.exit_code == 2 and "estimator" in result.stderr
