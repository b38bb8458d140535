"""Consumers' parameters, elasticities and surveys, beside least squares and the almost ideal demand system.

Name the parts to run: subjects, engel, meat, scale. By default all are run.
"""

import resource
import sys
import warnings

import numpy as np
import pandas as pd
from common import data, timed
from scipy.optimize import least_squares
from scipy.special import expit

import revpref as rp

warnings.simplefilter("ignore", rp.RevprefWarning)
SUBJECTS = 400
LABS = {
    "mild": ((0.5, 2), (0, 0.5), (1, 5)),
    "varied": ((0.2, 3), (0, 1.5), (1, 5)),
    "narrow prices": ((0.3, 2), (0, 0.6), (1, 2.5)),
    "no disappointment": ((0.3, 2), (0, 0), (1, 5)),
}
"""The ranges of risk aversion, of disappointment aversion and of prices."""


def by_least_squares(seen):
    """The peer knows that the two states are equally likely."""
    ratios = np.log(seen.prices[:, 0] / seen.prices[:, 1])
    outlays = seen.prices * seen.choices

    def misses(parameters):
        kink = np.log1p(parameters[1])
        return expit(ratios - (ratios - ratios.clip(-kink, kink)) / parameters[0]) - outlays[:, 0] / outlays.sum(axis=1)

    fits = [least_squares(misses, start, bounds=([0.05, 0], [5, 3])) for start in ([1, 0.2], [0.5, 0.8])]
    return min(fits, key=lambda fit: fit.cost).x


def subjects():
    for name, (risks, disappointments, prices) in LABS.items():
        rng = np.random.default_rng(28)
        truths = np.c_[rng.uniform(*risks, SUBJECTS), rng.uniform(*disappointments, SUBJECTS)]
        people = (rp.Consumer(rp.functions.DisappointmentAversion([0.5, 0.5], *row), 100, noise=0.15) for row in truths)
        lab = {str(k): person.observe(rng.uniform(*prices, (50, 2)), seed=rng) for k, person in enumerate(people)}
        theirs = np.abs([by_least_squares(seen) for seen in lab.values()] - truths).mean(axis=0)
        print(f"{name}: least squares errs by {theirs.round(3)} in risk and disappointment aversion")
        for pool in (False, True):
            table = rp.analysis.effects(rp.analysis.learn(lab, kind="consumer", pool=pool))
            table = table.pivot(index="group", columns="effect").reindex(list(lab))
            names = ["risk_aversion", "disappointment_aversion"]
            ours, lower, upper = (table[side][names].to_numpy() for side in ("estimate", "lower", "upper"))
            errors, covered = (
                np.nanmean(np.abs(ours - truths), axis=0),
                np.mean((lower <= truths) & (truths <= upper), axis=0),
            )
            print(
                f"  pool={pool}: {errors.round(3)}, covering {covered.round(3)}; {np.isnan(ours[:, 0]).sum()} with none"
            )


class Quaids:
    """The quadratic almost ideal system of Banks, Blundell and Lewbel (1997), with household size."""

    def __init__(self, goods, rng):
        self.alpha = rng.dirichlet(np.full(goods, 12.0))
        self.beta, self.lam, self.size = (
            self._sum_to_zero(scale * rng.uniform(-1, 1, goods)) for scale in (0.3, 0.08, 0.05)
        )
        links = np.triu(rng.uniform(-0.3, 0.6, (goods, goods)), 1) * np.outer(self.alpha, self.alpha)
        self.gamma = np.diag((links + links.T).sum(axis=1)) - links - links.T

    def _sum_to_zero(self, rates):
        return self.alpha * (rates - rates @ self.alpha)

    def shares(self, prices, budgets, sizes=2):
        logs, alpha = np.log(prices), self.alpha + np.multiply.outer(sizes - 2, self.size)
        real = np.log(budgets / 100) - np.sum(logs * (alpha + logs @ self.gamma / 2), axis=1)
        bend = real**2 / np.exp(logs @ self.beta)
        return alpha + logs @ self.gamma + np.outer(real, self.beta) + np.outer(bend, self.lam)

    def budget_elasticities(self, prices, budget):
        below, above = np.log(self.shares(np.tile(prices, (2, 1)), budget * np.exp([-1e-4, 1e-4])))
        return 1 + (above - below) / 2e-4

    def survey(self, households, rng):
        """Prices differ by region. Shares have 30% noise, and one purchase in twenty is missed."""
        goods = len(self.alpha)
        prices = rng.lognormal(0, 0.15, (40, goods))[rng.integers(40, size=households)]
        budgets, sizes = 100 * np.exp(rng.normal(0, 0.5, households).clip(-1.5, 1.5)), rng.integers(1, 6, households)
        outlays = self.shares(prices, budgets, sizes).clip(0) * rng.gamma(11, 1 / 11, prices.shape)
        outlays *= (rng.random(prices.shape) > 0.05) | (outlays == outlays.max(axis=1, keepdims=True))
        quantities = outlays / outlays.sum(axis=1, keepdims=True) * budgets[:, None] / prices
        names = [f"{side}_g{good}" for side in "pq" for good in range(goods)]
        return pd.DataFrame(np.c_[prices, quantities], columns=names).assign(size=sizes), budgets


def identities(table, shares):
    """Return the largest failure of adding up, homogeneity and symmetry."""
    ordinary, compensated = (table[name].to_numpy().reshape(len(shares), -1) for name in ("elasticity", "compensated"))
    slutsky = shares[:, None] * compensated[:, :-1]
    return np.abs(
        np.r_[shares @ ordinary + np.r_[shares, -1], ordinary.sum(axis=1), (slutsky - slutsky.T).ravel()]
    ).max()


def engel():
    for goods, covariates in ((4, None), (6, ["size"]), (12, ["size"])):
        worst, covered, failures = [], [], []
        for rng in map(np.random.default_rng, range(10)):
            truth = Quaids(goods, rng)
            truth.size *= bool(covariates)
            table, budgets = truth.survey(5000, rng)
            twin = rp.analysis.learn(table, kind="consumer", covariates=covariates)[""]
            twin, prices, misses = twin.given({"size": 2}) if covariates else twin, np.ones(goods), []
            for budget in np.quantile(budgets, [0.1, 0.5, 0.9]):
                found = rp.analysis.elasticities(twin, baseline=prices, budget=budget)
                rows, true = found[found["price_of"] == "budget"], truth.budget_elasticities(prices, budget)
                misses += [*np.abs(rows["elasticity"] - true)]
                covered += [*((rows["lower"] <= true) & (true <= rows["upper"]))]
                failures.append(identities(found, twin.respond(prices, budget) / budget))
            worst.append(max(misses))
        print(
            f"{goods} goods: a survey's worst budget elasticity is off by {np.median(worst):.3f}, at most "
            f"{max(worst):.3f}; intervals cover {np.mean(covered):.0%}; identities hold to {max(failures):.0e}"
        )


def almost_ideal(logs, budgets, shares, shifts, past):
    """Iterated linear least squares with the translog index, under adding up, homogeneity and symmetry."""
    goods, pairs = logs.shape[1], np.transpose(np.triu_indices(logs.shape[1], 1))
    steps = np.eye(goods)[pairs[:, 0]] - np.eye(goods)[pairs[:, 1]]
    logs, budgets = logs - logs[past].mean(axis=0), np.log(budgets) - np.log(budgets[past]).mean()
    by_pair = (logs @ steps.T)[:, None] * steps.T
    index, whitening = logs @ shares[past].mean(axis=0), np.eye(goods - 1)
    for _ in range(30):
        own = np.einsum("ij,tk->tijk", np.eye(goods, goods - 1), np.c_[shifts, budgets - index]).reshape(
            *logs.shape, -1
        )
        design = np.concatenate([own, by_pair], axis=2)[:, :-1]
        rows, targets = whitening @ design[past], shares[past, :-1] @ whitening.T
        coefficients = np.linalg.lstsq(np.vstack(rows), targets.ravel())[0]
        fitted = np.c_[design @ coefficients, 1 - np.sum(design @ coefficients, axis=1)]
        alpha = shifts @ coefficients[: own.shape[2]].reshape(goods - 1, -1)[:, :-1].T
        alpha = np.c_[alpha, 1 - alpha.sum(axis=1)]
        index = np.sum(logs * (alpha + by_pair @ coefficients[own.shape[2] :] / 2), axis=1)
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov((fitted - shares)[past, :-1].T)))
    return fitted


def meat():
    table = pd.read_csv(data("us_meat.csv"))
    prices, quantities = (table.filter(like=side).to_numpy() for side in ("_p", "_q"))
    budgets = np.sum(prices * quantities, axis=1)
    shares = prices * quantities / budgets[:, None]
    shifts = np.c_[np.eye(4)[table["qtr"] - 1], np.linspace(-0.5, 0.5, len(table))]
    for share in (0.2, 0.1, 0.3, 0.4):
        known = int((1 - share) * len(table) + 1e-9)
        theirs = np.abs(almost_ideal(np.log(prices), budgets, shares, shifts, slice(known)) - shares)[known:].mean()
        layout = {"prices": "*_p", "quantities": "*_q", "kind": "consumer", "trend": True, "season": 4}
        ours = rp.analysis.holdout(table.drop(columns=["year", "qtr"]), share=share, **layout)["error"][0]
        print(f"The last {share:.0%} of the quarters: Utility {ours:.5f}, the almost ideal system {theirs:.5f}")


def scale():
    rng = np.random.default_rng(0)
    table = Quaids(12, rng).survey(50_000, rng)[0]
    rp.analysis.learn(table[:100], kind="consumer")
    for covariates in (None, ["size"]):
        few, many = (
            timed(rp.analysis.learn, table[:rows], kind="consumer", covariates=covariates)[0] for rows in (5000, 50_000)
        )
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"Covariates {covariates}: {few:.1f} s and {many:.1f} s, {many / few:.1f} times; {memory:.2f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (subjects, engel, meat, scale)}
    for part in sys.argv[1:] or parts:
        parts[part]()
