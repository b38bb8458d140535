"""Choices from a menu, beside xlogit, statsmodels and LightGBM.

Name the parts to run: exact, held_out, speed, million, people, coverage, contracts. By default all are run.
"""

import itertools
import subprocess
import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import data, timed
from scipy import optimize, special, stats

import revpref as rp
from revpref import analysis

warnings.simplefilter("ignore", rp.RevprefWarning)


@dataclass
class Study:
    """A long table, whose rows are in order of person, round and option."""

    table: pd.DataFrame
    attributes: list
    unnamed: bool = False

    @classmethod
    def read(cls, file, names, attributes, **options):
        return cls(pd.read_csv(data(file)).rename(columns=names), attributes, **options)

    @property
    def layout(self):
        columns = {"good": "option", "round": "round", "choice": "chosen"}
        return columns | {"covariates": self.attributes, "unnamed": self.unnamed}

    def arrays(self):
        """Return the peers' inputs: the columns by choice, option and coefficient, the picks, and what was offered."""
        table = self.table
        choices = table.groupby([name for name in ("person", "round") if name in table], sort=False).ngroup()
        options, names = pd.factorize(table["option"])
        constants = np.eye(len(names))[options][:, len(names) if self.unnamed else 1 :]
        cells = np.column_stack([table["price"], constants, table[self.attributes], table["chosen"], 1 + 0 * options])
        dense = np.zeros((choices.max() + 1, len(names), cells.shape[1]))
        dense[choices, options] = cells
        return dense[:, :, :-2], dense[:, :, -2], dense[:, :, -1]

    def people(self):
        return pd.factorize(self.table.drop_duplicates(["person", "round"])["person"])[0]


def travel():
    names = {"traveller": "round", "mode": "option", "cost": "price"}
    return Study.read("travel_modes.csv", names, ["in_vehicle", "out_of_vehicle", "departures"])


def electricity():
    attributes = ["years", "local", "well_known", "time_of_day", "seasonal"]
    return Study.read("electricity.csv", {"question": "round", "offer": "option"}, attributes, unnamed=True)


def crackers():
    names = {"household": "person", "purchase": "round", "brand": "option"}
    return Study.read("crackers.csv", names, ["display", "feature"])


def by_xlogit(columns, picks, offered, people=None, draws=600):
    """With ``people`` it is the mixed logit, with an independent normal on every coefficient."""
    import xlogit

    count, options, width = columns.shape
    names = [f"x{k}" for k in range(width)]
    inputs = {"X": columns.reshape(-1, width), "y": picks.ravel(), "varnames": names, "verbose": 0}
    inputs |= {"ids": np.repeat(np.arange(count), options), "alts": np.tile(np.arange(options), count)}
    if not offered.all():
        inputs["avail"] = offered.ravel()
    if people is not None:
        inputs |= {"panels": np.repeat(people, options), "randvars": dict.fromkeys(names, "n"), "n_draws": draws}
    model = xlogit.MultinomialLogit() if people is None else xlogit.MixedLogit()
    model.fit(**inputs)
    return model


def exact():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    for name, study in (("travel modes", travel()), ("electricity", electricity())):
        columns, picks, offered = study.arrays()
        if "person" in study.table:
            study.table["round"] = study.table.groupby(["person", "round"]).ngroup()
        ours, twins = timed(analysis.learn, study.table, repeats=5, **study.layout)
        theirs, peer = timed(by_xlogit, columns, picks, offered, repeats=5)
        rows = offered > 0
        model = ConditionalLogit(picks[rows], columns[rows], groups=np.nonzero(rows)[0])
        slow, fit = timed(model.fit, method="bfgs", maxiter=500, gtol=1e-8, disp=False)
        table = twins[""].coefficients[["estimate", "standard_error"]]
        table = table.assign(xlogit=peer.coeff_, xlogit_error=peer.stderr, statsmodels=fit.params, its_error=fit.bse)
        likelihoods = twins[""].diagnostics["log_likelihood"], peer.loglikelihood, fit.llf
        print(f"{name}\n{table.to_string(float_format='{:.6f}'.format)}")
        print("log-likelihood: {:.4f} here, {:.4f} by xlogit, {:.4f} by statsmodels".format(*likelihoods))
        print(f"{ours:.3f} s from the table; xlogit takes {theirs / ours:.1f} times, statsmodels {slow / ours:.0f}\n")


def log_loss(chances, picks):
    return -np.log(np.sum(chances * picks, axis=1) / chances.sum(axis=1)).mean()


def first_share(people, among, share=0.8):
    """Mark the first ``share`` of each person's choices, of those that are marked."""
    places = pd.Series(among).groupby(people).cumsum().to_numpy()
    return among & (places <= np.floor(share * np.bincount(people, among) + 1e-9)[people])


def ages(people, known):
    return np.bincount(people, known)[people] - 1 - pd.Series(people).groupby(people).cumcount().to_numpy()


def xlogit_chances(columns, picks, people, known):
    """xlogit predicts only for a stranger, so each person's posterior is drawn here. The decay is validated."""
    model, width = by_xlogit(columns[known], picks[known], picks[known] * 0 + 1, people[known]), columns.shape[2]
    normals = stats.norm.ppf(stats.qmc.Sobol(width, seed=0).random(2**14))
    tastes = (model.coeff_[:width] + normals * model.coeff_[width:]).T

    def chances(past, decay):
        forecasts, weights = np.zeros(picks.shape), past * decay ** np.abs(ages(people, past))
        for own in map(people.__eq__, np.unique(people)):
            logs = special.log_softmax(columns[own] @ tastes, axis=1)
            forecasts[own] = np.exp(logs) @ special.softmax(np.einsum("t,tj,tjd->d", weights[own], picks[own], logs))
        return forecasts

    inner = first_share(people, known)
    tested = known & ~inner
    best = min((1, 0.95, 0.87, 0.7), key=lambda decay: log_loss(chances(inner, decay)[tested], picks[tested]))
    return chances(known, best)


def lightgbm_chances(columns, picks, people, known):
    """It sees each option beside its rivals, and what the person picked before. Its settings are validated."""
    import lightgbm

    def features(past):
        """A training choice knows those before it, and a later one knows all the training choices."""
        surprises = np.einsum("tj,tjk->tk", picks, columns) - columns.mean(axis=1)
        history = pd.DataFrame(np.c_[picks, surprises]).where(pd.Series(past), axis=0).groupby(people).shift()
        means = [
            history.groupby(people).ewm(alpha=rate, ignore_na=True).mean().droplevel(0).sort_index().to_numpy()
            for rate in (1e-6, 0.1, 0.3)
        ]
        options, relative = picks.shape[1], columns - columns.mean(axis=1, keepdims=True)
        parts = [columns, relative, columns - columns.min(axis=1, keepdims=True)]
        parts += [mean[:, :options, None] for mean in means] + [relative * means[0][:, None, options:]]
        return np.concatenate(parts, axis=2)

    def chances(past, leaves, trees):
        table = features(past)
        settings = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.03, "verbose": -1, "seed": 0}
        rows = lightgbm.Dataset(table[past].reshape(-1, table.shape[2]), picks[past].ravel())
        return lightgbm.train(settings, rows, trees).predict(table.reshape(-1, table.shape[2])).reshape(picks.shape)

    inner = first_share(people, known)
    tested = known & ~inner
    grid = itertools.product((4, 8, 16, 32), (100, 300, 600))
    return chances(known, *min(grid, key=lambda pair: log_loss(chances(inner, *pair)[tested], picks[tested])))


def held_out():
    for name, study in (("crackers", crackers()), ("electricity", electricity())):
        errors = analysis.holdout(study.table, by="person", pool=True, **study.layout)
        losses = {model: np.average(rows.error, weights=rows.choices) for model, rows in errors.groupby("model")}
        (columns, picks, _), people = study.arrays(), study.people()
        known = first_share(people, np.ones(len(people), bool))
        assert np.sum(~known) == errors.query("model == 'logit'").choices.sum()
        for peer, chances in (("xlogit", xlogit_chances), ("LightGBM", lightgbm_chances)):
            losses[peer] = log_loss(chances(columns, picks, people, known)[~known], picks[~known])
        print(name, *(f"{model} {loss:.4f}" for model, loss in losses.items()), sep="; ")


def speed():
    study = electricity()
    inputs, ratios = (*study.arrays(), study.people()), []
    for _ in range(3):
        ours = timed(analysis.learn, study.table, by="person", pool=True, **study.layout)[0]
        theirs = timed(by_xlogit, *inputs)[0]
        ratios.append(f"{theirs / ours:.1f} times ({ours:.1f} s against {theirs:.1f} s)")
    print("The pooled fit on electricity, beside xlogit with 600 draws:", *ratios, sep="\n  ")


def simulated(rng, tastes, rounds, options=4, noise=None):
    """``tastes`` has a row per person: the price's coefficient, and those of the attributes."""
    shape, attributes = (len(tastes) * rounds, options), [f"x{k}" for k in range(1, tastes.shape[1])]
    columns = {"price": rng.uniform(1, 3, shape)} | {name: rng.normal(size=shape) for name in attributes}
    utilities = np.linspace(0, 1, options) + (rng.gumbel(size=shape) if noise is None else noise(rng, shape))
    for taste, column in zip(tastes.T, columns.values()):
        utilities += np.repeat(taste, rounds)[:, None] * column
    columns["chosen"] = utilities == utilities.max(axis=1, keepdims=True)
    places = np.arange(shape[0] * options, dtype=np.int32)
    labels = {"person": places // (rounds * options), "round": places // options, "option": places % options}
    cells = {name: table.ravel() for name, table in columns.items()}
    return Study(pd.DataFrame(labels | cells, copy=False), attributes)


def fit_many(who, count):
    study = simulated(np.random.default_rng(0), np.array([[-1.5, 1, -0.5, 0.5, 0.2]]), count, 10)
    if who == "revpref":
        seconds, twins = timed(analysis.learn, study.table, **study.layout)
        price = twins[""].coefficients.estimate["price"]
    else:
        inputs = study.arrays()
        del study
        seconds, model = timed(by_xlogit, *inputs)
        price = model.coeff_[0]
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(f"{who}: {seconds:.0f} s and a peak of {peak / 1e6:.2f} GB, data included; price {price:.4f} for a true -1.5")


def million():
    """xlogit is given a tenth of the choices, so that the script runs on a small machine."""
    for who, count in (("revpref", 10**6), ("revpref", 10**5), ("xlogit", 10**5)):
        print(f"{count:,} choices among 10 options, with 14 coefficients, by", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", f"import menus; menus.fit_many({who!r}, {count})"], cwd=sys.path[0])


def people():
    times = {}
    for count in (100, 1000, 10_000):
        rng = np.random.default_rng(0)
        study = simulated(rng, rng.normal([-1.5, 1, -0.5], [0.4, 0.7, 0.5], (count, 3)), 10)
        options = {"by": "person", "pool": True} | study.layout
        times[count] = timed(analysis.learn, study.table, repeats=3, **options)[0]
        growth = f", which is {times[count] / times[count // 10]:.1f} times" if count // 10 in times else ""
        print(f"{count:,} people with 10 choices each: {times[count]:.1f} s{growth}")


def shared_shock(rng, shape):
    """The first two options share most of their noise, as in a probit with close substitutes."""
    noise = 1.3 * rng.normal(size=shape)
    noise[:, 1] = 0.8 * noise[:, 0] + 0.6 * noise[:, 1]
    return noise


MEAN = np.array([-1.5, 0.9, -0.45])
TASTES = {
    "alike": lambda rng, count: np.tile(MEAN, (count, 1)),
    "normal": lambda rng, count: rng.normal(MEAN, [0.4, 0.7, 0.5], (count, 3)),
    "lognormal": lambda rng, count: MEAN * rng.lognormal(-(0.5**2) / 2, 0.5, (count, 3)),
    "two classes": lambda rng, count: MEAN + rng.choice([-1, 1], (count, 1)) * [0.6, 0.7, -0.4],
}
WORLDS = [
    # name, tastes, people, rounds, noise, whether to pool
    ("logit, 200 choices", "alike", 1, 200, None, False),
    ("logit, 2,000 choices", "alike", 1, 2000, None, False),
    ("probit", "alike", 1, 2000, lambda rng, shape: 1.3 * rng.normal(size=shape), False),
    ("probit with close substitutes", "alike", 1, 2000, shared_shock, False),
    ("heavy-tailed noise", "alike", 1, 2000, lambda rng, shape: rng.standard_t(3, shape), False),
    ("normal tastes, not pooled", "normal", 200, 10, None, False),
    ("normal tastes", "normal", 200, 10, None, True),
    ("normal tastes, 4 choices each", "normal", 400, 4, None, True),
    ("tastes alike, pooled", "alike", 200, 10, None, True),
    ("lognormal tastes", "lognormal", 200, 10, None, True),
    ("two classes", "two classes", 200, 10, None, True),
]


def covered(twin, tastes):
    rows = analysis.effects(twin).drop_duplicates("effect")
    worths = tastes[1:] / -tastes[0]
    return ((rows.in_money_lower <= worths) & (worths <= rows.in_money_upper)).tolist()


def coverage():
    """The truth is the mean taste's willingness to pay, or for a person that person's own."""
    for name, form, count, rounds, noise, pool in WORLDS:
        inside, personal, cautioned = [], [], []
        for rng in map(np.random.default_rng, range(100 if pool else 300)):
            study = simulated(rng, tastes := TASTES[form](rng, count), rounds, noise=noise)
            twins = analysis.learn(study.table, **study.layout, **({"by": "person", "pool": True} if pool else {}))
            twin = twins["0"].population if pool else twins[""]
            inside += covered(twin, MEAN)
            personal += [covered(twins[str(person)], tastes[person]) for person in range(5 * pool)]
            cautioned.append(bool(twin.cautions))
        own = f", and {np.mean(personal):.1%} of people's own" if pool else ""
        share = f"{np.mean(inside):.1%} of {len(inside)}"
        print(f"{name}: {share} covered{own}; cautions in {np.mean(cautioned):.0%}", flush=True)


def contracts():
    gaps, ours, theirs = [], 0.0, 0.0

    def by_scipy(costs, chances, rewards):
        programs = (optimize.linprog(own, chances - own, costs - cost) for own, cost in zip(chances, costs))
        return max(own @ rewards - program.fun for own, program in zip(chances, programs) if program.status == 0)

    for rng in map(np.random.default_rng, range(100)):
        actions, outcomes = rng.integers(2, 30), rng.integers(2, 10)
        costs, chances = rng.uniform(0, 2, actions), rng.dirichlet(np.ones(outcomes), actions)
        rewards = rng.uniform(0, 10, outcomes)
        seconds, best = timed(analysis.contract, rp.ContractAgent.from_menu(costs, chances), rewards)
        slow, payoff = timed(by_scipy, costs, chances, rewards)
        gaps.append(abs(best.payoff - payoff))
        ours, theirs = ours + seconds, theirs + slow
    print(f"100 menus: within {max(gaps):.1g} of scipy's linprog on each action, which takes {theirs / ours:.1f} times")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["exact", "held_out", "speed", "million", "people", "coverage", "contracts"]:
        globals()[part]()
