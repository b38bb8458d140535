"""Surplus against regressions. Name any parts: noisy, two_goods, sampled, exact, speed, goods; by default, all."""

import itertools
import sys
import tracemalloc
import warnings

import numpy as np
import surplus_cases as cases
from common import geometric_mean, timed
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import revpref as rp

SIZES = [(2, 100), (2, 4000), (3, 500), (5, 100), (5, 1000), (10, 300), (10, 4000)]
MOST_GP_ROUNDS = 100
EXACT = 1e-5


def within_bounds(predict, seen):
    return lambda prices: np.clip(predict(prices), seen.domain.lower, seen.domain.upper)


def polynomial(seen):
    """Ridge regression, with its degree and each good's penalty chosen by leave-one-out error."""
    fits = []
    for degree in range(1, 8):
        terms = PolynomialFeatures(degree, include_bias=False)
        if terms.fit(seen.prices).n_output_features_ <= 1000:
            ridge = RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=True)
            fits.append(make_pipeline(StandardScaler(), terms, ridge).fit(seen.prices, seen.choices))
    return within_bounds(max(fits, key=lambda fit: np.sum(fit[-1].best_score_)).predict, seen)


def gaussian_process(seen):
    """A length per price and a noise level, by maximum likelihood."""
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(seen.prices.shape[1])) + kernels.WhiteKernel(0.1)
    return within_bounds(
        GaussianProcessRegressor(kernel, normalize_y=True).fit(seen.prices, seen.choices).predict, seen
    )


def logit(seen):
    """Multinomial logit on all payments, with its penalty cross-validated."""
    fit = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=np.logspace(-2, 3, 11), scoring="neg_log_loss"))
    fit.fit(seen.prices, seen.choices.argmax(axis=1))
    return lambda prices: fit.predict_proba(prices) @ np.eye(prices.shape[1])[fit.classes_]


def surplus(seen):
    return rp.learners.Surplus().learn(seen).respond


def smooth(seen):
    return rp.learners.Smooth().learn(seen).respond


def trial(make, d, rounds, noise, seed):
    """Return observations, and a function that gives a method's error over the spread of the true choices."""
    rng = np.random.default_rng([seed, d, rounds])
    agent = make(d, rng)
    seen, test = cases.observed(agent, rounds, noise, rng), rng.uniform(1, 3, (500, d))
    truth = agent.respond(test)
    return seen, lambda predict: np.linalg.norm(predict(test) - truth) / np.linalg.norm(truth - truth.mean(axis=0))


def summary(name, ratios):
    print(f"{name}: {geometric_mean(ratios):.2f} (worst {max(ratios):.2f} of {len(ratios)})", flush=True)


def noisy():
    print("Error at 10% and 30% noise over polynomial ridge regression's; then over the Gaussian process's.")
    for title, families in (("Unseen", cases.UNSEEN), ("Outside", cases.OUTSIDE), ("Inside", cases.INSIDE)):
        over_ridge, over_process = [], []
        for seed, (name, make) in enumerate(families.items()):
            for (d, rounds), noise in itertools.product(SIZES, (0.1, 0.3)):
                seen, error = trial(make, d, rounds, noise, seed)
                ours = error(surplus(seen))
                over_ridge.append(ours / error(polynomial(seen)))
                if rounds <= MOST_GP_ROUNDS:
                    over_process.append(ours / error(gaussian_process(seen)))
            summary(f"  {name}", over_ridge[-2 * len(SIZES) :])
        summary(f"{title}, over ridge", over_ridge)
        print(f"{title}, cases above 1.1: {np.sum(np.greater(over_ridge, 1.1))}")
        summary(f"{title}, over the Gaussian process", over_process)


def two_goods():
    """Six more samples of each case tell a weakness of the model from the luck of one sample."""
    print("Two goods. Error over polynomial ridge regression's:")
    ratios = []
    for name, make in (cases.UNSEEN | cases.OUTSIDE).items():
        settings = itertools.product((100, 4000), (0.1, 0.3), range(200, 206))
        trials = [trial(make, 2, rounds, noise, seed) for rounds, noise, seed in settings]
        family = [error(surplus(seen)) / error(polynomial(seen)) for seen, error in trials]
        summary(f"  {name}", family)
        ratios += family
    summary("All", ratios)
    print(f"Cases above 1.1: {np.sum(np.greater(ratios, 1.1))}")


def sampled():
    print("One sampled outcome a round. Error over multinomial logit's:")
    for name, make in (("quadratic cost", cases.quadratic_worker), ("logit", cases.logit_worker)):
        trials = [trial(make, d, rounds, "sampled", seed) for d, rounds in SIZES for seed in (100, 101)]
        summary(f"  {name}", [error(surplus(seen)) / error(logit(seen)) for seen, error in trials])


def exact():
    print(f"No noise. Error over Smooth's, with errors under {EXACT:g} of the choices' spread counted as that:")
    ratios = []
    for seed, (name, make) in enumerate((cases.OUTSIDE | cases.INSIDE).items()):
        for d, rounds in ((2, 100), (5, 200)):
            seen, error = trial(make, d, rounds, 0.0, seed)
            ratios.append(max(error(surplus(seen)), EXACT) / max(error(smooth(seen)), EXACT))
        summary(f"  {name}", ratios[-2:])
    summary("All", ratios)


def speed():
    ratios = []
    for seed, make in enumerate(cases.UNSEEN.values()):
        seen = trial(make, 5, 500, 0.1, seed)[0]
        ratios.append(timed(surplus, seen, repeats=3)[0] / timed(gaussian_process, seen)[0])
    summary("500 rounds of 5 goods, time over the Gaussian process's", ratios)
    for name, make in (("mixed logit", cases.mixed_logit), ("market with corners", cases.market)):
        for rounds in (100, 1000, 10_000, 100_000):
            seen, error = trial(make, 5, rounds, 0.3, 0)
            seconds, predict = timed(surplus, seen)
            print(f"{name}, {rounds:,} rounds: {seconds:.2f} s, error {error(predict):.4f}", flush=True)
    tracemalloc.start()
    surplus(seen)
    print(f"Peak memory at 100,000 rounds: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def goods():
    """1,000 rounds with 10% noise. The error of polynomial ridge regression is in brackets."""
    for name in ("log", "CES", "quadratic", "nested logit", "mixed logit", "baskets"):
        cells = []
        for d in (10, 30, 128):
            seen, error = trial((cases.INSIDE | cases.OUTSIDE)[name], d, 1000, 0.1, 0)
            seconds, predict = timed(surplus, seen)
            cells.append(f"{d} goods {seconds:.1f} s, error {error(predict):.3f} ({error(polynomial(seen)):.3f})")
        print(f"{name}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (noisy, two_goods, sampled, exact, speed, goods)}
    for name in sys.argv[1:] or parts:
        parts[name]()
