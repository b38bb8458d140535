"""A smooth, exactly rational consumer that predicts noisy choices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from revpref.agents.consumer import Consumer
from revpref.core.agents.base import Agent
from revpref.core.functions.recovered import TasteMix
from revpref.core.learners.base import BuiltInLearner, check_learnable
from revpref.core.learners.taste_posterior import learn_tastes
from revpref.core.observations import Observations
from revpref.observations.budgets import spent
from revpref.support.arrays import Array
from revpref.support.blas import one_blas_thread

_UNWANTED = -60.0
"""The log weight and unit of a good that nobody bought."""


@dataclass(frozen=True, kw_only=True)
class Utility(BuiltInLearner):
    """A smooth utility that predicts a noisy consumer: the posterior mean over many tastes, which is itself rational.

    The tastes have a constant elasticity of substitution, with or without disappointment aversion. Subsistence
    amounts, which give income effects, are added where the data show them.

    Returns
    -------
    Utility
        A learner of consumers. A twin's budget is the median one seen. Its ``diagnostics`` hold the elasticity of
        ``substitution``; ``risk_aversion`` and ``disappointment_aversion``, which apply where goods are payoffs in
        states of the world; ``subsistence_share``, what the subsistence amounts cost as a share of a typical budget;
        and ``share_error``, the mean absolute error of the budget shares that it learned from.

    Examples
    --------
    >>> person = rp.Consumer(rp.functions.CES([1, 2], rho=0.5, degree=1), budget=10)
    >>> seen = person.observe(np.random.default_rng(0).uniform(1, 3, (20, 2)))
    >>> round(rp.learners.Utility().learn(seen).diagnostics["substitution"], 4)
    2.0
    """

    _kinds, _parametric = ("consumer",), True

    def _learn(self, seen: Observations) -> Agent:
        return _twins([seen], pool=False)[0]


def pooled_consumers(groups: Mapping[str, Observations], *, pool: bool = True) -> dict[str, Agent]:
    """Learn a twin of each consumer as ``Utility`` does, with a prior learned from all who have the same goods.

    Without ``pool``, each twin is the one that ``Utility`` would learn alone, only sooner.
    """
    alike: dict[object, list[str]] = {}
    for name, seen in groups.items():
        check_learnable(Utility(), seen)
        alike.setdefault((seen.goods, pool or seen.choices.any(axis=0).tobytes()), []).append(name)
    twins: dict[str, Agent] = {}
    with one_blas_thread():
        for names in alike.values():
            twins |= zip(names, _twins([groups[name] for name in names], pool and len(names) > 1))
    return {name: twins[name] for name in groups}


def _twins(groups: list[Observations], pool: bool) -> list[Agent]:
    budgets = [spent(seen) for seen in groups]
    bought = np.any([seen.choices.any(axis=0) for seen in groups], axis=0)
    if bought.sum() > 1:
        prices, choices = ([getattr(seen, part)[:, bought] for seen in groups] for part in ("prices", "choices"))
        mixes = learn_tastes(prices, choices, pool)
    else:
        mixes = [TasteMix(np.zeros((1, 4)), [1.0], [0.0], [1.0])] * len(groups)
    twins: list[Agent] = []
    for seen, budget, mix in zip(groups, budgets, mixes):
        typical = np.exp(np.mean(np.log(seen.prices / budget[:, None]), axis=0))
        utility = mix if bought.all() else _with_unwanted(mix, bought, typical)
        twin = Consumer(utility, float(np.median(budget)), goods=seen.goods)
        misses = (utility.demand(seen.prices, budget) - seen.choices) * seen.prices / budget[:, None]
        elasticity = float(np.exp(mix.weights @ mix.tastes[:, 0]))
        twin.diagnostics = {
            "substitution": elasticity,
            "risk_aversion": 1 / elasticity,
            "disappointment_aversion": float(np.expm1(mix.weights @ np.log1p(mix.tastes[:, 1]))),
            "subsistence_share": float(typical @ utility.subsistence),
            "share_error": float(np.abs(misses).mean()),
        }
        twin.observations = seen
        twins.append(twin)
    return twins


def _with_unwanted(mix: TasteMix, bought: Array, typical: Array) -> TasteMix:
    """Add the goods that nobody bought, with next to no share of any budget."""
    unwanted = np.full(len(bought), _UNWANTED)
    tastes = np.tile(np.r_[0, 0, unwanted, unwanted - np.log(typical)], (len(mix.tastes), 1))
    tastes[:, np.r_[True, True, bought, bought]] = mix.tastes
    tastes[:, 2 : 2 + len(bought)][:, ~bought] -= 5  # Dearer than it is worth, even to those who switch at once.
    subsistence = np.zeros(len(bought))
    subsistence[bought] = mix.subsistence
    return TasteMix(tastes, mix.weights, subsistence, typical)
