"""Optimizing principals against Nelder-Mead on the observed payoff, given the same rounds."""

import numpy as np
from common import city
from scipy import optimize

import revpref as rp
from revpref import functions, learners
from revpref.core.agents.base import model_of
from revpref.core.principals.base import design_of
from revpref.principals import Optimizing


def nelder_mead(principal, agent, rounds):
    """Return the best payoff that it sees, starting from a simplex a quarter as wide as the limits."""
    design, seen = design_of(principal, agent), []
    box = design.box

    def loss(prices):
        seen.append(float(model_of(agent).kind.payoffs(agent, design.objective.terms, prices, agent.respond(prices))))
        return -seen[-1]

    start = box.lower + (box.upper - box.lower) / 4
    simplex = np.vstack([start, start + np.diag(box.upper - box.lower) / 4])
    options = {"maxfev": rounds, "initial_simplex": simplex}
    optimize.minimize(loss, start, method="Nelder-Mead", bounds=optimize.Bounds(box.lower, box.upper), options=options)
    return max(seen[:rounds])


def report(name, principal, agent, rounds, seed, base=0.0):
    regret = principal.regret(agent, principal.interact(agent, rounds, seed=seed))
    ours, theirs = (
        (payoff - base) / (regret.best_payoff - base)
        for payoff in (regret.payoffs[-1], nelder_mead(principal, agent, rounds))
    )
    optimum = "global" if regret.proven else "local"
    print(
        f"{name}, seed {seed}: round {rounds} reaches {ours:.2%} of the {optimum} best; Nelder-Mead's "
        f"best round {theirs:.2%}"
    )


if __name__ == "__main__":
    for seed in range(5):
        rng = np.random.default_rng(seed)
        buyer = rp.Buyer(functions.CES.random(5, seed=rng), rp.Box(np.zeros(5), 50))
        report(
            "seller",
            Optimizing(learner=learners.Smooth(), costs=rng.uniform(0.5, 1.5, 5), low=1, high=6),
            buyer,
            100,
            seed,
        )
        worker = rp.ContractAgent(functions.Quadratic.random(8, seed=rng), products=["a", "b", "c"])
        rewards = (np.arange(8)[:, None] >> np.arange(3) & 1) @ rng.uniform(1, 3, 3)
        report("contract", Optimizing(learner=learners.Smooth(), rewards=rewards, low=0, high=4), worker, 100, seed)
    roads = city("SiouxFalls")
    untolled = -roads.total_latency(roads.equilibrium().flows)
    for seed in range(2):
        report("tolls", Optimizing(learner=learners.Latency(), low=0, high=60), roads, 50, seed, untolled)
