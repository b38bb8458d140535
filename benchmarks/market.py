"""GARP and CCEI against prefgraph, every Houtman-Maks index, the Demand learner's holdout error, and growth.

Name the parts to run, such as `python benchmarks/market.py speed growth`; by default all run.
"""

import resource
import sys

import numpy as np
import pandas as pd
from common import data, timed
from prefgraph.engine import Engine

from revpref import Observations, RevprefError, analysis, learners


def speed():
    lab, expected = pd.read_csv(data("lab_choices.csv")), pd.read_csv(data("expected/lab_choices.csv"))
    arrays = [
        tuple(np.ascontiguousarray(rows.filter(like=side)) for side in ("p_", "q_"))
        for _, rows in lab.groupby("subject", sort=False)
    ]
    tenfold = pd.concat([lab.assign(subject=lab.subject * 10 + copy) for copy in range(10)], ignore_index=True)
    analysis.garp(lab, by="subject")
    ours, found = timed(analysis.garp, lab, by="subject", repeats=15)
    theirs = timed(Engine(metrics=["garp", "ccei"]).analyze_arrays, arrays, repeats=15)[0]
    assert found.garp.equals(expected.garp) and np.allclose(found.ccei, expected.ccei, rtol=1e-9, atol=0)
    print(
        f"1,182 subjects: {ours * 1e3:.1f} ms from the DataFrame; prefgraph {theirs * 1e3:.1f} ms from "
        f"arrays, {theirs / ours:.1f} times"
    )
    print(
        f"ten times the subjects: {timed(analysis.garp, tenfold, by='subject', repeats=7)[0] / ours:.1f} times the cost"
    )


def houtman_maks():
    lab, expected = pd.read_csv(data("lab_choices.csv")), pd.read_csv(data("expected/lab_choices.csv"))
    seconds, audited = timed(analysis.audit, lab, by="subject", houtman_maks=True, draws=0)
    print(
        f"Houtman-Maks: {np.sum(audited.houtman_maks == expected.houtman_maks)} of {len(expected)} agree, "
        f"in {seconds:.0f} s"
    )


def holdout():
    juice = {"by": "store", "good": "brand", "round": "week"}
    for name, layout in (("tuna.csv", {}), ("orange_juice.csv", juice)):
        table = analysis.holdout(data(name), **layout)
        errors = table.groupby("model", sort=False).error.mean()
        print(name, errors.round(4).to_dict(), f"ratio to log-log {errors['demand'] / errors['loglog']:.3f}")

    seen_in_full = []
    for seen in analysis.read(data("orange_juice.csv"), **juice).values():
        last = seen[int(0.8 * len(seen)) :]
        predicted = learners.Demand().learn(seen).respond(last.prices)
        seen_in_full.append(np.abs(predicted - last.choices).sum() / last.choices.sum())
    print(f"juice, fitted to the held-out rounds too: ratio {np.mean(seen_in_full) / errors['loglog']:.3f}")


def growth():
    def rounds(count, goods):
        rng = np.random.default_rng(0)
        prices = rng.uniform(1, 3, (count, goods))
        return Observations(prices=prices, choices=10 / prices * rng.lognormal(0, 0.1, prices.shape), kind="buyer")

    def attempt(seen):
        try:
            return learners.Demand().learn(seen) and "fitted"
        except RevprefError:
            return "refused"

    analysis.bounds(rounds(2000, 3), [2, 2, 2])
    for count in (4_000, 40_000):
        seconds = timed(analysis.bounds, rounds(count, 3), [2, 2, 2])[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"bounds on {count:,} rounds of 3 goods: {seconds:.1f} s, with a peak of {peak:.0f} MB so far")
    seconds, outcome = timed(attempt, rounds(10_000, 128))
    print(f"Demand on 10,000 rounds of 128 goods: {outcome} in {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, speed, houtman_maks, holdout)}
    for name in sys.argv[1:] or parts:
        parts[name]()
