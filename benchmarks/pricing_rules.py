"""Principals under noise. Parts: seller, race, duopoly, informative."""

import itertools
import sys

import numpy as np

import revpref as rp
from revpref import functions
from revpref.core.principals.rounds import Seat, play_together
from revpref.learners import Surplus
from revpref.principals import Bandit, ExploreThenCommit, Informative, Optimizing, Random, TwoLevel

TUNING_SEEDS, SEEDS = range(100, 103), range(8)


def ces_buyer(seed, noise):
    rng = np.random.default_rng(seed)
    buyer = rp.Buyer(functions.CES.random(3, seed=rng), rp.Box(np.zeros(3), 50), noise=noise)
    return buyer, {"costs": rng.uniform(0.5, 1.5, 3), "low": 1, "high": 6}


def seller():
    """The share of the best profit in round 100."""
    for noise in (0.1, 0.3):
        shares = []
        for seed in range(12):
            buyer, terms = ces_buyer(seed, noise)
            principal = Optimizing(learner=Surplus(), **terms)
            regret = principal.regret(buyer, principal.interact(buyer, 100, seed=seed))
            shares.append(regret.payoffs[-1] / regret.best_payoff)
        print(f"noise {noise:.0%}: mean {np.mean(shares):.2%}, worst {min(shares):.2%}")


def town(seed):
    rng = np.random.default_rng(seed)
    families = (functions.Log, functions.Quadratic, functions.CES, functions.Log, functions.Power)
    members = [rp.Buyer(family.random(5, seed=rng, shape="concave"), rp.Box(np.zeros(5), 20)) for family in families]
    return rp.Population(members), {"costs": rng.uniform(0.5, 1.5, 5), "low": 1, "high": 6}


def lost_rounds(rule, options, seeds):
    """Cumulative regret over 1,000 rounds, in units of the best payoff of one round."""
    lost = []
    for seed in seeds:
        population, terms = town(seed)
        principal = rule(**options, **terms)
        regret = principal.regret(population, principal.interact(population, 1000, seed=seed))
        lost.append(regret.regrets.sum() / regret.best_payoff)
    return float(np.mean(lost))


def race():
    """Each rule gets its best setting on other populations than those it is scored on."""
    grids = {
        "optimizing": (Optimizing, {"learner": [Surplus()], "explore": [10, 20], "jitter": [0.05, 0.1]}),
        "commit to a twin": (ExploreThenCommit, {"learner": [Surplus()], "explore": [25, 50, 100, 150, 250]}),
        "commit to a trial": (ExploreThenCommit, {"explore": [50, 100, 200, 400], "repeats": [1, 4, 10]}),
        "bandit": (Bandit, {"step": [0.02, 0.05, 0.1, 0.2, 0.4], "radius": [0.1, 0.2, 0.4, 0.8]}),
        "two-level": (
            TwoLevel,
            {"inner": [4, 16, 48], "price_step": [0.02, 0.1], "step": [0.1, 0.4], "radius": [0.2, 0.6]},
        ),
    }
    for name, (rule, grid) in grids.items():
        settings = [dict(zip(grid, values)) for values in itertools.product(*grid.values())]
        best = min(settings, key=lambda options, rule=rule: lost_rounds(rule, options, TUNING_SEEDS))
        print(f"{name}: {lost_rounds(rule, best, SEEDS):.1f} rounds of payoff lost, with {best}", flush=True)


def duopoly():
    """Demand is a - B p, so the Nash prices solve (B + diag B) p = a + diag(B) c."""
    gaps = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cross, intercepts, costs = rng.uniform(0.2, 0.6), rng.uniform(6, 9, 2), rng.uniform(0.5, 1.5, 2)
        slopes = np.array([[1.5, -cross], [-cross, 1.5]])
        nash = np.linalg.solve(slopes + 1.5 * np.eye(2), intercepts + 1.5 * costs)
        value = functions.Quadratic(np.linalg.inv(slopes), np.linalg.solve(slopes, intercepts), shape="concave")
        seats = [
            Seat(Optimizing(learner=Surplus(), costs=cost, low=1, high=6), stream, np.array([good]), sees_all=False)
            for good, (cost, stream) in enumerate(zip(costs, rng.spawn(2)))
        ]
        last = play_together(seats, rp.Buyer(value, noise=0.03), 200, rng)[0].prices[-1]
        gaps.append(np.abs(last / nash - 1).max())
    print(f"the larger gap to the Nash prices in round 200: mean {np.mean(gaps):.1%}, worst {max(gaps):.1%}")


def informative():
    """How many rounds of random prices give the error that 100 informative rounds do, at 10% noise."""
    sizes = np.array([100, 200, 400])
    for family, goods in itertools.product((functions.Log, functions.CES, functions.Quadratic), (2, 5)):
        logs = []
        for seed in range(10):
            buyer = rp.Buyer(family.random(goods, seed=seed, shape="concave"), rp.Box(np.zeros(goods), 50), noise=0.1)
            tests = np.random.default_rng(seed).uniform(1, 3, (500, goods))
            blind = Random(low=1, high=3).interact(buyer, sizes[-1], seed=seed)
            chosen = Informative(learner=Surplus(), low=1, high=3).interact(buyer, 100, seed=seed)
            twins = [Surplus().learn(seen) for seen in (chosen, *(blind[:size] for size in sizes))]
            logs.append([np.log(np.mean((twin.respond(tests) - buyer.respond(tests)) ** 2)) for twin in twins])
        ours, *random = np.mean(logs, axis=0)
        rate, level = np.polyfit(np.log(sizes), random, 1)
        print(f"{family.__name__}, {goods} goods: {np.exp((ours - level) / rate):.0f} random rounds", flush=True)


if __name__ == "__main__":
    for part in (seller, race, duopoly, informative):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"{part.__name__}: {part.__doc__}", flush=True)
            part()
