"""A bound on how often a twin's gradient misses the price, from held-out rounds alone."""

from dataclasses import dataclass

import numpy as np

from revpref.core.agents.base import Agent, goods_of, model_of
from revpref.core.domains import region_of
from revpref.core.observations import Observations, domain_of, for_goods, seen_cells
from revpref.numerics.regions import BoxRegion, Polyhedron
from revpref.pac.scoring import (
    Confidence,
    Epsilon,
    direction_errors,
    gradients_of,
    measured,
    miss_rate_upper,
    root_mean_square,
    with_all_on_sale,
)
from revpref.support.arrays import Array
from revpref.support.errors import InputError, RevprefError, warn
from revpref.support.options import checked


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


@checked
def certify(
    twin: Agent, held_out: Observations, *, epsilon: Epsilon = 0.1, confidence: Confidence = 0.95
) -> Certificate:
    """Bound how often the twin's gradient misses the price, on independent rounds that it never saw.

    Without the truth, kinks and noise count against the twin, so the bound errs on the safe side. Where some
    links or goods were not counted, the twin is judged on those that were.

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
    if not isinstance(twin, Agent) or not isinstance(held_out, Observations):
        raise InputError("certify takes a twin, then held-out rp.Observations")
    held_out = for_goods(held_out, goods_of(twin))
    if not len(held_out) or held_out.kind != twin.kind:
        raise InputError(f"give at least one held-out observation of a {twin.kind} agent")
    held_out = with_all_on_sale(held_out)
    try:
        errors, no_bound = _price_misses(twin, held_out), False
    except RevprefError as error:
        warn(f"gradients are not scored: {error}")
        errors, no_bound = np.zeros(0), True
    count, trials = int(np.sum(~(errors < epsilon))), len(errors)
    return Certificate(
        miss_rate=count / trials if trials else np.nan,
        miss_rate_upper=np.nan if no_bound else miss_rate_upper(count, trials, confidence),
        gradient_rmse=root_mean_square(errors),
        response_rmse=root_mean_square(measured("choices", lambda: _choice_misses(twin, held_out))),
        draws=trials,
    )


def _price_misses(twin: Agent, held_out: Observations) -> Array:
    """Return the distance between gradient and price, in each round that identifies anything."""
    model, region = model_of(twin), region_of(domain_of(held_out))
    prices, counted = held_out.prices, seen_cells(held_out)
    # An uncounted amount is put at its bound, where it identifies nothing. No other may then depend on it.
    coupled = model.kind.ordinal or (isinstance(region, Polyhedron) and not isinstance(region, BoxRegion))
    rounds = counted.all(axis=1)
    if not rounds.all() and not coupled and model.has_function and model.form().separable:
        rounds = counted.any(axis=1)
    choices = np.where(counted, held_out.choices, region.lower)[rounds]
    prices, counted = prices[rounds], counted[rounds]
    if model.kind.ordinal:
        bought = ~np.logical_or(*BoxRegion(region.lower, region.upper).at_bounds(choices))
        # A budget takes one direction away.
        errors = direction_errors(gradients_of(twin, choices), prices, bought, {})[bought.sum(axis=1) > 1]
    else:
        misses = np.where(counted, gradients_of(twin, choices) - model.kind.revealed_gradients(prices), 0.0)
        # On a network, which paths tie is unknown, so these are all cycles of used links: more can only add error.
        bases = [region.free_directions(choice) for choice in choices]
        errors = np.array([np.linalg.norm(miss @ basis) for miss, basis in zip(misses, bases) if basis.size])
    if not len(errors) and held_out.counted is not None:
        raise InputError("no round has enough counts to show one, such as those of two whole routes between two nodes.")
    return errors


def _choice_misses(twin: Agent, held_out: Observations) -> Array:
    model, counted = model_of(twin), seen_cells(held_out)
    rounds = counted.all(axis=1) if model.kind.ordinal else counted.any(axis=1)  # A budget is the whole spending.
    misses = model.respond_as_in(held_out.prices[rounds], held_out.choices[rounds]) - held_out.choices[rounds]
    return np.linalg.norm(np.where(counted[rounds], misses, 0.0), axis=1)
