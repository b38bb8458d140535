"""The Demand learner against regression and LightGBM on real stores, against the truth in simulations, and its growth.

Name the parts to run, such as `python benchmarks/demand.py juice speed`; by default all run. For `speed`, set
REVPREF_RELEASE to a folder that holds the source of release 1.0.0, to time it too.
"""

import itertools
import os
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import data

from revpref import Observations, RevprefWarning, analysis, learners

JUICE = {"by": "store", "good": "brand", "round": "week"}
PROMOTIONS = ["deal", "feat"]
CUT, VALIDATION = 136, 112
RELEASE = f"""
import sys, time, revpref as rp
stores = rp.analysis.read(sys.argv[1], **{JUICE})
start = time.process_time()
twins = [rp.learners.Demand().learn(seen) for seen in stores.values()]
print(time.process_time() - start)
"""


def promotions():
    return pd.read_csv(data("orange_juice_promotions.csv"))


def store_error(rows, predicted):
    return ((predicted - rows.quantity).abs().groupby(rows.store).sum() / rows.groupby("store").quantity.sum()).mean()


def with_rivals(table):
    """Give each row every brand's log price and promotions, and its price against its usual one and the rivals'."""
    table = table.assign(log_price=np.log(table.price))
    wide = table.pivot(index=["store", "week"], columns="brand", values=["log_price", *PROMOTIONS])
    table = table.join(wide.set_axis([f"{name}_{brand}" for name, brand in wide], axis=1), on=["store", "week"])
    usual = table[table.week < VALIDATION].groupby(["store", "brand"]).log_price.median().rename("usual")
    table["discount"] = table.log_price - table.join(usual, on=["store", "brand"]).usual
    return table.assign(relative=table.log_price - table.groupby(["store", "week"]).log_price.transform("mean"))


def recency(past, half_life):
    return 0.5 ** ((past.week.max() - past.week) / half_life)


def pooled_regression(past, future, half_life, ridge):
    from sklearn.linear_model import Ridge

    predicted, stores = pd.Series(0.0, future.index), np.unique(past.store)
    terms = list(past.filter(regex=r"_\d+$"))
    for brand, rows in past.groupby("brand"):
        # A large scale frees the brand's own terms and the store effects from the ridge.
        scales = [100 if term.endswith(f"_{brand}") else 1 for term in terms]
        later = future[future.brand == brand]
        old, new = (np.c_[side[terms] * scales, 100 * (side[["store"]].values == stores)] for side in (rows, later))
        model = Ridge(ridge).fit(old, np.log(rows.quantity), recency(rows, half_life))
        predicted[later.index] = np.exp(model.predict(new))
    return predicted


def boosted_trees(past, future, half_life, leaves, objective):
    import lightgbm

    features = [name for name in past if name not in ("week", "quantity", "cost", "price")]
    levels = np.log(past.quantity).groupby([past.store, past.brand]).mean().rename("level")
    old, new = (side.join(levels, on=["store", "brand"]) for side in (past, future))
    options = {"objective": objective, "num_leaves": leaves, "learning_rate": 0.08, "feature_fraction": 0.7}
    rows = lightgbm.Dataset(
        old[[*features, "level"]],
        np.log(old.quantity) - old.level,
        weight=recency(old, half_life),
        categorical_feature=["store", "brand"],
    )
    model = lightgbm.train(options | {"verbose": -1, "num_threads": 1, "seed": 0}, rows, 300)
    return np.exp(model.predict(new[[*features, "level"]]) + new.level)


def juice():
    table = promotions()
    for name, options in (
        ("pooled", {"pool": True}),
        ("pooled, last prices", {"pool": True, "last_prices": True}),
        ("pooled, the mean", {"pool": True, "mean": True}),
        ("store by store", {}),
    ):
        means = (
            analysis.holdout(table, covariates=PROMOTIONS, **options, **JUICE)
            .groupby("model", sort=False)
            .mean(numeric_only=True)
        )
        print(f"juice, {name}: {means.error.round(3).to_dict()}; 90% intervals hold {means.coverage['demand']:.1%}")
    table = with_rivals(table)

    def error(peer, setting, start, end):
        future = table[table.week.between(start, end - 1)]
        return store_error(future, peer(table[table.week < start], future, *setting))

    grids = {
        pooled_regression: list(itertools.product((15, 30, 60, np.inf), (1, 30, 300, 3000))),
        boosted_trees: list(itertools.product((30, np.inf), (7, 31), ("l2", "l1"))),
    }
    for peer, grid in grids.items():
        chosen = min(grid, key=lambda setting: error(peer, setting, VALIDATION, CUT))
        tested = {setting: error(peer, setting, CUT, np.inf) for setting in grid}
        print(
            f"{peer.__name__}: {tested[chosen]:.3f} with {chosen}, chosen on weeks {VALIDATION} to {CUT - 1}; "
            f"{min(tested.values()):.3f} with the best of {len(grid)} in hindsight"
        )


def coverage():
    meat = {"prices": "*_p", "quantities": "*_q", "deflator": "cpi"}
    trials = [("tuna.csv", {}), ("orange_juice.csv", JUICE), ("us_meat.csv", meat)]
    trials += [("us_meat.csv", meat | {"trend": True, "season": 4, "origins": origins}) for origins in (1, 20)]
    for name, options in trials:
        means = analysis.holdout(data(name), **options).groupby("model", sort=False).mean(numeric_only=True)
        extra = {key: options[key] for key in ("trend", "season", "origins") if key in options}
        print(
            f"{name} {extra or ''}: {means.error.round(3).to_dict()}; 90% intervals hold {means.coverage['demand']:.1%}"
        )


def simulations(trials=200):
    for truth in (0, -0.3, -2):
        tables = []
        for rng in map(np.random.default_rng, range(trials)):
            prices = rng.lognormal(0, 0.05, (104, 3))
            seen = Observations(prices=prices, choices=prices**truth * rng.lognormal(0, 0.15, (104, 3)), kind="buyer")
            tables.append(analysis.elasticities(learners.Demand().learn(seen)).query("good == price_of"))
        found = pd.concat(tables)
        held = np.mean((found.lower <= truth) & (truth <= found.upper))
        print(f"true elasticity {truth}: mean {found.elasticity.mean():.2f}; 90% intervals hold it {held:.1%}")

    def profit(prices):
        return np.sum((prices - 1) * prices**-2.5)

    shares, best = {"with deals known": [], "without": []}, np.full(3, 2.5 / 1.5)
    for rng in map(np.random.default_rng, range(trials // 4)):
        deal = rng.random((104, 3)) < 0.25
        prices = 1.7 * rng.lognormal(0, 0.05, deal.shape) * (1 - 0.25 * deal)
        sold = prices**-2.5 * 1.8**deal * rng.lognormal(0, 0.15, deal.shape)
        for name, covariates in zip(shares, ({"deal": deal}, None)):
            twin = learners.Demand().learn(
                Observations(prices=prices, choices=sold, kind="buyer", covariates=covariates)
            )
            shares[name].append(profit(analysis.price(twin, 1).price) / profit(best))
    print("share of the best profit:", {name: f"{np.mean(found):.1%}" for name, found in shares.items()})


def cpu_seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def peak():
    return f"a peak of {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB so far"


def speed():
    table, rng, options = promotions(), np.random.default_rng(0), {"covariates": PROMOTIONS, "pool": True, **JUICE}
    ours = min(cpu_seconds(analysis.learn, table, **options) for _ in range(2))
    print(f"42 stores pooled, from the DataFrame: {ours:.1f} s, with {peak()}")
    if release := os.environ.get("REVPREF_RELEASE"):
        command = [sys.executable, "-c", RELEASE, data("orange_juice.csv")]
        theirs = float(subprocess.check_output(command, cwd=release, env=os.environ | {"PYTHONPATH": release}))
        print(f"the release, one by one and without promotions: {theirs:.1f} s, {theirs / ours:.1f} times")
    tenfold = pd.concat([table.assign(store=table.store * 10 + copy) for copy in range(10)], ignore_index=True)
    tenfold["quantity"] *= rng.lognormal(0, 0.1, len(tenfold))
    print(f"ten times the stores: {cpu_seconds(analysis.learn, tenfold, **options) / ours:.1f} times, with {peak()}")
    prices = rng.uniform(1, 3, (10_000, 128))
    seen = Observations(prices=prices, choices=10 / prices * rng.lognormal(0, 0.1, prices.shape), kind="buyer")
    print(f"10,000 rounds of 128 goods: {cpu_seconds(learners.Demand().learn, seen):.1f} s, with {peak()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", RevprefWarning)
    parts = {part.__name__: part for part in (speed, juice, coverage, simulations)}
    for name in sys.argv[1:] or parts:
        parts[name]()
