"""Simulated picks, and a likelihood that shares no code with the learner."""

import numpy as np
import pandas as pd
from scipy import optimize, special

GOODS = ["tea", "jam", "oat"]
LAYOUT = {"good": "brand", "round": "trip", "choice": "chosen"}
TASTE = np.array([-1.5, 0.9, 0.3, -0.4])
"""For the price, a deal, and the constants of jam and oat."""


def picks(people=1, rounds=600, spread=0.0, outside=False, seed=0, tastes=None):
    """Return a long table. ``tastes`` has a row per round; by default each person's is drawn around ``TASTE``."""
    rng, count = np.random.default_rng(seed), people * rounds
    if tastes is None:
        tastes = np.repeat(rng.normal(TASTE, spread, (people, 4)), rounds, axis=0)
    prices, deals = rng.uniform(1, 3, (count, 3)).round(2), rng.integers(2, size=(count, 3))
    utilities = tastes[:, :1] * prices + tastes[:, 1:2] * deals + np.c_[np.zeros(count), tastes[:, 2:]]
    utilities = np.c_[utilities + 3, np.zeros(count)] if outside else utilities
    picked = np.argmax(utilities + rng.gumbel(size=utilities.shape), axis=1)
    rounds_of = {"person": np.arange(count) // rounds, "trip": np.arange(count)}
    cells = {"price": prices, "deal": deals, "chosen": 1 * (picked[:, None] == np.arange(3))}
    columns = {name: np.repeat(own, 3) for name, own in rounds_of.items()} | {"brand": GOODS * count}
    return pd.DataFrame(columns | {name: own.ravel() for name, own in cells.items()})


def by_round(table, name):
    return table[name].to_numpy().reshape(-1, 3)


def utilities(table, taste):
    return taste[0] * by_round(table, "price") + taste[1] * by_round(table, "deal") + np.r_[0, taste[2:4]]


def maximum_likelihood(log_chances, table, start):
    """Return the estimates, the log-likelihood, and standard errors from numerical second differences."""

    def loss(taste):
        return -log_chances(taste)[by_round(table, "chosen") == 1].sum()

    best = optimize.minimize(loss, start, method="BFGS", jac="3-point", options={"gtol": 1e-7}).x
    steps = 1e-4 * np.eye(len(best))
    bends = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for a in steps]
        for b in steps
    ]
    return best, -loss(best), np.sqrt(np.diagonal(np.linalg.inv(np.array(bends) / 4e-8)))


def logit(utilities):
    return special.log_softmax(utilities, axis=-1)
