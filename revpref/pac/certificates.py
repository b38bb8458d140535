"""What held-out observations alone can promise about a twin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.domains import region_of
from revpref.core.observations import Observations, domain_of, for_goods
from revpref.pac.scoring import Confidence, Epsilon, miss_rate_upper, root_mean_square
from revpref.support.errors import InputError
from revpref.support.options import check


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """What held-out rounds show about a twin. ``rp.pac.certify`` returns it.

    Attributes
    ----------
    miss_rate
        The share of held-out rounds in which the twin's gradient misses the price by ``epsilon`` or more.
    miss_rate_upper
        With probability ``confidence``, the twin misses a new price at most this often.
    gradient_rmse, response_rmse
        The root mean square errors of the twin's gradients and of its predicted choices.
    draws
        The number of held-out rounds that identify anything.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    >>> seen = rp.principals.Random(low=1, high=3).interact(buyer, 300, seed=0)
    >>> certificate = rp.pac.certify(rp.learners.Separable().learn(seen[:200]), seen[200:])
    >>> certificate.miss_rate, certificate.draws
    (0.0, 100)
    """

    miss_rate: float
    miss_rate_upper: float
    gradient_rmse: float
    response_rmse: float
    draws: int


def certify(
    twin: Agent, held_out: Observations, *, epsilon: Epsilon = 0.1, confidence: Confidence = 0.95
) -> Certificate:
    """Bound how often the twin's gradient misses the price, on independent rounds that it never saw.

    Without the truth, kinks and noise count against the twin, so the bound errs on the safe side.

    Parameters
    ----------
    twin
        The learned agent.
    held_out
        Independent observations that played no part in learning it.
    epsilon
        A gradient this far from the price, or farther, is a miss.
    confidence
        The probability that the bound holds.

    Returns
    -------
    Certificate
        The observed miss rate, its upper bound, and the errors.

    Examples
    --------
    >>> buyer = rp.Buyer(rp.functions.Log([6, 4]), rp.Box([0, 0], 10))
    >>> seen = rp.principals.Random(low=1, high=3).interact(buyer, 300, seed=0)
    >>> certificate = rp.pac.certify(rp.learners.Separable().learn(seen[:200]), seen[200:])
    >>> round(certificate.miss_rate_upper, 3)
    0.03
    """
    check(certify, locals())
    if not isinstance(twin, Agent) or not isinstance(held_out, Observations):
        raise InputError("certify takes a twin, then held-out rp.Observations")
    held_out = for_goods(held_out, goods_of(twin))
    if not len(held_out) or held_out.kind != twin.kind:
        raise InputError(f"give at least one held-out observation of a {twin.kind} agent")
    region, choices = region_of(domain_of(held_out)), held_out.choices
    misses = twin.gradient(choices) - model_of(twin).kind.revealed_gradients(held_out.prices)
    # On a network, which paths tie is unknown, so these are all cycles of used links: more can only add error.
    bases = [region.free_directions(choice) for choice in choices]
    errors = np.array([np.linalg.norm(miss @ basis) for miss, basis in zip(misses, bases) if basis.size])
    count, trials = int(np.sum(~(errors < epsilon))), len(errors)
    return Certificate(
        miss_rate=count / trials if trials else np.nan,
        miss_rate_upper=miss_rate_upper(count, trials, confidence),
        gradient_rmse=root_mean_square(errors),
        response_rmse=root_mean_square(np.linalg.norm(twin.respond(held_out.prices) - choices, axis=1)),
        draws=trials,
    )
