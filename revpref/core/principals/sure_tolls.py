"""Tolls for a twin that may be wrong: best on average over its posterior, and adopted only if they surely gain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from revpref.agents.latency_twin import LatencyTwin
from revpref.agents.routing import traffic_of
from revpref.core.prices import PriceBox, climb
from revpref.core.principals.tolls import best_tolls, time_saved_per_toll
from revpref.support.arrays import Array
from revpref.traffic.posterior import GAP, total_time

_AVERAGED_MODELS = 12
_AVERAGED_CELLS = 2500  # Links times models: the search solves each model a hundred times.
_SLIGHT_DOUBT = 0.02
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Proposal:
    """Gains are shares of the total travel time at the ``fallback``: no tolls, or the nearest that the limits allow."""

    tolls: Array
    fallback: Array
    gain: float
    """By the twin."""
    least_gain: float
    """The lower end of its interval."""

    @property
    def is_shown(self) -> bool:
        return self.least_gain > _ROUNDING

    @property
    def is_settled(self) -> bool:
        return self.gain - self.least_gain <= _SLIGHT_DOUBT * self.gain + _ROUNDING

    @property
    def fallback_name(self) -> str:
        return "the tolls nearest to 0 that are allowed" if self.fallback.any() else "no tolls"

    @property
    def doubt(self) -> str:
        if self.gain <= _ROUNDING:
            return "none was found within the limits that shortens the twin's total travel time"
        return (
            f"the best tolls would save {self.gain:.2%} of travel time by the twin, but the counts also allow a loss "
            f"of {-min(self.least_gain, 0):.2%}. More rounds or more counters would settle it"
        )


def propose(
    twin: LatencyTwin,
    box: PriceBox,
    hints: Array | None,
    judges: Array,
    confidence: float,
    rng: np.random.Generator | None,
) -> Proposal:
    """``judges`` are drawn models that have no part in the search, so that it cannot flatter the gain.

    Without ``rng`` the tolls are the twin's own best, which are much quicker to find and will do for a trial.
    """
    posterior, shipper, fallback = twin.posterior, twin.behaviour == "shipper", box.nearest(np.zeros(box.dimension))
    before, untolled = posterior.outcomes(judges, fallback, shipper)[1], twin.total_latency(twin.respond(fallback))

    def judged(tolls: Array) -> Proposal:
        gains = 1 - posterior.outcomes(judges, tolls, shipper)[1] / before
        gain = 1 - twin.total_latency(twin.respond(tolls)) / untolled
        return Proposal(tolls, fallback, float(gain), float(np.quantile(gains, (1 - confidence) / 2)))

    first = judged(best_tolls(traffic_of(twin), box, hints).prices)
    if rng is None or first.is_settled or first.gain <= _ROUNDING:
        return first
    hedged = judged(_best_on_average(twin, box, first.tolls, 0.01 * untolled, rng))
    return hedged if hedged.is_shown or (not first.is_shown and hedged.gain > _ROUNDING) else first


def _best_on_average(twin: LatencyTwin, box: PriceBox, start: Array, size: float, rng: np.random.Generator) -> Array:
    """The twin's own best tolls exploit its errors. Those for many drawn models at once cannot."""
    variants, shipper = twin.posterior.variants, twin.behaviour == "shipper"
    draws = twin.posterior.draws(max(4, min(_AVERAGED_MODELS, _AVERAGED_CELLS // box.dimension)), rng)
    latest = [twin.posterior.central(start)] * len(draws)

    def with_slope(tolls: Array) -> tuple[float, Array]:
        def one(k: int) -> tuple[float, Array]:
            latest[k], own = variants.solve(draws[k], tolls, GAP, latest[k]), variants.latencies(draws[k])
            return total_time(own, latest[k].flows, shipper), time_saved_per_toll(
                variants.network, own, latest[k], shipper
            )

        times, slopes = zip(*variants.all(one, len(draws)))
        return -float(np.mean(times)), np.mean(slopes, axis=0)

    return climb(with_slope, start, box, size).prices
