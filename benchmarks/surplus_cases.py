"""The agents that Surplus is measured on. Each maker takes a number of goods and a generator, and returns an agent."""

import numpy as np
from scipy.special import expit, gammaincc, logsumexp, ndtr, softmax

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


def random_coefficients(d, rng):
    traits, tastes = rng.normal(size=(3, d)), rng.normal(0, 0.8, (60, 1, 3))
    appeal, sensitivity = rng.normal(1.5, 0.7, d) + tastes @ traits, rng.lognormal(0.3, 0.35, (60, 1, 1))
    outside = np.eye(d, d + 1)
    return Formula(d, lambda prices: softmax((appeal - sensitivity * prices) @ outside, axis=2).mean(axis=0)[:, :d])


def nested_ces(d, rng):
    weights, nests = rng.uniform(0.5, 2, d), np.eye(2)[np.arange(d) % 2]
    within, between, overall = rng.uniform(3, 5), rng.uniform(1.5, 2.5), rng.uniform(1.1, 1.8)

    def demand(prices):
        terms = weights * prices ** (1 - within)
        parts = (terms @ nests) ** ((1 - between) / (1 - within))
        total = parts.sum(axis=1, keepdims=True)
        spent = total ** ((1 - overall) / (1 - between)) * parts / total
        return 50 * (spent / (terms @ nests)) @ nests.T * terms / prices

    return Formula(d, demand)


def reservation_prices(d, rng):
    middles, widths = rng.uniform(1.5, 2.8, d), rng.uniform(0.4, 0.9, d)
    return Formula(d, lambda prices: 10 * ndtr((middles - prices) / widths))


def probit(d, rng):
    appeal, spread = rng.normal(2, 0.4, d), rng.uniform(0.6, 1.0)
    scores, weights = np.polynomial.hermite_e.hermegauss(30)

    def demand(prices):
        utility = np.c_[(appeal - prices) / spread, np.zeros(len(prices))]
        leads = utility[:, :d, None] - utility[:, None, :]
        return sum(w * ndtr(leads + score).prod(axis=2) / ndtr(score) for score, w in zip(scores[5:], weights[5:]))

    return Formula(d, demand)


def cross_nested_logit(d, rng):
    appeal, own = rng.normal(1.5, 0.5, d), rng.uniform(0.35, 0.7)
    belonging = rng.dirichlet(np.full(3, 0.5), d) + 1e-9

    def demand(prices):
        utility = ((appeal - 1.1 * prices)[:, :, None] + np.log(belonging)) / own
        shares = softmax(np.c_[own * logsumexp(utility, axis=1), np.zeros(len(prices))], axis=1)[:, None, :-1]
        return 100 * np.sum(shares * softmax(utility, axis=1), axis=2)

    return Formula(d, demand)


def paired_purchases(d, rng):
    """A logit over single goods and neighbouring pairs, some of which go well together."""
    bundles = np.vstack([np.zeros(d), np.eye(d), np.eye(d) + np.roll(np.eye(d), 1, axis=1)])
    values = bundles @ rng.normal(1.6, 0.4, d) + np.r_[np.zeros(d + 1), rng.normal(0, 1, d)]
    return Formula(d, lambda prices: softmax(values - prices @ bundles.T, axis=1) @ bundles)


def mixed_ces(d, rng):
    weights, rates = rng.lognormal(0, 0.7, (5, 1, d)), rng.uniform(0.5, 4, (5, 1, 1))

    def demand(prices):  # Each of five people spends a fixed sum.
        terms = weights * prices**-rates
        return np.sum(terms / terms.sum(axis=2, keepdims=True), axis=0) / prices

    return Formula(d, demand)


def gamma_values(d, rng):
    contents, shapes = np.vstack([np.eye(d), rng.dirichlet(np.full(d, 0.5), d)]), rng.uniform(2, 8, 2 * d)
    return Formula(d, lambda prices: 10 * gammaincc(shapes, shapes * (prices @ contents.T) / 2.2) @ contents)


def circular_city(d, rng):
    """Each shop has its own customers, and contests others with the next shop round."""
    leads, steepness, values = rng.normal(0, 0.4, d), rng.uniform(1, 2.5), rng.uniform(3, 5, d)

    def demand(prices):
        won = expit(steepness * (leads + np.roll(prices, 1, axis=1) - prices))
        return won + np.roll(1 - won, -1, axis=1) + 0.15 * (values - prices) ** 2

    return Formula(d, demand)


def loyal_and_switching(d, rng):
    appeal, loyal, slopes = rng.normal(0, 0.5, d), rng.uniform(1, 3, d), rng.uniform(0.4, 1.2, d)
    return Formula(d, lambda prices: loyal * np.exp(-slopes * prices) + d / 3 * softmax(appeal - 2.5 * prices, axis=1))


INSIDE = {
    "log": drawn(f.Log, 10),
    "CES": drawn(f.CES),
    "complements": drawn(f.CES, rho=-1.0),
    "quadratic": drawn(f.Quadratic),
    "Leontief": drawn(f.Leontief),
    "mixed logit": mixed_logit,
    "shared capacity": capacity,
}
"""Families that the model contains, or nearly."""
OUTSIDE = {
    "nested logit": nested_logit,
    "supplier": supplier,
    "random coefficients": random_coefficients,
    "nested CES": nested_ces,
    "reservation prices": reservation_prices,
    "baskets": baskets,
    "Diewert": diewert,
    "translog": translog,
    "choke prices": choke_prices,
    "log-sum-exp": drawn(f.LogSumExp, 3),
    "market with corners": market,
}
"""Families that it does not contain, with which in view it was designed."""
UNSEEN = {
    "probit": probit,
    "cross-nested logit": cross_nested_logit,
    "paired purchases": paired_purchases,
    "mixed CES": mixed_ces,
    "gamma values": gamma_values,
    "circular city": circular_city,
    "loyal and switching": loyal_and_switching,
}
"""Families that it does not contain, and that had no part in its design."""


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
