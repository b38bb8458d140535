"""Failure rates at the sizes of Theorems 3 and 4, and the lecture's bounds, over seeded trials.

The theorems bound the worst case, so these typical cases can refute them, but cannot show that they are loose.
"""

import functools
import sys

import numpy as np
from scipy.stats import binomtest

import revpref as rp
from revpref.learners import Piecewise, Regularized
from revpref.principals import Probe, Random

PIECES, MISS_RATE, CONFIDENCE, TRIALS = 4, 0.1, 0.95, 200


def random_pieces(rng):
    return rp.functions.PiecewiseLinear.random(2, seed=rng, shape="concave", pieces=PIECES)


def rare_pieces(rng):
    """A harder case: all pieces but one are thin strips, and to miss any two of them is to fail."""
    kinks, slopes = 0.55 * MISS_RATE * np.arange(PIECES), np.sort(rng.uniform(1, 4, PIECES))[::-1]
    intercepts = np.cumsum(np.r_[0, -np.diff(slopes)] * kinks)
    return rp.functions.PiecewiseLinear(np.c_[slopes, np.ones(PIECES)], intercepts, shape="concave")


def miss_rate(family, theorem, size, seed):
    rng = np.random.default_rng(seed)
    truth = family(rng)
    seen = Probe(values=theorem != "piecewise").interact(rp.Buyer(truth, rp.Box([0, 0], 1)), size, seed=rng)
    twin, test = Piecewise(pieces=PIECES).learn(seen), rng.uniform(0, 1, (20_000, 2))
    return np.mean(~np.isclose(twin.gradient(test), truth.gradient(test)).all(axis=1))


def failures(theorem):
    asked = rp.pac.sample_size(theorem, pieces=PIECES, miss_rate=MISS_RATE, confidence=CONFIDENCE)
    for family in (random_pieces, rare_pieces):
        for size in (asked, 20):  # Too small a sample shows that a trial can fail.
            rates = np.array([miss_rate(family, theorem, size, seed) for seed in range(TRIALS)])
            failed = int(np.sum(rates >= MISS_RATE))
            most = binomtest(failed, TRIALS, alternative="less").proportion_ci().high
            print(
                f"{theorem}, {family.__name__}, m = {size:,}: {failed} of {TRIALS} trials fail "
                f"(at most {most:.1%}, with 95% confidence); worst miss rate {rates.max():.5f}"
            )


def lecture():
    # Prices below 1 keep the squared loss at w = 0 under 1, as the smooth theorem requires.
    buyer = rp.Buyer(rp.functions.Log([1.5, 1.2]), rp.Box([0, 0], 5), noise=0.1)
    draw = functools.partial(Random(low=0.3, high=0.9).interact, buyer)
    for loss in ("absolute", "regret", "squared"):
        learner = Regularized(loss=loss, regularization="theory", norm_bound=1, ridges=5)
        found = rp.pac.stability(learner, draw, 200, trials=10 if loss == "regret" else 100, test_size=1000, seed=0)
        print(
            f"{loss}: stability {found.stability:.2g} +- {found.stability_error:.1g} <= {found.stability_bound:.2g}; "
            f"excess risk {found.excess_risk:.2g} <= {found.excess_risk_bound:.2g}; "
            f"risk {found.risk:.2g} <= {found.oracle_bound:.2g}"
        )


PARTS = {
    "theorem3": lambda: failures("piecewise"),
    "theorem4": lambda: failures("piecewise_values"),
    "lecture": lecture,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
