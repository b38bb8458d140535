"""Shops that ``Demand`` did not assume, beside the method that an economist would use for each.

Name the parts to run: alone, pairs, cautions, real, size. By default all run. SEEDS sets the number of seeds.
"""

import itertools
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from common import data

import revpref as rp
from revpref import analysis
from revpref.retail.stores import reach_of_mean_elasticities

SEEDS = int(os.environ.get("SEEDS", 200))
TRUTH, AT_ONCE, FOR_GOOD, NOISE = -2.0, -3.5, -1.5, 0.2
WORLDS = ("plain", "chasing", "unlike", "persistent", "wandering", "sold out", "stocking")
warnings.simplefilter("ignore")


def series(rng, weeks, persistence):
    """Return standard normal draws with this autocorrelation."""
    draws = rng.standard_normal(weeks)
    for week in range(1, weeks):
        draws[week] = persistence * draws[week - 1] + np.sqrt(1 - persistence**2) * draws[week]
    return draws


def shop(traits, seed):
    """Return one good's sales at a constant elasticity, which no twin has exactly, and each store's lasting one."""
    rng = np.random.default_rng(seed)
    stores, weeks = (12, 52) if "unlike" in traits else (1, 156)
    persistence = 0.9 if {"persistent", "wandering"} & {*traits} else 0.0
    tables, truths = [], []
    for store in range(stores):
        cost, shock, whim = (series(rng, weeks, persistence) for _ in range(3))
        if "wandering" in traits:
            shock = 0.5 * rng.standard_normal(weeks) + 0.2 * rng.standard_normal(weeks).cumsum()
        logs = 0.1 * cost + 0.05 * whim + (0.06 * shock if "chasing" in traits else 0)
        shift = rng.normal(0, 0.9) if "unlike" in traits else 0.0
        now, truth = (AT_ONCE, FOR_GOOD) if "stocking" in traits else (TRUTH, TRUTH)
        shift = min(shift, -truth - 0.1)
        demand = np.exp(5 + rng.normal() + (now + shift) * logs + (truth - now) * np.r_[0, logs[:-1]] + NOISE * shock)
        stock = np.quantile(demand, 0.8) if "sold out" in traits else np.inf
        columns = {"store": store, "week": range(weeks), "p_tea": 2 * np.exp(logs), "q_tea": np.minimum(demand, stock)}
        tables.append(pd.DataFrame(columns | {"cost": cost, "empty": demand >= stock}))
        truths.append(truth + shift)
    return pd.concat(tables, ignore_index=True), np.array(truths)


def options_for(traits):
    given = {"chasing": {"instruments": ["cost"]}, "sold out": {"sold_out": "empty"}, "stocking": {"last_prices": True}}
    return {"by": "store", "pool": "unlike" in traits} | {k: v for one in traits for k, v in given.get(one, {}).items()}


def peer(world, table):
    """Return its estimates of each store's elasticity."""
    import statsmodels.api as sm
    from linearmodels.iv import IV2SLS
    from scipy import optimize, stats

    x, y = np.log(table.p_tea).rename("x"), np.log(table.q_tea)
    terms = sm.add_constant(x - x.mean())
    if world == "chasing":
        return IV2SLS(y, terms[["const"]], x, table.cost).fit().params["x"]
    if world == "unlike":
        fit = sm.MixedLM(y, terms, table.store, terms).fit()
        return np.array([fit.params["x"] + own["x"] for own in fit.random_effects.values()])
    if world in ("persistent", "wandering"):
        return sm.GLSAR(y, terms, rho=1).iterative_fit(maxiter=20).params["x"]
    if world == "stocking":
        return sm.OLS(y, terms.assign(before=terms.x.shift()), missing="drop").fit().params[1:].sum()
    line = sm.OLS(y, terms).fit().params.to_numpy()
    if world == "sold out":  # Tobit.

        def misfit(guess):
            errors = (y - terms @ guess[:2]) / np.exp(guess[2])
            return -np.where(table["empty"], stats.norm.logsf(errors), stats.norm.logpdf(errors) - guess[2]).sum()

        line = optimize.minimize(misfit, [*line, np.log(NOISE)]).x
    return line[1]


def trial(traits, seed):
    table, truths = shop(traits, seed)
    twins = analysis.learn(table, **options_for(traits))
    found = analysis.elasticities(twins)
    covered = (found.lasting_lower <= truths) & (truths <= found.lasting_upper)
    theirs = peer(traits[0], table) - truths if len(traits) == 1 else np.nan
    cautioned = any(twin.cautions for twin in twins.values())
    return pd.DataFrame({"ours": found.lasting - truths, "theirs": theirs, "covered": covered, "cautioned": cautioned})


def show(pool, traits, seeds):
    rows = pd.concat(pool.map(trial, itertools.repeat(traits), range(seeds), chunksize=5))
    ours, theirs = np.sqrt((rows[["ours", "theirs"]] ** 2).mean())
    beside = f"peer {theirs:.3f}, ratio {ours / theirs:.2f}; " if theirs == theirs else ""
    print(
        f"{' + '.join(traits):24} bias {rows.ours.mean():+.3f}; error {ours:.3f}; {beside}"
        f"covers {rows.covered.mean():.0%}; cautions {rows.cautioned.mean():.0%}",
        flush=True,
    )


def mean_trial(seed):
    """Return the miss of the mean over stores, and half the width of the report's interval."""
    table, truths = shop(("unlike",), seed)
    twins = analysis.learn(table, **options_for(("unlike",)))
    reach = reach_of_mean_elasticities(twins.values(), 0.9).iloc[0]
    return analysis.elasticities(twins).elasticity.mean() - truths.mean(), reach


def nested_logit(prices):
    """Two nests of three brands, whose cross elasticities are 1.02 within and 0.09 between."""
    within = np.exp((-1.3 - 0.6 * (prices - 2)) / 0.3).reshape(-1, 2, 3)
    nests = within.sum(axis=2) ** 0.3
    shares = nests / (1 + nests.sum(axis=1, keepdims=True))
    return 3000 * (shares[:, :, None] * within / within.sum(axis=2, keepdims=True)).reshape(prices.shape)


def nests_trial(traits, given, weeks, seed):
    rng, brands = np.random.default_rng(seed), "abcdef"
    persistence = 0.9 if "persistent" in traits else 0.0
    cost, shock, whim = (np.column_stack([series(rng, weeks, persistence) for _ in brands]) for _ in range(3))
    logs = 0.1 * cost + 0.05 * whim + (0.06 * shock if "chasing" in traits else 0)
    lag = FOR_GOOD - TRUTH if "stocking" in traits else 0.0
    demand = nested_logit(2 * np.exp(logs)) * np.exp(NOISE * shock + lag * np.r_[0 * logs[:1], logs[:-1]])
    stock = np.quantile(demand, 0.8, axis=0) if "sold out" in traits else np.inf
    columns = {"p": 2 * np.exp(logs), "q": np.minimum(demand, stock), "cost": cost, "empty": demand >= stock}
    table = pd.DataFrame(
        {f"{name}_{good}": own[:, k] for name, own in columns.items() for k, good in enumerate(brands)}
    )
    segments = dict(zip(brands, "xxxyyy")) if given else None
    found = analysis.elasticities(
        analysis.learn(table.assign(store=0), segments=segments, **options_for(traits)), baseline=2
    )
    steps = 1e-5 * np.eye(6)
    truths = (np.log(nested_logit(2 * (1 + steps)) / nested_logit(2 * (1 - steps))).T / 2e-5 + lag * np.eye(6)).ravel()
    kinds = np.where(np.eye(6), "own", np.where(np.kron(np.eye(2), np.ones((3, 3))), "within", "between")).ravel()
    covered = (found.lasting_lower <= truths) & (truths <= found.lasting_upper)
    return pd.DataFrame({"kind": kinds, "miss": found.lasting - truths, "covered": covered})


def show_nests(pool, traits, given, weeks):
    rows = pd.concat(pool.map(nests_trial, *map(itertools.repeat, (traits, given, weeks)), range(SEEDS // 5)))
    parts = (
        f"{kind} bias {own.miss.mean():+.2f}, worst {own.miss.abs().max():.2f}, covers {own.covered.mean():.0%}"
        for kind, own in rows.groupby("kind")
    )
    name = " + ".join([f"nests {'given' if given else 'learned'}", *traits])
    print(f"{name}, {weeks} weeks: {'; '.join(parts)}; all cover {rows.covered.mean():.0%}", flush=True)


def alone(pool):
    for world in WORLDS:
        show(pool, (world,), SEEDS // 2 if world == "unlike" else SEEDS)
    misses, reaches = np.transpose(list(pool.map(mean_trial, range(SEEDS // 2))))
    print(f"the mean over unlike stores: within {reaches.mean():.2f}, covers {np.mean(np.abs(misses) <= reaches):.0%}")
    for weeks, given in itertools.product((1000, 104), (True, False)):
        show_nests(pool, (), given, weeks)


def pairs(pool):
    for traits in itertools.combinations([world for world in WORLDS[1:] if world != "wandering"], 2):
        show(pool, traits, SEEDS // 5 if "unlike" in traits else SEEDS)
    for world in ("chasing", "persistent", "sold out", "stocking"):
        show_nests(pool, (world,), False, 300)


def cautions_of(traits, seed):
    """The learner is told nothing of the world."""
    return bool(analysis.learn(shop(traits, seed)[0])[""].cautions)


def false_caution(name, seed):
    """The data are of the kind that the learner is for."""
    rng, noise = np.random.default_rng(seed), 0.1 if name in ("Demand", "Surplus", "Utility") else 0.0
    if name == "Latency":
        roads = [(0, 1, {"latency": [1, 1]}), (0, 1, {"latency": [2, 0.5]}), (0, 1, {"latency": [0.5, 2]})]
        agent = rp.RoutingAgent(roads, {(0, 1): 10}, noise=0.05)
    elif name in ("Utility", "Afriat"):
        agent = rp.Consumer(rp.functions.CobbDouglas(rng.dirichlet([5, 5, 5])), budget=10, noise=noise)
    else:
        agent = rp.Buyer(rp.functions.Log(rng.uniform(8, 14, 3)), noise=noise)
    return bool(getattr(rp.learners, name)().learn(agent.observe(rng.uniform(1, 4, (80, 3)), seed=seed)).cautions)


def cautions(pool):
    for name in ("Demand", "Surplus", "Smooth", "Separable", "Regularized", "FCF", "Utility", "Afriat", "Latency"):
        share = np.mean(list(pool.map(false_caution, itertools.repeat(name), range(SEEDS // 4))))
        print(f"{name}, on data that fit: a caution on {share:.0%} of fits", flush=True)
    for world in ("plain", "persistent", "sold out", "stocking"):
        share = np.mean(list(pool.map(cautions_of, itertools.repeat((world,)), range(SEEDS))))
        print(f"{world}, with no options: a caution on {share:.0%} of fits")


def own_elasticities(twins):
    return analysis.elasticities(twins).query("good == price_of")


def real(pool):
    import pyblp

    fish = data("fish.csv")
    for instruments in (None, ["waves_2_days", "waves_3_days"]):
        twins = analysis.learn(fish, covariates=["weekday"], instruments=instruments)
        found = own_elasticities(twins).iloc[0]
        strength = twins[""].diagnostics.get("instrument_strength", np.nan)
        print(f"fish, {instruments}: {found.elasticity:.2f} ({found.lower:.2f}, {found.upper:.2f}); F {strength:.1f}")
    pyblp.options.verbose = False
    cereal = pd.read_csv(pyblp.data.NEVO_PRODUCTS_LOCATION)
    logit = pyblp.Problem(pyblp.Formulation("prices", absorb="C(product_ids)"), cereal).solve()
    theirs = logit.extract_diagonals(logit.compute_elasticities()).ravel()
    print(f"cereal, pyblp's logit: mean own elasticity {theirs.mean():.2f}")
    layout = {"good": "product_ids", "round": "market", "prices": "prices", "quantities": "shares"}
    cereal["market"] = pd.factorize(cereal.market_ids)[0]
    for instruments in (None, list(cereal.filter(like="demand_instruments"))):
        found = own_elasticities(analysis.learn(cereal, instruments=instruments, **layout))
        print(f"cereal, Demand {'with' if instruments else 'without'} instruments: {found.elasticity.mean():.2f}")


def category(goods):
    """Learn and price segments of ten goods, and return the seconds, the peak memory and the error."""
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.12, (104, goods // 10, 10))
    sales = np.exp(4 - 3 * logs + logs.mean(axis=2, keepdims=True) + rng.normal(0, NOISE, logs.shape))
    week, good = np.divmod(np.arange(logs.size), goods)
    table = pd.DataFrame({"week": week, "item": good, "kind": good // 10, "price": 2 * np.exp(logs.ravel())})
    start = time.perf_counter()
    twins = analysis.learn(table.assign(quantity=sales.ravel()), good="item", segments="kind")
    analysis.price(twins, costs=1.3)
    seconds = time.perf_counter() - start
    error = np.sqrt(np.mean((own_elasticities(twins).elasticity + 2.9) ** 2))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, error


def size(pool):
    category(20)
    (few, *_), (many, memory, error) = category(100), category(1000)
    print(
        f"100 goods: {few:.1f} s. 1,000 goods: {many:.1f} s, {many / few:.1f} times; {memory:.0f} MB; error {error:.2f}"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for part in sys.argv[1:] or ["alone", "pairs", "cautions", "real", "size"]:
            globals()[part](pool)
