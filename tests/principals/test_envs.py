"""The environments pass their libraries' checkers, and play the same rounds as the loop."""

import pickle
import sys

import numpy as np
import pytest

import revpref as rp
from revpref import functions as f

check_env = pytest.importorskip("gymnasium.utils.env_checker").check_env
zoo = pytest.importorskip("pettingzoo.test")
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized", "ignore::DeprecationWarning")
SHOPPER = rp.Buyer(f.Log([9, 4]), goods=["a", "b"], noise=0.2)
TOWN = rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25)
DUOPOLY = {"owns": {"left": ["a"], "right": "b"}, "costs": 1, "low": 1, "high": 3}


@pytest.mark.parametrize("levels", [None, 4])
@pytest.mark.parametrize(
    ("agent", "terms"),
    [
        (SHOPPER, {"costs": 1}),
        (rp.Drifting(rp.Population([SHOPPER, SHOPPER]), rate=0.01), {}),
        (rp.ContractAgent(f.Quadratic([8, 8]), outcomes="sampled"), {"rewards": [9, 3]}),
        (rp.RoutingAgent([(0, 1, {"latency": [1, 1]}), (0, 1, {"latency": [2, 1]})], {(0, 1): 9}), {}),
    ],
)
def test_gymnasium_accepts_a_market(agent, terms, levels):
    check_env(rp.envs.single(agent, low=1, high=3, rounds=5, levels=levels, **terms), skip_render_check=True)


@pytest.mark.parametrize("options", [{}, {"levels": 15, "sees": "all"}])
def test_pettingzoo_accepts_rivals(options):
    zoo.parallel_api_test(rp.envs.rivals(TOWN, **DUOPOLY, rounds=5, **options), num_cycles=10)
    zoo.parallel_seed_test(lambda: rp.envs.rivals(TOWN, **DUOPOLY, rounds=5, **options), num_cycles=10)


def test_an_episode_is_what_a_principal_would_meet():
    shopper, prices = rp.Drifting(SHOPPER, shift=0.5, at=3), [[2, 2], [3, 1.5], [2, 2], [4, 3]]
    seller = rp.principals.Fixed(prices=prices)
    seen = seller.interact(shopper, 4, seed=7)
    regret = seller.regret(shopper, seen, costs=1, low=1, high=5)
    env = pickle.loads(pickle.dumps(rp.envs.single(shopper, costs=1, low=1, high=5, rounds=4)))
    for _ in range(2):
        env.reset(seed=7)
        observations, rewards, terminated, truncated, infos = zip(*map(env.step, prices))
        assert np.array(observations).tolist() == np.hstack([seen.prices, seen.choices]).tolist()
        assert rewards == pytest.approx(np.sum((seen.prices - 1) * seen.choices, axis=1))
        assert [info["regret"] for info in infos] == pytest.approx(regret.regrets, abs=1e-7)
        assert truncated == (False, False, False, True) and not any(terminated)
    with pytest.raises(ValueError, match="Call reset"):
        env.step([2, 2])
    env.reset()
    assert env.step(prices[0])[1] != rewards[0]


def test_a_rival_has_no_regret_at_the_nash_prices_and_sees_its_own_sales():
    env = rp.envs.rivals(rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25, outcomes="mean"), **DUOPOLY)
    env.reset(seed=0)
    observations, rewards, _, _, infos = env.step({"left": 1.47293, "right": np.array([1.47293], np.float32)})
    assert observations["left"] == pytest.approx([1.4729, 1.4729, 0.4714], abs=1e-4)
    assert rewards["right"] == pytest.approx(0.2229, abs=1e-4) and infos["right"]["regret"] < 1e-8


@pytest.mark.parametrize(
    ("levels", "action", "complaint"),
    [
        (None, [3.01], r"\[3.01\] is outside the limits, from \[1\] to \[3\]. \(right in round 2\)"),
        (None, [np.nan], "finite number.*right in round 2"),
        (None, None, "right has no action in round 2"),
        (3, 3, "from 0 to 2.*right in round 2"),
        (3, 1.5, "whole number.*right in round 2"),
    ],
)
def test_a_bad_action_names_its_round_and_costs_no_round(levels, action, complaint):
    env = rp.envs.rivals(TOWN, **DUOPOLY, levels=levels)
    env.reset(seed=0)
    env.step({"left": 2, "right": 2})
    with pytest.raises(ValueError, match=complaint):
        env.step({"left": 2, "right": action})
    assert env.step({"left": 2, "right": 2})[4]["left"]["round"] == 2


def test_a_limit_in_single_precision_is_within_the_limits():
    env = rp.envs.single(SHOPPER, low=1.3, high=2.7)
    env.reset()
    assert env.step(np.array([1.3, 2.7], np.float32))[0][:2].tolist() == [1.3, 2.7]


def test_a_missing_library_is_named(monkeypatch):
    rp.envs.single(SHOPPER, low=1, high=2)
    monkeypatch.delitem(sys.modules, "revpref.core.principals.environments")
    monkeypatch.delattr("revpref.core.principals.environments")
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ValueError, match=r'needs gymnasium.*"\.\[rl\]"'):
        rp.envs.single(SHOPPER, low=1, high=2)


def test_an_agent_with_a_memory_gets_a_warning():
    class Habit(rp.Buyer):
        def random_choice(self, prices, rng):
            self.last = prices
            return self.respond(prices)

    env = rp.envs.single(Habit(f.Log([9])), low=1, high=3)
    env.reset()
    with pytest.warns(rp.RevprefWarning, match="changes as it answers"):
        env.step(2)
