"""Budget data: exact indices, speed against prefgraph, prediction of lab subjects, and recovery of known utilities.

Name the parts to run: indices, speed, lab, recovery. By default all are run.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from common import data, timed
from scipy.optimize import least_squares
from scipy.special import expit

import revpref as rp
from revpref import analysis, functions, learners
from revpref.consumers.utility import pooled_consumers


def lab_table():
    return pd.read_csv(data("lab_choices.csv"))


def as_arrays(lab):
    subjects = lab.groupby("subject", sort=False)
    return [tuple(np.ascontiguousarray(rows.filter(like=side)) for side in ("p_", "q_")) for _, rows in subjects]


def indices():
    from prefgraph.engine import Engine

    lab = lab_table()
    seconds, ours = timed(analysis.garp, lab, by="subject", indices=["varian"])
    gaps = ours.varian - pd.read_csv(data("expected/lab_varian.csv")).varian
    print(f"Varian: {np.sum(gaps.abs() < 1e-10)} of {len(gaps)} agree to 1e-10, in {seconds:.1f} s")
    for row in np.flatnonzero(gaps.abs() >= 1e-10):
        print(f"  subject {ours.subject[row]}: ours is {ours.varian[row]:.3g}, {gaps[row]:+.2g} from the published one")
    ours, arrays = analysis.garp(lab, by="subject", indices=["harp", "money_pump", "violations"]), as_arrays(lab)
    results = Engine(metrics=["garp", "mpi", "harp"]).analyze_arrays(arrays)
    theirs = pd.DataFrame([result.to_dict() for result in results])
    counts, pumps = ours.garp_violations == theirs.n_violations, (ours.money_pump - theirs.mpi).abs() < 1e-8
    print(f"prefgraph agrees on {counts.sum()} counts of violations and {pumps.sum()} money pumps")
    disputed = [arrays[row] for row in np.flatnonzero(ours.harp != theirs.is_harp)]
    ratios = (prices @ choices.T / np.sum(prices * choices, axis=1)[:, None] for prices, choices in disputed)
    refuted = sum((ratio * ratio.T).min() < 1 - 1e-9 for ratio in ratios)
    print(f"prefgraph passes {len(disputed)} more subjects on HARP; {refuted} of them fail it on a pair of rounds")


def speed():
    """We start from the DataFrame and include the CCEI every time. prefgraph gets a pair of arrays per subject."""
    from prefgraph.engine import Engine

    arrays = as_arrays(lab := lab_table())
    for name, asked, metrics in (
        ("GARP and CCEI", [], ["ccei"]),
        ("counts of violations, WARP and SARP", ["violations", "warp", "sarp"], []),
        ("HARP", ["harp"], ["harp"]),
        ("money pump", ["money_pump"], ["mpi"]),
    ):
        analysis.garp(lab, by="subject", indices=asked)
        ours = timed(analysis.garp, lab, by="subject", indices=asked, repeats=15)[0]
        theirs = timed(Engine(metrics=["garp", *metrics]).analyze_arrays, arrays, repeats=15)[0]
        print(f"{name}: {ours * 1e3:.1f} ms; prefgraph {theirs * 1e3:.1f} ms, {theirs / ours:.1f} times")


def ces_share(parameters, log_ratio):
    return expit(parameters[0] + (1 - np.exp(parameters[1])) * log_ratio)


def disappointed_share(parameters, log_ratio):
    kink = parameters[0] ** 2
    return expit(log_ratio - np.exp(parameters[1]) * (log_ratio - np.clip(log_ratio, -kink, kink)))


def log_ratios(seen):
    return np.log(seen.prices[:, 0] / seen.prices[:, 1])


def spending(seen):
    return np.sum(seen.prices * seen.choices, axis=1)


def first_share(seen, choices):
    return seen.prices[:, 0] * choices[:, 0] / spending(seen)


def by_least_squares(share, seen, **options):
    ratios, shares = log_ratios(seen), first_share(seen, seen.choices)
    return least_squares(lambda parameters: share(parameters, ratios) - shares, [0.3, 0.0], **options).x


def fitted_share(share, fits, subject, seen):
    return share(fits[subject], log_ratios(seen))


def lab():
    subjects = {name: replace(seen, kind="consumer") for name, seen in analysis.read(lab_table(), by="subject").items()}
    past, future = ({name: seen[part] for name, seen in subjects.items()} for part in (np.s_[:20], np.s_[20:]))

    def report(name, seconds, predict):
        errors = [predict(subject, seen) - first_share(seen, seen.choices) for subject, seen in future.items()]
        print(f"{name}: mean absolute error {np.abs(errors).mean():.4f}, learned in {seconds:.1f} s")

    pooled_consumers(dict(list(past.items())[:3]))
    for name, learn in (
        ("Utility, pooled", lambda: pooled_consumers(past)),
        ("Utility, not pooled", lambda: pooled_consumers(past, pool=False)),
        ("Afriat", lambda: {k: learners.Afriat().learn(seen) for k, seen in past.items()}),
    ):
        seconds, twins = timed(learn)
        report(
            name, seconds, lambda k, seen, twins=twins: first_share(seen, twins[k].respond(seen.prices, spending(seen)))
        )
    for name, share, options in (
        ("CES by scipy", ces_share, {"bounds": (-6, 6)}),
        ("CES by scipy's MINPACK, with no bounds", ces_share, {"method": "lm"}),
        ("disappointment aversion by scipy", disappointed_share, {"bounds": (-6, 6)}),
    ):
        with np.errstate(all="ignore"):
            seconds, fits = timed(list, map(partial(by_least_squares, share, **options), past.values()))
            report(name, seconds, partial(fitted_share, share, dict(zip(past, fits))))


def recovery():
    """Three goods, 100 rounds, 5 draws. The last utility is outside the shapes that Utility fits."""
    for name, draw in (
        ("CES", lambda rng: functions.CES(rng.uniform(1, 2, 3), rng.uniform(-1.5, 0.7), 1)),
        ("Stone-Geary", lambda rng: functions.StoneGeary(rng.dirichlet([4, 4, 4]), rng.uniform(0, 1.2, 3))),
        ("a power per good", lambda rng: functions.Power(rng.uniform(1, 2, 3), rng.uniform(0.1, 0.7, 3))),
    ):
        for noise in (0, 0.1):
            errors = []
            for rng in map(np.random.default_rng, range(5)):
                person = rp.Consumer(draw(rng), [12, 30], noise=noise)
                seen, prices = person.observe(rng.uniform(1, 3, (100, 3)), seed=rng), rng.uniform(1, 3, (200, 3))
                twins = learners.Utility().learn(seen), learners.Afriat().learn(seen)
                errors.append([rp.pac.score(twin, person, prices).response_rmse for twin in twins])
            smooth, planes = np.mean(errors, axis=0)
            print(f"{name}, noise {noise}: demand error {smooth:.2g} for Utility, and {planes:.2g} for Afriat")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["indices", "speed", "lab", "recovery"]:
        globals()[part]()
