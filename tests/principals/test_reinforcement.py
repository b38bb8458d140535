"""Q-learning and UCB, against textbook loops and closed forms."""

import numpy as np
import pytest

import revpref as rp
from revpref import functions as f
from revpref.principals import UCB, Fixed, Principal, QLearning

pytestmark = pytest.mark.filterwarnings("ignore:.*still posts:revpref.RevprefWarning")
TOWN = rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25, outcomes="mean")
DUOPOLY = {"owns": {"left": ["a"], "right": ["b"]}, "costs": 1, "low": 1.4277, "high": 1.9702}
SHOPPER = rp.Buyer(f.Log([9]))


class Stepwise(QLearning):
    """A subclass with its own post is played one round at a time."""

    def post(self, history, rng):
        return super().post(history, rng)


def duel(left, right, agent=TOWN, **keys):
    return rp.play(agent, {"left": left, "right": right}, **DUOPOLY | keys)


def prices_of(results):
    return results.observations.pivot(index="round", columns="good", values="price").to_numpy()


def last(results, metric):
    return results.scores.query("metric == @metric").groupby(["replication", "principal"])["value"].last()


def test_compiled_rounds_are_those_of_the_plain_loop():
    options = [{"levels": 4, "decay": 2e-3}, {"levels": 5, "decay": 1e-3, "rate": 0.3, "discount": 0.5}]
    quick = duel(*(QLearning(**own) for own in options), rounds=2500)
    plain = duel(*(Stepwise(**own) for own in options), rounds=2500)
    assert len(np.unique(prices_of(quick), axis=0)) == 20
    assert quick.observations.equals(plain.observations)


def test_late_prices_are_the_greedy_ones_of_a_textbook_replay():
    grid, opening = np.linspace(1.4277, 1.9702, 4), 12
    prices = prices_of(duel(*[QLearning(levels=4, decay=2e-3)] * 2, rounds=5000))
    levels = np.abs(prices[:, :, None] - grid).argmin(axis=2)
    assert grid[levels] == pytest.approx(prices)
    profits = (prices[:, 0] - 1) * TOWN.respond(prices)[:, 0]
    means = [profits[:opening][levels[:opening, 0] == level].mean() for level in range(4)]
    values, greedy = np.tile(means, (4, 4, 1)) / (1 - 0.95), []
    for before, now, profit in zip(levels[opening - 1 :], levels[opening:], profits[opening:]):
        greedy.append(values[*before].argmax() == now[0])
        values[*before, now[0]] += 0.15 * (profit + 0.95 * values[*now].max() - values[*before, now[0]])
    explored = 0.75 * np.exp(-2e-3 * np.arange(opening + 1, 5001))
    assert np.sum(~np.array(greedy)) == pytest.approx(explored.sum(), rel=0.15) and all(greedy[-500:])


def test_the_papers_sellers_collude_and_punish():
    keys = {"settle": 100_000, "keep": {"every": 500_000}, "deviation": {"by": "left"}, "replications": 6}
    results = duel(QLearning(), QLearning(), rounds=10**7, **keys)
    assert last(results, "settled").all() and 0.65 < last(results, "collusion").mean() < 1
    assert last(results, "nash_price_a").mean() == pytest.approx(1.4729, abs=1e-4)
    assert last(results, "joint_price_b").mean() == pytest.approx(1.9250, abs=1e-4)
    paths = results.scores.groupby(["metric", "round"])["value"].mean()
    cheat, victim = paths["deviation_price_a"], paths["deviation_price_b"]
    assert cheat[2] < cheat[1] - 0.05 and victim[3] < victim[1] - 0.05 and abs(victim.iloc[-1] - victim[1]) < 0.05
    assert paths["deviation_payoff"].index.tolist() == list(range(1, 23)) and last(results, "deviation_gain").mean() < 0
    row = results.summary("collusion").iloc[0]
    assert row["replications"] == 6 and row["mean"] == pytest.approx(last(results, "collusion").mean())
    assert [axes.get_ylabel() for axes in results.plot("deviation").axes] == ["price", "payoff"]


def test_sellers_who_ignore_the_future_compete():
    seller = QLearning(discount=0, decay=2e-5, levels=8)
    results = duel(seller, seller, rounds=10**6, settle=20_000, keep={"last": 1}, replications=2)
    assert last(results, "collusion").mean() < 0.35


def test_random_sales_are_drawn_afresh_in_every_compiled_round():
    town = rp.Buyer.from_menu({"a": 2, "b": 2}, scale=0.25)
    with pytest.warns(rp.RevprefWarning, match="did not settle.*outcomes: mean"):
        results = duel(*[QLearning(levels=2, decay=1e-4)] * 2, town, rounds=60_000, settle=50_000)
    sold = results.observations.pivot(index="round", columns="good", values="quantity").to_numpy()
    prices = prices_of(results)
    errors = sold - town.respond(prices)
    assert set(np.unique(sold)) == {0, 1} and sold.sum(axis=1).max() == 1
    for pair in np.unique(prices, axis=0):
        own = errors[(prices == pair).all(axis=1), 0]
        echoes = np.fft.irfft(np.abs(np.fft.rfft(own)) ** 2)
        assert abs(own.mean()) < 2 / np.sqrt(len(own)) and echoes[1:].max() < 0.2 * echoes[0]


def test_an_agent_with_a_memory_is_asked_round_by_round():
    class Tiring(rp.Buyer):
        domain, asked = rp.Box([0], [2000]), 0

        def respond(self, prices):
            self.asked += 1
            return [self.asked]

    seen = QLearning(levels=2, decay=0.01, low=1, high=2).interact(Tiring(), 300, seed=0)
    assert seen.choices.ravel().tolist() == list(range(1, 301))


def test_a_q_learner_answers_a_rival_who_is_on_no_grid():
    class Alternating(Principal):
        def post(self, history, rng):
            return [11.0, 19.0][len(history) % 2]

    town = rp.Buyer.from_menu({"a": 2, "b": 15}, scale=1, outcomes="mean")
    seller = QLearning(levels=6, discount=0, decay=2e-3, rate=0.5, low=1, high=3.5)
    prices = prices_of(duel(seller, Alternating(), town, rounds=4000, low={"right": 10}, high={"right": 20}))
    grid = np.linspace(1, 3.5, 6)
    for own, other in prices[-2:]:
        assert own == grid[np.argmax((grid - 1) * town.respond(np.c_[grid, 0 * grid + other])[:, 0])]
    assert prices[-1, 0] != prices[-2, 0]


def test_goods_that_share_a_price_are_one_action():
    seller = QLearning(levels=5, decay=2e-3, discount=0, costs=1, low=1, high=5, only=[["1", "2"]])
    assert seller.interact(rp.Buyer(f.Log([9, 9])), 8000, seed=0).prices[-1].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("seller", "size"),
    [(QLearning(), "576,650,390,625 states and 576,650,390,625 actions.* MB"), (UCB(), "10,000,000,000 combinations")],
)
def test_too_large_a_grid_is_refused_with_its_size(seller, size):
    with pytest.raises(ValueError, match=size):
        rp.play(rp.Buyer(f.Log([9] * 10)), seller, low=1, high=2, rounds=10)


def test_rivals_count_towards_a_grid():
    sellers = dict.fromkeys("1234567", QLearning())
    with pytest.raises(ValueError, match="170,859,375 states and 15 actions"):
        rp.play(rp.Buyer(f.Log([9] * 7)), sellers, owns={name: name for name in sellers}, low=1, high=2, rounds=10)


def test_a_grid_needs_its_ends():
    with pytest.raises(ValueError, match="needs low and high"):
        UCB().interact(SHOPPER, 20)


@pytest.mark.filterwarnings("default")
def test_a_run_too_short_to_learn_in_says_so():
    with pytest.warns(rp.RevprefWarning, match="ends with 100% of its prices at random"):
        QLearning(low=1, high=2).interact(SHOPPER, 10)


@pytest.mark.parametrize("discount", [1, 0.95])
def test_ucb_posts_the_highest_bound(discount):
    seen = UCB(levels=5, discount=discount, bonus=0.7, costs=1, low=1, high=5).interact(
        rp.Buyer(f.Log([9]), noise=0.3), 200, seed=0
    )
    prices, profits = seen.prices[:, 0], (seen.prices[:, 0] - 1) * seen.choices[:, 0]
    assert sorted(prices[:5]) == [1, 2, 3, 4, 5]
    for now in range(5, 200):
        weights = (prices[:now, None] == np.arange(1, 6)) * discount ** np.arange(now)[::-1, None]
        counts = weights.sum(axis=0)
        bounds = profits[:now] @ weights / counts + 0.7 * profits[:now].std() * np.sqrt(np.log(counts.sum()) / counts)
        assert prices[now] == 1 + bounds.argmax()


def test_play_stops_in_the_round_in_which_it_has_settled():
    class Descending(Principal):
        def post(self, history, rng):
            return max(1.9 - len(history) / 100, 1.705)

    results = duel(Descending(), Fixed(prices=[1.5]), rounds=1000, settle=30, keep={"every": 20, "last": 2})
    assert results.observations.query("principal == 'left'")["round"].tolist() == [20, 40, 50, 51]
    assert last(results, "settled").tolist() == [1, 1] and last(results, "final_price_a").item() == pytest.approx(1.705)


def test_a_grim_rival_is_seen_to_punish():
    class Grim(Principal):
        def post(self, history, rng):
            return 1.5 if len(history) and history.prices[-1].min() < 1.9 else 1.9

    results = duel(Grim(), Grim(), rounds=5, deviation={"by": "right", "price": 1.8, "rounds": 2})
    paths = results.scores.groupby("metric")["value"].apply(list)
    assert (paths["deviation_price_a"], paths["deviation_price_b"]) == ([1.9, 1.9, 1.5, 1.5], [1.9, 1.8, 1.5, 1.5])
    profits = np.array([0.9, 0.8, 0.5, 0.5]) * TOWN.respond([[1.9, 1.9], [1.9, 1.8], [1.5, 1.5], [1.5, 1.5]])[:, 1]
    assert paths["deviation_gain"][1] == pytest.approx(profits[1:].mean() / profits[0] - 1)
    assert results.observations["round"].max() == 5


def test_a_learner_that_still_explores_has_not_settled():
    results = rp.play(SHOPPER, QLearning(levels=5, decay=1e-3), costs=1, low=1, high=5, rounds=10**5, settle=100)
    assert results.observations["round"].max() == int(np.log(50) / 1e-3) + 100


def test_a_memory_that_seldom_shows_is_noticed_too():
    class Leaving(rp.Buyer):
        gone = False

        def random_choice(self, prices, rng):
            self.gone = self.gone or rng.random() < 2e-3
            return self.respond(prices) * (not self.gone)

    bought = QLearning(levels=5, decay=1e-2, low=1, high=5).interact(Leaving(f.Log([9])), 4000, seed=0).choices > 0
    assert bought[:20].all() and not bought[np.argmin(bought) :].any()
