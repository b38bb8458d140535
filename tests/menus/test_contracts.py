"""The best contract, against a second solver, a fine grid and closed forms."""

import numpy as np
import pytest
from scipy.optimize import linprog

import revpref as rp
from revpref.analysis import contract


def hidden_actions(seed, actions=6, outcomes=4):
    rng = np.random.default_rng(seed)
    chances, rewards = rng.dirichlet(np.ones(outcomes), actions), np.sort(rng.uniform(0, 10, outcomes))
    chances = chances[np.argsort(chances @ rewards)]
    return np.r_[0, np.sort(rng.uniform(0, 1, actions - 1))], chances, rewards


def by_linear_programs(costs, chances, rewards, low=0, high=None):
    cheapest = [linprog(row, chances - row, costs - cost, bounds=(low, high)) for row, cost in zip(chances, costs)]
    return max(row @ rewards - one.fun for row, one in zip(chances, cheapest) if one.success)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("low", "high"), [(0, None), (-1, 1.5)])
def test_the_best_contract_on_a_menu_is_exact(seed, low, high):
    costs, chances, rewards = hidden_actions(seed)
    agent = rp.ContractAgent.from_menu(costs, chances)
    best = contract(agent, rewards, low=low, high=high)
    assert best.proven and best.payoff == pytest.approx(
        by_linear_programs(costs, chances, rewards, low, high), rel=1e-7
    )
    assert np.array_equal(agent.respond(best.payments), best.choice) and best.payments.min() >= low


@pytest.mark.parametrize("seed", range(5))
def test_the_best_linear_contract_is_at_a_share_where_two_actions_tie(seed):
    costs, chances, rewards = hidden_actions(seed)
    brings = chances @ rewards
    shares = [0, *((costs[i] - costs[j]) / (brings[i] - brings[j]) for i in range(6) for j in range(i))]
    most = max((1 - share) * brings[np.argmax((share + 1e-10) * brings - costs)] for share in shares)
    best = contract(rp.ContractAgent.from_menu(costs, chances), rewards, linear=True)
    assert best.proven and best.payoff == pytest.approx(most) and np.ptp(best.payments / rewards) < 1e-12


@pytest.mark.parametrize("unit", [1e-6, 1e7])
def test_the_unit_of_money_does_not_matter(unit):
    costs, chances, rewards = hidden_actions(1)
    best = contract(rp.ContractAgent.from_menu(costs * unit, chances), rewards * unit)
    assert best.proven and best.payoff / unit == pytest.approx(by_linear_programs(costs, chances, rewards))


def test_a_rare_sign_of_effort_is_paid_far_above_any_reward():
    chances = [[0.7, 0.3, 0], [0.399, 0.6, 0.001]]
    assert contract(rp.ContractAgent.from_menu([0, 1], chances), [0, 10, 10]).payments == pytest.approx([0, 0, 1000])


@pytest.mark.parametrize("linear", [False, True])
def test_a_smooth_agent_gets_the_closed_form(linear):
    """Success has the chance 1/2 + t/16 under a bonus t, so (12 - t)(1/2 + t/16) is greatest at t = 2."""
    best = contract(rp.ContractAgent(rp.functions.Quadratic([8, 8])), [0, 12], linear=linear)
    assert best.payments == pytest.approx([0, 2], abs=1e-4) and not best.proven


@pytest.mark.parametrize("scale", [0.003, 0.2])
def test_no_contract_on_a_grid_beats_that_for_a_noisy_menu_or_a_population(scale):
    menus = [hidden_actions(seed, outcomes=3) for seed in (2, 3)]
    agents = [rp.ContractAgent.from_menu(costs, chances, scale) for costs, chances, _ in menus]
    rewards, grid = np.array([0, 4, 10]), np.stack(np.meshgrid(*[np.linspace(0, 5, 36)] * 3), -1).reshape(-1, 3)
    for agent in (agents[0], rp.Population(agents)):
        assert contract(agent, rewards).payoff >= np.sum((rewards - grid) * agent.respond(grid), axis=1).max() - 1e-7


@pytest.mark.filterwarnings("ignore:this contract counts on")
def test_a_twin_that_saw_every_action_gets_nearly_the_best_contract():
    costs, chances, rewards = hidden_actions(0, outcomes=3)
    seen = rp.principals.Random(low=0, high=4).interact(rp.ContractAgent.from_menu(costs, chances), 300, seed=0)
    best = contract(rp.learners.FCF().learn(seen), rewards)
    assert best.payoff == pytest.approx(by_linear_programs(costs, chances, rewards), rel=0.02)


def test_regret_does_not_depend_on_the_history():
    costs, chances, rewards = hidden_actions(4)
    agent = rp.ContractAgent.from_menu(costs, chances)
    for payments in ([0, 0, 0, 0.01], [5, 5, 5, 5]):
        principal = rp.principals.Fixed(prices=[payments])
        regret = principal.regret(agent, principal.interact(agent, 3), rewards=rewards)
        assert regret.best_payoff == pytest.approx(by_linear_programs(costs, chances, rewards))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewards": [1, 2, 3]}, "has 3 entries"),
        ({"rewards": {"won": 1}}, 'no good "won"'),
        ({"rewards": [0, 1], "low": 2, "high": 1}, "below low"),
        ({"rewards": [0, 1], "low": 0.5, "linear": True}, "no share"),
        ({"rewards": [-1, 5], "linear": True}, "negative reward"),
    ],
)
def test_bad_terms_are_refused(options, message):
    with pytest.raises(rp.RevprefError, match=message):
        contract(rp.ContractAgent.from_menu([0, 1], [[1, 0], [0.5, 0.5]]), **options)


def test_a_contract_that_counts_on_an_unseen_action_comes_with_a_warning():
    worker = rp.ContractAgent.from_menu([0, 0.6], [[0.8, 0.15, 0.05], [0.3, 0.3, 0.4]])
    twin = rp.learners.FCF().learn(rp.principals.Random(low=0, high=5).interact(worker, 30, seed=0))
    with pytest.warns(rp.RevprefWarning, match="beyond all that the twin saw"):
        promised = rp.analysis.contract(twin, [0, 4, 10]).payoff
    assert promised > rp.analysis.contract(worker, [0, 4, 10]).payoff
