"""The tolls that an optimising principal posts next."""

from typing import Any

import numpy as np

from revpref.agents.latency_twin import LatencyTwin
from revpref.core.prices import PriceBox
from revpref.core.principals.advice import strayed
from revpref.core.principals.payoffs import best_prices
from revpref.core.principals.rounds import Game
from revpref.core.principals.sure_tolls import propose
from revpref.support.arrays import Array
from revpref.support.errors import warn
from revpref.traffic.evidence import count_units

_CONFIDENCE, _JUDGES = 0.9, 60
_MODELS, _CANDIDATES = 6, 6
_PROBED_SHARE = 1 / 3


def next_tolls(learner: Any, game: Game, box: PriceBox, jitter: float, count: int, rng: np.random.Generator) -> Array:
    """Return tolls for the next ``count`` rounds, or fewer. The twin learns from every round so far."""
    twin, hints = learner.learn(game.history[:]), game.history.prices[-count:]
    if not isinstance(twin, LatencyTwin):
        return strayed(
            best_prices(twin, np.zeros(box.dimension), box, rng, hints).prices, box, jitter, game, count, rng
        )
    # Its own stream, so that weighing the doubt leaves the tolls as they were where there is none.
    doubts = rng.spawn(1)[0]
    last = game.rounds is not None and count == game.left
    judges = twin.posterior.draws(_JUDGES, doubts)
    proposal = propose(twin, box, hints, judges, _CONFIDENCE, doubts if last and count == 1 else None)
    if proposal.is_settled and proposal.is_shown:
        return strayed(proposal.tolls, box, jitter, game, count, rng)
    if last and count == 1:
        if not proposal.is_shown:
            warn(f"the principal ends on {proposal.fallback_name}: {proposal.doubt}.")
        return (proposal.tolls if proposal.is_shown else proposal.fallback)[None]
    count -= last  # The last round's tolls are the answer, and should rest on all the others.
    tolls = strayed(proposal.tolls, box, jitter, game, count, rng)
    if jitter and not proposal.is_settled:
        probes = int(np.ceil(_PROBED_SHARE * count)) if proposal.is_shown else count
        tolls[:probes] = [most_telling(twin, box, proposal.tolls, doubts) for _ in range(probes)]
    return tolls


def most_telling(twin: LatencyTwin, box: PriceBox, near: Array, rng: np.random.Generator) -> Array:
    """Return the tolls, of several tried, at which models that fit the data so far disagree most about the counts.

    They disagree most where some open an unused route and others do not, so such tolls identify that route.
    """
    posterior, counted = twin.posterior, twin.evidence.counted
    models = posterior.draws(_MODELS, rng)

    def disagreement(tolls: Array) -> float:
        flows = posterior.outcomes(models, tolls)[0][:, counted]
        errors = twin.evidence.noise * count_units(flows.mean(axis=0), flows.mean() + np.finfo(float).tiny)
        return float(np.sum(np.log1p(np.linalg.svd((flows - flows.mean(axis=0)) / errors, compute_uv=False) ** 2)))

    # Each candidate moves a share of the tolls to one end of their range.
    moved = rng.random((_CANDIDATES, box.dimension)) < np.linspace(0.3, 1, _CANDIDATES)[:, None]
    ends = np.where(rng.random(moved.shape) < 0.5, box.lower, box.upper)
    return max(box.nearest(np.where(moved, ends, near)), key=disagreement)
