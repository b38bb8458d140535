"""The agents that Surplus is measured on. Each maker takes a number of goods and a generator, and returns an agent."""

import numpy as np
from scipy.special import logsumexp, softmax

import revpref as rp
from revpref import functions as f


class Formula:
    """A buyer whose demand has a closed form."""

    kind = "buyer"

    def __init__(self, d, respond):
        self.domain, self.respond = rp.Box(np.zeros(d), np.inf), respond


def drawn(family, most=np.inf, **given):
    return lambda d, rng: rp.Buyer(family.random(d, seed=rng, shape="concave", **given), rp.Box(np.zeros(d), most))


def market(d, rng):
    members = f.Log(rng.uniform(1.5, 5, d)), f.CES.random(d, seed=rng), f.Log(rng.uniform(1, 3, d))
    return rp.Market([rp.Buyer(function) for function in members])


def supplier(d, rng):
    return rp.ContractAgent(f.CES.random(d, seed=rng, shape="convex"), rp.Box(np.zeros(d), np.inf))


def nested_logit(d, rng):
    appeal, nests, own = rng.normal(1, 0.5, d), np.arange(d) % 2, rng.uniform(0.4, 0.7)

    def demand(prices):
        utility = (appeal - 1.2 * prices) / own
        inclusive = np.column_stack([logsumexp(utility[:, nests == nest], axis=1) for nest in (0, 1)])
        shares = softmax(np.c_[own * inclusive, np.zeros(len(prices))], axis=1)
        return 100 * shares[:, nests] * np.exp(utility - inclusive[:, nests])

    return Formula(d, demand)


def mixed_logit(d, rng):
    appeal, sensitivity = rng.normal(2, 1.5, (6, 1, d)), rng.lognormal(0.4, 0.5, (6, 1, 1))
    outside = np.eye(d, d + 1)
    return Formula(d, lambda prices: softmax((appeal - sensitivity * prices) @ outside, axis=2).sum(axis=0)[:, :d])


def baskets(d, rng):
    contents = rng.exponential(size=(2 * d, d)) * (rng.uniform(size=(2 * d, d)) < 2 / d) + np.tile(np.eye(d), (2, 1))
    contents /= contents.sum(axis=1, keepdims=True)
    return Formula(d, lambda prices: np.exp(3 - 1.2 * prices @ contents.T) @ contents)


def choke_prices(d, rng):
    contents, chokes = rng.dirichlet(np.full(d, 0.3), 3 * d), rng.uniform(1.8, 3, 3 * d)
    return Formula(d, lambda prices: np.maximum(chokes - prices @ contents.T, 0) @ contents)


def diewert(d, rng):
    links = rng.uniform(0, 1, (d, d))
    links = links + links.T

    def demand(prices):  # The surplus is one over a generalised Leontief price index.
        roots = np.sqrt(prices)
        return 100 * d * (roots @ links / roots) / np.sum(roots @ links * roots, axis=1, keepdims=True) ** 2

    return Formula(d, demand)


def capacity(d, rng):
    limits = rng.uniform(0.5, 1.5, (1, d))
    return rp.Buyer(f.Log.random(d, seed=rng), rp.Polytope(limits, [2.8 * limits.sum()]))


def translog(d, rng):
    root = rng.normal(0, 0.3, (d, d)) / np.sqrt(d)
    weights, bends = rng.uniform(2, 4, d), root @ root.T + 0.5 * np.eye(d)
    return Formula(d, lambda prices: (weights - np.log(prices) @ bends) / prices)


USED_IN_TUNING = {
    "log": drawn(f.Log, 10),
    "CES": drawn(f.CES),
    "quadratic": drawn(f.Quadratic),
    "log-sum-exp": drawn(f.LogSumExp, 3),
    "Leontief": drawn(f.Leontief),
    "market with corners": market,
    "supplier": supplier,
}
UNTUNED = {
    "nested logit": nested_logit,
    "mixed logit": mixed_logit,
    "baskets": baskets,
    "Diewert": diewert,
    "translog": translog,
    "complements": drawn(f.CES, rho=-1.0),
    "choke prices": choke_prices,
    "shared capacity": capacity,
}


def logit_worker(d, rng):
    costs, softness = rng.normal(0, 0.5, d), rng.uniform(0.5, 1)
    agent = Formula(d, lambda pay: softmax((pay - costs) / softness, axis=1))
    agent.kind, agent.domain = "contract", rp.Simplex(d)
    return agent


def quadratic_worker(d, rng):
    return rp.ContractAgent(f.Quadratic.random(d, seed=rng, shape="convex"))


def observed(agent, rounds, noise, rng):
    """Return rounds at prices from 1 to 3. ``noise`` is the framework's, or "sampled" for one outcome a round."""
    prices = rng.uniform(1, 3, (rounds, agent.domain.dimension))
    means = agent.respond(prices)
    if noise == "sampled":
        choices = rng.multinomial(1, means / means.sum(axis=1, keepdims=True))
    elif isinstance(agent, Formula | rp.Market):
        spread = np.sqrt(np.log1p(noise**2))
        choices = means * rng.lognormal(-(spread**2) / 2, spread, means.shape)
    else:
        return type(agent)(agent.function, agent.domain, noise=noise).observe(prices, seed=rng)
    return rp.Observations(prices=prices, choices=choices, kind=agent.kind, domain=agent.domain)
