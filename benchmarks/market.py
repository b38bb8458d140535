"""GARP and CCEI against prefgraph, every Houtman-Maks index, and the growth of model-free bounds.

Name the parts to run, such as `python benchmarks/market.py speed growth`; by default all run.
"""

import resource
import sys

import numpy as np
import pandas as pd
from common import data, timed
from prefgraph.engine import Engine

from revpref import Observations, analysis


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


def growth():
    def rounds(count, goods):
        rng = np.random.default_rng(0)
        prices = rng.uniform(1, 3, (count, goods))
        return Observations(prices=prices, choices=10 / prices * rng.lognormal(0, 0.1, prices.shape), kind="buyer")

    analysis.bounds(rounds(2000, 3), [2, 2, 2])
    for count in (4_000, 40_000):
        seconds = timed(analysis.bounds, rounds(count, 3), [2, 2, 2])[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"bounds on {count:,} rounds of 3 goods: {seconds:.1f} s, with a peak of {peak:.0f} MB so far")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, speed, houtman_maks)}
    for name in sys.argv[1:] or parts:
        parts[name]()
