"""Learning sellers. Parts: collusion, rivals, million, answers, drift, steady."""

import functools
import itertools
import resource
import sys
import warnings
from pathlib import Path
from unittest import mock

import loky
import numba
import numpy as np
from common import timed

import revpref as rp
from revpref import functions
from revpref.core.agents.base import model_of
from revpref.core.prices import PriceBox
from revpref.core.principals.best_answers import Situations, Standpoint
from revpref.learners import Surplus
from revpref.principals import UCB, Optimizing, Principal

warnings.simplefilter("ignore", rp.RevprefWarning)
SCENARIO = Path(__file__).parents[1] / "scenarios" / "collusion.yaml"
NASH, JOINT = 1.4729, 1.9250


def logit_profits(own, other):
    appeal, rival = np.exp((2 - own) / 0.25), np.exp((2 - other) / 0.25)
    return (own - 1) * appeal / (1 + appeal + rival)


@numba.njit
def plain_session(profits, seed):
    """The paper's algorithm as one compiled loop. Return the rounds, and the mean profit on the limit cycle."""
    np.random.seed(seed)  # noqa: NPY002
    levels = len(profits)
    values = np.empty((2, levels * levels, levels))
    values[:] = profits.sum(axis=1) / levels / (1 - 0.95)
    policy = np.full((2, levels * levels), np.argmax(values[0, 0]))
    actions, state, rounds, unchanged = np.zeros(2, np.int64), 0, 0, 0
    while unchanged < 100_000:
        rounds += 1
        exploring = np.exp(-4e-6 * rounds)
        for seller in range(2):
            explores = np.random.random() < exploring  # noqa: NPY002
            actions[seller] = np.random.randint(levels) if explores else policy[seller, state]  # noqa: NPY002
        reached = actions[0] * levels + actions[1]
        unchanged += 1
        for seller in range(2):
            future = values[seller, reached, policy[seller, reached]]
            target = profits[actions[seller], actions[1 - seller]] + 0.95 * future
            values[seller, state, actions[seller]] += 0.15 * (target - values[seller, state, actions[seller]])
            best = 0
            for level in range(1, levels):  # It is quicker here than np.argmax.
                if values[seller, state, level] > values[seller, state, best]:
                    best = level
            if best != policy[seller, state]:
                policy[seller, state], unchanged = best, 0
        state = reached
    total = 0.0
    for step in range(2000):
        left, right = policy[0, state], policy[1, state]
        total += (profits[left, right] + profits[right, left]) / 2 if step >= 1000 else 0.0
        state = left * levels + right
    return rounds, total / 1000


def collusion():
    """The shipped scenario, whole and on one core, beside a plain compiled loop."""
    grid = np.linspace(NASH - (JOINT - NASH) / 10, JOINT + (JOINT - NASH) / 10, 15)
    profits = logit_profits(grid[:, None], grid)
    plain_session(profits, 0)
    seller = rp.principals.QLearning(decay=1e-3)
    rp.play(rp.Buyer(functions.Log([9])), seller, costs=1, low=1, high=5, rounds=1000)  # It compiles.
    seconds, sessions = timed(lambda: np.array([plain_session(profits, seed) for seed in range(100)]))
    nash, joint = logit_profits(NASH, NASH), logit_profits(JOINT, JOINT)
    ours, results = timed(rp.run, SCENARIO)
    ends = results.scores.query("metric == 'collusion' and principal == 'left'")
    rates = []
    for name, took, rounds, indices in (
        ("plain loop", seconds, sessions[:, 0], (sessions[:, 1] - nash) / (joint - nash)),
        ("scenario", ours, ends["round"], ends["value"]),
    ):
        rates.append(rounds.sum() / took)
        print(
            f"{name}: collusion {indices.mean():.3f}, deviation {indices.std():.3f}, after {rounds.mean():,.0f} rounds;"
            f" {took:.1f} s, or {rates[-1] / 1e6:.1f} million rounds a second"
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{rates[1] / rates[0]:.2f} of the plain loop's speed, and a peak of {peak:.0f} MB")


class Formula(rp.Buyer):
    domain = rp.Box([0, 0], [1, 1])

    def respond(self, prices):
        appeal = np.exp((2 - prices) / 0.25)
        return appeal / (1 + appeal.sum())


class Wanderer(Principal):
    """No price is ever posted twice, which is the dearest case to score."""

    def post(self, history, rng):
        return 1.2 + rng.random()


class Follower(Principal):
    """It goes a step below its rival's last price, and back up from the floor."""

    def __init__(self, rival):
        self.rival = rival

    def post(self, history, rng):
        last = history.prices[-1, self.rival] if len(history) else 2.0
        return 2.0 if last < 1.4 else last - 0.05


class History:
    """The least that a bare loop must hand to ``post``."""

    def __init__(self, rounds):
        self.all, self.done = np.empty((rounds, 2)), 0

    def __len__(self):
        return self.done

    @property
    def prices(self):
        return self.all[: self.done]


def bare_loop(agent, left, right, rounds):
    history, rng = History(rounds), np.random.default_rng(0)
    for prices in history.all:
        prices[0], prices[1] = left.post(history, rng), right.post(history, rng)
        agent.respond(prices)
        history.done += 1


AGENTS = {
    "menu": rp.Buyer.from_menu([2, 2], scale=0.25),
    "quadratic": rp.Buyer(functions.Quadratic([[1, 0.5], [0.5, 1]], [4, 4], shape="concave")),
    "user's formula": Formula(),
}
PAIRS = {"followers": (Follower(1), Follower(0)), "wanderers": (Wanderer(), Wanderer())}


def times_the_bare_loop(agent, pair, rounds):
    bare = timed(bare_loop, agent, *pair, rounds)[0]
    terms = {"owns": {"left": ["1"], "right": ["2"]}, "costs": 1, "low": 1, "high": 3}
    return timed(rp.play, agent, dict(zip(terms["owns"], pair)), rounds=rounds, **terms)[0] / bare


def rivals():
    """Two rivals written in Python, with every round's payoff and regret, against a bare loop."""
    for (name, agent), (who, pair) in itertools.product(AGENTS.items(), PAIRS.items()):
        times_the_bare_loop(agent, pair, 100)  # It imports what the scores need.
        ratios = (f"{times_the_bare_loop(agent, pair, rounds):.1f} at {rounds:,}" for rounds in (1000, 10**4, 10**5))
        print(f"{name}, {who}:", ", ".join(ratios), flush=True)


def million():
    """The same for a million rounds of wanderers."""
    for name in ("menu", "user's formula"):
        print(f"{name}: {times_the_bare_loop(AGENTS[name], PAIRS['wanderers'], 10**6):.1f}", flush=True)


def answers():
    """Best answers to 1,000 distinct prices of a rival, in batches and by L-BFGS-B on each."""
    situations = Situations(np.random.default_rng(0).uniform(1, 3, (1000, 2)), np.ones(1000, int))
    view = (rp.Buyer.from_menu([2, 2], scale=0.25), np.array([0]), np.ones(1), PriceBox(np.ones(1), np.full(1, 3.0)))
    ours, together = timed(lambda: Standpoint(*view, np.full(1, np.inf)).best(situations), repeats=3)
    with mock.patch.object(Standpoint, "_suits_batches", return_value=False):
        theirs, singly = timed(Standpoint(*view, np.full(1, np.inf)).best, situations)
    print(f"{theirs / ours:.0f} times as fast; payoffs differ by {np.abs(together.payoffs - singly.payoffs).max():.0e}")


ROUNDS = 1000
SEEDS, TUNING_SEEDS = range(10), range(100, 103)


def town(rng, goods=1, scale=1.0):
    return rp.Population(
        [rp.Buyer(functions.Log(scale * w), rp.Box([0] * goods, 10)) for w in rng.uniform(4, 12, (5, goods))]
    )


def linear(rng, goods=1, noise=0.2):
    value = functions.Quadratic(0.7 * np.eye(goods) + 0.3, rng.uniform(5.5, 6.5, goods), shape="concave")
    return rp.Buyer(value, rp.Box([0] * goods, 20), noise=noise)


class Changing(rp.Buyer):
    """Demand of size exp(-price / patience), where both follow any path. No ``Drifting`` agent is like it."""

    domain, noise = rp.Box([0], [100]), 0.2

    def __init__(self, size, patience, round=1):
        self.size, self.patience, self.round = size, patience, round

    def respond(self, prices):
        return 10 * self.size(self.round) * np.exp(-prices / self.patience(self.round))

    def in_round(self, round):
        return Changing(self.size, self.patience, round)


def crowd(rng):
    values = rng.uniform(2, 6, 5)
    return rp.Population([rp.Buyer.from_menu([value], scale=0.5) for value in values])


CHANGING = {
    "population, rising": lambda rng: rp.Drifting(town(rng), rate=0.004),
    "population, falling": lambda rng: rp.Drifting(town(rng, scale=2), rate=-0.003),
    "population, shift": lambda rng: rp.Drifting(town(rng), shift=3, at=400),
    "population of 2 goods, rising": lambda rng: rp.Drifting(town(rng, 2), rate=0.003),
    "linear, rising": lambda rng: rp.Drifting(linear(rng), rate=0.006),
    "linear, shift down": lambda rng: rp.Drifting(linear(rng), shift=-2.5, at=500),
    "linear of 2 goods, shift": lambda rng: rp.Drifting(linear(rng, 2), shift=[3, -1], at=300),
    "linear, no noise, shift": lambda rng: rp.Drifting(linear(rng, noise=0), shift=4, at=500),
    "single picks, rising": lambda rng: rp.Drifting(crowd(rng), rate=0.003),
    "single picks, shift": lambda rng: rp.Drifting(crowd(rng), shift=2.5, at=400),
    "seasons": lambda rng: Changing(lambda t: 1, lambda t: 3 + 1.8 * np.sin(t / 80)),
    "only the size grows": lambda rng: Changing(lambda t: 1 + t / 300, lambda t: 2),
    "a shift in patience": lambda rng: Changing(lambda t: 1, lambda t: 1.2 if t < 400 else 4.5),
}
STEADY = {
    "population": town,
    "population of 2 goods": lambda rng: town(rng, 2),
    "linear": linear,
    "linear of 3 goods": lambda rng: linear(rng, 3),
    "single picks": crowd,
    "no noise": lambda rng: linear(rng, 2, noise=0),
}
TERMS = {"costs": 1, "low": 1, "high": 10}


def regret(principal, world, seeds):
    """Return the cumulative regret at each seed."""
    pool = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    return np.array(list(pool.map(functools.partial(one_regret, principal, world), seeds)))


def one_regret(principal, world, seed):
    agent = world(np.random.default_rng(seed))
    return principal.regret(agent, principal.interact(agent, ROUNDS, seed=seed)).regrets.sum()


def tuned_ucb(world):
    """Each option in turn takes its best value on other seeds of this very world, twice over."""
    grid = {"discount": (0.9, 0.97, 0.99, 0.997, 1), "bonus": (0.05, 0.1, 0.25, 0.5, 1), "levels": (3, 4, 5, 7, 10, 15)}
    best = {"discount": 0.99, "bonus": 0.25, "levels": 7}

    agents = [(seed, world(np.random.default_rng(seed))) for seed in TUNING_SEEDS]

    @functools.cache
    def lost(**options):
        runs = [(agent, UCB(**options, **TERMS).interact(agent, ROUNDS, seed=seed).prices) for seed, agent in agents]
        rounds = np.arange(ROUNDS) + 1
        return -sum(np.sum((prices - 1) * model_of(agent).respond_in(rounds, prices)) for agent, prices in runs)

    for key, values in [*grid.items()] * 2:
        best = min((best | {key: value} for value in values), key=lambda options: lost(**options))
    return best


def drift():
    """Cumulative regret over 1,000 rounds: optimizing at its defaults, against ucb tuned for each world."""
    tunings = list(loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"}).map(tuned_ucb, CHANGING.values()))
    for (name, world), options in zip(CHANGING.items(), tunings):
        ours = regret(Optimizing(learner=Surplus(), **TERMS), world, SEEDS).mean()
        theirs = regret(UCB(**options, **TERMS), world, SEEDS).mean()
        print(f"{name}: {ours:.0f} against {theirs:.0f}, or {ours / theirs:.2f}; {options}", flush=True)


class Unwatchful(Optimizing):
    """It never notices a change."""

    def interact(self, agent, rounds, *, seed=None):
        with mock.patch("revpref.core.principals.drift.FIRST_ALARM", 1e300):
            return super().interact(agent, rounds, seed=seed)


def steady():
    """What watching for drift costs where there is none. The two runs of a seed differ only after a false alarm."""
    for name, world in STEADY.items():
        ours, blind = (regret(rule(learner=Surplus(), **TERMS), world, SEEDS) for rule in (Optimizing, Unwatchful))
        alarms = np.sum(ours != blind)
        print(f"{name}: {ours.mean():.1f} against {blind.mean():.1f}; false alarms in {alarms} runs", flush=True)


if __name__ == "__main__":
    for part in (collusion, rivals, million, answers, drift, steady):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"{part.__name__}: {part.__doc__}", flush=True)
            part()
